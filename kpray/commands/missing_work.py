"""Running the trials and searches that a store lacks, in cooperation with other runs on that store."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from kpray.callbacks.base import Callback, CallbackDispatcher
from kpray.callbacks.store_writer import RunCounts, StoreWriter
from kpray.commands.plan import Plan
from kpray.commands.searches.planning import PlannedSearch
from kpray.distributed.resources import ResourceConfig
from kpray.trials.data import TrialDataBuilder, collect_clustering_texts
from kpray.trials.jobs import PlannedTrial


class MissingWork:
    """The missing `trials` and the unfinished `searches` of `plan`, by ID. It is false if there are none.

    `limit` is the maximum number of trials, and then of configurations of searches, to run.
    """

    def __init__(self, plan: Plan, config: ResourceConfig, limit: int | None) -> None:
        self._plan, self._config = plan, config
        trials = {str(trial.id): trial for trial in plan.missing if not trial.is_placeholder}
        self.trials = dict(list(trials.items())[:limit])
        self._configuration_limit = math.inf if limit is None else limit - len(self.trials)
        unfinished = (search for search in plan.searches if plan.trials[search.indices[0]].is_placeholder)
        self.searches = list(unfinished) if self._configuration_limit else []

    def __bool__(self) -> bool:
        return bool(self.trials or self.searches)

    def run(self, counts: RunCounts, callbacks: Sequence[Callback]) -> None:
        """Do the work, and update `counts`. Wait for what another run has locked, and take over if it ends early."""
        store, reported_count = self._plan.store, 0
        occurrence_counts = Counter(trial.id for trial in self._plan.missing)
        with closing(StoreWriter(store, counts, occurrence_counts)) as writer:
            dispatcher = CallbackDispatcher([writer, *callbacks])
            while self:
                with store.lock_trials([*self.trials, *(str(search.id) for search in self.searches)]) as locked_ids:
                    trials = {key: self.trials.pop(key) for key in list(self.trials) if key in locked_ids}
                    for key in [key for key in trials if store.read_record(key, self._config.precision)]:
                        counts.reused += occurrence_counts[trials.pop(key).id]
                    locked_searches = [search for search in self.searches if search.id in locked_ids]
                    self.searches = [search for search in self.searches if search.id not in locked_ids]
                    searches = [search for search in locked_searches if not self._reuse_search(search, counts)]
                    if trials or searches:
                        self._run_on_cluster(list(trials.values()), searches, writer, dispatcher)
                if waiting_count := len(self.trials) + sum(len(search.indices) for search in self.searches):
                    if waiting_count != reported_count:
                        message = f"Waiting for another run on this store, which has {waiting_count:,} of these trials"
                        dispatcher.report_status(message)
                    reported_count = waiting_count
                    time.sleep(1)

    def _reuse_search(self, search: PlannedSearch, counts: RunCounts) -> bool:
        """Return whether another run has finished `search` and its winner's trials since planning."""
        self._plan.update_search(search)
        is_finished = all(self._plan.trials[index].result for index in search.indices)
        counts.reused += is_finished * len(search.indices)
        return is_finished

    def _run_on_cluster(
        self,
        trials: list[PlannedTrial],
        searches: list[PlannedSearch],
        writer: StoreWriter,
        dispatcher: CallbackDispatcher,
    ) -> None:
        """Cluster the pools, run `trials`, and then `searches`, which can reuse them. This imports Ray's modules."""
        plan = self._plan
        configs = [trial.config for trial in trials] + [point.trial for search in searches for point in search.points]
        texts = collect_clustering_texts(configs, plan.inputs)
        dispatcher.report_status("Starting Ray")
        from kpray.distributed.cluster import connect_to_cluster

        with connect_to_cluster(self._config) as cluster:
            pools = {}
            if texts:
                from kpray.distributed.embedding_cache import cluster_pools

                dispatcher.report_status("Embedding and clustering")
                pools = cluster_pools(texts, cluster)
            from kpray.distributed.active_learning import run_selection_rounds

            run_selection_rounds((trial.config for trial in trials), plan.inputs, cluster, dispatcher.report_status)
            builder = TrialDataBuilder(plan.inputs, pools)
            job_plan = writer.reuse_stored_results(plan.build_jobs(trials, builder), plan.precision)
            if job_plan.jobs:
                from kpray.distributed.tuner import run_jobs

                dispatcher.report_jobs(job_plan)
                run_jobs(job_plan.jobs, cluster, len(plan.trials), dispatcher)
            if searches:
                from kpray.commands.searches.runner import run_searches

                limit = self._configuration_limit
                self._configuration_limit = run_searches(plan, searches, builder, cluster, writer, dispatcher, limit)

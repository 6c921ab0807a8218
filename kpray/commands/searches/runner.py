"""Running a sweep's searches: turning their decisions into jobs, and the results of those into outcomes."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kpray.callbacks.base import CallbackDispatcher
from kpray.callbacks.store_writer import StoreWriter
from kpray.commands.plan import Plan
from kpray.commands.searches.planning import PlannedSearch, summarize_search
from kpray.commands.searches.state import DevOutcome, SearchState
from kpray.distributed.cluster import Cluster
from kpray.distributed.tuner import run_requested_jobs
from kpray.engine.callbacks import TrainingProgress
from kpray.reporting.axes import format_settings, group_by
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.storage.searches import ConfigurationRecord
from kpray.sweep.grid import GridPoint
from kpray.trials.data import TrialDataBuilder
from kpray.trials.dev_jobs import FRACTION_KEY, build_dev_job, compute_dev_id
from kpray.trials.execution import EvaluationFailure, Job
from kpray.trials.jobs import JobPlan, PlannedTrial

logger = logging.getLogger(__name__)


class JobEvaluator:
    """Provides dev outcomes from the store, where any sweep may have put them, and otherwise queues a job.

    Args:
        plan: The sweep's plan.
        builder: Selects the documents of the trials.
        dispatcher: Is told of each job that is queued.
    """

    def __init__(self, plan: Plan, builder: TrialDataBuilder, dispatcher: CallbackDispatcher) -> None:
        self._plan, self._builder, self._dispatcher = plan, builder, dispatcher
        self._outcomes = {  # By result ID, like the next two.
            record.result.id: DevOutcome(record.id, record.result.scores["dev"], record.result.seconds)
            for record in plan.store.read_records(plan.precision)
            if "dev" in record.result.scores
        }
        self._stored_ids = set(self._outcomes)
        self._pending_records: dict[str, TrialRecord] = {}
        self._queue: dict[str, Job] = {}  # By training ID, so that jobs with one training merge.
        self._full_trials: dict[tuple[Any, ...], tuple[Job, TrialRecord]] = {}  # By settings.
        self.failure_causes: dict[str, str] = {}  # By trial ID.

    @property
    def has_jobs(self) -> bool:
        return bool(self._queue)

    def pop_job(self) -> Job:
        """Remove and return the job that was queued first."""
        return self._queue.pop(next(iter(self._queue)))

    def queue_trials(self, trials: Sequence[PlannedTrial], writer: StoreWriter) -> None:
        """Queue the full `trials`, except for those that `writer` can complete with a stored result."""
        job_plan = self._plan.build_jobs(trials, self._builder)
        if not self._outcomes.keys().isdisjoint(job_plan.pending_records):
            job_plan = writer.reuse_stored_results(job_plan, self._plan.precision)
        self._queue_jobs(job_plan, {str(trial.id): trial.axes for trial in trials})

    def _queue_jobs(self, job_plan: JobPlan, axes: dict[str, dict[str, Any]]) -> None:
        """Queue the jobs of `job_plan`. `axes` has the values that name its trials, by trial ID."""
        self._dispatcher.report_search_jobs(job_plan, axes)
        for job in job_plan.jobs:
            record = job_plan.pending_records[next(iter(job.evaluations))][0]
            specs = {key: spec for key, spec in job.evaluations.items() if key not in self._pending_records}
            self._pending_records |= {key: job_plan.pending_records[key][0] for key in specs}
            if specs:
                self._queue.setdefault(record.training_id, replace(job, evaluations={})).evaluations.update(specs)

    def is_stored(self, point: GridPoint) -> bool:
        result_id = self._build_full_trial(point)[1].result.id
        return not self._stored_ids.isdisjoint([result_id, compute_dev_id(result_id, 1)])

    def request_outcome(self, point: GridPoint, fraction: float) -> DevOutcome | None:
        job, record = self._build_full_trial(point)
        if fraction == 1 and record.result.id in self._stored_ids:
            return self._outcomes[record.result.id]
        result_id = compute_dev_id(record.result.id, fraction)
        if result_id not in self._outcomes and result_id not in self._pending_records:
            job, record = build_dev_job(job, record, fraction)
            keys = [*point.axes, *(point.search.space if point.search else ()), FRACTION_KEY]
            axes = {key: record.settings[key] for key in keys if key in record.settings}
            self._queue_jobs(JobPlan([job], {result_id: [record]}), {record.id: axes})
        return self._outcomes.get(result_id)

    def add_result(self, result: EvaluationResult | EvaluationFailure) -> None:
        """Record the result or the final failure of a job from `pop_job`."""
        trial_id = self._pending_records.pop(result.id).id
        if isinstance(result, EvaluationFailure):
            self._outcomes[result.id], self.failure_causes[trial_id] = DevOutcome(trial_id, None), result.cause
        else:
            self._outcomes[result.id] = DevOutcome(trial_id, result.scores["dev"], result.seconds)

    def _build_full_trial(self, point: GridPoint) -> tuple[Job, TrialRecord]:
        if (key := tuple(point.trial.settings.items())) not in self._full_trials:
            job_plan = self._plan.build_jobs([self._plan.plan_trial(point)], self._builder)
            ((record,),) = job_plan.pending_records.values()
            self._full_trials[key] = job_plan.jobs[0], record
        return self._full_trials[key]


class SearchRunner:
    """Provides the jobs of `searches` one at a time, and stores their state. The last jobs score each winner on test.

    Args:
        plan: The sweep's plan.
        searches: Unfinished searches of `plan`, which this run has locked.
        evaluator: Queues the jobs.
        writer: Saves the searches' state.
        dispatcher: Passes results and updates to the callbacks, of which `writer` is one.
        limit: The maximum number of configurations to start.
    """

    def __init__(
        self,
        plan: Plan,
        searches: Sequence[PlannedSearch],
        evaluator: JobEvaluator,
        writer: StoreWriter,
        dispatcher: CallbackDispatcher,
        limit: float,
    ) -> None:
        self._plan, self._evaluator, self._writer, self._dispatcher = plan, evaluator, writer, dispatcher
        self._states = [SearchState(item, plan.store.read_search(item.id), plan.inputs, evaluator) for item in searches]
        self._saved_states = {state.search.id: repr(state.record) for state in self._states}
        self.limit = limit

    def request_job(self) -> Job | None:
        """Return the next job, or None if every search has ended or is waiting for a result."""
        for state in list(self._states):
            while self.limit and (not self._evaluator.has_jobs or (state.shares_trainings and state.is_active)):
                is_started = state.start_configuration()
                self.limit -= is_started
                if is_started or state.is_finished:
                    self._advance_search(state)
                if not is_started or state not in self._states:
                    break
        return self._evaluator.pop_job() if self._evaluator.has_jobs else None

    def report_result(self, result: EvaluationResult | EvaluationFailure) -> None:
        """Save the result or the final failure of a job from `request_job`, and make the decisions that it allows."""
        self._dispatcher.report_result(result)
        self._evaluator.add_result(result)
        for state in list(self._states):
            if state.is_active:
                self._advance_search(state)

    def report_running(self, elapsed_seconds: dict[str, float]) -> None:
        self._dispatcher.report_running(elapsed_seconds)

    def report_step(self, result_id: str, progress: TrainingProgress) -> None:
        self._dispatcher.report_step(result_id, progress)

    def _advance_search(self, state: SearchState) -> None:
        search, statuses = state.search, [configuration.status for configuration in state.record.configurations]
        state.advance()
        if (content := repr(state.record)) != self._saved_states[search.id]:
            self._saved_states[search.id] = content
            self._writer.save_search(str(search.id), state.record)
        ended = [
            configuration
            for configuration, status in zip(state.record.configurations, statuses, strict=True)
            if configuration.status not in (status, "missing")
        ]
        for configuration in ended:
            if configuration.status == "failed":
                logger.warning(f"A configuration failed: {self._describe_failure(search, configuration)}")
        if ended or state.is_finished:
            self._dispatcher.report_search(summarize_search(search.to_dict(), state.record))
        if state.is_finished:
            self._states.remove(state)
            self._finish_search(state)

    def _finish_search(self, state: SearchState) -> None:
        """Queue the winner's trials, or fail the search's entries in the tables if there is no winner."""
        search, plan = state.search, self._plan
        if not (winner := search.find_winner(state.record)):
            failures = (self._describe_failure(search, item) for item in state.record.configurations)
            cause = f"no configuration finished; {next(failures, 'the space has no valid one')}"
            for index in search.indices:
                self._writer.save_failure(str(plan.trials[index].id), cause, f"{cause}\n")
            return
        plan.update_search(search)
        logger.info(
            f"Selected {format_settings(winner.settings)} (dev {search.metric} {winner.score:.4g}) "
            f"for {format_settings(search.axes)}"
        )
        self._evaluator.queue_trials([plan.trials[index] for index in search.indices], self._writer)

    def _describe_failure(self, search: PlannedSearch, configuration: ConfigurationRecord) -> str:
        store, causes = self._plan.store, self._evaluator.failure_causes
        trial_ids = (key for key in configuration.trial_ids if store.get_failure_path(key).exists())
        if not (trial_id := next(trial_ids, None)):
            return f"{format_settings(configuration.settings)}: it has no dev score for {search.metric}"
        path = store.get_display_path(store.get_failure_path(trial_id))
        return f"{format_settings(configuration.settings)}: {causes.get(trial_id, 'see its traceback')} ({path})"


def run_searches(
    plan: Plan,
    searches: Sequence[PlannedSearch],
    builder: TrialDataBuilder,
    cluster: Cluster,
    writer: StoreWriter,
    dispatcher: CallbackDispatcher,
    limit: float,
) -> float:
    """Run `searches` until they end or `limit` configurations have ended, and return what is left of `limit`.

    Searches with models of one size share one Tune run, and so their actors with the models that those have loaded.
    """
    evaluator = JobEvaluator(plan, builder, dispatcher)
    trial_count = sum(min(search.spec.configuration_count, search.spec.max_concurrent) for search in plan.searches)
    for search in searches:
        dispatcher.report_search(search.summarize(plan.store))
    for parameter_count, group in group_by(searches, lambda search: search.parameter_count).items():
        runner = SearchRunner(plan, group, evaluator, writer, dispatcher, limit)
        run_requested_jobs(runner.request_job, parameter_count, cluster, trial_count, runner)
        limit = runner.limit
    return limit

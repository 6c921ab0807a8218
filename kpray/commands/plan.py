"""Planning: validate a sweep, compute its trial IDs, and find out which trials the store lacks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from kpray.commands.searches.planning import PlannedSearch, plan_searches
from kpray.files import compute_digest
from kpray.process import disable_gc
from kpray.reporting.aggregation import validate_baseline, validate_table
from kpray.reporting.layout import build_layout
from kpray.reporting.search_summary import SEARCH_AXIS
from kpray.reporting.trial_summary import TrialSummary
from kpray.storage.store import Store, open_store
from kpray.sweep.grid import GridPoint
from kpray.sweep.spec import SweepSource, SweepSpec
from kpray.trials.config import TrialConfig
from kpray.trials.data import TrialDataBuilder
from kpray.trials.evaluation import list_method_metrics
from kpray.trials.identity import compute_trial_id
from kpray.trials.inputs import InputResolver
from kpray.trials.jobs import JobPlan, PlannedTrial, Pools, build_jobs


class Plan:
    """The `trials` and the `searches` of a validated sweep, in grid order.

    A search has one trial per seed: the winner's once it has finished, and until then a placeholder.

    Args:
        sweep: Anything that `SweepSpec.read` takes.
        store: A store, or a local output directory.
        download: Whether to download the corpora and models. A trial with an unavailable input has no ID.
        precision: If given, a trial that was recorded in another precision counts as missing.
    """

    @disable_gc()
    def __init__(self, sweep: SweepSource, store: Store | Path, download: bool, precision: str | None = None) -> None:
        self.sweep = SweepSpec.read(sweep)
        self.store = store if isinstance(store, Store) else Store(store)
        self.inputs = InputResolver(self.sweep.corpora, self.sweep.directory, download)
        points = self.sweep.expand_grid()
        self._validate_tables(points)
        self.precision, self.searches = precision, plan_searches(self.sweep, points, self.inputs)
        self.trials = list(map(self.plan_trial, points))
        for search in self.searches:
            self.update_search(search)
        self._validate_dev_splits()

    @classmethod
    def from_output(cls, sweep: SweepSource, output_uri: str | Path, download: bool) -> Self:
        """Plan `sweep` against a local or S3 output directory, for a command that stores no result."""
        with open_store(output_uri, read_only=True) as store:
            return cls(sweep, store, download)

    @property
    def missing(self) -> list[PlannedTrial]:
        """The trials without a record."""
        return [trial for trial in self.trials if not trial.result]

    def build_jobs(self, trials: Sequence[PlannedTrial], pools: Pools | TrialDataBuilder) -> JobPlan:
        """Call `kpray.trials.jobs.build_jobs`, whose errors get the sweep file's name and line.

        A builder of the `pools` keeps its samples between calls.
        """
        builder = pools if isinstance(pools, TrialDataBuilder) else TrialDataBuilder(self.inputs, pools)
        return build_jobs(trials, self.inputs, builder, partial(self.sweep.file.add_error_location, "grid"))

    def update_search(self, search: PlannedSearch) -> None:
        """Set the trials of `search` from its stored state."""
        record = self.store.read_search(search.id)
        winner = search.find_winner(record)
        points = search.build_points(winner.settings) if winner else search.points
        notes = search.build_notes(record, self.searches) if search.id else []
        for seed_index, (index, point) in enumerate(zip(search.indices, points, strict=True)):
            trial = self.plan_trial(point)
            if not winner:
                settings = {key: value for key, value in point.trial.settings.items() if key not in search.spec.space}
                config = replace(point.trial, settings=settings | {SEARCH_AXIS: search.spec.label})
                trial_id = search.id and compute_digest([search.id, search.spec.configuration_count, seed_index])
                trial = replace(trial, config=config, id=trial_id, result=None, is_placeholder=True)
            self.trials[index] = replace(trial, notes=(*trial.notes, *notes))

    def summarize(self) -> dict[str, Any]:
        """Return the output of `kpray plan --json`: trial counts, the estimated time and the inputs to download."""
        trial_count, missing_count, seconds = len(self.trials), len(self.missing), self._estimate_remaining_seconds()
        remaining_count = sum(search.count_remaining(self.store) for search in self.searches)
        return {
            "trials": trial_count,
            "done": trial_count - missing_count,
            "missing": missing_count,
            "seconds_left": seconds and round(seconds),
            "to_download": self.inputs.missing_names,
        } | ({"searches": len(self.searches), "configurations_left": remaining_count} if self.searches else {})

    def _estimate_remaining_seconds(self) -> float | None:
        """Extrapolate from the finished trials, assuming the same hardware. Return None if that is impossible."""
        if not self.missing:
            return 0
        results = [trial.result for trial in self.trials if trial.result]
        if not results or self.inputs.missing_names or any(trial.is_placeholder for trial in self.trials):
            return None
        seconds = sum(result.seconds / result.provenance.get("concurrent", 1) for result in results)
        finished_cost = sum(trial.estimated_cost for trial in self.trials if trial.result)
        return seconds / finished_cost * sum(trial.estimated_cost for trial in self.missing)

    def plan_trial(self, point: GridPoint) -> PlannedTrial:
        """Validate the inputs of `point`, and look it up in the store."""
        trial = point.trial
        with self.sweep.add_error_location(point.block_index):
            if not self.inputs.resolve_trial(trial):
                return PlannedTrial(trial, point.axes, point.block_index)
        trial_id, counts = compute_trial_id(trial, self.inputs), self.inputs.get_counts(trial)
        dev_count = 0 if trial.learns_from == "nothing" else counts.get("selection", counts["dev"])
        notes = trial.method.spec.build_notes(trial.options, dev_count)
        if trial.episodes:
            notes = notes + trial.episodes.build_notes(trial.data.labels, counts)
        record = self.store.read_record(trial_id, self.precision)
        result = replace(record.result, fit_report={}, type_scores={}) if record else None  # to save memory
        parameter_count = self.inputs.get_model(trial.model).parameter_count if trial.model else 1
        cost = parameter_count * _estimate_cost(trial, counts)
        return PlannedTrial(trial, point.axes, point.block_index, trial_id, result, tuple(notes), cost)

    def _validate_tables(self, points: list[GridPoint]) -> None:
        summaries = [
            TrialSummary(
                point.axes, episodic=bool(point.trial.episodes), metric_directions=point.trial.metric_directions
            )
            for point in points
        ]
        metric_names = set[str]().union(*map(list_method_metrics, {point.trial.method for point in points}))
        for name, spec in self.sweep.tables.items():
            if name.lower() == SEARCH_AXIS and any(point.search for point in points):
                raise self.sweep.file.build_error(["tables", name], "the search writes search.csv; rename this table")
            with self.sweep.file.add_error_location("tables", name):
                validate_table(name, spec, summaries, metric_names)
            with self.sweep.file.add_error_location("tables", name, "baseline"):
                validate_baseline(name, spec, summaries)

    def _validate_dev_splits(self) -> None:
        """Raise `InputError` if a table shows or selects on the dev scores of a trial without a dev split."""
        for name, spec in self.sweep.tables.items():
            if not (spec.select or spec.split == "dev"):
                continue
            summaries = [TrialSummary(planned.axes, id=str(index)) for index, planned in enumerate(self.trials)]
            for summary in build_layout(spec, summaries).trials:
                planned = self.trials[int(str(summary.id))]
                trial = planned.config
                if planned.id and not self.inputs.get_counts(trial)["dev"]:
                    missing_data = "episodes" if trial.episodes else "documents; give it `dev` or `dev_share`"
                    message = f"table '{name}' needs dev scores, but '{trial.data.target}' has no dev {missing_data}"
                    raise self.sweep.file.build_error(["tables", name], message)


def _estimate_cost(trial: TrialConfig, counts: dict[str, int]) -> float:
    """Return the cost of training and evaluating, in predictions of one document or sentence."""
    k = trial.few_shot.k if trial.few_shot else counts.get("pool") or counts.get("train") or counts["sentences"]
    training_cost = trial.method.spec.estimate_cost(trial.options, k, bool(trial.source))
    scored_count = counts["dev"] + counts["test"]
    if not trial.episodes:
        return training_cost + scored_count
    episode_size = 2 * trial.episodes.ways * trial.episodes.shots
    episode_cost = episode_size * (1 + 2 * trial.settings.get("support_steps", 0))
    return training_cost * (episode_size if "train" in counts else 1) + scored_count * episode_cost

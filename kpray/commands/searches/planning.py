"""The searches of a sweep: their validation, their IDs and their stored state. Nothing here needs Ray."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from kpray.errors import InputError, suggest_choice
from kpray.files import compute_digest
from kpray.metrics import BUILTIN_METRICS
from kpray.reporting.axes import SEED_AXES, collect_axis_values, group_by
from kpray.reporting.names import DisplayNames, join_names
from kpray.reporting.search_summary import ConfigurationSummary, SearchSummary
from kpray.reporting.selection import find_incomparable_setting
from kpray.reporting.trial_summary import TrialSummary
from kpray.storage.records import restore_tuples
from kpray.storage.searches import ConfigurationRecord, SearchRecord
from kpray.storage.store import Store
from kpray.sweep.grid import GridPoint
from kpray.sweep.search import SearchSpec
from kpray.sweep.spec import SweepSpec
from kpray.trials.config import TrialConfig
from kpray.trials.evaluation import list_method_metrics
from kpray.trials.identity import compute_trial_id
from kpray.trials.inputs import InputResolver

VERSION = 1  # of how configurations are chosen and pruned


@dataclass(frozen=True)
class PlannedSearch:
    """The search of one combination of a block's non-seed axes.

    Attributes:
        points: One for each seed.
        indices: The index of each of `points` among the sweep's trials.
        id: None until its corpora and models are available locally.
        dev_count: The number of dev documents or episodes.
        parameter_count: The size of its largest model.
    """

    spec: SearchSpec
    points: Sequence[GridPoint]
    indices: Sequence[int]
    metric: str
    higher_is_better: bool
    id: str | None = None
    dev_count: int = 0
    parameter_count: int = 0

    @property
    def axes(self) -> dict[str, Any]:
        """The block's grid values, without the seeds."""
        return _omit_seeds(self.points[0].axes)

    def build_points(self, settings: Mapping[str, Any]) -> list[GridPoint]:
        """Return each seed's trial of the configuration `settings`. An invalid combination raises `SettingError`."""
        return [point.configure(settings) for point in self.points]

    def find_winner(self, record: SearchRecord) -> ConfigurationRecord | None:
        """Return the best configuration, or None if the search is unfinished or all of its configurations failed."""
        return record.find_winner(self.spec.configuration_count, self.higher_is_better)

    def count_remaining(self, store: Store) -> int:
        """Return the number of configurations that the next run has to finish. A search that failed starts again."""
        record, total_count = store.read_search(self.id), self.spec.configuration_count
        return 0 if self.find_winner(record) else record.count_remaining(total_count) or total_count

    def build_notes(self, record: SearchRecord, searches: Sequence["PlannedSearch"]) -> list[str]:
        """Return the caption's sentences on how the settings were chosen and, once there is a winner, their values.

        The winner's sentence names the axes that distinguish this search from the other `searches` of its sweep.
        """
        winner, count = self.find_winner(record), self.spec.configuration_count
        count = min(count, len(record.configurations)) if record.is_exhausted else count
        selected = {key: _round_float(value) for key, value in winner.settings.items()} if winner else {}
        axis_values = collect_axis_values(TrialSummary(axes) for axes in [*(item.axes for item in searches), selected])
        names = DisplayNames({}, axis_values, use_defaults=True)
        algorithm = "A TPE search" if self.spec.algorithm == "tpe" else "A random search"
        trial, keys = self.points[0].trial, join_names(list(map(names.format_axis, self.spec.space)))
        labels = f"{self.dev_count:,} labelled dev {'episodes' if trial.episodes else 'documents'}"
        notes = [
            f"{algorithm} of {count:,} configuration{'s' * (count != 1)} chose {keys} "
            f"by dev {names.format_metric(self.metric)}, which used {labels}{' beyond k' if trial.few_shot else ''}."
        ]
        if winner:
            scope = {
                key: value for key, value in self.axes.items() if any(item.axes.get(key) != value for item in searches)
            }
            qualifier = f" for {names.format_settings(scope)}" if scope else ""
            notes.append(f"Selected{qualifier}: {names.format_settings(selected)}.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        """Return the search's entry in a manifest."""
        return {
            "id": self.id,
            "axes": self.axes,
            "space": self.spec.space,
            "metric": self.metric,
            "higher_is_better": self.higher_is_better,
            "seed_count": len(self.points),
            "configuration_count": self.spec.configuration_count,
        }

    def summarize(self, store: Store) -> SearchSummary:
        """Return the search with the configurations that `store` has."""
        return summarize_search(self.to_dict(), store.read_search(self.id))


def summarize_search(entry: Mapping[str, Any], record: SearchRecord) -> SearchSummary:
    """Join a manifest's `entry` for a search with its stored `record`."""
    count, higher_is_better = entry["configuration_count"], entry["higher_is_better"]
    started, winner = record.configurations[:count], record.find_winner(count, higher_is_better)
    configurations = [
        ConfigurationSummary(
            configuration.settings,
            configuration.status,
            None if configuration.status == "failed" else configuration.score,
            round(configuration.trained_seeds, 3),
            round(configuration.seconds, 3),
            round(elapsed_seconds, 3),
            configuration is winner,
            tuple(configuration.trial_ids),
        )
        for configuration, elapsed_seconds in zip(started, accumulate(item.seconds for item in started), strict=True)
    ]
    axes, space = restore_tuples(entry["axes"]), restore_tuples(entry["space"])
    count = len(started) if record.is_exhausted else count
    return SearchSummary(axes, space, entry["metric"], higher_is_better, entry["seed_count"], count, configurations)


def plan_searches(sweep: SweepSpec, points: Sequence[GridPoint], inputs: InputResolver) -> list[PlannedSearch]:
    """Validate and return the searches among `points`, in grid order."""
    search_indices = [index for index, point in enumerate(points) if point.search]
    searches = []
    for indices in group_by(search_indices, lambda index: frozenset(_omit_seeds(points[index].axes).items())).values():
        first = points[indices[0]]
        assert first.search
        with sweep.file.add_error_location("grid", first.block_index, "search", "metric"):
            metric = _resolve_metric(first.search, first.trial)
        search = PlannedSearch(first.search, [points[index] for index in indices], indices, *metric)
        searches.append(_resolve_inputs(sweep, search, inputs))
    return searches


def _resolve_metric(spec: SearchSpec, trial: TrialConfig) -> tuple[str, bool]:
    """Return the name of the objective's metric, and whether higher is better."""
    metric = spec.metric or ("f1_unseen" if trial.episodes else "f1")
    if metric not in (names := list_method_metrics(trial.method)):
        raise InputError(f"{trial.data.method} has no metric '{metric}'; {suggest_choice(metric, names)}")
    default = BUILTIN_METRICS[metric].higher_is_better if metric in BUILTIN_METRICS else None
    if (higher_is_better := trial.metric_directions.get(metric, default)) is None:
        raise InputError(f"'{metric}' cannot be optimized, since it does not declare whether higher is better")
    return metric, higher_is_better


def _resolve_inputs(sweep: SweepSpec, search: PlannedSearch, inputs: InputResolver) -> PlannedSearch:
    """Validate every bound and choice against the corpora and models, and add what depends on those to `search`."""
    first = search.points[0]
    key_path: list[str | int] = ["grid", first.block_index, "search"]
    if first.trial.sampler and first.trial.sampler.needs_model:
        message = "this sampler cannot be used in a search, since it would request other labels for each configuration"
        raise sweep.file.build_error(["grid", first.block_index, "sampler"], message)
    trials = [point.trial for settings in search.spec.list_extremes() for point in search.build_points(settings)]
    if key := find_incomparable_setting([TrialSummary(trial.settings) for trial in trials[:: len(search.points)]]):
        message = f"`{key}` cannot be searched here, since it changes the dev spans that are scored"
        raise sweep.file.build_error([*key_path, "space", key], message)
    with sweep.add_error_location(first.block_index):
        availabilities = [inputs.resolve_trial(trial) for trial in trials]  # This lists every missing input.
    if not all(availabilities):
        return search
    if not (dev_count := inputs.get_counts(first.trial)["dev"]):
        missing_data = "episodes" if first.trial.episodes else "documents; give it `dev` or `dev_share`"
        cause = f"'{first.trial.data.target}' has no dev {missing_data}"
        cause = "`dev_size` is 0" if first.trial.settings.get("dev_size") == 0 else cause
        message = f"a search selects on dev scores, but {cause}"
        raise sweep.file.build_error(key_path, message)
    trial_ids = [compute_trial_id(trial, inputs) for trial in trials]
    search_id = compute_digest([VERSION, search.spec.get_identity(), search.metric, trial_ids])
    sizes = (inputs.get_model(trial.model).parameter_count for trial in trials if trial.model)
    return replace(search, id=search_id, dev_count=dev_count, parameter_count=max(sizes, default=0))


def _omit_seeds(axes: Mapping[str, Any]) -> dict[str, Any]:
    return {axis: value for axis, value in axes.items() if axis not in SEED_AXES}


def _round_float(value: Any) -> Any:
    """Round a float to three significant digits. search.csv has the exact value."""
    return float(f"{value:.3g}") if isinstance(value, float) else value

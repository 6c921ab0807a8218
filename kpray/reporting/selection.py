"""Selection on dev scores. A table's `select` and `SweepResults.get_best_trial` both rank with `select_best`."""

import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from kpray.errors import InputError
from kpray.metrics import BUILTIN_METRICS
from kpray.reporting.axes import SEED_AXES, UNUSED, AxisKey, group_trials
from kpray.reporting.metrics import COUNT_METRICS
from kpray.reporting.search_summary import SEARCH_AXIS
from kpray.reporting.spec import TableSpec
from kpray.reporting.trial_summary import TYPE_AXIS, TrialSummary

# The settings that always determine which dev spans are scored.
_DEV_SET_KEYS = ("target", "labels", "dev_size", "split", "ways", "shots", "episodes", "dev_episodes", "type_seed")
# The axes that an experiment compares. Any other axis, such as a plug-in's option, is a hyperparameter.
CONDITION_AXES = frozenset(
    (*_DEV_SET_KEYS, *SEED_AXES, SEARCH_AXIS, TYPE_AXIS, "method", "sampler", "model", "embedder", "k", "source")
) | {"test", "pool_size", "test_size", "test_episodes", "subsample_seed", "long_documents"}


class DevSelection(NamedTuple):
    """The candidate that won in one cell. A candidate is one combination of values of the `select` axes.

    Attributes:
        values: The winning value of each `select` axis, or `UNUSED` if all of its values give the winning result.
        trials: The winning candidate's trials.
        metric: The dev metric that the candidates were ranked by.
        candidate_count: The number of candidates with distinct results.
        finished_candidate_count: The number of those whose trials all have a dev score.
        has_duplicates: Whether several candidates gave the same result, and therefore count as one.
    """

    values: AxisKey
    trials: Sequence[TrialSummary]
    metric: str
    candidate_count: int
    finished_candidate_count: int
    has_duplicates: bool = False

    @property
    def is_provisional(self) -> bool:
        """Whether there are several candidates and some of them are unfinished."""
        return self.candidate_count > 1 and self.finished_candidate_count < self.candidate_count

    def to_dict(self) -> dict[str, int]:
        """Return the selection's columns in a table's CSV file. The keys are a stored format."""
        return {"candidates": self.candidate_count, "finished_candidates": self.finished_candidate_count}


def select_best[Name: Hashable](candidates: Mapping[Name, Sequence[TrialSummary]], metric: str) -> Name:
    """Return the key of the candidate with the best mean dev score.

    A candidate whose trials all have a dev score outranks every incomplete one. The first candidate wins a tie.

    Args:
        candidates: The trials of each candidate, one per seed, including unfinished trials.
        metric: The name of the metric to rank by.

    Raises:
        InputError: If `metric` has no declared direction.
    """
    sign = _require_metric_sign(metric, [trial for trials in candidates.values() for trial in trials])

    def compute_sort_key(name: Name) -> tuple[bool, float]:
        scores = _list_dev_scores(candidates[name], metric)
        return _is_complete(candidates[name], metric), sign * statistics.mean(scores) if scores else -math.inf

    return max(candidates, key=compute_sort_key)


def select_in_cell(trials: Sequence[TrialSummary], spec: TableSpec) -> DevSelection:
    """Select the values of the `spec.select` axes among the `trials` of one cell.

    Raises:
        InputError: If `validate_selection` rejects the trials, or a finished trial has no dev score.
    """
    candidates, metric = group_trials(trials, spec.select), _get_selection_metric(trials, spec)
    if len(candidates) == 1:
        return DevSelection(next(iter(candidates)), trials, metric, 1, int(all(trial.is_finished for trial in trials)))
    validate_selection(trials, spec)
    if any(trial.is_score_missing("dev", metric) for trial in trials):
        raise InputError(
            f"select chooses {' and '.join(spec.select)} on dev scores, but a finished trial has no dev score "
            f"for {metric}; give the corpus a dev split, or show the axis in rows or columns"
        )
    best_key = select_best(candidates, metric)
    result_ids = {key: _collect_result_ids(group) or key for key, group in candidates.items()}
    equivalent_keys = [key for key in candidates if result_ids[key] == result_ids[best_key]]
    values = list(best_key)
    for index, axis_values in enumerate(zip(*candidates, strict=True)):
        if len(equivalent_keys) > 1 and {key[index] for key in equivalent_keys} == set(axis_values):
            values[index] = UNUSED  # Every value of this axis can give the winning result.
    finished = {result_ids[key] for key, group in candidates.items() if _is_complete(group, metric)}
    count = len(set(result_ids.values()))
    return DevSelection(tuple(values), candidates[best_key], metric, count, len(finished), count < len(candidates))


def select_on_dev[Name: Hashable](
    candidates: Mapping[Name, Sequence[TrialSummary]], spec: TableSpec
) -> tuple[Name, str] | None:
    """Return the best of several `candidates` and the dev metric that ranks them, or None if they cannot be ranked."""
    trials = [trial for group in candidates.values() for trial in group]
    metric = _get_selection_metric(trials, spec)
    metric = metric if get_metric_sign(metric, trials) else "f1"
    scored = {name: group for name, group in candidates.items() if _list_dev_scores(group, metric)}
    if len(candidates) < 2 or not scored or find_incomparable_setting(trials):
        return None
    return select_best(scored, metric), metric


def validate_selection(trials: Sequence[TrialSummary], spec: TableSpec) -> None:
    """Raise `InputError` if the candidates among the `trials` of one cell cannot be ranked. This needs no scores."""
    if len(group_trials(trials, spec.select)) == 1:
        return
    if key := find_incomparable_setting(trials):
        raise InputError(
            f"select cannot choose {' and '.join(spec.select)}: dev scores do not compare across {key}, which "
            "changes the gold spans that are scored; show the axis in rows or columns, or fix it with where"
        )
    _require_metric_sign(_get_selection_metric(trials, spec), trials)


def find_incomparable_setting(trials: Sequence[TrialSummary]) -> str | None:
    """Return the name of an axis whose values make `trials` score different dev spans, or None if there is none."""
    dev_sets = [_describe_dev_set(trial.axes) for trial in trials]
    return next((key for key in dev_sets[0] if len({dev_set.get(key) for dev_set in dev_sets}) > 1), None)


def get_metric_sign(metric: str, trials: Sequence[TrialSummary]) -> int:
    """Return 1 if a higher `metric` is better, -1 if a lower one is, and 0 if `trials` declare neither or both."""
    default = BUILTIN_METRICS[metric].higher_is_better if metric in BUILTIN_METRICS else None
    directions = {trial.metric_directions.get(metric, default) for trial in trials if trial.supports_metric(metric)}
    directions = directions or {default}
    return (True in directions) - (False in directions)


def _require_metric_sign(metric: str, trials: Sequence[TrialSummary]) -> int:
    if not (sign := get_metric_sign(metric, trials)):
        raise InputError(
            f"selection needs one direction for '{metric}'; declare it in the plug-in's METRICS as "
            f'Metric("{metric}", higher_is_better=True) or False, or list f1 in `metric`'
        )
    return sign


def _describe_dev_set(settings: Mapping[str, Any]) -> dict[str, Any]:
    description = {key: settings.get(key) for key in _DEV_SET_KEYS}
    is_subsampled = settings.get("dev_size") is not None or settings.get("dev_episodes") is not None
    description["subsample_seed"] = settings.get("subsample_seed") if is_subsampled else None
    description["long_documents"] = is_truncated = settings.get("long_documents") == "cut"
    return description | {key: settings.get(key) for key in ("max_length", "model") if is_truncated}


def _collect_result_ids(trials: Sequence[TrialSummary]) -> frozenset[str | None] | None:
    """Return the result IDs of `trials`, or None if any of them is not known yet."""
    result_ids = frozenset(trial.result_id for trial in trials)
    return None if None in result_ids else result_ids


def _get_selection_metric(trials: Sequence[TrialSummary], spec: TableSpec) -> str:
    """Return `f1_unseen` for episodes. Otherwise return `f1` if it is shown or the first metric is unusable."""
    if all(trial.episodic for trial in trials):
        return "f1_unseen"
    metric, split = spec.metric[0], spec.split
    is_reported = all(trial.supports_metric(metric) and not trial.is_score_missing(split, metric) for trial in trials)
    return metric if is_reported and metric not in COUNT_METRICS and "f1" not in spec.metric else "f1"


def _list_dev_scores(trials: Sequence[TrialSummary], metric: str) -> list[float]:
    return [score for trial in trials if trial.is_finished and math.isfinite(score := trial.get_score("dev", metric))]


def _is_complete(trials: Sequence[TrialSummary], metric: str) -> bool:
    return len(_list_dev_scores(trials, metric)) == len(trials)

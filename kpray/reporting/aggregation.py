"""Validating a table's definition, and building the table by averaging scores over seeds."""

import logging
import math
import re
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from kpray.errors import InputError
from kpray.metrics.ranked import F1_AT_M, RANKED_METRICS
from kpray.reporting.axes import UNUSED, collect_axis_values, format_settings, group_trials, sort_in_grid_order
from kpray.reporting.layout import build_layout
from kpray.reporting.metrics import COUNT_METRICS
from kpray.reporting.names import validate_names
from kpray.reporting.selection import select_in_cell, validate_selection
from kpray.reporting.significance.comparisons import add_comparisons, match_baseline_rows
from kpray.reporting.spec import TableSpec
from kpray.reporting.table import Cell, Score, Table
from kpray.reporting.trial_summary import Scores, TrialSummary


def validate_table(name: str, spec: TableSpec, trials: Sequence[TrialSummary], metrics: Collection[str]) -> None:
    """Check that a table can be built once its trials have run. This needs no scores.

    Args:
        name: The table's key under `tables:`.
        spec: The table's definition.
        trials: All planned trials of the sweep.
        metrics: The names of the metrics that the sweep's methods report.

    Raises:
        InputError: If `name` is not a safe file name, or `spec` does not fit `trials` or `metrics`.
    """
    with _add_table_name_to_errors(name):
        if not re.fullmatch(r"\w[\w.-]{0,59}", name):
            raise InputError("the name becomes a file name; use up to 60 letters, digits, '_', '-' and '.'")
        if name.lower() == "trials":
            raise InputError("the name is reserved for trials.csv, the list of trials; choose another name")
        spec.validate_metrics(metrics)
        layout = build_layout(spec, trials)
        validate_names(name, spec.names, collect_axis_values(trials), {*metrics, *COUNT_METRICS})
        if spec.select:
            for cell_trials in group_trials(layout.trials, layout.row_axes + layout.column_axes).values():
                validate_selection(cell_trials, spec)
        if spec.paper and (unmatched_values := spec.paper.validate_axis_values(trials)):
            message = "Table '%s' omits the paper's figures for values that no trial has: %s."
            logging.getLogger(__name__).warning(message, name, ", ".join(unmatched_values))


def validate_baseline(name: str, spec: TableSpec, trials: Sequence[TrialSummary]) -> None:
    """Raise `InputError` if `spec.baseline` does not give each row a baseline. This needs no scores."""
    if spec.baseline:
        with _add_table_name_to_errors(name):
            match_baseline_rows(spec, build_layout(spec, trials))


def aggregate_table(name: str, spec: TableSpec, trials: Sequence[TrialSummary]) -> Table:
    """Build a table from the scores that are available so far.

    Args:
        name: The table's key under `tables:`.
        spec: The table's definition.
        trials: All trials of the sweep, including unfinished ones.

    Raises:
        InputError: If `spec` does not fit `trials`, or the trials have finished without the scores that it needs.
    """
    with _add_table_name_to_errors(name):
        layout = build_layout(spec, trials)
        if spec.paper:
            spec.paper.validate_axis_values(trials)
        _validate_ranked_metrics(spec, layout.trials)
        if layout.trials and all(_is_missing(trial, spec, metric) for trial in layout.trials for metric in spec.metric):
            description = f"{' or '.join(spec.metric)}{' by type' if spec.is_per_type else ''}"
            raise InputError(
                f"its trials have finished, but none has a {spec.split} score for {description}; "
                "if the metric is newer than the stored results, run the sweep with a new --out"
            )
        metrics = _list_displayed_metrics(spec, layout.trials)
        axes, boundary = layout.row_axes + layout.column_axes, len(layout.row_axes)
        groups = group_trials(layout.trials, axes)
        cells = {
            (key[:boundary], key[boundary:]): _build_cell(dict(zip(axes, key, strict=True)), groups[key], spec, metrics)
            for key in sort_in_grid_order(groups)
        }
        rows = sort_in_grid_order(key[:boundary] for key in groups)
        columns = sort_in_grid_order(key[boundary:] for key in groups)
        table = Table(name, spec, layout, rows, columns, metrics, cells)
        return add_comparisons(table) if spec.baseline else table


@contextmanager
def _add_table_name_to_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"table '{name}': {error}") from None


def _validate_ranked_metrics(spec: TableSpec, trials: Sequence[TrialSummary]) -> None:
    """Raise `InputError` if `spec` shows a ranked metric that some results predate. All later ones have `F1_AT_M`."""
    ranked_names = [metric.name for metric in RANKED_METRICS if metric.name in spec.metric]
    scored_trials = [trial for trial in trials if not trial.episodic and trial.scores.get(spec.split)]
    if ranked_names and (outdated := [trial for trial in scored_trials if trial.is_score_missing(spec.split, F1_AT_M)]):
        raise InputError(
            f"{len(outdated)} of its stored results are older than the metric {ranked_names[0]}, such as "
            f"{format_settings(outdated[0].axes)}; delete them with `kpray remove` and run the sweep again, "
            "or use a new --out"
        )


def _list_displayed_metrics(spec: TableSpec, trials: Sequence[TrialSummary]) -> tuple[str, ...]:
    """Return the spec's metrics. For episodes, `f1` is always accompanied by `f1_unseen`."""
    metrics, has_episodes = list(spec.metric), any(trial.episodic for trial in trials)
    if has_episodes and "f1" in metrics and "f1_unseen" not in metrics and not spec.is_per_type:
        metrics.insert(metrics.index("f1") + 1, "f1_unseen")
    return tuple(metrics)


def _build_cell(axes: Mapping[str, Any], trials: list[TrialSummary], spec: TableSpec, metrics: Sequence[str]) -> Cell:
    selection = select_in_cell(trials, spec)
    scores = {metric: _aggregate_metric(selection.trials, spec, metric) for metric in metrics}
    has_score = any(score.values for metric, score in scores.items() if metric not in COUNT_METRICS)
    selected = {axis: value if has_score else UNUSED for axis, value in zip(spec.select, selection.values, strict=True)}
    return Cell(axes, scores, selected, selection)


def _aggregate_metric(trials: Sequence[TrialSummary], spec: TableSpec, metric: str) -> Score:
    scored_trials = [trial for trial in trials if _has_finite_score(trial, spec, metric)]
    trial_scores = [spec.get_scores(trial) for trial in scored_trials]
    values = [float(scores[metric]) for scores in trial_scores]
    is_unreported = any(not trial.supports_metric(metric) or _is_missing(trial, spec, metric) for trial in trials)
    return Score(
        values=values,
        mean=statistics.mean(values) if values else None,
        spreads=_compute_spreads(trial_scores, spec, metric),
        expected_count=0 if is_unreported and not values else len(trials),
        training_count=len({trial.training_id or index for index, trial in enumerate(scored_trials)}),
        published=spec.paper.find_score(trials, metric) if spec.paper else None,
    )


def _is_missing(trial: TrialSummary, spec: TableSpec, metric: str) -> bool:
    """Return whether `trial` has finished without reporting `metric`."""
    return trial.is_finished and metric not in spec.get_scores(trial)


def _has_finite_score(trial: TrialSummary, spec: TableSpec, metric: str) -> bool:
    """A diverged loss is not finite. The counts of a corpus are available before the trial finishes."""
    is_available = trial.is_finished or metric in COUNT_METRICS
    return is_available and math.isfinite(spec.get_scores(trial).get(metric, math.nan))


def _compute_spreads(trial_scores: Sequence[Scores], spec: TableSpec, metric: str) -> dict[str, float]:
    spreads, count = {}, len(trial_scores)
    for bound in ("low", "high"):
        if values := [scores[key] for scores in trial_scores if (key := f"{metric}_{bound}") in scores]:
            spreads[bound] = statistics.fmean(values)
    if count > 1 and metric not in COUNT_METRICS:
        spreads["variance"] = variance = statistics.variance(float(scores[metric]) for scores in trial_scores)
        spreads["std"] = math.sqrt(variance)
        if spec.spread == "ci95":
            from scipy.special import stdtrit  # It is slow to import, and few tables need it.

            spreads["ci95"] = float(stdtrit(count - 1, 0.975)) * math.sqrt(variance / count)
    return spreads

"""Matching each row of a table to its baseline row, and running all of the table's tests."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from kpray.errors import InputError, suggest_choice
from kpray.reporting.axes import UNUSED, AxisKey, format_settings, format_value, group_trials
from kpray.reporting.layout import TableLayout
from kpray.reporting.significance.pairing import CellScores, PairedDifferences, pair_scores
from kpray.reporting.significance.statistics import adjust_p_values, compute_min_p_value, compute_p_value
from kpray.reporting.spec import TableSpec
from kpray.reporting.table import Cell, CellKey, Comparison, ComparisonFamily, Table
from kpray.reporting.trial_summary import TYPE_AXIS


def match_baseline_rows(spec: TableSpec, layout: TableLayout) -> dict[AxisKey, AxisKey]:
    """Return the baseline row of each row that is not itself a baseline. This needs no scores.

    If `spec.baseline` matches several rows, each row is compared with the one that has its other axis values.

    Raises:
        InputError: If `spec.baseline` matches no row or every row, or leaves some row without a baseline.
    """
    if spec.select and spec.split == "dev":
        raise InputError("baseline: the dev scores that select chose on cannot also be tested; use split: test")
    rows = list(group_trials(layout.trials, layout.row_axes))
    for axis, value in spec.baseline.items():
        _validate_baseline_value(axis, value, layout.row_axes, rows)
    values_by_index = {layout.row_axes.index(axis): value for axis, value in spec.baseline.items()}
    baselines = [row for row in rows if all(row[index] == value for index, value in values_by_index.items())]
    if not baselines:
        raise InputError(f"baseline: no row has {format_settings(spec.baseline)}")
    if len(baselines) == len(rows):
        raise InputError(f"baseline: every row has {format_settings(spec.baseline)}, so none is left to compare")
    matches = {}
    for row in [row for row in rows if row not in baselines]:
        expected_key = tuple(values_by_index.get(index, value) for index, value in enumerate(row))
        if (baseline := _find_matching_key(expected_key, baselines) if baselines[1:] else baselines[0]) is None:
            settings = format_settings(dict(zip(layout.row_axes, row, strict=True)))
            raise InputError(f"baseline: it names {len(baselines)} rows, and none matches {settings}; name more axes")
        matches[row] = baseline
    return matches


def add_comparisons(table: Table) -> Table:
    """Return a copy of `table` in which each score has been tested against its baseline's.

    A test waits until all of its trials have a score. Until then it counts in Holm's correction with p = 1, so a
    difference that is marked as significant stays marked as more trials finish.
    """
    baselines = match_baseline_rows(table.spec, table.layout)
    planned = dict(_plan_comparisons(table, baselines))
    ready = {key: pairs for key, pairs in planned.items() if pairs}
    pending_p_values = [1.0] * (len(planned) - len(ready))
    p_values = [compute_p_value(pairs.differences) for pairs in ready.values()]
    min_p_values = [compute_min_p_value(pairs.count) for pairs in ready.values()]
    adjusted, min_adjusted = (adjust_p_values(values + pending_p_values) for values in (p_values, min_p_values))
    cells = {key: replace(cell, scores=dict(cell.scores)) for key, cell in table.cells.items()}
    for index, ((cell_key, metric), pairs) in enumerate(ready.items()):
        comparison = Comparison(pairs, p_values[index], adjusted[index], min_adjusted[index], table.spec.level)
        cells[cell_key].scores[metric] = replace(cells[cell_key].scores[metric], comparison=comparison)
    untested_keys = table.cells.keys() - {cell_key for cell_key, _ in planned}
    has_untested_cells = any(row in baselines for row, _ in untested_keys)
    family = ComparisonFamily(set(table.rows) - set(baselines), len(planned), has_untested_cells)
    return replace(table, cells=cells, comparison_family=family)


def _plan_comparisons(
    table: Table, baselines: Mapping[AxisKey, AxisKey]
) -> Iterator[tuple[tuple[CellKey, str], PairedDifferences | None]]:
    """Yield the cell and metric of each test, with its differences, or with None if its trials are incomplete."""
    columns = {row: [key for key in table.columns if (row, key) in table.cells] for row in set(baselines.values())}
    for (row, column), cell in table.cells.items():
        if row in baselines and (baseline_column := _find_matching_key(column, columns[baselines[row]])) is not None:
            baseline_cell = table.cells[baselines[row], baseline_column]
            for metric in table.prediction_metrics:
                if cell.scores[metric].expected_count and baseline_cell.scores[metric].expected_count:
                    scores, baseline = _get_complete_scores(cell, metric), _get_complete_scores(baseline_cell, metric)
                    yield ((row, column), metric), pair_scores(scores, baseline) if scores and baseline else None


def _get_complete_scores(cell: Cell, metric: str) -> CellScores | None:
    """Return None while any score is missing, because the seeds that succeed or finish first are a biased sample."""
    score = cell.scores[metric]
    is_complete = score.trial_count == score.expected_count and not cell.is_provisional
    return CellScores(cell.selection.trials, score.values) if is_complete else None


def _find_matching_key(key: AxisKey, candidates: Collection[AxisKey]) -> AxisKey | None:
    """Return `key` if it is a candidate, or else the only candidate that equals it on every axis that it uses."""
    if key in candidates:
        return key
    matches = list(candidates)
    for index, value in enumerate(key):
        matches = [candidate for candidate in matches if candidate[index] in (UNUSED, value)]
    return matches[0] if len(matches) == 1 else None


def _validate_baseline_value(axis: str, value: Any, row_axes: tuple[str, ...], rows: list[AxisKey]) -> None:
    if axis == TYPE_AXIS:
        raise InputError(f"baseline takes only settings, got '{TYPE_AXIS}'")
    if axis not in row_axes:
        raise InputError(f"baseline: '{axis}' is not among the table's rows ({', '.join(row_axes) or 'none'})")
    row_values = dict.fromkeys(row[row_axes.index(axis)] for row in rows)
    if value not in row_values:
        choices = ["null" if item is None else "-" if item is UNUSED else format_value(item) for item in row_values]
        text = format_value(value)
        raise InputError(f"baseline: no row has {axis} '{text}'; {suggest_choice(text, choices)}")

"""Assigning trials to the cells of a table. This needs no scores, so planning can validate it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kpray.errors import InputError, suggest_choice
from kpray.reporting.axes import (
    SEED_AXES,
    collect_axis_values,
    find_differing_values,
    format_value,
    group_trials,
    is_number,
)
from kpray.reporting.search_summary import SEARCH_AXIS
from kpray.reporting.spec import TableSpec
from kpray.reporting.trial_summary import TYPE_AXIS, TrialSummary


@dataclass(frozen=True)
class TableLayout:
    """The trials of a table and the role of each axis.

    Attributes:
        trials: The trials that match the spec's `where`. In a per-type table, each appears once per type.
        row_axes: The axes whose values identify a row.
        column_axes: The axes whose values identify a column.
        fixed_values: The other axes that have a single value in all trials that use them.
        averaged_axes: The seed axes that vary within a cell.
    """

    trials: Sequence[TrialSummary]
    row_axes: tuple[str, ...]
    column_axes: tuple[str, ...]
    fixed_values: Mapping[str, Any]
    averaged_axes: tuple[str, ...]


def build_layout(spec: TableSpec, trials: Sequence[TrialSummary]) -> TableLayout:
    """Filter `trials` by `spec.where`, and infer the row and column axes that `spec` omits.

    Raises:
        InputError: If `spec` names an unknown axis or value, or a cell would average over an axis that is not a seed.
    """
    if TYPE_AXIS in spec.select:
        raise InputError(f"select takes only settings, got '{TYPE_AXIS}'; put it in rows or columns")
    if spec.is_per_type:
        trials = [typed_trial for trial in trials for typed_trial in trial.split_by_type(spec.split)]
    grid_values = collect_axis_values(trials)
    named_axes = [*(spec.rows or ()), *(spec.columns or ()), *spec.select]
    for axis in [*spec.where, *named_axes]:
        if axis not in grid_values and axis != TYPE_AXIS:  # The types are unknown until the corpus is read.
            raise InputError(f"no trial has the axis '{axis}'; {suggest_choice(axis, grid_values)}")
        if named_axes.count(axis) > 1:
            raise InputError(f"the axis '{axis}' is named more than once in rows, columns and select")

    trials = _filter_trials(trials, spec.where, grid_values)
    axis_values = collect_axis_values(trials)
    unassigned_axes = [axis for axis in axis_values if axis not in named_axes and axis not in SEED_AXES]
    varying_axes = [axis for axis in unassigned_axes if len(axis_values[axis]) > 1]
    if SEARCH_AXIS in {*unassigned_axes} - {*varying_axes} and find_differing_values(trials, SEARCH_AXIS):
        varying_axes.append(SEARCH_AXIS)  # It distinguishes a search's row from those of a grid.
    columns = spec.columns if spec.columns is not None else tuple(axis for axis in varying_axes if axis == "k")
    rows = spec.rows if spec.rows is not None else tuple(axis for axis in varying_axes if axis not in columns)

    while mixed_axes := _find_mixed_axes(trials, rows + columns + spec.select, unassigned_axes):
        axis, values = next(iter(mixed_axes.items()))
        if spec.rows is not None:
            raise InputError(
                f"a cell would average over {axis} ({', '.join(map(format_value, values))}), but only seeds are "
                f"averaged; add {axis} to rows or columns, fix it with where, or choose it on dev scores with select"
            )
        rows += (axis,)  # The axis has a single value, but some trials differ only in whether they use it.

    if spec.figure == "lines":
        _validate_line_axis(columns, axis_values)
    fixed = {axis: values[0] for axis, values in axis_values.items() if len(values) == 1 and axis not in rows + columns}
    averaged_axes = tuple(_find_mixed_axes(trials, rows + columns + spec.select, SEED_AXES))
    return TableLayout(trials, rows, columns, fixed, averaged_axes)


def _validate_line_axis(columns: Sequence[str], axis_values: Mapping[str, list[Any]]) -> None:
    values = axis_values.get(columns[0], []) if len(columns) == 1 else []
    if not any(map(is_number, values)):
        raise InputError(f"figure: lines needs one numeric axis in columns, such as k, got [{', '.join(columns)}]")


def _find_mixed_axes(
    trials: Sequence[TrialSummary], group_axes: Sequence[str], axes: Iterable[str]
) -> dict[str, list[Any]]:
    """Return those `axes` that vary among trials with equal `group_axes`, each with its values in one such group."""
    groups = [group for group in group_trials(trials, group_axes).values() if len(group) > 1]
    return {axis: values for axis in axes for group in groups if (values := find_differing_values(group, axis))}


def _filter_trials(
    trials: Sequence[TrialSummary], where: Mapping[str, Any], grid_values: Mapping[str, list[Any]]
) -> Sequence[TrialSummary]:
    """Return the `trials` that match `where`. A trial matches on every axis that it does not use."""
    for axis in [axis for axis in where if axis in grid_values]:
        values = _parse_filter(axis, where[axis], grid_values[axis])
        trials = [trial for trial in trials if axis not in trial.axes or trial.axes[axis] in values]
    if where and not trials:
        raise InputError(f"where matches no trial: none has these values of {' and '.join(where)}")
    return trials


def _parse_filter(axis: str, raw_value: Any, grid_values: Collection[Any]) -> list[Any]:
    """Return the values that a `where` entry allows. A list is a single value if `grid_values` contains that list."""
    is_multiple = isinstance(raw_value, list | tuple) and tuple(raw_value) not in grid_values
    values = [tuple(item) if isinstance(item, list) else item for item in (raw_value if is_multiple else [raw_value])]
    for value in values:
        if value not in grid_values:
            hint = suggest_choice(value, ["null" if choice is None else format_value(choice) for choice in grid_values])
            raise InputError(f"where matches no trial with {axis} '{format_value(value)}'; {hint}")
    return values

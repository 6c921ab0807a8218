"""Grouping trials by their axis values, and formatting those values."""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from kpray.reporting.trial_summary import TrialSummary

SEED_AXES = ("data_seed", "kmeans_seed", "model_seed")
UNUSED = object()  # The value of an axis that a trial does not use.

type AxisKey = tuple[Any, ...]  # One value for each of several axes; it identifies a row, a column or a group.
# A pydantic field that accepts one name or a list of names.
NameList = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


def collect_axis_values(trials: Iterable[TrialSummary]) -> dict[str, list[Any]]:
    """Return the distinct values of every axis that `trials` use, with axes and values in grid order."""
    values: dict[str, dict[Any, None]] = {}
    for trial in trials:
        for axis, value in trial.axes.items():
            values.setdefault(axis, {})[value] = None
    return {axis: list(seen) for axis, seen in values.items()}


def group_by[Item, Key: Hashable](items: Iterable[Item], get_key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Group `items` by the result of `get_key`, in order of first appearance."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(get_key(item), []).append(item)
    return groups


def group_trials(trials: Iterable[TrialSummary], axes: Sequence[str]) -> dict[AxisKey, list[TrialSummary]]:
    """Group `trials` by their values of `axes`, in order of first appearance."""
    return group_by(trials, lambda trial: tuple(trial.axes.get(axis, UNUSED) for axis in axes))


def group_by_configuration(trials: Sequence[TrialSummary], ignored_axes: Container[str]) -> list[list[TrialSummary]]:
    """Group the `trials` that differ only in `ignored_axes`, in order of first appearance."""
    axes = [axis for axis in collect_axis_values(trials) if axis not in ignored_axes]
    return list(group_trials(trials, axes).values())


def find_differing_values(trials: Sequence[TrialSummary], axis: str) -> list[Any]:
    """Return the distinct values of `axis` among `trials`, or an empty list if they all have the same value."""
    values = list(dict.fromkeys(trial.axes.get(axis, UNUSED) for trial in trials))
    return values if len(values) > 1 else []


def sort_in_grid_order(keys: Iterable[AxisKey]) -> list[AxisKey]:
    """Return the distinct `keys` in lexicographic order, ranking the values of each axis by first appearance."""
    distinct_keys = list(dict.fromkeys(keys))
    axis_values = (dict.fromkeys(values) for values in zip(*distinct_keys, strict=True))
    ranks = [{value: rank for rank, value in enumerate(values)} for values in axis_values]
    return sorted(distinct_keys, key=lambda key: [rank[value] for rank, value in zip(ranks, key, strict=True)])


def is_number(value: object) -> bool:
    """Return whether an axis value has a position on a numeric scale."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def format_value(value: object) -> str:
    """Return an axis value as tables display it: a dash for `UNUSED`, and None and booleans in lower case."""
    if value is UNUSED:
        return "–"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(list(value) if isinstance(value, tuple) else value)


def format_settings(axes: Mapping[str, Any]) -> str:
    """Return `axes` as in "k = 5, sampler = random"."""
    return ", ".join(f"{axis} = {format_value(value)}" for axis, value in axes.items())


def format_label(axes: Iterable[tuple[str, Any]], unprefixed: Container[str] = ()) -> str:
    """Return a one-line plot label for the (axis, value) pairs in `axes`.

    Unused axes are omitted, and so is the name of an axis in `unprefixed` if its value is a string.
    """
    parts = []
    for axis, value in axes:
        if value is not UNUSED:
            parts.append(value if isinstance(value, str) and axis in unprefixed else format_settings({axis: value}))
    return collapse_whitespace(", ".join(parts))


def collapse_whitespace(text: str) -> str:
    """Return `text` on one line, with each run of whitespace and unprintable characters replaced by one space."""
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())


def build_csv_row(axes: Mapping[str, Any], results: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `axes` columns followed by the `results` columns. An axis named like a result gains `axis_`."""
    row = {f"axis_{axis}" if axis in results else axis: value for axis, value in axes.items()}
    return {column: None if value is UNUSED else value for column, value in (row | dict(results)).items()}

"""A table's `paper:` entry: published scores, keyed by axis values, that are shown beside the sweep's own."""

import difflib
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from kpray.errors import InputError, suggest_choice
from kpray.reporting.axes import UNUSED, AxisKey, NameList, collect_axis_values, format_value, group_trials
from kpray.reporting.trial_summary import TYPE_AXIS, TrialSummary

UNUSED_KEY = "-"  # How a sweep file writes `UNUSED`.

# Takes keys under `paper:`, and adds their file and line to an `InputError` raised in its context.
type ErrorLocator = Callable[..., AbstractContextManager[None]]
# Takes an axis and a raw value or list of values, and validates and normalizes them as the grid does.
type AxisValueParser = Callable[[str, Any], list[Any]]


class PublishedScore(NamedTuple):
    """One number from a paper, with the number after its ± if it has one."""

    value: float
    spread: float | None = None


@dataclass(frozen=True)
class PublishedResults:
    """A parsed `paper:` entry. `scores` is keyed by the values of `axes`, and then by metric."""

    source: str
    axes: tuple[str, ...]
    metrics: tuple[str, ...]
    scores: Mapping[AxisKey, Mapping[str, PublishedScore]]
    note: str = ""
    spread: str | None = None

    def find_score(self, trials: Sequence[TrialSummary], metric: str) -> PublishedScore | None:
        """Return the published `metric` whose axis values all of a cell's `trials` have, if there is one.

        It makes no difference whether the table shows, fixes or selects those axes.
        """
        key, *other_keys = group_trials(trials, self.axes)
        return None if other_keys else self.scores.get(key, {}).get(metric)

    def validate_axis_values(self, trials: Sequence[TrialSummary]) -> list[str]:
        """Return the axis values, formatted as "axis = value", that have published scores but are in no trial.

        Raises:
            InputError: If no trial uses one of the axes, or a value looks like a misspelling of a trial's value.
        """
        grid_values, unmatched_values = collect_axis_values(trials), []
        for index, axis in enumerate(self.axes):
            if axis == TYPE_AXIS:  # The types are unknown until the corpus is read.
                continue
            if axis not in grid_values:
                raise InputError(f"paper: no trial has the axis '{axis}'; {suggest_choice(axis, grid_values)}")
            published_values = dict.fromkeys(key[index] for key in self.scores)
            names = [value for value in grid_values[axis] if isinstance(value, str) and value not in published_values]
            for value in [value for value in published_values if value not in (UNUSED, *grid_values[axis])]:
                if matches := difflib.get_close_matches(format_value(value), names, n=1, cutoff=0.9):
                    raise InputError(
                        f"paper: no trial has {axis} '{value}'; did you mean '{matches[0]}'? If not, remove its figures"
                    )
                unmatched_values.append(f"{axis} = {format_value(value)}")
        return unmatched_values


class PaperSpec(BaseModel):
    """A `paper:` entry as it is written in the sweep file.

    Attributes:
        source: The citation that the caption gives.
        axes: The axes that key `figures`, outermost first.
        figures: Nested mappings with one level for each axis. A leaf holds one number for each metric.
        metric: The metrics of each leaf, in order. Defaults to the table's metrics.
        note: A sentence for the caption.
        spread: The statistic that follows the paper's ±.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str = Field(pattern=r"\S")
    axes: NameList
    figures: Any
    metric: NameList = ()
    note: str = ""
    spread: Literal["variance", "std", "ci95"] | None = None

    def parse_results(
        self, metrics: tuple[str, ...], valid_axes: Collection[str], locate: ErrorLocator, parse_values: AxisValueParser
    ) -> PublishedResults:
        """Validate the entry and flatten its nested `figures`.

        Args:
            metrics: The table's metrics, which apply if the entry names none.
            valid_axes: The names that `axes` may contain.
            locate: Adds the sweep file's line to errors.
            parse_values: Parses the keys of `figures`.

        Raises:
            InputError: If an axis is unknown or repeated, or `figures` does not match the axes and metrics.
        """
        with locate("axes"):
            for axis in self.axes:
                if axis not in valid_axes:
                    raise InputError(f"unknown axis '{axis}'; {suggest_choice(axis, valid_axes)}")
                if self.axes.count(axis) > 1:
                    raise InputError(f"the axis '{axis}' is named more than once")
        metrics = self.metric or metrics
        scores: dict[AxisKey, dict[str, PublishedScore]] = {}
        queue: list[tuple[AxisKey, AxisKey, Any]] = [((), (), self.figures)]  # It grows during the traversal.
        for raw_key, key, node in queue:
            with locate("figures", *raw_key):
                if len(key) == len(self.axes):
                    scores[key] = _parse_scores(node, metrics)
                    continue
                axis, seen = self.axes[len(key)], set()
                if not isinstance(node, dict) or not node:
                    raise InputError(f"expected figures by {axis}, as `value: ...`")
            for raw_value, child in node.items():
                with locate("figures", *raw_key, raw_value):
                    value = UNUSED if raw_value == UNUSED_KEY else parse_values(axis, raw_value)[0]
                    if value in seen:
                        raise InputError(f"the figures for {axis} {format_value(value)} are given twice")
                seen.add(value)
                queue.append(((*raw_key, raw_value), (*key, value), child))
        return PublishedResults(self.source, self.axes, metrics, scores, self.note, self.spread)


def _parse_scores(leaf: Any, metrics: Sequence[str]) -> dict[str, PublishedScore]:
    values = leaf if isinstance(leaf, list) else [leaf]
    if len(values) != len(metrics):
        raise InputError(f"expected a figure for each of {', '.join(metrics)}, got {len(values)}; null skips a metric")
    return {metric: _parse_score(value) for metric, value in zip(metrics, values, strict=True) if value is not None}


def _parse_score(raw_value: Any) -> PublishedScore:
    if isinstance(raw_value, dict):
        raise InputError("`figures` has more levels of keys than `axes` has names")
    try:
        numbers = [float(part) for part in str(raw_value).replace("+-", "±").split("±")]
    except ValueError:
        numbers = []
    if len(numbers) not in (1, 2) or not all(map(math.isfinite, numbers)):
        raise InputError(f"a figure must be a finite number, as in 23.4 or 23.4 ± 1.2, got '{raw_value}'")
    return PublishedScore(*numbers)

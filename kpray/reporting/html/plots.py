"""The data of the report's SVG plots: learning curves of F1 against k, and strip plots of F1 over seeds."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

from kpray.reporting.html.configurations import Configuration, format_title, group_configurations, list_varying_axes
from kpray.reporting.html.scales import LinearScale
from kpray.reporting.metrics import format_metric_title

MAX_CURVES_PER_PANEL = 4  # A panel has more only if a single axis has more values.
STYLE_COUNT = 6  # The templates define a color and a marker for each style.
MIN_TICK_GAP = 0.08  # The fraction of the k axis between two labelled ticks.
MAX_STRIP_CONFIGURATIONS = 60

type _Series = list[Configuration]  # Configurations that differ only in k.


@dataclass(frozen=True)
class CurvePoint:
    """The mean F1 of one configuration. `low` and `high` are one standard deviation from it, clipped to [0, 100]."""

    k: int
    mean: float
    low: float
    high: float
    trial_count: int
    expected_count: int


@dataclass(frozen=True)
class Curve:
    """One line of a panel, with its points in ascending order of k."""

    name: str
    style_index: int
    points: list[CurvePoint]


@dataclass(frozen=True)
class CurvePanel:
    """One plot of F1 against k. `k_values` is ascending, and its range is the range of the logarithmic k axis."""

    title: str
    curves: list[Curve]
    scale: LinearScale
    k_values: list[int]

    def normalize_k(self, k: int) -> float:
        """Return the position of `k`, from 0 at the lowest value to 1 at the highest."""
        return math.log(k / self.k_values[0]) / math.log(self.k_values[-1] / self.k_values[0])

    @property
    def k_ticks(self) -> list[int]:
        """The values of k that are far enough apart to be labelled."""
        ticks = [self.k_values[-1]]
        for k in reversed(self.k_values):
            if self.normalize_k(ticks[-1]) - self.normalize_k(k) >= MIN_TICK_GAP:
                ticks.append(k)
        return ticks[::-1]


@dataclass(frozen=True)
class Strip:
    """The scores of one configuration for one metric. `expected_count` is the number of its planned trials."""

    name: str
    values: list[float]
    mean: float
    expected_count: int


@dataclass(frozen=True)
class StripPanel:
    """The strips of one corpus. They are grouped by k, so that comparable configurations are adjacent."""

    title: str
    groups: list[list[Strip]]
    scale: LinearScale


@dataclass(frozen=True)
class StripPlot:
    """The panels of the `displayed_count` configurations with the widest range, of `total_count` with several seeds."""

    panels: list[StripPanel]
    displayed_count: int
    total_count: int


def build_curve_panels(configurations: Sequence[Configuration]) -> list[CurvePanel]:
    """Return the learning curves of each corpus that has scores at two or more values of k.

    Panels of the same corpora share their scales, and a curve's name keeps its style while there are enough styles.
    """
    sweep_axes, panels = list_varying_axes(configurations), []
    for group in group_configurations(configuration for configuration in configurations if "k" in configuration.axes):
        if len(k_values := sorted({configuration.axes["k"] for configuration in group})) < 2:
            continue
        scale = LinearScale.from_values([y for point in _build_curve_points(group) for y in (point.low, point.high)])
        styles: dict[str, int] = {}
        for panel_series in _split_series_into_panels(group):
            members = [configuration for series in panel_series for configuration in series]
            axes = set(list_varying_axes(members)) - {"k"}
            names = [series[0].format_name(axes) for series in panel_series]
            if len({*styles, *names}) > STYLE_COUNT:
                styles.clear()
            curves = [
                Curve(name, styles.setdefault(name, len(styles)), list(_build_curve_points(series)))
                for name, series in zip(names, panel_series, strict=True)
            ]
            panels.append(CurvePanel(format_title(members, sweep_axes), curves, scale, k_values))
    return panels


def build_strip_plot(configurations: Sequence[Configuration]) -> StripPlot:
    """Return the strip plot of the configurations that have scores from two or more seeds."""
    scores = [configuration.list_test_scores() for configuration in configurations]
    ranges = {index: max(values) - min(values) for index, values in enumerate(scores) if len(values) > 1}
    widest_indices = sorted(ranges, key=ranges.__getitem__, reverse=True)[:MAX_STRIP_CONFIGURATIONS]
    groups = group_configurations([configurations[index] for index in sorted(widest_indices)])
    sweep_axes = list_varying_axes(configurations)
    return StripPlot([_build_strip_panel(group, sweep_axes) for group in groups], len(widest_indices), len(ranges))


def _split_series_into_panels(configurations: Sequence[Configuration]) -> Iterator[Sequence[_Series]]:
    """Split by one varying axis after another, until a panel has few enough curves or only one axis varies."""
    axes = [axis for axis in list_varying_axes(configurations) if axis != "k"]
    series = group_configurations(configurations, axes)
    if len(series) > MAX_CURVES_PER_PANEL and len(axes) > 1:
        for group in group_configurations(configurations, axes[:1]):
            yield from _split_series_into_panels(group)
    else:
        yield from batched(series, STYLE_COUNT)


def _build_curve_points(configurations: Sequence[Configuration]) -> Iterator[CurvePoint]:
    for configuration in sorted(configurations, key=lambda configuration: configuration.axes["k"]):
        scores, mean = configuration.list_test_scores(), configuration.mean_f1
        std = math.dist(scores, [mean] * len(scores)) / math.sqrt(max(len(scores) - 1, 1))
        low, high = max(mean - std, 0), min(mean + std, 100)
        yield CurvePoint(configuration.axes["k"], mean, low, high, len(scores), len(configuration.trials))


def _build_strip_panel(configurations: Sequence[Configuration], sweep_axes: Sequence[str]) -> StripPanel:
    axes = list_varying_axes(configurations)
    groups = [list(_build_strips(group, axes)) for group in group_configurations(configurations, ["k"])]
    scale = LinearScale.from_values([value for strips in groups for strip in strips for value in strip.values])
    return StripPanel(format_title(configurations, sweep_axes), groups, scale)


def _build_strips(configurations: Sequence[Configuration], axes: Sequence[str]) -> Iterator[Strip]:
    for configuration in configurations:
        for metric in configuration.displayed_metrics:
            if scores := configuration.list_test_scores(metric):
                metric_title = format_metric_title(metric) if configuration.is_episodic else ""
                parts = [configuration.format_name(axes), metric_title]
                yield Strip(": ".join(filter(None, parts)), scores, statistics.fmean(scores), len(configuration.trials))

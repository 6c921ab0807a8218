"""The report's plots of training loss against step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from statistics import fmean

from kpray.reporting.html.configurations import Configuration, format_title, group_configurations, list_varying_axes
from kpray.reporting.html.plots import STYLE_COUNT
from kpray.reporting.html.scales import LinearScale
from kpray.reporting.html.xy_plot import Point, Series, XYPlot
from kpray.reporting.loss_curves import LossCurve, has_loss_curve, list_loss_curves

MAX_PANELS = 12
MAX_TRAININGS_PER_CONFIGURATION = 4
MAX_POINTS_PER_TRAINING = 80
_PANEL_AXES = ("target", "method", "source", "k")  # Losses and step counts are comparable only if these are equal.


@dataclass(frozen=True)
class LossPlots:
    """The first `MAX_PANELS` of `total_count` panels."""

    panels: list[XYPlot]
    total_count: int


def build_loss_plots(configurations: Sequence[Configuration]) -> LossPlots:
    """Return panels with a series for each configuration. A training that several of them share is plotted once."""
    seen_ids: set[str | None] = set()
    trained_configurations = []
    for configuration in configurations:
        trials = {trial.training_id: trial for trial in configuration.trials if trial.training_id not in seen_ids}
        if trained := [trial for trial in trials.values() if has_loss_curve(trial.fit_report)]:
            trained_configurations.append(Configuration(configuration.axes, trained[:MAX_TRAININGS_PER_CONFIGURATION]))
        seen_ids.update(trials)
    groups = group_configurations(trained_configurations, _PANEL_AXES)
    batches = [batch for group in groups for batch in batched(group, STYLE_COUNT)]
    sweep_axes = list_varying_axes(trained_configurations)
    return LossPlots([_build_panel(batch, sweep_axes) for batch in batches[:MAX_PANELS]], len(batches))


def _build_panel(configurations: Sequence[Configuration], sweep_axes: Sequence[str]) -> XYPlot:
    axes, series = list_varying_axes(configurations), []
    for index, configuration in enumerate(configurations):
        lines = [line for trial in configuration.trials for line in _build_lines(list_loss_curves(trial.fit_report))]
        series.append(Series(configuration.format_name(axes), index, lines))
    steps, losses = zip(*(point for item in series for line in item.lines for point in line), strict=True)
    x_scale, y_scale = LinearScale.from_values([0, *steps], 1), LinearScale.from_values([0, *losses], 1e-4)
    return XYPlot(format_title(configurations, sweep_axes), "Step", x_scale, "Training loss", y_scale, series)


def _build_lines(curves: Sequence[LossCurve]) -> Iterator[list[Point]]:
    """Yield a line for each stage, starting where the previous one ends. Consecutive points are averaged."""
    segment_size, offset = -(-sum(len(curve.steps) for curve in curves) // MAX_POINTS_PER_TRAINING), 0
    for curve in curves:
        segments = zip(batched(curve.steps, segment_size), batched(curve.losses, segment_size), strict=True)
        line = [(offset + steps[-1], fmean(losses)) for steps, losses in segments]
        yield line if line[1:] else 2 * line  # A line of one point would be invisible.
        offset += curve.steps[-1]

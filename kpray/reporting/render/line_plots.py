"""Plotting a `Chart` as lines, such as F1 against k, at the size at which a paper prints it."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from kpray.reporting.render.chart import Chart, DataPoint, LineLayout

_POINTS_PER_INCH = 72.27
_MIN_PANEL_POINTS = 105
_LEGEND_CHARACTER_POINTS = 4.3
_MIN_TICK_GAP = 0.1  # The fraction of the x axis between two labelled ticks.
# Okabe and Ito's colors, which color-blind readers can distinguish. The markers do so in grayscale.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^DvPX<>*"
_PAPER_STYLE: dict[str, Any] = {"linestyle": "", "markerfacecolor": "white"}


def plot_lines(chart: Chart, layout: LineLayout) -> Figure:
    """Return a figure with a subplot for each metric and panel. Rows with the same label have the same style."""
    styles = {
        label: {"color": _COLORS[i % len(_COLORS)], "marker": _MARKERS[i % len(_MARKERS)], "markersize": 3.5}
        for i, label in enumerate(dict.fromkeys(chart.rows))
    }
    subplots = [(plot, title, rows) for plot in chart.plots for title, rows in layout.panels]
    column_count = max(1, min(len(subplots), layout.width_points // _MIN_PANEL_POINTS))
    row_count = max(1, math.ceil(len(subplots) / column_count))
    column_count = max(1, math.ceil(len(subplots) / row_count))
    figure, legend = Figure(layout="constrained"), dict[str, Artist]()
    for index, (plot, title, rows) in enumerate(subplots):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        for row in rows:
            points = [point for point in plot.data if point.row == row]
            legend |= _plot_row(axes, chart, layout, points, styles[chart.rows[row]])
        _set_x_scale(axes, sorted(x for x in layout.x_values if x is not None))
        axes.set_title(textwrap.fill(title, layout.width_points // column_count // 5), size=8)
        axes.set(xlabel=layout.x_label, ylabel=plot.label if len(chart.plots) > 1 or not index % column_count else "")
        axes.grid(axis="y", color="0.9")
    points = [point for plot in chart.plots for point in plot.data]
    if any(point.whiskers for point in points):
        legend[chart.whiskers] = Patch(color="0.5", alpha=0.25, linewidth=0)
    if any(point.paper is not None for point in points):
        legend[f"paper: {chart.paper}"] = Line2D([], [], color="0.15", marker="o", markersize=3.5, **_PAPER_STYLE)
    legend_height = _add_legend(figure, legend, layout.width_points)
    panel_height = min(0.55 * layout.width_points / column_count + 45, 190)
    height = row_count * panel_height + legend_height
    figure.set_size_inches(layout.width_points / _POINTS_PER_INCH, height / _POINTS_PER_INCH)
    return figure


def _plot_row(
    axes: Axes, chart: Chart, layout: LineLayout, points: Sequence[DataPoint], style: dict[str, Any]
) -> dict[str, Artist]:
    """Plot one row of the table, and return its legend entries. A score without a position is a horizontal line."""
    legend: dict[str, Artist] = {}
    positioned = sorted(
        ((x, point) for point in points if (x := layout.x_values[point.series]) is not None), key=lambda item: item[0]
    )
    if line := [(x, point.mean) for x, point in positioned if point.mean is not None]:
        [legend[chart.rows[points[0].row]]] = axes.plot(*zip(*line, strict=True), linewidth=1.1, **style)
    if band := [(x, *point.whiskers) for x, point in positioned if point.whiskers]:
        x_values, lows, highs = zip(*band, strict=True)
        axes.fill_between(x_values, lows, highs, color=style["color"], alpha=0.15, linewidth=0 if band[1:] else 3)
    if published := [(x, point.paper) for x, point in positioned if point.paper is not None]:
        axes.plot(*zip(*published, strict=True), **style, **_PAPER_STYLE)
    for point in points:
        if layout.x_values[point.series] is None and point.mean is not None:
            label = ", ".join(filter(None, [chart.rows[point.row], chart.series[point.series]]))
            legend[label] = axes.axhline(point.mean, color=style["color"], linestyle="--", linewidth=1)
    return legend


def _set_x_scale(axes: Axes, x_values: Sequence[float]) -> None:
    """Use a logarithmic scale for a range of over a factor of 5, and label the values that are far enough apart."""
    is_logarithmic = x_values[0] > 0 and x_values[-1] > 5 * x_values[0]
    positions = {x: math.log(x) if is_logarithmic else x for x in x_values}
    ticks = [x_values[-1]]
    for x in reversed(x_values):
        if positions[ticks[-1]] - positions[x] > _MIN_TICK_GAP * (positions[x_values[-1]] - positions[x_values[0]]):
            ticks.append(x)
    axes.set_xscale("log" if is_logarithmic else "linear")
    axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
    axes.set_xticks([], minor=True)


def _add_legend(figure: Figure, entries: dict[str, Artist], width_points: int) -> float:
    """Add the entries that have a label below the subplots, and return the legend's height in points."""
    max_length = int((width_points - 40) / _LEGEND_CHARACTER_POINTS)
    if not (entries := {textwrap.fill(label, max_length): handle for label, handle in entries.items() if label}):
        return 0
    lines = [line for label in entries for line in label.split("\n")]
    column_count = max(1, int(width_points / (_LEGEND_CHARACTER_POINTS * max(map(len, lines)) + 36)))
    options: dict[str, Any] = {"loc": "outside lower center", "frameon": False, "fontsize": 7.5}
    figure.legend(list(entries.values()), list(entries), ncols=column_count, **options)
    return 8 + 11.5 * math.ceil(len(lines) / column_count)

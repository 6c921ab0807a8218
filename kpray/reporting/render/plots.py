"""Plotting a `Chart`. Only this module and `line_plots` import matplotlib."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from kpray.reporting.render.chart import Chart, DataPoint
from kpray.reporting.render.line_plots import plot_lines

RC_PARAMS = {
    "font.size": 8,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
}
LINE_COLOR = "0.15"
TRIAL_STYLE: dict[str, Any] = {"marker": "o", "markersize": 3, "color": LINE_COLOR, "alpha": 0.7, "linestyle": ""}
LINE_STYLE: dict[str, Any] = {"color": LINE_COLOR, "linewidth": 0.8}
_PAPER_STYLE: dict[str, Any] = TRIAL_STYLE | {"marker": "D", "markersize": 4.5, "mfc": "white", "alpha": None}
_MAX_PIXELS = 30_000  # Per side. It lowers the resolution of a very long table.


def render_chart(chart: Chart, keywords: str) -> dict[str, bytes]:
    """Return the PDF and PNG content by file suffix. It has no date and does not depend on the user's matplotlibrc.

    Args:
        chart: The data to plot.
        keywords: The value of the "Keywords" metadata in both files.
    """
    contents = {}
    with style.context(["default", RC_PARAMS]):
        figure = plot_lines(chart, chart.lines) if chart.lines else plot_chart(chart)
        dpi = min(300 if chart.lines else 150, _MAX_PIXELS / max(figure.get_size_inches()))
        for file_format, metadata in {"pdf": {"CreationDate": None}, "png": {}}.items():
            buffer = io.BytesIO()
            figure.savefig(buffer, format=file_format, dpi=dpi, metadata={"Keywords": keywords, **metadata})
            contents[f".{file_format}"] = buffer.getvalue()
    return contents


def plot_chart(chart: Chart) -> Figure:
    """Return a figure with a subplot for each metric, the rows from top to bottom, and a color for each series."""
    labels, legend = [textwrap.fill(label, 60) for label in chart.rows], _build_legend(chart)
    row_height = 0.05 + (0.13 if chart.kind == "bars" else 0.3) * len(chart.series)
    row_height = max(row_height, 0.14 * max((label.count("\n") + 1 for label in labels), default=1))
    width = 0.075 * min(60, max(map(len, labels), default=0)) + 2.4 * (len(chart.plots) + 1)
    height = 0.9 + row_height * len(labels) + 0.17 * sum(text.count("\n") + 1 for text in legend)
    figure = Figure(figsize=(width, height), layout="constrained")
    subplots = figure.subplots(1, len(chart.plots), sharey=True, squeeze=False)[0]
    for axes, plot in zip(subplots, chart.plots, strict=True):
        for point in plot.data:
            _plot_data_point(axes, chart, point, plot.decimals)
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=plot.label, ylim=(max(len(labels), 1) - 0.5, -0.5))
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x", color="0.9")
        axes.margins(x=0.15 if chart.kind == "bars" else 0.05)
    if legend:
        figure.legend(list(legend.values()), list(legend), loc="outside lower center", frameon=False)
    return figure


def plot_box(axes: Axes, values: Sequence[float], y: float, **options: Any) -> None:
    """Plot a horizontal box at `y` whose whiskers span all `values`. `options` are passed to `Axes.boxplot`."""
    options |= {"whis": (0, 100), "medianprops": {"color": LINE_COLOR}}
    axes.boxplot([values], positions=[y], orientation="horizontal", manage_ticks=False, **options)


def _plot_data_point(axes: Axes, chart: Chart, point: DataPoint, decimals: int) -> None:
    thickness = 0.8 / len(chart.series)
    y = point.row - 0.4 + thickness * (point.series + 0.5)
    if point.values and chart.kind == "box":
        fill = {"facecolor": _get_series_color(point.series), "linewidth": 0.8}
        plot_box(axes, point.values, y, widths=0.8 * thickness, patch_artist=True, boxprops=fill)
        axes.plot(point.values, [y] * len(point.values), zorder=3, **TRIAL_STYLE)
    elif point.mean is not None:
        axes.barh(y, point.mean, thickness, color=_get_series_color(point.series))
        if point.whiskers:
            axes.plot(point.whiskers, [y, y], **LINE_STYLE)
        right_edge = max(point.mean, *(point.whiskers or ()), point.paper or 0)
        text = f"{point.mean:z.{decimals}f}"
        axes.annotate(text, (right_edge, y), (4, 0), textcoords="offset points", va="center", size=7, color=LINE_COLOR)
    if point.paper is not None:
        axes.plot(point.paper, y, zorder=4, **_PAPER_STYLE)


def _build_legend(chart: Chart) -> dict[str, Artist]:
    points = [point for plot in chart.plots for point in plot.data]
    legend: dict[str, Artist] = {name: Patch(color=_get_series_color(index)) for index, name in enumerate(chart.series)}
    if chart.kind == "box":
        legend["one trial (box: quartiles and median; whiskers: range)"] = Line2D([], [], **TRIAL_STYLE)
    elif any(point.whiskers for point in points):
        legend[chart.whiskers] = Line2D([], [], **LINE_STYLE)
    if any(point.paper is not None for point in points):
        legend[f"paper: {chart.paper}"] = Line2D([], [], **_PAPER_STYLE)
    return {textwrap.fill(text, 70): handle for text, handle in legend.items() if text}


def _get_series_color(index: int) -> tuple[str, float]:
    return f"C{index}", 0.6

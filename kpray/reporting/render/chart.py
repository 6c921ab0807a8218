"""The data of a table's figure, which is computed without importing matplotlib.

Figure files store a hash of these classes' field names and values. Renaming a field makes every figure stale.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from kpray.files import compute_digest
from kpray.reporting.axes import AxisKey, collapse_whitespace, is_number
from kpray.reporting.metrics import COUNT_METRICS
from kpray.reporting.render.caption import SPREAD_DESCRIPTIONS, format_score_name
from kpray.reporting.render.page_layout import WIDTH_POINTS
from kpray.reporting.table import Score, Table


@dataclass(frozen=True)
class DataPoint:
    """One bar, box or point of a line.

    Attributes:
        row: Its index in `Chart.rows`.
        series: Its index in `Chart.series`.
        values: The score of each seed.
        mean: The mean of `values`, if there are any.
        whiskers: The two ends of its error bar.
        paper: The published score.
    """

    row: int
    series: int
    values: Sequence[float]
    mean: float | None
    whiskers: tuple[float, float] | None
    paper: float | None


@dataclass(frozen=True)
class MetricPlot:
    """The subplot of one metric: its axis label, the decimal places of its annotations, and its data."""

    label: str
    decimals: int
    data: list[DataPoint]


@dataclass(frozen=True)
class LineLayout:
    """The layout of a figure that has a line for each row of the table.

    Attributes:
        x_label: The name of the column axis.
        x_values: The position of each table column, or None if it has none, as for a method that does not use k.
        panels: The title and the row indices of each group of rows that are scored on the same data.
        width_points: The maximum width of the figure.
    """

    x_label: str
    x_values: list[float | None]
    panels: list[tuple[str, list[int]]]
    width_points: int


@dataclass(frozen=True)
class Chart:
    """Everything that determines a figure's appearance.

    Attributes:
        kind: "bars", "box" or "lines".
        rows: The label of each table row.
        series: The label of each table column.
        plots: A subplot for each metric.
        whiskers: The legend text for the error bars.
        paper: The source of the published scores, or an empty string.
        lines: The layout of a figure of lines.
    """

    kind: str
    rows: list[str]
    series: list[str]
    plots: list[MetricPlot]
    whiskers: str
    paper: str
    lines: LineLayout | None

    def compute_fingerprint(self) -> str:
        """Return the string that a figure file stores to identify the data that it shows."""
        return f"kpray-{compute_digest(asdict(self))}"


def build_chart(table: Table) -> Chart:
    """Return the chart of a `table` whose spec sets `figure`."""
    spec, layout = table.spec, table.layout
    spread = "std" if spec.spread == "variance" else spec.spread  # A variance does not have the score's unit.
    lines, title_axes = _build_line_layout(table) if spec.figure == "lines" else (None, [])
    return Chart(
        kind=str(spec.figure),
        rows=[_format_row_label(table, row, omitted_axes=title_axes) for row in table.rows],
        series=[table.names.format_label(zip(layout.column_axes, column, strict=True)) for column in table.columns],
        plots=[_build_metric_plot(table, metric, spread) for metric in table.metrics],
        whiskers="95% interval over episodes" if spread == "episodes" else f"± {SPREAD_DESCRIPTIONS[spread]}",
        paper=collapse_whitespace(spec.paper.source) if spec.paper else "",
        lines=lines,
    )


def _build_line_layout(table: Table) -> tuple[LineLayout, list[str]]:
    """Return the layout, and the row axes that the panels' titles show, which are constant within each panel."""
    groups, axes = table.group_comparable_rows(), table.layout.row_axes
    indices = [i for i in range(len(axes)) if all(len({row[i] for row in rows}) == 1 for rows in groups)]
    row_indices = {row: index for index, row in enumerate(table.rows)}
    panels = [
        (table.names.format_label((axes[i], rows[0][i]) for i in indices), [row_indices[row] for row in rows])
        for rows in groups
    ]
    x_label = collapse_whitespace(table.names.format_axis_title(table.layout.column_axes[0]))
    x_values = [value if is_number(value) else None for (value,) in table.columns]
    return LineLayout(x_label, x_values, panels, WIDTH_POINTS[table.spec.width]), [axes[i] for i in indices]


def _format_row_label(table: Table, row: AxisKey, omitted_axes: Sequence[str]) -> str:
    """A string needs no axis name beside a bar, if it is the table's only row axis."""
    axes = [item for item in zip(table.layout.row_axes, row, strict=True) if item[0] not in omitted_axes]
    if len(axes) == 1 and isinstance(axes[0][1], str):
        return collapse_whitespace(table.names.format_value(*axes[0]))
    return table.names.format_label(axes)


def _build_metric_plot(table: Table, metric: str, spread: str) -> MetricPlot:
    data = [
        _build_data_point(row_index, column_index, cell.scores[metric], spread)
        for row_index, row in enumerate(table.rows)
        for column_index, column in enumerate(table.columns)
        if (cell := table.cells.get((row, column)))
    ]
    if metric in COUNT_METRICS:
        return MetricPlot(table.names.format_metric_title(metric), 0, data)
    return MetricPlot(format_score_name(table, [metric]), min(table.spec.decimals, 2), data)


def _build_data_point(row_index: int, column_index: int, score: Score, spread: str) -> DataPoint:
    spreads, whiskers = score.spreads, None
    if spread == "episodes" and {"low", "high"} <= spreads.keys():
        whiskers = (spreads["low"], spreads["high"])
    elif spread in spreads and score.mean is not None:
        whiskers = (score.mean - spreads[spread], score.mean + spreads[spread])
    published_value = score.published.value if score.published else None
    return DataPoint(row_index, column_index, score.values, score.mean, whiskers, published_value)

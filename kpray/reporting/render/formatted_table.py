"""A table as columns of plain text, which the LaTeX, Markdown, HTML and terminal formats share."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched, product
from operator import attrgetter

from rich.cells import cell_len

from kpray.reporting.axes import UNUSED, AxisKey, collapse_whitespace, format_value
from kpray.reporting.metrics import COUNT_METRICS
from kpray.reporting.render.caption import BEST_ON_DEV, TOO_FEW_SEEDS, build_caption, build_note, format_score_name
from kpray.reporting.table import Cell, Score, Table

DIGIT_SPACE = "\N{FIGURE SPACE}"  # It pads spreads to equal length, so that right-aligned means line up.
COLUMN_GAP = 2  # In characters.


@dataclass(frozen=True)
class FormattedCell:
    """The unescaped text of one row label or one score.

    Attributes:
        text: The label or the mean.
        spread: The text that directly follows the mean, such as " ± 1.20".
        markers: Annotations such as "(3 of 4)".
        is_best: Whether the mean is the best in its column, and is set in bold.
        is_published: Whether the cell belongs to a row of published scores.
        padding: An invisible spread that aligns `text` with the means of the other rows.
        arrow: The direction of a significant difference. It precedes `text`, so the means still line up.
    """

    text: str = ""
    spread: str = ""
    markers: tuple[str, ...] = ()
    is_best: bool = False
    is_published: bool = False
    padding: str = ""
    arrow: str = ""


@dataclass(frozen=True)
class FormattedColumn:
    """A column. Its `heading` has a line for each column axis, and then one for the metric if there are several."""

    heading: list[str]
    cells: list[FormattedCell]

    @cached_property
    def width(self) -> int:
        """The width in terminal characters, with each marker on its own line."""
        lines = [cell.arrow + cell.text + cell.spread + cell.padding for cell in self.cells]
        return max(map(cell_len, ["", *self.heading, *lines, *(text for cell in self.cells for text in cell.markers)]))


@dataclass(frozen=True)
class FormattedTable:
    """A table, or one panel of it. Each run of `metric_count` score columns has the same column axis values."""

    label_columns: Sequence[FormattedColumn]
    score_columns: Sequence[FormattedColumn]
    caption: str
    note: str
    metric_count: int

    @property
    def columns(self) -> list[FormattedColumn]:
        return [*self.label_columns, *self.score_columns]

    @property
    def rows(self) -> list[tuple[FormattedCell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))

    @property
    def width(self) -> int:
        """The width in terminal characters."""
        return sum(column.width + COLUMN_GAP for column in self.columns) - COLUMN_GAP

    def split_into_panels(
        self, max_width: float, measure_width: Callable[["FormattedTable"], float] = attrgetter("width")
    ) -> list["FormattedTable"]:
        """Split the score columns evenly into the fewest panels that fit, each of which repeats the label columns.

        The metrics of one cell are separated only if they do not fit in a panel of their own. If no split fits, each
        score column gets its own panel.

        Args:
            max_width: The maximum width of a panel.
            measure_width: Returns the width of a panel, in the unit of `max_width`.
        """
        groups = list(batched(self.score_columns, self.metric_count))
        sizes = [group_count * self.metric_count for group_count in _list_panel_sizes(len(groups))]
        splits = [list(batched(self.score_columns, size)) for size in sizes]
        for size in _list_panel_sizes(self.metric_count):
            splits.append([columns for group in groups for columns in batched(group, size)])
        for split in splits:
            panels = [replace(self, score_columns=columns) for columns in split] or [self]
            if all(measure_width(panel) <= max_width for panel in panels):
                break
        return panels


def format_table(table: Table) -> FormattedTable:
    """Format the cells of `table`, and insert a "paper" row below each row that has published scores."""
    label_columns = _format_label_columns(table)
    # If no test has enough pairs, the caption says so once and no cell is marked.
    marks_underpowered = any(comparison.has_enough_pairs for comparison in table.comparisons)
    keys = product(table.columns, table.metrics)
    score_columns = [_format_score_column(table, column, metric, marks_underpowered) for column, metric in keys]
    # At this point a paper row follows every row, at the odd indices. Delete the paper rows that have no score.
    for index in reversed(range(1, 2 * len(table.rows), 2)):
        if not any(column.cells[index].text for column in score_columns):
            for column in label_columns + score_columns:
                del column.cells[index]
    caption, note = map(collapse_whitespace, (build_caption(table), build_note(table)))
    return FormattedTable(label_columns, score_columns, caption, note, len(table.metrics))


def _list_panel_sizes(total: int) -> list[int]:
    """Return the size of the largest panel for even splits of `total` items into one, two and more panels."""
    return list(dict.fromkeys(math.ceil(total / panel_count) for panel_count in range(1, total + 1)))


def _format_label_columns(table: Table) -> list[FormattedColumn]:
    """Return a column for each row axis. A table without row axes gets one column that names its scores."""
    has_one_metric = len(table.metrics) == 1
    name = format_score_name(table, table.metrics) if has_one_metric else table.spec.split.capitalize()
    axes = table.layout.row_axes or ["metric" if has_one_metric else ""]
    columns = [FormattedColumn([collapse_whitespace(table.names.format_axis_title(axis))], []) for axis in axes]
    baseline_rows = table.comparison_family.baseline_rows if table.comparison_family else set()
    for row in table.rows:
        labels = list(map(table.names.format_value, axes, row)) or [name]
        for column, label in zip(columns, labels, strict=True):
            is_last = column is columns[-1]
            markers = ("(baseline)",) if is_last and row in baseline_rows else ()
            column.cells.append(FormattedCell(collapse_whitespace(label), markers=markers))
            column.cells.append(FormattedCell("paper" if is_last else "", is_published=True))
    return columns


def _format_score_column(table: Table, column: AxisKey, metric: str, marks_underpowered: bool) -> FormattedColumn:
    cells = {row: table.cells.get((row, column)) for row in table.rows}
    formatted = {row: _format_score(table, cell, metric, marks_underpowered) for row, cell in cells.items()}
    # The means are compared as they are displayed, so that all ties at the displayed precision are bold.
    means = {row: float(formatted[row].text) for row, cell in cells.items() if cell and cell.scores[metric].values}
    for ranking in (ranking for ranking in table.dev_rankings if ranking.best_cell[1] == column):
        for row, _ in ranking.other_cells:
            means.pop(row, None)
        if metric == table.metrics[0]:
            best_cell = formatted[best_row := ranking.best_cell[0]]
            formatted[best_row] = replace(best_cell, markers=(*best_cell.markers, f"({BEST_ON_DEV})"))
    best_rows = _find_best_rows(table, means, table.metric_signs[metric])
    spread_length = max(len(cell.spread) for cell in formatted.values())
    spreads = {row: _pad_spread(cell.spread, spread_length) for row, cell in formatted.items()}
    heading = list(map(table.names.format_heading, table.layout.column_axes, column))
    if len(table.metrics) > 1:
        heading.append(table.names.format_metric_title(metric))
    default = format_score_name(table, [metric]) if table.layout.row_axes else table.names.format_axis_title("score")
    result = FormattedColumn(list(map(collapse_whitespace, heading or [default])), [])
    longest_spread = max(spreads.values(), key=len)
    for row, score in formatted.items():
        padding = longest_spread if score.text and not score.spread else ""
        result.cells.append(replace(score, spread=spreads[row], padding=padding, is_best=row in best_rows))
        result.cells.append(_format_published_score(table, cells[row], metric, longest_spread))
    return result


def _find_best_rows(table: Table, means: dict[AxisKey, float], sign: int) -> set[AxisKey]:
    """Return the rows with the best mean in each group of two or more comparable rows; none if `sign` is 0."""
    best_rows = set()
    for rows in (rows for rows in table.group_comparable_rows() if sign and len(rows) > 1):
        best_score = max((sign * means[row] for row in rows if row in means), default=None)
        best_rows |= {row for row in rows if row in means and sign * means[row] == best_score}
    return best_rows


def _format_score(table: Table, cell: Cell | None, metric: str, marks_underpowered: bool) -> FormattedCell:
    if cell is None:
        return FormattedCell()
    if not (score := cell.scores[metric]).expected_count:
        return FormattedCell(format_value(UNUSED))
    text = _format_number(score.mean, table, metric)
    if metric in COUNT_METRICS:
        return FormattedCell(text)
    first_metric = next(name for name in table.prediction_metrics if cell.scores[name].expected_count)
    markers = tuple(_list_markers(table, cell, score, shows_selection=metric == first_metric))
    if marks_underpowered and score.comparison and not score.comparison.has_enough_pairs:
        markers += (f"({TOO_FEW_SEEDS})",)
    spread = _format_spread(score.spreads.get(table.spec.spread), table, metric)
    if table.spec.spread == "episodes" and "low" in score.spreads:
        spread = " ({}–{})".format(*(_format_number(score.spreads.get(key), table, metric) for key in ("low", "high")))
    return FormattedCell(text, spread, markers, arrow=score.comparison.arrow if score.comparison else "")


def _list_markers(table: Table, cell: Cell, score: Score, shows_selection: bool) -> Iterator[str]:
    if shows_selection and any(value is not UNUSED for value in cell.selected_values.values()):
        values = ", ".join(table.names.format_value(axis, cell.selected_values[axis]) for axis in table.selected_axes)
        yield collapse_whitespace(f"[{values}]")
    if score.trial_count < score.expected_count:
        yield f"({score.trial_count} of {score.expected_count})"
    if score.training_count < score.trial_count:
        yield f"({score.training_count} distinct)"
    if shows_selection and cell.is_provisional:
        yield f"({cell.selection.finished_candidate_count} of {cell.selection.candidate_count} candidates)"


def _format_published_score(table: Table, cell: Cell | None, metric: str, longest_spread: str) -> FormattedCell:
    """Return the cell of a paper row, aligned with the means in a column whose longest spread is `longest_spread`."""
    if not (cell and (score := cell.scores[metric].published)):
        return FormattedCell(is_published=True)
    text = _format_number(score.value, table, metric)
    spread = _pad_spread(_format_spread(score.spread, table, metric), len(longest_spread))
    return FormattedCell(text, spread, is_published=True, padding="" if spread else longest_spread)


def _pad_spread(spread: str, length: int) -> str:
    padding = DIGIT_SPACE * (length - len(spread))
    return spread.replace("± ", f"± {padding}") if "±" in spread else spread and spread + padding


def _format_spread(spread: float | None, table: Table, metric: str) -> str:
    return "" if spread is None else f" ± {_format_number(spread, table, metric)}"


def _format_number(value: float | None, table: Table, metric: str) -> str:
    return "" if value is None else f"{value:z.{0 if metric in COUNT_METRICS else table.spec.decimals}f}"

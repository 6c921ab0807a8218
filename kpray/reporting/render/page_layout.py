"""Fitting a table to a printed page: its font size, its panels, and the floats that hold them."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product

from kpray.reporting.render.font_metrics import BOLD_SCALE, estimate_text_width
from kpray.reporting.render.formatted_table import FormattedCell, FormattedColumn, FormattedTable

# The least width of a column of a two-column paper, of a one-column paper's text, and of a two-column paper's text.
WIDTH_POINTS = {"column": 215, "page": 345, "wide": 450}
MAX_FLOAT_HEIGHT_POINTS = 520  # The article class's text is 550 points high.
# Labels are wrapped at these numbers of characters. The second group is used only if the first cannot fit the table.
_LINE_LIMIT_GROUPS = ((120, 40, 24), (12, 6, 3))
_PANEL_OVERHEAD_POINTS = 25  # The height of a panel's rules and of the space above it.


@dataclass(frozen=True)
class TableStyle:
    """The font sizes and the column padding of a table, in points. A compact style has smaller spreads."""

    font_size: int
    marker_size: int
    column_padding: int
    is_compact: bool

    @property
    def line_height(self) -> int:
        return self.font_size + 2


_STYLES = (TableStyle(9, 7, 4, False), TableStyle(8, 6, 3, True), TableStyle(7, 5, 2, True))


@dataclass(frozen=True)
class Panel:
    """One tabular, and the section titles by the index of the row that they precede."""

    table: FormattedTable
    titles: dict[int, str]


@dataclass(frozen=True)
class PageLayout:
    """A table's panels, grouped by float. `width` is that of the widest panel, in points."""

    style: TableStyle
    floats: list[list[Panel]]
    width: float


def fit_to_page(table: FormattedTable, max_width: float) -> PageLayout:
    """Return a layout that fits `max_width` points.

    It has the fewest splits of the columns, then a single float if possible, the least wrapping, and the largest font.
    """
    candidates: list[tuple[tuple[float, int, bool], PageLayout]] = []
    for line_limits in _LINE_LIMIT_GROUPS:
        for wrapped_table, style in product(_list_wrappings(table, line_limits), _STYLES):
            titles, untitled_table = _extract_section_titles(wrapped_table) if style.is_compact else ({}, wrapped_table)
            tables, width = _split_columns(untitled_table, style, max_width)
            width = max(width, _estimate_lines_width(list(titles.values()), style))
            floats = _distribute_panels([Panel(part, titles) for part in tables], style, max_width)
            cost = (max(width - max_width, 0), len(tables), len(floats) > 1)
            candidates.append((cost, PageLayout(style, floats, width)))
            if cost == (0, 1, False):
                break
        layout = min(candidates, key=lambda candidate: candidate[0])[1]
        if layout.width <= max_width:
            break
    return layout


def _extract_section_titles(table: FormattedTable) -> tuple[dict[int, str], FormattedTable]:
    """Replace the first of several label columns by titles above its rows, if its values repeat, to save width."""
    first_column, *other_columns = table.label_columns
    labels = {index: cell.text for index, cell in enumerate(first_column.cells) if not cell.is_published}
    titles = {next(indices): f"{first_column.heading[0]}: {text}" for text, indices in groupby(labels, labels.get)}
    if other_columns and len(titles) < len(labels):
        return titles, replace(table, label_columns=other_columns)
    return {}, table


def _split_columns(table: FormattedTable, style: TableStyle, max_width: float) -> tuple[list[FormattedTable], float]:
    """Return the fewest parts of `table` that fit `max_width`, and the width of the widest."""
    gap = 2 * style.column_padding
    widths = {id(column): gap + _estimate_column_width(column, style) for column in table.columns}

    def estimate_width(part: FormattedTable) -> float:
        width = sum(widths[id(column)] for column in part.label_columns) - gap
        # With several metrics, the column axis values span the columns of their metrics.
        end = -1 if part.metric_count > 1 else None
        for _, group in groupby(part.score_columns, lambda column: column.heading[:end]):
            columns = list(group)
            heading_width = gap + _estimate_lines_width(columns[0].heading, style)
            width += max(heading_width, sum(widths[id(column)] for column in columns))
        return width

    parts = table.split_into_panels(max_width, estimate_width)
    return parts, max(map(estimate_width, parts))


def _list_wrappings(table: FormattedTable, line_limits: Sequence[int]) -> list[FormattedTable]:
    """Return `table` wrapped at the first limit, and at each other limit that changes it."""
    texts = [line for column in table.columns for line in column.heading]
    texts += [text for column in table.columns for cell in column.cells for text in (cell.text, *cell.markers)]
    max_length = max(map(len, texts))
    limits = [line_limits[0], *(limit for limit in line_limits[1:] if limit < max_length)]
    return [_wrap_labels(table, limit) if limit < max_length else table for limit in limits]


def _wrap_labels(table: FormattedTable, line_limit: int) -> FormattedTable:
    """Wrap the headings, and insert line feeds into the row labels and the markers."""

    def wrap_lines(lines: Sequence[str]) -> list[str]:
        return [part for line in lines for part in textwrap.wrap(line, line_limit) or [""]]

    def wrap_column(column: FormattedColumn, is_label: bool) -> FormattedColumn:
        cells = [
            replace(
                cell,
                text=textwrap.fill(cell.text, line_limit) if is_label else cell.text,
                markers=tuple(wrap_lines(cell.markers)),
            )
            for cell in column.cells
        ]
        return FormattedColumn(["\n".join(wrap_lines([line])) for line in column.heading], cells)

    return replace(
        table,
        label_columns=[wrap_column(column, is_label=True) for column in table.label_columns],
        score_columns=[wrap_column(column, is_label=False) for column in table.score_columns],
    )


def _estimate_lines_width(lines: Sequence[str], style: TableStyle) -> float:
    return max(estimate_text_width(line, style.font_size) for line in "\n".join(lines).split("\n"))


def _estimate_column_width(column: FormattedColumn, style: TableStyle) -> float:
    cell_widths = (_estimate_cell_width(cell, style) for cell in column.cells)
    return max([_estimate_lines_width(column.heading[-1:], style), *cell_widths])


def _estimate_cell_width(cell: FormattedCell, style: TableStyle) -> float:
    spread = cell.spread + cell.padding
    if style.is_compact and spread:
        spread_width = estimate_text_width(f".{spread.replace(' ', '')}", style.marker_size)
    else:
        spread_width = estimate_text_width(spread, style.font_size)
    text_width = _estimate_lines_width([cell.arrow + cell.text], style)
    marker_widths = (estimate_text_width(marker, style.marker_size) for marker in cell.markers)
    return max([text_width * (BOLD_SCALE if cell.is_best else 1) + spread_width, *marker_widths])


def _distribute_panels(panels: Sequence[Panel], style: TableStyle, width: float) -> list[list[Panel]]:
    """Group `panels` into floats, which cannot break across pages. Each leaves space for the caption and the note."""
    text_width = 1.3 * estimate_text_width(panels[0].table.caption, 9) + estimate_text_width(panels[0].table.note, 9)
    text_height = 11 * math.ceil(text_width / width) + 40
    max_height = max(MAX_FLOAT_HEIGHT_POINTS - text_height, MAX_FLOAT_HEIGHT_POINTS / 3)
    floats: list[list[Panel]] = []
    height = math.inf
    for panel in panels:
        for part, part_height in _split_rows(panel, style, max_height):
            if (height := height + part_height) > max_height:
                floats.append([])
                height = part_height
            floats[-1].append(part)
    return floats


def _split_rows(panel: Panel, style: TableStyle, max_height: float) -> Iterator[tuple[Panel, float]]:
    """Yield consecutive parts of `panel` that fit `max_height`, each with its height."""
    rows = panel.table.rows
    title_heights = {index: (title.count("\n") + 1.6) * style.line_height for index, title in panel.titles.items()}
    heading_line_count = max("\n".join(column.heading).count("\n") + 1 for column in panel.table.columns)
    overhead = _PANEL_OVERHEAD_POINTS + heading_line_count * style.line_height
    start, height = 0, float(overhead)
    for index, row in enumerate(rows):
        row_height: float = style.line_height * max(cell.text.count("\n") + 1 + len(cell.markers) for cell in row)
        row_height += title_heights.get(index, 0)
        if index > start and height + row_height > max_height and not row[0].is_published:
            yield _slice_rows(panel, start, index), height
            start, height = index, overhead + max(title_heights.values(), default=0)
        height += row_height
    yield _slice_rows(panel, start, len(rows)), height


def _slice_rows(panel: Panel, start: int, end: int) -> Panel:
    """Return the rows from `start` to `end`, with the title of the section that `start` is in."""
    labels, scores = (
        [FormattedColumn(column.heading, column.cells[start:end]) for column in columns]
        for columns in (panel.table.label_columns, panel.table.score_columns)
    )
    titles = {max(index - start, 0): title for index, title in panel.titles.items() if index < end}
    return Panel(replace(panel.table, label_columns=labels, score_columns=scores), titles)

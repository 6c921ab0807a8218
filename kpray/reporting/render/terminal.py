"""Rendering a table for the terminal, without truncating it at any terminal width."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from rich import box
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.table import Table as RichTable
from rich.text import Text

from kpray.reporting.render.formatted_table import DIGIT_SPACE, FormattedCell, FormattedTable, format_table
from kpray.reporting.table import Table


def render_terminal(table: Table) -> RenderableType:
    """Return a rich renderable that fits `table` to the width of the console that prints it.

    Axes and values appear as they are typed in a command, unless the table's `names` renames them.
    """
    return _ResponsiveTable(table.name, format_table(replace(table, uses_default_names=False)))


@dataclass(frozen=True)
class _ResponsiveTable:
    title: str
    table: FormattedTable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(self.title, style="bold")
        for panel in self.table.split_into_panels(options.max_width):
            yield from [_render_grid(panel)] if panel.width <= options.max_width else _render_list(panel)
            yield Text()
        yield Text(f"{self.table.caption} {self.table.note}", style="dim")


def _render_grid(panel: FormattedTable) -> RichTable:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    label_count = len(panel.label_columns)
    for index, column in enumerate(panel.columns):
        heading = Text("\n".join(column.heading))
        grid.add_column(heading, justify="left" if index < label_count else "right", overflow="fold")
    for row in panel.rows:
        scores = map(_align_right, row[label_count:], [column.width for column in panel.score_columns])
        grid.add_row(*(_render_cell(cell, "\n") for cell in row[:label_count]), *scores)
    return grid


def _align_right(cell: FormattedCell, width: int) -> Text:
    """Pad `cell` on the left, since rich's justification strips the trailing spaces that align a published score."""
    lines = _render_cell(cell, "\n").split()
    for line in lines:
        line.pad_left(width - line.cell_len)
    return Text("\n", justify="left").join(lines)


def _render_list(panel: FormattedTable) -> Iterator[Text]:
    """Put each score on a line below its row's labels, for a terminal that is too narrow for a grid."""
    label_count = len(panel.label_columns)
    for row in panel.rows:
        yield Text(", ".join(cell.text for cell in row[:label_count] if cell.text))
        for column, cell in zip(panel.score_columns, row[label_count:], strict=True):
            yield Text.assemble(f"  {', '.join(column.heading)}: ", _render_cell(cell, " "))


def _render_cell(cell: FormattedCell, separator: str) -> Text:
    spread = cell.spread.replace(DIGIT_SPACE, " ") + " " * len(cell.padding)
    mean = (cell.text, "bold" if cell.is_best else "")
    score = Text.assemble(cell.arrow, mean, spread, style="italic" if cell.is_published else "")
    return Text(separator).join(filter(None, [score, *(Text(marker, style="dim") for marker in cell.markers)]))

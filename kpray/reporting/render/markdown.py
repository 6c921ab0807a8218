"""Rendering a table as GitHub-flavored Markdown."""

import re
from collections.abc import Iterable

from kpray.reporting.render.formatted_table import DIGIT_SPACE, FormattedCell, format_table
from kpray.reporting.table import Table

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")  # An underscore inside a word is not markup.
_LIST_MARKER = re.compile(r"^(\d+(?=[.)] )|(?=[-+] ))")


def render_markdown(table: Table) -> str:
    """Return `table` followed by its caption and note, with all user text escaped."""
    formatted = format_table(table)
    lines = [
        _render_row(_escape_markdown(", ".join(column.heading)) for column in formatted.columns),
        _render_row([":--"] * len(formatted.label_columns) + ["--:"] * len(formatted.score_columns)),
        *(_render_row(map(_render_cell, row)) for row in formatted.rows),
        "",
        _LIST_MARKER.sub(r"\1\\", _escape_markdown(f"{formatted.caption} {formatted.note}".strip())),
    ]
    return "\n".join(lines) + "\n"


def _escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _render_cell(cell: FormattedCell) -> str:
    text = f"**{cell.text}**" if cell.is_best else _escape_markdown(cell.text)
    text = cell.arrow + text + cell.spread.replace(DIGIT_SPACE, "")
    return " ".join([f"*{text}*" if cell.is_published and text else text, *map(_escape_markdown, cell.markers)]).strip()


def _render_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"

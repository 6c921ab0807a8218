"""Rendering rows as CSV in which no text is evaluated as a spreadsheet formula."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from kpray.corpora.cells import escape_formula
from kpray.reporting.axes import format_value


def render_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return `rows`, which all have the same keys in the same order, as CSV with a header."""
    buffer = io.StringIO()
    lines = [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []
    csv.writer(buffer, lineterminator="\n").writerows(map(_format_field, line) for line in lines)
    return buffer.getvalue()


def _format_field(value: object) -> object:
    if isinstance(value, str):
        return escape_formula(value)
    return format_value(value) if isinstance(value, bool | tuple) else value

"""Rendering a table as LaTeX floats that are pure ASCII and need only the booktabs package."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, zip_longest

from kpray.reporting.render.formatted_table import DIGIT_SPACE, FormattedCell, FormattedTable, format_table
from kpray.reporting.render.page_layout import WIDTH_POINTS, Panel, TableStyle, fit_to_page
from kpray.reporting.table import Table

_LETTER_COMMANDS = dict(zip("ßæÆœŒøØłŁı", ["ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L", "i"], strict=True))
_REPLACEMENTS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # After \\ or a rule, they would be parsed as arguments.
    **{letter: f"\\{command}{{}}" for letter, command in _LETTER_COMMANDS.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": "{}`",
    "±": r"$\pm$",
    "×": r"$\times$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "–": "--",
    "—": "---",
    "“": "``",
    "”": "''",
    "‘": "`",
    "’": "'",
    DIGIT_SPACE: r"\phantom{0}",
}
_COMBINING_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327"
_ACCENT_COMMANDS = dict(zip(_COMBINING_ACCENTS, "`'^~=u.\"rHvdc", strict=True))


def render_latex(table: Table) -> str:
    """Return `table` as a float that fits its spec's `width`, and as further floats if it is too long for a page.

    A table that is wider than a column is a `table*`, which spans both columns of a two-column document. Font sizes
    are absolute, so that the width does not depend on the document's.
    """
    formatted, label = format_table(table), build_latex_label(table.name)
    layout = fit_to_page(formatted, WIDTH_POINTS[table.spec.width])
    environment, style = "table*" if layout.width > WIDTH_POINTS["column"] else "table", layout.style
    lines = [r"% Needs \usepackage{booktabs}"]
    for panels in layout.floats:
        lines += [rf"\begin{{{environment}}}[!htbp]", r"\centering"]
        if panels is layout.floats[0]:
            lines += [rf"\caption{{{escape_latex(formatted.caption)}}}", rf"\label{{{label}}}"]
        else:
            lines.append(rf"\tablename~\ref{{{label}}} (continued)\par")
        lines.append(rf"{_select_font(style.font_size)}\setlength{{\tabcolsep}}{{{style.column_padding}pt}}")
        lines += (line for panel in panels for line in _render_panel(panel, style))
        if panels is layout.floats[-1]:
            note = rf"{_select_font(min(style.font_size, 8))}\raggedright {escape_latex(formatted.note)}"
            lines += [r"\par\medskip", rf"\parbox{{\linewidth}}{{{note}\par}}"]
        lines.append(rf"\end{{{environment}}}")
    return "\n".join(lines) + "\n"


def build_latex_label(table_name: str) -> str:
    """Return the key by which a document references the table, with unsafe characters replaced by their code points."""
    return "tab:" + re.sub(r"[^A-Za-z0-9_.-]", lambda match: f"u{ord(match[0]):x}", table_name)


def escape_latex(text: str) -> str:
    """Return ASCII that pdflatex prints as `text`. A character that its basic fonts lack prints as its code point."""
    segments = re.split(r"(?<=-)(?=-)", unicodedata.normalize("NFC", text))  # Two hyphens would form a dash ligature.
    return "{}".join("".join(map(_escape_character, segment)) for segment in segments)


def _escape_character(character: str) -> str:
    if character in _REPLACEMENTS or character.isascii():
        return _REPLACEMENTS.get(character, character)
    decomposed = unicodedata.normalize("NFD", character)
    letter, accent = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENT_COMMANDS:
        return f"\\{_ACCENT_COMMANDS[accent]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def _select_font(size: int) -> str:
    return rf"\fontsize{{{size}}}{{{size + 2}}}\selectfont"


def _render_lines(*texts: str) -> list[str]:
    """Return the escaped lines of `texts`. The symbol k is set in italics."""
    lines = (escape_latex(line) for text in texts for line in text.split("\n"))
    return [re.sub(r"^k(?= =|:|$)", "$k$", line) for line in lines]


def _render_panel(panel: Panel, style: TableStyle) -> Iterator[str]:
    table, titles = panel.table, panel.titles
    alignment = "@{}" + "l" * len(table.label_columns) + "r" * len(table.score_columns) + "@{}"
    yield r"\par\medskip"
    yield rf"\begin{{tabular}}{{{alignment}}}"
    yield r"\toprule"
    yield from _render_headings(table)
    for index, row in enumerate(table.rows):
        if index == 0 or index in titles:
            yield r"\midrule"
        for line in _render_lines(titles[index]) if index in titles else ():
            yield rf"\multicolumn{{{len(row)}}}{{@{{}}l}}{{\itshape {line}}} \\[1pt]"
        yield from _render_row(_render_cell(cell, style) for cell in row)
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _render_headings(panel: FormattedTable) -> Iterator[str]:
    """Yield the heading rows. With several metrics, the column axis values span the columns of their metrics."""
    if panel.metric_count == 1 or not panel.score_columns or len(panel.score_columns[0].heading) == 1:
        yield from _render_row(_render_lines(*column.heading) for column in panel.columns)
        return
    groups = [
        (_render_lines(*lines), len(list(group)))
        for lines, group in groupby(column.heading[:-1] for column in panel.score_columns)
    ]
    line_count, start = max(len(lines) for lines, _ in groups), len(panel.label_columns) + 1
    group_headings, rules = [], []
    for lines, size in groups:
        alignment = "c@{}" if start + size > len(panel.columns) else "c"
        lines += [""] * (line_count - len(lines))
        group_headings.append([rf"\multicolumn{{{size}}}{{{alignment}}}{{{line}}}" for line in lines])
        rules.append(rf"\cmidrule(l){{{start}-{start + size - 1}}}")
        start += size
    yield from _render_row([*([] for _ in panel.label_columns), *group_headings])
    yield "".join(rules)
    yield from _render_row(_render_lines(column.heading[-1]) for column in panel.columns)


def _render_row(cells: Iterable[Sequence[str]]) -> list[str]:
    """Return the tabular rows for one row of `cells`, each of which can have several lines."""
    return [" & ".join(line) + r" \\" for line in zip_longest(*cells, fillvalue="")]


def _render_cell(cell: FormattedCell, style: TableStyle) -> list[str]:
    """Return the lines of `cell`. Its markers are raised, so that they are closer to it than to the next row."""
    font = _select_font(style.marker_size)
    markers = [rf"\raisebox{{2pt}}{{{font} {escape_latex(marker)}}}" for marker in cell.markers]
    if not cell.text:
        return markers
    *lines, text = map(escape_latex, cell.text.split("\n"))
    text = escape_latex(cell.arrow) + (rf"\textbf{{{text}}}" if cell.is_best else text)
    lines.append(text + _render_spread(cell.spread, style))
    lines = [rf"\textsl{{{line}}}" for line in lines] if cell.is_published else lines
    lines[-1] += cell.padding and rf"\phantom{{{_render_spread(cell.padding, style)}}}"
    return lines + markers


def _render_spread(spread: str, style: TableStyle) -> str:
    if not (style.is_compact and spread):
        return escape_latex(spread)
    return rf"{{{_select_font(style.marker_size)}\,{escape_latex(spread.replace(' ', ''))}}}"

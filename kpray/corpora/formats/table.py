"""CSV and TSV as spreadsheets save them: detecting the header row and the delimiter, and reading the rows below."""

import csv
import re
from collections.abc import Iterator, Sequence, Set
from functools import partial
from itertools import islice, takewhile
from typing import NamedTuple

from kpray.corpora.formats import streams
from kpray.corpora.formats.streams import Row, Stream, normalize_column_name
from kpray.errors import InputError

_DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 20
_MAX_HEADER_CHARACTERS = 100_000  # Header detection examines this prefix of each line.
_COLUMN_NAME = re.compile(r"(?=.*[^\W\d])[^\s,;|]{1,40}( [^\s,;|]{1,40}){0,3}(?<![.?!。？！])")
_NUMBER = re.compile(r"[\d.:/-]+")
_TOTAL_LABEL = re.compile(r"\s*((grand )?totals?|sum|summe|gesamt|totale|итого|合计|总计|合計)\s*:?\s*", re.IGNORECASE)
_TOTAL_VALUE = re.compile(r"[-+]?\d[\d.,\s]*%?")
_QUOTED_CELL = re.compile(r' *"((?:[^"]|"")*+)"')
_QUOTING_ADVICE = "if quotation marks are literal in this file, set `quoting` to false"


class Header(NamedTuple):
    """The header row, or during detection a candidate for it.

    `line_index` counts the lines above it. `is_in_file` is False if the names come from the option `header`.
    """

    line_index: int
    delimiter: str
    cells: list[str]
    is_in_file: bool = True

    @property
    def column_count(self) -> int:
        """The number of columns up to the last non-blank cell."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    @property
    def values(self) -> list[str]:
        """The non-blank cells, stripped."""
        return [value for cell in self.cells if (value := cell.strip())]


def find_header(stream: Stream, known_names: Set[str], explicit_names: Set[str]) -> Header:
    """Return the first row, or a later one that has more `known_names` and cannot be a data row.

    Args:
        stream: The CSV or TSV file.
        known_names: The normalized column names that identify a header.
        explicit_names: Those that the user gave as options. One of these, or `text`, suffices to identify the header,
            unlike a name such as `question`, which may be a cell's value.

    Raises:
        InputError: The best candidate is a data row, so the file has no header.
    """
    lines = _read_first_lines(stream)
    parsings = [list(_parse_header_candidates(lines, delimiter)) for delimiter in _DELIMITERS]
    return select_header(f"{stream}, line", parsings, known_names, explicit_names)


def select_header(
    location_prefix: str, parsings: Sequence[list[Header]], known_names: Set[str], explicit_names: Set[str]
) -> Header:
    """Do as `find_header`, given each of the possible `parsings` of a table's first rows."""
    candidates = []
    for rows in parsings:
        for index, row in enumerate(rows):
            names = known_names & set(map(normalize_column_name, row.cells))
            is_first = not any(previous.values for previous in rows[:index])
            is_trusted = len(names) > 1 or "text" in names or bool(names & explicit_names)
            if row.values and (is_first or _follows_title(row, rows[:index], len(names), is_trusted)):
                is_data = not is_trusted and _is_data_row(row, rows[index + 1 :], names)
                candidates.append(((len(names), -row.line_index if names else 0, len(row.cells)), row, is_data))
    _, header, is_data = max(candidates, key=lambda candidate: candidate[0], default=((), Header(0, ",", []), False))
    if is_data:
        advice = "add a header row, list the column names in `header`, or name the column with `text`"
        raise InputError(f"{location_prefix} {header.line_index + 1}: no text column, since this row is data; {advice}")
    return header


def make_header(stream: Stream, names: Sequence[str]) -> Header:
    """Return the header of a file without a header row, whose delimiter splits the most rows into a cell per name."""
    lines = _read_first_lines(stream)

    def count_complete_rows(delimiter: str) -> int:
        return sum(len(row.cells) == len(names) for row in _parse_header_candidates(lines, delimiter))

    delimiter = max("\t" + _DELIMITERS if stream.suffix == ".tsv" else _DELIMITERS, key=count_complete_rows)
    return Header(0, delimiter, list(names), is_in_file=False)


def _read_first_lines(stream: Stream) -> list[str]:
    csv.field_size_limit(2**31 - 1)  # The length limit applies to whole rows instead.
    return [line[:_MAX_HEADER_CHARACTERS] for line in islice(stream.read_lines(), MAX_TITLE_LINES)]


def _parse_header_candidates(lines: list[str], delimiter: str) -> Iterator[Header]:
    reader, line_index = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    for cells in reader:
        yield Header(line_index, delimiter, cells)
        line_index = reader.line_num


def _follows_title(row: Header, rows_above: list[Header], known_name_count: int, is_trusted: bool) -> bool:
    """Return whether `rows_above` are a title and `row` is the header, as opposed to all being rows of one table."""
    column_count, value_count = row.column_count, len(row.values)
    are_all_names = all(map(_COLUMN_NAME.fullmatch, row.values))
    if all(above.column_count < column_count or len(above.values) <= 1 < value_count for above in rows_above):
        return is_trusted or are_all_names
    adjacent_rows = list(takewhile(lambda above: above.column_count >= column_count, reversed(rows_above)))
    equal_width_count = sum(above.column_count == column_count for above in rows_above)
    if (equal_width_count > 1 and known_name_count < value_count) or not (is_trusted and are_all_names):
        return False
    return not adjacent_rows or (len(adjacent_rows) == 1 and 2 * known_name_count > value_count)


def _is_data_row(row: Header, rows_below: list[Header], names: Set[str]) -> bool:
    """Return whether the known name in `row` is a value: it recurs in its column, or is beside a number and prose."""
    if not names:
        return False
    index = next(index for index, cell in enumerate(row.cells) if normalize_column_name(cell) in names)
    if any(below.cells[index : index + 1] == [row.cells[index]] and below.values != row.values for below in rows_below):
        return True
    return len({bool(_NUMBER.fullmatch(value)) for value in row.values if not _COLUMN_NAME.fullmatch(value)}) == 2


def read_rows(stream: Stream, header: Header, known_names: Set[str], quoting: bool | None) -> Iterator[Row]:
    """Yield the non-blank rows below `header`. Cells keep their line ends.

    Args:
        stream: The CSV or TSV file.
        header: The result of `find_header`.
        known_names: The normalized column names that must not occur twice.
        quoting: Whether quotation marks enclose cells. If None, a quotation mark in TSV is literal where the adjacent
            lines show that it opens no quoted cell, and an ambiguous one is an error.
    """
    advice = f"put quotes around a cell that contains {header.delimiter!r}"
    return build_rows(_read_cells(stream, header, quoting), header, known_names, advice)


def build_rows(
    rows: Iterator[tuple[str, list[str]]], header: Header, known_names: Set[str], advice: str
) -> Iterator[Row]:
    """Name the cells of `rows`, which start at the header. `advice` ends the error for a surplus cell.

    Blank rows, repeated headers and a final row of totals are skipped.
    """
    location, names = next(rows, ("", [])) if header.is_in_file else ("option 'header'", header.cells)
    streams.check_unique_column_names(names, known_names, location)
    column_count = header._replace(cells=names).column_count
    totals_rows: list[Row] = []  # These are data if another row follows them.
    for location, cells in rows:
        if len(cells) > column_count and any(map(str.strip, cells[column_count:])):
            raise InputError(f"{location}: {len(cells)} cells under {column_count} column names; {advice}")
        if any(map(str.strip, cells)) and cells != names:
            row = Row(location, dict(zip(names, cells, strict=False)))
            yield from totals_rows
            totals_rows = [row] if _is_totals_row(cells) else []
            if not totals_rows:
                yield row
    for row in totals_rows:
        streams.warn_once(f"{row.location}: the last row contains totals, so it is skipped")


def _is_totals_row(cells: list[str]) -> bool:
    """Return whether the first of `cells` is a label such as `Total`, and the other non-blank ones are numbers."""
    if not _TOTAL_LABEL.fullmatch(cells[0]):
        return False
    values = [value for cell in cells[1:] if (value := cell.strip())]
    return bool(values) and all(map(_TOTAL_VALUE.fullmatch, values))


def _read_cells(stream: Stream, header: Header, quoting: bool | None) -> Iterator[tuple[str, list[str]]]:
    """Yield the location and the cells of the header and of each later row. A row may span several lines."""
    name, line_number, row_length = str(stream), header.line_index + 1, 0
    file_lines = islice(stream.read_lines(keep_line_ends=True), header.line_index, None)
    row_lines: list[str] = []  # The lines that the CSV parser has consumed for the current row.
    pushed_back_lines: list[str] = []  # A stack of the lines to parse again after a literal quotation mark.

    def iterate_lines() -> Iterator[str]:
        nonlocal row_length
        while line := pushed_back_lines.pop() if pushed_back_lines else next(file_lines, ""):
            if (row_length := row_length + len(line)) > streams.MAX_DOCUMENT_CHARACTERS:
                raise streams.make_length_error(f"{name}, line {line_number}", "row", "is a quote unclosed?")
            row_lines.append(line.removeprefix("\ufeff"))  # Concatenated files have a byte-order mark each.
            yield row_lines[-1]

    make_reader = partial(csv.reader, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    reader = make_reader(iterate_lines(), quoting=csv.QUOTE_NONE if quoting is False else csv.QUOTE_MINIMAL)
    may_be_literal = quoting is None and header.delimiter == "\t"  # Most programs that write TSV quote nothing.
    while True:
        location = f"{name}, line {line_number}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if not (is_literal := may_be_literal and _are_complete_rows(row_lines[:2], header)):
                raise InputError(f"{location}: a quote is unclosed or misplaced ({error}); {_QUOTING_ADVICE}") from None
        else:
            is_literal = len(row_lines) > 1 and quoting is None and _has_merged_rows(row_lines, cells, header)
            if is_literal and not (may_be_literal and _are_complete_rows(row_lines, header)):
                cause = f"a quote joins {len(row_lines)} lines that look like separate rows"
                raise InputError(f"{location}: {cause}; {_QUOTING_ADVICE}, and otherwise to true")
        if is_literal:
            cells = _split_line(row_lines[0], header.delimiter)
            pushed_back_lines += reversed(row_lines[1:])
            reader = make_reader(iterate_lines())  # An unclosed quote may have exhausted the previous iterator.
        yield location, cells
        line_number, row_length = line_number + (1 if is_literal else len(row_lines)), 0
        row_lines.clear()


def _has_merged_rows(row_lines: list[str], cells: list[str], header: Header) -> bool:
    """Return whether a quoted cell that spans `row_lines` appears to contain separate rows."""
    if len(header.cells) == 1:
        return False
    if header.delimiter == "\t":
        # If the row has all its cells, a pair of stray quotes closes in the column in which it opens.
        return row_lines[0].count("\t") == row_lines[-1].count("\t") and any(
            "\t" in cell and (len(cells) != len(header.cells) or cell.rpartition("\n")[2].count("\t") == index)
            for index, cell in enumerate(cells)
        )
    # Prose contains commas, so in CSV consecutive IDs, or a label that occurs in its text, must confirm the rows.
    first_id, second_id = (line.partition(header.delimiter)[0] for line in row_lines[:2])
    if first_id.isdecimal() and len(first_id) < 20 and second_id == str(int(first_id) + 1):
        return True
    if not _are_complete_rows([row_lines[0], row_lines[-1]], header):
        return False
    *other_cells, last_cell = _split_line(row_lines[0].lower(), header.delimiter)
    phrase = last_cell.split(";")[0].strip()
    return any(map(str.isalpha, phrase)) and any(f" {phrase} " in " " + cell.lstrip('"') + " " for cell in other_cells)


def _are_complete_rows(lines: list[str], header: Header) -> bool:
    return all(line.count(header.delimiter) == len(header.cells) - 1 for line in lines if line.strip())


def _split_line(line: str, delimiter: str) -> list[str]:
    """Split `line` at every `delimiter`, and unquote only the cells that are quoted correctly."""
    cells = line.rstrip("\r\n").split(delimiter)
    return [match[1].replace('""', '"') if (match := _QUOTED_CELL.fullmatch(cell)) else cell for cell in cells]

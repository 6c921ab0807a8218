"""Excel workbooks (.xlsx), read and written with openpyxl, which is imported on first use."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import closing, contextmanager
from fnmatch import fnmatch
from itertools import islice
from typing import IO, Any, NamedTuple

from kpray.corpora.formats import table
from kpray.corpora.formats.streams import Row, Stream, normalize_column_name
from kpray.errors import InputError

MAX_CELL_UNITS, MAX_ROW_COUNT = 32_767, 1_048_576  # Excel's limits. The units are UTF-16 code units.
_COLUMN_WIDTHS, _DEFAULT_COLUMN_WIDTH = {"id": 12, "text": 100}, 36
_LINE_HEIGHT, _MAX_ROW_HEIGHT = 15, 409  # Points.
_TEXT_FORMAT = "@"
# The file format writes a character that XML cannot hold, and the underscore of a literal `_x0041_`, as `_xHHHH_`.
_ESCAPED_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ESCAPE_SEQUENCE = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff]|FFF[EF])_")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Worksheet(NamedTuple):
    """The worksheet that holds a workbook's documents."""

    title: str
    header: table.Header


def find_worksheet(
    stream: Stream, members: str | None, known_names: Set[str], explicit_names: Set[str], names: Sequence[str] | None
) -> Worksheet:
    """Return the visible worksheet whose header has any of `known_names`, or else the first that is not empty.

    Args:
        stream: The workbook.
        members: A glob pattern for the worksheet's title. It is ignored for a workbook in a zip archive.
        known_names: See `table.find_header`.
        explicit_names: See `table.find_header`.
        names: The column names, if the worksheet has no header row.

    Raises:
        InputError: No worksheet matches `members`, or several have documents.
    """
    pattern, worksheets = None if stream.member else members, []
    with _open_workbook(stream, data_only=True) as book:
        titles = [sheet.title for sheet in book.worksheets]
        for sheet in book.worksheets:
            if fnmatch(sheet.title, pattern) or sheet.title == pattern if pattern else sheet.sheet_state == "visible":
                cell_rows = islice(_iterate_cells(sheet), table.MAX_TITLE_LINES)
                rows = [table.Header(index, "", list(map(_format_cell, row))) for index, row in enumerate(cell_rows)]
                if any(row.values for row in rows):
                    header = table.Header(0, "", list(names), is_in_file=False) if names else None
                    header = header or table.select_header(f"{stream}, row", [rows], known_names, explicit_names)
                    worksheets.append(Worksheet(sheet.title, header))
    if not worksheets:
        raise InputError(f"{stream}: no documents in {pattern or 'any worksheet'}; it has {', '.join(titles)}")
    recognized = [sheet for sheet in worksheets if known_names & set(map(normalize_column_name, sheet.header.cells))]
    if len(recognized) > 1:
        listing = ", ".join(sheet.title for sheet in recognized)
        raise InputError(f"{stream}: the worksheets {listing} all have documents; set `members` to the one to read")
    return (recognized or worksheets)[0]


def read_rows(stream: Stream, worksheet: Worksheet, known_names: Set[str]) -> Iterator[Row]:
    """Yield the non-blank rows below the header of `worksheet`, with every cell as a string."""
    cell_rows = islice(_read_cells(stream, worksheet.title), worksheet.header.line_index, None)
    advice = "name that column in the header, or move the value to a named one"
    return table.build_rows(cell_rows, worksheet.header, known_names, advice)


def write_workbook(file: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Write a workbook with one worksheet, streaming `rows`. Cells are wrapped text, and stay text when edited.

    Raises:
        InputError: A cell or the number of rows exceeds Excel's limits.
    """
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("documents")
    sheet.freeze_panes = "A2"
    widths = [_COLUMN_WIDTHS.get(name, _DEFAULT_COLUMN_WIDTH) for name in header]
    for number, width in enumerate(widths, 1):
        column = sheet.column_dimensions[get_column_letter(number)]
        column.width, column.number_format = width, _TEXT_FORMAT
    header_cells = [_set_text(WriteOnlyCell(sheet), name, 1) for name in header]
    for cell in header_cells:
        cell.font = Font(name="Calibri", size=11, bold=True)
    try:
        sheet.append(header_cells)
        for row_number, row in enumerate(rows, 2):
            sheet.row_dimensions[row_number].height = max(map(_estimate_height, row, widths))
            sheet.append([_set_text(WriteOnlyCell(sheet), text, row_number) for text in row])
            del sheet.row_dimensions[row_number]
    except BaseException:
        book.save(io.BytesIO())  # Only saving deletes openpyxl's temporary file, which holds the user's texts.
        raise
    book.save(file)


def extend_workbook(
    stream: Stream, title: str, cells: dict[tuple[int, int], str], protected_columns: Set[int]
) -> bytes:
    """Return the workbook `stream` with text `cells`, by row and column number from 1, set in the worksheet `title`.

    Raises:
        InputError: Saving would lose a drawing, or the value of a formula in one of `protected_columns`.
    """
    from openpyxl import load_workbook

    advice = "name another file, and pass this one to --exclude"
    with stream.open() as file:
        with zipfile.ZipFile(file) as archive:
            drawing_names = [name for name in archive.namelist() if fnmatch(name, "xl/drawings/*.xml")]
            if any(b"Anchor" in archive.read(name) for name in drawing_names):
                raise InputError(f"{stream}: adding rows could damage its charts or drawings; {advice}")
        book = load_workbook(file, rich_text=True)
    sheet = book[title]
    for column in protected_columns:
        for (cell,) in sheet.iter_rows(min_col=column, max_col=column):
            if cell.data_type == "f":
                raise InputError(
                    f"{stream}: adding rows would discard the formula's value in {cell.coordinate}; {advice}"
                )
    for (row_number, column_number), text in cells.items():
        cell = _set_text(sheet.cell(row_number, column_number), text, row_number)
        row, width = sheet.row_dimensions[row_number], _get_column_width(sheet, cell)
        row.height = max(row.height or 0, _estimate_height(text, width))
    book.save(content := io.BytesIO())
    return content.getvalue()


def count_used_rows(stream: Stream, title: str) -> int:
    """Return the number of the last row of the worksheet `title` that has a value."""
    return max((number for number, (_, cells) in enumerate(_read_cells(stream, title), 1) if any(cells)), default=0)


def _get_column_width(sheet: Any, cell: Any) -> float:
    """Return the width of the column of `cell`, after giving it the default if it has none."""
    for columns in sheet.column_dimensions.values():  # One entry may describe a range of columns.
        if columns.min and columns.min <= cell.column <= columns.max:
            return columns.width or _DEFAULT_COLUMN_WIDTH
    sheet.column_dimensions[cell.column_letter].width = _DEFAULT_COLUMN_WIDTH
    return _DEFAULT_COLUMN_WIDTH


def _estimate_height(text: str, width: float) -> float:
    """Return the row height that shows `text` in a column of `width` characters. LibreOffice does not compute one."""
    # A CJK character has three bytes and two widths.
    line_count = sum(
        1 + int((len(line) + len(line.encode(errors="replace"))) / 2 // width) for line in text.split("\n")
    )
    return min(_LINE_HEIGHT * (line_count + 1), _MAX_ROW_HEIGHT)


def _set_text(cell: Any, text: str, row_number: int) -> Any:
    """Make `cell` a wrapped text cell that no spreadsheet evaluates or converts, and return it."""
    from openpyxl.styles import Alignment

    escaped = _ESCAPED_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", _SURROGATE.sub("\ufffd", text))
    if row_number > MAX_ROW_COUNT or len(escaped.encode("utf-16-le")) > 2 * MAX_CELL_UNITS:
        limits = f"{MAX_ROW_COUNT:,} rows, and {MAX_CELL_UNITS:,} characters in a cell"
        raise InputError(f"row {row_number:,} does not fit in a workbook, which holds {limits}; use another format")
    if escaped:
        cell.value = escaped
        cell.data_type = "s"  # Assigning a value that starts with = has made it a formula.
    cell.number_format, cell.alignment = _TEXT_FORMAT, Alignment(wrap_text=True, vertical="top")
    return cell


@contextmanager
def _open_workbook(stream: Stream, data_only: bool) -> Iterator[Any]:
    """Open `stream` for streaming. With `data_only`, a formula's cell has its saved value instead of its source."""
    from openpyxl import load_workbook

    with stream.open() as file:
        try:
            with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions, which are not read.
                book = load_workbook(file, read_only=True, data_only=data_only, keep_links=False)
            with closing(book):
                yield book
        except InputError:
            raise
        except (zipfile.BadZipFile, KeyError, ValueError, TypeError, IndexError, SyntaxError) as error:
            raise InputError(f"{stream}: not a readable .xlsx workbook ({error}); does it need a password?") from None


def _iterate_cells(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # Some programs declare a wrong size, and openpyxl would skip the cells beyond it.
    return sheet.iter_rows()


def _read_cells(stream: Stream, title: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the location and the cells of each row.

    A formula without a saved value is read as its source, since pandas stores any text that starts with = that way.
    """
    with _open_workbook(stream, data_only=True) as values, _open_workbook(stream, data_only=False) as sources:
        rows = zip(_iterate_cells(values[title]), _iterate_cells(sources[title]), strict=True)
        for row_number, (value_cells, source_cells) in enumerate(rows, 1):
            pairs = zip(value_cells, source_cells, strict=True)
            cells = [source if cell.value is None and cell.data_type == "n" else cell for cell, source in pairs]
            yield f"{stream}, row {row_number}", list(map(_format_cell, cells))


def _format_cell(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case str(text):
            return _ESCAPE_SEQUENCE.sub(lambda match: chr(int(match[1], 16)), text)
        case bool(flag):
            return str(flag).upper()
        case float(number):
            return f"{number:.15g}"
        case datetime.datetime() as moment:
            return str(moment).removesuffix(" 00:00:00")
    return str(cell.value)

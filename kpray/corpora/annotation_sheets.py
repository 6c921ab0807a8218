"""Writing the files in which users label documents: CSV and .xlsx sheets, and tasks for Label Studio and doccano."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kpray.corpora.cells import escape_formula
from kpray.corpora.columns import TYPE_COLUMN_PREFIX, parse_column_type
from kpray.corpora.formats import workbook
from kpray.corpora.formats.json_rows import read_json_rows
from kpray.corpora.formats.streams import Stream, normalize_column_name
from kpray.corpora.label_columns import SUGGESTIONS_COLUMN
from kpray.corpora.offsets import SUGGESTION_SUFFIX, CharacterSpan
from kpray.corpora.reading import CorpusFile, find_worksheet, open_corpus, read_header
from kpray.corpora.spec import ReadOptions
from kpray.corpora.words import casefold_text
from kpray.errors import InputError
from kpray.files import write_atomically

MAX_CELL_LENGTH = 32_000  # The unit is UTF-16 code units, of which an Excel cell holds 32,767.
TABLE_SUFFIXES, LABEL_STUDIO_SUFFIX, DOCCANO_SUFFIX = (".csv", ".xlsx"), ".json", ".jsonl"


class Task(NamedTuple):
    """A document to label. `suggestions` are a model's spans, best first, or None if there is no model."""

    id: str
    text: str
    suggestions: Sequence[CharacterSpan] | None = None


def truncate_to_cell(text: str) -> str:
    """Return the prefix of `text` that has at most `MAX_CELL_LENGTH` UTF-16 code units."""
    return text.encode("utf-16-le", "replace")[: 2 * MAX_CELL_LENGTH].decode("utf-16-le", "ignore")


def build_table(tasks: Sequence[Task], types: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of a new sheet, with an empty column for each of `types`, or a single one."""
    label_names = [TYPE_COLUMN_PREFIX + name for name in types] or ["keyphrases"]
    header = ["id", "text", *label_names, *([SUGGESTIONS_COLUMN] if _has_suggestions(tasks) else [])]
    return header, _build_rows(tasks, header, "id", "text")


def read_sheet_texts(path: Path) -> list[str]:
    """Return the text of each row of the sheet or task file at `path`, or an empty list if it does not exist.

    Raises:
        InputError: The suffix is not that of a sheet, or the file exists and is not one.
    """
    if (suffix := path.suffix.lower()) not in _WRITERS:
        choices = ".csv, .xlsx, .json for Label Studio, or .jsonl for doccano"
        raise InputError(f"{path}: a sheet's name must end in {choices}")
    if not path.exists():
        return []
    file = CorpusFile(path, ReadOptions(html=False), ignore_labels=True)
    if suffix in TABLE_SUFFIXES:
        is_valid = open_corpus(path, separator=";").columns.keyphrases and len(file.columns.text) == 1
        expectation = "a sheet with the columns text and keyphrases"
    else:
        keys, is_array = (
            {"data"} if suffix == LABEL_STUDIO_SUFFIX else {"text", "label"},
            Stream(path).read_first_line()[:1] == "[",
        )
        is_valid = is_array == ("data" in keys) and all(
            keys <= row.fields.keys() for row in read_json_rows(Stream(path))
        )
        expectation = f"a file of tasks with {' and '.join(sorted(keys))}"
    if not is_valid:
        raise InputError(f"{path}: exists, and is not {expectation}; name another file")
    return [record.text for record in file.read_records()]


def append_tasks(path: Path, tasks: Sequence[Task], types: Sequence[str]) -> None:
    """Add an unlabelled row for each of `tasks` to the file at `path`, creating it if necessary.

    An existing sheet keeps its cells and its order of columns, and gains any missing column for `types` or suggestions.
    """
    write_atomically(path, _WRITERS[path.suffix.lower()](path, tasks, types))


def _encode_csv(path: Path, tasks: Sequence[Task], types: Sequence[str]) -> bytes:
    if path.exists():
        header = read_header(Stream(path), ReadOptions())
        new_names, rows = _extend_table(path, header.cells, tasks, types)
        lines, delimiter = path.read_bytes().splitlines(keepends=True), header.delimiter
        if new_names:
            index = header.line_index + "".join(header.cells).count("\n")
            cells = lines[index].rstrip(b"\r\n")
            lines[index] = (
                cells
                + _format_csv([["", *new_names]], delimiter, csv.QUOTE_MINIMAL).rstrip()
                + lines[index][len(cells) :]
            )
        content = b"".join(lines)
    else:
        (names, rows), delimiter = build_table(tasks, types), ","
        # Without the byte-order mark, Excel misreads non-ASCII characters.
        content = "\ufeff".encode() + _format_csv([names], delimiter, csv.QUOTE_MINIMAL)
    return _end_line(content, b"\r\n") + _format_csv(rows, delimiter, csv.QUOTE_ALL)


def _format_csv(rows: Sequence[Sequence[str]], delimiter: str, quoting: Any) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(map(escape_formula, row) for row in rows)
    return text.getvalue().encode()


def _encode_workbook(path: Path, tasks: Sequence[Task], types: Sequence[str]) -> bytes:
    if not path.exists():
        workbook.write_workbook(content := io.BytesIO(), *build_table(tasks, types))
        return content.getvalue()
    title, header = find_worksheet(stream := Stream(path), ReadOptions())
    names = header.cells[: header.column_count]
    new_names, rows = _extend_table(path, names, tasks, types)
    cells = {(header.line_index + 1, column): name for column, name in enumerate(new_names, len(names) + 1)}
    for row_number, row in enumerate(rows, workbook.count_used_rows(stream, title) + 1):
        cells |= {(row_number, column): text for column, text in enumerate(row, 1)}
    columns = open_corpus(path, separator=";").columns
    read_columns = {
        number for number, name in enumerate(names, 1) if name in (columns.id, *columns.text, *columns.keyphrases)
    }
    return workbook.extend_workbook(stream, title, cells, read_columns)


def _extend_table(
    path: Path, header: Sequence[str], tasks: Sequence[Task], types: Sequence[str]
) -> tuple[list[str], list[list[str]]]:
    """Return the column names to append to the `header` of the sheet at `path`, and the rows of `tasks`."""
    existing_types = {normalize_column_name(parse_column_type(name) or name) for name in header}
    new_names = [TYPE_COLUMN_PREFIX + name for name in types if normalize_column_name(name) not in existing_types]
    if _has_suggestions(tasks) and SUGGESTIONS_COLUMN not in map(normalize_column_name, header):
        new_names.append(SUGGESTIONS_COLUMN)
    columns = CorpusFile(path, ReadOptions(), ignore_labels=True).columns
    return new_names, _build_rows(tasks, [*header, *new_names], columns.id, columns.text[0])


def _build_rows(tasks: Sequence[Task], header: Sequence[str], id_name: str | None, text_name: str) -> list[list[str]]:
    suggestions_name = next((name for name in header if normalize_column_name(name) == SUGGESTIONS_COLUMN), None)
    rows = ({id_name: task.id, text_name: task.text, suggestions_name: _format_suggestions(task)} for task in tasks)
    return [[truncate_to_cell(cells.get(name, "")) for name in header] for cells in rows]


def _has_suggestions(tasks: Sequence[Task]) -> bool:
    return any(task.suggestions is not None for task in tasks)


def _format_suggestions(task: Task) -> str:
    """Return the distinct suggested phrases as a user would enter them, on a line per type if they have types."""
    phrases_by_type: dict[str, dict[str, str]] = {}
    for start, end, span_type, _ in task.suggestions or ():
        phrase = " ".join(task.text[start:end].split())
        phrases_by_type.setdefault(span_type, {}).setdefault(casefold_text(phrase), phrase)
    return "\n".join(
        ("" if span_type == "KEY" else f"{span_type}: ") + "; ".join(phrases.values())
        for span_type, phrases in sorted(phrases_by_type.items())
    )


def _encode_label_studio(path: Path, tasks: Sequence[Task], types: Sequence[str]) -> bytes:
    """Return tasks whose suggestions are predictions, for the controls of Label Studio's named entity template."""
    items = [row.fields for row in read_json_rows(Stream(path))] if path.exists() else []
    for task in tasks:
        values = [
            {"start": start, "end": end, "text": task.text[start:end], "labels": [span_type]}
            for start, end, span_type, _ in sorted(task.suggestions or ())
        ]
        control = {"from_name": "label", "to_name": "text", "type": "labels"}
        results = [{"id": f"span{number}", **control, "value": value} for number, value in enumerate(values, 1)]
        predictions = {"predictions": [{"model_version": "kpray", "result": results}]} if results else {}
        items.append({"data": {"id": task.id, "text": task.text}, **predictions})
    return b"[\n" + b",\n".join(map(_encode_json, items)) + b"\n]\n"


def _encode_doccano(path: Path, tasks: Sequence[Task], types: Sequence[str]) -> bytes:
    """Return rows with offsets in UTF-16 code units. `label` is null, since an empty list would mean no keyphrase."""
    lines = [_end_line(path.read_bytes(), b"\n")] if path.exists() else []
    for task in tasks:
        spans = [
            [*(len(task.text[:offset].encode("utf-16-le")) // 2 for offset in span[:2]), span.type + SUGGESTION_SUFFIX]
            for span in sorted(task.suggestions or ())
        ]
        lines.append(_encode_json({"id": task.id, "text": task.text, "label": spans or None}) + b"\n")
    return b"".join(lines)


def _encode_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def _end_line(content: bytes, line_end: bytes) -> bytes:
    return content if content.endswith((b"\n", b"\r")) else content + line_end


_WRITERS: dict[str, Callable[[Path, Sequence[Task], Sequence[str]], bytes]] = {
    ".csv": _encode_csv,
    ".xlsx": _encode_workbook,
    LABEL_STUDIO_SUFFIX: _encode_label_studio,
    DOCCANO_SUFFIX: _encode_doccano,
}

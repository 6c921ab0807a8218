"""Rows of predictions as JSON Lines, CSV, Parquet and .xlsx.

To add a format, add a function that writes rows and one that reads them to `PREDICTION_FORMATS`.
"""

import csv
import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import batched
from pathlib import Path
from typing import IO, Any, NamedTuple

from kpray.corpora.cells import escape_formula, unescape_formula
from kpray.corpora.formats.streams import replace_surrogates
from kpray.corpora.formats.workbook import write_workbook
from kpray.corpora.loading import open_unlabelled_file
from kpray.corpora.separators import SEPARATOR_PATTERN
from kpray.extractor.rows import list_phrase_types

COLUMNS = ("id", "text", "keyphrases", "scores", "spans")
SPREADSHEET_COLUMNS = ("id", "text", "keyphrases", "types", "scores", "spans")
PARQUET_GROUP_SIZE = 4096  # Rows.

type Row = Mapping[str, Any]


def remove_surrogates(row: Row) -> dict[str, Any]:
    """Return `row` with U+FFFD for each lone surrogate, which only JSON can store."""
    texts = {name: replace_surrogates(row[name]) for name in ("id", "text")}
    return {**row, **texts, "keyphrases": list(map(replace_surrogates, row["keyphrases"]))}


def _write_json_lines(file: IO[bytes], rows: Iterable[Row]) -> None:
    """A lone surrogate is written as its JSON escape."""
    file.writelines(f"{json.dumps(row, ensure_ascii=False)}\n".encode(errors="backslashreplace") for row in rows)


def _read_json_lines(path: Path) -> Iterator[Row]:
    with path.open("rb") as file:
        yield from map(json.loads, file)


def _convert_to_cells(row: Row) -> list[str]:
    """Return the cells of `SPREADSHEET_COLUMNS`. `types` is empty if no span has a type."""
    row = remove_surrogates(row)
    types = list_phrase_types(row) if any(span["type"] != "KEY" for span in row["spans"]) else []
    scores, spans = "; ".join(map(str, row["scores"])), json.dumps(row["spans"], ensure_ascii=False)
    return [row["id"], row["text"], _join_items(row["keyphrases"]), _join_items(types), scores, spans]


def _join_items(items: list[str]) -> str:
    """Join `items` by semicolons, as in an annotation sheet. If one contains a separator, return a JSON list."""
    return json.dumps(items, ensure_ascii=False) if any(map(SEPARATOR_PATTERN.search, items)) else "; ".join(items)


def _write_csv(file: IO[bytes], rows: Iterable[Row]) -> None:
    """Excel needs the byte-order mark to read UTF-8."""
    writer = csv.writer(text_file := io.TextIOWrapper(file, "utf-8-sig", newline=""), quoting=csv.QUOTE_ALL)
    writer.writerow(SPREADSHEET_COLUMNS)
    writer.writerows(map(escape_formula, _convert_to_cells(row)) for row in rows)
    text_file.detach()


def _read_cells(path: Path, unescape: Callable[[str], str] = str) -> Iterator[Row]:
    for _, fields in open_unlabelled_file(path, {}).read_rows():
        texts = {name: unescape(fields[name] or "") for name in ("id", "text")}
        yield {**fields, **texts, "spans": json.loads(fields["spans"])}


def _write_parquet(file: IO[bytes], rows: Iterable[Row]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    span_type = pa.struct({"start": pa.int64(), "end": pa.int64(), "type": pa.string(), "score": pa.float64()})
    types = pa.string(), pa.string(), pa.list_(pa.string()), pa.list_(pa.float64()), pa.list_(span_type)
    with parquet.ParquetWriter(file, schema := pa.schema(zip(COLUMNS, types, strict=True))) as writer:
        for batch in batched(map(remove_surrogates, rows), PARQUET_GROUP_SIZE):
            writer.write_table(pa.Table.from_pylist(batch, schema))


def _read_parquet(path: Path) -> Iterator[Row]:
    return (row.fields for row in open_unlabelled_file(path, {}).read_rows())


def _hash_bytes(file: Any) -> bytes:
    return hashlib.file_digest(file, "sha256").digest()


def _hash_workbook(file: IO[bytes]) -> bytes:
    """Hash the archive's members, except for the one that holds the time of writing."""
    with zipfile.ZipFile(file) as archive:
        names = sorted(set(archive.namelist()) - {"docProps/core.xml"})
        return b"".join(_hash_bytes(archive.open(name)) for name in names)


class PredictionFormat(NamedTuple):
    """A file format.

    Attributes:
        write_rows: Writes rows as a stream.
        read_rows: Yields the rows of a file, with the `id`, `text` and `spans` that were written.
        hash_file: Returns a digest that is equal for two files that `write_rows` wrote from equal rows.
    """

    write_rows: Callable[[IO[bytes], Iterable[Row]], None]
    read_rows: Callable[[Path], Iterator[Row]]
    hash_file: Callable[[IO[bytes]], bytes] = _hash_bytes


PREDICTION_FORMATS = {
    ".jsonl": PredictionFormat(_write_json_lines, _read_json_lines),
    ".csv": PredictionFormat(_write_csv, lambda path: _read_cells(path, unescape_formula)),
    ".parquet": PredictionFormat(_write_parquet, _read_parquet),
    ".xlsx": PredictionFormat(
        lambda file, rows: write_workbook(file, SPREADSHEET_COLUMNS, map(_convert_to_cells, rows)),
        _read_cells,
        _hash_workbook,
    ),
}

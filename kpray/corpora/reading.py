"""Reading one corpus file of any format.

    path -> Row (formats/, adapters) -> Record (records, using the detected Columns) -> Document

To add a format, write a module in `formats/` that yields rows, and add it to `_STREAM_READERS` and to `spec.Format`.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kpray.corpora import empty_labels, label_columns
from kpray.corpora.adapters import select_adapter
from kpray.corpora.annotation_tools import Adapter
from kpray.corpora.columns import find_columns, get_explicit_names, get_known_names, map_column_names
from kpray.corpora.document import Document
from kpray.corpora.episodes.reading import is_episode
from kpray.corpora.formats import arrow, brat, conll, parallel, table, texts, workbook
from kpray.corpora.formats.json_rows import read_json_rows
from kpray.corpora.formats.streams import Row, Stream, list_streams
from kpray.corpora.memory import MemoryCorpus, parse_corpus_input
from kpray.corpora.records import Record, parse_record
from kpray.corpora.spec import ReadOptions
from kpray.errors import InputError, suggest_choice

_SAMPLE_ROW_COUNT = 200
_JSON_FORMATS, _TABLE_FORMATS = ("jsonl", "json"), ("csv", "tsv", "xlsx")


def read_header(stream: Stream, options: ReadOptions) -> table.Header:
    """Return the header row and the delimiter of the CSV or TSV file `stream`."""
    if options.header:
        return table.make_header(stream, options.header)
    return table.find_header(stream, get_known_names(options), get_explicit_names(options))


def find_worksheet(stream: Stream, options: ReadOptions) -> workbook.Worksheet:
    """Return the worksheet of the workbook `stream` that holds the documents, with its header row."""
    names = get_known_names(options), get_explicit_names(options)
    return workbook.find_worksheet(stream, options.members, *names, options.header)


def _read_table_rows(stream: Stream, options: ReadOptions) -> Iterator[Row]:
    return table.read_rows(stream, read_header(stream, options), get_known_names(options), options.quoting)


_STREAM_READERS: dict[str, Callable[[Stream, ReadOptions], Iterator[Row]]] = {
    **dict.fromkeys(_JSON_FORMATS, lambda stream, _: read_json_rows(stream)),
    **dict.fromkeys(("csv", "tsv"), _read_table_rows),
    "xlsx": lambda stream, options: workbook.read_rows(
        stream, find_worksheet(stream, options), get_known_names(options)
    ),
    "parquet": lambda stream, options: arrow.read_parquet_rows(stream, not options.tag_names),
    "arrow": lambda stream, options: arrow.read_arrow_rows(stream, not options.tag_names),
    "conll": lambda stream, options: conll.read_rows(stream, options.format, options.tokens, options.tags),
    "lines": lambda stream, _: texts.read_line_rows(stream),
    "parallel": lambda stream, options: parallel.read_rows(stream, options.separator or ";"),
}
_DIRECTORY_READERS = {"brat": brat.read_rows, "texts": texts.read_rows}


class EpisodeFileError(InputError):
    """The file contains episodes, but documents are expected."""


class CorpusFile:
    """A corpus file whose format and columns have been detected. Each `read_*` call streams it from the start.

    Args:
        path: A file, a zip archive, a directory, or data that `MemoryCorpus` accepts.
        options: The user's options. Those that are None are detected from the file's name and first rows.
        ignore_labels: If True, every record is unlabelled and no label cell can cause an error.

    Attributes:
        path: The path, or the `MemoryCorpus`.
        format: A value of `spec.Format`, "texts" for a directory of text files, or "memory".
        columns: The columns that are read.

    Raises:
        EpisodeFileError: The file contains episodes.
        InputError: The file is unreadable or empty, or its columns are ambiguous.
    """

    def __init__(self, path: Any, options: ReadOptions, ignore_labels: bool = False) -> None:
        self.path, self._options = parse_corpus_input(path), options
        self._adapter: Adapter | None = None
        self._are_labels_inferred = not (ignore_labels or options.keyphrases or options.spans or options.tags)
        self.format, self._streams = _find_streams(self.path, options)
        if not (sample := self._read_sample()):
            raise InputError(f"{self.path}: no documents")
        if is_episode(sample[0]):
            advice = 'set `episodes` in the corpus entry, as in "episode-data/{split}/{part}_{ways}_{shots}.jsonl"'
            raise EpisodeFileError(f"{sample[0].location}: this is an episode, not a document; {advice}")
        self._has_doccano_layout = empty_labels.has_doccano_layout(sample)
        if self.format in (*_JSON_FORMATS, *_TABLE_FORMATS, "parquet", "arrow", "memory"):
            self._adapter = select_adapter(sample, options, next(iter(self._streams), None), ignore_labels)
            sample = self._read_sample() if self._adapter else sample
        is_table = self.path.is_table if isinstance(self.path, MemoryCorpus) else self.format in _TABLE_FORMATS
        self.columns = find_columns(sample, options, is_table)
        if ignore_labels:
            self.columns = label_columns.remove_labels(self.columns)
        else:
            self.columns = label_columns.resolve_label_columns(self.columns, options, sample, self.read_rows)
        # The sample is retained only for the error message about a missing label column.
        self._sample = [] if self.columns.labels or ignore_labels else sample

    def read_rows(self) -> Iterator[Row]:
        """Return an iterator over the rows, converted from another tool's layout if necessary."""
        return self._adapter(self._read_raw_rows()) if self._adapter else self._read_raw_rows()

    def read_records(self) -> Iterator[Record]:
        """Return an iterator over a record for each row, labelled or not."""
        if self._options.empty_labels == "unlabelled":
            return empty_labels.mark_empty_as_unlabelled(self._parse_rows())
        if self._options.empty_labels is None and self._has_doccano_layout and self.columns.spans:
            return empty_labels.check_project_is_finished(self._parse_rows())
        return self._parse_rows()

    def read_gold_records(self) -> Iterator[Record]:
        """Yield every record of a file that must have labels.

        Raises:
            InputError: There is no label column, or no row has a text or a keyphrase, which suggests a wrong column.
        """
        self.require_label_column()
        has_text = has_label = False
        for record in self.read_records():
            has_text = has_text or bool(record.text)
            has_label = has_label or bool(record.phrases or record.spans)
            yield record
        if not has_text:
            raise InputError(f"{self.path}: no row has any text in '{self.columns.tokens or self.columns.text[-1]}'")
        if not has_label:
            raise InputError(f"{self.path}: no row has a keyphrase in '{self.columns.labels[0]}'")

    def suggest_label_options(self) -> str:
        """Return the `--set` options for the columns that contain phrases, if no label column was detected."""
        names = label_columns.find_phrase_columns(self._sample, self.columns)
        return " ".join(f"--set keyphrases={name}" for name in names)

    def require_label_column(self) -> None:
        """Raise InputError if the file has no label column."""
        if self.format == "texts" and not self.columns.labels:
            raise InputError(f"{self.path}: no .ann file and no .key file, so these texts have no labels")
        if not self.columns.labels:
            location, fields = self._sample[0]
            advice = self.suggest_label_options() or "--set keyphrases=COLUMN"
            raise InputError(
                f"{location}: no column of labels among: {', '.join(fields)}, so the file has no labels; "
                f"name it with `keyphrases` ({advice}), or fill in a sheet from `kpray pick`"
            )

    def _parse_rows(self) -> Iterator[Record]:
        for row_number, row in enumerate(self.read_rows(), 1):
            record = parse_record(row, row_number, self.columns)
            if not record.labelled and self._are_labels_inferred:
                label_columns.check_row_has_no_labels(row, self.columns)
            yield record

    def _read_sample(self) -> list[Row]:
        """Return the first rows and, since JSON rows may omit keys, the first with each column that an option names."""
        rows = self.read_rows()
        sample = list(islice(rows, _SAMPLE_ROW_COUNT))
        missing_names = get_explicit_names(self._options) - map_column_names(sample).keys()
        while missing_names and self.format in (*_JSON_FORMATS, "memory") and (row := next(rows, None)):
            if names := missing_names & map_column_names([row]).keys():
                missing_names -= names
                sample.append(row)
        return sample

    def _read_raw_rows(self) -> Iterator[Row]:
        if isinstance(self.path, MemoryCorpus):
            yield from self.path.read_rows(self._options.members, not self._options.tag_names)
        elif self.format in _DIRECTORY_READERS:
            yield from _DIRECTORY_READERS[self.format](self.path, self._options.members)
        for stream in self._streams:
            yield from _STREAM_READERS[self.format](stream, self._options)


def read_documents(path: Any, *, labelled: bool = True, **options: Any) -> list[Document]:
    """Return the labelled documents at `path`, or all if `labelled` is False. `options` are `ReadOptions` fields."""
    file = open_corpus(path, **options)
    return read_gold_documents(file) if labelled else build_documents(file.read_records())


def open_corpus(path: Any, /, **options: Any) -> CorpusFile:
    """Open the corpus file at `path`, or data in memory. `options` are `ReadOptions` fields."""
    return CorpusFile(path, parse_read_options(options))


def parse_read_options(options: Mapping[str, Any]) -> ReadOptions:
    """Validate the user's `options`, and raise InputError for an unknown name or an invalid value."""
    for name in options.keys() - ReadOptions.model_fields.keys():
        raise InputError(f"unknown option '{name}'; {suggest_choice(name, ReadOptions.model_fields)}")
    try:
        return ReadOptions(**options)
    except ValidationError as error:
        details = error.errors()[0]
        raise InputError(f"option '{details['loc'][0]}': {details['msg']}, got {details['input']!r}") from None


def read_gold_documents(file: CorpusFile) -> list[Document]:
    """Return the labelled documents of `file`, and log a warning if it has unlabelled rows or empty texts."""
    records = list(file.read_gold_records())
    unlabelled = [record.location for record in records if not record.labelled]
    empty = [record.location for record in records if not record.text]
    warnings = {"rows with blank, null or missing labels are left out": unlabelled, "the text is empty": empty}
    for message, locations in warnings.items():
        if locations:
            logging.getLogger(__name__).warning(f"{locations[0]}: {message} ({len(locations)} of {len(records)} rows)")
    return [document for record, document in zip(records, build_documents(records), strict=True) if record.labelled]


def build_documents(records: Iterable[Record]) -> list[Document]:
    """Convert `records` to documents with unique IDs: a second `7` becomes `7#2`."""
    documents = []
    id_counts: dict[str, int] = {}
    for record in records:
        document = record.to_document()
        while document.id in id_counts:
            id_counts[record.id] += 1
            document = replace(document, id=f"{record.id}#{id_counts[record.id]}")
        id_counts[document.id] = 1
        documents.append(document)
    return documents


def _find_streams(path: Path | MemoryCorpus, options: ReadOptions) -> tuple[str, list[Stream]]:
    """Return the format, and the files that `_STREAM_READERS` read for it."""
    if isinstance(path, MemoryCorpus):
        return "memory", []
    if arrow.is_saved_dataset(path):
        return "arrow", list(map(Stream, arrow.list_saved_files(path, options.members)))
    if texts.is_text_directory(path, options.format):
        return "texts", []
    if brat.is_brat(path, options.format):
        return "brat", []
    streams = list_streams(path, options.members)
    return options.format or _detect_format(streams[0]), streams


def _detect_format(stream: Stream) -> str:
    """Return the format that the file name indicates, or else JSON Lines or CoNLL according to the first line."""
    if parallel.is_parallel(stream.path, None):
        return "parallel"
    if stream.suffix[1:] in _STREAM_READERS:
        return stream.suffix[1:]
    if stream.suffix in (".xls", ".xlsm", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{stream}: this kind of workbook cannot be read; save it as .xlsx, or as CSV (UTF-8)")
    first_line = stream.read_first_line().replace(" ", "")
    return "jsonl" if first_line == "[" or first_line.startswith(('{"', "[{")) else "conll"

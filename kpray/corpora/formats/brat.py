"""brat standoff: `NAME.txt` is a document, and `NAME.ann` annotates its spans with character offsets."""

import codecs
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import IO, NamedTuple

from kpray.corpora.formats import streams
from kpray.corpora.formats.streams import MAX_DOCUMENT_CHARACTERS, Row, Stream, normalize_nfc, normalize_phrase
from kpray.corpora.offsets import iterate_text_variants, make_utf16_index, split_at_spans
from kpray.errors import InputError

type _OpenStream = Callable[[Stream], IO[bytes]]

_SUFFIXES = (".ann", ".txt")
_SPAN_LINE = re.compile(r"T\S*\s+(?P<type>\S+)\s+(?P<offsets>\d+ +\d+(?: *; *\d+ +\d+)*)\s+(?P<quote>.+)")
_IGNORED_LINE = re.compile(r"([REAMN]\d\S*|\*)\s|#|$")  # Relations, events, attributes, normalizations and notes.


class _Annotation(NamedTuple):
    """One `T` line. It has several `(start, end)` fragments if the span is discontinuous, and `quote` is their text."""

    location: str
    type: str
    fragments: list[tuple[int, int]]
    quote: str

    def extract_phrase(self, text: str) -> str:
        return normalize_phrase(" ".join(text[start:end] for start, end in self.fragments))

    def convert_offsets(self, get_index: Callable[[int], int]) -> "_Annotation":
        return self._replace(fragments=[(get_index(start), get_index(end)) for start, end in self.fragments])

    def matches_text(self, text: str) -> bool:
        are_in_range = all(start < end <= len(text) for start, end in self.fragments)
        return are_in_range and self.extract_phrase(text) == self.quote


def is_brat(path: Path, explicit_format: str | None) -> bool:
    """Return whether `explicit_format` is brat, or else `path` is a directory, an `.ann` file or an archive of them."""
    if explicit_format:
        return explicit_format == "brat"
    if path.suffix.lower() == ".zip":
        return any(name.lower().endswith(".ann") for name in streams.list_archive_members(path))
    return path.suffix.lower() == ".ann" or path.is_dir()


def list_files(path: Path) -> list[Path]:
    """Return the `.ann` and `.txt` files of the directory `path`, or the pair to which the file `path` belongs."""
    if path.is_dir():
        return sorted(path / name for name in streams.list_data_files(path, _SUFFIXES))
    return [path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix) for suffix in _SUFFIXES]


def read_rows(path: Path, members: str | None) -> Iterator[Row]:
    """Yield a row for each document with a file that matches the glob pattern `members`.

    A row has SciERC's layout: one sentence of tokens, with `[first word, last word, type]` spans as its tags.
    A text without an `.ann` file has null labels.
    """
    with _open_files(path) as (files, open_stream):
        streams_by_name = {name[:-4] + name[-4:].lower(): stream for name, stream in files.items()}
        document_ids = sorted({name[:-4] for name in files if fnmatch(name, members or "*")})
        if not any(f"{document_id}.ann" in streams_by_name for document_id in document_ids):
            raise InputError(f"{path}: no .ann file; name a corpus file, or a directory or zip archive of brat files")
        for document_id in document_ids:
            text_file, annotation_file = (streams_by_name.get(document_id + suffix) for suffix in (".txt", ".ann"))
            if not text_file:
                raise InputError(f"{annotation_file}: its text, {document_id}.txt, is missing")
            annotations = list(_read_annotations(annotation_file, open_stream)) if annotation_file else []
            text, annotations = _align_annotations(_read_raw_text(text_file, open_stream), annotations)
            character_spans = [span for annotation in annotations for span in _merge_fragments(annotation, text)]
            words, spans = split_at_spans(text, character_spans)
            tags = [[[span.start, span.end - 1, span.type] for span in spans]] if annotation_file else None
            yield Row(str(text_file), {"id": document_id, "tokens": [words], "tags": tags})


@contextmanager
def _open_files(path: Path) -> Iterator[tuple[dict[str, Stream], _OpenStream]]:
    """Yield the streams by relative path, and a function that opens one.

    An archive is opened only once, since it may have thousands of members.
    """
    if path.suffix.lower() == ".zip":
        names = [name for name in streams.list_archive_members(path) if name.lower().endswith(_SUFFIXES)]
        with streams.translate_io_errors(path), zipfile.ZipFile(path) as archive:
            yield {name: Stream(path, name) for name in names}, lambda stream: archive.open(str(stream.member))
    else:
        directory = path if path.is_dir() else path.parent
        streams_by_name = {file.relative_to(directory).as_posix(): Stream(file) for file in list_files(path)}
        yield streams_by_name, lambda stream: stream.path.open("rb")


def _read_raw_text(stream: Stream, open_stream: _OpenStream) -> str:
    """Return the text with its line ends and byte-order mark unchanged, since offsets may count them."""
    max_bytes = 4 * MAX_DOCUMENT_CHARACTERS  # A character has up to four bytes in UTF-8.
    with streams.translate_io_errors(stream), open_stream(stream) as file:
        content = file.read(max_bytes + 4)
    try:
        text, _ = codecs.utf_8_decode(content, "strict", len(content) <= max_bytes)
    except UnicodeDecodeError as error:
        raise streams.make_encoding_error(stream, error) from None
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        line_number = text.count("\n", 0, MAX_DOCUMENT_CHARACTERS) + 1
        raise streams.make_length_error(f"{stream}, line {line_number}", "file")
    return text


def _read_annotations(stream: Stream, open_stream: _OpenStream) -> Iterator[_Annotation]:
    lines = re.split(r"\r\n?|\n", _read_raw_text(stream, open_stream).removeprefix("\ufeff"))
    for line_number, line in enumerate(map(str.strip, lines), 1):
        location = f"{stream}, line {line_number}"
        if match := _SPAN_LINE.fullmatch(line):
            fragments = [(int(start), int(end)) for start, end in map(str.split, match["offsets"].split(";"))]
            yield _Annotation(location, normalize_nfc(match["type"]), fragments, normalize_phrase(match["quote"]))
        elif not _IGNORED_LINE.match(line):
            raise InputError(f"{location}: expected a span such as `T1<tab>Type 0 5<tab>text`, found '{line[:40]}'")


def _align_annotations(text: str, annotations: list[_Annotation]) -> tuple[str, list[_Annotation]]:
    """Return `text` and `annotations` under the first offset convention in which every quote matches.

    Tools differ on combining accents, line ends and the byte-order mark, and those written in Java count UTF-16 units.
    """
    mismatch_lists = []
    for is_utf16 in (False, True):
        for variant in iterate_text_variants(text):
            get_index = make_utf16_index(variant) if is_utf16 else int
            candidates = [annotation.convert_offsets(get_index) for annotation in annotations]
            mismatches = [(candidate, variant) for candidate in candidates if not candidate.matches_text(variant)]
            if not mismatches:
                return variant, candidates
            mismatch_lists.append(mismatches)
    annotation, variant = min(mismatch_lists, key=len)[0]
    actual = f"the offsets give '{annotation.extract_phrase(variant)[:60]}' in a text of {len(variant)} characters"
    expected = f"the line quotes '{annotation.quote[:60]}'"
    raise InputError(f"{annotation.location}: {actual}, but {expected}; was the text edited after it was annotated?")


def _merge_fragments(annotation: _Annotation, text: str) -> list[tuple[int, int, str]]:
    """Return `(start, end, type)` spans. Fragments merge only across whitespace, as where a span crosses a line end."""
    spans: list[tuple[int, int, str]] = []
    for start, end in sorted(annotation.fragments):
        if spans and not text[spans[-1][1] : start].strip():
            spans[-1] = spans[-1][0], max(end, spans[-1][1]), annotation.type
        else:
            spans.append((start, end, annotation.type))
    if len(spans) > 1:
        message = f"the discontinuous span '{annotation.quote}' is read as {len(spans)} spans"
        streams.warn_once(f"{annotation.location}: {message}")
    return spans

"""What all format readers share: opening uncompressed, gzip and zip files, the length limit, and text normalization."""

import gzip
import io
import logging
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache, lru_cache, partial
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple, cast

from kpray.errors import InputError

MAX_DOCUMENT_CHARACTERS = 10_000_000  # It also limits the line, row or file that contains a document.
_SURROGATE = re.compile("[\ud800-\udfff]")
_NON_DATA_FILE_NAME = re.compile(r"\.|readme|licen[cs]e(\.|$)", re.IGNORECASE)


class Row(NamedTuple):
    """The uninterpreted cells of one document by column name, with its file and line for error messages."""

    location: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class Stream:
    """The file at `path`, or its `member` if it is a zip archive. Names that end in `.gz` are decompressed."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path} ({self.member})" if self.member else str(self.path)

    @property
    def suffix(self) -> str:
        """The lower-case file extension, ignoring `.gz`."""
        return PurePath((self.member or self.path.name).lower().removesuffix(".gz")).suffix

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the decompressed content. I/O errors inside the block become InputError."""
        with translate_io_errors(self), ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(self.path.open("rb"))
            if self.member:
                file = stack.enter_context(stack.enter_context(zipfile.ZipFile(file)).open(self.member))
            if (self.member or self.path.name).lower().endswith(".gz"):
                file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
            yield file

    def read_chunks(self, keep_line_ends: bool = False) -> Iterator[str]:
        """Yield the lines. To bound memory, a line over `MAX_DOCUMENT_CHARACTERS` is yielded in several chunks."""
        line_number, newline = 1, "" if keep_line_ends else None
        with self.open() as file, io.TextIOWrapper(file, encoding="utf-8-sig", newline=newline) as text_file:
            try:
                for chunk in iter(partial(text_file.readline, MAX_DOCUMENT_CHARACTERS + 1), ""):
                    line_number += chunk[-1] in "\r\n"
                    yield chunk
            except UnicodeDecodeError as error:
                raise make_encoding_error(self, error, line_number) from None

    def read_lines(self, keep_line_ends: bool = False) -> Iterator[str]:
        """Yield the lines. CRLF and CR become LF unless `keep_line_ends` is set."""
        for line_number, line in enumerate(self.read_chunks(keep_line_ends), 1):
            if len(line) > MAX_DOCUMENT_CHARACTERS:
                raise make_length_error(f"{self}, line {line_number}", "line")
            yield line

    def read_text(self) -> str:
        """Return the whole content, or raise InputError if it exceeds `MAX_DOCUMENT_CHARACTERS`."""
        buffer = io.StringIO()
        for line_number, line in enumerate(self.read_lines(), 1):
            buffer.write(line)
            if buffer.tell() > MAX_DOCUMENT_CHARACTERS:
                raise make_length_error(f"{self}, line {line_number}", "file")
        return buffer.getvalue()

    def read_first_line(self) -> str:
        """Return up to 100 characters of the first non-blank line, stripped."""
        return next((chunk.strip()[:100] for chunk in self.read_chunks() if not chunk.isspace()), "")


def list_streams(path: Path, members: str | None = None) -> list[Stream]:
    """Return the file at `path`, or for a zip archive its data files that match the glob pattern `members`.

    Raises:
        InputError: No member matches, or the archive has several data files and `members` is None.
    """
    if path.suffix.lower() != ".zip":
        return [Stream(path)]
    names = list_archive_members(path)
    matching_names = [name for name in names if fnmatch(name, members or "*")]
    if not matching_names or (len(matching_names) > 1 and not members):
        listing = ", ".join(names[:10]) or "no data file"
        raise InputError(f"{path}: the archive contains {listing}; set `members` to the files to read")
    return [Stream(path, name) for name in matching_names]


def list_archive_members(path: Path) -> list[str]:
    """Return the sorted names of the data files in the zip archive at `path`."""
    with translate_io_errors(path), zipfile.ZipFile(path) as archive:
        return sorted(filter(is_data_file, archive.namelist()))


def list_data_files(directory: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Return the sorted relative paths of the data files under `directory` that have one of `suffixes`."""
    relative_paths = []
    for parent, subdirectories, file_names in directory.walk():
        subdirectories[:] = [name for name in subdirectories if not _is_hidden_directory(name)]
        paths = (parent / name for name in file_names if name.lower().endswith(suffixes) and is_data_file(name))
        relative_paths += [path.relative_to(directory).as_posix() for path in paths if path.is_file()]
    return sorted(relative_paths)


def is_data_file(relative_path: str) -> bool:
    """Return whether `relative_path` names a file that is neither hidden, in a hidden directory, nor documentation."""
    path = PurePath(relative_path)
    is_in_hidden_directory = any(map(_is_hidden_directory, path.parts[:-1]))
    return not (relative_path.endswith("/") or is_in_hidden_directory or _NON_DATA_FILE_NAME.match(path.name))


def _is_hidden_directory(name: str) -> bool:
    return name == "__MACOSX" or (name.startswith(".") and name != "..")


@contextmanager
def translate_io_errors(source: object) -> Iterator[None]:
    """Convert the errors of reading and decompressing a file to an InputError that names `source`."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{source}: no such file") from None
    # zipfile raises RuntimeError for a member that needs a password.
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"{source}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def make_length_error(location: str, unit: str, advice: str = "split it into shorter ones") -> InputError:
    """Return the error for a `unit` ("line", "document", ...) that exceeds `MAX_DOCUMENT_CHARACTERS`."""
    limit = f"{MAX_DOCUMENT_CHARACTERS:,} characters"
    return InputError(f"{location}: the {unit} is longer than the limit of {limit}; {advice}")


def make_encoding_error(stream: Stream, error: UnicodeDecodeError, start_line_number: int = 1) -> InputError:
    """Return the InputError for `error`, whose buffer starts on line `start_line_number` of `stream`."""
    line_number = start_line_number + error.object.count(b"\n", 0, error.start)
    advice = ", or end its name in .gz or .zip if it is compressed" if line_number == 1 else ""
    return InputError(f"{stream}, line {line_number}: not UTF-8 text; save the file as UTF-8{advice}")


@cache
def warn_once(message: str) -> None:
    """Log `message` once per process, although a file is read in several passes."""
    logging.getLogger(__name__).warning(message)


def normalize_nfc(text: str) -> str:
    """Return `text` in Unicode normal form C, with U+FFFD for each surrogate."""
    return text if text.isascii() else unicodedata.normalize("NFC", replace_surrogates(text))


def normalize_phrase(text: str) -> str:
    """Return `text` in NFC, stripped, and with one space for each run of whitespace."""
    return normalize_nfc(" ".join(str.split(text)))  # Unlike the method, `str.split` raises TypeError for a non-string.


def replace_surrogates(text: str) -> str:
    """Replace each surrogate, such as half of a truncated emoji, by U+FFFD. Character offsets stay valid."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


@lru_cache(maxsize=1024)
def normalize_column_name(name: str) -> str:
    """Return `name` case-folded and alphanumeric, so that `Key Phrases` and `key_phrases` equal `keyphrases`."""
    return "".join(filter(str.isalnum, normalize_nfc(name).casefold()))


def check_unique_column_names(names: Iterable[str], used_names: Container[str], location: str) -> None:
    """Raise InputError if two of `names` normalize to the same one of `used_names`."""
    for name, count in Counter(map(normalize_column_name, names)).items():
        if count > 1 and name in used_names:
            raise InputError(f"{location}: two columns are named '{name}'")

"""Plain text: the text files of a directory, with optional keyphrase files, or the lines of one file."""

from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from kpray.corpora.formats.streams import Row, Stream, list_data_files

_TEXT_SUFFIXES = (".txt", ".text", ".md")
_KEYPHRASE_SUFFIX = ".key"


def is_text_directory(path: Path, explicit_format: str | None) -> bool:
    """Return whether `path` is a directory of text files. One that contains an `.ann` file is a brat corpus."""
    if explicit_format or not path.is_dir():
        return False
    names = list_data_files(path, (*_TEXT_SUFFIXES, ".ann"))
    return bool(names) and not any(name.lower().endswith(".ann") for name in names)


def list_files(directory: Path) -> list[Path]:
    """Return every file that `read_rows` reads."""
    return [directory / name for pair in _pair_files(directory).items() for name in pair if name]


def read_rows(directory: Path, members: str | None) -> Iterator[Row]:
    """Yield a row for each text file whose relative path matches the glob pattern `members`.

    `NAME.key` lists the phrases of `NAME.txt`, separated by line breaks or semicolons. If only some texts have one,
    the others have null labels.
    """
    pairs = _pair_files(directory)
    is_labelled = any(pairs.values())
    for name, key_name in pairs.items():
        if fnmatch(name, members or "*"):
            labels = {"keyphrases": _read_phrases(directory / key_name) if key_name else None}
            fields = {"id": name, "text": Stream(directory / name).read_text()}
            yield Row(str(directory / name), {**fields, **labels} if is_labelled else fields)


def read_line_rows(stream: Stream) -> Iterator[Row]:
    """Yield an unlabelled row for each non-blank line, with the line number as its ID."""
    for line_number, line in enumerate(stream.read_lines(), 1):
        if not line.isspace():
            yield Row(f"{stream}, line {line_number}", {"id": line_number, "text": line.removesuffix("\n")})


def _pair_files(directory: Path) -> dict[str, str | None]:
    """Map each text file's relative path to that of its keyphrase file, or to None.

    That file is beside the text, or has its name in a directory without texts, as `keys/7.key` for `docs/7.txt`.
    """
    names = list_data_files(directory, (*_TEXT_SUFFIXES, _KEYPHRASE_SUFFIX))
    texts = [PurePosixPath(name) for name in names if name.lower().endswith(_TEXT_SUFFIXES)]
    keys = [PurePosixPath(name) for name in names if name.lower().endswith(_KEYPHRASE_SUFFIX)]
    text_directories = {path.parent for path in texts}
    adjacent = {(path.parent, path.stem): str(path) for path in keys}
    siblings = {(path.parent.parent, path.stem): str(path) for path in keys if path.parent not in text_directories}
    return {
        str(path): adjacent.get((path.parent, path.stem)) or siblings.get((path.parent.parent, path.stem))
        for path in texts
    }


def _read_phrases(path: Path) -> list[str]:
    return [phrase for line in Stream(path).read_text().splitlines() for phrase in line.split(";")]

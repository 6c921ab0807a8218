"""Parallel files: a line of `NAME_src` is `title <eos> body`, and the same line of `NAME_trg` lists its phrases."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from kpray.corpora.formats.streams import Row, Stream, list_streams
from kpray.errors import InputError

_SIDE_MARKER = re.compile(r"(?<=[_.-])(src|trg)(?=(?i:(\.txt)?(\.gz|\.zip)?)$)")


def is_parallel(path: Path, explicit_format: str | None) -> bool:
    """Return whether `explicit_format`, or without one the file name, indicates parallel files."""
    return explicit_format == "parallel" if explicit_format else bool(_SIDE_MARKER.search(path.name))


def get_file_pair(path: Path) -> tuple[Path, Path]:
    """Return the paths of the text file and the phrase file. `path` may be either."""
    if not _SIDE_MARKER.search(path.name):
        raise InputError(f"{path}: parallel files must be named like train_src.txt and train_trg.txt")
    return path.with_name(_SIDE_MARKER.sub("src", path.name)), path.with_name(_SIDE_MARKER.sub("trg", path.name))


def read_rows(stream: Stream, separator: str) -> Iterator[Row]:
    """Yield a row for each non-blank line of text. `stream` is either file, and `separator` splits the phrases."""
    source, target = (list_streams(path)[0] for path in get_file_pair(stream.path))
    for line_number, (text, phrases) in enumerate(zip_longest(source.read_lines(), target.read_lines()), 1):
        if text and text.strip():
            location = f"{source}, line {line_number}"
            if phrases is None:
                raise InputError(f"{location}: {target.path.name} ends before this line")
            text = "\n".join(part.strip() for part in text.split("<eos>"))
            yield Row(location, {"text": text, "keyphrases": phrases.replace("<peos>", separator).split(separator)})
        elif phrases and phrases.strip():
            raise InputError(f"{target}, line {line_number}: {source.path.name} has no text on this line")

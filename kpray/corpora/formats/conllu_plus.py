"""CoNLL-U Plus, whose first line names the columns: https://universaldependencies.org/ext-format.html."""

import re
from collections.abc import Sequence
from itertools import islice

from kpray.corpora.formats.streams import Stream
from kpray.errors import InputError

STANDARD_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)")
_NUMBERED_COLUMNS = ("PARSEME:MWE", "PARSEME:NE")


def read_column_names(stream: Stream) -> list[str]:
    """Return the names that the file declares, or an empty list if it is not CoNLL-U Plus."""
    matches = (_DECLARATION.match(line.strip()) for line in islice(stream.read_lines(), 10))
    return next((match[1].split() for match in matches if match), [])


def convert_column(name: str, cells: Sequence[str], location: str) -> Sequence[str]:
    """Return one sentence's `cells` of the column `name`, with O for the empty values of a project's own column."""
    if name in STANDARD_COLUMNS:
        return cells
    if name in _NUMBERED_COLUMNS:
        return _convert_numbered_spans(cells, location)
    return ["O" if cell in ("_", "*") else cell for cell in cells]


def _convert_numbered_spans(cells: Sequence[str], location: str) -> list[str]:
    """Convert PARSEME's `1:VID`, `1` and `*` to BIO. Each contiguous part of an expression is a span.

    A word of several expressions belongs to the first. Raise InputError for `_`, which means not annotated.
    """
    if "_" in cells:
        raise InputError(f"{location}: the sentence has `_` for its expressions, so it is not annotated; remove it")
    codes = [[code.partition(":") for code in cell.split(";")] for cell in cells]
    types = {number: span_type for word_codes in codes for number, _, span_type in word_codes if span_type}
    numbers = [word_codes[0][0] for word_codes in codes]
    return [
        "O" if number == "*" else f"{'I' if number == previous else 'B'}-{types.get(number, 'KEY')}"
        for previous, number in zip(["*", *numbers], numbers, strict=False)
    ]

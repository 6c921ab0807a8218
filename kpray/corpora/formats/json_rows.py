"""JSON Lines, or one JSON array of objects. Both are streamed, even if the whole array is on one line."""

import json
import re
from collections.abc import Iterator
from itertools import count

from kpray.corpora.formats.streams import MAX_DOCUMENT_CHARACTERS, Row, Stream, make_length_error
from kpray.errors import InputError

_WHITESPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()
_MIN_LOOKAHEAD = MAX_DOCUMENT_CHARACTERS + 100  # An item that the buffer truncates is therefore over the limit.


def read_json_rows(stream: Stream) -> Iterator[Row]:
    """Yield a row for each JSON object or spaCy pair in `stream`, and raise InputError for any other value."""
    read_values = _read_array_items if stream.read_first_line().startswith("[") else _read_json_lines
    for location, item in read_values(stream):
        if not isinstance(value := convert_spacy_pair(item), dict):
            raise InputError(f"{location}: expected a JSON object, found {json.dumps(value)[:40]}")
        yield Row(location, value)


def convert_spacy_pair(value: object) -> object:
    """Return the fields of spaCy's `[text, {"entities": spans}]`, and any other `value` unchanged."""
    match value:
        case [str(text), dict(annotations)]:
            return {"text": text, **annotations}
    return value


def _read_json_lines(stream: Stream) -> Iterator[tuple[str, object]]:
    """Yield the location and the value of each non-blank line."""
    name = str(stream)
    for line_number, line in enumerate(stream.read_lines(), 1):
        if line := line.removeprefix("\ufeff").rstrip():  # Concatenated files have a byte-order mark each.
            location = f"{name}, line {line_number}"
            try:
                value = json.loads(line)
            except json.JSONDecodeError as error:
                raise _make_syntax_error(location, error.msg, f" at column {error.colno}") from None
            except (ValueError, RecursionError) as error:
                raise _make_syntax_error(location, error) from None
            yield location, value


class _LookaheadBuffer:
    """A position in a file, with enough of the following text to contain one array item."""

    def __init__(self, stream: Stream) -> None:
        self._name, self._chunks, self._is_exhausted = str(stream), stream.read_chunks(), False
        self.text, self.position, self._line_number = "", 0, 1

    @property
    def location(self) -> str:
        return f"{self._name}, line {self._line_number}"

    def advance_to(self, position: int) -> None:
        self._line_number += self.text.count("\n", self.position, position)
        self.position = position

    def peek_character(self) -> str:
        """Skip whitespace and return the next character, or "" at the end of the file."""
        while True:
            if whitespace := _WHITESPACE.match(self.text, self.position):
                self.advance_to(whitespace.end())
            if self._is_exhausted or len(self.text) - self.position > _MIN_LOOKAHEAD:
                return self.text[self.position : self.position + 1]
            self._refill_text()

    def consume_character(self, character: str) -> bool:
        """Advance past `character` if it is next, and return whether it was."""
        is_next = self.peek_character() == character
        self.position += is_next
        return is_next

    def _refill_text(self) -> None:
        chunks = [self.text[self.position :]]
        length = len(chunks[0])
        while length < 2 * _MIN_LOOKAHEAD and not self._is_exhausted:
            chunks.append(next(self._chunks, ""))
            length, self._is_exhausted = length + len(chunks[-1]), not chunks[-1]
        self.text, self.position = "".join(chunks), 0


def _read_array_items(stream: Stream) -> Iterator[tuple[str, object]]:
    """Yield the location and the value of each item of the file's array."""
    buffer = _LookaheadBuffer(stream)
    buffer.consume_character("[")
    for item_number in count(1):
        if buffer.consume_character("]"):
            break
        if item_number > 1 and not buffer.consume_character(","):
            raise _make_syntax_error(buffer.location, f"no , or ] after item {item_number - 1}")
        buffer.peek_character()
        yield _decode_item(buffer, item_number)
    if buffer.peek_character():
        raise _make_syntax_error(buffer.location, "extra data after the array")


def _decode_item(buffer: _LookaheadBuffer, item_number: int) -> tuple[str, object]:
    start, location = buffer.position, f"{buffer.location}, item {item_number}"
    try:
        value, end = _DECODER.raw_decode(buffer.text, start)
    except json.JSONDecodeError as error:
        end = len(buffer.text) if error.msg.startswith("Unterminated") else error.pos
        if end - start <= MAX_DOCUMENT_CHARACTERS:  # Otherwise the buffer truncated the item.
            buffer.advance_to(error.pos)
            raise _make_syntax_error(f"{buffer.location}, item {item_number}", error.msg) from None
    except (ValueError, RecursionError) as error:
        raise _make_syntax_error(location, error) from None
    if end - start > MAX_DOCUMENT_CHARACTERS:
        raise make_length_error(location, "item")
    buffer.advance_to(end)
    return location, value


def _make_syntax_error(location: str, cause: object, column: str = "") -> InputError:
    expectation = "expected one object per line, or one array of objects"
    return InputError(f"{location}: invalid JSON{column} ({cause}); {expectation}")

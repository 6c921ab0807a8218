"""Converting a cell of any format to text, to a list or to phrases, and escaping cells for spreadsheets.

The functions raise ValueError for a malformed cell. `kpray.corpora.records` adds the file and line.
"""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from kpray.corpora.formats.streams import normalize_column_name, normalize_nfc, normalize_phrase
from kpray.corpora.words import split_words

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_FORMULA_ERRORS = ("#NAME?", "#VALUE!", "#REF!", "#ERROR!")
_NO_KEYPHRASE_MARKERS = frozenset({"-", "–", "—", "none", "n/a"})
_PRINTED_NULLS = frozenset({"null", "nan", "na", "<na>", "#n/a", "\\n"})  # From databases, R, pandas and spreadsheets.
_STRING_LITERAL = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
_PRINTED_LIST = re.compile(rf"\[\s*(?:(?:{_STRING_LITERAL})[\s,]*)*\]")  # pandas writes lists and arrays in this form.
_NESTED_OR_NON_LIST_LITERAL = re.compile(r"""\[\s*[\[({]\s*['"\d]|[({]['"]""")
_SCORE = re.compile(r"0\.\d+")


def get_cell(fields: dict[str, Any], name: str | None) -> Any:
    """Return the cell of column `name`, which each JSON row may spell differently, or None if there is none."""
    if name in fields:
        return fields[name]
    key = normalize_column_name(name or "")
    return next((cell for other, cell in fields.items() if normalize_column_name(other) == key), None) if name else None


def is_null(cell: object) -> bool:
    """Return whether `cell` is None or NaN, which is how pandas writes null."""
    return cell is None or cell != cell


def is_blank_or_printed_null(cell: str, text: str = "") -> bool:
    """Return whether a CSV `cell` is unlabelled. A value such as `NULL` is a keyphrase if `text` contains that word."""
    word = cell.strip().lower()
    return not word or (word in _PRINTED_NULLS and word not in split_words(text.lower()))


def is_no_keyphrase_marker(value: str) -> bool:
    """Return whether `value`, such as `-`, states that its document has no keyphrase."""
    return value.lower() in _NO_KEYPHRASE_MARKERS


def escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_PREFIXES) else cell


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    return cell[1:] if cell[:1] == "'" and cell.startswith(_FORMULA_PREFIXES, 1) else cell


def check_not_evaluated(phrase: str, text: str) -> None:
    """Raise ValueError if `phrase` is a spreadsheet's formula error, such as `#NAME?`, that `text` lacks."""
    if phrase in _FORMULA_ERRORS and phrase not in text:
        raise ValueError(f"the spreadsheet took the cell for a formula ({phrase}); start it with '")


def remove_full_stop(phrase: str, text: str) -> str:
    """Return the last `phrase` of a cell without its full stop, if `text` contains it only in that form."""
    stem, folded_text = phrase.removesuffix("."), text.lower()
    return stem if stem and stem.lower() in folded_text and phrase.lower() not in folded_text else phrase


def convert_to_text(cell: object) -> str:
    """Return `cell` as NFC text. A list is joined with spaces, and null is empty."""
    if isinstance(cell, str):
        return normalize_nfc(cell)
    if isinstance(cell, list | tuple):
        return " ".join(convert_to_texts(list(cell)))
    if isinstance(cell, dict | bytes):
        raise ValueError(f"expected text or a list, found {str(cell)[:40]}")
    return "" if is_null(cell) else str(cell)


def convert_to_texts(cells: list[Any]) -> list[str]:
    """Return each of `cells` as NFC text. Most lists need no conversion, which one check of the joined text shows."""
    try:
        joined = " ".join(cells)
    except TypeError:
        return list(map(convert_to_text, cells))
    return cells if normalize_nfc(joined) == joined else list(map(normalize_nfc, cells))


def parse_list(cell: object) -> list[Any] | None:
    """Return the items of a list, or of a string that JSON, Python or NumPy printed from one; otherwise None."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else None
    text = cell.strip()
    if not text.startswith(("[", "(", "{")):
        return None
    if text[0] == "[":
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        if _PRINTED_LIST.fullmatch(text):
            with suppress(SyntaxError):
                return [ast.literal_eval(item) for item in re.findall(_STRING_LITERAL, text)]
    if _NESTED_OR_NON_LIST_LITERAL.match(text):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            value = ast.literal_eval(text)
            if isinstance(value, list | tuple | set):
                return sorted(value) if isinstance(value, set) else list(value)
        if text[-1] in "]}":
            raise ValueError(f"expected a JSON or Python list, found {text[:40]}")
    return None


def parse_tokens(cell: object) -> list[Any]:
    """Return the items of a list, or else the whitespace-separated parts of `cell`."""
    items = parse_list(cell)
    return convert_to_text(cell).split() if items is None else items


def convert_to_phrases(items: list[Any]) -> list[str]:
    """Return the non-empty phrases of `items`, each a string, a list of tokens, or a pair of phrase and score."""
    try:
        return list(filter(None, map(normalize_phrase, items)))
    except TypeError:  # An item is not a string.
        return convert_to_phrases(convert_to_texts(list(map(_drop_score, items))))


def _drop_score(item: object) -> object:
    """Return the phrase of a pair of phrase and score, and any other valid `item` unchanged."""
    match item:
        case [str(phrase), int() | float() | None] | [int() | float(), str(phrase)]:
            return phrase
        case [str(phrase), str(score)] if _SCORE.fullmatch(score):
            return phrase
        case [*tokens] if all(isinstance(token, str) for token in tokens):
            return tokens
        case [*_] | bool() | float() if not is_null(item):
            raise ValueError(f"the item {str(item)[:40]} is not a phrase, a list of tokens or a [phrase, score] pair")
    return item

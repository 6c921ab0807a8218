"""Splitting a string of keyphrases, and inferring its separator from which phrases occur in their texts."""

import html
import re
from collections import Counter
from collections.abc import Callable, Iterable
from html.entities import html5
from itertools import pairwise
from typing import NamedTuple

from kpray.corpora.formats.streams import warn_once
from kpray.corpora.words import mark_labels, split_words
from kpray.errors import InputError

_SEMICOLONS, _COMMAS = ";；؛", ",，、،"  # These include the Chinese, Japanese and Arabic forms.
_COMMON_SEPARATORS = f"{_SEMICOLONS}|\n{_COMMAS}"  # Their order is their precedence within one cell.
_RARE_SEPARATORS = "\t•·/_"
SEPARATOR_PATTERN = re.compile(f"[{_COMMON_SEPARATORS}]")
_COMMA = re.compile(f"[{_COMMAS}]")
_BULLET = re.compile(r"^'?[-•*] +", re.MULTILINE)
_HTML_ENTITY = re.compile(r"&(#\d{1,7};|#[xX][\da-fA-F]{1,6};|\w{2,32};)")
_COMPOUND = re.compile(r"\b\w+(?:,\w+)+", re.ASCII)  # It matches the `1,3` of `1,3-butadiene`.
_LIST_CONTINUATION = re.compile(r"(,? (and|or|&)|,) [A-Z]|,? etc")
_LIST_START = re.compile(r"\b[A-Z]\w*, $")
_UNQUOTED_LIST = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}")
_MASKS = {";": "\ud800", ",": "\ud801"}  # The masks are surrogates, which normalized text cannot contain.
_UNMASK = str.maketrans({mask: character for character, mask in _MASKS.items()})
_MAX_EVIDENCE_CELLS = 200
_MAJORITY_RATIO = 2


class Separators(NamedTuple):
    """How a file's strings of phrases are split.

    Attributes:
        primary: The separator that `kpray inspect` reports. It may have several characters.
        others: Further characters, each of which separates too.
        is_inferred: False if the user gave `separator`, in which case a comma is never reinterpreted.
    """

    primary: str = ";"
    others: str = ""
    is_inferred: bool = False


class LabelCell(NamedTuple):
    """A string of phrases. `read_text` returns its row's text, and is called only if `value` may have a separator."""

    location: str
    value: str
    read_text: Callable[[], str]


def split_phrases(cell: str, text: str, separators: Separators, is_table: bool) -> list[str]:
    """Split `cell`, which labels `text`, into unstripped phrases.

    If `is_table` (CSV or TSV), a line break always separates. So do the commas of a cell that has no other separator,
    if the cell does not occur whole in `text` and all its parts do.
    """
    primary, others, is_inferred = separators
    if primary == " ":  # Hyphens then stand between the words of a phrase.
        return [tag.replace("-", " ") for tag in cell.split()]
    cell = _mask_literals(cell, text, is_inferred)
    if is_table and "\n" in (cell := cell.replace("\r", "\n")):
        cell, others = _BULLET.sub("", cell), others + "\n"
    for separator in others:
        cell = cell.replace(separator, primary)
    phrases = cell.split(primary)
    if is_table and is_inferred and len(phrases) == 1 and len(parts := _COMMA.split(cell)) > 1:
        occurs_in_text = _make_phrase_matcher(text)
        if not occurs_in_text(cell) and all(occurs_in_text(part) for part in parts if part.strip()):
            phrases = parts
    return phrases if cell.isascii() else [phrase.translate(_UNMASK) for phrase in phrases]


def infer_separators(cells: Iterable[LabelCell], is_table: bool, may_be_space: bool) -> Separators:
    """Return the separators that `cells` support.

    Args:
        cells: The file's strings of phrases. They are consumed only until there is enough evidence.
        is_table: Whether the file is CSV or TSV, where a line break always separates and needs no evidence.
        may_be_space: Whether a space is the default separator, as in Stack Exchange's `tags`.

    Raises:
        InputError: The evidence for the most frequent candidate is inconclusive.
    """
    candidates = _COMMON_SEPARATORS + (" " if may_be_space else _RARE_SEPARATORS)
    candidate_set = set(candidates)
    examples: dict[str, LabelCell] = {}
    counterexamples: dict[str, LabelCell] = {}
    totals, supporting, contradicting = Counter[str](), Counter[str](), Counter[str]()
    cell_count = 0
    for cell in cells:
        cell_count += 1
        if candidate_set.isdisjoint(cell.value):
            continue
        text = cell.read_text()
        masked_value = _mask_literals(cell.value.strip(), text, mask_compounds=True)
        for value in masked_value.splitlines() if is_table else [masked_value]:
            if candidate := next((character for character in candidates if character in value), None):
                examples.setdefault(candidate, cell)
                totals[candidate] += 1
                rating = _rate_separator(candidate, value, text)
                supporting[candidate] += rating > 0
                if rating < 0:
                    contradicting[candidate] += 1
                    counterexamples.setdefault(candidate, cell)
                break
        if totals.total() >= _MAX_EVIDENCE_CELLS:
            break

    accepted, undecided = [], []
    for candidate in sorted(totals, key=lambda character: (-supporting[character], candidates.index(character))):
        support, contradiction = supporting[candidate], contradicting[candidate]
        is_frequent = totals[candidate] > cell_count / 4
        if candidate in _SEMICOLONS + " ":
            is_accepted = support >= contradiction
        elif candidate in _RARE_SEPARATORS:
            is_accepted = support > max(_MAJORITY_RATIO * contradiction, cell_count / 4, 1)
        elif is_accepted := support > _MAJORITY_RATIO * contradiction:
            is_accepted = is_frequent or not totals[";"] or support > supporting[";"]
        elif contradiction <= _MAJORITY_RATIO * support and (support or is_frequent):
            undecided.append(candidate)
        if is_accepted:
            accepted.append(candidate)
    if undecided and (not accepted or totals[undecided[0]] > totals[accepted[0]]):
        candidate, example = undecided[0], examples[undecided[0]]
        raise InputError(
            f"{example.location}: cannot determine whether {candidate!r} separates phrases in '{example.value[:60]}': "
            f"the texts support that in {supporting[candidate]} of {totals[candidate]} cells and contradict it in "
            f"{contradicting[candidate]}; set `separator` to {candidate!r}, or to ';' to keep such cells whole"
        )
    if not accepted:
        return Separators(" " if may_be_space and not totals else ";", is_inferred=True)
    primary, *others = accepted
    if primary in _COMMAS and (counterexample := counterexamples.get(primary)):
        cause = f"'{counterexample.value[:60]}' occurs whole in its text but is split at {primary!r} like other cells"
        warn_once(f"{counterexample.location}: {cause}; if a phrase contains {primary!r}, separate phrases with ';'")
    if primary in _SEMICOLONS:
        others = [character for character in others if character in _SEMICOLONS]
    elif not totals[";"]:
        others.append(";")
    return Separators(primary, "".join(others).replace(" ", ""), is_inferred=True)


def _rate_separator(separator: str, value: str, text: str) -> int:
    """Return 1 if `text` supports splitting `value` at `separator`, -1 if it contradicts that, and otherwise 0.

    A text contradicts a separator if it contains the whole value, like `Paris, Texas`, and otherwise supports it if it
    contains one of the parts. A semicolon is never contradicted.
    """
    if separator == "_" and value.isascii():  # In snake_case, the underscore joins the words of one phrase.
        return -1
    occurs_in_text, parts = _make_phrase_matcher(text), value.split(separator)
    if separator in _SEMICOLONS or not occurs_in_text(value):
        return int(occurs_in_text(*parts))
    # A text may quote its own list of keywords. Unlike the parts of one phrase, these also occur in the remainder.
    remainder = text.lower().replace(value.translate(_UNMASK).lower(), "\n")
    is_quoted_list = len(remainder) < len(text) and sum(map(_make_phrase_matcher(remainder), map(str.lower, parts))) > 1
    return 1 if is_quoted_list else -1


def _make_phrase_matcher(text: str) -> Callable[..., bool]:
    """Return a function that tells whether any of its arguments, which may be masked, occurs in `text`."""
    words = split_words(text)
    return lambda *phrases: bool(mark_labels(text, words, [phrase.translate(_UNMASK).strip() for phrase in phrases]))


def _mask_literals(cell: str, text: str, mask_compounds: bool) -> str:
    """Mask the semicolons and commas of `cell` that belong to a phrase.

    HTML entities are decoded, and brackets around the whole cell are removed, unless `text` contains them too.
    """
    if "&" in cell:
        cell = _HTML_ENTITY.sub(lambda match: _mask_entity(match[0], text), cell)
    if cell.endswith(("]", "}")) and _UNQUOTED_LIST.fullmatch(cell) and cell.lower() not in text.lower():
        cell = cell[1:-1]
    if mask_compounds and "," in cell and _COMPOUND.search(cell):
        compounds = set(_COMPOUND.findall(text.lower()))
        cell = _COMPOUND.sub(lambda match: _mask_compound(match[0], compounds), cell)
    return _mask_qualified_names(cell, text) if mask_compounds and ", " in cell and not cell.islower() else cell


def _mask_qualified_names(cell: str, text: str) -> str:
    """Mask the comma of each name such as `Paris, Texas` or `Acme, Inc.` in `cell`."""
    parts = cell.split(",")
    return parts[0] + "".join(
        (
            _MASKS[","]
            if _is_qualified_name(left.rpartition(";")[2].strip(), right.partition(";")[0].strip(), text)
            else ","
        )
        + right
        for left, right in pairwise(parts)
    )


def _is_qualified_name(name: str, qualifier: str, text: str) -> bool:
    """Return whether both parts are capitalized, and `text` has `qualifier` only after `name` and not in a list."""
    if not (name[:1].isupper() and qualifier[:1].isupper()):
        return False
    matches = list(re.finditer(rf"(?<!\w){re.escape(name)}, ?{re.escape(qualifier)}(?!\w)", text))
    return 0 < len(matches) == text.count(qualifier) and not any(
        _LIST_CONTINUATION.match(text, match.end())
        or _LIST_START.search(text[max(match.start() - 40, 0) : match.start()])
        for match in matches
    )


def _mask_entity(entity: str, text: str) -> str:
    if entity[1] != "#" and entity[1:] not in html5:
        return entity
    return (entity if entity in text else html.unescape(entity)).replace(";", _MASKS[";"])


def _mask_compound(value: str, compounds: set[str]) -> str:
    """Mask the commas of `value` that are inside one of `compounds`, such as the second of `rubber,1,3`."""
    if value.lower() in compounds:
        return value.replace(",", _MASKS[","])
    parts = value.split(",")
    return parts[0] + "".join(
        (_MASKS[","] if f"{left},{right}".lower() in compounds else ",") + right for left, right in pairwise(parts)
    )

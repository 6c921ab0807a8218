"""Character spans: parsing them, checking their offsets against the text, and converting them to word spans."""

import re
import sys
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import regex

from kpray.corpora.cells import convert_to_text
from kpray.corpora.document import Span
from kpray.corpora.formats.streams import normalize_nfc, normalize_phrase, replace_surrogates
from kpray.corpora.words import find_word_offsets, mark_labels, normalize_word, split_words

SUGGESTION_SUFFIX = " (suggested)"  # doccano has no predictions, so `pick` appends this to the types that it suggests.
_OFFSET_KEYS = (("start", "end"), ("start_offset", "end_offset"), ("start_char", "end_char"), ("begin", "end"))
_TYPE_KEYS = ("label", "labels", "type", "entity_group", "entity_type", "entity", "tag")
_ASTRAL_CHARACTER = re.compile("[\U00010000-\U0010ffff]")  # Each takes two UTF-16 code units.
_DISAGREEMENT_ADVICE = "read only one of the two columns by naming it with `spans` or `keyphrases`"


class CharacterSpan(NamedTuple):
    """The characters `[start, end)`. `quote` is the span's text, if the file gives it."""

    start: int
    end: int
    type: str = "KEY"
    quote: str | None = None


class AnnotatedText(NamedTuple):
    """Spans with the variant of the text that their offsets index."""

    text: str
    spans: list[CharacterSpan]

    def get_phrases(self) -> list[str]:
        """Return the normalized text of each span."""
        return [normalize_phrase(self.text[span.start : span.end]) for span in self.spans]


def is_character_span(item: object) -> bool:
    """Return whether `item` has a start and an end offset in a form that `parse_character_span` accepts."""
    return _get_offsets(item) is not None


def parse_character_span(item: Any) -> CharacterSpan:
    """Parse `[start, end]`, `[start, end, type]`, or an object with offsets and optionally a type and its `text`."""
    offsets = _get_offsets(item)
    if offsets is None:
        raise ValueError(f"expected a span with start, end and type, found {str(item)[:60]}")
    if isinstance(item, dict):
        types, quote = [item[key] for key in _TYPE_KEYS if item.get(key) is not None], item.get("text")
    else:
        types, quote = item[2:], None
    if types and isinstance(types[0], list) and len(types[0]) > 1:
        raise ValueError(f"the span {list(offsets)} must have one type, got {types[0]}")
    span_type = convert_to_text(types[0] if types else None).strip() or "KEY"
    return CharacterSpan(*offsets, span_type, None if quote is None else convert_to_text(quote))


def align_spans(
    text: str, spans: list[CharacterSpan], phrases: Sequence[str] | None, allow_partial_words: bool, is_doccano: bool
) -> AnnotatedText:
    """Return `text` and `spans` under the first offset convention that the text confirms.

    Args:
        text: The text as the file has it.
        spans: The spans with the file's offsets.
        phrases: The row's keyphrases if it lists them too, else None. Like a span's quote, they confirm offsets.
        allow_partial_words: Whether an unconfirmed span may start or end inside a word.
        is_doccano: Whether to try UTF-16 code units and graphemes before code points. Since doccano's users select
            single characters, a span may then be inside a word if all conventions count the text alike.

    Raises:
        ValueError: No convention fits, or `spans` and `phrases` disagree.
    """
    original = AnnotatedText(replace_surrogates(text), spans)
    phrase_keys = None if phrases is None else set(map(_make_phrase_key, phrases))
    for candidate in _iterate_conventions(original, is_doccano):
        if not _find_mismatch(candidate, phrase_keys, allow_partial_words) and not _has_padded_span(candidate):
            break
    else:
        # Padding is accepted last, since annotators often select a space beside a word.
        candidate = next(_iterate_conventions(original, is_doccano))
        allow_partial_words |= is_doccano and "\r" not in text and not _ASTRAL_CHARACTER.search(text)
        if mismatch := _find_mismatch(candidate, phrase_keys, allow_partial_words):
            raise ValueError(mismatch)
    if phrases:
        _check_phrases_have_spans(candidate, phrases)
    return candidate


def split_at_spans(text: str, spans: Sequence[Sequence[Any]]) -> tuple[list[str], tuple[Span, ...]]:
    """Return the words of `text` and the `(start, end, type)` character `spans` as word spans, which may nest.

    A word is split where a span starts or ends inside it. A span that covers no word is omitted.
    """
    boundaries = sorted({offset for span in spans for offset in span[:2]})
    offsets = [
        part
        for start, end in find_word_offsets(text)
        for part in pairwise([start, *boundaries[bisect_right(boundaries, start) : bisect_left(boundaries, end)], end])
    ]
    starts = [start for start, _ in offsets]
    word_spans = (Span(bisect_left(starts, span[0]), bisect_left(starts, span[1]), span[2]) for span in spans)
    words = [sys.intern(normalize_nfc("".join(split_words(text[start:end])))) for start, end in offsets]
    return words, tuple(span for span in word_spans if span.start < span.end)


def iterate_text_variants(text: str) -> Iterator[str]:
    """Yield `text` as tools may have counted it: in either Unicode form, with either line end, and without a BOM."""
    for normalized_text in (text, normalize_nfc(text), unicodedata.normalize("NFD", text)):
        unix_text = normalized_text.replace("\r\n", "\n")
        for variant in (normalized_text, unix_text, unix_text.replace("\n", "\r\n")):
            yield from (variant, variant.removeprefix("\ufeff"))


def make_utf16_index(text: str) -> Callable[[int], int]:
    """Return a function from an offset in UTF-16 code units, as Java and JavaScript count, to an index of `text`."""
    pair_offsets = [match.start() + count for count, match in enumerate(_ASTRAL_CHARACTER.finditer(text))]
    return lambda offset: offset - bisect_left(pair_offsets, offset)


def _get_offsets(item: object) -> tuple[int, int] | None:
    if isinstance(item, dict):
        item = next(([item[start], item[end]] for start, end in _OFFSET_KEYS if start in item and end in item), None)
    match item:
        case [int(start) | float(start), int(end) | float(end)] | [int(start), int(end), str()]:
            return (int(start), int(end)) if start % 1 == end % 1 == 0 else None
        case [str(start), str(end)] | [str(start), str(end), str()] if start.isdecimal() and end.isdecimal():
            return int(start), int(end)
    return None


def _iterate_conventions(original: AnnotatedText, is_doccano: bool) -> Iterator[AnnotatedText]:
    """Yield `original`, then each variant of its text with offsets in code points and in UTF-16 code units.

    doccano's two conventions come first if `is_doccano`. Inclusive ends come last, if quotes can confirm them.
    """
    text, spans = original
    if is_doccano:
        starts = [*(match.start() for match in regex.finditer(r"\X", text)), len(text)]  # Those of the graphemes.
        utf16 = _map_offsets(original, make_utf16_index(text))
        if set(starts).issuperset(offset for span in utf16.spans for offset in span[:2]):
            yield utf16
        if all(0 <= span.start < span.end < len(starts) for span in spans):
            yield _map_offsets(original, starts.__getitem__)
    yield original
    for variant in dict.fromkeys([*iterate_text_variants(text), *iterate_text_variants(text.strip())]):
        yield AnnotatedText(variant, spans)
        yield _map_offsets(AnnotatedText(variant, spans), make_utf16_index(variant))
    if all(span.quote is not None for span in spans):
        yield AnnotatedText(text, [span._replace(end=span.end + 1) for span in spans])


def _map_offsets(annotated: AnnotatedText, get_index: Callable[[int], int]) -> AnnotatedText:
    spans = [span._replace(start=get_index(span.start), end=get_index(span.end)) for span in annotated.spans]
    return AnnotatedText(annotated.text, spans)


def _find_mismatch(annotated: AnnotatedText, phrase_keys: set[str] | None, allow_partial_words: bool) -> str | None:
    """Return the error message for the first span that the text or `phrase_keys` contradict, or None."""
    text = annotated.text
    offsets = find_word_offsets(text) if annotated.spans and phrase_keys is None else []
    for start, end, _, quote in annotated.spans:
        subject, key = f"the span [{start}, {end})", _make_phrase_key(text[start:end])
        if not 0 <= start < end <= len(text):
            return f"{subject} is empty or outside the text of {len(text)} characters"
        if not key:
            return f"{subject} covers no word"
        subject += f" is '{text[start:end][:60]}'"
        # Label Studio quotes a line break as a backslash and an n.
        if quote is not None and key not in map(_make_phrase_key, (quote, quote.replace("\\n", " "))):
            return f"{subject}, but its `text` is '{quote[:60]}'; was the text edited after it was annotated?"
        if phrase_keys is not None and key not in phrase_keys:
            return f"{subject}, which is not among the row's keyphrases; {_DISAGREEMENT_ADVICE}"
        is_confirmed = allow_partial_words or quote is not None or phrase_keys is not None
        if not is_confirmed and (_is_inside_word(offsets, start) or _is_inside_word(offsets, end)):
            advice = "offsets count characters from 0 and exclude the end; to allow this, set `partial_words` to true"
            return f"{subject}, which starts or ends inside a word; {advice}"
    return None


def _check_phrases_have_spans(annotated: AnnotatedText, phrases: Sequence[str]) -> None:
    """Raise ValueError if one of `phrases` has no span although it occurs outside every span."""
    span_keys = set(map(_make_phrase_key, annotated.get_phrases()))
    if unmatched_phrases := [phrase for phrase in phrases if _make_phrase_key(phrase) not in span_keys]:
        words, offsets = split_words(annotated.text), find_word_offsets(annotated.text)
        covered_offsets = {offset for span in annotated.spans for offset in range(span.start, span.end)}
        for start, end, _ in mark_labels(annotated.text, words, unmatched_phrases):
            if covered_offsets.isdisjoint(range(offsets[start][0], offsets[end - 1][1])):
                raise ValueError(f"the keyphrase '{' '.join(words[start:end])}' has no span; {_DISAGREEMENT_ADVICE}")


def _has_padded_span(annotated: AnnotatedText) -> bool:
    return any(annotated.text[index].isspace() for span in annotated.spans for index in (span.start, span.end - 1))


def _is_inside_word(word_offsets: list[tuple[int, int]], offset: int) -> bool:
    index = bisect_left(word_offsets, (offset, 0))
    return index > 0 and offset < word_offsets[index - 1][1]


def _make_phrase_key(phrase: str) -> str:
    """Return a key that is equal for phrases that differ only in case, spacing or Unicode form."""
    return "".join(map(normalize_word, split_words(phrase)))

"""Word splitting, text normalization, and matching phrases against words.

`mark_phrases` is part of the plug-in API.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise

import regex

from kpray.corpora.document import Document, Span
from kpray.corpora.false_matches import FalseMatchFilter

_UNSPACED_SCRIPTS = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    r"\p{Javanese}\p{Balinese}\p{Tai_Le}\p{New_Tai_Lue}\p{Tai_Tham}"
    "ーｰﾞﾟ〆〱-〵〼"  # These Japanese letters have the Unicode script Common.
)
# The soft hyphen, word joiners and direction marks.
_INVISIBLE = "\u00ad\u061c\u180e\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u206f"
_HANGUL = "가-힣\u1100-\u11ff"
_LETTER = rf"[\w--[{_UNSPACED_SCRIPTS}{_HANGUL}]]"
_SYLLABLE = "(?:[가-힣]|[\u1100-\u115f][\u1160-\u11ff]++)"  # It matches both NFC and NFD.
_PARTICLES = "에서|에게|께서|한테|으로|부터|까지|보다|처럼|입니다|은|는|이|가|을|를|의|에|로|와|과|도|만|들"
_PARTICLE = f"(?:{_PARTICLES}|{unicodedata.normalize('NFD', _PARTICLES)})"
_BEFORE_PARTICLES = rf"(?={_PARTICLE}{{0,4}}(?![{_HANGUL}]))"
_WORD = regex.compile(
    rf"{_LETTER}+(?:[{_INVISIBLE}]+{_LETTER}+)*"
    rf"|[^\s\u200b\ufeff{_INVISIBLE}{_HANGUL}][\p{{M}}ﾞﾟ]*"
    rf"|(?=[{_HANGUL}])(?:(?:(?<=[{_HANGUL}]){_PARTICLE}|{_SYLLABLE}{{2,}}?){_BEFORE_PARTICLES}|[{_HANGUL}]+)",
    regex.V1,
)
_ASCII_WORD = re.compile(r"\w+|\S", re.ASCII)  # On ASCII text, it equals `_WORD` and is faster.
_INVISIBLE_CHARACTER = re.compile(f"[{_INVISIBLE}]")
_ZERO_WIDTH_SPACE = re.compile("[\u200b\ufeff]+")

# Joiners, variation selectors, Hebrew and Arabic vowel marks, the tatweel, and the dot that folding leaves of İ.
_OPTIONAL_CHARACTER = re.compile(
    f"[{_INVISIBLE}\u200c\u200d\u034f\ufe00-\ufe0f\U000e0100-\U000e01ef"
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u0652\u0670]|(?<=i)\u0307"
)
_EQUIVALENT_CHARACTERS = str.maketrans("\u2010\u2012\u2013\u2212\u02bc\u0131\u064a\u0643", "----'i\u06cc\u06a9")

type _Words = tuple[str, ...]


def split_words(text: str) -> tuple[str, ...]:
    """Return runs of letters and digits, single punctuation marks, and single characters of scripts without spaces.

    Korean particles are separate words. Soft hyphens and direction marks are removed and never end a word.
    """
    if text.isascii():
        return tuple(_ASCII_WORD.findall(text))
    words = _WORD.findall(text)
    return tuple([_INVISIBLE_CHARACTER.sub("", word) for word in words] if _INVISIBLE_CHARACTER.search(text) else words)


def find_word_offsets(text: str) -> list[tuple[int, int]]:
    """Return the start and end character offsets of each word of `split_words(text)`."""
    return [match.span() for match in (_ASCII_WORD if text.isascii() else _WORD).finditer(text)]


def casefold_text(text: str) -> str:
    """Return `text` case-folded, in NFC, and with typographic apostrophes replaced by ASCII ones."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold()).replace("’", "'")


def normalize_word(word: str) -> str:
    """Return `word` case-folded, with character width, dashes and the Turkish i unified and optional marks removed."""
    return word.lower() if word.isascii() else _normalize_unicode(word)


@lru_cache(maxsize=2**16)
def _normalize_unicode(word: str) -> str:
    folded = casefold_text(unicodedata.normalize("NFKC", word))
    return _OPTIONAL_CHARACTER.sub("", folded).translate(_EQUIVALENT_CHARACTERS) or folded


def mark_phrases(words: Sequence[str], phrases: Iterable[Sequence[str]]) -> tuple[Span, ...]:
    """Find every case-insensitive, whole-word occurrence of `phrases`.

    Args:
        words: The words of a document, such as `Document.words`.
        phrases: The phrases to find, each as a sequence of words.

    Returns:
        Untyped spans in text order. Of two overlapping occurrences, the longer is kept, and then the earlier.
    """
    folded_phrases = {tuple(map(casefold_text, phrase)) for phrase in phrases}
    return select_longest_spans(_find_occurrences(tuple(map(casefold_text, words)), folded_phrases))


def mark_labels(text: str, words: Sequence[str], phrases: Collection[str]) -> tuple[Span, ...]:
    """Return the spans of a labeller's `phrases` in `words`, which are `split_words(text)`.

    Unlike `mark_phrases`, this accepts the spellings that `normalize_word` unifies, and rejects false matches
    such as `C` in `C++` and `it` for `IT`.
    """
    return select_longest_spans(span for span, _ in _find_labels(text, words, phrases))


def find_absent_phrases(document: Document) -> list[str]:
    """Return the phrases that have no span, and that `mark_labels` does not find inside a longer one either."""
    marked = {" ".join(document.words[start:end]).lower() for start, end, _ in document.spans}
    unmarked = [phrase for phrase in document.phrases if phrase.lower() not in marked]
    if not unmarked:
        return []
    words = tuple(chain.from_iterable(map(_split_token, document.words)))
    present = {phrase for _, phrase in _find_labels(document.text, words, document.phrases)}
    return [phrase for phrase in unmarked if phrase not in present]


def _find_labels(text: str, words: Sequence[str], phrases: Collection[str]) -> Iterator[tuple[Span, str]]:
    """Yield each occurrence of `phrases`, overlapping ones too, with its phrase."""
    if not phrases:
        return
    spellings: dict[_Words, list[str]] = {}
    for phrase in phrases:
        for spelling in {phrase, _ZERO_WIDTH_SPACE.sub("", phrase)}:
            spellings.setdefault(tuple(map(normalize_word, split_words(spelling))), []).append(phrase)
    keys = tuple(map(str.lower if text.isascii() else normalize_word, words))
    matches = [(span, keys[span.start : span.end]) for span in _find_occurrences(keys, spellings)]
    if "\u200b" in text or "\ufeff" in text:
        matches += _match_joined_words(text, keys, spellings)
    false_matches = FalseMatchFilter(text, words, phrases, find_word_offsets)
    for span, key in matches:
        for phrase in spellings[key]:
            if not false_matches.is_false_match(span, phrase):
                yield span, phrase


def _match_joined_words(text: str, keys: _Words, phrases: Collection[_Words]) -> Iterator[tuple[Span, _Words]]:
    """Yield occurrences with zero-width spaces read as line-break hints inside words, instead of as separators."""
    offsets = find_word_offsets(text)
    if not keys or len(offsets) != len(keys):
        return
    boundaries = [
        index
        for index, ((_, gap_start), (gap_end, _)) in enumerate(pairwise(offsets), 1)
        if not _ZERO_WIDTH_SPACE.fullmatch(text, gap_start, gap_end)
        or len(split_words(keys[index - 1] + keys[index])) > 1
    ]
    boundaries = [0, *boundaries, len(keys)]
    joined = tuple("".join(keys[start:end]) for start, end in pairwise(boundaries))
    for start, end, _ in _find_occurrences(joined, phrases):
        yield Span(boundaries[start], boundaries[end]), joined[start:end]


def _find_occurrences(words: _Words, phrases: Collection[_Words]) -> Iterator[Span]:
    """Yield every occurrence of `phrases`, in one pass over `words` regardless of the number of phrases."""
    lengths_by_first_word: dict[str, set[int]] = {}
    for phrase in filter(None, phrases):
        lengths_by_first_word.setdefault(phrase[0], set()).add(len(phrase))
    for start, word in enumerate(words):
        if word in lengths_by_first_word:
            for length in lengths_by_first_word[word]:
                if start + length <= len(words) and words[start : start + length] in phrases:
                    yield Span(start, start + length)


def select_longest_spans(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Return non-overlapping `spans` in text order, preferring longer spans and then earlier ones."""
    return remove_overlapping_spans(sorted(spans, key=lambda span: (span.start - span.end, span.start)))


def remove_overlapping_spans(ranked_spans: Iterable[Span]) -> tuple[Span, ...]:
    """Return non-overlapping spans in text order, preferring those that come first in `ranked_spans`."""
    spans = list(ranked_spans)
    indices = select_disjoint_ranges([span.start for span in spans], [span.end for span in spans])
    return tuple(sorted(spans[index] for index in indices))


def select_disjoint_ranges(starts: Sequence[int], ends: Sequence[int]) -> list[int]:
    """Return the ascending indices of the non-empty ranges that overlap no earlier selected range."""
    is_covered, selected = bytearray(max(ends, default=0)), []
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if not is_covered[start] and is_covered.find(1, start, end) < 0:
            is_covered[start:end] = b"\1" * (end - start)
            selected.append(index)
    return selected


_split_token = lru_cache(maxsize=2**17)(split_words)


@lru_cache(maxsize=2**17)
def normalize_token(token: str) -> str:
    """Return the case-folded words of `token`, which can come from any tokenizer, joined by spaces."""
    return " ".join(split_words(casefold_text(token)))


@lru_cache(maxsize=2**17)
def normalize_characters(text: str) -> str:
    """Return the normalized words of `text` without spaces, which is the same under every tokenization."""
    return "".join(map(normalize_word, split_words(text)))


def find_respelled_phrases(document: Document) -> dict[tuple[str, ...], str]:
    """Map the words of each span that spells a gold phrase differently, such as in another width, to that phrase."""
    if document.text.isascii() and all(map(str.isascii, document.phrases)):
        return {}
    phrases = {normalize_characters(phrase): phrase for phrase in document.phrases}
    spellings = {normalize_token(phrase) for phrase in document.phrases}
    return {
        words: phrases[characters]
        for words in {document.words[start:end] for start, end, _ in document.spans}
        if normalize_token(text := " ".join(words)) not in spellings
        and (characters := normalize_characters(text)) in phrases
    }

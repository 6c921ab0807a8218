"""Detecting false matches: occurrences that equal a label word for word but mean something else."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from kpray.corpora.document import Span

MAX_ACRONYM_LENGTH = 5

type OffsetFinder = Callable[[str], list[tuple[int, int]]]

_FUNCTION_WORDS = {
    "English": "a all am an and any are as at be but by can did do for go had has he her him his how i if in is it "
    "its may me my no nor not of off on one or our out own she so the to too up us was we who why will yes you",
    "French": "au aux ce ces de des du elle en est et il la le les ne ou par pas qui sa se ses son sur un une",
    "German": "aber als auf aus bei das dem den der ein er es ich im ist mit nach sie und vom von wir zu",
    "Spanish, Portuguese and Italian": "al che con da del di dos el em las lo los o os para por que su una y",
}
_FUNCTION_WORD_SET = frozenset(" ".join(_FUNCTION_WORDS.values()).split())

# This matches Notepad++, Disney+, J# and a plus sign before another, but not salt+pepper, page#top or CD4+.
_NAME_WITH_SUFFIX = re.compile(r"\w+\+\+|[a-zA-Z]+[+#](?![a-zA-Z0-9(])|\+\+", re.ASCII)
# These match the context of a single letter in C#7, R&D, U.S and it's, and in tokenized text such as C + +.
_LETTER_SUFFIX = re.compile(r"[#♯]|[&.][a-zA-Z]| \+ ?\+| #(?! ?\w)| # (?!\d)")
_LETTER_PREFIX = re.compile(r"(?<=[a-zA-Z][&'’])|(?<=\b[a-zA-Z]\.)")


class FalseMatchFilter:
    """Classifies the occurrences of one document's labels. Offsets and other evidence are computed lazily.

    Args:
        text: The document's text.
        words: The words of `text`.
        phrases: All the document's labels.
        find_offsets: Returns the character offsets of each word of a text.
    """

    def __init__(self, text: str, words: Sequence[str], phrases: Collection[str], find_offsets: OffsetFinder) -> None:
        self._text, self._words, self._phrases, self._find_offsets = text, words, phrases, find_offsets
        self._has_dotless_i = "ı" in text

    def is_false_match(self, span: Span, phrase: str) -> bool:
        """Return whether `span`, whose normalized words equal those of `phrase`, should not be labelled."""
        has_other_letters = self._differs_in_dot(span, phrase)
        return has_other_letters or self._is_part_of_name(span) or self._is_homonym_of_acronym(span, phrase)

    def _is_part_of_name(self, span: Span) -> bool:
        """Return True for the `C` in `C++` and the `R` in `R&D`."""
        words = self._words
        is_letter = span.end - span.start == 1 and len(word := words[span.start]) == 1 and word.isalpha()
        is_letter = is_letter and word.lower() != word.upper()  # An uncased character can be a whole word.
        precedes_symbol = span.end < len(words) and words[span.end] in ("+", "#", "＋", "＃")
        if not (is_letter or precedes_symbol) or len(self._offsets) != len(words):
            return False
        start, end = self._offsets[span.end - 1]
        if is_letter and (_LETTER_SUFFIX.match(self._text, end) or _LETTER_PREFIX.match(self._text, start)):
            return True
        name = unicodedata.normalize("NFKC", self._text[start : end + 2])
        return precedes_symbol and bool(_NAME_WITH_SUFFIX.match(name))

    def _is_homonym_of_acronym(self, span: Span, phrase: str) -> bool:
        """Return True for `it` and `led` under the labels `IT` and `LED`, but not for `gpu` under `GPU`."""
        if len(phrase) > MAX_ACRONYM_LENGTH or span.end - span.start > 1 or not phrase.isupper():
            return False
        if (word := self._words[span.start]).isupper():
            return False
        if word.lower() in _FUNCTION_WORD_SET:
            return True
        return (phrase in self._vocabulary or self._is_case_significant) and _is_english_word(word.lower())

    def _differs_in_dot(self, span: Span, phrase: str) -> bool:
        """Return whether one has the Turkish ı where the other has i. Both letters match the capital I."""
        if not (self._has_dotless_i or "ı" in phrase):
            return False
        letters = zip("".join(self._words[span.start : span.end]), phrase.replace(" ", ""), strict=False)
        return any(pair in (("ı", "i"), ("i", "ı")) for pair in letters)

    @cached_property
    def _offsets(self) -> list[tuple[int, int]]:
        return self._find_offsets(self._text)

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        return frozenset(self._words)

    @cached_property
    def _is_case_significant(self) -> bool:
        """False if the text is lower-cased, or if all labels are upper-cased, including some too long for acronyms."""
        labels = " ".join(self._phrases)
        are_labels_capitalized = labels.isupper() and any(len(label) > MAX_ACRONYM_LENGTH for label in self._phrases)
        return not (self._text.islower() or are_labels_capitalized)


def _is_english_word(word: str) -> bool:
    """Return whether both of TextBlob's word lists have `word`. Each has some acronyms, but few are in both."""
    if len(word) < 3:
        return False
    from textblob.en import lexicon, spelling

    return word in lexicon and word in spelling

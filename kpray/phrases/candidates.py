"""Extraction of candidate phrases, the word sequences of a document that could be keyphrases."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from kpray.corpora.document import Document
from kpray.corpora.legacy_words import count_leading_words
from kpray.corpora.words import casefold_text

# All four lengths are in words.
MAX_CANDIDATE_LENGTH = 8
MAX_NGRAM_LENGTH = 3  # A longer candidate must be a complete noun phrase.
MAX_TITLE_LENGTH, DEFAULT_TITLE_LENGTH = 40, 12

# A part-of-speech (POS) class is one character. Content words are N (noun), P (plural), G (gerund), J (adjective),
# V (verb), R (adverb) and C (other). The rest are s (stop word), - (punctuation that joins words),
# + (punctuation that ends a name such as C++) and . (other punctuation).
CONTENT_CLASSES, NOUN_CLASSES = "NPGJVRC", "NPG"
_STOP_TAGS = {"CC", "DT", "EX", "IN", "MD", "PRP", "PRP$", "TO", "WDT", "WP", "WP$", "WRB"}
_AUXILIARIES = "be is are was were been being am have has had having do does did not"
_CONTRACTION_PARTS = "s t m ve re ll d don doesn didn isn"
_STOP_WORDS = frozenset(f"{_AUXILIARIES} {_CONTRACTION_PARTS}".split())
_PREPOSITIONS = frozenset({"about", "for", "in", "of", "on", "using", "with"})


class Candidate(NamedTuple):
    """The occurrences of one phrase in one document: its word count, and the index of each first word."""

    length: int
    starts: list[int]


@dataclass(frozen=True)
class ParsedDocument:
    """A document's words and candidate phrases.

    Attributes:
        words: The case-folded words.
        pos_classes: One POS class character per word.
        title_length: The number of leading words that count as the title.
        candidates: The candidates, keyed by their words joined with spaces.
    """

    words: tuple[str, ...]
    pos_classes: str
    title_length: int
    candidates: dict[str, Candidate]

    @property
    def key(self) -> int:
        """A hash of `words`, which identifies the document in a pool."""
        return int.from_bytes(hashlib.blake2b(ascii(self.words).encode(), digest_size=7).digest())

    def is_start_boundary(self, start: int) -> bool:
        """Return whether no noun phrase continues into the word at `start`."""
        return start == 0 or self.pos_classes[start - 1] not in "NPGJ-"

    def is_end_boundary(self, end: int) -> bool:
        """Return whether the word at `end` does not extend a noun phrase that precedes it."""
        return end == len(self.pos_classes) or self.pos_classes[end] not in "NPG-"

    def follows_preposition(self, start: int) -> bool:
        """Return whether a preposition precedes the word at `start`."""
        return start > 0 and self.words[start - 1] in _PREPOSITIONS


def parse_document(document: Document) -> ParsedDocument:
    """Assign a POS class to each word of `document`, and find its candidate phrases."""
    words = tuple(map(casefold_text, document.words))
    classes = "".join(map(get_pos_class, words))
    parsed = ParsedDocument(words, classes, estimate_title_length(document), {})
    for start in (index for index, pos_class in enumerate(classes) if pos_class in CONTENT_CLASSES):
        for length, last_class in enumerate(classes[start : start + MAX_CANDIDATE_LENGTH], 1):
            end, is_ngram = start + length, length <= MAX_NGRAM_LENGTH
            # A stop word is allowed only as the second of three words, as in "cream of tartar".
            if last_class == "." or (last_class == "s" and length != 2) or (not is_ngram and classes[start + 1] == "s"):
                break
            if last_class not in "s-" and (
                is_ngram
                or (last_class in NOUN_CLASSES and parsed.is_start_boundary(start) and parsed.is_end_boundary(end))
            ):
                if (phrase := " ".join(words[start:end])) in parsed.candidates:
                    parsed.candidates[phrase].starts.append(start)
                else:
                    parsed.candidates[phrase] = Candidate(length, [start])
    return parsed


def get_gold_types(document: Document) -> dict[str, str]:
    """Return the type of each gold phrase of `document`, keyed like `ParsedDocument.candidates`."""
    return {" ".join(map(casefold_text, document.words[span.start : span.end])): span.type for span in document.spans}


@lru_cache(maxsize=2**18)
def get_pos_class(word: str) -> str:
    """Look up the POS class of `word` in an English lexicon. Most words of other languages are classed as nouns."""
    from textblob.en import parser

    if not any(map(str.isalnum, word)):
        return "-" if word in "-./_'" else "+" if word in "+#" else "."
    tag = parser.find_tags([word])[0][1]
    if word in _STOP_WORDS or tag in _STOP_TAGS:
        return "s"
    return {"VBG": "G", "NNS": "P", "NNPS": "P"}.get(tag, tag[0] if tag[0] in "NJVR" else "C")


def estimate_title_length(document: Document) -> int:
    """Return the word count of the first line if it is short enough for a title, and otherwise a default."""
    first_line, _, body = document.text.strip().partition("\n")
    length = count_leading_words(document.words, first_line) if body else 0
    return length if 0 < length <= MAX_TITLE_LENGTH else DEFAULT_TITLE_LENGTH

"""Candidate spans that need no lexicon and no spaces between words, and 64-bit keys that identify their phrases."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex

from kpray.corpora.document import Document
from kpray.corpora.words import normalize_word
from kpray.phrases.candidates import estimate_title_length

# A candidate's width is limited. A word after a space has width 3, a Han character 2, and any other word 1.
MAX_WIDTH = 24
DEFAULT_TITLE_WIDTH = 40  # Without a title line, this much of the text counts as the title.
MAX_GAP_CHARACTERS = 200  # A word that does not start within this distance of the previous one is not in the text.
KEY_MULTIPLIER = 0x9E3779B97F4A7C15  # It is odd, and so has an inverse modulo 2**64.

_PENN_BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}
_HAN = regex.compile(r"\p{Han}")
# No candidate starts or ends inside these: C++, C#, their tokenized forms, .NET, R&D and U.S.
_NAME = regex.compile(
    r"[a-zA-Z0-9]++(?:\+\+|＋＋)|[a-zA-Z]++[+#＃♯](?![a-zA-Z0-9(])|\b[cCfF] (?:\+ ?\+|#)|(?<!\S)\.[a-zA-Z]{2,}"
    r"|\b[A-Z]{1,2}&[A-Z]\b|\b(?:[a-zA-Z]\.){2,}"
)
_NAME_HINT = re.compile(r"[+#&＋＃♯]|\.[a-zA-Z]")  # Searching for this first is much faster.
_CONNECTORS = frozenset("-‐‑–_/&+'’·・.")  # Only these punctuation marks can be inside a candidate.


class WordType(NamedTuple):
    """The properties of a word that do not depend on its context.

    Attributes:
        key: The hash of the normalized word.
        inflection_key: The hash of the word with a final "s" added or removed.
        alternative_inflection_key: The same for "es" and "ies".
        prefix_key: The hash of the first five characters, which approximates a stem in many languages.
    """

    key: int
    inflection_key: int
    alternative_inflection_key: int
    prefix_key: int
    character_count: int
    is_alphanumeric: bool
    is_connector: bool
    is_period: bool
    is_han: bool
    is_capitalized: bool
    is_lowercase: bool
    has_inner_capital: bool
    has_digit: bool
    has_hyphen: bool
    ends_with_s: bool


WORD_DTYPE = np.dtype([(name, np.uint64 if name.endswith("key") else np.int32) for name in WordType._fields])


def hash_text(text: str) -> int:
    """Return a 64-bit hash of `text` that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())


@lru_cache(maxsize=2**18)
def _pack_word_type(word: str) -> bytes:
    folded = normalize_word(word)
    if folded.endswith("s"):
        inflections = folded[:-1], f"{folded[:-3]}y" if folded.endswith("ies") else folded[:-2]
    else:
        inflections = f"{folded}s", f"{folded[:-1]}ies" if folded.endswith("y") else f"{folded}es"
    keys = hash_text(folded), hash_text(inflections[0]), hash_text(inflections[1]), hash_text(folded[:5])
    word_type = WordType(
        *keys,
        character_count=len(word),
        is_alphanumeric=any(map(str.isalnum, word)),
        is_connector=word in _CONNECTORS,
        is_period=word == ".",
        is_han=bool(_HAN.match(word)),
        is_capitalized=word[:1].isupper(),
        is_lowercase=word[:1].islower(),
        has_inner_capital=any(map(str.isupper, word[1:])),
        has_digit=any(map(str.isdigit, word)),
        has_hyphen="-" in word,
        ends_with_s=folded.endswith("s"),
    )
    return np.array(tuple(word_type), WORD_DTYPE).tobytes()


class SegmentedText:
    """A document's words with their spacing and their boundaries.

    Attributes:
        text: The words, joined with a space wherever the document has a gap. Penn Treebank brackets are unescaped.
        starts: The character offset of each word in `text`.
        ends: The offset after each word.
        words: A `WordType` record for each word.
        follows_space: Whether each word starts the text or follows a gap.
        line_indices: The index of each word's line. A hard-wrapped sentence counts as one line.
        title_length: The number of leading words that count as the title.
        has_title: Whether the title is a line of its own.
    """

    def __init__(self, document: Document) -> None:
        words = [_PENN_BRACKETS.get(word.lower(), word) if word[:1] == "-" else word for word in document.words]
        gaps = _find_gaps(document)
        self.text = "".join([f" {word}" if gap else word for word, gap in zip(words, gaps, strict=True)])[1:]
        self.words = np.frombuffer(b"".join(map(_pack_word_type, words)), WORD_DTYPE)
        self.follows_space = np.array(list(map(bool, gaps)), bool)
        self.ends = np.cumsum(self.words["character_count"] + self.follows_space) - 1
        self.starts = self.ends - self.words["character_count"]
        self.title_length = min(estimate_title_length(document), len(words))
        newline_counts = np.array([gap.count("\n") for gap in gaps], int)
        starts_line = newline_counts > self.words["is_lowercase"]
        self.has_title = bool(newline_counts[self.title_length : self.title_length + 1].any())
        starts_line[self.title_length : self.title_length + 1] |= self.has_title
        self.widths = np.where(self.follows_space, 3, 1 + self.words["is_han"])
        if not self.has_title:
            self.title_length = int(np.cumsum(self.widths).searchsorted(DEFAULT_TITLE_WIDTH, "right"))
        self.line_indices = np.cumsum(starts_line)
        self._powers = _compute_powers(KEY_MULTIPLIER, len(words))
        self._inverse_powers = _compute_powers(pow(KEY_MULTIPLIER, -1, 2**64), len(words))
        self._key_sums = np.zeros(len(words) + 1, np.uint64)
        np.cumsum(self.words["key"] * self._powers[:-1], out=self._key_sums[1:])

    def __len__(self) -> int:
        return len(self.words)

    @property
    def key(self) -> int:
        """A hash of the normalized words, which identifies the document in a pool."""
        return int(self._key_sums[-1])

    def compute_keys(self, starts: np.ndarray, ends: np.ndarray, last_word_field: str = "key") -> np.ndarray:
        """Return the key of the phrase in each span, with the `last_word_field` of its last word."""
        last_keys = self.words[last_word_field][ends - 1] * self._powers[ends - 1]
        return (self._key_sums[ends - 1] - self._key_sums[starts] + last_keys) * self._inverse_powers[starts]

    def find_candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the starts and ends of the runs of words within a clause whose width is at most `MAX_WIDTH`."""
        is_in_name, continues_name = self._find_names()
        is_word = (self.words["is_alphanumeric"] > 0) | is_in_name
        is_period = self.words["is_period"] > 0
        precedes_space = np.append(self.follows_space[1:], True)
        precedes_capital = np.append(self.words["is_capitalized"][1:] > 0, False)
        follows_initial = np.roll((self.words["character_count"] == 1) & (self.words["is_capitalized"] > 0), 1)
        precedes_lowercase = np.append(self.words["is_lowercase"][1:] > 0, False)
        # A period continues a sentence only as in "Node.js", "E. coli" and "U.S. policy".
        is_inner_period = np.where(precedes_space, follows_initial & precedes_lowercase, ~precedes_capital)
        is_inner_period = (is_inner_period & ~self.follows_space) | np.append(continues_name[1:], False)
        is_separator = ~is_word & (self.words["is_connector"] == 0)
        ends_clause = is_separator | (is_period & ~is_inner_period)
        clause_indices = np.cumsum(np.roll(ends_clause, 1) | is_separator) + self.line_indices
        starts = np.flatnonzero(is_word & ~continues_name)
        cumulative_widths = np.cumsum(self.widths)
        max_ends = np.minimum(
            np.searchsorted(clause_indices, clause_indices[starts], "right"),
            np.searchsorted(cumulative_widths, cumulative_widths[starts] + MAX_WIDTH - 2, "right"),
        )
        counts = max_ends - starts
        starts = np.repeat(starts, counts)
        ends = starts + 1 + np.arange(len(starts)) - np.repeat(np.cumsum(counts) - counts, counts)
        can_end = (is_word & ~np.append(continues_name[1:], False))[ends - 1]
        return starts[can_end], ends[can_end]

    def find_phrases(self, keys_by_length: Mapping[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the starts and ends of the occurrences of phrases, whatever their length and punctuation.

        Args:
            keys_by_length: The sorted keys of the phrases, by word count.
        """
        continues_name = np.append(self._find_names()[1], False)
        spans: list[np.ndarray] = [np.zeros((2, 0), int)]
        for length, keys in keys_by_length.items():
            starts = np.arange(len(self) - length + 1)
            starts = starts[find_keys(keys, self.compute_keys(starts, starts + length)) >= 0]
            spans.append(np.stack([starts, starts + length]))
        starts, ends = np.concatenate(spans, axis=1)
        is_in_line = self.line_indices[starts] == self.line_indices[ends - 1]
        is_valid = is_in_line & ~continues_name[starts] & ~continues_name[ends]
        return starts[is_valid], ends[is_valid]

    def _find_names(self) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each word is a part of a name such as C++, and whether it is a part other than the first."""
        is_in_name, continues_name = np.zeros((2, len(self)), bool)
        for match in _NAME.finditer(self.text) if _NAME_HINT.search(self.text) else ():
            first, end = self.ends.searchsorted(match.start(), "right"), self.starts.searchsorted(match.end())
            is_in_name[first:end] = continues_name[first + 1 : end] = True
        return is_in_name, continues_name


def find_keys(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the index in `sorted_keys` of each of `keys`, or -1 where it is missing."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    indices = np.minimum(sorted_keys.searchsorted(keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == keys, indices, -1)


def _find_gaps(document: Document) -> list[str]:
    """Return the text before each word. The first word, and any word that the text lacks, follows a space."""
    gaps: list[str] = []
    offset, text = 0, document.text
    for word in document.words:
        start = text.find(word, offset, offset + len(word) + MAX_GAP_CHARACTERS)
        gaps.append(text[offset:start] if gaps and start >= 0 else " ")
        if start >= 0:
            offset = start + len(word)
    return gaps


def _compute_powers(base: int, max_exponent: int) -> np.ndarray:
    """Return the powers of `base` modulo 2**64, from exponent 0 to `max_exponent`."""
    factors = np.full(max_exponent + 1, base, np.uint64)
    factors[0] = 1
    return np.cumprod(factors)

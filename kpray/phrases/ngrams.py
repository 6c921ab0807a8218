"""Counts of the candidate phrases in a document and in an unlabelled pool, and the features that follow from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kpray.phrases.segmentation import SegmentedText, find_keys
from kpray.phrases.statistics import MIN_DOCUMENT_COUNT

# The columns of `NgramStatistics.counts`: the documents that have a phrase, have it in the title and repeat it, and
# their votes for it.
DOCUMENTS, TITLES, REPEATS, VOTES = range(4)


class PhraseTable(NamedTuple):
    """Spans of one document, grouped by phrase.

    Attributes:
        starts: The index of each span's first word.
        ends: The index after each span's last word.
        phrase_indices: The phrase of each span. The remaining attributes have an entry per phrase.
        keys: The phrases' keys, in ascending order.
        first_spans: The index of the phrase's first span.
        span_counts: The number of the phrase's spans.
    """

    starts: np.ndarray
    ends: np.ndarray
    phrase_indices: np.ndarray
    keys: np.ndarray
    first_spans: np.ndarray
    span_counts: np.ndarray

    @classmethod
    def from_spans(cls, text: SegmentedText, starts: np.ndarray, ends: np.ndarray) -> Self:
        """Group spans. Those of one phrase must be in text order."""
        keys, first_spans, phrase_indices, counts = np.unique(text.compute_keys(starts, ends), True, True, True)
        return cls(starts, ends, phrase_indices, keys, first_spans, counts)

    def average_spans(self, values: np.ndarray) -> np.ndarray:
        """Return each phrase's mean of `values`, which has an entry per span."""
        return np.bincount(self.phrase_indices, values, len(self.keys)) / self.span_counts

    def get_usage_flags(self, text: SegmentedText) -> np.ndarray:
        """Return the document's contribution to the first three columns of `NgramStatistics.counts`."""
        is_in_title = self.starts[self.first_spans] < text.title_length
        return np.stack([self.span_counts > 0, is_in_title, self.span_counts > 1], axis=1)


@dataclass(frozen=True, eq=False)
class NgramStatistics:
    """How a pool uses each phrase that occurs in at least `MIN_DOCUMENT_COUNT` of its documents.

    Attributes:
        keys: The phrases' keys, in ascending order.
        counts: A row per phrase, and a last row of zeros for unknown phrases.
        document_count: The number of distinct documents.
        document_keys: Their keys, so that a document's own contribution can be subtracted.
    """

    keys: np.ndarray
    counts: np.ndarray
    document_count: int
    document_keys: frozenset[int] = frozenset()

    @classmethod
    def from_texts(cls, texts: Iterable[SegmentedText]) -> Self:
        """Count the candidates of `texts`, ignoring duplicates."""
        documents = {}
        for text in texts:
            table = PhraseTable.from_spans(text, *text.find_candidates())
            documents[text.key] = table.keys, table.get_usage_flags(text), table.span_counts.astype(np.float32)
        keys, counts = np.unique_counts(
            np.concatenate([np.zeros(0, np.uint64), *(entry[0] for entry in documents.values())])
        )
        keys = keys[counts >= MIN_DOCUMENT_COUNT]
        counts = np.zeros((len(keys) + 1, 4), np.float32)
        rows_by_document = [find_keys(keys, phrase_keys) for phrase_keys, *_ in documents.values()]
        for rows, (_, flags, _) in zip(rows_by_document, documents.values(), strict=True):
            counts[rows, :VOTES] += flags
        counts[-1] = 0
        for rows, (_, flags, span_counts) in zip(rows_by_document, documents.values(), strict=True):
            counts[rows, VOTES] += compute_votes(flags, span_counts, counts[rows], len(documents))
        counts[-1] = 0
        return cls(keys, counts, len(documents), frozenset(documents))


def compute_votes(flags: np.ndarray, span_counts: np.ndarray, pool_counts: np.ndarray, pool_size: int) -> np.ndarray:
    """Divide one document's vote among its phrases, favoring repeated title phrases that the pool uses likewise."""
    title_rates, repeat_rates = _compute_rates(pool_counts[:, :VOTES] - flags * (pool_counts[:, :1] > 0))
    is_specific = 1 - pool_counts[:, DOCUMENTS] / (pool_size + 1)
    weights = (1 + 5 * flags[:, TITLES]) * np.minimum(span_counts, 5) * title_rates * repeat_rates * is_specific**12
    return weights**1.5 / ((weights**1.5).sum() + 1e-9)


def _compute_rates(counts: np.ndarray) -> np.ndarray:
    """Return the smoothed fractions of a phrase's documents that have it in the title, and that repeat it."""
    return (counts[:, [TITLES, REPEATS]].T + 0.3) / (counts[:, DOCUMENTS] + 3)


class NgramFeatures:
    """Computes one document's features. If the pool has the document, its own counts are subtracted.

    In a script without spaces, a word is one character. The features then describe the *term* that the character is
    in, so that they mean the same as in other scripts.

    Args:
        text: The document.
        statistics: The pool's counts.
        continues_token: Whether each word shares a token with the word before it.

    Attributes:
        candidates: The document's candidates.
    """

    def __init__(self, text: SegmentedText, statistics: NgramStatistics, continues_token: np.ndarray) -> None:
        is_letter = text.words["is_alphanumeric"] > 0
        joins_letter = is_letter & np.roll(is_letter, 1) & ~text.follows_space
        self._continues_term = joins_letter & continues_token
        self._follows_space = (text.follows_space | joins_letter | (text.words["is_han"] > 0)) & ~self._continues_term
        self._term_indices = np.cumsum(~self._continues_term) - 1
        self.candidates = table = PhraseTable.from_spans(text, *text.find_candidates())
        self._text, self._statistics = text, statistics
        self._span_counts = np.append(table.span_counts, 0)
        self._own_counts = np.zeros((len(table.keys) + 1, 4), np.float32)
        is_in_pool = text.key in statistics.document_keys
        self._pool_size = statistics.document_count - is_in_pool
        if is_in_pool:
            flags, pool_counts = table.get_usage_flags(text), statistics.counts[find_keys(statistics.keys, table.keys)]
            votes = compute_votes(flags, table.span_counts, pool_counts, statistics.document_count)
            self._own_counts[:-1] = np.column_stack([flags, votes])

    def count_phrases(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each phrase's number of spans in the document, and its row of counts in the rest of the pool."""
        rows = find_keys(self.candidates.keys, keys)
        pool_counts = self._statistics.counts[find_keys(self._statistics.keys, keys)] - self._own_counts[rows]
        return self._span_counts[rows], pool_counts.clip(0) * (pool_counts[:, :1] >= MIN_DOCUMENT_COUNT)

    def compute_word_features(self) -> dict[str, np.ndarray]:
        """Return feature columns with an entry per word."""
        text, words, indices = self._text, self._text.words, np.arange(len(self._text))
        starts, ends = (self._term_indices.searchsorted(self._term_indices, side) for side in ("left", "right"))
        span_counts, pool_counts = self.count_phrases(text.compute_keys(starts, ends))
        _, prefix_indices = np.unique(text.compute_keys(starts, ends, "prefix_key"), return_inverse=True)
        prefix_counts = np.bincount(prefix_indices, ~self._continues_term)
        flags = "is_alphanumeric", "is_connector", "is_capitalized", "has_inner_capital", "has_digit", "has_hyphen"
        return {
            **{name: words[name] for name in (*flags, "ends_with_s")},
            "follows_space": self._follows_space,
            "continues_term": self._continues_term,
            "ends_term": ends == indices + 1,
            "starts_line": np.diff(text.line_indices, prepend=-1) > 0,
            "characters": np.log1p(words["character_count"] * (ends - starts) * (1 + 2 * words["is_han"])),
            "count": np.log1p(span_counts),
            "prefix_count": np.log(prefix_counts[prefix_indices]),
            "is_in_title": indices < text.title_length,
            "prefix_is_in_title": np.isin(prefix_indices, prefix_indices[: text.title_length]),
            **self._compute_pool_features(pool_counts),
        }

    def compute_phrase_features(self, table: PhraseTable) -> dict[str, np.ndarray]:
        """Return feature columns with an entry per phrase of `table`, whose spans need not be candidates."""
        text, counts = self._text, table.span_counts
        starts, ends = table.starts[table.first_spans], table.ends[table.first_spans]
        last_starts = np.zeros(len(counts), int)
        np.maximum.at(last_starts, table.phrase_indices, table.starts)
        pool_counts = self.count_phrases(table.keys)[1]
        frequency, cumulative_widths = (
            np.log1p(pool_counts[:, DOCUMENTS]),
            np.cumsum(1 + 2 * self._follows_space - self._continues_term),
        )
        widths = cumulative_widths[ends - 1] - cumulative_widths[starts] + 3
        term_count, splits_term = len(text) - self._continues_term.sum(), np.append(self._continues_term, False)
        features = {
            "splits_term": table.average_spans(splits_term[table.starts] | splits_term[table.ends]),
            "count": np.log(counts),
            "is_repeated": counts > 1,
            "density": np.log(counts / (term_count + 20)),
            "first_position": np.log(self._term_indices[starts] + 2),
            "relative_position": starts / max(len(text), 1),
            "position_range": (last_starts - starts) / max(len(text), 1),
            "is_in_title": starts < text.title_length,
            "is_in_title_line": (starts < text.title_length) & text.has_title,
            "ends_title": (starts < text.title_length) & (text.title_length <= ends + 1) & text.has_title,
            "document_length": np.full(len(counts), np.log(np.clip(term_count, 20, 2000))),
            "pool_size": np.full(len(counts), np.log1p(min(self._pool_size, 5000))),
            "width": np.log(widths),
            **{f"is_wider_than_{width}": widths > width for width in (3, 6, 9, 12)},
            "tf_idf": np.log1p(counts) * (np.log(self._pool_size + 2) - frequency),
            "frequency_if_long": frequency * (widths > 3),
            "ends_with_s": text.words["ends_with_s"][ends - 1],
            **self._compute_pool_features(pool_counts),
        }
        fields = "inflection_key", "alternative_inflection_key"
        inflections = [self.count_phrases(text.compute_keys(starts, ends, field)) for field in fields]
        inflected_counts, inflected_pool_counts = (first + second for first, second in zip(*inflections, strict=True))
        inflection_ratio = frequency - np.log1p(pool_counts[:, DOCUMENTS] + inflected_pool_counts[:, DOCUMENTS])
        features |= {
            "inflected_count": np.log1p(inflected_counts),
            "inflection_ratio": inflection_ratio,
            "plural_ratio": inflection_ratio * (1 - features["ends_with_s"]),
            "inflected_votes": np.log1p(10 * inflected_pool_counts[:, VOTES]),
        }
        # A phrase that is always part of one longer phrase is probably incomplete.
        longer_spans = {
            "left": (np.maximum(table.starts - 1, 0), table.ends, table.starts > 0),
            "right": (table.starts, np.minimum(table.ends + 1, len(text)), table.ends < len(text)),
        }
        for side, (longer_starts, longer_ends, is_valid) in longer_spans.items():
            longer_counts, longer_pool_counts = self.count_phrases(text.compute_keys(longer_starts, longer_ends))
            is_extended = is_valid & (longer_counts > 1)
            longer_frequency = table.average_spans(is_valid * np.log1p(longer_pool_counts[:, DOCUMENTS]))
            features[f"{side}_extension"] = table.average_spans(is_extended * longer_counts) / counts
            features[f"{side}_pool_extension"] = np.exp(longer_frequency - frequency).clip(max=1) * (frequency > 0)
            features[f"{side}_longer_votes"] = table.average_spans(is_valid * np.log1p(longer_pool_counts[:, VOTES]))
        shorter_spans = {
            "head": (np.minimum(starts + 1, ends - 1), ends),
            "tail": (starts, np.maximum(ends - 1, starts + 1)),
        }
        for side, span in shorter_spans.items():
            shorter_counts, shorter_pool_counts = self.count_phrases(text.compute_keys(*span))
            features[f"{side}_cohesion"] = counts / np.maximum(shorter_counts, counts)
            features[f"{side}_pool_cohesion"] = frequency - np.log1p(shorter_pool_counts[:, DOCUMENTS])
        return features

    def _compute_pool_features(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        title_rates, repeat_rates = _compute_rates(counts)
        documents, votes = counts[:, DOCUMENTS], counts[:, VOTES]
        return {
            "frequency": np.log1p(documents),
            "clipped_frequency": np.log1p(documents).clip(max=2.5),
            "commonness": np.log1p(100 * documents / (self._pool_size + 10)),
            "titles": np.log1p(counts[:, TITLES]),
            "repeats": np.log1p(counts[:, REPEATS]),
            "title_rate": np.log(title_rates),
            "repeat_rate": np.log(repeat_rates),
            "votes": np.log1p(10 * votes),
            "mean_vote": np.log((votes + 0.02) / (documents + 2) + 1e-3),
        }

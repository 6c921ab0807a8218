"""The probabilities of spans under a word tagger's logits, for its predicted spans and for further candidates."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from kpray.corpora.document import Document, Span
from kpray.corpora.false_matches import FalseMatchFilter
from kpray.corpora.words import find_word_offsets, remove_overlapping_spans
from kpray.methods.common.decoding import BIOES_TAGS, TagSet, log_softmax

MAX_CANDIDATE_WORDS = 8


class SpanProbabilities:
    """The probability that independently sampled tags form a span. As in decoding, a span may start with an I tag.

    Args:
        logits: One document's logits, with shape (word, label).
        threshold: The value that is added to the logit of O.
        tag_set: The labels of the columns.
    """

    def __init__(self, logits: np.ndarray, threshold: float, tag_set: TagSet) -> None:
        shift = float(threshold) * (np.arange(len(tag_set.names)) == 0)
        columns = dict(zip(tag_set.names, np.exp(log_softmax(logits + shift)).T, strict=True))
        zeros, self._types = np.zeros(len(logits)), tag_set.types
        # These arrays have the shape (type, word).
        begin, self._inside = (
            np.reshape([columns.get(f"{prefix}-{name}", zeros) for name in self._types], (len(self._types), len(zeros)))
            for prefix in "BI"
        )
        is_previous_open = np.pad(begin + self._inside, ((0, 0), (1, 0)))[:, :-1]
        self._starts = begin + self._inside * (1 - is_previous_open).clip(0)
        self._ends = 1 - np.pad(self._inside, ((0, 0), (0, 1)))[:, 1:]

    @classmethod
    def from_bioes(cls, logits: np.ndarray, threshold: float, types: Sequence[str]) -> "SpanProbabilities":
        """Convert `logits`, whose columns are the untyped `BIOES_TAGS` followed by `types`."""
        outside, begin, inside, end, single = logits[:, : len(BIOES_TAGS)].T
        type_columns = log_softmax(logits[:, len(BIOES_TAGS) :]).T if types else np.empty(0)
        tag_columns = np.logaddexp(begin, single), np.logaddexp(inside, end)
        columns = [outside, *(tag + span_type for span_type in type_columns for tag in tag_columns)]
        return cls(np.stack(columns, axis=1), threshold, TagSet(types))

    def score_spans(self, document: Document, predicted: Sequence[Span]) -> dict[Span, float]:
        """Return the probabilities of `predicted`, and of the best other spans that overlap neither these nor another.

        A further span starts and ends with a letter or digit, and is not a part of a name such as `C++`.
        """
        is_word = np.array([word[:1].isalnum() for word in document.words[: self._starts.shape[1]]], bool)
        false_matches = FalseMatchFilter(document.text, document.words, (), find_word_offsets)
        candidates = (span for span in self._rank_candidates(is_word) if not false_matches.is_false_match(span, ""))
        spans = remove_overlapping_spans(chain(predicted, candidates))
        return {span: self._compute_probability(span) for span in spans}

    def _compute_probability(self, span: Span) -> float:
        start, end, row = span.start, span.end, self._types.index(span.type)
        probability = self._starts[row, start] * self._inside[row, start + 1 : end].prod() * self._ends[row, end - 1]
        return min(float(probability), 1.0)

    def _rank_candidates(self, is_word: np.ndarray) -> list[Span]:
        """Return the most probable span at each start for which `is_word` is true, best first."""
        if not self._starts.size:
            return []
        probabilities = np.full((MAX_CANDIDATE_WORDS, *self._starts.shape), -1.0)  # The axes are length, type, start.
        prefixes = self._starts
        for offset in range(min(MAX_CANDIDATE_WORDS, len(is_word))):
            complete = np.where(is_word[offset:], prefixes * self._ends[:, offset:], -1)
            probabilities[offset, :, : complete.shape[1]] = complete
            prefixes = prefixes[:, :-1] * self._inside[:, offset + 1 :]
        probabilities = probabilities.reshape(-1, len(is_word))
        offsets, rows = (indices.tolist() for indices in np.divmod(probabilities.argmax(0), len(self._types)))
        order = np.argsort(-probabilities.max(0), kind="stable")
        starts = order[is_word[order]].tolist()
        return [Span(start, start + offsets[start] + 1, self._types[rows[start]]) for start in starts]

"""Decoding of query word logits, over O and the episode's types, into spans: greedily, or as StructShot does."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from kpray.corpora.document import Document, Episode, Span
from kpray.methods.common.decoding import TagSet, TransitionScores, find_viterbi_paths, log_softmax

MIN_PROBABILITY = 1e-6

# Both are indexed by episode and then by query.
type QueryArrays = Sequence[Sequence[np.ndarray]]
type QuerySpans = list[list[tuple[Span, ...]]]


class AbstractTransitions(NamedTuple):
    """StructShot's transition probabilities, which do not depend on the identity of the types.

    Attributes:
        start: From the start of a sentence to O, and to any type.
        outside: From O to O, and to any type.
        inside: From a type to O, to the same type, and to any other type.
    """

    start: np.ndarray
    outside: np.ndarray
    inside: np.ndarray

    @classmethod
    def from_sentences(cls, sentences: Iterable[Document]) -> Self:
        """Estimate the probabilities from the IO labels of `sentences`."""
        start, outside, inside = np.zeros(2), np.zeros(2), np.zeros(3)
        for sentence in sentences:
            labels = TagSet.from_documents([sentence], "io").encode_labels(sentence)
            previous, current = labels[:-1], labels[1:]
            start += np.bincount(labels[:1] > 0, minlength=2)
            outside += np.bincount(current[previous == 0] > 0, minlength=2)
            inside += np.bincount(((current > 0) * (1 + (current != previous)))[previous > 0], minlength=3)
        return cls(*(counts / max(counts.sum(), 1) for counts in (start, outside, inside)))

    def build_scores(self, type_count: int, tau: float) -> TransitionScores:
        """Divide the probabilities evenly among `type_count` types, raise them to the power `tau`, and renormalize."""
        rows = np.zeros((type_count + 2, type_count + 1))  # The rows are the start, O and each type.
        rows[:2, 0], rows[2:, 0] = (self.start[0], self.outside[0]), self.inside[0]
        rows[0, 1:], rows[1, 1:] = self.start[1] / type_count, self.outside[1] / type_count
        rows[2:, 1:] = np.where(np.eye(type_count), self.inside[1], self.inside[2] / max(type_count - 1, 1))
        rows **= tau
        rows /= rows.sum(1, keepdims=True).clip(MIN_PROBABILITY)
        scores = np.log(np.where(rows > 0, rows, MIN_PROBABILITY))
        return TransitionScores(scores[0], scores[1:])


def decode_greedy(episodes: Sequence[Episode], logits: QueryArrays) -> QuerySpans:
    """Return the spans that result from giving each word the label with the highest logit."""
    return _decode_labels(episodes, [[query_logits.argmax(1) for query_logits in queries] for queries in logits])


def decode_viterbi(
    episodes: Sequence[Episode], logits: QueryArrays, transitions: AbstractTransitions, tau: float
) -> QuerySpans:
    """Return the spans of each query's most probable label sequence. Episodes with equal `ways` share one batch."""
    emissions_by_ways: dict[int, list[np.ndarray]] = defaultdict(list)
    for episode, queries in zip(episodes, logits, strict=True):
        emissions_by_ways[len(episode.types)] += map(log_softmax, queries)
    paths = {
        ways: iter(find_viterbi_paths(emissions, transitions.build_scores(ways, tau)))
        for ways, emissions in emissions_by_ways.items()
    }
    return _decode_labels(episodes, [[next(paths[len(episode.types)]) for _ in episode.query] for episode in episodes])


def _decode_labels(episodes: Sequence[Episode], labels: QueryArrays) -> QuerySpans:
    pairs = zip(episodes, labels, strict=True)
    return [list(map(TagSet(episode.types, "io").decode_labels, queries)) for episode, queries in pairs]

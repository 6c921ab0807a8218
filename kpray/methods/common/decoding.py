"""Encoding spans as word labels, and decoding logits to spans greedily or with the Viterbi algorithm."""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Literal, NamedTuple, Self

import numpy as np

from kpray.corpora.document import Document, Span
from kpray.corpora.false_matches import FalseMatchFilter
from kpray.corpora.tag_schemes import convert_tags_to_spans
from kpray.corpora.words import casefold_text, find_word_offsets, mark_phrases, select_longest_spans

UNKNOWN_LABEL = -1  # The label of a type that does not occur in the training data.
BIOES_TAGS = "OBIES"  # The untyped BIOES tags, in label order.
VITERBI_CHUNK_SIZE = 1024  # The number of sequences that are decoded together.

TaggingScheme = Literal["bio", "io"]


class TransitionScores(NamedTuple):
    """The log scores of the first label, of each (previous, next) label pair, and of the last label."""

    start: np.ndarray
    transitions: np.ndarray
    end: np.ndarray | float = 0.0


# I and E are valid exactly after B or I. Any other transition gets a prohibitive score.
_INVALID_SCORE = -10_000.0
_IS_OPEN, _IS_CONTINUATION = (np.array([tag in tags for tag in BIOES_TAGS]) for tags in ("BI", "IE"))
_BIOES_TRANSITIONS = TransitionScores(
    *(_INVALID_SCORE * mask for mask in (_IS_CONTINUATION, _IS_OPEN[:, None] != _IS_CONTINUATION, _IS_OPEN))
)


class TagSet:
    """The labels of span `types`. Label 0 is O. Each type has a B and an I label, or under "io" only an I label."""

    def __init__(self, types: Sequence[str], scheme: TaggingScheme = "bio") -> None:
        self.types = list(types)
        prefixes = scheme.upper().removesuffix("O")
        self.names = ["O", *(f"{prefix}-{span_type}" for span_type in types for prefix in prefixes)]
        self._begin_labels = {span_type: 1 + len(prefixes) * index for index, span_type in enumerate(types)}
        self._inside_offset = len(prefixes) - 1

    @classmethod
    def from_documents(cls, documents: Iterable[Document], scheme: TaggingScheme = "bio") -> Self:
        """Use the sorted types of the spans in `documents`, or the default type if there are no spans."""
        return cls(sorted({span.type for document in documents for span in document.spans}) or ["KEY"], scheme)

    def encode_labels(self, document: Document) -> np.ndarray:
        """Return the label of each word of `document`."""
        labels = np.zeros(len(document.words), np.int64)
        for start, end, span_type in document.spans:
            begin_label = self._begin_labels.get(span_type)
            labels[start:end] = begin_label + self._inside_offset if begin_label else UNKNOWN_LABEL
            labels[start] = begin_label or UNKNOWN_LABEL
        return labels

    def decode_labels(self, labels: np.ndarray) -> tuple[Span, ...]:
        return convert_tags_to_spans([self.names[label] for label in labels.tolist()])

    def decode_greedy(self, logits: np.ndarray, threshold: float = 0) -> tuple[Span, ...]:
        """Return one document's spans. A word is tagged if its best logit exceeds O's by more than `threshold`."""
        return self.decode_labels(np.where(compute_margins(logits) > threshold, 1 + logits[:, 1:].argmax(1), 0))

    def decode_viterbi(
        self, logits: Sequence[np.ndarray], span_cost: float, outside_bias: float
    ) -> list[tuple[Span, ...]]:
        """Return each document's spans with the greatest total logit.

        Args:
            logits: A (word, label) matrix for each document.
            span_cost: The penalty for each span.
            outside_bias: The bonus for each word that is labelled O.
        """
        is_inside = np.array([name.startswith("I-") for name in self.names])
        types = np.array([name[2:] for name in self.names])
        start_scores = np.where(types == "", outside_bias, -span_cost)
        scores = TransitionScores(start_scores, np.where(is_inside & (types[:, None] == types), 0, start_scores))
        return list(map(self.decode_labels, find_viterbi_paths(logits, scores)))


def encode_bioes(document: Document) -> np.ndarray:
    """Return the index in `BIOES_TAGS` of each word's tag. Span types are ignored."""
    labels = np.zeros(len(document.words), np.int64)
    for start, end, _ in document.spans:
        tags = "S" if end - start == 1 else f"B{'I' * (end - start - 2)}E"
        labels[start:end] = list(map(BIOES_TAGS.index, tags))
    return labels


def decode_bioes(logits: Sequence[np.ndarray]) -> list[tuple[Span, ...]]:
    """Return the untyped spans of each sequence's most probable valid BIOES labels."""
    paths = find_viterbi_paths(list(map(log_softmax, logits)), _BIOES_TRANSITIONS)
    return [convert_tags_to_spans([BIOES_TAGS[label] for label in path]) for path in paths]


def compute_margins(logits: np.ndarray) -> np.ndarray:
    """Return, for each word, the best logit other than O's minus O's logit."""
    return logits[:, 1:].max(1) - logits[:, 0]


def compute_rate_matched_threshold(labelled: Sequence[Document], pool_logits: np.ndarray) -> float:
    """Return the threshold that tags the same fraction of the pool's words as the spans cover in `labelled`."""
    tagged_count = sum(span.end - span.start for document in labelled for span in document.spans)
    tagged_fraction = tagged_count / max(sum(len(document.words) for document in labelled), 1)
    return float(np.quantile(compute_margins(pool_logits), 1 - tagged_fraction))


def get_folded_words(document: Document, span: Span) -> tuple[str, ...]:
    """Return the case-folded words of `span`, which are equal for all occurrences of a phrase."""
    return tuple(map(casefold_text, document.words[span.start : span.end]))


def add_repeated_phrases(document: Document, spans: Sequence[Span], word_count: int | None = None) -> tuple[Span, ...]:
    """Return spans for every occurrence of each phrase in `spans`, within the first `word_count` words.

    As in gold labels, `it` is not an occurrence of `IT`, and the `C` of `C++` is not an occurrence of `C`.
    """
    types = {get_folded_words(document, span): span.type for span in spans}
    spellings = {get_folded_words(document, span): " ".join(document.words[span.start : span.end]) for span in spans}
    false_matches = FalseMatchFilter(document.text, document.words, spellings.values(), find_word_offsets)
    matches = {span: get_folded_words(document, span) for span in mark_phrases(document.words[:word_count], types)}
    repeats = [span for span, phrase in matches.items() if not false_matches.is_false_match(span, spellings[phrase])]
    selected = select_longest_spans([*repeats, *spans])
    return tuple(span._replace(type=types[get_folded_words(document, span)]) for span in selected)


def compute_cross_entropy(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the unweighted mean over the words whose label is not `UNKNOWN_LABEL`."""
    rows = np.flatnonzero(labels != UNKNOWN_LABEL)
    losses = -log_softmax(logits[rows])[np.arange(len(rows)), labels[rows]]
    return float(losses.sum(dtype=np.float64) / max(len(rows), 1))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Normalize the last axis. Stored scores depend on the rounding of this formula."""
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def find_viterbi_paths(emissions: Sequence[np.ndarray], scores: TransitionScores) -> list[np.ndarray]:
    """Return the highest-scoring labels of each sequence, given its (word, label) matrix of log scores."""
    non_empty = (index for index, rows in enumerate(emissions) if len(rows))
    order = sorted(non_empty, key=lambda index: -len(emissions[index]))
    paths: dict[int, np.ndarray] = {}
    for indices in batched(order, VITERBI_CHUNK_SIZE):
        paths.update(zip(indices, _decode_chunk([emissions[index] for index in indices], scores), strict=True))
    return [paths.get(index, np.zeros(0, int)) for index in range(len(emissions))]


def _decode_chunk(emissions: list[np.ndarray], scores: TransitionScores) -> list[np.ndarray]:
    """`emissions` is sorted by decreasing length, so the sequences that reach a position form a prefix of it."""
    lengths = np.array([len(rows) for rows in emissions])
    rows, starts = np.concatenate(emissions), np.cumsum(lengths) - lengths
    best_scores, backpointers = scores.start + rows[starts], []
    for position in range(1, lengths[0]):
        active_count = int((lengths > position).sum())
        candidates = best_scores[:active_count, :, None] + scores.transitions
        backpointers.append(candidates.argmax(1))
        best_scores[:active_count] = candidates.max(1) + rows[starts[:active_count] + position]
    labels, current_labels = np.zeros(len(rows), int), (best_scores + scores.end).argmax(1)
    for position, backpointer in reversed(list(enumerate(backpointers, 1))):
        active_count = len(backpointer)
        labels[starts[:active_count] + position] = current_labels[:active_count]
        current_labels[:active_count] = backpointer[np.arange(active_count), current_labels[:active_count]]
    labels[starts] = current_labels
    return np.split(labels, starts[1:])

"""The network's inputs: word vectors and features that are normalized for one unlabelled pool."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from kpray.corpora.document import Document
from kpray.methods.span_ranker.encoding import TokenizedText, WordEncoder
from kpray.phrases.ngrams import NgramFeatures, NgramStatistics, PhraseTable
from kpray.phrases.segmentation import SegmentedText, find_keys
from kpray.phrases.statistics import limit_word_count

ENCODED_SAMPLE_WORDS = 6000  # No more of the pool is encoded.
EMBEDDED_SAMPLE_WORDS = 30_000  # Static vectors cost only a table lookup.


class PoolProfile(NamedTuple):
    """All that the method keeps of an unlabelled pool.

    Attributes:
        statistics: The counts of its phrases.
        mean: The mean contextual word vector.
        std: The standard deviation of each dimension of those vectors.
        static_mean: The mean static word vector.
        topic: The direction from `static_mean` to the words that the pool's documents vote for.
    """

    statistics: NgramStatistics
    mean: np.ndarray
    std: np.ndarray
    static_mean: np.ndarray
    topic: np.ndarray

    @classmethod
    def from_documents(cls, pool: Sequence[Document], encoder: WordEncoder) -> Self:
        """Count the phrases of all of `pool`, and compute the vectors from its first documents."""
        statistics = NgramStatistics.from_texts(map(SegmentedText, pool))
        texts = list(map(SegmentedText, select_sample(pool, EMBEDDED_SAMPLE_WORDS)))
        tokens = list(map(encoder.tokenize_text, texts))
        vectors = np.concatenate(encoder.encode_words(tokens[: len(select_sample(pool))]))
        std = vectors.std(0)
        word_features = [
            NgramFeatures(text, statistics, item.continues_token).compute_word_features()
            for text, item in zip(texts, tokens, strict=True)
        ]
        static_vectors = np.concatenate(list(map(encoder.embed_words, tokens)))
        log_votes = np.concatenate([features["mean_vote"] for features in word_features])
        if len(static_vectors) < EMBEDDED_SAMPLE_WORDS:
            # The words of a small sample could be solved for from its saved mean, so only shared words contribute.
            is_shared = find_keys(statistics.keys, np.concatenate([text.words["key"] for text in texts])) >= 0
            static_vectors, log_votes = static_vectors[is_shared], log_votes[is_shared]
        static_mean = static_vectors.sum(0) / max(len(static_vectors), 1)
        topic = normalize_rows(np.exp(log_votes, dtype=np.float32) @ normalize_rows(static_vectors - static_mean))
        return cls(statistics, vectors.mean(0), std.clip(0.3 * np.median(std) + 1e-3), static_mean, topic)


def select_sample(pool: Sequence[Document], max_words: int = ENCODED_SAMPLE_WORDS) -> list[Document]:
    """Return the first documents of `pool` that have words, or a placeholder if there is none."""
    documents = (document for document in pool if document.words)
    return list(limit_word_count(documents, max_words)) or [Document("", ".", (".",))]


class NetworkInput(NamedTuple):
    """One document, or several that are concatenated.

    Attributes:
        vectors: The standardized contextual vector of each word.
        word_features: A row per word.
        table: The spans to score.
        phrase_features: A row per phrase of `table`.
        phrase_feature_names: The name of each of its columns.
    """

    vectors: np.ndarray
    word_features: np.ndarray
    table: PhraseTable
    phrase_features: np.ndarray
    phrase_feature_names: tuple[str, ...]


class EncodedDocument:
    """A document's word vectors and word features, from which the input for any of its spans can be built.

    Attributes:
        vectors: The standardized contextual vector of each word.
        candidates: The document's candidate spans.
    """

    def __init__(
        self, text: SegmentedText, tokens: TokenizedText, vectors: np.ndarray, encoder: WordEncoder, pool: PoolProfile
    ) -> None:
        self.text, self._ngrams = text, NgramFeatures(text, pool.statistics, tokens.continues_token)
        self.candidates = self._ngrams.candidates
        features = self._ngrams.compute_word_features()
        weights = (features["is_alphanumeric"] * (1 - features["commonness"] / 5).clip(0.05)).astype(np.float32)
        self.vectors = (vectors - pool.mean) / pool.std
        static_directions = normalize_rows(encoder.embed_words(tokens) - pool.static_mean)
        self._weights, title_weights = weights + 1e-3, weights * features["is_in_title"]
        self._cosines = {"cosine_to_pool": static_directions @ pool.topic}
        for name, directions in {"static": static_directions, "contextual": normalize_rows(self.vectors)}.items():
            self._cosines[f"{name}_cosine_to_document"] = directions @ normalize_rows(weights @ directions)
            self._cosines[f"{name}_cosine_to_title"] = directions @ normalize_rows(title_weights @ directions)
        # Standardized within the document, the cosines of all encoders have the same scale.
        self._cosines = {name: _standardize_values(values) for name, values in self._cosines.items()}
        self._word_features = _stack_columns(
            features | {"token_count": np.log1p(np.diff(tokens.pooling.indptr))} | self._cosines
        )

    def build_input(self, table: PhraseTable) -> NetworkInput:
        """Return the network's input for the spans of `table`."""
        features = self._ngrams.compute_phrase_features(table)
        total_weights = sum_spans(self._weights, table.starts, table.ends)
        for name, cosines in self._cosines.items():
            totals = sum_spans(self._weights * cosines, table.starts, table.ends)
            features[name] = table.average_spans(totals / total_weights)
        return NetworkInput(self.vectors, self._word_features, table, _stack_columns(features), tuple(features))


def encode_documents(documents: Sequence[Document], encoder: WordEncoder, pool: PoolProfile) -> list[EncodedDocument]:
    """Encode `documents` in batches."""
    texts = list(map(SegmentedText, documents))
    tokens = list(map(encoder.tokenize_text, texts))
    rows = zip(texts, tokens, encoder.encode_words(tokens), strict=True)
    return [EncodedDocument(*row, encoder, pool) for row in rows]


def compute_labels(document: Document, text: SegmentedText, keys: np.ndarray) -> np.ndarray:
    """Return whether each phrase of `keys` is one of the document's gold spans."""
    starts, ends = np.array([span[:2] for span in document.spans], int).reshape(-1, 2).T
    return np.isin(keys, text.compute_keys(starts, ends))


def sum_spans(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Sum `values`, which has an entry per word, over each span."""
    totals = np.r_[0, np.cumsum(values, dtype=float)]
    return totals[ends] - totals[starts]


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each vector to unit length. A zero vector stays zero."""
    return vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + np.float32(1e-8))


def _standardize_values(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + 1e-3) if len(values) else values


def _stack_columns(features: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.stack(list(features.values()), axis=1, dtype=np.float32)

"""The ranker's inputs: candidates with their embeddings, and with features that are standardized for one pool."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from kpray.corpora.document import Document
from kpray.engine.hardware import Hardware
from kpray.engine.sentence_embedder import SentenceEmbedder
from kpray.phrases import features as lexical
from kpray.phrases.candidates import CONTENT_CLASSES, estimate_title_length, get_pos_class
from kpray.phrases.features import CandidateTable, Salience, build_candidate_table, compute_mean_and_std
from kpray.phrases.statistics import PhraseStatistics

MAX_CACHED_WORDS = 250_000
MIN_COSINE_STD = 0.02
BLOCK_ROWS = 2048  # This bounds the temporary arrays of a row-wise computation.
OPENING_WORD_COUNT = 48  # Embedding more of a document takes longer and does not improve accuracy.


class EmbeddedCandidates(NamedTuple):
    """A candidate table with its embeddings.

    Attributes:
        table: The candidates and their lexical and vote features.
        phrase_vectors: A vector per distinct phrase.
        phrase_indices: The index into `phrase_vectors` for each row of `table`.
        opening_vectors: The embedding of the first `OPENING_WORD_COUNT` words of each document.
        title_vectors: The embedding of each document's title.
    """

    table: CandidateTable
    phrase_vectors: np.ndarray
    phrase_indices: np.ndarray
    opening_vectors: np.ndarray
    title_vectors: np.ndarray


class FeatureScaler(NamedTuple):
    """The normalization constants, which are computed on unlabelled pool documents.

    Attributes:
        topic: The unit vector in the direction of the pool's salient phrases.
        center: The mean phrase vector.
        mean: The mean of each feature.
        std: The standard deviation of each feature.
    """

    topic: np.ndarray
    center: np.ndarray
    mean: np.ndarray
    std: np.ndarray


class CandidateFeatures(NamedTuple):
    """A candidate table with its standardized `features`, and its centered `phrase_vectors`."""

    table: CandidateTable
    features: np.ndarray
    phrase_vectors: np.ndarray
    phrase_indices: np.ndarray


class FeatureExtractor:
    """Computes `CandidateFeatures` for documents from one pool's statistics and a sentence embedder."""

    def __init__(
        self, statistics: PhraseStatistics, salience: Salience, directory: str, hardware: Hardware, prefix: str | None
    ) -> None:
        """Load the embedder in `directory`. `prefix` precedes each embedded text; None selects the embedder's own."""
        self.statistics, self.salience, self.embedder_directory, self.prefix = statistics, salience, directory, prefix
        self._embed = SentenceEmbedder(directory, hardware, prefix)
        self._word_vectors: dict[str, np.ndarray] = {}
        # The trials of a sweep score the same documents.
        self.embed_candidates = lru_cache(maxsize=8)(self._embed_candidates)

    def drop_document_keys(self) -> Self:
        """Return an extractor with the same embedder that treats every document as new, as a saved model does."""
        extractor = copy(self)
        extractor.statistics = replace(self.statistics, document_keys=frozenset())
        extractor.embed_candidates = lru_cache(maxsize=8)(extractor._embed_candidates)
        return extractor

    def fit_scaler(self, documents: tuple[Document, ...]) -> FeatureScaler:
        """Compute the normalization constants on `documents` of the pool."""
        table, phrase_vectors, phrase_indices, *_ = embedded = self.embed_candidates(documents)
        # The topic and the center are saved, so only phrases of several documents contribute to them.
        is_counted, votes = table.statistics_rows >= 0, np.zeros(len(phrase_vectors), np.float32)
        votes[phrase_indices[is_counted]] = self.salience.votes[table.statistics_rows[is_counted]]
        topic = normalize([votes @ phrase_vectors])[0].astype(np.float32)
        center, _ = compute_mean_and_std(phrase_vectors[phrase_indices[is_counted]])
        table = add_cosine_features(embedded, topic)
        min_stds = [MIN_COSINE_STD if name.startswith("cosine") else lexical.MIN_STD for name in table.features]
        return FeatureScaler(topic, center, *compute_mean_and_std(table.stack_features(), np.array(min_stds)))

    def extract_features(self, documents: Sequence[Document], scaler: FeatureScaler) -> CandidateFeatures:
        """Return the candidates of `documents`, normalized by `scaler`. Large inputs bypass the cache."""
        embed = self.embed_candidates if len(documents) <= lexical.TABLE_BATCH_SIZE else self._embed_candidates
        embedded = embed(tuple(documents))
        table = add_cosine_features(embedded, scaler.topic)
        features = (table.stack_features() - scaler.mean) / scaler.std
        return CandidateFeatures(table, features, embedded.phrase_vectors - scaler.center, embedded.phrase_indices)

    def _embed_candidates(self, documents: tuple[Document, ...]) -> EmbeddedCandidates:
        table = self.salience.add_vote_features(build_candidate_table(documents, self.statistics))
        indices: dict[str, int] = {}
        phrase_indices = np.array([indices.setdefault(phrase, len(indices)) for phrase in table.phrases], int)
        opening_vectors = self._embed([" ".join(document.words[:OPENING_WORD_COUNT]) for document in documents])
        titles = [" ".join(document.words[: estimate_title_length(document)]) for document in documents]
        title_vectors = self._embed(titles, batch_size=128)
        phrase_vectors = self._embed_phrases(list(indices), title_vectors.shape[1])
        return EmbeddedCandidates(table, phrase_vectors, phrase_indices, opening_vectors, title_vectors)

    def _embed_phrases(self, phrases: list[str], embedding_size: int) -> np.ndarray:
        """Return the normalized sum of each phrase's content word embeddings.

        These sums rank about as well as phrase embeddings, and there are far fewer words than phrases to embed.
        """
        if not phrases:
            return np.zeros((0, embedding_size), np.float32)
        vectorizer = CountVectorizer(analyzer=_get_content_words, dtype=np.float32)
        counts, words = vectorizer.fit_transform(phrases), sorted(vectorizer.vocabulary_)
        if len(cache := self._word_vectors) > MAX_CACHED_WORDS:
            cache.clear()
        if new_words := [word for word in words if word not in cache]:
            cache.update(zip(new_words, self._embed(new_words, batch_size=512).astype(np.float16), strict=True))
        return normalize(counts @ np.array([cache[word] for word in words], np.float32), copy=False)


def split_into_blocks(row_count: int) -> list[slice]:
    """Return consecutive slices of at most `BLOCK_ROWS` rows that cover `row_count` rows."""
    return [slice(start, start + BLOCK_ROWS) for start in range(0, row_count, BLOCK_ROWS)]


def add_cosine_features(embedded: EmbeddedCandidates, topic: np.ndarray) -> CandidateTable:
    """Return the table with each candidate's cosine to `topic`, to its document's opening and to its title."""
    table, phrase_vectors, phrase_indices, opening_vectors, title_vectors = embedded
    features, document_indices = {"cosine_to_pool": (phrase_vectors @ topic)[phrase_indices]}, table.document_indices
    for name, vectors in {"cosine_to_opening": opening_vectors, "cosine_to_title": title_vectors}.items():
        cosines = np.empty(len(phrase_indices), np.float32)
        for rows in split_into_blocks(len(phrase_indices)):
            cosines[rows] = np.einsum("ij,ij->i", phrase_vectors[phrase_indices[rows]], vectors[document_indices[rows]])
        max_cosines = np.full(len(vectors), -1, np.float32)
        np.maximum.at(max_cosines, document_indices, cosines)
        features |= {name: cosines, f"{name}_gap": cosines - max_cosines[document_indices]}
    return replace(table, features=table.features | features)


def _get_content_words(phrase: str) -> list[str]:
    return [word for word in phrase.split(" ") if get_pos_class(word) in CONTENT_CLASSES] or [phrase]

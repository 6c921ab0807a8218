"""Stratified sampling, diversified within each cluster by the Jaccard similarity of words (SC-J).

Each cluster starts with its top scorer, and then adds the document whose maximum similarity to the cluster's selected
documents is lowest. The similarity is |A ∩ B| / |A ∪ B|, where A and B are two documents' sets of case-folded words.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from kpray.corpora.words import casefold_text, split_words
from kpray.sampling.base import Pool
from kpray.sampling.diversity import Similarity, select_least_similar
from kpray.sampling.stratified import Options

VERSION = 1


def pick(pool: Pool, k: int, options: Options, rng: np.random.Generator) -> list[int]:
    """Return `k` pool indices, selected farthest-first by Jaccard similarity."""

    def build_similarity(members: np.ndarray) -> Similarity:
        document_words = _build_document_word_matrix(tuple(pool.texts))[members]
        word_documents, set_sizes = document_words.T.tocsr(), document_words.getnnz(axis=1)

        def compute_jaccard(position: int) -> np.ndarray:
            intersection_sizes = (document_words[position] @ word_documents).toarray().ravel()
            return intersection_sizes / np.maximum(set_sizes + set_sizes[position] - intersection_sizes, 1)

        return compute_jaccard

    return select_least_similar(pool, k, options, build_similarity)


@lru_cache(maxsize=2)  # Splitting words costs more than selecting, and a sweep samples one pool many times.
def _build_document_word_matrix(texts: tuple[str, ...]) -> Any:
    """Return a sparse binary matrix with one row per text and one column per word."""
    from sklearn.feature_extraction import DictVectorizer

    word_sets = (dict.fromkeys(split_words(casefold_text(text)), 1) for text in texts)
    return DictVectorizer(dtype=np.int32).fit_transform(word_sets)

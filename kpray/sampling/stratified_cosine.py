"""Stratified sampling, diversified within each cluster by the cosine similarity of embeddings (SC-C).

Each cluster starts with its top scorer, and then adds the document whose maximum similarity to the cluster's selected
documents is lowest.
"""

import numpy as np

from kpray.sampling.base import Pool
from kpray.sampling.diversity import Similarity, select_least_similar
from kpray.sampling.stratified import Options

VERSION = 1


def pick(pool: Pool, k: int, options: Options, rng: np.random.Generator) -> list[int]:
    """Return `k` pool indices, selected farthest-first by cosine similarity."""
    from sklearn.preprocessing import normalize

    def build_similarity(members: np.ndarray) -> Similarity:
        assert pool.embeddings is not None
        vectors = normalize(pool.embeddings[members].astype(np.float64), copy=False)
        return lambda position: vectors @ vectors[position]

    return select_least_similar(pool, k, options, build_similarity)

"""The documents with the highest mean cosine to the cluster means (C)."""

import numpy as np

from kpray.sampling.base import Clustered, Pool

VERSION = 1
Options = Clustered


def pick(pool: Pool, k: int, options: Clustered, rng: np.random.Generator) -> list[int]:
    """Return the indices of the `k` documents with the highest `Clustering.scores`."""
    assert pool.clustering
    return pool.clustering.ranking()[:k].tolist()

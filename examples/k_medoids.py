"""k-medoids: select the documents that maximize the pool's similarity to its nearest selected document.

This is the greedy BUILD phase of PAM with cosine similarity. PAM's SWAP phase is omitted, so that the sample for a
smaller k is a prefix of the sample for a larger k.
"""

import numpy as np

from kpray.sampling.base import Embedded, Pool
from kpray.settings import Count, Seed


class Options(Embedded):
    represented: Count = 1000  # The size of the random subsample that represents the pool. It bounds time and memory.
    data_seed: Seed = 42  # The seed of `rng`.


def pick(pool: Pool, k: int, options: Options, rng: np.random.Generator) -> list[int]:
    """Return the pool indices of `k` medoids, in selection order."""
    sample = rng.permutation(len(pool.texts))[: options.represented]
    cosines = pool.embeddings[sample] @ pool.embeddings.T  # The embeddings are unit vectors.
    nearest_cosines = np.full(len(sample), -1, cosines.dtype)  # From each sampled document to its nearest medoid.

    def compute_gains(rows: np.ndarray) -> np.ndarray:
        """Return, for each pool document, the total increase of `nearest_cosines[rows]` if it became a medoid."""
        return np.maximum(cosines[rows] - nearest_cosines[rows, None], 0).sum(0, dtype=np.float64)

    gains, medoids = compute_gains(np.arange(len(sample))), []
    for _ in range(k):
        medoids.append(medoid := int(gains.argmax()))
        reassigned_rows = np.flatnonzero(cosines[:, medoid] > nearest_cosines)
        gains -= compute_gains(reassigned_rows)
        nearest_cosines[reassigned_rows] = cosines[reassigned_rows, medoid]
        gains += compute_gains(reassigned_rows)
        gains[medoid] = -np.inf
    return medoids

"""The top scorers of each cluster, in proportion to its size (SC).

Samples are allocated one at a time by the Sainte-Laguë rule: the next goes to the cluster with the greatest quotient
size / (2 × samples so far + 1), so every prefix is a proportional sample too. With `allocation: equal`, clusters are
visited round-robin, the largest first.
"""

from typing import Literal

import numpy as np

from kpray.sampling.base import Clustered, Pool
from kpray.sampling.kmeans import Clustering

VERSION = 1

Allocation = Literal["proportional", "equal"]


class Options(Clustered):
    """Settings of the samplers that allocate the k samples to clusters."""

    allocation: Allocation = "proportional"


def pick(pool: Pool, k: int, options: Options, rng: np.random.Generator) -> list[int]:
    """Return the first `k` indices of `order_pool`."""
    assert pool.clustering
    return order_pool(pool.clustering, options.allocation)[:k].tolist()


def order_pool(clustering: Clustering, allocation: Allocation) -> np.ndarray:
    """Return all document indices in selection order."""
    ranking = clustering.ranking()
    labels = clustering.labels[ranking]
    cluster_sizes = np.bincount(labels)
    ranks_in_cluster = np.empty_like(ranking)
    for cluster, size in enumerate(cluster_sizes):
        ranks_in_cluster[labels == cluster] = np.arange(size)
    quotients = (cluster_sizes[labels] if allocation == "proportional" else 1) / (2 * ranks_in_cluster + 1)
    return ranking[np.lexsort((-cluster_sizes[labels], -quotients))]

"""Farthest-first selection within clusters, shared by `stratified-jaccard` and `stratified-cosine`."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from kpray.sampling import stratified
from kpray.sampling.base import Pool

# Maps the position of one member of a cluster to its similarity to every member.
type Similarity = Callable[[int], np.ndarray]


def select_least_similar(
    pool: Pool, k: int, options: stratified.Options, build_similarity: Callable[[np.ndarray], Similarity]
) -> list[int]:
    """Return `k` pool indices, allocated to clusters as by `stratified` and selected farthest-first in each.

    Args:
        pool: A pool with a clustering.
        k: The number of documents to select.
        options: Gives the `allocation`.
        build_similarity: Takes the pool indices of one cluster's members. Clusters are processed one at a time, so
            that only one cluster's vectors are in memory.
    """
    assert pool.clustering
    labels, ranking = pool.clustering.labels, pool.clustering.ranking()
    sample_clusters = labels[stratified.order_pool(pool.clustering, options.allocation)[:k]]
    indices = np.empty(len(sample_clusters), int)
    for cluster, count in Counter(sample_clusters).items():
        members = ranking[labels[ranking] == cluster]
        indices[sample_clusters == cluster] = _select_farthest_first(members, count, build_similarity(members))
    return indices.tolist()


def _select_farthest_first(members: np.ndarray, count: int, compute_similarity: Similarity) -> list[int]:
    """Return `count` of `members`. They are sorted by descending score, so the higher score starts and wins ties."""
    max_similarities, selected = np.full(len(members), -np.inf), []
    for _ in range(count):
        position = int(max_similarities.argmin())
        selected.append(members[position])
        max_similarities = np.maximum(max_similarities, compute_similarity(position))
        max_similarities[position] = np.inf
    return selected

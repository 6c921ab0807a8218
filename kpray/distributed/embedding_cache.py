"""The embeddings and clusterings of pools: read from the disk cache, or computed with Ray Data and then cached.

A failure to write the cache is ignored, and a corrupt entry is computed again.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from kpray.distributed.cluster import Cluster, connect_to_cluster
from kpray.distributed.embedding import embed_pool
from kpray.distributed.kmeans import cluster_embeddings
from kpray.distributed.resources import ResourceConfig
from kpray.files import compute_digest, get_cache_directory, open_atomic
from kpray.models import ModelFiles
from kpray.sampling.base import Pool
from kpray.sampling.kmeans import CLUSTERING_VERSION, Clustering, ClusteringSpec, list_candidate_cluster_counts

_CACHE_READ_ERRORS = (OSError, ValueError, EOFError, BadZipFile)

logger = logging.getLogger(__name__)

type PoolTexts = Mapping[ClusteringSpec, Sequence[str]]


class KMeansKey(NamedTuple):
    """The cache key of one k-means fit."""

    embeddings_key: str
    cluster_count: int
    seed: int


def cluster_pools(texts: PoolTexts, cluster: Cluster) -> dict[ClusteringSpec, Pool]:
    """Return the embedded and clustered pool of each spec. Whatever the cache lacks is computed on `cluster`."""
    candidates, embeddings = _list_candidate_keys(texts, cluster.resource_config.precision), {}
    for spec, keys in candidates.items():
        if (key := keys[0].embeddings_key) not in embeddings:
            embeddings[key] = _load_or_embed(key, texts[spec], spec.embedder, cluster)
    return _build_pools(texts, candidates, embeddings)


def load_or_cluster_pools(
    texts: PoolTexts, resource_config: ResourceConfig, show_status: Callable[[str], None] = logger.info
) -> dict[ClusteringSpec, Pool]:
    """Return the same pools as `cluster_pools`, but start Ray only if the cache lacks an entry."""
    candidates = _list_candidate_keys(texts, resource_config.precision)
    keys = set(chain(*candidates.values()))
    embeddings_keys = {key.embeddings_key for key in keys}
    embeddings = {key: vectors for key in embeddings_keys if (vectors := _read_embeddings(key)) is not None}
    if embeddings.keys() == embeddings_keys and all(map(_read_clustering, keys)):
        return _build_pools(texts, candidates, embeddings)
    show_status("Starting Ray")
    with connect_to_cluster(resource_config) as cluster:
        show_status("Embedding and clustering")
        return cluster_pools(texts, cluster)


def _list_candidate_keys(texts: PoolTexts, precision: str | None) -> dict[ClusteringSpec, list[KMeansKey]]:
    """Return, for each spec, one key per cluster count to try."""
    embeddings_keys, candidates = {}, {}
    for spec, pool_texts in texts.items():
        if (inputs := (spec.pool_digest, spec.embedder)) not in embeddings_keys:
            texts_digest = compute_digest([compute_digest(batch) for batch in batched(pool_texts, 1000)])
            identity = [CLUSTERING_VERSION, spec.embedder.embedder_identity, precision, texts_digest]
            embeddings_keys[inputs] = compute_digest(identity)
        cluster_counts = list_candidate_cluster_counts(spec.clusters, len(pool_texts))
        candidates[spec] = [KMeansKey(embeddings_keys[inputs], count, spec.seed) for count in cluster_counts]
    return candidates


def _build_pools(
    texts: PoolTexts, candidates: Mapping[ClusteringSpec, list[KMeansKey]], embeddings: Mapping[str, np.ndarray]
) -> dict[ClusteringSpec, Pool]:
    """Fit the candidates that are not cached, and give each pool the clustering with the best silhouette score."""
    keys = set(chain(*candidates.values()))
    clusterings = {key: clustering for key in keys if (clustering := _read_clustering(key))}
    for embeddings_key, vectors in embeddings.items():
        if missing := sorted(key for key in keys - clusterings.keys() if key.embeddings_key == embeddings_key):
            configs = [(key.cluster_count, key.seed) for key in missing]
            for key, clustering in zip(missing, cluster_embeddings(vectors, configs), strict=True):
                clusterings[key] = clustering
                with suppress(OSError), open_atomic(_get_cache_path(compute_digest(key), ".npz")) as file:
                    np.savez(file, labels=clustering.labels, scores=clustering.scores, silhouette=clustering.silhouette)
    best = {spec: max(candidates[spec], key=lambda key: clusterings[key].silhouette) for spec in texts}
    return {spec: Pool(texts[spec], embeddings[key.embeddings_key], clusterings[key]) for spec, key in best.items()}


def _load_or_embed(key: str, texts: Sequence[str], embedder: ModelFiles, cluster: Cluster) -> np.ndarray:
    if (vectors := _read_embeddings(key)) is None:
        vectors = embed_pool(texts, embedder, cluster)
        with suppress(OSError), open_atomic(_get_cache_path(key, ".npy")) as file:
            np.save(file, vectors)
    return vectors


def _read_embeddings(key: str) -> np.ndarray | None:
    with suppress(*_CACHE_READ_ERRORS):
        return np.load(_get_cache_path(key, ".npy"), mmap_mode="r")
    return None


def _read_clustering(key: KMeansKey) -> Clustering | None:
    with suppress(*_CACHE_READ_ERRORS), np.load(_get_cache_path(compute_digest(key), ".npz")) as arrays:
        return Clustering(arrays["labels"], arrays["scores"], float(arrays["silhouette"]))
    return None


def _get_cache_path(key: str, suffix: str) -> Path:
    return get_cache_directory() / "pools" / f"{key}{suffix}"

"""K-means clustering of a pool's embeddings, and the document scores that samplers rank by."""

from dataclasses import dataclass

import numpy as np

from kpray.models import ModelFiles

CLUSTERING_VERSION = 1  # It covers the embeddings too, and is part of trial IDs and cache keys.
AUTO_CLUSTER_COUNTS = (2, 3, 4, 5, 6, 8, 10, 15, 20, 25, 30, 40, 50)
SILHOUETTE_SAMPLE_SIZE = 3000  # The cost of a silhouette score is quadratic in the sample size.


@dataclass(frozen=True)
class ClusteringSpec:
    """The inputs that determine a clustering. Trials with equal specs share one."""

    pool_digest: str
    embedder: ModelFiles
    clusters: int | str  # A cluster count, or "auto".
    seed: int


@dataclass(frozen=True, eq=False)
class Clustering:
    """The result of k-means on a pool.

    Attributes:
        labels: The cluster index of each document.
        scores: Each document's mean cosine similarity to all cluster means.
        silhouette: The silhouette score on a sample of the documents, or -1 where it is undefined.
    """

    labels: np.ndarray
    scores: np.ndarray
    silhouette: float

    @property
    def count(self) -> int:
        """The number of non-empty clusters."""
        return len(np.unique(self.labels))

    def ranking(self) -> np.ndarray:
        """Return the document indices by descending score. Ties keep the pool's order."""
        return np.argsort(-self.scores, kind="stable")


def list_candidate_cluster_counts(clusters: int | str, document_count: int) -> list[int]:
    """Return the cluster counts to fit for the setting `clusters`. The caller keeps the highest silhouette."""
    if isinstance(clusters, int):
        return [clusters]
    return [count for count in AUTO_CLUSTER_COUNTS if count <= document_count // 2] or [1]


def fit_clustering(embeddings: np.ndarray, cluster_count: int, seed: int) -> Clustering:
    """Run k-means on one thread, since parallel summation would make the result depend on the machine."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        labels = KMeans(cluster_count, random_state=seed).fit_predict(embeddings)
        means = np.stack([embeddings[labels == label].mean(0, dtype=np.float64) for label in np.unique(labels)])
        scores = compute_cluster_scores(embeddings, means)
        sample = np.random.default_rng(0).permutation(len(labels))[:SILHOUETTE_SAMPLE_SIZE]
        has_silhouette = 1 < len(np.unique(labels[sample])) < len(sample)
        silhouette = silhouette_score(embeddings[sample], labels[sample]) if has_silhouette else -1
    return Clustering(labels, scores, float(silhouette))


def compute_cluster_scores(embeddings: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the mean cosine similarity of each row of `embeddings` to the cluster `means`."""
    from sklearn.preprocessing import normalize

    return normalize(embeddings.astype(np.float64)) @ normalize(means).mean(0)


def assign_to_clusters(embeddings: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each embedding's nearest mean, and the sum of each cluster's embeddings."""
    vectors = embeddings.astype(np.float64)
    labels = (2 * vectors @ means.T - np.square(means).sum(1)).argmax(1)
    return labels.astype(np.int32), (labels == np.arange(len(means))[:, None]) @ vectors


def sample_row_indices(row_count: int, sample_size: int, seed: int) -> np.ndarray:
    """Return at most `sample_size` distinct random indices below `row_count`, sorted."""
    return np.sort(np.random.default_rng(seed).permutation(row_count)[:sample_size])

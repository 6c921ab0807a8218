"""K-means on Ray Data. A small pool is fitted at once. A large one is fitted on a sample, then refined in blocks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import ray.data

from kpray.distributed.datasets import execute_dataset
from kpray.distributed.failures import MAX_TASK_RETRIES
from kpray.distributed.ray_compat import allow_retry_options
from kpray.sampling import kmeans
from kpray.sampling.kmeans import Clustering

MAX_FIT_ROWS = 50_000  # A larger pool is first clustered on a sample of this size.
BLOCK_ROWS = 32_768
MAX_ITERATIONS = 10
CONVERGENCE_TOLERANCE = 0.002  # Refinement stops when at most this fraction of the rows changes cluster.


def cluster_embeddings(embeddings: np.ndarray, configs: Sequence[tuple[int, int]]) -> list[Clustering]:
    """Return a clustering of the rows of `embeddings` for each (cluster count, seed) pair in `configs`."""
    row_count = len(embeddings)
    if row_count <= MAX_FIT_ROWS:
        reference = ray.put(np.asarray(embeddings))
        return _map_on_ray(lambda config: kmeans.fit_clustering(ray.get(reference), *config), configs)
    blocks = [ray.put(np.asarray(embeddings[start : start + BLOCK_ROWS])) for start in range(0, row_count, BLOCK_ROWS)]
    seeds = {seed for _, seed in configs}
    samples = {seed: ray.put(embeddings[kmeans.sample_row_indices(row_count, MAX_FIT_ROWS, seed)]) for seed in seeds}
    sample_fits = _map_on_ray(lambda config: _fit_sample(ray.get(samples[config[1]]), *config), configs)
    return [_refine_clustering(blocks, means, silhouette) for means, silhouette in sample_fits]


def _fit_sample(sample: np.ndarray, cluster_count: int, seed: int) -> tuple[np.ndarray, float]:
    """Return the cluster means and the silhouette score of `sample`."""
    fitted = kmeans.fit_clustering(sample, cluster_count, seed)
    return np.stack([sample[fitted.labels == label].mean(0) for label in np.unique(fitted.labels)]), fitted.silhouette


def _refine_clustering(blocks: list[ray.ObjectRef], means: np.ndarray, silhouette: float) -> Clustering:
    """Run Lloyd's algorithm over all `blocks`, starting from `means`."""
    previous_labels = None
    for _ in range(MAX_ITERATIONS):
        assignments = _map_on_ray(partial(_apply_to_block, kmeans.assign_to_clusters, means), blocks)
        block_labels, block_sums = zip(*assignments, strict=True)
        labels = np.concatenate(block_labels)
        sizes = np.bincount(labels, minlength=len(means))
        means = np.where(sizes[:, None] > 0, np.sum(block_sums, 0) / sizes[:, None].clip(1), means)
        if previous_labels is not None and np.mean(labels != previous_labels) <= CONVERGENCE_TOLERANCE:
            break
        previous_labels = labels
    block_scores = _map_on_ray(partial(_apply_to_block, kmeans.compute_cluster_scores, means[sizes > 0]), blocks)
    return Clustering(labels, np.concatenate(block_scores), silhouette)


def _apply_to_block(function: Callable[[np.ndarray, np.ndarray], Any], means: np.ndarray, block: ray.ObjectRef) -> Any:
    return function(ray.get(block), means)


def _map_on_ray[ItemT, ResultT](function: Callable[[ItemT], ResultT], items: Sequence[ItemT]) -> list[ResultT]:
    """Apply `function` to each item in its own task, in order. Results are pickled, so they need not be columnar."""

    def compute_row(row: dict[str, Any]) -> dict[str, Any]:
        return row | {"result": ray.cloudpickle.dumps(function(items[row["id"]]))}

    rows = ray.data.range(len(items), override_num_blocks=len(items))
    with allow_retry_options():
        blocks = execute_dataset(rows.map(compute_row, num_cpus=1, max_retries=MAX_TASK_RETRIES), "clustering")
    return [ray.cloudpickle.loads(result) for block in blocks for result in block["result"]]

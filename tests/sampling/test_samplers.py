"""The selection rule of each clustering sampler, and the clustering."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_similarity

from kpray.sampling import SAMPLERS
from kpray.sampling.base import Pool
from kpray.sampling.kmeans import Clustering, fit_clustering, list_candidate_cluster_counts

deterministic = settings(derandomize=True, deadline=None, max_examples=50)
cluster_sizes = st.lists(st.integers(1, 15), min_size=1, max_size=6)


def make_pool(sizes, scores=None):
    rng = np.random.default_rng(sum(sizes))
    labels = np.repeat(np.arange(len(sizes)), sizes)
    scores = rng.random(len(labels)) if scores is None else np.array(scores)
    texts = [" ".join(rng.choice(list("abcdefgHh"), rng.integers(1, 7))) for _ in labels]
    return Pool(texts, rng.normal(size=(len(labels), 4)), Clustering(labels, scores, 0))


def select_indices(name, pool, k, **options):
    return SAMPLERS[name].select_indices(pool, k, SAMPLERS[name].options_class(**options))


def test_random_sample_depends_on_data_seed():
    assert select_indices("random", make_pool([50]), 5, data_seed=1) != select_indices(
        "random", make_pool([50]), 5, data_seed=2
    )


def test_cluster_takes_the_top_scores_and_ties_go_to_the_earlier_document():
    assert select_indices("cluster", make_pool([2, 2], [0.1, 0.5, 0.9, 0.5]), 3) == [2, 1, 3]


@deterministic
@given(cluster_sizes)
def test_stratified_allocates_by_sainte_lague_and_selects_each_clusters_top_scorer(sizes):
    pool, sample_counts = make_pool(sizes), np.zeros(len(sizes))
    labels, scores = pool.clustering.labels, pool.clustering.scores.copy()
    for index in select_indices("stratified", pool, sum(sizes)):
        quotients = np.array(sizes) / (2 * sample_counts + 1)
        assert quotients[labels[index]] == quotients.max()
        assert scores[index] == scores[labels == labels[index]].max()
        sample_counts[labels[index]] += 1
        scores[index] = -1


@pytest.mark.parametrize(("allocation", "expected_counts"), [("proportional", [6, 3, 1]), ("equal", [4, 3, 3])])
def test_stratified_allocation_gives_the_expected_counts(allocation, expected_counts):
    pool = make_pool([60, 30, 10])
    counts = Counter(pool.clustering.labels[select_indices("stratified", pool, 10, allocation=allocation)])
    assert [counts[cluster] for cluster in range(3)] == expected_counts


def compute_jaccard(pool, first, second):
    first, second = (set(pool.texts[index].lower().split()) for index in (first, second))
    return len(first & second) / len(first | second)


def compute_cosine(pool, first, second):
    first, second = pool.embeddings[[first, second]]
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


@pytest.mark.parametrize(("name", "compute_similarity"), [("jaccard", compute_jaccard), ("cosine", compute_cosine)])
@deterministic
@given(cluster_sizes, st.sampled_from(["proportional", "equal"]))
def test_diversity_samplers_keep_the_allocation_and_add_the_least_similar_document(
    name, compute_similarity, sizes, allocation
):
    pool, k = make_pool(sizes), sum(sizes)
    labels, scores = pool.clustering.labels, pool.clustering.scores
    indices = select_indices(f"stratified-{name}", pool, k, allocation=allocation)
    assert list(labels[indices]) == list(labels[select_indices("stratified", pool, k, allocation=allocation)])
    for cluster in range(len(sizes)):
        cluster_indices = [index for index in indices if labels[index] == cluster]
        for position, index in enumerate(cluster_indices):
            max_similarities = {
                candidate: max(
                    (compute_similarity(pool, candidate, previous) for previous in cluster_indices[:position]),
                    default=0,
                )
                for candidate in cluster_indices[position:]
            }
            assert index == min(
                max_similarities, key=lambda candidate: (max_similarities[candidate], -scores[candidate])
            )


def test_scores_are_mean_cosines_to_the_cluster_means_and_the_silhouette_finds_the_count():
    rng = np.random.default_rng(0)
    points = np.repeat(rng.normal(size=(4, 16)), 20, axis=0) + 0.05 * rng.normal(size=(80, 16))
    best = max(
        (fit_clustering(points, count, 1) for count in list_candidate_cluster_counts("auto", 80)),
        key=lambda clustering: clustering.silhouette,
    )
    assert best.count == 4
    assert best.scores == pytest.approx(cosine_similarity(points, points.reshape(4, 20, 16).mean(1)).mean(1))

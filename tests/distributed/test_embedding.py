"""Embedding and clustering with Ray Data give the results of a single process."""

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from sklearn.metrics import adjusted_rand_score

from kpray.distributed import kmeans
from kpray.distributed.cluster import Cluster
from kpray.distributed.embedding import embed_pool
from kpray.distributed.resources import ResourceConfig
from kpray.engine.hardware import Hardware
from kpray.engine.sentence_embedder import SentenceEmbedder
from kpray.sampling.kmeans import fit_clustering

pytestmark = pytest.mark.usefixtures("shared_ray")


def test_embeddings_equal_those_of_sentence_transformers_for_any_blocks_and_batches(minilm, demo):
    texts = [document.text for document in (*demo.pool, *demo.test)]
    cluster = Cluster(ResourceConfig(gpus_per_trial=0))
    vectors = embed_pool(texts, minilm, cluster, block_count=1)
    assert isinstance(vectors, np.memmap)
    assert np.array_equal(embed_pool(texts, minilm, cluster, block_count=2), vectors)

    directory = str(minilm.get_embedder_directory())
    embed_texts = SentenceEmbedder(directory, Hardware.detect())
    assert np.concatenate([embed_texts([text]) for text in texts[:20]]) == pytest.approx(vectors[:20], abs=2e-3)
    expected = SentenceTransformer(directory, device="cpu").encode(texts[:20], normalize_embeddings=True)
    assert SentenceEmbedder(directory, Hardware())(texts[:20]) == pytest.approx(expected, abs=1e-5)
    assert (expected * vectors[:20]).sum(1).min() > 0.999


def test_clustering_a_sample_and_refining_it_in_blocks_agrees_with_a_single_fit(monkeypatch):
    rng = np.random.default_rng(0)
    vectors = (4 * np.eye(5, 8)[rng.integers(5, size=900)] + rng.normal(size=(900, 8))).astype(np.float32)
    monkeypatch.setattr(kmeans, "MAX_FIT_ROWS", 200)
    monkeypatch.setattr(kmeans, "BLOCK_ROWS", 400)
    [actual] = kmeans.cluster_embeddings(vectors, [(5, 1)])
    expected = fit_clustering(vectors, 5, 1)
    assert adjusted_rand_score(actual.labels, expected.labels) > 0.99
    assert actual.scores == pytest.approx(expected.scores, abs=0.01)

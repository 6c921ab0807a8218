"""The contract of every sampler: those in the registry, and the example plug-in."""

import pickle
import runpy
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kpray.sampling import SAMPLERS
from kpray.sampling.base import Pool, Sampler
from kpray.sampling.kmeans import Clustering

k_medoids = ModuleType("k_medoids")
vars(k_medoids).update(runpy.run_path(str(Path(__file__).parents[2] / "examples" / "k_medoids.py")), VERSION=1)
ALL_SAMPLERS = SAMPLERS | {"k-medoids": Sampler.from_module(k_medoids)}
# Selection sends no request to the language model.
SETTINGS = {"llm_endpoint": "http://localhost/v1", "llm_model": "unused", "round_size": 4, "shortlist_size": 9}

# The ranges are small, so that texts, embeddings and scores tie, and some cluster indices are unused.
row_strategy = st.tuples(
    st.sampled_from(["a", "a b", "B c!", "語", "?"]), st.integers(0, 5), st.integers(0, 3), st.integers(0, 2)
)


def score_phrases(selected, candidates):
    return [{("a",): (index + len(selected)) % 3 / 2} if index % 4 else {} for index in candidates]


def make_pool(rows):
    texts, angles, labels, scores = zip(*rows, strict=True)
    embeddings = np.stack([np.cos(angles), np.sin(angles)], axis=1, dtype=np.float32)
    return Pool(texts, embeddings, Clustering(np.array(labels), np.array(scores, float), 0), score_phrases)


def make_options(sampler):
    fields = sampler.options_class.model_fields
    return sampler.options_class(**{key: value for key, value in SETTINGS.items() if key in fields})


@pytest.mark.parametrize("name", ALL_SAMPLERS)
@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(row_strategy, min_size=1, max_size=30), st.data())
def test_indices_are_distinct_and_extend_those_of_a_smaller_k_without_modifying_the_pool(name, rows, data):
    sampler, k = ALL_SAMPLERS[name], data.draw(st.integers(1, len(rows)))
    pool = make_pool(rows) if sampler.needs_clusters else Pool(make_pool(rows).texts, score_phrases=score_phrases)
    initial_state = pickle.dumps([pool, np.random.get_state()])
    all_indices, first_indices = (
        sampler.select_indices(pool, count, make_options(sampler)) for count in (len(rows), k)
    )

    expected_count = pool.clustering.count if sampler.generates_documents else len(rows)
    assert len(set(all_indices)) == len(all_indices) == expected_count
    assert all(type(index) is int and 0 <= index < len(rows) for index in all_indices)
    assert first_indices == all_indices[:k]
    assert pickle.dumps([pool, np.random.get_state()]) == initial_state


@pytest.mark.parametrize("name", ALL_SAMPLERS)
def test_sampler_has_a_description_and_uses_rng_only_if_it_has_a_data_seed(name):
    sampler, rng = ALL_SAMPLERS[name], np.random.default_rng(1)
    initial_state = rng.bit_generator.state
    sampler.pick(make_pool([("a", index, index % 2, index) for index in range(6)]), 3, make_options(sampler), rng)
    assert (rng.bit_generator.state != initial_state) == ("data_seed" in sampler.options_class.model_fields)
    assert sampler.description.partition("\n")[0].endswith(".")


def test_select_indices_seeds_the_generator_with_data_seed():
    sampler = SAMPLERS["random"]
    indices = sampler.select_indices(Pool(["a"] * 50), 5, sampler.options_class(data_seed=7))
    assert indices == np.random.default_rng(7).permutation(50)[:5].tolist()


def test_each_medoid_of_the_example_maximizes_the_total_similarity():
    pool = make_pool([("a", angle, 0, 0) for angle in np.random.default_rng(0).random(40) * 6])
    medoids = ALL_SAMPLERS["k-medoids"].select_indices(pool, 8, k_medoids.Options())
    cosines = pool.embeddings @ pool.embeddings.T
    for position, medoid in enumerate(medoids):
        totals = [cosines[:, [*medoids[:position], candidate]].max(1).sum() for candidate in range(40)]
        assert totals[medoid] == pytest.approx(max(totals))

"""Viterbi decoding, compared with an exhaustive search."""

from itertools import product

import numpy as np
import pytest

from kpray.methods.common.decoding import TagSet, TransitionScores, find_viterbi_paths


@pytest.mark.parametrize("seed", range(10))
def test_viterbi_finds_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    scores = TransitionScores(rng.normal(size=3), rng.normal(size=(3, 3)), rng.normal(size=3))
    emissions = [rng.normal(size=(length, 3)) for length in rng.integers(0, 6, 8)]

    def find_best_path(rows):
        def score_path(path):
            transition_sum = scores.transitions[path[:-1], path[1:]].sum()
            return scores.start[path[0]] + transition_sum + rows[range(len(rows)), path].sum() + scores.end[path[-1]]

        return max(map(list, product(range(3), repeat=len(rows))), key=score_path) if len(rows) else []

    assert [path.tolist() for path in find_viterbi_paths(emissions, scores)] == list(map(find_best_path, emissions))


@pytest.mark.parametrize(("scheme", "seed"), list(product(["io", "bio"], range(4))))
def test_a_span_cost_and_an_outside_bias_give_the_best_of_all_label_sequences(scheme, seed):
    tag_set, rng = TagSet(["a", "b"], scheme), np.random.default_rng(seed)
    logits, span_cost, outside_bias = rng.normal(size=(4, len(tag_set.names))), rng.uniform(0, 2), rng.normal()

    def score_path(path):
        span_count = len(tag_set.decode_labels(path))
        return logits[range(4), path].sum() + outside_bias * sum(path == 0) - span_cost * span_count

    best_path = max(map(np.array, product(range(len(tag_set.names)), repeat=4)), key=score_path)
    assert tag_set.decode_viterbi([logits], span_cost, outside_bias) == [tag_set.decode_labels(best_path)]
    assert tag_set.decode_viterbi([logits], 0, 0) == [tag_set.decode_greedy(logits)]

"""The episodic methods' transitions, logits and losses, compared with manual or brute-force calculations."""

import math

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from kpray.corpora.document import Document, Episode, Span
from kpray.methods.container.learner import compute_contrastive_loss, compute_normalized_distances, compute_symmetric_kl
from kpray.methods.episodic import learner
from kpray.methods.episodic.decoding import AbstractTransitions, decode_greedy, decode_viterbi
from kpray.methods.episodic.learner import compute_neighbor_logits, compute_prototype_logits, compute_query_logits
from kpray.methods.maml_protonet.models import compute_detection_loss, compute_type_logits


def make_sentence(text, *spans):
    return Document(text, text, tuple(text.split()), tuple(Span(*span) for span in spans))


def test_transitions_are_counted_between_abstract_tags_and_divided_among_the_types():
    # The labels are O A A B O, and A O O.
    sentences = [make_sentence("a b c d e", (1, 3, "A"), (3, 4, "B")), make_sentence("a b c", (0, 1, "A"))]
    transitions = AbstractTransitions.from_sentences(sentences)
    assert [row.tolist() for row in transitions] == [[0.5, 0.5], [0.5, 0.5], [0.5, 0.25, 0.25]]
    scores = transitions.build_scores(type_count=3, tau=1)
    assert np.exp(scores.start) == pytest.approx([1 / 2, 1 / 6, 1 / 6, 1 / 6])
    assert np.exp(scores.transitions[2]) == pytest.approx([1 / 2, 1 / 8, 1 / 4, 1 / 8])
    roots = np.sqrt([1 / 2, 1 / 8, 1 / 4, 1 / 8])
    assert np.exp(transitions.build_scores(3, tau=0.5).transitions[2]) == pytest.approx(roots / roots.sum())


def test_structshot_joins_spans_that_nnshot_splits_for_any_number_of_ways():
    transitions = AbstractTransitions(np.array([0.5, 0.5]), np.array([0.9, 0.1]), np.array([0.1, 0.9, 0]))
    episodes = [Episode(types, (), (make_sentence("a b c"),)) for types in [("A",), ("A", "B")]]
    logits = [[np.array([[0, 5], [0.5, 0], [0, 5]])], [np.array([[0, 0, 5], [0.5, -9, 0], [0, 0, 5]])]]
    assert decode_greedy(episodes, logits) == [[((0, 1, "A"), (2, 3, "A"))], [((0, 1, "B"), (2, 3, "B"))]]
    assert decode_viterbi(episodes, logits, transitions, 1) == [[((0, 3, "A"),)], [((0, 3, "B"),)]]


@pytest.mark.parametrize(
    ("logit_function", "expected"),
    [(compute_neighbor_logits, [[-1, -9], [-16, 0]]), (compute_prototype_logits, [[-4, -9], [-25, 0]])],
)
def test_logits_are_negative_squared_distances_including_zero(logit_function, expected):
    support, labels = torch.tensor([[[0.0], [-2.0], [4.0], [1.0]]]), torch.tensor([[0, 0, 1, 3]])  # Label 3 is padding.
    logits = logit_function(support, labels, torch.tensor([[[1.0], [4.0]]]), 3)[0]
    assert logits.tolist() == [[*row, learner.MISSING_CLASS_LOGIT] for row in expected]


@pytest.mark.parametrize("logit_function", [compute_neighbor_logits, compute_prototype_logits])
def test_batching_does_not_change_an_episodes_logits(logit_function, monkeypatch):
    torch.manual_seed(0)
    first, second = make_sentence("a b c", (0, 1, "A")), make_sentence("d e f g h", (1, 3, "B"))
    third = make_sentence("i j", (0, 1, "A"))
    episodes = [Episode(("A", "B"), (first, second), (third,)), Episode(("A",), (third,), (first, second))]
    cache = {sentence.words: torch.randn(len(sentence.words), 8) for sentence in (first, second, third)}
    batched_logits = compute_query_logits(logit_function, episodes, cache, "cpu")
    monkeypatch.setattr(learner, "MAX_BATCH_WORDS", 1)
    unbatched_logits = compute_query_logits(logit_function, episodes, cache, "cpu")
    for actual, expected in zip(batched_logits, unbatched_logits, strict=True):
        np.testing.assert_allclose(np.concatenate(actual), np.concatenate(expected), atol=1e-5)
    assert [rows.shape for queries in batched_logits for rows in queries] == [(2, 3), (3, 2), (5, 2)]


def test_the_gaussian_distance_is_the_mean_of_both_kl_divergences():
    torch.manual_seed(0)
    mean, variance = torch.randn(6, 128), torch.rand(6, 128) + 0.01
    p, q = Normal(mean[:, None], variance[:, None].sqrt()), Normal(mean[None], variance[None].sqrt())
    expected = (kl_divergence(p, q) + kl_divergence(q, p)).sum(2) / 2
    torch.testing.assert_close(compute_symmetric_kl(mean, variance), expected, rtol=1e-4, atol=1e-4)
    assert compute_normalized_distances(torch.tensor([[3.0, 0], [0, 2]]), None).tolist() == [[0, 2], [2, 0]]


def test_the_contrastive_loss_averages_over_the_words_that_have_a_positive():
    torch.manual_seed(0)
    labels, distance_matrix = [0, 0, 0, 1, 1, 2], torch.rand(6, 6) * 3

    def compute_word_loss(anchor):
        similarities = {other: math.exp(-distance_matrix[anchor, other]) for other in range(6) if other != anchor}
        positives = [similarity for other, similarity in similarities.items() if labels[other] == labels[anchor]]
        return -math.log2(sum(positives) / len(positives) / sum(similarities.values()))

    expected = sum(map(compute_word_loss, range(5))) / 5
    assert compute_contrastive_loss(distance_matrix, torch.tensor(labels)).item() == pytest.approx(expected)
    assert compute_contrastive_loss(distance_matrix + 1000, torch.tensor(labels)).isfinite()
    assert compute_contrastive_loss(distance_matrix, torch.arange(6)) == 0


def test_the_detection_loss_adds_each_sentences_largest_word_loss():
    gold_probabilities = torch.tensor([0.5, 0.25, 0.125])
    logits = torch.stack([gold_probabilities, 1 - gold_probabilities], 1).log()
    loss = compute_detection_loss(logits, torch.zeros(3, dtype=torch.long), [2, 1], 5)
    assert loss.item() == pytest.approx(math.log(2) * (2 + 5 * (2 + 3) / 2))


def test_type_logits_are_scaled_dot_products_with_prototypes_that_get_no_gradient():
    support = torch.tensor([[1.0, 0], [3, 0], [0, 1]], requires_grad=True)
    logits = compute_type_logits(torch.tensor([[1.0, 4]]), support, torch.tensor([0, 0, 1]), 2)
    assert (logits.tolist(), logits.requires_grad) == ([[10, 20]], False)

"""MANNER's optimal transport, memory, loss, decoding and training."""

import math
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar

from kpray.corpora.document import Document, Span
from kpray.corpora.tag_schemes import convert_tags_to_spans
from kpray.engine.hardware import Hardware
from kpray.engine.random_state import RandomState
from kpray.methods import manner
from kpray.methods.base import Evaluation, Training
from kpray.methods.manner import learner
from kpray.methods.manner.heads import (
    PROTOTYPE_SIZE,
    MannerHeads,
    TypeMemory,
    WordLabels,
    compute_joint_loss,
    pad_support,
    run_sinkhorn,
    solve_transport,
)
from kpray.methods.manner.learner import MemoryLearner, decode_logits, sample_episode
from kpray.models import find_model

PAPER_DECODING, CALIBRATED_DECODING = manner.Decoding(), manner.Decoding.from_config({})
TARGET_PHRASES = {"city": ["paris", "new york"], "food": ["rice", "ice cream cake"], "pet": ["cat", "guinea pig"]}
SOURCE_PHRASES = {"colour": ["red", "light blue"], "tool": ["hammer", "power drill"]}


def make_sentences(phrases_by_type, template="we saw {} and then {} today"):
    """Return a sentence for each ordered pair of phrases that differ in type."""
    typed_phrases = [(phrase, type_name) for type_name, phrases in phrases_by_type.items() for phrase in phrases]
    sentences = []
    for pair in product(typed_phrases, repeat=2):
        if pair[0][1] != pair[1][1]:
            words, spans, remaining = [], [], iter(pair)
            for token in template.split():
                phrase, type_name = next(remaining) if token == "{}" else (token, None)
                spans += [Span(len(words), len(words) + len(phrase.split()), type_name)] if type_name else []
                words += phrase.split()
            sentences.append(Document(str(len(sentences)), " ".join(words), tuple(words), tuple(spans)))
    return sentences


TARGET, SOURCE = make_sentences(TARGET_PHRASES), make_sentences(SOURCE_PHRASES)


@pytest.fixture
def fit_manner(tiny_model):
    def fit(documents, source=(), unlabelled=(), **overrides):
        options = manner.Options.from_config({"learning_rate": 0.003, "steps": 8, "support_steps": 40, **overrides})
        model = find_model(str(tiny_model), Path(), False)
        return manner.fit(Training(options, model, documents, source, unlabelled=unlabelled), Hardware())

    return fit


@pytest.fixture
def heads():
    with RandomState(0).activate():
        yield MannerHeads(8)


def predict_spans(fitted, documents, decoding=PAPER_DECODING):
    return manner.predict(fitted, Evaluation(decoding, documents)).spans


def test_sinkhorn_matches_the_closed_form_of_a_two_by_two_case():
    diagonal = 0.5 / (1 + math.exp(-1 / 0.5))
    expected = [[diagonal, 0.5 - diagonal], [0.5 - diagonal, diagonal]]
    assert run_sinkhorn(np.array([[0.0, 1], [1, 0]]), 0.5) == pytest.approx(np.array(expected))


def test_sinkhorn_finds_the_same_minimum_as_a_scalar_search():
    costs = np.array([[0.1, 1.0], [0.4, 0.7]])

    def build_coupling(diagonal):
        return np.array([[diagonal, 0.5 - diagonal], [0.5 - diagonal, diagonal]])

    def compute_objective(diagonal):
        return (build_coupling(diagonal) * (costs + 0.1 * np.log(build_coupling(diagonal)))).sum()

    result = minimize_scalar(compute_objective, bounds=(1e-9, 0.5 - 1e-9), method="bounded", options={"xatol": 1e-10})
    assert run_sinkhorn(costs, 0.1) == pytest.approx(build_coupling(result.x), abs=1e-6)


def test_a_coupling_has_uniform_marginals_and_its_cost_is_scale_invariant():
    sources, targets = np.split(np.random.default_rng(0).normal(size=(25, 4)), [15])
    cost, coupling = solve_transport(sources, targets)
    assert coupling.sum(1) == pytest.approx(1 / 15)
    assert coupling.sum(0) == pytest.approx(1 / 10)
    assert solve_transport(1e3 * sources, 1e3 * targets)[0] == pytest.approx(cost)
    assert solve_transport(np.ones((2, 3)), np.ones((4, 3)))[1] == pytest.approx(1 / 8)


def test_the_memory_keeps_the_latest_fifteen_vectors_of_each_type_and_none_of_o():
    memory = TypeMemory()
    memory.add_vectors(torch.arange(22.0)[:, None], torch.tensor([1] * 20 + [0, 2]))
    assert {label: np.ravel(slot).tolist() for label, slot in memory.slots.items()} == {1: [*range(5, 20)], 2: [21]}


def test_retrieval_maps_the_lowest_cost_slot_of_at_least_five_vectors_onto_the_support():
    support, memory = torch.tensor([[0.0]] * 5 + [[10.0]] * 5), TypeMemory()
    memory.add_vectors(support[3:7], torch.full((4,), 1))
    assert memory.retrieve_vectors(support).tolist() == [[0]]  # The slot matches exactly, but has only four vectors.
    memory.add_vectors(torch.full((7, 1), 50.0), torch.full((7,), 2))
    memory.add_vectors(torch.tensor([[1.0], [9.0]] * 3), torch.full((6,), 3))
    assert memory.retrieve_vectors(support).ravel().tolist() == pytest.approx([0, 10] * 3, abs=0.01)


def test_a_retrieved_slot_has_the_mean_of_the_support():
    torch.manual_seed(0)
    support, memory = torch.randn(12, 4), TypeMemory()
    memory.add_vectors(3 + torch.randn(15, 4), torch.ones(15, dtype=torch.long))
    assert torch.allclose(memory.retrieve_vectors(support).mean(0), support.mean(0), atol=1e-5)


def test_a_small_support_is_padded_with_copies_that_have_unit_noise():
    torch.manual_seed(0)
    support = 100 * torch.randn(3, 500)
    padded = pad_support(support)
    assert torch.equal(padded[:3], support)
    assert (padded[3:] - support[[0, 1, 2, 0, 1, 2, 0]]).std().item() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("weight", [1, 5])
def test_the_joint_loss_matches_a_manual_calculation(weight):
    """The words are an O, one of the second type, and one of a type that the support lacks."""
    positions = torch.tensor([[0.5, 0.2, 0.1, 0.1, 0.1], [0.2, 0.2, 0.1, 0.1, 0.4], [0.3, 0.3, 0.1, 0.1, 0.2]])
    types = torch.tensor([[0.9, 0.1], [0.25, 0.75], [0.5, 0.5]])
    is_type = torch.tensor([[False, False], [False, True], [False, False]])
    position_loss = -(math.log(0.5) + weight * math.log(0.4 * 0.2)) / (1 + 2 * weight)
    joint_loss = -(math.log(0.5) + weight * math.log(0.4 * 0.75 * 0.2)) / (1 + 2 * weight)
    loss = compute_joint_loss(positions.log(), torch.tensor([0, 4, 4]), types.log(), is_type, weight)
    assert loss.item() == pytest.approx(position_loss + joint_loss - math.log(0.75))


def test_the_loss_uses_posteriors_and_adds_their_divergence_from_the_priors(heads):
    states, in_support = 10 * torch.randn(7, 8), torch.arange(7) < 4
    labels = WordLabels(torch.tensor([4, 4, 4, 0, 4, 4, 0]), torch.tensor([1, 1, 2, 0, 1, 3, 0]), in_support)
    vectors = heads.eval().projection(states)

    def infer_prototype(support_mean, context_mean):
        return 0.5 * heads.prototype_network(torch.cat([support_mean, context_mean])) + 0.5 * support_mean

    support_mean, zeros = (vectors[0] + vectors[1]) / 2, torch.zeros(PROTOTYPE_SIZE)
    prior, posterior = infer_prototype(support_mean, zeros), infer_prototype(support_mean, vectors[4])
    type_logits = vectors @ torch.stack([posterior, infer_prototype(vectors[2], zeros)]).T
    is_type = labels.types[:, None] == torch.tensor([1, 2])
    joint_loss = compute_joint_loss(heads.position_head(states), labels.positions, type_logits, is_type, 1)
    divergence = (0.5 * (posterior - prior).square().sum() + 0) / 2  # The second type has no query word.
    loss = heads.compute_loss(states, labels, 1, False)
    assert (loss - joint_loss).item() == pytest.approx(1e-3 * divergence.item(), rel=0.01)


def test_with_one_type_the_loss_is_twice_the_tagging_loss(heads):
    states, positions = torch.randn(4, 8), torch.tensor([0, 1, 3, 4])
    labels = WordLabels(positions, (positions > 0).long(), torch.ones(4, dtype=torch.bool))
    tagging_loss = torch.nn.functional.cross_entropy(heads.position_head(states), positions)
    assert heads.compute_loss(states, labels, 1, False).item() == pytest.approx(2 * tagging_loss.item())


@pytest.mark.parametrize("threshold", [0, -1.5])
def test_decoding_finds_the_best_of_all_valid_paths(threshold):
    paths = ["".join(path) for path in product("OBIES", repeat=4)]
    paths = [path for path in paths if not path.replace("BIIE", "S").replace("BIE", "S").replace("BE", "S").strip("OS")]
    for logits in np.random.default_rng(0).normal(size=(20, 4, 6)):
        scores = [dict(zip("OBIES", row, strict=False)) | {"O": row[0] + threshold} for row in logits]
        best_path = max(paths, key=lambda path, scores=scores: sum(map(dict.get, scores, path)))
        assert decode_logits([logits], threshold, ["KEY"]) == [convert_tags_to_spans(best_path)]


def test_a_span_has_the_most_frequent_type_of_its_words():
    logits = np.hstack([9 * np.eye(5)[[1, 2, 3]], [[99, 0], [0, 1], [0, 1]]])
    assert decode_logits([logits], 0, ["minority", "majority"]) == [(Span(0, 3, "majority"),)]


@pytest.mark.parametrize(("document_count", "expected_sizes"), [(9, (2, 2)), (3, (2, 1)), (1, (1, 0))])
def test_an_episodes_support_and_query_are_disjoint(document_count, expected_sizes):
    support, query = sample_episode(range(document_count), 4, np.random.default_rng(0))
    assert (len(support), len(query), len({*support, *query})) == (*expected_sizes, sum(expected_sizes))


@pytest.mark.parametrize(("source", "slot_count"), [((), 3), (SOURCE, 2)], ids=["direct", "with a source"])
def test_several_types_are_predicted_and_the_memory_holds_those_of_the_episodes(minilm, source, slot_count):
    train_documents, test_documents = TARGET[1::3] + TARGET[2::3], TARGET[::3]
    options = manner.Options.from_config({"steps": 8, "support_steps": 24})
    model = MemoryLearner(Training(options, minilm, train_documents, source), Hardware.detect())
    assert predict_spans(model.fit(), test_documents) == [document.spans for document in test_documents]
    assert [len(slot) for slot in model.heads.memory.slots.values()] == [15] * slot_count


def test_one_labelled_document_suffices(fit_manner):
    assert predict_spans(fit_manner(TARGET[:1]), TARGET[:1]) == [TARGET[0].spans]


def test_training_without_spans_and_empty_documents_give_no_spans(fit_manner):
    assert predict_spans(fit_manner([replace(TARGET[0], spans=())], support_steps=2), TARGET[:2]) == [(), ()]
    assert predict_spans(fit_manner(TARGET[:1]), [Document("", "", ()), TARGET[0]]) == [(), TARGET[0].spans]


@pytest.mark.parametrize(("long_documents", "words_read", "span_count"), [("windows", 20, 2), ("cut", 6, 1)])
def test_long_documents_are_split_into_windows_or_truncated(fit_manner, long_documents, words_read, span_count):
    document = Document("", "", tuple("abcdefghijklmnopqrst"), (Span(1, 2, "x"), Span(18, 20, "y")))
    fitted = fit_manner([document], max_length=8, long_documents=long_documents)
    prediction = manner.predict(fitted, Evaluation(PAPER_DECODING, [document]))
    assert (prediction.words_read, prediction.spans) == ([words_read], [document.spans[:span_count]])


def test_a_prediction_depends_on_the_seed_and_not_on_other_documents_or_gold_labels(fit_manner, demo):
    def fit_with_seed(seed):
        return fit_manner(demo.pool[:3], unlabelled=demo.pool[:20], steps=2, support_steps=3, model_seed=seed)

    documents, fitted = demo.test[:5], fit_with_seed(1)
    unlabelled = [replace(document, spans=(), phrases=()) for document in documents]
    expected = [predict_spans(fitted, [document], CALIBRATED_DECODING)[0] for document in unlabelled]
    assert any(expected)
    assert predict_spans(fit_with_seed(1), documents, CALIBRATED_DECODING) == expected
    assert predict_spans(fit_with_seed(2), documents, CALIBRATED_DECODING) != expected


def test_checkpointing_a_large_episode_changes_no_gradient(fit_manner, monkeypatch):
    def compute_losses():
        return fit_manner(TARGET, steps=0, support_steps=4, support_size=None).report["support"]["losses"][0]

    monkeypatch.setattr("kpray.engine.network.compute_max_batch_tokens", lambda *_: 100)
    checkpointed_losses = compute_losses()
    monkeypatch.setattr(learner, "checkpoint", lambda function, *inputs, **_: function(*inputs))
    assert compute_losses() == pytest.approx(checkpointed_losses, abs=2e-4)
    assert checkpointed_losses[-1] < checkpointed_losses[0]


def test_windows_keep_their_labels_when_an_episode_is_split_into_micro_batches(fit_manner, monkeypatch):
    monkeypatch.setattr("kpray.engine.network.compute_max_batch_tokens", lambda *_: 32)
    documents = [
        replace(document, spans=tuple(Span(start, end) for start, end, _ in document.spans)) for document in TARGET[:8]
    ]
    fitted = fit_manner(documents, steps=0, support_size=None, learning_rate=0.01)
    assert predict_spans(fitted, documents) == [document.spans for document in documents]


def test_the_source_has_k_documents_unless_no_episode_is_sampled():
    counts = [
        manner.spec.count_source_documents(manner.Options.from_config(config), 10) for config in ({}, {"steps": 0})
    ]
    assert counts == [10, 0]

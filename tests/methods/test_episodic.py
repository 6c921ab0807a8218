"""The episodic methods, the span methods and the supervised tagger, trained on a toy language with a tiny encoder."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from kpray.corpora.catalog import CATALOG
from kpray.corpora.document import Document, Episode, Span
from kpray.corpora.episodes.loading import EpisodeSpec, SplitSpec, load_episodes
from kpray.engine.hardware import Hardware
from kpray.engine.master_weights import MasterWeights
from kpray.engine.network import Network
from kpray.engine.optimizer import OptimizerConfig
from kpray.engine.random_state import RandomState
from kpray.engine.trainer import Trainer
from kpray.methods import METHODS
from kpray.methods.base import Evaluation, Training
from kpray.methods.container.learner import ContrastiveLearner
from kpray.methods.episodic.learner import MetricLearner, compute_prototype_logits
from kpray.methods.episodic.sentences import list_sentences
from kpray.methods.maml_protonet.learner import DecomposedLearner
from kpray.methods.maml_protonet.models import MetaLearner
from kpray.methods.manner.learner import MemoryLearner
from kpray.methods.span_match.learner import SpanMatcher
from kpray.methods.span_tagger.learner import SpanTagger
from kpray.metrics.spans import compute_micro_scores
from kpray.models import find_model

EPISODIC_METHODS = ["proto", "nnshot", "structshot", "container", "maml-protonet"]
PHRASES_BY_TYPE = {"animal": ["cat", "brown dog"], "drink": ["tea", "hot milk"], "tool": ["hammer", "small saw"]}
CONTEXT_WORDS = ["we", "said", "that", "it", "was", "there", "and", "then"]


def make_episodes(count, seed):
    rng = np.random.default_rng(seed)

    def make_sentence(type_name, phrase):
        before, after = (rng.choice(CONTEXT_WORDS, rng.integers(2, 5)).tolist() for _ in range(2))
        words = (*before, *phrase.split(), *after)
        return Document("", " ".join(words), words, (Span(len(before), len(words) - len(after), type_name),))

    def make_episode():
        types = sorted(rng.choice(list(PHRASES_BY_TYPE), 2, replace=False).tolist())
        pairs = [(type_name, phrase) for type_name in types for phrase in PHRASES_BY_TYPE[type_name]]
        support, query = (tuple(make_sentence(*pair) for pair in pairs) for _ in range(2))
        return Episode(tuple(types), support, query)

    return [make_episode() for _ in range(count)]


TRAIN_EPISODES, TEST_EPISODES = make_episodes(20, 0), make_episodes(4, 1)


@pytest.fixture
def build_training(tiny_model):
    def build(method_name, dev=(), **overrides):
        config = {"learning_rate": 0.003, "typer_learning_rate": 0.003, "temperature": 10, "steps": 3} | overrides
        options = METHODS[method_name].spec.options_class.from_config(config)
        model, sentences = find_model(str(tiny_model), Path(), False), list_sentences(TRAIN_EPISODES)
        return Training(options, model, sentences, sentences, list_sentences(dev), (), TRAIN_EPISODES, dev)

    return build


@pytest.fixture
def fit_method(build_training):
    return lambda method_name, **config: METHODS[method_name].fit(build_training(method_name, **config), Hardware())


def predict_episodes(method_name, fitted, episodes=TEST_EPISODES, **config):
    method = METHODS[method_name]
    return method.predict(fitted, Evaluation(method.spec.decoding_class.from_config(config), episodes=episodes))


def compute_f1(prediction, episodes=TEST_EPISODES):
    return compute_micro_scores((query.spans for episode in episodes for query in episode.query), prediction.spans).f1


def compute_sentence_f1(method_name, fitted):
    method, sentences = METHODS[method_name], list_sentences(TEST_EPISODES)
    predicted = method.predict(fitted, Evaluation(method.spec.decoding_class(), sentences)).spans
    return compute_micro_scores((sentence.spans for sentence in sentences), predicted).f1


def flatten_encoder_weights(network):
    return torch.cat([weight.detach().flatten() for weight in network.encoder.model.encoder.parameters()])


@pytest.mark.parametrize("method_name", EPISODIC_METHODS)
def test_training_improves_f1_on_the_toy_language(method_name, fit_method):
    before, after = (
        compute_f1(predict_episodes(method_name, fit_method(method_name, steps=steps))) for steps in (0, 150)
    )
    assert after > max(before, 85)


@pytest.mark.parametrize(
    ("method_name", "create_learner"),
    [
        ("proto", lambda training, hardware: MetricLearner(training, hardware, compute_prototype_logits)),
        ("container", ContrastiveLearner),
        ("maml-protonet", DecomposedLearner),
        ("manner", MemoryLearner),
        ("span-match", SpanMatcher),
        ("span-tagger", SpanTagger),
    ],
)
def test_constructing_a_learner_takes_no_training_step(method_name, create_learner, build_training, monkeypatch):
    monkeypatch.setattr(Trainer, "train_step", lambda *_: pytest.fail("the constructor took a training step"))
    create_learner(build_training(method_name), Hardware())


@pytest.mark.parametrize("method_name", EPISODIC_METHODS)
def test_a_prediction_depends_on_no_other_episode_and_not_on_the_queries_labels_or_order(method_name, fit_method):
    def predict_spans(episodes):
        return predict_episodes(
            method_name, fit_method(method_name, steps=10), episodes, support_learning_rate=0.003
        ).spans

    expected = predict_spans(TEST_EPISODES)[-4:]
    reversed_queries = tuple(replace(query, spans=()) for query in TEST_EPISODES[-1].query[::-1])
    assert any(expected)
    assert predict_spans([replace(TEST_EPISODES[-1], query=reversed_queries)])[::-1] == expected


def test_frozen_nnshot_equals_a_reference_loop_over_the_sum_of_the_last_four_layers(minilm):
    model, tokenizer = AutoModel.from_pretrained(minilm.folder()), AutoTokenizer.from_pretrained(minilm.folder())

    @torch.no_grad()
    def encode_words(sentence):
        tokens = tokenizer(list(sentence.words), is_split_into_words=True, return_tensors="pt")
        first_token_indices = [tokens.word_ids().index(index) for index in range(len(sentence.words))]
        return sum(model(**tokens, output_hidden_states=True).hidden_states[-4:])[0, first_token_indices]

    nnshot, episode = METHODS["nnshot"], TEST_EPISODES[0]
    fitted = nnshot.fit(
        Training(nnshot.spec.options_class.from_config({"steps": 0, "temperature": 1}), minilm), Hardware()
    )
    vectors_by_label = [[], [], []]
    for sentence in episode.support:
        [(start, end, type_name)] = sentence.spans
        for index, vector in enumerate(encode_words(sentence)):
            vectors_by_label[1 + episode.types.index(type_name) if start <= index < end else 0].append(vector)
    for query, actual in zip(episode.query, fitted.compute_logits([episode])[0], strict=True):
        expected = [
            [max(-(word - vector).square().sum().item() for vector in vectors) for vectors in vectors_by_label]
            for word in encode_words(query)
        ]
        np.testing.assert_allclose(actual, expected, atol=0.05)


def test_each_distinct_sentence_is_encoded_once_for_all_decodings(fit_method, monkeypatch):
    fitted, encoded, encode_words = fit_method("nnshot"), [], Network.encode_words

    def record_sentences(network, sentences, *arguments):
        encoded.extend(sentences)
        return encode_words(network, sentences, *arguments)

    monkeypatch.setattr(Network, "encode_words", record_sentences)
    predict_episodes("nnshot", fitted, TEST_EPISODES * 3)
    predict_episodes("structshot", fitted, TEST_EPISODES, tau=0.1)
    assert len(encoded) == len({sentence.words for sentence in list_sentences(TEST_EPISODES)})


def test_the_gradient_of_a_batch_of_episodes_does_not_depend_on_its_micro_batches(build_training, monkeypatch):
    learner, results = MetricLearner(build_training("proto"), Hardware(), compute_prototype_logits), []
    network = learner.network.eval()
    monkeypatch.setattr(Network, "train", lambda self: self)  # This keeps dropout disabled.
    for max_tokens in (1024, 16):
        network.max_tokens_per_batch = max_tokens
        network.weights.zero_gradients()
        results.append((learner.backward(TRAIN_EPISODES[:4], 1), network.weights.groups[0].gradient.clone()))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_the_best_checkpoint_on_unseen_dev_queries_is_kept(fit_method):
    fitted = fit_method("nnshot", dev=TEST_EPISODES, steps=8, check_every=2, learning_rate=0.3)
    dev_scores = fitted.report["dev_checks"]
    assert len(dev_scores) == 4
    assert compute_f1(predict_episodes("nnshot", fitted)) == pytest.approx(max(dev_scores), abs=1e-3)


def test_container_stops_when_the_support_loss_rises_and_restores_its_source_weights(fit_method, monkeypatch):
    fitted, loss_curves, fit_batches = fit_method("container"), [], Trainer.fit
    source_weights = flatten_encoder_weights(fitted.network)
    monkeypatch.setattr(Trainer, "fit", lambda *arguments: loss_curves.append(fit_batches(*arguments)))
    for tau in (0.01, 0.1):
        predict_episodes("container", fitted, support_steps=50, support_learning_rate=0.001, tau=tau)
    assert len(loss_curves) == len(TEST_EPISODES)
    for losses in loss_curves:
        assert (np.diff(losses) > 0).tolist() == [False] * (len(losses) - 2) + [True]
    assert torch.equal(flatten_encoder_weights(fitted.network), source_weights)


def test_mamls_outer_step_changes_both_encoders_but_not_their_embeddings(fit_method):
    frozen, trained = fit_method("maml-protonet", steps=0), fit_method("maml-protonet", steps=1)
    for stage in ("detector", "typer"):
        networks = getattr(frozen, stage).network, getattr(trained, stage).network
        assert not torch.equal(*map(flatten_encoder_weights, networks))
        assert torch.equal(*(network.encoder.model.get_input_embeddings().weight for network in networks))


def test_mamls_gradient_is_the_sum_of_query_gradients_at_the_adapted_weights():
    class QuadraticLearner(MetaLearner):
        def compute_support_loss(self, centers):
            return (self.network.head.bias - centers[0]).square().sum()

        def compute_query_loss(self, centers):
            return (self.network.head.bias - centers[1]).square().sum()

    network = torch.nn.Module()
    network.head, network.offload_device = torch.nn.ParameterDict({"bias": torch.zeros(1)}), "cpu"
    network.weights = MasterWeights({network.head: torch.float32}, "cpu")
    learner = QuadraticLearner(network, None, OptimizerConfig(0.5, max_grad_norm=100))
    # Adam's first step equals its learning rate. The supports move 0 to ±0.5, where the query gradients are −3 and 5.
    backward = learner.make_outer_backward(1, 1, rng := RandomState(0))
    Trainer(network.weights, backward, learner.config, rng, 1).train_step((0, [(1, 2), (-1, -3)]))
    assert network.weights.groups[0].gradient[0].item() == pytest.approx(2)
    assert network.head.bias.item() == pytest.approx(-0.5)


def test_maml_scores_detection_and_typing_separately_and_applies_type_threshold(fit_method):
    fitted = fit_method("maml-protonet", dev=TEST_EPISODES[:1], steps=100, check_every=50)
    prediction = predict_episodes("maml-protonet", fitted)
    assert compute_f1(prediction) <= prediction.scores["detection_f1"]
    assert prediction.scores["typing_f1"] > 85
    assert len(fitted.report["detector"]["dev_checks"]) == len(fitted.report["typer"]["dev_checks"]) == 2
    assert any(prediction.spans)
    assert not any(predict_episodes("maml-protonet", fitted, type_threshold=1000).spans)


@pytest.mark.parametrize("tagging", ["bio", "io"])
def test_the_tagger_learns_types(tagging, fit_method):
    fitted = fit_method("tagger", dev=TEST_EPISODES, steps=60, check_every=30, tagging=tagging)
    assert compute_sentence_f1("tagger", fitted) == pytest.approx(max(fitted.report["dev_checks"]))
    assert max(fitted.report["dev_checks"]) > 85


def test_epochs_override_a_recipes_steps():
    options_class = METHODS["tagger"].spec.options_class
    step_counts = [
        options_class.from_config({"recipe": "paper", **config}).count_steps(33) for config in ({}, {"epochs": 2})
    ]
    assert step_counts == [20_000, 6]


@pytest.mark.skipif("KPRAY_DATA" not in os.environ, reason="needs the real corpora")
def test_frozen_bert_matches_the_score_of_an_independent_script():
    episodes = load_episodes(CATALOG["fewtk"], EpisodeSpec(SplitSpec("inter", "test"), 3, 1, "released"))
    bert, nnshot = find_model("google-bert/bert-base-uncased", Path(), True), METHODS["nnshot"]
    fitted = nnshot.fit(Training(nnshot.spec.options_class.from_config({"steps": 0}), bert), Hardware.detect())
    assert compute_f1(predict_episodes("nnshot", fitted, episodes), episodes) == pytest.approx(38.3, abs=0.5)


def test_span_match_and_the_span_tagger_learn_the_toy_language(fit_method):
    assert compute_f1(predict_episodes("span-match", fit_method("span-match"))) > 85
    assert compute_sentence_f1("span-tagger", fit_method("span-tagger", members=1, min_steps=60)) > 85

"""The contract of every registered method and of the example plug-in. These tests use a GPU if there is one."""

import random
import subprocess
import sys
from dataclasses import replace
from functools import cached_property
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pytest
import torch

from kpray.corpora.document import Document, Episode, Span
from kpray.engine.callbacks import TrainerCallback
from kpray.engine.hardware import Hardware
from kpray.methods import METHODS
from kpray.methods.base import Evaluation, Training
from kpray.models import find_model
from kpray.plugins.loading import load_plugin
from kpray.plugins.source import PluginSource

pytestmark = pytest.mark.gpu

EXAMPLE_SOURCE = PluginSource.read(Path(__file__).parents[2] / "examples" / "gazetteer.py")
ALL_METHODS = METHODS | {"gazetteer": load_plugin(EXAMPLE_SOURCE)}
METHODS_WITHOUT_TRAINER = {"gazetteer", "patternrank", "ranker", "span-ranker", "span-zero-shot", "zero-shot"}
FAST_SETTINGS = {"steps": 4, "epochs": 2, "min_steps": 0, "support_steps": 2, "inner_steps": 1, "learning_rate": 1e-3}
FAST_SETTINGS |= {"tagger_from": 4, "outside_bias": -3}
# These methods need more steps to predict any span.
SETTING_OVERRIDES = {"span-tagger": {"min_steps": 40, "members": 1}, "maml-protonet": {"steps": 30}}
HARDWARE = Hardware.detect(gpu_fraction=1) if torch.cuda.is_available() else Hardware()
NOUNS = {"fruit": ["apple", "ripe pear"], "metal": ["iron", "pure gold"], "river": ["nile", "upper rhine"]}
CONTEXT_WORDS = ["they", "saw", "the", "near", "it", "but", "not", "today"]


def generate_data():
    """Return training documents, test documents, training episodes and test episodes."""
    rng, ids = random.Random(0), count()

    def generate_sentences(types):
        for span_type, noun in [(name, phrase.split()) for name in types for phrase in NOUNS[name]]:
            prefix, suffix = (rng.choices(CONTEXT_WORDS, k=rng.randint(0, 3)) for _ in range(2))
            words, span = (*prefix, *noun, *suffix), Span(len(prefix), len(prefix) + len(noun), span_type)
            yield Document(str(next(ids)), " ".join(words), words, (span,), (" ".join(noun),))

    type_pairs = [tuple(sorted(rng.sample(sorted(NOUNS), 2))) for _ in range(7)]
    episodes = [Episode(pair, tuple(generate_sentences(pair)), tuple(generate_sentences(pair))) for pair in type_pairs]
    return tuple(generate_sentences(NOUNS)), tuple(generate_sentences(NOUNS)), episodes[:4], episodes[4:]


def remove_labels(documents):
    return [replace(document, spans=(), phrases=()) for document in documents]


TRAINING_DOCUMENTS, TEST_DOCUMENTS, TRAINING_EPISODES, TEST_EPISODES = generate_data()
UNLABELLED_DATA = {"unlabelled": remove_labels(TRAINING_DOCUMENTS)}
TRAINING_DATA = {
    "nothing": UNLABELLED_DATA,
    "picks": UNLABELLED_DATA | {"picks": TRAINING_DOCUMENTS},
    "pool": UNLABELLED_DATA | {"picks": TRAINING_DOCUMENTS},
    "sentences": {"source": TRAINING_DOCUMENTS},
    "episodes": {"source": TRAINING_DOCUMENTS, "episodes": TRAINING_EPISODES},
}


class MethodRunner:
    """Trains again for each prediction, so that no result can come from a fitted model's cache."""

    def __init__(self, name, model_directory):
        self.name, self.method, self.spec = name, ALL_METHODS[name], ALL_METHODS[name].spec
        self.model = find_model(str(model_directory), Path(), download=False)
        self.items = TEST_EPISODES if self.spec.is_episodic else TEST_DOCUMENTS

    def predict(self, items, seed=1, callbacks=()):
        settings = FAST_SETTINGS | SETTING_OVERRIDES.get(self.name, {}) | {"model_seed": seed}
        options, data = self.spec.options_class.from_config(settings), TRAINING_DATA[self.spec.learns_from]
        training = Training(options, self.model, embedder=self.model, callbacks=callbacks, **data)
        inputs = {"episodes" if self.spec.is_episodic else "documents": items}
        evaluation = Evaluation(self.spec.decoding_class.from_config(FAST_SETTINGS), **inputs)
        return self.method.predict(self.method.fit(training, HARDWARE), evaluation)

    def predict_spans(self, items, callbacks=()):
        return [list(spans) for spans in self.predict(items, callbacks=callbacks).spans]

    def list_documents(self, items):
        return [query for episode in items for query in episode.query] if self.spec.is_episodic else list(items)

    def transform_items(self, transform):
        """Return the test data, with `transform` applied to its documents or to each episode's queries."""
        if self.spec.is_episodic:
            return [replace(episode, query=tuple(transform(episode.query))) for episode in self.items]
        return transform(self.items)

    @cached_property
    def reference_spans(self):
        """The spans of the unmodified test data, by document ID."""
        ids = [document.id for document in self.list_documents(self.items)]
        return dict(zip(ids, self.predict_spans(self.items), strict=True))

    def get_expected_spans(self, items):
        assert any(self.reference_spans.values()), "the method predicts no spans, so the comparison is vacuous"
        return [self.reference_spans[document.id] for document in self.list_documents(items)]


class StepCounter(TrainerCallback):
    step_count = 0

    def on_step_end(self, trainer):
        self.step_count += 1


@pytest.fixture(scope="module", params=ALL_METHODS)
def runner(request, tiny_model):
    return MethodRunner(request.param, tiny_model)


def test_spans_are_in_range_do_not_overlap_and_have_known_types(runner):
    prediction = runner.predict(runner.items)
    if runner.spec.is_episodic:
        valid_types = [set(episode.types) for episode in runner.items for _ in episode.query]
    else:
        valid_types = [{"KEY"} if runner.spec.learns_from == "nothing" else {"KEY", *NOUNS}] * len(runner.items)
    for document, spans, types in zip(runner.list_documents(runner.items), prediction.spans, valid_types, strict=True):
        assert all(type(span.start) is type(span.end) is int and span.type in types for span in spans)
        assert all(0 <= span.start < span.end <= len(document.words) for span in spans)
        assert all(previous.end <= span.start for previous, span in pairwise(sorted(spans)))
    assert prediction.scores.keys() <= set(runner.spec.metric_names)
    if runner.name in METHODS and runner.name != "tagger" and not runner.spec.is_episodic:
        for spans, scores in zip(prediction.spans, prediction.span_scores, strict=True):
            assert scores.keys() >= set(spans) and all(-1 <= score <= 1 for score in scores.values())


def test_prediction_depends_on_neither_earlier_trainings_nor_global_seeds(runner):
    expected = runner.get_expected_spans(runner.items)
    runner.predict(runner.items[:1], seed=2)
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(99)
    assert runner.predict_spans(runner.items) == expected


def test_method_calls_the_callbacks_and_preserves_the_global_random_state(runner):
    expected = runner.get_expected_spans(runner.items)
    torch.manual_seed(99)
    global_state, counter = torch.get_rng_state(), StepCounter()
    assert runner.predict_spans(runner.items, [counter]) == expected
    assert (counter.step_count == 0) == (runner.name in METHODS_WITHOUT_TRAINER)
    assert torch.equal(torch.get_rng_state(), global_state)


def test_prediction_ignores_the_gold_labels(runner):
    items = runner.transform_items(remove_labels)
    assert runner.predict_spans(items) == runner.get_expected_spans(items)


def test_prediction_ignores_the_rest_of_its_batch(runner):
    items = runner.transform_items(lambda documents: documents[-1:])[-1:]
    assert runner.predict_spans(items) == runner.get_expected_spans(items)


def test_prediction_ignores_the_order_of_documents_queries_and_episodes(runner):
    items = runner.transform_items(lambda documents: documents[::-1])
    items = items[::-1] if runner.spec.is_episodic else items
    assert runner.predict_spans(items) == runner.get_expected_spans(items)


@pytest.mark.parametrize("name", METHODS)
def test_method_declares_its_description_cost_notes_and_metric_directions(name):
    spec = METHODS[name].spec
    options = spec.options_class.from_config({})
    assert METHODS[name].__doc__.partition("\n")[0].endswith(".")
    assert 0 <= spec.estimate_cost(options, 5, False) <= spec.estimate_cost(options, 500, False)
    assert all(note.endswith(".") for note in spec.build_notes(options, 10))
    assert spec.supports_source == (spec.count_source_documents(options, 100) > 0)
    assert tuple(spec.metric_directions) == spec.metric_names


PLANNING_SCRIPT = """
import sys
from kpray.methods import METHODS
import kpray.commands.plan

for name, method in METHODS.items():
    for config in ({}, {"recipe": "paper"}):
        options = method.spec.options_class.from_config(config)
        for settings in (options, method.spec.decoding_class.from_config(config)):
            settings.get_identity(), settings.get_unused_keys(config)
        method.spec.estimate_cost(options, 5, True), method.spec.build_notes(options, 5)
    print(name, *sys.modules.keys() & {"torch", "transformers", "ray"})
"""


def test_planning_imports_no_torch_for_any_method():
    process = subprocess.run([sys.executable, "-c", PLANNING_SCRIPT], capture_output=True, text=True)
    assert process.stdout.splitlines() == list(METHODS), process.stderr

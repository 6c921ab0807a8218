"""The ranker and the blend."""

from dataclasses import replace
from itertools import islice, pairwise, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file
from scipy.special import expit

from kpray.corpora.document import Document, Span
from kpray.corpora.words import split_words
from kpray.engine.hardware import Hardware
from kpray.methods import blend, ranker
from kpray.methods.base import Evaluation, Training, sample_unlabelled_documents
from kpray.methods.blend import weight_selection
from kpray.methods.blend.mixture import compute_tagger_log_odds
from kpray.methods.ranker.ranker import compute_threshold, select_spans
from kpray.metrics.spans import compute_micro_scores
from kpray.models import find_model
from kpray.phrases.features import build_candidate_table
from kpray.phrases.statistics import PhraseStatistics

WORD_LISTS = st.lists(
    st.sampled_from(["tea", "green", "of", "the", "Tea", "-", ".", "c", "+", "teas", "語", "\n"]), max_size=25
)


def make_document(words, *spans):
    return Document("", " ".join(words), tuple(words), spans)


def build_table(*texts):
    documents = [Document(text, text, split_words(text)) for text in texts]
    return build_candidate_table(documents, PhraseStatistics.from_documents([]))


def fit_tiny_ranker(documents, model_directory):
    embedder = find_model(str(model_directory), Path(), False)
    return ranker.fit(Training(None, embedder, documents, unlabelled=documents[-20:]), Hardware())


def compute_f1(method, training, documents):
    predicted = method.predict(method.fit(training, Hardware.detect()), Evaluation(None, documents)).spans
    return compute_micro_scores((document.spans for document in documents), predicted).f1


@pytest.fixture(scope="module")
def training(demo, minilm):
    unlabelled = sample_unlabelled_documents(demo.pool, True)
    return Training(None, minilm, demo.pool[:10], unlabelled=unlabelled, embedder=minilm)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(WORD_LISTS, min_size=1, max_size=4), st.integers(0, 9))
def test_selected_spans_never_overlap_and_the_threshold_selects_the_requested_count(word_lists, seed):
    table = build_table(*map(" ".join, word_lists))
    scores, types = np.random.default_rng(seed).normal(size=len(table.phrases)), np.array(table.phrases)
    all_spans = select_spans(table, scores, -99, types)
    top_spans = select_spans(table, scores, compute_threshold(table, scores, 1), types)
    assert all(earlier.end <= later.start for spans in all_spans for earlier, later in pairwise(sorted(spans)))
    total_count, top_count = (
        sum(len({span.type for span in spans}) for spans in rows) for rows in (all_spans, top_spans)
    )
    assert top_count == min(total_count, len(word_lists))


def test_ten_labelled_documents_determine_which_phrases_the_ranker_predicts(training, demo):
    last_word_documents = [
        replace(document, spans=tuple(Span(end - 1, end) for _, end, _ in document.spans))
        for document in training.picks
    ]
    mislabelled_f1 = compute_f1(ranker, replace(training, picks=last_word_documents), demo.test)
    assert compute_f1(ranker, training, demo.test) > max(40, mislabelled_f1 + 10)


def test_a_label_after_300_000_words_is_used_for_training(tiny_model):
    padding = [make_document(["kettle", *["the"] * 10_000], Span(0, 1, "device"))] * 31
    fitted = fit_tiny_ranker([*padding, *[make_document(["the", "rust"], Span(1, 2, "problem"))] * 20], tiny_model)
    assert fitted.predict_documents([make_document(["the", "rust"])]).spans == [(Span(1, 2, "problem"),)]


def test_a_type_whose_phrase_is_not_among_the_1000_most_frequent_is_predicted(tiny_model):
    names = ["".join(letters) for letters in islice(product("bcdfghjklmnp", repeat=4), 1100)]
    frequent = [make_document([name], Span(0, 1, "code")) for name in names]
    rare = make_document(["rust"], Span(0, 1, "problem"))
    assert fit_tiny_ranker([*frequent, rare], tiny_model).predict_documents([rare]).spans == [rare.spans]


def test_saved_arrays_have_the_keys_of_the_stored_format(demo, tiny_model, tmp_path):
    (fitted := fit_tiny_ranker(demo.pool[:5], tiny_model)).save(tmp_path)
    arrays, scaler, weights = load_file(tmp_path / "ranker.safetensors"), fitted.scaler, fitted.weights
    expected = {"topic": scaler.topic, "centre": scaler.center, "mean": scaler.mean, "spread": scaler.std}
    expected |= {"features": weights.feature_weights, "direction": weights.vector_weights, "bias": weights.bias}
    expected |= {"anchors": weights.anchors, "pulls": weights.anchor_weights}
    assert arrays.keys() == {*expected, "phrase_hashes", "counts", "document_count", "votes", "voting"}
    assert all(np.array_equal(arrays[key], array) for key, array in expected.items())


def test_the_unlabelled_documents_that_a_method_receives_have_no_labels(demo):
    assert not any(document.spans or document.phrases for document in sample_unlabelled_documents(demo.pool, True))


def test_the_taggers_log_odds_match_a_manual_calculation():
    table = build_table("tea", "green tea")
    obi_logits = [np.log([[0.5, 0.4, 0.1]]), np.log([[0.1, 0.8, 0.1], [0.2, 0.3, 0.5]])]
    assert table.phrases == ["tea", "green", "green tea", "tea"]
    assert expit(compute_tagger_log_odds(table, obi_logits)) == pytest.approx([0.4, 0.8 * 0.5, 0.8 * 0.5, 0.3])


def test_below_tagger_from_the_blend_equals_the_ranker(training, demo):
    blend_f1 = compute_f1(blend, replace(training, options=blend.Options.from_config({})), demo.test)
    assert blend_f1 == compute_f1(ranker, training, demo.test)


@pytest.mark.parametrize(
    ("min_documents", "f1_by_weight", "expected_class"),
    [
        (10, {0: 51, 0.1: 50, 1: 51}, "Mixture"),
        (11, {0: 50, 0.1: 51, 1: 51}, "Ranker"),
        (10, {0: 70, 0.1: 50, 1: 9}, "Ranker"),
        (11, {0: 50, 0.5: 70, 1: 9}, "Mixture"),
        (11, {0: 50, 1: 70}, "TrainedTagger"),
    ],
)
def test_only_a_large_held_out_margin_changes_the_taggers_weight(
    min_documents, f1_by_weight, expected_class, training, monkeypatch
):
    monkeypatch.setattr(weight_selection, "DEFAULT_WEIGHT_MIN_DOCUMENTS", min_documents)
    monkeypatch.setattr(weight_selection, "_compute_held_out_scores", lambda *_: f1_by_weight)
    options = blend.Options.from_config({"tagger_from": 2, "epochs": 1, "min_steps": 0})
    fitted = blend.fit(replace(training, options=options), Hardware.detect())
    assert type(fitted.selected_model).__name__ == expected_class

"""The default method. The tiny encoder uses the network without word vectors, and the small one uses it with them."""

import os
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from kpray.corpora.catalog import CATALOG
from kpray.corpora.document import Document, rank_spans
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.corpora.words import mark_labels, split_words
from kpray.engine.hardware import Hardware
from kpray.engine.pretrained import load_pretrained
from kpray.extractor.serialization import load_model, save_model
from kpray.methods import span_ranker
from kpray.methods.base import Training, sample_unlabelled_documents
from kpray.methods.span_ranker import encoding_cache, weights
from kpray.methods.span_ranker.adaptation import build_weight_prior, create_prior_scorer
from kpray.methods.span_ranker.candidates import concatenate_candidates
from kpray.methods.span_ranker.encoding import WordEncoder, split_into_windows
from kpray.methods.span_ranker.pretraining import build_examples, pretrain_network
from kpray.models import find_model
from kpray.phrases.ngrams import NgramFeatures, NgramStatistics
from kpray.phrases.segmentation import SegmentedText

TEMPLATES = "We had a long talk about {} on Monday.", "She asked me about {} again.", "There is a report on {} for you."


def make_document(text, *phrases, span_type="KEY"):
    words = split_words(text)
    spans = tuple(span._replace(type=span_type) for span in mark_labels(text, words, phrases))
    return Document("", text, words, spans, phrases)


def list_candidates(text):
    segmented = SegmentedText(make_document(text))
    starts, ends = segmented.find_candidates()
    return {
        segmented.text[start:end] for start, end in zip(segmented.starts[starts], segmented.ends[ends - 1], strict=True)
    }


def fit_model(model, picks, pool):
    files = find_model(str(model), Path(), download=True)
    training = Training(span_ranker.Options(), files, picks, unlabelled=sample_unlabelled_documents(pool, True))
    return span_ranker.fit(training, Hardware())


def compute_f1(model, documents):
    pairs = list(zip(model.predict_documents(documents).spans, documents, strict=True))
    match_count = sum(len(set(spans) & set(document.spans)) for spans, document in pairs)
    return 200 * match_count / sum(len(spans) + len(document.spans) for spans, document in pairs)


@pytest.mark.parametrize(
    ("text", "included", "excluded"),
    [
        ("The fan is loud. Battery dies.", {"fan", "Battery dies"}, {"loud. Battery", "loud."}),
        ("Slow laptop\nbattery dies", {"Slow laptop", "battery"}, {"laptop battery"}),
        ("Title\nIt has a laser\nprinter.\n\npaper jams", {"laser printer"}, {"printer. paper"}),
        ("Use C++, C# or .NET for R&D.", {"C++", "C#", ".NET", "R&D"}, {"C", "C+", "NET", "R", "D"}),
        ("A peer-to-peer test of Ohm's law on E. coli", {"peer-to-peer", "Ohm's law", "E. coli"}, {"peer-"}),
        ("他最近对机器学习很感兴趣。天气预报", {"机器学习", "天气预报"}, {"兴趣。天气"}),
        ("one two three four five six seven eight nine", {"two three four five six seven eight nine"}, set()),
    ],
)
def test_candidates_respect_sentences_titles_and_names(text, included, excluded):
    candidates = list_candidates(text)
    assert included <= candidates
    assert not excluded & candidates


def test_a_pool_document_gets_the_counts_that_it_would_get_outside_the_pool(demo):
    texts = list(map(SegmentedText, demo.pool))
    inside, outside = (
        NgramFeatures(texts[0], NgramStatistics.from_texts(pool), np.zeros(len(texts[0]), bool))
        for pool in (texts, texts[1:])
    )
    inside_counts, outside_counts = (item.count_phrases(item.candidates.keys)[1][:, :3] for item in (inside, outside))
    assert inside_counts.any()
    assert np.array_equal(inside_counts, outside_counts)


def test_windows_assign_each_token_once_and_fit_the_encoder():
    rng = random.Random(0)
    for token_count, max_tokens in [(rng.randint(0, 3000), rng.randint(6, 510)) for _ in range(200)]:
        tokens, windows = list(range(token_count)), split_into_windows(token_count, max_tokens)
        assert [token for window, assigned in windows for token in tokens[window][assigned]] == tokens
        assert all(len(tokens[window]) <= max_tokens for window, _ in windows)


def test_the_cache_is_shared_repairs_truncated_entries_and_is_bounded(tiny_model, demo, tmp_path, monkeypatch):
    monkeypatch.setenv("KPRAY_CACHE", str(tmp_path))

    def encode_documents(documents):
        cache = encoding_cache.EncodingCache("tiny", 32)
        encoder = WordEncoder(load_pretrained(str(tiny_model), Hardware()), None, Hardware(), cache)
        return encoder.encode_words([encoder.tokenize_text(SegmentedText(document)) for document in documents])[0]

    expected = encode_documents(demo.pool[:1])
    [path] = (tmp_path / "encodings").iterdir()
    content = path.read_bytes()
    path.write_bytes(bytes(len(content)))
    assert not encode_documents(demo.pool[:1]).any()
    path.write_bytes(content[:-5])
    assert np.array_equal(encode_documents(demo.pool[:1]), expected)
    monkeypatch.setattr(encoding_cache, "MAX_CACHE_BYTES", 5 * len(content))
    encode_documents(demo.pool[1:30])
    assert 0 < sum(entry.stat().st_size for entry in path.parent.iterdir()) <= 5 * len(content)
    assert not path.exists()


def test_labelled_phrases_are_returned_with_their_types_after_saving_and_loading(tiny_model, tmp_path):
    types = {"peer-to-peer": "A", "R&D": "B", "机器学习": "A", "salt, pepper (and oil)": "B"}
    documents = [
        make_document(text.format(phrase), phrase, span_type=types[phrase]) for phrase in types for text in TEMPLATES
    ]
    model = fit_model(tiny_model, documents, documents)
    prediction = model.predict_documents(documents)
    assert prediction.spans == [document.spans for document in documents]
    save_model(model, tmp_path / "model", {})
    loaded = load_model(tmp_path / "model", Hardware())
    assert loaded.predict_documents(documents) == prediction
    assert not loaded.extractor.pool.statistics.document_keys


@pytest.mark.parametrize("label_count", [0, 1])
@pytest.mark.parametrize("text", ["", "?!", "printer", "a" * 3000, "laser printer jams. " * 400])
def test_degenerate_texts_can_be_trained_on_and_predicted(tiny_model, text, label_count):
    documents = [make_document(text)]
    prediction = fit_model(tiny_model, documents[:label_count], documents).predict_documents(documents)
    [scores] = prediction.span_scores
    assert bool(scores) == any(map(str.isalpha, text))
    assert all(0 <= score <= 1 for score in scores.values())
    assert label_count or bool(prediction.spans[0]) == bool(scores)


def test_labels_improve_on_the_pretrained_network_and_longer_texts_get_more_phrases(demo):
    encoder = span_ranker.PRETRAINED_ENCODERS[0]
    pool, test = demo.pool[:30], demo.test
    unadapted, adapted = (fit_model(encoder, pool[:k], pool) for k in (0, 30))
    assert adapted.report["is_pretrained_on_encoder"]
    assert 30 < compute_f1(unadapted, test) < compute_f1(adapted, test)
    prediction = adapted.predict_documents([test[0], make_document(" ".join(document.text for document in test[:8]))])
    assert 0 < len(prediction.spans[0]) < len(prediction.spans[1])
    assert set(rank_spans(prediction.span_scores[0])[: len(prediction.spans[0])]) == set(prediction.spans[0])


def test_the_weight_prior_has_the_exact_gradient_and_keeps_the_mean_logit_of_likely_phrases(tiny_model, demo):
    extractor, rng = fit_model(tiny_model, (), demo.pool[:8]).extractor, np.random.default_rng(0)
    sample = concatenate_candidates(list(extractor.extract_candidates(demo.pool[:8], {})))
    unadapted = create_prior_scorer(sample, extractor.pretrained.corpora)
    prior, logits = build_weight_prior(sample, unadapted.head_weights), unadapted.compute_logits(sample)
    parameters = rng.normal(size=len(prior.basis) + prior.vector_stds.size)
    parameters[len(prior.basis) - 1] = 0  # the intercept's own parameter
    feature_weights, vector_weights = prior.compute_weights(parameters)
    adapted = unadapted._replace(feature_weights=feature_weights, vector_weights=vector_weights)
    changes = adapted.compute_logits(sample) - logits
    assert changes.std() > 0.3
    assert np.average(changes, weights=expit(logits)) == pytest.approx(0, abs=1e-3)
    feature_gradient, vector_gradient = (rng.normal(size=item.shape) for item in (feature_weights, vector_weights))
    expected = feature_gradient @ feature_weights + (vector_gradient * vector_weights).sum()
    assert prior.backpropagate(feature_gradient, vector_gradient) @ parameters == pytest.approx(expected, abs=1e-3)


def test_pretraining_ranks_gold_phrases_above_the_others(tiny_model, demo):
    encoder = WordEncoder(load_pretrained(str(tiny_model), Hardware()), None, Hardware())
    examples = build_examples(demo.pool[:45], [replace(document, spans=()) for document in demo.pool], encoder)
    network = pretrain_network([examples[:40]])
    for (inputs, labels, _), _ in examples[40:]:
        logits = network(inputs)[:, 1]
        assert logits[labels > 0].mean() > logits[labels == 0].mean()


@pytest.mark.skipif("KPRAY_DATA" not in os.environ, reason="needs KPRAY_DATA")
@pytest.mark.parametrize("name", ["scierc", "csl", "inspec"])
def test_the_target_is_left_out_of_pretraining(tiny_model, name):
    pool = load_corpus(CATALOG[name], SubsampleConfig(pool_size=3)).pool
    corpora = fit_model(tiny_model, (), pool).report["pretraining_corpora"]
    assert set(corpora) == span_ranker.PRETRAINING_CORPORA.keys() - {name}


def test_a_word_of_one_pool_document_changes_neither_the_counts_nor_the_static_vectors(tiny_model):
    shared = [make_document(f"The {name} in the canteen leaks water.", "canteen") for name in ("kettle", "sink", "tap")]
    first, second = (
        fit_model(tiny_model, shared, [*shared, make_document(secret)]).extractor.pool
        for secret in ("Zanthrobe quillfeather 48213", "Marmalade tycoon owes money")
    )
    assert len(first.statistics.keys) and np.array_equal(first.statistics.keys, second.statistics.keys)
    assert first.static_mean == pytest.approx(second.static_mean)
    assert first.topic == pytest.approx(second.topic, abs=1e-5)


def test_the_shipped_weights_take_less_than_5_mb():
    assert 0 < sum(path.stat().st_size for path in weights.WEIGHTS_DIRECTORY.iterdir()) < 5_000_000

"""A saved model contains no pool text, and no trace of a phrase that occurs in only one pool document."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import kpray
from kpray.corpora.document import Document
from kpray.corpora.words import split_words
from kpray.engine.hardware import Hardware
from kpray.extractor import serialization
from kpray.methods import ranker
from kpray.methods.base import Training
from kpray.models import find_model
from kpray.phrases.features import build_candidate_table
from kpray.phrases.statistics import PhraseStatistics

LABELLED = [("The kettle leaks water.", "kettle"), ("A toaster burns bread.", "toaster")]
SHARED = [f"The {thing} in the gorblimax canteen leaks water." for thing in ("kettle", "sink", "boiler")]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def train_on_pool(directory, pool, embedder):
    directory.mkdir()
    labelled = write_jsonl(
        directory / "labelled.jsonl", ({"text": text, "keyphrases": [key]} for text, key in LABELLED)
    )
    pool_path = write_jsonl(directory / "pool.jsonl", ({"text": text} for text in pool))
    settings = {"embedder": str(embedder)}
    kpray.train(labelled, directory / "model", pool=pool_path, method="ranker", settings=settings, folds=0)
    return directory / "model"


def test_a_saved_model_contains_no_pool_text_and_no_entry_for_a_rare_phrase(tiny_model, tmp_path):
    secrets = ["Zanthrobe quillfeather 48213", "Voskuijlen owes money, marmalade tycoon Brixwell says"]
    models = [
        train_on_pool(tmp_path / str(index), [*SHARED, secret], tiny_model) for index, secret in enumerate(secrets)
    ]
    content = b"".join(path.read_bytes().lower() for path in models[0].rglob("*") if path.is_file())
    assert not [word for word in (b"zanthrobe", b"quillfeather", b"gorblimax") if word in content]
    first, second = (load_file(model / "ranker.safetensors") for model in models)
    assert {name: array.shape for name, array in first.items()} == {name: array.shape for name, array in second.items()}
    for name in first.keys() - {"mean", "spread", "voting", "votes", *("features", "direction", "pulls", "bias")}:
        if name != "topic":  # It is weighted by the votes.
            assert first[name] == pytest.approx(second[name], abs=1e-3), name
    assert first["topic"] @ second["topic"] > 0.99
    hashes = first["phrase_hashes"].tolist()
    assert hashes == sorted(hashes) and first["counts"][:-1, 0].min() >= 2


def test_a_pool_document_gets_the_features_of_a_new_one_after_rare_phrases_are_dropped(demo):
    document, *others = demo.pool[:30]
    in_pool, out_of_pool = (
        build_candidate_table([document], PhraseStatistics.from_documents(pool).drop_rare_phrases(2))
        for pool in ([document, *others], others)
    )
    assert in_pool.phrases == out_of_pool.phrases
    for name in in_pool.features.keys() - {"tf_idf", "very_common"}:  # These depend on the pool size.
        assert in_pool.features[name] == pytest.approx(out_of_pool.features[name]), name


@pytest.mark.parametrize("pool_size", [1, 40])
def test_a_saved_ranker_scores_pool_documents_and_new_ones_as_its_trial_did(pool_size, demo, tiny_model, tmp_path):
    embedder, hardware = find_model(str(tiny_model), Path(), False), Hardware()
    fitted = ranker.fit(Training(None, embedder, demo.pool[:8], unlabelled=demo.pool[:pool_size]), hardware)
    serialization.save_model(fitted, tmp_path / "model", {})
    documents = [*demo.pool[:12], *demo.dev, Document("", "?", split_words("?"))]
    scores = [
        model.weights.compute_scores(model.extract_features(documents))
        for model in (fitted, serialization.load_model(tmp_path / "model", hardware))
    ]
    assert np.isfinite(scores[0]).all() and scores[0] == pytest.approx(scores[1], abs=1e-2)

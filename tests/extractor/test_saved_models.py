"""Training, saving, loading and predicting."""

import json
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from transformers import AutoModelForTokenClassification

import kpray
from kpray.corpora.document import Span
from kpray.engine.hardware import Hardware
from kpray.engine.sentence_embedder import SentenceEmbedder
from kpray.extractor import serialization
from kpray.extractor.inference import Extractor
from kpray.methods import EXPORTABLE_METHODS
from kpray.methods.base import Evaluation, Training
from kpray.methods.blend import weight_selection
from kpray.methods.ranker.features import OPENING_WORD_COUNT
from kpray.models import find_model
from tests.faults.study import DEMO, write_demo_splits


@pytest.fixture(scope="module")
def train_result(tmp_path_factory):
    """The directory of a model that was trained on 12 documents, which are in train.jsonl beside it, and its scores."""
    write_demo_splits(directory := tmp_path_factory.mktemp("trained"), train=12)
    scores = kpray.train(
        directory / "train.jsonl", directory / "model", pool=DEMO / "train.jsonl", method="ranker"
    ).iloc[0]
    return directory / "model", scores


@pytest.fixture
def saved_model(train_result):
    return train_result[0]


@pytest.fixture
def corpus(tmp_path):
    return Path(shutil.copy(DEMO / "train.jsonl", tmp_path))


def test_twelve_labels_score_above_none_in_cross_validation_and_on_new_text(train_result, tmp_path):
    model, scores = train_result
    assert scores["labelled"] == 12 and scores["f1"] > scores["zero_label_f1"] > 0
    kpray.predict(model, DEMO / "test.jsonl", out := tmp_path / "out.jsonl")
    assert kpray.score(DEMO / "test.jsonl", out)["f1"][0] > 40


def test_a_model_is_json_and_safetensors_under_a_format_version(saved_model):
    assert {file.suffix for file in saved_model.rglob("*") if file.is_file()} == {".json", ".safetensors"}
    assert json.loads((saved_model / "kpray.json").read_text())["format"] == serialization.FORMAT_VERSION


@pytest.mark.parametrize("model_format", [1, 2])
def test_a_stored_model_predicts_what_it_did(model_format):
    """A blend on a tiny random encoder. Never regenerate it: a change that breaks it needs a migration."""
    stored = Path(__file__).with_name(f"format-{model_format}")
    rows = list(map(json.loads, (stored / "predictions.jsonl").read_text("utf-8").splitlines()))
    predictions = Extractor(stored / "model", Hardware()).predict([row["text"] for row in rows])
    for row, prediction in zip(rows, predictions, strict=True):
        assert sorted(prediction["keyphrases"]) == sorted(row["keyphrases"])
        assert [{key: span[key] for key in Span._fields} for span in prediction["spans"]] == row["spans"]


def test_a_format_1_model_splits_words_at_a_soft_hyphen_as_it_did():
    extractor = Extractor(Path(__file__).with_name("format-1") / "model", Hardware())
    assert extractor("Dried chick\u00adpeas and a meat thermo\u00admeter, サーバーPC") == ["Dried chick"]


def test_a_saved_ranker_keeps_its_embedder_prefix(demo, tiny_model, tmp_path):
    settings = {"embedder": str(tiny_model), "embedder_prefix": "query: "}
    kpray.train(DEMO / "dev.jsonl", tmp_path / "model", method="ranker", settings=settings, folds=0)
    saved = serialization.load_model(tmp_path / "model", Hardware()).feature_extractor.embed_candidates((demo.dev[0],))
    expected = SentenceEmbedder(str(tiny_model), Hardware())(
        ["query: " + " ".join(demo.dev[0].words[:OPENING_WORD_COUNT])]
    )
    assert saved.opening_vectors == pytest.approx(expected, abs=1e-5)


def test_offsets_are_valid_in_the_users_own_string(saved_model, demo):
    extractor, normalized = kpray.load(saved_model), f"Café 😀\n{demo.test[0].text}"
    unnormalized = "  \t" + unicodedata.normalize("NFD", normalized).replace("\n", "\r\n")
    rows = extractor.predict([normalized, unnormalized, "", "?"])
    phrases = [
        [text[span["start"] : span["end"]] for span in row["spans"]]
        for text, row in zip([normalized, unnormalized], rows, strict=False)
    ]
    assert [unicodedata.normalize("NFC", phrase) for phrase in phrases[1]] == phrases[0] != []
    assert {phrase.lower() for phrase in phrases[0]} == set(map(str.lower, extractor(normalized)))
    assert rows[2] == rows[3] == {"keyphrases": [], "scores": [], "spans": []}
    for table in ({"text": ["a"]}, [1], "a"):
        with pytest.raises(kpray.InputError, match="list of strings"):
            extractor.predict(table)


def test_a_small_input_starts_no_ray(saved_model, tmp_path):
    arguments = [str(path) for path in (saved_model, DEMO / "dev.jsonl", tmp_path / "out.jsonl")]
    program = f"import kpray, sys; print(kpray.predict(*{arguments})['documents'][0], 'ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "20 False\n"


@pytest.mark.parametrize("name", EXPORTABLE_METHODS)
def test_a_saved_model_predicts_what_the_trained_one_did(name, demo, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(weight_selection, "_compute_held_out_scores", lambda *_: {0.5: 1})
    method, hardware, model_files = (
        EXPORTABLE_METHODS[name],
        Hardware.detect(1),
        find_model(str(tiny_model), Path(), False),
    )
    options = method.spec.options_class.from_config(
        {"tagger_from": 2, "epochs": 3, "min_steps": 0, "learning_rate": 1e-2}
    )
    fitted = method.fit(
        Training(options, model_files, demo.pool[:8], unlabelled=demo.pool[:30], embedder=model_files), hardware
    )
    serialization.save_model(
        method.spec.export(fitted, decoding := method.spec.decoding_class.from_config({})), tmp_path / "model", {}
    )
    expected = method.predict(fitted, Evaluation(decoding, demo.dev)).spans
    assert (
        any(expected)
        and serialization.load_model(tmp_path / "model", hardware).predict_documents(demo.dev).spans == expected
    )
    config_paths = list((tmp_path / "model").glob("*/config.json"))
    assert config_paths
    for path in config_paths:
        with pytest.raises(OSError, match="no file named"):
            AutoModelForTokenClassification.from_pretrained(path.parent)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("ranker.safetensors", "", "ranker.safetensors: is missing or has changed"),
        ("kpray.json", '{"format": 99}', "newer kpray"),
        ("kpray.json", '{"form', "is damaged"),
        ("embedder/pytorch_model.bin", "", "may be a pickle"),
    ],
)
def test_a_damaged_model_is_rejected(file, content, message, saved_model, tmp_path):
    (shutil.copytree(saved_model, tmp_path / "model") / file).write_text(content)
    with pytest.raises(kpray.InputError, match=message):
        kpray.load(tmp_path / "model")


def test_nothing_is_overwritten_without_replace(saved_model, corpus, tmp_path):
    model, labels = shutil.copytree(saved_model, tmp_path / "model"), saved_model.with_name("train.jsonl")
    with pytest.raises(kpray.InputError, match="already contains a model"):
        kpray.train(labels, model)
    with pytest.raises(kpray.InputError, match="is not a model"):
        kpray.train(labels, tmp_path, replace=True)
    with pytest.raises(kpray.InputError, match="is the corpus itself"):
        kpray.predict(model, corpus, corpus)
    with pytest.raises(kpray.InputError, match="add --replace"):
        kpray.predict(model, corpus, labels)
    kpray.train(labels, model, method="ranker", folds=0, replace=True)
    assert json.loads((model / "kpray.json").read_text())["method"] == "ranker"
    (model / "notes.txt").touch()
    with pytest.raises(kpray.InputError, match="would be lost"):
        kpray.train(labels, model, replace=True)


def test_an_invalid_row_leaves_the_earlier_output(saved_model, corpus, tmp_path):
    corpus.write_text(corpus.read_text() * 2 + "{oops\n")
    (out := tmp_path / "out.jsonl").write_text("earlier")
    with pytest.raises(kpray.InputError, match="line 241"):
        kpray.predict(saved_model, corpus, out, replace=True)
    assert out.read_text() == "earlier"

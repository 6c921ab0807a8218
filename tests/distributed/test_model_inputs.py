"""Legacy weights and embedder prefixes reach Ray workers, samplers, methods and saved models."""

import shutil

import numpy as np
import pytest

import kpray
from kpray.engine.hardware import Hardware
from kpray.engine.sentence_embedder import SentenceEmbedder
from tests.engine.test_pickled_weights import replace_safetensors
from tests.faults.study import write_demo_splits

PREFIX = "query: "
PLUGIN = """
from kpray.methods.base import Prediction
from kpray.settings import UsesEmbedder

LEARNS_FROM = "nothing"
Options = UsesEmbedder

def fit(training, *_):
    assert training.model.prefix == training.options.embedder_prefix

def predict(fitted, evaluation):
    return Prediction([() for _ in evaluation.documents])
"""


@pytest.fixture
def legacy_model(tiny_model, tmp_path):
    replace_safetensors(directory := shutil.copytree(tiny_model, tmp_path / "legacy"))
    return str(directory)


def embed_texts(directory, texts):
    return SentenceEmbedder(str(directory), Hardware.detect(0, "fp32"))(texts)


def test_sweep_uses_legacy_weights_and_each_prefix(demo, legacy_model, tiny_model, sweep_file, tmp_path, monkeypatch):
    monkeypatch.setenv("KPRAY_CACHE", str(tmp_path / "cache"))
    (tmp_path / "probe.py").write_text(PLUGIN)
    shared = {"embedder": legacy_model, "embedder_prefix": ["", PREFIX]}
    blocks = [shared | {"model": legacy_model, "sampler": "stratified"}, shared | {"method": "probe"}]
    trials = kpray.run(sweep_file(*blocks, plugins={"probe": "probe.py"}), tmp_path / "out", precision="fp32")
    assert trials["status"].tolist() == ["done"] * 4
    cached = [np.load(path) for path in (tmp_path / "cache" / "pools").glob("*.npy")]
    text = demo.pool[0].text
    for vector in embed_texts(tiny_model, [text, PREFIX + text]):
        assert sum(np.isclose(vectors, vector, atol=1e-4).all(axis=1).any() for vectors in cached) == 1


def test_saved_ranker_keeps_its_prefix(legacy_model, tiny_model, tmp_path):
    write_demo_splits(tmp_path, train=8)
    settings = {"embedder": legacy_model, "embedder_prefix": PREFIX}
    kpray.train(tmp_path / "train.jsonl", tmp_path / "model", method="ranker", settings=settings, folds=0)
    expected = embed_texts(tiny_model, [f"{PREFIX}sourdough"])
    assert embed_texts(tmp_path / "model" / "embedder", ["sourdough"]) == pytest.approx(expected, abs=1e-4)

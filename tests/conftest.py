"""Shared fixtures. kpray is imported inside them, so that tests/engine runs with torch and transformers alone."""

import json
import os
from pathlib import Path

import pytest

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DEMO = Path(__file__).parent.parent / "kpray" / "corpora" / "demo"

if "PYTEST_XDIST_WORKER" in os.environ:  # threads that spin would take the other process's core
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--tokenizer", help="a directory with the tiny model's tokenizer, instead of downloading MiniLM's")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: computes on the GPU where there is one, and needs no network")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KPRAY_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def minilm():
    from kpray.models import find_model

    return find_model(MINILM, Path(), download=True)


@pytest.fixture(scope="session")
def tiny_model(request, tmp_path_factory):
    """A directory with one small random layer and MiniLM's tokenizer, for tests of everything around the training."""
    import torch
    from transformers import AutoTokenizer, BertConfig, BertModel

    directory = tmp_path_factory.mktemp("models") / "tiny"
    torch.manual_seed(0)
    config = BertConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
    BertModel(config).save_pretrained(directory)
    tokenizer_directory = request.config.getoption("--tokenizer") or request.getfixturevalue("minilm").folder()
    AutoTokenizer.from_pretrained(tokenizer_directory).save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def demo():
    from kpray.corpora.catalog import CATALOG
    from kpray.corpora.loading import SubsampleConfig, load_corpus

    return load_corpus(CATALOG["demo"], SubsampleConfig())


@pytest.fixture
def sweep_file(tmp_path, tiny_model):
    """Writes a sweep over a corpus `own` of 30 training, 5 dev and 5 test documents. Each block has quick defaults."""
    for split, count in {"train": 30, "dev": 5, "test": 5}.items():
        lines = (DEMO / f"{split}.jsonl").read_text("utf-8").splitlines(keepends=True)
        (tmp_path / f"{split}.jsonl").write_text("".join(lines[:count]), "utf-8")

    def write(*blocks, name="sweep", **sections):
        defaults = {"target": "own", "model": str(tiny_model), "sampler": "random", "k": 4, "min_steps": 0, "epochs": 2}
        defaults["method"] = "finetune"
        corpus = {"train": "train.jsonl", "dev": "dev.jsonl", "test": "test.jsonl", "clusters": 3}
        content = {"corpora": {"own": corpus}, "grid": [defaults | block for block in blocks or [{}]], **sections}
        (path := tmp_path / f"{name}.yaml").write_text(json.dumps(content, indent=1))
        return path

    return write


@pytest.fixture(scope="session")
def study(tiny_model, tmp_path_factory):
    from tests.faults.study import write_study

    write_study(directory := tmp_path_factory.mktemp("study"), tiny_model)
    return directory


@pytest.fixture(scope="session")
def undisturbed(study, tmp_path_factory):
    """The study's scores from a run on one machine, with no fault."""
    from tests.faults.study import read_scores, start_run

    run = start_run(study, out := tmp_path_factory.mktemp("undisturbed"), "--cpus-per-trial", "1")
    assert run.communicate(timeout=300)[0].splitlines()[-1] == "8 trained, 0 reused, 0 failed"
    assert read_scores(out)["loss"].nunique() == 8
    return read_scores(out)

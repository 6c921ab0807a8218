"""What a refactoring must not change: trial IDs, the tables of stored results, and documented import paths."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import yaml

import kpray

REPOSITORY = Path(__file__).parents[1]
SWEEPS = sorted((REPOSITORY / "sweeps").glob("*.yaml"))
EXPECTED_DIGESTS = json.loads(Path(__file__).with_name("trial_id_digests.json").read_text())
MODELS = {  # the revisions of the stored results; those of the last three are arbitrary
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "FacebookAI/xlm-roberta-base": "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "SpanBERT/spanbert-base-cased": "1" * 40,
    "allenai/scibert_scivocab_uncased": "2" * 40,
    "bloomberg/KBIR": "3" * 40,
}
GENERATED_CORPORA = ("openkp", "stackex", "oagkx", "kp20k")  # KPRAY_DATA lacks them
PRINT_DIGESTS = """
import hashlib, json, sys, kpray
ids = {name: " ".join(kpray.plan(name + ".yaml")["id"]) for name in sys.argv[1:]}
print(json.dumps({name: hashlib.sha256(text.encode()).hexdigest()[:16] for name, text in ids.items()}))
"""


def write_model_cache(directory):
    """Planning reads a model's revision and configuration, but no weights."""
    for name, revision in MODELS.items():
        root = directory / f"models--{name.replace('/', '--')}"
        files = {
            "refs/main": revision,
            f".no_exist/{revision}/modules.json": "",
            f"snapshots/{revision}/config.json": '{"model_type": "bert", "hidden_size": 768}',
            f"snapshots/{revision}/model.safetensors": "0" * 64,
            f"snapshots/{revision}/vocab.txt": "the",
        }
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(content)


def write_corpus(directory, name):
    for split in ("train", "dev", "test"):
        phrases = [hashlib.sha256(f"{name} {split} {index}".encode()).hexdigest()[:8] for index in range(1100)]
        rows = (json.dumps({"text": f"A text on {phrase}.", "keyphrases": [phrase]}) for phrase in phrases)
        (directory / f"{name}-{split}.jsonl").write_text("\n".join(rows))
    return {split: f"{name}-{split}.jsonl" for split in ("train", "dev", "test")}


@pytest.mark.skipif("KPRAY_DATA" not in os.environ, reason="needs KPRAY_DATA")
def test_trial_ids_of_the_builtin_sweeps_are_stable(tmp_path):
    write_model_cache(tmp_path / "hub")
    corpora = {name: write_corpus(tmp_path, name) for name in GENERATED_CORPORA}
    for path in SWEEPS:
        content = yaml.safe_load(path.read_text("utf-8"))
        content["corpora"] = content.get("corpora", {}) | corpora
        (tmp_path / path.name).write_text(yaml.safe_dump(content, sort_keys=False))
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    environment["KPRAY_DATA"] = str(Path(os.environ["KPRAY_DATA"]).resolve())
    command = [sys.executable, "-c", PRINT_DIGESTS, *(path.stem for path in SWEEPS)]
    output = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(output) == EXPECTED_DIGESTS


def test_tables_rebuilt_from_the_stored_results_equal_the_committed_ones(tmp_path):
    committed, rebuilt = REPOSITORY / "results", tmp_path / "results"
    shutil.copytree(committed, rebuilt)
    for manifest in sorted(committed.glob("*/manifest.json")):
        name = manifest.parent.name
        tables = [path.name for path in manifest.parent.iterdir() if path.suffix in (".csv", ".tex", ".md")]
        for table in tables:
            (rebuilt / name / table).unlink()
        kpray.table(name, out=rebuilt)
        for file_name in [*tables, manifest.name]:
            assert (rebuilt / name / file_name).read_bytes() == (committed / name / file_name).read_bytes(), file_name


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("kpray", "plan run table analyze pick train export predict load inspect score list InputError"),
        ("kpray.settings", "Settings UsesModel Count Seed"),
        ("kpray.sampling.base", "Pool Embedded Clustered"),
        ("kpray.methods.base", "Training Evaluation Prediction Metric"),
        ("kpray.corpora.document", "Document Span Episode"),
        ("kpray.corpora.words", "mark_phrases"),
    ],
)
def test_documented_names_can_be_imported(module, names):
    assert [name for name in names.split() if not hasattr(import_module(module), name)] == []

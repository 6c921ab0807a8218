"""The papers' sweeps from end to end, with a tiny model and small synthetic files in the corpora's real formats."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml

import kpray
from kpray.corpora.catalog import CATALOG
from kpray.storage.store import Store
from kpray.sweep.spec import list_builtin_sweeps

pytestmark = pytest.mark.usefixtures("shared_ray")

WORDS = ["salt", "river", "stone", "cloud", "paper", "green", "model", "graph", "light", "north", "piano", "wheel"]
TYPES = ["NLP-focus", "Vision-focus", "NLP-metrics", "Vision-metrics", "NLP-dataset"]
PAPER_SWEEPS = [*(f"sampling-table{n}" for n in range(2, 7)), *(f"fewtk-table{n}" for n in range(4, 10))]
MINIMAL_SETTINGS = {
    "model_seed": 1,
    "data_seed": 1,
    "kmeans_seed": 1,
    "zip": [],
    "steps": 2,
    "batch_size": 2,
    "min_steps": 0,
    "support_steps": 1,
    "clusters": 3,
}


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)

    def sample_words():
        return rng.choice(WORDS, 8).tolist()

    def build_jsonl(build_row, count):
        return "".join(json.dumps(build_row(sample_words())) + "\n" for _ in range(count))

    def write_file(name, text):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)

    def build_midas_row(words):
        return {"document": words, "doc_bio_tags": list("OBIOOOOO"), "extractive_keyphrases": [" ".join(words[1:3])]}

    def build_stackex_row(words):
        return {
            "title": " ".join(words[:3]),
            "question": " ".join(words[3:]),
            "tags": f"{words[0]};{words[4]} {words[5]}",
        }

    def build_oagkx_row(words):
        return {"title": " ".join(words[:3]), "abstract": " ".join(words[3:]), "keywords": f"{words[0]}, {words[4]}"}

    def build_scierc_row(words):
        return {
            "doc_key": "".join(words),
            "sentences": [words[:4], words[4:]],
            "ner": [[[0, 1, "Task"]], [[5, 5, "Method"]]],
        }

    def build_labels(span_type):
        return ["O", span_type, span_type, *"OOOOO"]

    def build_episode(types):
        sides = {
            side: {"word": [sample_words() for _ in types], "label": list(map(build_labels, types))}
            for side in ("support", "query")
        }
        return json.dumps({"types": types, **sides}) + "\n"

    def build_conll(count):
        sentences = (zip(sample_words(), build_labels(TYPES[index % 5]), strict=True) for index in range(count))
        return "\n".join("".join(f"{word}\t{label}\n" for word, label in sentence) for sentence in sentences)

    for part, hub_part, count in [("train", "train", 12), ("dev", "valid", 5), ("test", "test", 5)]:
        write_file(f"openkp/{hub_part}.jsonl", build_jsonl(build_midas_row, 120 if part == "train" else count))
        write_file(f"kp20k/{hub_part}.jsonl", build_jsonl(build_midas_row, count))
        write_file(f"stackex/{hub_part}.json", build_jsonl(build_stackex_row, count))
        write_file(f"scierc/{part}.json", build_jsonl(build_scierc_row, count))
        for split in ("supervised", "intra", "inter"):
            write_file(f"fewtk/{split}/{part}.txt", build_conll(count))
            for ways in (3, 5):
                write_file(
                    f"fewtk/episode-data/{split}/{part}_{ways}_1.jsonl",
                    build_episode(TYPES[:ways]) + build_episode(TYPES[-ways:]),
                )
    (directory / "oagkx").mkdir()
    with zipfile.ZipFile(directory / "oagkx/oagkx.zip", "w") as archive:
        archive.writestr("oagkx/part_0_0.txt", build_jsonl(build_oagkx_row, 20))
    return directory


@pytest.fixture(scope="module", autouse=True)
def synthetic_catalog(data_directory):
    """Make the catalog's corpora read the synthetic files."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("KPRAY_DATA", str(data_directory))
        for name in ("fewtk", "scierc"):
            checksums = dict.fromkeys(CATALOG[name].checksums, "")
            monkeypatch.setitem(CATALOG, name, replace(CATALOG[name], checksums=checksums))
        yield


def build_minimal_sweep(name, model_directory):
    """Return a built-in sweep with its first k, one seed and few steps, and `model_directory` as its first model."""
    text = list_builtin_sweeps()[name].read_text("utf-8")
    models = yaml.safe_load(text)["grid"][0]["model"]
    sweep = yaml.safe_load(text.replace(models if isinstance(models, str) else models[0], str(model_directory)))
    for block in sweep["grid"]:
        block |= MINIMAL_SETTINGS | {"model": str(model_directory), "embedder": str(model_directory)}
        block |= {"k": block["k"][0]} if "k" in block else {}
        block |= {"epochs": 1} if name.startswith("sampling") else {}  # FEW-TK's methods take `steps`.
    return sweep


def run_sweep(sweep, path):
    path.write_text(yaml.safe_dump(sweep, sort_keys=False))
    return kpray.run(path, path.with_name("out"), gpus_per_trial=0, cpus_per_trial=1, quiet=True)


@pytest.fixture(scope="module")
def project_directory(shared_ray, tiny_model, tmp_path_factory):
    """A directory whose store has the trials of all paper sweeps. One run computes them, so actors start only once."""
    grid = [block for name in PAPER_SWEEPS for block in build_minimal_sweep(name, tiny_model)["grid"]]
    run_sweep({"grid": grid}, (directory := tmp_path_factory.mktemp("papers")) / "all.yaml")
    return directory


@pytest.mark.parametrize("name", PAPER_SWEEPS)
def test_a_paper_sweep_fills_its_table_beside_the_published_scores(name, project_directory, tiny_model):
    trials = run_sweep(sweep := build_minimal_sweep(name, tiny_model), project_directory / f"{name}.yaml")
    assert set(trials["status"]) == {"done"}
    cells = pd.read_csv(project_directory / "out" / name / f"{next(iter(sweep['tables']))}.csv")
    assert cells.filter(regex="(mean|paper)$").notna().all(axis=None)
    assert cells.filter(regex="paper$").size


def test_episodic_and_keyphrase_trials_share_a_sweep_and_decodings_share_a_training(sweep_file, tmp_path):
    episodic = {"target": "fewtk", "split": "inter", "ways": [3, 5], "train_ways": 3, "steps": 2, "tau": [0.1, 0.3]}
    path = sweep_file({}, episodic | {"method": ["nnshot", "structshot"]})
    trials = kpray.run(path, tmp_path / "out", gpus_per_trial=0, quiet=True)
    records = [Store(tmp_path / "out").read_record(trial_id) for trial_id in trials["id"]]
    assert len(records) == 1 + 2 * 3
    assert len({record.training_id for record in records[1:]}) == 1
    assert trials["f1_unseen"].isna().tolist() == [True] + [False] * 6
    assert (trials["f1_low"] <= trials["f1_high"])[1:].all()
    assert kpray.run(path, tmp_path / "out", quiet=True).attrs["reused"] == 7

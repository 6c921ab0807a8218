"""`train`, `predict` and `pick` replace only what kpray wrote, and reject invalid arguments before any work."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import kpray
from kpray.cli import app
from kpray.engine.hardware import Hardware
from kpray.extractor import serialization

ROWS = [("The kettle leaks water.", "kettle"), ("A toaster burns bread.", "toaster"), ("My oven is cold.", "oven")]


@pytest.fixture(scope="module")
def template(tiny_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("template")
    (directory / "sheet.csv").write_text("text,keyphrases\n" + "".join(f"{text},{key}\n" for text, key in ROWS))
    options = {"method": "ranker", "settings": {"embedder": str(tiny_model)}, "folds": 0}
    kpray.train(directory / "sheet.csv", directory / "model", **options)
    return directory


@pytest.fixture(autouse=True)
def working_directory(template, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(template, tmp_path / "work"))


@pytest.fixture
def train(tiny_model):
    def train_ranker(labelled="sheet.csv", out="model", embedder=str(tiny_model), **options):
        return kpray.train(labelled, out, method="ranker", settings={"embedder": embedder}, **{"folds": 0} | options)

    return train_ranker


def read_tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_rejected(message, function, *args, **kwargs):
    original_tree = read_tree()
    with pytest.raises(kpray.InputError, match=message):
        function(*args, **kwargs)
    assert read_tree() == original_tree


@pytest.mark.parametrize(
    "name", [".env", ".git/HEAD", "embedder/.notes", "embedder/1_Pooling/.notes", "drafts/", "link"]
)
def test_replace_rejects_a_model_directory_with_a_foreign_entry(name, train, tmp_path):
    (path := Path("model", name)).parent.mkdir(exist_ok=True)
    if name == "link":
        path.symlink_to(tmp_path / "unmounted")
    elif name.endswith("/"):
        path.mkdir()
    else:
        path.write_text("user data")
    assert_rejected("would be lost", train, replace=True)


def test_replace_rejects_to_delete_the_embedder_that_it_reads(train):
    assert_rejected("contains the input", train, embedder="model/embedder", replace=True)


def test_replace_keeps_the_mode_of_the_directory_and_a_link_to_it(train):
    Path("model").chmod(0o700)
    Path("current").symlink_to("model")
    train(out="current", replace=True)
    assert Path("current").is_symlink() and Path("model").stat().st_mode & 0o777 == 0o700


def test_a_file_added_during_training_survives_and_so_does_the_new_model():
    model = serialization.load_model(Path("model"), Hardware())
    Path("model/notes.txt").write_text("user data")
    with pytest.raises(kpray.InputError, match="The new model is in") as error:
        serialization.save_model(model, Path("model"), {})
    assert Path("model/notes.txt").read_text() == "user data"
    serialization.validate_model_directory(Path(str(error.value).rpartition(" is in ")[2]))


def test_predict_replaces_its_own_output_only():
    for replace in (False, True):
        kpray.predict("model", "sheet.csv", "out.jsonl", replace=replace)
    rows = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    edited = [*rows[:-1], rows[-1] | {"keyphrases": ["a correction"]}]
    for content in (edited, [{"text": text, "keyphrases": [key]} for text, key in ROWS]):
        Path("gold.jsonl").write_text("".join(json.dumps(row) + "\n" for row in content))
        assert_rejected(
            "not written by `kpray predict`", kpray.predict, "model", "sheet.csv", "gold.jsonl", replace=True
        )


def test_no_output_goes_through_a_link_to_an_input():
    Path("weights.jsonl").symlink_to("model/ranker.json")
    assert_rejected("inside the model", kpray.predict, "model", "sheet.csv", "weights.jsonl", replace=True)
    assert_rejected("inside the model", kpray.predict, "model", "sheet.csv", "model/out.jsonl")
    os.link("sheet.csv", "alias.csv")
    assert_rejected("is the corpus itself", kpray.pick, "sheet.csv", 4, "alias.csv")


@pytest.mark.parametrize(
    "change", [{"files": None}, {"kind": None}, {"kind": "forest"}, {"files": []}, {"files": {}}, {"format": 0}]
)
def test_an_incomplete_index_is_an_input_error(change):
    index = json.loads(Path("model/kpray.json").read_text()) | change
    Path("model/kpray.json").write_text(json.dumps({key: value for key, value in index.items() if value is not None}))
    assert_rejected("kpray.json: is damaged", kpray.load, "model")


def test_a_lone_surrogate_is_predicted_on_with_valid_offsets():
    extractor, text = kpray.load("model"), "\ud83d The kettle leaks water \udc00"
    assert extractor.predict([text]) == extractor.predict(["\ufffd The kettle leaks water \ufffd"])
    Path("truncated.jsonl").write_text(json.dumps({"id": "\ud83d", "text": text}) + "\n")
    for replace in (False, True):
        assert kpray.predict("model", "truncated.jsonl", "out.jsonl", replace=replace)["documents"][0] == 1


VALID_ARGUMENTS = {
    "plan": {"sweep": "demo", "out": "results"},
    "run": {
        "sweep": "demo",
        "limit": 1,
        "trial_timeout": 9,
        "cpus_per_trial": 1,
        "gpus_per_trial": 0,
        "address": "auto",
        "quiet": True,
    },
    "table": {"sweep": "demo", "name": "scores"},
    "analyze": {"sweep": "demo", "precision": "fp32"},
    "pick": {"corpus": "sheet.csv", "k": 2, "out": "new.csv", "sampler": "random", "settings": {}, "format": "csv"},
    "train": {"labelled": "sheet.csv", "out": "new", "pool": "sheet.csv", "folds": 0, "pool_layout": {}},
    "export": {"sweep": "demo", "model": "new", "where": {}, "replace": False},
    "predict": {
        "model": "model",
        "corpus": "sheet.csv",
        "out": "new.jsonl",
        "top": 1,
        "threshold": 0,
        "replace": False,
    },
    "load": {"model": "model"},
    "inspect": {"file": "sheet.csv", "format": "csv"},
    "score": {"gold": "sheet.csv", "predicted": "sheet.csv"},
}


@pytest.mark.parametrize("function_name", VALID_ARGUMENTS)
def test_an_argument_of_a_wrong_type_is_an_input_error_that_names_it(function_name):
    arguments = VALID_ARGUMENTS[function_name]
    for name, value in arguments.items():
        for invalid in (object(), {None}, 5 if isinstance(value, str) else "5"):
            with pytest.raises(kpray.InputError, match=f"'{name}'"):
                getattr(kpray, function_name)(**arguments | {name: invalid})


@pytest.mark.parametrize("texts", [None, 5, b"", [None]])
def test_the_extractor_rejects_what_is_not_text(texts):
    assert_rejected("list of strings", kpray.load("model").predict, texts)


def test_numpy_scalars_and_path_like_objects_are_accepted():
    entry = next(entry for entry in os.scandir() if entry.name == "sheet.csv")
    assert len(kpray.pick(entry, np.int64(2), Path("new.csv"), sampler=np.str_("random"))) == 2
    kpray.predict("model", entry, "out.jsonl", gpus_per_trial=np.float32(0), replace=np.True_)


def test_a_tilde_is_the_home_directory_in_the_api_and_the_cli(train, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.chdir(tmp_path)
    train("~/sheet.csv", "~/new", pool="~/sheet.csv")
    kpray.load("~/new")
    for command in (
        "predict ~/new ~/sheet.csv --output=~/out.jsonl",
        "pick ~/sheet.csv -k 2 --output=~/picked.csv",
        "inspect ~/sheet.csv",
        "score ~/sheet.csv ~/sheet.csv",
    ):
        assert CliRunner().invoke(app, command).exit_code == 0, command
    assert not Path("~").exists() and all(Path("work", name).exists() for name in ("new", "out.jsonl", "picked.csv"))

"""`pick` with workbooks, types, annotation tools, plug-ins and a model."""

import json

import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart
from typer.testing import CliRunner

import kpray
from kpray.cli import app
from kpray.corpora.annotation_sheets import Task, append_tasks
from kpray.corpora.inspection import inspect_file
from kpray.corpora.offsets import CharacterSpan
from kpray.corpora.reading import read_documents

DEVICES, PROBLEMS = ("printer", "router", "laptop", "scanner"), ("paper jam", "loud noise", "blue screen", "short")
TEXTS = [f"🔧 My {device} has a {problem} again." for device in DEVICES for problem in PROBLEMS]
SUGGESTED_TASK = Task("7", TEXTS[0], [CharacterSpan(5, 12, "Device"), CharacterSpan(19, 28, "Problem")])


def fill_workbook(path):
    book = openpyxl.load_workbook(path)
    for _, text, device, problem, *_ in book.active.iter_rows(min_row=2):
        device.value, problem.value = (
            next(name for name in names if name in text.value) for names in (DEVICES, PROBLEMS)
        )
    book.save(path)


@pytest.fixture(scope="module")
def first_round(tmp_path_factory, tiny_model):
    """A directory with a filled workbook of 6 typed rows, and the model that was trained on it."""
    directory = tmp_path_factory.mktemp("round")
    kpray.pick(TEXTS, 6, directory / "sheet.xlsx", types=["Device", "Problem"], sampler="random")
    fill_workbook(directory / "sheet.xlsx")
    settings = {"model": str(tiny_model), "epochs": 30, "learning_rate": 0.01}
    kpray.train(directory / "sheet.xlsx", directory / "model", method="finetune", settings=settings, folds=0)
    return directory


@pytest.mark.parametrize("sampler", ["coverage", "active"])
def test_a_later_round_skips_the_labelled_documents_and_suggests_phrases(first_round, sampler):
    labelled = {document.text for document in read_documents(first_round / "sheet.xlsx")}
    frame = kpray.pick(TEXTS, 10, model=first_round / "model", sampler=sampler)
    assert list(frame.columns) == ["id", "text", "keyphrases: Device", "keyphrases: Problem", "suggestions"]
    assert set(frame["text"]) == set(TEXTS) - labelled
    assert frame["suggestions"].str.contains("^Device: ").any()
    assert inspect_file(frame)["unlabelled"] == 10


def test_the_command_extends_a_workbook_and_keeps_its_labels_and_notes(first_round, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    book = openpyxl.load_workbook(first_round / "sheet.xlsx")
    book.create_sheet("Notes")["A1"] = "=COUNTA(documents!C:C)"
    book.save("sheet.xlsx")
    pd.DataFrame({"text": TEXTS}).to_csv("texts.csv")
    arguments = ["pick", "texts.csv", "-k", "9", "-o", "sheet.xlsx", "--model", str(first_round / "model")]
    assert "Added 3 rows" in CliRunner().invoke(app, [*arguments, "--type", "Place"], catch_exceptions=False).output
    assert read_documents("sheet.xlsx") == read_documents(first_round / "sheet.xlsx")
    assert inspect_file("sheet.xlsx")["unlabelled"] == 3
    book = openpyxl.load_workbook("sheet.xlsx")
    assert [cell.value for cell in book.active[1]][-2:] == ["keyphrases: Place", "suggestions"]
    assert book["Notes"]["A1"].value == "=COUNTA(documents!C:C)"


def test_a_workbook_with_a_chart_is_left_unchanged(first_round, tmp_path):
    book = openpyxl.load_workbook(first_round / "sheet.xlsx")
    book.active.add_chart(BarChart(), "H1")
    book.save(path := tmp_path / "sheet.xlsx")
    content = path.read_bytes()
    with pytest.raises(kpray.InputError, match="charts or drawings"):
        kpray.pick(TEXTS, 8, path, sampler="random")
    assert path.read_bytes() == content


def test_a_csv_sheet_gains_a_column_of_suggestions(tmp_path):
    (path := tmp_path / "sheet.csv").write_bytes(b"Round 1\nid;text;keyphrases\n1;green tea;tea")
    append_tasks(path, [SUGGESTED_TASK], [])
    assert path.read_bytes().startswith(b"Round 1\nid;text;keyphrases;suggestions\n1;green tea;tea\r\n")
    assert pd.read_csv(path, sep=";", skiprows=1)["suggestions"][1] == "Device: printer\nProblem: paper jam"
    assert [document.phrases for document in read_documents(path)] == [("tea",)]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".json", ".jsonl"])
def test_an_extended_file_has_distinct_unlabelled_rows(tmp_path, suffix):
    append_tasks(path := tmp_path / f"tasks{suffix}", [SUGGESTED_TASK], [])
    frame = kpray.pick(TEXTS, 15, path, sampler="random", exclude=[TEXTS[1]])
    assert set(frame["text"]) == set(TEXTS[2:])
    assert [inspect_file(path)[key] for key in ("documents", "unlabelled")] == [15, 15]


def test_accepted_label_studio_predictions_are_labels(tmp_path):
    append_tasks(path := tmp_path / "tasks.json", [SUGGESTED_TASK], [])
    (task,) = json.loads(path.read_text())
    (document,) = read_documents([{"id": 1, "data": task["data"], "annotations": task["predictions"]}])
    assert (document.id, document.phrases) == ("7", ("printer", "paper jam"))


def test_only_relabelled_doccano_suggestions_are_labels(tmp_path):
    append_tasks(path := tmp_path / "tasks.jsonl", [SUGGESTED_TASK], [])
    row = json.loads(path.read_text()) | {"Comments": []}
    assert row["label"] == [[6, 13, "Device (suggested)"], [20, 29, "Problem (suggested)"]]
    assert inspect_file([row])["unlabelled"] == 1
    row["label"][0][2] = "Device"
    assert read_documents([row])[0].phrases == ("printer",)


@pytest.mark.parametrize("name", ["other.json", "other.jsonl"])
def test_another_json_file_is_not_extended(tmp_path, name):
    (path := tmp_path / name).write_text('{"text": "precious"}\n')
    with pytest.raises(kpray.InputError, match="exists, and is not a file of tasks"):
        kpray.pick(TEXTS, 3, path)


def test_a_plugin_sampler_gets_its_settings(tmp_path):
    (path := tmp_path / "every.py").write_text(
        "from kpray.settings import Settings\n"
        "class Options(Settings):\n    step: int = 1\n"
        "def pick(pool, k, options, rng):\n    return range(0, k * options.step, options.step)\n"
    )
    assert list(kpray.pick(TEXTS, 3, sampler=path, settings={"step": 4})["text"]) == TEXTS[:12:4]


def test_the_active_sampler_needs_a_model():
    with pytest.raises(kpray.InputError, match="active needs a model"):
        kpray.pick(TEXTS, 3, sampler="active")

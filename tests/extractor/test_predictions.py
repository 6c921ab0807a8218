"""Scores, cut-offs, in-memory corpora and the formats of prediction files."""

import csv
import json

import datasets
import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

import kpray
from kpray.cli import app
from kpray.corpora.document import Span
from kpray.extractor.prediction_file import PredictionFile
from kpray.extractor.prediction_formats import PREDICTION_FORMATS
from kpray.extractor.rows import Cutoff, build_prediction
from tests.faults.study import DEMO

LABELLED = pd.read_json(DEMO / "dev.jsonl", lines=True)
TEXTS = LABELLED["text"].tolist()[:4]


@pytest.fixture(scope="module", params=["ranker", "finetune"])
def model(request, tiny_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "model"
    settings = {"embedder" if request.param == "ranker" else "model": str(tiny_model)}
    kpray.train(LABELLED, directory, pool=LABELLED["text"], method=request.param, settings=settings, folds=0)
    return directory


@pytest.mark.parametrize(
    ("cutoff", "expected"),
    [
        (Cutoff(), ["Tea"]),
        (Cutoff(top=2), ["Tea", "jam"]),
        (Cutoff(top=9), ["Tea", "jam", "pie"]),
        (Cutoff(threshold=0.3), ["Tea", "jam"]),
        (Cutoff(threshold=0.95), []),
        (Cutoff(top=1, threshold=0.3), ["Tea"]),
        (Cutoff(top=3, threshold=0.3), ["Tea", "jam"]),
    ],
)
def test_a_cutoff_replaces_the_models_own_and_counts_distinct_phrases(cutoff, expected):
    text, scores = "pie Tea jam tea", {Span(0, 3): 0.1, Span(4, 7): 0.6, Span(8, 11): 0.3, Span(12, 15): 0.9}
    row = build_prediction(text, cutoff.select_spans(text, [Span(4, 7), Span(12, 15)], scores))
    assert (row["keyphrases"], row["scores"]) == (expected, [0.9, 0.3, 0.1][: len(expected)])


def test_top_goes_below_the_models_cutoff_and_scores_descend(model):
    extractor = kpray.load(model)
    rankings, default_rows = extractor.predict(TEXTS, threshold=0), extractor.predict(TEXTS)
    for text, ranking, default in zip(TEXTS, rankings, default_rows, strict=True):
        assert len(default["keyphrases"]) < 8 < len(ranking["keyphrases"]) == len(ranking["scores"])
        assert ranking["scores"] == sorted(ranking["scores"], reverse=True) and 0 <= min(ranking["scores"]) <= 1
        assert all(span in ranking["spans"] for span in default["spans"])
        assert [phrase.lower() for phrase in extractor(text, top=8)] == [
            key.lower() for key in ranking["keyphrases"][:8]
        ]


@pytest.mark.parametrize("options", [{"top": 0}, {"top": 1.5}, {"threshold": 50}, {"threshold": float("nan")}])
def test_an_invalid_cutoff_is_rejected(model, options):
    with pytest.raises(kpray.InputError, match=next(iter(options))):
        kpray.load(model).predict(TEXTS, **options)


def test_lists_frames_and_datasets_give_the_same_rows(model):
    extractor, frame = kpray.load(model), pd.DataFrame({"text": TEXTS}, index=[7, 5, 3, 1])
    expected = extractor.predict(TEXTS, top=3)
    for corpus in (TEXTS, frame, frame["text"], datasets.Dataset.from_dict({"text": TEXTS})):
        assert extractor.predict(corpus, top=3) == expected
        assert kpray.predict(model, corpus, top=3).drop(columns=["id", "text"]).to_dict("records") == expected
    assert kpray.predict(model, frame).index.equals(frame.index)


def test_every_format_scores_as_the_returned_frame_does(model, tmp_path):
    expected = kpray.score(LABELLED, kpray.predict(model, LABELLED, top=12)).iloc[0].to_dict()
    assert expected["f1@10"] > 0
    for suffix in PREDICTION_FORMATS:
        arguments = ["predict", str(model), str(DEMO / "dev.jsonl"), "--top", "12", "-o", f"{tmp_path}/out{suffix}"]
        assert CliRunner().invoke(app, arguments).exit_code == 0
        assert kpray.score(DEMO / "dev.jsonl", tmp_path / f"out{suffix}").iloc[0].to_dict() == expected, suffix


def test_a_text_that_exceeds_a_workbooks_cell_is_rejected_before_prediction(model, tmp_path):
    with pytest.raises(kpray.InputError, match="row 2, with 40,000 characters"):
        kpray.predict(model, ["tea", "tea " * 10_000], tmp_path / "out.xlsx")


def write_awkward_rows(path):
    rows = [
        ("=1+1 is\r\na; b \ud83d\x00", {Span(0, 4): 0.5, Span(9, 13): 0.25}),
        ("", {}),
        (" 007 ", {Span(1, 4): 1e-9}),
    ]
    rows = [{"id": f"-{index}", "text": row[0], **build_prediction(*row)} for index, row in enumerate(rows)]
    PredictionFile(path).write_rows(rows)
    return rows


def test_spreadsheet_cells_stay_text(tmp_path):
    write_awkward_rows(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1][:3] == ["'-0", "'=1+1 is\r\na; b \ufffd\x00", '["=1+1", "a; b"]']
    write_awkward_rows(tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert (sheet["B2"].data_type, sheet["C4"].value) == ("s", "007")


def test_a_spreadsheet_lists_types_and_scores_in_the_order_of_the_phrases(tmp_path):
    text, scores = "wok, tofu, Wok", {Span(0, 3, "Dish"): 0.25, Span(5, 9, "Food"): 0.75, Span(11, 14, "Tool"): 0.5}
    PredictionFile(path := tmp_path / "out.csv").write_rows(
        [{"id": "1", "text": text, **build_prediction(text, scores)}]
    )
    cells = pd.read_csv(path).loc[0, ["keyphrases", "types", "scores"]].tolist()
    assert cells == ["tofu; wok", "Food; Tool", "0.75; 0.5"]


@pytest.mark.parametrize("suffix", PREDICTION_FORMATS)
def test_only_an_unedited_file_can_be_replaced(suffix, tmp_path):
    rows = write_awkward_rows(path := tmp_path / f"out{suffix}")
    PredictionFile(path).validate_content()
    PredictionFile(path).write_rows([*rows[:2], rows[2] | {"keyphrases": ["a correction"]}])
    with pytest.raises(kpray.InputError, match="was edited since"):
        PredictionFile(path).validate_content()
    path.write_text("Some notes")
    with pytest.raises(kpray.InputError, match="was not written by"):
        PredictionFile(path).validate_content()


def test_predictions_without_scores_can_be_replaced(tmp_path):
    spans = [{"start": 0, "end": 3, "type": "KEY"}, {"start": 4, "end": 7, "type": "KEY"}]
    row = {"id": "1", "text": "tea jam", "keyphrases": ["tea", "jam"], "spans": spans}
    (path := tmp_path / "out.jsonl").write_text(json.dumps(row) + "\n")
    PredictionFile(path).validate_content()

"""The annotation sheet: how `pick` writes and extends it, and how `train` reads it."""

import csv
import gzip
import json
import unicodedata

import pandas as pd
import pytest

import kpray
from kpray.corpora.annotation_csv import read_annotations
from kpray.corpora.annotation_sheets import MAX_CELL_LENGTH

SPECIAL_TEXTS = ["=1+1 is no formula", '+ a "quoted", café; text\nof two lines', "@home 語 😀", "-minus first"]


@pytest.fixture
def corpus(tmp_path, demo):
    """The demo's pool, without its labels."""
    rows = (json.dumps({"text": document.text}) + "\n" for document in demo.pool)
    (path := tmp_path / "texts.jsonl").write_text("".join(rows))
    return path


def read_sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("corpus_format", ["csv", "jsonl", "parquet", "directory"])
def test_every_corpus_format_gives_its_distinct_texts_and_none_as_a_formula(corpus_format, tmp_path):
    frame, path = pd.DataFrame({"Text": [*SPECIAL_TEXTS, "", "@HOME 語 😀!"]}), tmp_path / f"corpus.{corpus_format}"
    if corpus_format == "directory":
        path.mkdir()
        for index, text in enumerate(frame["Text"]):
            (path / f"{index}.txt").write_text(text, "utf-8")
    elif corpus_format == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{corpus_format}")(path)
    kpray.pick(path, 4, sheet := tmp_path / "sheet.csv")
    assert sheet.read_bytes().startswith(b"\xef\xbb\xbfid,text,keyphrases\r\n")
    assert sorted((row["text"], row["keyphrases"]) for row in read_sheet(sheet)) == sorted(
        (f"'{text}", "") for text in SPECIAL_TEXTS
    )
    with pytest.raises(kpray.InputError, match="needs 1 new distinct documents, but it has 0"):
        kpray.pick(path, 5, sheet)


def test_an_extended_sheet_keeps_its_bytes_and_equals_one_picked_in_one_call(corpus, tmp_path):
    assert [len(kpray.pick(corpus, k, tmp_path / "extended.csv")) for k in (3, 7, 2)] == [3, 4, 0]
    assert len(kpray.pick(corpus, 7, tmp_path / "complete.csv")) == 7
    assert (tmp_path / "extended.csv").read_bytes() == (tmp_path / "complete.csv").read_bytes()


def test_new_rows_follow_a_sheet_as_excel_saved_it(corpus, tmp_path, demo):
    saved = f'My sheet;;;\r\nKeyphrases;Notes;TEXT;ID\r\n"a; b";check;"{demo.pool[0].text}";1'.encode()
    (sheet := tmp_path / "sheet.csv").write_bytes(saved)
    kpray.pick(corpus, len(demo.pool), sheet, sampler="random")
    rows = pd.read_csv(sheet, sep=";", skiprows=1)
    assert sheet.read_bytes().startswith(saved)
    assert sorted(rows["TEXT"]) == sorted(document.text for document in demo.pool)
    assert rows["Keyphrases"].count() == 1


def test_another_file_is_never_mistaken_for_a_sheet(corpus, tmp_path):
    (other := tmp_path / "mine.csv").write_text("text\nprecious\n")
    with pytest.raises(kpray.InputError, match="is not a sheet"):
        kpray.pick(corpus, 3, other)
    assert other.read_text() == "text\nprecious\n"


def test_a_long_text_is_truncated_to_fit_a_cell_and_is_not_picked_twice(tmp_path):
    (path := tmp_path / "long.jsonl").write_text(
        "".join(json.dumps({"text": f"{word} " * 9000}) + "\n" for word in ("apple", "peach"))
    )
    first = kpray.pick(path, 1, sheet := tmp_path / "sheet.csv")
    assert "1 texts are truncated" in first.attrs["notes"][0]
    kpray.pick(path, 2, sheet)
    assert sorted((row["text"][:5], len(row["text"])) for row in read_sheet(sheet)) == [
        ("apple", MAX_CELL_LENGTH),
        ("peach", MAX_CELL_LENGTH),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffid,text,keyphrases\r\n1,'=Green tea and milk,green tea; Milk; sugar\r\n2,Nothing here,-\r\n3,Later,\r\n",
        'Sheet 1;;\n\nID;Text;KeyPhrases\n1;\'=Green tea and milk;"green tea;Milk;sugar;"\n;;\n'
        "2;Nothing here;None\n3;Later; \n",
        "id\ttext\tkeyphrases\n1\t=Green tea and milk\tgreen tea ; Milk ; sugar\n2\tNothing here\t'-\n3\tLater\n",
    ],
)
def test_labelled_empty_and_unlabelled_rows_are_distinguished(content, tmp_path):
    (sheet := tmp_path / "sheet.csv").write_bytes(content.encode())
    annotations = read_annotations(sheet, {})
    assert [(document.text, len(document.spans)) for document in annotations.documents] == [
        ("=Green tea and milk", 2),
        ("Nothing here", 0),
    ]
    assert [document.text for document in annotations.unlabelled] == ["Later"]
    (absent,) = annotations.absent_phrase_messages
    assert absent.startswith(f"{sheet}, line ") and absent.endswith("'sugar'")


@pytest.mark.parametrize("cell", ["green tea\nmilk", "green tea;\r\nmilk\r\n", "['green tea'\n 'milk']"])
def test_a_line_break_separates_phrases_where_other_rows_have_semicolons(cell, tmp_path):
    (sheet := tmp_path / "a.csv").write_bytes(f'text,keyphrases\na b,a; b\nGreen tea with milk,"{cell}"\n'.encode())
    annotations = read_annotations(sheet, {})
    assert (annotations.documents[1].phrases, annotations.absent_phrase_messages) == (("green tea", "milk"), [])


@pytest.mark.parametrize(
    ("cell", "messages"),
    [
        ("milk, tea, sugar", ["phrases are separated by ';' here, not by ',': 'milk, tea, sugar'"]),
        ("milk、tea", []),
        ("salt, pepper", ["'salt, pepper'"]),
        ("tea, milk", []),
    ],
)
def test_a_comma_between_phrases_is_named_as_the_cause(cell, messages, tmp_path):
    (sheet := tmp_path / "a.csv").write_bytes(f'text,keyphrases\na b,a; b\n"Tea, milk","{cell}"\n'.encode())
    assert read_annotations(sheet, {}).absent_phrase_messages == [
        f"{sheet}, line 3 (id 2): {text}" for text in messages
    ]


def test_a_compressed_sheet_with_mixed_accents_scripts_and_a_null_is_read(tmp_path):
    content = f"text;keyphrases\nUn thé;{unicodedata.normalize('NFD', 'THÉ')}\n绿茶好;绿茶\nLater;NULL\n"
    (sheet := tmp_path / "a.csv.gz").write_bytes(gzip.compress(content.encode()))
    annotations = read_annotations(sheet, {})
    assert [document.spans[0][:2] for document in annotations.documents] == [(1, 2), (0, 2)]
    assert ([document.text for document in annotations.unlabelled], annotations.absent_phrase_messages) == (
        ["Later"],
        [],
    )


def test_a_sheet_without_labels_is_rejected(corpus, tmp_path):
    kpray.pick(corpus, 3, sheet := tmp_path / "sheet.csv")
    with pytest.raises(kpray.InputError, match="fill in 'keyphrases'"):
        kpray.train(sheet, tmp_path / "model")


def test_plain_lines_are_never_detected_as_conll(tmp_path):
    (path := tmp_path / "lines.txt").write_text("How do I cook rice\n\nHow do I bake bread\n")
    with pytest.raises(kpray.InputError, match="format=lines"):
        kpray.pick(path, 2, tmp_path / "sheet.csv")
    assert sorted(kpray.pick(path, 2, tmp_path / "sheet.csv", format="lines")["id"]) == ["1", "3"]


def test_a_cell_that_the_spreadsheet_evaluated_is_rejected(tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text("text,keyphrases\ntea,tea\n-rf flag,#NAME?\n")
    with pytest.raises(kpray.InputError, match="line 3: the spreadsheet took"):
        read_annotations(sheet, {})

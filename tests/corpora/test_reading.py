"""Reading corpus files of every format, and refusing invalid ones."""

import gzip
import io
import json
import re
import unicodedata
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

from kpray.corpora.document import Document, Span
from kpray.corpora.inspection import inspect_file
from kpray.corpora.reading import read_documents
from kpray.errors import InputError

ROWS = [
    {"id": "a", "text": "Crème brûlée, torched", "keyphrases": ["crème brûlée", "dessert"]},
    {"id": "b", "text": "Green tea", "keyphrases": ["tea"]},
]
DOCUMENTS = [
    Document("a", ROWS[0]["text"], ("Crème", "brûlée", ",", "torched"), (Span(0, 2),), ("crème brûlée", "dessert")),
    Document("b", "Green tea", ("Green", "tea"), (Span(1, 2),), ("tea",)),
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = 'id,text,keyphrases\na,"Crème brûlée, torched",crème brûlée;dessert\nb,Green tea,tea\n'
CONLL = "Green\tB-KEY\ntea\tI-KEY\n#\tO\n\nBread\tB-KEY\nrises\tO\n"


def build_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def build_csv(first_cell, second_cell):
    return CSV.replace("crème brûlée;dessert", first_cell).replace(",tea", f",{second_cell}")


FILE_VARIANTS = {
    "clean.jsonl": JSONL,
    "lines.json": JSONL,
    "lines.txt": JSONL,
    "array.json": json.dumps(ROWS, indent=2),
    "windows.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "decomposed.jsonl": unicodedata.normalize("NFD", JSONL),
    "mixed-case.jsonl": JSONL.replace('"text"', '"Text"', 1),
    "compressed.jsonl.gz": gzip.compress(JSONL.encode(), mtime=0),
    "clean.csv": CSV,
    "WINDOWS.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "title.csv": "Tickets, March\n,,\n" + CSV + ",,\n\n",
    "header.csv": CSV.replace("id,text,keyphrases", "ID, Text, Key Phrases"),
    "semicolons.csv": 'sep=;\nid;text;keyphrases\na;Crème brûlée, torched;"crème brûlée;dessert"\nb;Green tea;tea\n',
    "tabs.tsv": "id\ttext\tkeyphrases\na\tCrème brûlée, torched\tcrème brûlée; dessert\nb\tGreen tea\ttea\n",
    "commas.csv": build_csv('"crème brûlée, dessert"', "tea"),
    "pandas.csv": build_csv("\"['crème brûlée', 'dessert']\"", "['tea']"),
    "numpy.csv": build_csv("['crème brûlée' 'dessert']", '"[""tea""]"'),
    "joined.csv": "\ufeff" + CSV.replace("\nb,", "\n\ufeffid,text,keyphrases\nb,"),
    "joined.jsonl": "\ufeff" + JSONL.replace("\n", "\n\ufeff", 1),
    "array.txt": json.dumps(ROWS, indent=2),
    "one-line.json": json.dumps(ROWS),
    "wide.csv": build_csv("crème brûlée；dessert", "tea"),
    "twice-compressed.zip": build_zip({"a.csv.gz": gzip.compress(CSV.encode())}),
    "licensing.zip": build_zip({"licensing.csv": CSV, "LICENSE.txt": "x"}),
    "compressed.zip": build_zip({"data/a.csv": CSV, "__MACOSX/._a.csv": "x", "README": "x"}),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_every_file_variant_gives_the_same_documents(write_file, name):
    assert read_documents(write_file(name, FILE_VARIANTS[name])) == DOCUMENTS


def test_parquet_is_read(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert read_documents(tmp_path / "a.parquet") == DOCUMENTS


@pytest.mark.parametrize(
    "text",
    [
        CONLL.replace("\t", " ").replace("\n", "\r\n"),
        "\ufeff-DOCSTART- -X- O\n\n# id = 1\n" + CONLL,
        "word\ttag\n" + CONLL,
        "Token\tNER_Tag\n" + CONLL.replace("B-", "").replace("I-", ""),
        CONLL.replace("\t", "\tNN\tO\t"),
        CONLL.replace("-KEY", ""),
        CONLL.replace("I-KEY", "E-KEY").replace("Bread\tB", "Bread\tS"),
        CONLL.replace("B-", "").replace("I-", ""),
        "1 Green B 0.9\n2 tea I 0.8\n3 # O 0.9\n\n\n1 Bread B 0.7\n2 rises O 0.9",
    ],
)
def test_conll_dialects_give_the_same_documents(write_file, text):
    assert read_documents(write_file("a.txt", text)) == [
        Document("1", "Green tea #", ("Green", "tea", "#"), (Span(0, 2),), ("Green tea",)),
        Document("2", "Bread rises", ("Bread", "rises"), (Span(0, 1),), ("Bread",)),
    ]


def test_conll_columns_can_be_chosen_by_number(write_file):
    [document] = read_documents(write_file("a.conll", "B-X tea O\nO pot B-Y\n"), tokens=2, tags=1)
    assert (document.words, document.spans) == (("tea", "pot"), (Span(0, 1, "X"),))


def test_a_word_without_visible_characters_keeps_its_index(write_file):
    [document] = read_documents(write_file("a.txt", "a\tO\n\u200b\tO\nb\tB\n"))
    assert (len(document.words), document.spans) == (3, (Span(2, 3),))


def test_parallel_files_are_read_from_either_path_without_their_markers(write_file):
    texts = write_file("a_src.txt", "green tea <eos> is hot\n\nbread <eos> rises\n")
    phrases = write_file("a_trg.txt", "green tea;<peos>;drink\n\n\n")
    assert read_documents(texts) == read_documents(phrases)
    assert [(document.words, document.phrases) for document in read_documents(texts)] == [
        (("green", "tea", "is", "hot"), ("green tea", "drink")),
        (("bread", "rises"), ()),
    ]


@pytest.mark.parametrize(("texts", "phrases"), [("a\nb\n", "a\n"), ("a\n", "a\nb\n")])
def test_parallel_files_of_different_lengths_are_refused(write_file, texts, phrases):
    write_file("a_trg.txt", phrases)
    with pytest.raises(InputError, match="line 2"):
        read_documents(write_file("a_src.txt", texts))


@pytest.mark.parametrize(
    "row",
    [
        {"document": ["Tea", "green", "tea"], "doc_bio_tags": ["O", "B", "I"], "extractive_keyphrases": ["green tea"]},
        {"tokens": "Tea green tea", "tags": "O B I"},
        {"tokens": ["Tea", "green", "tea"], "keyphrases": ["green tea"]},
        {"title": "Tea", "question": "green tea", "tags": "green tea"},
        {"title": "Tea", "abstract": "green tea", "keyword": ["green tea"]},
        {"document": "Tea green tea", "keywords": "green tea;"},
        {"url": "x", "text": "Tea green tea", "VDOM": "[]", "KeyPhrases": [["green", "tea"], []]},
        {"title": "Tea", "content": "<p>green&nbsp;<b>tea</b></p>", "tags": "green-tea"},
        {"sentences": [["Tea"], ["green", "tea"]], "ner": [[], [[1, 2, "KEY"]]]},
    ],
)
def test_the_default_columns_need_no_options(write_file, row):
    [document] = read_documents(write_file("a.jsonl", [row]))
    assert (document.words, document.spans) == (("Tea", "green", "tea"), (Span(1, 3),))
    assert document.phrases == ("green tea",)


def test_other_columns_and_separators_are_options(write_file):
    path = write_file("a.csv", "Export\nnr,subject,mail,terms\n7,Tea,is hot,tea/hot\n")
    [document] = read_documents(path, id="nr", text=["subject", "mail"], keyphrases="terms", separator="/")
    assert (document.id, document.text, document.phrases) == ("7", "Tea\nis hot", ("tea", "hot"))


def test_the_outer_of_two_nested_spans_is_kept_and_the_inner_counted(write_file):
    path = write_file("a.json", [{"sentences": [["green", "tea"]], "ner": [[[1, 1, "Plant"], [0, 1, "Drink"]]]}])
    assert read_documents(path)[0].spans == (Span(0, 2, "Drink"),)
    assert inspect_file(path)["nested_spans"] == 1


def test_text_and_phrases_share_one_word_splitter_and_absent_phrases_are_counted(write_file):
    row = {"text": "On 2-degenerate graphs", "keyphrases": ["2-degenerate graphs", "decycling set"]}
    report = inspect_file(write_file("a.jsonl", [row]))
    assert [report[key] for key in ("documents", "words", "spans", "types", "absent_phrases")] == [1, 5, 1, 1, 1]
    assert (report["format"], report["columns"]["text"]) == ("jsonl", ["text"])


def test_ids_are_made_unique(write_file):
    rows = [{"id": row_id, "text": "tea", "keyphrases": ["tea"]} for row_id in (3, "3#2", None, 3)]
    assert [document.id for document in read_documents(write_file("a.jsonl", rows))] == ["3", "3#2", "3#3", "3#4"]


def test_null_labels_are_reported(write_file, caplog):
    path = write_file("a.jsonl", [*ROWS, {"text": "Bread", "keyphrases": None}])
    assert read_documents(path) == DOCUMENTS
    assert "line 3: rows with blank, null or missing labels" in caplog.text
    assert inspect_file(path)["unlabelled"] == 1


@pytest.mark.parametrize("null", ["NULL", "NaN", "NA", "<NA>", "#N/A", "\\N"])
def test_a_printed_null_is_unlabelled(write_file, caplog, null):
    assert read_documents(write_file("a.csv", f"{CSV}c,Bread,{null}\n")) == DOCUMENTS
    assert "line 4: rows with blank, null or missing labels" in caplog.text


def test_null_is_a_keyphrase_in_a_text_about_it_and_in_json(write_file):
    assert read_documents(write_file("a.csv", "text,keyphrases\nIs it NULL?,NULL\n"))[0].spans == (Span(2, 3),)
    assert read_documents(write_file("a.jsonl", [{"text": "No value", "tags": "null"}]))[0].phrases == ("null",)


def test_column_names_inside_a_quoted_text_are_not_the_header(write_file):
    path = write_file("a.csv", 'text\nTea\n"Fill in:\ntitle, abstract, keywords"\nBread\n')
    assert [document.words[0] for document in read_documents(path, labelled=False)] == ["Tea", "Fill", "Bread"]


def test_a_title_above_tags_without_a_prefix_is_reported(write_file, caplog):
    read_documents(write_file("a.txt", "March report\n\nGreen drink\ntea drink\nis O\n"))
    assert "a.txt, line 1: read as a document of one word" in caplog.text


def test_parallel_files_may_have_their_suffix_in_upper_case(write_file):
    write_file("a_trg.TXT", "tea\n")
    assert read_documents(write_file("a_src.TXT", "green tea\n"))[0].spans == (Span(1, 2),)


def test_a_file_without_labels_is_read_on_request(write_file):
    assert read_documents(write_file("a.csv", "text\nGreen tea\n"), labelled=False)[0].words == ("Green", "tea")


INVALID_FILES = {
    "broken.jsonl": (JSONL + "{oops\n", "line 3: invalid JSON"),
    "scalar.jsonl": (JSONL + "7\n", "line 3: expected a JSON object"),
    "textless.jsonl": (JSONL + '{"id": 1}\n', "line 3: the row has no 'text'"),
    "nested.jsonl": ([{"text": "a", "keyphrases": [{"phrase": "a"}]}], "line 1: expected text or a list"),
    "columns.jsonl": ([{"mail": "a"}], "no text column among: mail"),
    "unlabelled.jsonl": ([{"text": "a", "terms": ["a"]}], "no column of labels among: text, terms"),
    "null.jsonl": ([{"text": "a", "keyphrases": None}], "no row has a keyphrase in 'keyphrases'"),
    "blank.jsonl": ([{"text": "", "keyphrases": ["a"]}], "no row has any text in 'text'"),
    "short.jsonl": ([{"tokens": ["a", "b"], "tags": ["B"]}], "line 1: 2 tokens but 1 tags"),
    "numbers.jsonl": ([{"tokens": ["a"], "ner_tags": [1]}], "line 1: '1' is not a tag"),
    "outside.json": ([{"sentences": [["a"]], "ner": [[[0, 1, "X"]]]}], "line 1: .* within 1 words"),
    "empty.jsonl": ("\n", "no documents"),
    "latin.csv": (("text,keyphrases\n" + "tea,tea\n" * 3000 + "é,é\n").encode("latin-1"), "line 3002: not UTF-8"),
    "unquoted.csv": (CSV + "c,Salt, pepper,salt\n", "line 4: 4 cells under 3"),
    "unclosed.csv": (CSV + 'c,"Salt,salt\nd,Oil,oil\n', "line 4: a quote is unclosed"),
    "duplicate.csv": ("text,Text,keyphrases\na,b,a\n", "line 1: two columns are named 'text'"),
    "ragged.txt": (CONLL + "slowly\n", "line 7: 1 columns"),
    "titled.txt": ("March\treport\n\n" + CONLL, "line 1: 'report' is not a tag"),
    "mixed.txt": (CONLL + "slowly\tKEY\n", "line 5: 'KEY' is not a tag like the others"),
    "adjoining.txt": ("March\treport\nA\tO\n\n" + CONLL, "line 1: 'report' is not a tag"),
    "long-title.txt": ("Tickets of March\n\n" + CONLL, "line 3: 2 columns where line 1 has 3; .* no title"),
    "mixed.jsonl": ([{"tokens": ["a", "b"], "tags": ["B-X", "X"]}], "line 1: the tag 'X' lacks the prefix"),
    "duplicate.jsonl": ([{"text": "a", "Text": "b", "keyphrases": ["a"]}], "line 1: two columns are named 'text'"),
    "titled.jsonl": ("Tickets\n" + JSONL, "line 1: invalid JSON"),
    "deep.jsonl": (JSONL + "[" * 100_000, "line 3: invalid JSON"),
    "deep.json": ("[" * 100_000, "line 1, item 1: invalid JSON"),
    "comma.json": ('[\n{"text": "a"},\n]', "line 3, item 2: invalid JSON"),
    "truncated.json": ('[\n{"text": "a"}', "line 2: invalid JSON .no , or . after item 1"),
    "two.json": ('[{"text": "a"}]\n[{"text": "b"}]', "line 2: invalid JSON .extra data"),
    "compressed.csv": (gzip.compress(CSV.encode()), "line 1: not UTF-8 .* .gz or .zip"),
    "locked.zip": (re.sub(rb"(PK\x01\x02....).", b"\\1\x01", build_zip({"a.csv": CSV})), "password"),
    "prose.txt": ("Green tea\nBlack tea\n", "line 1: no column contains tags"),
    "truncated.jsonl.gz": (gzip.compress(JSONL.encode())[:-20], "cannot be read"),
    "two.zip": (build_zip({"a.csv": CSV, "b.csv": CSV}), "contains a.csv, b.csv"),
    "fake.zip": (CSV, "cannot be read"),
    "fake.parquet": (CSV, "not a readable Parquet file"),
    "sheet.xlsx": ("x", "not a readable .xlsx workbook"),
    "sheet.ods": ("x", "save it as .xlsx"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_input_is_refused_with_file_line_and_cause(write_file, name):
    content, message = INVALID_FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_documents(write_file(name, content))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"text": "txt"}, "did you mean 'text'"), ({"seperator": ","}, "'separator'"), ({"format": "xml"}, "'format'")],
)
def test_the_error_names_an_invalid_option(write_file, options, message):
    with pytest.raises(InputError, match=message):
        read_documents(write_file("a.csv", CSV), **options)


def test_the_error_names_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"missing\.csv: no such file"):
        read_documents(tmp_path / "missing.csv")


def test_the_error_for_a_column_oriented_pandas_file_names_the_remedy(write_file):
    with pytest.raises(InputError, match=r"line 1: 'text' is an object.*orient=\"records\""):
        read_documents(write_file("a.json", [{"text": {"0": "Green tea"}, "keyphrases": {"0": ["tea"]}}]))


def test_inspect_reports_the_options_in_use(write_file):
    expected_columns = {"id": "id", "text": ["text"], "keyphrases": ["keyphrases"], "separator": ";"}
    assert list(inspect_file(write_file("a.csv", CSV))["columns"].items()) == list(expected_columns.items())

"""Every command reads an annotation sheet in the same way."""

import pytest

from kpray.corpora.annotation_csv import read_annotations
from kpray.corpora.inspection import inspect_file
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.corpora.reading import read_documents
from kpray.corpora.spec import CorpusSpec
from kpray.errors import InputError

SHEET = (
    "id,text,keyphrases\n"
    '1,\'=Green tea with milk,"green tea\r\nmilk"\n'
    "2,Fine - thanks,'-\n"
    "3,None at all,None\n"
    "4,Rye bread,\n"
    "5,Use -rf with care,'-rf; care\n"
    "6,Nothing,[]\n"
    "7,Oat bread, ; \n"
)
EXPECTED_ROWS = [
    ("=Green tea with milk", ("green tea", "milk")),
    ("Fine - thanks", ()),
    ("None at all", ()),
    ("Use -rf with care", ("-rf", "care")),
    ("Nothing", ()),
]


def get_texts_and_phrases(documents):
    return [(document.text, document.phrases) for document in documents]


def test_train_read_and_inspect_agree(write_file):
    path = write_file("sheet.csv", SHEET)
    assert (
        get_texts_and_phrases(read_documents(path))
        == get_texts_and_phrases(read_annotations(path, {}).documents)
        == EXPECTED_ROWS
    )
    assert [inspect_file(path)[key] for key in ("documents", "unlabelled", "spans")] == [7, 2, 4]


@pytest.mark.parametrize(("role", "split"), [("train", "pool"), ("dev", "dev"), ("test", "test")])
def test_no_split_keeps_an_unlabelled_row(write_file, role, split):
    paths = {"train": write_file("other.csv", "text,keyphrases\nRye bread,rye\n"), role: write_file("sheet.csv", SHEET)}
    corpus = load_corpus(CorpusSpec(**paths, test_share=0, dev_share=0), SubsampleConfig())
    assert get_texts_and_phrases(getattr(corpus, split)) == EXPECTED_ROWS
    assert corpus.summary.dropped == {f"{split} without labels": 2}


def test_held_out_rows_are_labelled(write_file):
    rows = "".join(f"tea number {number},{'' if number % 3 else 'tea'}\n" for number in range(60))
    corpus = load_corpus(CorpusSpec(train=write_file("sheet.csv", f"text,keyphrases\n{rows}")), SubsampleConfig())
    assert corpus.summary.counts == {"pool": 14, "dev": 2, "test": 4}


def test_a_sheet_converted_to_json_keeps_its_dashes_and_nulls(write_file):
    rows = [{"text": "Tea - hot", "keyphrases": cell} for cell in ("tea", "-", None, float("nan"))]
    assert [document.phrases for document in read_documents(write_file("sheet.jsonl", rows))] == [("tea",), ()]


def test_a_full_stop_that_ends_a_cell_is_dropped_unless_the_text_has_it(write_file):
    path = write_file("a.csv", "text,keyphrases\nRye and tea are sold,rye; tea.\nAcme Inc. sells tea,Acme Inc.\n")
    assert [document.phrases for document in read_documents(path)] == [("rye", "tea"), ("Acme Inc.",)]


def test_a_blank_cell_of_tags_is_unlabelled(write_file):
    assert inspect_file(write_file("a.csv", "tokens,tags\ngreen tea,B I\nrye bread,\n"))["unlabelled"] == 1


def test_an_evaluated_formula_is_refused_outside_train_too(write_file):
    with pytest.raises(InputError, match="line 2: the spreadsheet took"):
        inspect_file(write_file("sheet.csv", "text,keyphrases\n-rf flag,#NAME?\n"))

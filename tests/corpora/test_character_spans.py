"""Character spans, typed columns, and label columns that cannot be interpreted."""

import csv
import io
import json
import unicodedata

import pytest

from kpray.corpora.annotation_csv import read_annotations
from kpray.corpora.inspection import inspect_file
from kpray.corpora.loading import read_unlabelled_pool
from kpray.corpora.reading import read_documents
from kpray.errors import InputError

TEXT = "Green tea beats tea"


def get_spans(document):
    return [(" ".join(document.words[start:end]), span_type) for start, end, span_type in document.spans]


@pytest.mark.parametrize(
    "labels",
    [
        {"keyphrases": ["green tea"], "spans": [{"start": 0, "end": 9, "type": "Drink"}]},
        {"spans": [{"start": 0, "end": 10, "label": "Drink"}]},
        {"entities": [{"start_offset": 0, "end_offset": 9, "label": "Drink"}]},
        {"keyphrases": ["green tea"], "spans": [{"start": "0", "end": "9", "type": "Drink"}]},
        {"label": [[0, 9, "Drink"], [6, 9, "Plant"]]},
    ],
)
def test_spans_keep_their_types_and_mark_only_their_own_occurrence(write_file, labels):
    path = write_file("a.jsonl", [{"text": TEXT, **labels}])
    [document] = read_annotations(path, {}).documents
    assert (document.text, get_spans(document)) == (TEXT, [("Green tea", "Drink")])


@pytest.mark.parametrize("print_list", [json.dumps, repr])
def test_spans_are_read_from_csv(write_file, print_list):
    content = io.StringIO()
    spans = print_list([{"start": 6, "end": 9, "type": "Drink"}])
    csv.writer(content).writerows([["text", "spans"], ["Hi,\r\n tea", spans], ["Later", ""], ["Nothing", "[]"]])
    assert list(map(get_spans, read_documents(write_file("a.csv", content.getvalue())))) == [[("tea", "Drink")], []]


@pytest.mark.parametrize(
    ("text", "counted_text"),
    [
        ("  Hot thé, please", "  Hot thé, please"),
        ("  Hot thé, please", "Hot thé, please"),
        ("Hi\r\n\r\nhot thé, please", "Hi\n\nhot thé, please"),
        ("Hi\n\nhot thé, please", "Hi\r\n\r\nhot thé, please"),
        (unicodedata.normalize("NFD", "Crème et thé, please"), "Crème et thé, please"),
        ("😀😀 hot thé, please", "xxxx hot thé, please"),
    ],
)
def test_offsets_follow_the_convention_that_the_text_confirms(write_file, text, counted_text):
    start = counted_text.index("thé")
    [document] = read_documents(write_file("a.jsonl", [{"text": text, "spans": [[start, start + 3, "Drink"]]}]))
    assert get_spans(document) == [("thé", "Drink")]


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ({"spans": [{"start": 0, "end": 3, "text": "tea"}]}, {}),
        ({"spans": [[0, 3]], "keyphrases": ["tea"]}, {}),
        ({"spans": [[0, 3]]}, {"partial_words": True}),
    ],
)
def test_a_confirmed_span_splits_a_word(write_file, labels, options):
    [document] = read_documents(write_file("a.jsonl", [{"text": "teapots", **labels}]), **options)
    assert (document.words, get_spans(document)) == (("tea", "pots"), [("tea", "KEY")])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"spans": [[0, 8, "X"]]}, "'Green te'.*inside a word.*`partial_words`"),
        ({"spans": [[16, 40, "X"]]}, "outside the text"),
        ({"spans": [{"start": 0, "end": 5, "text": "Black"}]}, "its `text` is 'Black'"),
        ({"spans": [[0, 5, "X"]], "keyphrases": ["tea"]}, "not among the row's keyphrases"),
        ({"spans": [[0, 5, "X"]], "keyphrases": ["green", "beats"]}, "'beats' has no span"),
        ({"spans": [[0, 5, "X"], "tea"]}, "expected a span"),
        ({"spans": [{"from": 0, "to": 5}], "keyphrases": ["green"]}, "expected a span"),
        ({"entities": [{"name": "tea", "kind": "Drink"}]}, "cannot interpret the labels in 'entities'"),
        ({"label": ["tea"]}, "cannot interpret the labels in 'label'"),
        ({"gold": [{"start": 0, "end": 5}]}, "cannot interpret the labels in 'gold'"),
    ],
)
def test_ambiguous_labels_are_an_error_except_where_only_texts_are_read(write_file, labels, message):
    path = write_file("a.jsonl", [{"text": TEXT, **labels}])
    with pytest.raises(InputError, match=f"a.jsonl, line 1: .*{message}"):
        inspect_file(path)
    assert [document.text for document in read_unlabelled_pool(path, {})[0]] == [TEXT]


def test_a_class_label_is_not_read_as_keyphrases(write_file):
    assert inspect_file(write_file("a.jsonl", [{"text": TEXT, "label": "positive"}]))["unlabelled"] == 1


@pytest.mark.parametrize(
    ("names", "cells", "options", "expected_types"),
    [
        (("drink", "food"), "tea,bread", {}, ["drink", "food"]),
        (("drink", "food"), "tea,bread", {"column_types": False}, ["KEY", "KEY"]),
        (("kw1", "kw2"), "tea,bread", {}, ["KEY", "KEY"]),
        (("author_keywords", "index_keywords"), "tea,bread", {}, ["KEY", "KEY"]),
        (("ann", "bob"), "tea,tea;bread", {}, ["KEY", "KEY"]),
    ],
)
def test_several_columns_are_types_unless_their_names_are_generic_or_their_phrases_overlap(
    write_file, names, cells, options, expected_types
):
    path = write_file("a.csv", f"text,{','.join(names)}\nTea with bread,{cells}\nNothing,-,\nLater,,\n")
    documents = read_documents(path, keyphrases=names, **options)
    assert [[span.type for span in document.spans] for document in documents] == [expected_types, []]


@pytest.mark.parametrize(
    "header",
    ["drink,food,team,keyphrases", "drink,food,team,title", "keyphrases: drink,Keywords:food,team,suggestions"],
)
def test_a_column_per_type_needs_no_option(write_file, header):
    last_cell = "" if header.endswith("keyphrases") else "with"
    path = write_file("a.csv", f"text,{header}\nTea with bread,tea,bread,sales,{last_cell}\nHello,-,,,\nRye,,,,\n")
    assert [document.spans for document in read_documents(path)] == [((0, 1, "drink"), (2, 3, "food")), ()]


def test_a_single_unnamed_column_of_phrases_is_suggested_unless_it_holds_suggestions(write_file):
    with pytest.raises(InputError, match=r"\(--set keyphrases=drink\)"):
        read_annotations(write_file("a.csv", "text,drink,suggestions,team\nTea with bread,tea,bread,sales\n"), {})

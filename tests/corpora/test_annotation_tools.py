"""The exports of annotation tools, as their documentation and their exporters' source define them."""

import json

import pandas as pd
import pyarrow
import pytest

from kpray.corpora.annotation_csv import read_annotations
from kpray.corpora.inspection import inspect_file
from kpray.corpora.reading import read_documents
from kpray.errors import InputError

TEXT = "green tea and rye bread"
TEA, BREAD = ("green tea", "Drink"), ("rye bread", "Baked good")


def read_spans(source, **options):
    return [
        [(" ".join(document.words[start:end]), span_type) for start, end, span_type in document.spans]
        for document in read_documents(source, **options)
    ]


def make_region(phrase, span_type):
    return {"start": (start := TEXT.index(phrase)), "end": start + len(phrase), "text": phrase, "labels": [span_type]}


def make_annotation(annotator, *spans, **fields):
    return {
        "completed_by": annotator,
        "result": [{"type": "labels", "value": make_region(*span)} for span in spans],
    } | fields


@pytest.mark.parametrize(
    ("annotations", "options", "expected_spans"),
    [
        ([make_annotation(1, TEA, BREAD), make_annotation(2, BREAD, TEA)], {}, [TEA, BREAD]),
        ([make_annotation(1, TEA), make_annotation(2, BREAD, was_cancelled=True)], {}, [TEA]),
        ([make_annotation(1, TEA), make_annotation(2, BREAD, ground_truth=True)], {}, [BREAD]),
        ([make_annotation(1, TEA, updated_at="2026-02"), make_annotation(1, BREAD, updated_at="2026-01")], {}, [TEA]),
        ([make_annotation(1, TEA), make_annotation(2, BREAD)], {"annotator": 2}, [BREAD]),
        ([make_annotation(1, TEA), make_annotation({"id": 2, "email": "b@x"}, BREAD)], {"annotator": "b@x"}, [BREAD]),
        (
            [make_annotation(1, TEA), make_annotation(2, TEA, BREAD), make_annotation(3)],
            {"annotator": "majority"},
            [TEA],
        ),
    ],
)
def test_label_studio_annotations_are_merged(annotations, options, expected_spans):
    assert read_spans([{"data": {"text": TEXT}, "annotations": annotations}], **options) == [expected_spans]


def test_label_studio_metadata_predictions_and_region_details_are_not_labels():
    annotation = make_annotation(1, TEA)
    annotation["result"].append({"type": "choices", "value": {"start": 0, "end": 9, "choices": ["Hot"]}})
    annotation["result"].append({"type": "textarea", "value": {"start": 0, "end": 9, "text": ["a note"]}})
    data = {"text": TEXT, "keywords": ["bread"]}
    tasks = [{"data": data, "completions": [annotation]}, {"data": data, "predictions": [make_annotation(1, BREAD)]}]
    assert read_spans(tasks) == [[TEA]]
    assert inspect_file(tasks)["nested_spans"] == 0


def test_label_studio_tasks_may_be_an_arrow_table():
    annotation = make_annotation(1, TEA)
    annotation["result"].append({"type": "choices", "value": {"choices": ["Hot"]}})
    assert read_spans(pyarrow.Table.from_pylist([{"data": {"text": TEXT}, "annotations": [annotation]}])) == [[TEA]]


def test_label_studio_text_may_have_any_name_and_its_quotes_escape_line_breaks():
    annotation = {"result": [{"value": {"start": 2, "end": 11, "text": "green\\ntea", "labels": ["Drink"]}}]}
    assert read_spans([{"data": {"ner": "🍵 green\ntea"}, "annotations": [annotation]}]) == [[TEA]]


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_label_studio_minimal_exports_have_a_row_per_annotation(write_file, suffix):
    rows = [
        {"text": TEXT, "id": 1, "food": [make_region(*TEA)], "annotator": 1, "annotation_id": 7},
        {"text": TEXT, "id": 1, "food": [make_region(*BREAD)], "annotator": 2, "annotation_id": 8},
        {"text": "submitted without spans", "id": 2, "annotator": 1, "annotation_id": 9},
        {"text": "never opened", "id": 3, "annotator": None, "annotation_id": None},
    ]
    path = write_file(
        f"export.{suffix}",
        json.dumps(rows) if suffix == "json" else pd.DataFrame(rows, dtype=object).to_csv(index=False),
    )
    assert read_spans(path, annotator=2) == [[BREAD], []]
    with pytest.raises(InputError, match="2 annotations that differ, by 1, 2; set `annotator`"):
        read_spans(path)


def write_label_studio_csv(write_file, footer):
    row = {"annotation_id": 7, "annotator": 1, "id": 1, "lead_time": 1.5, "food": [make_region(*TEA)], "text": TEXT}
    return write_file("export.csv", pd.DataFrame([row]).to_csv(index=False) + footer)


def test_a_totals_row_is_not_a_label_studio_task(write_file):
    assert read_spans(write_label_studio_csv(write_file, "Total,1,,1.5,,\n")) == [[TEA]]


@pytest.mark.parametrize("footer", ["Mean,1,1,1.5,,", "Exported on Monday", ",,,1.5,,all tasks"])
def test_another_footer_of_a_label_studio_export_is_an_error(write_file, footer):
    with pytest.raises(InputError, match=r"export.csv, line 3: '\w*id' must be an integer.*footer"):
        read_spans(write_label_studio_csv(write_file, footer))


@pytest.mark.parametrize(
    ("rows", "expected_texts"),
    [
        ("tea,3\nTotal,3\n\n", ["tea"]),
        ("Total,3\nSum,4\ntea,3\n", ["Total", "Sum", "tea"]),
        ("tea,3\nTotal,\n", ["tea", "Total"]),
    ],
)
def test_only_a_final_row_of_numbers_is_a_totals_row(write_file, rows, expected_texts):
    documents = read_documents(write_file("a.csv", "text,views\n" + rows), labelled=False)
    assert [document.text for document in documents] == expected_texts


def make_prodigy_task(*spans, **fields):
    items = [
        {"start": TEXT.index(phrase), "end": TEXT.index(phrase) + len(phrase), "label": name} for phrase, name in spans
    ]
    return {"text": TEXT, "_input_hash": 1, "spans": items, "answer": "accept"} | fields


def test_prodigy_passes_are_merged_and_incomplete_answers_are_unlabelled():
    tasks = [
        make_prodigy_task(TEA),
        make_prodigy_task(TEA, text=TEXT + " too", answer="ignore"),
        make_prodigy_task(TEA, text=TEXT + " again", _view_id="ner"),
        make_prodigy_task(BREAD),
        make_prodigy_task(("and", "Word"), answer="reject"),
    ]
    assert read_spans(tasks) == [[TEA, BREAD]]
    assert inspect_file(tasks)["unlabelled"] == 2


def test_prodigy_sessions_are_annotators():
    tasks = [make_prodigy_task(TEA, _annotator_id="a"), make_prodigy_task(BREAD, _annotator_id="b")]
    assert read_spans(tasks, annotator="b") == [[BREAD]]
    with pytest.raises(InputError, match="differ, by a, b"):
        read_spans(tasks)


def test_prodigy_tokens_confirm_a_span_inside_a_word():
    span = {"start": 5, "end": 7, "token_start": 1, "token_end": 1, "label": "Dose"}
    tokens = [{"text": "take"}, {"text": "10"}, {"text": "mg"}]
    assert read_spans([{"text": "take 10mg", "tokens": tokens, "spans": [span], "answer": "accept"}]) == [
        [("10", "Dose")]
    ]


@pytest.mark.parametrize(
    ("text", "offsets", "expected_phrase"),
    [
        ("🍵绿茶和面包", [2, 4], "绿 茶"),  # As code points, these offsets would fit too.
        ("👩‍🍳 green tea", [6, 15], "green tea"),
        ("👩‍🍳 green tea", [2, 11], "green tea"),  # The project counts graphemes.
        ("some green tea now", [4, 15], "green tea"),
        ("some green teas", [5, 14], "green tea"),
    ],
)
def test_doccano_offsets(text, offsets, expected_phrase):
    row = {"id": 1, "text": text, "keywords": "imported metadata", "Comments": []}
    entity = {"id": 3, "label": "Drink", "start_offset": offsets[0], "end_offset": offsets[1]}
    for labels in ({"label": [[*offsets, "Drink"]]}, {"entities": [entity], "relations": []}):
        assert read_spans([row | labels]) == [[(expected_phrase, "Drink")]]


DOCCANO_LAYOUTS = [
    lambda spans: {"text": TEXT, "label": spans, "Comments": []},
    lambda spans: {"text": TEXT, "label": spans},
    lambda spans: {"data": TEXT, "label": spans},
    lambda spans: {"text": TEXT, "labels": spans, "annotation_approver": None},
    lambda spans: {"text": TEXT, "entities": spans, "relations": []},
]


def make_doccano_rows(pattern, layout=DOCCANO_LAYOUTS[0]):
    """Return a row with a span for each `x` in `pattern`, and an empty one for each `.`."""
    return [layout([[0, 9, "Drink"]] if character == "x" else []) for character in pattern]


@pytest.mark.parametrize("layout", DOCCANO_LAYOUTS)
def test_empty_rows_of_an_unfinished_doccano_project_need_an_option(write_file, layout):
    path = write_file("all.jsonl", make_doccano_rows("xx...", layout))
    with pytest.raises(InputError, match=r"all.jsonl, line 3: 3 of 5 rows .* set `empty_labels`"):
        read_annotations(path, {})
    annotations = read_annotations(path, {"empty_labels": "unlabelled"})
    assert (len(annotations.documents), len(annotations.unlabelled)) == (2, 3)
    assert read_spans(path, empty_labels="negative") == [[TEA], [TEA], [], [], []]


@pytest.mark.parametrize("pattern", ["x.x." * 5, "x" * 150 + "." * 5, "." * 200 + "x"], ids=["random", "end", "start"])
def test_unannotated_doccano_rows_are_detected_in_any_order(pattern):
    with pytest.raises(InputError, match="set `empty_labels`"):
        read_spans(make_doccano_rows(pattern))


@pytest.mark.parametrize("pattern", ["x.", ("x" * 24 + ".") * 3], ids=["one", "few"])
def test_a_few_empty_doccano_rows_are_negative_examples(pattern):
    assert len(read_spans(make_doccano_rows(pattern))) == len(pattern)


def test_doccano_is_recognized_if_the_first_rows_are_empty():
    rows = [*make_doccano_rows("." * 200), {"text": "🍵绿茶和面包", "label": [[2, 4, "Drink"]], "Comments": []}]
    assert read_spans(rows, empty_labels="unlabelled") == [[("绿 茶", "Drink")]]


@pytest.mark.parametrize(
    "row",
    [
        {"id": 1, "data": TEXT, "label": [[0, 9, "Drink"], [6, 9, "Plant"]]},
        {"tokenized_text": TEXT.split(), "ner": [["0", "1", '"Drink"']]},
        {"sentence": TEXT, "entities": [{"name": "green tea", "type": "Drink", "pos": [0, 9]}]},
        [TEXT, {"entities": [[0, 9, "Drink"]]}],
        {"text": TEXT, "ents": [{"start": 0, "end": 9, "label": "Drink"}]},
        {"text": TEXT, "spans": [{"start": 0, "end": 8, "label": "Drink", "text": "green tea"}]},
    ],
)
def test_other_layouts_of_spans(write_file, row):
    assert read_spans(write_file("rows.json", json.dumps([row]))) == [[TEA]]


def test_a_word_per_row_may_have_a_type_with_a_space(write_file):
    path = write_file("a.csv", "sentence_id,word,tag\n1,rye,B-Baked good\n1,bread,I-Baked good\n1,too,O\n")
    assert read_spans(path) == [[BREAD]]


def test_key_files_may_be_in_a_sibling_directory(write_file):
    write_file("corpus/keys/7.key", "green tea;rye bread\n")
    assert read_spans(write_file("corpus/docs/7.txt", TEXT).parents[1]) == [
        [("green tea", "KEY"), ("rye bread", "KEY")]
    ]


@pytest.mark.parametrize(
    ("names", "lines", "options"),
    [
        ("ID LEMMA FORM FOOD:NE", ["1-2 _ greentea _", "1 x green B-Drink", "2 y tea I-Drink", "3 z ! *"], {}),
        ("FORM A B", ["green B-X B-Drink", "tea _ I-Drink", "! _ _"], {"tags": "b"}),
        ("ID FORM MISC", ["1 green NE=B-Drink", "2 tea SpaceAfter=No|NE=I-Drink", "3 ! _"], {}),
        ("ID FORM PARSEME:MWE", ["1 green 1:Drink", "2 tea 1", "3 ! *"], {}),
    ],
)
def test_conllu_plus_columns_have_names(write_file, names, lines, options):
    content = f"# global.columns = {names}\n# sent_id = 1\n" + "\n".join(lines).replace(" ", "\t")
    assert read_spans(write_file("a.conllup", content), **options) == [[TEA]]

"""`kpray score` counts what the two files say, whatever their formats and tokenizations."""

import json
import random

import pytest

from kpray.errors import InputError
from kpray.metrics.files import score_files

TEXT = "The kettle isn't (really) boiling salt-water."
KETTLE, WATER = ("kettle", "Device"), ("salt-water", "Liquid")
CONLL = "The O\nkettle B-Device\nis O\nn't O\n-LRB- O\nreally O\n-RRB- O\nboiling O\nsalt-water B-Liquid\n. O\n"


def make_prediction(*labels, text=TEXT, document_id="1"):
    """Return a row as `predict` writes it, with a span at each phrase's first occurrence."""
    starts = [text.index(phrase) for phrase, _ in labels]
    spans = [
        {"start": start, "end": start + len(phrase), "type": span_type}
        for start, (phrase, span_type) in zip(starts, labels, strict=True)
    ]
    return {"id": document_id, "text": text, "keyphrases": [phrase for phrase, _ in labels], "spans": spans}


def make_row(*phrases, text=TEXT, document_id="1"):
    return {"id": document_id, "text": text, "keyphrases": list(phrases)}


@pytest.fixture
def score_contents(tmp_path):
    """Score two contents: lists of rows, or the text of a file with the given suffix."""

    def score_contents(gold, predicted, suffix="conll", **options):
        paths = []
        for name, content in ("gold", gold), ("predicted", predicted):
            is_text = isinstance(content, str)
            paths.append(tmp_path / f"{name}.{suffix if is_text else 'jsonl'}")
            paths[-1].write_text(content if is_text else "\n".join(map(json.dumps, content)), encoding="utf-8")
        return score_files(*paths, **options)

    return score_contents


@pytest.mark.parametrize("gold", [CONLL, [make_prediction(KETTLE, WATER)], [make_row("kettle", "salt-water")]])
def test_perfect_typed_predictions_score_100(score_contents, gold):
    assert set(score_contents(gold, [make_prediction(KETTLE, WATER)]).values()) == {100}


def test_a_wrong_type_is_a_wrong_span_but_a_correct_phrase(score_contents):
    scores = score_contents(CONLL, [make_prediction(KETTLE, ("salt-water", "Device"))])
    assert (scores["f1"], scores["phrase_f1"]) == (50, 100)


def test_untyped_predictions_are_compared_by_boundaries(score_contents, caplog):
    assert score_contents(CONLL, [make_row("kettle", "salt-water")])["f1"] == 100
    assert "predicted.jsonl has no span types" in caplog.text


def test_only_the_listed_occurrence_is_predicted(score_contents):
    text = "tea or tea"
    scores = score_contents([make_row("tea", text=text)], [make_prediction(("tea", "KEY"), text=text)])
    assert (scores["precision"], scores["recall"]) == (100, 50)


def test_an_overlapping_prediction_counts_against_precision(score_contents):
    scores = score_contents(CONLL, [make_prediction(KETTLE, WATER, ("water", "Liquid"), ("salt", "Liquid"))])
    assert (scores["precision"], scores["phrase_precision"], scores["recall"]) == (50, 50, 100)


def test_a_file_with_nested_spans_scores_100_against_itself(score_contents):
    rows = [{"sentences": [["hot", "tea", "pot"]], "ner": [[[0, 2, "Tool"], [1, 1, "Drink"]]]}]
    assert set(score_contents(rows, rows).values()) == {100}


def test_random_tokenizations_of_one_text_score_100(score_contents):
    rng = random.Random(0)

    def tokenize(segments):
        tokens, tags = [], []
        for index, segment in enumerate(segments):
            boundary = rng.randrange(len(segment))
            parts = [part for part in (segment[:boundary], segment[boundary:]) if part]
            tokens += parts
            tags += ["B-X", "I-X"][: len(parts)] if index % 2 else ["O"] * len(parts)
        return {"tokens": tokens, "tags": tags}

    texts = [["".join(rng.choices("abé-'1機ー", k=rng.randint(1, 6))) for _ in range(6)] for _ in range(100)]
    assert set(score_contents(list(map(tokenize, texts)), list(map(tokenize, texts))).values()) == {100}


def test_invented_phrases_count_against_phrase_precision(score_contents):
    scores = score_contents([make_row("kettle")], [make_row("kettle", "violin", "violins", "tax", "moon")])
    assert (scores["phrase_precision"], scores["phrase_recall"], scores["precision"]) == (25, 100, 100)


def test_a_predicted_phrase_that_is_an_absent_gold_phrase_is_not_counted(score_contents):
    rows = [make_row("kettle", "kitchen")]
    assert set(score_contents(rows, rows).values()) == {100}


def test_a_predicted_phrase_without_a_span_of_its_own_is_counted(score_contents):
    scores = score_contents([make_row("kettle", "water")], [make_row("kettles", "water", "salt-water")])
    assert (scores["phrase_precision"], scores["phrase_recall"]) == (pytest.approx(200 / 3), 100)


@pytest.mark.parametrize("has_prediction", [True, False])
def test_unlabelled_gold_rows_are_not_scored(score_contents, has_prediction):
    gold = "id,text,keyphrases\n1,green tea,tea\n2,rye bread,\n3,thank you,-\n"
    predicted = [make_row("tea", text="green tea"), make_row("thank", text="thank you", document_id="3")]
    predicted += [make_row("bread", text="rye bread", document_id="2")] * has_prediction
    scores = score_contents(gold, predicted, "csv")
    assert (scores["precision"], scores["recall"]) == (50, 100)


@pytest.mark.parametrize(
    ("gold", "suffix", "options"),
    [
        (f"note,topics\n{TEXT},kettle/salt-water\n", "csv", {"text": "note", "keyphrases": "topics", "separator": "/"}),
        (CONLL.replace("\n", " O\n"), "txt", {"format": "conll", "tags": 2}),
    ],
)
def test_column_options_do_not_apply_to_the_output_of_predict(score_contents, gold, suffix, options):
    assert score_contents(gold, [make_prediction(KETTLE, WATER)], suffix, **options)["f1"] == 100


@pytest.mark.parametrize("text", ["'- green tea", "- green tea"])
def test_a_prediction_may_keep_the_protective_apostrophe_of_a_sheet(score_contents, text):
    sheet, rows = "id,text,keyphrases\n1,'- green tea,tea\n", [make_prediction(("tea", "KEY"), text=text)]
    assert score_contents(sheet, rows, "csv")["f1"] == score_contents(rows, sheet, "csv")["f1"] == 100


def test_html_is_not_removed_twice(score_contents):
    gold = [make_row("tag", text="<p>&lt;p&gt; is a tag</p>")]
    assert score_contents(gold, [make_prediction(("tag", "KEY"), text="<p> is a tag")], html=True)["f1"] == 100


def test_files_without_a_common_id_are_paired_by_order_if_their_texts_agree(score_contents):
    assert score_contents([make_row("kettle", document_id="a")], [make_row("kettle")])["f1"] == 100
    with pytest.raises(InputError, match="line 1: not the text of gold document 'a': word 3 is '', not 'isn'"):
        score_contents([make_row("kettle", document_id="a")], [make_row("kettle", text="The kettle")])

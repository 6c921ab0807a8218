"""Span and phrase scores of documents, and the pairing of two files."""

import json

import pytest

from kpray.corpora.document import Document, Span
from kpray.errors import InputError
from kpray.metrics import ScoringInput, compute_scores
from kpray.metrics.files import score_files

TEA = {"id": "a", "text": "Green tea is hot", "keyphrases": ["green tea"]}
BREAD = {"id": "b", "text": "Bread needs yeast", "keyphrases": ["bread", "yeast"]}


def make_document(text, spans=(), phrases=()):
    return Document("1", text, tuple(text.split()), tuple(spans), tuple(phrases))


def score_documents(gold, predicted):
    return compute_scores("few_shot", ScoringInput(gold, predicted))


@pytest.fixture
def score_rows(tmp_path):
    def score_rows(gold, predicted):
        for name, rows in ("gold", gold), ("predicted", predicted):
            (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return score_files(tmp_path / "gold.jsonl", tmp_path / "predicted.jsonl")

    return score_rows


def test_spans_count_every_occurrence_and_phrases_count_once():
    gold = make_document("tea or tea or cake", [Span(0, 1), Span(2, 3)], ["tea"])
    assert score_documents([gold], [[Span(0, 1), Span(4, 5)]]) == pytest.approx(
        {"precision": 50, "recall": 50, "f1": 50, "phrase_precision": 50, "phrase_recall": 100, "phrase_f1": 200 / 3}
        | {"f1@m": 200 / 3}
    )


def test_phrases_match_after_stemming_and_absent_ones_do_not_count():
    gold = make_document("Low-rank Networks learn", phrases=["low - rank network", "deep learning", "work"])
    scores = score_documents([gold], [[Span(0, 2)]])
    assert (scores["f1"], scores["phrase_f1"]) == (0, 100)


def test_a_gold_span_far_into_a_document_counts_in_recall():
    gold = make_document(" ".join("abcdefghijklmnopqrst"), [Span(1, 2), Span(18, 20)])
    scores = score_documents([gold], [[Span(1, 2)]])
    assert scores["recall"] == scores["phrase_recall"] == 50


def test_no_gold_and_no_predicted_spans_score_zero():
    assert set(score_documents([make_document("tea")], [[]]).values()) == {0}


def test_files_are_paired_by_id(score_rows):
    scores = score_rows([TEA, BREAD], [BREAD | {"keyphrases": ["bread"]}, TEA])
    assert (scores["precision"], scores["f1"]) == (100, 80)


def test_files_are_paired_by_order_when_one_has_no_ids(score_rows):
    assert score_rows([TEA], [{"text": TEA["text"], "keyphrases": ["green tea"]}])["f1"] == 100


def test_a_file_that_predicts_nothing_scores_zero(score_rows):
    assert score_rows([TEA], [TEA | {"keyphrases": []}])["f1"] == 0


@pytest.mark.parametrize(("phrase", "f1"), [("low-rank model", 100), ("rank model", 0)])
def test_files_from_different_tokenizers_are_compared(score_rows, phrase, f1):
    gold = {"tokens": ["A", "low-rank", "model", "."], "tags": ["O", "B", "I", "O"]}
    assert score_rows([gold], [{"text": "A low-rank model.", "keyphrases": [phrase]}])["f1"] == f1


@pytest.mark.parametrize(
    ("predicted", "cause"),
    [
        ([TEA], "lacks 1 of the ids .* first 'b'"),
        ([TEA, BREAD, TEA], "line 3: the id 'a#2' is not in .*; predict on the gold file itself"),
        ([{"text": "tea", "keyphrases": []}], "has 2 documents but .* has 1"),
        ([TEA, BREAD | {"text": "Bread needs salt"}], "line 2: .* word 3 is 'salt', not 'yeast'"),
        ([{"text": "tea", "guess": ["tea"]}], "no column of labels"),
    ],
)
def test_files_with_different_documents_are_rejected(score_rows, predicted, cause):
    with pytest.raises(InputError, match=cause):
        score_rows([TEA, BREAD], predicted)

"""Folds, the learning curve and its verdict."""

from dataclasses import replace

import pytest

from kpray.corpora.document import Document, Span
from kpray.extractor.cross_validation import cross_validate, estimate_gain, split_into_folds
from kpray.metrics.spans import MatchCounts

DOCUMENTS = [Document(str(index), f"text {index}", ("text", str(index)), (Span(1, 2),)) for index in range(48)]
HIT, MISS = MatchCounts(1, 1, 1), MatchCounts(0, 1, 1)


def test_each_document_is_held_out_once_together_with_its_duplicates():
    documents = [*DOCUMENTS[:4], replace(DOCUMENTS[0], id="copy")]
    folds = split_into_folds(documents, 3)
    assert sorted(row.id for fold in folds for row in fold.held_out) == sorted(row.id for row in documents)
    assert all({row.text for row in train}.isdisjoint(row.text for row in held_out) for train, held_out in folds)
    assert split_into_folds(documents[::4], 3) == split_into_folds(documents, 0) == []


def test_the_curve_scores_unseen_documents_after_training_on_nested_subsets():
    subsets = []

    def fit_and_predict(train, held_out):
        """Be correct on as many of the 16 held-out documents as half the number of training documents."""
        assert set(train).isdisjoint(held_out)
        subsets.append(set(train))
        return [[Span(1, 2) if index < len(train) / 2 else Span(0, 1)] for index in range(len(held_out))]

    scores = cross_validate(split_into_folds(DOCUMENTS, 3), fit_and_predict)
    assert scores["learning_curve"] == {8: 25, 16: 50, 32: 100} and subsets[0] < subsets[1] < subsets[2]
    assert (scores["f1"], scores["doubling_gain"], scores["more_labels"]) == (100, 50, "paying")
    assert cross_validate(split_into_folds(DOCUMENTS[:4], 3), fit_and_predict).keys() == {"precision", "recall", "f1"}


@pytest.mark.parametrize(
    ("half", "full", "expected"),
    [
        ([HIT, MISS] * 20, [HIT, MISS] * 20, "levelled off"),
        ([HIT, MISS] * 20, [MISS, HIT] * 20, "unclear"),
        ([MISS] * 40, [MISS] * 40, "unclear"),
        ([HIT, MISS] * 3, [HIT, MISS] * 3, "unclear"),
    ],
    ids=["same predictions", "same F1 with other errors", "nothing learnt yet", "six rows"],
)
def test_an_equal_f1_means_a_plateau_only_if_the_evidence_is_strong(half, full, expected):
    assert estimate_gain(half, full)["more_labels"] == expected

"""Span scores equal those of seqeval."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics import f1_score, precision_score, recall_score
from seqeval.metrics.sequence_labeling import get_entities

from kpray.corpora.document import Span
from kpray.corpora.tag_schemes import convert_tags_to_spans
from kpray.metrics.spans import compute_micro_scores

TYPED_TAGS = ["O", *(f"{prefix}-{span_type}" for prefix in "BIES" for span_type in ("KEY", "NLP-focus", "AI/ML-focus"))]


def compute_f1(gold, predicted):
    return compute_micro_scores([convert_tags_to_spans(gold.split())], [convert_tags_to_spans(predicted.split())]).f1


def make_tag_pair_strategy(tags):
    return st.lists(st.lists(st.tuples(*[st.sampled_from(tags)] * 2), min_size=1, max_size=12), min_size=1, max_size=4)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(make_tag_pair_strategy(TYPED_TAGS) | make_tag_pair_strategy(list("BIO")))
def test_spans_and_scores_equal_those_of_seqeval(documents):
    gold, predicted = ([[pair[side] for pair in document] for document in documents] for side in (0, 1))
    for tags in gold:
        expected = [
            Span(first, last + 1, span_type.replace("_", "KEY")) for span_type, first, last in get_entities(tags)
        ]
        assert list(convert_tags_to_spans(tags)) == expected
    seqeval_scores = [
        100 * metric(gold, predicted, zero_division=0) for metric in (precision_score, recall_score, f1_score)
    ]
    assert list(
        compute_micro_scores(map(convert_tags_to_spans, gold), map(convert_tags_to_spans, predicted))
    ) == pytest.approx(seqeval_scores)


def test_hyphenated_types_stay_distinct():
    assert compute_f1("B-NLP-focus", "B-AI/ML/DL-focus") == 0


def test_scoring_is_lenient_about_a_missing_b():
    assert compute_f1("B I", "I I") == 100


def test_adjacent_spans_merge_only_without_prefixes():
    assert convert_tags_to_spans(["B", "I", "B", "I"]) == (Span(0, 2), Span(2, 4))
    assert convert_tags_to_spans(["term"] * 4) == (Span(0, 4, "term"),)


def test_the_first_letter_of_a_label_is_not_its_prefix():
    tags = ["Statistical-term", "Statistical-term", "NLP-term", "Other-term"]
    assert [span.type for span in convert_tags_to_spans(tags)] == tags[1:]

"""A tagger's span probabilities and further candidates."""

from itertools import pairwise, product

import numpy as np
import pytest

from kpray.corpora.document import Document, Span
from kpray.corpora.words import split_words
from kpray.methods.common.decoding import TagSet, log_softmax
from kpray.methods.common.span_scores import SpanProbabilities


def make_document(text):
    return Document("", text, split_words(text))


@pytest.mark.parametrize("scheme", ["bio", "io"])
def test_probability_is_the_total_over_all_tag_sequences_that_decode_to_the_span(scheme):
    tag_set = TagSet(["a", "b"], scheme)
    logits = np.random.default_rng(0).normal(size=(4, len(tag_set.names)))
    probabilities, expected = np.exp(log_softmax(logits + 0.5 * np.eye(len(tag_set.names))[0])), {}
    for labels in product(range(len(tag_set.names)), repeat=4):
        for span in tag_set.decode_labels(np.array(labels)):
            expected[span] = expected.get(span, 0) + probabilities[range(4), labels].prod()
    scorer, document = SpanProbabilities(logits, 0.5, tag_set), make_document("w x y z")
    assert {span: scorer.score_spans(document, [span])[span] for span in expected} == pytest.approx(expected)
    assert max(scorer.score_spans(document, []).values()) == pytest.approx(max(expected.values()))


@pytest.mark.parametrize("seed", range(5))
def test_further_candidates_are_whole_words_that_overlap_no_other_span(seed):
    document = make_document("We use C++ and green tea, (hot) water or milk.")
    logits = np.random.default_rng(seed).normal(size=(len(document.words), 3))
    spans = sorted(SpanProbabilities(logits, 0, TagSet(["KEY"])).score_spans(document, [Span(6, 8)]))
    assert Span(6, 8) in spans and len(spans) > 3
    assert all(previous.end <= span.start for previous, span in pairwise(spans))
    assert all(document.words[start].isalpha() and document.words[end - 1].isalpha() for start, end, _ in spans)
    assert all(document.words[end - 1] != "C" for _, end, _ in spans)


def test_bioes_logits_give_the_type_and_the_extent_of_a_span():
    logits = 20.0 * np.c_[np.eye(5)[[0, 1, 3]], np.eye(2)[[0, 1, 1]]]  # The tags are O, B and E.
    scores = SpanProbabilities.from_bioes(logits, 0, ["a", "b"]).score_spans(make_document("x y z"), [])
    assert scores[Span(1, 3, "b")] == pytest.approx(1)
    assert SpanProbabilities.from_bioes(logits[:, :5], 0, []).score_spans(make_document("x y z"), []) == {}
    assert SpanProbabilities.from_bioes(logits[:0], 0, ["a", "b"]).score_spans(make_document(""), []) == {}

"""The selection of one round of active learning."""

import numpy as np
import pytest

from kpray.corpora.document import Document, Span
from kpray.errors import InputError
from kpray.sampling.active import Options, collect_phrase_scores, select_round


def select_words(scored_words, count, selected=()):
    """Select among documents that each consist of one candidate, and return their words."""
    texts = [word for word, _ in scored_words]

    def score_phrases(indices):
        return [{(texts[index],): scored_words[index][1]} for index in indices]

    indices = select_round(texts, selected, score_phrases, Options(round_size=count), np.random.default_rng(0))
    assert not set(indices) & set(selected)
    return [texts[index] for index in indices]


def test_uncertain_phrases_come_first():
    assert select_words([("yes", 0.99), ("unsure", 0.5), ("no", 0.02), ("likely", 0.8)], 2) == ["unsure", "likely"]


def test_a_common_phrase_comes_first_and_is_then_discounted():
    assert select_words([("rare", 0.5), *[("common", 0.5)] * 3], 3) == ["common", "common", "rare"]


def test_phrases_of_labelled_documents_are_discounted():
    assert select_words([("known", 0.5), ("known", 0.5), ("new", 0.7)], 1, selected=[0]) == ["new"]


def test_a_phrase_has_its_best_score_and_scores_must_be_probabilities():
    documents = [Document("1", "Tea or tea", ("Tea", "or", "tea"))]
    assert collect_phrase_scores(documents, [{Span(0, 1): 0.7, Span(2, 3): 0.2}]) == [{("tea",): 0.7}]
    for span_scores in (None, [{Span(0, 1): 3.0}]):
        with pytest.raises(InputError, match=r"`span_scores` in \[0, 1\]"):
            collect_phrase_scores(documents, span_scores)

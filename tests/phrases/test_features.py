"""Candidate phrases, their features, their salience and the logistic regression."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from kpray.corpora.document import Document
from kpray.corpora.words import split_words
from kpray.phrases import prior
from kpray.phrases.candidates import parse_document
from kpray.phrases.features import Salience, build_candidate_table
from kpray.phrases.logistic import fit_logistic_regression
from kpray.phrases.statistics import PhraseStatistics

WORD_LISTS = st.lists(
    st.sampled_from(["tea", "green", "of", "the", "Tea", "-", ".", "c", "+", "teas", "語", "\n"]), max_size=25
)


def make_document(text):
    return Document(text, text, split_words(text))


def test_candidates_include_names_with_punctuation_and_noun_phrases_of_eight_words():
    long_phrase = "deep convolutional neural network image compression quality score"
    candidates = parse_document(make_document(f"Is cream of tartar in C++ or a {long_phrase}? The end.")).candidates
    assert {"cream of tartar", "c + +", long_phrase, "tartar"} <= candidates.keys()
    assert not {"of tartar", "cream of", "the end", "score ? the"} & candidates.keys()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(WORD_LISTS, min_size=1, max_size=5, unique_by=lambda words: "".join(words).lower().replace("\n", "")))
def test_a_pool_document_does_not_count_itself(word_lists):
    document, *others = (make_document(" ".join(words)) for words in word_lists)
    actual, expected = (
        build_candidate_table([document], PhraseStatistics.from_documents(pool))
        for pool in ([document, *others], others)
    )
    assert actual.phrases == expected.phrases
    for name in actual.features.keys() - {"tf_idf", "very_common"}:  # These two depend on the pool's size.
        assert actual.features[name] == pytest.approx(expected.features[name]), name
    assert np.isfinite(actual.stack_features()).all()


def test_a_phrase_gets_votes_only_from_other_documents_in_which_it_is_salient():
    pool = [make_document(f"Green tea {day}\nI drank green tea by the window. Is green tea safe?") for day in range(4)]
    pool += [saffron_document := make_document("Saffron\nSaffron, and more saffron."), pool[0]]
    salience = Salience.from_documents(pool, statistics := PhraseStatistics.from_documents(pool))
    documents = [make_document("window, green tea"), saffron_document]
    table = salience.add_vote_features(build_candidate_table(documents, statistics))
    votes = dict(zip(table.phrases, np.exp(table.features["votes"]) - 0.1, strict=True))
    assert salience.votes.sum() == pytest.approx(5)
    assert votes["green tea"] > 10 * votes["window"] > 0 and votes["saffron"] == pytest.approx(0, abs=1e-5)


def test_the_regression_matches_scikit_learn():
    rng = np.random.default_rng(0)
    row_features, phrase_features, indices = (
        rng.normal(size=(200, 3)),
        rng.normal(size=(20, 4)),
        rng.integers(0, 20, 200),
    )
    labels = row_features[:, 0] + phrase_features[indices, 0] + rng.normal(size=200) > 0
    reference = LogisticRegression(fit_intercept=False, tol=1e-8).fit(
        np.c_[row_features, phrase_features[indices]], labels
    )
    weights = np.concatenate(fit_logistic_regression(labels, row_features, phrase_features, indices))
    assert weights == pytest.approx(reference.coef_[0], abs=5e-3)


def test_saving_the_loaded_prior_reproduces_its_keys_and_values(tmp_path, monkeypatch):
    expected = json.loads(prior.PRIOR_PATH.read_bytes())
    names = list(build_candidate_table([], PhraseStatistics.from_documents([])).features)
    weights = prior.get_prior_weights(names, embedded=False).astype(float).round(3)
    monkeypatch.setattr(prior, "PRIOR_PATH", tmp_path / "prior.json")
    prior.save_prior_weights(dict(zip(names, weights, strict=True)), embedded=False)
    assert json.loads(prior.PRIOR_PATH.read_bytes()) == expected

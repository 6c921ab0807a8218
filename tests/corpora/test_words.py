"""Word splitting and case-insensitive phrase matching."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kpray.corpora.document import Span
from kpray.corpora.words import mark_phrases, split_words


def find_boundaries(text, *phrases):
    return [span[:2] for span in mark_phrases(split_words(text), map(split_words, phrases))]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Low-rank (2x) C++.", "Low - rank ( 2x ) C + + ."),
        ("cre\u0300me bru\u0302le\u0301e", "cre\u0300me bru\u0302le\u0301e"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("GPU集群です", "GPU 集 群 で す"),
        ("น้ำ", "น้ ำ"),
        ("a\u200bb\u00a0c", "a b c"),
    ],
)
def test_text_of_any_script_splits_into_words(text, words):
    assert split_words(text) == tuple(words.split(" "))


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_fast_path_equals_the_unicode_splitter(text):
    assert split_words(text + " é") == (*split_words(text), "é")


def test_every_whole_word_occurrence_is_marked_in_any_case():
    assert find_boundaries("Tea, steam and TEA", "tea") == [(0, 1), (4, 5)]


def test_the_longest_phrase_wins_even_if_it_starts_later():
    assert find_boundaries("deep neural network model", "deep neural", "neural network model", "deep") == [
        (0, 1),
        (1, 4),
    ]


def test_a_phrase_is_not_marked_past_the_end_of_the_text():
    assert find_boundaries("green tea", "tea", "tea pot") == [(1, 2)]


def test_adjacent_occurrences_are_not_merged():
    assert mark_phrases(["a", "a", "a"], [["a", "a"], ["a"], []]) == (Span(0, 2), Span(2, 3))


def test_unicode_forms_and_apostrophes_match_each_other():
    assert find_boundaries(unicodedata.normalize("NFD", "CRÈME d’été"), "crème", "d'été") == [(0, 1), (1, 4)]


def test_a_phrase_is_found_in_a_script_without_spaces():
    assert find_boundaries("我喜欢机器学习。", "机器学习") == [(3, 7)]

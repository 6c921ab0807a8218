"""Labels mark the same words in any script and spelling, and nothing that only resembles them."""

import random
import unicodedata

import pytest

from kpray.corpora import legacy_words
from kpray.corpora.inspection import inspect_file
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.corpora.reading import read_documents
from kpray.corpora.spec import CorpusSpec
from kpray.corpora.words import find_word_offsets, mark_phrases, split_words
from kpray.files import compute_digest
from kpray.metrics import ScoringInput, compute_scores


@pytest.fixture
def read_marked_spans(write_file):
    """Return the text of each span, without spaces, and the number of absent phrases."""

    def read_marked_spans(text, *phrases):
        path = write_file("labels.jsonl", [{"text": text, "keyphrases": phrases}])
        [document] = read_documents(path)
        marked = ["".join(document.words[start:end]) for start, end, _ in document.spans]
        return marked, inspect_file(path)["absent_phrases"]

    return read_marked_spans


@pytest.mark.parametrize("character", "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\u202a\u2069\u061c\u034f\ufe0f")
def test_an_invisible_character_hides_no_phrase(read_marked_spans, character):
    for text, phrase in [("a tea*pot lid", "teapot"), ("a teapot lid", "tea*pot"), ("a tea* pot* lid", "tea pot")]:
        marked, absent_count = read_marked_spans(text.replace("*", character), phrase.replace("*", character))
        assert ([span.replace(character, "") for span in marked], absent_count) == (["teapot"], 0)


def test_a_soft_hyphen_is_no_word_boundary(read_marked_spans):
    assert read_marked_spans("a tea\u00adpot", "pot") == ([], 1)


@pytest.mark.parametrize(
    ("text", "phrase", "expected"),
    [
        ("モニターUSBが壊れた", "USB", "USB"),
        ("ﾓﾆﾀｰUSBﾊﾌﾞ", "ハブ", "ﾊﾌﾞ"),
        ("ＵＳＢが壊れた", "usb", "ＵＳＢ"),
        ("노트북이 느려요", "노트북", "노트북"),
        ("고양이에게는 우유", "고양이", "고양이"),
        ("새 USB를 샀다", "USB", "USB"),
        ("ışık KAPALI", "kapalı", "KAPALI"),
        ("İzmir limanı", "izmir", "İzmir"),
        ("هذا كِتَاب جديد", "كتاب", "كِتَاب"),
        ("این كتاب است", "کتاب", "كتاب"),
        ("זה סֵפֶר טוב", "ספר", "סֵפֶר"),
        ("a Fermi–Dirac gas", "Fermi-Dirac", "Fermi–Dirac"),
        ("an e\u2011book", "e-book", "e\u2011book"),
    ],
)
def test_a_phrase_is_found_in_any_script_and_spelling(read_marked_spans, text, phrase, expected):
    assert read_marked_spans(text, phrase) == ([expected], 0)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("I write C++ and C#.", "C"),
        ("C++17 or C#9", "C"),
        ("i write c + + and c # daily", "c"),
        ("Ｃ＋＋とC#で", "C"),
        ("open Notepad++ now", "Notepad"),
        ("we use Visual C++", "Visual C"),
        ("our R&D team", "R"),
        ("it's in the U.S. now", "S"),
        ("Who says it works?", "IT"),
        ("Who says it works?", "WHO"),
        ("This led to a fire.", "LED"),
        ("Kaffee mit Milch", "MIT"),
        ("bir sır", "sir"),
    ],
)
def test_a_phrase_does_not_mark_another_name_or_word(read_marked_spans, text, phrase):
    assert read_marked_spans(text, phrase) == ([], 1)


@pytest.mark.parametrize(
    ("text", "phrases", "expected"),
    [
        ("C, C++ and C#", ["C"], ["C"]),
        ("C/C++", ["C", "C++"], ["C", "C++"]),
        ("vitamin C + zinc, salt+pepper, issue#4", ["C", "salt", "issue"], ["C", "salt", "issue"]),
        ("It is US law, so tell us.", ["US"], ["US"]),
        ("The LED led me home", ["LED"], ["LED"]),
        ("My GPU is hot. Which gpu or cpu?", ["GPU", "CPU"], ["GPU", "gpu", "cpu"]),
        ("my ram is full", ["RAM"], ["ram"]),
        ("The lamp has a new switch", ["LAMP", "SWITCH"], ["lamp", "switch"]),
        ("We need it support", ["IT support"], ["itsupport"]),
    ],
)
def test_true_occurrences_are_still_marked(read_marked_spans, text, phrases, expected):
    assert read_marked_spans(text, *phrases) == (expected, 0)


def test_mark_phrases_still_marks_every_occurrence_for_plugins():
    assert len(mark_phrases(["IT", "it", "C", "+", "+"], [["IT"], ["C"]])) == 3


def test_offsets_are_parallel_to_words_in_either_unicode_form():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices("aé ー機프린터가에서을+\u00ad\u200e\u200b", k=12))
        words = split_words(text)
        sliced = [text[start:end].replace("\u00ad", "").replace("\u200e", "") for start, end in find_word_offsets(text)]
        decomposed = split_words(unicodedata.normalize("NFD", text))
        assert words == tuple(sliced) == tuple(unicodedata.normalize("NFC", word) for word in decomposed)


@pytest.mark.parametrize("split", [split_words, legacy_words.split_words])
def test_a_title_is_counted_in_the_words_of_its_document(split):
    title = "tea\u00adpot lid\u200e"
    assert legacy_words.count_leading_words(split(f"{title}\nis lost"), title) == len(split(title))


@pytest.mark.parametrize(
    ("token", "has_new_digest"), [("thé", False), ("ＴＥＡ", False), ("ルーターPC", True), ("tea\u00adpot", True)]
)
def test_a_split_gets_a_new_digest_only_if_its_phrase_scores_can_change(write_file, token, has_new_digest):
    path = write_file("test.jsonl", [{"tokens": [token, "tea"], "tags": ["O", "B"]}])
    corpus = load_corpus(
        CorpusSpec(train=write_file("train.jsonl", [{"text": "milk", "keyphrases": ["milk"]}]), test=path),
        SubsampleConfig(),
    )
    [document] = corpus.test
    released_digest = compute_digest(
        [compute_digest([document.id, document.text, document.words, document.spans, document.phrases])]
    )
    assert (corpus.summary.digests["test"] != released_digest) == has_new_digest


@pytest.mark.parametrize("text", ["a ＵＳＢ hub", "a ＵＳＢ or USB hub", "a U\u200bSB hub", "a U\u00adSB hub"])
def test_gold_spans_score_100_however_the_text_spells_the_phrase(write_file, text):
    [document] = read_documents(write_file("labels.jsonl", [{"text": text, "keyphrases": ["USB", "hub"]}]))
    assert set(compute_scores("few_shot", ScoringInput([document], [document.spans])).values()) == {100}

"""PatternRank's candidates, ranking and part-of-speech taggers."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from kpray.commands.plan import Plan
from kpray.corpora.document import Document, Span
from kpray.engine.hardware import Hardware
from kpray.errors import InputError
from kpray.methods import patternrank
from kpray.methods.base import Evaluation, Training
from kpray.methods.patternrank.ranker import PatternRanker, find_candidates, load_pos_tagger


def make_document(text):
    return Document(text, text, tuple(text.split()))


@pytest.mark.parametrize(
    ("tagged_text", "expected"),
    [
        ("deep/JJ neural/JJ nets/NNS learn/VBP Word/NNP order/NN", ["deep neural nets", "word order"]),
        ("cats/NNS big/JJR dogs/NNS are/VBP small/JJ", ["cats", "big dogs"]),
        ("Rice/NNP and/CC rice/NN", ["rice"]),
        ("other/JJ tools/NNS </NN saw/NN s/NN", ["tools", "saw"]),
        ("", []),
    ],
    ids=["adjectives then nouns", "greedy matches", "repeats", "stop words and symbols", "no words"],
)
def test_candidates_are_adjectives_followed_by_nouns(tagged_text, expected):
    words, tags = ([item.split("/")[index] for item in tagged_text.split()] for index in (0, 1))
    assert list(map(" ".join, find_candidates(words, lambda _: tags))) == expected


def test_all_occurrences_of_the_nearest_candidates_are_predicted_and_each_text_is_embedded_once():
    angles, embedded_texts = {"pie": 0.1, "hot pie": 0.2, "tea": 1.0}, []

    def embed_texts(texts):
        embedded_texts.extend(texts)
        return np.array([[np.cos(angles.get(text, 0)), np.sin(angles.get(text, 0))] for text in texts])

    ranker = PatternRanker(lambda words: [{"hot": "JJ", "or": "CC"}.get(word, "NN") for word in words], embed_texts)
    first, second = make_document("tea or hot pie or Pie"), make_document("tea or tea")
    assert ranker.predict_documents([first], 1).spans == [(Span(3, 4), Span(5, 6))]
    prediction = ranker.predict_documents([first, second], 2)
    assert prediction.spans == [(Span(2, 4), Span(5, 6)), (Span(0, 1), Span(2, 3))]
    expected = {Span(0, 1): np.cos(1.0), Span(2, 4): np.cos(0.2), Span(5, 6): np.cos(0.1)}
    assert prediction.span_scores[0] == pytest.approx(expected)
    assert ranker.predict_documents([make_document("or")], 2).spans == [()]
    assert sorted(embedded_texts) == sorted([*angles, first.text, second.text, "or"])


def test_patternrank_finds_a_documents_topic(minilm):
    fitted = patternrank.fit(Training(patternrank.Options(), minilm), Hardware())
    text = "Last week my brother asked why sourdough bread rises so slowly when it is baked with wild yeast"
    documents = [document := make_document(text), replace(document, words=())]
    prediction = patternrank.predict(fitted, Evaluation(patternrank.Decoding(top_n=2), documents))
    assert prediction.spans == [(Span(6, 8), Span(16, 18)), ()]


def test_any_importable_function_can_be_the_tagger(tmp_path, monkeypatch):
    (tmp_path / "user_tagger.py").write_text("def tag(words): return ['NN' if w.istitle() else 'X' for w in words]")
    monkeypatch.syspath_prepend(tmp_path)
    assert find_candidates(["das", "Haus"], load_pos_tagger("user_tagger:tag")) == {("haus",): Span(1, 2)}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("spacy", "pip install spacy"),
        ("missing_module:tag", "cannot be imported"),
        ("math:missing", "cannot be imported"),
        ("math:pi", "not a function"),
        ("builtins:set", "one string, such as 'NN', for each of 2 words"),
        ("builtins:enumerate", "one string"),
    ],
)
def test_an_invalid_tagger_raises_an_input_error(name, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(InputError, match=message):
        find_candidates(["a", "a"], load_pos_tagger(name))


def test_planning_validates_a_taggers_name_without_importing_it(sweep_file, tiny_model, tmp_path):
    block = {"method": "patternrank", "embedder": str(tiny_model)}
    assert Plan(sweep_file(block | {"pos_tagger": "missing_module:tag"}), tmp_path, False).trials[0].id
    with pytest.raises(InputError, match=r"line \d+: pos_tagger cannot be 'nltk': expected textblob, spacy or"):
        Plan(sweep_file(block | {"pos_tagger": "nltk"}), tmp_path, False)


def test_the_trial_id_depends_on_the_embedders_content_and_not_on_the_blocks_model(
    sweep_file, tiny_model, minilm, tmp_path
):
    def plan_trial(**block):
        [trial] = Plan(sweep_file({"method": "patternrank", **block}), tmp_path, False).trials
        return trial

    (tmp_path / "alias").symlink_to(tiny_model)
    default = plan_trial(model=["FacebookAI/roberta-base", str(tiny_model)])
    assert default.config.model == minilm.name
    assert default.id != plan_trial(embedder="alias").id == plan_trial(embedder=str(tiny_model)).id

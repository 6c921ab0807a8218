"""The components of span-match and span-tagger, compared with reference loops and small manual cases."""

import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from kpray.corpora.document import Document, Span
from kpray.engine.hardware import Hardware
from kpray.methods.span_match import features
from kpray.methods.span_match.features import CANDIDATES_PER_WORD, Candidates, append_margins
from kpray.methods.span_tagger.learner import Lexicon
from kpray.methods.spans import network
from kpray.methods.spans.decoding import ScoredSpan, select_spans
from kpray.methods.spans.network import INVALID_SPAN_SCORE, MAX_SPAN_LENGTH


def make_document(text, *spans):
    return Document("", text, tuple(text.split()), tuple(Span(*span) for span in spans))


def test_a_word_vector_is_the_mean_of_its_tokens_summed_over_a_layer_group(minilm):
    words = ("Tokenization", "of", "keyphrases", "works")
    actual = network.WordVectors(str(minilm.folder()), Hardware(), [(-1, 1 / 6), (4 / 6, 1)], [words])[words]
    tokens = AutoTokenizer.from_pretrained(minilm.folder())(list(words), is_split_into_words=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(minilm.folder())(**tokens, output_hidden_states=True).hidden_states
    sums = torch.stack([states[0] + states[1], states[5] + states[6]], 2)[0]
    means = torch.stack([sums[[word_id == index for word_id in tokens.word_ids()]].mean(0) for index in range(4)])
    assert actual == pytest.approx((means - means.mean(0)) / means.std(0, correction=0), abs=0.1)


def test_too_many_words_are_rejected_before_any_is_encoded(tiny_model, monkeypatch):
    monkeypatch.setattr(network, "MAX_CACHED_VALUES", 64)
    with pytest.raises(ValueError, match="at most 2 words, got 3"):
        network.WordVectors(str(tiny_model), Hardware(), [(0, 1)], [("a", "b", "c")])


@pytest.mark.parametrize("length", [1, 5, 20])
def test_a_candidate_is_normalized_over_all_spans_that_contain_one_of_its_words(length):
    scores = torch.randn(length, MAX_SPAN_LENGTH, 2, generator=torch.Generator().manual_seed(length))
    scores[torch.arange(length)[:, None] + torch.arange(MAX_SPAN_LENGTH) >= length] = INVALID_SPAN_SCORE
    span_scores = {
        (start, end): scores[start, end - start - 1, 0]
        for start in range(length)
        for end in range(start + 1, min(start + MAX_SPAN_LENGTH, length) + 1)
    }
    log_normalizers = [
        torch.stack([score for (start, end), score in span_scores.items() if start <= index < end]).logsumexp(0)
        for index in range(length)
    ]
    expected = {span: (score - min(log_normalizers[slice(*span)])).item() for span, score in span_scores.items()}
    expected_spans = sorted(expected, key=expected.get, reverse=True)[: CANDIDATES_PER_WORD * length]
    candidates = Candidates.from_scores(scores)
    assert list(zip(candidates.starts.tolist(), candidates.ends.tolist(), strict=True)) == expected_spans
    assert candidates.features[:, 1].tolist() == pytest.approx([expected[span] for span in expected_spans], abs=1e-5)


def test_a_margin_is_relative_to_the_best_other_type():
    assert append_margins(torch.tensor([[[5.0], [3], [1]]]))[0, :, 1].tolist() == [2, -2, -4]
    assert append_margins(torch.tensor([[[5.0]]]))[0, :, 1].tolist() == [0]


def test_a_new_type_is_scored_by_the_known_words_in_its_name(minilm, monkeypatch):
    monkeypatch.setattr(features, "RIDGE_PENALTY", 0.1)
    nouns = {"red-fruit": "cherry apple", "green-fruit": "lime pear", "red-tool": "hammer saw", "blue-tool": "drill"}
    documents = [make_document(f"a {noun} here", (1, 2, name)) for name in nouns for noun in nouns[name].split()]
    query = make_document("a banana and a wrench").words
    sentences = [query, *(document.words for document in documents)]
    word_vectors = network.WordVectors(str(minilm.folder()), Hardware(), [(-1, 0.2), (0.5, 1)], sentences)
    regression = features.TypeNameRegression(word_vectors).fit(documents)
    candidates = Candidates(torch.tensor([1, 4]), torch.tensor([2, 5]), None)
    values = regression.compute_features(query, candidates, ("new-fruit", "new-tool", "unheard"))
    assert values[:, :2, 0].argmax(1).tolist() == [0, 1]
    assert not values[:, 2, [0, 2]].any()


def test_the_lexicon_excludes_a_training_documents_own_labels():
    labelled = make_document("Green tea and gin", (0, 2, "drink"), (3, 4, "drink"))
    lexicon = Lexicon([labelled, without_spans := make_document("green tea")], ["drink"])
    assert not any(tensor.to_dense().any() for tensor in lexicon.compute_label_fractions(labelled, is_training=True))
    word_fractions, span_fractions = lexicon.compute_label_fractions(make_document("GREEN tea"), is_training=False)
    assert span_fractions.to_dense()[0, 1].tolist() == word_fractions[0].tolist() == pytest.approx([1 / 3, 1 / 3])
    assert lexicon.compute_label_fractions(without_spans, is_training=True)[1].to_dense()[0, 1].tolist() == [0, 0.5]


def test_the_most_probable_span_suppresses_those_that_overlap_it():
    spans = list(map(ScoredSpan, [0.5, 0.9, 0.4, 0.1], [Span(0, 2), Span(1, 3), Span(0, 1), Span(3, 4)]))
    assert select_spans([spans], 0.2) == [(Span(0, 1), Span(1, 3))]

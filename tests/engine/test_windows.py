"""Splitting documents into windows, and windows into micro-batches."""

from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from kpray.engine.batching import make_micro_batches
from kpray.engine.tokenization import WindowTokenizer

DETERMINISTIC = settings(derandomize=True, deadline=None, max_examples=150)
VOCABULARY = {token: index for index, token in enumerate(["[UNK]", "[CLS]", "[SEP]", "a", "b", "##a", "##b"])}


def create_character_tokenizer():
    backend = Tokenizer(models.WordPiece(VOCABULARY, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return WindowTokenizer(PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="[UNK]"))


TOKENIZER = create_character_tokenizer()


@DETERMINISTIC
@given(st.lists(st.text("ab", max_size=12), max_size=40), st.integers(3, 30))
def test_each_word_is_assigned_to_one_window_at_its_first_token(words, max_length):
    [windows] = TOKENIZER.split_into_windows([words], max_length)
    assert all(len(window) <= max_length and (window.ids[0], window.ids[-1]) == (1, 2) for window in windows)
    assert [index for window in windows for index in range(len(words))[window.word_slice]] == list(range(len(words)))
    first_ids = [token_id for window in windows for token_id in window.ids[window.first_token_indices]]
    assert first_ids == [VOCABULARY[word[:1] or "[UNK]"] for word in words]


def test_word_near_a_window_boundary_is_assigned_to_the_adjacent_window():
    [windows] = TOKENIZER.split_into_windows([["a"] * 200], 42)
    assert all(window.first_token_indices[0] > 5 for window in windows[1:])
    assert all(window.first_token_indices[-1] < 36 for window in windows[:-1])


def test_truncated_document_has_only_its_first_window():
    [[window]] = TOKENIZER.split_into_windows([["ab"] * 20], 9, truncate=True)
    assert (len(window), window.word_slice) == (8, slice(0, 3))


@DETERMINISTIC
@given(st.lists(st.integers(1, 60), max_size=30), st.integers(1, 100), st.booleans())
def test_micro_batches_contain_each_sequence_once_within_max_tokens(lengths, max_tokens, padded):
    groups = make_micro_batches([range(length) for length in lengths], max_tokens, padded)
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for sizes in ([lengths[index] for index in group] for group in groups):
        assert len(sizes) == 1 or (len(sizes) * max(sizes) if padded else sum(sizes)) <= max_tokens

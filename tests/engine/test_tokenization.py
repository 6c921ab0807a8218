"""The token IDs of windows, for each tokenizer family, before and after saving a tagger."""

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from kpray.engine.hardware import Hardware
from kpray.engine.pretrained import load_pretrained
from kpray.engine.serialization import HEAD_FILE, load_tagger, save_tagger
from kpray.engine.tagger import Tagger
from kpray.models import find_model
from tests.engine.tokenizer_families import FAMILIES, WORDS, write_model, write_wordpiece

CPU = Hardware("cpu", "fp32", 8 << 30)


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, tmp_path_factory):
    model_type, write_tokenizer, needs_context = FAMILIES[request.param]
    return write_model(tmp_path_factory.mktemp("family"), model_type, write_tokenizer), needs_context


def test_window_token_ids_equal_those_of_the_joined_words(family):
    window_tokenizer = load_pretrained(str(family[0]), CPU).tokenizer
    tokenizer, rng = window_tokenizer.backend, np.random.default_rng(0)
    [[window]] = window_tokenizer.split_into_windows([WORDS], 512)
    assert window.ids.tolist() == tokenizer(" ".join(WORDS))["input_ids"]
    assert tokenizer.unk_token_id not in window.ids
    for length in rng.integers(18, 40, 20).tolist():
        words = rng.choice(WORDS, 50).tolist()
        [windows] = window_tokenizer.split_into_windows([words], length)
        assert [index for window in windows for index in range(50)[window.word_slice]] == list(range(50))
        for window in windows:
            first, stop = window.word_slice.start, window.word_slice.stop
            ranges = [(start, end) for start in range(first, -1, -1) for end in range(stop, min(stop + 9, 51))]
            texts = (" ".join(words[start:end]) for start, end in ranges)
            assert len(window) <= length
            assert any(tokenizer(text)["input_ids"] == window.ids.tolist() for text in texts)
            word_tokens = np.split(window.ids, [*window.first_token_indices, window.end_token_index])[1:-1]
            decoded_words = ["".join(tokenizer.convert_ids_to_tokens(ids.tolist())) for ids in word_tokens]
            for word, decoded_word in zip(words[window.word_slice], decoded_words, strict=True):
                assert not word.isascii() or decoded_word.replace("##", "").lstrip("Ġ▁") == word


def test_each_family_tags_words_after_saving(family, tmp_path):
    encoder = load_pretrained(str(family[0]), CPU)
    save_tagger(tagger := Tagger(encoder, 3, 0, CPU, trained_ids=np.arange(5, 50)), encoder.tokenizer, tmp_path)
    [expected] = tagger.compute_logits(encoder.tokenizer.split_into_windows([WORDS], 40))
    loaded, window_tokenizer = load_tagger(tmp_path, CPU)
    assert expected.shape == (len(WORDS), 3)
    assert loaded.compute_logits(window_tokenizer.split_into_windows([WORDS], 40))[0] == pytest.approx(
        expected, abs=1e-4
    )


def test_only_tokenizers_that_need_word_context_change_the_encoder_identity(family):
    directory, needs_context = family
    model = find_model(str(directory), directory, download=False)
    assert (model.encoder_identity != model.revision) == needs_context


def test_qwen_tokenizer_adds_no_space_inside_a_word(tmp_path):
    window_tokenizer = load_pretrained(str(write_model(tmp_path, *FAMILIES["qwen"][:2])), CPU).tokenizer
    [[window]] = window_tokenizer.split_into_windows([WORDS], 512)
    assert window_tokenizer.backend.decode(window.ids) == " ".join(WORDS)


@pytest.mark.parametrize(
    ("words", "tokenizer_config", "is_corrected"),
    [
        (["The", "Haus"], None, False),
        (["Das", "Haus"], None, True),
        (["The", "Haus"], '{"model_max_length": 64}', True),
    ],
)
def test_cased_vocabulary_without_do_lower_case_keeps_case(words, tokenizer_config, is_corrected, tmp_path):
    write_model(tmp_path, "bert", lambda directory: write_wordpiece(directory, [*words, "a", "haus"]))
    if tokenizer_config:
        (tmp_path / "tokenizer_config.json").write_text(tokenizer_config)
    assert load_pretrained(str(tmp_path), CPU).tokenizer.backend.tokenize("Haus") == ["Haus"]
    model = find_model(str(tmp_path), tmp_path, download=False)
    assert (model.encoder_identity != model.revision) == is_corrected


def test_saved_tagger_keeps_the_tokenization_of_its_training(tmp_path):
    encoder = load_pretrained(str(write_model(tmp_path / "encoder", *FAMILIES["modernbert"][:2])), CPU)
    save_tagger(Tagger(encoder, 3, 0, CPU), encoder.tokenizer, saved := tmp_path / "tagger")
    tokenizer = encoder.tokenizer.backend

    def load_token_ids():
        return load_tagger(saved, CPU)[1].split_into_windows([WORDS], 512)[0][0].ids.tolist()

    assert load_token_ids() == tokenizer(" ".join(WORDS))["input_ids"]
    head = {name: weight.clone() for name, weight in load_file(saved / HEAD_FILE).items()}
    save_file(head, saved / HEAD_FILE)  # Model format 1 has no metadata.
    assert load_token_ids() == tokenizer(WORDS, is_split_into_words=True)["input_ids"]

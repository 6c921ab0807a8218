"""An embedder's prompt, case and length limit."""

import json

import pytest
from sentence_transformers import SentenceTransformer

from kpray.engine.hardware import Hardware
from kpray.engine.sentence_embedder import SentenceEmbedder, save_embedder
from kpray.models import find_model
from tests.engine.tokenizer_families import WORDS, write_merges, write_model, write_wordpiece

CPU = Hardware("cpu", "fp32", 8 << 30)


def load_original_and_saved(directory, *prefix):
    save_embedder(str(directory), saved := directory.with_name("saved"), *prefix)
    return SentenceEmbedder(str(directory), CPU, *prefix), SentenceEmbedder(str(saved), CPU)


def test_bare_cased_checkpoint_keeps_case(tmp_path):
    directory = write_model(tmp_path / "cased", "bert", lambda path: write_wordpiece(path, [*WORDS, "kernel"]))
    for embed in load_original_and_saved(directory):
        upper, lower = embed(["Kernel", "kernel"])
        assert upper != pytest.approx(lower, abs=1e-3)
    model = find_model(str(directory), tmp_path, download=False)
    assert model.embedder_identity != model.revision


@pytest.mark.parametrize(("model_type", "write_tokenizer"), [("roberta", write_merges), ("mpnet", write_wordpiece)])
def test_text_is_truncated_at_the_last_position(model_type, write_tokenizer, tmp_path):
    directory = write_model(tmp_path / "bare", model_type, write_tokenizer, max_position_embeddings=34)
    for embed in load_original_and_saved(directory):
        long, at_limit = embed([" ".join("a" * count) for count in (100, 30)])
        assert long == pytest.approx(at_limit, abs=1e-5)


def test_tokenizer_without_a_padding_token_embeds_a_batch(tmp_path):
    for embed in load_original_and_saved(write_model(tmp_path / "bare", "gpt2", write_merges)):
        assert embed(["We study", "We study convolutional networks"])[0] == pytest.approx(
            embed(["We study"])[0], abs=1e-4
        )


@pytest.mark.parametrize(
    ("name", "prompts", "default_name", "setting", "expected", "changes_identity"),
    [
        ("plain", {}, None, None, "", False),
        ("plain", {}, None, "We ", "We ", True),
        ("e5-small-v2", {}, None, None, "query: ", True),
        ("e5-small-v2", {}, None, "", "", False),
        ("multilingual-e5-large-instruct", {}, None, None, "", False),
        ("tuned", {"query": "query: ", "passage": "passage: "}, None, None, "query: ", True),
        ("tuned", {"query": "We ", "document": "The "}, None, None, "The ", True),
        ("tuned", {"document": "The ", "Clustering": "We "}, None, None, "We ", True),
        ("tuned", {"query": "We "}, None, None, "", False),
        ("tuned", {"query": "We "}, "query", None, "We ", False),
        ("tuned", {"query": "We "}, "query", "", "", True),
    ],
)
def test_prefix_is_the_setting_or_the_models_prompt(
    name, prompts, default_name, setting, expected, changes_identity, tmp_path
):
    bare = write_model(tmp_path / "bare", "bert", lambda path: write_wordpiece(path, [*WORDS, "query", ":"]))
    (bare / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    reference = SentenceTransformer(str(bare), device="cpu")
    reference.save(str(tmp_path / name), create_model_card=False)
    config = {"prompts": prompts, "default_prompt_name": default_name}
    (tmp_path / name / "config_sentence_transformers.json").write_text(json.dumps(config))
    model = find_model(name, tmp_path, download=False).with_prefix(setting)
    expected_vectors = reference.encode([f"{expected}study kernels"], normalize_embeddings=True)
    for embed in load_original_and_saved(model.get_embedder_directory(), model.prefix):
        assert embed(["study kernels"]) == pytest.approx(expected_vectors, abs=1e-4)
    assert (model.embedder_identity != model.revision) == changes_identity

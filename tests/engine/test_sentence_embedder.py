"""The embedder's output. test_embedder_inputs.py covers its prompt, casing and length limit."""

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from transformers import BertTokenizer

from kpray.engine.sentence_embedder import SentenceEmbedder
from tests.engine.conftest import create_pretrained


@pytest.mark.parametrize("model_type", ["bert", "mpnet"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.02)])
def test_embeddings_equal_those_of_sentence_transformers(model_type, precision, tolerance, create_hardware, tmp_path):
    tokens = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]
    BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(tmp_path)
    create_pretrained(model_type).model.save_pretrained(tmp_path)
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(tokens[5:], length)) for length in rng.integers(1, 90, 50)]
    expected = SentenceTransformer(str(tmp_path), device="cpu").encode(texts, normalize_embeddings=True)
    assert SentenceEmbedder(str(tmp_path), create_hardware(precision))(texts) == pytest.approx(expected, abs=tolerance)

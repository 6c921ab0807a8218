"""Randomly initialized encoders of real shapes, and random documents of realistic lengths. Nothing is downloaded."""

import numpy as np
from transformers import BertConfig, ModernBertConfig, RobertaConfig

from kpray.engine.tokenization import Window

ROBERTA = {"vocab_size": 50265, "max_position_embeddings": 514, "type_vocab_size": 1}
SHAPES = {
    "tiny": BertConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32),
    "minilm": BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536),
    "modernbert-base": ModernBertConfig(),
    "roberta-base": RobertaConfig(**ROBERTA),
    "roberta-large": RobertaConfig(
        hidden_size=1024, num_hidden_layers=24, num_attention_heads=16, intermediate_size=4096, **ROBERTA
    ),
}


def sample_lengths(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return token counts that follow those of forum questions, truncated at 256."""
    return np.clip(rng.lognormal(np.log(110), 0.6, count), 16, 256).astype(int)


def make_documents(count: int, seed: int = 0) -> list[tuple[Window, np.ndarray]]:
    """Return windows and their word labels. Token IDs follow Zipf's law."""
    rng = np.random.default_rng(seed)
    documents = []
    for length in sample_lengths(count, rng):
        ids = 4 + rng.zipf(1.1, length) % 30_000
        labels = rng.choice(3, length - 2, p=[0.94, 0.04, 0.02])
        documents.append((Window(ids, np.arange(1, length - 1), slice(0, length - 2)), labels))
    return documents

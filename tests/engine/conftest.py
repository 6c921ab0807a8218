"""Randomly initialized models and inputs. These tests need no network and no Ray, and use a GPU if there is one."""

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel

from kpray.engine.hardware import Hardware
from kpray.engine.pretrained import Pretrained
from kpray.engine.tagger import Example
from kpray.engine.tokenization import Window
from kpray.engine.trainer import Trainer

MODEL_SIZES = {"vocab_size": 200, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
DROPOUT_KEYS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout")
SEQUENCE_LENGTHS = [5, 40, 16, 33, 17, 3, 70, 33]
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NEEDS_GPU])])
def device(request):
    return request.param


@pytest.fixture
def create_hardware(device):
    return lambda precision="fp32": Hardware(device, precision, 8 << 30)


def create_pretrained(model_type="bert", dropout=0.0):
    """Return a small random encoder without a tokenizer."""
    config = AutoConfig.for_model(model_type, **MODEL_SIZES, pad_token_id=1, initializer_range=0.08)
    for name, value in {"intermediate_size": 96, "hidden_dim": 96, **dict.fromkeys(DROPOUT_KEYS, dropout)}.items():
        if hasattr(config, name):
            setattr(config, name, value)
    if model_type == "deberta-v2":
        config.update({"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_biased_input": False})
    if model_type == "modernbert":
        config.local_attention = 16
    torch.manual_seed(0)
    return Pretrained(AutoModel.from_config(config).eval(), None)


def create_examples(lengths=SEQUENCE_LENGTHS, seed=0, vocab_size=200):
    """Return a random window of each length, and their examples, in which labels 1 and 2 have a weight of 5."""
    rng = np.random.default_rng(seed)
    windows = [
        Window(rng.integers(2, vocab_size, size), np.arange(1, size - 1), slice(0, size - 2)) for size in lengths
    ]
    label_weights = np.array([1, 5, 5])
    return windows, [
        Example.from_window(window, window.ids[window.first_token_indices] % 3, label_weights) for window in windows
    ]


def create_trainer(tagger, config, step_count, *callbacks):
    return Trainer(tagger.weights, tagger.backward, config, tagger.rng, step_count, callbacks)


def train_tagger(tagger, batches, config, *callbacks):
    return create_trainer(tagger, config, len(batches), *callbacks).fit(batches)


def compute_logits(tagger, windows):
    return np.concatenate(tagger.compute_logits([[window] for window in windows]))


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)

"""Training a token classifier on labelled texts, as transformers' pipeline tokenizes and decodes them.

Unlike kpray's own taggers, it reads the unsplit text and labels every token, so it needs no word boundaries.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from kpray.corpora.document import Document, Span
from kpray.engine.callbacks import TrainerCallback
from kpray.engine.hardware import Hardware
from kpray.engine.pretrained import Pretrained
from kpray.engine.tagger import Example, Tagger
from kpray.engine.tokenization import Window
from kpray.engine.trainer import Trainer
from kpray.methods import finetune
from kpray.methods.base import CALIBRATION_DOCUMENT_COUNT
from kpray.methods.common.decoding import TagSet, compute_margins
from kpray.methods.common.training import make_batches

MAX_LENGTH = 512  # Tokens in a window.
BATCH_SIZE = 4  # Windows.
SPAN_WEIGHT = 3  # The loss weight of a token inside a span.
MAX_EPOCHS, MIN_STEPS = 10, 60


class InitialState(NamedTuple):
    """An encoder, the settings to fine-tune it with, and the state of its head, or None for a random one."""

    encoder: Pretrained
    options: finetune.Options = finetune.Options.from_config({})
    head: dict[str, torch.Tensor] | None = None


def convert_to_character_spans(document: Document, spans: Sequence[Span]) -> list[Span]:
    """Return the word `spans` as offsets in `document.text`. A word that the text spells differently is skipped."""
    offsets, end = [], 0
    for word in document.words:
        start = document.text.find(word, end, end + len(word) + MAX_LENGTH)
        start, end = (start, start + len(word)) if start >= 0 else (end, end)
        offsets.append((start, end))
    return [Span(offsets[start][0], offsets[end - 1][1], span_type) for start, end, span_type in spans]


def build_examples(document: Document, tokenizer: Any, tag_set: TagSet, max_length: int) -> list[Example]:
    """Return the windows of `document`. A span's first token is labelled B, and each of its other tokens I."""
    spans = convert_to_character_spans(document, document.spans)
    span_indices = np.full(
        len(document.text) + 1, -1
    )  # By the offset after a character, since tokens may start with a space.
    for index, (start, end, _) in enumerate(spans):
        span_indices[start + 1 : end + 1] = index
    begin_labels = np.array([*(tag_set.names.index(f"B-{span.type}") for span in spans), 0])
    options = {"return_overflowing_tokens": True, "return_offsets_mapping": True, "return_special_tokens_mask": True}
    windows, examples = tokenizer(document.text, truncation=True, max_length=max_length, **options), []
    for ids, offsets, is_special in zip(
        *map(windows.get, ("input_ids", "offset_mapping", "special_tokens_mask")), strict=True
    ):
        indices = span_indices[[end for _, end in offsets]]
        labels = begin_labels[indices] + ((indices >= 0) & (np.diff(indices, prepend=-1) == 0))
        weights = np.where(is_special, 0, np.where(labels, SPAN_WEIGHT, 1)).astype(np.float32)
        examples.append(Example(np.array(ids), labels, weights))
    return examples


def train_student(
    start: InitialState,
    documents: Sequence[Document],
    tag_set: TagSet,
    token_budget: int,
    hardware: Hardware,
    callbacks: Sequence[TrainerCallback],
) -> tuple[Tagger, float]:
    """Train a tagger on the spans of `documents`.

    Args:
        start: The initial weights, and the optimizer's settings.
        documents: The training documents.
        tag_set: The BIO labels.
        token_budget: The approximate number of tokens to train on, over all epochs.
        hardware: The device and precision to train with.
        callbacks: Observers of the training.

    Returns:
        The tagger, and the addition to O's logit with which it tags as many tokens as the spans of `documents` cover.
    """
    encoder, options, head = start
    tokenizer, max_length = encoder.tokenizer.backend, min(MAX_LENGTH, encoder.max_length)
    examples = [
        example for document in documents for example in build_examples(document, tokenizer, tag_set, max_length)
    ]
    epochs = min(token_budget / sum(map(len, examples)), MAX_EPOCHS)
    step_count = max(math.ceil(epochs * len(examples) / BATCH_SIZE), MIN_STEPS)
    ids = np.concatenate([example.ids for example in examples])
    tagger = Tagger(encoder, len(tag_set.names), options.model_seed, hardware, trained_ids=ids)
    if head:
        tagger.head.load_state_dict(head)
    batches = make_batches(examples, BATCH_SIZE, step_count, np.random.default_rng(options.model_seed))
    config = options.build_optimizer_config(encoder.hidden_size)
    Trainer(tagger.weights, tagger.backward, config, tagger.rng, step_count, callbacks).fit(batches)
    tagger.release_training_state()
    return tagger, _compute_threshold(tagger, examples[-CALIBRATION_DOCUMENT_COUNT:])


def _compute_threshold(tagger: Tagger, examples: Sequence[Example]) -> float:
    windows = [Window(example.ids, np.flatnonzero(example.weights), slice(0)) for example in examples]
    labels = np.concatenate([example.labels[example.weights > 0] for example in examples])
    return float(np.quantile(compute_margins(tagger.compute_logits([windows])[0]), np.mean(labels == 0)))

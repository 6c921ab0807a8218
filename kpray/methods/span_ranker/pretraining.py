"""Pretraining of the network on labelled corpora. `python -m benchmarks.pretrain` rebuilds the shipped weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from kpray.corpora.document import Document
from kpray.engine.optimizer import OptimizerConfig
from kpray.engine.random_state import RandomState
from kpray.methods.span_ranker.encoding import WordEncoder
from kpray.methods.span_ranker.inputs import (
    EncodedDocument,
    NetworkInput,
    PoolProfile,
    compute_labels,
    encode_documents,
    sum_spans,
)
from kpray.methods.span_ranker.network import PhraseNetwork
from kpray.methods.spans.network import CpuTrainer
from kpray.phrases.ngrams import NgramStatistics, PhraseTable
from kpray.phrases.segmentation import SegmentedText

SMALL_POOL_SIZES = (0, 20, 200)  # Each document is also seen with one of these, since users' pools can be small.
SMALL_POOL_PROBABILITY = 0.25
WITHOUT_VECTORS_PROBABILITY = 0.25
EASY_NEGATIVE_PROBABILITY = 0.15  # The fraction of the long phrases without a gold word that are trained on.
EPOCHS = 4
BATCH_SIZE = 6
OPTIMIZER = OptimizerConfig(3e-3, warmup=0.05, weight_decay=0.1)


class Example(NamedTuple):
    """A document's input, with a label and a loss weight per phrase."""

    inputs: NetworkInput
    labels: torch.Tensor
    weights: torch.Tensor


type CorpusExamples = list[tuple[Example, Example]]


def build_examples(documents: Sequence[Document], pool: Sequence[Document], encoder: WordEncoder) -> CorpusExamples:
    """Return two examples for each of the labelled `documents`: with all of the unlabelled `pool`, and with a part."""
    rng, profile = np.random.default_rng(0), PoolProfile.from_documents(pool, encoder)
    examples = []
    for index, size in enumerate(SMALL_POOL_SIZES):
        small_profile = profile._replace(statistics=NgramStatistics.from_texts(map(SegmentedText, pool[::-1][:size])))
        part = documents[index :: len(SMALL_POOL_SIZES)]
        rows = zip(
            part, *(encode_documents(part, encoder, variant) for variant in (profile, small_profile)), strict=True
        )
        for document, encoded, with_small_pool in rows:
            with_small_pool.vectors = encoded.vectors  # They are equal, so this halves the memory.
            examples.append((_build_example(document, encoded, rng), _build_example(document, with_small_pool, rng)))
    return examples


def _build_example(document: Document, encoded: EncodedDocument, rng: np.random.Generator) -> Example:
    table, is_gold_word = encoded.candidates, np.zeros(len(document.words))
    for start, end, _ in document.spans:
        is_gold_word[start:end] = 1
    lengths = table.average_spans(table.ends - table.starts)
    gold_fractions = table.average_spans(sum_spans(is_gold_word, table.starts, table.ends)) / lengths
    is_hard = (gold_fractions >= 0.5) | (table.span_counts > 1) | (lengths <= 2)
    is_selected = is_hard | (rng.random(len(is_hard)) < EASY_NEGATIVE_PROBABILITY)
    spans = is_selected[table.phrase_indices]
    table = PhraseTable.from_spans(encoded.text, table.starts[spans], table.ends[spans])
    labels = compute_labels(document, encoded.text, table.keys)
    weights = np.where(is_hard[is_selected], 1, 1 / EASY_NEGATIVE_PROBABILITY)
    return Example(encoded.build_input(table), torch.tensor(labels).float(), torch.tensor(weights).float())


def pretrain_network(corpora: Sequence[CorpusExamples], seed: int = 0) -> PhraseNetwork:
    """Train a network with a head for each of `corpora`, after the head that they share."""
    rng, random_state = np.random.default_rng(seed), RandomState(seed)
    inputs = [example.inputs for corpus in corpora for pair in corpus[:60] for example in pair]
    sizes = inputs[0].vectors.shape[1], inputs[0].word_features.shape[1], inputs[0].phrase_features.shape[1]
    with random_state.activate():
        network = PhraseNetwork(*sizes, head_count=1 + len(corpora))
    word_features = np.concatenate([item.word_features for item in inputs])
    phrase_features = np.concatenate([item.phrase_features for item in inputs])
    network.word_standardizer.set_moments(torch.from_numpy(word_features))
    network.phrase_standardizer.set_moments(torch.from_numpy(phrase_features))
    # A feature that is constant in these corpora must have no effect in others.
    network.word_feature_layer.weight.data *= torch.from_numpy(np.ptp(word_features, axis=0) > 0)
    network.phrase_feature_layer.weight.data *= torch.from_numpy(np.ptp(phrase_features, axis=0) > 0)
    torch.nn.init.zeros_(network.heads.weight)
    torch.nn.init.constant_(network.heads.bias, -5)
    # With these weights, a corpus with many phrases per document does not dominate the loss.
    corpus_weights = [np.mean([pair[0].labels.sum().item() for pair in corpus]) ** -0.5 for corpus in corpora]

    def compute_example_loss(corpus_index: int, pair: tuple[Example, Example]) -> torch.Tensor:
        example = pair[int(rng.random() < SMALL_POOL_PROBABILITY)]
        logits = network(example.inputs, uses_vectors=rng.random() >= WITHOUT_VECTORS_PROBABILITY)
        logits = logits[:, [0, 1 + corpus_index]]
        labels, weights = example.labels[:, None].expand_as(logits), example.weights[:, None]
        return corpus_weights[corpus_index] * binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")

    items = [(index, pair) for index, corpus in enumerate(corpora) for pair in corpus]
    order = np.concatenate([rng.permutation(len(items)) for _ in range(EPOCHS)])
    batches = np.array_split(order, len(order) // BATCH_SIZE)

    def compute_loss(batch: np.ndarray) -> torch.Tensor:
        return torch.stack([compute_example_loss(*items[index]) for index in batch]).mean()

    CpuTrainer(random_state, (), OPTIMIZER).fit(network, batches, compute_loss)
    return network

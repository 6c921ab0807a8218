"""The pretrained network, which gives each phrase of a document a logit per pretraining corpus."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from kpray.engine.layers import apply_dropout
from kpray.methods.span_ranker.inputs import NetworkInput

PROJECTION_SIZE = 96
WORD_FEATURE_SIZE = 32
HIDDEN_SIZE = 64
VECTOR_DROPOUT, HIDDEN_DROPOUT = 0.3, 0.1


class Standardizer(nn.Module):
    """Standardizes features with the moments of the pretraining data."""

    mean: Tensor
    std: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("std", torch.ones(size))

    def set_moments(self, features: Tensor) -> None:
        self.mean, self.std = features.mean(0), features.std(0).clamp(min=0.2)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.std


class PhraseNetwork(nn.Module):
    """A span's vector sums those of its first and last words, its neighbors, its mean word and its phrase's features.

    A phrase's vector is the mean over its spans. The network is also trained without word vectors, and then works
    with any encoder.
    """

    def __init__(self, vector_size: int, word_feature_count: int, phrase_feature_count: int, head_count: int) -> None:
        super().__init__()
        self.word_standardizer = Standardizer(word_feature_count)
        self.phrase_standardizer = Standardizer(phrase_feature_count)
        self.vector_projection = nn.Linear(vector_size, PROJECTION_SIZE)
        self.word_feature_layer = nn.Linear(word_feature_count, WORD_FEATURE_SIZE)
        self.role_layer = nn.Linear(PROJECTION_SIZE + WORD_FEATURE_SIZE, 5 * HIDDEN_SIZE)
        self.phrase_feature_layer = nn.Linear(phrase_feature_count, 2 * HIDDEN_SIZE)
        self.phrase_layer = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        self.heads = nn.Linear(2 * HIDDEN_SIZE + phrase_feature_count, head_count)

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> Self:
        """Return the network whose `state_dict` is `state`, in fp32 and in evaluation mode."""
        layers = "vector_projection", "word_feature_layer", "phrase_feature_layer"
        vector_size, word_feature_count, phrase_feature_count = (state[f"{name}.weight"].shape[1] for name in layers)
        with torch.device("meta"):
            network = cls(vector_size, word_feature_count, phrase_feature_count, len(state["heads.bias"]))
        network.load_state_dict({name: tensor.float() for name, tensor in state.items()}, assign=True)
        return network.eval()

    def forward(self, inputs: NetworkInput, uses_vectors: bool = True) -> Tensor:
        """Return logits of shape (phrase, head). If `uses_vectors` is false, `inputs.vectors` can have any size."""
        starts, ends, phrase_indices, _, _, span_counts = map(torch.from_numpy, inputs.table)
        word_features = gelu(self.word_feature_layer(self.word_standardizer(torch.from_numpy(inputs.word_features))))
        if uses_vectors:
            vectors = torch.from_numpy(inputs.vectors)
            projected = self.vector_projection(apply_dropout(vectors, VECTOR_DROPOUT * self.training))
        else:
            projected = torch.zeros(len(word_features), PROJECTION_SIZE)
        roles = self.role_layer(torch.cat([projected, word_features], 1)).unflatten(1, (5, HIDDEN_SIZE))
        first, last, before, after, inside = roles.unbind(1)
        # Row i of each is for the boundary before word i.
        start_states = _pad_rows(first, 0, 1) + _pad_rows(before, 1, 0)
        end_states = _pad_rows(last, 1, 0) + _pad_rows(after, 0, 1)
        totals = _pad_rows(inside.cumsum(0), 1, 0)
        means = (totals.index_select(0, ends) - totals.index_select(0, starts)) / (ends - starts)[:, None]
        features = self.phrase_standardizer(torch.from_numpy(inputs.phrase_features))
        span_terms, phrase_terms = self.phrase_feature_layer(features).chunk(2, 1)
        spans = start_states.index_select(0, starts) + end_states.index_select(0, ends) + means
        spans = gelu(spans + span_terms.index_select(0, phrase_indices))
        pooled = torch.zeros(len(features), HIDDEN_SIZE).index_add(0, phrase_indices, spans) / span_counts[:, None]
        hidden = torch.cat([pooled, gelu(self.phrase_layer(pooled) + phrase_terms)], 1)
        return self.heads(torch.cat([apply_dropout(hidden, HIDDEN_DROPOUT * self.training), features], 1))


def _pad_rows(rows: Tensor, before: int, after: int) -> Tensor:
    return nn.functional.pad(rows, (0, 0, before, after))

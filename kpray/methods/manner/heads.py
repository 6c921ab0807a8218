"""MANNER's heads, their memory of training types with retrieval by optimal transport, and the loss."""

import math
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor, nn

from kpray.engine.network import create_linear_head
from kpray.methods.common.decoding import BIOES_TAGS

SLOT_CAPACITY = 15
MIN_SLOT_SIZE = 5  # Retrieval skips a slot with fewer vectors.
MIN_SUPPORT_SIZE = 10  # A smaller support is padded with noisy copies.
ENTROPY_WEIGHT = 0.1
MAX_SINKHORN_ITERATIONS, SINKHORN_TOLERANCE = 1000, 1e-9

PROTOTYPE_SIZE = 128
PROTOTYPE_SAMPLE_COUNT, PROTOTYPE_STD = 5, math.exp(-10)
KL_WEIGHT = 1e-3


class TypeMemory:
    """Holds a slot of the most recent word vectors for each type label."""

    def __init__(self) -> None:
        self.slots: dict[int, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=SLOT_CAPACITY))

    def add_vectors(self, vectors: Tensor, labels: Tensor) -> None:
        """Append each of `vectors` to the slot of its label. Label 0 is O, which has no slot."""
        is_typed = labels > 0
        for vector, label in zip(vectors.detach()[is_typed].cpu().numpy(), labels[is_typed].tolist(), strict=True):
            self.slots[label].append(vector)

    def retrieve_vectors(self, support: Tensor) -> Tensor:
        """Return the slot with the lowest transport cost to `support`, mapped onto it, or one zero vector.

        Each vector of the slot is replaced by the mean of the support vectors that it is transported to.
        """
        slots = [np.stack(slot) for slot in self.slots.values() if len(slot) >= MIN_SLOT_SIZE]
        if not slots:
            return torch.zeros_like(support[:1])
        support = pad_support(support)
        targets = support.detach().cpu().numpy()
        _, coupling = min((solve_transport(slot, targets) for slot in slots), key=lambda plan: plan[0])
        return support.new_tensor(coupling / coupling.sum(1, keepdims=True)) @ support


def pad_support(support: Tensor) -> Tensor:
    """Extend `support` to `MIN_SUPPORT_SIZE` rows with copies that have standard normal noise added."""
    copies = support[torch.arange(max(MIN_SUPPORT_SIZE - len(support), 0)) % len(support)]
    return torch.cat([support, copies + torch.randn_like(copies)])


def solve_transport(sources: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the cost and the coupling of the regularized optimal transport, under normalized squared distances."""
    costs = cdist(sources, targets, "sqeuclidean")
    costs /= costs.max() or 1
    coupling = run_sinkhorn(costs, ENTROPY_WEIGHT)
    return float((coupling * costs).sum()), coupling


def run_sinkhorn(costs: np.ndarray, entropy_weight: float) -> np.ndarray:
    """Return the coupling with uniform marginals that minimizes its cost minus `entropy_weight` × its entropy."""
    kernel, (row_count, column_count) = np.exp(-costs / entropy_weight), costs.shape
    row_scales = np.ones(row_count)
    for _ in range(MAX_SINKHORN_ITERATIONS):
        column_scales = 1 / (column_count * (row_scales @ kernel))
        previous_scales, row_scales = row_scales, 1 / (row_count * (kernel @ column_scales))
        if not np.abs(previous_scales / row_scales - 1).max() > SINKHORN_TOLERANCE:
            break
    return row_scales[:, None] * kernel * column_scales


class WordLabels(NamedTuple):
    """The labels of an episode's words.

    Attributes:
        positions: The index of each word's BIOES tag.
        types: The type label of each word, with 0 for O.
        in_support: Whether each word belongs to the support rather than the query.
    """

    positions: Tensor
    types: Tensor
    in_support: Tensor


class MannerHeads(nn.Module):
    """A BIOES classifier, a projection into the prototype space, and the network that infers prototypes."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.position_head = create_linear_head(hidden_size, len(BIOES_TAGS))
        self.projection = nn.Linear(hidden_size, PROTOTYPE_SIZE)
        layers = nn.Linear(2 * PROTOTYPE_SIZE, PROTOTYPE_SIZE), nn.ReLU(), nn.Dropout(0.1)
        self.prototype_network = nn.Sequential(*layers, nn.Linear(PROTOTYPE_SIZE, PROTOTYPE_SIZE))
        self.memory = TypeMemory()

    def compute_prototypes(self, vectors: Tensor, labels: WordLabels) -> tuple[Tensor, Tensor, Tensor]:
        """Return the support's type labels, and their prior and posterior prototypes, from projected word `vectors`.

        The prior combines the support with the memory, and the posterior combines it with the query. For a type
        without query words, the posterior equals the prior.
        """
        types = labels.types[labels.in_support & (labels.types > 0)].unique()
        priors, posteriors = (vectors.new_zeros(len(types), PROTOTYPE_SIZE) for _ in range(2))
        for index, type_label in enumerate(types):
            has_type = labels.types == type_label
            support, query = vectors[has_type & labels.in_support], vectors[has_type & ~labels.in_support]
            priors[index] = prior = self._infer_prototype(support, self.memory.retrieve_vectors(support))
            posteriors[index] = self._infer_prototype(support, query) if len(query) else prior
        return types, priors, posteriors

    def compute_loss(self, states: Tensor, labels: WordLabels, keyphrase_weight: float, update_memory: bool) -> Tensor:
        """Return the joint loss plus the weighted KL divergence, given the encoder's `states` for an episode."""
        vectors = self.projection(states)
        types, priors, posteriors = self.compute_prototypes(vectors, labels)
        if update_memory:
            self.memory.add_vectors(vectors, labels.types)
        noise = torch.randn(PROTOTYPE_SAMPLE_COUNT, *posteriors.shape, device=states.device)
        type_logits = (vectors @ (posteriors + PROTOTYPE_STD * noise).mT).mean(0)
        divergence = (posteriors - priors).square().sum() / 2 / max(len(types), 1)
        is_type = labels.types[:, None] == types
        loss = compute_joint_loss(self.position_head(states), labels.positions, type_logits, is_type, keyphrase_weight)
        return loss + KL_WEIGHT * divergence

    def _infer_prototype(self, support: Tensor, context: Tensor) -> Tensor:
        support_mean = support.mean(0)
        return (self.prototype_network(torch.cat([support_mean, context.mean(0)])) + support_mean) / 2


def compute_joint_loss(
    position_logits: Tensor, positions: Tensor, type_logits: Tensor, is_type: Tensor, keyphrase_weight: float
) -> Tensor:
    """Return the sum of the position loss, the joint loss and the type loss.

    These are the weighted means over all words of -log p(position) and of -log p(position) p(type), and the mean
    over typed words of -log p(type). A word inside a span has the weight `keyphrase_weight`.

    `is_type` has the shape (word, type), and is true at each word's type. Its row is all false for O, and for a query
    word whose type the support lacks.
    """
    position_losses = nn.functional.cross_entropy(position_logits, positions, reduction="none")
    type_losses = -(type_logits.log_softmax(1) * is_type).sum(1)
    weights = torch.where(positions > 0, keyphrase_weight, 1.0)
    weights = weights / weights.sum()
    weighted_loss = weights @ position_losses + weights @ (position_losses + type_losses)
    return weighted_loss + type_losses.sum() / is_type.sum().clamp(min=1)

"""CONTaiNER's Gaussian embeddings and contrastive loss, trained on the source and then on each episode's support."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from kpray.corpora.document import Document, Episode
from kpray.engine.callbacks import StopOnRisingLoss
from kpray.engine.hardware import Hardware
from kpray.engine.network import Network
from kpray.engine.trainer import Trainer, make_backward
from kpray.methods.base import Training
from kpray.methods.container import Decoding
from kpray.methods.episodic.decoding import AbstractTransitions, QueryArrays
from kpray.methods.episodic.learner import EpisodicLearner, VectorCache, compute_neighbor_logits, compute_query_logits
from kpray.methods.episodic.sentences import encode_word_labels, list_sentences


class GaussianHead(nn.Module):
    """Maps each word vector to the mean and the diagonal variance of a Gaussian."""

    def __init__(self, hidden_size: int, gaussian_size: int) -> None:
        super().__init__()
        self.mean, self.variance = nn.Linear(hidden_size, gaussian_size), nn.Linear(hidden_size, gaussian_size)

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        vectors = vectors.relu()
        return self.mean(vectors), nn.functional.elu(self.variance(vectors)) + 1 + 1e-14


def compute_symmetric_kl(mean: Tensor, variance: Tensor) -> Tensor:
    """Return the mean of KL(p‖q) and KL(q‖p) for each pair of words.

    The formula is expanded into matrix products, so no tensor of shape (word, word, gaussian_size) is needed.
    """
    mean, variance = mean.double(), variance.double()  # The expanded terms nearly cancel.
    terms = (variance + mean.square()) @ variance.reciprocal().T - 2 * mean @ (mean / variance).T
    terms = terms + (mean.square() / variance).sum(1) - mean.shape[1]
    return ((terms + terms.T) / 4).float()


def compute_normalized_distances(mean: Tensor, variance: Tensor) -> Tensor:
    """Return the squared Euclidean distance between the normalized means of each pair of words."""
    unit_vectors = nn.functional.normalize(mean)
    return 2 - 2 * unit_vectors @ unit_vectors.T


DISTANCE_FUNCTIONS = {"kl": compute_symmetric_kl, "euclidean": compute_normalized_distances}


def compute_contrastive_loss(distances: Tensor, labels: Tensor) -> Tensor:
    """Return the mean of −log₂(mean of e^−d over a word's positives / sum of e^−d over all other words).

    A word's positives are the other words with its label. Words without positives are excluded from the mean.
    """
    is_other = ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    is_positive = (labels[:, None] == labels) & is_other
    is_anchor = is_positive.any(1)
    scores, is_positive, is_other = -distances[is_anchor], is_positive[is_anchor], is_other[is_anchor]
    log_numerators = scores.masked_fill(~is_positive, -torch.inf).logsumexp(1) - is_positive.sum(1).log()
    log_denominators = scores.masked_fill(~is_other, -torch.inf).logsumexp(1)
    return (log_denominators - log_numerators).sum() / max(len(scores), 1) / math.log(2)


class ContrastiveLearner(EpisodicLearner):
    """An encoder with a Gaussian head. Prediction compares the encoder's outputs and does not use the head."""

    def __init__(self, training: Training, hardware: Hardware) -> None:
        super().__init__(training, hardware, training.source)
        with self._rng.activate():
            head = GaussianHead(self._pretrained.hidden_size, self._options.gaussian_size)
        frozen, tuning = None if self._batches else "encoder", self._options.build_encoder_tuning()
        self.network = Network(self._pretrained, head, hardware, frozen=frozen, tuning=tuning)
        self.transitions = AbstractTransitions.from_sentences(training.source)
        self._source_cache: VectorCache = {}
        self._adapted_logits: dict[tuple[Episode, int, float, str], Sequence[np.ndarray]] = {}

    def fit(self) -> Self:
        """Train on the source sentences, and keep the weights that every episode's fine-tuning starts from."""
        backward = make_backward(partial(self._compute_loss, "kl"))
        self.report = self._train(self.network, backward, self._config.make_constant(), compute_dev_f1=None)
        self._source_weights = self.network.weights.create_snapshot(self.network.offload_device)
        return self

    def compute_logits(self, episodes: Sequence[Episode], decoding: Decoding) -> QueryArrays:
        """Return the logits of each query's words. An episode is fine-tuned once for all values of `decoding.tau`."""
        if not (self._batches and decoding.support_steps):
            return self._compute_logits(episodes, self._source_cache)
        settings = decoding.support_steps, decoding.support_learning_rate, decoding.support_loss
        for episode in episodes:
            if (episode, *settings) not in self._adapted_logits:
                self._adapted_logits[episode, *settings] = self._compute_adapted_logits(episode, decoding)
        return [self._adapted_logits[episode, *settings] for episode in episodes]

    def _compute_adapted_logits(self, episode: Episode, decoding: Decoding) -> Sequence[np.ndarray]:
        config = self._config.make_constant(decoding.support_learning_rate)
        backward = make_backward(partial(self._compute_loss, decoding.support_loss))
        weights, batches = self.network.weights, [episode.support] * decoding.support_steps
        try:
            Trainer(weights, backward, config, self._create_rng(), len(batches), [StopOnRisingLoss()]).fit(batches)
            return self._compute_logits([episode], {})[0]
        finally:
            weights.restore_snapshot(self._source_weights)

    def _compute_logits(self, episodes: Sequence[Episode], cache: VectorCache) -> QueryArrays:
        self._encoder.update_cache(self.network, list_sentences(episodes), cache)
        return compute_query_logits(_compute_normalized_logits, episodes, cache, self._device)

    def _compute_loss(self, distance: str, sentences: Sequence[Document]) -> Tensor:
        network = self.network.train()
        types = sorted({span.type for sentence in sentences for span in sentence.spans})
        distances = DISTANCE_FUNCTIONS[distance](*network.head(self._encoder.encode(network, sentences)))
        return compute_contrastive_loss(distances, network.to_tensor(encode_word_labels(sentences, types)))


def _compute_normalized_logits(support: Tensor, labels: Tensor, query: Tensor, class_count: int) -> Tensor:
    normalize = partial(nn.functional.normalize, dim=2)
    return compute_neighbor_logits(normalize(support), labels, normalize(query), class_count)

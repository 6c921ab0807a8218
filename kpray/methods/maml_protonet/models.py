"""First-order MAML, and the two models that it trains: a BIOES span detector and a prototypical span typer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from kpray.corpora.document import Document, Episode, Span
from kpray.engine.master_weights import allocate_zeros_like
from kpray.engine.network import Network, check_finite
from kpray.engine.optimizer import OptimizerConfig
from kpray.engine.random_state import RandomState
from kpray.engine.trainer import Trainer, make_backward
from kpray.methods.common.decoding import decode_bioes, encode_bioes
from kpray.methods.episodic.sentences import SentenceEncoder, get_lengths, list_sentences

SUPPORT_MAX_LOSS_WEIGHT, QUERY_MAX_LOSS_WEIGHT = 5, 2

LOGIT_SCALE = 10

type SentenceSpans = Sequence[Sequence[Span]]


@dataclass(eq=False)
class MetaLearner(ABC):
    """A network that is trained so that a few steps on an episode's support reduce its loss on the queries."""

    network: Network
    encoder: SentenceEncoder
    config: OptimizerConfig

    @abstractmethod
    def compute_support_loss(self, episode: Episode) -> Tensor:
        """Return the loss of the inner loop."""

    @abstractmethod
    def compute_query_loss(self, episode: Episode) -> Tensor:
        """Return the loss of the outer loop."""

    def make_outer_backward(self, step_count: int, inner_step_count: int, rng: RandomState) -> Callable:
        """Return the `backward` function of the outer `Trainer`, whose batches are pairs of step index and episodes.

        A step's gradient is the sum of its episodes' query gradients, each at the weights adapted to the support,
        and its loss is their mean. The inner loop uses the outer loop's learning rate for the step.
        """
        weights, backward_query = self.network.weights, make_backward(self.compute_query_loss)

        def backward(batch: tuple[int, Sequence[Episode]], loss_scale: float) -> Tensor:
            (step, episodes), snapshot = batch, self.create_snapshot()
            learning_rate = self.config.get_learning_rate(step, step_count)
            gradient_sums, losses = [allocate_zeros_like(group.gradient) for group in weights.groups], []
            for episode in episodes:
                with self.adapt_to_support(episode, inner_step_count, learning_rate, snapshot, rng):
                    weights.zero_gradients()
                    losses.append(backward_query(episode, loss_scale))
                for gradient_sum, group in zip(gradient_sums, weights.groups, strict=True):
                    gradient_sum += group.gradient
            for gradient_sum, group in zip(gradient_sums, weights.groups, strict=True):
                group.gradient.copy_(gradient_sum)
            return torch.stack(losses).mean()

        return backward

    def create_snapshot(self) -> list[Tensor]:
        """Return a copy of the current weights, for `adapt_to_support`."""
        return self.network.weights.create_snapshot(self.network.offload_device)

    @contextmanager
    def adapt_to_support(
        self, episode: Episode, step_count: int, learning_rate: float, snapshot: list[Tensor], rng: RandomState
    ) -> Iterator[None]:
        """Fine-tune on the support with a new optimizer, leaving training mode on, and restore `snapshot` on exit."""
        weights, config = self.network.train().weights, self.config.make_constant(learning_rate)
        backward = make_backward(self.compute_support_loss)
        try:
            Trainer(weights, backward, config, rng, step_count).fit([episode] * step_count)
            yield
        finally:
            weights.restore_snapshot(snapshot)


def compute_detection_loss(logits: Tensor, labels: Tensor, lengths: list[int], max_loss_weight: float) -> Tensor:
    """Return the mean word loss plus `max_loss_weight` × the mean of each sentence's largest word loss."""
    losses = nn.functional.cross_entropy(logits, labels, reduction="none")
    return losses.mean() + max_loss_weight * torch.stack([sentence.max() for sentence in losses.split(lengths)]).mean()


class Detector(MetaLearner):
    """Finds the spans of a sentence. The network's head has an output per BIOES tag."""

    def compute_support_loss(self, episode: Episode) -> Tensor:
        return self._compute_loss(episode.support, SUPPORT_MAX_LOSS_WEIGHT)

    def compute_query_loss(self, episode: Episode) -> Tensor:
        return self._compute_loss(episode.query, QUERY_MAX_LOSS_WEIGHT)

    @torch.no_grad()
    def detect_spans(self, sentences: Sequence[Document]) -> list[tuple[Span, ...]]:
        """Return the untyped spans of each of `sentences`."""
        self.network.eval()
        logits = check_finite(self._compute_logits(sentences)).cpu().split(get_lengths(sentences))
        return decode_bioes([sentence_logits.numpy() for sentence_logits in logits])

    def _compute_loss(self, sentences: Sequence[Document], max_loss_weight: float) -> Tensor:
        labels = self.network.to_tensor(np.concatenate(list(map(encode_bioes, sentences))))
        return compute_detection_loss(self._compute_logits(sentences), labels, get_lengths(sentences), max_loss_weight)

    def _compute_logits(self, sentences: Sequence[Document]) -> Tensor:
        return self.network.head(self.encoder.encode(self.network, sentences))


def compute_type_logits(vectors: Tensor, support_vectors: Tensor, support_labels: Tensor, type_count: int) -> Tensor:
    """Return the scaled dot product of each span vector with each type's prototype, which receives no gradient."""
    membership = nn.functional.one_hot(support_labels, type_count).T.to(support_vectors.dtype)
    prototypes = membership @ support_vectors.detach() / membership.sum(1, keepdim=True).clamp(min=1)
    return LOGIT_SCALE * vectors @ prototypes.T / vectors.shape[1]


class Typer(MetaLearner):
    """Assigns an episode's types to given spans, with no class for O. The network's head is a layer norm."""

    def compute_support_loss(self, episode: Episode) -> Tensor:
        support_vectors = self._encode_gold_spans(episode.support)
        return self._compute_loss(episode, episode.support, support_vectors, support_vectors)

    def compute_query_loss(self, episode: Episode) -> Tensor:
        with torch.no_grad():
            support_vectors = self._encode_gold_spans(episode.support)
        return self._compute_loss(episode, episode.query, self._encode_gold_spans(episode.query), support_vectors)

    @torch.no_grad()
    def compute_logits(self, episode: Episode, candidates: SentenceSpans) -> list[np.ndarray]:
        """Return an array of shape (span, type) for each query, given its `candidates`."""
        self.network.eval()
        labels = self._encode_labels(episode, episode.support)
        spans = [*(sentence.spans for sentence in episode.support), *candidates]
        vectors = self._encode_spans(list_sentences([episode]), spans)
        logits = compute_type_logits(vectors[len(labels) :], vectors[: len(labels)], labels, len(episode.types))
        return np.split(check_finite(logits).cpu().numpy(), np.cumsum(list(map(len, candidates)))[:-1])

    def _compute_loss(
        self, episode: Episode, sentences: Sequence[Document], vectors: Tensor, support_vectors: Tensor
    ) -> Tensor:
        support_labels, labels = self._encode_labels(episode, episode.support), self._encode_labels(episode, sentences)
        logits = compute_type_logits(vectors, support_vectors, support_labels, len(episode.types))
        return nn.functional.cross_entropy(logits, labels, reduction="sum") / max(len(labels), 1)

    def _encode_labels(self, episode: Episode, sentences: Sequence[Document]) -> Tensor:
        labels = [episode.types.index(span.type) for sentence in sentences for span in sentence.spans]
        return self.network.to_tensor(np.array(labels, np.int64))

    def _encode_gold_spans(self, sentences: Sequence[Document]) -> Tensor:
        return self._encode_spans(sentences, [sentence.spans for sentence in sentences])

    def _encode_spans(self, sentences: Sequence[Document], spans: SentenceSpans) -> Tensor:
        """Return a vector per span. After the layer norm, the sum over a span's tokens equals their mean."""
        word_vectors = self.encoder.encode(self.network, sentences, sum_tokens=True)
        pairs = zip(np.cumsum([0, *get_lengths(sentences)]), spans, strict=False)
        bounds = [(offset + start, offset + end) for offset, group in pairs for start, end, _ in group]
        starts, ends = np.array(bounds, int).reshape(-1, 2, 1).swapaxes(0, 1)
        is_inside = (starts <= np.arange(len(word_vectors))) & (np.arange(len(word_vectors)) < ends)
        return self.network.head(self.network.to_tensor(is_inside).to(word_vectors.dtype) @ word_vectors)

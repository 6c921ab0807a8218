"""Metric learning on episodes: logits from distances to the support, and the training that episodic methods share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from kpray.corpora.document import Document, Episode
from kpray.engine.hardware import Hardware
from kpray.engine.network import Network
from kpray.engine.optimizer import OptimizerConfig
from kpray.engine.random_state import RandomState
from kpray.engine.trainer import Trainer
from kpray.methods.base import Training
from kpray.methods.common.training import build_training_report, create_checkpoint_callbacks, load_encoder, make_batches
from kpray.methods.episodic.decoding import AbstractTransitions, QueryArrays, decode_greedy
from kpray.methods.episodic.sentences import SentenceEncoder, Words, encode_word_labels, get_lengths, list_sentences
from kpray.metrics.episodes import compute_unseen_f1

MISSING_CLASS_LOGIT = -1e9  # A class with no word in the support gets this logit.
MAX_BATCH_WORDS = 4096

type VectorCache = dict[Words, Tensor]

# The arguments are the support vectors, their labels, the query vectors and the class count. Vectors have the shape
# (episode, word, hidden size), and padding has the class count as its label. The result is (episode, word, class).
type LogitFunction = Callable[[Tensor, Tensor, Tensor, int], Tensor]


def compute_neighbor_logits(support: Tensor, labels: Tensor, query: Tensor, class_count: int) -> Tensor:
    """Return the negative squared distance of each query word to the nearest support word of each class."""
    scores = _compute_negative_squared_distances(query, support)
    logits = scores.new_full((*query.shape[:2], class_count + 1), MISSING_CLASS_LOGIT)
    return logits.scatter_reduce(2, labels[:, None].expand_as(scores), scores, "amax")[..., :class_count]


def compute_prototype_logits(support: Tensor, labels: Tensor, query: Tensor, class_count: int) -> Tensor:
    """Return the negative squared distance of each query word to the mean support vector of each class."""
    membership = nn.functional.one_hot(labels, class_count + 1)[..., :class_count].mT.to(support.dtype)
    counts = membership.sum(2, keepdim=True)
    logits = _compute_negative_squared_distances(query, membership @ support / counts.clamp(min=1))
    return logits.masked_fill(counts.mT == 0, MISSING_CLASS_LOGIT)


def _compute_negative_squared_distances(query: Tensor, references: Tensor) -> Tensor:
    squared_norms = query.square().sum(2)[:, :, None] + references.square().sum(2)[:, None]
    return torch.baddbmm(squared_norms, query, references.mT, beta=-1, alpha=2)


def compute_episode_logits(
    logit_function: LogitFunction, episodes: Sequence[Episode], supports: list[Tensor], queries: list[Tensor]
) -> list[Tensor]:
    """Return each episode's logits with shape (query word, class), given its support and query word vectors."""
    class_counts = [1 + len(episode.types) for episode in episodes]
    labels = [torch.from_numpy(encode_word_labels(episode.support, episode.types)) for episode in episodes]
    padded_labels = pad_sequence(labels, True, max(class_counts)).to(supports[0].device)
    logits = logit_function(pad_sequence(supports, True), padded_labels, pad_sequence(queries, True), max(class_counts))
    return [rows[: len(query), :count] for rows, query, count in zip(logits, queries, class_counts, strict=True)]


def compute_query_logits(
    logit_function: LogitFunction, episodes: Sequence[Episode], cache: VectorCache, device: str
) -> list[list[np.ndarray]]:
    """Return the logits by episode and then by query. `cache` must hold the vectors of every sentence."""

    def get_vectors(sentences: Sequence[Document]) -> Tensor:
        return torch.cat([cache[sentence.words] for sentence in sentences]).to(device)

    logits = []
    for batch in batch_episodes(episodes, MAX_BATCH_WORDS):
        supports = [get_vectors(episode.support) for episode in batch]
        queries = [get_vectors(episode.query) for episode in batch]
        for episode, rows in zip(batch, compute_episode_logits(logit_function, batch, supports, queries), strict=True):
            logits.append(np.split(rows.cpu().numpy(), np.cumsum(get_lengths(episode.query))[:-1]))
    return logits


def batch_episodes(episodes: Sequence[Episode], max_words: int) -> list[list[Episode]]:
    """Group consecutive `episodes` into batches of at most `max_words` words. A larger episode forms its own batch."""
    batches: list[list[Episode]] = []
    batch_word_count = 0
    for episode in episodes:
        word_count = sum(get_lengths(list_sentences([episode])))
        if not batches or batch_word_count + word_count > max_words:
            batches.append([])
            batch_word_count = 0
        batches[-1].append(episode)
        batch_word_count += word_count
    return batches


class EpisodicLearner:
    """The base class of the methods that fine-tune an encoder on shuffled batches of `items`."""

    def __init__(self, training: Training, hardware: Hardware, items: Sequence[Episode | Document]) -> None:
        options = self._options = training.options
        self._training, self._device, self._pretrained = training, hardware.device, load_encoder(training, hardware)
        self._config = options.build_optimizer_config(self._pretrained.hidden_size)
        self._encoder = SentenceEncoder(self._pretrained.create_splitter(options.max_length))
        batch_rng, self._rng = np.random.default_rng(options.model_seed), self._create_rng()
        self._batches: list = make_batches(items, options.batch_size, options.count_steps(len(items)), batch_rng)

    def _create_rng(self) -> RandomState:
        """Return a new random state. With one per episode, an adaptation is independent of earlier episodes."""
        return RandomState(self._options.model_seed, self._device)

    def _train(
        self, network: Network, backward: Callable, config: OptimizerConfig, compute_dev_f1: Callable[[], float] | None
    ) -> dict[str, Any]:
        """Take a step per batch, restore the best checkpoint by `compute_dev_f1`, if given, and return the report."""
        training, step_count, checkpoints = self._training, len(self._batches), []
        if compute_dev_f1:
            dev, interval = training.dev_episodes, self._options.check_every
            checkpoints = create_checkpoint_callbacks(compute_dev_f1, dev, interval, step_count, network.offload_device)
        trainer = Trainer(network.weights, backward, config, self._rng, step_count, [*checkpoints, *training.callbacks])
        return build_training_report(trainer.fit(self._batches), checkpoints)


class MetricLearner(EpisodicLearner):
    """Trains an encoder so that a word is close to the support words of its class, for ProtoBERT and NNShot."""

    def __init__(self, training: Training, hardware: Hardware, logit_function: LogitFunction) -> None:
        super().__init__(training, hardware, training.episodes)
        # Without weight decay, only the embeddings of the training tokens can change.
        options, is_sparse = self._options, self._batches and not self._options.weight_decay
        trained_ids = self._encoder.collect_token_ids(list_sentences(training.episodes)) if is_sparse else None
        self.network = Network(
            self._pretrained,
            nn.Identity(),
            hardware,
            trained_ids=trained_ids,
            frozen=None if self._batches else "encoder",
            tuning=replace(options.build_encoder_tuning(), dropout=None),  # Here, `dropout` applies to the output only.
            layers=options.layers,
            dropout=options.dropout,
        )
        self._logit_function, self.transitions = logit_function, AbstractTransitions.from_sentences(training.source)
        self._cache: VectorCache = {}

    def fit(self) -> Self:
        """Train the encoder, and keep the checkpoint with the best F1 on the dev episodes' unseen queries."""
        dev, config = self._training.dev_episodes, replace(self._config, bias_correction=self._options.bias_correction)

        def compute_dev_f1() -> float:
            return compute_unseen_f1(dev, decode_greedy(dev, self._compute_logits(dev, {})))

        self.report = self._train(self.network, self.backward, config, compute_dev_f1)
        self.network.release_training_state()
        return self

    def compute_logits(self, episodes: Sequence[Episode]) -> QueryArrays:
        """Return the logits of each query's words. Each distinct sentence is encoded once, for all evaluations."""
        return self._compute_logits(episodes, self._cache)

    def backward(self, episodes: Sequence[Episode], loss_scale: float) -> Tensor:
        """Accumulate the gradient of `loss_scale` × the mean cross-entropy of the query words, and return that loss."""
        network, temperature = self.network.train(), self._options.temperature
        word_weight = loss_scale / sum(sum(get_lengths(episode.query)) for episode in episodes)
        total_loss = torch.zeros((), device=self._device)
        # A word has about 1.5 tokens.
        for batch in batch_episodes(episodes, network.max_tokens_per_batch * 2 // 3):
            sizes = [sum(get_lengths(part)) for episode in batch for part in (episode.support, episode.query)]
            vectors = list(self._encoder.encode(network, list_sentences(batch)).split(sizes))
            batch_logits = compute_episode_logits(self._logit_function, batch, vectors[::2], vectors[1::2])
            loss = torch.zeros_like(total_loss)
            for episode, logits in zip(batch, batch_logits, strict=True):
                labels = network.to_tensor(encode_word_labels(episode.query, episode.types))
                losses = nn.functional.cross_entropy(logits / temperature, labels, reduction="none")
                loss = loss + word_weight * (losses * (logits[0] > MISSING_CLASS_LOGIT)[labels]).sum()
            loss.backward()
            total_loss += loss.detach()
        return total_loss

    def _compute_logits(self, episodes: Sequence[Episode], cache: VectorCache) -> QueryArrays:
        self._encoder.update_cache(self.network, list_sentences(episodes), cache)
        logits = compute_query_logits(self._logit_function, episodes, cache, self._device)
        return [[rows / self._options.temperature for rows in queries] for queries in logits]

"""span-match's candidate scorer, the training of all its components, and prediction with them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from kpray.corpora.document import Document, Episode
from kpray.engine.hardware import Hardware
from kpray.engine.optimizer import OptimizerConfig
from kpray.engine.random_state import RandomState
from kpray.methods.base import Training
from kpray.methods.common.training import build_training_report
from kpray.methods.episodic.sentences import Words, list_sentences
from kpray.methods.span_match import MAX_EPISODES, MAX_QUERIES, MAX_SENTENCES
from kpray.methods.span_match.features import Candidates, EncodedSupport, TypeNameRegression, fit_boundary_network
from kpray.methods.spans.decoding import ScoredSpan, build_scored_spans
from kpray.methods.spans.network import CpuTrainer, SentenceInput, compute_shape_features, get_word_vectors

LAYER_GROUPS = ((-1, 2 / 12), (4 / 12, 8 / 12), (8 / 12, 1))

# The remaining constants configure the scorer.
NEGATIVE_SAMPLING_RATE = 0.15  # This fraction of the incorrect candidates is used for training.
MEMBER_COUNT, HIDDEN_SIZE, EPOCH_COUNT, BATCH_SIZE, MIN_STEPS = 5, 32, 10, 256, 50
NOISE_STD = 0.7  # Noise on the standardized features spreads the weights over many, which generalizes to new types.
OPTIMIZER_CONFIG = OptimizerConfig(1e-2, weight_decay=0.01, max_grad_norm=math.inf)


class CandidateScorer:
    """An ensemble of small networks that map one type's features to its logit against O. All types share them."""

    def fit(self, features: Tensor, labels: Tensor, trainer: CpuTrainer) -> list[float]:
        """Train the ensemble, and return the losses of its last member. Label 0 is O."""
        self._mean, self._std = features.mean((0, 1)), features.std((0, 1), correction=0) + 1e-3
        features, feature_count = (features - self._mean) / self._std, features.shape[2]

        def compute_loss(member: nn.Module, step: int) -> Tensor:
            rows = torch.randint(len(labels), (BATCH_SIZE,))
            logits = member(features[rows] + NOISE_STD * torch.randn(BATCH_SIZE, 1, feature_count))[..., 0]
            return nn.functional.cross_entropy(nn.functional.pad(logits, (1, 0)), labels[rows])

        self._members, steps = [], range(max(EPOCH_COUNT * len(labels) // BATCH_SIZE, MIN_STEPS))
        for _ in range(MEMBER_COUNT):
            member = nn.Sequential(nn.Linear(feature_count, HIDDEN_SIZE), nn.GELU(), nn.Linear(HIDDEN_SIZE, 1))
            losses = trainer._replace(config=OPTIMIZER_CONFIG).fit(member, steps, partial(compute_loss, member))
            self._members.append(member)
        return losses

    @torch.no_grad()
    def compute_probabilities(self, features: Tensor) -> Tensor:
        """Return probabilities of shape (candidate, type), corrected for the negative sampling."""
        features = (features - self._mean) / self._std
        logits = torch.stack([member(features)[..., 0] for member in self._members]).mean(0)
        return nn.functional.pad(logits + math.log(NEGATIVE_SAMPLING_RATE), (1, 0)).softmax(1)[:, 1:]


class SpanMatcher:
    """Proposes candidate spans in a query, and scores each against each of the episode's types."""

    def __init__(self, training: Training, hardware: Hardware) -> None:
        assert training.model
        self._trainer = CpuTrainer(RandomState(training.options.model_seed), training.callbacks)
        self._rng = np.random.default_rng(training.options.model_seed)
        labelled = {document.words: document for document in training.source if document.spans}
        self._documents = _subsample_evenly(list(labelled.values()), MAX_SENTENCES)
        episodes = _subsample_evenly(list(training.episodes), MAX_EPISODES)
        self._episodes = [_subsample_queries(episode, MAX_QUERIES // len(episodes), self._rng) for episode in episodes]
        sentences = dict.fromkeys(sentence.words for sentence in (*self._documents, *list_sentences(self._episodes)))
        self._vectors = get_word_vectors(str(training.model.folder()), hardware, LAYER_GROUPS, tuple(sentences))
        self._name_regression = TypeNameRegression(self._vectors) if training.options.type_names else None
        self._scorer, self._get_candidates = CandidateScorer(), cache(self._find_candidates)

    def fit(self) -> Self:
        """Train a boundary network on each half of the sentences, then the name regression, and then the scorer."""
        halves, trainer = (self._documents[::2], self._documents[1::2] or self._documents), self._trainer
        self._training_sentences = [{document.words for document in half} for half in halves]
        with trainer.rng.activate():
            self._networks = [fit_boundary_network(half, self._build_input, trainer, self._rng) for half in halves]
            if self._name_regression:
                self._name_regression.fit(self._documents)
            self.report = build_training_report(self._scorer.fit(*self._build_examples(), trainer))
        return self

    def score_spans(self, episodes: Sequence[Episode]) -> Iterator[list[ScoredSpan]]:
        """Yield the spans above `MIN_PROBABILITY` for each query of each of `episodes`."""
        self._vectors.add_sentences(sentence.words for sentence in list_sentences(episodes))
        for episode in episodes:
            spans_by_query: dict[Words, list[ScoredSpan]] = {}
            for query, (starts, ends, _), features in self._compute_features(episode):
                probabilities, labels = self._scorer.compute_probabilities(features).max(1)
                spans_by_query[query.words] = build_scored_spans((probabilities, starts, ends, labels), episode.types)
            yield from (spans_by_query.get(query.words, []) for query in episode.query)

    def _build_examples(self) -> tuple[Tensor, Tensor]:
        """Return the scorer's training features and labels.

        Coarse labels can leave an episode with fewer types, so only episodes with the most common count are used.
        """
        ways = np.bincount([len(episode.types) for episode in self._episodes]).argmax()
        example_features, example_labels = [], []
        for episode in (episode for episode in self._episodes if len(episode.types) == ways):
            for query, candidates, features in self._compute_features(episode):
                labels = torch.zeros_like(candidates.starts)
                for start, end, type_name in query.spans:
                    labels[(candidates.starts == start) & (candidates.ends == end)] = 1 + episode.types.index(type_name)
                is_selected = (labels > 0) | (torch.rand(len(labels)) < NEGATIVE_SAMPLING_RATE)
                example_features.append(features[is_selected])
                example_labels.append(labels[is_selected])
        return torch.cat(example_features), torch.cat(example_labels)

    def _compute_features(self, episode: Episode) -> Iterator[tuple[Document, Candidates, Tensor]]:
        """Yield each non-empty query with its candidates and their features, of shape (candidate, type, feature)."""
        support = EncodedSupport(episode, self._vectors)
        for query in (query for query in episode.query if query.words):
            candidates = self._get_candidates(query.words)
            features = [support.compute_features(query.words, candidates)]
            if self._name_regression:
                features.append(self._name_regression.compute_features(query.words, candidates, episode.types))
            yield query, candidates, torch.cat(features, 2)

    def _find_candidates(self, words: Words) -> Candidates:
        """Average the networks not trained on `words`, since training labels its spans of other types as O."""
        pairs, sentence = zip(self._networks, self._training_sentences, strict=True), self._build_input(words)
        networks = [network for network, sentences in pairs if words not in sentences] or self._networks[:1]
        return Candidates.from_scores(torch.stack([network.compute_scores(sentence) for network in networks]).mean(0))

    def _build_input(self, words: Words) -> SentenceInput:
        return SentenceInput(self._vectors[words][:, 1:].sum(1), compute_shape_features(words))


def _subsample_queries(episode: Episode, max_count: int, rng: np.random.Generator) -> Episode:
    if len(episode.query) <= max_count:
        return episode
    indices = rng.permutation(len(episode.query))[:max_count]
    return replace(episode, query=tuple(episode.query[index] for index in indices))


def _subsample_evenly[Item](items: list[Item], max_count: int) -> list[Item]:
    return items[:: math.ceil(len(items) / max_count)]

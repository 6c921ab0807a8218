"""MAML-ProtoNet's detector and typer, which are trained separately and applied in sequence."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from torch import nn

from kpray.corpora.document import Episode, Span
from kpray.corpora.labels import relabel_episodes
from kpray.engine.hardware import Hardware
from kpray.engine.network import Network, create_linear_head
from kpray.methods.base import Evaluation, Prediction, Training
from kpray.methods.common.decoding import BIOES_TAGS
from kpray.methods.episodic.learner import EpisodicLearner
from kpray.methods.maml_protonet import Decoding
from kpray.methods.maml_protonet.models import Detector, MetaLearner, SentenceSpans, Typer
from kpray.metrics.episodes import compute_episode_scores, compute_unseen_f1


class DecomposedLearner(EpisodicLearner):
    """A detector and a typer, each with its own copy of the encoder."""

    def __init__(self, training: Training, hardware: Hardware) -> None:
        super().__init__(training, hardware, training.episodes)
        self._batches = list(enumerate(self._batches))
        pretrained, frozen = self._pretrained, "embeddings" if self._batches else "encoder"
        with self._rng.activate():
            heads = create_linear_head(pretrained.hidden_size, len(BIOES_TAGS)), nn.LayerNorm(pretrained.hidden_size)
        options = {"frozen": frozen, "tuning": self._options.build_encoder_tuning()}
        detector_network, typer_network = (Network(pretrained, head, hardware, **options) for head in heads)
        typer_config = replace(self._config, learning_rate=self._options.typer_learning_rate, head_factor=1)
        self.detector = Detector(detector_network, self._encoder, self._config)
        self.typer = Typer(typer_network, self._encoder, typer_config)

    def fit(self) -> Self:
        """Meta-train both models. Their checkpoints are compared on the dev episodes with the paper's adaptation."""
        dev, decoding, self.report = self._training.dev_episodes, Decoding(), {}
        untyped_dev = relabel_episodes(dev, "span", None)
        stages = [
            ("detector", self.detector, lambda: compute_unseen_f1(untyped_dev, self._detect_spans(dev, decoding))),
            ("typer", self.typer, lambda: compute_unseen_f1(dev, self._assign_types(dev, [], decoding)[0])),
        ]
        for name, model, compute_dev_f1 in stages:
            backward = model.make_outer_backward(len(self._batches), self._options.inner_steps, self._rng)
            self.report[name] = self._train(model.network, backward, model.config, compute_dev_f1)
        return self

    def predict(self, evaluation: Evaluation) -> Prediction:
        """Return the typed spans, and each stage's scores.

        The typing scores are for the gold spans, which share only the typer's forward pass with the detected spans.
        """
        episodes, decoding = evaluation.episodes, evaluation.decoding
        detected = self._detect_spans(episodes, decoding)
        typed_gold, typed_detected = self._assign_types(episodes, detected, decoding)
        stages = {
            "detection": compute_episode_scores(relabel_episodes(episodes, "span", None), detected),
            "typing": compute_episode_scores(episodes, typed_gold),
        }
        scores = {f"{stage}_{name}": stages[stage][name] for name in ("f1", "f1_unseen") for stage in stages}
        return Prediction.from_episodes(typed_detected, scores)

    def _detect_spans(self, episodes: Sequence[Episode], decoding: Decoding) -> list[SentenceSpans]:
        model = self.detector
        return self._map_adapted(model, episodes, decoding, lambda index: model.detect_spans(episodes[index].query))

    def _assign_types(
        self, episodes: Sequence[Episode], detected: Sequence[SentenceSpans], decoding: Decoding
    ) -> tuple[list[SentenceSpans], list[SentenceSpans]]:
        """Return the gold spans and the `detected` spans, which may be empty, each with its most probable type."""
        threshold = -math.inf if decoding.type_threshold is None else decoding.type_threshold

        def type_episode(index: int) -> tuple[SentenceSpans, SentenceSpans]:
            episode, typed_gold, typed_detected = episodes[index], [], []
            pairs = list(zip(episode.query, detected[index] if detected else [()] * len(episode.query), strict=True))
            logits = self.typer.compute_logits(episode, [(*query.spans, *spans) for query, spans in pairs])
            for (query, spans), rows in zip(pairs, logits, strict=True):
                typed_gold.append(_set_types(query.spans, rows[: len(query.spans)], episode.types, -math.inf))
                typed_detected.append(_set_types(spans, rows[len(query.spans) :], episode.types, threshold))
            return typed_gold, typed_detected

        results = self._map_adapted(self.typer, episodes, decoding, type_episode)
        return [result[0] for result in results], [result[1] for result in results]

    def _map_adapted[Result](
        self, model: MetaLearner, episodes: Sequence[Episode], decoding: Decoding, function: Callable[[int], Result]
    ) -> list[Result]:
        """Return `function(index)` for each episode's index, called while `model` is adapted to its support."""
        snapshot, results = model.create_snapshot(), []
        step_count, learning_rate = decoding.support_steps, decoding.support_learning_rate
        for index, episode in enumerate(episodes):
            with model.adapt_to_support(episode, step_count, learning_rate, snapshot, self._create_rng()):
                results.append(function(index))
        return results


def _set_types(spans: Iterable[Span], logits: np.ndarray, types: Sequence[str], threshold: float) -> list[Span]:
    pairs = zip(spans, logits, strict=True)
    return [span._replace(type=types[row.argmax()]) for span, row in pairs if row.max() > threshold]

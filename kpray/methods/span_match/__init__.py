"""Span matching: likely spans of a query, scored by a learnt comparison with the support and the types' names."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import model_validator

from kpray.methods.base import Evaluation, MethodSpec, Prediction, Training
from kpray.methods.spans.decoding import ProbabilityThreshold, select_spans
from kpray.settings import Seed, Settings, UsesModel

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.span_match.learner import SpanMatcher

# The training data is subsampled to these sizes.
MAX_SENTENCES, MAX_EPISODES, MAX_QUERIES = 4000, 1000, 3000
TYPE_NAMES_NOTE = "span-match reads the types' names, which the other methods do not."


class Options(UsesModel):
    """With `type_names`, the words in the names of an episode's types contribute features."""

    model_seed: Seed = 53
    type_names: bool = True

    @model_validator(mode="before")
    @classmethod
    def validate_episode_count(cls, config: Mapping[str, Any]) -> Mapping[str, Any]:
        """Reject a `train_episodes` that subsampling would override."""
        if (episode_count := config.get("train_episodes") or 0) > MAX_EPISODES:
            raise ValueError(f"train_episodes must be at most {MAX_EPISODES} for span-match, got {episode_count}")
        return config


class Decoding(Settings):
    """`least_chance` is the probability that a predicted span must exceed."""

    least_chance: ProbabilityThreshold = 0.25


def fit(training: Training, hardware: "Hardware") -> "SpanMatcher":
    """Train the boundary networks on `training.source`, and the scorer on `training.episodes`."""
    from kpray.methods.span_match.learner import SpanMatcher

    return SpanMatcher(training, hardware).fit()


def predict(fitted: "SpanMatcher", evaluation: Evaluation) -> Prediction:
    """Predict the spans of each query of `evaluation.episodes`."""
    return Prediction(select_spans(fitted.score_spans(evaluation.episodes), evaluation.decoding.least_chance))


spec = MethodSpec(
    learns_from="episodes",
    options_class=Options,
    decoding_class=Decoding,
    estimate_cost=lambda options, k, has_source: min(k, MAX_EPISODES),
    build_notes=lambda options, dev_document_count: [TYPE_NAMES_NOTE] if options.type_names else [],
)

"""The span tagger: small networks on a frozen encoder score whole spans, after training on the whole labelled pool."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from kpray.methods.base import Evaluation, MethodSpec, Prediction, Training
from kpray.methods.common.settings import prioritize_epochs
from kpray.methods.spans.decoding import ProbabilityThreshold, select_spans
from kpray.settings import Count, Seed, Settings, Size, UsesModel

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.span_tagger.learner import SpanTagger


class Options(UsesModel):
    """The training of an ensemble of `members` networks. A small pool gets more epochs, to reach `min_steps`."""

    model_seed: Seed = 53
    epochs: Count = 16
    min_steps: Size = 200
    members: Count = 3

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return super().from_config(prioritize_epochs(config))


class Decoding(Settings):
    """`least_chance` is the probability that a predicted span must exceed."""

    least_chance: ProbabilityThreshold = 0.35


def fit(training: Training, hardware: "Hardware") -> "SpanTagger":
    """Train the ensemble on `training.picks`, which is the complete labelled pool."""
    from kpray.methods.span_tagger.learner import SpanTagger

    return SpanTagger(training, hardware).fit()


def predict(fitted: "SpanTagger", evaluation: Evaluation) -> Prediction:
    """Predict the spans of `evaluation.documents`."""
    candidates = fitted.score_spans(evaluation.documents)
    probabilities = ({span: probability for probability, span in spans} for spans in candidates)
    pairs = zip(probabilities, select_spans(candidates, threshold=0), strict=True)
    span_scores = [{span: scores[span] for span in spans} for scores, spans in pairs]
    return Prediction(select_spans(candidates, evaluation.decoding.least_chance), span_scores=span_scores)


def _build_notes(options: Options, dev_document_count: int) -> list[str]:
    return [f"The span tagger is an ensemble of {options.members}, trained on the whole labelled pool."]


spec = MethodSpec(
    learns_from="pool",
    options_class=Options,
    decoding_class=Decoding,
    estimate_cost=lambda options, k, has_source: k * (1 + options.members * options.epochs / 20),
    build_notes=_build_notes,
)

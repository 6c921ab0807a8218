"""MANNER: a BIOES tagger with type prototypes and a memory, trained on episodes and then adapted to the k picks."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat

from kpray.methods.base import Evaluation, MethodSpec, Prediction, Training
from kpray.methods.common.settings import Fraction, LearningRate, StepSettings, TrainingContext
from kpray.methods.finetune.settings import Decoding, WindowSettings
from kpray.settings import Count, Size

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.common.inference import FittedTagger


class Options(WindowSettings, StepSettings):
    """The episodic training, and the adaptation to the labelled documents.

    Attributes:
        batch_size: The number of episodes in an episodic step.
        episode_size: The number of documents in an episode. Half are the support, and half are the query.
        support_size: The number of labelled documents in an adaptation step. None selects all of them.
    """

    CALIBRATED: ClassVar[dict[str, Any]] = {
        "steps": 30,
        "batch_size": 1,
        "learning_rate": "auto",
        "support_steps": 60,
        "support_size": 4,
        "keyphrase_weight": 5,
    }

    steps: Size | None = 500
    batch_size: Count = 16
    episode_size: Annotated[int, Field(ge=2)] = 4
    learning_rate: LearningRate = 1e-4
    warmup: Fraction = 0.1
    weight_decay: NonNegativeFloat = 1e-3
    keyphrase_weight: PositiveFloat = 1
    support_steps: Size = 50
    support_size: Count | None = None

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        episodic_keys = {"batch_size", "episode_size", "warmup", "schedule"} if self.steps == 0 else set()
        return super().get_unused_keys(config) | episodic_keys | (set() if self.support_steps else {"support_size"})

    def resolve_values(self, context: TrainingContext) -> dict[str, Any]:
        return super().resolve_values(context) | {
            "episode_size": min(self.episode_size, context.document_count),
            "support_size": min(self.support_size or context.document_count, context.document_count),
        }

    def count_steps(self, item_count: int) -> int:
        """Return the number of episodic steps. An epoch has as many episodes as `item_count` documents would fill."""
        return super().count_steps(math.ceil(item_count / self.episode_size))


def fit(training: Training, hardware: "Hardware") -> "FittedTagger":
    """Train on episodes of `training.source`, or of `training.picks` without a source, and adapt to the picks."""
    from kpray.methods.manner.learner import MemoryLearner

    return MemoryLearner(training, hardware).fit()


def predict(fitted: "FittedTagger", evaluation: Evaluation) -> Prediction:
    """Predict the spans of `evaluation.documents`."""
    return fitted.predict(evaluation)


def _estimate_cost(options: Options, k: int, has_source: bool) -> float:
    episodic_document_count = options.count_steps(k) * options.batch_size * min(options.episode_size, k)
    return 3 * (episodic_document_count + options.support_steps * min(options.support_size or k, k)) + k


spec = MethodSpec(
    options_class=Options,
    decoding_class=Decoding,
    estimate_cost=_estimate_cost,
    build_notes=lambda options, dev_document_count: options.build_truncation_notes(),
    count_source_documents=lambda options, k: k if options.count_steps(k) else 0,
)

"""MAML-ProtoNet: one encoder detects spans and another types them; both are meta-trained to adapt to a support."""

from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import NonNegativeFloat, PositiveFloat

from kpray.methods.base import Evaluation, Prediction, Training
from kpray.methods.common.settings import Fraction, LearningRate, RecipeSettings, StepSettings
from kpray.methods.episodic.settings import create_spec, estimate_cost
from kpray.metrics import TWO_STAGE_METRICS
from kpray.settings import Count, Size

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.maml_protonet.learner import DecomposedLearner


class Options(StepSettings):
    """The meta-training. `learning_rate` and `head_factor` apply to the detector, and `batch_size` counts episodes."""

    CALIBRATED: ClassVar[dict[str, Any]] = {"steps": 100, "batch_size": 1, "learning_rate": 5e-5, "head_factor": 20}

    steps: Size | None = 5001
    batch_size: Count = 32
    learning_rate: LearningRate = 3e-5
    typer_learning_rate: PositiveFloat = 1e-4
    inner_steps: Size = 2
    warmup: Fraction = 0.1
    weight_decay: NonNegativeFloat = 0.01
    check_every: Count = 100


class Decoding(RecipeSettings):
    """The adaptation to each support. A span is dropped unless its best type logit exceeds `type_threshold`."""

    support_steps: Size = 3
    support_learning_rate: PositiveFloat = 3e-5
    type_threshold: float | None = None


def fit(training: Training, hardware: "Hardware") -> "DecomposedLearner":
    """Meta-train the detector and the typer on `training.episodes`."""
    from kpray.methods.maml_protonet.learner import DecomposedLearner

    return DecomposedLearner(training, hardware).fit()


def predict(fitted: "DecomposedLearner", evaluation: Evaluation) -> Prediction:
    """Detect and type the query spans of `evaluation.episodes`, and score both stages."""
    return fitted.predict(evaluation)


spec = create_spec(
    options_class=Options,
    decoding_class=Decoding,
    metrics=TWO_STAGE_METRICS,
    estimate_cost=lambda options, k, has_source: estimate_cost(options, k, has_source) * (options.inner_steps + 1),
)

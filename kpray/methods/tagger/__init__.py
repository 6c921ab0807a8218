"""The supervised tagger: fine-tune an encoder on the whole labelled pool."""

from typing import TYPE_CHECKING, Any, ClassVar

from kpray.methods.base import Evaluation, MethodSpec, Prediction, Training
from kpray.methods.common.decoding import TaggingScheme
from kpray.methods.common.settings import NonNegativeFloat, StepSettings
from kpray.settings import Count, Settings, Size

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.tagger.supervised import SupervisedTagger


class Options(StepSettings):
    """The settings of the supervised tagger.

    Attributes:
        check_every: The number of steps between evaluations of the dev F1, which selects the checkpoint.
        tagging: The tagging scheme. "io" cannot separate adjacent spans of one type.
    """

    CALIBRATED: ClassVar[dict[str, Any]] = {
        "steps": None,
        "epochs": 4,
        "learning_rate": 2e-4,
        "head_factor": 20,
        "warmup": 0.1,
        "check_every": 200,
        "tagging": "bio",
    }

    steps: Size | None = 20_000
    check_every: Count = 2000
    tagging: TaggingScheme = "io"


class Decoding(Settings):
    """The settings of Viterbi decoding.

    Attributes:
        span_cost: The penalty for each span, in logits.
        outside_bias: The value that is added to each word's logit of O.
    """

    span_cost: NonNegativeFloat = 0
    outside_bias: float = 0


def fit(training: Training, hardware: "Hardware") -> "SupervisedTagger":
    from kpray.methods.tagger.supervised import train_supervised_tagger

    return train_supervised_tagger(training, hardware)


def predict(fitted: "SupervisedTagger", evaluation: Evaluation) -> Prediction:
    return fitted.predict(evaluation)


def build_notes(options: Options, dev_document_count: int) -> list[str]:
    selection = ", and dev F1 chose its checkpoint" if dev_document_count else ""
    return [f"The tagger is trained on the whole labelled pool{selection}."]


spec = MethodSpec(
    learns_from="pool",
    options_class=Options,
    decoding_class=Decoding,
    estimate_cost=lambda options, k, has_source: 3 * options.count_steps(k) * options.batch_size,
    build_notes=build_notes,
)

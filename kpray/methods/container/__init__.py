"""CONTaiNER: contrastive training of Gaussian word embeddings, fine-tuned on each support, then StructShot."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from kpray.methods.base import Evaluation, Prediction, Training
from kpray.methods.common.settings import PositiveFloat, RecipeSettings, StepSettings
from kpray.methods.episodic.decoding import decode_viterbi
from kpray.methods.episodic.settings import create_spec
from kpray.settings import Count, Size

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.container.learner import ContrastiveLearner


class Options(StepSettings):
    """The training on source sentences. `gaussian_size` is the dimension of a word's Gaussian embedding."""

    CALIBRATED: ClassVar[dict[str, Any]] = {"steps": 200}

    batch_size: Count = 8
    gaussian_size: Count = 128

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        if self.steps == 0:
            return set(type(self).model_fields) - {"recipe", "model", "steps", "max_length"}
        return super().get_unused_keys(config) | {"warmup", "schedule"}  # The learning rate is constant.


class Decoding(RecipeSettings):
    """The fine-tuning on each episode's support, which takes at most `support_steps` steps, and StructShot's `tau`."""

    CALIBRATED: ClassVar[dict[str, Any]] = {"support_steps": 3, "tau": 0.03}

    support_steps: Size = 100
    support_learning_rate: PositiveFloat = 5e-5
    support_loss: Literal["kl", "euclidean"] = "kl"
    tau: PositiveFloat = 0.01

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        if config.get("steps") == 0:  # A frozen encoder is not fine-tuned on the support either.
            return {"support_steps", "support_learning_rate", "support_loss"}
        return set() if self.support_steps else {"support_learning_rate", "support_loss"}


def fit(training: Training, hardware: "Hardware") -> "ContrastiveLearner":
    """Train an encoder on the sentences of `training.source`."""
    from kpray.methods.container.learner import ContrastiveLearner

    return ContrastiveLearner(training, hardware).fit()


def predict(fitted: "ContrastiveLearner", evaluation: Evaluation) -> Prediction:
    """Fine-tune on the support of each of `evaluation.episodes`, and decode its queries."""
    episodes, decoding = evaluation.episodes, evaluation.decoding
    logits = fitted.compute_logits(episodes, decoding)
    return Prediction.from_episodes(decode_viterbi(episodes, logits, fitted.transitions, decoding.tau))


spec = create_spec(learns_from="sentences", options_class=Options, decoding_class=Decoding)

"""NNShot: a query word takes the class of its nearest support word."""

from typing import TYPE_CHECKING

from kpray.methods.base import Evaluation, Prediction, Training
from kpray.methods.episodic.decoding import decode_greedy
from kpray.methods.episodic.settings import MetricOptions, create_spec

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.episodic.learner import MetricLearner


def fit(training: Training, hardware: "Hardware") -> "MetricLearner":
    """Train an encoder on `training.episodes` with nearest-neighbor logits."""
    from kpray.methods.episodic.learner import MetricLearner, compute_neighbor_logits

    return MetricLearner(training, hardware, compute_neighbor_logits).fit()


def predict(fitted: "MetricLearner", evaluation: Evaluation) -> Prediction:
    """Give each query word of `evaluation.episodes` the label with the highest logit."""
    return Prediction.from_episodes(decode_greedy(evaluation.episodes, fitted.compute_logits(evaluation.episodes)))


spec = create_spec(options_class=MetricOptions)

"""ProtoBERT: a query word takes the class whose mean support vector is nearest."""

from typing import TYPE_CHECKING

from kpray.methods import nnshot
from kpray.methods.base import Training

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.episodic.learner import MetricLearner


def fit(training: Training, hardware: "Hardware") -> "MetricLearner":
    """Train an encoder on `training.episodes` with nearest-prototype logits."""
    from kpray.methods.episodic.learner import MetricLearner, compute_prototype_logits

    return MetricLearner(training, hardware, compute_prototype_logits).fit()


predict, spec = nnshot.predict, nnshot.spec

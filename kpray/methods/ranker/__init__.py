"""The ranker: logistic regression over candidate phrases, which starts from a prior and trains in a second."""

from typing import TYPE_CHECKING

from kpray.methods.base import Evaluation, MethodSpec, Prediction, Training
from kpray.settings import UsesEmbedder

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.ranker.ranker import Ranker

NOTE = "The ranker starts from a prior learnt on kp20k-small's labelled pool, and reads unlabelled text."


def fit(training: Training, hardware: "Hardware") -> "Ranker":
    """Fit a ranker to `training.picks`, with phrase statistics from `training.unlabelled`."""
    from kpray.methods.ranker.training import compute_pool_statistics, fit_ranker

    assert training.model
    return fit_ranker(training.picks, compute_pool_statistics(tuple(training.unlabelled), training.model, hardware))


def predict(fitted: "Ranker", evaluation: Evaluation) -> Prediction:
    """Predict the spans of `evaluation.documents`."""
    return fitted.predict_documents(evaluation.documents)


spec = MethodSpec(
    version=3,
    options_class=UsesEmbedder,
    reads_pool=True,
    estimate_cost=lambda options, k, has_source: 2 * k,
    build_notes=lambda options, dev_document_count: [NOTE],
    export=lambda fitted, decoding: fitted,
)

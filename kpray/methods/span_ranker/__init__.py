"""The default method: a pretrained scorer of all spans on a frozen multilingual encoder, adapted to the labels."""

from typing import TYPE_CHECKING

from kpray.methods.base import Evaluation, MethodSpec, Prediction, Training
from kpray.settings import Count, Name, UsesModel

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.span_ranker.model import SpanRanker

# The encoders for which the package has pretrained networks. The first is the default.
PRETRAINED_ENCODERS = "FacebookAI/xlm-roberta-base", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The maximum number of labelled pool documents that pretraining takes from each corpus.
PRETRAINING_CORPORA = {
    "kp20k-small": 400,
    "scierc": 300,
    "stackexchange-cooking": 500,
    "stackexchange-takg": 600,
    "csl": 400,
    "duc": 60,
}
TAG_CORPORA = "stackexchange-cooking", "stackexchange-takg"
NOTE = (
    f"The span ranker is pretrained on labelled pool documents of {', '.join(PRETRAINING_CORPORA)}, "
    "leaving out the target, and reads unlabelled text."
)


class Options(UsesModel):
    """The frozen encoder, of which only the first `encoder_layers` layers are computed."""

    model: Name = PRETRAINED_ENCODERS[0]
    encoder_layers: Count = 8


def fit(training: Training, hardware: "Hardware") -> "SpanRanker":
    """Adapt the pretrained scorer to `training.picks`, which may be empty, and to `training.unlabelled`."""
    from kpray.methods.span_ranker.training import fit_span_ranker

    return fit_span_ranker(training, hardware)


def predict(fitted: "SpanRanker", evaluation: Evaluation) -> Prediction:
    """Predict the spans of `evaluation.documents`."""
    return fitted.predict_documents(evaluation.documents)


spec = MethodSpec(
    version=3,
    options_class=Options,
    reads_pool=True,
    build_notes=lambda options, dev_document_count: [NOTE],
    export=lambda fitted, decoding: fitted,
)

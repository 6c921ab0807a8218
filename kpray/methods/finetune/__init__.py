"""Fine-tune an encoder to tag words: directly, or gradually from a source corpus."""

from typing import TYPE_CHECKING

from kpray.methods.base import Evaluation, MethodSpec, Prediction, Training
from kpray.methods.finetune.settings import EARLY_STOPPING_DOCUMENT_COUNT, count_target_documents
from kpray.methods.finetune.settings import Decoding as Decoding
from kpray.methods.finetune.settings import Options as Options
from kpray.metrics import LOSS

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.finetune.inference import TrainedTagger
    from kpray.methods.finetune.training import FineTunedTagger


def fit(training: Training, hardware: "Hardware") -> "FineTunedTagger":
    from kpray.methods.finetune.training import finetune_tagger

    return finetune_tagger(training, hardware)


def predict(fitted: "FineTunedTagger", evaluation: Evaluation) -> Prediction:
    return fitted.predict(evaluation)


def export(fitted: "FineTunedTagger", decoding: Decoding) -> "TrainedTagger":
    return fitted.export(decoding)


def estimate_cost(options: Options, k: int, has_source: bool) -> float:
    """A forward and backward pass costs about three predictions."""
    stage_count = len(options.target_shares) if has_source else 1
    return 3 * stage_count * k * options.count_epochs(k)


def build_notes(options: Options, dev_document_count: int) -> list[str]:
    count = min(dev_document_count, EARLY_STOPPING_DOCUMENT_COUNT) if options.early_stopping else 0
    note = f"Early stopping (on in the paper's recipe) used {count} labelled dev documents beyond k."
    return ([note] if count else []) + options.build_truncation_notes()


spec = MethodSpec(
    options_class=Options,
    decoding_class=Decoding,
    metrics=(LOSS,),
    estimate_cost=estimate_cost,
    build_notes=build_notes,
    count_source_documents=lambda options, k: k - count_target_documents(k, options.target_shares[0]),
    export=export,
)

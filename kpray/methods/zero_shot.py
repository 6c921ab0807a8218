"""The lower bound: the pretrained encoder with the random head that fine-tuning starts from."""

from dataclasses import replace
from typing import TYPE_CHECKING

from kpray.methods import finetune
from kpray.methods.base import Evaluation, MethodSpec, Prediction, Training
from kpray.methods.finetune.settings import WindowSettings
from kpray.settings import Seed, UsesModel

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.finetune.training import FineTunedTagger


class Options(WindowSettings, UsesModel):
    """The encoder, its windows, and the seed of the random head."""

    model_seed: Seed = 53


def fit(training: Training, hardware: "Hardware") -> "FineTunedTagger":
    """Return the tagger that fine-tuning on no documents gives."""
    untrained = finetune.fit(Training(finetune.Options(**dict(training.options)), training.model), hardware)
    untrained.report = {}
    return untrained


def predict(fitted: "FineTunedTagger", evaluation: Evaluation) -> Prediction:
    return fitted.predict(replace(evaluation, decoding=finetune.Decoding(threshold="argmax", mark_repeats=False)))


spec = MethodSpec(
    learns_from="nothing",
    options_class=Options,
    metrics=finetune.spec.metrics,
    predicts_types=False,
    estimate_cost=lambda options, k, has_source: 0,
    build_notes=lambda options, dev_document_count: options.build_truncation_notes(),
)

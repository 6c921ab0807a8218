"""The upper bound: fine-tune an encoder on the whole labelled pool."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from kpray.methods import finetune
from kpray.methods.base import MethodSpec, Training
from kpray.methods.common.training import build_training_report
from kpray.methods.finetune import Decoding
from kpray.methods.finetune.settings import EARLY_STOPPING_DOCUMENT_COUNT
from kpray.settings import Count

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.methods.finetune.training import FineTunedTagger


class Options(finetune.Options):
    """The settings of fine-tuning, with defaults for a large training set."""

    CALIBRATED: ClassVar[dict[str, Any]] = finetune.Options.CALIBRATED | {"batch_size": 16, "epochs": 3}

    epochs: Count = 5
    check_every: Count = 100

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        return super().get_unused_keys(config) | {"target_shares"}


def fit(training: Training, hardware: "Hardware") -> "FineTunedTagger":
    """Fine-tune in one stage, and downsample the report's long loss curve."""
    fitted = finetune.fit(training, hardware)
    report = build_training_report(fitted.report["losses"][0])
    fitted.report |= {"steps": report["steps"], "losses": report["losses"]}
    return fitted


def build_notes(options: Options, dev_document_count: int) -> list[str]:
    count = min(dev_document_count, EARLY_STOPPING_DOCUMENT_COUNT) if options.early_stopping else 0
    early_stopping = f", and stops early by the loss on {count} dev documents" if count else ""
    return [f"Full fine-tuning uses the whole labelled pool{early_stopping}.", *options.build_truncation_notes()]


predict = finetune.predict
spec = MethodSpec(
    learns_from="pool",
    options_class=Options,
    decoding_class=Decoding,
    metrics=finetune.spec.metrics,
    estimate_cost=finetune.estimate_cost,
    build_notes=build_notes,
    export=finetune.export,
)

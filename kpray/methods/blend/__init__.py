"""The ranker, mixed with a fine-tuned tagger whose weight is chosen by cross-validation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from kpray.methods import finetune, ranker
from kpray.methods.base import Evaluation, ExportedModel, MethodSpec, Prediction, Training
from kpray.methods.common.settings import TrainingContext
from kpray.settings import DEFAULT_EMBEDDER, Count, Name, UsesEmbedder

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware


class Options(finetune.Options, UsesEmbedder):
    """The ranker's embedder and the tagger's settings. With k < `tagger_from`, no tagger is trained."""

    model: Name = DEFAULT_EMBEDDER
    tagger_from: Count = 20

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        if config.get("k", self.tagger_from) < self.tagger_from:
            return type(self).model_fields.keys() - {*UsesEmbedder.model_fields, "tagger_from"}
        return super().get_unused_keys(config) | {"long_documents"}

    def list_stage_sizes(self, document_count: int) -> list[int]:
        """Include both halves of the labelled documents, since a tagger is also trained on each."""
        return [document_count, (document_count + 1) // 2, max(document_count // 2, 1)]

    def resolve_values(self, context: TrainingContext) -> dict[str, Any]:
        has_tagger = context.document_count >= self.tagger_from
        return super().resolve_values(context) | {"tagger_from": 1 if has_tagger else context.document_count + 1}


class Blend(NamedTuple):
    """The ranker, tagger or mixture that cross-validation selected, and the report for the trial's record."""

    selected_model: ExportedModel
    report: dict[str, Any]


def fit(training: Training, hardware: "Hardware") -> Blend:
    """Select the tagger's weight by cross-validation on `training.picks`, and train the models that it needs."""
    from kpray.methods.blend.weight_selection import fit_blend

    return Blend(*fit_blend(training, hardware))


def predict(fitted: Blend, evaluation: Evaluation) -> Prediction:
    """Predict the spans of `evaluation.documents`."""
    return fitted.selected_model.predict_documents(evaluation.documents)


def _count_source_documents(options: Options, k: int) -> int:
    return finetune.spec.count_source_documents(options, k) if k >= options.tagger_from else 0


def _estimate_cost(options: Options, k: int, has_source: bool) -> float:
    tagger_cost = 2 * finetune.spec.estimate_cost(options, k, has_source) * (k >= options.tagger_from)
    return ranker.spec.estimate_cost(options, k, has_source) + tagger_cost


def _build_notes(options: Options, dev_document_count: int) -> list[str]:
    note = f"Below k = {options.tagger_from} the blend is the ranker alone, with no tagger and no source."
    return [ranker.NOTE, note, *finetune.spec.build_notes(options, dev_document_count)]


spec = MethodSpec(
    version=f"3, ranker {ranker.spec.version}, finetune {finetune.spec.version}",
    options_class=Options,
    reads_pool=True,
    estimate_cost=_estimate_cost,
    build_notes=_build_notes,
    count_source_documents=_count_source_documents,
    export=lambda fitted, decoding: fitted.selected_model,
)

"""PatternRank: the noun phrases whose embeddings lie nearest to their document's. It uses no labels."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from kpray.methods.base import Evaluation, MethodSpec, Prediction, Training
from kpray.methods.patternrank.ranker import PatternRanker, hash_tagger_module, load_pos_tagger, validate_tagger_name
from kpray.settings import Count, Settings, UsesEmbedder

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware


class Options(UsesEmbedder):
    """The embedder, and the part-of-speech tagger: `textblob`, `spacy` or `module:function`."""

    pos_tagger: Annotated[str, AfterValidator(validate_tagger_name)] = "textblob"

    def get_identity(self) -> dict[str, Any]:
        module_hash = hash_tagger_module(self.pos_tagger)
        return super().get_identity() | ({"pos_tagger_module": module_hash} if module_hash else {})


class Decoding(Settings):
    """The number of distinct phrases to predict in each document."""

    top_n: Count = 5


def fit(training: Training, hardware: "Hardware") -> PatternRanker:
    """Load the part-of-speech tagger and the embedder. Nothing is trained."""
    from kpray.engine.sentence_embedder import SentenceEmbedder

    assert training.model
    tagger, directory = load_pos_tagger(training.options.pos_tagger), training.model.get_embedder_directory()
    return PatternRanker(tagger, SentenceEmbedder(str(directory), hardware, training.model.prefix))


def predict(fitted: PatternRanker, evaluation: Evaluation) -> Prediction:
    """Predict the spans of `evaluation.documents`."""
    return fitted.predict_documents(evaluation.documents, evaluation.decoding.top_n)


def _build_notes(options: Options, dev_document_count: int) -> list[str]:
    tagger = options.pos_tagger
    return [] if tagger == "spacy" else [f"PatternRank's parts of speech come from {tagger}, not from spaCy."]


spec = MethodSpec(
    version=2,
    learns_from="nothing",
    options_class=Options,
    decoding_class=Decoding,
    predicts_types=False,
    estimate_cost=lambda options, k, has_source: 0,
    build_notes=_build_notes,
)

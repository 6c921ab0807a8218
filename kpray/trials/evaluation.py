"""Prediction and scoring of one split, of documents or of episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kpray.corpora.document import Document, Span
from kpray.corpora.labels import CoarseTypeRule
from kpray.methods import METHODS
from kpray.methods.base import Evaluation, FittedModel, Method
from kpray.metrics import compute_scores, get_metric_names
from kpray.metrics.base import EvaluationKind, ScoringInput
from kpray.metrics.episodes import group_by_episode
from kpray.metrics.spans import compute_type_scores
from kpray.plugins.adapters import PluginMethod

type MethodReference = str | PluginMethod  # sent to workers: a built-in method's name, or a plug-in with its source


@dataclass(frozen=True)
class EvaluationSpec:
    """One evaluation of a fitted model.

    Attributes:
        method: The method whose `predict` runs.
        decoding: Its decoding settings.
        splits: Documents or episodes, by split.
        coarse: The rule that groups types, for the type error rates.
    """

    method: MethodReference
    decoding: Any
    splits: Mapping[str, Sequence[Any]]
    coarse: CoarseTypeRule | None = None


class SplitResult(NamedTuple):
    """The scores and the predictions of one split."""

    scores: dict[str, float]
    type_scores: dict[str, dict[str, float]]  # empty if spans have no types
    predictions: dict[str, Any]  # by document ID, or by episode index


def get_method(reference: MethodReference) -> Method:
    """Return the method that `reference` names."""
    return METHODS[reference] if isinstance(reference, str) else reference


def list_method_metrics(method: Method) -> list[str]:
    """Return the names of all the scores that a trial of `method` can have."""
    return [*get_metric_names(_get_evaluation_kind(method)), *method.spec.metric_names]


def score_split(spec: EvaluationSpec, fitted: FittedModel, items: Sequence[Any]) -> SplitResult:
    """Predict and score `items`, which are episodes if the method is episodic, and documents otherwise."""
    method = get_method(spec.method)
    predictions: dict[str, Any]
    if method.spec.is_episodic:
        prediction = method.predict(fitted, Evaluation(spec.decoding, episodes=items))
        gold, episodes = [query for episode in items for query in episode.query], items
        predictions = {str(index): spans for index, spans in enumerate(group_by_episode(items, prediction.spans))}
    else:
        prediction = method.predict(fitted, Evaluation(spec.decoding, items))
        gold = list(map(_truncate_document, items, prediction.words_read) if prediction.words_read else items)
        predictions = {document.id: spans for document, spans in zip(items, prediction.spans, strict=True)}
        episodes = ()
    if isinstance(method, PluginMethod):
        _validate_span_types(gold, prediction.spans)
    scoring_input = ScoringInput(gold, prediction.spans, episodes, spec.coarse, prediction.span_scores)
    scores = compute_scores(_get_evaluation_kind(method), scoring_input)
    type_scores = compute_type_scores(gold, prediction.spans)
    return SplitResult(scores | prediction.scores, type_scores if type_scores.keys() - {"KEY"} else {}, predictions)


def _get_evaluation_kind(method: Method) -> EvaluationKind:
    if method.spec.is_episodic:
        return "episodic"
    return "supervised" if method.spec.learns_from == "pool" else "few_shot"


def _validate_span_types(documents: Sequence[Document], predicted_spans: Sequence[Sequence[Span]]) -> None:
    """Reject untyped predictions for typed gold spans, which would score 0 whatever their boundaries are."""
    gold_types = {span.type for document in documents for span in document.spans}
    predicted_types = {span.type for spans in predicted_spans for span in spans}
    if predicted_types == {"KEY"} and gold_types and "KEY" not in gold_types:
        raise ValueError("the plug-in returned spans without types, but the gold spans have types; set `labels: span`")


def _truncate_document(document: Document, word_count: int) -> Document:
    """Return the part of `document` that a truncating method has read, since gold spans past it are not scored."""
    if word_count == len(document.words):
        return document
    spans = tuple(span._replace(end=min(span.end, word_count)) for span in document.spans if span.start < word_count)
    return replace(document, words=document.words[:word_count], spans=spans)

"""Adapters from a plug-in's top-level names to `Method` and `Sampler`. They validate what the plug-in returns."""

import json
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from kpray.corpora.document import Document, Span
from kpray.methods.base import Evaluation, MethodSpec, Metric, Prediction, Training
from kpray.plugins.source import PluginSource
from kpray.sampling.base import Pool, Sampler
from kpray.settings import Settings

# The field of `MethodSpec` that each optional name of a plug-in sets.
_SPEC_FIELDS = {
    "LEARNS_FROM": "learns_from",
    "PREDICTS_TYPES": "predicts_types",
    "SUPPORTS_FRACTION": "supports_fraction",
    "Options": "options_class",
    "Decoding": "decoding_class",
}


class PluginModel(NamedTuple):
    """The return value of a plug-in's `fit`, and its `report` attribute as JSON data."""

    fitted: Any
    report: dict[str, Any]


@dataclass(frozen=True)
class PluginMethod:
    """A plug-in that defines `fit` and `predict`.

    Both accept settings as dicts, which a worker can unpickle without the plug-in's classes.
    """

    source: PluginSource

    def __reduce__(self) -> tuple[Any, ...]:
        """Omit the cached `spec`, which refers to the plug-in's classes."""
        return PluginMethod, (self.source,)

    @cached_property
    def spec(self) -> MethodSpec:
        """The plug-in's declarations. A name that it does not define keeps the default of `MethodSpec`."""
        names = vars(self.source.module)
        fields = {field: names[name] for name, field in _SPEC_FIELDS.items() if name in names}
        if names.get("work"):
            fields["estimate_cost"] = partial(self._call_hook, "work", float)
        if names.get("notes"):
            fields["build_notes"] = partial(self._call_hook, "notes", _convert_notes)
        metrics = (Metric(metric, None) if isinstance(metric, str) else metric for metric in names.get("METRICS", ()))
        fields |= {"metrics": tuple(metrics), "count_source_documents": self._count_source_documents}
        return MethodSpec(version=self.source.digest, **fields)

    def fit(self, training: Training, hardware: Any) -> PluginModel:
        options = self.spec.options_class.model_construct(**dict(training.options))
        fitted = self.source.call_function("fit", replace(training, options=options), hardware)
        with self.source.attribute_errors_to("fit"):
            return PluginModel(fitted, json.loads(json.dumps(getattr(fitted, "report", {}))))

    def predict(self, fitted: PluginModel, evaluation: Evaluation) -> Prediction:
        decoding = self.spec.decoding_class.model_construct(**dict(evaluation.decoding))
        prediction = self.source.call_function("predict", fitted.fitted, replace(evaluation, decoding=decoding))
        documents = evaluation.documents or [query for episode in evaluation.episodes for query in episode.query]
        with self.source.attribute_errors_to("predict"):
            if not isinstance(prediction, Prediction):
                raise TypeError(f"expected a Prediction, but it returned a {type(prediction).__name__}")
            if len(spans := list(prediction.spans)) != len(documents):
                raise ValueError(f"returned the spans of {len(spans)} documents, but was given {len(documents)}")
            if undeclared := sorted(prediction.scores.keys() - self.spec.metric_names):
                raise ValueError(f"returned the score '{undeclared[0]}', which METRICS does not list")
            scores = {name: float(score) for name, score in prediction.scores.items()}
            spans, span_scores = list(map(_validate_spans, documents, spans)), prediction.span_scores
            if span_scores is not None:
                if (count := len(span_scores := list(span_scores))) != len(documents):
                    raise ValueError(f"returned the span_scores of {count} documents, but was given {len(documents)}")
                span_scores = list(map(_validate_span_scores, documents, spans, span_scores))
            return replace(prediction, spans=spans, scores=scores, span_scores=span_scores)

    def _count_source_documents(self, options: Settings, k: int) -> int:
        """Every plug-in declares this, so that a `source` that it cannot use is an error instead of being ignored."""
        if not self.source.get_attribute("source_documents"):
            raise self.source.create_error("fit", "to use a `source`, this method needs `source_documents(options, k)`")
        return self._call_hook("source_documents", operator.index, options, k)

    def _call_hook[T](self, name: str, convert: Callable[[Any], T], *arguments: Any) -> T:
        with self.source.attribute_errors_to(name):
            return convert(self.source.call_function(name, *arguments))


def _convert_notes(notes: Iterable[str]) -> list[str]:
    return [notes] if isinstance(notes, str) else list(map(str, notes))


def _validate_spans(document: Document, raw_spans: Iterable[Any]) -> list[Span]:
    """Return `raw_spans` as sorted spans of built-in types. Raise ValueError if one is out of range or overlaps."""
    spans, word_count = [Span(*span) for span in raw_spans], len(document.words)
    spans = sorted(Span(operator.index(span.start), operator.index(span.end), str(span.type)) for span in spans)
    for start, end, _ in spans:
        if not 0 <= start < end <= word_count:
            raise ValueError(f"spans of '{document.id}' need 0 <= start < end <= {word_count}, got {start, end}")
    for previous, span in pairwise(spans):
        if span.start < previous.end:
            raise ValueError(f"two spans of '{document.id}' overlap at word {span.start}")
    return spans


def _validate_span_scores(
    document: Document, spans: Iterable[Span], raw_scores: Mapping[Any, Any]
) -> dict[Span, float]:
    """Return `raw_scores` with built-in types. Its spans may overlap, and must include `spans`."""
    scores = {_validate_spans(document, [span])[0]: float(score) for span, score in raw_scores.items()}
    for span in (*spans, *scores):
        if not math.isfinite(scores.get(span, math.nan)):
            raise ValueError(f"span_scores of '{document.id}' needs a finite score for {span}, got {scores.get(span)}")
    return scores


@dataclass(frozen=True, kw_only=True)
class PluginSampler(Sampler):
    """A plug-in that defines `pick`."""

    source: PluginSource

    @classmethod
    def from_source(cls, source: PluginSource) -> Self:
        options_class = source.get_attribute("Options", Settings)
        return cls(partial(_call_pick, source), options_class, source.digest, source=source)


def _call_pick(source: PluginSource, pool: Pool, k: int, options: Any, rng: np.random.Generator) -> list[int]:
    """Call `pick` on a copy of `pool`, which other samplers share. Memory-mapped embeddings are already read-only."""
    shared_objects = {id(pool.embeddings): pool.embeddings} if isinstance(pool.embeddings, np.memmap) else {}
    result = source.call_function("pick", deepcopy(pool, shared_objects), k, options, rng)
    with source.attribute_errors_to("pick"):
        indices = list(map(operator.index, result))
        if len(indices) != k:
            raise ValueError(f"returned {len(indices)} indices, but k is {k}")
        for index, count in Counter(indices).items():
            if not 0 <= index < len(pool.texts):
                raise ValueError(f"indices must be in [0, {len(pool.texts) - 1}], got {index}")
            if count > 1:
                raise ValueError(f"returned the index {index} more than once")
    return indices

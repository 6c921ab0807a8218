"""The record of a finished trial, its serialization, and the reading of versioned JSON files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, NotRequired, Self, TypedDict

from pydantic import AfterValidator, Field, FiniteFloat, TypeAdapter, ValidationError
from pydantic_core import from_json

from kpray.errors import InputError

FORMAT_VERSION = 1

Identifier = Annotated[str, Field(pattern=r"^\w+$")]  # becomes a file name
_Scalar = str | bool | int | float | None
SettingValue = _Scalar | list[_Scalar | list[_Scalar]]  # as stored, with lists for tuples

# Stored key -> field, in stored order. The keys are part of the format.
_SAMPLE_FIELDS = {
    "picks": "sample_ids",
    "model_labelled": "generated_ids",
    "source_picks": "source_ids",
    "clusters": "cluster_count",
    "notes": "notes",
    "plugins": "plugin_digests",
}
_RESULT_FIELDS = {
    "scores": "scores",
    "scoring": "matching_mode",
    "seconds": "seconds",
    "timings": "timings",
    "fit": "fit_report",
    "provenance": "provenance",
    "types": "type_scores",
}
_KNOWN_KEYS = {"format", "id", "settings", "training", "result", *_SAMPLE_FIELDS, *_RESULT_FIELDS}


@dataclass(frozen=True)
class EvaluationResult:
    """The result of evaluating one training with one decoding. Trials with the same result ID share it.

    Attributes:
        id: The result ID.
        scores: Scores by split and metric.
        type_scores: Scores by split, span type and metric; empty if spans have no types.
        matching_mode: How predicted spans were matched with gold spans.
        seconds: The sum of `timings`, which has the seconds of `fit` and of `evaluate`.
        fit_report: The fitted model's `report`, such as its loss curve.
        provenance: The hardware, the precision and the package versions.
        predictions: Predicted spans by split. They are stored in their own file, so a record has none.
    """

    id: str
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    type_scores: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    matching_mode: str = ""
    seconds: float = 0
    timings: dict[str, float] = field(default_factory=dict)
    fit_report: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    predictions: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TrialRecord:
    """Everything that the store keeps about a trial. While the trial is pending, `result` has only its ID.

    Attributes:
        id: The trial ID.
        settings: The settings that can affect the result.
        training_id: Equal for the trials that share one training.
        sample_ids: The IDs of the pool documents that the sampler selected, in selection order.
        generated_ids: The IDs of the model-labelled documents that the sampler generated.
        source_ids: The IDs of the documents sampled from the source corpus.
        cluster_count: The number of clusters, if the sampler uses any.
        notes: Caption notes that planning could not compute.
        plugin_digests: The source digest of the "method" and the "sampler", where they are plug-ins.
        extra: Stored keys that this version does not know, which are written back unchanged.
    """

    id: str
    settings: dict[str, Any]
    training_id: str
    result: EvaluationResult
    sample_ids: list[str] = field(default_factory=list)
    generated_ids: list[str] = field(default_factory=list)
    source_ids: list[str] = field(default_factory=list)
    cluster_count: int | None = None
    notes: list[str] = field(default_factory=list)
    plugin_digests: dict[str, str] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Deserialize a stored record. The fields of keys that an older record lacks get their defaults."""
        result_values = {name: content[key] for key, name in _RESULT_FIELDS.items() if key in content}
        sample_values = {name: content[key] for key, name in _SAMPLE_FIELDS.items() if key in content}
        result = EvaluationResult(content["result"], **result_values)
        extra = {key: value for key, value in content.items() if key not in _KNOWN_KEYS}
        return cls(content["id"], content["settings"], content["training"], result, **sample_values, extra=extra)

    def to_dict(self) -> dict[str, Any]:
        """Serialize the record, without its predictions. `types` is omitted if it is empty."""
        content = {"id": self.id, "settings": self.settings, "training": self.training_id, "result": self.result.id}
        content |= {key: getattr(self, name) for key, name in _SAMPLE_FIELDS.items()}
        content |= {key: getattr(self.result, name) for key, name in _RESULT_FIELDS.items()}
        if not self.result.type_scores:
            del content["types"]
        return {"format": FORMAT_VERSION, **content, **self.extra}

    def with_result(self, result: EvaluationResult, extra: Mapping[str, Any] = {}) -> Self:
        """Return this pending record with its `result`. If that is reused, `extra` is that of its original record."""
        return replace(self, result=result, extra=dict(extra))


def _validate_type_scores(scores: dict[str, float]) -> dict[str, float]:
    if "spans" not in scores:
        raise ValueError("the scores of a type must include `spans`")
    return scores


_Scores = Annotated[dict[str, FiniteFloat], Field(min_length=1)]


class _StoredProvenance(TypedDict, total=False):
    precision: str
    concurrent: Annotated[float, Field(gt=0)]


class _StoredRecord(TypedDict):
    id: Identifier
    settings: dict[str, Any]
    training: Identifier
    result: Identifier
    picks: list[str]
    scores: Annotated[dict[str, _Scores], Field(min_length=1)]
    seconds: FiniteFloat
    provenance: _StoredProvenance
    source_picks: NotRequired[list[str]]
    notes: NotRequired[list[str]]
    plugins: NotRequired[dict[str, str]]
    types: NotRequired[dict[str, dict[str, Annotated[_Scores, AfterValidator(_validate_type_scores)]]]]


RECORD_SCHEMA = TypeAdapter(_StoredRecord)


def restore_tuples(value: Any) -> Any:
    """Return a stored `SettingValue`, or a dict of them, with each list converted back to a tuple."""
    if isinstance(value, dict):
        return {key: restore_tuples(item) for key, item in value.items()}
    return tuple(map(restore_tuples, value)) if isinstance(value, list) else value


def read_versioned_json(path: Path, schema: TypeAdapter[Any]) -> dict[str, Any] | None:
    """Return the JSON object at `path`, or None if the file is missing or does not match `schema`.

    Raises:
        InputError: The file's `format` is greater than `FORMAT_VERSION`.
    """
    try:
        data = path.read_bytes()
        # pydantic's parser is three times as fast on a record, but rejects the lone surrogates that a corpus can hold.
        content = json.loads(data) if b"\\ud" in data else from_json(data)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, RecursionError, ValueError):
        return None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        return None
    if content["format"] > FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer kpray, in format {content['format']}; upgrade kpray to read it")
    try:
        schema.validate_python(content, strict=True)
    except ValidationError:
        return None
    return content

"""The display names of axes, values and metrics: built-in defaults, and a table's `names`."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from kpray.errors import InputError, suggest_choice
from kpray.reporting.axes import UNUSED, collapse_whitespace, format_value, is_number
from kpray.reporting.metrics import format_metric_name
from kpray.reporting.trial_summary import TYPE_AXIS

_AXIS_NAMES = {
    "test": "test corpus",
    "kmeans_seed": "KMeans seed",
    "adam_epsilon": "Adam epsilon",
    "llm_model": "LLM",
    "lora_rank": "LoRA rank",
    "lora_alpha": "LoRA alpha",
    "pos_tagger": "POS tagger",
}
_CORPUS_NAMES = {
    "csl": "CSL",
    "duc": "DUC-2001",
    "fewtk": "FEW-TK",
    "inspec": "Inspec",
    "inspec-ranked": "Inspec (ranked)",
    "kp20k": "KP20k",
    "kp20k-small": "KP20k (small)",
    "oagkx": "OAGKX",
    "openkp": "OpenKP",
    "scierc": "SciERC",
    "stackex": "StackEx",
    "stackexchange-cooking": "StackExchange (cooking)",
    "stackexchange-takg": "StackExchange (TAKG)",
}
_MODEL_NAMES = {
    "FacebookAI/roberta-base": "RoBERTa-base",
    "FacebookAI/xlm-roberta-base": "XLM-R-base",
    "SpanBERT/spanbert-base-cased": "SpanBERT",
    "allenai/scibert_scivocab_uncased": "SciBERT",
    "google-bert/bert-base-uncased": "BERT-base",
    "sentence-transformers/all-MiniLM-L6-v2": "MiniLM-L6",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "Multilingual MiniLM",
}
_MODEL_AXES = ("model", "embedder")
_VALUE_NAMES = {
    **dict.fromkeys(("target", "source", "test"), _CORPUS_NAMES),
    **dict.fromkeys(_MODEL_AXES, _MODEL_NAMES),
    "method": {
        "blend": "Blend",
        "container": "CONTaiNER",
        "finetune": "Fine-tuning",
        "full-finetune": "Full fine-tuning",
        "maml-protonet": "MAML-ProtoNet",
        "manner": "MANNER",
        "nnshot": "NNShot",
        "patternrank": "PatternRank",
        "proto": "Proto",
        "ranker": "Ranker",
        "span-match": "Span match",
        "span-ranker": "Span ranker",
        "span-tagger": "Span tagger",
        "span-zero-shot": "Span ranker, no labels",
        "structshot": "StructShot",
        "tagger": "Tagger",
        "zero-shot": "Zero-shot",
    },
    "sampler": {
        "cluster": "Cluster",
        "coverage": "Coverage",
        "active": "Active",
        "random": "Random",
        "stratified": "Stratified",
        "stratified-cosine": "Stratified (cosine)",
        "stratified-jaccard": "Stratified (Jaccard)",
        "stratified-llm": "Stratified (LLM)",
    },
    "search": {"tpe": "TPE"},
}
SELF_EXPLANATORY_AXES = ("target", "method", "sampler", "model", "split")  # Their values need no axis name.


class DisplayNames:
    """Formats the axes, values and metrics of one table.

    Args:
        overrides: The table's `names`, whose keys are an axis, a metric, or `AXIS=VALUE`.
        axis_values: The values of each axis in the table.
        use_defaults: Whether to apply the built-in names. Without them, names are as in the sweep file.
    """

    def __init__(self, overrides: Mapping[str, str], axis_values: Mapping[str, Sequence[Any]], use_defaults: bool):
        self._overrides, self._axis_values, self._use_defaults = overrides, axis_values, use_defaults
        self._get_value_names = cache(self._build_value_names)

    def format_axis(self, axis: str) -> str:
        """Return the name of `axis` for use inside a sentence."""
        return self._overrides.get(axis, _AXIS_NAMES.get(axis, axis.replace("_", " ")) if self._use_defaults else axis)

    def format_axis_title(self, axis: str) -> str:
        """Return the name of `axis` for use as a heading. A single letter, such as k, keeps its case."""
        name = self.format_axis(axis)
        return _capitalize(name) if self._use_defaults and name[1:] and axis not in self._overrides else name

    def format_metric(self, metric: str) -> str:
        """Return the name of `metric` for use inside a sentence."""
        return self._overrides.get(metric) or format_metric_name(metric)

    def format_metric_title(self, metric: str) -> str:
        """Return the name of `metric` for use as a heading."""
        return self._overrides.get(metric) or _capitalize(format_metric_name(metric))

    def format_value(self, axis: str, value: Any) -> str:
        """Return the name of a `value` of `axis`."""
        return self._get_value_names(axis).get(value) or format_value(value)

    def format_settings(self, axes: Mapping[str, Any]) -> str:
        """Return `axes` as in "k = 5, sampler = Random"."""
        return ", ".join(f"{self.format_axis(axis)} = {self.format_value(axis, value)}" for axis, value in axes.items())

    def format_heading(self, axis: str, value: Any) -> str:
        """Return "Axis = value", or the value alone if it is self-explanatory or the user has named it."""
        name = self.format_value(axis, value)
        is_clear = self._use_defaults and axis in SELF_EXPLANATORY_AXES and isinstance(value, str)
        is_named = _find_value_override(self._overrides, axis, value) is not None
        return collapse_whitespace(name if is_clear or is_named else f"{self.format_axis_title(axis)} = {name}")

    def format_label(self, axes: Iterable[tuple[str, Any]]) -> str:
        """Return a one-line plot label for the (axis, value) pairs in `axes`, without the unused axes."""
        return ", ".join(self.format_heading(axis, value) for axis, value in axes if value is not UNUSED)

    def _build_value_names(self, axis: str) -> dict[Any, str]:
        """Return the names by value. A default is not applied if two values would share it."""
        values = self._axis_values.get(axis, ())
        defaults = {value: _get_default_name(axis, value) for value in values} if self._use_defaults else {}
        counts = Counter(defaults.values())
        overrides = {value: name for value in values if (name := _find_value_override(self._overrides, axis, value))}
        return {value: name for value, name in defaults.items() if counts[name] == 1} | overrides


def join_names(names: Sequence[str]) -> str:
    """Return `names` as in "a, b and c"."""
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def validate_names(
    table_name: str, overrides: Mapping[str, str], axis_values: Mapping[str, Sequence[Any]], metrics: Collection[str]
) -> None:
    """Raise `InputError` if a key of `overrides` names no axis or metric, and warn if it names no value."""
    for key in overrides:
        name, separator, text = map(str.strip, key.partition("="))
        if name not in (valid_names := {*axis_values, TYPE_AXIS, *(() if separator else metrics)}):
            keys = [f"{axis}={name}" for axis, values in axis_values.items() if name in map(format_value, values)]
            hint = f"did you mean '{keys[0]}'?" if keys else suggest_choice(name, valid_names)
            raise InputError(f"names: a key must be an axis, a metric or AXIS=VALUE, got '{key}'; {hint}")
        values = axis_values.get(name, ())  # The types are unknown until the corpus is read.
        if separator and values and not any(_matches_value(text, value) for value in values):
            hint = suggest_choice(text, map(format_value, values))
            logging.getLogger(__name__).warning("Table '%s' names '%s', which no trial has; %s", table_name, key, hint)


def _find_value_override(overrides: Mapping[str, str], axis: str, value: Any) -> str | None:
    for key, name in overrides.items():
        key_axis, separator, text = map(str.strip, key.partition("="))
        if separator and key_axis == axis and _matches_value(text, value):
            return name
    return None


def _matches_value(text: str, value: Any) -> bool:
    """Return whether `text` denotes `value`, either as tables show it or as a sweep file can spell it."""
    if is_number(value):
        with suppress(ValueError):
            return float(text) == value
    return text == format_value(value) or (text == "null" and value is None)


def _get_default_name(axis: str, value: Any) -> str:
    if isinstance(value, float):
        return re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", str(value))
    if name := _VALUE_NAMES.get(axis, {}).get(value):
        return name
    if axis in _MODEL_AXES and isinstance(value, str):
        return value.rstrip("/").rpartition("/")[2]  # Without its organization or directory.
    return format_value(value)


def _capitalize(text: str) -> str:
    return text[:1].upper() + text[1:]

"""Executing a plug-in, and validating its declarations."""

from collections.abc import Collection
from typing import Any, get_args

from kpray.methods.base import LearnsFrom, Metric
from kpray.metrics import COMPUTED_METRICS
from kpray.plugins.adapters import PluginMethod, PluginSampler
from kpray.plugins.source import PluginSource
from kpray.settings import SettingError, Settings, validate_field_types

_SETTINGS_CLASS_NAMES = ("Options", "Decoding")

type Plugin = PluginSampler | PluginMethod


def load_plugin(source: PluginSource) -> Plugin:
    """Execute `source`, and return a sampler if it defines `pick`, or a method if it defines `fit` and `predict`.

    Raises:
        InputError: The file fails, or a declaration is invalid. The message names the line.
    """
    function_names = [name for name in ("fit", "pick", "predict") if callable(source.get_attribute(name))]
    if function_names not in (["pick"], ["fit", "predict"]):
        message = "a sampler defines `pick`, and a method defines `fit` and `predict`; this file has "
        raise source.create_error("fit", message + (" and ".join(function_names) or "none of them"))
    for name in _SETTINGS_CLASS_NAMES:
        _validate_settings_class(source, name)
    return PluginSampler.from_source(source) if "pick" in function_names else _load_method(source)


def validate_plugin_keys(source: PluginSource, reserved_keys: Collection[str]) -> None:
    """Raise InputError if an option is declared twice or is in `reserved_keys`, which other parts of a trial read."""
    options, decoding = (source.get_attribute(name, Settings).model_fields for name in _SETTINGS_CLASS_NAMES)
    for key in [*options, *decoding]:
        if key in reserved_keys or (key in options and key in decoding):
            raise source.create_error(key, f"`{key}` already sets another part of a trial; rename the option")


def _validate_settings_class(source: PluginSource, name: str) -> None:
    settings_class = source.get_attribute(name, Settings)
    if not (isinstance(settings_class, type) and issubclass(settings_class, Settings)):
        raise source.create_error(name, f"`{name}` must be a subclass of kpray.settings.Settings")
    try:
        validate_field_types(settings_class)
    except SettingError as error:
        raise source.create_error(error.key, str(error)) from None


def _is_valid_metric(metric: Any) -> bool:
    if isinstance(metric, Metric):
        return isinstance(metric.name, str) and isinstance(metric.higher_is_better, bool)
    return isinstance(metric, str)


def _load_method(source: PluginSource) -> PluginMethod:
    metrics = source.get_attribute("METRICS", ())
    if not isinstance(metrics, tuple | list) or not all(map(_is_valid_metric, metrics)):
        example = '(Metric("hit_rate", higher_is_better=True),)'
        raise source.create_error("METRICS", f"METRICS must be a tuple of names or of Metric objects, as in {example}")
    spec = (method := PluginMethod(source)).spec
    if spec.learns_from not in (choices := get_args(LearnsFrom)):
        message = f"LEARNS_FROM must be one of {', '.join(choices)}, got {spec.learns_from!r}"
        raise source.create_error("LEARNS_FROM", message)
    for name, value in {"PREDICTS_TYPES": spec.predicts_types, "SUPPORTS_FRACTION": spec.supports_fraction}.items():
        if not isinstance(value, bool):
            raise source.create_error(name, f"{name} must be a bool, got {value!r}")
    if len(set(spec.metric_names)) < len(set(spec.metrics)):
        raise source.create_error("METRICS", "METRICS declares one name in two ways")
    if reserved_names := sorted(COMPUTED_METRICS.keys() & spec.metric_names):
        raise source.create_error("METRICS", f"kpray computes '{reserved_names[0]}' itself; rename the metric")
    return method

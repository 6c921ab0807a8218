"""Validation that a method's explicit settings can take effect, for sweeps and for `train`."""

import json
import logging
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

from kpray.errors import InputError
from kpray.models import ModelFiles
from kpray.settings import SettingError, Settings

# These architectures number positions from `pad_token_id + 1`.
_OFFSET_POSITION_TYPES = ("roberta", "camembert", "mpnet", "longformer", "data2vec-text", "ibert", "luke", "xmod")
_EARLY_STOPPING_KEYS = ("early_stopping", "check_every", "patience")


class EncoderShape(NamedTuple):
    """The sizes in a model's config.json. A field is None if the file does not give it."""

    hidden_size: int | None
    layer_count: int | None
    max_length: int | None


@cache
def read_encoder_shape(model: ModelFiles) -> EncoderShape:
    """Read config.json directly, since planning does not import transformers."""
    config = json.loads((model.get_source_directory() / "config.json").read_bytes())
    position_count = config.get("max_position_embeddings") or 0
    if any(name in config.get("model_type", "") for name in _OFFSET_POSITION_TYPES):
        position_count -= config.get("pad_token_id", 1) + 1
    return EncoderShape(
        config.get("hidden_size", config.get("dim")),
        config.get("num_hidden_layers", config.get("n_layers")),
        position_count if position_count > 0 else None,
    )


def find_exceeded_limit(explicit_values: Mapping[str, Any], model: ModelFiles) -> SettingError | None:
    """Return an error for the first of `explicit_values` that exceeds a limit of `model`. Defaults are clamped."""
    for key in filter(explicit_values.__contains__, ("max_length", "layers", "trainable_layers")):
        shape, value = read_encoder_shape(model), explicit_values[key]
        if (limit := shape.max_length if key == "max_length" else shape.layer_count) and (value or 0) > limit:
            return SettingError(key, f"{key} must be at most {limit} for model '{model.name}', got {value}")
    return None


def validate_train_settings(
    explicit_keys: Collection[str], options: Settings, document_count: int, model: ModelFiles | None
) -> None:
    """Raise InputError for a setting that `train`, which has no dev split and no source corpus, would ignore.

    Args:
        explicit_keys: The keys that the user set.
        options: The method's resolved options.
        document_count: The number of labelled documents.
        model: The encoder whose limits apply, if the method trains one.
    """
    values = {key: value for key, value in vars(options).items() if key in explicit_keys}
    for key in _EARLY_STOPPING_KEYS:
        if values.get(key):
            raise InputError(f"{key}: early stopping needs a dev split, which `train` lacks; use a sweep and `export`")
    always_unused_keys = options.get_unused_keys({})
    for key in sorted(always_unused_keys & values.keys()):
        if values[key] != type(options).model_fields[key].default:
            raise InputError(f"{key} has no effect when `train` runs this method; remove it, or use a sweep")
    if unused_keys := sorted((options.get_unused_keys({"k": document_count}) - always_unused_keys) & values.keys()):
        message = "With %d labelled rows, fewer than tagger_from, no tagger is trained, so these have no effect: %s"
        logging.getLogger(__name__).warning(message, document_count, ", ".join(unused_keys))
    elif model and (error := find_exceeded_limit(values, model)):
        raise error

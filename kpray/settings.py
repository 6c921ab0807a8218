"""The base class of settings, and their validation for sweep files, `train`, `pick` and plug-ins."""

from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from kpray.errors import InputError, suggest_choice

Count = Annotated[int, Field(ge=1)]
Size = Annotated[int, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(min_length=1)]

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_PRIMITIVE_TYPES = (bool, int, float, str, NoneType)


class Settings(BaseModel):
    """An immutable group of settings. Each field is a key of a sweep file's grid block, and so can be an axis."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, protected_namespaces=())

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Build an instance from the keys of `config` that the class declares. Other keys are ignored."""
        return cls.model_validate(config)

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        """Return the fields that cannot affect the result of a trial with `config`, and so are not part of its ID."""
        return set()

    def get_identity(self) -> dict[str, Any]:
        """Return the values that the trial ID hashes.

        Defaults are omitted, so that adding a field keeps stored results valid. Changing a default therefore
        requires a new version of the method or sampler.
        """
        return self.model_dump(exclude_defaults=True)


class UsesModel(Settings):
    """Settings with an encoder, named by its Hugging Face ID or its directory. It arrives as `Training.model`."""

    model: Name = "FacebookAI/roberta-base"


class UsesEmbedder(Settings):
    """Settings with a sentence embedder, named by its Hugging Face ID or its directory."""

    embedder: Name = DEFAULT_EMBEDDER
    embedder_prefix: str | None = None  # prepended to each embedded text; None selects the embedder's own prompt


class SettingError(InputError):
    """An invalid setting. A caller that read it from a file adds the line of `key`, which is "" for a combination."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key

    def __reduce__(self) -> tuple[Any, ...]:
        """Support pickling, whose default omits `key`."""
        return type(self), (self.key, str(self))


def get_choice[T](kind: str, name: str, choices: Mapping[str, T]) -> T:
    """Return `choices[name]`, or raise `InputError`. `kind` names the parameter, such as "method"."""
    if name not in choices:
        raise InputError(f"{kind} '{name}' cannot be used here; {suggest_choice(name, choices)}")
    return choices[name]


def validate_keys(owner: str, values: Mapping[str, Any], *settings_classes: type[Settings]) -> None:
    """Raise `SettingError` for a key that none of the `settings_classes` of the method or sampler `owner` declares."""
    valid_keys = {key for settings_class in settings_classes for key in settings_class.model_fields}
    for key in sorted(values.keys() - valid_keys):
        raise SettingError(key, f"{owner} has no setting '{key}'; {suggest_choice(key, valid_keys)}")


def parse_settings[T: Settings](settings_class: type[T], values: Mapping[str, Any]) -> T:
    """Build `settings_class` from `values`, or raise `SettingError` for the first invalid or missing key."""
    try:
        return settings_class.from_config(values)
    except ValidationError as error:
        key = str(next(iter(error.errors()[0]["loc"]), ""))
        prefix = f"{key} cannot be {values[key]!r}: " if key in values else key and f"{key}: "
        raise SettingError(key, prefix + format_validation_error(error)) from None


def validate_field_types(settings_class: type[Settings]) -> None:
    """Raise `SettingError` for a field whose values could not be hashed and written as JSON."""
    for key, field in settings_class.model_fields.items():
        if not _is_serializable(field.annotation):
            raise SettingError(key, f"`{key}` must hold a number, a string, a bool, None, or a tuple[...] of those")


def format_validation_error(error: ValidationError) -> str:
    """Return pydantic's distinct messages as one line."""
    messages = dict.fromkeys(detail["msg"].removeprefix("Value error, ") for detail in error.errors())
    text = ", or ".join(message.replace("Input should be", "expected") for message in messages)
    return text.replace("Field required", "this key is required")


def _is_serializable(annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return all(type(value) in _PRIMITIVE_TYPES for value in arguments)
    if origin in (Annotated, Union, UnionType, tuple):
        member_types = arguments[:1] if origin is Annotated else arguments
        return all(_is_serializable(member_type) for member_type in member_types if member_type is not ...)
    return annotation in _PRIMITIVE_TYPES

"""Run-time validation of the Python API's arguments against their annotations."""

import inspect
import operator
import os
import reprlib
from collections.abc import Callable, Mapping
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator, StrictStr, TypeAdapter, ValidationError

from kpray.errors import InputError


def _parse_path(value: Any) -> str:
    """Return a string, since a `Path` would drop a slash of `s3://`."""
    if not isinstance(value, str | os.PathLike) or "\0" in os.fsdecode(value):
        raise ValueError("expected a path, as str or os.PathLike")
    return os.path.expanduser(os.fsdecode(value))  # noqa: PTH111


def _parse_sweep(value: Any) -> str | Mapping[str, Any]:
    if not isinstance(value, Mapping | str | os.PathLike):
        raise ValueError("expected a path, as str or os.PathLike, or a dict")
    return value if isinstance(value, Mapping) else _parse_path(value)


def _parse_integer(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ValueError("expected an integer")
    return operator.index(value)


def _parse_number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError("expected a number")
    return float(value)


def _parse_flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError("expected True or False")
    return bool(value)


# Unlike pydantic's strict types, these accept NumPy scalars; unlike its lax ones, they convert no strings.
PathArgument = Annotated[str | Path, PlainValidator(_parse_path)]
SweepArgument = Annotated[str | Path | Mapping[str, Any], PlainValidator(_parse_sweep)]
Integer = Annotated[int, PlainValidator(_parse_integer)]
Number = Annotated[float, PlainValidator(_parse_number)]
Flag = Annotated[bool, PlainValidator(_parse_flag)]
Text = StrictStr
KeyValues = Mapping[Text, Any] | None


def validate_arguments[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Convert each argument as its annotation says, and raise `InputError` for one of a wrong type."""
    signature = inspect.signature(function)
    adapters = {name: TypeAdapter(parameter.annotation) for name, parameter in signature.parameters.items()}

    @wraps(function)
    def call_validated(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            try:
                bound.arguments[name] = adapters[name].validate_python(value)
            except ValidationError as error:
                cause = error.errors()[0]["msg"].removeprefix("Value error, ")
                raise InputError(f"argument '{name}': {cause}, got {reprlib.repr(value)}") from None
        return function(*bound.args, **bound.kwargs)

    return call_validated

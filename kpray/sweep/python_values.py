"""Conversion of a sweep that was written as a Python dict to the values that a YAML file gives."""

import os
import reprlib
from collections.abc import Mapping
from typing import Any

from kpray.corpora.memory import MemoryCorpus
from kpray.errors import InputError
from kpray.sweep.yaml_document import MAX_YAML_DEPTH, MAX_YAML_VALUES, KeyPath, format_key_path


def convert_value(value: Any, key_path: KeyPath) -> Any:
    """Return a copy of `value` of dicts, lists and scalars. Tuples, ranges, sets, arrays and paths are converted.

    Raises:
        InputError: A value has another type, or exceeds the limits of a sweep file. `key_path` names it.
    """
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars, and pandas' columns
        value = value.tolist()
    if len(key_path) > MAX_YAML_DEPTH or (isinstance(value, range) and value[MAX_YAML_VALUES:]):
        limits = f"{MAX_YAML_VALUES:,} values and {MAX_YAML_DEPTH} levels of nesting"
        raise InputError(f"{format_key_path(key_path[:4])}: may have up to {limits}")
    match value:
        case None | bool() | int() | float() | str() | MemoryCorpus():
            return value
        case os.PathLike():
            return os.fsdecode(value)
        case Mapping():
            return {key: convert_value(item, [*key_path, key]) for key, item in value.items()}
        case list() | tuple() | range() | set() | frozenset():
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            return [convert_value(item, [*key_path, index]) for index, item in enumerate(items)]
    expected = "expected a number, a string, a path, a list or a dict"
    raise InputError(f"{format_key_path(key_path)}: {expected}, got {reprlib.repr(value)}")

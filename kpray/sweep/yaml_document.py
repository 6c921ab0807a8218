"""A parsed YAML file that keeps the line of each key, for error messages."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from yaml.constructor import SafeConstructor

from kpray.corpora.formats.streams import list_streams, normalize_nfc
from kpray.errors import InputError, suggest_choice
from kpray.settings import format_validation_error

type KeyPath = Sequence[str | int]  # the mapping keys and list indices that lead to a value

MAX_YAML_DEPTH, MAX_YAML_VALUES = 30, 250_000
_SYNTAX_HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "expected ':'": "write `key: value`, with a space after the colon",
    "mapping values": "check this line and the one above for their indentation, a no-break space, or a title without #",
}


_TAG_PREFIX = "tag:yaml.org,2002:"
_AMBIGUOUS_TAG = "!ambiguous"
_ZERO_PADDED = re.compile(r"[-+]?0[0-9_]+")


class AmbiguousScalar(str):
    """Unquoted text, such as `010` or `no`, that the type of its setting makes a number, a bool or a name."""

    def infer_value(self) -> Any:
        """Return the number or bool that it spells, for a setting whose type is unknown."""
        for convert in (int, float):
            with suppress(ValueError):
                return convert(self)
        return SafeConstructor.bool_values.get(self.lower(), str(self))


class _Loader(yaml.SafeLoader):
    """A loader that rejects or defers the values that YAML 1.1 misreads. Paths are relative to `directory`."""

    def __init__(self, text: str, directory: Path = Path()) -> None:
        super().__init__(text)
        self.directory = directory

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        """Normalize text to NFC, unless it is a path that exists as written."""
        node = super().compose_scalar_node(anchor)
        if (value := normalize_nfc(node.value)) != node.value:
            path = node.value.partition("{")[0]
            node.value = node.value if path and (self.directory / Path(path).expanduser()).exists() else value
        return node

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """Keep the text of the scalars that YAML 1.1 reads as octal, base 60, dates or yes/no/on/off."""
        tag = super().resolve(kind, value, implicit)
        match tag.removeprefix(_TAG_PREFIX):
            case "bool":
                is_ambiguous = value.lower() not in ("true", "false")
            case "int" | "float":
                is_ambiguous = ":" in value or bool(_ZERO_PADDED.fullmatch(value))
            case "str":
                is_ambiguous = implicit[0] and bool(_ZERO_PADDED.fullmatch(value))
            case name:
                is_ambiguous = name in ("timestamp", "value")
        return _AMBIGUOUS_TAG if is_ambiguous else tag

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Reject duplicate keys. A number that would print differently, such as `1.10`, keeps its text as a key."""
        node, seen_keys = super().compose_mapping_node(anchor), set[Any]()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            value = key.value if key.tag == f"{_TAG_PREFIX}merge" else self.construct_document(key)
            if type(value) in (int, float) and str(value) != key.value:
                key.tag, value = _AMBIGUOUS_TAG, key.value
            if seen_keys & {key.value, value}:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen_keys |= {key.value, value}
        return node

    def compose_sequence_node(self, anchor: Any) -> yaml.SequenceNode:
        """Reject `[22,000]` and `[0,01]`, which YAML reads as two numbers."""
        node = super().compose_sequence_node(anchor)
        for left, right in pairwise(node.value):
            are_scalars = isinstance(left, yaml.ScalarNode) and isinstance(right, yaml.ScalarNode)
            is_adjacent = are_scalars and right.start_mark.index == left.end_mark.index + 1
            if is_adjacent and left.tag == f"{_TAG_PREFIX}int" and _ZERO_PADDED.fullmatch(right.value):
                raise yaml.MarkedYAMLError(
                    problem=f"'{left.value},{right.value}' is ambiguous; write one number without a comma, "
                    "or put a space after the comma between two",
                    problem_mark=left.start_mark,
                )
        return node


_Loader.add_constructor(_AMBIGUOUS_TAG, lambda loader, node: AmbiguousScalar(node.value))


def _validate_size(text: str) -> None:
    """Limit depth and size from the parser's events, since a few lines of aliases can expand to billions of values."""
    anchor_sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []  # the anchor of each, and `value_count` at its start
    value_count = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = value_count - start_count
        elif isinstance(event, yaml.AliasEvent):
            is_recursive = any(anchor == event.anchor for anchor, _ in open_collections)
            value_count += MAX_YAML_VALUES if is_recursive else anchor_sizes.get(event.anchor, 1)
        value_count += isinstance(event, yaml.NodeEvent)
        if len(open_collections) > MAX_YAML_DEPTH:
            limit = f"{MAX_YAML_DEPTH} levels of nesting"
        elif value_count > MAX_YAML_VALUES:
            limit = f"{MAX_YAML_VALUES:,} values, aliases expanded"
        else:
            continue
        mark: Any = event.start_mark
        raise yaml.MarkedYAMLError(problem=f"a sweep file may have up to {limit}", problem_mark=mark)


class YamlDocument:
    """The `content` of the YAML file at `path`. Invalid YAML raises an `InputError` with its line.

    If `content` is given, no file is read, and errors name a value's keys instead of its line.

    Attributes:
        origins: By key path, the location that errors give for a value that is not from the file.
    """

    def __init__(self, path: Path, content: Any = None) -> None:
        self.path, self.content, self._has_file = path, content, content is None
        self.origins: dict[tuple[str | int, ...], str] = {}
        if self._has_file:
            self._read_file()

    def _read_file(self) -> None:
        path = self.path
        text = list_streams(path)[0].read_text()
        try:
            _validate_size(text)
            self._root = _Loader(text, path.parent).get_single_node()
            self.content = _Loader(text, path.parent).get_single_data()
        except yaml.MarkedYAMLError as error:
            problem = error.problem or ""
            mark = error.context_mark if "expected ':'" in problem else error.problem_mark
            hints = "".join(f"; {hint}" for substring, hint in _SYNTAX_HINTS.items() if substring in problem)
            raise InputError(f"{path}, line {mark.line + 1 if mark else 1}: {problem}{hints}") from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise InputError(f"{path}, line {line}: delete the control character U+{error.character:04X}") from None
        except (OSError, RuntimeError, ValueError, yaml.YAMLError) as error:
            raise InputError(f"{path}: cannot be read: {error}") from None

    def build_error(self, key_path: KeyPath, message: str) -> InputError:
        """Return an error with the file name and the line of the last element of `key_path` that the file has."""
        for prefix, origin in self.origins.items():
            if tuple(key_path[: len(prefix)]) == prefix:
                return InputError(f"{origin}: {message}")
        if not self._has_file:
            return InputError(f"{format_key_path(['sweep', *key_path])}: {message}")
        node, line_index = self._root, 0
        for element in key_path:
            if isinstance(node, yaml.MappingNode):
                key, node = next((entry for entry in node.value if entry[0].value == str(element)), (None, None))
                line_index = key.start_mark.line if key else line_index
            elif isinstance(node, yaml.SequenceNode) and isinstance(element, int):
                node = node.value[element]
                line_index = node.start_mark.line
        return InputError(f"{self.path}, line {line_index + 1}: {message}")

    @contextmanager
    def add_error_location(self, *key_path: str | int) -> Iterator[None]:
        """Prefix an `InputError` raised in the context with the file name and the line of `key_path`."""
        try:
            yield
        except InputError as error:
            raise self.build_error(key_path, str(error)) from None

    def parse_mapping(self, key_path: KeyPath, value: Any, valid_keys: Sequence[str] | None = None) -> dict[str, Any]:
        """Return a copy, with string keys, of the mapping `value` at `key_path`. `valid_keys=None` allows any key."""
        if not isinstance(value, dict):
            subject = "a sweep file"
            if key_path:
                subject = f"`{key_path[-1]}`" if isinstance(key_path[-1], str) else "a block"
            examples = f", with keys such as {', '.join(valid_keys[:3])}" if valid_keys else ""
            raise self.build_error(key_path, f"{subject} must hold `key: value` entries{examples}")
        for key in value:
            if valid_keys is not None and key not in valid_keys:
                raise self.build_error([*key_path, key], f"unknown key '{key}'; {suggest_choice(key, valid_keys)}")
        return {str(key): item for key, item in value.items()}

    def parse_model[T: BaseModel](self, key_path: KeyPath, value: Any, model_class: type[T]) -> T:
        """Validate the mapping `value` at `key_path` as a `model_class`."""
        # Error messages quote the first keys as examples, so inherited fields go last.
        valid_keys = sorted(model_class.model_fields, key=lambda name: name not in model_class.__annotations__)
        try:
            return model_class.model_validate(self.parse_mapping(key_path, value, valid_keys))
        except ValidationError as error:
            field_path = error.errors()[0]["loc"][:1]
            message = ": ".join([*map(str, field_path or key_path[-1:]), format_validation_error(error)])
            raise self.build_error([*key_path, *field_path], message) from None


def parse_yaml_value(text: str, location: str) -> Any:
    """Parse `text` as a value of a sweep file. If it is invalid, the `InputError` starts with `location`."""
    try:
        _validate_size(text)
        return _Loader(text).get_single_data()
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{location}: '{text}' is not a YAML value: {getattr(error, 'problem', error)}") from None


def format_key_path(key_path: KeyPath) -> str:
    """Return `key_path` as a Python expression, such as `sweep['grid'][0]`."""
    return f"{key_path[0]}{''.join(f'[{key!r}]' for key in key_path[1:] if key != '')}"


def wrap_in_list(value: Any) -> list[Any]:
    """Return `value` if it is a list, and `[value]` otherwise."""
    return value if isinstance(value, list) else [value]

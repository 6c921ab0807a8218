"""A variant of a sweep: its grid with the settings of `--set`, restricted to the trials that match `--where`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kpray.errors import InputError, suggest_choice
from kpray.files import compute_digest
from kpray.reporting.axes import format_value
from kpray.reporting.search_summary import SEARCH_AXIS
from kpray.storage.records import restore_tuples
from kpray.sweep.grid import parse_axis_values
from kpray.sweep.registry import Registry
from kpray.sweep.yaml_document import YamlDocument, parse_yaml_value, wrap_in_list

MAX_LABEL_LENGTH = 60
SEARCHED_VALUE = "searched"  # For `where`, the value of a setting that a search chooses.
_SEARCH_PREFIX = "search."
_SEARCH_ONLY_KEYS = ("configurations", "max_concurrent")


@dataclass(frozen=True)
class Variant:
    """Changes to a sweep's grid. Values are written as in a grid block, so a list gives several.

    Attributes:
        overrides: Settings that replace those of every block. `search.KEY` replaces a key of every `search`.
        where: The values of settings that a trial must have. A setting that it does not use counts as None.
    """

    overrides: Mapping[str, Any] = field(default_factory=dict)
    where: Mapping[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.overrides or self.where)

    @property
    def label(self) -> str:
        """A directory name that describes the variant, and ends with a digest that distinguishes it from others."""
        items = [sorted(self.overrides.items()), sorted(self.where.items())]
        description = "_".join(f"{key}={value}" for group in items for key, value in group)
        safe_description = re.sub(r"[^\w=.-]+", "-", description, flags=re.ASCII)[:MAX_LABEL_LENGTH]
        return f"{safe_description.strip('-.')}_{compute_digest(repr(items))[:6]}"

    def apply_overrides(self, file: YamlDocument) -> None:
        """Change the blocks of `file`, whose errors about an overridden key then name `--set` instead of a line."""
        if not (self.overrides and file.content.get("grid")):
            return
        raw_blocks = enumerate(wrap_in_list(file.content["grid"]))
        blocks = file.content["grid"] = [file.parse_mapping(["grid", index], block) for index, block in raw_blocks]
        for key, value in self.overrides.items():
            is_search_key = key.startswith(_SEARCH_PREFIX)
            if is_search_key and not any(isinstance(block.get("search"), dict) for block in blocks):
                raise InputError(f"--set {key}: no block of {file.path} has a `search`")
            if any(isinstance(block.get("search"), dict) for block in blocks) and key in _SEARCH_ONLY_KEYS:
                raise InputError(f"--set {key}: this is a key of `search`; write --set {_SEARCH_PREFIX}{key}")
            for index, block in enumerate(blocks):
                if not is_search_key:
                    _override_setting(block, key, value)
                elif isinstance(block.get("search"), dict):
                    block["search"] = block["search"] | {key.removeprefix(_SEARCH_PREFIX): value}
                file.origins["grid", index, *key.split(".", 1)] = f"--set {key}"

    def select_indices(self, trial_settings: Sequence[Mapping[str, Any]], registry: Registry) -> list[int]:
        """Return the indices of those of `trial_settings` that match `where`.

        Raises:
            InputError: A key or a value is invalid, or one of the values matches no trial.
        """
        indices = list(range(len(trial_settings)))
        for position, (key, raw_value) in enumerate(self.where.items()):
            if key not in (*registry.fields, SEARCH_AXIS):
                raise InputError(f"--where: unknown setting '{key}'; {suggest_choice(key, registry.fields)}")
            try:
                expected_values = _parse_filter_values(key, raw_value, registry)
            except InputError as error:
                raise InputError(f"--where: {error}") from None
            values = [restore_tuples(trial_settings[index].get(key)) for index in indices]
            for expected in (value for value in expected_values if value not in values):
                scope = f" that matches {' and '.join(list(self.where)[:position])}" if position else ""
                choices = ", ".join(dict.fromkeys(map(format_value, values)))
                raise InputError(
                    f"--where: no trial{scope} has {key} = {format_value(expected)}; choose from {choices}"
                )
            indices = [index for index, value in zip(indices, values, strict=True) if value in expected_values]
        return indices


def parse_assignments(option: str, assignments: Sequence[str]) -> dict[str, Any]:
    """Parse the KEY=VALUE arguments of `option`, whose values are YAML. A repeated key gets the list of its values."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not (key and text):
            raise InputError(f"{option} takes KEY=VALUE, as in k=10 or 'k=[5, 10]', got '{assignment}'")
        value = parse_yaml_value(text, f"{option} {key}")
        values[key] = [*wrap_in_list(values[key]), *wrap_in_list(value)] if key in values else value
    return values


def _parse_filter_values(key: str, raw_value: Any, registry: Registry) -> list[Any]:
    """Also accept the two values that a grid block cannot have: `SEARCHED_VALUE`, and None for an unused setting."""
    return (
        [raw_value] if raw_value == SEARCHED_VALUE else parse_axis_values(key, raw_value, registry, allow_unused=True)
    )


def _override_setting(block: dict[str, Any], key: str, value: Any) -> None:
    """Set `key` in `block`. It is no longer searched, and leaves its `zip` group if its number of values changes."""
    raw_zip, search = block.get("zip"), block.get("search")
    if isinstance(raw_zip, list) and len(wrap_in_list(value)) != len(wrap_in_list(block.get(key))):
        groups = raw_zip if all(isinstance(item, list) for item in raw_zip) else [raw_zip]
        block["zip"] = [[name for name in group if name != key] for group in groups]
    if isinstance(search, dict) and isinstance(search.get("space"), dict) and key in search["space"]:
        block["search"] = search | {"space": {name: item for name, item in search["space"].items() if name != key}}
        if not block["search"]["space"]:
            del block["search"]
    block[key] = value

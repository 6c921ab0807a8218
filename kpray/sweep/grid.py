"""Expansion of a grid's blocks into distinct trials.

Each YAML value is converted to its setting's declared type first, so that `1e-5` and `0.00001` give one trial.
"""

import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import product
from typing import Annotated, Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from kpray.corpora.catalog import CorpusSource, resolve_source_paths
from kpray.errors import InputError, suggest_choice
from kpray.methods import DEFAULT_METHOD
from kpray.methods.common.settings import StepSettings
from kpray.reporting.search_summary import SEARCH_AXIS
from kpray.settings import SettingError, Settings, format_validation_error, parse_settings
from kpray.sweep.registry import Registry
from kpray.sweep.search import SearchSpec, parse_search
from kpray.sweep.yaml_document import AmbiguousScalar, YamlDocument, wrap_in_list
from kpray.trials.config import EpisodeSettings, TrialConfig

MAX_POINTS = 200_000
BUILTIN_REGISTRY = Registry()

type Factor = list[dict[str, Any]]  # the values of one axis, or of several zipped axes; a block is their product


@dataclass(frozen=True)
class GridPoint:
    """A trial of the grid.

    Attributes:
        axes: Its values of those settings that the grid names and the trial uses.
        search: The search of its block. `trial` then has the first value of each range, until `configure` is called.
        build_trial: Given values for the searched settings, returns the trial that has them.
    """

    trial: TrialConfig
    axes: dict[str, Any]
    block_index: int
    search: SearchSpec | None = None
    build_trial: Callable[[Mapping[str, Any]], TrialConfig] | None = None

    def configure(self, settings: Mapping[str, Any]) -> "GridPoint":
        """Return this point of a search with the given values of its searched settings."""
        assert self.build_trial
        return replace(self, trial=self.build_trial(settings))


def expand_blocks(
    file: YamlDocument, grid: Any, corpora: Mapping[str, CorpusSource], registry: Registry
) -> list[GridPoint]:
    """Return the distinct trials of `grid`, the raw `grid` section of `file`, in order of first occurrence."""
    if not grid:
        raise file.build_error(["grid"], "a sweep needs a `grid` with at least one block")
    raw_blocks = wrap_in_list(grid)
    blocks = [_parse_block(file, index, raw_block, corpora, registry) for index, raw_block in enumerate(raw_blocks)]
    if (point_count := sum(math.prod(map(len, factors)) for factors in blocks)) > MAX_POINTS:
        raise file.build_error(["grid"], f"the grid has {point_count:,} points; the limit is {MAX_POINTS:,}")
    grid_keys = list(dict.fromkeys(key for raw_block in raw_blocks for key in raw_block if key != "zip"))
    searches = _parse_searches(file, raw_blocks, registry)
    points: dict[tuple[Any, ...], GridPoint] = {}
    for index, factors in enumerate(blocks):
        search, block_points = searches.get(index), []
        for build_trial in _generate_trial_builders(file, index, factors, corpora, registry):
            trial = build_trial(search.list_extremes()[0] if search else {})
            values = trial.settings
            if search:
                values = {key: values[key] for key in values.keys() - search.space.keys()} | {SEARCH_AXIS: search.label}
            axes = {key: values[key] for key in grid_keys if key in values}
            block_points.append(GridPoint(trial, axes, index, search, build_trial if search else None))
            points.setdefault(tuple(axes.items()), block_points[-1])
        if search:
            _validate_searched_keys(file, search, block_points)
    _validate_key_usage(file, blocks, grid_keys, list(points.values()))
    return list(points.values())


def has_search(grid: Any) -> bool:
    """Return whether a block of the raw `grid` section has a search. This imports no plug-in."""
    return any(isinstance(block, dict) and SEARCH_AXIS in block for block in wrap_in_list(grid))


def _parse_block(
    file: YamlDocument, index: int, raw_block: Any, corpora: Mapping[str, CorpusSource], registry: Registry
) -> list[Factor]:
    block = file.parse_mapping(["grid", index], raw_block, [*registry.fields, "zip", SEARCH_AXIS])
    block.pop(SEARCH_AXIS, None)
    raw_zip, axes = block.pop("zip", None), {}
    for key, raw_value in block.items():
        with file.add_error_location("grid", index, key):
            axes[key] = parse_axis_values(key, raw_value, registry)
            for name in axes[key] if key in ("target", "source", "test") else ():
                if name is not None and name not in corpora:
                    hint = suggest_choice(name, corpora)
                    raise InputError(f"unknown corpus '{name}'; {hint} Define your own in `corpora`.")
    with file.add_error_location("grid", index, "zip"):
        zip_groups = _parse_zip(raw_zip or [], axes)
    return [
        [dict(zip(keys, values, strict=True)) for values in zip(*(axes[key] for key in keys), strict=True)]
        for keys in dict.fromkeys(zip_groups.get(key, (key,)) for key in axes)
    ]


def _parse_searches(file: YamlDocument, raw_blocks: list[Any], registry: Registry) -> dict[int, SearchSpec]:
    """Return the search of each block that has one, by block index. Equal searches get equal labels."""
    searches: dict[int, SearchSpec] = {}
    distinct: list[SearchSpec] = []
    for index, block in enumerate(raw_blocks):
        if SEARCH_AXIS in block:
            parse_value = partial(_parse_value, registry=registry)
            search = parse_search(file, index, block[SEARCH_AXIS], block, registry, parse_value)
            distinct += [] if search in distinct else [search]
            number = [other for other in distinct if other.algorithm == search.algorithm].index(search) + 1
            searches[index] = replace(search, label=search.algorithm + (f" {number}" if number > 1 else ""))
    return searches


def _validate_searched_keys(file: YamlDocument, search: SearchSpec, points: list[GridPoint]) -> None:
    """Reject a searched setting that no trial of the block uses, or that needs integers and has a range of floats."""
    trials = [point.configure(settings).trial for point in points for settings in search.list_extremes()]
    for key, distribution in search.space.items():
        key_path: list[str | int] = ["grid", points[0].block_index, SEARCH_AXIS, "space", key]
        if not (values := [trial.settings[key] for trial in trials if key in trial.settings]):
            cause = f"{trials[0].data.method} has no such setting, or another setting disables it"
            raise file.build_error(key_path, f"no trial of this block uses `{key}`, so it cannot be searched: {cause}")
        if distribution.keys() & {"uniform", "log_uniform"} and any(isinstance(value, int) for value in values):
            raise file.build_error(key_path, f"{key} takes integers, so it needs `int` or `choice`")


def _parse_zip(raw_zip: Any, axes: Mapping[str, list[Any]]) -> dict[str, tuple[str, ...]]:
    """Return, for each zipped axis, all the axes of its group."""
    if not isinstance(raw_zip, list):
        raise InputError("zip takes a list of axes, as in [data_seed, kmeans_seed], or a list of such lists")
    zip_groups: dict[str, tuple[str, ...]] = {}
    for group in raw_zip if all(isinstance(item, list) for item in raw_zip) else [raw_zip]:
        for key in group:
            if not isinstance(key, str) or key not in axes:
                raise InputError(f"zip names '{key}', which this block does not set; {suggest_choice(key, axes)}")
            if key in zip_groups:
                raise InputError(f"zip names '{key}' twice")
            zip_groups[key] = tuple(group)
        if len({len(axes[key]) for key in group}) > 1:
            lengths = ", ".join(f"{key} has {len(axes[key])}" for key in group)
            raise InputError(f"zip pairs lists of one length, but {lengths}")
    return zip_groups


def _generate_trial_builders(
    file: YamlDocument, index: int, factors: list[Factor], corpora: Mapping[str, CorpusSource], registry: Registry
) -> Iterator[Callable[[Mapping[str, Any]], TrialConfig]]:
    """For each combination of `factors`, yield a function from the values of any searched settings to the trial."""
    get_source = cache(lambda name: resolve_source_paths(corpora[name], file.path.parent))

    def build_trial(combination: tuple[dict[str, Any], ...], searched: Mapping[str, Any]) -> TrialConfig:
        config = {"method": DEFAULT_METHOD} | {key: value for values in combination for key, value in values.items()}
        config |= searched
        method = registry.methods[config["method"]]
        if "target" in config:
            config.setdefault("clusters", corpora[config["target"]].clusters)
        try:
            if "target" in config and method.spec.is_episodic:
                episode_settings = parse_settings(EpisodeSettings, config)
                with file.add_error_location("grid", index):
                    config |= episode_settings.resolve_origin(method.spec.learns_from, get_source(config["target"]))
            return TrialConfig.from_config(config, method, registry.samplers)
        except SettingError as error:
            key_path = [SEARCH_AXIS, "space", error.key] if error.key in searched else [error.key]
            raise file.build_error(["grid", index, *key_path], _describe_error(error, config, registry)) from None

    return (partial(build_trial, combination) for combination in product(*factors))


def _describe_error(error: SettingError, config: Mapping[str, Any], registry: Registry) -> str:
    """Name the method or sampler that rejects a value, since `parse_axis_values` accepted it for another one."""
    if error.key not in config:
        return f"this block needs `{error.key}`" if error.key else str(error)
    sampler = config.get("sampler")
    is_sampler_key = sampler and error.key in registry.samplers[sampler].options_class.model_fields
    return f"for {sampler if is_sampler_key else config['method']}, {error}"


def _validate_key_usage(
    file: YamlDocument, blocks: list[list[Factor]], grid_keys: list[str], points: list[GridPoint]
) -> None:
    """Warn about a key that no trial uses. Reject it where the scores would be mistaken for those of its value."""
    expects_source = any("source" in point.trial.settings or "method" not in point.axes for point in points)
    if expects_source and not any(point.trial.source for point in points):
        for index, factors in enumerate(blocks):
            if any(values.get("source") for factor in factors for values in factor):
                raise file.build_error(
                    ["grid", index, "source"],
                    "no trial trains on `source`, since its method takes no source documents with these settings; "
                    "use `method: finetune`, or `blend` with k of at least `tagger_from`",
                )
    for key in sorted(set(grid_keys).difference(*(point.axes for point in points))):
        for point in points:
            if key == "epochs" and key in point.trial.explicit_keys and isinstance(point.trial.options, StepSettings):
                message = "`steps` overrides `epochs`; set only one of them"
                raise file.build_error(["grid", point.block_index, key], message)
        index = next(index for index, factors in enumerate(blocks) if any(key in factor[0] for factor in factors))
        logging.getLogger(__name__).warning(file.build_error(["grid", index, key], f"no trial uses `{key}`"))


def parse_axis_values(
    key: str, raw_value: Any, registry: Registry = BUILTIN_REGISTRY, allow_unused: bool = False
) -> list[Any]:
    """Return the validated values of the setting `key`.

    A list is an axis of several values. For a setting whose value is itself a list, only a list of lists is.
    With `allow_unused`, `none` and `null` also give None for a setting that has no such value.
    """
    if key == SEARCH_AXIS:  # only tables and filters name its values, which are labels
        return [None if _is_none(value) else str(value) for value in wrap_in_list(raw_value)]
    is_axis = isinstance(raw_value, list)
    if is_axis and _accepts_type(registry.fields[key], tuple):
        is_axis = any(isinstance(item, list) for item in raw_value) or not raw_value
    if is_axis and not raw_value:
        raise InputError(f"{key}: an empty list leaves no trials")
    return [_parse_value(key, value, registry, allow_unused) for value in (raw_value if is_axis else [raw_value])]


def parse_untyped_values(key: str, raw_value: Any) -> list[Any]:
    """Do as `parse_axis_values` for a table whose `key` may be a plug-in's, without importing the plug-in.

    Planning later reports a value that no trial has.
    """
    if key in BUILTIN_REGISTRY.fields:
        with suppress(InputError):
            return parse_axis_values(key, raw_value)
    return list(map(_infer_value, wrap_in_list(raw_value)))


def _infer_value(value: Any) -> Any:
    if isinstance(value, dict):
        raise InputError("expected a value or a list of values")
    if isinstance(value, list):
        return tuple(map(_infer_value, value))
    if isinstance(value, AmbiguousScalar):
        return value.infer_value()
    is_exponential = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+", str(value))  # a string in YAML 1.1
    return float(value) if is_exponential else value


def _is_none(raw_value: Any) -> bool:
    return str(raw_value).lower() in ("none", "null")


def _parse_value(key: str, raw_value: Any, registry: Registry, allow_unused: bool = False) -> Any:
    if _is_none(raw_value) and key in ("source", "test"):
        return None
    try:
        return _validate_value(key, raw_value, registry)
    except InputError:
        if allow_unused and _is_none(raw_value):
            return None
        raise


def _validate_value(key: str, raw_value: Any, registry: Registry) -> Any:
    if isinstance(raw_value, bool) and not _accepts_type(registry.fields[key], bool):
        raise InputError(f"{key}: true and false are not values of this setting")
    value = _convert_value(key, raw_value, registry.fields[key])
    choices = {"method": list(registry.methods), "sampler": list(registry.samplers)}.get(key)
    if choices and value not in choices:
        raise InputError(f"unknown {key} '{value}'; {suggest_choice(value, choices)}")
    return value


def _convert_value(key: str, raw_value: Any, fields: list[FieldInfo]) -> Any:
    """Accept a value that any of `fields` accepts. Each trial's own method and sampler validate it again."""
    messages = []
    for field in reversed(fields):
        try:
            return _get_type_adapter(field).validate_python(raw_value)
        except ValidationError as error:
            messages.append(format_validation_error(error))
    hint = "; write a list as [a, b]" if isinstance(raw_value, str) and "," in raw_value else ""
    display_value = "that" if isinstance(raw_value, list | dict) else repr(raw_value)
    raise InputError(f"{key} cannot be {display_value}: {messages[0]}{hint}")


def _accepts_type(fields: list[FieldInfo], value_type: type) -> bool:
    annotations = (annotation for field in fields for annotation in (field.annotation, *get_args(field.annotation)))
    return any((get_origin(annotation) or annotation) is value_type for annotation in annotations)


@lru_cache(maxsize=512)
def _get_type_adapter(field: FieldInfo) -> TypeAdapter[Any]:
    constrained_type: Any = Annotated[(field.annotation, *field.metadata, None)]
    return TypeAdapter(constrained_type, config=Settings.model_config)

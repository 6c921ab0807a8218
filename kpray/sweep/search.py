"""The `search` key of a grid block: the ranges of the searched settings, and how they are explored."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from kpray.errors import InputError, suggest_choice
from kpray.reporting.axes import SEED_AXES
from kpray.settings import Name, Seed
from kpray.sweep.registry import Registry
from kpray.sweep.yaml_document import YamlDocument

MAX_CONFIGURATIONS = 1000
DEFAULT_TPE_CONCURRENCY = 4
_EXAMPLES = {"log_uniform": "[1e-5, 1e-3]", "uniform": "[0, 0.3]", "int": "[3, 30]", "choice": "[2, 4, 8]"}

type Space = dict[str, dict[str, list[Any]]]  # by setting, such as {"warmup": {"uniform": [0, 0.3]}}


class SearchOptions(BaseModel):
    """The keys of `search`.

    Attributes:
        space: The distribution of each searched setting.
        configurations: The number of configurations to try.
        algorithm: How configurations are chosen.
        scheduler: How poor configurations are pruned. YAML's null means "none".
        metric: The dev metric to optimize. None selects `f1`, or `f1_unseen` for episodes.
        seed: The seed of the algorithm.
        max_concurrent: The number of configurations that may be in progress at once.
    """

    model_config = ConfigDict(frozen=True)

    space: dict[str, Any]
    configurations: Annotated[StrictInt, Field(ge=1, le=MAX_CONFIGURATIONS)] = 30
    algorithm: Literal["tpe", "random"] = "tpe"
    scheduler: Literal["asha", "none"] | None = "asha"
    metric: Name | None = None
    seed: Annotated[Seed, Field(strict=True)] = 0
    max_concurrent: Annotated[StrictInt, Field(ge=1)] | None = None


@dataclass(frozen=True)
class SearchSpec:
    """A validated `search`. The attributes are those of `SearchOptions`, with defaults resolved.

    Attributes:
        label: The value of the axis `search`, which distinguishes the different searches of one sweep.
    """

    space: Space
    configuration_count: int
    algorithm: Literal["tpe", "random"]
    prunes: bool
    metric: str | None
    seed: int
    max_concurrent: int
    label: str = ""

    def get_identity(self) -> list[Any]:
        """Return what the search's ID hashes. It omits `configuration_count`, so that a search can be extended."""
        concurrency = self.max_concurrent if self.algorithm == "tpe" else None  # only TPE's choices depend on it
        return [sorted(self.space.items()), self.algorithm, self.prunes, self.seed, concurrency]

    def list_extremes(self) -> list[dict[str, Any]]:
        """Return configurations that together have every bound and choice. The first has each first value."""
        values = {key: arguments for key, distribution in self.space.items() for arguments in distribution.values()}
        first = {key: values[key][0] for key in values}
        return [first, *(first | {key: value} for key in sorted(values) for value in values[key][1:])]


def parse_search(
    file: YamlDocument,
    block_index: int,
    raw_search: Any,
    block_keys: Collection[str],
    registry: Registry,
    parse_value: Callable[[str, Any], Any],
) -> SearchSpec:
    """Validate the `search` of a block that sets `block_keys`. `parse_value(key, raw_value)` validates one value."""
    key_path: list[str | int] = ["grid", block_index, "search"]
    options, space = file.parse_model(key_path, raw_search, SearchOptions), {}
    if not options.space:
        raise file.build_error([*key_path, "space"], "space needs a setting, as in `warmup: {uniform: [0, 0.3]}`")
    for key, raw_distribution in file.parse_mapping([*key_path, "space"], options.space, [*registry.fields]).items():
        with file.add_error_location(*key_path, "space", key):
            if key in block_keys:
                raise InputError(f"`{key}` is both searched and set by this block; remove one of the two")
            if key in SEED_AXES:
                raise InputError(f"`{key}` cannot be searched; list seeds in the block, and the search averages them")
            if key not in registry.method_keys:
                raise InputError(f"only a method's settings can be searched; list the values of `{key}` in the block")
            space[key] = _parse_distribution(key, raw_distribution, parse_value)
    concurrency = options.max_concurrent or (
        DEFAULT_TPE_CONCURRENCY if options.algorithm == "tpe" else MAX_CONFIGURATIONS
    )
    prunes = options.scheduler == "asha"
    return SearchSpec(
        space, options.configurations, options.algorithm, prunes, options.metric, options.seed, concurrency
    )


def _parse_distribution(key: str, raw_value: Any, parse_value: Callable[[str, Any], Any]) -> dict[str, list[Any]]:
    if not (isinstance(raw_value, dict) and len(raw_value) == 1):
        examples = ", ".join(f"{{{kind}: {example}}}" for kind, example in _EXAMPLES.items())
        raise InputError(f"{key}: expected one distribution, as in {examples}")
    ((kind, arguments),) = raw_value.items()
    if kind not in _EXAMPLES:
        raise InputError(f"{key}: unknown distribution '{kind}'; {suggest_choice(kind, _EXAMPLES)}")
    if not (isinstance(arguments, list) and arguments and (kind == "choice" or len(arguments) == 2)):
        expected = "a list of values" if kind == "choice" else "a lower and an upper bound"
        raise InputError(f"{key}: {kind} takes {expected}, as in {_EXAMPLES[kind]}")
    values = [parse_value(key, argument) for argument in arguments]
    if kind == "choice":
        return {kind: list(dict.fromkeys(values))}
    low, high = values
    if not {type(low), type(high)} <= {int, float}:
        raise InputError(f"{key}: {kind} takes two numbers, got {values}; use `choice` for other values")
    if kind == "int" and (low % 1 or high % 1):
        raise InputError(f"{key}: int takes two integers, got {values}; use `uniform` for fractions")
    if not low < high:
        raise InputError(f"{key}: the lower bound must be less than the upper bound, got {values}")
    if kind == "log_uniform" and low <= 0:
        raise InputError(f"{key}: the bounds of log_uniform must be above 0, got {values}")
    return {kind: list(map(int if kind == "int" else float, values))}

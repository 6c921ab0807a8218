"""The view of one hyperparameter search that search.csv and the report are built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from kpray.reporting.axes import build_csv_row

SEARCH_AXIS = "search"  # Names the search that chose a trial's settings. Other trials do not use this axis.
SEARCH_FILE = "search.csv"


@dataclass(frozen=True)
class ConfigurationSummary:
    """One configuration of a search.

    Attributes:
        settings: The value of each searched setting.
        status: "done" if all seeds were trained in full. "missing" if it was started and has not ended.
        dev_score: The mean over the seeds that were scored. Only the scores of "done" configurations are comparable.
        trained_seeds: The number of seeds behind `dev_score`. It is below 1 if the first training was cut short.
        seconds: The time that workers spent on this configuration.
        elapsed_seconds: The sum of `seconds` over this configuration and all earlier ones.
        selected: Whether this configuration won the finished search.
        trial_ids: The IDs of its records and failures in the store. Their only scores may be dev scores.
    """

    settings: Mapping[str, Any]
    status: Literal["done", "pruned", "failed", "missing"]
    dev_score: float | None = None
    trained_seeds: float = 0
    seconds: float = 0
    elapsed_seconds: float = 0
    selected: bool = False
    trial_ids: Sequence[str] = ()


@dataclass(frozen=True)
class SearchSummary:
    """A search, with the configurations that it has started, in order.

    Attributes:
        axes: The block's grid values, without the seeds.
        space: By setting, its distribution as in the sweep file, such as `{"log_uniform": [1e-5, 1e-3]}`.
        metric: The dev metric whose mean over `seed_count` seeds is the objective.
        configuration_count: The number of configurations of the finished search.
    """

    axes: Mapping[str, Any]
    space: Mapping[str, Mapping[str, Sequence[Any]]]
    metric: str
    higher_is_better: bool
    seed_count: int
    configuration_count: int
    configurations: Sequence[ConfigurationSummary] = ()


def build_search_rows(searches: Sequence[SearchSummary]) -> list[dict[str, Any]]:
    """Return the rows of search.csv: one per configuration, all with the same columns."""
    keys = dict.fromkeys(key for group in ("axes", "space") for search in searches for key in getattr(search, group))
    columns = ("dev_score", "status", "selected", "trained_seeds", "seconds", "elapsed_seconds")
    return [
        build_csv_row(
            {**keys, **search.axes, **configuration.settings},
            {"configuration": number, "metric": search.metric} | {key: getattr(configuration, key) for key in columns},
        )
        for search in searches
        for number, configuration in enumerate(search.configurations, 1)
    ]

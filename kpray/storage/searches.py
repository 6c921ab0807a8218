"""The stored state of a hyperparameter search: its configurations in order, and what was decided about each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypedDict

from pydantic import FiniteFloat, TypeAdapter

from kpray.storage.records import FORMAT_VERSION, Identifier, SettingValue, restore_tuples

Status = Literal["done", "pruned", "failed", "missing"]


@dataclass
class ConfigurationRecord:
    """One configuration of a search. The field names are part of the stored format.

    Attributes:
        settings: The value of each searched setting.
        status: "missing" until the configuration has ended.
        scores: The dev score at each rung that it has completed, or None for a rung that it skipped.
        trained_seeds: The number of seeds behind the last score.
        seconds: The duration of its trainings and evaluations.
        trial_ids: The IDs of its records and failures.
    """

    settings: dict[str, Any]
    status: Status = "missing"
    scores: list[float | None] = field(default_factory=list)
    trained_seeds: float = 0
    seconds: float = 0
    trial_ids: list[str] = field(default_factory=list)

    @property
    def score(self) -> float | None:
        """The score at the last completed rung."""
        return self.scores[-1] if self.scores else None


@dataclass
class SearchRecord:
    """The configurations that a search has started. `is_exhausted` means that its space has no others."""

    configurations: list[ConfigurationRecord] = field(default_factory=list)
    is_exhausted: bool = False

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Deserialize a stored search. Empty `content` gives one that has not started."""
        configurations = []
        for entry in content.get("configurations", []):
            values = {key: entry[key] for key in _StoredConfiguration.__annotations__}
            configurations.append(ConfigurationRecord(**values | {"settings": restore_tuples(entry["settings"])}))
        return cls(configurations, content.get("exhausted", False))

    def to_dict(self) -> dict[str, Any]:
        configurations = list(map(vars, self.configurations))
        return {"format": FORMAT_VERSION, "configurations": configurations, "exhausted": self.is_exhausted}

    def count_remaining(self, configuration_count: int) -> int:
        """Return how many of the first `configuration_count` configurations have not ended."""
        started = self.configurations[:configuration_count]
        unstarted_count = 0 if self.is_exhausted else configuration_count - len(started)
        return unstarted_count + sum(configuration.status == "missing" for configuration in started)

    def find_winner(self, configuration_count: int, higher_is_better: bool) -> ConfigurationRecord | None:
        """Return the best of the first `configuration_count` configurations, once all of them have ended."""
        if self.count_remaining(configuration_count):
            return None
        return find_best(self.configurations[:configuration_count], "done", higher_is_better)


def find_best(
    configurations: Sequence[ConfigurationRecord], status: Status, higher_is_better: bool
) -> ConfigurationRecord | None:
    """Return the configuration with `status` that has the best score at the highest rung. The first wins a tie."""
    sign = 1 if higher_is_better else -1
    candidates = (configuration for configuration in configurations if configuration.status == status)
    return max(candidates, key=lambda candidate: (len(candidate.scores), sign * (candidate.score or 0)), default=None)


class _StoredConfiguration(TypedDict):
    settings: dict[str, SettingValue]
    status: Status
    scores: list[FiniteFloat | None]
    trained_seeds: FiniteFloat
    seconds: FiniteFloat
    trial_ids: list[Identifier]


class _StoredSearch(TypedDict):
    configurations: list[_StoredConfiguration]
    exhausted: bool


SEARCH_SCHEMA = TypeAdapter(_StoredSearch)

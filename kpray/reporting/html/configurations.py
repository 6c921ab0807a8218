"""Grouping a sweep's trials into configurations, and labelling them, for the report's plots and examples."""

import math
import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kpray.reporting.axes import SEED_AXES, collect_axis_values, format_label, group_by, group_by_configuration
from kpray.reporting.names import SELF_EXPLANATORY_AXES
from kpray.reporting.trial_summary import TrialSummary

_CORPUS_AXES = ("target", "test")  # Scores are comparable only if these axes are equal.


@dataclass(frozen=True)
class Configuration:
    """Trials that differ only in their seeds, and the other `axes`, which they share."""

    axes: Mapping[str, Any]
    trials: Sequence[TrialSummary]

    @property
    def is_episodic(self) -> bool:
        return self.trials[0].episodic

    @property
    def displayed_metrics(self) -> tuple[str, ...]:
        """The metrics that the report shows. For episodes, `f1` is always accompanied by `f1_unseen`."""
        return ("f1", "f1_unseen") if self.is_episodic else ("f1",)

    @property
    def mean_f1(self) -> float:
        return statistics.fmean(self.list_test_scores())

    def list_test_scores(self, metric: str = "f1") -> list[float]:
        """Return the finite test scores of the trials for `metric`."""
        return [score for trial in self.trials if math.isfinite(score := trial.get_score("test", metric))]

    def format_name(self, axes: Collection[str]) -> str:
        """Return a label with the configuration's values of `axes`."""
        return format_label(((axis, value) for axis, value in self.axes.items() if axis in axes), SELF_EXPLANATORY_AXES)


def list_scored_configurations(trials: Sequence[TrialSummary]) -> list[Configuration]:
    """Return the configurations that have at least one test F1 score, in grid order."""
    configurations = [
        Configuration({axis: value for axis, value in group[0].axes.items() if axis not in SEED_AXES}, group)
        for group in group_by_configuration(trials, SEED_AXES)
    ]
    return list(filter(Configuration.list_test_scores, configurations))


def group_configurations(
    configurations: Iterable[Configuration], axes: Sequence[str] = _CORPUS_AXES
) -> list[list[Configuration]]:
    """Group `configurations` by their values of `axes`, by default by corpus. Episodic ones get separate groups."""
    return list(group_by(configurations, lambda item: (item.is_episodic, *map(item.axes.get, axes))).values())


def list_varying_axes(configurations: Iterable[Configuration]) -> list[str]:
    """Return the axes that have several values among `configurations`, in grid order."""
    values = collect_axis_values(configuration.trials[0] for configuration in configurations)
    return [axis for axis in values if len(values[axis]) > 1 and axis not in SEED_AXES]


def format_title(group: Sequence[Configuration], axes: Collection[str]) -> str:
    """Return a label with the corpora and those `axes` whose value is the same in the whole `group`."""
    shared_axes = {item[0] for item in group[0].axes.items() if all(item in member.axes.items() for member in group)}
    return group[0].format_name(shared_axes & {*axes, *_CORPUS_AXES})

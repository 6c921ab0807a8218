"""The results of a sweep, and the queries that commands run on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kpray.errors import InputError, suggest_choice
from kpray.reporting.aggregation import aggregate_table
from kpray.reporting.axes import SEED_AXES, build_csv_row, collect_axis_values, format_value, group_by_configuration
from kpray.reporting.search_summary import SearchSummary
from kpray.reporting.selection import find_incomparable_setting, select_best
from kpray.reporting.spec import TableSpec
from kpray.reporting.table import Table
from kpray.reporting.trial_summary import TrialSummary

_MAIN_METRICS = ("precision", "recall", "f1")
_NON_CONFIGURATION_AXES = (*SEED_AXES, "test", "test_size")


@dataclass(frozen=True)
class SweepResults:
    """The summaries of a sweep's trials in grid order, including failed and missing trials, and of its searches."""

    trials: Sequence[TrialSummary]
    searches: Sequence[SearchSummary] = ()

    def filter(self, where: Mapping[str, Any]) -> "SweepResults":
        """Return the results of the trials that match every entry of `where`.

        Args:
            where: The expected value of each axis, or its `format_value` string. An unused axis counts as None.

        Raises:
            InputError: If no trial uses one of the axes, or no trial matches.
        """
        trials = self.trials
        for axis, expected in where.items():
            if axis not in (valid_axes := {name for trial in trials for name in trial.axes}):
                raise InputError(f"no trial has the setting '{axis}'; {suggest_choice(axis, valid_axes)}")
            values = [trial.axes.get(axis) for trial in trials]
            trials = [trial for trial in trials if expected in (value := trial.axes.get(axis), format_value(value))]
            if not trials:
                hint = suggest_choice(expected, set(map(format_value, values)))
                raise InputError(f"no trial has {axis} = {expected}; {hint}")
        return SweepResults(trials)

    def get_best_trial(self, metric: str = "f1") -> TrialSummary:
        """Return the best seed of the best configuration, both ranked by `metric` on the dev split.

        Configurations are ranked as a table's `select` ranks them. Test scores are never used.

        Raises:
            InputError: If no trial has finished, or the dev scores are missing or cannot be compared.
        """
        groups = group_by_configuration(self.trials, _NON_CONFIGURATION_AXES)
        finished_groups = [[trial for trial in group if trial.is_finished] for group in groups]
        candidates = {index: group for index, group in enumerate(groups) if finished_groups[index]}
        _validate_comparable([group[0] for group in finished_groups if group])
        seed_trials = finished_groups[select_best(candidates, metric)]
        return seed_trials[select_best({index: [trial] for index, trial in enumerate(seed_trials)}, metric)]

    def build_table(self, name: str, spec: TableSpec) -> Table:
        """Return the table that `spec` defines. See `aggregation.aggregate_table`."""
        return aggregate_table(name, spec, self.trials)

    def to_rows(self) -> list[dict[str, Any]]:
        """Return the rows of trials.csv: one per trial, all with the same columns."""
        axes = collect_axis_values(self.trials)
        columns = {metric: ("test", metric) for metric in (*_MAIN_METRICS, *self._list_metrics("test"))}
        columns |= {f"dev_{metric}": ("dev", metric) for metric in self._list_metrics("dev")}
        rows = []
        for trial in self.trials:
            scores = {column: trial.scores.get(split, {}).get(metric) for column, (split, metric) in columns.items()}
            results = scores | {"seconds": trial.seconds, "status": trial.status, "id": trial.id}
            rows.append(build_csv_row({axis: trial.axes.get(axis) for axis in axes}, results))
        return rows

    def _list_metrics(self, split: str) -> list[str]:
        metrics = {metric for trial in self.trials for metric in trial.scores.get(split, {})}
        return [metric for metric in _MAIN_METRICS if metric in metrics] + sorted(metrics.difference(_MAIN_METRICS))


def _validate_comparable(trials: Sequence[TrialSummary]) -> None:
    """Raise `InputError` unless the configurations can be ranked. `trials` holds one finished trial of each."""
    if not trials:
        causes = "none of these trials has finished, or their corpus, model or plug-in has changed since the last run"
        raise InputError(f"{causes}; run the sweep first, with the same --out")
    if key := find_incomparable_setting(trials):
        values = ", ".join(sorted({format_value(trial.axes[key]) for trial in trials if key in trial.axes}))
        raise InputError(f"dev scores do not compare across {key}; add --where {key}=… with one of {values}")
    if len(trials) > 1 and not all("dev" in trial.scores for trial in trials):
        raise InputError("selection needs dev scores, which these trials lack; name one configuration with --where")

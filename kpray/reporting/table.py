"""An aggregated table: the numbers that every output format shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kpray.reporting.axes import UNUSED, AxisKey, build_csv_row, collect_axis_values, group_by
from kpray.reporting.layout import TableLayout
from kpray.reporting.metrics import COUNT_METRICS
from kpray.reporting.names import DisplayNames
from kpray.reporting.published_scores import PublishedScore
from kpray.reporting.selection import CONDITION_AXES, DevSelection, get_metric_sign, select_on_dev
from kpray.reporting.significance.pairing import PairedDifferences
from kpray.reporting.spec import TableSpec

type CellKey = tuple[AxisKey, AxisKey]  # A row and a column.

# Rows are scored on the same data if they agree on these axes, on the test corpus and on truncation.
_TEST_SET_AXES = ("split", "ways", "shots", "labels", "test_size", "test_episodes")


@dataclass(frozen=True)
class Comparison:
    """The significance test of one score against the baseline's.

    Attributes:
        pairs: The paired differences that were tested.
        p_value: The two-sided p-value.
        adjusted_p_value: The p-value after Holm's correction over the whole table.
        min_adjusted_p_value: The lowest adjusted p-value that any scores could give with this number of pairs.
        level: The significance level.
    """

    pairs: PairedDifferences
    p_value: float
    adjusted_p_value: float
    min_adjusted_p_value: float
    level: float

    @property
    def has_enough_pairs(self) -> bool:
        """Whether the test can reach the significance level at all."""
        return self.min_adjusted_p_value < self.level

    @property
    def arrow(self) -> str:
        """The direction of a significant difference from the baseline, or an empty string."""
        return "" if self.adjusted_p_value >= self.level else "↑" if sum(self.pairs.differences) > 0 else "↓"


@dataclass(frozen=True)
class ComparisonFamily:
    """The set of significance tests of a table, which are corrected together.

    Attributes:
        baseline_rows: The rows that the other rows are tested against.
        planned_count: The number of tests, including those that wait for unfinished trials.
        has_untested_cells: Whether the baseline has no score to compare some cell with.
    """

    baseline_rows: set[AxisKey]
    planned_count: int
    has_untested_cells: bool


@dataclass(frozen=True)
class Score:
    """The statistics of one metric over the trials of one cell.

    Attributes:
        values: One value for each trial that has a finite score.
        mean: The mean of `values`, or None if there are none.
        spreads: The sample "variance" and "std" of two or more values; "ci95", the half-width of the 95% confidence
            interval, if the table shows it; and "low" and "high", the mean bounds of the trials' bootstrap intervals
            over episodes. A statistic that is not available is omitted.
        expected_count: The number of planned trials, or 0 if they do not report the metric.
        training_count: The number of distinct trainings behind `values`.
        published: The paper's score for the cell.
        comparison: The test against the baseline, once it can be run.
    """

    values: Sequence[float]
    mean: float | None
    spreads: Mapping[str, float]
    expected_count: int
    training_count: int
    published: PublishedScore | None
    comparison: Comparison | None = None

    @property
    def trial_count(self) -> int:
        """The number of trials that have a score."""
        return len(self.values)

    def to_dict(self) -> dict[str, Any]:
        """Return every column that a table's CSV file can have for this score. The keys are a stored format."""
        published, comparison = self.published, self.comparison
        return {
            "mean": self.mean,
            **{name: self.spreads.get(name) for name in ("variance", "std", "ci95", "low", "high")},
            "n": self.trial_count,
            "expected": self.expected_count,
            "distinct": self.training_count,
            "paper": published and published.value,
            "paper_spread": published and published.spread,
            "pairs": comparison and comparison.pairs.count,
            "p": comparison and comparison.p_value,
            "p_adjusted": comparison and comparison.adjusted_p_value,
        }


@dataclass(frozen=True)
class Cell:
    """One combination of a row and a column.

    Attributes:
        axes: The values of the row and column axes.
        scores: The statistics of each metric.
        selected_values: The value chosen on dev for each `select` axis; `UNUSED` until the cell has a score.
        selection: The selection that determined the cell's trials.
    """

    axes: Mapping[str, Any]
    scores: dict[str, Score]
    selected_values: Mapping[str, Any]
    selection: DevSelection

    @property
    def is_provisional(self) -> bool:
        """Whether the cell shows a candidate that was selected while others were unfinished."""
        return self.selection.is_provisional and any(score.values for score in self.scores.values())


@dataclass(frozen=True)
class DevRanking:
    """Cells of one column whose rows differ only in hyperparameters, ranked on dev scores.

    Attributes:
        axes: The hyperparameters that differ.
        metric: The dev metric that ranks the cells.
        best_cell: The winner, which alone can be bold.
        other_cells: The other cells.
    """

    axes: list[str]
    metric: str
    best_cell: CellKey
    other_cells: list[CellKey]


@dataclass(frozen=True)
class Table:
    """A table's cells, before any formatting.

    Attributes:
        name: The table's key under `tables:`, which is also the stem of its file names.
        spec: The table's definition.
        layout: The table's trials and the role of each axis.
        rows: The values of `layout.row_axes` for each row, in order.
        columns: The values of `layout.column_axes` for each column, in order.
        metrics: The spec's metrics, and any metric that must accompany them.
        cells: The cells by row and column. A combination that is not in the grid is omitted.
        comparison_family: The significance tests, if the spec has a `baseline`.
        uses_default_names: Whether to show the built-in display names, or the sweep file's keys and values.
    """

    name: str
    spec: TableSpec
    layout: TableLayout
    rows: list[AxisKey]
    columns: list[AxisKey]
    metrics: tuple[str, ...]
    cells: Mapping[CellKey, Cell]
    comparison_family: ComparisonFamily | None = None
    uses_default_names: bool = True

    @cached_property
    def names(self) -> DisplayNames:
        return DisplayNames(self.spec.names, collect_axis_values(self.layout.trials), self.uses_default_names)

    @property
    def prediction_metrics(self) -> list[str]:
        """The metrics that depend on the trials' predictions, which excludes counts."""
        return [metric for metric in self.metrics if metric not in COUNT_METRICS]

    @property
    def comparisons(self) -> list[Comparison]:
        """The significance tests that have been run."""
        return [score.comparison for score in self.list_scores(*self.metrics) if score.comparison]

    @cached_property
    def metric_signs(self) -> dict[str, int]:
        """For each metric, 1 if higher is better, -1 if lower is, and 0 if it has no best value."""
        return {metric: get_metric_sign(metric, self.layout.trials) for metric in self.metrics}

    @cached_property
    def selected_axes(self) -> list[str]:
        """The `select` axes for which some cell has a selected value."""
        keys = [cell.selection.values for cell in self.cells.values()]
        return [axis for index, axis in enumerate(self.spec.select) if any(key[index] is not UNUSED for key in keys)]

    @cached_property
    def dev_rankings(self) -> list[DevRanking]:
        """The rankings of a table of test scores with default rows. Cells without dev scores are in none."""
        if self.spec.rows is not None or self.spec.split != "test":
            return []
        hyperparameters = [axis for axis in self.layout.row_axes if axis not in CONDITION_AXES]

        def get_condition(key: CellKey) -> AxisKey:
            values = (value for axis, value in self.cells[key].axes.items() if axis not in hyperparameters)
            return (*values, *self._describe_test_set(key[0]))

        rankings = []
        for keys in group_by(self.cells, get_condition).values():
            if winner := select_on_dev({key: self.cells[key].selection.trials for key in keys}, self.spec):
                axes = [axis for axis in hyperparameters if len({self.cells[key].axes[axis] for key in keys}) > 1]
                best_cell, metric = winner
                rankings.append(DevRanking(axes, metric, best_cell, [key for key in keys if key != best_cell]))
        return rankings

    def group_comparable_rows(self) -> list[list[AxisKey]]:
        """Return the rows in groups that are scored on the same data."""
        return list(group_by(self.rows, self._describe_test_set).values())

    def list_scores(self, *metrics: str) -> list[Score]:
        """Return the scores of all cells for `metrics`."""
        return [cell.scores[metric] for cell in self.cells.values() for metric in metrics]

    def to_rows(self) -> list[dict[str, Any]]:
        """Return the rows of the table's CSV file, one per cell.

        A score's columns are prefixed with the name of its metric, unless that is the spec's only metric.
        """
        score_columns = {metric: self._list_score_columns(metric) for metric in self.metrics}
        rows = []
        for cell in self.cells.values():
            results: dict[str, Any] = {}
            for metric, columns in score_columns.items():
                prefix, values = "" if self.spec.metric == (metric,) else f"{metric}_", cell.scores[metric].to_dict()
                results |= {prefix + column: values[column] for column in columns}
            results |= cell.selection.to_dict() if self.spec.select else {}
            rows.append(build_csv_row({**cell.axes, **cell.selected_values}, results))
        return rows

    def _describe_test_set(self, row: AxisKey) -> AxisKey:
        axes = {**self.layout.fixed_values, **dict(zip(self.layout.row_axes, row, strict=True))}
        corpus = axes["test"] if isinstance(axes.get("test"), str) else axes.get("target")
        truncation = ("cut", axes.get("max_length")) if axes.get("long_documents") == "cut" else ()
        return (corpus, *map(axes.get, _TEST_SET_AXES), *truncation)

    def _list_score_columns(self, metric: str) -> list[str]:
        """Return the keys of `Score.to_dict` that this table writes for `metric`, in order."""
        columns = ["mean", "variance", "std", "n", "expected", "distinct"]
        columns += {"ci95": ["ci95"], "episodes": ["low", "high"]}.get(self.spec.spread, [])
        if (paper := self.spec.paper) and metric in paper.metrics:
            has_spreads = any(score.spread is not None for scores in paper.scores.values() for score in scores.values())
            columns += ["paper", "paper_spread"] if has_spreads else ["paper"]
        is_tested = self.comparison_family and metric not in COUNT_METRICS
        return [*columns, "pairs", "p", "p_adjusted"] if is_tested else columns

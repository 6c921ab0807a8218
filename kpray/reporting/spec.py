"""The definition of one table: an entry under `tables:` in a sweep file."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from kpray.errors import InputError, suggest_choice
from kpray.reporting.axes import NameList
from kpray.reporting.metrics import COUNT_METRICS, METRICS_WITH_INTERVAL, PER_TYPE_METRICS
from kpray.reporting.published_scores import PublishedResults
from kpray.reporting.trial_summary import TYPE_AXIS, Scores, TrialSummary


class TableSpec(BaseModel):
    """An entry under `tables:`. The field names are the sweep file's keys.

    Attributes:
        where: A value or a list of values for each axis to filter on. Trials that do not use the axis are kept.
        rows: The row axes. Defaults to the other axes that vary, except seeds.
        columns: The column axes. Defaults to `k` if it varies.
        metric: The metrics to show in each cell.
        split: The split whose scores are shown.
        spread: The statistic shown beside each mean.
        select: The axes whose values are selected in each cell by the best mean dev score.
        caption: Text that replaces the generated caption. The note below the table is always generated.
        names: Display names, keyed by an axis, a metric or `AXIS=VALUE`.
        width: The space that the LaTeX table and a figure of `lines` must fit.
        decimals: The number of decimal places of each score.
        paper: Published scores to show beside the sweep's own.
        figure: The kind of plot to write as PDF and PNG, if any.
        baseline: The row axis values of the row that the other rows are tested against.
        level: The family-wise significance level of those tests.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    where: dict[str, Any] = Field(default_factory=dict)
    rows: NameList | None = None
    columns: NameList | None = None
    metric: NameList = Field(default=("f1",), min_length=1)
    split: Literal["test", "dev"] = "test"
    spread: Literal["variance", "std", "ci95", "episodes"] = "variance"
    select: NameList = ()
    caption: str = ""
    names: dict[str, Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]] = Field(default_factory=dict)
    width: Literal["column", "page", "wide"] = "page"
    decimals: int = Field(default=2, ge=0, le=10)
    paper: PublishedResults | None = None
    figure: Literal["bars", "box", "lines"] | None = None
    baseline: dict[str, Any] = Field(default_factory=dict)
    level: float = Field(default=0.05, gt=0, lt=1)

    @property
    def is_per_type(self) -> bool:
        """Whether the table shows scores by span type."""
        return TYPE_AXIS in (*self.where, *(self.rows or ()), *(self.columns or ()))

    def get_scores(self, trial: TrialSummary) -> Scores:
        """Return the scores of `trial` that the table reads."""
        return trial.get_type_scores(self.split) if self.is_per_type else trial.scores.get(self.split, {})

    def validate_metrics(self, valid_metrics: Collection[str]) -> None:
        """Raise `InputError` if a metric is not in `valid_metrics`, is repeated, or conflicts with another key."""
        published_metrics = self.paper.metrics if self.paper else ()
        for metric in (*self.metric, *published_metrics):
            if self.is_per_type and metric not in PER_TYPE_METRICS:
                raise InputError(f"'{metric}' is not computed per type; {suggest_choice(metric, PER_TYPE_METRICS)}")
            if not self.is_per_type and metric in COUNT_METRICS:
                raise InputError(f"'{metric}' is counted per type; add {TYPE_AXIS} to rows or columns")
            if not self.is_per_type and metric not in valid_metrics:
                raise InputError(f"unknown metric '{metric}'; {suggest_choice(metric, valid_metrics)}")
            if self.metric.count(metric) > 1 or published_metrics.count(metric) > 1:
                raise InputError(f"the metric '{metric}' is named more than once")
        if published_metrics and set(published_metrics).isdisjoint(self.metric):
            raise InputError(f"paper: its figures are of {', '.join(published_metrics)}, which the table does not show")
        if self.spread == "episodes" and (self.is_per_type or set(METRICS_WITH_INTERVAL).isdisjoint(self.metric)):
            raise InputError(f"spread: episodes requires the overall {' or '.join(METRICS_WITH_INTERVAL)} as a metric")

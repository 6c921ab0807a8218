"""The view of one trial that tables and the report are built from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kpray.reporting.metrics import CORPUS_SPANS

TYPE_AXIS = "type"  # The span type, which is an axis of per-type tables but never of a grid.

type Scores = Mapping[str, float]  # Keyed by metric name.


@dataclass(frozen=True)
class TrialSummary:
    """A trial's manifest entry, joined with its stored record if it has finished.

    Attributes:
        axes: The trial's grid values. An axis that it does not use is omitted; None is a value (`source: null`).
        status: "done" if the trial has a record, "failed" if it has a traceback, and otherwise "missing".
        scores: The scores of each split.
        seconds: The duration of the trial.
        training_id: The training's ID, which is equal for trials that share one training.
        result_id: The result's ID, which is equal for trials that share one training and one evaluation.
        notes: Sentences that the caption of every table with this trial must include.
        id: The trial's ID, or None if its inputs are not available.
        episodic: Whether the trial is evaluated on episodes.
        unsupported_metrics: The metrics that only other methods report.
        types: The scores by split and span type.
        corpus_spans: The number of spans of each type in the corpus.
        settings: All settings of a finished trial, including those that are not axes.
        provenance: The hardware and library versions that the trial ran with.
        test_digest: The digest of the documents or episodes that the trial is scored on.
        predictions_id: The key of the trial's predictions in the store, or None if they are not available locally.
        traceback: The traceback of a failed trial.
        metric_directions: `higher_is_better` for each metric whose direction the trial's plug-in declares.
        fit_report: The fitted model's `report`, which holds its loss curves.
        dev_count: The number of labelled documents or episodes in the trial's dev split.
    """

    axes: Mapping[str, Any]
    status: Literal["done", "failed", "missing"] = "missing"
    scores: Mapping[str, Scores] = field(default_factory=dict)
    seconds: float | None = None
    training_id: str | None = None
    result_id: str | None = None
    notes: tuple[str, ...] = ()
    id: str | None = None
    episodic: bool = False
    unsupported_metrics: frozenset[str] = frozenset()
    types: Mapping[str, Mapping[str, Scores]] = field(default_factory=dict)
    corpus_spans: Mapping[str, int] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    provenance: Mapping[str, Any] = field(default_factory=dict)
    test_digest: str | None = None
    predictions_id: str | None = None
    traceback: str = ""
    metric_directions: Mapping[str, bool] = field(default_factory=dict)
    fit_report: Mapping[str, Any] = field(default_factory=dict)
    dev_count: int = 0

    @property
    def is_finished(self) -> bool:
        return self.status == "done"

    def get_score(self, split: str, metric: str) -> float:
        """Return the score for `metric` on `split`, or NaN if the trial has none."""
        return self.scores.get(split, {}).get(metric, math.nan)

    def is_score_missing(self, split: str, metric: str) -> bool:
        """Return whether the trial has finished without reporting `metric` on `split`."""
        return self.is_finished and metric not in self.scores.get(split, {})

    def split_by_type(self, split: str) -> list["TrialSummary"]:
        """Return a copy for each span type, most frequent first, with the type as an axis.

        If no type is known, the list holds only the trial itself.
        """
        scored_types = {name for name, scores in self.types.get(split, {}).items() if scores["spans"]}
        names = sorted({*self.corpus_spans, *scored_types}, key=lambda name: (-self.corpus_spans.get(name, 0), name))
        return [replace(self, axes={**self.axes, TYPE_AXIS: name}) for name in names] or [self]

    def get_type_scores(self, split: str) -> Scores:
        """Return the scores of a copy made by `split_by_type`. A type without gold spans in `split` has only counts."""
        name = self.axes.get(TYPE_AXIS, "")
        scores = self.types.get(split, {}).get(name, {})
        if self.types.get(split) and not scores.get("spans"):
            scores = {"spans": 0}
        return {**scores, CORPUS_SPANS: self.corpus_spans[name]} if name in self.corpus_spans else scores

    def supports_metric(self, metric: str) -> bool:
        """Return False if it is known, before the trial runs, that it will not report `metric`."""
        return metric not in self.unsupported_metrics and (self.episodic or not metric.endswith("_unseen"))

"""The contract of every entry of `SCORERS`."""

import pytest

from kpray import metrics
from kpray.corpora.document import Document, Episode, Span
from kpray.metrics.base import Metric, Scorer, ScoringInput

QUERY = Document("1", "green tea", ("green", "tea"), (Span(0, 2, "a-x"),))
SCORING_INPUT = ScoringInput([QUERY], [[Span(0, 2, "a-y")]], [Episode(("a-x",), (), (QUERY,))], "prefix", [{}])


@pytest.mark.parametrize("kind", ["few_shot", "supervised", "episodic"])
def test_computed_scores_are_exactly_the_declared_metrics(kind):
    assert sorted(metrics.compute_scores(kind, SCORING_INPUT)) == sorted(metrics.get_metric_names(kind))


def test_each_builtin_metric_is_declared_once_with_a_direction():
    names = [metric.name for scorer in metrics.SCORERS for metric in scorer.metrics]
    assert len(set(names)) == len(names)
    assert all(isinstance(metric.higher_is_better, bool) for metric in metrics.BUILTIN_METRICS.values())


def test_added_scorer_runs_only_for_its_kinds(monkeypatch):
    scorer = Scorer(lambda _: {"answer": 42}, [Metric("answer", higher_is_better=True)], kinds=("few_shot",))
    monkeypatch.setattr(metrics, "SCORERS", (*metrics.SCORERS, scorer))
    assert metrics.compute_scores("few_shot", SCORING_INPUT)["answer"] == 42
    assert "answer" not in {*metrics.compute_scores("episodic", SCORING_INPUT), *metrics.get_metric_names("episodic")}

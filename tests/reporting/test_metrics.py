"""Tables with several metrics, episodic metrics and per-type scores."""

from dataclasses import replace

import pytest

from kpray.errors import InputError
from kpray.reporting.aggregation import validate_table
from kpray.reporting.render.formatted_table import format_table
from kpray.reporting.render.latex import render_latex
from kpray.reporting.render.markdown import render_markdown
from kpray.reporting.spec import TableSpec
from kpray.reporting.trial_summary import TrialSummary
from tests.reporting.helpers import build_table, capture_terminal_output, get_csv_column

EPISODIC_SCORES = {"f1": 50, "f1_unseen": 30}


def render_trials(trials, **spec):
    return render_markdown(build_table(trials, **spec))


def make_typed_trial(seed, dev=0, rate=1, **f1):
    types = {"test": {name: {"f1": score, "spans": 0 if name == "rare" else 4} for name, score in f1.items()}}
    scores = {"test": {"f1": 1}, "dev": {"f1": dev}}
    counts = {"rare": 1, "task": 20, "tool": 300}
    return TrialSummary({"rate": rate, "model_seed": seed}, "done", scores, types=types, corpus_spans=counts)


def test_each_metric_of_a_list_has_its_own_best_and_its_own_csv_columns(make_episodic_trials):
    trials = make_episodic_trials({"recall": 1, "fp_rate": 2}, method="a") + make_episodic_trials(
        {"recall": 3, "fp_rate": 4}, method="b"
    )
    table = build_table(trials, metric=["recall", "fp_rate"])
    assert render_markdown(table).startswith("| Method | Recall | FP rate |")
    assert "| a | 1.00 | **2.00** |\n| b | **3.00** | 4.00 |" in render_markdown(table)
    assert [(row["recall_mean"], row["fp_rate_mean"]) for row in table.to_rows()] == [(1, 2), (3, 4)]


def test_the_f1_of_episodes_is_accompanied_by_f1_unseen(make_episodic_trials):
    table = build_table(make_episodic_trials(EPISODIC_SCORES))
    assert [(row["mean"], row["f1_unseen_mean"]) for row in table.to_rows()] == [(50, 30)]
    assert "F1 unseen leaves out the queries that repeat" in render_markdown(table)
    assert build_table(make_episodic_trials(EPISODIC_SCORES), metric=["f1", "recall"]).metrics == (
        "f1",
        "f1_unseen",
        "recall",
    )
    assert build_table(make_episodic_trials(EPISODIC_SCORES), metric=["f1_unseen", "f1"]).metrics == ("f1_unseen", "f1")


def test_a_metric_that_a_row_cannot_have_is_a_dash_even_before_it_runs(make_episodic_trials, make_trials):
    pending = [
        TrialSummary({"method": "c"}),
        TrialSummary({"method": "d"}, episodic=True, unsupported_metrics={"typing_f1"}),
    ]
    trials = (
        make_episodic_trials(EPISODIC_SCORES | {"typing_f1": 70}, method="a") + make_trials(9, method="b") + pending
    )
    assert render_trials(trials, metric=["f1", "typing_f1"]).splitlines()[3:6] == [
        "| b | 9.00 | – | – |",
        "| c | (0 of 1) | – | (0 of 1) |",
        "| d | (0 of 1) | (0 of 1) | – |",
    ]


def test_episodic_trials_are_selected_on_unseen_dev_queries_for_any_displayed_metric(make_episodic_trials):
    trials = make_episodic_trials(EPISODIC_SCORES, dev={"f1": 90, "f1_unseen": 1}, rate=1) + make_episodic_trials(
        EPISODIC_SCORES, dev=EPISODIC_SCORES, rate=2
    )
    table = build_table(trials, select="rate")
    assert table.to_rows()[0]["rate"] == 2
    assert r"| 50.00 \[2\] | 30.00 |" in render_markdown(table)
    assert "by the best mean dev F1 unseen" in render_markdown(table)


def test_the_interval_over_episodes_has_the_mean_bounds(make_episodic_trials):
    trials = make_episodic_trials(
        EPISODIC_SCORES | {"f1_low": 40, "f1_high": 58}, EPISODIC_SCORES | {"f1": 52, "f1_low": 44, "f1_high": 62}
    )
    assert "| 51.00 (42.00–60.00) | 30.00 |" in render_trials(trials, spread="episodes")
    assert [(row["low"], row["high"]) for row in build_table(trials, spread="episodes").to_rows()] == [(42, 60)]


@pytest.mark.parametrize(("width", "sizes"), [(200, [6]), (50, [4, 2]), (30, [2, 2, 2]), (1, [1] * 6)])
def test_panels_keep_the_metrics_of_a_cell_together(make_episodic_trials, width, sizes):
    trials = [trial for k in (1, 2, 3) for trial in make_episodic_trials(EPISODIC_SCORES, k=k)]
    assert [len(panel.score_columns) for panel in format_table(build_table(trials)).split_into_panels(width)] == sizes


def test_types_are_listed_by_frequency_and_one_without_gold_spans_has_no_score():
    trials = [make_typed_trial(1, task=10, tool=50, rare=0), make_typed_trial(2, task=20, tool=50)]
    assert render_trials(trials, rows="type", metric=["f1", "spans", "corpus_spans"]).splitlines()[2:5] == [
        "| tool | **50.00** ± 0.00 | 4 | 300 |",
        "| task | 15.00 ± 50.00 | 4 | 20 |",
        "| rare | – | 0 | 1 |",
    ]


def test_the_corpus_is_counted_before_any_trial_finishes():
    pending = replace(make_typed_trial(1), status="missing", scores={}, types={})
    assert "| task | (0 of 1) | 20 |" in render_trials([pending], rows="type", metric=["f1", "corpus_spans"])


def test_one_setting_is_selected_for_all_types():
    trials = [make_typed_trial(1, dev=5, rate=1, task=90, tool=1), make_typed_trial(1, dev=6, rate=2, task=1, tool=90)]
    rows = build_table(trials, where={"type": ["task", "tool"]}, columns="type", select="rate").to_rows()
    assert [(row["type"], row["rate"], row["mean"]) for row in rows] == [("tool", 2, 90), ("task", 2, 1)]


def test_trials_without_scores_by_type_are_an_error_only_when_there_are_no_others(make_trials):
    assert "| – | – |" in render_trials([make_typed_trial(1, task=1), *make_trials(5)], rows="type")
    with pytest.raises(InputError, match="none has a test score for f1 by type"):
        build_table(make_trials(5), rows="type")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"metric": ["f1", "recal"]}, "did you mean 'recall'"),
        ({"metric": ["f1", "f1"]}, "more than once"),
        ({"metric": "corpus_spans"}, "add type to rows or columns"),
        ({"metric": "loss", "rows": "type"}, "'loss' is not computed per type"),
        ({"select": "type"}, "put it in rows or columns"),
        ({"metric": "recall", "spread": "episodes"}, "episodes requires the overall f1 or f1_unseen"),
    ],
)
def test_an_invalid_metric_list_is_rejected(spec, message):
    with pytest.raises(InputError, match=message):
        validate_table("main", TableSpec(**spec), [TrialSummary({"k": 5})], ["f1", "recall", "loss"])


def test_ranked_metrics_are_named_in_every_format_and_their_rule_is_stated_once():
    metrics = ["f1@5", "f1@m", "f1@o"]
    trials = [TrialSummary({"k": k}, "done", {"test": dict.fromkeys(metrics, k)}) for k in (5, 10)]
    table = build_table(trials, metric=metrics)
    for text in (render_markdown(table), render_latex(table), capture_terminal_output(table, width=400)):
        assert "F1@5, F1@M and F1@O: the mean of each document" in text and text.count("SAMRank") == 1
    assert get_csv_column(table, "f1@5_mean") == [5, 10]


def test_results_that_predate_the_ranked_metrics_are_not_left_out_of_a_mean(make_trials):
    current = TrialSummary({"model_seed": 9}, "done", {"test": {"f1@5": 1, "f1@m": 1}})
    with pytest.raises(InputError, match="1 of its stored results are older than the metric f1@5"):
        build_table([*make_trials(1), current], metric="f1@5")

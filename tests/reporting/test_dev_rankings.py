"""A default table selects among hyperparameter values on dev scores before it marks a best test score."""

from dataclasses import replace

import pytest

from kpray.reporting.render.markdown import render_markdown
from tests.reporting.helpers import build_table


@pytest.fixture
def trials(make_trials):
    rows = [("a", 0.1, 90, 1), ("a", 0.2, 20, 2), ("b", 0.1, 30, 4), ("b", 0.2, 80, 3)]
    trials = [t for method, rate, f1, dev in rows for t in make_trials(f1, dev=dev, method=method, rate=rate)]
    return [replace(trial, dev_count=1200) for trial in trials]


def test_only_the_best_value_on_dev_can_be_bold(trials):
    text = render_markdown(build_table(trials))
    assert text.splitlines()[2:6] == [
        "| a | 0.1 | 90.00 |",
        "| a | 0.2 | 20.00 (best on dev) |",
        "| b | 0.1 | **30.00** (best on dev) |",
        "| b | 0.2 | 80.00 |",
    ]
    assert "the rate with the best mean dev F1" in text and "labels of 1,200 dev documents" in text


def test_select_states_the_dev_labels_and_a_table_without_selection_does_not(trials):
    assert "labels of 1,200 dev documents" in render_markdown(build_table(trials, select="rate"))
    assert "dev" not in render_markdown(build_table(trials, where={"rate": 0.1}))


def test_the_best_test_score_is_bold_without_dev_scores_or_with_explicit_rows(trials):
    without_dev = [replace(trial, scores={"test": trial.scores["test"]}) for trial in trials]
    for table in (build_table(without_dev), build_table(trials, rows=["method", "rate"])):
        assert "**90.00**" in (text := render_markdown(table)) and "dev" not in text


def test_each_column_has_its_own_selection(make_trials):
    cells = [(5, 1, 10, 2), (5, 2, 20, 1), (10, 1, 40, 1), (10, 2, 30, 2)]
    text = render_markdown(build_table([t for k, n, f1, dev in cells for t in make_trials(f1, dev=dev, k=k, epochs=n)]))
    assert "**10.00**" in text and "**30.00**" in text and text.count("**") == 4


def test_a_search_is_a_labelled_row_beside_a_grid(make_trials):
    trials = make_trials(3, search="tpe") + make_trials(1, rate=0.1) + make_trials(2, rate=0.2)
    assert "| – | TPE | **3.00** |" in render_markdown(build_table(trials))

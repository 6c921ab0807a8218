"""Table layout, averaging over seeds, `select`, and validation of table specs."""

import math
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from kpray.errors import InputError
from kpray.reporting.aggregation import validate_table
from kpray.reporting.render.caption import build_note
from kpray.reporting.spec import TableSpec
from kpray.reporting.trial_summary import TrialSummary
from tests.reporting.helpers import build_table, get_csv_column

PLANNED_TRIALS = [
    TrialSummary({"sampler": sampler, "k": k, "learning_rate": rate, "model_seed": seed})
    for sampler, k in [("random", 5), ("cluster", 10)]
    for rate in (1e-5, 3e-5)
    for seed in (1, 2)
]


def compute_column(name, trials, **spec):
    return get_csv_column(build_table(trials, **spec), name)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([5, 10]), st.none() | st.floats(0, 100)), max_size=40)
)
def test_each_cell_agrees_with_the_statistics_module(results):
    trials = [
        TrialSummary(
            {"sampler": sampler, "k": k, "data_seed": seed}, "failed" if f1 is None else "done", {"test": {"f1": f1}}
        )
        for seed, (sampler, k, f1) in enumerate(results)
    ]
    rows = build_table(trials, **({"rows": "sampler", "columns": "k"} if trials else {})).to_rows()
    assert sum(row["expected"] for row in rows) == len(trials)
    for row in rows:
        scores = [f1 for *axes, f1 in results if axes == [row["sampler"], row["k"]] and f1 is not None]
        assert row["n"] == len(scores)
        assert row["mean"] == (statistics.mean(scores) if scores else None)
        assert row["variance"] == (statistics.variance(scores) if scores[1:] else None)
        assert row["std"] == (pytest.approx(statistics.stdev(scores)) if scores[1:] else None)


def test_the_interval_uses_students_t(make_trials):
    assert compute_column("ci95", make_trials(1, 2, 3, 4), spread="ci95") == [
        pytest.approx(3.182446 * math.sqrt(5 / 3 / 4))
    ]
    assert compute_column("ci95", make_trials(1), spread="ci95") == [None]


def test_a_score_that_is_not_a_number_counts_as_missing(make_trials):
    [row] = build_table(make_trials(1, math.nan, 3, metric="loss"), metric="loss").to_rows()
    assert (row["mean"], row["n"], row["expected"]) == (2, 2, 3)


def test_by_default_k_is_the_column_axis_and_other_varying_axes_are_rows():
    layout = build_table(PLANNED_TRIALS).layout
    assert (layout.row_axes, layout.column_axes) == (("sampler", "learning_rate"), ("k",))
    assert layout.averaged_axes == ("model_seed",)


def test_an_axis_with_one_value_is_a_row_only_if_its_use_distinguishes_trials(make_trials):
    trials = make_trials(1, sampler="random") + make_trials(2, sampler="cluster", clusters=9)
    assert build_table(trials).layout.row_axes == ("sampler",)
    assert compute_column("steps", make_trials(1) + make_trials(2, steps=300)) == [None, 300]


def test_rows_keep_grid_order_grouped_by_their_first_axis(make_trials):
    trials = [
        trial for name in ("z", "a") for source in ("x", None) for trial in make_trials(1, sampler=name, source=source)
    ]
    assert build_table(trials, rows=["source", "sampler"]).rows == [("x", "z"), ("x", "a"), (None, "z"), (None, "a")]


def test_where_keeps_trials_that_do_not_use_the_axis(make_trials):
    trials = make_trials(1, method="a", steps=1) + make_trials(2, method="a", steps=2) + make_trials(3, method="b")
    assert compute_column("mean", trials, where={"steps": 2}) == [2, 3]


@pytest.mark.parametrize("where_value", [[0.9, 0.99], [[0.9, 0.99]]])
def test_where_can_name_a_value_that_is_a_list(make_trials, where_value):
    assert compute_column(
        "mean", make_trials(1, betas=(0.9, 0.99)) + make_trials(2, betas=(0.8, 0.9)), where={"betas": where_value}
    ) == [1]


def test_select_follows_dev_scores_and_ties_go_to_the_first(make_trials):
    table = build_table(
        make_trials(90, dev=1, rate=3) + make_trials(10, dev=5, rate=2) + make_trials(50, dev=5, rate=1), select="rate"
    )
    assert [(row["rate"], row["mean"]) for row in table.to_rows()] == [(2, 10)]
    assert "the rate that dev labels chose" in build_note(table)


def test_select_takes_the_lowest_loss(make_trials):
    trials = make_trials(1, dev=2, metric="loss", rate=1) + make_trials(1, dev=1, metric="loss", rate=2)
    assert compute_column("rate", trials, metric="loss", select="rate") == [2]


def test_an_unfinished_candidate_loses_and_the_selection_is_provisional(make_trials):
    table = build_table(make_trials(90, None, dev=90, rate=1) + make_trials(10, 20, dev=10, rate=2), select="rate")
    assert table.to_rows()[0]["rate"] == 2
    assert "1 of 2 candidates" in build_note(table)


def test_nothing_is_selected_before_any_trial_finishes():
    assert compute_column("learning_rate", PLANNED_TRIALS, select="learning_rate") == [None, None]


@pytest.mark.parametrize("spec", [{"select": "rate"}, {"split": "dev"}])
def test_needing_dev_scores_that_do_not_exist_is_an_error(make_trials, spec):
    with pytest.raises(InputError, match=r"^table 'main': .*dev score for f1"):
        build_table(make_trials(1, rate=1) + make_trials(2, rate=2), **spec)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"rows": "samplr"}, "did you mean 'sampler'"),
        ({"where": {"samplr": "random"}}, "did you mean 'sampler'"),
        ({"metric": "F1"}, "did you mean 'f1'"),
        ({"where": {"sampler": ["random", "clustr"]}}, "did you mean 'cluster'"),
        ({"where": {"sampler": "random", "k": 10}}, "where matches no trial"),
        ({"where": {"k": {"above": 5}}}, "where matches no trial"),
        ({"rows": "sampler"}, r"average over learning_rate \(1e-05, 3e-05\).*rows.*where.*select"),
        ({"rows": "k", "select": "k"}, "more than once"),
    ],
)
def test_an_invalid_table_is_rejected_during_planning(spec, message):
    with pytest.raises(InputError, match=f"^table 'main': .*{message}"):
        validate_table("main", TableSpec(**spec), PLANNED_TRIALS, ["f1"])


@pytest.mark.parametrize("name", ["", "trials", "Trials", "../up", "a/b", ".hidden", "a b", "x" * 300])
def test_a_table_name_must_be_an_unreserved_and_safe_file_name(name):
    with pytest.raises(InputError, match="name"):
        validate_table(name, TableSpec(), PLANNED_TRIALS, ["f1"])


@pytest.mark.parametrize("spec", [{"row": "k"}, {"spread": "sem"}, {"decimals": -1}])
def test_a_spec_rejects_unknown_keys_and_values(spec):
    with pytest.raises(ValidationError):
        TableSpec(**spec)

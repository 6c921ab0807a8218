"""The report's loss curves and searches."""

import math
import random
from dataclasses import replace

import pytest

from kpray.reporting.html.configurations import list_scored_configurations
from kpray.reporting.html.loss_plots import MAX_POINTS_PER_TRAINING, build_loss_plots
from kpray.reporting.html.page import write_report
from kpray.reporting.html.provenance import InputProvenance
from kpray.reporting.html.search_plots import build_search_plots
from kpray.reporting.importance import compute_importances
from kpray.reporting.loss_curves import LossCurve, list_loss_curves
from kpray.reporting.results import SweepResults
from kpray.reporting.search_summary import ConfigurationSummary, SearchSummary

SPACE = {"rate": {"log_uniform": [1e-5, 1e-3]}, "epochs": {"int": [3, 30]}, "shape": {"choice": ["<i>", (1, 2), None]}}


def build_search(*outcomes, higher_is_better=True):
    settings = {"rate": 1e-4, "epochs": 3, "shape": "<i>"}
    configurations = [
        ConfigurationSummary(settings, status, score, elapsed_seconds=10 * number)
        for number, (status, score) in enumerate(outcomes, 1)
    ]
    return SearchSummary({"k": 5}, SPACE, "f1", higher_is_better, 2, 30, configurations)


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ({"steps": 7, "losses": [[3, 2, 1]]}, [LossCurve("", [3, 5, 7], [3, 2, 1])]),
        ({"losses": [[3], [2]]}, [LossCurve("stage 1", [1], [3]), LossCurve("stage 2", [1], [2])]),
        ({"support": {"losses": [1, math.nan, None, 2]}}, [LossCurve("support", [1, 4], [1, 2])]),
        ({"losses": "text", "other": {"losses": [[]]}, "more": {"losses": []}}, []),
    ],
)
def test_loss_curves_are_read_from_each_shape_of_report(report, expected):
    assert list_loss_curves(report) == expected


def test_a_shared_training_is_plotted_once_with_its_stages_in_sequence(make_trials):
    trials = make_trials(1, threshold=1, training_id="a") + make_trials(2, threshold=2, training_id="a")
    trials = [replace(trial, fit_report={"losses": [[2] * 400, [1] * 400]}) for trial in trials]
    [panel] = build_loss_plots(list_scored_configurations(trials)).panels
    [first, second] = panel.series[0].lines
    assert (first[-1], second[-1]) == ((400, 2), (800, 1))
    assert len(panel.series) == 1 and len(first + second) == MAX_POINTS_PER_TRAINING


@pytest.mark.parametrize(("higher_is_better", "best"), [(True, 40), (False, 20)])
def test_the_best_score_against_time_ignores_pruned_configurations(higher_is_better, best):
    outcomes = [("done", 30), ("pruned", 99), ("pruned", 1), ("failed", None), ("done", best), ("done", 30)]
    plots = build_search_plots(build_search(*outcomes, higher_is_better=higher_is_better))
    assert plots.plots[0].series[0].lines == [[(10, 30), (50, 30), (50, best), (60, best)]]
    assert plots.best.dev_score == best


def test_the_setting_that_determines_the_score_is_the_most_important():
    rng, configurations = random.Random(0), []
    for _ in range(40):
        settings = {"rate": 10 ** rng.uniform(-5, -3), "epochs": rng.randint(3, 30), "shape": rng.choice(["<i>", None])}
        configurations.append(ConfigurationSummary(settings, "done", 50 - abs(math.log10(settings["rate"]) + 4), 2))
    search = replace(build_search(), configurations=configurations)
    assert (importances := compute_importances(search))["rate"] > 0.6 and importances.keys() == SPACE.keys()
    assert compute_importances(replace(search, configurations=configurations[:7])) == {}


def test_the_report_shows_searches_in_any_state_with_values_as_text(make_trials, tmp_path):
    searches = [build_search(), build_search(("failed", None)), build_search(("pruned", 0))]
    searches.append(build_search(*[("done", score) for score in range(9)]))
    trials = [replace(trial, fit_report={"losses": [0]}) for trial in make_trials(1)]
    write_report(tmp_path, [], SweepResults(trials, searches), InputProvenance([], {}), lambda trial: [])
    html = (tmp_path / "report.html").read_text("utf-8")
    assert html.count("<h3>Score against rate") == 2 and html.count("<rect") == 3 and "<h2>Loss curves" in html
    assert "<i>" not in html and "&lt;i&gt;" in html

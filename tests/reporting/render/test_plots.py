"""A table's figure."""

import itertools

import pytest

from kpray.errors import InputError
from kpray.reporting.render.chart import build_chart
from kpray.reporting.render.line_plots import plot_lines
from kpray.reporting.render.plots import plot_chart
from kpray.reporting.results import SweepResults
from kpray.reporting.spec import TableSpec
from kpray.reporting.trial_summary import TrialSummary
from kpray.reporting.writing import write_tables
from tests.reporting.helpers import build_table


def plot_trials(trials, **spec):
    return plot_chart(build_chart(build_table(trials, **spec))).axes[0]


def write_figure(directory, trials, figure):
    write_tables(directory, {"main": TableSpec(figure=figure)}, SweepResults(trials))
    return [directory / "main.pdf", directory / "main.png"]


def test_bars_show_the_means_with_whiskers_in_the_scores_units(make_trials):
    axes = plot_trials(
        make_trials(8, 10, 12, name="a") + make_trials(30, name="b") + make_trials(None, name="c"), figure="bars"
    )
    assert [bar.get_width() for bar in axes.patches] == [10, 30]
    assert [list(line.get_xdata()) for line in axes.lines] == [[8, 12]]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "b", "c"]


def test_a_box_shows_every_seed(make_trials):
    axes = plot_trials(make_trials(8, 10, None, 15), figure="box")
    assert [list(line.get_xdata()) for line in axes.lines if line.get_alpha()] == [[8, 10, 15]]


@pytest.mark.parametrize("figure", ["bars", "box"])
def test_the_same_results_give_the_same_bytes_with_any_text(make_trials, tmp_path, figure):
    trials = [*make_trials(1, 2, name=r"$\nonsense{$", k="_$^^$"), TrialSummary({"name": "waiting", "k": 5})]
    first, second = ([path.read_bytes() for path in write_figure(tmp_path / name, trials, figure)] for name in "ab")
    assert first == second
    assert first[0].startswith(b"%PDF") and b"CreationDate" not in first[0] and first[1].startswith(b"\x89PNG")


def test_a_figure_is_redrawn_only_when_its_data_change(make_trials, tmp_path):
    def write_and_get_inodes(*scores):
        return [path.stat().st_ino for path in write_figure(tmp_path, make_trials(*scores), "bars")]

    first = write_and_get_inodes(None)
    assert write_and_get_inodes(None) == first
    assert all(new != old for new, old in zip(write_and_get_inodes(1), first, strict=True))


def test_the_fingerprint_in_existing_figure_files_stays_valid(make_trials):
    chart = build_chart(build_table(make_trials(8, 10, name="a") + make_trials(30, name="b"), figure="bars"))
    assert chart.compute_fingerprint() == "kpray-433f3694808228e8ee33d649"


def test_lines_show_each_corpus_against_k_with_a_baseline_that_has_no_k(make_trials, tmp_path):
    trials = make_trials(7, target="inspec", method="patternrank")
    for target, k in itertools.product(["inspec", "mine"], [100, 5]):
        trials += make_trials(k, k + 2, target=target, method="ranker", k=k)
    chart = build_chart(build_table(trials, figure="lines"))
    figure = plot_lines(chart, chart.lines)
    assert [axes.get_title() for axes in figure.axes] == ["Inspec", "mine"]
    baseline, line = figure.axes[0].lines
    assert list(baseline.get_ydata()) == [7, 7] and line.get_xydata().tolist() == [[5, 6], [100, 101]]
    assert [text.get_text() for text in figure.legends[0].get_texts()][:2] == ["PatternRank", "Ranker"]
    assert write_figure(tmp_path, trials, "lines")[0].read_bytes().startswith(b"%PDF")


def test_lines_need_a_numeric_column_axis(make_trials):
    with pytest.raises(InputError, match=r"one numeric axis in columns, such as k, got \[name\]"):
        build_table(make_trials(1, name="a") + make_trials(1, name="b"), columns="name", figure="lines")

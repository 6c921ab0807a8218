"""The data of the report's learning curves and strip plots."""

import pytest

from kpray.reporting.html.configurations import list_scored_configurations
from kpray.reporting.html.plots import MAX_STRIP_CONFIGURATIONS, build_curve_panels, build_strip_plot
from kpray.reporting.html.scales import LinearScale


def test_a_band_is_one_standard_deviation_within_the_range_of_f1(make_trials):
    [panel] = build_curve_panels(
        list_scored_configurations(make_trials(10, 20, 30, k=50) + make_trials(0, 0, 9, k=5) + make_trials(40, k=500))
    )
    points = [(point.k, point.low, point.mean, point.high) for point in panel.curves[0].points]
    assert points == [(5, 0, 3, pytest.approx(3 + 27**0.5)), (50, 10, 20, 30), (500, 40, 40, 40)]
    assert panel.normalize_k(50) == pytest.approx(0.5)


def test_many_curves_are_split_into_panels_that_keep_scale_and_styles(make_trials):
    rows = [(None, "random"), (None, "cluster"), (None, "stratified"), ("kp", "stratified"), ("kp", "random")]
    trials = [
        trial for source, name in rows for k in (5, 10) for trial in make_trials(k, source=source, sampler=name, k=k)
    ]
    first, second = build_curve_panels(list_scored_configurations(trials + make_trials(7, method="patternrank")))
    assert (first.title, second.title) == ("source = none", "source = kp")
    assert [(curve.name, curve.style_index) for curve in second.curves] == [("stratified", 2), ("random", 0)]
    assert first.scale == second.scale


def test_test_corpora_never_share_a_panel(make_trials):
    trials = [trial for test in "ab" for k in (5, 10) for trial in make_trials(1, 2, target="a", test=test, k=k)]
    configurations = list_scored_configurations(trials)
    for panels in (build_curve_panels(configurations), build_strip_plot(configurations).panels):
        assert [panel.title for panel in panels] == ["a, test = a", "a, test = b"]


def test_a_large_sweep_shows_the_configurations_with_the_widest_range(make_trials):
    plot = build_strip_plot(
        list_scored_configurations([trial for steps in range(70) for trial in make_trials(0, steps, steps=steps)])
    )
    assert (plot.displayed_count, plot.total_count) == (MAX_STRIP_CONFIGURATIONS, 70)
    assert plot.panels[0].groups[0][0].name == f"steps = {70 - MAX_STRIP_CONFIGURATIONS}"


@pytest.mark.parametrize("values", [[0], [100], [20, 20], [9.04, 29.9], [0, 100]])
def test_a_scale_covers_its_values_on_a_few_ticks(values):
    scale = LinearScale.from_values(values)
    assert all(0 <= scale.normalize_value(value) <= 1 for value in values) and len(scale.ticks) <= 8

"""Significance tests against a table's baseline row."""

import random
from itertools import product

import numpy as np
import pytest
from scipy import stats

from kpray.commands.plan import Plan
from kpray.errors import InputError
from kpray.reporting.render.caption import build_note
from kpray.reporting.render.latex import render_latex
from kpray.reporting.render.markdown import render_markdown
from kpray.reporting.significance.statistics import adjust_p_values, compute_p_value
from kpray.reporting.trial_summary import TrialSummary
from tests.reporting.helpers import (
    build_table,
    capture_terminal_output,
    compile_latex,
    get_csv_column,
    requires_pdflatex,
)


def make_trial(f1, training_id=None, settings=None, **axes):
    return TrialSummary(axes, "done", {"test": {"f1": f1}}, training_id=training_id, settings=settings or {})


def make_row(sampler, scores, seed="data_seed", **axes):
    return [make_trial(f1, sampler=sampler, **axes, **{seed: index}) for index, f1 in enumerate(scores)]


def compare_with_random(trials, **spec):
    return build_table(trials, **{"baseline": {"sampler": "random"}} | spec)


@pytest.mark.parametrize("pairs", [2, 5, 10])
def test_the_p_value_is_scipys_also_with_ties_and_zeros(pairs):
    rng = np.random.default_rng(pairs)
    for differences in (rng.normal(0.5, 1, pairs), rng.integers(-2, 4, pairs) / 10):
        expected = stats.permutation_test([differences], np.sum, permutation_type="samples", n_resamples=np.inf)
        assert compute_p_value(differences.tolist()) == pytest.approx(expected.pvalue)


def test_many_pairs_come_close_to_the_t_test():
    differences = np.random.default_rng(1).normal(0.2, 1, 100)
    assert compute_p_value(differences.tolist()) == pytest.approx(stats.ttest_1samp(differences, 0).pvalue, abs=0.05)
    assert compute_p_value([1.0] * 100) == 2 / 2**20


def test_holm_steps_down_and_never_reorders():
    assert adjust_p_values([0.04, 0.01, 0.03, 0.6, 0.7]) == pytest.approx([0.12, 0.05, 0.12, 1, 1])


def test_arrows_give_the_direction_and_the_csv_both_p_values():
    table = compare_with_random(
        make_row("random", range(7)) + make_row("up", range(1, 8)) + make_row("down", range(-1, 6))
    )
    assert get_csv_column(table, "p") == [None, 1 / 64, 1 / 64]
    assert get_csv_column(table, "p_adjusted") == [None, 1 / 32, 1 / 32]
    text = render_markdown(table)
    assert "| Random (baseline) | 3.00 ± 4.67 |\n| up | ↑**4.00** ± 4.67 |\n| down | ↓2.00 ± 4.67 |" in text
    assert "↑4.00 ± 4.67" in capture_terminal_output(table)
    for expected in ("exact sign-flip test", "Holm's correction over 2 comparisons", "7 pairs", "paired by data seed"):
        assert expected in text


@requires_pdflatex
def test_arrows_compile_in_latex(tmp_path):
    body = render_latex(
        compare_with_random(make_row("random", range(7)) + make_row("up", range(1, 8)) + make_row("down", range(-1, 6)))
    )
    assert r"$\uparrow$\textbf{4.00}" in body and r"$\downarrow$2.00" in body
    compile_latex(body, tmp_path)


def test_a_table_without_a_baseline_has_no_tests():
    table = compare_with_random(make_row("random", range(7)) + make_row("up", range(1, 8)), baseline={})
    assert "p" not in table.to_rows()[0] and "test " not in build_note(table)


@pytest.mark.parametrize(
    ("pairs", "row_count", "expected"),
    [(4, 1, "0.125, or 0.125 after correction; it takes 6"), (6, 2, "0.0312, or 0.0625 after correction; it takes 7")],
)
def test_too_few_seeds_are_reported_in_the_caption(pairs, row_count, expected):
    others = [trial for name in range(row_count) for trial in make_row(str(name), [90] * pairs)]
    text = render_markdown(compare_with_random(make_row("random", [1] * pairs) + others))
    assert "No difference is marked" in text and expected in text and "↑" not in text


def test_only_the_cell_with_too_few_seeds_is_annotated():
    text = render_markdown(
        compare_with_random(make_row("random", [1] * 8) + make_row("many", [9] * 8) + make_row("few", [5] * 3))
    )
    assert "| many | ↑**9.00** ± 0.00 |\n| few | 5.00 ± 0.00 (too few seeds) |" in text
    assert "Draws without a partner are left out" in text


def test_seeds_are_paired_by_value_not_by_position():
    table = compare_with_random(make_row("random", range(0, 60, 10)) + make_row("other", range(1, 61, 10))[::-1])
    assert get_csv_column(table, "p") == [None, 1 / 32]


def test_crossed_model_seeds_are_not_additional_replicates():
    grid = product({"random": "data_seed", "cluster": "kmeans_seed"}.items(), range(2), range(10))
    table = compare_with_random(
        [
            make_trial(len(name), sampler=name, model_seed=model_seed, **{seed: value})
            for (name, seed), value, model_seed in grid
        ]
    )
    assert get_csv_column(table, "pairs") == [None, 2]
    assert "in grid order" in build_note(table) and "Where model seed is fixed or crossed" in build_note(table)


def test_zipped_seeds_pair_rows_with_different_seed_axes():
    baseline = [make_trial(10 * seed, sampler="random", data_seed=seed, model_seed=seed) for seed in range(6)]
    trials = [make_trial(10 * seed + 1, sampler="cluster", kmeans_seed=seed, model_seed=seed) for seed in range(6)]
    table = compare_with_random(baseline + trials[::-1])
    assert get_csv_column(table, "p") == [None, 1 / 32]
    assert "paired by model seed." in build_note(table) and "crossed" not in build_note(table)


def test_seeds_that_share_a_training_are_one_replicate():
    trials = [make_trial(9, training_id=f"t{seed % 2}", sampler="cluster", kmeans_seed=seed) for seed in range(8)]
    assert get_csv_column(compare_with_random(make_row("random", range(8)) + trials), "pairs") == [None, 2]


def test_a_row_without_seeds_or_k_is_a_constant_in_every_column():
    trials = [trial for k in (5, 10) for trial in make_row("random", range(10, 17), method="finetune", k=k)]
    table = compare_with_random([make_trial(3, method="patternrank"), *trials], baseline={"method": "patternrank"})
    assert get_csv_column(table, "p_adjusted") == [None, 1 / 32, 1 / 32]


def test_a_seed_left_at_its_default_makes_one_replicate_not_a_constant():
    single_trial = make_trial(3, settings={"kmeans_seed": 27}, sampler="cluster")
    assert get_csv_column(compare_with_random([*make_row("random", range(10, 20)), single_trial]), "pairs") == [None, 1]


def test_an_unfinished_cell_is_not_tested_but_counts_in_the_correction():
    unfinished = [*make_row("late", [9] * 7), TrialSummary({"sampler": "late", "data_seed": 7}, "failed")]
    table = compare_with_random(make_row("random", [1] * 8) + make_row("done", [9] * 8) + unfinished)
    assert get_csv_column(table, "p_adjusted") == [None, 2 / 128, None]
    assert "Not tested until all their trials have a score: 1 comparison." in build_note(table)


def test_a_baseline_that_omits_a_row_axis_is_one_for_each_of_its_values():
    means = {("a", "random"): 1, ("a", "cluster"): 2, ("b", "random"): 9, ("b", "cluster"): 8}
    trials = [trial for (model, name), f1 in means.items() for trial in make_row(name, [f1] * 7, model=model)]
    table = compare_with_random(trials, rows=["model", "sampler"])
    assert [comparison.arrow for comparison in table.comparisons] == ["↑", "↓"]


def build_null_table(rng, sample_count, model_count, zipped):
    """The rows have equal means but differ in seed axis and variance, and two KMeans seeds give the same sample."""
    trials, by_model = [], [rng.gauss(0, 2) for _ in range(model_count)]
    for name, seed, std in [("random", "data_seed", 6), ("cluster", "kmeans_seed", 0.5), ("other", "data_seed", 2)]:
        by_sample = [rng.gauss(0, std) for _ in range(sample_count)]
        noise = {key: rng.gauss(0, 0.5) for key in product(range(sample_count), range(model_count))}
        for value, model in zip(range(sample_count), range(model_count), strict=True) if zipped else noise:
            sample = max(value, 1) if name == "cluster" else value
            f1 = 20 + by_sample[sample] + by_model[model] + noise[sample, model]
            trials.append(make_trial(f1, f"{name}{sample}-{model}", sampler=name, model_seed=model, **{seed: value}))
    return compare_with_random(trials, rows="sampler", level=0.1)


@pytest.mark.parametrize(("sample_count", "model_count", "zipped"), [(8, 8, True), (8, 2, False)])
def test_equal_rows_are_marked_in_no_more_tables_than_the_level(sample_count, model_count, zipped):
    rng, table_count = random.Random(0), 500
    marked_count = sum(
        any(test.arrow for test in build_null_table(rng, sample_count, model_count, zipped).comparisons)
        for _ in range(table_count)
    )
    assert 0.03 * table_count < marked_count <= stats.binom.ppf(0.95, table_count, 0.1)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("baseline: {sampler: stratified}", "no row has sampler 'stratified'; choose from cluster, random"),
        ("baseline: {sampler: randm}", "did you mean 'random'"),
        ("baseline: {samplr: random}", "did you mean 'sampler'"),
        ("baseline: {k: 5}", r"'k' is not among the table's rows \(source, sampler\)"),
        ("baseline: {sampler: cluster, source: demo-abstracts}", "no row has sampler = cluster, source = demo-abs"),
        ("baseline: {sampler: [random, cluster]}", "one value of sampler"),
        ("baseline: random", "baseline: expected a valid dictionary"),
        ("baseline: {source: null}\n    where: {source: null}", "every row has source = none"),
        ("baseline: {sampler: random}\n    select: k\n    split: dev", "cannot also be tested"),
        ("level: 5", "level: expected less than 1"),
    ],
)
def test_an_invalid_baseline_is_rejected_at_its_line_during_planning(tmp_path, table, message):
    (path := tmp_path / "mine.yaml").write_text(
        "grid:\n"
        "  - {target: demo, method: finetune, source: null, sampler: [random, cluster], k: [5, 10]}\n"
        "  - {target: demo, method: finetune, source: demo-abstracts, sampler: random, k: 5}\n"
        f"tables:\n  main:\n    rows: [source, sampler]\n    {table}\n"
    )
    with pytest.raises(InputError, match=f"mine.yaml, line 7: .*{message}"):
        Plan(path, tmp_path, download=False)

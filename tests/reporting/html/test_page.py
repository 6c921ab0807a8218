"""The sections of report.html, and its exclusion from git."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from kpray.commands.table import rebuild_tables


def get_section(sweep, name):
    return " ".join(re.search(rf'<section id="{name}">(.*?)</section>', sweep.html, re.DOTALL)[1].split())


def rebuild_report(sweep):
    rebuild_tables(sweep.path, sweep.output_directory)


def test_predictions_are_boxed_and_gold_is_underlined_in_the_documents_own_spacing(run_stub_sweep):
    assert (
        '<mark class="correct"><u>Green tea</u><small></small></mark>, <u>oat</u> '
        '<mark class="wrong"><u>milk</u> and<small></small></mark> <u>cake</u>. &lt;script&gt;'
    ) in get_section(run_stub_sweep({}), "examples")


def test_the_examples_are_of_the_median_seed_at_the_largest_k(run_stub_sweep):
    examples = get_section(run_stub_sweep({}), "examples")
    assert "own, k = 4" in examples and "data_seed = 2" in examples and "F1&nbsp;32.0" in examples


def test_episodes_show_queries_with_their_types_and_f1_unseen_but_no_curve(run_stub_sweep):
    sweep = run_stub_sweep(episodes={})
    examples = get_section(sweep, "examples")
    assert examples.count("<b>Episode ") == 4 and "types: dish, drink" in examples
    assert re.search(r'"correct"><u>drink\d</u><small>drink</small>', examples)
    assert re.search(r'"wrong"><u>dish\d</u><small class="missed">dish</small><small>drink</small>', examples)
    assert "F1 unseen" in examples and "F1 unseen" in get_section(sweep, "spread")
    assert "inter, 2-way 1-shot, sampled" in get_section(sweep, "provenance")
    assert 'id="curves"' not in sweep.html


def test_provenance_names_hardware_versions_revisions_sizes_and_hashes(run_stub_sweep):
    sweep = run_stub_sweep({})
    manifest = json.loads((sweep.output_directory / "mine" / "manifest.json").read_text())
    provenance = get_section(sweep, "provenance")
    for expected in ("Abacus 9", "2.99", manifest["models"]["model"], ">6<", manifest["corpora"][0]["digests"]["test"]):
        assert expected in provenance


def test_a_partial_sweep_is_labelled_and_groups_its_failures_by_cause(run_stub_sweep):
    sweep = run_stub_sweep({}, failed=[0, 3], missing=[1])
    assert re.search(r"3 of 6 trials finished, <a[^>]*>2 failed</a>, 1 still to run", sweep.html)
    failures = get_section(sweep, "failures")
    assert failures.count("<h3><code>MemoryError: &lt;script&gt;") == 1
    assert "<li>k = 2, data_seed = 1</li> <li>k = 4, data_seed = 1</li>" in failures
    assert get_section(sweep, "curves").count("marker hollow") == 2


def test_a_sweep_without_results_or_with_one_seed_explains_its_empty_sections(run_stub_sweep):
    assert "no trial has finished" in get_section(run_stub_sweep({}, missing=range(6)), "examples")
    assert "No configuration has scores from two seeds" in get_section(run_stub_sweep({"data_seed": 1}), "spread")


def test_table_needs_neither_corpus_nor_a_heavy_library_and_gives_the_same_bytes(run_stub_sweep, tmp_path):
    sweep = run_stub_sweep({"data_seed": [1, 2]}, tables={"main": {"rows": "k", "baseline": {"k": 2}}})
    before = sweep.html
    for file in [*tmp_path.glob("*.jsonl"), sweep.report_path]:
        file.unlink()
    command = [sys.executable, "-X", "importtime", "-m", "kpray", "table", sweep.path, "--out", sweep.output_directory]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not {"ray", "torch", "pandas", "scipy", "matplotlib"}.intersection(imports.split())
    assert sweep.html == before


def test_without_predictions_or_excerpts_the_examples_section_gives_the_cause(run_stub_sweep):
    sweep = run_stub_sweep({})
    for file in sweep.output_directory.glob("store/predictions/*.gz"):
        file.write_bytes(file.read_bytes()[:20])
    rebuild_report(sweep)
    assert "cannot be read" in get_section(sweep, "examples")
    shutil.rmtree(sweep.output_directory / "store" / "predictions")
    rebuild_report(sweep)
    assert "predictions are not in this directory" in get_section(sweep, "examples")
    assert "<polyline" in get_section(sweep, "curves")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_tracks_no_corpus_text_and_no_traceback(run_stub_sweep):
    sweep = run_stub_sweep({}, failed=[0])
    subprocess.run(["git", "init", "--quiet", sweep.output_directory], check=True)
    listing = subprocess.check_output(
        ["git", "-C", sweep.output_directory, "ls-files", "--others", "--exclude-standard"], text=True
    )
    tracked_text = "".join((sweep.output_directory / name).read_text("utf-8") for name in listing.splitlines())
    assert "mine/summary.md" in listing and "oat" in sweep.html and "/home/someone" in sweep.html
    assert "oat" not in tracked_text and "/home/someone" not in tracked_text


@pytest.mark.parametrize(("rules", "added"), [("*.bak", True), ("!report.html\n", False)])
def test_the_users_own_ignore_rules_are_kept(run_stub_sweep, rules, added):
    sweep = run_stub_sweep({})
    (path := sweep.output_directory / "mine" / ".gitignore").write_text(rules)
    rebuild_report(sweep)
    rebuild_report(sweep)
    lines = path.read_text().splitlines()
    assert lines[0] == rules.strip() and lines.count("report.html") == added

"""The table files and trials.csv."""

import subprocess
import sys

from kpray.reporting.results import SweepResults
from kpray.reporting.spec import TableSpec
from kpray.reporting.trial_summary import TrialSummary
from kpray.reporting.writing import write_tables


def read_files(directory):
    return {path.name: path.read_text(encoding="utf-8") for path in directory.iterdir()}


def test_a_summary_is_written_before_any_trial_finishes(tmp_path):
    write_tables(
        tmp_path, {}, SweepResults([TrialSummary({"source": source, "model_seed": 1}) for source in (None, "kp20k")])
    )
    files = read_files(tmp_path)
    assert set(files) == {"trials.csv", "summary.csv", "summary.tex", "summary.md"}
    assert files["summary.csv"] == "source,mean,variance,std,n,expected,distinct\n,,,,0,1,0\nkp20k,,,,0,1,0\n"
    assert files["trials.csv"].startswith("source,model_seed,precision,recall,f1,seconds,status,id\n,1,,,,,missing,\n")


def test_trials_list_axes_then_test_then_dev_scores():
    scores = {"dev": {"loss": 1, "f1": 2}, "test": {"phrase_f1": 3, "f1": 4}}
    first, second = SweepResults(
        [TrialSummary({"k": 5}), TrialSummary({"k": 5, "steps": 9}, "done", scores, 1.5, id="abc")]
    ).to_rows()
    assert list(first) == list(second)
    assert " ".join(second) == "k steps precision recall f1 phrase_f1 dev_f1 dev_loss seconds status id"
    assert list(second.values()) == [5, 9, None, None, 4, 3, 2, 1, 1.5, "done", "abc"]


def test_the_order_of_a_records_scores_does_not_change_the_files(tmp_path):
    for directory, scores in {"a": {"x": 1, "y": 2, "f1": 3}, "b": {"f1": 3, "y": 2, "x": 1}}.items():
        write_tables(
            tmp_path / directory,
            {"main": TableSpec()},
            SweepResults([TrialSummary({"k": 5}, "done", {"test": scores})]),
        )
    assert read_files(tmp_path / "a") == read_files(tmp_path / "b")


def test_text_is_not_a_formula_in_a_spreadsheet_and_numbers_stay_numbers(make_trials, tmp_path):
    write_tables(
        tmp_path,
        {},
        SweepResults([trial for name in ("=1+1", "+a", "-a", "@a") for trial in make_trials(-1, name=name)]),
    )
    rows = read_files(tmp_path)["summary.csv"].splitlines()[1:]
    assert [row.split(",")[:2] for row in rows] == [[name, "-1.0"] for name in ("'=1+1", "'+a", "'-a", "'@a")]


def test_an_axis_named_like_a_result_keeps_its_column(make_trials, tmp_path):
    [table] = write_tables(tmp_path, {}, SweepResults(make_trials(1, n=7) + make_trials(1, n=8)))
    assert [(row["axis_n"], row["n"]) for row in table.to_rows()] == [(7, 1), (8, 1)]


def test_reporting_imports_no_heavy_library():
    code = "import sys, kpray.reporting.writing, kpray.reporting.render.terminal; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"ray", "torch", "pandas", "scipy", "matplotlib"}.intersection(modules)

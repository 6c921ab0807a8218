"""`run`, `table` and `analyze` replace only kpray's own files, and only with results."""

import json
import shutil
from pathlib import Path

import pytest

import kpray
from tests.sweep.projects import PLUGIN, create_project, finish_sweep, read_files, write_sweep

RESULTS = Path(__file__).parents[3] / "results"
USER_FILES = {
    "trials.csv": "patient,arm,status,id\n1,placebo,done,a\n",
    "summary.csv": "mean,std\n1,2\n",
    "summary.md": "# Notes\n\n| a | b |\n| :-- | --: |\n| 1 | 2 |\n",
    "summary.tex": "\\section{Summary}\n",
    "report.html": "<!doctype html><p>My report</p>",
    "manifest.json": '{"name": "my app"}',
}


@pytest.mark.parametrize("name", USER_FILES)
@pytest.mark.parametrize("has_run", [False, True])
def test_a_users_file_is_rejected_before_anything_is_written(tmp_path, name, has_run):
    path = create_project(tmp_path)
    if has_run:
        finish_sweep(path, tmp_path)
    (tmp_path / "sweep").mkdir(exist_ok=True)
    (tmp_path / "sweep" / name).write_text(USER_FILES[name])
    expected_files = read_files(tmp_path)
    with pytest.raises(kpray.InputError, match=f"{name}: kpray did not write this file"):
        kpray.run(path, tmp_path, limit=0)
    with pytest.raises(kpray.InputError):
        kpray.table(path, tmp_path)
    assert read_files(tmp_path) == expected_files


def test_results_are_not_written_into_a_model_directory(sweep_file, tiny_model, tmp_path):
    shutil.copytree(tiny_model, tmp_path / "sweep")
    with pytest.raises(kpray.InputError, match="would change the input"):
        kpray.run(sweep_file({"model": "sweep"}), tmp_path, limit=0)


@pytest.mark.parametrize("name", ["notes.txt", "own/words.csv", "own/map.png", "own/picks.pdf"])
def test_analyze_rejects_a_users_file_before_embedding(sweep_file, tiny_model, tmp_path, name):
    (user_file := tmp_path / "sweep" / "analysis" / name).parent.mkdir(parents=True)
    user_file.write_text("my own\n")
    with pytest.raises(kpray.InputError, match="kpray did not write this file"):
        kpray.analyze(sweep_file({"sampler": "cluster", "embedder": str(tiny_model)}), tmp_path)
    assert user_file.read_text() == "my own\n"


def test_the_published_analysis_is_recognized():
    from kpray.analysis.signatures import is_analysis_file

    assert {is_analysis_file(path) for path in RESULTS.glob("*/analysis/**/*.*")} == {True}


def test_the_users_rules_in_the_stores_gitignore_are_kept(tmp_path):
    (gitignore := tmp_path / "store" / ".gitignore").parent.mkdir()
    gitignore.write_text("*.bak\n!predictions/")
    for _ in range(2):
        finish_sweep(create_project(tmp_path), tmp_path)
    rules = [line for line in gitignore.read_text().splitlines() if not line.startswith("#")]
    assert rules == ["*.bak", "!predictions/", "failures/", "runs/", "*.partial"]


@pytest.mark.parametrize("edit", ["plug-in", "grid", "store"])
def test_finished_tables_stay_until_a_new_trial_has_finished(tmp_path, edit):
    finish_sweep(path := create_project(tmp_path), out := tmp_path / "out")
    expected_files = read_files(out / "sweep")
    if edit == "grid":
        write_sweep(tmp_path, k=3)
    elif edit == "store":
        shutil.rmtree(out / "store")
    else:
        (tmp_path / "first.py").write_text(PLUGIN + "# edited\n")
    assert kpray.run(path, out, limit=0)["status"].tolist() == ["missing"]
    assert read_files(out / "sweep") == expected_files
    finish_sweep(path, out, f1=70)
    assert "70.00" in (out / "sweep" / "summary.md").read_text()


def test_a_grown_or_shrunk_grid_updates_the_tables_without_training(tmp_path):
    finish_sweep(create_project(tmp_path, k=[2, 3]), out := tmp_path / "out")
    for k in ([2, 3, 4], [2]):
        kpray.run(path := write_sweep(tmp_path, k=k), out, limit=0)
        assert len(kpray.table(path, out)) == len(k)


def test_tables_that_are_no_longer_defined_are_removed_but_not_the_users_copies(tmp_path):
    tables = {"kept": {"rows": "k", "figure": "bars"}, "größe.v1": {}}
    finish_sweep(create_project(tmp_path, k=[2, 3], tables=tables), out := tmp_path / "out")
    directory = out / "sweep"
    for suffix in (".csv", ".tex", ".md"):
        shutil.copy(directory / f"kept{suffix}", directory / f"backup{suffix}")
    (directory / "größe.v1.pdf").write_text("compiled by the user")
    kpray.table(write_sweep(tmp_path, k=[2, 3], tables={"kept": {}}), out)
    expected_names = {f"{stem}.{suffix}" for stem in ("kept", "backup") for suffix in ("csv", "tex", "md")}
    expected_names |= {"größe.v1.pdf", "trials.csv", "report.html", "manifest.json", ".gitignore"}
    assert {path.name for path in directory.iterdir()} == expected_names


def test_a_manifest_of_a_newer_format_is_not_overwritten(tmp_path):
    finish_sweep(path := create_project(tmp_path), out := tmp_path / "out")
    (out / "sweep" / "manifest.json").write_text(json.dumps({"format": 2}))
    expected_files = read_files(out)
    with pytest.raises(kpray.InputError, match="newer kpray"):
        kpray.run(path, out)
    assert read_files(out) == expected_files

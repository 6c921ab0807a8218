"""`status`, `show` and `remove` on stored results, and on a real run in another process."""

import gzip
import json
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

import kpray
from kpray.cli import app
from kpray.commands.plan import Plan
from kpray.errors import InputError
from kpray.storage.run_progress import HEARTBEAT_TIMEOUT_SECONDS, publish_progress
from kpray.storage.searches import ConfigurationRecord, SearchRecord
from kpray.storage.store import Store
from tests.cluster.machines import wait_until
from tests.sweep.projects import PLUGIN, create_project, finish_sweep, read_files, write_sweep
from tests.sweep.records import make_record, store_results

RUNNING_TRIAL = {"id": "abc", "name": "", "seconds": 3, "step": 2, "step_count": 9, "loss": 0.5}
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1\n    fit()\nValueError: no labels\nat all\n'


@pytest.fixture
def project(tmp_path):
    """A finished sweep over k = 2, 3 and 4, with predictions, and its output directory."""
    path, out = create_project(tmp_path, k=[2, 3, 4]), tmp_path / "out"
    finish_sweep(path, out)
    for record in Store(out).read_records():
        Store(out).save_predictions(record.result.id, {"test": {}})
    return path, out


def invoke_cli(*arguments, stdin=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def get_counts(path, out):
    summary = kpray.status(path, out).attrs
    return [summary[key] for key in ("done", "running", "failed", "missing")]


def test_status_ranks_complete_configurations_on_dev_and_names_failures(tmp_path):
    path, store = create_project(tmp_path, k=[2, 3, 4], data_seed=[1, 2]), Store(tmp_path / "out")
    trial_ids = kpray.plan(path, store.output_directory)["id"]
    for trial_id, (dev, test) in zip(trial_ids, [(10, 90), (20, 90), (30, 10), (40, 10), (99, 99)], strict=False):
        store.save_record(make_record(trial_id, scores={"dev": {"f1": dev}, "test": {"f1": test}}))
    store.save_failure(trial_ids[5], TRACEBACK)
    output = invoke_cli("status", path, "--out", store.uri).stdout
    assert output.startswith("6 trials: 5 done, 0 running, 1 failed, 0 missing")
    assert f"{trial_ids[5][:8]}  k=4, data_seed=2: ValueError: no labels\n" in output
    assert "f1 35.0 (2 of 2 seeds)  k=3\n" in output
    assert "ValueError: no labels" in invoke_cli("show", trial_ids[5][:8], "--out", store.uri).stdout


def test_status_without_the_corpus_uses_the_last_run(project, tmp_path):
    (tmp_path / "train.jsonl").unlink()
    assert get_counts(*project) == [3, 0, 0, 0]
    assert kpray.status(*project, where={"k": 3})["k"].tolist() == [3]


def test_a_run_on_another_machine_is_alive_while_it_writes(project):
    path, out = project
    trial = RUNNING_TRIAL | {"id": kpray.plan(path, out)["id"][0]}
    progress = {"format": 1, "sweep": "sweep", "host": "other", "stage": "", "running": [trial], "seconds_left": 61}
    (progress_path := out / "store" / "runs" / "other.progress").parent.mkdir(exist_ok=True)
    progress_path.write_text(json.dumps(progress | {"time": time.time()}))
    output = invoke_cli("status", path, "--out", out).stdout
    assert "1 running, 0 failed, 0 missing, about 0:01:01 left" in output
    assert "0:00:03  step 2/9, loss 0.5  k=2" in output
    progress_path.write_text(json.dumps(progress | {"time": time.time() - HEARTBEAT_TIMEOUT_SECONDS}))
    assert get_counts(path, out) == [3, 0, 0, 0]


def test_status_follows_a_run_in_another_process_until_it_is_killed(tmp_path):
    path, out = create_project(tmp_path), tmp_path / "out"
    (tmp_path / "first.py").write_text(PLUGIN.replace("return None", "import time; time.sleep(300)"))
    process = subprocess.Popen([sys.executable, "-m", "kpray", "run", path, "--out", out])
    try:
        wait_until(lambda: get_counts(path, out) == [0, 1, 0, 0], 200)
        assert kpray.show(kpray.status(path, out)["id"][0], out)["status"][0] == "running"
        with pytest.raises(InputError, match="'sweep' is running"):
            kpray.remove(path, out, confirm=True)
    finally:
        process.kill()
        process.wait()
    assert get_counts(path, out) == [0, 0, 0, 1]


def test_show_takes_a_unique_prefix(tmp_path):
    fit_report = {"losses": [[4, 3, 1]]}
    Store(tmp_path).save_record(make_record("abc1", settings={"k": 2}, picks=["x", "y"], fit=fit_report))
    Store(tmp_path).save_record(make_record("abd2"))
    row = kpray.show("ABC", tmp_path).iloc[0]
    assert (row["k"], row["f1"], row["samples"], row["loss_curves"][0]["losses"]) == (2, 50, ["x", "y"], [4, 3, 1])
    assert "█▆▁  4 to 1 in 3 steps" in invoke_cli("show", "abc", "--out", tmp_path).stdout
    for prefix, message in {"ab": "starts 2 IDs", "../*": "no trial's ID", "": "no trial's ID"}.items():
        with pytest.raises(InputError, match=message):
            kpray.show(prefix, tmp_path)


def test_remove_deletes_only_the_matching_files_and_only_after_a_confirmation(project):
    path, out = project
    files, arguments = read_files(out), ["remove", path, "--out", out, "--where", "k=3"]
    assert [invoke_cli(*arguments, stdin=answer).exit_code for answer in ("n\n", "\n", "")] == [1, 1, 1]
    with pytest.warns(UserWarning, match="confirm=True"):
        assert not kpray.remove(path, out)["deleted"].any()
    assert read_files(out) == files
    assert "Deleted 1 trial." in invoke_cli(*arguments, stdin="y\n").stdout
    assert sorted(name.parts[1] for name, _ in files.items() - read_files(out).items()) == ["predictions", "records"]
    assert kpray.plan(path, out)["status"].tolist() == ["done", "missing", "done"]


def test_remove_keeps_what_another_sweep_shares_unless_it_is_included(project, tmp_path):
    path, out = project
    kpray.run(write_sweep(tmp_path, "other", k=[2, 5]), out, where={"k": 2})
    assert "'other' shares 1 matching trial, and keeps" in invoke_cli("remove", path, "--out", out, "--yes").stdout
    assert kpray.plan(path, out)["status"].tolist() == ["done", "missing", "missing"]
    assert kpray.remove(path, out, include_shared=True, confirm=True)["shared_with"].tolist() == [["other"]]
    assert get_counts(path, out) == [0, 0, 0, 3]


def test_removing_an_override_keeps_the_trials_of_the_full_grid(project):
    with pytest.warns(UserWarning, match="include_shared"):
        assert not kpray.remove(*project, overrides={"k": 2}, confirm=True)["deleted"].any()
    assert get_counts(*project) == [3, 0, 0, 0]


def test_remove_keeps_the_predictions_of_a_result_that_another_trial_has(project):
    path, out = project
    result_id = next(Store(out).read_records()).result.id
    Store(out).save_record(make_record("unrelated", result=result_id))
    assert "For 1 trial, a trial that stays" in invoke_cli("remove", path, "--out", out, "--yes").stdout
    assert (Store(out).list_trial_ids(), Store(out).list_prediction_ids()) == ({"unrelated"}, {result_id})


@pytest.mark.parametrize("spans", [None, 3, "ab", [3], [[0]], [["a", "b", "c"]], [[0, 10**12, "KEY"]], {"a": 1}])
def test_predictions_in_the_wrong_shape_count_as_missing(project, spans):
    path, out = project
    (excerpts_path,) = out.glob("store/predictions/excerpts/*")
    keys = [excerpt["key"] for excerpt in json.loads(excerpts_path.read_bytes())["excerpts"]]
    for content in (spans, keys, dict.fromkeys(keys, spans)):
        for predictions_path in out.glob("store/predictions/*.gz"):
            predictions_path.write_bytes(gzip.compress(json.dumps({"format": 1, "test": content}).encode()))
        assert kpray.table(path, out)["n"].sum() == 3


def test_status_where_and_remove_cover_searches(sweep_file, tmp_path):
    block = {"k": [2, 3], "search": {"space": {"learning_rate": {"log_uniform": [1e-5, 1e-3]}}, "configurations": 3}}
    path, store = sweep_file(block), Store(out := tmp_path / "out")
    for index, search in enumerate(Plan(path, store, download=False).searches):
        store.save_record(make_record(f"own{index}", scores={"dev": {"f1": 40}}))
        configuration = ConfigurationRecord({"learning_rate": 1e-4}, "done", [40], trial_ids=[f"own{index}", "grid"])
        store.save_search(search.id, SearchRecord([configuration]))
    store.save_record(make_record("grid"))
    kpray.run(sweep_file(block | {"k": 2}, name="other"), out, limit=0)
    expected = "k=3: 1 done, 0 pruned, 0 failed of 3 configurations; best dev f1 40.0 with learning_rate = 0.0001"
    assert expected in invoke_cli("status", path, "--out", out).stdout
    assert (
        kpray.plan(path, out, where={"k": 3}, overrides={"search.configurations": 5}).attrs["configurations_left"] == 4
    )
    assert "searches" not in kpray.plan(path, out, overrides={"learning_rate": 1e-4}).attrs
    with pytest.raises(InputError, match="no trial has learning_rate"):
        kpray.plan(path, out, where={"learning_rate": 1e-5})
    with publish_progress(store, "sweep", lambda: {"stage": "", "running": [RUNNING_TRIAL], "seconds_left": None}):
        wait_until(lambda: get_counts(path, out) == [0, 2, 0, 0], 20)
    assert "Deleted 1 trial and 1 search." in invoke_cli("remove", path, "--out", out, "--yes").stdout
    assert store.list_trial_ids() == {"own0", "grid"}
    assert [search["done"] for search in kpray.status(path, out).attrs["searches"]] == [1, 0]


def store_searches(path, store):
    """Finish each search of `path` with one configuration, which has a partial training and a full one per seed."""
    for search in Plan(path, store, download=False).searches:
        k, trainings = (
            search.axes["k"],
            [{"training_fraction": 0.333, "model_seed": 1}, {"model_seed": 1}, {"model_seed": 2}],
        )
        trial_ids = [f"k{k}n{index}" for index in range(len(trainings))]
        for trial_id, settings in zip(trial_ids, trainings, strict=True):
            store.save_record(make_record(trial_id, settings=settings | {"data_seed": 0}, scores={"dev": {"f1": 40}}))
        configuration = ConfigurationRecord({"learning_rate": k * 1.23456e-5}, "done", [40], trial_ids=trial_ids)
        store.save_search(search.id, SearchRecord([configuration]))


SEARCH_BLOCK = {
    "k": [2, 3],
    "model_seed": [1, 2],
    "search": {"space": {"learning_rate": {"log_uniform": [1e-5, 1e-3]}}, "configurations": 1},
}


def test_remove_lists_the_seed_and_the_training_fraction_of_search_trials(sweep_file, tmp_path):
    store_searches(path := sweep_file(SEARCH_BLOCK), Store(out := tmp_path / "out"))
    lines = invoke_cli("remove", path, "--out", out, "--where", "k=2", "--yes").stdout.splitlines()
    assert [line.split(maxsplit=2)[2] for line in lines[1:4]] == [
        "model_seed=1, training_fraction=0.333",
        "model_seed=1, training_fraction=1",
        "model_seed=2, training_fraction=1",
    ]


def test_the_caption_of_searches_has_display_names_and_each_winner(sweep_file, tmp_path):
    store_searches(path := sweep_file(SEARCH_BLOCK), Store(out := tmp_path / "out"))
    store_results(path, out)
    kpray.run(path, out)
    caption = (out / "sweep" / "summary.md").read_text()
    assert caption.count("A TPE search of 1 configuration chose learning rate by dev F1, which used") == 1
    assert "Selected for k = 2: learning rate = 2.47e-5. Selected for k = 3: learning rate = 3.7e-5." in caption

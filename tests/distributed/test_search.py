"""Searches on a real Ray instance. The plug-in's score is a known function of its settings, and it logs its calls."""

import json
from collections import Counter

import pandas as pd
import pytest

import kpray
from kpray.callbacks.base import Callback
from kpray.commands.run import run_sweep
from kpray.distributed.resources import ResourceConfig
from kpray.storage.store import Store

pytestmark = pytest.mark.usefixtures("shared_ray")

PLUGIN = """
import json, os
from kpray.methods.base import Metric, Prediction
from kpray.settings import Settings

METRICS = (Metric("distance", higher_is_better=False),)
SUPPORTS_FRACTION = True

class Options(Settings):
    log: str
    x: float = 0.9
    shape: tuple[int, ...] = (1,)
    model_seed: int = 0

class Decoding(Settings):
    offset: float = 0

def fit(training, hardware):
    options = training.options
    with open(options.log, "a") as file:
        print(json.dumps([options.x, options.model_seed, round(training.fraction, 2)]), file=file)
    if options.x == 0.7 and not os.path.exists(marker := options.log + ".died"):
        os.mkdir(marker)
        os._exit(1)
    if options.x < 0:
        raise ValueError("x is negative")
    return abs(options.x - 0.3) + options.model_seed / 100 + 1 - training.fraction

def predict(fitted, evaluation):
    distance = fitted + evaluation.decoding.offset
    return Prediction([[(0, 1)] for _ in evaluation.documents], scores={"distance": distance})
"""


@pytest.fixture
def run_search(write_plugin_sweep, tmp_path):
    """Return a function that runs a search, and returns its result, its search.csv and the `fit` calls that it made."""

    def run(space, *blocks, out="out", cpus=2, limit=None, trackers=(), **options):
        (log := tmp_path / "fits.jsonl").write_text("")
        common = {"log": str(log), "model_seed": [1, 2]}
        search = {"search": {"space": space, "metric": "distance", **options}}
        path = write_plugin_sweep(PLUGIN, *(common | block for block in (*blocks, search)))
        config = ResourceConfig(cpus_per_trial=cpus, gpus_per_trial=0)
        result = run_sweep(path, tmp_path / out, config, limit, quiet=True, trackers=trackers)
        calls = [tuple(json.loads(line)) for line in log.read_text().splitlines()]
        return result, pd.read_csv(tmp_path / out / "sweep" / "search.csv"), calls

    return run


def test_a_search_prunes_selects_resumes_and_extends(run_search, tmp_path):
    space = {"x": {"uniform": [0, 1]}}
    result, rows, calls = run_search(space, cpus=1, trackers=["tensorboard"], configurations=12)
    event_files = list((tmp_path / "out" / "sweep" / "tensorboard").rglob("events.*"))
    assert len(event_files) == 12 + 2  # the configurations, and the winner's trials
    assert len(rows) == 12 and rows["x"][0] == 0.9
    assert set(rows["status"]) == {"done", "pruned"} and rows["trained_seeds"].min() < 1
    done = rows.query("status == 'done'")
    assert list(done["dev_score"]) == pytest.approx(list((done["x"] - 0.3).abs() + 0.015))
    (best_x,) = rows.query("selected")["x"]
    assert best_x == done.sort_values("dev_score")["x"].iloc[0]
    assert {call for call, count in Counter(calls).items() if count > 1} == {(best_x, 1, 1), (best_x, 2, 1)}
    assert {x for x, seed, _ in calls if seed == 2} == set(done["x"])
    tested = [
        record.settings["x"] for record in Store(tmp_path / "out").read_records() if "test" in record.result.scores
    ]
    assert tested == [best_x, best_x] == [trial.settings["x"] for trial in result.results.trials]
    assert "5 labelled dev documents beyond k" in (tmp_path / "out" / "sweep" / "summary.md").read_text()

    again, _, calls = run_search(space, configurations=12)
    assert (calls, again.trained, again.reused) == ([], 0, 2)

    # The same outcome on one worker, in two runs of which the first is incomplete and the second extends the search.
    partial, first_rows, first_calls = run_search(space, out="other", limit=3, configurations=5)
    assert len(first_rows) == 3 and {trial.status for trial in partial.results.trials} == {"missing"}
    assert kpray.plan(tmp_path / "sweep.yaml", tmp_path / "other").attrs["configurations_left"] == 2
    _, other_rows, later_calls = run_search(space, out="other", configurations=12)
    columns = ["x", "dev_score", "status", "selected", "trained_seeds"]
    pd.testing.assert_frame_equal(other_rows[columns], rows[columns])
    assert {x for x, _, _ in first_calls} & {x for x, _, _ in later_calls} <= {best_x}

    # A grid reuses the winner, and trains a pruned configuration in full.
    pruned_x = rows.query("status == 'pruned'")["x"].iloc[0]
    _, _, calls = run_search(space, {"x": [best_x, pruned_x]}, configurations=12)
    assert sorted(calls) == [(pruned_x, 1, 1), (pruned_x, 2, 1)]


def test_a_search_reuses_a_grid_survives_failures_and_exhausts_a_finite_space(run_search, tmp_path):
    space = {"x": {"choice": [-1, 0.3, 0.5, 0.7]}, "shape": {"choice": [[1]]}}
    result, rows, calls = run_search(space, {"x": [0.3, 0.5]}, algorithm="random")
    assert list(rows.sort_values("x")["status"])[:3] == ["failed", "done", "done"]
    assert sorted(calls)[:5] == [(-1, 1, 0.33), (0.3, 1, 1), (0.3, 2, 1), (0.5, 1, 1), (0.5, 2, 1)]
    assert calls.count((0.7, 1, 0.33)) == 2 and len(rows) == 4 and list(rows["status"]).count("failed") == 1
    assert result.failed_count == 0 and list(rows.query("selected")["x"]) == [0.3]
    (tmp_path / "out" / "sweep" / "search.csv").unlink()
    kpray.table(tmp_path / "sweep.yaml", tmp_path / "out")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out" / "sweep" / "search.csv"), rows)


def test_a_search_without_a_finished_configuration_fails_its_trials(run_search):
    result, rows, _ = run_search({"x": {"uniform": [-2, -1]}}, configurations=2)
    assert list(rows["status"]) == ["failed", "failed"] and result.failed_count == 2
    assert "x is negative" in result.describe_failures()[0]


def test_a_search_over_decoding_trains_once_per_seed_and_once_for_the_winner(run_search):
    _, rows, calls = run_search({"offset": {"uniform": [-1, 1]}}, configurations=6)
    assert set(rows["status"]) == {"done"} and Counter(calls) == {(0.9, 1, 1): 2, (0.9, 2, 1): 2}


def test_a_built_in_method_stops_early_reports_steps_and_exports_its_winner(sweep_file, tmp_path):
    class StepRecorder(Callback):
        steps = []  # noqa: RUF012

        def on_trial_step(self, result_id, progress):
            self.steps.append(progress)

    search = {"space": {"learning_rate": {"log_uniform": [1e-4, 1e-2]}}, "configurations": 3, "max_concurrent": 1}
    path = sweep_file({"epochs": 60, "search": search})
    config = ResourceConfig(cpus_per_trial=1, gpus_per_trial=0)
    (trial,) = run_sweep(path, tmp_path / "out", config, quiet=True, callbacks=[StepRecorder()]).results.trials
    assert StepRecorder.steps and all(0 < step <= count == 60 for step, count, _ in StepRecorder.steps)
    winner = pd.read_csv(tmp_path / "out" / "sweep" / "search.csv").query("selected").iloc[0]
    assert trial.scores["dev"]["f1"] == pytest.approx(winner["dev_score"])
    records = list(Store(tmp_path / "out").read_records())
    partial_curves = {
        record.settings["learning_rate"]: record.result.fit_report["losses"][0]
        for record in records
        if "training_fraction" in record.settings
    }
    assert len(partial_curves) == 3 and partial_curves[winner["learning_rate"]] == trial.fit_report["losses"][0][:20]
    kpray.export(path, tmp_path / "model", out=tmp_path / "out")
    assert json.loads((tmp_path / "model" / "kpray.json").read_text())["trial"] == trial.id

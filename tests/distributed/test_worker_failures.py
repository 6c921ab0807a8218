"""Workers that die or hang, on a real Ray instance."""

import os
import re
import signal
from pathlib import Path

import pytest
import ray

import kpray
from kpray.callbacks import progress
from kpray.distributed import embedding, kmeans, prediction
from kpray.distributed.cluster import Cluster
from kpray.distributed.failures import MAX_TASK_RETRIES
from kpray.distributed.resources import ResourceConfig
from kpray.extractor.rows import Cutoff
from kpray.models import ModelFiles
from kpray.storage.store import Store
from kpray.trials import retries
from tests.cluster.machines import wait_until

pytestmark = pytest.mark.usefixtures("shared_ray")

PLUGIN = """
import ctypes, os, sys
from kpray.methods.base import Prediction
from kpray.settings import Settings

class Options(Settings):
    action: str = "succeed"

class Decoding(Settings):
    hang_in_predict: bool = False

def fit(training, hardware):
    action = training.options.action
    if action == "os_exit":
        print("last words", file=sys.stderr, flush=True)
        os._exit(3)
    if action == "sys_exit":
        sys.exit(3)
    if action == "segfault":
        ctypes.string_at(0)
    if action == "killed_at_full_size" and hardware.micro_batch_divisor == 1:
        os.kill(os.getpid(), 9)
    if action == "hang":
        ctypes.PyDLL(None).pause()  # This blocks in native code that holds the GIL.

def predict(fitted, evaluation):
    if evaluation.decoding.hang_in_predict:
        ctypes.PyDLL(None).pause()
    return Prediction([[(0, 1)] for _ in evaluation.documents])
"""


@pytest.fixture
def run_plugin(write_plugin_sweep, tmp_path):
    def run_blocks(*blocks, **options):
        path = write_plugin_sweep(PLUGIN, *blocks)
        with pytest.warns(UserWarning, match="Failed: ") as caught:
            trials = kpray.run(path, tmp_path / "out", gpus_per_trial=0, cpus_per_trial=1, **options)
        return trials, "\n".join(str(warning.message) for warning in caught)

    return run_blocks


def test_a_dead_worker_is_retried_and_then_fails_its_own_trial_with_the_cause(run_plugin, monkeypatch, tmp_path):
    monkeypatch.setattr(retries, "MAX_ATTEMPTS", 3)
    trials, message = run_plugin({"action": ["os_exit", "succeed", "sys_exit", "segfault", "killed_at_full_size"]})
    trials = trials.set_index("action")
    assert set(trials.query("status == 'done'").index) == {"succeed", "killed_at_full_size"}
    for cause in ("exited abruptly", "SystemExit: 3", "again: Segmentation fault"):
        assert cause in message
    store = Store(tmp_path / "out")
    assert "last words" in store.get_failure_path(trials["id"]["os_exit"]).read_text()
    assert store.read_record(trials["id"]["killed_at_full_size"]).result.provenance["micro_batches"] == "1/4"


def test_a_hung_trial_is_named_and_times_out_while_the_others_finish(run_plugin, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LONG_RUNNING_SECONDS", 1)
    monkeypatch.setattr(progress, "SLOWDOWN_FACTOR", 1.1)
    blocks = {"action": "hang"}, {"action": "succeed", "hang_in_predict": [True, False]}
    trials, message = run_plugin(*blocks, trial_timeout=4)
    assert list(trials["status"]) == ["failed", "failed", "done"]
    assert message.count("longer than --trial-timeout, 4 seconds") == 2
    assert re.search("Still running after .*action=hang", capsys.readouterr().err)


def test_a_hung_round_of_active_learning_times_out_and_frees_its_worker(write_plugin_sweep, tmp_path):
    path = write_plugin_sweep(PLUGIN, {"action": "hang", "sampler": "active", "k": 2, "round_size": 1})
    with pytest.raises(kpray.InputError, match="select k = 2 documents ran for longer than --trial-timeout, 4 seconds"):
        kpray.run(path, tmp_path / "out", gpus_per_trial=0, cpus_per_trial=1, trial_timeout=4)
    wait_until(lambda: ray.available_resources().get("CPU") == 2, 30)


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "60"])
def test_an_invalid_timeout_is_rejected(timeout, sweep_file, tmp_path):
    with pytest.raises(kpray.InputError, match="trial_timeout"):
        kpray.run(sweep_file(), tmp_path / "out", trial_timeout=timeout)


@pytest.mark.parametrize("task", ["embedder", "clustering", "prediction"])
def test_a_ray_data_task_that_is_always_killed_fails_after_bounded_retries(task, monkeypatch, tmp_path):
    def kill_worker(*_, **__):
        (tmp_path / f"attempt-{os.getpid()}").touch()
        os.kill(os.getpid(), signal.SIGKILL)

    class DyingWorker(prediction.PredictionWorker):
        __call__ = kill_worker

    monkeypatch.setattr(embedding, "_embed_block", kill_worker)
    monkeypatch.setattr(prediction, "PredictionWorker", DyingWorker)
    cluster = Cluster(ResourceConfig(gpus_per_trial=0))
    (model := Path(tmp_path, "model")).mkdir()
    calls = {
        "embedder": lambda: embedding.embed_pool(["text"], ModelFiles("name", "revision", 0, model), cluster),
        "clustering": lambda: kmeans._map_on_ray(kill_worker, [0]),
        "prediction": lambda: list(prediction.predict_batches(model, [["text"]], Cutoff(), cluster)),
    }
    with pytest.raises(kpray.InputError, match=f"{task}.* failed: a worker died, .* was killed"):
        calls[task]()
    assert len(list(tmp_path.glob("attempt-*"))) == 1 + MAX_TASK_RETRIES

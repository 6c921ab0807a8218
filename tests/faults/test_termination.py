"""SIGTERM ends a command cleanly, also when its temporary directory has a long path, as under a batch scheduler."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.cluster.machines import wait_until

SAVED_MODEL = Path(__file__).parents[1] / "extractor" / "format-1" / "model"
PLUGIN = """
import time
from kpray.methods.base import Prediction
from kpray.settings import Settings

class Options(Settings):
    seconds: int = 0

def fit(training, hardware):
    time.sleep(training.options.seconds)

def predict(fitted, evaluation):
    return Prediction([[(0, 1)] for _ in evaluation.documents])
"""


def signal_every_process(pid, number):
    """Signal Ray's processes first, and the driver only once they have had time to exit."""
    descendants = psutil.Process(pid).children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
    psutil.wait_procs(descendants, timeout=2)
    os.kill(pid, number)


@pytest.fixture
def terminate_command(tmp_path):
    """Run kpray until `is_ready(driver)`, send SIGTERM, check that nothing remains, and return the output."""

    def terminate_when_ready(arguments, is_ready, send_signal, variable="TMPDIR"):
        (temp_directory := tmp_path / ("scratch-" + "x" * 60)).mkdir()
        with (log := tmp_path / "log").open("w") as output:
            driver = subprocess.Popen(
                [sys.executable, "-m", "kpray", *map(str, arguments)],
                cwd=tmp_path,
                env=os.environ | {variable: str(temp_directory)},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            wait_until(lambda: driver.poll() is not None or is_ready(psutil.Process(driver.pid)))
            assert driver.poll() is None, log.read_text()
            descendants = psutil.Process(driver.pid).children(recursive=True)
            send_signal(driver.pid, signal.SIGTERM)
            assert driver.wait(timeout=120) == 143, log.read_text()
        finally:
            driver.kill()
        survivors = psutil.wait_procs(descendants, timeout=15)[1]
        assert [process.cmdline() for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []
        assert [*temp_directory.rglob("*.*"), *temp_directory.glob("*ray*"), *tmp_path.rglob("*.partial")] == []
        assert not any(text in log.read_text() for text in ("Traceback", "SIGTERM", "PC: @", "raylet"))
        return log.read_text()

    return terminate_when_ready


@pytest.mark.parametrize(("send_signal", "variable"), [(os.kill, "TMPDIR"), (signal_every_process, "RAY_TMPDIR")])
def test_a_terminated_sweep_writes_its_tables(terminate_command, sweep_file, tmp_path, send_signal, variable):
    (tmp_path / "sleeping.py").write_text(PLUGIN)
    path = sweep_file(plugins={"sleeping": "sleeping.py"})
    grid = [{"target": "own", "method": "sleeping", "sampler": "random", "k": 1, "seconds": [0, 600]}]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"grid": grid}))
    arguments = ["run", path, "--cpus-per-trial", 1, "--gpus-per-trial", 0]
    output = terminate_command(
        arguments, lambda _: "1/2 trials" in (tmp_path / "log").read_text(), send_signal, variable
    )
    assert output.splitlines()[-1] == "1 trained, 0 reused, 0 failed"
    assert (tmp_path / "results" / "sweep" / "summary.md").exists()


def test_a_terminated_prediction_leaves_no_output(terminate_command, tmp_path):
    def has_worker(driver):
        with suppress(psutil.NoSuchProcess):
            return any("MapWorker" in " ".join(child.cmdline()) for child in driver.children(recursive=True))

    rows = (json.dumps({"text": f"Text number {index} is about printers."}) for index in range(5000))
    (tmp_path / "texts.jsonl").write_text("\n".join(rows))
    terminate_command(["predict", SAVED_MODEL, "texts.jsonl", "-o", "predicted.jsonl"], has_worker, os.killpg)
    assert not (tmp_path / "predicted.jsonl").exists()

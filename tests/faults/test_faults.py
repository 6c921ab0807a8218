"""After any fault, a resumed run trains no finished trial again and writes the tables of an undisturbed run."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import pandas as pd
import psutil
import pytest

from tests.cluster.machines import wait_until
from tests.faults.study import TRIAL_COUNT, read_records, read_scores, start_run

KILL_COUNT = int(os.environ.get("KPRAY_KILLS", 3))
SUMMARY_LINE = "{} trained, {} reused, 0 failed"
CAN_MOUNT = sys.platform == "linux" and os.geteuid() == 0


class Project:
    """A private copy of the study, and its output directory."""

    def __init__(self, study, directory):
        self.directory = shutil.copytree(study, directory / "study")
        self.output_directory, self.processes = directory / "out", []

    def inject_fault(self, source):
        """Run `source`, which can read `seed` and `hardware`, at the start of each training."""
        (self.directory / "fault.py").write_text(source)

    def start_run(self, **options):
        self.processes.append(start_run(self.directory, self.output_directory, "--cpus-per-trial", "1", **options))
        return self.processes[-1]

    def read_records(self):
        return read_records(self.output_directory)


@pytest.fixture
def project(study, tmp_path):
    yield (project := Project(study, tmp_path))
    for process in project.processes:
        process.kill()


def read_last_line(process):
    return process.communicate(timeout=300)[0].splitlines()[-1]


def is_valid_json(content):
    try:
        return bool(json.loads(content))
    except ValueError:
        return False


def assert_resumes(project, expected_scores, run_count=1):
    """Start `run_count` runs at once. One must train exactly the missing trials, and the others none."""
    project.inject_fault("")
    finished = {path: content for path, content in project.read_records().items() if is_valid_json(content)}
    expected_lines = [SUMMARY_LINE.format(0, TRIAL_COUNT)] * (run_count - 1)
    expected_lines.append(SUMMARY_LINE.format(TRIAL_COUNT - len(finished), len(finished)))
    assert sorted(map(read_last_line, [project.start_run() for _ in range(run_count)])) == expected_lines
    assert finished.items() <= project.read_records().items()
    pd.testing.assert_frame_equal(read_scores(project.output_directory), expected_scores)


def test_sigkill_at_seeded_times_loses_no_finished_trial(project, undisturbed, tmp_path):
    """The driver is killed while it starts Ray, embeds and trains, in turn. A nearly complete sweep is started anew."""
    rng, finished = random.Random(7), {}
    for index in range(KILL_COUNT):
        project.inject_fault("import time; time.sleep(0.3)")
        driver = project.start_run(env=os.environ | {"KPRAY_CACHE": str(tmp_path / f"cache{index // 3}")})
        stage, max_delay = [("Starting Ray", 3), ("Embedding", 8), ("1/", 0.5)][index % 3]
        assert any(line.startswith(stage) for line in driver.stdout)
        time.sleep(rng.uniform(0, max_delay))
        descendants = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
        for survivor in psutil.wait_procs(descendants, timeout=1)[1]:
            survivor.kill()
        assert finished.items() <= project.read_records().items()
        finished = project.read_records()
        if len(finished) >= TRIAL_COUNT - 2 and index < KILL_COUNT - 1:
            assert_resumes(project, undisturbed)
            shutil.rmtree(project.output_directory)
            finished = {}
    assert_resumes(project, undisturbed)


def test_a_killed_worker_and_an_out_of_memory_error_are_retried(project, undisturbed):
    project.inject_fault(
        "import os, pathlib, torch\n"
        "directory = pathlib.Path(__file__).parent\n"
        "with open(directory / 'started', 'a') as log: print(seed, file=log)\n"
        "if seed == 1 and not (marker := directory / 'killed').exists(): marker.touch(); os.kill(os.getpid(), 9)\n"
        "if seed == 2 and hardware.micro_batch_divisor == 1: torch.empty(2**60, dtype=torch.uint8)\n"
    )
    assert read_last_line(project.start_run()) == SUMMARY_LINE.format(TRIAL_COUNT, 0)
    started_seeds = map(int, (project.directory / "started").read_text().split())
    assert sorted(started_seeds) == sorted([*range(TRIAL_COUNT), 1, 2])
    provenances = [json.loads(content)["provenance"] for content in project.read_records().values()]
    assert [provenance["micro_batches"] for provenance in provenances if "micro_batches" in provenance] == ["1/4"]
    scores = read_scores(project.output_directory)
    pd.testing.assert_frame_equal(*(frame.query("model_seed != 2").iloc[:, :-3] for frame in (scores, undisturbed)))
    assert scores["loss"][2] == pytest.approx(undisturbed["loss"][2], rel=0.1)


def test_a_sweep_survives_a_full_disk_then_ctrl_c_then_a_truncated_record_and_two_concurrent_runs(project, undisturbed):
    """Each run is also the resumption after the previous fault, which saves starting Ray once more for each."""
    if CAN_MOUNT:
        assert_full_disk_keeps_current_result(project)
    assert_ctrl_c_writes_tables_and_leaves_no_process(project)
    path, content = project.read_records().popitem()
    path.write_bytes(content[: len(content) // 2])
    assert_resumes(project, undisturbed, run_count=2)


def assert_full_disk_keeps_current_result(project):
    """The output directory is a small tmpfs in a private mount namespace, and is copied out before that ends."""
    output, copy = project.output_directory, project.output_directory.with_name("copy")
    project.inject_fault(f"import os; os.system('cat /dev/zero >> {output}/filler 2> /dev/null')")
    output.mkdir()
    script = f'mount -t tmpfs -o size=3m none {output}; "$@"; code=$?; cp -r {output} {copy}; exit $code'
    driver = project.start_run(command_prefix=["unshare", "--mount", "sh", "-c", script, "sh"])
    assert "the disk is full" in read_last_line(driver)
    assert driver.returncode == 2
    subprocess.run(["cp", "-r", f"{copy}/.", output], check=True)
    assert len(project.read_records()) == 1


def assert_ctrl_c_writes_tables_and_leaves_no_process(project):
    project.inject_fault("import time; time.sleep(600 * (seed > 2))")
    finished = project.read_records()
    enable_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job inherits SIG_IGN.
    driver = project.start_run(preexec_fn=enable_sigint, start_new_session=True)
    wait_until(lambda: len(project.read_records()) >= 2)
    descendants = psutil.Process(driver.pid).children(recursive=True)
    os.killpg(driver.pid, signal.SIGINT)  # A terminal signals the process group.
    assert "Interrupted" in driver.communicate(timeout=120)[0]
    assert driver.returncode == 130
    assert f"of {TRIAL_COUNT}" in (project.output_directory / "sweep" / "summary.md").read_text()
    survivors = psutil.wait_procs(descendants, timeout=10)[1]
    assert [process for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []
    assert finished.items() <= project.read_records().items()

"""deploy/slurm.sh on a real SLURM, and the reading of allocations."""

import json
import os
import shutil

import pytest

from kpray.allocation import Allocation, read_allocation
from kpray.distributed.slurm import start_allocation_ray
from kpray.errors import InputError
from tests.cluster.slurm import Slurm
from tests.faults.study import read_records, write_demo_splits

# Each trial but the first describes its cluster in a file, and then pauses while the file `pause` exists.
PLUGIN = """
import json, os, pathlib, time, ray
from kpray.methods.base import Prediction
from kpray.settings import Settings

class Options(Settings):
    index: int = 0

def fit(training, hardware):
    directory = pathlib.Path(os.environ["SLURM_SUBMIT_DIR"])
    if training.options.index:
        state = {"nodes": ray.nodes(), "address": ray.get_runtime_context().gcs_address}
        (directory / "state-{SLURM_JOB_ID}-{SLURMD_NODENAME}".format_map(os.environ)).write_text(json.dumps(state))
        while (directory / "pause").exists():
            time.sleep(0.1)

def predict(fitted, evaluation):
    return Prediction([[(0, 1)] for _ in evaluation.documents])
"""
MEBIBYTE = 1 << 20


@pytest.fixture
def slurm(lab, tmp_path_factory):
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))):
        pytest.skip("needs slurmctld, slurmd, slurm-client and munge")
    return Slurm(lab, tmp_path_factory.mktemp("shared"))


def test_jobs_share_a_node_keep_to_their_allocations_end_cleanly_and_resume_after_the_time_limit(slurm):
    directory = slurm.directory
    write_demo_splits(directory, train=5, test=5)
    (directory / "method.py").write_text(PLUGIN)
    (directory / "pause").touch()
    grid = [{"target": "own", "method": "plugin", "sampler": "random", "k": 1, "index": [0, 1, 2]}]
    corpora = {"own": {"train": "train.jsonl", "test": "test.jsonl"}}
    (directory / "sweep.yaml").write_text(
        json.dumps({"corpora": corpora, "plugins": {"plugin": "method.py"}, "grid": grid})
    )
    options, command = "--cpus-per-task=1 --mem=4000 --time=60", "run sweep.yaml --gpus-per-trial 0 --out"
    large_job = slurm.submit_job(f"{options} --nodes=2 --gpus-per-node=1", f"{command} large")
    small_job = slurm.submit_job(f"{options} --nodelist=node1", f"{command} small")

    def read_state(job_id, node):
        path = directory / f"state-{job_id}-{node}"
        slurm.wait_during_job(job_id, lambda: path.exists() and path.stat().st_size)
        return json.loads(path.read_text())

    def list_resources(state):
        nodes = [node["Resources"] for node in state["nodes"]]
        return [(node["CPU"], node.get("GPU", 0), node["memory"] + node["object_store_memory"]) for node in nodes]

    large, _, small = read_state(large_job, "node1"), read_state(large_job, "node2"), read_state(small_job, "node1")
    assert list_resources(large) == [(1, 1, (4000 - 1024) * MEBIBYTE)] * 2
    assert list_resources(small) == [(1, 0, (4000 - 1024) * MEBIBYTE)]
    assert small["address"].startswith("127.0.0.1:")
    for state, is_cluster in ((large, 1), (small, 0)):  # The token in the home directory is neither job's.
        variables = f"RAY_ADDRESS={state['address']} RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER={is_cluster}"
        assert "AuthenticationError" in slurm.nodes[0].run_command(f"{variables} timeout 60 ray status", check=False)

    slurm.wait_during_job(small_job, lambda: read_records(directory / "small"))
    slurm.run_command(f"scancel {small_job}")
    slurm.wait_during_job(small_job, lambda: slurm.get_job_field(small_job, "State") == "CANCELLED")
    assert "1 trained, 0 reused, 0 failed" in slurm.read_log(small_job)
    assert (directory / "small" / "sweep" / "summary.md").exists()

    finished_records = read_records(directory / "large")
    slurm.run_command(f"scontrol update JobId={large_job} TimeLimit=3")  # SLURM checks time limits every 30 seconds.
    slurm.wait_during_job(large_job, lambda: slurm.get_job_field(large_job, "State") == "PENDING")
    assert "1 trained, 0 reused, 0 failed" in slurm.read_log(large_job)
    (directory / "pause").unlink()
    slurm.run_command(f"scontrol update JobId={large_job} TimeLimit=60")
    slurm.wait_during_job(large_job, lambda: slurm.get_job_field(large_job, "State") == "COMPLETED")
    assert "2 trained, 1 reused, 0 failed" in slurm.read_log(large_job)
    assert finished_records.items() < read_records(directory / "large").items()

    assert not any("Traceback" in slurm.read_log(job_id) for job_id in (large_job, small_job))
    assert not list(directory.rglob("*.partial"))
    for node in slurm.nodes:
        assert node.run_command("pgrep -l 'ray|gcs_server'; find /run/tmp -name 'kpray-*'") == ""


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_CPUS_ON_NODE": ""}, None),  # The shell of `salloc`, on a login node.
        ({"SLURM_CPUS_PER_TASK": "2", "SLURM_MEM_PER_CPU": "100"}, Allocation(8, 0, 800 * MEBIBYTE, 3)),
        ({"SLURM_CPUS_ON_NODE": "64", "SLURM_MEM_PER_NODE": "0"}, Allocation(16, 0, 0, 3)),
        ({"CUDA_VISIBLE_DEVICES": "2,3", "SLURM_MEM_PER_GPU": "50"}, Allocation(8, 2, 100 * MEBIBYTE, 3)),
        ({"CUDA_VISIBLE_DEVICES": "", "SLURM_GPUS_ON_NODE": "1"}, Allocation(8, 0, 0, 3)),
        (
            {"SLURM_STEP_ID": "0", "SLURM_CPUS_PER_TASK": "2", "SLURM_MEM_PER_NODE": "400"},
            Allocation(2, 0, 100 * MEBIBYTE, 1),
        ),
    ],
)
def test_an_allocation_is_read_from_the_environment(monkeypatch, variables, expected):
    job_variables = {"SLURM_JOB_ID": "1", "SLURM_JOB_NUM_NODES": "3", "SLURM_CPUS_ON_NODE": "8"}
    monkeypatch.setattr(os, "environ", job_variables | variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    assert read_allocation() == expected


def test_a_job_refuses_to_start_ray_without_authentication(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    with pytest.raises(InputError, match="RAY_AUTH_MODE must be 'token'"), start_allocation_ray(Allocation(1, 0, 0, 1)):
        pass

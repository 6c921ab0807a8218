"""Workers that the fork server starts, on real Ray in a process of its own."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from kpray.distributed.worker_forking import can_fork_workers

pytestmark = pytest.mark.skipif(not can_fork_workers(), reason="this machine starts workers without forking")

DRIVER_SCRIPT = """
import json, os, sys
import psutil, ray
from ray import tune
from kpray.distributed.cluster import connect_to_cluster
from kpray.distributed.resources import ResourceConfig

@ray.remote(num_cpus=0)
class Probe:
    def describe(self):
        import subprocess
        import numpy as np

        return {
            "pid": os.getpid(),
            "has_torch": "torch" in sys.modules,
            "random": np.random.random(),
            "variable": os.environ.get("FROM_RUNTIME_ENV"),
            "exit_code": subprocess.run(["sh", "-c", "exit 7"]).returncode,
        }

def report_imports(config):
    return {"has_torch": "transformers.modeling_utils" in sys.modules}

def start_probe(**options):
    actors.append(Probe.options(**options).remote())
    return ray.get(actors[-1].describe.remote())

actors = []
with connect_to_cluster(ResourceConfig()):
    probes = {"first": start_probe()}
    probes["variables"] = start_probe(runtime_env={"env_vars": {"FROM_RUNTIME_ENV": "1"}})
    probes["second"] = start_probe()
    probes["executable"] = start_probe(runtime_env={"py_executable": f"{sys.executable} -u"})
    tuner = tune.Tuner(report_imports, run_config=tune.RunConfig(storage_path=sys.argv[1], verbose=0))
    probes["tune"] = {"has_torch": tuner.fit()[0].metrics["has_torch"]}
    pids = [process.pid for process in psutil.Process().children(recursive=True)]
    psutil.Process(probes["first"]["pid"]).parent().kill()
    probes["without_server"] = start_probe()
print(json.dumps([probes, pids]))
"""


@pytest.fixture(scope="module")
def driver_output(tmp_path_factory):
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    command = [sys.executable, "-c", DRIVER_SCRIPT, tmp_path_factory.mktemp("tune")]
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])


def test_forks_have_torch_their_own_random_streams_and_working_subprocesses(driver_output):
    first, second = driver_output[0]["first"], driver_output[0]["second"]
    assert first["has_torch"] and second["has_torch"]
    assert first["random"] != second["random"]
    assert first["exit_code"] == 7


def test_tune_actors_are_forked_and_runtime_variables_reach_only_their_worker(driver_output):
    probes = driver_output[0]
    assert probes["tune"]["has_torch"] and probes["variables"]["has_torch"]
    assert (probes["variables"]["variable"], probes["second"]["variable"]) == ("1", None)


def test_another_executable_uses_the_launcher_of_ray(driver_output):
    assert driver_output[0]["executable"]["has_torch"] is False


def test_workers_start_after_the_server_has_died(driver_output):
    assert driver_output[0]["without_server"]["has_torch"] is False


def test_no_process_outlives_the_driver(driver_output):
    processes = [process for process in psutil.process_iter() if process.pid in driver_output[1]]
    _, alive = psutil.wait_procs(processes, timeout=30)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []

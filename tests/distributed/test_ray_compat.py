"""Each private Ray API in `ray_compat` still has its effect. Run this file first after upgrading Ray."""

import json
import os
import re
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import psutil
import pytest
import ray
import ray.data
from ray import tune

import kpray
from kpray.distributed import ray_compat
from tests.cluster.machines import wait_until

AGENT_PATTERN = re.compile(r"ray::\w+Agent|\S+ -u \S+(agent|agent/main)\.py")
# A new process is needed to observe what starting Ray changes.
PROGRAM = """
import json, logging, os, psutil, ray, signal, sys
from kpray.distributed.session import start_local_ray

def get_handlers():
    native_mask = open("/proc/self/status").read().split("SigCgt:")[1].split()[0]
    return signal.getsignal(signal.SIGTERM), int(native_mask, 16) & 1 << signal.SIGTERM - 1, [*logger.handlers]

(logger := logging.getLogger("ray")).addHandler(logging.NullHandler())
original_handlers = get_handlers()
with start_local_ray(num_cpus=1):
    descendants = psutil.Process().children(recursive=True)
    sockets = [socket for process in descendants for socket in process.net_connections() if socket.status == "LISTEN"]
    print(json.dumps({
        "keeps_handlers": get_handlers() == original_handlers,
        "commands": {process.pid: " ".join(process.cmdline()) for process in descendants},
        "hosts": [socket.laddr.ip for socket in sockets],
        "shares_group": any(os.getpgid(process.pid) == os.getpgid(0) for process in descendants),
    }), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module")
def session_state(tmp_path_factory):
    """What a driver observed after starting a local Ray instance. The driver was then killed."""
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    environment = os.environ | {"RAY_TMPDIR": str(tmp_path_factory.mktemp("ray"))}
    process = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, stdout=subprocess.PIPE, timeout=180)
    return json.loads(process.stdout)


def test_init_ray_installs_no_signal_handler_and_keeps_the_log_handlers(session_state):
    assert session_state["keeps_handlers"]


def test_init_ray_uses_the_temp_directory(session_state):
    [raylet_command] = [command for command in session_state["commands"].values() if "--raylet_socket_name" in command]
    assert "/kpray-" in raylet_command.partition("--raylet_socket_name=")[2].split()[0]


def test_bind_to_loopback_leaves_no_other_listening_socket(session_state):
    assert {host.removeprefix("::ffff:") for host in session_state["hosts"]} in ({"127.0.0.1"}, {"127.0.0.1", "::1"})


def test_disable_cluster_services_starts_no_dashboard_or_monitor(session_state):
    commands = "\n".join(session_state["commands"].values())
    assert "gcs_server" in commands
    assert "dashboard.py" not in commands and "monitor.py" not in commands


def test_isolate_processes_shares_no_group_and_ray_still_dies_with_the_driver(session_state):
    """Ray's two agents are excluded. They exit 60 seconds after a killed raylet, in any process group."""
    assert not session_state["shares_group"]
    pids = {int(pid) for pid, command in session_state["commands"].items() if not AGENT_PATTERN.match(command)}
    processes = [process for process in psutil.process_iter() if process.pid in pids]
    survivors = psutil.wait_procs(processes, timeout=30)[1]
    assert [process.cmdline() for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []


def test_tune_installs_no_signal_handler_and_exposes_the_actor_and_the_error(shared_ray, tmp_path):
    observed = {}

    class FailingTrainable(tune.Trainable):
        def step(self):
            raise ValueError("the expected error")

    class Observer(tune.Callback):
        def on_trial_start(self, iteration, trials, trial, **_):
            observed["is_actor"] = isinstance(ray_compat.get_trial_actor(trial), ray.actor.ActorHandle)
            observed["handler"] = signal.getsignal(signal.SIGINT)

        def on_trial_error(self, iteration, trials, trial, **_):
            observed["has_error"] = "the expected error" in ray_compat.read_trial_error(trial)

    with ray_compat.disable_tune_signal_handlers():
        run_config = tune.RunConfig(storage_path=str(tmp_path), verbose=0, callbacks=[Observer()])
        tune.Tuner(FailingTrainable, run_config=run_config).fit()
    assert observed == {"is_actor": True, "handler": signal.getsignal(signal.SIGINT), "has_error": True}


def test_get_worker_stderr_path_names_the_file_that_receives_stderr(shared_ray):
    @ray.remote
    def write_and_read_stderr():
        os.write(2, b"a marker")
        return Path(ray_compat.get_worker_stderr_path()).read_text()

    assert "a marker" in ray.get(write_and_read_stderr.remote())


def test_a_shared_value_of_a_worker_reaches_the_driver_until_it_is_deleted(shared_ray):
    ray.get(ray.remote(ray_compat.write_shared_value).remote("run/1", "value"))
    assert ray_compat.read_shared_value("run/1") == b"value"
    ray_compat.delete_shared_values("run")
    assert ray_compat.read_shared_value("run/1") is None


def test_allow_retry_options_hides_the_deprecation_warning(shared_ray):
    with warnings.catch_warnings(action="error", category=DeprecationWarning), ray_compat.allow_retry_options():
        ray.data.range(1).map(lambda row: row, max_retries=1, max_calls=0)


def test_the_head_node_has_its_resource(shared_ray):
    assert ray.cluster_resources()[ray_compat.HEAD_NODE_RESOURCE] == 1


def test_the_launcher_writes_the_autoscaler_config_path():
    assert f'"{ray_compat.AUTOSCALER_CONFIG_PATH}"' in read_ray_source("autoscaler/_private/commands.py")


def test_is_inside_ray_job_reads_the_variable_that_the_job_supervisor_sets(monkeypatch):
    assert not ray_compat.is_inside_ray_job()
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert ray_compat.is_inside_ray_job()
    assert "RAY_JOB_CONFIG_JSON_ENV_VAR" in read_ray_source("dashboard/modules/job/job_supervisor.py")


def test_no_other_module_uses_mock_or_a_private_ray_module():
    sources = {path: path.read_text("utf-8") for path in Path(kpray.__file__).parent.rglob("*.py")}
    markers = ("unittest.mock", "import mock", " ray._", "._internal")
    assert [path.name for path, text in sources.items() if any(marker in text for marker in markers)] == [
        "ray_compat.py"
    ]


def read_ray_source(relative_path):
    return (Path(ray.__file__).parent / relative_path).read_text("utf-8")


def test_a_worker_death_is_not_printed_but_other_messages_of_ray_are(shared_ray, capsys):
    with pytest.raises(ray.exceptions.WorkerCrashedError):
        ray.get(ray.remote(max_retries=0)(lambda: os.kill(os.getpid(), signal.SIGKILL)).remote())
    ray._private.utils.push_error_to_driver(ray_compat.global_worker, "test", "A later message")
    chunks = []
    wait_until(lambda: chunks.append(capsys.readouterr().out) or "A later message" in "".join(chunks))
    assert "worker died" not in "".join(chunks)

"""Every private or deprecated Ray API that kpray uses.

These have no public equivalent, which is why Ray's version is pinned. tests/distributed/test_ray_compat.py has a test
for each, so run it first when upgrading Ray.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from unittest.mock import DEFAULT, patch

import psutil
import ray
from ray._common.constants import HEAD_NODE_RESOURCE_NAME
from ray._common.usage.usage_constants import KUBERAY_ENV
from ray._private import ray_constants, services
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.runtime_env.constants import RAY_JOB_CONFIG_JSON_ENV_VAR
from ray._private.worker import global_worker
from ray.experimental import internal_kv

from kpray.process import TERMINATION_SIGNALS

HEAD_NODE_RESOURCE = HEAD_NODE_RESOURCE_NAME  # A custom resource that only the head node has.
AUTOSCALER_CONFIG_PATH = Path("~/ray_bootstrap_config.yaml")  # `ray up` writes this file on the head node.
KUBERAY_VARIABLE = KUBERAY_ENV  # KubeRay sets this environment variable in every pod.


def init_ray(temp_directory: str | None = None, memory: int | None = None, **options: Any) -> None:
    """Call `ray.init` without its signal handlers and logging setup, which `ray.shutdown` would not undo.

    Args:
        temp_directory: The directory for a new Ray instance's sockets, logs and spilled objects.
        memory: The bytes that a new instance lets tasks and actors reserve. By default, the machine's free memory.
        **options: Further arguments of `ray.init`.
    """
    with (
        patch("ray._private.utils.set_sigterm_handler"),
        patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        patch.object(logging.getLogger("ray"), "handlers", []),  # `ray.init` clears this list.
    ):
        ray.init(log_to_driver=False, configure_logging=False, _temp_dir=temp_directory, _memory=memory, **options)


def resolve_address(address: str) -> tuple[str, int]:
    """Return the host and port to which `ray.init` would connect for `address`, which is `auto` or HOST:PORT."""
    host, _, port = services.canonicalize_bootstrap_address_or_die(address).rpartition(":")
    return host.strip("[]"), int(port)


@contextmanager
def bind_to_loopback() -> Iterator[None]:
    """Put Ray in single-machine mode, in which all of its processes listen on the loopback interface only."""
    with (
        patch.dict(os.environ, {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # Ray read the variable when it was imported.
    ):
        yield


def disable_cluster_services() -> AbstractContextManager[Any]:
    """Keep `ray.init` from starting the API server, the autoscaler and the log monitor.

    One machine needs none of them, and the API server queries the cloud metadata addresses even when usage statistics
    are disabled.
    """
    return patch.multiple(Node, start_api_server=DEFAULT, start_monitor=DEFAULT, start_log_monitor=DEFAULT)


class IsolatedProcess(subprocess.Popen):
    """A Ray process that has its own process group, and that termination signals do not reach."""

    def __init__(self, command: list[str], preexec_fn: Callable[[], None] = lambda: None, **options: Any) -> None:
        def prepare_child() -> None:
            signal.pthread_sigmask(signal.SIG_BLOCK, TERMINATION_SIGNALS)
            preexec_fn()

        super().__init__(command, preexec_fn=prepare_child, process_group=0, **options)

    def terminate(self) -> None:
        """Kill the process and its descendants. `ray.shutdown` calls this, and SIGTERM would have no effect."""
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self.pid)
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def isolate_processes() -> AbstractContextManager[Any]:
    """On Linux, keep the Ray processes that start within the block alive until the driver shuts them down.

    A shell sends termination signals to the driver's process group, and SLURM and systemd to every process. If they
    stop the object store, Ray ends the driver without any cleanup. The kernel still kills these processes when the
    driver dies. On other platforms Ray relies on the shared process group for that.
    """
    return patch.object(services, "ConsolePopen", IsolatedProcess) if sys.platform == "linux" else nullcontext()


@contextmanager
def start_worker_node(address: str, temp_directory: str, **resources: Any) -> Iterator[None]:
    """Join this machine to the head at `address` until the block ends. Unlike `ray start`, it uses no fixed port.

    Args:
        address: The head's HOST:PORT.
        temp_directory: The directory for the node's sockets, logs and spilled objects.
        **resources: `num_cpus`, `num_gpus`, `memory` and `object_store_memory`.
    """
    parameters = RayParams(
        gcs_address=address,
        node_ip_address=services.get_node_ip_address(address),
        temp_dir=temp_directory,
        dashboard_agent_listen_port=0,
        **resources,
    )
    node = Node(parameters, head=False, shutdown_at_exit=False)
    try:
        yield
    finally:
        node.kill_all_processes(check_alive=False, allow_graceful=True)


@contextmanager
def replace_worker_launcher(script: str) -> Iterator[str]:
    """Make new nodes start their workers through the Python file `script`, and yield the path of Ray's own."""
    original = Path(services.__file__).with_name("workers") / ray_constants.SETUP_WORKER_FILENAME
    with patch.object(ray_constants, "SETUP_WORKER_FILENAME", script):
        yield str(original)


def omit_worker_death_messages() -> AbstractContextManager[Any]:
    """Keep Ray from printing a worker's death to stdout. kpray retries the work, and reports a final failure itself."""
    print_message = ray._private.worker.print_to_stdstream

    def print_other_message(data: dict[str, Any], ignore_prefix: bool) -> None:
        if data.get("pid") != "raylet" or not "".join(data["lines"]).startswith("A worker died or was killed"):
            print_message(data, ignore_prefix)

    return patch("ray._private.worker.print_to_stdstream", print_other_message)


def disable_tune_signal_handlers() -> AbstractContextManager[Any]:
    """Keep Tune from handling SIGINT and SIGUSR1, which would make an interrupted run look finished."""
    return patch("ray.tune.tune._setup_signal_catching", threading.Event)


def allow_retry_options() -> AbstractContextManager[Any]:
    """Silence Ray Data's deprecation of `**ray_remote_args`, since none of its named arguments limits retries."""
    return warnings.catch_warnings(action="ignore", category=DeprecationWarning)


def is_inside_ray_job() -> bool:
    """Return whether `ray job submit` started this process."""
    return RAY_JOB_CONFIG_JSON_ENV_VAR in os.environ


def get_trial_actor(trial: Any) -> Any:
    """Return the handle of the actor that runs the Tune trial `trial`."""
    return trial.temporary_state.ray_actor


def read_trial_error(trial: Any) -> str:
    """Return the error message that Tune recorded for the failed Tune trial `trial`."""
    return Path(trial.error_file).read_text(errors="replace")


def get_worker_stderr_path() -> str:
    """Return the path of the calling worker's stderr log, or an empty string if it has none."""
    return global_worker.get_err_file_path()


def write_shared_value(key: str, value: str) -> None:
    """Store `value` in the cluster's key-value store. A worker can do so in mid-task, which Tune's results cannot."""
    internal_kv._internal_kv_put(key, value, namespace="kpray")


def read_shared_value(key: str) -> bytes | None:
    """Return the value that `write_shared_value` last stored under `key`, if any."""
    return internal_kv._internal_kv_get(key, namespace="kpray")


def delete_shared_values(key_prefix: str) -> None:
    """Delete the shared values whose key starts with `key_prefix`."""
    internal_kv._internal_kv_del(key_prefix, del_by_prefix=True, namespace="kpray")

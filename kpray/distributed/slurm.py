"""A Ray cluster on the nodes of a SLURM job. The driver's process is the head, and `srun` starts the other nodes.

Every node has ports that the kernel assigns and a private temporary directory, and ends only its own processes. Jobs
can therefore share a machine, which `ray symmetric-run` and `ray stop` do not allow.
"""

import logging
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import ray

from kpray.allocation import Allocation, read_allocation
from kpray.distributed import ray_compat
from kpray.distributed.session import create_temp_directory, start_head, start_local_ray
from kpray.errors import InputError
from kpray.process import override_environment

logger = logging.getLogger(__name__)

JOIN_TIMEOUT_SECONDS, EXIT_TIMEOUT_SECONDS = 300, 10
OVERHEAD_BYTES = 1 << 30  # The driver and Ray's own processes.
MIN_OBJECT_STORE_BYTES, MAX_OBJECT_STORE_BYTES = 100 << 20, 8 << 30

# One task on each node, with all of the job's resources there. `srun` would otherwise inherit the job's task layout.
_SRUN_OPTIONS = ["--ntasks-per-node=1", "--whole", "--overlap", "--mpi=none", "--export=ALL"]
_SRUN_OPTIONS += ["--wait=0", "--kill-on-bad-exit=0", "--no-kill"]  # The step continues when a task or a node ends.
_TASK_LAYOUT_PATTERN = re.compile(r"(SLURM|SRUN)_(\w+_PER_TASK|CPU_BIND\w*|NTASKS_PER_GPU)")
_WORKER_SCRIPT = '[ "$SLURMD_NODENAME" = "$1" ] || exec "$2" -m kpray.distributed.slurm "$3"'


@contextmanager
def start_allocation_ray(allocation: Allocation) -> Iterator[None]:
    """Run Ray within `allocation` until the block ends. On a single node, it listens on loopback only."""
    if (mode := os.environ.get("RAY_AUTH_MODE") or "token").lower() != "token":
        raise InputError(f"RAY_AUTH_MODE must be 'token' in a SLURM job, since other users can reach Ray; got '{mode}'")
    resources = compute_node_resources(allocation)
    with override_environment({"RAY_enable_metrics_collection": "0"}):  # The metrics port has no authentication.
        if allocation.node_count == 1:
            with start_local_ray(**resources):
                yield
        else:
            with start_head(**resources), _start_workers(allocation.node_count):
                yield


def compute_node_resources(allocation: Allocation) -> dict[str, int]:
    """Return the arguments that limit a Ray node to `allocation`."""
    resources = {"num_cpus": allocation.cpus, "num_gpus": allocation.gpus}
    if total_bytes := allocation.memory_bytes:
        store_bytes = min(max(total_bytes // 10, MIN_OBJECT_STORE_BYTES), MAX_OBJECT_STORE_BYTES)
        trial_bytes = max(total_bytes - store_bytes - OVERHEAD_BYTES, total_bytes // 4)
        resources |= {"object_store_memory": store_bytes, "memory": trial_bytes}
    return resources


@contextmanager
def _start_workers(node_count: int) -> Iterator[None]:
    """Join the job's other nodes to the connected head. They exit when their stdin closes, also if the driver dies."""
    arguments = [os.environ["SLURMD_NODENAME"], sys.executable, ray.get_runtime_context().gcs_address]
    command = ["srun", f"--nodes={node_count}", f"--ntasks={node_count}", *_SRUN_OPTIONS]
    command += ["sh", "-c", _WORKER_SCRIPT, "kpray-worker", *arguments]
    environment = {name: value for name, value in os.environ.items() if not _TASK_LAYOUT_PATTERN.fullmatch(name)}
    srun = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, process_group=0)
    try:
        _wait_for_nodes(node_count, srun)
        yield
    finally:
        with suppress(subprocess.TimeoutExpired):
            srun.communicate(timeout=EXIT_TIMEOUT_SECONDS)
        srun.terminate()


def _wait_for_nodes(node_count: int, srun: subprocess.Popen[bytes]) -> None:
    logger.info(f"Starting Ray on the job's {node_count} nodes")
    deadline = time.monotonic() + JOIN_TIMEOUT_SECONDS
    while (joined_count := len(ray.nodes())) < node_count:
        if srun.poll() is not None or time.monotonic() > deadline:
            cause = f"{JOIN_TIMEOUT_SECONDS} seconds passed" if srun.poll() is None else "srun exited"
            raise InputError(
                f"only {joined_count} of the job's {node_count} nodes had joined Ray when {cause}. "
                f"Each node needs {sys.executable} and a route to {ray.get_runtime_context().gcs_address}"
            )
        time.sleep(0.2)


def _run_worker_node(address: str) -> None:
    """Run this machine's Ray node until stdin closes or SLURM ends the job."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    allocation = read_allocation()
    assert allocation, "only a task of srun can run a worker node"
    with (
        suppress(KeyboardInterrupt),
        create_temp_directory() as temp_directory,
        ray_compat.disable_cluster_services(),
        ray_compat.isolate_processes(),
        ray_compat.start_worker_node(address, temp_directory, **compute_node_resources(allocation)),
    ):
        sys.stdin.read()


if __name__ == "__main__":
    _run_worker_node(sys.argv[1])

"""Describing why a Ray task or actor failed, and fetching a dead worker's stderr."""

import re
from pathlib import Path
from typing import NamedTuple

import ray

from kpray.distributed.ray_compat import get_worker_stderr_path
from kpray.distributed.resources import NODE_ID_LABEL

MAX_TASK_RETRIES = 2
LOG_TAIL_BYTES, LOG_TIMEOUT_SECONDS = 32_000, 20
OUT_OF_MEMORY_CAUSE = "Ray killed it, since its node ran out of memory"


class LogLocation(NamedTuple):
    """A byte offset in a log file on one node."""

    node_id: str
    path: str
    offset: int


def describe_task_failure(error: ray.exceptions.RayError) -> str:
    """Return the cause of a task's failure, in one line."""
    if isinstance(error, ray.exceptions.RayTaskError):
        return str(error.cause.__cause__ or error.cause).strip().partition("\n")[0]
    return f"a worker died, also in {MAX_TASK_RETRIES} retries: {describe_worker_death(str(error))}"


def describe_worker_death(ray_message: str, stderr: str = "") -> str:
    """Infer in one line why a worker died. Ray does not report the exit status of a process that dies abruptly."""
    if fatal_error := re.search(r"Fatal Python error: (.*)", stderr):
        return fatal_error[1]
    if "running low on memory" in ray_message:
        return OUT_OF_MEMORY_CAUSE
    if exit_code := re.search(r"exits with an exit code (.*?)\.(?:\s|$)", ray_message):
        return f"it raised SystemExit({exit_code[1]})"
    if re.search(r"connection error code|worker died unexpectedly|Socket closed", ray_message):
        return "it was killed (the kernel does that when memory runs out) or exited abruptly"
    return ray_message.strip().splitlines()[-1]


def get_stderr_location() -> LogLocation:
    """Return the current end of the calling worker's stderr log."""
    path = get_worker_stderr_path()
    return LogLocation(ray.get_runtime_context().get_node_id(), path, Path(path).stat().st_size if path else 0)


def fetch_stderr(location: LogLocation) -> str:
    """Return the last `LOG_TAIL_BYTES` that a worker wrote after `location`, or "" if its node is lost."""
    node_id, path, offset = location
    if not any(node["Alive"] and node["NodeID"] == node_id for node in ray.nodes()):
        return ""
    read_tail = ray.remote(num_cpus=0, max_retries=0, label_selector={NODE_ID_LABEL: node_id})(_read_tail)
    try:
        return ray.get(read_tail.remote(path, offset), timeout=LOG_TIMEOUT_SECONDS)
    except ray.exceptions.RayError:
        return ""


def _read_tail(path: str, offset: int) -> str:
    with Path(path).open("rb") as file:
        file.seek(max(offset, Path(path).stat().st_size - LOG_TAIL_BYTES))
        return file.read().decode(errors="replace")

"""Ray sessions: starting a local instance that listens on loopback only, or connecting to a running cluster."""

import faulthandler
import os
import secrets
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import ray

from kpray.distributed import ray_compat
from kpray.distributed.failures import MAX_TASK_RETRIES
from kpray.errors import InputError
from kpray.process import disable_loggers, override_environment

_LOOPBACK_HOSTS = "localhost,127.0.0.1,::1"
# A Unix socket's path has at most 103 bytes on macOS, and Ray appends up to 64 to its temporary directory.
MAX_TEMP_DIRECTORY_BYTES = 39
CONNECT_TIMEOUT_SECONDS = 20


@contextmanager
def start_local_ray(**resources: Any) -> Iterator[None]:
    """Run a Ray instance that contacts no other host, until the block ends.

    Args:
        **resources: Arguments of `ray.init`, such as `num_cpus`. By default Ray detects the machine's resources.
    """
    with ray_compat.bind_to_loopback(), start_head(**resources):
        yield


@contextmanager
def start_head(**resources: Any) -> Iterator[None]:
    """Run a head node until the block ends. Other nodes can join it, if they have its token."""
    no_proxy = ",".join(filter(None, [_LOOPBACK_HOSTS, os.environ.get("no_proxy") or os.environ.get("NO_PROXY")]))
    _create_auth_token()
    with (
        override_environment({"RAY_USAGE_STATS_ENABLED": "0", "no_proxy": no_proxy}),
        create_temp_directory() as temp_directory,
        ray_compat.disable_cluster_services(),
        ray_compat.isolate_processes(),
        _open_session(address="local", include_dashboard=False, temp_directory=temp_directory, **resources),
    ):
        yield


@contextmanager
def connect_to_ray(address: str) -> Iterator[None]:
    """Connect to the cluster at `address`, which is `auto` or the head node's HOST:PORT, until the block ends."""
    if address.startswith(("ray://", "http")):
        raise InputError(
            f"--address or RAY_ADDRESS must be `auto` or the head's HOST:PORT, used from a cluster node; got "
            f"'{address}'. Start kpray with `ray job submit`, or add `--address local` to use this machine"
        )
    with ExitStack() as stack:
        try:
            _wait_for_head(address)
            stack.enter_context(_open_session(address=address))
        except (OSError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(
                f"cannot connect to a Ray cluster at '{address}' (--address or RAY_ADDRESS): {error}"
            ) from None
        yield


def _wait_for_head(address: str) -> None:
    """Raise `OSError` unless the head accepts a connection in time. Ray would retry for several minutes."""
    endpoint, deadline = ray_compat.resolve_address(address), time.monotonic() + CONNECT_TIMEOUT_SECONDS
    while True:
        try:
            return socket.create_connection(endpoint, CONNECT_TIMEOUT_SECONDS).close()
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


@contextmanager
def _open_session(**options: Any) -> Iterator[None]:
    """Initialize Ray, and on exit shut it down and restore the process state that it changed."""
    with disable_loggers("ray"), ray_compat.omit_worker_death_messages(), ExitStack() as stack:
        if not faulthandler.is_enabled():
            stack.callback(faulthandler.disable)
        stack.callback(ray.shutdown)
        # By default, Ray retries a task that it killed for lack of memory without limit, whatever `max_retries` is.
        with override_environment({"RAY_task_oom_retries": str(MAX_TASK_RETRIES)}):
            ray_compat.init_ray(**options)
        yield


@contextmanager
def create_temp_directory() -> Iterator[str]:
    """Yield Ray's temporary directory, or a short symlink to it if its path is too long for Unix sockets."""
    if parent := os.environ.get("RAY_TMPDIR"):
        Path(parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="kpray-", dir=parent or None, ignore_cleanup_errors=True) as directory:
        if len(os.fsencode(directory)) <= MAX_TEMP_DIRECTORY_BYTES or os.name == "nt":
            yield directory
            return
        with tempfile.TemporaryDirectory(prefix="kpray-", dir="/tmp") as short_directory:
            (link := Path(short_directory, "ray")).symlink_to(directory)
            yield str(link)


def _create_auth_token() -> None:
    """Create Ray's token file if it is missing. Ray would create it too, but logs a line that cannot be disabled."""
    path = Path.home() / ".ray" / "auth_token"
    with suppress(OSError):  # The usual error is that the file exists.
        path.parent.mkdir(0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as file:
            file.write(secrets.token_hex(32).encode())
            path.hardlink_to(file.name)  # A run that starts at the same time never reads an empty token.

"""The progress of live runs, which each run writes to `store/runs/` for `kpray status` in another process.

On its own machine, a run is alive while it holds a file lock. Elsewhere, it is alive while it keeps writing.
"""

import fcntl
import json
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

from pydantic import TypeAdapter

from kpray.errors import InputError
from kpray.files import write_atomically
from kpray.storage.records import FORMAT_VERSION, read_versioned_json
from kpray.storage.store import Store

WRITE_INTERVAL_SECONDS, UPLOAD_INTERVAL_SECONDS, HEARTBEAT_TIMEOUT_SECONDS = 1, 10, 60
_SUFFIX = ".progress"


class RunningTrial(TypedDict):
    """A trial in progress. `step`, `step_count` and `loss` are None until its training reports them."""

    id: str
    name: str
    seconds: float
    step: int | None
    step_count: int | None
    loss: float | None


class ProgressSnapshot(TypedDict):
    """The state of a run. `seconds_left` is None while there is no sound estimate."""

    stage: str
    running: list[RunningTrial]
    seconds_left: int | None


class RunProgress(ProgressSnapshot):
    """A snapshot with the run's `SweepSpec.output_name`, its machine, and the Unix time of the snapshot."""

    sweep: str
    host: str
    time: float


_SCHEMA = TypeAdapter(RunProgress)


@contextmanager
def publish_progress(store: Store, sweep_name: str, get_snapshot: Callable[[], ProgressSnapshot]) -> Iterator[None]:
    """Write the result of `get_snapshot` periodically from a thread, and delete it on exit.

    A write error is ignored, since only `kpray status` depends on the file.
    """
    path, stop_event = store.directory / "runs" / f"{uuid.uuid4().hex}{_SUFFIX}", threading.Event()

    def write_snapshots() -> None:
        upload_time = 0.0
        while not stop_event.is_set():
            header = {"format": FORMAT_VERSION, "sweep": sweep_name, "host": socket.gethostname(), "time": time.time()}
            with suppress(OSError, InputError):
                write_atomically(path, json.dumps(header | dict(get_snapshot())))
                if time.monotonic() >= upload_time:
                    upload_time = time.monotonic() + UPLOAD_INTERVAL_SECONDS
                    store.upload(path)
            stop_event.wait(WRITE_INTERVAL_SECONDS)

    path.parent.mkdir(exist_ok=True)
    for stale_path in [path for path, progress in _read_progress_files(store) if not _is_alive(path, progress)]:
        _remove_progress(store, stale_path)
    with _get_lock_path(path).open("wb") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        (thread := threading.Thread(target=write_snapshots, daemon=True)).start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
            _remove_progress(store, path)


def list_live_runs(store: Store) -> list[RunProgress]:
    """Return the latest progress of each run that is using `store`."""
    return [progress for path, progress in _read_progress_files(store) if _is_alive(path, progress)]


def _read_progress_files(store: Store) -> Iterator[tuple[Path, RunProgress]]:
    directory = store.directory / "runs"
    store.download(directory, lambda names: [name for name in names if name.endswith(_SUFFIX)])
    for path in sorted(directory.glob(f"*{_SUFFIX}")):
        if content := read_versioned_json(path, _SCHEMA):
            yield path, _SCHEMA.validate_python(content)


def _is_alive(path: Path, progress: RunProgress) -> bool:
    if progress["host"] == socket.gethostname():
        with suppress(FileNotFoundError), _get_lock_path(path).open("rb") as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            return False
    return time.time() - progress["time"] < HEARTBEAT_TIMEOUT_SECONDS


def _remove_progress(store: Store, path: Path) -> None:
    with suppress(OSError, InputError):
        store.delete_files([path])
        _get_lock_path(path).unlink(missing_ok=True)


def _get_lock_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")

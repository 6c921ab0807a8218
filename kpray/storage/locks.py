"""Trial locks, with which concurrent runs on one store divide the missing trials so that none is trained twice.

A run lists the IDs of its trials in a JSON file. The list is valid while the run holds the file lock of the same
stem, which the operating system releases when the process exits.
"""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

LOCK_LIST_PATTERN = "[0-9a-f]" * 32 + ".json"


@contextmanager
def lock_trials(directory: Path, trial_ids: Iterable[str]) -> Iterator[set[str]]:
    """Lock those of `trial_ids` that no live run has locked in `directory`, and yield them."""
    directory.mkdir(exist_ok=True)
    list_path = directory / f"{uuid.uuid4().hex}.json"
    with FileLock(list_path.with_suffix(".lock")):
        try:
            with FileLock(directory / "all.lock"):
                locked_ids = set(trial_ids).difference(*map(_read_locked_ids, directory.glob(LOCK_LIST_PATTERN)))
                list_path.write_text(json.dumps(list(locked_ids)))
            yield locked_ids
        finally:
            with FileLock(directory / "all.lock"):
                _remove_list(list_path)


def _read_locked_ids(list_path: Path) -> list[str]:
    """Return the IDs in `list_path` if its run is alive. Otherwise remove the stale list."""
    try:
        with FileLock(list_path.with_suffix(".lock"), blocking=False):
            pass
    except Timeout:
        return json.loads(list_path.read_bytes())
    _remove_list(list_path)
    return []


def _remove_list(list_path: Path) -> None:
    list_path.unlink(missing_ok=True)
    list_path.with_suffix(".lock").unlink(missing_ok=True)

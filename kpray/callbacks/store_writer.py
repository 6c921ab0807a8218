"""The callback that saves each trial's result to the store as soon as it arrives."""

import errno
import os
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from kpray.callbacks.base import Callback
from kpray.errors import InputError
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.storage.searches import SearchRecord
from kpray.storage.store import Store
from kpray.trials.execution import EvaluationFailure
from kpray.trials.jobs import JobPlan

RESERVED_DISK_BYTES = 1 << 20


@dataclass
class RunCounts:
    """The numbers of trials that a run computed and that it took from another trial's result, and its failures."""

    trained: int = 0
    reused: int = 0
    failures: dict[str, str] = field(default_factory=dict)  # The cause, by trial ID.


class StoreWriter(Callback):
    """Saves records, predictions and tracebacks, and updates `counts`.

    Until `close`, it reserves some disk space, which it releases to save the current result if the disk becomes full.

    Args:
        store: The store to write to.
        counts: The counts to update.
        occurrence_counts: The number of times that each trial ID occurs in the sweep's grid.
    """

    def __init__(self, store: Store, counts: RunCounts, occurrence_counts: Counter[str | None]) -> None:
        self._store, self._counts, self._occurrence_counts = store, counts, occurrence_counts
        self._saved_result_ids: set[str] = set()
        self._reserve_file = tempfile.TemporaryFile(dir=store.directory, buffering=0)  # noqa: SIM115
        with suppress(OSError):
            if self._reserve_file.write(os.urandom(RESERVED_DISK_BYTES)) == RESERVED_DISK_BYTES:
                return
        self.close()
        raise self._build_disk_full_error()

    def close(self) -> None:
        """Release the reserved disk space."""
        self._reserve_file.close()

    def reuse_stored_results(self, job_plan: JobPlan, precision: str | None = None) -> JobPlan:
        """Complete the trials whose result the store has under another trial ID, and return the rest of `job_plan`.

        If `precision` is given, only results that were computed in it are reused.
        """
        pending = dict(job_plan.pending_records)
        for stored in self._store.read_records(precision):
            for trial in pending.pop(stored.result.id, []):
                self._store.save_record(trial.with_result(stored.result, stored.extra))
                self._counts.reused += self._occurrence_counts.get(trial.id, 1)
        jobs = (
            replace(job, evaluations={key: spec for key, spec in job.evaluations.items() if key in pending})
            for job in job_plan.jobs
        )
        return JobPlan([job for job in jobs if job.evaluations], pending)

    def on_trial_result(self, trial: TrialRecord, result: EvaluationResult) -> None:
        is_new_result = result.id not in self._saved_result_ids
        self._saved_result_ids.add(result.id)
        self._counts.trained += is_new_result
        self._counts.reused += self._occurrence_counts.get(trial.id, 1) - is_new_result

        def save_trial() -> None:
            self._store.save_record(trial)  # The record is saved first, since tables need nothing else.
            if is_new_result:
                self._store.save_predictions(result.id, result.predictions)

        self._write_with_reserve(save_trial)

    def on_trial_failure(self, trial: TrialRecord, failure: EvaluationFailure) -> None:
        self.save_failure(trial.id, failure.cause, failure.traceback)

    def save_failure(self, trial_id: str, cause: str, traceback: str) -> None:
        """Count a failed trial, and save its traceback."""
        self._counts.failures[trial_id] = cause
        self._write_with_reserve(lambda: self._store.save_failure(trial_id, traceback))

    def save_search(self, search_id: str, record: SearchRecord) -> None:
        """Save the state of a search."""
        self._write_with_reserve(lambda: self._store.save_search(search_id, record))

    def _write_with_reserve(self, write: Callable[[], None]) -> None:
        """Call `write`. If the disk is full, release the reserved space, call it again, and raise `InputError`."""
        try:
            write()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            self.close()
            with suppress(OSError):
                write()
            raise self._build_disk_full_error() from None

    def _build_disk_full_error(self) -> InputError:
        return InputError(f"{self._store.directory}: the disk is full; free some space and rerun the command to resume")

"""The driver's handle to a tracker's worker process."""

import json
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from kpray.callbacks.trackers.runs import TrackedRun

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60  # For one run, including the client's start-up.
MAX_CONSECUTIVE_ERRORS = 3
_TELEMETRY_OPT_OUTS = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}


class TrackerProcess:
    """Sends runs to one tracker from a background thread. The tracker's errors become warnings."""

    def __init__(self, tracker_name: str, sweep_name: str, output_directory: Path) -> None:
        self._name, self._executor = tracker_name, ThreadPoolExecutor(max_workers=1)
        self._submitted_count = self._logged_count = self._new_count = self._error_count = 0
        self._destination, self._is_stopped = "", False
        arguments = [tracker_name, sweep_name, str(output_directory.absolute()), str(TIMEOUT_SECONDS)]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _TELEMETRY_OPT_OUTS | {"PYTHONPATH": os.pathsep.join(sys.path)},
            text=True,
            start_new_session=True,  # Ctrl-C must not interrupt it, and `kill` must reach its children.
        )

    def submit_run(self, run: TrackedRun) -> None:
        """Queue `run`, and return immediately."""
        self._submitted_count += 1
        self._executor.submit(self._send_run, run)

    def wait_until_logged(self) -> None:
        """Wait for the queued runs and for the worker's exit."""
        self._executor.shutdown()
        with suppress(OSError):
            self._process.communicate()

    def close(self) -> None:
        """End the worker, discard the queued runs, and report how many runs the tracker has."""
        self._is_stopped = True
        if self._process.poll() != 0:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._executor.shutdown(cancel_futures=True)
        with suppress(OSError), self._process:
            pass  # This closes the pipes.
        if self._logged_count:
            counts = f"{self._new_count:,} new and {self._logged_count - self._new_count:,} existing runs"
            logger.info("%s: %s in %s", self._name, counts, self._destination)
        if missing_count := self._submitted_count - self._logged_count:
            message = "%s: %d of %d runs were not logged; `kpray table --tracker %s` logs them from the store."
            logger.warning(message, self._name, missing_count, self._submitted_count, self._name)

    def _send_run(self, run: TrackedRun) -> None:
        if self._is_stopped:
            return
        assert self._process.stdin and self._process.stdout
        try:
            print(json.dumps(asdict(run)), file=self._process.stdin, flush=True)
            reply = json.loads(self._process.stdout.readline())
        except (OSError, ValueError):
            exit_code = self._process.wait()
            is_timeout = exit_code == -signal.SIGALRM
            self._stop(f"no response in {TIMEOUT_SECONDS} s" if is_timeout else f"it exited with code {exit_code}")
            return
        if "error" not in reply:
            self._logged_count += 1
            self._new_count += reply["is_new"]
            self._destination, self._error_count = reply["destination"], 0
            return
        self._error_count += 1
        if self._error_count == 1:
            logger.warning("%s: %s", self._name, reply["error"])
        elif self._error_count == MAX_CONSECUTIVE_ERRORS:
            self._stop(f"{MAX_CONSECUTIVE_ERRORS} consecutive errors")

    def _stop(self, cause: str) -> None:
        if not self._is_stopped:
            logger.warning("%s: logging has stopped: %s. Trials are not affected.", self._name, cause)
        self._is_stopped = True

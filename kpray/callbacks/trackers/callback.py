"""The callback that feeds a sweep's stored results to the trackers."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from kpray.callbacks.base import Callback
from kpray.callbacks.trackers.clients import CLIENTS
from kpray.callbacks.trackers.process import TrackerProcess
from kpray.callbacks.trackers.runs import TrackedRun, build_configuration_run, build_trial_run, compute_configuration_id
from kpray.errors import InputError, suggest_choice
from kpray.reporting.axes import collect_axis_values
from kpray.reporting.results import SweepResults
from kpray.reporting.search_summary import SearchSummary
from kpray.reporting.trial_summary import TrialSummary
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.storage.store import Store


class Trackers(Callback):
    """A context manager that logs a sweep's results in the background, and waits for the trackers on exit.

    Args:
        names: The trackers to use, out of `TRACKER_NAMES`. There may be none.
        sweep_name: The name of the experiment or group.
        output_directory: The directory of the store, in which the trackers keep their local files.

    Raises:
        InputError: A name is unknown, or its package is not installed.
    """

    def __init__(self, names: str | Sequence[str], sweep_name: str, output_directory: Path) -> None:
        self._names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
        for name in self._names:
            _validate_tracker(name)
        self._sweep_name, self._output_directory = sweep_name, output_directory
        self._processes: list[TrackerProcess] = []
        self._submitted_ids: set[str] = set()
        self._pending_trials: dict[str | None, TrialSummary] = {}
        self._name_axes: set[str] = set()

    def __enter__(self) -> Self:
        self._processes = [TrackerProcess(name, self._sweep_name, self._output_directory) for name in self._names]
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with ExitStack() as stack:
            for process in reversed(self._processes):
                stack.callback(process.close)
            for process in [] if error_type else self._processes:
                process.wait_until_logged()

    def log_results(self, results: SweepResults) -> None:
        """Log the ended trials and configurations of `results`. The others are logged when a hook reports them."""
        if not self._names:
            return
        self._name_axes = {axis for axis, values in collect_axis_values(results.trials).items() if len(values) > 1}
        self._pending_trials = {trial.id: trial for trial in results.trials if not trial.is_finished}
        for search in results.searches:
            self.on_search_update(search)
        for trial in results.trials:
            if trial.is_finished:
                self._submit_run(build_trial_run(trial, self._name_axes))

    def on_search_update(self, search: SearchSummary) -> None:
        store = Store(self._output_directory)
        for number, configuration in enumerate(search.configurations if self._names else (), 1):
            is_submitted = compute_configuration_id(search, configuration) in self._submitted_ids
            if configuration.status != "missing" and not is_submitted:
                records = filter(None, map(store.read_record, configuration.trial_ids))
                fit_reports = (record.result.fit_report for record in records)
                self._submit_run(build_configuration_run(search, number, fit_reports, self._name_axes))

    def on_trial_result(self, trial: TrialRecord, result: EvaluationResult) -> None:
        if summary := self._pending_trials.pop(trial.id, None):
            summary = replace(
                summary,
                settings=trial.settings,
                scores=result.scores,
                seconds=result.seconds,
                fit_report=result.fit_report,
            )
            self._submit_run(build_trial_run(summary, self._name_axes))

    def on_run_end(self, results: SweepResults) -> None:
        """Log the trials of the searches' winners, which were not known when the run started."""
        self.log_results(results)

    def _submit_run(self, run: TrackedRun) -> None:
        if run.id not in self._submitted_ids:
            self._submitted_ids.add(run.id)
            for process in self._processes:
                process.submit_run(run)


def _validate_tracker(name: str) -> None:
    if name not in CLIENTS:
        raise InputError(f"unknown tracker '{name}'; {suggest_choice(name, CLIENTS)}")
    module_name = CLIENTS[name].module_name
    if not ((spec := find_spec(module_name)) and spec.origin):  # A log directory of that name has no origin.
        raise InputError(f"the tracker '{name}' needs the package {module_name}; install kpray[{name}]")

"""The interface of the driver's callbacks, and the dispatcher that calls them."""

from collections.abc import Mapping, Sequence
from typing import Any

from kpray.engine.callbacks import TrainingProgress
from kpray.reporting.results import SweepResults
from kpray.reporting.search_summary import SearchSummary
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.trials.execution import EvaluationFailure
from kpray.trials.jobs import JobPlan


class Callback:
    """Observes a run. Every hook does nothing by default, and an exception from a hook ends the run."""

    def on_status(self, message: str) -> None:
        """Receive a description of the stage that the run enters, such as "Starting Ray"."""

    def on_jobs_start(self, job_plan: JobPlan) -> None:
        """Receive the jobs that are about to run. A run that takes over another run's trials calls this again."""

    def on_search_jobs(self, job_plan: JobPlan, trial_axes: Mapping[str, Mapping[str, Any]]) -> None:
        """Receive jobs that a search adds to those in progress, and the values that name their trials by trial ID."""

    def on_search_update(self, search: SearchSummary) -> None:
        """Receive the state of a search when it starts or resumes, and whenever one of its configurations ends."""

    def on_trial_step(self, result_id: str, progress: TrainingProgress) -> None:
        """Receive the latest step of a training, at most once per second. `result_id` is its first evaluation's."""

    def on_trials_running(self, elapsed_seconds: Mapping[str, float]) -> None:
        """Receive, periodically, the elapsed time of each evaluation in progress, by result ID."""

    def on_trial_result(self, trial: TrialRecord, result: EvaluationResult) -> None:
        """Receive a trial that has just finished. Trials that reuse a stored result are not reported.

        Args:
            trial: The trial's complete record, with its ID and settings.
            result: Its scores, training report and predictions. Several trials can share one result, and each of them
                is reported.
        """

    def on_trial_failure(self, trial: TrialRecord, failure: EvaluationFailure) -> None:
        """Receive a trial that has failed and will not be retried. `trial.result` has no scores."""

    def on_run_end(self, results: SweepResults) -> None:
        """Receive the results of all of the run's trials, stored ones included, also after an interrupt."""


class CallbackDispatcher:
    """Converts the events of a run into calls of `callbacks`, in their order."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self._callbacks = callbacks
        self._pending_records: dict[str, list[TrialRecord]] = {}

    def report_status(self, message: str) -> None:
        for callback in self._callbacks:
            callback.on_status(message)

    def report_jobs(self, job_plan: JobPlan) -> None:
        self._pending_records = dict(job_plan.pending_records)
        for callback in self._callbacks:
            callback.on_jobs_start(job_plan)

    def report_search_jobs(self, job_plan: JobPlan, trial_axes: Mapping[str, Mapping[str, Any]]) -> None:
        for result_id, records in job_plan.pending_records.items():
            records = [*self._pending_records.get(result_id, ()), *records]
            self._pending_records[result_id] = list({record.id: record for record in records}.values())
        for callback in self._callbacks:
            callback.on_search_jobs(job_plan, trial_axes)

    def report_search(self, search: SearchSummary) -> None:
        for callback in self._callbacks:
            callback.on_search_update(search)

    def report_step(self, result_id: str, progress: TrainingProgress) -> None:
        for callback in self._callbacks:
            callback.on_trial_step(result_id, progress)

    def report_running(self, elapsed_seconds: Mapping[str, float]) -> None:
        for callback in self._callbacks:
            callback.on_trials_running(elapsed_seconds)

    def report_result(self, result: EvaluationResult | EvaluationFailure) -> None:
        """Report each trial that shares `result`. One callback receives all of them before the next receives any."""
        for callback in self._callbacks:
            for trial in self._pending_records[result.id]:
                if isinstance(result, EvaluationFailure):
                    callback.on_trial_failure(trial, result)
                else:
                    callback.on_trial_result(trial.with_result(result), result)

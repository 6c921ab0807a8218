"""The callback that tracks a run's progress, for its display and for `kpray status`."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self

from kpray.callbacks.base import Callback
from kpray.callbacks.display import create_display, format_duration
from kpray.callbacks.eta import EtaEstimator, JobClass
from kpray.engine.callbacks import TrainingProgress
from kpray.reporting.axes import collapse_whitespace, format_value
from kpray.reporting.search_summary import SearchSummary
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.storage.run_progress import ProgressSnapshot, RunningTrial
from kpray.trials.execution import EvaluationFailure
from kpray.trials.jobs import JobPlan

# A trial is reported as long-running after LONG_RUNNING_SECONDS, once it has run SLOWDOWN_FACTOR times as long as any
# finished trial. It is reported again each time that its elapsed time grows by that factor.
LONG_RUNNING_SECONDS = 30
SLOWDOWN_FACTOR = 2
REFRESH_INTERVAL_SECONDS = 0.5


class ProgressBar(Callback):
    """A context manager that shows the run's stage, its counts and ETA, and each running trial's step and loss.

    Args:
        quiet: Whether to show nothing.
        trial_axes: The grid values of each trial, by trial ID. Those that differ between trials name it.
        has_searches: Whether searches follow the trials. Their duration is unknown, so there is no ETA.
    """

    _eta: EtaEstimator | None
    _elapsed_seconds: dict[str, float]

    def __init__(
        self, quiet: bool, trial_axes: Mapping[str, Mapping[str, Any]] = {}, has_searches: bool = False
    ) -> None:
        self._quiet, self._trial_axes, self._has_searches = quiet, dict(trial_axes), has_searches
        self._common_axes = find_common_axes(trial_axes.values())
        self._snapshot = ProgressSnapshot(stage="", running=[], seconds_left=None)
        self._searches: dict[str, SearchSummary] = {}
        self._stage: str | None = None  # Replaces the counts.
        self._max_finished_seconds = self._refresh_time = 0.0
        self._reset_jobs({})

    def __enter__(self) -> Self:
        self._display = create_display(self._quiet)
        return self

    def __exit__(self, *_: object) -> None:
        self._display.close()

    def get_snapshot(self) -> ProgressSnapshot:
        """Return the state that was last displayed. Another thread may call this."""
        return self._snapshot

    def show_status(self, message: str) -> None:
        """Show `message` in place of the counts, until they change."""
        self._stage = message
        self._refresh_display()

    on_status = show_status

    def on_jobs_start(self, job_plan: JobPlan) -> None:
        self._reset_jobs({next(iter(job.evaluations)): JobClass.from_job(job) for job in job_plan.jobs})
        self._add_jobs(job_plan)

    def on_search_jobs(self, job_plan: JobPlan, trial_axes: Mapping[str, Mapping[str, Any]]) -> None:
        self._trial_axes |= trial_axes
        self._eta = None  # The number of jobs depends on the scores.
        self._add_jobs(job_plan)

    def on_search_update(self, search: SearchSummary) -> None:
        self._searches[repr(search.axes)], self._stage = search, None
        self._common_axes = find_common_axes(item.axes for item in self._searches.values())
        self._refresh_display()

    def on_trial_step(self, result_id: str, progress: TrainingProgress) -> None:
        if result_id not in self._steps:
            self._refresh_time = 0
        self._steps[result_id] = progress

    def on_trials_running(self, elapsed_seconds: Mapping[str, float]) -> None:
        self._elapsed_seconds = {key: seconds for key, seconds in elapsed_seconds.items() if key in self._job_keys}
        if self._eta:
            self._eta.set_running([self._job_keys[key] for key in self._elapsed_seconds], time.monotonic())
        if time.monotonic() >= self._refresh_time:
            self._refresh_display()
        for result_id, seconds in self._elapsed_seconds.items():
            baseline_seconds = max(self._max_finished_seconds, self._reported_seconds.get(result_id, 0))
            if seconds >= max(LONG_RUNNING_SECONDS, SLOWDOWN_FACTOR * baseline_seconds):
                self._reported_seconds[result_id] = seconds
                name = self._describe_trial(result_id)["name"] or result_id
                self._display.console.print(f"Still running after {format_duration(seconds)}: {name}")

    def on_trial_result(self, trial: TrialRecord, result: EvaluationResult) -> None:
        self._max_finished_seconds = max(self._max_finished_seconds, self._elapsed_seconds.get(result.id, 0))
        self._finish_result(result.id, is_failure=False)

    def on_trial_failure(self, trial: TrialRecord, failure: EvaluationFailure) -> None:
        self._finish_result(failure.id, is_failure=True)

    def _reset_jobs(self, job_classes: Mapping[str, JobClass]) -> None:
        """The keys of the dicts are result IDs. A job's key is the ID of its first result."""
        self._eta = EtaEstimator(job_classes)
        self._job_keys: dict[str, str] = {}  # Of pending results only.
        self._pending_counts = Counter[str]()  # By job key.
        self._trial_ids: dict[str, str] = {}
        self._steps: dict[str, TrainingProgress] = {}
        self._elapsed_seconds = {}
        self._reported_seconds: dict[str, float] = {}
        self._finished_count = self._failed_count = 0

    def _add_jobs(self, job_plan: JobPlan) -> None:
        for job in job_plan.jobs:
            job_key = next(iter(job.evaluations))
            self._job_keys |= dict.fromkeys(job.evaluations, job_key)
            self._pending_counts[job_key] = len(job.evaluations)
        self._trial_ids |= {result_id: records[0].id for result_id, records in job_plan.pending_records.items()}
        self._stage = None
        self._refresh_display()

    def _finish_result(self, result_id: str, is_failure: bool) -> None:
        """Count each result once, although several trials can share it."""
        if not (job_key := self._job_keys.pop(result_id, None)):
            return
        self._elapsed_seconds.pop(result_id, None)
        self._pending_counts[job_key] -= 1
        if self._eta and not self._pending_counts[job_key]:
            self._eta.finish_job(job_key, time.monotonic(), is_failure)
        self._finished_count += 1
        self._failed_count += is_failure
        self._stage = None
        self._refresh_display()

    def _refresh_display(self) -> None:
        now, total_count = time.monotonic(), self._finished_count + len(self._job_keys)
        ended_count, configuration_count = _count_configurations(self._searches.values())
        if ended_count < configuration_count or not self._eta:
            status = _describe_searches(list(self._searches.values()))
            seconds_left, fraction = None, ended_count / max(configuration_count, 1)
        else:
            status = f"{self._finished_count}/{total_count} trials"
            seconds_left = None if self._has_searches else self._eta.estimate_seconds(now)
            fraction = self._finished_count / max(total_count, 1)
        status = self._stage or status + (f", {self._failed_count} failed" if self._failed_count else "")
        running = list(map(self._describe_trial, self._elapsed_seconds))
        seconds_left = None if seconds_left is None else math.ceil(seconds_left)
        self._snapshot = ProgressSnapshot(stage=status, running=running, seconds_left=seconds_left)
        eta = "" if seconds_left is None else f", ETA {format_duration(seconds_left)}"
        self._display.update(status + eta, None if self._stage else fraction, running)
        self._refresh_time = now + REFRESH_INTERVAL_SECONDS

    def _describe_trial(self, result_id: str) -> RunningTrial:
        trial_id, seconds = self._trial_ids[result_id], round(self._elapsed_seconds[result_id], 1)
        name = format_trial_name(self._trial_axes.get(trial_id, {}), self._common_axes)
        step, step_count, loss = self._steps.get(result_id, (None, None, None))
        loss = loss if loss is not None and math.isfinite(loss) else None  # JSON has no NaN.
        return RunningTrial(id=trial_id, name=name, seconds=seconds, step=step, step_count=step_count, loss=loss)


def find_common_axes(trial_axes: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the values that all of `trial_axes` share."""
    first, *others = list(trial_axes) or [{}]
    return {axis: value for axis, value in first.items() if all(other.get(axis) == value for other in others)}


def format_trial_name(axes: Mapping[str, Any], common_axes: Mapping[str, Any]) -> str:
    """Return those of `axes` that are not in `common_axes`, or all of them if none remains, as in "k=5, epochs=3"."""
    distinct_axes = {axis: value for axis, value in axes.items() if (axis, value) not in common_axes.items()} or axes
    return collapse_whitespace(", ".join(f"{axis}={format_value(value)}" for axis, value in distinct_axes.items()))


def _count_configurations(searches: Iterable[SearchSummary]) -> tuple[int, int]:
    """Return the number of configurations that have ended, and the total."""
    searches = list(searches)
    ended_count = sum(item.status != "missing" for search in searches for item in search.configurations)
    return ended_count, sum(search.configuration_count for search in searches)


def _describe_searches(searches: list[SearchSummary]) -> str:
    description = "{}/{} configurations".format(*_count_configurations(searches))
    if len(searches) != 1:
        return f"{description} of {len(searches)} searches"
    (search,) = searches
    scores = [item.dev_score for item in search.configurations if item.status == "done" and item.dev_score is not None]
    select_best = max if search.higher_is_better else min
    return f"{description}, best dev {search.metric} {select_best(scores):.1f}" if scores else description

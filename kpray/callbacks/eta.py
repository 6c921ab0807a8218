"""Estimation of a run's remaining time from the durations of its finished jobs."""

import math
import statistics
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Hashable, Mapping
from functools import partial
from typing import NamedTuple

from kpray.trials.execution import Job

MIN_SAMPLES, MAX_SAMPLES = 2, 5  # The finished jobs that a duration is extrapolated from.
MAX_COST_RATIO = 4  # Estimated costs are too approximate to extrapolate further.
MAX_UNMEASURED_FRACTION = 0.2  # The part of an estimate that may come from dissimilar jobs.
STARTUP_DOMINATED_SECONDS = 60  # A worker's first job that is shorter mostly measures the worker's start-up.


class JobClass(NamedTuple):
    """Jobs of similar duration: `workload` identifies their method and model, and `cost` is rounded."""

    workload: Hashable
    cost: float

    @classmethod
    def from_job(cls, job: Job) -> "JobClass":
        model = job.training.model
        method = job.method if isinstance(job.method, str) else job.method.source.digest
        workload = (method, model and model.revision, len(job.evaluations))
        return cls(workload, 2 ** (round(4 * math.log2(max(job.estimated_cost, 1))) / 4))


class EtaEstimator:
    """Estimates the time that `jobs` need. The methods take the keys of `jobs`, and a monotonic time in seconds."""

    def __init__(self, jobs: Mapping[str, JobClass]) -> None:
        self._pending, self._pending_counts = dict(jobs), Counter(jobs.values())
        self._start_times: dict[str, float] = {}
        self._durations: dict[JobClass, deque[float]] = defaultdict(partial(deque, maxlen=MAX_SAMPLES))
        self._first_end_time = math.inf
        self._update_time = self._busy_seconds = self._wall_seconds = 0.0

    def set_running(self, keys: Collection[str], now: float) -> None:
        """Record which jobs are running."""
        self._accumulate_time(now)
        self._start_times = {key: self._start_times.get(key, now) for key in keys if key in self._pending}

    def finish_job(self, key: str, now: float, is_failure: bool) -> None:
        """Record the end of a job. Its duration is ignored if it failed, or was dominated by start-up."""
        self._accumulate_time(now)
        job_class, start_time = self._pending.pop(key), self._start_times.pop(key, None)
        self._pending_counts -= Counter([job_class])
        if start_time is not None and not is_failure:
            if start_time >= self._first_end_time or now - start_time >= STARTUP_DOMINATED_SECONDS:
                self._durations[job_class].append(now - start_time)
            self._first_end_time = min(self._first_end_time, now)

    def estimate_seconds(self, now: float) -> float | None:
        """Return the remaining seconds, or None if too few similar jobs have finished or a job is overdue."""
        if not (self._pending and self._durations):
            return None
        measured = {job_class: self._extrapolate_duration(job_class) for job_class in self._pending_counts}
        max_rate = max(statistics.median_low(values) / other.cost for other, values in self._durations.items())
        durations = {job_class: seconds or max_rate * job_class.cost for job_class, seconds in measured.items()}
        totals = {job_class: durations[job_class] * count for job_class, count in self._pending_counts.items()}
        total_seconds = sum(totals.values())
        if sum(totals[name] for name in totals if not measured[name]) > MAX_UNMEASURED_FRACTION * total_seconds:
            return None
        running = [(durations[self._pending[key]], now - start_time) for key, start_time in self._start_times.items()]
        if any(elapsed > 2 * duration + total_seconds / 10 for duration, elapsed in running):
            return None
        total_seconds -= sum(min(duration, elapsed) for duration, elapsed in running)
        concurrency = self._busy_seconds / self._wall_seconds if self._busy_seconds else max(len(running), 1)
        return max([total_seconds / concurrency, *(duration - elapsed for duration, elapsed in running)])

    def _accumulate_time(self, now: float) -> None:
        """Measure the mean number of running jobs, from the first result for as long as other jobs are queued."""
        if now > self._first_end_time and len(self._pending) > len(self._start_times):
            self._wall_seconds += now - self._update_time
            self._busy_seconds += (now - self._update_time) * len(self._start_times)
        self._update_time = now

    def _extrapolate_duration(self, job_class: JobClass) -> float | None:
        """Return the median duration of the finished jobs with the nearest costs, scaled to that of `job_class`."""
        samples = sorted(
            (max(ratio, 1 / ratio), seconds * ratio)
            for other, values in self._durations.items()
            if other.workload == job_class.workload
            and 1 / MAX_COST_RATIO <= (ratio := job_class.cost / other.cost) <= MAX_COST_RATIO
            for seconds in values
        )
        if len(samples) < MIN_SAMPLES:
            return None
        max_ratio = samples[MIN_SAMPLES - 1][0]
        return statistics.median(seconds for ratio, seconds in samples if ratio <= max_ratio)

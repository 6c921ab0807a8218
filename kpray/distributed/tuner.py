"""Running jobs with Ray Tune on reused actors. Each result reaches the driver as soon as its evaluation ends.

One Tune trial runs one job, which `trial.config["job_index"]` identifies. `TrialMonitor` is the driver's side, and
`kpray.distributed.worker.JobWorker` is the actor's.
"""

import io
import json
import os
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any, Protocol

import ray
from ray import tune

from kpray.distributed import failures, ray_compat
from kpray.distributed.cluster import Cluster
from kpray.distributed.resources import TrialResources, group_by_resources
from kpray.distributed.worker import JobSender, JobWorker
from kpray.engine.callbacks import TrainingProgress
from kpray.process import disable_loggers, override_environment
from kpray.trials.execution import EvaluationFailure, EvaluationResult, Job
from kpray.trials.retries import RetryPolicy

MIN_PENDING_TRIALS = 200  # As for Tune's own grids. Pending trials are the demand that an autoscaler sees.
PROGRESS_INTERVAL_SECONDS = 1
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # kpray's store replaces Tune's logs.
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # It also replaces Tune's experiment checkpoints.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_WARN_THRESHOLD_S": "86400",
}

type RequestJob = Callable[[], Job | None]


class JobListener(Protocol):
    """Receives the events of running jobs."""

    def report_result(self, result: EvaluationResult | EvaluationFailure) -> None:
        """Receive, once for each evaluation, its result or its final failure."""

    def report_running(self, elapsed_seconds: dict[str, float]) -> None:
        """Receive, periodically, the elapsed time of each running evaluation by result ID."""

    def report_step(self, result_id: str, progress: TrainingProgress) -> None:
        """Receive the latest step of a training."""


class DriverError(BaseException):
    """Wraps an exception of the driver's so that it passes through Tune, which would attribute it to the trial."""


@contextmanager
def _wrap_driver_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise DriverError(error) from None


@dataclass
class RunningJob:
    """The state of a job that has started and has evaluations pending."""

    actor: Any
    start_time: float  # Advanced by the duration of each finished evaluation, so the timeout applies to each.
    fit_seconds: float | None = None
    stderr_location: failures.LogLocation | None = None
    progress: bytes | None = None  # The last `TrainingProgress` that was reported, as JSON.


class JobSearcher(tune.search.Searcher):
    """Gives Tune a trial for each of `jobs`, and then one for each job that `request_job` returns, if it is given.

    A job is requested only when no trial is waiting for a worker, so that the request reflects the latest results.
    `add_job` receives each job, and returns its index.
    """

    def __init__(
        self, jobs: Sequence[Job], request_job: RequestJob | None, concurrency: int, add_job: Callable[[Job], int]
    ) -> None:
        super().__init__()
        self._queue, self._request_job = deque(jobs), request_job
        self._concurrency, self._add_job = concurrency, add_job
        self._live_trial_ids: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.search.Searcher, ()  # Tune pickles it in order to restore a run, which kpray never does.

    def get_state(self) -> dict[str, Any]:
        return {}

    def suggest(self, trial_id: str) -> Any:
        if not self._queue and self._request_job and len(self._live_trial_ids) <= self._concurrency:
            with _wrap_driver_errors():
                self._queue.extend(filter(None, [self._request_job()]))
        if not self._queue:
            return None if self._request_job and self._live_trial_ids else self.FINISHED
        self._live_trial_ids.add(trial_id)
        return {"job_index": self._add_job(self._queue.popleft())}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        self._live_trial_ids.discard(trial_id)


class TrialMonitor(tune.Callback):
    """Sends each trial its job, passes results to `retry_policy`, enforces the timeout, and reports dead workers."""

    def __init__(self, retry_policy: RetryPolicy, cluster: Cluster, listener: JobListener) -> None:
        self._retry_policy, self._listener, self._sender = retry_policy, listener, JobSender(cluster)
        self._timeout, self._jobs = cluster.resource_config.trial_timeout, list[Job]()
        self._key_prefix, self._next_progress_time = uuid.uuid4().hex, 0.0
        # The keys of these three are indices of `_jobs`.
        self._pending_ids: dict[int, list[str]] = {}
        self._running: dict[int, RunningJob] = {}
        self._errors: dict[int, str] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()  # Tune pickles its callbacks in order to restore a run, which kpray never does.

    def add_job(self, job: Job) -> int:
        """Return the index by which a trial's config refers to `job`."""
        self._pending_ids[len(self._jobs)] = list(job.evaluations)
        self._jobs.append(job)
        return len(self._jobs) - 1

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        index, actor = trial.config["job_index"], ray_compat.get_trial_actor(trial)
        self._running[index] = RunningJob(actor, time.monotonic())
        with _wrap_driver_errors():
            self._sender.send_job(actor, self._jobs[index], f"{self._key_prefix}/{index}")

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        index, evaluation = trial.config["job_index"], result.pop("evaluation", None)
        if not (running := self._running.get(index)):  # The job timed out while this result was in transit.
            return
        if not running.stderr_location:
            running.stderr_location = result["stderr_location"]
            return
        if evaluation is None:  # The training has ended.
            running.fit_seconds = time.monotonic() - running.start_time
            return
        self._report_result(evaluation)
        running.start_time = time.monotonic() - (running.fit_seconds or 0)
        self._pending_ids[index].remove(evaluation.id)
        if not self._pending_ids[index]:
            del self._pending_ids[index], self._running[index]

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        self._errors[trial.config["job_index"]] = ray_compat.read_trial_error(trial)

    def on_step_end(self, iteration: int, trials: list[Any], **_: Any) -> None:
        now = time.monotonic()
        elapsed = {index: now - job.start_time for index, job in self._running.items() if index not in self._errors}
        self._listener.report_running({self._pending_ids[index][0]: seconds for index, seconds in elapsed.items()})
        if now >= self._next_progress_time:
            self._next_progress_time = now + PROGRESS_INTERVAL_SECONDS
            for index in elapsed:
                self._report_progress(index)
        for index, seconds in elapsed.items():
            if self._timeout and seconds > self._timeout:
                self._fail_timed_out_job(index)

    def finish_run(self) -> None:
        """Call this after the run. An exception is returned as a failure, so a job still pending lost its worker."""
        ray_compat.delete_shared_values(self._key_prefix)
        for index in self._pending_ids:
            message = self._errors.get(index, "Ray Tune ended the trial without a result")
            location = self._running[index].stderr_location if index in self._running else None
            stderr = failures.fetch_stderr(location) if location else ""
            cause = failures.describe_worker_death(message, stderr)
            details = f"{message}\nThe end of the worker's stderr:\n{stderr}" if stderr else message
            for result_id in self._get_active_ids(index):
                self._retry_policy.report_worker_death(result_id, cause, details, cause == failures.OUT_OF_MEMORY_CAUSE)

    def _report_progress(self, index: int) -> None:
        running, content = self._running[index], ray_compat.read_shared_value(f"{self._key_prefix}/{index}")
        if content and content != running.progress:
            running.progress = content
            self._listener.report_step(self._pending_ids[index][0], TrainingProgress(*json.loads(content)))

    def _get_active_ids(self, index: int) -> list[str]:
        """Return the IDs of the results in progress: all of a job's during training, and afterwards one at a time."""
        is_trained = index in self._running and self._running[index].fit_seconds is not None
        return self._pending_ids[index][: 1 if is_trained else None]

    def _fail_timed_out_job(self, index: int) -> None:
        ray.kill(self._running[index].actor)  # This also ends a worker that hangs in native code.
        cause = f"it ran for longer than --trial-timeout, {self._timeout:g} seconds"
        for result_id in self._get_active_ids(index):
            self._report_result(EvaluationFailure(result_id, cause, f"{cause}\n"))
        del self._pending_ids[index], self._running[index]

    def _report_result(self, result: EvaluationResult | EvaluationFailure) -> None:
        with _wrap_driver_errors():
            self._retry_policy.report_result(result)


def run_jobs(jobs: Sequence[Job], cluster: Cluster, trial_count: int, listener: JobListener) -> None:
    """Run `jobs`, with retries, until each of their evaluations has a result or a failure.

    Args:
        jobs: The jobs, in any order.
        cluster: The cluster to run on.
        trial_count: The size of the complete sweep. Resources depend on it and not on the number of `jobs`, so that a
            resumed run computes with the same number of threads as the first.
        listener: Receives the results and the progress.
    """
    _run_pending_jobs(RetryPolicy(jobs, listener.report_result), cluster, trial_count, listener)


def run_requested_jobs(
    request_job: RequestJob, parameter_count: int, cluster: Cluster, trial_count: int, listener: JobListener
) -> None:
    """Do as `run_jobs` for jobs that depend on earlier results, with models of up to `parameter_count`.

    `request_job` returns the next job, or None if there is none yet. With no job running, None ends the run.
    """
    retry_policy = RetryPolicy([], listener.report_result)

    def register_next_job() -> Job | None:
        if job := request_job():
            retry_policy.add_job(job)
        return job

    while first_job := register_next_job():
        resources = cluster.compute_trial_resources(parameter_count, trial_count)
        _run_tuner([first_job], resources, cluster, retry_policy, listener, register_next_job)
        _run_pending_jobs(retry_policy, cluster, trial_count, listener)


def _run_pending_jobs(retry_policy: RetryPolicy, cluster: Cluster, trial_count: int, listener: JobListener) -> None:
    while jobs := retry_policy.get_pending_jobs():
        requests = []
        for job in sorted(jobs, key=_get_sort_key):
            # After an out-of-memory failure, a job reserves the resources of a proportionally larger model.
            model_size = job.training.model.parameter_count * job.micro_batch_divisor if job.training.model else 0
            requests.append((cluster.compute_trial_resources(model_size, trial_count), job))
        for resources, group in group_by_resources(requests).items():  # Tune reuses only actors of equal resources.
            _run_tuner(group, resources, cluster, retry_policy, listener)


def _get_sort_key(job: Job) -> tuple[int, str, str, float]:
    """Group jobs by model and pool, which an actor caches, and start the longest first to avoid stragglers."""
    model = job.training.model
    return -model.parameter_count if model else 0, model.revision if model else "", job.pool_digest, -job.estimated_cost


def _run_tuner(
    jobs: Sequence[Job],
    resources: TrialResources,
    cluster: Cluster,
    retry_policy: RetryPolicy,
    listener: JobListener,
    request_job: RequestJob | None = None,
) -> None:
    monitor = TrialMonitor(retry_policy, cluster, listener)
    searcher = JobSearcher(jobs, request_job, resources.concurrency, monitor.add_job)
    worker_options = {"resources": resources, "precision": cluster.resource_config.precision}
    worker_class = tune.with_parameters(
        JobWorker, **worker_options, loads_models=any(job.training.model for job in jobs)
    )
    bundle = {"CPU": resources.cpus, "GPU": resources.gpus, "memory": resources.memory_bytes}
    placement_group = tune.PlacementGroupFactory([bundle], bundle_label_selector=[cluster.get_label_selector()])
    max_pending = os.environ.get("TUNE_MAX_PENDING_TRIALS_PG", str(max(MIN_PENDING_TRIALS, resources.concurrency)))
    with (
        tempfile.TemporaryDirectory() as storage_directory,
        override_environment(_TUNE_ENVIRONMENT | {"TUNE_MAX_PENDING_TRIALS_PG": max_pending}),
        ray_compat.disable_tune_signal_handlers(),
        redirect_stdout(io.StringIO()),  # Tune prints a banner even with verbose=0.
        disable_loggers("ray.tune", "ray.air"),
    ):
        tuner = tune.Tuner(
            tune.with_resources(worker_class, placement_group),
            tune_config=tune.TuneConfig(search_alg=searcher, num_samples=-1, reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=storage_directory,
                verbose=0,
                progress_reporter=tune.CLIReporter(),  # In Jupyter, the default reporter clears the cell's output.
                callbacks=[monitor],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except DriverError as error:
            raise error.args[0] from None
    monitor.finish_run()

"""Running the rounds of active learning on Ray actors that have the resources of a trial."""

import time
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import ray

from kpray.distributed.cluster import Cluster
from kpray.distributed.failures import MAX_TASK_RETRIES, describe_task_failure
from kpray.distributed.object_store import ModelRef
from kpray.distributed.resources import TrialResources, group_by_resources
from kpray.errors import InputError
from kpray.process import optimize_imports
from kpray.trials.active_learning import SelectionJob, build_selection_jobs, save_selection
from kpray.trials.config import TrialConfig
from kpray.trials.inputs import InputResolver

_TIMEOUT_POLL_SECONDS = 0.5


class SelectionWorker:
    """Runs selections one after another, so that they share the caches of one process."""

    def __init__(self, resources: TrialResources, precision: str | None) -> None:
        self._resources, self._precision = resources, precision

    def confirm_start(self) -> None:
        """Return as soon as Ray has found resources for this actor."""

    def select_indices(self, key: str, job: SelectionJob, models: Mapping[str, ModelRef]) -> tuple[str, list[int]]:
        """Return `key` with the result of `job`. `models` replace the fields of its training that have their names."""
        with optimize_imports():
            from kpray.engine.hardware import Hardware

        local_models: dict[str, Any] = {name: reference.materialize() for name, reference in models.items()}
        training = replace(job.training, **local_models)
        hardware = Hardware.detect(self._resources.gpus, self._precision, self._resources.cpus, require_gpu=True)
        return key, replace(job, training=training).select_indices(hardware)


def run_selection_rounds(
    trials: Iterable[TrialConfig], inputs: InputResolver, cluster: Cluster, report_status: Callable[[str], None]
) -> None:
    """Compute and cache the selections of those `trials` whose sampler needs a model.

    Raises:
        InputError: A round failed, or a selection exceeded `trial_timeout`. Those that had finished stay cached.
    """
    jobs, requests, finished_count = build_selection_jobs(trials, inputs), [], 0
    for key, job in jobs.items():
        parameter_count = job.training.model.parameter_count if job.training.model else 0
        requests.append((cluster.compute_trial_resources(parameter_count, len(jobs)), key))
    for resources, keys in group_by_resources(requests).items():
        report_status(f"Active learning: {finished_count} of {len(jobs)} selections done")
        with closing(_run_jobs({key: jobs[key] for key in keys}, resources, cluster)) as results:
            for key, indices in results:
                save_selection(key, indices)
                finished_count += 1
                report_status(f"Active learning: {finished_count} of {len(jobs)} selections done")


def _run_jobs(
    jobs: Mapping[str, SelectionJob], resources: TrialResources, cluster: Cluster
) -> Generator[tuple[str, list[int]], None, None]:
    """Yield the key and the result of each job as it ends. The actors then exit, which frees them for the trials."""
    retries = {"max_restarts": MAX_TASK_RETRIES, "max_task_retries": MAX_TASK_RETRIES}
    options: dict[str, Any] = cluster.get_ray_options(resources) | retries
    actor_class: Any = ray.remote(**options)(SelectionWorker)
    precision = cluster.resource_config.precision
    actors = [actor_class.remote(resources, precision) for _ in range(min(resources.concurrency, len(jobs)))]
    pending = list(jobs)[::-1]
    # An actor gets a job only once it has started, since another run may be using the resources that it waits for.
    running = {actor.confirm_start.remote(): actor for actor in actors}
    started: dict[Any, tuple[SelectionJob, float]] = {}  # The job and the start time of each busy actor.
    try:
        for _ in jobs:
            result = None
            while result is None:
                ready, _ = ray.wait(list(running), timeout=_TIMEOUT_POLL_SECONDS)
                if not ready:
                    _check_timeout(started.values(), cluster.resource_config.trial_timeout)
                    continue
                actor, result = running.pop(ready[0]), ray.get(ready[0])
                started.pop(actor, None)
                if pending:
                    job = jobs[key := pending.pop()]
                    models = cluster.put_training_models(job.training)
                    running[actor.select_indices.remote(key, job, models)] = actor
                    started[actor] = job, time.monotonic()
            yield result
    except ray.exceptions.RayError as error:
        raise InputError(f"a round of active learning failed: {describe_task_failure(error)}") from error
    finally:
        for actor in actors:
            ray.kill(actor)


def _check_timeout(started: Iterable[tuple[SelectionJob, float]], timeout: float | None) -> None:
    """Raise InputError if more than `timeout` seconds have passed since the start time of one of the jobs."""
    for job, start_time in started:
        if timeout and time.monotonic() - start_time > timeout:
            raise InputError(
                f"active learning failed: the rounds that select k = {job.k} documents ran for longer than "
                f"--trial-timeout, {timeout:g} seconds, which applies to all the rounds of a selection together"
            )

"""The Ray actor that executes jobs, and how a job reaches it."""

import gc
import json
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import ray
from ray import tune

from kpray.distributed import failures
from kpray.distributed.cluster import Cluster
from kpray.distributed.object_store import ModelRef, make_serializable
from kpray.distributed.ray_compat import write_shared_value
from kpray.distributed.resources import TrialResources
from kpray.engine.callbacks import ProgressReporter, TrainingProgress
from kpray.process import optimize_imports, unblock_termination_signals
from kpray.trials.execution import EvaluationResult, Job, execute_job_steps

SHARED_SEQUENCE_COUNT = 16  # The number of document sequences that the driver and each worker keep for later jobs.
_SHARED_FIELDS = ("picks", "source", "dev", "unlabelled", "episodes", "dev_episodes")


@dataclass(frozen=True)
class JobPayload:
    """A job whose documents and models are references to Ray's object store.

    Attributes:
        models: By the name of their field in `Training`.
        progress_key: The key of the shared value to which the worker writes its `TrainingProgress`.
    """

    job: Job
    models: dict[str, ModelRef]
    progress_key: str


class JobSender:
    """Sends jobs to actors. Consecutive jobs mostly have the same documents, which are serialized once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._references: dict[int, tuple[Sequence[Any], ray.ObjectRef]] = {}  # By `id`, most recently used last.

    def send_job(self, actor: Any, job: Job, progress_key: str) -> None:
        """Assign `job` to the `JobWorker` `actor`, which runs it in its next steps."""
        models = self._cluster.put_training_models(job.training)
        payload = JobPayload(_map_sequences(make_serializable(job), self._put_sequence), models, progress_key)
        actor.assign_job.remote([ray.put(payload)])  # In a list, it is fetched in `step`, whose errors Tune reports.

    def _put_sequence(self, items: Sequence[Any]) -> ray.ObjectRef:
        """An entry holds `items`, so that no other object can have its `id`."""
        entry = self._references.pop(id(items), None) or (items, ray.put(items))
        self._references[id(items)] = entry
        if len(self._references) > SHARED_SEQUENCE_COUNT:
            del self._references[next(iter(self._references))]
        return entry[1]


class JobWorker(tune.Trainable):
    """The actor that executes jobs, one evaluation per step. Tune reuses it, so its caches serve many jobs."""

    def setup(  # type: ignore[override]
        self, config: dict[str, Any], resources: TrialResources, precision: str | None, loads_models: bool
    ) -> None:
        # Ray's handler raises SystemExit, which would count as the trial's own error and not be retried.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock_termination_signals()
        with optimize_imports():  # Importing here keeps the import time out of the first trial's timings.
            from kpray.engine.hardware import Hardware

            if loads_models:
                import kpray.engine.tagger  # noqa: F401

        self._hardware = Hardware.detect(resources.gpus, precision, resources.cpus, require_gpu=True)
        self._provenance = {
            "concurrent": resources.concurrency,
            "gpus": resources.gpus if ray.get_gpu_ids() else 0,
            "node": ray.get_runtime_context().get_node_id()[:8],
        }
        self._fetch_sequence = lru_cache(SHARED_SEQUENCE_COUNT)(ray.get)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def assign_job(self, references: list[ray.ObjectRef]) -> None:
        """Receive the reference to a `JobPayload`."""
        self._new_references = references

    def step(self) -> dict[str, Any]:
        if self._new_references:  # A step of its own, so that the driver has the location before the job can crash.
            self._load_job(ray.get(self._new_references.pop()))
            return {"stderr_location": failures.get_stderr_location()}
        evaluation = next(self._steps)
        if isinstance(evaluation, EvaluationResult):
            evaluation.provenance.update(self._provenance)
        self._pending_count -= evaluation is not None
        if not self._pending_count:
            self._steps.close()  # This releases the trained weights.
            gc.collect()
        return {"evaluation": evaluation, "done": not self._pending_count}

    def _load_job(self, payload: JobPayload) -> None:
        def write_progress(progress: TrainingProgress) -> None:
            write_shared_value(payload.progress_key, json.dumps(progress))

        job = _map_sequences(payload.job, self._fetch_sequence)
        local_models: dict[str, Any] = {name: reference.materialize() for name, reference in payload.models.items()}
        callbacks = [*job.training.callbacks, ProgressReporter(write_progress)]
        training = replace(job.training, callbacks=callbacks, **local_models)
        self._steps = execute_job_steps(replace(job, training=training), self._hardware)
        self._pending_count = len(job.evaluations)


def _map_sequences(job: Job, convert: Callable[[Any], Any]) -> Job:
    """Return `job` with `convert` applied to each of its non-empty sequences of documents or episodes."""
    fields = {name: convert(items) for name in _SHARED_FIELDS if (items := getattr(job.training, name))}
    evaluations = {
        result_id: replace(spec, splits={split: convert(items) for split, items in spec.splits.items()})
        for result_id, spec in job.evaluations.items()
    }
    return replace(job, training=replace(job.training, **fields), evaluations=evaluations)

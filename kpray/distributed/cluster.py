"""The cluster that a command runs on: its usable nodes, and the models in its object store."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import ray

from kpray.allocation import read_allocation
from kpray.distributed import resources
from kpray.distributed.autoscaler import AutoscalerConfig
from kpray.distributed.failures import describe_task_failure
from kpray.distributed.object_store import ModelRef, put_model
from kpray.distributed.ray_compat import is_inside_ray_job
from kpray.distributed.resources import NODE_ID_LABEL, NodeResources, ResourceConfig, TrialResources
from kpray.distributed.session import connect_to_ray, start_local_ray
from kpray.distributed.slurm import start_allocation_ray
from kpray.distributed.worker_forking import fork_workers
from kpray.errors import InputError
from kpray.methods.base import Training
from kpray.models import ModelFiles
from kpray.process import optimize_imports

logger = logging.getLogger(__name__)


class GpuProbe(NamedTuple):
    """The result of running a test kernel on each GPU of one node."""

    memory_bytes: int = 0  # The memory of the node's smallest GPU.
    error: str | None = None


class Cluster:
    """The nodes of the connected Ray cluster. Creating one waits for pending nodes and probes the GPUs.

    Attributes:
        resource_config: The user's choices.
        nodes: The live nodes and those that the autoscaler may start, so that trials can wait for a GPU node.
        uses_gpus: Whether trials and inference run on GPUs.
    """

    def __init__(self, resource_config: ResourceConfig, autoscaler: AutoscalerConfig | None = None) -> None:
        if autoscaler:
            _wait_for_pending_nodes(autoscaler)
            _wait_for_first_worker(autoscaler, resource_config)
        self.resource_config = resource_config
        self._model_refs: dict[str, ModelRef] = {}  # By model revision.
        self._gpu_probes: dict[str, GpuProbe] = {}  # By node ID.
        self._autoscaler_nodes = autoscaler.list_worker_nodes() if autoscaler else []
        self._update_nodes()
        while self.uses_gpus and not self._gpu_probes:
            logger.info("Waiting for a GPU node to start; to use CPUs instead, add --gpus-per-trial 0")
            ray.get(ray.remote(num_cpus=0, num_gpus=0.01)(lambda: None).remote())  # The autoscaler starts one for it.
            self._update_nodes()

    def compute_trial_resources(self, parameter_count: int, trial_count: int) -> TrialResources:
        """Return the resources of one of `trial_count` trials that train a model of `parameter_count` parameters."""
        config = self.resource_config
        if not self.uses_gpus:
            return resources.compute_cpu_resources(self.nodes, parameter_count, trial_count, config)
        gpu_bytes = min(probe.memory_bytes for probe in self._gpu_probes.values() if not probe.error)
        return resources.compute_gpu_resources(self.nodes, parameter_count, trial_count, gpu_bytes, config)

    def compute_inference_resources(self, parameter_count: int) -> TrialResources:
        """Return the resources of a worker that embeds or predicts with a model of `parameter_count` parameters."""
        gpus = (self.resource_config.gpus_per_trial or 1) if self.uses_gpus else 0
        return resources.compute_inference_resources(self.nodes, parameter_count, gpus)

    def get_label_selector(self) -> dict[str, str]:
        """Return a Ray label selector that keeps GPU work off the nodes whose GPUs torch cannot use."""
        excluded_ids = self._get_gpu_errors() if self.uses_gpus else {}
        return {NODE_ID_LABEL: f"!in({','.join(excluded_ids)})"} if excluded_ids else {}

    def get_ray_options(self, reservation: TrialResources) -> dict[str, Any]:
        """Return the options of a Ray task or actor that reserves `reservation`."""
        options = {"num_cpus": reservation.cpus, "num_gpus": reservation.gpus, "memory": reservation.memory_bytes}
        return options | {"label_selector": self.get_label_selector()}

    def put_model(self, model: ModelFiles) -> ModelRef:
        """Return a reference that workers can materialize. Each revision is put in the object store once."""
        if model.revision not in self._model_refs:
            self._model_refs[model.revision] = put_model(model)
        return replace(self._model_refs[model.revision], model=model)

    def put_training_models(self, training: Training) -> dict[str, ModelRef]:
        """Return a reference to each model of `training`, by the name of its field."""
        return {name: self.put_model(model) for name in ("model", "embedder") if (model := getattr(training, name))}

    def _get_gpu_errors(self) -> dict[str, str]:
        return {node_id: probe.error for node_id, probe in self._gpu_probes.items() if probe.error}

    def _probe_gpus(self) -> None:
        self._gpu_probes = _probe_gpu_nodes()
        if not (errors := self._get_gpu_errors()):
            return
        causes = "; ".join(sorted(set(errors.values())))
        if len(errors) < len(self._gpu_probes):
            logger.warning(f"torch cannot use the GPUs of {len(errors)} of {len(self._gpu_probes)} nodes: {causes}")
        elif self.resource_config.gpus_per_trial:
            raise InputError(f"--gpus-per-trial requests a GPU, but torch cannot use any that Ray found: {causes}")
        else:
            logger.warning(f"Using the CPUs, since torch cannot use any GPU that Ray found: {causes}")

    def _update_nodes(self) -> None:
        """Set `nodes` and `uses_gpus`. If no probed GPU is usable, those of unstarted nodes count as unusable too."""
        if allows_gpus := self.resource_config.gpus_per_trial != 0:
            self._probe_gpus()
        live = {node["NodeID"]: NodeResources.from_dict(node["Resources"]) for node in ray.nodes() if node["Alive"]}
        unstarted, errors = _find_unstarted_nodes(self._autoscaler_nodes, list(live.values())), self._get_gpu_errors()
        all_unusable = bool(errors) and len(errors) == len(self._gpu_probes)
        self.nodes = [replace(node, gpus=0) if node_id in errors else node for node_id, node in live.items()]
        self.nodes += [replace(node, gpus=0) if all_unusable else node for node in unstarted]
        self.uses_gpus = allows_gpus and any(node.gpus for node in self.nodes)
        resources.validate_resources(self.nodes, self.resource_config)


@contextmanager
def connect_to_cluster(resource_config: ResourceConfig) -> Iterator[Cluster]:
    """Yield the cluster to run on, and on exit end the Ray session if this function opened it.

    In order of precedence, it is the Ray that the calling program initialized, the cluster at
    `resource_config.address` or RAY_ADDRESS, the cluster of the enclosing Ray job, or a new instance. That one uses
    the enclosing SLURM job's allocation, or else this machine.
    """
    uses_job_cluster = is_inside_ray_job() and not resource_config.address
    address = resource_config.get_cluster_address() or ("auto" if uses_job_cluster else None)
    is_new = not (ray.is_initialized() or address)
    session = nullcontext() if ray.is_initialized() else connect_to_ray(address) if address else _start_ray()
    try:
        with session:
            yield Cluster(resource_config, None if is_new else AutoscalerConfig.from_head())
    except ray.exceptions.OutOfMemoryError as error:  # Ray Data also runs tasks outside a dataset's execution.
        raise InputError(f"a Ray task failed: {describe_task_failure(error)}") from error


@contextmanager
def _start_ray() -> Iterator[None]:
    allocation = read_allocation()
    with fork_workers(), start_allocation_ray(allocation) if allocation else start_local_ray():
        yield


def _probe_gpu_nodes() -> dict[str, GpuProbe]:
    """Probe each live node on which Ray counts a GPU, and return the results by node ID.

    Ray counts any GPU, including Apple's and those with an old driver. A probe task reserves no GPU, so it sees all of
    a node's GPUs and does not wait for a busy one.
    """
    references = {
        node["NodeID"]: ray.remote(
            num_cpus=0,
            label_selector={NODE_ID_LABEL: node["NodeID"]},
            fallback_strategy=[{"label_selector": {}}],  # The node may be lost before the task starts.
            max_calls=1,  # Exiting frees the CUDA context. Ray never reuses a task's process for an actor.
        )(_probe_local_gpus).remote(gpu_count)
        for node in ray.nodes()
        if node["Alive"] and (gpu_count := int(node["Resources"].get("GPU", 0)))
    }
    return {node_id: _fetch_probe(reference) for node_id, reference in references.items()}


def _fetch_probe(reference: ray.ObjectRef) -> GpuProbe:
    try:
        return ray.get(reference)
    except ray.exceptions.WorkerCrashedError:
        return GpuProbe(error="the process that ran a test kernel crashed")


def _probe_local_gpus(gpu_count: int) -> GpuProbe:
    with optimize_imports():
        from kpray.engine.hardware import UnusableGpuError, probe_gpus

    try:
        return GpuProbe(memory_bytes=probe_gpus(gpu_count))
    except UnusableGpuError as error:
        return GpuProbe(error=str(error))


def _find_unstarted_nodes(configured: list[NodeResources], live: list[NodeResources]) -> list[NodeResources]:
    """Return `configured` without one node for each live node that has the same numbers of CPUs and GPUs."""
    unstarted = list(configured)
    for node in live:
        if match := next((other for other in unstarted if (other.cpus, other.gpus) == (node.cpus, node.gpus)), None):
            unstarted.remove(match)
    return unstarted


def _wait_for_first_worker(autoscaler: AutoscalerConfig, config: ResourceConfig) -> None:
    """Wait for a node that can run a trial, if the cluster may grow but does not say by which nodes.

    That is so under KubeRay, and on any cluster whose nodes have no CPUs.
    """
    nodes = [NodeResources.from_dict(node["Resources"]) for node in ray.nodes() if node["Alive"]]
    if autoscaler.lists_workers or (any(node.cpus for node in nodes) and not autoscaler.is_kuberay):
        return
    cpus, gpus = config.cpus_per_trial or 1, config.gpus_per_trial or 0
    if not any(node.cpus >= cpus and node.gpus >= gpus for node in nodes):
        logger.info(
            f"Waiting for a worker node with CPU={cpus}, GPU={gpus:g}; `ray status` shows the autoscaler's state"
        )
        ray.get(ray.remote(num_cpus=cpus, num_gpus=gpus)(lambda: None).remote())  # The autoscaler starts one for it.


def _wait_for_pending_nodes(autoscaler: AutoscalerConfig) -> None:
    """Wait for every on-premises node to join, since any of them may have the GPUs."""
    logged_count = 0
    while pending_count := autoscaler.count_pending_nodes(joined_count=len(ray.nodes())):
        if pending_count != logged_count:
            logger.info(f"Waiting for {pending_count} of the cluster's machines to join")
        logged_count = pending_count
        time.sleep(1)

"""The CPUs, GPUs and memory that each trial reserves. This module does not import Ray."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

from kpray.engine import memory
from kpray.errors import InputError

NODE_ID_LABEL = "ray.io/node-id"  # Ray gives every node this label, which selectors can name.
MAX_TRIALS_PER_GPU = 4
MAX_THREADS = 16
INFERENCE_BYTES_PER_PARAMETER = 8  # The fp32 weights, and a copy in the compute precision with its activations.


@dataclass(frozen=True)
class ResourceConfig:
    """The user's choices of where and how to compute. None of them is part of a trial's ID.

    Attributes:
        address: The Ray cluster to connect to, or `local` for a new instance. The default is RAY_ADDRESS, or `local`.
        cpus_per_trial: None derives it from the nodes, the model's size and the number of trials.
        gpus_per_trial: A fraction of one GPU. 0 uses the CPUs, and None uses GPUs if there are any.
        precision: `fp32`, `bf16` or `fp16`. None selects one for the hardware.
        trial_timeout: The seconds after which a trial fails. None sets no limit.
    """

    address: str | None = None
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None
    precision: str | None = None
    trial_timeout: float | None = None

    def __post_init__(self) -> None:
        if self.cpus_per_trial is not None and self.cpus_per_trial < 1:
            raise InputError(f"cpus_per_trial (--cpus-per-trial) must be at least 1, got {self.cpus_per_trial}")
        if self.gpus_per_trial is not None and not 0 <= self.gpus_per_trial <= 1:
            raise InputError(f"gpus_per_trial (--gpus-per-trial) must be in [0, 1], got {self.gpus_per_trial}")
        if self.precision not in (None, "fp32", "bf16", "fp16"):
            raise InputError(f"precision must be fp32, bf16 or fp16, got '{self.precision}'")
        timeout = self.trial_timeout
        if timeout is not None and (isinstance(timeout, bool) or not isinstance(timeout, Real) or not timeout > 0):
            raise InputError(f"trial_timeout (--trial-timeout) must be a number of seconds above 0, got {timeout!r}")

    def get_cluster_address(self) -> str | None:
        """Return the address of the running cluster that `address` or RAY_ADDRESS selects, if any."""
        address = self.address or os.environ.get("RAY_ADDRESS") or "local"
        return None if address == "local" else address


@dataclass(frozen=True)
class NodeResources:
    """The capacity of one node."""

    cpus: int
    gpus: int
    memory_bytes: float  # Infinite if it is unknown.

    @classmethod
    def from_dict(cls, resources: Mapping[str, float]) -> Self:
        """Convert a node's resources from Ray's format."""
        return cls(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), resources.get("memory", 0))


@dataclass(frozen=True)
class TrialResources:
    """What one trial or inference worker reserves."""

    cpus: int
    gpus: float
    concurrency: int  # The number of such reservations that fit on the nodes at the same time.
    memory_bytes: int = 0  # Host memory.


def group_by_resources[Item](requests: Iterable[tuple[TrialResources, Item]]) -> dict[TrialResources, list[Item]]:
    """Group the items that can share actors, in their order. The groups run one after another.

    Requests that differ only in memory share the largest reservation, which leaves their concurrency unchanged.
    """
    groups = defaultdict(list)
    for resources, item in requests:
        groups[replace(resources, memory_bytes=0)].append((resources.memory_bytes, item))
    return {
        replace(key, memory_bytes=max(size for size, _ in members)): [item for _, item in members]
        for key, members in groups.items()
    }


def validate_resources(nodes: Sequence[NodeResources], config: ResourceConfig) -> None:
    """Raise `InputError` if no node can satisfy `config`, since Ray would wait for such a node indefinitely."""
    gpu_nodes = [node for node in nodes if node.gpus]
    if config.gpus_per_trial and not gpu_nodes:
        raise InputError("--gpus-per-trial requests a GPU, but Ray finds none and cannot start a node that has one")
    hosts, label = (gpu_nodes, "node with a GPU") if gpu_nodes and config.gpus_per_trial != 0 else (nodes, "node")
    if (cpus := config.cpus_per_trial or 1) > (max_cpus := max(node.cpus for node in hosts)):
        raise InputError(f"a trial needs {cpus} CPUs (--cpus-per-trial), but the largest {label} has {max_cpus}")


def compute_gpu_resources(
    nodes: Sequence[NodeResources], parameter_count: int, trial_count: int, gpu_bytes: int, config: ResourceConfig
) -> TrialResources:
    """Return a GPU trial's resources, where `gpu_bytes` is the memory of the smallest GPU.

    Trials share a GPU if each has enough memory to run at full speed, so that one computes while another prepares data.
    """
    cpus, gpus, hosts = config.cpus_per_trial or 1, config.gpus_per_trial, [node for node in nodes if node.gpus]
    required_bytes = parameter_count * memory.OFFLOADABLE_BYTES_PER_PARAMETER + memory.RESERVED_BYTES
    if gpus is None:
        gpu_slots = gpu_bytes // memory.estimate_gpu_memory(parameter_count)
        host_slots = min(_count_slots(node, cpus, 0, required_bytes) // node.gpus for node in hosts)
        trials_per_gpu = math.ceil(trial_count / sum(node.gpus for node in hosts))
        gpus = math.floor(100 / max(1, min(gpu_slots, host_slots, trials_per_gpu, MAX_TRIALS_PER_GPU))) / 100
    return _build_reservation(hosts, cpus, gpus, required_bytes)


def compute_cpu_resources(
    nodes: Sequence[NodeResources], parameter_count: int, trial_count: int, config: ResourceConfig
) -> TrialResources:
    """Return a CPU trial's resources.

    One core per trial gives the highest throughput. A trial gets more only if cores would otherwise be idle on every
    node, because there are few trials or because memory limits the concurrency.
    """
    nodes = [node for node in nodes if node.cpus >= (config.cpus_per_trial or 1)]
    required_bytes = min(memory.estimate_cpu_memory(parameter_count), max(node.memory_bytes for node in nodes))
    hosts = [node for node in nodes if node.memory_bytes >= required_bytes]
    cpus_by_memory = min(math.ceil(node.cpus / _count_slots(node, 1, 0, required_bytes)) for node in hosts)
    cpus_by_trial_count = min(sum(node.cpus for node in hosts) // trial_count, MAX_THREADS)
    cpus = config.cpus_per_trial or min(max(cpus_by_memory, cpus_by_trial_count), *(node.cpus for node in hosts))
    return _build_reservation(hosts, cpus, 0, required_bytes)


def compute_inference_resources(nodes: Sequence[NodeResources], parameter_count: int, gpus: float) -> TrialResources:
    """Return the resources of a worker that embeds or predicts."""
    required_bytes = parameter_count * INFERENCE_BYTES_PER_PARAMETER + memory.RESERVED_BYTES // 2
    return _build_reservation(nodes, 1, gpus, required_bytes)


def _build_reservation(nodes: Sequence[NodeResources], cpus: int, gpus: float, required_bytes: float) -> TrialResources:
    """Cap `required_bytes`, which is only an estimate, at the memory of the largest node.

    No memory is reserved if a node type does not state its own, since the autoscaler would never start that type.
    """
    hosts = [node for node in nodes if node.cpus >= cpus and node.gpus >= gpus]
    max_bytes = max(node.memory_bytes for node in hosts)
    reserved_bytes = int(min(required_bytes, max_bytes)) if math.isfinite(max_bytes) else 0
    concurrency = sum(_count_slots(node, cpus, gpus, reserved_bytes) for node in hosts)
    return TrialResources(cpus, gpus, concurrency, reserved_bytes)


def _count_slots(node: NodeResources, cpus: int, gpus: float, required_bytes: float) -> int:
    """Return the number of such reservations that fit on `node`."""
    gpu_slots = node.gpus * int(1 / gpus) if gpus else math.inf
    memory_slots = node.memory_bytes / required_bytes if 0 < required_bytes < math.inf else math.inf
    return int(min(node.cpus // cpus, gpu_slots, memory_slots))

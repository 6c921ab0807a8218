"""The part of this machine that SLURM allocated to the current job. Ray and torch would detect the whole machine."""

import os
from dataclasses import dataclass

_NO_DEVICE_VALUES = ("", "-1", "NoDevFiles")  # Of CUDA_VISIBLE_DEVICES.


@dataclass(frozen=True)
class Allocation:
    """A SLURM job's resources on this node.

    Attributes:
        cpus: The number of CPUs.
        gpus: The number of GPUs.
        memory_bytes: The memory limit, or 0 if the job has all of the node's memory.
        node_count: The number of nodes that this process may use. It is 1 in a task that `srun` started, since the
            other nodes run that step's other tasks.
    """

    cpus: int
    gpus: int
    memory_bytes: int
    node_count: int


def read_allocation() -> Allocation | None:
    """Return the allocation that SLURM's variables describe, or None outside a compute node, as in `salloc`'s shell."""
    if not (node_cpus := _read_count("SLURM_CPUS_ON_NODE")):
        return None
    is_step = "SLURM_STEP_ID" in os.environ
    cpus = min((is_step and _read_count("SLURM_CPUS_PER_TASK")) or node_cpus, node_cpus)
    if (devices := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        gpus = _read_count("SLURM_GPUS_ON_NODE")
    else:
        gpus = 0 if devices in _NO_DEVICE_VALUES else len(devices.split(","))
    mebibytes = (
        _read_count("SLURM_MEM_PER_NODE") * cpus // node_cpus
        or _read_count("SLURM_MEM_PER_CPU") * cpus
        or _read_count("SLURM_MEM_PER_GPU") * gpus
    )
    node_count = 1 if is_step else _read_count("SLURM_JOB_NUM_NODES") or 1
    return Allocation(min(cpus, len(os.sched_getaffinity(0))), gpus, mebibytes << 20, node_count)


def _read_count(name: str) -> int:
    return int(os.environ.get(name) or 0)

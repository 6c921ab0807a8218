"""The device that a trial computes on, and the precision and kernels that it supports."""

import logging
import warnings
from dataclasses import dataclass
from typing import Self

import torch
from torch.backends import cuda

from kpray.allocation import read_allocation
from kpray.errors import InputError

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

logger = logging.getLogger(__name__)


class UnusableGpuError(Exception):
    """torch cannot compute on a GPU. The message gives the cause in one line."""


@dataclass(frozen=True)
class Hardware:
    """The compute resources of one trial. It is hashable, because model caches use it as a key.

    Attributes:
        device: "cpu" or "cuda".
        precision: "fp32", "bf16" or "fp16".
        gpu_memory_bytes: The GPU memory that the trial may use.
        micro_batch_divisor: The factor by which micro-batches are reduced after an out-of-memory error.
    """

    device: str = "cpu"
    precision: str = "fp32"
    gpu_memory_bytes: int = 0
    micro_batch_divisor: int = 1

    @classmethod
    def detect(
        cls,
        gpu_fraction: float = 0,
        precision: str | None = None,
        threads: int | None = None,
        require_gpu: bool = False,
    ) -> Self:
        """Return a GPU if `gpu_fraction` is positive and a test kernel runs on it, and otherwise the CPU.

        Args:
            gpu_fraction: The fraction of the GPU's memory that the trial may use.
            precision: The compute precision. By default, it is the device's fastest.
            threads: If given, the process's torch thread count is set to this, overriding OMP_NUM_THREADS.
                In a SLURM job, the default is the job's number of CPUs.
            require_gpu: Whether to raise InputError for an unusable GPU instead of using the CPU.
        """
        if not threads and (allocation := read_allocation()):  # A Ray worker passes `threads` and has a reservation.
            threads, gpu_fraction = allocation.cpus, gpu_fraction if allocation.gpus or require_gpu else 0
        if threads:
            torch.set_num_threads(threads)
        if gpu_fraction:
            try:
                memory = int(probe_gpus() * gpu_fraction)
                return cls("cuda", precision or select_gpu_precision(torch.cuda.get_device_properties().major), memory)
            except UnusableGpuError as error:
                if require_gpu:
                    raise InputError(f"a GPU was requested, but torch cannot use one: {error}") from None
                level = logging.WARNING if torch.cuda.device_count() else logging.DEBUG
                logger.log(level, f"Using the CPU, since torch cannot use a GPU: {error}")
        return cls("cpu", precision or select_cpu_precision())

    @property
    def dtype(self) -> torch.dtype:
        return PRECISIONS[self.precision]

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"

    def describe(self) -> dict[str, str | int]:
        """Return the hardware's entries in the `provenance` of a trial record."""
        name = torch.cuda.get_device_name() if self.on_gpu else torch.cpu.get_capabilities().get("cpu_name", "")
        return {
            "device": self.device,
            "processor": name,
            "precision": self.precision,
            "threads": torch.get_num_threads(),
            **({"micro_batches": f"1/{self.micro_batch_divisor}"} if self.micro_batch_divisor > 1 else {}),
        }


def probe_gpus(count: int | None = None) -> int:
    """Test the first `count` GPUs, by default the current one, and return the smallest one's memory in bytes.

    `torch.cuda.is_available()` is not sufficient: it is true for a GPU whose architecture the torch build lacks.

    Raises:
        UnusableGpuError: CUDA cannot be initialized, or a kernel fails.
    """
    with warnings.catch_warnings(action="ignore"):  # The warnings duplicate the error.
        try:
            torch.cuda.init()
            indices = range(count) if count else [torch.cuda.current_device()]
            properties = {index: torch.cuda.get_device_properties(index) for index in indices}
        except (AssertionError, RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            raise UnusableGpuError(_get_first_line(error)) from error
        for name, index in {gpu.name: index for index, gpu in properties.items()}.items():  # One GPU per model.
            try:
                torch.ones(2, device=torch.device("cuda", index)).add(1).cpu()
            except RuntimeError as error:
                message = f"torch {torch.__version__} cannot run on GPU {index}, {name}: {_get_first_line(error)}"
                raise UnusableGpuError(message) from error
    return min(gpu.total_memory for gpu in properties.values())


def _get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def select_gpu_precision(compute_capability: int) -> str:
    """Return the fastest precision for the major version of a GPU's compute capability."""
    return "bf16" if compute_capability >= 8 else "fp16" if compute_capability == 7 else "fp32"


def select_cpu_precision() -> str:
    """Return "bf16" if the CPU has bf16 instructions. Without them, bf16 is slower than fp32."""
    capabilities = torch.cpu.get_capabilities()
    return "bf16" if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else "fp32"


def can_run_flash_attention(head_dim: int, dtype: torch.dtype, dropout: float) -> bool:
    """Query torch, because Windows builds and some ROCm GPUs lack FlashAttention despite their compute capability."""
    if not cuda.is_flash_attention_available() or head_dim % 8:  # Only torch's public function pads other sizes.
        return False
    heads = torch.empty(1, 1, 8, head_dim, dtype=dtype, device="cuda", requires_grad=True)
    return cuda.can_use_flash_attention(cuda.SDPAParams(heads, heads, heads, None, dropout, False, False))

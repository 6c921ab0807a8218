"""Estimates of a training's memory, and the micro-batch size that fits. This module imports no torch."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware

TRAINING_BYTES_PER_PARAMETER = 18  # The master weight, its gradient, Adam's two moments and the working copy.
OFFLOADABLE_BYTES_PER_PARAMETER = 8  # The pretrained weight and the best checkpoint, which are rarely read.
TOTAL_BYTES_PER_PARAMETER = TRAINING_BYTES_PER_PARAMETER + OFFLOADABLE_BYTES_PER_PARAMETER
ACTIVATIONS_PER_UNIT = 20  # The values saved for the backward pass, per token, layer and hidden unit.
RESERVED_BYTES = 1_500_000_000  # The CUDA context, workspaces and fragmentation; on a CPU, the libraries.
MAX_CPU_BATCH_TOKENS = 1024  # Larger micro-batches are no faster on a CPU.
MAX_GPU_BATCH_TOKENS = 16_384


def estimate_gpu_memory(parameter_count: int) -> int:
    """Return the bytes of GPU memory with which a trial runs at full speed."""
    return 2 * parameter_count * TOTAL_BYTES_PER_PARAMETER + RESERVED_BYTES


def estimate_cpu_memory(parameter_count: int) -> int:
    """Return the bytes of main memory that a trial on a CPU needs."""
    return parameter_count * TOTAL_BYTES_PER_PARAMETER + RESERVED_BYTES


def select_offload_device(parameter_count: int, hardware: "Hardware") -> str:
    """Return the device for rarely read copies of the weights: the CPU, unless the GPU has ample memory."""
    return hardware.device if hardware.gpu_memory_bytes >= estimate_gpu_memory(parameter_count) else "cpu"


def compute_max_batch_tokens(parameter_count: int, hidden_size: int, layer_count: int, hardware: "Hardware") -> int:
    """Return the maximum number of tokens in a micro-batch, given the memory that the weights leave free."""
    if not hardware.on_gpu:
        return MAX_CPU_BATCH_TOKENS // hardware.micro_batch_divisor
    is_offloaded = select_offload_device(parameter_count, hardware) != hardware.device
    weight_bytes = parameter_count * (TRAINING_BYTES_PER_PARAMETER if is_offloaded else TOTAL_BYTES_PER_PARAMETER)
    free_bytes = hardware.gpu_memory_bytes - RESERVED_BYTES - weight_bytes
    token_count = int(0.8 * free_bytes / (ACTIVATIONS_PER_UNIT * hidden_size * layer_count * hardware.dtype.itemsize))
    return min(max(token_count // 256 * 256, 512), MAX_GPU_BATCH_TOKENS) // hardware.micro_batch_divisor

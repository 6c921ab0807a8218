"""Mixed precision: fp32 master weights in a few flat buffers, and the working copies that modules compute with.

Large CPU buffers are pooled across trainings, because on a virtual machine the page faults of a new gigabyte can take
seconds.
"""

import weakref
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from kpray.engine.batching import round_up

ALIGNMENT = 64  # In elements. Vectorized kernels need aligned weights.
MIN_POOLED_BYTES = 32 << 20  # The system allocator reuses smaller blocks by itself.
BLOCK_GROWTH_FACTOR = 1.1  # Trainings of one model differ slightly in their number of trained embedding rows.

_idle_blocks: list[torch.Tensor] = []


def allocate_buffer(size: int, dtype: torch.dtype, device: str | torch.device) -> torch.Tensor:
    """Return an uninitialized vector of `size` elements, in an idle block of about that size if there is one.

    If there is none, all idle blocks are freed. A block becomes idle when the last view of it is garbage-collected.
    """
    byte_count = size * dtype.itemsize
    if str(device) != "cpu" or byte_count < MIN_POOLED_BYTES:
        return torch.empty(size, dtype=dtype, device=device)
    max_bytes = byte_count * BLOCK_GROWTH_FACTOR**2
    if indices := [index for index, block in enumerate(_idle_blocks) if byte_count <= len(block) <= max_bytes]:
        block = _idle_blocks.pop(indices[0])
    else:
        _idle_blocks.clear()
        block = torch.empty(int(byte_count * BLOCK_GROWTH_FACTOR), dtype=torch.uint8)
    array = block.numpy()[:byte_count]
    weakref.finalize(array, _idle_blocks.append, block)
    return torch.from_numpy(array).view(dtype)


def allocate_zeros_like(buffer: torch.Tensor) -> torch.Tensor:
    return allocate_buffer(len(buffer), buffer.dtype, buffer.device).zero_()


def copy_buffer(buffer: torch.Tensor, dtype: torch.dtype, device: str) -> torch.Tensor:
    return allocate_buffer(len(buffer), dtype, device).copy_(buffer)


def _accumulate_gradient(weight: Any) -> None:
    """Move `weight.grad` into the fp32 `main_grad`."""
    weight.main_grad.add_(weight.grad)
    weight.grad = None


class FlatParameterGroup:
    """Weights of one precision in contiguous buffers, so that casting, clipping and AdamW each take one pass.

    Attributes:
        master: The weights in fp32.
        working: The weights in the compute precision. Each parameter's data is a view of it.
        gradient: The gradient in fp32. Each parameter's `main_grad` is a view of it.
    """

    def __init__(
        self, weights: list[Any], dtype: torch.dtype, device: str, has_weight_decay: bool, is_head: bool
    ) -> None:
        self.has_weight_decay, self.is_head = has_weight_decay, is_head
        sizes = [round_up(weight.numel(), ALIGNMENT) for weight in weights]

        def split_buffer(buffer: torch.Tensor) -> list[torch.Tensor]:
            pairs = zip(buffer.split(sizes), weights, strict=True)
            return [segment[: weight.numel()].view(weight.shape) for segment, weight in pairs]

        self.master = allocate_buffer(sum(sizes), torch.float32, device).zero_()
        for view, weight in zip(split_buffer(self.master), weights, strict=True):
            view.copy_(weight.data)
        self.working = self.master if dtype == torch.float32 else copy_buffer(self.master, dtype, device)
        self.gradient = allocate_zeros_like(self.master)
        self.weights, self.hooks = weights, []
        for weight, *views in zip(weights, split_buffer(self.working), split_buffer(self.gradient), strict=True):
            weight.data, weight.main_grad = views
            self.hooks.append(weight.register_post_accumulate_grad_hook(_accumulate_gradient))


class MasterWeights:
    """The trainable weights of several modules, whose gradients accumulate in fp32.

    Args:
        modules: The compute precision of each module. The modules are cast and moved in place.
        device: The device to move the modules to.
        head: The module whose learning rate is multiplied by `OptimizerConfig.head_factor`.
    """

    def __init__(self, modules: Mapping[nn.Module, torch.dtype], device: str, head: nn.Module | None = None) -> None:
        grouped_weights = defaultdict(list)
        for module, dtype in modules.items():
            for weight in module.parameters():
                if weight.requires_grad:  # Only matrices have weight decay.
                    grouped_weights[dtype, weight.ndim > 1, module is head].append(weight)
                else:
                    weight.data = weight.data.to(device, dtype)
        self.groups = [
            FlatParameterGroup(weights, dtype, device, *flags) for (dtype, *flags), weights in grouped_weights.items()
        ]
        for module in modules:
            module.to(device)  # This moves the modules' registered buffers.

    @property
    def needs_loss_scaling(self) -> bool:
        return any(group.working.dtype == torch.float16 for group in self.groups)

    def zero_gradients(self) -> None:
        for group in self.groups:
            group.gradient.zero_()

    def compute_gradient_norm(self) -> torch.Tensor:
        return torch.stack([group.gradient.dot(group.gradient) for group in self.groups]).sum().sqrt()

    def create_snapshot(self, device: str) -> list[torch.Tensor]:
        """Return a copy of the master weights on `device`, for `restore_snapshot`."""
        return [copy_buffer(group.master, torch.float32, device) for group in self.groups]

    def restore_snapshot(self, snapshot: list[torch.Tensor]) -> None:
        for group, saved_weights in zip(self.groups, snapshot, strict=True):
            group.working.copy_(group.master.copy_(saved_weights))

    def release(self) -> None:
        """Free the master weights and gradients. The working copies remain, for inference."""
        for group in self.groups:
            for weight, hook in zip(group.weights, group.hooks, strict=True):
                del weight.main_grad
                hook.remove()
        self.groups = []

"""Faster replacements for torch's dropout, linear and embedding layers."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import nn

NOISE_PERIOD = 2_097_143  # A prime, so that no tensor's row length divides it.


@lru_cache(maxsize=16)
def _create_noise(rate: float, dtype: torch.dtype, period_count: int) -> torch.Tensor:
    keep_mask = torch.from_numpy(np.random.default_rng(0).random(NOISE_PERIOD, dtype=np.float32) >= rate)
    return (keep_mask / (1 - rate)).to(dtype).repeat(period_count)


def apply_dropout(values: torch.Tensor, rate: float) -> torch.Tensor:
    """Apply dropout on a CPU, where sampling new masks would take a third of a training step.

    The mask is a slice, at a random offset, of one long sequence of independent samples, so it allocates no memory.
    """
    if not rate:
        return values
    size = values.numel()
    offset = int(torch.randint(NOISE_PERIOD, ()))
    noise = _create_noise(rate, values.dtype, 1 + 2 ** (size // NOISE_PERIOD).bit_length())
    return values * noise[offset : offset + size].view(values.shape)


class SlicedDropout(nn.Dropout):
    """`nn.Dropout` implemented by `apply_dropout`."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return apply_dropout(values, self.p if self.training else 0)


class _FusedLinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(inputs, weight)
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        rows, input_gradient = gradient.flatten(0, -2), gradient @ weight if ctx.needs_input_grad[0] else None
        if not ctx.needs_input_grad[1]:
            return input_gradient, None, None
        return input_gradient, rows.T @ inputs.flatten(0, -2), rows.sum(0)


class FusedLinear(nn.Linear):
    """A linear layer for bf16 on a CPU, where torch's own copies the bias into the output and reads it back."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return _FusedLinearFunction.apply(inputs, self.weight, self.bias)


class PartlyTrainedEmbedding(nn.Embedding):
    """An embedding table whose `weight` holds only the rows of `trained_ids`. The other rows are constant.

    Without weight decay, Adam never changes a row whose gradient is always zero, so the result is the same.
    """

    pretrained_table: torch.Tensor
    row_indices: torch.Tensor  # For each token ID, its row in `weight`, or -1.

    def __init__(self, original: nn.Embedding, trained_ids: np.ndarray) -> None:
        table = original.weight.detach()
        ids = torch.from_numpy(np.unique(trained_ids[trained_ids != original.padding_idx])).to(table.device)
        super().__init__(len(ids), table.shape[1], _weight=table[ids])
        row_indices = torch.full((len(table),), -1, device=table.device)
        row_indices[ids] = torch.arange(len(ids), device=table.device)
        self.register_buffer("pretrained_table", table, persistent=False)
        self.register_buffer("row_indices", row_indices, persistent=False)

    def build_full_table(self) -> torch.Tensor:
        """Return the current embedding of every token ID."""
        return self(torch.arange(len(self.row_indices), device=self.row_indices.device)).detach()

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        row_indices = self.row_indices[ids]
        trained = super().forward(row_indices.clamp(min=0))
        pretrained = nn.functional.embedding(ids, self.pretrained_table).to(trained.dtype)
        return torch.where(row_indices.unsqueeze(-1) >= 0, trained, pretrained)

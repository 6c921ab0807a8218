"""Attention over packed batches. Importing this module registers it with transformers as "packed"."""

from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface

from kpray.engine.batching import Batch, round_up
from kpray.engine.layers import apply_dropout

SIMD_WIDTH = 16  # Softmax is twice as fast on rows whose length is a multiple of this.
MAX_BLOCK_SCORES = 1 << 18  # This many attention scores fit in a CPU core's cache.


class AttentionLayout:
    """The mapping between the rows of a (token, head) matrix and blocks of equally long, padded sequences.

    Attributes:
        gather_indices: For each padded row, the packed row that it copies.
        scatter_indices: For each packed row, its padded row.
        padding_indices: The padded rows that are padding.
        block_shapes: For each block, the number of (sequence, head) matrices and their padded length.
        biases: For each block, the additive mask that hides padding keys.
    """

    def __init__(self, lengths: list[int], head_count: int, dtype: torch.dtype) -> None:
        lengths = [length for length in lengths if length]
        rows, padding_masks = [], []
        for start, length in zip(np.cumsum([0, *lengths]), lengths, strict=False):
            positions = np.arange(round_up(length, SIMD_WIDTH))
            token_indices = start + np.minimum(positions, length - 1)
            rows.append((token_indices * head_count + np.arange(head_count)[:, None]).ravel())
            padding_masks.append(np.tile(positions >= length, head_count))
        self.gather_indices = torch.from_numpy(np.concatenate(rows))
        is_padding = torch.from_numpy(np.concatenate(padding_masks))
        self.padding_indices = is_padding.nonzero()[:, 0]
        unpadded = (~is_padding).nonzero()[:, 0]
        self.scatter_indices = torch.empty_like(unpadded).index_copy_(0, self.gather_indices[unpadded], unpadded)

        self.block_shapes: list[tuple[int, int]] = []
        for length, sequences in groupby(round_up(length, SIMD_WIDTH) for length in lengths):
            count, max_count = head_count * len(list(sequences)), max(1, MAX_BLOCK_SCORES // length**2)
            self.block_shapes += [(min(max_count, count - start), length) for start in range(0, count, max_count)]
        self._block_sizes = [count * length for count, length in self.block_shapes]
        bias = torch.zeros(len(is_padding), dtype=dtype).masked_fill_(is_padding, -torch.inf)
        self.biases = [block.mT for block in self.split_blocks(bias[:, None])]

    def split_blocks(self, padded_rows: torch.Tensor) -> list[torch.Tensor]:
        blocks = padded_rows.split(self._block_sizes)
        return [block.view(*shape, -1) for block, shape in zip(blocks, self.block_shapes, strict=True)]


class _SelectRows(torch.autograd.Function):
    """`index_select` whose backward pass selects `inverse` indices, which is far cheaper than a scatter-add."""

    @staticmethod
    def forward(ctx: Any, rows: torch.Tensor, indices: torch.Tensor, inverse: torch.Tensor, unused: Any) -> Any:
        ctx.inverse, ctx.unused = inverse, unused
        return rows.index_select(0, indices)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        gradient = gradient.contiguous().index_select(0, ctx.inverse)
        if ctx.unused is not None:
            gradient.index_fill_(0, ctx.unused, 0)
        return gradient, None, None, None


@lru_cache(maxsize=1)
def _create_window_bias(length: int, window: int, dtype: torch.dtype) -> torch.Tensor:
    """Return the additive mask of the keys that are at least `window` positions from a query.

    It is finite, because a padding query may have no real key in its window, and its softmax would be NaN.
    """
    positions = torch.arange(length)
    return ((positions - positions[:, None]).abs() >= window).to(dtype) * (torch.finfo(dtype).min / 2)


def _attend_blockwise(
    inputs: list[torch.Tensor], batch: Batch, scale: float, dropout: float, window: int | None
) -> torch.Tensor:
    _, head_count, head_dim = inputs[0].shape
    layout = batch.attention_layout or AttentionLayout(batch.lengths, head_count, inputs[0].dtype)
    batch.attention_layout, gather, scatter = layout, layout.gather_indices, layout.scatter_indices
    padded_inputs = [_SelectRows.apply(tensor.reshape(-1, head_dim), gather, scatter, None) for tensor in inputs]
    outputs = []
    for query, key, value, bias in zip(*map(layout.split_blocks, padded_inputs), layout.biases, strict=True):
        scores = torch.baddbmm(bias, query, key.mT, alpha=scale)
        if window and (length := query.shape[1]) > window:
            scores += _create_window_bias(round_up(batch.max_length, 512), window, scores.dtype)[:length, :length]
        outputs.append(torch.bmm(apply_dropout(scores.softmax(-1), dropout), value).view(-1, head_dim))
    return _SelectRows.apply(torch.cat(outputs), scatter, gather, layout.padding_indices).view(-1, head_count, head_dim)


def _attend_with_flash(inputs: list[torch.Tensor], batch: Batch, scale: float, dropout: float) -> torch.Tensor:
    # torch.nn.attention.varlen wraps this operator, but has no dropout parameter.
    cu_seqlens, max_length = batch.tensors["cu_seqlens"], batch.max_length
    operator = torch.ops.aten._flash_attention_forward
    return operator(*inputs, cu_seqlens, cu_seqlens, max_length, max_length, dropout, False, False, scale=scale)[0]


def compute_packed_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    batch: Batch,
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Attend within each sequence of `batch`. The signature is that of transformers' `AttentionInterface`."""
    inputs = [tensor.squeeze(0).transpose(0, 1) for tensor in (query, key, value)]  # (token, head, head_dim)
    if query.is_cuda:
        return _attend_with_flash(inputs, batch, scaling, dropout).unsqueeze(0), None
    return _attend_blockwise(inputs, batch, scaling, dropout, sliding_window).unsqueeze(0), None


AttentionInterface.register("packed", compute_packed_attention)

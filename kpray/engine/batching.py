"""Packed batches, in which sequences are concatenated without padding, and their division into micro-batches."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch

from kpray.engine.hardware import Hardware


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def make_micro_batches(sequences: Sequence[Sized], max_tokens: int, padded: bool) -> list[list[int]]:
    """Return groups of indices into `sequences`, in order of decreasing length.

    Args:
        sequences: The sequences, of which only the lengths are read.
        max_tokens: The maximum size of a group. A longer sequence forms a group of its own.
        padded: Whether each sequence counts with the length of its group's longest one.
    """
    lengths = [len(sequence) for sequence in sequences]
    groups: list[list[int]] = []
    token_count = max_tokens
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        size = lengths[groups[-1][0]] if padded and groups else lengths[index]
        if token_count + size > max_tokens:
            groups.append([])
            token_count, size = 0, lengths[index]
        groups[-1].append(index)
        token_count += size
    return groups


@dataclass(eq=False)
class Batch:
    """Concatenated sequences. A final padding sequence rounds the size up, so that kernels and graphs are reused.

    Attributes:
        lengths: The length of each sequence. The last is that of the padding sequence, and may be 0.
        tensors: `cu_seqlens` holds the sequences' cumulative lengths. All other tensors have one entry per token.
        max_length: An upper bound of `lengths`.
        attention_layout: The `AttentionLayout`, which the first layer computes on a CPU and the other layers reuse.
    """

    lengths: list[int]
    tensors: dict[str, torch.Tensor]
    max_length: int
    attention_layout: Any = field(default=None, repr=False)

    @classmethod
    def from_sequences(cls, ids: Sequence[np.ndarray], hardware: Hardware, **per_token: Sequence[np.ndarray]) -> Self:
        """Pack the token `ids` of each sequence, their positions and the `per_token` arrays on `hardware`."""
        multiple = 256 if hardware.on_gpu else 16
        lengths = [len(sequence) for sequence in ids]
        padding = -sum(lengths) % multiple
        columns = {"ids": ids, "positions": [np.arange(length) for length in lengths], **per_token}
        arrays = {name: np.concatenate([*rows, np.zeros(padding, rows[0].dtype)]) for name, rows in columns.items()}
        lengths.append(padding)
        arrays["cu_seqlens"] = np.cumsum([0, *lengths, *[0] * (-len(lengths) % 8)], dtype=np.int32)
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        if hardware.on_gpu:
            tensors = {name: tensor.pin_memory().cuda(non_blocking=True) for name, tensor in tensors.items()}
        return cls(lengths, tensors, round_up(max(lengths), multiple))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The sizes on which a CUDA graph depends. The first is the token count."""
        return len(self.tensors["ids"]), len(self.tensors["cu_seqlens"]), self.max_length

"""The pool of large CPU buffers."""

import torch

from kpray.engine import master_weights
from kpray.engine.master_weights import MIN_POOLED_BYTES, allocate_buffer, allocate_zeros_like

SIZE = MIN_POOLED_BYTES // 4


def test_block_is_reused_only_after_its_last_view_is_deleted():
    first = allocate_buffer(SIZE, torch.float32, "cpu").fill_(7)
    address, view = first.data_ptr(), first[:5]
    del first
    second = allocate_buffer(SIZE, torch.float32, "cpu").fill_(1)
    assert view.tolist() == [7] * 5
    del view
    third = allocate_zeros_like(second)
    assert third.data_ptr() == address
    assert not third.any()


def test_idle_blocks_of_another_size_are_freed():
    allocate_buffer(SIZE, torch.float32, "cpu")
    larger = allocate_buffer(2 * SIZE, torch.float32, "cpu")
    assert (len(larger), master_weights._idle_blocks) == (2 * SIZE, [])

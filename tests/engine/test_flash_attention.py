"""Packed batches on a GPU need FlashAttention, which some builds of torch and some GPUs lack."""

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from kpray.engine.encoder import can_pack
from kpray.engine.hardware import Hardware
from kpray.engine.tagger import Tagger
from tests.engine.conftest import NEEDS_GPU, create_examples, create_pretrained

GPU = Hardware("cuda", "bf16", 8 << 30)


def test_torch_build_without_flash_attention_runs_padded(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 6))
    monkeypatch.setattr(torch.backends.cuda, "is_flash_attention_available", lambda: False)
    assert not can_pack(create_pretrained().model, GPU)


@pytest.mark.gpu
@NEEDS_GPU
def test_torch_decides_whether_a_gpu_can_run_flash_attention():
    pretrained, (windows, _) = create_pretrained(), create_examples([9, 30])
    with sdpa_kernel(SDPBackend.MATH):
        padded = Tagger(pretrained, 3, 0, GPU)
    packed = Tagger(pretrained, 3, 0, GPU)
    assert (padded.encoder.is_packed, packed.encoder.is_packed) == (False, True)
    np.testing.assert_allclose(padded.compute_logits([windows])[0], packed.compute_logits([windows])[0], atol=0.02)

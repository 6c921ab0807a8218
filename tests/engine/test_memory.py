"""The precision, the micro-batch size and the peak memory on GPUs."""

import numpy as np
import pytest
import torch
from transformers import AutoModel

from benchmarks.shapes import SHAPES
from kpray.engine.callbacks import BestCheckpoint
from kpray.engine.hardware import Hardware, select_gpu_precision
from kpray.engine.memory import RESERVED_BYTES, compute_max_batch_tokens
from kpray.engine.optimizer import OptimizerConfig
from kpray.engine.pretrained import Pretrained
from kpray.engine.tagger import Tagger
from tests.engine.conftest import NEEDS_GPU, compute_logits, create_examples, create_pretrained, train_tagger

GPU_MEMORY_BYTES = 11 * 10**9
USABLE_BYTES = GPU_MEMORY_BYTES - 500 * 10**6  # The CUDA context takes the remainder.


def test_precision_depends_on_the_compute_capability():
    assert [select_gpu_precision(major) for major in (6, 7, 8, 9)] == ["fp32", "fp16", "bf16", "bf16"]


def test_micro_batch_size_grows_with_gpu_memory():
    token_counts = [
        compute_max_batch_tokens(355 * 10**6, 1024, 24, Hardware("cuda", "fp32", size))
        for size in (RESERVED_BYTES, GPU_MEMORY_BYTES, 8 * GPU_MEMORY_BYTES)
    ]
    assert 512 == token_counts[0] < token_counts[1] < token_counts[2]


@pytest.mark.gpu
@NEEDS_GPU
@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_roberta_large_trains_32_documents_of_512_tokens_within_11_gb(precision):
    with torch.device("cuda"):
        model = AutoModel.from_config(SHAPES["roberta-large"])
    pretrained = Pretrained(model.cpu(), None)
    windows, examples = create_examples([512] * 32, vocab_size=50_000)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.set_per_process_memory_fraction(USABLE_BYTES / torch.cuda.get_device_properties().total_memory)
    try:
        tagger = Tagger(pretrained, 3, 0, Hardware("cuda", precision, GPU_MEMORY_BYTES))
        checkpoint = BestCheckpoint(lambda: -np.mean(compute_logits(tagger, windows)), 2, tagger.offload_device, 3)
        losses = train_tagger(tagger, [examples] * 3, OptimizerConfig(1e-5), checkpoint)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    peak_bytes = torch.cuda.max_memory_reserved()
    print(f"{precision}: {peak_bytes / 1e9:.1f} GB with micro-batches of {tagger.max_tokens_per_batch}")
    assert len(losses) == 3
    assert peak_bytes < USABLE_BYTES


@pytest.mark.gpu
@NEEDS_GPU
def test_memory_does_not_grow_across_trainings():
    pretrained, (_, examples) = create_pretrained(), create_examples([100] * 20)

    def measure_reserved_bytes():
        tagger = Tagger(pretrained, 3, 0, Hardware("cuda", "bf16", GPU_MEMORY_BYTES))
        train_tagger(tagger, [examples] * 3, OptimizerConfig(1e-5))
        return torch.cuda.memory_reserved()

    reserved_bytes = [measure_reserved_bytes() for _ in range(8)]
    assert max(reserved_bytes[4:]) <= max(reserved_bytes[:4])

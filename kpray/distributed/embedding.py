"""Embedding a pool's texts with Ray Data."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import batched, chain
from typing import Any

import numpy as np
import pyarrow
import ray.data

from kpray.distributed.cluster import Cluster
from kpray.distributed.datasets import execute_dataset
from kpray.distributed.failures import MAX_TASK_RETRIES
from kpray.distributed.object_store import ModelRef
from kpray.distributed.ray_compat import allow_retry_options
from kpray.models import ModelFiles
from kpray.process import optimize_imports

# A chunk's texts are always embedded together, so the vectors do not depend on the numbers of blocks and workers.
CHUNK_SIZE = 128
MAX_CPU_BLOCK_CHUNKS, MAX_GPU_BLOCK_CHUNKS = 64, 1024


def embed_pool(
    texts: Sequence[str], embedder: ModelFiles, cluster: Cluster, block_count: int | None = None
) -> np.ndarray:
    """Return a memory-mapped float32 array with one row per text.

    Texts of similar length form a chunk, and the chunks are distributed round-robin over `block_count` Ray Data
    blocks. By default, `block_count` is a multiple of the number of workers.
    """
    chunks = list(batched(np.argsort([-len(text) for text in texts], kind="stable").tolist(), CHUNK_SIZE))
    resources = cluster.compute_inference_resources(embedder.parameter_count)
    max_block_chunks = MAX_GPU_BLOCK_CHUNKS if resources.gpus else MAX_CPU_BLOCK_CHUNKS
    block_count = min(len(chunks), block_count or resources.concurrency * math.ceil(len(chunks) / max_block_chunks))
    blocks: list[Any] = [ray.put(_build_block(texts, chunks[index::block_count])) for index in range(block_count)]
    model_ref, precision = cluster.put_model(embedder), cluster.resource_config.precision
    with allow_retry_options():
        dataset = ray.data.from_arrow_refs(blocks).map_batches(
            partial(_embed_block, embedder=model_ref, gpus=resources.gpus, precision=precision),
            batch_size=1,
            batch_format="pyarrow",
            max_calls=1 if resources.gpus else 0,  # A GPU worker exits after each block, which frees its GPU memory.
            max_retries=MAX_TASK_RETRIES,
            **cluster.get_ray_options(resources),
        )
    with closing(execute_dataset(dataset, f"embedder '{embedder.name}'")) as embedded_blocks:
        return _write_memmap(embedded_blocks, len(texts))


def _build_block(texts: Sequence[str], chunks: Sequence[Sequence[int]]) -> pyarrow.Table:
    """Return a table of one row, so that a batch of size 1 is the complete block. `chunks` holds indices of `texts`."""
    chunk_texts = [[texts[index] for index in chunk] for chunk in chunks]
    return pyarrow.table({"indices": [list(chain(*chunks))], "chunks": [chunk_texts]})


def _write_memmap(blocks: Iterable[dict[str, np.ndarray]], row_count: int) -> np.ndarray:
    """Write the vectors to a temporary file and map it, so that the driver holds only one block in memory."""
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            for index, vector in zip(block["index"].tolist(), block["vector"], strict=True):
                file.seek(index * vector.nbytes)
                file.write(vector.tobytes())
        file.flush()
        return np.memmap(file, np.float32, "r").reshape(row_count, -1)


def _embed_block(block: pyarrow.Table, embedder: ModelRef, gpus: float, precision: str | None) -> dict[str, np.ndarray]:
    with optimize_imports():
        from kpray.engine.hardware import Hardware
        from kpray.engine.sentence_embedder import SentenceEmbedder

    hardware = Hardware.detect(gpus, precision, threads=1, require_gpu=True)
    model = embedder.materialize()
    embed_texts = SentenceEmbedder(str(model.get_embedder_directory()), hardware, model.prefix)
    vectors = [embed_texts(texts) for texts in block["chunks"][0].as_py()]
    return {"index": np.array(block["indices"][0].as_py()), "vector": np.concatenate(vectors)}

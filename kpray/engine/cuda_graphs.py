"""CUDA graphs. A few-shot step has about a thousand small kernels, which take longer to launch than to run."""

from collections.abc import Callable
from functools import cache

import torch

from kpray.engine.batching import Batch


@cache
def _get_capture_stream() -> torch.cuda.Stream:
    """Return the process's one capture stream. Each additional stream would keep its own cuBLAS workspace."""
    return torch.cuda.Stream()


class CudaGraphCache:
    """The captured graphs of one function, by batch shape."""

    def __init__(self) -> None:
        torch.cuda.empty_cache()  # Nothing can reuse the pools of earlier graphs, and a capture cannot free them.
        self._memory_pool = torch.cuda.graph_pool_handle()  # It is shared, as no graph reads another's memory.
        self._seen_shapes: set[tuple[int, ...]] = set()
        self._graphs: dict[tuple[int, ...], tuple[torch.cuda.CUDAGraph, Batch, torch.Tensor]] = {}

    def run(self, function: Callable[[Batch], torch.Tensor], batch: Batch) -> torch.Tensor:
        """Return `function(batch)`. A shape runs eagerly once, is captured when it recurs, and is then replayed."""
        if batch.shape not in self._seen_shapes:
            self._seen_shapes.add(batch.shape)
            return function(batch)
        if batch.shape not in self._graphs:
            self._capture_graph(function, batch)
        graph, inputs, output = self._graphs[batch.shape]
        for name, tensor in batch.tensors.items():
            inputs.tensors[name].copy_(tensor)
        graph.replay()
        return output.clone()

    def _capture_graph(self, function: Callable[[Batch], torch.Tensor], batch: Batch) -> None:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(_get_capture_stream()):
            graph.capture_begin(self._memory_pool)
            try:
                output = function(batch)
            finally:
                graph.capture_end()
        self._graphs[batch.shape] = graph, batch, output

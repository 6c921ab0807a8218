"""GPU utilization and memory, sampled with nvidia-smi while a command runs."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

QUERY = ["nvidia-smi", "--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits", "--loop-ms=100"]


@contextmanager
def monitor_gpus() -> Iterator[dict[str, float]]:
    """Yield a dict that receives the mean utilization and the peak memory on exit. Without a GPU it stays empty."""
    statistics: dict[str, float] = {}
    if not torch.cuda.is_available():
        yield statistics
        return
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(QUERY, stdout=log) as sampler:
            try:
                yield statistics
            finally:
                sampler.terminate()
        log.seek(0)
        utilization, mebibytes = np.loadtxt(log.readlines()[:-1], delimiter=",", ndmin=2).T
    statistics["gpu_utilization_percent"] = round(utilization.mean())
    statistics["peak_gpu_gb"] = round(mebibytes.max() * 2**20 / 1e9, 1)

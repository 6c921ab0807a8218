"""The documents, objective and ranges that every stage of `benchmarks.search` shares."""

import json
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

from kpray.commands.plan import Plan

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MODEL_SEEDS = [1, 2]
BLOCK = {
    "target": "inspec",
    "method": "finetune",
    "model": MODEL,
    "k": 20,
    "sampler": "random",
    "dev_size": 200,
    "test_size": 50,
    "threshold": "argmax",
    "model_seed": MODEL_SEEDS,
}
LEARNING_RATE_RANGE, EPOCH_RANGE, BATCH_SIZES = [1e-5, 1e-3], [3, 12], [2, 4, 8]
SPACE = {
    "learning_rate": {"log_uniform": LEARNING_RATE_RANGE},
    "epochs": {"int": EPOCH_RANGE},
    "batch_size": {"choice": BATCH_SIZES},
}
GRID = {
    "learning_rate": [float(f"{rate:.3g}") for rate in np.geomspace(*LEARNING_RATE_RANGE, 4)],
    "epochs": np.linspace(*EPOCH_RANGE, 3).astype(int).tolist(),
    "batch_size": BATCH_SIZES,
}


@dataclass
class SearchLog:
    """A row for each configuration of a search, with the time since this process started.

    Attributes:
        target: The mean dev F1 at which the search ends.
        cap: The CPU seconds, of this process and its descendants, after which it ends anyway.
    """

    target: float
    cap: float
    rows: list[dict] = field(default_factory=list)

    def add_configuration(self, settings: dict, score: float | None) -> bool:
        """Record a configuration, whose `score` is None if it was pruned, and return whether the search should end."""
        process, cpu_seconds = psutil.Process(), 0.0
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                cpu_seconds += sum(member.cpu_times()[:4])  # user and system time, also of children that have exited
        times = {"cpu_seconds": cpu_seconds, "wall_seconds": time.time() - process.create_time()}
        self.rows.append({"settings": dict(settings), "score": score, **times})
        print(json.dumps(self.rows[-1]), file=sys.stderr, flush=True)
        return (score or 0) >= self.target or cpu_seconds >= self.cap


def write_sweep(path: Path, values: dict) -> Path:
    """Write a sweep file whose only block is `BLOCK` with `values`, and return its path."""
    path.write_text(json.dumps({"grid": [BLOCK | values]}))
    return path


def build_jobs(directory: Path, values: dict) -> list:
    """Return the job of each seed of the configuration `values`."""
    plan = Plan(write_sweep(directory / "configuration.yaml", values), directory, download=True)
    return plan.build_jobs(plan.trials, {}).jobs

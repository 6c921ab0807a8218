"""The inputs of a `Trainer` and the report of its run. Importing this module does not import torch."""

from collections.abc import Callable, Sequence, Sized
from itertools import batched, count, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from kpray.engine.callbacks import BestCheckpoint
from kpray.methods.base import Training

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.engine.pretrained import Pretrained

MAX_CURVE_POINTS = 50


def load_encoder(training: Training, hardware: "Hardware") -> "Pretrained":
    """Return the pretrained encoder of `training.model`."""
    from kpray.engine.pretrained import load_pretrained

    assert training.model
    return load_pretrained(str(training.model.folder()), hardware)


def make_batches[T](items: Sequence[T], batch_size: int, step_count: int, rng: np.random.Generator) -> list[list[T]]:
    """Return `step_count` batches from as many shuffled epochs as necessary, or none if `items` is empty."""
    epochs = (rng.permutation(len(items)).tolist() for _ in count())
    batches = (indices for epoch in epochs for indices in batched(epoch, batch_size))
    return [[items[index] for index in indices] for indices in islice(batches, step_count if items else 0)]


def create_checkpoint_callbacks(
    compute_score: Callable[[], float], dev: Sized, interval: int, step_count: int, device: str
) -> list[BestCheckpoint]:
    """Return a callback that restores the weights with the best dev score, rounded to 4 decimals.

    The list is empty if `dev` is empty, or if `interval` allows only one evaluation in `step_count` steps.
    """
    is_selecting = len(dev) > 0 and interval < step_count
    return [BestCheckpoint(lambda: round(compute_score(), 4), interval, device)] if is_selecting else []


def build_training_report(losses: Sequence[float], checkpoints: Sequence[BestCheckpoint] = ()) -> dict[str, Any]:
    """Return the `fit` entry of a trial record. A long loss curve is downsampled to the means of equal segments."""
    segments = np.array_split(losses, min(len(losses), MAX_CURVE_POINTS)) if losses else []
    curve = [round(float(segment.mean()), 4) for segment in segments]
    return {"steps": len(losses), "losses": [curve], "dev_checks": checkpoints[0].scores if checkpoints else []}

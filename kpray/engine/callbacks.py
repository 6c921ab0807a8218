"""Observers of a training. This module imports no torch, so that the driver can define callbacks."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from kpray.engine.trainer import Trainer


class TrainerCallback:
    """The base class of callbacks, whose hooks do nothing.

    A hook may call `trainer.report_dev_score(score)` and `trainer.stop()`. Hooks run outside the trainer's random
    stream, so their random draws do not change the training.
    """

    def on_step_end(self, trainer: "Trainer") -> None:
        """Handle a weight update. Its loss is `trainer.losses[-1]`; reading that value synchronizes the GPU."""

    def on_dev_score(self, trainer: "Trainer", score: float) -> None:
        """Handle a dev `score` that a callback has reported for the current weights. Higher is better."""

    def on_train_end(self, trainer: "Trainer") -> None:
        """Handle the end of a training that was completed or stopped."""


class TrainingProgress(NamedTuple):
    """The latest step of a training loop. A method with several stages counts each stage's steps from 1."""

    step: int
    step_count: int
    loss: float


class ProgressReporter(TrainerCallback):
    """Calls `report` with the latest step, at most once per `interval_seconds`, since that synchronizes the GPU."""

    def __init__(self, report: Callable[[TrainingProgress], None], interval_seconds: float = 1) -> None:
        self._report, self._interval_seconds, self._next_time = report, interval_seconds, -math.inf

    def on_step_end(self, trainer: "Trainer") -> None:
        if (now := time.monotonic()) >= self._next_time:
            self._next_time = now + self._interval_seconds
            self._report(TrainingProgress(trainer.completed_steps, trainer.step_count, float(trainer.losses[-1])))


@dataclass
class StopAtFraction(TrainerCallback):
    """Stops after `fraction` of the steps, rounded up. The learning-rate schedule is that of the whole training."""

    fraction: float

    def on_step_end(self, trainer: "Trainer") -> None:
        if trainer.completed_steps >= self.fraction * trainer.step_count:
            trainer.stop()


class StopOnRisingLoss(TrainerCallback):
    """Stops after the first step whose training loss exceeds that of the previous step."""

    def on_step_end(self, trainer: "Trainer") -> None:
        if trainer.completed_steps > 1 and trainer.losses[-1] > trainer.losses[-2]:
            trainer.stop()


@dataclass
class BestCheckpoint(TrainerCallback):
    """Reports a dev score periodically and after the last step, and finally restores the best-scoring weights.

    Attributes:
        compute_score: Returns the dev score of the current weights. Higher is better.
        interval: The number of steps between evaluations.
        device: The device that stores the best weights.
        patience: Stop early after this many evaluations without improvement. By default, never stop early.
        scores: The score of each evaluation so far.
    """

    compute_score: Callable[[], float]
    interval: int
    device: str = "cpu"
    patience: float = math.inf
    scores: list[float] = field(default_factory=list)
    _best_score: float = -math.inf
    _best_index: int = -1
    _best_weights: Any = None

    def on_step_end(self, trainer: "Trainer") -> None:
        if trainer.completed_steps % self.interval and trainer.completed_steps < trainer.step_count:
            return
        index = len(self.scores)
        self.scores.append(score := self.compute_score())
        if score > self._best_score:
            self._best_weights = None  # Free the previous snapshot first, so that two never exist at once.
            self._best_weights = trainer.weights.create_snapshot(self.device)
            self._best_score, self._best_index = score, index
        trainer.report_dev_score(score)
        if index - self._best_index >= self.patience:
            trainer.stop()

    def on_train_end(self, trainer: "Trainer") -> None:
        if self._best_weights:
            trainer.weights.restore_snapshot(self._best_weights)
        self._best_weights = None

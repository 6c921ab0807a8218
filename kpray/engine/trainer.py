"""The training loop: AdamW with a learning-rate schedule, gradient clipping, loss scaling and callbacks."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch

from kpray.engine.callbacks import TrainerCallback
from kpray.engine.master_weights import MasterWeights
from kpray.engine.optimizer import AdamW, OptimizerConfig
from kpray.engine.random_state import RandomState

INITIAL_FP16_LOSS_SCALE = 2.0**14


@dataclass(eq=False)
class Trainer[BatchT]:
    """One run of the optimizer over a model's weights. Call `fit`, or call `train_step` repeatedly and then `finish`.

    Attributes:
        weights: The weights to update.
        backward: `backward(batch, loss_scale)` accumulates the gradient of `loss_scale` × the batch's loss, and
            returns that product, detached.
        config: The optimizer's hyperparameters.
        rng: The random stream that is active during `backward`.
        step_count: The length of the learning-rate schedule.
        callbacks: The observers, which are called in this order.
        losses: The loss of each completed step, on the model's device.
        is_stopped: Whether `stop` has been called.
    """

    weights: MasterWeights
    backward: Callable[[BatchT, float], torch.Tensor]
    config: OptimizerConfig
    rng: RandomState
    step_count: int
    callbacks: Sequence[TrainerCallback] = ()

    def __post_init__(self) -> None:
        self.losses: list[torch.Tensor] = []
        self.is_stopped = False
        self._loss_scale = INITIAL_FP16_LOSS_SCALE if self.weights.needs_loss_scaling else 1.0
        self._optimizers: list[AdamW] = []  # The first step allocates their state.

    @property
    def completed_steps(self) -> int:
        return len(self.losses)

    def fit(self, batches: Iterable[BatchT]) -> list[float]:
        """Train on each of `batches` until a callback calls `stop`, and return the result of `finish`."""
        for batch in batches:
            self.train_step(batch)
            if self.is_stopped:
                break
        return self.finish()

    def train_step(self, batch: BatchT) -> torch.Tensor:
        """Update the weights on `batch`, notify the callbacks, and return the loss before the update."""
        self._optimizers = self._optimizers or [AdamW(group, self.config) for group in self.weights.groups]
        with self.rng.activate():
            loss, gradient_norm = self._compute_gradients(batch)
        learning_rate = self.config.get_learning_rate(self.completed_steps, self.step_count)
        # Dividing the gradient by this value both unscales and clips it.
        gradient_divisor = self._loss_scale * (gradient_norm / self.config.max_grad_norm).clamp(min=1)
        for optimizer in self._optimizers:
            optimizer.step(learning_rate, gradient_divisor)
        self.losses.append(loss + 0 * gradient_norm)  # A non-finite gradient makes the loss non-finite too.
        for callback in self.callbacks:
            callback.on_step_end(self)
        return self.losses[-1]

    def report_dev_score(self, score: float) -> None:
        """Pass the dev `score` of the current weights to every callback. Higher is better."""
        for callback in self.callbacks:
            callback.on_dev_score(self, score)

    def stop(self) -> None:
        """Make `fit` return after the current step."""
        self.is_stopped = True

    def finish(self) -> list[float]:
        """Free the optimizer's state, notify the callbacks, and return the loss of each step.

        Raises:
            FloatingPointError: A loss or gradient was not finite. A check after each step would synchronize the GPU.
        """
        self._optimizers = []
        losses = torch.stack(self.losses).tolist() if self.losses else []
        for step, loss in enumerate(losses, 1):
            if not math.isfinite(loss):
                raise FloatingPointError(f"the loss is not finite at step {step}; try a lower learning_rate")
        for callback in self.callbacks:
            callback.on_train_end(self)
        return losses

    def _compute_gradients(self, batch: BatchT) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the unscaled loss and gradient norm.

        After an fp16 overflow, the step is repeated at half the loss scale instead of being skipped, since few-shot
        training has very few steps.
        """
        while True:
            self.weights.zero_gradients()
            loss = self.backward(batch, self._loss_scale) / self._loss_scale
            gradient_norm = self.weights.compute_gradient_norm() / self._loss_scale
            if self._loss_scale == 1 or gradient_norm.isfinite():
                return loss, gradient_norm
            self._loss_scale /= 2


def make_backward[BatchT](compute_loss: Callable[[BatchT], torch.Tensor]) -> Callable[[BatchT, float], torch.Tensor]:
    """Return the `backward` argument of `Trainer` for a model whose loss is computed in one forward pass."""

    def backward(batch: BatchT, loss_scale: float) -> torch.Tensor:
        (loss := loss_scale * compute_loss(batch)).backward()
        return loss.detach()

    return backward

"""AdamW on flat master weights, and its learning-rate schedule."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from torch.optim.adamw import adamw

from kpray.engine.master_weights import FlatParameterGroup, allocate_zeros_like

UNCORRECTED_STEP = 1e6  # At this step, Adam's bias correction is 1 to floating-point precision.

# The learning rate's factor after warm-up, as a function of the fraction of those steps that remains.
SCHEDULES = {
    "linear": lambda remaining: remaining,
    "cosine": lambda remaining: (1 - math.cos(math.pi * remaining)) / 2,
    "constant": lambda remaining: 1.0,
}

_apply_fused_adamw: Any = partial(adamw, fused=True, beta1=0.9, beta2=0.999, amsgrad=False, maximize=False)


@dataclass(frozen=True)
class OptimizerConfig:
    """The hyperparameters of AdamW with linear warm-up and a decay schedule.

    Attributes:
        learning_rate: The peak learning rate.
        warmup: The fraction of the steps during which the learning rate rises from 0.
        epsilon: Adam's epsilon.
        weight_decay: The decoupled weight decay of matrices. Biases and normalization weights have none.
        max_grad_norm: The gradient is clipped to this norm. Infinity disables clipping.
        schedule: A key of `SCHEDULES`.
        bias_correction: Whether to apply Adam's bias correction.
        head_factor: The ratio of the head's learning rate to the encoder's.
    """

    learning_rate: float
    warmup: float = 0.0
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    max_grad_norm: float = 1.0
    schedule: str = "linear"
    bias_correction: bool = True
    head_factor: float = 1.0

    def get_learning_rate(self, step: int, step_count: int) -> float:
        """Return the encoder's learning rate at the zero-based `step` of `step_count` steps."""
        # Warm-up starts at a learning rate of 0, so it must not include the only step.
        warmup_steps = min(math.ceil(self.warmup * step_count), step_count - 1)
        if step < warmup_steps:
            return self.learning_rate * (step / warmup_steps)
        return self.learning_rate * SCHEDULES[self.schedule]((step_count - step) / (step_count - warmup_steps))

    def make_constant(self, learning_rate: float | None = None) -> Self:
        """Return a copy without warm-up and decay, at `learning_rate` or by default at the peak learning rate."""
        return replace(self, learning_rate=learning_rate or self.learning_rate, warmup=0, schedule="constant")


class AdamW:
    """The optimizer of one parameter group."""

    def __init__(self, group: FlatParameterGroup, config: OptimizerConfig) -> None:
        self._group, self._config = group, config
        self._step = 0 if config.bias_correction else UNCORRECTED_STEP
        self._moments = allocate_zeros_like(group.master), allocate_zeros_like(group.master)

    def step(self, learning_rate: float, gradient_divisor: torch.Tensor) -> None:
        """Update the master weights and their working copy with the gradient divided by `gradient_divisor`."""
        group, config, self._step = self._group, self._config, self._step + 1
        learning_rate *= config.head_factor if group.is_head else 1
        weight_decay = config.weight_decay * group.has_weight_decay
        tensor_lists = [[tensor] for tensor in (group.master, group.gradient, *self._moments)]
        hyperparameters = {"lr": learning_rate, "weight_decay": weight_decay, "eps": config.epsilon}
        previous_step = group.master.new_full((), self._step - 1)  # torch increments it.
        _apply_fused_adamw(*tensor_lists, [], [previous_step], grad_scale=gradient_divisor, **hyperparameters)
        group.working.copy_(group.master)

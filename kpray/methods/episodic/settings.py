"""The settings of ProtoBERT, NNShot and StructShot, and the parts of `MethodSpec` that episodic methods share."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from pydantic import NonNegativeFloat, PositiveFloat

from kpray.methods.base import MethodSpec
from kpray.methods.common.settings import DropoutRate, Fraction, LearningRate, SequenceLength, StepSettings
from kpray.settings import Count, Size


class MetricOptions(StepSettings):
    """The field defaults are Few-NERD's, with FEW-TK's changes. `batch_size` counts episodes."""

    CALIBRATED: ClassVar[dict[str, Any]] = {
        "steps": 240,
        "batch_size": 1,
        "learning_rate": "auto",
        "weight_decay": 0,
        "max_grad_norm": 1,
        "bias_correction": True,
        "max_length": 128,
        "check_every": 240,
        "dropout": 0.1,
        "temperature": 100,
    }

    steps: Size | None = 10_000
    batch_size: Count = 8
    learning_rate: LearningRate = 1e-4
    warmup: Fraction = 0.1
    adam_epsilon: PositiveFloat = 1e-6
    weight_decay: NonNegativeFloat = 0.01
    max_grad_norm: PositiveFloat | None = None
    bias_correction: bool = False
    max_length: SequenceLength = 64
    check_every: Count = 1000
    layers: Count = 4
    trainable_layers: Count | None = None  # The network has no head to train instead.
    dropout: DropoutRate = 0.5
    temperature: PositiveFloat = 1

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        if self.steps == 0:
            return set(type(self).model_fields) - {"recipe", "model", "steps", "max_length", "layers", "temperature"}
        return super().get_unused_keys(config) | {"head_factor"}  # The network has no head.


def estimate_cost(options: StepSettings, k: int, has_source: bool) -> float:
    """Return the cost of training on `k` items. A forward and backward pass costs about three predictions."""
    return 3 * options.count_steps(k) * options.batch_size


def _build_notes(options: StepSettings, dev_document_count: int) -> list[str]:
    return ["With steps = 0 the encoder is frozen."] if options.steps == 0 else []


# Calling this function gives a `MethodSpec` with the defaults of the episodic methods.
create_spec = partial(MethodSpec, learns_from="episodes", estimate_cost=estimate_cost, build_notes=_build_notes)

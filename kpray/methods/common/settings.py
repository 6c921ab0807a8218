"""Settings that several methods share.

A field's default is the value in the method's paper. The default recipe, "calibrated", overrides it with `CALIBRATED`.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field

from kpray.settings import Count, Seed, Settings, Size, UsesModel

if TYPE_CHECKING:
    from kpray.engine.optimizer import OptimizerConfig
    from kpray.engine.tuning import EncoderTuning

PositiveFloat = Annotated[float, Field(gt=0)]
NonNegativeFloat = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
DropoutRate = Annotated[float, Field(ge=0, lt=1)]
SequenceLength = Annotated[int, Field(ge=8)]
LearningRate = PositiveFloat | Literal["auto"]

LORA_LEARNING_RATE_FACTOR = 10  # Adapters start at zero, and need a higher rate than pretrained weights.


class TrainingContext(NamedTuple):
    """The properties of a training's inputs that determine which settings are equivalent."""

    document_count: int  # The number of labelled target documents.
    has_dev: bool = True
    hidden_size: int | None = None


def prioritize_epochs(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Disable the default `min_steps` if `config` sets `epochs`, which it would override."""
    return {"min_steps": 0, **config} if "epochs" in config else config


class RecipeSettings(Settings):
    """Settings with two sets of defaults.

    Attributes:
        recipe: "paper" selects the published defaults, and "calibrated" those that were tuned for kpray.
    """

    CALIBRATED: ClassVar[dict[str, Any]] = {}

    recipe: Literal["calibrated", "paper"] = "calibrated"

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls.model_validate({**(cls.CALIBRATED if config.get("recipe") != "paper" else {}), **config})

    def get_identity(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True, exclude={"recipe"})


class TrainingSettings(RecipeSettings, UsesModel):
    """The settings of an encoder that is trained with AdamW.

    Attributes:
        model_seed: The seed of the head's initialization, the batch order and dropout.
        learning_rate: The peak learning rate. "auto" is 2e-4 for a hidden size up to 384, and 5e-5 otherwise;
            with LoRA, it is `LORA_LEARNING_RATE_FACTOR` times that.
        head_factor: The ratio of the head's learning rate to the encoder's.
        batch_size: The number of documents or episodes in a step.
        warmup: The fraction of the steps during which the learning rate rises.
        schedule: How the learning rate decays to 0 after the warm-up. "constant" keeps its peak.
        adam_epsilon: Adam's epsilon.
        weight_decay: The decoupled weight decay of matrices.
        max_grad_norm: The gradient is clipped to this norm. None disables clipping.
        max_length: The maximum number of tokens in a window.
        dropout: The rate of every dropout in the encoder and on its output. None keeps the model's rates.
        trainable_layers: The number of final encoder layers to train. None also trains the embeddings.
        lora_rank: If positive, LoRA adapters of this rank are trained instead of the encoder's weights.
        lora_alpha: An adapter's output is multiplied by `lora_alpha` / `lora_rank`.
    """

    model_seed: Seed = 53
    learning_rate: LearningRate = 5e-5
    head_factor: PositiveFloat = 1
    batch_size: Count = 16
    warmup: Fraction = 0
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    adam_epsilon: PositiveFloat = 1e-8
    weight_decay: NonNegativeFloat = 0
    max_grad_norm: PositiveFloat | None = 1
    max_length: SequenceLength = 128
    dropout: DropoutRate | None = None
    trainable_layers: Size | None = None
    lora_rank: Size = 0
    lora_alpha: PositiveFloat = 16

    @property
    def uses_lora(self) -> bool:
        return self.lora_rank > 0 and self.trainable_layers != 0

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        if self.trainable_layers == 0:
            return {"lora_rank", "lora_alpha"}
        return set() if self.lora_rank else {"lora_alpha"}

    def resolve_learning_rate(self, hidden_size: int) -> float:
        """Replace "auto" with a number. Encoders with a small `hidden_size`, such as MiniLM, need a higher rate."""
        if self.learning_rate == "auto":
            return (2e-4 if hidden_size <= 384 else 5e-5) * (LORA_LEARNING_RATE_FACTOR if self.uses_lora else 1)
        return self.learning_rate

    def resolve_values(self, context: TrainingContext) -> dict[str, Any]:
        """Return the effective values of the settings for which several values can give the same training."""
        return {"learning_rate": self.resolve_learning_rate(context.hidden_size)} if context.hidden_size else {}

    def restore_default(self, key: str, context: TrainingContext) -> Self:
        """Return a copy with the recipe's value of `key` if the training stays the same, and otherwise `self`."""
        candidate = self.model_copy(update={key: getattr(self.from_config({"recipe": self.recipe}), key)})
        return candidate if candidate.resolve_values(context) == self.resolve_values(context) else self

    def normalize_values(self, context: TrainingContext) -> Self:
        """Return the canonical form of all options that give this training, preferring the recipe's values."""
        resolved_values = self.resolve_values(context)
        options = self.model_copy(update=resolved_values)
        for key in resolved_values:
            options = options.restore_default(key, context)
        return options

    def build_optimizer_config(self, hidden_size: int) -> "OptimizerConfig":
        from kpray.engine.optimizer import OptimizerConfig

        values = self.resolve_learning_rate(hidden_size), self.warmup, self.adam_epsilon, self.weight_decay
        return OptimizerConfig(*values, self.max_grad_norm or math.inf, self.schedule, head_factor=self.head_factor)

    def build_encoder_tuning(self) -> "EncoderTuning":
        from kpray.engine.tuning import EncoderTuning

        lora_rank = self.lora_rank if self.uses_lora else 0
        return EncoderTuning(self.dropout, self.trainable_layers, lora_rank, self.lora_alpha, self.model_seed)


class StepSettings(TrainingSettings):
    """The settings of a training whose length is given in steps or in epochs.

    Attributes:
        steps: The number of steps. 0 leaves the encoder frozen, and None selects `epochs`.
        epochs: The number of passes over the training data. Setting it disables the default `steps`.
    """

    steps: Size | None = None
    epochs: Count = 1

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return super().from_config({"steps": None, **config} if "epochs" in config else config)

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        return super().get_unused_keys(config) | (set() if self.steps is None else {"epochs"})

    def count_steps(self, item_count: int) -> int:
        """Return the number of steps of a training on `item_count` documents or episodes."""
        return self.epochs * math.ceil(item_count / self.batch_size) if self.steps is None else self.steps

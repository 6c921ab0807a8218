"""The settings and stages of fine-tuning. The fields' defaults are the recipe of the sampling paper."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator

from kpray.methods.common.settings import (
    Fraction,
    LearningRate,
    PositiveFloat,
    RecipeSettings,
    SequenceLength,
    TrainingContext,
    TrainingSettings,
    prioritize_epochs,
)
from kpray.settings import Count, Settings, Size

EARLY_STOPPING_DOCUMENT_COUNT = 200  # The maximum number of dev documents on which early stopping computes the loss.


def count_target_documents(k: int, target_fraction: float) -> int:
    """Return how many of a stage's `k` documents come from the target corpus. Halves are rounded up."""
    return int(k * target_fraction + 0.5)


def build_stages[T](target: Sequence[T], source: Sequence[T], target_fractions: Sequence[float]) -> list[list[T]]:
    """Return the documents of each stage of gradual training, or one stage if `source` is empty.

    Each stage has `len(target)` documents: a growing prefix of `target` and a shrinking prefix of `source`.
    """
    counts = [count_target_documents(len(target), fraction) for fraction in (target_fractions if source else [1])]
    return [[*target[:count], *source[: len(target) - count]] for count in counts]


def _validate_target_shares(fractions: tuple[float, ...]) -> tuple[float, ...]:
    if not fractions or fractions[-1] != 1 or list(fractions) != sorted(fractions) or fractions[0] < 0:
        raise ValueError("the values must be non-negative, non-decreasing and end with 1, as in [0.2, 0.4, 0.6, 1]")
    return fractions


class WindowSettings(Settings):
    """The settings that fit documents to an encoder's input length.

    Attributes:
        max_length: The maximum number of tokens in a window.
        long_documents: "windows" splits a longer document into overlapping windows, and "cut" truncates it.
    """

    max_length: SequenceLength = 512
    long_documents: Literal["windows", "cut"] = "windows"

    @property
    def truncates(self) -> bool:
        return self.long_documents == "cut"

    def build_truncation_notes(self) -> list[str]:
        return [f"Documents cut at {self.max_length} pieces are not scored past the cut."] if self.truncates else []


class Options(WindowSettings, TrainingSettings):
    """The settings of fine-tuning on k documents.

    Attributes:
        epochs: The number of passes over each stage's documents. Setting it disables the default `min_steps`.
        min_steps: Epochs are added until a stage has at least this many steps.
        keyphrase_weight: The loss weight of a word inside a span, relative to a word outside.
        early_stopping: Whether to stop on the dev loss and restore the best weights.
        check_every: The number of steps between evaluations of the dev loss.
        patience: The number of evaluations without improvement after which training stops.
        target_shares: With a `source`, the fraction of target documents in each stage of gradual training.
    """

    CALIBRATED: ClassVar[dict[str, Any]] = {
        "learning_rate": "auto",
        "batch_size": 4,
        "epochs": 5,
        "min_steps": 45,
        "warmup": 0.1,
        "keyphrase_weight": 5,
        "early_stopping": False,
    }

    learning_rate: LearningRate = 1e-5
    batch_size: Count = 32
    epochs: Count = 50
    min_steps: Size = 0
    warmup: Fraction = 0.01
    adam_epsilon: PositiveFloat = 1e-6
    keyphrase_weight: PositiveFloat = 1
    early_stopping: bool = True
    check_every: Count = 10
    patience: Count = 3
    target_shares: Annotated[tuple[float, ...], AfterValidator(_validate_target_shares)] = (0.2, 0.4, 0.6, 1)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return super().from_config(prioritize_epochs(config))

    def get_unused_keys(self, config: Mapping[str, Any]) -> set[str]:
        source_keys = set() if config.get("source") else {"target_shares"}
        early_stopping_keys = set() if self.early_stopping else {"check_every", "patience"}
        return super().get_unused_keys(config) | source_keys | early_stopping_keys

    def count_epochs(self, document_count: int) -> int:
        """Return the number of epochs over `document_count` documents that satisfies `epochs` and `min_steps`."""
        return max(self.epochs, math.ceil(self.min_steps / math.ceil(document_count / self.batch_size)))

    def list_stage_sizes(self, document_count: int) -> list[int]:
        """Return the sizes of the document sets that a training on `document_count` documents runs epochs over."""
        return [document_count]

    def resolve_values(self, context: TrainingContext) -> dict[str, Any]:
        epoch_counts = set(map(self.count_epochs, self.list_stage_sizes(context.document_count)))
        values = super().resolve_values(context) | {
            "min_steps": self.min_steps if len(epoch_counts) > 1 else 0,
            "epochs": min(epoch_counts),
            "batch_size": min(self.batch_size, context.document_count),
        }
        return values if context.has_dev else values | {"early_stopping": False, "check_every": 1, "patience": 1}


class Decoding(RecipeSettings):
    """The settings that convert logits to spans.

    Attributes:
        threshold: "argmax" takes each word's best label. "rate" shifts the logit of O until the pool has the same
            fraction of tagged words as the labelled documents.
        mark_repeats: Whether to also mark the other occurrences of each predicted phrase.
    """

    CALIBRATED: ClassVar[dict[str, Any]] = {"threshold": "rate", "mark_repeats": True}

    threshold: Literal["argmax", "rate"] = "argmax"
    mark_repeats: bool = False

    def get_identity(self) -> dict[str, Any]:
        """Include the version of the rule that finds repeats, if it applies."""
        return super().get_identity() | ({"repeat_rule": 2} if self.mark_repeats else {})

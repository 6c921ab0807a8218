"""The parts of an encoder that a training changes: its dropout rate, its trainable layers and LoRA adapters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from kpray.engine.random_state import RandomState
from kpray.errors import InputError


@dataclass(frozen=True)
class EncoderTuning:
    """How an encoder is fine-tuned. The defaults train every weight, with the model's own dropout rates.

    Attributes:
        dropout: The rate of every dropout in the encoder.
        trainable_layers: The number of final layers to train. All other weights, embeddings included, are frozen.
        lora_rank: If positive, the trainable layers are frozen too, and adapters of this rank are trained instead.
        lora_alpha: An adapter's output is multiplied by `lora_alpha` / `lora_rank`.
        seed: The seed of the adapters' initialization.
    """

    dropout: float | None = None
    trainable_layers: int | None = None
    lora_rank: int = 0
    lora_alpha: float = 16
    seed: int = 0

    def configure_model(self, model: PreTrainedModel) -> Callable[[], None] | None:
        """Modify `model` in place. With LoRA, return a function that merges the adapters into its linear layers."""
        if self.dropout is not None:
            _set_dropout_rates(model, self.dropout)
        trainable: nn.Module = model
        if self.trainable_layers is not None:
            layers = _find_layers(model)
            trainable = layers[max(len(layers) - self.trainable_layers, 0) :]
            model.requires_grad_(False)
            trainable.requires_grad_(True)
        return self._add_adapters(model, trainable) if self.lora_rank else None

    def _add_adapters(self, model: PreTrainedModel, trainable: nn.Module) -> Callable[[], None]:
        from peft import LoraConfig, LoraModel

        linears = {module for module in trainable.modules() if isinstance(module, nn.Linear | Conv1D)}
        names = [name for name, module in model.named_modules() if module in linears and "pooler" not in name]
        is_transposed = any(isinstance(module, Conv1D) for module in linears)
        options: dict[str, Any] = {"r": self.lora_rank, "lora_alpha": self.lora_alpha, "fan_in_fan_out": is_transposed}
        with RandomState(self.seed).activate():
            adapted = LoraModel(model, LoraConfig(target_modules=names, **options), "default")

        def merge_adapters() -> None:
            for linear in linears:  # Frozen weights share their memory with the cached pretrained model.
                linear.weight.data = linear.weight.data.clone()
            adapted.merge_and_unload()

        return merge_adapters


def _set_dropout_rates(model: nn.Module, rate: float) -> None:
    """Attention modules often keep their rate in a float attribute instead of a `nn.Dropout`."""
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = rate
        for name, value in list(vars(module).items()):
            if "dropout" in name and isinstance(value, float):
                setattr(module, name, rate)


def _find_layers(model: PreTrainedModel) -> nn.ModuleList:
    layer_count = model.config.num_hidden_layers
    for module in model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == layer_count:
            return module
    raise InputError(f"trainable_layers needs separate layers, but those of {model.config.model_type} share weights")

"""A Hugging Face encoder as a function from a packed batch to one vector per token."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from kpray.engine import attention  # noqa: F401  (The import registers the "packed" attention.)
from kpray.engine.batching import Batch
from kpray.engine.hardware import Hardware, can_run_flash_attention, select_cpu_precision
from kpray.engine.layers import FusedLinear, SlicedDropout

# In these models, tokens interact only through full attention, and positions come only from `position_ids`.
PACKABLE_MODEL_TYPES = {"albert", "bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}
CPU_PACKABLE_MODEL_TYPES = PACKABLE_MODEL_TYPES | {"modernbert"}  # Only the CPU's attention has a sliding window.

# An integer selects the sum of that many final layers. A list of layer groups selects their sums, concatenated.
type LayerSelection = int | Sequence[Sequence[int]]


def get_position_table(model: nn.Module) -> Any:
    """Return the module that holds the absolute position embeddings, or None if `model` has none."""
    return getattr(getattr(model, "embeddings", None), "position_embeddings", None)


def get_position_offset(model: nn.Module) -> int:
    """Return the position ID of the first token. RoBERTa-style models start just after the padding index."""
    padding_index = getattr(get_position_table(model), "padding_idx", None)
    return 0 if padding_index is None else padding_index + 1


def can_pack(model: PreTrainedModel, hardware: Hardware) -> bool:
    """Return whether `model` can run on packed batches on `hardware`."""
    config = model.config
    model_types = PACKABLE_MODEL_TYPES if hardware.on_gpu else CPU_PACKABLE_MODEL_TYPES
    if config.model_type not in model_types or getattr(config, "is_decoder", False):
        return False
    head_dim = config.hidden_size // config.num_attention_heads
    return not hardware.on_gpu or can_run_flash_attention(head_dim, hardware.dtype, dropout=0.1)


class Encoder(nn.Module):
    """Wraps `model`, and modifies it in place to use the fastest layers for `hardware`.

    Packable models compute on packed batches. The others run unchanged on padded rows.
    """

    def __init__(self, model: PreTrainedModel, hardware: Hardware, layers: LayerSelection = 1) -> None:
        super().__init__()
        self.model = model
        layer_count = model.config.num_hidden_layers
        self._layer_groups = [range(-min(layers, layer_count), 0)] if isinstance(layers, int) else layers
        self.is_packed = can_pack(model, hardware)
        self._position_offset = get_position_offset(model)
        if self.is_packed:
            model.set_attn_implementation("packed")
        if not hardware.on_gpu:
            has_native_bf16 = hardware.precision == "bf16" == select_cpu_precision()
            for module in model.modules():
                if type(module) is nn.Dropout:
                    module.__class__ = SlicedDropout
                elif has_native_bf16 and type(module) is nn.Linear and module.bias is not None:
                    module.__class__ = FusedLinear

    def forward(self, batch: Batch) -> torch.Tensor:
        """Return one row for each token of `batch`, including its padding sequence."""
        ids = batch.tensors["ids"]
        if self.is_packed:
            positions = batch.tensors["positions"] + self._position_offset
            return self._run_model(input_ids=ids[None], position_ids=positions[None], batch=batch).squeeze(0)
        *lengths, padding_length = batch.lengths
        padding_id = getattr(self.model.config, "pad_token_id", None) or 0
        rows = pad_sequence(list(ids.split(batch.lengths)[:-1]), batch_first=True, padding_value=padding_id)
        attention_mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).to(ids.device)
        vectors = self._run_model(input_ids=rows, attention_mask=attention_mask.long())[attention_mask]
        return nn.functional.pad(vectors, (0, 0, 0, padding_length))

    def _run_model(self, **inputs: object) -> torch.Tensor:
        if self._layer_groups == [range(-1, 0)]:
            return self.model(**inputs)[0]
        states = self.model(**inputs, output_hidden_states=True).hidden_states
        return torch.cat([torch.stack([states[layer] for layer in group]).sum(0) for group in self._layer_groups], -1)

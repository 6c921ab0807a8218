"""Sentence embeddings from sentence-transformers, computed on packed batches if the model supports them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from torch import nn
from transformers import PreTrainedModel

from kpray.engine.batching import Batch, make_micro_batches
from kpray.engine.encoder import Encoder, can_pack, get_position_offset, get_position_table
from kpray.engine.hardware import Hardware
from kpray.engine.memory import MAX_CPU_BATCH_TOKENS, MAX_GPU_BATCH_TOKENS
from kpray.engine.pretrained import (
    disable_transformers_logging,
    get_case_options,
    get_variant_options,
    guard_model_loading,
)

_PROMPT_NAME = "kpray"


class PackedModelAdapter(nn.Module):
    """Replaces the model inside sentence-transformers. Its inputs and outputs are padded, but its batches are not."""

    def __init__(self, model: PreTrainedModel, hardware: Hardware) -> None:
        super().__init__()
        self.config, self._hardware = model.config, hardware
        self.encoder = Encoder(model, hardware).to(hardware.dtype)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, **_: Any) -> dict[str, torch.Tensor]:
        is_token = attention_mask.bool()
        sequences = [ids[mask] for ids, mask in zip(input_ids.cpu().numpy(), is_token.cpu().numpy(), strict=True)]
        vectors: dict[int, torch.Tensor] = {}
        max_tokens = MAX_GPU_BATCH_TOKENS if self._hardware.on_gpu else MAX_CPU_BATCH_TOKENS
        for indices in make_micro_batches(sequences, max_tokens // self._hardware.micro_batch_divisor, padded=False):
            batch = Batch.from_sequences([sequences[index] for index in indices], self._hardware)
            vectors.update(zip(indices, self.encoder(batch).split(batch.lengths), strict=False))
        hidden_states = torch.zeros(*input_ids.shape, self.config.hidden_size, device=input_ids.device)
        hidden_states[is_token] = torch.cat([vectors[index] for index in range(len(sequences))]).float()
        return {"last_hidden_state": hidden_states}


class SentenceEmbedder:
    """A callable that embeds texts.

    Args:
        directory: A sentence-transformers model, or a bare transformers checkpoint.
        hardware: The device and precision to compute with.
        prefix: The string to prepend to each text. None selects the default prompt that is saved in `directory`.
    """

    def __init__(self, directory: str, hardware: Hardware, prefix: str | None = None) -> None:
        self._batch_size = 256 if hardware.on_gpu else 32
        self._pipeline = _load_pipeline(directory, hardware.device, prefix)
        model = getattr(self._pipeline[0], "model", None)
        if isinstance(model, PreTrainedModel) and can_pack(model, hardware):
            self._pipeline[0].model = PackedModelAdapter(model, hardware)
        else:
            self._pipeline.to(hardware.dtype)

    def __call__(self, texts: Sequence[str], batch_size: int = 0) -> np.ndarray:
        """Return a unit vector for each text. A `batch_size` of 0 selects the default, which suits long texts."""
        vectors = self._pipeline.encode(list(texts), batch_size=batch_size or self._batch_size, convert_to_tensor=True)
        return nn.functional.normalize(vectors.float()).cpu().numpy()


def save_embedder(source_directory: str, output_directory: Path, prefix: str | None = None) -> None:
    """Copy an embedder as safetensors, with its casing, its length limit, and `prefix` as its default prompt."""
    with disable_transformers_logging():
        _load_pipeline(source_directory, "cpu", prefix).save(str(output_directory), create_model_card=False)


def _load_pipeline(directory: str, device: str, prefix: str | None) -> SentenceTransformer:
    with guard_model_loading(directory):
        case_options, variant_options = get_case_options(directory), get_variant_options(directory)
        pipeline = SentenceTransformer(
            directory, device=device, local_files_only=True, processor_kwargs=case_options, model_kwargs=variant_options
        )
    if prefix is not None:
        pipeline.prompts[_PROMPT_NAME], pipeline.default_prompt_name = prefix, _PROMPT_NAME if prefix else None
    if isinstance(model := getattr(pipeline[0], "model", None), PreTrainedModel):
        if pipeline.tokenizer.pad_token is None:  # GPT-2, for example, has no padding token.
            pipeline.tokenizer.pad_token = pipeline.tokenizer.eos_token
        if isinstance(table := get_position_table(model), nn.Embedding):
            max_length = table.num_embeddings - get_position_offset(model)  # sentence-transformers omits the offset.
            pipeline.max_seq_length = min(pipeline.max_seq_length or max_length, max_length)
    return pipeline

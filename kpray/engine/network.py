"""A trainable encoder with a head, in mixed precision."""

from collections.abc import Callable, Sequence, Sized
from typing import Self

import numpy as np
import torch
from torch import nn

from kpray.engine.batching import Batch, make_micro_batches
from kpray.engine.encoder import Encoder, LayerSelection
from kpray.engine.hardware import Hardware
from kpray.engine.layers import PartlyTrainedEmbedding, SlicedDropout
from kpray.engine.master_weights import MasterWeights
from kpray.engine.memory import compute_max_batch_tokens, select_offload_device
from kpray.engine.pretrained import Pretrained
from kpray.engine.tokenization import Window
from kpray.engine.tuning import EncoderTuning


class Network(nn.Module):
    """A copy of a pretrained encoder, and a head. It starts in evaluation mode.

    Args:
        pretrained: The encoder to copy. It is not modified.
        head: The module that the caller applies to the encoder's vectors.
        hardware: The device and precision to compute with.
        trained_ids: If given, only these tokens' embeddings are trained. This is exact only without weight decay.
        frozen: The part that is not trained: "embeddings", "encoder" or None.
        tuning: The encoder's dropout rate, trainable layers and adapters. It is ignored if the encoder is frozen.
        layers: The hidden states that form a token's vector.
        dropout: The dropout rate of the encoder's output. By default, it is the encoder's hidden dropout rate.
    """

    def __init__(
        self,
        pretrained: Pretrained,
        head: nn.Module,
        hardware: Hardware,
        *,
        trained_ids: np.ndarray | None = None,
        frozen: str | None = None,
        tuning: EncoderTuning = EncoderTuning(),  # noqa: B008  (It is immutable.)
        layers: LayerSelection = 1,
        dropout: float | None = None,
    ) -> None:
        super().__init__()
        model = pretrained.clone_model()
        config, parameter_count = model.config, model.num_parameters()
        table = model.get_input_embeddings()
        self._merge_adapters = None if frozen == "encoder" else tuning.configure_model(model)
        if frozen:
            (model if frozen == "encoder" else getattr(model, "embeddings", table)).requires_grad_(False)
        elif trained_ids is not None and type(table) is nn.Embedding and table.weight.requires_grad:
            model.set_input_embeddings(PartlyTrainedEmbedding(table, trained_ids))
        self.encoder = Encoder(model, hardware, layers)
        dropout = tuning.dropout if dropout is None else dropout
        if dropout is None:
            dropout = getattr(config, "hidden_dropout_prob", getattr(config, "dropout", 0.1))
        self.dropout = (nn.Dropout if hardware.on_gpu else SlicedDropout)(dropout)
        self.head, self.hardware = head, hardware
        # The head stays in fp32, because bf16 logits are too coarse to rank words by.
        self.weights = MasterWeights({self.encoder: hardware.dtype, head: torch.float32}, hardware.device, head)
        self.offload_device = select_offload_device(parameter_count, hardware)
        sizes = parameter_count, config.hidden_size, config.num_hidden_layers
        self.max_tokens_per_batch = compute_max_batch_tokens(*sizes, hardware)
        self.eval()

    def train(self, mode: bool = True) -> Self:
        """Set the mode only if it changes, since visiting every module takes as long as a small GPU step."""
        return self if mode == self.training == self.encoder.model.training else super().train(mode)

    def make_micro_batches(self, sequences: Sequence[Sized]) -> list[list[int]]:
        """Return groups of indices into `sequences` that each fit in memory."""
        return make_micro_batches(sequences, self.max_tokens_per_batch, padded=not self.encoder.is_packed)

    def encode_tokens(self, batch: Batch) -> torch.Tensor:
        """Return an fp32 vector for each token of `batch`."""
        return self.dropout(self.encoder(batch)).float()

    def encode_words(self, documents: Sequence[Sequence[Window]], sum_tokens: bool = False) -> torch.Tensor:
        """Return one row for each word of each document, in order.

        Args:
            documents: The windows of each document.
            sum_tokens: Whether a word's vector is the sum over its tokens, instead of its first token's vector.
        """
        windows = [window for document in documents for window in document]
        token_vectors, first_rows = self._run_micro_batches(self.encode_tokens, windows)
        if not sum_tokens:
            return token_vectors.index_select(0, self.to_tensor(first_rows))
        counts = np.concatenate([window.word_token_counts for window in windows])
        offsets = np.cumsum(counts) - counts
        rows = np.repeat(first_rows - offsets, counts) + np.arange(counts.sum())
        return nn.functional.embedding_bag(self.to_tensor(rows), token_vectors, self.to_tensor(offsets), mode="sum")

    def to_tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.hardware.device)

    def release_training_state(self) -> None:
        """Free the memory that only training needs, and merge any adapters into the encoder."""
        self.weights.release()
        if self._merge_adapters:
            self._merge_adapters()
            self._merge_adapters = None

    def _run_micro_batches(
        self, function: Callable[[Batch], torch.Tensor], windows: Sequence[Window]
    ) -> tuple[torch.Tensor, np.ndarray]:
        """Apply `function` to the non-empty `windows`. Return its rows, and the row of each word's first token."""
        outputs, starts, row_count = [], np.zeros(len(windows), int), 0
        for indices in self.make_micro_batches(windows):
            batch = Batch.from_sequences([windows[index].ids for index in indices], self.hardware)
            outputs.append(function(batch))
            starts[indices] = row_count + np.cumsum([0, *batch.lengths[:-2]])
            row_count += len(outputs[-1])
        first_rows = [start + window.first_token_indices for start, window in zip(starts, windows, strict=True)]
        return torch.cat(outputs), np.concatenate(first_rows)


def create_linear_head(hidden_size: int, output_size: int) -> nn.Linear:
    """Return a linear layer with BERT's initialization, sampled from the active random stream."""
    head = nn.utils.skip_init(nn.Linear, hidden_size, output_size)
    nn.init.normal_(head.weight, std=0.02)
    nn.init.zeros_(head.bias)
    return head


def check_finite(output: torch.Tensor) -> torch.Tensor:
    """Return `output`, or raise FloatingPointError if it has a NaN or an infinity."""
    if not output.isfinite().all():
        raise FloatingPointError("the model's output is not finite; try a lower learning_rate")
    return output

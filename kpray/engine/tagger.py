"""A token classifier: an encoder with a linear head on the first token of each word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from kpray.engine.batching import Batch
from kpray.engine.cuda_graphs import CudaGraphCache
from kpray.engine.hardware import Hardware
from kpray.engine.network import Network, check_finite, create_linear_head
from kpray.engine.pretrained import Pretrained
from kpray.engine.random_state import RandomState
from kpray.engine.tokenization import Window

MAX_GRAPH_TOKENS = 4096  # In larger batches, kernels take longer to run than to launch, so graphs gain nothing.


@dataclass(frozen=True, eq=False)
class Example:
    """A window with a label and a loss weight for each token. Only a word's first token has a nonzero weight."""

    ids: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_window(cls, window: Window, word_labels: np.ndarray, label_weights: np.ndarray) -> Self:
        """Label `window`, given the label of each word of its document and the loss weight of each label."""
        labels, weights = np.zeros(len(window), np.int64), np.zeros(len(window), np.float32)
        labels[window.first_token_indices] = word_labels[window.word_slice]
        weights[window.first_token_indices] = label_weights[word_labels[window.word_slice]]
        return cls(window.ids, labels, weights)

    def __len__(self) -> int:
        return len(self.ids)


class Tagger(Network):
    """A `Network` with a linear head of `label_count` outputs. `options` are the keyword arguments of `Network`.

    Attributes:
        rng: The random stream of `seed`. It initializes the head, and a `Trainer` continues it for dropout.
    """

    def __init__(self, pretrained: Pretrained, label_count: int, seed: int, hardware: Hardware, **options: Any) -> None:
        rng = RandomState(seed, hardware.device)
        with rng.activate():
            head = create_linear_head(pretrained.hidden_size, label_count)
        super().__init__(pretrained, head, hardware, **options)
        self.label_count, self.rng = label_count, rng
        self._graphs = CudaGraphCache() if hardware.on_gpu and self.encoder.is_packed else None

    def forward(self, batch: Batch) -> torch.Tensor:
        return self.head(self.encode_tokens(batch))

    def backward(self, examples: Sequence[Example], loss_scale: float = 1.0) -> torch.Tensor:
        """Accumulate the gradient of `loss_scale` × the weighted mean cross-entropy, and return that product.

        The result does not depend on how `examples` are divided into micro-batches.
        """
        self.train()
        normalizer = np.float32(loss_scale / max(sum(example.weights.sum() for example in examples), 1e-9))
        loss = torch.zeros((), device=self.hardware.device)
        for indices in self.make_micro_batches(examples):
            ids, labels = [examples[index].ids for index in indices], [examples[index].labels for index in indices]
            weights = [examples[index].weights * normalizer for index in indices]
            batch = Batch.from_sequences(ids, self.hardware, labels=labels, weights=weights)
            if self._graphs and batch.shape[0] <= MAX_GRAPH_TOKENS:
                loss += self._graphs.run(self._backpropagate_batch, batch)
            else:
                loss += self._backpropagate_batch(batch)
        return loss

    def _backpropagate_batch(self, batch: Batch) -> torch.Tensor:
        losses = nn.functional.cross_entropy(self(batch), batch.tensors["labels"], reduction="none")
        loss = (losses * batch.tensors["weights"]).sum()
        loss.backward()
        return loss.detach()

    def release_training_state(self) -> None:
        self._graphs = None
        super().release_training_state()

    @torch.no_grad()
    def compute_logits(self, documents: Sequence[Sequence[Window]]) -> list[np.ndarray]:
        """Return a (word, label) matrix of logits for each document, given its windows."""
        self.eval()
        logits = np.zeros((0, self.label_count), np.float32)
        if windows := [window for document in documents for window in document]:
            token_logits, first_rows = self._run_micro_batches(self, windows)
            logits = check_finite(token_logits.cpu()).numpy()[first_rows]
        word_counts = [sum(len(window.first_token_indices) for window in document) for document in documents]
        return np.split(logits, np.cumsum(word_counts, dtype=int))[:-1]

"""The frozen encoder, which gives each word a contextual vector and a static one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import nn
from transformers import PreTrainedModel

from kpray.engine.batching import Batch, make_micro_batches
from kpray.engine.encoder import Encoder
from kpray.engine.hardware import Hardware
from kpray.engine.memory import MAX_CPU_BATCH_TOKENS, MAX_GPU_BATCH_TOKENS
from kpray.engine.network import check_finite
from kpray.engine.pretrained import Pretrained, disable_transformers_logging, load_pretrained
from kpray.files import compute_digest
from kpray.methods.span_ranker.encoding_cache import EncodingCache
from kpray.models import ModelFiles
from kpray.phrases.segmentation import SegmentedText

MAX_WINDOW_TOKENS = 512
WINDOW_OVERLAP = 64  # The unit is tokens.


class TokenizedText(NamedTuple):
    """A text's tokens, without special tokens. In a script without spaces, one token can cover several words.

    Attributes:
        ids: The token IDs.
        pooling: A matrix of shape (word, token) that averages each word's tokens.
        continues_token: Whether each word shares a token with the word before it.
    """

    ids: np.ndarray
    pooling: csr_array
    continues_token: np.ndarray


class WordEncoder:
    """Encodes texts in overlapping windows. Vectors are rounded to fp16 whether or not they are cached.

    Args:
        pretrained: The encoder. It is not modified.
        layer_count: The number of leading layers to use. None, or more than the encoder has, selects all.
        hardware: The device and precision to compute with.
        cache: The cache of token vectors, if any.
    """

    def __init__(
        self, pretrained: Pretrained, layer_count: int | None, hardware: Hardware, cache: EncodingCache | None = None
    ) -> None:
        self._pretrained = pretrained = replace(pretrained, model=_drop_last_layers(pretrained, layer_count))
        self._hardware, self._cache = hardware, cache
        self._encoder = Encoder(pretrained.clone_model(), hardware).to(hardware.device, hardware.dtype).eval()
        [[probe]] = pretrained.create_splitter(MAX_WINDOW_TOKENS).split([["a"]])
        self._prefix_ids, _, self._suffix_ids = np.split(probe.ids, [*probe.first_token_indices, probe.end_token_index])
        special_token_count = len(self._prefix_ids) + len(self._suffix_ids)
        self._max_tokens = min(MAX_WINDOW_TOKENS, pretrained.max_length) - special_token_count

    @property
    def hidden_size(self) -> int:
        return self._pretrained.hidden_size

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the leading values of each weight in use. A copy of a model in another directory has the same."""
        weights = _list_used_weights(self._pretrained.model)
        return compute_digest(sorted(weight.flatten()[:16].half().tolist() for weight in weights))

    def tokenize_text(self, text: SegmentedText) -> TokenizedText:
        """Tokenize `text` as running text, and align the tokens with its words."""
        backend = self._pretrained.tokenizer.backend
        encoding = backend(text.text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        ids = np.array(encoding["input_ids"], int)
        token_starts, token_ends = np.array(encoding["offset_mapping"], int).reshape(-1, 2).T
        first_tokens, end_tokens = token_ends.searchsorted(text.starts, "right"), token_starts.searchsorted(text.ends)
        counts = (end_tokens - first_tokens).clip(0)
        row_starts = np.r_[0, np.cumsum(counts)]
        columns = np.arange(row_starts[-1]) + np.repeat(first_tokens - row_starts[:-1], counts)
        weights = (1 / np.repeat(counts, counts)).astype(np.float32)
        continues_token = np.r_[False, end_tokens[:-1] > first_tokens[1:]][: len(text)]
        return TokenizedText(ids, csr_array((weights, columns, row_starts), (len(text), len(ids))), continues_token)

    @torch.no_grad()
    def embed_words(self, tokens: TokenizedText) -> np.ndarray:
        """Return each word's mean input embedding, which does not depend on its context."""
        table: Any = self._pretrained.model.get_input_embeddings().weight
        return tokens.pooling @ table[torch.from_numpy(tokens.ids)].float().cpu().numpy()

    def encode_words(self, texts: Sequence[TokenizedText]) -> list[np.ndarray]:
        """Return the contextual vectors of each text's words."""
        slices = [split_into_windows(len(text.ids), self._max_tokens) for text in texts]
        windows = [
            np.r_[self._prefix_ids, text.ids[window], self._suffix_ids]
            for text, text_slices in zip(texts, slices, strict=True)
            for window, _ in text_slices
        ]
        window_vectors, word_vectors = iter(self._encode_windows(windows)), []
        for text, text_slices in zip(texts, slices, strict=True):
            parts = [next(window_vectors)[len(self._prefix_ids) :][assigned] for _, assigned in text_slices]
            token_vectors = torch.from_numpy(np.concatenate([np.zeros((0, self.hidden_size), np.float16), *parts]))
            word_vectors.append(text.pooling @ token_vectors.float().numpy())  # numpy converts fp16 slowly.
        return word_vectors

    def save(self, directory: Path) -> None:
        """Write the encoder's layers and its tokenizer to `directory`."""
        model = self._pretrained.clone_model()
        if all(torch.equal(weight.half().float(), weight) for weight in _list_used_weights(model)):
            model.half()  # XLM-RoBERTa's weights, for example, lose nothing in fp16.
        with disable_transformers_logging():
            model.save_pretrained(directory)
            self._pretrained.tokenizer.backend.save_pretrained(directory)

    def _encode_windows(self, windows: Sequence[np.ndarray]) -> list[np.ndarray]:
        vectors: dict[int, np.ndarray] = {}

        def find_missing_indices(indices: Sequence[int]) -> list[int]:
            for index in indices if self._cache else ():
                if self._cache and (cached := self._cache.read_vectors(windows[index])) is not None:
                    vectors[index] = cached
            return [index for index in indices if index not in vectors]

        missing = find_missing_indices(range(len(windows)))
        max_tokens = MAX_GPU_BATCH_TOKENS if self._hardware.on_gpu else MAX_CPU_BATCH_TOKENS
        max_tokens //= self._hardware.micro_batch_divisor
        groups = make_micro_batches([windows[index] for index in missing], max_tokens, not self._encoder.is_packed)
        # In an unseeded order, concurrent workers divide the batches between them through the cache.
        for group_index in np.random.default_rng().permutation(len(groups)):
            if indices := find_missing_indices([missing[index] for index in groups[group_index]]):
                vectors.update(zip(indices, self._run_encoder([windows[index] for index in indices]), strict=True))
        if self._cache and missing:
            self._cache.evict_entries()
        return [vectors[index] for index in range(len(windows))]

    @torch.no_grad()
    def _run_encoder(self, windows: Sequence[np.ndarray]) -> list[np.ndarray]:
        batch = Batch.from_sequences(windows, self._hardware)
        limit = torch.finfo(torch.float16).max
        output = check_finite(self._encoder(batch)).float().clamp(-limit, limit).half().cpu()
        vectors = [part.numpy() for part in output.split(batch.lengths)[:-1]]
        if self._cache:
            for window, window_vectors in zip(windows, vectors, strict=True):
                self._cache.write_vectors(window, window_vectors)
        return vectors


def split_into_windows(token_count: int, max_tokens: int) -> list[tuple[slice, slice]]:
    """Return equally long windows over a text's tokens, each with the slice of it whose vectors are used."""
    if not token_count:
        return []
    overlap = min(WINDOW_OVERLAP, max_tokens // 4)
    window_count = max(1, math.ceil((token_count - overlap) / (max_tokens - overlap)))
    length = math.ceil((token_count + (window_count - 1) * overlap) / window_count)
    starts = np.linspace(0, token_count - length, window_count).astype(int)
    bounds = np.r_[0, (starts[:-1] + length + starts[1:]) // 2, token_count]
    return [
        (slice(start, start + length), slice(low - start, high - start))
        for start, low, high in zip(starts, bounds[:-1], bounds[1:], strict=True)
    ]


def _list_used_weights(model: PreTrainedModel) -> list[nn.Parameter]:
    return [weight for name, weight in model.named_parameters() if "pooler" not in name]


def _drop_last_layers(pretrained: Pretrained, layer_count: int | None) -> PreTrainedModel:
    """Return a model that shares the weights of the first `layer_count` layers of `pretrained`."""
    model = pretrained.clone_model()
    depth = model.config.num_hidden_layers
    if layer_count and layer_count < depth:
        for layers in [module for module in model.modules() if isinstance(module, nn.ModuleList)]:
            if len(layers) == depth:
                del layers[layer_count:]
        model.config.num_hidden_layers = layer_count
        if layer_types := getattr(model.config, "layer_types", None):
            model.config.layer_types = layer_types[:layer_count]
    return model


@lru_cache(maxsize=1)
def load_word_encoder(model: ModelFiles, layer_count: int | None, hardware: Hardware) -> WordEncoder:
    """Return an encoder that uses the disk cache. A worker's trials share the last result."""
    pretrained = load_pretrained(str(model.folder()), hardware)
    cache = EncodingCache(compute_digest([model.revision, layer_count, hardware.precision]), pretrained.hidden_size)
    return WordEncoder(pretrained, layer_count, hardware, cache)

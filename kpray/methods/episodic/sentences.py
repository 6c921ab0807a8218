"""Encoding of the sentences of episodes into word vectors and word labels."""

from collections.abc import Iterable, Sequence
from itertools import batched

import numpy as np
import torch

from kpray.corpora.document import Document, Episode
from kpray.engine.network import Network, check_finite
from kpray.engine.tokenization import Window, WindowSplitter
from kpray.methods.common.decoding import TagSet

SENTENCE_BATCH_SIZE = 512

type Words = tuple[str, ...]


class SentenceEncoder:
    """Tokenizes each distinct sentence once, and computes its word vectors with a given network."""

    def __init__(self, splitter: WindowSplitter) -> None:
        self._splitter = splitter
        self._windows: dict[Words, list[Window]] = {}

    def split_into_windows(self, sentences: Iterable[Document]) -> list[list[Window]]:
        """Return the windows of each of `sentences`."""
        keys = [sentence.words for sentence in sentences]
        new_keys = [words for words in dict.fromkeys(keys) if words not in self._windows]
        self._windows.update(zip(new_keys, self._splitter.split(new_keys), strict=True))
        return [self._windows[words] for words in keys]

    def collect_token_ids(self, sentences: Iterable[Document]) -> np.ndarray:
        """Return the token IDs that occur in `sentences`, in no particular order."""
        distinct_windows = {window for windows in self.split_into_windows(sentences) for window in windows}
        return np.concatenate([window.ids for window in distinct_windows])

    def encode(self, network: Network, sentences: Iterable[Document], sum_tokens: bool = False) -> torch.Tensor:
        """Return a vector per word of `sentences`: that of its first token, or with `sum_tokens` the sum over all."""
        return network.encode_words(self.split_into_windows(sentences), sum_tokens)

    @torch.no_grad()
    def update_cache(self, network: Network, sentences: Iterable[Document], cache: dict[Words, torch.Tensor]) -> None:
        """Add the word vectors of those `sentences` that `cache` lacks, in evaluation mode and batched by length."""
        network.eval()
        missing = {sentence.words: sentence for sentence in sentences if sentence.words not in cache}
        for keys in batch_by_length(missing, SENTENCE_BATCH_SIZE):
            vectors = check_finite(self.encode(network, map(missing.__getitem__, keys))).to(network.offload_device)
            cache.update(zip(keys, vectors.split(list(map(len, keys))), strict=True))


def batch_by_length(sentences: Iterable[Words], batch_size: int) -> Iterable[tuple[Words, ...]]:
    """Return batches of `sentences` with similar lengths. The result does not depend on the order of `sentences`."""
    return batched(sorted(sentences, key=lambda words: (len(words), words)), batch_size)


def get_lengths(sentences: Iterable[Document]) -> list[int]:
    """Return the word count of each of `sentences`."""
    return [len(sentence.words) for sentence in sentences]


def list_sentences(episodes: Iterable[Episode]) -> list[Document]:
    """Return the support and then the query sentences of each of `episodes`."""
    return [sentence for episode in episodes for sentence in (*episode.support, *episode.query)]


def encode_word_labels(sentences: Iterable[Document], types: Sequence[str]) -> np.ndarray:
    """Return a label per word of `sentences`: 0 for O, and otherwise 1 + the index of its type in `types`."""
    return np.concatenate(list(map(TagSet(types, "io").encode_labels, sentences)))

"""A frozen encoder's cached word vectors, and a small CPU network that scores every span of a sentence from them."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from kpray.engine.callbacks import TrainerCallback
from kpray.engine.hardware import Hardware
from kpray.engine.layers import apply_dropout
from kpray.engine.master_weights import MasterWeights
from kpray.engine.network import Network, check_finite
from kpray.engine.optimizer import OptimizerConfig
from kpray.engine.pretrained import load_pretrained
from kpray.engine.random_state import RandomState
from kpray.engine.trainer import Trainer, make_backward
from kpray.methods.episodic.sentences import Words, batch_by_length

# The bounds are fractions of the encoder's depth. The lower bound is exclusive, and the upper bound is inclusive.
type LayerGroup = tuple[float, float]

MAX_CACHED_VALUES = 2_000_000_000  # This limits the training sentences' vectors, which take two bytes per value.
SENTENCE_BATCH_SIZE = 256
NORMALIZATION_SENTENCE_COUNT = 2000
MAX_WINDOW_TOKENS = 256

MAX_SPAN_LENGTH = 12  # The unit is words.
INVALID_SPAN_SCORE = -1e4  # A span that extends past the end of its sentence has this score.
BATCH_WORD_COUNT = 900


class WordVectors:
    """A cache of word vectors. Each is the mean over the word's tokens, standardized on the training sentences."""

    def __init__(
        self, model_directory: str, hardware: Hardware, groups: Sequence[LayerGroup], sentences: Sequence[Words]
    ) -> None:
        """Encode the training `sentences`, or raise ValueError if their vectors would exceed `MAX_CACHED_VALUES`."""
        encoder = load_pretrained(model_directory, hardware)
        depth, self._hidden_size = encoder.model.config.num_hidden_layers, encoder.hidden_size
        word_count, max_words = sum(map(len, sentences)), MAX_CACHED_VALUES // self._hidden_size // len(groups)
        if word_count > max_words:
            raise ValueError(f"training data must have at most {max_words:,} words, got {word_count:,}; use less data")
        indices = range(depth + 1)
        layers = [[index for index in indices if low < index / depth <= high] or [depth] for low, high in groups]
        self._network = Network(encoder, nn.Identity(), hardware, frozen="encoder", layers=layers)
        self._splitter = encoder.create_splitter(MAX_WINDOW_TOKENS)
        self._cache: dict[Words, Tensor] = {}
        self.add_sentences(sentences)
        sample = torch.cat([self._cache[words] for words in sentences[:NORMALIZATION_SENTENCE_COUNT] if words]).float()
        self._mean, self._scale = sample.mean(0), 1 / sample.std(0, correction=0).clamp(min=1e-3)

    def __getitem__(self, words: Words) -> Tensor:
        """Return the vectors of an added sentence, with shape (word, layer group, hidden size)."""
        return (self._cache[words] - self._mean) * self._scale

    @torch.no_grad()
    def add_sentences(self, sentences: Iterable[Words]) -> None:
        """Encode those `sentences` that are neither empty nor cached, batched by length."""
        missing = {words for words in sentences if words and words not in self._cache}
        for batch in batch_by_length(missing, SENTENCE_BATCH_SIZE):
            windows = [window for sentence_windows in self._splitter.split(batch) for window in sentence_windows]
            token_counts = torch.from_numpy(np.concatenate([window.word_token_counts for window in windows]))
            sums = check_finite(self._network.encode_words([windows], sum_tokens=True)).cpu()
            means = (sums / token_counts[:, None]).unflatten(1, (-1, self._hidden_size))
            self._cache.update(zip(batch, means.half().split(list(map(len, batch))), strict=True))


# A worker's trials on the same training sentences share their vectors.
get_word_vectors = lru_cache(maxsize=1)(WordVectors)


class SentenceInput(NamedTuple):
    """The encoder's vector and a few other features for each word of a sentence."""

    vectors: Tensor
    features: Tensor


def compute_shape_features(words: Words) -> Tensor:
    """Return eight flags per word. The first three are for letter case, which an uncased encoder does not receive."""
    return torch.tensor(list(map(_get_shape_flags, words)), dtype=torch.float32)


def _get_shape_flags(word: str) -> tuple[bool, ...]:
    case = word[:1].isupper(), word.isupper() and len(word) > 1, any(map(str.isupper, word[1:]))
    return *case, any(map(str.isdigit, word)), not any(map(str.isalnum, word)), word in "([", word in ")]", word == "-"


class SpanNetwork(nn.Module):
    """A BiLSTM over words. A span's vector sums those of its first word, its last word, its mean and its length."""

    def __init__(self, example: SentenceInput, hidden_size: int, output_size: int, dropout_rate: float) -> None:
        """Take the input sizes from `example`."""
        super().__init__()
        self.dropout_rate = dropout_rate
        self.vector_projection = nn.Linear(example.vectors.shape[1], 2 * hidden_size)
        self.feature_projection = nn.Linear(example.features.shape[1], 2 * hidden_size)
        self.lstm = nn.LSTM(2 * hidden_size, hidden_size, batch_first=True, bidirectional=True)
        self.span_projection = nn.Linear(2 * hidden_size, 3 * hidden_size)
        self.length_embeddings = nn.Parameter(torch.zeros(MAX_SPAN_LENGTH, hidden_size))
        self.output = nn.Linear(hidden_size, output_size)

    def forward(self, sentences: Sequence[SentenceInput]) -> tuple[Tensor, Tensor]:
        """Return scores of shape (sentence, start, length - 1, output), and whether each span fits its sentence."""
        vectors, features = (pad_sequence(list(tensors), batch_first=True) for tensors in zip(*sentences, strict=True))
        lengths, padded_length = torch.tensor([len(sentence.features) for sentence in sentences]), features.shape[1]
        is_valid = torch.arange(padded_length)[:, None] + torch.arange(MAX_SPAN_LENGTH) < lengths[:, None, None]
        states = self.vector_projection(self._drop_channels(vectors)) + self.feature_projection(features)
        states = apply_dropout(nn.functional.gelu(states), self.dropout_rate * self.training) * is_valid[..., :1]
        states = self.span_projection(self._drop_channels(self.lstm(states)[0] + states))
        first, last, inside = nn.functional.pad(states, (0, 0, 0, MAX_SPAN_LENGTH - 1)).chunk(3, 2)
        means = inside.unfold(1, MAX_SPAN_LENGTH, 1).mT.cumsum(2) / torch.arange(1, MAX_SPAN_LENGTH + 1)[:, None]
        spans = first[:, :padded_length, None] + last.unfold(1, MAX_SPAN_LENGTH, 1).mT + means + self.length_embeddings
        return self.output(spans.relu()), is_valid

    @torch.no_grad()
    def compute_scores(self, sentence: SentenceInput) -> Tensor:
        """Return scores of shape (start, length - 1, output). Sentences are not batched, so padding has no effect."""
        scores, is_valid = self.eval()([sentence])
        return scores.masked_fill(~is_valid[..., None], INVALID_SPAN_SCORE)[0]

    def _drop_channels(self, values: Tensor) -> Tensor:
        """Apply dropout with one mask for all words of a sentence."""
        return values * apply_dropout(torch.ones_like(values[:, :1]), self.dropout_rate) if self.training else values


def bucket_by_length(lengths: list[int], epochs: int, min_steps: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the sentence indices of each training step. A batch has sentences of similar `lengths`.

    Epochs are added beyond `epochs` until there are at least `min_steps` steps.
    """
    steps: list[np.ndarray] = []
    while (epochs := epochs - 1) >= 0 or len(steps) < min_steps:
        order = np.argsort(lengths + 5 * rng.random(len(lengths)))
        batch_indices = np.cumsum(np.take(lengths, order)) // BATCH_WORD_COUNT
        batches = np.split(order, np.flatnonzero(np.diff(batch_indices)) + 1)
        steps += [batches[index] for index in rng.permutation(len(batches))]
    return steps


class CpuTrainer(NamedTuple):
    """Trains the small networks of one trial in fp32, with one random state and one set of callbacks."""

    rng: RandomState
    callbacks: Sequence[TrainerCallback]
    config: OptimizerConfig = OptimizerConfig(2e-3, warmup=0.1, weight_decay=0.05)

    def fit[T](self, module: nn.Module, batches: Sequence[T], compute_loss: Callable[[T], Tensor]) -> list[float]:
        """Train `module` for one step per batch, leave it in evaluation mode, and return each step's loss."""
        weights, backward = MasterWeights({module.train(): torch.float32}, "cpu"), make_backward(compute_loss)
        losses = Trainer(weights, backward, self.config, self.rng, len(batches), self.callbacks).fit(batches)
        weights.release()
        module.eval()
        return losses

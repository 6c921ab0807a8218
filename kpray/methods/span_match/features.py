"""A query's candidate spans, and their features for each of an episode's types.

A boundary network scores where a keyphrase that contains a word would start and end. Its loss compares a labelled span
only with the spans that overlap it, so it never learns to reject an unlabelled phrase, which may have an unseen type.
Its second output does learn that, and is only a feature.

The other features are similarities to the type's support, and predictions of the words in its name: `NLP-focus` can be
new while `NLP` and `focus` occur in the names of training types. No feature depends on the type's identity.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from kpray.corpora.document import Document, Episode
from kpray.corpora.words import casefold_text
from kpray.methods.episodic.sentences import Words, encode_word_labels, get_lengths
from kpray.methods.spans import network as span_network
from kpray.methods.spans.network import INVALID_SPAN_SCORE, MAX_SPAN_LENGTH, CpuTrainer, SpanNetwork, WordVectors

HIDDEN_SIZE, DROPOUT_RATE, EPOCH_COUNT, MIN_STEPS = 96, 0.3, 5, 30
SPAN_LOGIT_OFFSET = 4  # This is subtracted from the second output, since few spans are labelled.
CANDIDATES_PER_WORD = 4

SHAPE_FEATURE_COUNT = 5  # The leading shape features are for letter case, digits and punctuation.

COMPONENT_COUNT, RIDGE_PENALTY = 400, 10


class Candidates(NamedTuple):
    """The candidate spans of one sentence, with a row of boundary features for each."""

    starts: Tensor
    ends: Tensor
    features: Tensor

    @classmethod
    def from_scores(cls, scores: Tensor) -> Self:
        """Select the spans that are most probable for one of their words, given a sentence's boundary `scores`."""
        starts, offsets = (scores[..., 0] > INVALID_SPAN_SCORE / 2).nonzero().T
        ends, (boundary_scores, span_logits) = starts + offsets + 1, scores[starts, offsets].T
        # Entry (start, offset) is the log-sum-exp over the spans from `start` that contain the word at start + offset.
        suffix_sums = scores[..., 0].flip(1).logcumsumexp(1).flip(1)
        sums_by_word = [
            nn.functional.pad(suffix_sums[:, offset], (offset, 0), value=INVALID_SPAN_SCORE)[: len(scores)]
            for offset in range(MAX_SPAN_LENGTH)
        ]
        log_normalizers = torch.stack(sums_by_word).logsumexp(0)[:, None]
        log_probabilities = boundary_scores[:, None] - pool_spans(log_normalizers, starts, ends)
        features = torch.column_stack([log_probabilities, span_logits - SPAN_LOGIT_OFFSET, (ends - starts).log()])
        selected = log_probabilities[:, 1].topk(min(len(starts), CANDIDATES_PER_WORD * len(scores))).indices
        return cls(starts[selected], ends[selected], features.clamp(min=-15)[selected])


def fit_boundary_network(
    documents: Sequence[Document], build_input: Callable, trainer: CpuTrainer, rng: np.random.Generator
) -> SpanNetwork:
    """Return a network with two outputs that is trained on the spans of `documents`.

    `build_input` maps a sentence's words to its `SentenceInput`, and `rng` shuffles the batches.
    """
    network = SpanNetwork(build_input(documents[0].words), HIDDEN_SIZE, 2, DROPOUT_RATE)

    def compute_loss(indices: np.ndarray) -> Tensor:
        scores, is_valid = network([build_input(documents[index].words) for index in indices])
        spans = ((row, span) for row, index in enumerate(indices) for span in documents[index].spans)
        gold = [(row, start, end) for row, (start, end, _) in spans if end - start <= MAX_SPAN_LENGTH]
        rows, starts, ends = torch.tensor(gold, dtype=torch.long).reshape(-1, 3).T
        first_words, labels = torch.arange(is_valid.shape[1])[:, None], torch.zeros(is_valid.shape)
        labels[rows, starts, ends - starts - 1] = 1
        last_words = first_words + torch.arange(MAX_SPAN_LENGTH)
        is_competitor = (first_words < ends[:, None, None]) & (last_words >= starts[:, None, None]) & is_valid[rows]
        log_normalizers = scores[rows, ..., 0].masked_fill(~is_competitor, INVALID_SPAN_SCORE).logsumexp((1, 2))
        span_loss = nn.functional.binary_cross_entropy_with_logits(
            scores[..., 1] - SPAN_LOGIT_OFFSET, labels, is_valid.float(), reduction="sum"
        )
        return ((log_normalizers - scores[rows, starts, ends - starts - 1, 0]).sum() + span_loss / 2) / len(indices)

    batches = span_network.bucket_by_length(get_lengths(documents), EPOCH_COUNT, MIN_STEPS, rng)
    trainer.fit(network, batches, compute_loss)
    return network


def pool_spans(values: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    """Concatenate the mean, the minimum and the maximum of `values`, which has a row per word, over each span."""
    span_values = values[torch.minimum(starts[:, None] + torch.arange(MAX_SPAN_LENGTH), ends[:, None] - 1)]
    return torch.cat([average_spans(values, starts, ends), span_values.amin(1), span_values.amax(1)], -1)


def average_spans(values: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    """Return the mean of `values`, which has a row per word, over each span."""
    sums = torch.cat([torch.zeros_like(values[:1]), values.cumsum(0)])
    return (sums[ends] - sums[starts]) / (ends - starts).view(-1, *[1] * (values.ndim - 1))


class EncodedSupport:
    """The words and spans of one episode's support, with their normalized vectors."""

    def __init__(self, episode: Episode, vectors: WordVectors) -> None:
        self._vectors, self._ways = vectors, len(episode.types)
        words, spans = list[str](), []
        for sentence in episode.support:
            offset = len(words)
            spans += [(offset + start, offset + end, episode.types.index(name)) for start, end, name in sentence.spans]
            words += sentence.words
        self._starts, self._ends, self._span_labels = torch.tensor(spans).T
        self._word_labels = torch.from_numpy(encode_word_labels(episode.support, episode.types))
        word_vectors = torch.cat([vectors[sentence.words] for sentence in episode.support if sentence.words])
        self._word_vectors = normalize(word_vectors, dim=2)
        self._span_vectors, self._shapes = _encode_spans(tuple(words), self._word_vectors, self._starts, self._ends)
        self._words = tuple(map(casefold_text, words))
        self._phrases = [self._words[start:end] for start, end, _ in spans]

    def compute_features(self, query: Words, candidates: Candidates) -> Tensor:
        """Return features of shape (candidate, type, feature). Each cosine is computed in each layer group."""
        (starts, ends, boundary_features), word_vectors = candidates, normalize(self._vectors[query], dim=2)
        span_vectors, shapes = _encode_spans(query, word_vectors, starts, ends)
        words = tuple(map(casefold_text, query))
        is_same_word = _match_exactly(words, self._words) * torch.tensor(list(map(str.isalnum, words)))[:, None]
        word_cosines = torch.einsum("qgd,sgd->qsg", word_vectors, self._word_vectors)
        word_pair_features = torch.cat([word_cosines, is_same_word[..., None]], 2)
        phrases = [words[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        span_pair_features = [
            torch.einsum("cgd,sgd->csg", span_vectors, self._span_vectors),
            word_pair_features[starts[:, None], self._starts],
            word_pair_features[ends[:, None] - 1, self._ends - 1],
            _match_exactly(phrases, self._phrases)[..., None],
            -((ends - starts)[:, None] / (self._ends - self._starts)).log().abs()[..., None],
            -(shapes[:, None] - self._shapes).abs(),
        ]
        span_maxima = _compute_class_maxima(torch.cat(span_pair_features, 2), self._span_labels, self._ways)
        word_maxima = _compute_class_maxima(word_pair_features, self._word_labels, 1 + self._ways)
        word_features = torch.cat([word_maxima[:, 1:], word_maxima[:, 1:] - word_maxima[:, :1]], 2)
        padded = pad(word_features, (0, 0, 0, 0, 1, 1))  # Rows `starts` and `ends + 1` are a span's adjacent words.
        sums = torch.zeros(self._ways, *span_vectors.shape[1:]).index_add(0, self._span_labels, self._span_vectors)
        prototype_cosines = torch.einsum("cgd,tgd->ctg", span_vectors, normalize(sums, dim=2))
        candidate_features = torch.cat([boundary_features, shapes], 1)[:, None].expand(-1, self._ways, -1)
        type_features = [pool_spans(word_features, starts, ends), padded[starts], padded[ends + 1], span_maxima]
        return torch.cat([candidate_features, *type_features, append_margins(prototype_cosines)], 2)


def append_margins(scores: Tensor) -> Tensor:
    """Append to `scores`, of shape (candidate, type, feature), each type's margin over the best other type."""
    top_two = torch.cat([scores, scores.amin(1, keepdim=True)], 1).topk(2, 1).values
    return torch.cat([scores, scores - torch.where(scores == top_two[:, :1], top_two[:, 1:], top_two[:, :1])], 2)


def _encode_spans(words: Words, word_vectors: Tensor, starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """Return each span's normalized mean vector, and its mean shape features."""
    shapes = average_spans(span_network.compute_shape_features(words)[:, :SHAPE_FEATURE_COUNT], starts, ends)
    return normalize(average_spans(word_vectors, starts, ends), dim=2), shapes


def _compute_class_maxima(scores: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """Return the maximum over each class's support items along dimension 1, or 0 for a class without items."""
    groups = (scores[:, labels == label] for label in range(class_count))
    return torch.stack([group.amax(1) if group.shape[1] else torch.zeros_like(scores[:, 0]) for group in groups], 1)


def _match_exactly(queries: Sequence[Hashable], items: Sequence[Hashable]) -> Tensor:
    """Return a matrix of shape (query, item) that is 1 where the two are equal, and 0 elsewhere."""
    codes = {item: code for code, item in enumerate(items)}
    query_codes = torch.tensor([codes.get(query, -1) for query in queries])
    return (query_codes[:, None] == torch.tensor([codes[item] for item in items])).float()


class TypeNameRegression:
    """Ridge regression from a span and its sentence to the words in the name of the span's type."""

    def __init__(self, vectors: WordVectors) -> None:
        self._vectors = vectors
        self._get_solution = lru_cache(maxsize=1)(self._solve_without_types)

    def fit(self, documents: Sequence[Document]) -> Self:
        """Fit the principal components, and compute each type's sufficient statistics, from the gold spans."""
        span_types = [span.type for document in documents for span in document.spans]
        self._types = sorted(set(span_types))
        self._vocabulary = sorted(set[str]().union(*map(_split_type_name, self._types)))
        inputs = ((document.words, torch.tensor([span[:2] for span in document.spans])) for document in documents)
        rows = torch.cat([self._encode_spans(words, *bounds.T) for words, bounds in inputs])
        self._center = rows.mean(0)
        self._components = torch.svd_lowrank(rows - self._center, min(COMPONENT_COUNT, *rows.shape), niter=1)[2]
        rows, labels = self._project(rows), torch.tensor(list(map(self._types.index, span_types)))
        counts = labels.bincount().float()
        groups = [(rows[labels == label], weight) for label, weight in enumerate((counts / counts.mean()).rsqrt())]
        self._gram_matrices = torch.stack([weight * type_rows.T @ type_rows for type_rows, weight in groups])
        self._row_sums = torch.stack([weight * type_rows.sum(0) for type_rows, weight in groups])
        return self

    def compute_features(self, query: Words, candidates: Candidates, types: tuple[str, ...]) -> Tensor:
        """Return features of shape (candidate, type, feature).

        The regression excludes the spans of `types`, so that their names are as new in training as in a test.
        """
        weights, base_rates = self._get_solution(types)
        deviations = self._project(self._encode_spans(query, candidates.starts, candidates.ends)) @ weights - base_rates
        names = self._encode_names(types) * (base_rates > 0)
        means = deviations @ names.T / names.sum(1).clamp(min=1)
        cosines = normalize(deviations) @ normalize(names - base_rates).T
        minima = deviations[:, None].masked_fill(names == 0, 1).amin(2) * names.any(1)
        return append_margins(torch.stack([means, cosines, minima], 2))

    def _solve_without_types(self, types: tuple[str, ...]) -> tuple[Tensor, Tensor]:
        """Return the regression's weights and each name word's base rate, from the training types not in `types`."""
        mask = torch.tensor([type_name not in types for type_name in self._types], dtype=torch.float32)
        gram_matrix = torch.tensordot(mask, self._gram_matrices, 1) + RIDGE_PENALTY * torch.eye(self._row_sums.shape[1])
        targets = (self._row_sums.T * mask) @ self._encode_names(self._types)
        return torch.linalg.solve(gram_matrix, targets), targets[-1] / (mask @ self._row_sums[:, -1]).clamp(min=1e-6)

    def _encode_names(self, types: Sequence[str]) -> Tensor:
        """Return a binary bag of words for each of `types`."""
        names = map(_split_type_name, types)
        return torch.tensor([[word in name for word in self._vocabulary] for name in names]).float()

    def _encode_spans(self, words: Words, starts: Tensor, ends: Tensor) -> Tensor:
        """Return each span's and its sentence's mean vectors, for the upper layer groups and for the lowest."""
        vectors = self._vectors[words]
        vectors = torch.stack([vectors[:, 1:].sum(1), vectors[:, 0]], 1)
        sentence_vector = normalize(vectors.mean(0), dim=1) * torch.tensor([[1], [0.7]])
        span_vectors = normalize(average_spans(vectors, starts, ends), dim=2)
        return torch.cat([span_vectors, sentence_vector.expand(len(starts), -1, -1)], 1).flatten(1)

    def _project(self, rows: Tensor) -> Tensor:
        """Project `rows` onto the principal components, and append a column of ones."""
        return pad((rows - self._center) @ self._components, (0, 1), value=1)


def _split_type_name(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", casefold_text(name))) or {name}

"""An ensemble of span networks, and the lexicon of training labels that each of them receives."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from kpray.corpora.document import Document
from kpray.corpora.words import casefold_text
from kpray.engine.hardware import Hardware
from kpray.engine.random_state import RandomState
from kpray.methods.base import Training
from kpray.methods.common.decoding import TagSet
from kpray.methods.common.training import build_training_report
from kpray.methods.episodic.sentences import Words, get_lengths
from kpray.methods.spans import network
from kpray.methods.spans.decoding import MIN_PROBABILITY, ScoredSpan, build_scored_spans

# A string is a word, labelled by the span that contains it. A tuple is a phrase, labelled only as a complete span.
type Key = str | Words

LAYER_GROUPS = ((5 / 12, 10 / 12),)
HIDDEN_SIZE, DROPOUT_RATE = 160, 0.4
INITIAL_OUTSIDE_BIAS = 8  # Few spans are labelled, so the logit of O starts high.


class Lexicon:
    """Counts the labels of each word and gold phrase in `documents`. Label 0 is O, and `types` follow."""

    def __init__(self, documents: Sequence[Document], types: Sequence[str]) -> None:
        self._labels = {type_name: label for label, type_name in enumerate(types, 1)}
        phrases = (document.words[start:end] for document in documents for start, end, _ in document.spans)
        self._phrases = {tuple(map(casefold_text, phrase)) for phrase in phrases}
        self._counts: dict[Key, Counter[int]] = defaultdict(Counter)
        for document in documents:
            for key, _, label in self._find_occurrences(document, use_labels=True):
                self._counts[key][label] += 1

    def compute_label_fractions(self, document: Document, is_training: bool) -> tuple[Tensor, Tensor]:
        """Return the smoothed fraction of each label for the words and the spans of `document`.

        Args:
            document: The document to look up.
            is_training: Whether the lexicon counts `document`. Its labels are then subtracted, so that its features
                are distributed like those of a new document.

        Returns:
            A tensor of shape (word, label), and a sparse one of shape (start, length - 1, label). All fractions are
            zero for a word or phrase that is never in a span.
        """
        occurrences = list(self._find_occurrences(document, is_training))
        document_counts = defaultdict[Key, Counter[int]](Counter)
        for key, _, label in occurrences if is_training else ():
            document_counts[key][label] += 1
        fractions = torch.zeros(len(document.words), 1 + network.MAX_SPAN_LENGTH, 1 + len(self._labels))
        for key, index, _ in occurrences:
            if any(counts := self._counts.get(key, Counter()) - document_counts[key]):
                fractions[index][list(counts)] = torch.tensor(list(counts.values())) / (counts.total() + 1)
        return fractions[:, 0].clone(), fractions[:, 1:].to_sparse(2)

    def _find_occurrences(self, document: Document, use_labels: bool) -> Iterator[tuple[Key, tuple[int, int], int]]:
        """Yield the key, the (start, length) and the label of each word and known phrase. A word has length 0."""
        words = tuple(map(casefold_text, document.words))
        span_labels = {(span.start, span.end): self._labels[span.type] for span in document.spans if use_labels}
        word_labels = {index: label for (start, end), label in span_labels.items() for index in range(start, end)}
        for start, word in enumerate(words):
            yield word, (start, 0), word_labels.get(start, 0)
            for end in range(start + 1, min(start + network.MAX_SPAN_LENGTH, len(words)) + 1):
                if words[start:end] in self._phrases:
                    yield words[start:end], (start, end - start), span_labels.get((start, end), 0)


class EnsembleMember(nn.Module):
    """A span network, and two weights for a phrase's label fractions: one for O, and one for the types."""

    def __init__(self, example: network.SentenceInput, label_count: int) -> None:
        super().__init__()
        self.network = network.SpanNetwork(example, HIDDEN_SIZE, label_count, DROPOUT_RATE)
        self.network.output.bias.data[0] = INITIAL_OUTSIDE_BIAS
        self.lexicon_weights = nn.Parameter(torch.full((2,), 0.2))

    def compute_lexicon_scores(self, fractions: Tensor) -> Tensor:
        """Return the terms that the label `fractions` of spans add to the network's scores."""
        weights = self.lexicon_weights
        return 10 * torch.cat([weights[0] * fractions[..., :1], weights[1] * fractions[..., 1:]], -1)


class SpanTagger:
    """Classifies every span of a document as O or a type, by the mean probability of an ensemble."""

    def __init__(self, training: Training, hardware: Hardware) -> None:
        assert training.model
        self._options, self._documents = training.options, [document for document in training.picks if document.words]
        sentences = tuple(document.words for document in self._documents)
        self._vectors = network.get_word_vectors(str(training.model.folder()), hardware, LAYER_GROUPS, sentences)
        self._types = TagSet.from_documents(self._documents).types
        self._lexicon = Lexicon(self._documents, self._types)
        self._features = [self._compute_features(document, is_training=True) for document in self._documents]
        self._trainer = network.CpuTrainer(RandomState(self._options.model_seed), training.callbacks)
        example = self._build_input(sentences[0], self._features[0][0])
        with self._trainer.rng.activate():
            self._members = [EnsembleMember(example, 1 + len(self._types)) for _ in range(self._options.members)]
        self._scored_spans: dict[Words, list[ScoredSpan]] = {(): []}

    def fit(self) -> Self:
        """Train the members one after another. The report holds the losses of the last."""
        options, rng = self._options, np.random.default_rng(self._options.model_seed)
        for member in self._members:
            batches = network.bucket_by_length(get_lengths(self._documents), options.epochs, options.min_steps, rng)
            self.report = build_training_report(self._trainer.fit(member, batches, partial(self._compute_loss, member)))
        return self

    def score_spans(self, documents: Sequence[Document]) -> list[list[ScoredSpan]]:
        """Return each document's spans above `MIN_PROBABILITY`. A document is scored once, for all evaluations."""
        self._vectors.add_sentences(document.words for document in documents)
        for document in documents:
            if document.words not in self._scored_spans:
                self._scored_spans[document.words] = self._score_document(document)
        return [self._scored_spans[document.words] for document in documents]

    @torch.no_grad()
    def _score_document(self, document: Document) -> list[ScoredSpan]:
        word_features, span_fractions = self._compute_features(document, is_training=False)
        sentence, fractions = self._build_input(document.words, word_features), span_fractions.to_dense()
        scores = torch.stack([member.network.compute_scores(sentence) for member in self._members])
        scores += torch.stack([member.compute_lexicon_scores(fractions) for member in self._members])
        probabilities, labels = (scores.softmax(3) * (scores > network.INVALID_SPAN_SCORE / 2)).mean(0)[..., 1:].max(2)
        starts, offsets = indices = (probabilities > MIN_PROBABILITY).nonzero(as_tuple=True)
        return build_scored_spans((probabilities[indices], starts, starts + offsets + 1, labels[indices]), self._types)

    def _compute_features(self, document: Document, is_training: bool) -> tuple[Tensor, Tensor]:
        """Return the features of the words, and the sparse label fractions of the spans."""
        word_fractions, span_fractions = self._lexicon.compute_label_fractions(document, is_training)
        return torch.cat([network.compute_shape_features(document.words), 3 * word_fractions], 1), span_fractions

    def _build_input(self, words: Words, word_features: Tensor) -> network.SentenceInput:
        return network.SentenceInput(self._vectors[words].flatten(1), word_features)

    def _compute_loss(self, member: EnsembleMember, indices: np.ndarray) -> Tensor:
        inputs = [self._build_input(self._documents[index].words, self._features[index][0]) for index in indices]
        scores, is_valid = member.network(inputs)
        fractions = pad_sequence([self._features[index][1].to_dense() for index in indices], batch_first=True)
        scores = scores + member.compute_lexicon_scores(fractions)
        labels = torch.where(is_valid, 0, -100)  # The cross-entropy ignores the label -100.
        for row, index in enumerate(indices):
            for start, end, type_name in self._documents[index].spans:
                if end - start <= network.MAX_SPAN_LENGTH:
                    labels[row, start, end - start - 1] = 1 + self._types.index(type_name)
        return nn.functional.cross_entropy(scores.flatten(0, 2), labels.flatten(), reduction="sum") / len(indices)

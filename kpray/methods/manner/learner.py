"""MANNER's two training stages and its decoding.

The first stage trains on episodes of the source, or of the labelled documents if there is no source. The second
adapts to the labelled documents as one support.
"""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from statistics import mode
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint

from kpray.corpora.document import Document, Span
from kpray.engine.hardware import Hardware
from kpray.engine.network import Network, check_finite
from kpray.engine.random_state import RandomState
from kpray.engine.tokenization import Window
from kpray.engine.trainer import Trainer, make_backward
from kpray.methods.base import Training
from kpray.methods.common.decoding import BIOES_TAGS, decode_bioes, encode_bioes
from kpray.methods.common.inference import FittedTagger, TaggingPipeline
from kpray.methods.common.span_scores import SpanProbabilities
from kpray.methods.common.training import build_training_report, load_encoder, make_batches
from kpray.methods.episodic.sentences import encode_word_labels
from kpray.methods.manner.heads import MannerHeads, WordLabels

DOCUMENT_BATCH_SIZE = 64


class LabelledDocument(NamedTuple):
    """A document's windows, and the BIOES label and the type label of each of its words."""

    windows: list[Window]
    positions: np.ndarray
    types: np.ndarray


type SupportAndQuery = tuple[Sequence[LabelledDocument], Sequence[LabelledDocument]]


def sample_episode(documents: Sequence[LabelledDocument], size: int, rng: np.random.Generator) -> SupportAndQuery:
    """Sample up to `size` documents as a disjoint support and query. The support gets the larger half."""
    sample = [documents[index] for index in rng.permutation(len(documents))[:size].tolist()]
    return sample[::2], sample[1::2]


def decode_logits(logits: Sequence[np.ndarray], threshold: float, types: Sequence[str]) -> list[tuple[Span, ...]]:
    """Return each document's best valid BIOES spans. A span has its words' most frequent type; the first wins a tie.

    Args:
        logits: For each document, a row per word with its BIOES logits followed by its type logits.
        threshold: The value added to the logit of O.
        types: The type names. It is empty if no labelled document has a span, and then no span is predicted.
    """
    shift, tag_count = threshold * np.array([tag == "O" for tag in BIOES_TAGS]), len(BIOES_TAGS)
    return [
        tuple(Span(start, end, types[mode(rows[start:end, tag_count:].argmax(1))]) for start, end, _ in spans if types)
        for rows, spans in zip(logits, decode_bioes([rows[:, :tag_count] + shift for rows in logits]), strict=True)
    ]


class MemoryLearner:
    """An encoder with frozen embeddings, and MANNER's heads."""

    def __init__(self, training: Training, hardware: Hardware) -> None:
        options, encoder = training.options, load_encoder(training, hardware)
        self._training, self._rng = training, RandomState(options.model_seed, hardware.device)
        self._config = options.build_optimizer_config(encoder.hidden_size)
        self._splitter = encoder.create_splitter(options.max_length, options.truncates)
        with self._rng.activate():
            self.heads = MannerHeads(encoder.hidden_size)
        self.network = Network(
            encoder, self.heads, hardware, frozen="embeddings", tuning=options.build_encoder_tuning()
        )

    def fit(self) -> FittedTagger:
        """Run both training stages, and return a tagger whose prototypes come from all the labelled documents."""
        training, options = self._training, self._training.options
        type_names = sorted({span.type for document in (*training.picks, *training.source) for span in document.spans})
        target = self._label_documents(training.picks, type_names)
        source = self._label_documents(training.source, type_names) or target
        rng = np.random.default_rng(options.model_seed)
        episodic_batches = [
            [sample_episode(source, options.episode_size, rng) for _ in range(options.batch_size)]
            for _ in range(options.count_steps(len(source)))
        ]
        supports = make_batches(target, options.support_size or len(target), options.support_steps, rng)
        report = {
            "episodes": build_training_report(self._train(episodic_batches, is_episodic=True)),
            "support": build_training_report(self._train([[(support, ())] for support in supports], is_episodic=False)),
        }
        self.network.release_training_state()
        with torch.no_grad(), self._rng.activate():
            states, labels = self._encode_episode((target, ()), is_training=False)
            type_labels, prototypes, _ = self.heads.compute_prototypes(self.heads.projection(states), labels)
        types = [type_names[label - 1] for label in type_labels.tolist()]
        decode, score = partial(decode_logits, types=types), partial(SpanProbabilities.from_bioes, types=types)
        pipeline = TaggingPipeline(self._splitter, partial(self._compute_logits, prototypes), decode, score)
        return FittedTagger(pipeline, training, len(BIOES_TAGS), report)

    def _train(self, batches: Sequence[Sequence[SupportAndQuery]], is_episodic: bool) -> list[float]:
        """Return each step's mean loss. Only the episodic stage updates the memory and schedules the learning rate."""

        @make_backward
        def backward_episode(episode: SupportAndQuery) -> torch.Tensor:
            states, labels = self._encode_episode(episode, is_training=True)
            return self.heads.compute_loss(states, labels, self._training.options.keyphrase_weight, is_episodic)

        def backward(episodes: Sequence[SupportAndQuery], loss_scale: float) -> torch.Tensor:
            return torch.stack([backward_episode(episode, loss_scale) for episode in episodes]).mean()

        config, callbacks = self._config if is_episodic else self._config.make_constant(), self._training.callbacks
        return Trainer(self.network.weights, backward, config, self._rng, len(batches), callbacks).fit(batches)

    def _label_documents(self, documents: Sequence[Document], type_names: Sequence[str]) -> list[LabelledDocument]:
        pairs = zip(documents, self._splitter.split([document.words for document in documents]), strict=True)
        return [
            LabelledDocument(windows, encode_bioes(document), encode_word_labels([document], type_names))
            for document, windows in pairs
        ]

    def _encode_episode(self, episode: SupportAndQuery, is_training: bool) -> tuple[torch.Tensor, WordLabels]:
        """Return the encoder's states and the labels of the episode's words, with the support first."""
        network, (support, query) = self.network.train(is_training), episode
        rows = [
            (window, document.positions[window.word_slice], document.types[window.word_slice], documents is support)
            for documents in (support, query)
            for document in documents
            for window in document.windows
        ]
        windows, positions, types, in_support = zip(*rows, strict=True)
        columns = np.concatenate(positions), np.concatenate(types), np.repeat(in_support, list(map(len, types)))
        return self._encode_windows(windows), WordLabels(*map(network.to_tensor, columns))

    def _encode_windows(self, windows: Sequence[Window]) -> torch.Tensor:
        """Return a state per word. The prototypes couple all words in one loss, so large episodes are checkpointed."""
        network, micro_batches = self.network, self.network.make_micro_batches(windows)
        if len(micro_batches) == 1 or not network.training:
            return network.encode_words([windows])
        # `checkpoint` reads from this tensor which device's dropout to replay, and that a backward pass is needed.
        dummy_input = torch.zeros((), device=network.hardware.device, requires_grad=True)
        states_by_window: dict[int, torch.Tensor] = {}
        for indices in micro_batches:
            batch = [windows[index] for index in indices]
            states = checkpoint(lambda batch, _: network.encode_words([batch]), batch, dummy_input, use_reentrant=True)
            word_counts = [len(window.first_token_indices) for window in batch]
            states_by_window.update(zip(indices, states.split(word_counts), strict=True))
        return torch.cat([states_by_window[index] for index in range(len(windows))])

    @torch.no_grad()
    def _compute_logits(self, prototypes: torch.Tensor, documents: Sequence[Sequence[Window]]) -> list[np.ndarray]:
        """Return, for each document's windows, a row per word with its BIOES logits followed by its type logits."""
        chunks = [np.zeros((0, len(BIOES_TAGS) + len(prototypes)), np.float32)]
        for batch in batched(filter(None, documents), DOCUMENT_BATCH_SIZE):
            states = self.network.eval().encode_words(batch)
            logits = torch.cat([self.heads.position_head(states), self.heads.projection(states) @ prototypes.T], 1)
            chunks.append(check_finite(logits).cpu().numpy())
        word_counts = [sum(len(window.first_token_indices) for window in windows) for windows in documents]
        return np.split(np.concatenate(chunks), np.cumsum(word_counts, dtype=int))[:-1]

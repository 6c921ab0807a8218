"""Fine-tuning a tagger in one or more stages."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from kpray.corpora.document import Document
from kpray.engine.callbacks import BestCheckpoint, TrainerCallback
from kpray.engine.hardware import Hardware
from kpray.engine.tagger import Example, Tagger
from kpray.engine.trainer import Trainer
from kpray.methods.base import Evaluation, Prediction, Training
from kpray.methods.common.decoding import TagSet, compute_cross_entropy
from kpray.methods.common.inference import FittedTagger
from kpray.methods.common.training import load_encoder, make_batches
from kpray.methods.finetune.inference import TrainedTagger
from kpray.methods.finetune.settings import EARLY_STOPPING_DOCUMENT_COUNT, Decoding, Options, build_stages


class TaggerLearner:
    """An untrained tagger and the examples of all documents that `fit` may train it on.

    Args:
        training: The model, its `TrainingSettings` and the caller's callbacks.
        hardware: The device and precision to train with.
        documents: The labelled documents of all stages.
        tag_set: The labels of the tagger.
        span_weight: The loss weight of every label except O.
        truncate: Whether to use only the first window of each document.
    """

    def __init__(
        self,
        training: Training,
        hardware: Hardware,
        documents: Sequence[Document],
        tag_set: TagSet,
        span_weight: float = 1,
        truncate: bool = False,
    ) -> None:
        self._training, options, encoder = training, training.options, load_encoder(training, hardware)
        splitter = encoder.create_splitter(options.max_length, truncate)
        label_weights = np.array([1, *[span_weight] * (len(tag_set.names) - 1)])
        self._examples: dict[Document, list[Example]] = {}
        document_windows = splitter.split([document.words for document in documents])
        for document, windows in zip(documents, document_windows, strict=True):
            labels = tag_set.encode_labels(document)
            self._examples[document] = [Example.from_window(window, labels, label_weights) for window in windows]
        ids = [example.ids for examples in self._examples.values() for example in examples]
        trained_ids = np.concatenate(ids) if ids and not options.weight_decay else None
        trainable = {"trained_ids": trained_ids, "tuning": options.build_encoder_tuning()}
        self.tagger = Tagger(encoder, len(label_weights), options.model_seed, hardware, **trainable)
        self.pipeline = TrainedTagger.from_tagger(self.tagger, splitter, tag_set)
        self.optimizer_config = options.build_optimizer_config(encoder.hidden_size)
        self._batch_rng = np.random.default_rng(options.model_seed)

    def fit(self, documents: Sequence[Document], step_count: int, callbacks: Sequence[TrainerCallback]) -> list[float]:
        """Train the current weights on `documents` with a new optimizer and schedule, and return each step's loss."""
        tagger, examples = self.tagger, [self._examples[document] for document in documents]
        batches = make_batches(examples, self._training.options.batch_size, step_count, self._batch_rng)
        callbacks = [*callbacks, *self._training.callbacks]
        trainer = Trainer(tagger.weights, tagger.backward, self.optimizer_config, tagger.rng, len(batches), callbacks)
        return trainer.fit(list(chain.from_iterable(batch)) for batch in batches)


class FineTunedTagger(FittedTagger[TrainedTagger]):
    """A fitted tagger that also reports its loss, and that can be exported."""

    def predict(self, evaluation: Evaluation) -> Prediction:
        loss = _compute_loss(self.pipeline.tag_set, evaluation.documents, self.get_logits(evaluation.documents))
        return replace(super().predict(evaluation), scores={"loss": loss})

    def export(self, decoding: Decoding) -> TrainedTagger:
        """Return a pipeline that reads whole documents, even if the training truncated them."""
        return replace(self.configure_pipeline(decoding), splitter=replace(self.pipeline.splitter, truncate=False))


def finetune_tagger(training: Training, hardware: Hardware) -> FineTunedTagger:
    """Train a tagger on each stage in turn. Without `training.picks`, its head stays random."""
    options: Options = training.options
    stages = build_stages(training.picks, training.source, options.target_shares) if training.picks else []
    documents = list(chain.from_iterable(stages))
    tag_set = TagSet.from_documents(documents)
    learner = TaggerLearner(training, hardware, documents, tag_set, options.keyphrase_weight, options.truncates)
    loss_curves = []
    for stage in stages:
        step_count = options.count_epochs(len(stage)) * math.ceil(len(stage) / options.batch_size)
        losses = learner.fit(stage, step_count, _create_early_stopping(training, learner.pipeline))
        loss_curves.append([round(loss, 4) for loss in losses])
    learner.tagger.release_training_state()
    report = {
        "learning_rate": learner.optimizer_config.learning_rate,
        "micro_batch_tokens": learner.tagger.max_tokens_per_batch,
        "losses": loss_curves,
    }
    return FineTunedTagger(learner.pipeline, training, len(tag_set.names), report)


def _create_early_stopping(training: Training, pipeline: TrainedTagger) -> list[BestCheckpoint]:
    """Return the callback that stops on the dev loss, if it is enabled. Its dev score is the negated loss."""
    options, dev = training.options, training.dev
    if not (options.early_stopping and dev):
        return []
    indices = np.random.default_rng(0).permutation(len(dev))[:EARLY_STOPPING_DOCUMENT_COUNT]
    sample = [dev[index] for index in indices.tolist()]
    windows = pipeline.splitter.split([document.words for document in sample])

    def compute_score() -> float:
        return -_compute_loss(pipeline.tag_set, sample, pipeline.compute_window_logits(windows))

    return [BestCheckpoint(compute_score, options.check_every, pipeline.tagger.offload_device, options.patience)]


def _compute_loss(tag_set: TagSet, documents: Sequence[Document], logits: Sequence[np.ndarray]) -> float:
    labels = [tag_set.encode_labels(document)[: len(rows)] for document, rows in zip(documents, logits, strict=True)]
    return compute_cross_entropy(np.concatenate(logits), np.concatenate(labels))

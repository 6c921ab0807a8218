"""The interface of a method: its declaration, its inputs and its outputs. Plug-ins import these classes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Protocol, Self

import numpy as np

from kpray.corpora.document import Document, Episode, Span
from kpray.engine.callbacks import TrainerCallback
from kpray.metrics.base import Metric as Metric
from kpray.models import ModelFiles
from kpray.phrases.statistics import MAX_POOL_WORDS, limit_word_count
from kpray.settings import Settings

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware

UNLABELLED_SAMPLE_SIZE = 1000  # The size of `Training.unlabelled`, unless the method declares `reads_pool`.
CALIBRATION_DOCUMENT_COUNT = 300  # The number of unlabelled documents on which a threshold is calibrated.

# The labels that a method trains on. With "nothing", "picks" (k sampled documents) or "pool" (all documents), it is
# evaluated on documents. With "episodes" or "sentences" of the training types, it is evaluated on episodes.
LearnsFrom = Literal["nothing", "picks", "pool", "episodes", "sentences"]


@dataclass(frozen=True)
class Training:
    """The input of `fit`: all data that a method may learn from.

    Attributes:
        options: The method's `Options`.
        model: The files of the `model` setting, or of `embedder` if the method has no other model.
        picks: The k labelled target documents in the sampler's order, or the whole pool.
        source: A random sample of the source corpus, or the sentences of the training types.
        dev: The labelled dev documents.
        unlabelled: A random sample of the pool, without labels.
        episodes: The training episodes.
        dev_episodes: The dev episodes.
        embedder: The files of the `embedder` setting, if the method also has a `model`.
        callbacks: Observers that the method passes to each `Trainer` of its outermost training loops.
        fraction: The fraction of the training to carry out. It is below 1 when a search asks for an early score. Then
            `callbacks` stop each `Trainer` in time; a method with its own loop must stop it itself.
    """

    options: Any
    model: ModelFiles | None = None
    picks: Sequence[Document] = ()
    source: Sequence[Document] = ()
    dev: Sequence[Document] = ()
    unlabelled: Sequence[Document] = ()
    episodes: Sequence[Episode] = ()
    dev_episodes: Sequence[Episode] = ()
    embedder: ModelFiles | None = None
    callbacks: Sequence[TrainerCallback] = ()
    fraction: float = 1


@dataclass(frozen=True)
class Evaluation:
    """The input of `predict`. A method may read the gold spans for its own metrics, but never for a prediction.

    Attributes:
        decoding: The method's `Decoding`.
        documents: The documents to predict, unless the method is episodic.
        episodes: The episodes whose queries to predict, if the method is episodic.
    """

    decoding: Any
    documents: Sequence[Document] = ()
    episodes: Sequence[Episode] = ()


@dataclass(frozen=True)
class Prediction:
    """The output of `predict`.

    Attributes:
        spans: The non-overlapping spans of each document, or of each query of each episode in order.
        words_read: The length of each document after truncation, if any. Gold spans beyond it are not scored.
        scores: The values of the metrics that the method declares, such as a loss.
        span_scores: For each document, the score of every span in `spans`, and of the candidates below the method's
            cut-off, which may overlap. Higher is better. A phrase has the best score of its occurrences. Without it,
            the phrases have no ranking, so there is no F1@k.
    """

    spans: Sequence[Sequence[Span]]
    words_read: Sequence[int] | None = None
    scores: dict[str, float] = field(default_factory=dict)
    span_scores: Sequence[Mapping[Span, float]] | None = None

    @classmethod
    def from_episodes(cls, spans: Sequence[Sequence[Sequence[Span]]], scores: dict[str, float] | None = None) -> Self:
        """Flatten `spans`, which holds the spans of each query of each episode."""
        return cls([query_spans for episode_spans in spans for query_spans in episode_spans], scores=scores or {})


class FittedModel(Protocol):
    """The output of `fit`."""

    @property
    def report(self) -> dict[str, Any]:
        """JSON-serializable statistics for the trial's record, such as the loss curve."""


class ExportedModel(Protocol):
    """A trained model with fixed decoding settings. Its class also has `load(directory, hardware, model_format)`."""

    def predict_documents(self, documents: Sequence[Document]) -> Prediction:
        """Return the `spans` of `documents`, and `span_scores` in [0, 1]."""

    def save(self, directory: Path) -> None: ...


def _count_no_documents(options: Any, k: int) -> int:
    return 0


def _reject_export(fitted: Any, decoding: Any) -> NoReturn:
    raise NotImplementedError("this method does not support export")


@dataclass(frozen=True, kw_only=True)
class MethodSpec:
    """A method's settings, capabilities and metrics. Built-in methods and plug-ins share these defaults.

    Attributes:
        version: A part of each trial's ID. Change it whenever a change to the method can change its results.
        learns_from: The labels that the method trains on.
        options_class: The settings of `fit`.
        decoding_class: The settings of `predict`. Trials that differ only in these share one training.
        metrics: The metrics that the method reports in `Prediction.scores`.
        predicts_types: If false, planning refuses a corpus whose spans have types.
        reads_pool: Whether `Training.unlabelled` should hold up to `MAX_POOL_WORDS` words instead of a small sample.
        supports_fraction: Whether a plug-in's `fit` honours `Training.fraction`. Built-in methods use `Trainer`.
        trained_as: The name of the method whose training this one shares, if it only decodes differently.
        estimate_cost: `(options, k, has_source)` gives the approximate cost of a training on k documents or
            episodes, in units of one prediction.
        build_notes: `(options, dev_document_count)` gives the sentences that a table's caption must include.
        count_source_documents: `(options, k)` gives the number of source documents to train on. A method supports a
            `source` corpus if it sets this.
        export: `(fitted, decoding)` gives a model that can be saved. A method supports `train` and `export` if it
            sets this.
    """

    version: int | str = 1
    learns_from: LearnsFrom = "picks"
    options_class: type[Settings] = Settings
    decoding_class: type[Settings] = Settings
    metrics: tuple[Metric, ...] = ()
    predicts_types: bool = True
    reads_pool: bool = False
    supports_fraction: bool = False
    trained_as: str | None = None
    estimate_cost: Callable[[Any, int, bool], float] = lambda options, k, has_source: k
    build_notes: Callable[[Any, int], list[str]] = lambda options, dev_document_count: []
    count_source_documents: Callable[[Any, int], int] = _count_no_documents
    export: Callable[[Any, Any], ExportedModel] = _reject_export

    @property
    def supports_source(self) -> bool:
        return self.count_source_documents is not _count_no_documents

    @property
    def supports_export(self) -> bool:
        return self.export is not _reject_export

    @property
    def is_episodic(self) -> bool:
        """Whether the method is evaluated on episodes instead of documents."""
        return self.learns_from in ("episodes", "sentences")

    @property
    def metric_names(self) -> tuple[str, ...]:
        return tuple(metric.name for metric in self.metrics)

    @property
    def metric_directions(self) -> dict[str, bool]:
        """`higher_is_better` by name, for the metrics that declare it."""
        return {metric.name: metric.higher_is_better for metric in self.metrics if metric.higher_is_better is not None}


class Method(Protocol):
    """A module in `kpray.methods.METHODS`, or a plug-in's adapter.

    A built-in method imports torch only inside `fit`, and the first line of its docstring is its description.
    """

    @property
    def spec(self) -> MethodSpec: ...

    def fit(self, training: Training, hardware: "Hardware") -> FittedModel:
        """Train a model on `hardware`. The result must depend only on `training`, including its seeds."""

    def predict(self, fitted: Any, evaluation: Evaluation) -> Prediction:
        """Apply the result of `fit`. A document's spans must not depend on the other documents."""


def sample_unlabelled_documents(pool: Sequence[Document], reads_pool: bool) -> tuple[Document, ...]:
    """Return `Training.unlabelled`: documents of `pool` without labels, in the same random order for every trial."""
    shuffled = map(pool.__getitem__, np.random.default_rng(0).permutation(len(pool)).tolist())
    sample = (Document(document.id, document.text, document.words) for document in shuffled)
    return tuple(limit_word_count(sample, MAX_POOL_WORDS) if reads_pool else islice(sample, UNLABELLED_SAMPLE_SIZE))

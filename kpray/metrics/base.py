"""The types that declare a metric and the function that computes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from kpray.corpora.document import Document, Episode, Span
from kpray.corpora.labels import CoarseTypeRule

# How a method is evaluated. "few_shot": on documents, after training on k of them or on none. "supervised": on
# documents, after training on the whole pool. "episodic": on the queries of N-way K-shot episodes.
type EvaluationKind = Literal["few_shot", "supervised", "episodic"]


@dataclass(frozen=True)
class Metric:
    """The declaration of a score.

    Attributes:
        name: The score's key in trial records, and its name in a sweep file's tables.
        higher_is_better: The direction, which a table needs to select on the metric or to mark its best value. It is
            None for a plug-in's metric that is declared by its name alone.
        description: For a built-in metric, the definition that table captions print. An empty one is not printed.
    """

    name: str
    higher_is_better: bool | None
    description: str = ""


@dataclass(frozen=True)
class ScoringInput:
    """The gold documents and the predictions of one split.

    Attributes:
        gold: The labelled documents. For episodes, these are the queries of all episodes, concatenated.
        predicted: The predicted spans of each document in `gold`.
        episodes: The episodes of an episodic evaluation.
        coarse: The rule that maps the corpus's types to coarse types, if it has one.
        span_scores: The scores of each document's predicted spans and further candidates, if the method has scores.
    """

    gold: Sequence[Document]
    predicted: Sequence[Sequence[Span]]
    episodes: Sequence[Episode] = ()
    coarse: CoarseTypeRule | None = None
    span_scores: Sequence[Mapping[Span, float]] | None = None


@dataclass(frozen=True)
class Scorer:
    """An entry of `kpray.metrics.SCORERS`.

    Attributes:
        compute: Returns scores by metric name. It omits a metric that does not apply to the corpus.
        metrics: The metrics that `compute` adds.
        kinds: The kinds of evaluation that run `compute`.
    """

    compute: Callable[[ScoringInput], dict[str, float]]
    metrics: Sequence[Metric]
    kinds: tuple[EvaluationKind, ...] = ("few_shot", "supervised", "episodic")


def declare_metrics(*names: str, higher_is_better: bool) -> tuple[Metric, ...]:
    """Return one `Metric` per name, all with the same direction."""
    return tuple(Metric(name, higher_is_better) for name in names)

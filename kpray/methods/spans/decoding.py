"""Greedy decoding of span probabilities into spans that do not overlap."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import Field

from kpray.corpora.document import Span
from kpray.corpora.words import remove_overlapping_spans

if TYPE_CHECKING:
    from torch import Tensor

MIN_PROBABILITY = 0.01  # Less probable spans are discarded before decoding, so no threshold may be lower.
ProbabilityThreshold = Annotated[float, Field(ge=MIN_PROBABILITY, lt=1)]


class ScoredSpan(NamedTuple):
    """A typed span and its probability. Instances are ordered by probability."""

    probability: float
    span: Span


def build_scored_spans(columns: Sequence["Tensor"], types: Sequence[str]) -> list[ScoredSpan]:
    """Return the spans above `MIN_PROBABILITY`. `columns` holds their probabilities, starts, ends and type indices."""
    rows = zip(*(column.tolist() for column in columns), strict=True)
    spans = (ScoredSpan(probability, Span(start, end, types[label])) for probability, start, end, label in rows)
    return [span for span in spans if span.probability > MIN_PROBABILITY]


def select_spans(documents: Iterable[list[ScoredSpan]], threshold: float) -> list[tuple[Span, ...]]:
    """Return each document's spans with a probability above `threshold`, except those that overlap a better one."""
    rankings = (sorted(scored_spans, reverse=True) for scored_spans in documents)
    return [remove_overlapping_spans(span for score, span in ranking if score > threshold) for ranking in rankings]

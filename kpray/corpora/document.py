"""The core data types: spans, documents and episodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    """The words `[start, end)` of a document, with a type. `KEY` is the type of untyped keyphrases."""

    start: int
    end: int
    type: str = "KEY"


def rank_spans(span_scores: Mapping[Span, float]) -> list[Span]:
    """Return the spans by descending score. Spans with equal scores are in text order."""
    return sorted(span_scores, key=lambda span: (-span_scores[span], span))


@dataclass(frozen=True, slots=True)
class Document:
    """A text with its labels.

    Attributes:
        id: An identifier that is unique in the document's split.
        text: The text.
        words: The words of `text`, or the tokens that the corpus file gives.
        spans: The gold spans, which index `words`. They are sorted and do not overlap.
        phrases: Every gold keyphrase, whether or not it occurs in `text`.
    """

    id: str
    text: str
    words: tuple[str, ...]
    spans: tuple[Span, ...] = ()
    phrases: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Episode:
    """An N-way K-shot task.

    Attributes:
        types: The N span types. They are sorted, since their order in a released file reveals the queries' types.
        support: The labelled sentences that a method may learn from.
        query: The sentences to tag.
    """

    types: tuple[str, ...]
    support: tuple[Document, ...]
    query: tuple[Document, ...]

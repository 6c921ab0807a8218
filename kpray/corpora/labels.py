"""The granularity of span types: fine (as annotated), coarse, or untyped."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Literal

from kpray.corpora.document import Document, Episode
from kpray.errors import InputError

LabelGranularity = Literal["fine", "coarse", "span"]
CoarseTypeRule = Literal["prefix", "suffix"]


def get_coarse_type(span_type: str, coarse: CoarseTypeRule | None) -> str:
    """Return the part of `span_type` before its first hyphen or after its last, or all of it if it has no hyphen.

    Raises:
        InputError: If `span_type` has a hyphen and `coarse` is None.
    """
    parts = span_type.split("-")
    if coarse is None and len(parts) > 1:
        raise InputError(
            f"the coarse type of '{span_type}' is ambiguous; in the corpus's entry, set "
            f"`coarse: prefix` for '{parts[0]}' or `coarse: suffix` for '{parts[-1]}'"
        )
    return parts[0 if coarse == "prefix" else -1] or span_type


def relabel_type(span_type: str, granularity: LabelGranularity, coarse: CoarseTypeRule | None) -> str:
    """Return the fine type `span_type` at `granularity`."""
    if granularity == "coarse":
        return get_coarse_type(span_type, coarse)
    return "KEY" if granularity == "span" else span_type


def relabel_document(document: Document, granularity: LabelGranularity, coarse: CoarseTypeRule | None) -> Document:
    """Return `document` with its types at `granularity`. Adjacent spans that get the same type are not merged."""
    if granularity == "fine":
        return document
    spans = tuple(span._replace(type=relabel_type(span.type, granularity, coarse)) for span in document.spans)
    return replace(document, spans=spans)


def relabel_episodes(
    episodes: Iterable[Episode], granularity: LabelGranularity, coarse: CoarseTypeRule | None
) -> tuple[Episode, ...]:
    """Return `episodes` with their types at `granularity`. A document in several episodes remains one object."""
    relabel_once = cache(lambda document: relabel_document(document, granularity, coarse))
    relabelled = []
    for episode in episodes:
        types = tuple(sorted({relabel_type(span_type, granularity, coarse) for span_type in episode.types}))
        support, query = tuple(map(relabel_once, episode.support)), tuple(map(relabel_once, episode.query))
        relabelled.append(Episode(types, support, query))
    return tuple(relabelled)

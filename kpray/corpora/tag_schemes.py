"""Sequence tags: detecting a file's tagging scheme, converting it to prefixed BIOES, and decoding tags to spans."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

from kpray.corpora.document import Span

type TagScheme = Literal["suffix", "bmes"]

OUTSIDE_TAGS = frozenset({"O", "o"})

_BIOES_TAG = re.compile(r"([BIESLU])(?:[-_](.+))?", re.IGNORECASE)  # L and U are BILOU's E and S.
_PREFIXED_TAG = re.compile(r"([BIMESLU])(?:[-_](.+))?", re.IGNORECASE)  # M is BMES's I.
_SUFFIXED_TAG = re.compile(r"(.+)[-_]([BIMESLU])", re.IGNORECASE)


def detect_scheme(tags: Iterable[str]) -> TagScheme | None:
    """Return the scheme that a file's `tags` confirm, or None if they need no conversion.

    `suffix` (`Food-B`, `Food-I`) requires a position on most tags, and a type that both begins and continues a span,
    so that unprefixed labels such as `Vitamin-B` and `Class-I` remain types. `bmes` requires a type with B, M and E.
    """
    distinct_tags = set(tags) - OUTSIDE_TAGS
    prefixed = [(match[1].upper(), match[2]) for tag in distinct_tags if (match := _PREFIXED_TAG.fullmatch(tag))]
    if len(prefixed) == len(distinct_tags):
        parts = set(prefixed)
        return "bmes" if any({("B", name), ("M", name), ("E", name)} <= parts for _, name in parts) else None
    suffixed = [(match[2].upper(), match[1]) for tag in distinct_tags if (match := _SUFFIXED_TAG.fullmatch(tag))]
    parts = set(suffixed)
    has_continued_span = any(position in "IEL" and ("B", name) in parts for position, name in parts)
    return "suffix" if len(suffixed) > len(distinct_tags) / 2 and has_continued_span else None


def convert_tags(tags: list[str], scheme: TagScheme | None) -> list[str]:
    """Return `tags` with their positions as prefixes, and I for M. Tags outside `scheme` are unchanged."""
    return [_convert_tag(tag, scheme) for tag in tags] if scheme else tags


def has_tag_prefix(tag: str) -> bool:
    """Return whether `tag` is a BIOES or BILOU position, optionally followed by a type."""
    return bool(_BIOES_TAG.fullmatch(tag))


def find_unprefixed_tags(tags: Iterable[str]) -> set[str]:
    """Return the `tags` that are neither O nor prefixed."""
    return {tag for tag in set(tags) - OUTSIDE_TAGS if not has_tag_prefix(tag)}


def convert_tags_to_spans(tags: Sequence[str]) -> tuple[Span, ...]:
    """Decode BIO, BIOES, BILOU or IO `tags` as seqeval does in its default, lenient mode.

    An I that continues no span starts one. An unprefixed label counts as an I of that type, and a tag without a type
    has the type `KEY`.
    """
    spans = []
    start, open_type = 0, None
    for index, tag in enumerate([*tags, "O"]):
        if tag == "O" and not open_type:
            continue
        prefix, tag_type = _parse_tag(tag)
        if open_type and (tag_type != open_type or prefix in "BSU"):
            spans.append(Span(start, index, open_type))
            open_type = None
        if tag_type and not open_type:
            start, open_type = index, tag_type
        if tag_type and prefix in "ESLU":
            spans.append(Span(start, index + 1, tag_type))
            open_type = None
    return tuple(spans)


@lru_cache(maxsize=4096)
def _convert_tag(tag: str, scheme: TagScheme) -> str:
    if scheme == "suffix" and (match := _SUFFIXED_TAG.fullmatch(tag)):
        tag = f"{match[2]}-{match[1]}"
    return f"I{tag[1:]}" if tag[:1] in ("M", "m") and _PREFIXED_TAG.fullmatch(tag) else tag


@lru_cache(maxsize=4096)
def _parse_tag(tag: str) -> tuple[str, str | None]:
    """Return the upper-case prefix and the type of `tag`. The type of O is None."""
    if tag in OUTSIDE_TAGS:
        return "O", None
    match = _BIOES_TAG.fullmatch(tag)
    return (match[1].upper(), match[2] or "KEY") if match else ("I", tag)

"""Building a type split: train, dev and test parts that share neither span types nor sentences."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from random import Random
from typing import Literal

from kpray.corpora.document import Document, Span
from kpray.corpora.labels import CoarseTypeRule, get_coarse_type
from kpray.corpora.records import Record
from kpray.corpora.splitting import compute_fingerprint
from kpray.errors import InputError

TypeSplit = Literal["intra", "inter"]

_HELD_OUT_TYPE_FRACTION = 0.2  # It applies to each of dev and test.
_MAX_UNSPLIT_WORD_COUNT = 64
_SENTENCE_TERMINATORS = {".", "?", "!", "。", "？", "！"}


def build_type_split(
    documents: Mapping[str, Sequence[Document]], split: TypeSplit, coarse: CoarseTypeRule | None, seed: int
) -> dict[str, tuple[Document, ...]]:
    """Return, for train, dev and test, the sentences of its `documents` that have a span of one of its types.

    Spans of other parts' types are removed. A sentence that occurs in several parts belongs to test, or else to dev.
    """
    all_types = {span.type for part in documents.values() for document in part for span in document.spans}
    parts_by_type = assign_types_to_parts(all_types, split, coarse, seed, has_dev=bool(documents["dev"]))
    parts, seen_fingerprints = {}, set[bytes]()
    for part in ("test", "dev", "train"):
        sentences = [sentence for document in documents[part] for sentence in split_into_sentences(document)]
        part_types = {span_type for span_type in all_types if parts_by_type[span_type] == part}
        unseen = (sentence for sentence in sentences if compute_fingerprint(sentence.text) not in seen_fingerprints)
        filtered = (_filter_spans(sentence, part_types) for sentence in unseen)
        parts[part] = tuple(sentence for sentence in filtered if sentence.spans)
        seen_fingerprints.update(compute_fingerprint(sentence.text) for sentence in sentences)
    return parts


def assign_types_to_parts(
    types: Iterable[str], split: TypeSplit, coarse: CoarseTypeRule | None, seed: int, has_dev: bool = True
) -> dict[str, str]:
    """Return the part of each of `types`: train, test or, if `has_dev`, dev.

    An `intra` split assigns whole coarse types. An `inter` split distributes the fine types of each coarse type.

    Raises:
        InputError: If there are fewer assignable types than parts.
    """
    rng, held_out_parts = Random(f"types {seed}"), ("dev", "test") if has_dev else ("test",)
    groups: dict[str, list[str]] = {}
    for span_type in sorted(types):
        key = get_coarse_type(span_type, coarse) if coarse or split == "intra" else span_type
        groups.setdefault(key, []).append(span_type)
    shuffled = [rng.sample(group, len(group)) for group in rng.sample([*groups.values()], len(groups))]
    units = shuffled if split == "intra" else [[span_type] for group in shuffled for span_type in group]
    if len(units) <= len(held_out_parts):
        noun, names = ("coarse types", groups) if split == "intra" else ("types", [unit[0] for unit in units])
        raise InputError(
            f"an {split} split needs {len(held_out_parts) + 1} {noun}, "
            f"and the corpus has {len(units)}: {', '.join(sorted(names)) or 'it has no spans'}"
        )
    parts = _interleave_parts(len(units), held_out_parts)
    return {span_type: part for unit, part in zip(units, parts, strict=True) for span_type in unit}


def split_into_sentences(document: Document) -> list[Document]:
    """Split a long document into sentences, since a whole abstract has too many spans for a K~2K episode.

    A sentence ends at a terminator before a capital, or before any letter if the text has no capitals, but never
    inside a span.
    """
    words = document.words
    if len(words) <= _MAX_UNSPLIT_WORD_COUNT:
        return [document]
    is_sentence_start = str.isupper if any(map(str.isupper, document.text)) else str.isalpha
    inner_indices = {index for start, end, _ in document.spans for index in range(start + 1, end)}
    boundaries = [
        index
        for index, (previous_word, word) in enumerate(pairwise(words), 1)
        if previous_word in _SENTENCE_TERMINATORS and is_sentence_start(word[:1]) and index not in inner_indices
    ]
    return [
        _slice_document(document, f"{document.id}/{number}", start, end)
        for number, (start, end) in enumerate(pairwise([0, *boundaries, len(words)]), 1)
    ]


def _interleave_parts(count: int, held_out_parts: Sequence[str]) -> list[str]:
    """Return `count` evenly interleaved part names. If possible each occurs twice, so that episodes can be 2-way."""
    min_quota = 2 if count >= 2 * (len(held_out_parts) + 1) else 1
    quotas = dict.fromkeys(held_out_parts, max(round(_HELD_OUT_TYPE_FRACTION * count), min_quota))
    quotas["train"] = count - sum(quotas.values())
    positions = sorted(((index + 0.5) / quota, part) for part, quota in quotas.items() for index in range(quota))
    return [part for _, part in positions]


def _slice_document(document: Document, sentence_id: str, start: int, end: int) -> Document:
    words = document.words[start:end]
    spans = (span for span in document.spans if start <= span.start < end)
    shifted_spans = tuple(Span(span.start - start, span.end - start, span.type) for span in spans)
    return Record(document.id, sentence_id, " ".join(words), True, [], words, shifted_spans).to_document()


def _filter_spans(sentence: Document, types: set[str]) -> Document:
    spans = tuple(span for span in sentence.spans if span.type in types)
    return Record(sentence.id, sentence.id, sentence.text, True, [], sentence.words, spans).to_document()

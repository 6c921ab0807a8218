"""Reading a partly labelled file, such as a sheet that `kpray pick` wrote and a user filled in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from kpray.corpora.document import Document
from kpray.corpora.reading import build_documents, open_corpus
from kpray.corpora.separators import SEPARATOR_PATTERN
from kpray.corpora.words import find_absent_phrases
from kpray.errors import InputError


@dataclass(frozen=True)
class Annotations:
    """The contents of a partly labelled file.

    Attributes:
        documents: The labelled documents.
        unlabelled: The unlabelled documents that have text.
        absent_phrase_messages: A message, with file and line, for each phrase that does not occur in its text.
    """

    documents: list[Document]
    unlabelled: list[Document]
    absent_phrase_messages: list[str]


def read_annotations(source: Any, read_options: Mapping[str, Any]) -> Annotations:
    """Read the sheet, or any other labelled file or data, `source`. `read_options` are `ReadOptions` fields.

    Raises:
        InputError: A labelled row has no text, no row is labelled, or no keyphrase occurs in its text.
    """
    file = open_corpus(source, **read_options)
    file.require_label_column()
    records = list(file.read_records())
    labelled, unlabelled, messages = [], [], list[str]()
    for record, document in zip(records, build_documents(records), strict=True):
        if record.labelled and not record.text:
            raise InputError(f"{record.location}: the row has labels but no text")
        if record.labelled:
            labelled.append(document)
        elif record.text:
            unlabelled.append(document)
        messages += _describe_absent_phrases(record.location, document, file.columns.separators.primary)
    if not labelled:
        raise InputError(f"{file.path}: no row is labelled; fill in '{file.columns.labels[0]}'")
    if not any(document.spans for document in labelled):
        hint = f" ({messages[0]} does not)" if messages else ""
        raise InputError(
            f"{file.path}: no row has a keyphrase that occurs in its text, so there is nothing to learn{hint}"
        )
    return Annotations(labelled, unlabelled, messages)


def _describe_absent_phrases(location: str, document: Document, separator: str) -> Iterator[str]:
    """Yield a message for each absent phrase. If a part of it occurs, the message names the wrong separator."""
    parts_by_phrase = {phrase: SEPARATOR_PATTERN.split(phrase) for phrase in find_absent_phrases(document)}
    all_parts = tuple(chain.from_iterable(parts_by_phrase.values()))
    absent_parts = set(find_absent_phrases(replace(document, phrases=all_parts))) if all_parts else set()
    for phrase, parts in parts_by_phrase.items():
        cause = ""
        if not absent_parts.issuperset(parts):
            cause = f"phrases are separated by {separator!r} here, not by {phrase[len(parts[0])]!r}: "
        yield f"{location} (id {document.id}): {cause}'{phrase}'"

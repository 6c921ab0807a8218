"""Parsing a `Row` into a `Record`, and a `Record` into a `Document`.

Loading parses every row of a corpus, but splits words and marks phrases only in the rows that it selects. A record is
the cheap first half of that work.
"""

import html
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from kpray.corpora import cells, tag_schemes
from kpray.corpora.columns import Columns, map_column_names, parse_column_type
from kpray.corpora.document import Document, Span
from kpray.corpora.formats import streams
from kpray.corpora.formats.streams import Row, normalize_column_name, normalize_nfc
from kpray.corpora.offsets import SUGGESTION_SUFFIX, AnnotatedText, align_spans, parse_character_span, split_at_spans
from kpray.corpora.separators import split_phrases
from kpray.corpora.words import casefold_text, mark_labels, select_longest_spans, split_words
from kpray.errors import InputError

_HTML_TAG = re.compile(r"<(?:/?[a-zA-Z]|!)[^<>]*>")


class Record(NamedTuple):
    """A validated row, before its words are split and its phrases are marked.

    Attributes:
        location: The file and line, for error messages.
        id: The document ID. It may not be unique yet.
        text: The text in NFC.
        labelled: False for null labels or a blank CSV cell, and True for an empty list or a dash.
        phrases: The keyphrases as listed, including duplicates and those that are absent from the text.
        tokens: The words, if the file's tags or character spans determine them.
        spans: The spans over `tokens`. They may nest.
        phrases_by_type: The phrases of each column, if the columns are types.
    """

    location: str
    id: str
    text: str
    labelled: bool
    phrases: list[str]
    tokens: Sequence[str] | None = None
    spans: tuple[Span, ...] = ()
    phrases_by_type: dict[str, list[str]] | None = None

    def to_document(self) -> Document:
        """Return the document, with non-overlapping spans and with phrases that are distinct ignoring case."""
        phrases = self.phrases
        if self.tokens is None:
            words = tuple(map(sys.intern, split_words(self.text)))  # Interning lets the documents share their words.
            spans = self._mark_phrases(words)
        else:
            words, spans = tuple(self.tokens), select_longest_spans(self.spans)
            phrases = phrases or [" ".join(words[start:end]) for start, end, _ in self.spans]
        distinct_phrases: dict[str, str] = {}
        for phrase in phrases:
            distinct_phrases.setdefault(casefold_text(phrase), phrase)
        return Document(self.id, self.text, words, spans, tuple(distinct_phrases.values()))

    def _mark_phrases(self, words: tuple[str, ...]) -> tuple[Span, ...]:
        if not self.phrases_by_type:
            return mark_labels(self.text, words, self.phrases)
        return select_longest_spans(
            span._replace(type=span_type)
            for span_type, phrases in self.phrases_by_type.items()
            for span in mark_labels(self.text, words, phrases)
        )


def parse_record(row: Row, row_number: int, columns: Columns) -> Record:
    """Parse the `columns` of `row`. `row_number` counts from 1, and is the ID of a row that has none.

    Raises:
        InputError: A cell is malformed, or the text exceeds `MAX_DOCUMENT_CHARACTERS`.
    """
    try:
        record = _parse_cells(row, row_number, columns)
    except ValueError as error:
        raise InputError(f"{row.location}: {error}") from None
    if len(record.text) > streams.MAX_DOCUMENT_CHARACTERS:
        raise streams.make_length_error(row.location, "document")
    return record


def _parse_cells(row: Row, row_number: int, columns: Columns) -> Record:
    location, fields = row
    text_columns = (columns.tokens,) if columns.tokens else columns.text
    text_cells = [cells.get_cell(fields, name) for name in text_columns]
    if text_cells[0] is None and {*map(normalize_column_name, text_columns)}.isdisjoint(map_column_names([row])):
        raise ValueError(f"the row has no '{text_columns[-1]}'")
    document_id = cells.convert_to_text(cells.get_cell(fields, columns.id)).strip() or str(row_number)
    if columns.is_table:
        document_id = cells.unescape_formula(document_id)

    spans: tuple[Span, ...]
    if columns.tokens:
        tag_cell = cells.get_cell(fields, columns.tags)
        labelled = not _is_unlabelled(tag_cell, "", columns)
        labels = cells.parse_tokens(tag_cell) if labelled else None
        tokens, spans = _parse_tagged_tokens(cells.parse_tokens(text_cells[0]), labels, columns.tag_scheme)
        text = " ".join(tokens)
    else:
        text, tokens, spans, labelled = _join_text_cells(text_cells, columns), None, (), False

    phrases: list[str] = []
    phrases_by_type: dict[str, list[str]] | None = {} if columns.column_types else None
    for name in columns.keyphrases:
        if (cell_phrases := _parse_phrase_cell(cells.get_cell(fields, name), text, columns)) is not None:
            labelled = labelled or tokens is None  # Beside tokens, only the tags decide whether the row is labelled.
            phrases += cell_phrases
            if phrases_by_type is not None:
                phrases_by_type.setdefault(_get_span_type(name), []).extend(cell_phrases)

    if columns.spans and not _is_unlabelled(span_cell := cells.get_cell(fields, columns.spans), "", columns):
        raw_text = text_cells[0] if len(text_cells) == 1 and isinstance(text_cells[0], str) else text
        if annotated := _parse_span_cell(span_cell, raw_text, phrases if labelled else None, columns):
            tokens, spans = split_at_spans(*annotated)
            labelled, phrases = True, phrases or annotated.get_phrases()
    return Record(location, document_id, text, labelled, phrases, tokens, spans, phrases_by_type)


def _get_span_type(column_name: str) -> str:
    if normalize_column_name(column_name) == "keyphrases":
        return "KEY"
    return normalize_nfc(parse_column_type(column_name) or column_name).strip()


def _join_text_cells(text_cells: list[Any], columns: Columns) -> str:
    parts = [cells.convert_to_text(cell).strip() for cell in text_cells]
    if columns.is_table:
        parts = [cells.unescape_formula(part).strip().replace("\r\n", "\n").replace("\r", "\n") for part in parts]
    text = "\n".join(filter(None, parts))
    return normalize_nfc(html.unescape(_HTML_TAG.sub(" ", text))).strip() if columns.html else text


def _is_unlabelled(cell: Any, text: str, columns: Columns) -> bool:
    is_table_string = columns.is_table and isinstance(cell, str)
    return cells.is_blank_or_printed_null(cell, text) if is_table_string else cells.is_null(cell)


def _parse_phrase_cell(cell: object, text: str, columns: Columns) -> list[str] | None:
    """Return the phrases of `cell`, which labels `text`, or None if the cell is unlabelled."""
    if _is_unlabelled(cell, text, columns):
        return None
    if (items := cells.parse_list(cell)) is not None:
        return cells.convert_to_phrases(items)
    value = cells.convert_to_text(cell).strip()
    if cells.is_no_keyphrase_marker(value):
        return []
    phrases = cells.convert_to_phrases(split_phrases(value, text, columns.separators, columns.is_table))
    if not columns.is_table:
        return phrases
    if phrases and value.endswith("."):
        phrases[-1] = cells.remove_full_stop(phrases[-1], text)
    if "'" in value or "#" in value:
        phrases = list(map(cells.unescape_formula, phrases))
        for phrase in phrases:
            cells.check_not_evaluated(phrase, text)
    return [] if len(phrases) == 1 and cells.is_no_keyphrase_marker(phrases[0]) else phrases or None


def _parse_span_cell(cell: object, text: str, phrases: list[str] | None, columns: Columns) -> AnnotatedText | None:
    """Return the spans of `cell` without the suggestions of `pick`, or None if it has only suggestions."""
    items = cells.parse_list(cell)
    if items is None and not cells.is_no_keyphrase_marker(cells.unescape_formula(str(cell).strip())):
        raise ValueError(f"expected a list of spans in '{columns.spans}', found {str(cell)[:40]}")
    spans = [span for span in map(parse_character_span, items or []) if not span.type.endswith(SUGGESTION_SUFFIX)]
    if items and not spans:
        return None
    text = cells.unescape_formula(text) if columns.is_table else text
    return align_spans(text, spans, phrases, columns.partial_words, columns.is_doccano)


def _parse_tagged_tokens(
    tokens: list[Any], labels: list[Any] | None, scheme: tag_schemes.TagScheme | None
) -> tuple[list[str], tuple[Span, ...]]:
    """Return the words and their spans.

    `labels` has a tag per token, or is None for an unlabelled row. If `tokens` has a list per sentence, so must
    `labels`, whose lists may then contain word spans instead of tags.
    """
    if tokens and isinstance(tokens[0], list):
        if not all(isinstance(sentence, list) for sentence in tokens + (labels or [])):
            raise ValueError("the tokens are grouped by sentence, so their labels must be too")
        tokens, labels = ([item for sentence in groups for item in sentence] for groups in (tokens, labels or []))
        if not labels or isinstance(labels[0], list):
            return cells.convert_to_texts(tokens), tuple(_parse_word_span(label, len(tokens)) for label in labels)
    if labels is not None and len(labels) != len(tokens):
        raise ValueError(f"{len(tokens)} tokens but {len(labels)} tags")
    tags = tag_schemes.convert_tags(cells.convert_to_texts(labels or []), scheme)
    _validate_tags(set(tags))
    return cells.convert_to_texts(tokens), tag_schemes.convert_tags_to_spans(tags)


def _parse_word_span(label: object, word_count: int) -> Span:
    match label:
        case [int(first_index), int(last_index), str(span_type)] if 0 <= first_index <= last_index < word_count:
            return Span(first_index, last_index + 1, normalize_nfc(span_type))
    raise ValueError(f"{label} is not [first word, last word, type] within {word_count} words")


def _validate_tags(tags: set[str]) -> None:
    """Raise ValueError if one of a document's `tags` has no letter, or if only some of them have a prefix."""
    unprefixed_tags = sorted(tag_schemes.find_unprefixed_tags(tags))
    for tag in unprefixed_tags:
        if not any(map(str.isalpha, tag)):
            advice = ", or list the names of the integers in `tag_names`" if tag.isdigit() else ""
            raise ValueError(f"'{tag}' is not a tag; write names such as O, B-KEY and I-KEY{advice}")
    if unprefixed_tags and any(map(tag_schemes.has_tag_prefix, tags)):
        raise ValueError(f"the tag '{unprefixed_tags[0]}' lacks the prefix (B-, I-) that others in this document have")

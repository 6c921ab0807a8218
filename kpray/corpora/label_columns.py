"""Inferring what a file's label columns mean by comparing their cells with the texts."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

from kpray.corpora import cells
from kpray.corpora.columns import Columns, get_list_items, has_character_spans, map_column_names, parse_column_type
from kpray.corpora.formats.streams import Row, normalize_column_name, warn_once
from kpray.corpora.records import parse_record
from kpray.corpora.separators import SEPARATOR_PATTERN, LabelCell, Separators, infer_separators
from kpray.corpora.spec import ReadOptions
from kpray.corpora.words import casefold_text, mark_labels, split_words
from kpray.errors import InputError

# These match normalized column names.
_NON_TYPE_NAME = re.compile(r"key(word|phrase)|phrases?$|^(tags?|labels?|terms?|topics?|kws?|gold)$|annotat|rater")
_POSSIBLE_LABEL_NAME = re.compile(r"key(word|phrase)|span|label|entit(y|ies)|annotation|mention|tags?$|^ner$|^ents$")
_CERTAIN_LABEL_NAMES = ("keyphrases", "keywords", "keyphrase", "keyword", "phrases", "spans", "entities")
_METADATA_NAME = re.compile(
    r"title|subject|headline|summary|snippet|author|user|sender|url|note|comment|suggest|predict"
)

SUGGESTIONS_COLUMN = "suggestions"
_MIN_QUOTED_FRACTION, _MAX_PHRASE_WORDS = 0.75, 12  # These identify a column of phrases by its content alone.
_MAX_SHARED_FRACTION = 0.2  # Two columns are types only if they share at most this fraction of their distinct phrases.


def remove_labels(columns: Columns) -> Columns:
    """Return `columns` without label columns, so that every record is unlabelled."""
    return replace(columns, keyphrases=(), tags=None, spans=None)


def resolve_label_columns(
    columns: Columns, options: ReadOptions, sample: Sequence[Row], read_rows: Callable[[], Iterator[Row]]
) -> Columns:
    """Return `columns` with `separators` and `column_types` set.

    Args:
        columns: The result of `find_columns`.
        options: The user's options, which take precedence over inference.
        sample: The file's first rows.
        read_rows: A function that streams all rows, since `sample` may contain no string of several phrases.

    Raises:
        InputError: A column appears to contain labels but cannot be interpreted, or the separator is ambiguous.
    """
    if not (options.keyphrases or columns.tags or columns.spans) and columns.is_table:
        columns = _add_type_columns(sample, columns, read_rows)
    if not columns.labels:
        _check_no_unread_labels(sample, columns)
    if not columns.keyphrases:
        return columns
    for name in columns.keyphrases:
        _check_no_typed_pairs(sample, columns, name)
    if options.separator:
        columns = replace(columns, separators=Separators(options.separator))
    elif not all(_has_only_lists(sample, name) for name in columns.keyphrases):
        may_be_space = columns.html and list(map(normalize_column_name, columns.keyphrases)) == ["tags"]
        separators = infer_separators(_iterate_string_cells(read_rows(), columns), columns.is_table, may_be_space)
        columns = replace(columns, separators=separators)
    if options.column_types is not None:
        return replace(columns, column_types=options.column_types)
    has_types = columns.column_types or any(map(parse_column_type, columns.keyphrases))
    return replace(columns, column_types=has_types or _are_columns_types(sample, columns))


def find_phrase_columns(sample: Sequence[Row], columns: Columns) -> list[str]:
    """Return the unread columns in which most strings start with a phrase of their row's text."""
    names = []
    for name in _get_unread_names(sample, columns):
        matches = [
            any(map(str.isalpha, phrase)) and phrase in (text := _read_folded_text(row, columns)) and phrase != text
            for row in sample
            if isinstance(cell := row.fields.get(name), str)
            and (phrase := casefold_text(SEPARATOR_PATTERN.split(cell)[0].strip()))
        ]
        if sum(matches) > len(matches) / 2:
            names.append(name)
    return names


def check_row_has_no_labels(row: Row, columns: Columns) -> None:
    """Raise InputError if `row` lacks the label columns of the first rows and has labels under another key."""
    spellings = map_column_names([row])
    if spellings.keys().isdisjoint(map(normalize_column_name, (*columns.labels, *columns.keyphrases))):
        for name in filter(None, map(spellings.get, _CERTAIN_LABEL_NAMES)):
            if row.fields[name] and not cells.is_null(row.fields[name]):
                advice = "name the column to read with `keyphrases` or `spans`"
                raise InputError(f"{row.location}: the labels are in '{name}', unlike in other rows; {advice}")


def _add_type_columns(sample: Sequence[Row], columns: Columns, read_rows: Callable[[], Iterator[Row]]) -> Columns:
    """Return `columns` with a column per type, if the table has no other label and several columns quote its texts."""
    if any(_has_value(row, name) for row in sample for name in columns.keyphrases):
        return columns
    names = [name for name in _get_unread_names(sample, columns) if _is_type_column(sample, columns, name)]
    typed_columns = replace(columns, keyphrases=tuple(names), column_types=True)
    if not _are_columns_types(sample, typed_columns):
        return columns
    if columns.keyphrases and any(_has_value(row, name) for row in read_rows() for name in columns.keyphrases):
        return columns
    warn_once(f"{sample[0].location}: the columns {', '.join(names)} are read as keyphrases of those types")
    return typed_columns


def _has_value(row: Row, name: str) -> bool:
    return not cells.is_null(cell := row.fields.get(name)) and bool(str(cell).strip())


def _is_type_column(sample: Sequence[Row], columns: Columns, name: str) -> bool:
    """Return whether most cells of column `name` start with a short phrase that is a part of their row's text."""
    if _METADATA_NAME.search(normalize_column_name(name)) or not name.strip():
        return False
    matches = []
    for row in sample:
        value = str(row.fields.get(name)).strip()
        if _has_value(row, name) and not cells.is_no_keyphrase_marker(value):
            phrase, text = SEPARATOR_PATTERN.split(value)[0].strip(" ."), _read_text(row, columns)
            words = split_words(text)
            is_short = any(map(str.isalpha, phrase)) and len(split_words(phrase)) < min(len(words), _MAX_PHRASE_WORDS)
            matches.append(is_short and bool(mark_labels(text, words, [phrase])))
    return sum(matches) > _MIN_QUOTED_FRACTION * len(matches)


def _get_unread_names(sample: Sequence[Row], columns: Columns) -> list[str]:
    """Return the columns that are not read, except the suggestions of `pick`, which are never labels."""
    names = dict.fromkeys(name for row in sample for name in row.fields)
    used_names = (columns.id, columns.tokens, *columns.text)
    return [name for name in names if name not in used_names and normalize_column_name(name) != SUGGESTIONS_COLUMN]


def _read_text(row: Row, columns: Columns) -> str:
    return parse_record(row, 0, remove_labels(columns)).text


def _read_folded_text(row: Row, columns: Columns) -> str:
    return casefold_text(_read_text(row, columns))


def _has_only_lists(sample: Sequence[Row], name: str) -> bool:
    cell_types = {type(row.fields.get(name)) for row in sample}
    return list in cell_types and str not in cell_types


def _iterate_string_cells(rows: Iterator[Row], columns: Columns) -> Iterator[LabelCell]:
    """Yield the label cells that are strings of phrases, as opposed to lists, nulls and no-keyphrase markers."""
    for row in rows:
        for name in columns.keyphrases:
            cell = cells.get_cell(row.fields, name)
            if not isinstance(cell, str) or cells.is_blank_or_printed_null(cell) or cells.is_no_keyphrase_marker(cell):
                continue
            try:
                is_list = cells.parse_list(cell) is not None
            except ValueError as error:
                raise InputError(f"{row.location}: {error}") from None
            if not is_list:
                yield LabelCell(row.location, cells.convert_to_text(cell), partial(_read_text, row, columns))


def _are_columns_types(sample: Sequence[Row], columns: Columns) -> bool:
    """Return whether the columns of phrases are types, unlike `keyword1` and `keyword2` or two annotators' columns."""
    stems = {re.sub(r"\d+", "", normalize_column_name(name)) for name in columns.keyphrases}
    if len(stems) < max(len(columns.keyphrases), 2) or any(map(_NON_TYPE_NAME.search, stems)):
        return False
    phrase_sets = [
        {casefold_text(phrase) for row in sample for phrase in parse_record(row, 0, single_column).phrases}
        for single_column in (replace(columns, keyphrases=(name,), spans=None) for name in columns.keyphrases)
    ]
    pairs = combinations(phrase_sets, 2)
    return all(len(first & second) <= _MAX_SHARED_FRACTION * min(len(first), len(second)) for first, second in pairs)


def _check_no_typed_pairs(sample: Sequence[Row], columns: Columns, name: str) -> None:
    """Raise InputError if column `name` has `[phrase, type]` pairs, which would be joined like lists of two tokens."""
    items = get_list_items(sample, name)
    if not items or not all(isinstance(item, list | tuple) and list(map(type, item)) == [str, str] for item in items):
        return
    matches = [
        casefold_text(pair[0]) in text and casefold_text(" ".join(pair)) not in text and any(map(str.isalpha, pair[1]))
        for row in sample
        for text in [_read_folded_text(row, columns)]
        for pair in get_list_items([row], name)
    ]
    if sum(matches) > len(matches) / 2:
        advice = "give types in character `spans`, or in one column of `keyphrases` per type"
        raise InputError(f"{sample[0].location}: the item {list(items[0])} in '{name}' is not a phrase; {advice}")


def _check_no_unread_labels(sample: Sequence[Row], columns: Columns) -> None:
    """Raise InputError if a file that would be read as unlabelled has a column that appears to contain labels."""
    phrase_columns = find_phrase_columns(sample, columns)
    for name in _get_unread_names(sample, columns):
        is_structured = get_list_items(sample, name) or any(isinstance(row.fields.get(name), dict) for row in sample)
        has_label_name = _POSSIBLE_LABEL_NAME.search(normalize_column_name(name))
        has_spans = normalize_column_name(name) != "tokens" and has_character_spans(sample, name)
        if has_spans or (has_label_name and (is_structured or name in phrase_columns)):
            location, fields = next(row for row in sample if row.fields.get(name))
            advice = "name the column with `keyphrases` for phrases, `spans` for offsets, or `tags` beside `tokens`"
            raise InputError(f"{location}: cannot interpret the labels in '{name}' ({fields[name]!s:.40}); {advice}")

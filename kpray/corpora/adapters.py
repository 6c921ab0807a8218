"""Selecting the adapter for a file's row layout, and the adapters for integer tags and for one word per row."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise

from kpray.corpora.annotation_tools import Adapter, select_tool_adapter
from kpray.corpora.cells import convert_to_text, parse_tokens
from kpray.corpora.columns import TAG_COLUMNS, TOKEN_COLUMNS, map_column_names
from kpray.corpora.formats.streams import MAX_DOCUMENT_CHARACTERS, Row, Stream, make_length_error, normalize_column_name
from kpray.corpora.spec import ReadOptions, get_tag_names_path
from kpray.corpora.tag_schemes import has_tag_prefix
from kpray.errors import InputError

# The normalized column names of a table with one word per row, in order of preference.
_WORD_COLUMNS = ("word", "token", *TOKEN_COLUMNS, "text")
_WORD_TAG_COLUMNS = ("tag", "label", "nertag", "biotag", *TAG_COLUMNS)
_GROUP_COLUMNS = ("docid", "documentid", "doc", "document", "sentenceid", "sentid", "sentence", "sentenceidx", "sent")


def select_adapter(
    sample: Sequence[Row], options: ReadOptions, stream: Stream | None, ignore_labels: bool
) -> Adapter | None:
    """Return the adapter that the file's rows need, or None if they need none.

    Args:
        sample: The file's first rows.
        options: The user's options, which may name the columns of words, tags and IDs.
        stream: The file, whose directory may provide the names of integer tags, or None for rows in memory.
        ignore_labels: Whether only the texts are needed, so that malformed labels must not cause an error.
    """
    if tool_adapter := select_tool_adapter(sample, options, ignore_labels):
        return tool_adapter
    names = map_column_names(sample)
    word_column = _find_column(names, options.tokens, _WORD_COLUMNS)
    tag_column = _find_column(names, options.tags, _WORD_TAG_COLUMNS)
    if not (word_column and tag_column) or options.keyphrases or (options.text and not options.tags):
        return None
    needs_tag_names = not ignore_labels and _has_integer_tags(sample, tag_column)
    tag_names = _find_tag_names(options, stream) if needs_tag_names else {}
    name_tags: Adapter = partial(map, partial(_replace_integer_tags, tag_column, tag_names)) if tag_names else iter
    if _has_word_per_row(list(name_tags(sample)), word_column, tag_column):
        group_columns = _find_group_columns(sample, names, options.id)
        return lambda rows: _group_words(name_tags(rows), word_column, tag_column, group_columns, options)
    return name_tags if tag_names else None


def _find_column(names: dict[str, str], explicit_name: str | None, default_names: Sequence[str]) -> str | None:
    """Return the file's spelling of `explicit_name`, or if that is None of the first of `default_names` it has."""
    candidates = default_names if explicit_name is None else [normalize_column_name(explicit_name)]
    return next((names[name] for name in candidates if name in names), None)


def _has_word_per_row(sample: Sequence[Row], word_column: str, tag_column: str) -> bool:
    """Return whether every row of `sample` has a single tag, and over 90% of the rows have a single word."""
    words, tags = ([row.fields.get(name) or "" for row in sample] for name in (word_column, tag_column))
    if len(sample) < 2 or not all(isinstance(cell, str) and cell[:2] not in ("['", '["') for cell in words + tags):
        return False
    distinct_tags = {tag.strip() for tag in tags} - {""}
    are_tags = "O" in distinct_tags or (bool(distinct_tags) and all(map(has_tag_prefix, distinct_tags)))
    single_word_count = sum(len(word.split()) <= 1 for word in words)
    return are_tags and all(map(_is_single_tag, distinct_tags)) and single_word_count > 0.9 * len(words)


def _is_single_tag(cell: str) -> bool:
    """Return True for one tag, whose type may contain spaces, and False for a sequence of tags."""
    first, *others = cell.split()
    return not others or (has_tag_prefix(first) and not any(has_tag_prefix(part) or part == "O" for part in others))


def _find_group_columns(sample: Sequence[Row], names: dict[str, str], id_column: str | None) -> list[str]:
    """Return the columns whose values identify the document of a word. A detected `id` qualifies only if it repeats."""
    candidates = [normalize_column_name(id_column)] if id_column else _GROUP_COLUMNS
    if group_columns := [names[name] for name in candidates if name in names]:
        return group_columns
    ids = [row.fields.get(names["id"]) for row in sample] if not id_column and "id" in names else []
    if any(previous_id == current_id for previous_id, current_id in pairwise(ids)):
        return [names["id"]]
    advice = "set `id` to the column that identifies its sentence, or `format` to conll if blank lines end sentences"
    raise InputError(f"{sample[0].location}: each row contains one word and its tag; {advice}")


def _group_words(
    rows: Iterable[Row], word_column: str, tag_column: str, group_columns: list[str], options: ReadOptions
) -> Iterator[Row]:
    """Join consecutive `rows` with equal `group_columns` into one. A blank cell there repeats the value above it."""
    key = [""] * len(group_columns)

    def update_key(row: Row) -> list[str]:
        nonlocal key
        cells = (convert_to_text(row.fields.get(name)).strip() for name in group_columns)
        key = [cell or previous for cell, previous in zip(cells, key, strict=True)]
        return key

    for id_parts, word_rows in groupby(rows, update_key):
        words, tags, length, start_location = [], [], 0, ""
        for location, fields in word_rows:
            if word_column not in fields:
                raise InputError(f"{location}: the row has no '{word_column}'")
            start_location = start_location or location
            words.append(convert_to_text(fields[word_column]))
            tags.append(convert_to_text(fields.get(tag_column)).strip())
            if (length := length + len(words[-1]) + 1) > MAX_DOCUMENT_CHARACTERS:
                raise make_length_error(start_location, "document")
        text_fields = {options.id or "id": "/".join(id_parts), options.tokens or "tokens": words}
        yield Row(start_location, text_fields | {options.tags or "tags": tags if any(tags) else None})


def _has_integer_tags(sample: Sequence[Row], tag_column: str) -> bool:
    try:
        tags = [tag for row in sample for tag in parse_tokens(row.fields.get(tag_column))]
    except ValueError:
        return False
    return bool(tags) and all(str(tag).isdigit() for tag in tags)


def _find_tag_names(options: ReadOptions, stream: Stream | None) -> dict[str, str]:
    """Map each integer tag to its name in `options.tag_names` or in the label file beside `stream`."""
    if options.tag_names:
        return {str(index): name for index, name in enumerate(options.tag_names)}
    if not (names_path := stream and get_tag_names_path(stream.path)):
        return {}
    try:
        mapping = json.loads(Stream(names_path).read_text())
    except json.JSONDecodeError as error:
        raise InputError(f"{names_path}, line {error.lineno}: invalid JSON ({error.msg})") from None
    if not isinstance(mapping, dict) or not all(isinstance(index, int) for index in mapping.values()):
        raise InputError(f'{names_path}: expected an object such as {{"O": 0, "B-KEY": 1}}; or set `tag_names`')
    return {str(index): name for name, index in mapping.items()}


def _replace_integer_tags(tag_column: str, tag_names: dict[str, str], row: Row) -> Row:
    try:
        tags = [tag_names[str(tag)] for tag in parse_tokens(row.fields.get(tag_column))]
    except (KeyError, ValueError) as error:
        raise InputError(f"{row.location}: the tag {error} has no name among {', '.join(tag_names.values())}") from None
    return Row(row.location, row.fields | {tag_column: tags[0] if len(tags) == 1 else tags}) if tags else row

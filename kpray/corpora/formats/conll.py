"""CoNLL: a word and its tag on each line, and an empty line after each document.

The columns of words and of tags are detected from the first documents.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain, islice
from typing import NamedTuple

from kpray.corpora.formats import conllu_plus
from kpray.corpora.formats.streams import MAX_DOCUMENT_CHARACTERS, Row, Stream, make_length_error, warn_once
from kpray.corpora.tag_schemes import OUTSIDE_TAGS, convert_tags, detect_scheme, find_unprefixed_tags, has_tag_prefix
from kpray.errors import InputError

type _Column = Sequence[Sequence[str]]  # One column's cells, grouped by sampled document.

_SAMPLE_DOCUMENT_COUNT, _SAMPLE_LINE_COUNT = 100, 1000
_CONLLU_COLUMN_COUNT = 10

_BOUNDARY_LINE = re.compile(r"\ufeff?-DOCSTART-|#\s*[\w.]+\s*=\s|# new(par|doc)\b")  # It matches `# id = 7` too.
_HEADER_LINE = re.compile(r"(\w*id\s+)?(word|token)s?\s(.*[\s_])?(tag|label|ner)s?$", re.IGNORECASE)
_CONLLU_NON_WORD_INDEX = re.compile(r"\d+[-.]\d+")  # The index of a multiword token or of an empty node.
_CONLLU_TAG_ATTRIBUTE = re.compile(r"(?:^|\|)(\w+)=[BIESLU]-[^|]+")
_TAG_WITH_SPACES = re.compile(r"[BIESLU]-\S+( (?![BIESLU]-|O$)[^\W\d]\S*)+")  # For example, `B-Job Title`.
_MIN_OUTSIDE_FRACTION = 0.1  # Below it, an O among unprefixed cells is a lemma or a part of speech.
_CHUNK_TAG = re.compile(r"[BIES]-(NP|VP|PP|ADJP|ADVP|SBAR|PRT|CONJP|INTJ|LST|UCP)")
_WORD_INDEX = re.compile(r"\d+([-.]\d+)?")


class _Evidence(IntEnum):
    """How strongly a column's cells indicate that it contains the span tags."""

    NONE = 0
    CHUNKS = 1  # Syntactic chunks, as in CoNLL-2003.
    ALL_OUTSIDE = 2
    NO_OUTSIDE = 3
    SPANS = 4


class _Block(NamedTuple):
    """The lines of one document. `columns` maps "1", "2", ... to the cells of that column."""

    location: str
    columns: dict[str, Sequence[str]]


def read_rows(
    stream: Stream, explicit_format: str | None, token_column: str | None, tag_column: str | None
) -> Iterator[Row]:
    """Yield each document's columns by number, and the detected ones also as `tokens` and `tags`.

    Args:
        stream: The CoNLL file.
        explicit_format: The user's `format`. Without it or `tag_column`, a file without recognizable tags is refused.
        token_column: The number of the column of words, which is then excluded from tag detection.
        tag_column: The number of the column of tags, or None to detect it. In CoNLL-U Plus, both may be names.
    """
    declared_names = conllu_plus.read_column_names(stream)
    numbers = {name: str(number) for number, name in enumerate(declared_names, 1)}
    token_column = numbers.get((token_column or "FORM").upper(), token_column)
    tag_name, tag_column = tag_column, numbers.get((tag_column or "").upper(), tag_column)
    blocks = _read_blocks(stream, declared_names)
    sample = list(islice(blocks, _SAMPLE_DOCUMENT_COUNT))
    if not sample:
        return
    is_conllu = not declared_names and len(sample[0].columns) == _CONLLU_COLUMN_COUNT
    if misc_column := str(_CONLLU_COLUMN_COUNT) if is_conllu else numbers.get("MISC"):
        attribute_keys = _find_tag_attributes(sample, misc_column)
        sample = [_add_attribute_columns(block, misc_column, attribute_keys) for block in sample]
        blocks = (_add_attribute_columns(block, misc_column, attribute_keys) for block in blocks)
    columns: dict[str, _Column] = {name: [block.columns[name] for block in sample] for name in sample[0].columns}
    is_detected, require_tags = tag_column not in columns, not (explicit_format or tag_column)
    tag_column = _find_tag_column(columns, token_column, sample[0].location) if is_detected else tag_column
    if require_tags and not tag_column:
        advice = "CoNLL has a word and its tag on each line; set `format`, or set `tags` to the column's number"
        raise InputError(f"{sample[0].location}: no column contains tags such as O, B or B-KEY; {advice}")
    aliases = {"tokens": numbers.get("FORM") or _find_token_column(columns, tag_column)}
    aliases |= {name: number for name, number in numbers.items() if name in ("FORM", "LEMMA", (tag_name or "").upper())}
    blocks = chain(sample, blocks)
    if tag_column:
        blocks = _convert_tag_column(blocks, sample, tag_column)
        if is_detected:  # Beside an explicit tag column, a second column named `tags` would be read as keyphrases.
            aliases["tags"] = tag_column
            blocks = _check_single_tag_column(blocks, columns, tag_column)
    for block in blocks:
        fields = {name: list(column) for name, column in block.columns.items()}
        yield Row(block.location, fields | {alias: fields[name] for alias, name in aliases.items()})


def _find_tag_column(columns: dict[str, _Column], token_column: str | None, location: str) -> str | None:
    """Return the name of the tag column among `columns`, which is never `token_column`, or None if there is none.

    Raises:
        InputError: Several columns are equally likely and contain different tags. The message starts with `location`.
    """
    first_name, *other_names = columns
    candidates = [name for name in other_names if name != (token_column or _find_token_column(columns, None))]
    evidence = {name: _rate_column(columns[name], len(columns) == 2) for name in candidates}
    if first_name != token_column and other_names and _has_typed_tags(columns[first_name]):  # Tags precede the words.
        evidence = {name: rating for name, rating in evidence.items() if _has_typed_tags(columns[name])}
        evidence = {first_name: _Evidence.SPANS} | evidence
    if not (best_rating := max(evidence.values(), default=_Evidence.NONE)):
        return None
    names = [name for name, rating in evidence.items() if rating == best_rating]
    if any(columns[name] != columns[names[-1]] for name in names):
        raise _make_ambiguity_error(location, {name: columns[name] for name in names})
    return names[-1]


def _find_token_column(columns: dict[str, _Column], tag_column: str | None) -> str:
    """Return the name of the first of `columns` that is not `tag_column`, a word index or a document ID."""
    names = [name for name in columns if name != tag_column] or list(columns)
    for name in names if tag_column else names[:-1]:
        if not _is_document_metadata(columns[name]) and not all(map(_WORD_INDEX.fullmatch, chain(*columns[name]))):
            return name
    return names[0]


def _make_ambiguity_error(location: str, columns: dict[str, _Column]) -> InputError:
    """Return the error for a file in which each of `columns` could be the tag column."""
    examples = {name: sorted(set(chain(*column)) - OUTSIDE_TAGS)[:3] for name, column in columns.items()}
    listing = " and ".join(f"{name} ({', '.join(tags) or 'O'})" for name, tags in examples.items())
    return InputError(f"{location}: columns {listing} contain different tags; set `tags` to the column to read")


def _rate_column(column: _Column, is_only_candidate: bool) -> _Evidence:
    """Rate `column`. `is_only_candidate` is True in a file of two columns, where the cells cannot be metadata."""
    counts = _count_tags(column)
    tags = counts.keys() - OUTSIDE_TAGS
    if not tags:
        return _Evidence.ALL_OUTSIDE if "O" in counts else _Evidence.NONE
    if all(map(_CHUNK_TAG.fullmatch, tags)):
        return _Evidence.CHUNKS
    if not is_only_candidate and _is_document_metadata(column) and not all(map(_is_typed_tag, tags)):
        return _Evidence.NONE
    if all(map(has_tag_prefix, tags)):
        return _Evidence.SPANS if OUTSIDE_TAGS & counts.keys() else _Evidence.NO_OUTSIDE
    tag_count = sum(count for tag, count in counts.items() if tag in OUTSIDE_TAGS or _is_typed_tag(tag))
    has_spans = counts["O"] and (is_only_candidate or tag_count >= _MIN_OUTSIDE_FRACTION * counts.total())
    return _Evidence.SPANS if has_spans else _Evidence.NONE


def _count_tags(column: _Column) -> Counter[str]:
    """Count the cells of `column` after converting them to prefixed tags."""
    cells = list(chain.from_iterable(column))
    return Counter(convert_tags(cells, detect_scheme(cells)))


def _is_typed_tag(cell: str) -> bool:
    return len(cell) > 2 and cell[0].isupper() and has_tag_prefix(cell) and any(map(str.isalpha, cell[2:]))


def _has_typed_tags(column: _Column) -> bool:
    tags = _count_tags(column).keys() - OUTSIDE_TAGS
    return bool(tags) and all(map(_is_typed_tag, tags))


def _is_document_metadata(column: _Column) -> bool:
    """Return whether `column` is constant within each document, like an annotator's name or a document ID."""
    return all(len(set(cells)) == 1 for cells in column) and any(len(cells) > 1 for cells in column)


def _convert_tag_column(blocks: Iterable[_Block], sample: list[_Block], tag_column: str) -> Iterator[_Block]:
    """Convert the tags to prefixed ones. If the tags in `sample` have prefixes, refuse any tag that lacks one."""
    sample_tags = list({tag for block in sample for tag in block.columns[tag_column]})
    scheme = detect_scheme(sample_tags)
    is_prefixed = any(map(has_tag_prefix, convert_tags(sample_tags, scheme)))
    if not is_prefixed:
        _warn_about_title(sample, tag_column)
    for location, columns in blocks:
        tags = convert_tags(list(columns[tag_column]), scheme)
        if is_prefixed and (unprefixed_tags := find_unprefixed_tags(tags)):
            cause = f"'{min(unprefixed_tags)}' is not a tag like the others, which have a prefix (B-, I-)"
            raise InputError(f"{location}: {cause}; is this a title or a header?")
        yield _Block(location, columns | {tag_column: tags})


def _check_single_tag_column(blocks: Iterable[_Block], sample: dict[str, _Column], tag_column: str) -> Iterator[_Block]:
    """Yield `blocks`, and raise InputError if a column with only O in `sample` later has a second layer of spans."""
    names = [name for name, column in sample.items() if name != tag_column and set(chain(*column)) == {"O"}]
    for block in blocks:
        for name in names:
            if set(block.columns[name]) != {"O"} and list(block.columns[name]) != block.columns[tag_column]:
                candidates = {tag_column: sample[tag_column], name: [block.columns[name]]}
                raise _make_ambiguity_error(block.location, candidates)
        yield block


def _warn_about_title(sample: list[_Block], tag_column: str) -> None:
    """Warn if the first document may be a title. Where tags have no prefix, a title's last word is a valid tag."""
    tags, *other_tag_lists = (block.columns[tag_column] for block in sample)
    if len(tags) == 1 and find_unprefixed_tags(tags) and tags[0] not in chain(*other_tag_lists):
        location = sample[0].location
        warn_once(f"{location}: read as a document of one word with the tag '{tags[0]}'; if it is a title, delete it")


def _find_tag_attributes(sample: list[_Block], misc_column: str) -> list[str]:
    """Return the keys whose values are tags in CoNLL-U's MISC column, such as `name` in `SpaceAfter=No|name=B-LOC`."""
    cells = {cell for block in sample for cell in block.columns[misc_column]}
    return sorted({key for cell in cells for key in _CONLLU_TAG_ATTRIBUTE.findall(cell)})


def _add_attribute_columns(block: _Block, misc_column: str, keys: list[str]) -> _Block:
    """Return `block` with a column `10.KEY` for each of the MISC attributes in `keys`."""
    cells = block.columns[misc_column]
    attributes = [dict(pair.partition("=")[::2] for pair in cell.split("|")) for cell in cells]
    new_columns = {f"{misc_column}.{key}": [values.get(key, "O") for values in attributes] for key in keys}
    return _Block(block.location, block.columns | new_columns)


def _read_blocks(stream: Stream, declared_names: Sequence[str]) -> Iterator[_Block]:
    """Yield each document, and raise InputError for a line whose number of columns differs from the first line's.

    `declared_names` are the column names of a CoNLL-U Plus file, whose first line is their declaration.
    """
    tag_index = _find_last_tag_index(stream)
    column_count, first_line_number = len(declared_names), 1
    for lines in _read_document_lines(stream):
        rows = _remove_comments([(line_number, _split_cells(line, tag_index)) for line_number, line in lines])
        if not column_count:
            first_line_number, column_count = rows[0][0], len(rows[0][1])
        for line_number, cells in rows:
            if len(cells) != column_count:
                cause = f"{len(cells)} columns where line {first_line_number} has {column_count}"
                raise InputError(f"{stream}, line {line_number}: {cause}; CoNLL has a word per line, and no title")
        has_ids = declared_names[0] == "ID" if declared_names else column_count == _CONLLU_COLUMN_COUNT
        if has_ids and any(cells[0].isdigit() for _, cells in rows):
            rows = [(number, cells) for number, cells in rows if not _CONLLU_NON_WORD_INDEX.fullmatch(cells[0])]
        location = f"{stream}, line {rows[0][0]}"
        columns: list[Sequence[str]] = list(zip(*(cells for _, cells in rows), strict=True))
        for index, name in enumerate(declared_names):
            columns[index] = conllu_plus.convert_column(name, columns[index], location)
        yield _Block(location, {str(number): column for number, column in enumerate(columns, 1)})


def _read_document_lines(stream: Stream) -> Iterator[list[tuple[int, str]]]:
    """Yield each document's lines with their line numbers, omitting the file's header."""
    lines: list[tuple[int, str]] = []
    length, has_data = 0, False
    for line_number, line in enumerate(chain(stream.read_lines(), [""]), 1):
        line = line.strip(" \t\n")
        if not line or line.isspace() or _BOUNDARY_LINE.match(line):
            if lines:
                yield lines
            lines, length = [], 0
        elif has_data or not _HEADER_LINE.match(line):
            has_data = True
            lines.append((line_number, line))
            if (length := length + len(line) + 1) > MAX_DOCUMENT_CHARACTERS:
                raise make_length_error(f"{stream}, line {lines[0][0]}", "document", "end each with an empty line")


def _find_last_tag_index(stream: Stream) -> int:
    """Return the index of the last cell if spaces separate the cells and some line ends in O; otherwise 0."""
    lines = (line.strip() for line in islice(stream.read_lines(), _SAMPLE_LINE_COUNT) if not _BOUNDARY_LINE.match(line))
    return next((len(line.split()) - 1 for line in lines if line.endswith(" O")), 0)


def _split_cells(line: str, tag_index: int) -> list[str]:
    """Split `line` at tabs if it has any, and otherwise at spaces, except those in a tag that starts at `tag_index`."""
    if "\t" in line:
        return [cell.strip(" ") for cell in line.split("\t") if cell]
    cells = [cell for cell in line.split(" ") if cell]
    if 0 < tag_index < len(cells) - 1 and _TAG_WITH_SPACES.fullmatch(tag := " ".join(cells[tag_index:])):
        return [*cells[:tag_index], tag]
    return cells


def _remove_comments(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Remove the leading rows that start with `#` if the others start with an index. Otherwise `#` is a word."""
    start = next((index for index, (_, cells) in enumerate(rows) if not cells[0].startswith("#")), 0)
    indices = [re.split(r"[-.]", cells[0])[0] for _, cells in rows[start:]] if start else []
    is_indexed = indices[:1] in (["0"], ["1"]) and all(map(str.isdigit, indices)) and len(rows[start][1]) > 2
    return rows[start:] if is_indexed else rows

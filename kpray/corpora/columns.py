"""Detecting, from a file's first rows, which columns contain the ID, the text and the labels."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from kpray.corpora.cells import parse_list
from kpray.corpora.formats.streams import Row, check_unique_column_names, normalize_column_name
from kpray.corpora.offsets import is_character_span
from kpray.corpora.separators import Separators
from kpray.corpora.spec import ReadOptions
from kpray.corpora.tag_schemes import TagScheme, detect_scheme
from kpray.errors import InputError, suggest_choice

# The default column names, in order of preference and as `normalize_column_name` returns them.
_ID_COLUMNS = ("id", "paperid", "dockey", "docid", "documentid")
_BODY_COLUMNS = ("abstract", "question", "body", "content", "document")
TOKEN_COLUMNS = ("tokens", "words", "document", "sentences")
TAG_COLUMNS = ("docbiotags", "biotags", "nertags", "ner", "tags", "labels")
_PHRASE_COLUMNS = ("keyphrases", "keywords", "keyphrase", "keyword", "phrases", "tags")
_PAIRED_PHRASE_COLUMNS = ("extractivekeyphrases", "abstractivekeyphrases")  # These two are read together.
_SPAN_COLUMNS = ("spans", "entities", "label", "labels", "annotations", "ents")
LABEL_COLUMNS = frozenset(TAG_COLUMNS + _PHRASE_COLUMNS + _PAIRED_PHRASE_COLUMNS + _SPAN_COLUMNS)
TYPE_COLUMN_PREFIX = "keyphrases: "  # It precedes the type in the name of a column that holds the phrases of one type.
_TYPE_COLUMN = re.compile(r"\s*key ?(?:phrase|word)s?\s*[:：]\s*(\S.*)", re.IGNORECASE | re.DOTALL)

_HTML_START = re.compile(r"\s*<(p|div|html|h\d|ul|ol|blockquote|pre|!doctype)[ >]", re.IGNORECASE)


@dataclass(frozen=True)
class Columns:
    """The resolved `ReadOptions` of one file: column names as the file spells them, and how to parse their cells.

    Attributes:
        id: The column of document IDs. Without one, the ID is the row number.
        text: The columns that are joined to form the text. It is empty if `tokens` is set.
        keyphrases: The columns of phrases.
        tokens: The column of tokens, in a file with `tags`.
        tags: The column with a tag per token, or with lists of word spans.
        spans: The column of character spans.
        html: Whether the texts are HTML.
        is_table: Whether the file is CSV, TSV or a workbook, where every cell is a string.
        partial_words: Whether a character span may start or end inside a word.
        is_doccano: Whether offsets are more likely to count UTF-16 code units, and may be inside a word.
        column_types: Whether the name of each column of `keyphrases` is the type of its phrases.
        tag_scheme: The scheme from which `tags` are converted to prefixed tags, if any.
        separators: How a string of phrases is split.
    """

    id: str | None
    text: tuple[str, ...]
    keyphrases: tuple[str, ...]
    tokens: str | None
    tags: str | None
    spans: str | None
    html: bool
    is_table: bool
    partial_words: bool = False
    is_doccano: bool = False
    column_types: bool = False
    tag_scheme: TagScheme | None = None
    separators: Separators = field(default_factory=Separators)

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns that determine the spans. It is empty for an unlabelled file."""
        name = self.tags or self.spans
        return (name,) if name else self.keyphrases

    def to_dict(self) -> dict[str, Any]:
        """Return the options that are in use, as `kpray inspect` prints them. The keys are a public format."""
        options = {
            "id": self.id,
            "text": list(self.text),
            "keyphrases": list(self.keyphrases),
            "tokens": self.tokens,
            "tags": self.tags,
            "spans": self.spans,
            "column_types": self.column_types,
            "html": self.html,
            "separator": self.separators.primary if self.keyphrases else None,
        }
        return {key: value for key, value in options.items() if value}


def get_explicit_names(options: ReadOptions) -> set[str]:
    """Return the normalized column names that `options` give."""
    values = (options.id, options.text, options.keyphrases, options.tokens, options.tags, options.spans)
    return {normalize_column_name(name) for value in values for name in _to_tuple(value)}


def get_known_names(options: ReadOptions) -> set[str]:
    """Return the normalized column names that identify a header row: the default ones and those in `options`."""
    default_names = _ID_COLUMNS + _BODY_COLUMNS + TOKEN_COLUMNS + TAG_COLUMNS + _PHRASE_COLUMNS + _PAIRED_PHRASE_COLUMNS
    return {"text", "title", "spans", *default_names} | get_explicit_names(options)


def map_column_names(sample: Sequence[Row]) -> dict[str, str]:
    """Map the normalized name of each column in `sample` to the file's spelling."""
    return {normalize_column_name(name): name for row in sample for name in row.fields if name.strip()}


def has_text_column(names: Collection[str]) -> bool:
    """Return whether one of the normalized column `names` is read as text or tokens by default."""
    return any(name in names for name in ("text", "title", *_BODY_COLUMNS, *TOKEN_COLUMNS))


def is_doccano_export(sample: Sequence[Row]) -> bool:
    """Return whether the rows have doccano's list of `Comments` beside lists of spans."""
    fields = sample[0].fields
    has_spans = "spans" in fields or any(_find_span_column(sample, [name]) for name in ("label", "entities"))
    return isinstance(fields.get("Comments"), list) and has_spans


def parse_column_type(name: str) -> str | None:
    """Return `Device` for the column `keyphrases: Device`, and None for a column without such a prefix."""
    return match[1].strip() if (match := _TYPE_COLUMN.fullmatch(name)) else None


def find_columns(sample: Sequence[Row], options: ReadOptions, is_table: bool) -> Columns:
    """Return the columns that `options` name, and detect the others in `sample`, the file's first rows.

    `kpray.corpora.label_columns.resolve_label_columns` then infers the separators and the types.

    Raises:
        InputError: A named column is missing, there is no text column, or the options conflict.
    """
    spellings, location = map_column_names(sample), sample[0].location

    def get_explicit(value: str | tuple[str, ...] | None) -> tuple[str, ...]:
        for name in _to_tuple(value):
            if normalize_column_name(name) not in spellings:
                raise InputError(f"{location}: no column '{name}'; {suggest_choice(name, spellings.values())}")
        return get_present(*map(normalize_column_name, _to_tuple(value)))

    def get_present(*names: str) -> tuple[str, ...]:
        return tuple(spellings[name] for name in names if name in spellings)

    tokens, tags, phrases, spans = map(get_explicit, (options.tokens, options.tags, options.keyphrases, options.spans))
    if not tokens and (tags or not options.text):
        tokens = tuple(name for name in get_present(*TOKEN_COLUMNS) if _has_tokens(sample, name))[:1]
    if tokens and not (tags or phrases or spans):
        tags = tuple(name for name in get_present(*TAG_COLUMNS) if not has_character_spans(sample, name))[:1]
    if tags and not tokens:
        raise InputError(f"{location}: the tags in '{tags[0]}' require a column of `tokens`")
    if tags and spans:
        raise InputError(f"{location}: `tags` and `spans` are mutually exclusive, got '{tags[0]}' and '{spans[0]}'")
    text = get_explicit(options.text or options.tokens) or get_present("text") or tokens
    if not (text := text or get_present("title") + get_present(*_BODY_COLUMNS)[:1]):
        listing = ", ".join(spellings.values())[:200]
        raise InputError(f"{location}: no text column among: {listing}; name it with `text` or `tokens`")
    if isinstance(sample[0].fields.get(text[0]), dict):
        raise InputError(f"{location}: '{text[0]}' is an object, not text; with pandas, pass orient=\"records\"")
    if not (phrases or spans):
        candidates = (name for name in get_present(*_PHRASE_COLUMNS) if not has_character_spans(sample, name))
        phrases = get_present(*_PAIRED_PHRASE_COLUMNS) or tuple(name for name in candidates if name not in tags)[:1]
        phrases += tuple(name for name in spellings.values() if parse_column_type(name))
        if not tags and text != tokens:  # Beside tokens alone, offsets might count either words or characters.
            spans = _find_span_column(sample, get_present(*(["spans"] if phrases else _SPAN_COLUMNS + _PHRASE_COLUMNS)))
    used_names = set(map(normalize_column_name, text + tags + phrases + spans))
    for row in sample:
        check_unique_column_names(row.fields, used_names, row.location)

    if options.html and spans:
        raise InputError(f"{location}: `html` would change the text that the offsets in '{spans[0]}' index")
    is_html = not spans and any(_has_html(sample, name) for name in text) if options.html is None else options.html
    return Columns(
        id=next(iter(get_explicit(options.id) or get_present(*_ID_COLUMNS)), None),
        text=() if tags else text,
        keyphrases=phrases,
        tokens=tokens[0] if tags else None,
        tags=tags[0] if tags else None,
        spans=spans[0] if spans else None,
        html=is_html,
        is_table=is_table,
        partial_words=options.partial_words,
        is_doccano=is_doccano_export(sample),
        tag_scheme=detect_scheme(_get_tags(sample, tags[0])) if tags else None,
    )


def get_list_items(sample: Sequence[Row], name: str) -> list[Any]:
    """Return the items of every cell of column `name` that is a list or a printed list."""
    items = []
    for row in sample:
        with suppress(ValueError):  # The error is reported with its line if the column is read.
            items += parse_list(row.fields.get(name)) or []
    return items


def has_character_spans(sample: Sequence[Row], name: str) -> bool:
    """Return whether column `name` contains character spans. A pair of integers may be a sentence's tags instead."""
    items = get_list_items(sample, name)
    return any(is_character_span(item) and (isinstance(item, dict) or len(item) == 3) for item in items)


def _find_span_column(sample: Sequence[Row], names: Sequence[str]) -> tuple[str, ...]:
    """Return the first of `names` that has spans, or else the first that has only empty lists and nulls."""
    empty_names = []
    for name in names:
        key, cells = normalize_column_name(name), [row.fields.get(name) for row in sample]
        if key not in _SPAN_COLUMNS:
            if has_character_spans(sample, name):
                return (name,)
        elif any(key == "spans" or is_character_span(item) for item in get_list_items(sample, name)):
            return (name,)
        elif all(cell in (None, "", "[]", []) for cell in cells) and (key == "spans" or "[]" in cells or [] in cells):
            empty_names.append(name)
    return tuple(empty_names[:1])


def _to_tuple(value: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value or ()


def _get_strings(sample: Sequence[Row], name: str) -> list[str]:
    return [cell for row in sample if isinstance(cell := row.fields.get(name), str) and cell.strip()]


def _get_tags(sample: Sequence[Row], name: str) -> list[str]:
    items = get_list_items(sample, name) or " ".join(_get_strings(sample, name)).split()
    return [tag for item in items for tag in (item if isinstance(item, list) else [item]) if isinstance(tag, str)]


def _has_html(sample: Sequence[Row], name: str) -> bool:
    return sum(bool(_HTML_START.match(cell)) for cell in _get_strings(sample, name)) > len(sample) / 2


def _has_tokens(sample: Sequence[Row], name: str) -> bool:
    """Return whether column `name` has tokens. `document` may be prose, `words` a count, and `tokens` objects."""
    strings = _get_strings(sample, name)
    if any(isinstance(item, dict) for item in get_list_items(sample[:1], name)):
        return False
    if normalize_column_name(name) == "document":
        return all(cell.startswith("[") for cell in strings)
    return not strings or not all(map(str.isdigit, strings))

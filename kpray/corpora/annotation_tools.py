"""Adapters from the exports of Label Studio, Prodigy, doccano and GLiNER to rows with spans.

| Tool | Offsets | A row is unlabelled if |
|---|---|---|
| Label Studio | Code points, UTF-16 units in early versions; exclusive end | Every annotation of it was skipped |
| Prodigy | Code points; exclusive `end`, inclusive `token_end` | No complete annotation of it was accepted |
| doccano | UTF-16 units, or graphemes if the project says so; exclusive end | All its spans are suggestions of `pick` |
| GLiNER | Words; inclusive end | `ner` is null |
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from kpray.corpora.cells import get_cell, is_null, parse_list
from kpray.corpora.columns import LABEL_COLUMNS, get_list_items, has_text_column, is_doccano_export, map_column_names
from kpray.corpora.formats.streams import Row, normalize_column_name, warn_once
from kpray.corpora.offsets import CharacterSpan, parse_character_span
from kpray.corpora.spec import ReadOptions
from kpray.errors import InputError

type Adapter = Callable[[Iterable[Row]], Iterator[Row]]

_MAJORITY = "majority"
_MINIMAL_EXPORT_KEYS = ("annotator", "annotationid", "createdat", "updatedat", "leadtime", "agreement")
_INTEGER = re.compile(r"\s*\d+(\.0+)?\s*")  # pandas writes a column of integers and nulls as floats.


class _Annotation(NamedTuple):
    """One annotator's complete labels for one text. `annotator` has each ID or address that identifies that person."""

    annotator: tuple[str, ...]
    spans: list[CharacterSpan]


def select_tool_adapter(sample: Sequence[Row], options: ReadOptions, ignore_labels: bool) -> Adapter | None:
    """Return the adapter for the tool that wrote `sample`, or None. See `adapters.select_adapter` for the arguments."""
    names = map_column_names(sample)
    if all(isinstance(row.fields.get("data"), dict) for row in sample) and not has_text_column(names):
        data_names = map_column_names([Row(location, fields["data"]) for location, fields in sample])
        return _Converter(options, ignore_labels, has_text_column(data_names)).convert_label_studio_tasks
    converter = _Converter(options, ignore_labels, has_text_column(names))
    if {"annotationid", "annotator"} <= names.keys() and any(_find_regions(row) for row in sample):
        return lambda rows: converter.convert_label_studio_rows(map(partial(_require_task_row, "id" in names), rows))
    if "text" in names and names.keys() & {"spans", "inputhash"} and "answer" in names:
        return converter.convert_prodigy_tasks if _has_prodigy_answers(sample) else None
    if {"tokenizedtext", "ner"} <= names.keys() and not options.tags:
        return partial(map, _convert_gliner_row)
    if "entities" in names and any(
        isinstance(item, dict) and "pos" in item for item in get_list_items(sample, "entities")
    ):
        return partial(map, converter.convert_gliner_benchmark_row)
    labels = get_list_items(sample, "label")
    has_legacy_text = "data" in names and not has_text_column(names) and any(isinstance(item, list) for item in labels)
    if is_doccano_export(sample) or has_legacy_text:
        return partial(map, converter.convert_doccano_row)
    return None


class _Converter:
    """Converts rows to their own data fields with a column `spans`."""

    def __init__(self, options: ReadOptions, ignore_labels: bool, has_text: bool) -> None:
        self._options, self._has_text = options, has_text or bool(options.text)
        # A column that the user names holds the labels instead of the tool's annotations.
        self._has_explicit_labels = bool(options.keyphrases or options.tags or options.spans not in (None, "spans"))
        self._ignore_labels = ignore_labels or self._has_explicit_labels

    def convert_label_studio_tasks(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Convert Label Studio's full JSON. `predictions` and `drafts` are not labels."""
        for location, task in rows:
            with _translate_errors(location, "a Label Studio task with `data` and `annotations`"):
                data = {"id": task.get("id"), **task["data"]}
                annotations = [] if self._ignore_labels else _parse_label_studio_annotations(task)
            yield self._build_row(location, data, annotations)

    def convert_label_studio_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Convert Label Studio's JSON-MIN or CSV, which has a task's annotations in consecutive rows, newest first."""
        for _, group in groupby(rows, lambda row: get_cell(row.fields, "id") or row.location):
            annotations: dict[tuple[str, ...], _Annotation] = {}
            for row in (task_rows := list(group)):
                if get_cell(row.fields, "annotation_id") not in (None, "") and not self._ignore_labels:
                    annotator = _identify_annotator(get_cell(row.fields, "annotator"))
                    with _translate_errors(row.location, "Label Studio's regions"):
                        annotations.setdefault(annotator, _Annotation(annotator, _parse_regions(_find_regions(row))))
            location, fields = task_rows[0]
            data = {
                name: cell for name, cell in fields.items() if normalize_column_name(name) not in _MINIMAL_EXPORT_KEYS
            }
            yield self._build_row(location, data, list(annotations.values()))

    def convert_prodigy_tasks(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Convert the output of `db-out` to one row per text. One annotator's passes over a text are merged."""
        tasks: dict[str, tuple[Row, dict[tuple[str, ...], list[CharacterSpan]]]] = {}
        for location, task in rows:
            data = {name: cell for name, cell in task.items() if name != "tokens"}
            _, spans_by_annotator = tasks.setdefault(str(task.get("text")), (Row(location, data), {}))
            if self._ignore_labels or task.get("answer") != "accept":
                continue
            if task.get("_view_id") == "ner":
                warn_once("Prodigy's binary `ner` decisions do not label a whole text, so they count as unlabelled")
                continue
            annotator = _identify_annotator(task.get("_annotator_id") or task.get("_session_id"))
            with _translate_errors(location, "a Prodigy task with `spans`"):
                spans_by_annotator.setdefault(annotator, []).extend(_parse_prodigy_spans(task))
        for row, spans_by_annotator in tasks.values():
            yield self._build_row(*row, [_Annotation(*item) for item in spans_by_annotator.items()])

    def convert_doccano_row(self, row: Row) -> Row:
        """Convert a row of a doccano project with or without relations."""
        items = next((row.fields[name] for name in ("entities", "label", "labels") if name in row.fields), None)
        annotations = []
        if not (self._ignore_labels or is_null(items)):
            with _translate_errors(row.location, "a list of doccano's spans"):
                annotations = [_Annotation((), list(map(parse_character_span, _require_list(items))))]
        return self._build_row(*row, annotations)

    def convert_gliner_benchmark_row(self, row: Row) -> Row:
        """Convert a row of GLiNER's evaluation sets, whose entities have a `name`, a `type` and character `pos`."""
        annotations = []
        if not (self._ignore_labels or is_null(row.fields.get("entities"))):
            with _translate_errors(row.location, "entities with `name`, `type` and `pos`"):
                items = [
                    {"start": item["pos"][0], "end": item["pos"][1], "text": item.get("name")} | item
                    for item in row.fields["entities"]
                ]
                annotations = [_Annotation((), list(map(parse_character_span, items)))]
        return self._build_row(*row, annotations)

    def _build_row(self, location: str, data: dict[str, Any], annotations: Sequence[_Annotation]) -> Row:
        """Return `data` with its `spans`. Imported columns such as `keywords` are metadata, and are not labels."""
        spans = _merge_annotations(location, annotations, self._options.annotator)
        if not self._has_text:
            data = data | _find_text_field(data)
        if self._has_explicit_labels:
            return Row(location, data)
        fields = {
            name: cell
            for name, cell in data.items()
            if normalize_column_name(name) not in LABEL_COLUMNS or name == self._options.text
        }
        items = [{"start": start, "end": end, "type": name, "text": quote} for start, end, name, quote in spans or []]
        return Row(location, fields | {"spans": None if spans is None else items})


def _merge_annotations(
    location: str, annotations: Sequence[_Annotation], annotator: str | None
) -> list[CharacterSpan] | None:
    """Return the spans on which `annotations` agree, or else those that the option `annotator` selects."""
    if not annotations:
        return None
    span_sets = [{span[:3]: span for span in annotation.spans} for annotation in annotations]
    counts = Counter(key for spans in span_sets for key in spans)
    if annotator == _MAJORITY or all(count == len(annotations) for count in counts.values()):
        spans = {key: span for span_set in span_sets for key, span in span_set.items()}
        return [spans[key] for key in sorted(counts) if 2 * counts[key] > len(annotations)]
    for annotation, span_set in zip(annotations, span_sets, strict=True):
        if annotator in annotation.annotator:
            return [span_set[key] for key in sorted(span_set)]
    names = ", ".join(annotation.annotator[-1] if annotation.annotator else "?" for annotation in annotations)
    advice = f"set `annotator` to the one to follow, or to {_MAJORITY}"
    raise InputError(f"{location}: the text has {len(annotations)} annotations that differ, by {names}; {advice}")


def _find_text_field(data: dict[str, Any]) -> dict[str, str]:
    """Return `text` for a task whose text has another name, if that is its only string."""
    strings = [cell for name, cell in data.items() if isinstance(cell, str) and name != "id" and cell[:2] != "[{"]
    return {"text": strings[0]} if len(strings) == 1 else {}


def _parse_label_studio_annotations(task: dict[str, Any]) -> list[_Annotation]:
    """Return the task's ground truth if it has one, and otherwise the latest annotation of each annotator."""
    items = task.get("annotations") or task.get("completions") or []
    items = [item for item in items if not (item.get("was_cancelled") or item.get("skipped"))]
    items = [item for item in items if item.get("ground_truth")] or items
    annotations = {}
    for index, item in enumerate(sorted(items, key=lambda item: str(item.get("updated_at") or item.get("created_at")))):
        values = [_omit_nulls(result.get("value") or {}) for result in item["result"]]
        regions = [value for value in values if "start" in value and not isinstance(value.get("text"), list)]
        if not regions and any(result.get("type") == "textarea" for result in item["result"]):
            raise ValueError("the task has a `textarea` result but no span; only span results are read")
        annotator = _identify_annotator(item.get("completed_by"))
        annotations[annotator or index] = _Annotation(annotator, _parse_regions(regions))
    return list(annotations.values())


def _omit_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the non-null `fields`. In Arrow, each object of a list has the keys of all the others, with nulls."""
    return {key: value for key, value in fields.items() if value is not None}


def _require_task_row(has_task_ids: bool, row: Row) -> Row:
    """Return a `row` of JSON-MIN or CSV, or raise InputError if its IDs show that Label Studio did not write it."""
    for name, is_required in (("id", has_task_ids), ("annotation_id", False)):
        value = "" if is_null(cell := get_cell(row.fields, name)) else str(cell)
        if (is_required or value.strip()) and not _INTEGER.fullmatch(value):
            cause = f"'{name}' must be an integer in a Label Studio export, got {value[:40]!r}"
            raise InputError(f"{row.location}: {cause}; delete the row if it is a footer or a note")
    return row


def _find_regions(row: Row) -> list[dict[str, Any]]:
    """Return the regions in a row of JSON-MIN or CSV. Their columns have the names of the project's controls."""
    items = [item for name in row.fields for item in get_list_items([row], name)]
    return [item for item in items if isinstance(item, dict) and {"start", "end"} <= item.keys()]


def _parse_regions(regions: Sequence[dict[str, Any]]) -> list[CharacterSpan]:
    """Parse Label Studio's regions. A per-region choice or rating repeats the offsets of its span, and is skipped."""
    labelled_offsets = {(region["start"], region["end"]) for region in regions if "labels" in region}
    return [
        parse_character_span(region | ({"labels": region["taxonomy"][0][-1]} if region.get("taxonomy") else {}))
        for region in regions
        if "labels" in region or (region["start"], region["end"]) not in labelled_offsets
    ]


def _identify_annotator(value: Any) -> tuple[str, ...]:
    values = [value.get("id"), value.get("email")] if isinstance(value, dict) else [value]
    return tuple(str(item) for item in values if item not in (None, ""))


def _has_prodigy_answers(sample: Sequence[Row]) -> bool:
    return any(row.fields.get("answer") in ("accept", "reject", "ignore") for row in sample)


def _parse_prodigy_spans(task: dict[str, Any]) -> Iterator[CharacterSpan]:
    """Yield the spans that were not rejected. Their tokens confirm their offsets, which may be inside a word."""
    tokens = parse_list(task.get("tokens")) or []
    for item in _require_list(task.get("spans") or []):
        span = parse_character_span(item)
        if tokens and span.quote is None and isinstance(item, dict):
            with suppress(KeyError, TypeError):
                texts = [token["text"] for token in tokens[item["token_start"] : item["token_end"] + 1]]
                span = span._replace(quote=" ".join(texts) or None)
        if not isinstance(item, dict) or item.get("answer") in (None, "accept"):
            yield span


def _convert_gliner_row(row: Row) -> Row:
    """Convert a GLiNER row, whose `[first word, last word, type]` lists are SciERC's for a single sentence.

    Parquet copies hold each list as three strings, with the type in quotes.
    """
    cell = get_cell(row.fields, "ner")
    with _translate_errors(row.location, "lists in 'tokenized_text' and 'ner'"):
        tokens = _require_list(get_cell(row.fields, "tokenized_text"))
        spans = None if is_null(cell) or cell == "" else [list(map(_parse_gliner_span, _require_list(cell)))]
    return Row(row.location, row.fields | {"tokens": [tokens], "ner": spans})


def _require_list(cell: object) -> list[Any]:
    if (items := parse_list(cell)) is None:
        raise TypeError(f"expected a list, found {cell!r}")
    return items


def _parse_gliner_span(item: Any) -> Any:
    match item:
        case [str(first), str(last), str(span_type)] if first.isdecimal() and last.isdecimal():
            return [int(first), int(last), span_type.strip('"')]
    return item


@contextmanager
def _translate_errors(location: str, expectation: str) -> Iterator[None]:
    """Convert the errors of a malformed row to an InputError with its `location`."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{location}: {error}") from None
    except (KeyError, TypeError, AttributeError, IndexError):
        raise InputError(f"{location}: expected {expectation}") from None

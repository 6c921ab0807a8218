"""Rows without a keyphrase, which doccano also exports for the documents that nobody has annotated."""

from collections.abc import Iterable, Iterator, Sequence

from kpray.corpora.columns import get_list_items
from kpray.corpora.formats.streams import Row
from kpray.corpora.records import Record
from kpray.errors import InputError

_MAX_EMPTY_FRACTION = 0.05  # More empty rows than this, or a longer run of them, suggests an unfinished project.
_MAX_CONSECUTIVE_EMPTY_ROWS = 4


def has_doccano_layout(sample: Sequence[Row]) -> bool:
    """Return whether the rows have the label columns of any doccano version. Older ones write no `Comments`."""
    fields = sample[0].fields
    if "entities" in fields:
        return "relations" in fields or "Comments" in fields
    names = [name for name in ("label", "labels") if isinstance(fields.get(name), list)]
    return any(all(isinstance(item, list) for item in get_list_items(sample, name)) for name in names)


def mark_empty_as_unlabelled(records: Iterable[Record]) -> Iterator[Record]:
    """Yield `records`, of which those without a keyphrase become unlabelled."""
    return (record._replace(labelled=False) if _has_empty_labels(record) else record for record in records)


def check_project_is_finished(records: Iterable[Record]) -> Iterator[Record]:
    """Yield the `records` of a doccano export.

    Raises:
        InputError: After the last record, if so many have empty labels that they may not have been annotated.
    """
    labelled_count, empty_count, run_length, max_run_length, first_location = 0, 0, 0, 0, ""
    for record in records:
        labelled_count += record.labelled
        if _has_empty_labels(record):
            empty_count, run_length, first_location = empty_count + 1, run_length + 1, first_location or record.location
            max_run_length = max(max_run_length, run_length)
        elif record.labelled:
            run_length = 0
        yield record
    if empty_count > max(1, _MAX_EMPTY_FRACTION * labelled_count) or max_run_length > _MAX_CONSECUTIVE_EMPTY_ROWS:
        raise InputError(
            f"{first_location}: {empty_count:,} of {labelled_count:,} rows have an empty list of spans, which doccano "
            "writes both for a document without keyphrases and for one that nobody annotated; set `empty_labels` to "
            "unlabelled if some were not annotated (--set empty_labels=unlabelled), or to negative if all were"
        )


def _has_empty_labels(record: Record) -> bool:
    return record.labelled and not (record.phrases or record.spans)

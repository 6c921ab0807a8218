"""Corpora that are Python objects: lists of strings or dicts, DataFrames, Arrow tables and Hugging Face datasets."""

import hashlib
import os
import reprlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from kpray.corpora.formats import arrow
from kpray.corpora.formats.json_rows import convert_spacy_pair
from kpray.corpora.formats.streams import Row
from kpray.errors import InputError

_EXPECTED_TYPES = "a path, a list of strings or dicts, a DataFrame, or a Hugging Face Dataset or DatasetDict"


class MemoryCorpus:
    """Rows that `CorpusFile` reads like those of a file. Error messages call them `<DataFrame>`, `<list>` and so on.

    Attributes:
        index: The index of a pandas DataFrame or Series, and otherwise None.

    Raises:
        ValueError: `data` has an unsupported type.
    """

    def __init__(self, data: Any) -> None:
        self._name = f"<{type(data).__name__}>"
        self.index = data.index if any(_is_instance(data, "pandas", name) for name in ("DataFrame", "Series")) else None
        self._splits = {str(name): MemoryCorpus(data[name]) for name in data} if is_dataset_dict(data) else {}
        if self._splits or _is_instance(data, "datasets", "Dataset"):
            self._data = data
        elif _is_instance(data, "pandas", "DataFrame"):
            has_named_index = None not in data.index.names and data.columns.intersection(data.index.names).empty
            self._data = data.reset_index() if has_named_index else data
        elif _is_instance(data, "pyarrow", "Table"):
            self._data = data.to_pylist()
        elif _is_instance(data, "datasets", "IterableDataset"):
            self._data = [row.fields for row in _read_dataset(self._name, data, decode_labels=True)]
        elif isinstance(data, Mapping | Set | bytes) or not isinstance(data, Iterable):
            raise ValueError(f"expected {_EXPECTED_TYPES}")
        else:
            self._data = list(data)  # A generator can be consumed only once.

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"MemoryCorpus({self.digest})"

    def __deepcopy__(self, memo: object) -> "MemoryCorpus":
        return self

    @cached_property
    def digest(self) -> str:
        """A hash of the rows, which is equal for equal data in any process."""
        sha256 = hashlib.sha256(b"table" if self.is_table else b"rows")
        for row in self.read_rows("*"):
            sha256.update(ascii(row.fields).encode())
        return sha256.hexdigest()[:24]

    @cached_property
    def is_table(self) -> bool:
        """Whether this is a DataFrame without lists. As in CSV, its empty strings mean that a row is not labelled."""
        cells = (cell for row in islice(self.read_rows("*"), arrow.BATCH_ROW_COUNT) for cell in row.fields.values())
        return _is_instance(self._data, "pandas", "DataFrame") and not any(isinstance(cell, list) for cell in cells)

    def read_rows(self, members: str | None = None, decode_labels: bool = True) -> Iterator[Row]:
        """Yield the rows with built-in types only.

        Args:
            members: The splits to read from a DatasetDict; see `arrow.select_splits`.
            decode_labels: Whether the integers of a `ClassLabel` become their names.
        """
        if self._splits:
            for name in arrow.select_splits(self._name, self._splits, members):
                yield from self._splits[name].read_rows(None, decode_labels)
        elif _is_instance(self._data, "datasets", "Dataset"):
            yield from _read_dataset(self._name, self._data, decode_labels)
        else:
            items = self._data if isinstance(self._data, list) else self._iterate_frame()
            for row_number, value in enumerate(map(_convert_to_builtin, items), 1):
                location = f"{self._name}, row {row_number}"
                if not isinstance(item := convert_spacy_pair(value), dict | str | None):
                    raise InputError(f"{location}: expected a string or a dict, found {reprlib.repr(item)}")
                yield Row(location, item if isinstance(item, dict) else {"text": item})

    def _iterate_frame(self) -> Iterator[dict[Any, Any]]:
        names = self._data.columns
        if names.has_duplicates:
            raise InputError(f"{self._name}: two columns are named '{names[names.duplicated()][0]}'")
        names = list(names)
        return (dict(zip(names, cells, strict=True)) for cells in self._data.itertuples(index=False, name=None))


def parse_corpus_input(value: Any) -> Path | MemoryCorpus:
    """Return a `Path` for a string or a path, and a `MemoryCorpus` for data. Raise ValueError for anything else."""
    if not isinstance(value, str | os.PathLike):
        return value if isinstance(value, MemoryCorpus) else MemoryCorpus(value)
    if "\0" in os.fsdecode(value):
        raise ValueError(f"expected {_EXPECTED_TYPES}")
    return Path(os.path.expanduser(os.fsdecode(value)))  # noqa: PTH111  # `Path.expanduser` raises for unknown users.


def is_dataset_dict(value: object) -> bool:
    """Return whether `value` is a Hugging Face DatasetDict or IterableDatasetDict."""
    return any(_is_instance(value, "datasets", name) for name in ("DatasetDict", "IterableDatasetDict"))


# The annotation of a corpus in the Python API and in `CorpusSpec`. Validation applies `parse_corpus_input`.
CorpusInput = Annotated[
    Path | MemoryCorpus,
    PlainValidator(parse_corpus_input),
    PlainSerializer(lambda value: str(value) if isinstance(value, Path) else repr(value), when_used="json"),
]


def _read_dataset(name: str, dataset: Any, decode_labels: bool) -> Iterator[Row]:
    features = dataset.features.to_dict() if decode_labels and dataset.features else {}
    return arrow.read_batches(name, dataset.with_format("arrow").iter(arrow.BATCH_ROW_COUNT), features)


def _is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Check the type without importing the module, which has been imported if one of its objects exists."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def _convert_to_builtin(value: Any) -> Any:
    """Return `value` with lists for arrays, tuples and sets, strings as keys, and None for every missing value."""
    if type(value) in (str, int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _convert_to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Set):
        return list(map(_convert_to_builtin, sorted(value, key=str) if isinstance(value, Set) else value))
    if hasattr(value, "tolist"):
        return _convert_to_builtin(value.tolist())
    is_missing = type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value)
    return None if is_missing else value

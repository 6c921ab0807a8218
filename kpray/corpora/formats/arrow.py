"""Parquet files, Arrow files, and the directories that `save_to_disk` of Hugging Face `datasets` writes.

PyArrow is imported on first use, because importing it is slow. `datasets` itself is never imported.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from kpray.corpora.formats.streams import Row, Stream, warn_once
from kpray.errors import InputError

BATCH_ROW_COUNT = 512
_SPLIT_NAMES = {"train": ("train",), "dev": ("validation", "valid", "val", "dev"), "test": ("test",)}


def read_parquet_rows(stream: Stream, decode_labels: bool) -> Iterator[Row]:
    """Yield the rows of `stream`, holding one batch of them in memory. See `read_batches` for `decode_labels`."""
    import pyarrow.parquet

    with stream.open() as file:
        try:
            parquet_file = pyarrow.parquet.ParquetFile(file)
            features = _read_features(parquet_file.schema_arrow) if decode_labels else {}
            yield from read_batches(str(stream), parquet_file.iter_batches(BATCH_ROW_COUNT), features)
        except (pyarrow.ArrowException, UnicodeDecodeError) as error:
            raise InputError(f"{stream}: not a readable Parquet file: {error}") from None


def read_arrow_rows(stream: Stream, decode_labels: bool) -> Iterator[Row]:
    """Yield the rows of a file in Arrow's streaming format. See `read_batches` for `decode_labels`."""
    import pyarrow.ipc

    with stream.open() as file:
        try:
            reader = pyarrow.ipc.open_stream(file)
            yield from read_batches(str(stream), reader, _read_features(reader.schema) if decode_labels else {})
        except (pyarrow.ArrowException, UnicodeDecodeError) as error:
            raise InputError(f"{stream}: not a readable Arrow stream: {error}") from None


def read_batches(name: str, batches: Iterable[Any], features: Mapping[str, Any]) -> Iterator[Row]:
    """Yield the rows of Arrow `batches`. The integers of each `ClassLabel` in `features` become their names."""
    for row_number, fields in enumerate((fields for batch in batches for fields in batch.to_pylist()), 1):
        yield Row(f"{name}, row {row_number}", _decode_class_labels(fields, features) if features else fields)


def is_saved_dataset(path: Path) -> bool:
    """Return whether `path` is a directory that `save_to_disk` wrote for a Dataset or a DatasetDict."""
    return (path / "dataset_dict.json").is_file() or ((path / "state.json").is_file() and any(path.glob("*.arrow")))


def list_saved_splits(path: Path) -> dict[str, Path]:
    """Return the directory of each split of the DatasetDict saved at `path`, or nothing for any other path."""
    index_path = path / "dataset_dict.json"
    return {name: path / name for name in _read_index(index_path, "splits")} if index_path.is_file() else {}


def list_saved_files(path: Path, members: str | None) -> list[Path]:
    """Return the Arrow files of a saved dataset in row order. `members` is passed to `select_splits`."""
    splits = list_saved_splits(path)
    directories = [splits[name] for name in select_splits(str(path), splits, members)] if splits else [path]
    return [
        directory / name
        for directory in directories
        for name in _read_index(directory / "state.json", "_data_files", "filename")
    ]


def select_splits(name: str, split_names: Collection[str], members: str | None) -> list[str]:
    """Return the splits of the DatasetDict `name` that match the pattern `members`, or else its train or only split."""
    selected = [split for split in split_names if fnmatch(split, members or ("train" if len(split_names) > 1 else "*"))]
    if not selected:
        raise InputError(f"{name}: has the splits {', '.join(split_names)}; set `members` to the one to read")
    if not members and len(split_names) > 1:
        warn_once(f"{name}: of the splits {', '.join(split_names)}, only train is read; `members` selects another")
    return selected


def map_splits_to_roles[T](splits: Mapping[str, T]) -> dict[str, T]:
    """Return the values of `splits` under the keys train, dev and test. A single split is the train split."""
    if len(splits) == 1:
        return {"train": next(iter(splits.values()))}
    return {role: splits[name] for role, names in _SPLIT_NAMES.items() for name in reversed(names) if name in splits}


def _read_index(path: Path, key: str, item_key: str | None = None) -> list[str]:
    """Return the names that the JSON file `path` lists under `key`. With `item_key`, each is inside an object."""
    text = Stream(path).read_text()
    try:
        items = json.loads(text)[key]
        return TypeAdapter(list[str]).validate_python([item[item_key] for item in items] if item_key else items)
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path}: expected a JSON object with a list '{key}', as `save_to_disk` writes it") from None


def _read_features(schema: Any) -> dict[str, Any]:
    """Return the features that `datasets` stored in the Arrow `schema`, if they include a `ClassLabel`."""
    metadata = (schema.metadata or {}).get(b"huggingface", b"")
    try:
        return json.loads(metadata)["info"]["features"] if b"ClassLabel" in metadata else {}
    except (KeyError, TypeError, ValueError):
        return {}


def _decode_class_labels(value: Any, feature: Any) -> Any:
    """Replace the integers of each `ClassLabel` in `feature` by names. A list of only -1 is unlabelled, so None."""
    if isinstance(feature, list):
        feature = {"_type": "List", "feature": feature[0]}
    if not isinstance(feature, dict):
        return value
    if "_type" in feature and "feature" in feature:
        feature = feature["feature"]
    if isinstance(value, list):
        is_unlabelled = feature.get("_type") == "ClassLabel" and set(map(str, value)) == {"-1"}
        return None if is_unlabelled else [_decode_class_labels(item, feature) for item in value]
    if isinstance(value, dict):
        return {key: _decode_class_labels(item, feature.get(key)) for key, item in value.items()}
    names = feature.get("names") or ()
    return names[value] if isinstance(value, int) and 0 <= value < len(names) else value

"""Weights in the format of torch before 1.6, which torch now reads only by executing their pickle.

Such a file holds five pickles (a magic number, a protocol version, system information, the state dict, and the keys of
its storages) and then each storage as an int64 element count and little-endian data. The unpickler here imports
nothing: it maps the few globals of a state dict to inert records, and refuses any other.
"""

import os
import pickle
import shutil
from collections import OrderedDict
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from kpray.errors import InputError
from kpray.files import get_cache_directory, open_atomic
from kpray.models.layout import list_model_files

if TYPE_CHECKING:
    import torch

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_ZIP_SIGNATURE = b"PK\x03\x04"
_COUNT_BYTES = 8


class _StorageType(NamedTuple):
    dtype: str
    item_size: int


class _Storage(NamedTuple):
    key: str
    type: _StorageType
    element_count: int
    view_offset: int  # Before torch 0.4, a storage could be a view of another.


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    stride: tuple[int, ...]


_STORAGE_TYPES = {
    "DoubleStorage": _StorageType("float64", 8),
    "FloatStorage": _StorageType("float32", 4),
    "HalfStorage": _StorageType("float16", 2),
    "BFloat16Storage": _StorageType("bfloat16", 2),
    "LongStorage": _StorageType("int64", 8),
    "IntStorage": _StorageType("int32", 4),
    "ShortStorage": _StorageType("int16", 2),
    "CharStorage": _StorageType("int8", 1),
    "ByteStorage": _StorageType("uint8", 1),
    "BoolStorage": _StorageType("bool", 1),
}


class _StateDictUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Return a new function for each lookup, since a pickle can set attributes of what it is given."""
        if module in ("torch", "torch.cuda") and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        match f"{module}.{name}":
            case "collections.OrderedDict":
                return lambda *items: OrderedDict(*items)
            case "torch._utils._rebuild_tensor" | "torch._utils._rebuild_tensor_v2":
                return lambda storage, offset, shape, stride, *_: _Tensor(storage, offset, tuple(shape), tuple(stride))
            case "torch._utils._rebuild_parameter":
                return lambda tensor, *_: tensor
        raise pickle.UnpicklingError(f"its pickle refers to {module}.{name}, and kpray executes no pickled code")

    def persistent_load(self, persistent_id: Any) -> _Storage:
        _, storage_type, key, _device, element_count, view = persistent_id
        if not isinstance(storage_type, _StorageType):  # Its dtype is looked up in torch.
            raise pickle.UnpicklingError("its pickle has a storage whose type is not one of torch's storage types")
        return _Storage(key, storage_type, element_count, view[1] if view else 0)


def validate_directory(directory: Path) -> None:
    """Raise InputError if a legacy weight file in `directory` is not a complete, plain state dict."""
    for name in _list_legacy_files(directory):
        with (directory / name).open("rb") as file:
            _read_header(file)


def convert_directory(directory: Path, revision: str) -> Path:
    """Return `directory`, or, if it has legacy weights, a cached copy with those in torch's zip format."""
    if not (legacy_names := _list_legacy_files(directory)):
        return directory
    import torch

    output_directory = get_cache_directory() / "converted" / revision
    for name in list_model_files(directory):
        if not (output_directory / name).exists():
            with (directory / name).open("rb") as source, open_atomic(output_directory / name) as output:
                if name in legacy_names:
                    torch.save(_read_state_dict(source), output)
                else:
                    shutil.copyfileobj(source, output)
    return output_directory


def _list_legacy_files(directory: Path) -> list[str]:
    return [name for name in list_model_files(directory) if name.endswith(".bin") and not _is_zip(directory / name)]


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE


def _is_named_tensor(name: object, tensor: object) -> bool:
    return isinstance(name, str) and isinstance(tensor, _Tensor) and isinstance(tensor.storage, _Storage)


def _read_header(file: IO[bytes]) -> tuple[dict[str, _Tensor], list[_Storage]]:
    """Return the validated tensor records and their storages in file order, and leave `file` at the first storage."""
    try:
        if file.read(1) != pickle.PROTO:
            raise ValueError("it is not a torch checkpoint; if it is a Git LFS pointer, run `git lfs pull`")
        file.seek(0)
        pickles = (_StateDictUnpickler(file, encoding="utf-8").load() for _ in range(5))
        if next(pickles) != _MAGIC_NUMBER:
            raise ValueError("it is not a torch checkpoint")
        _protocol, _system, tensors, keys = pickles
        if not isinstance(tensors, dict) or not all(map(_is_named_tensor, tensors, tensors.values())):
            raise ValueError("it is not a state dict that maps names to tensors")
        storages_by_key = {tensor.storage.key: tensor.storage for tensor in tensors.values()}
        storages = [storages_by_key[key] for key in keys]
        data_size = sum(_COUNT_BYTES + storage.element_count * storage.type.item_size for storage in storages)
        expected_size, size = file.tell() + data_size, os.fstat(file.fileno()).st_size
        if size < expected_size or any(storage.element_count < 0 for storage in storages):
            raise ValueError(f"it is truncated: expected {expected_size:,} bytes, got {size:,}")
    except Exception as error:  # A damaged pickle can raise any exception.
        raise InputError(f"{file.name}: cannot be loaded: {error}") from None
    return dict(tensors), storages


def _read_state_dict(file: IO[bytes]) -> dict[str, "torch.Tensor"]:
    import torch

    (tensors, storages), data = _read_header(file), {}
    try:
        for storage in storages:
            if (element_count := int.from_bytes(file.read(_COUNT_BYTES), "little")) != storage.element_count:
                raise ValueError(f"expected {storage.element_count} elements in a storage, got {element_count}")
            content = bytearray(file.read(element_count * storage.type.item_size))
            dtype = getattr(torch, storage.type.dtype)
            data[storage.key] = torch.frombuffer(content, dtype=dtype) if content else torch.empty(0, dtype=dtype)
        return {  # as_strided checks each view against the bounds of its storage.
            name: data[storage.key].as_strided(shape, stride, storage.view_offset + offset)
            for name, (storage, offset, shape, stride) in tensors.items()
        }
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{file.name}: cannot be loaded: {error}") from None

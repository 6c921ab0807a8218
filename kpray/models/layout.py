"""The file layout of a model directory or hub repository, and which of its files loading reads."""

import json
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from kpray.errors import InputError

SMALL_FILE_SUFFIXES = (".json", ".txt", ".model", ".codes")
_IGNORED_PREFIXES = ("onnx/", "openvino/", "coreml/", "checkpoint-", ".")
_VOCABULARY_PATTERNS = ("tokenizer.json", "vocab.*", "*.model")
_WEIGHT_PATTERNS = (  # The first that matches is used. Only the last matches variants like model.fp16.safetensors.
    r"model(\.safetensors)?(-\d+-of-\d+)?\.safetensors",
    r"pytorch_model(-\d+-of-\d+)?\.bin",
    r".*\.safetensors",
)


def read_config(path: Path, expected_type: type = dict) -> Any:
    """Return the JSON value in `path`, or an empty `expected_type` if the file does not exist."""
    try:
        value = json.loads(path.read_bytes())
    except FileNotFoundError:
        return expected_type()
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(value, expected_type):
        raise InputError(f"{path}: expected a JSON {expected_type.__name__}, got {type(value).__name__}")
    return value


def read_modules(directory: Path) -> dict[str, str]:
    """Return the class name of each sentence-transformers module that has a subdirectory, by subdirectory."""
    modules = read_config(directory / "modules.json", list)
    if not all(isinstance(module, dict) for module in modules):
        raise InputError(f"{directory / 'modules.json'}: expected a list of JSON objects")
    return {str(module["path"]): str(module.get("type")).rpartition(".")[2] for module in modules if module.get("path")}


def select_weight_names(file_names: Iterable[str]) -> list[str]:
    """Return the weight files that transformers loads among the `file_names` of one directory."""
    sorted_names = sorted(file_names)
    for pattern in _WEIGHT_PATTERNS:
        if matches := [name for name in sorted_names if re.fullmatch(pattern, name)]:
            return matches
    return []


def select_loaded_files(paths: Iterable[str], module_directories: Iterable[str]) -> list[str]:
    """Return the relative `paths` that loading reads: small files, then modules' weights, then top-level weights."""
    module_prefixes = tuple(f"{directory}/" for directory in module_directories)
    names_by_directory: dict[PurePosixPath, list[str]] = {}
    for path in paths:
        if not path.startswith(".") and ("/" not in path or path.startswith(module_prefixes)):
            names_by_directory.setdefault(PurePosixPath(path).parent, []).append(PurePosixPath(path).name)
    small_files, weight_files = [], []
    for directory, names in sorted(names_by_directory.items(), reverse=True):
        small_files += [str(directory / name) for name in names if name.endswith(SMALL_FILE_SUFFIXES)]
        weight_files += [str(directory / name) for name in select_weight_names(names)]
    return small_files + weight_files


def list_weight_files(directory: Path) -> list[Path]:
    """Return the top-level weight files that transformers loads from `directory`."""
    return [directory / name for name in select_weight_names(path.name for path in directory.glob("*"))]


def list_model_files(directory: Path) -> list[str]:
    """Return the relative paths that are hashed and sent to workers. A `.bin` file is included only if it is loaded."""
    paths = sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())
    loaded_paths = set(select_loaded_files(paths, read_modules(directory)))
    suffixes = (*SMALL_FILE_SUFFIXES, ".safetensors")
    candidates = (path for path in paths if path in loaded_paths or path.endswith(suffixes))
    return [path for path in candidates if not path.startswith(_IGNORED_PREFIXES)]


def has_tokenizer(directory: Path) -> bool:
    """Return whether `directory` has a vocabulary file."""
    return any(any(directory.glob(pattern)) for pattern in _VOCABULARY_PATTERNS)


def has_all_weights(directory: Path) -> bool:
    """Return whether `directory` has weights, including every shard if their names are like `model-00001-of-00003`."""
    names = [file.name for file in list_weight_files(directory)]
    shard_counts = [int(match[1]) for name in names if (match := re.search(r"\d+-of-(\d+)", name))]
    return bool(names) and len(shard_counts) >= max(shard_counts, default=0)

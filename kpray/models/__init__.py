"""Finding a model's files and their revision, without loading it or importing torch."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from kpray.errors import InputError
from kpray.files import compute_digest, compute_file_sha256
from kpray.models import hub, legacy_weights, prompts, tokenizer_files
from kpray.models.layout import has_tokenizer, list_weight_files, read_config
from kpray.models.layout import list_model_files as list_model_files


@dataclass(frozen=True)
class ModelFiles:
    """A reference to the files of a pretrained model.

    Attributes:
        name: The hub repository, or the directory as the user wrote it.
        revision: A commit on the hub, or the hash of a local directory's content.
        parameter_count: An estimate from the size of the weight files.
        local_directory: The directory of a model that is not from the hub.
        prefix: The text prepended to each input of an embedder. None means sentence-transformers' default prompt.
    """

    name: str
    revision: str
    parameter_count: int
    local_directory: Path | None = None
    prefix: str | None = None

    def get_source_directory(self) -> Path:
        """Return the directory of the files as published, downloading them if necessary."""
        directory = self.local_directory or hub.find_snapshot(self.name, self.revision)
        return directory or hub.download_snapshot(self.name, self.revision)

    def folder(self) -> Path:
        """Return a directory on this machine that transformers can load. This method is part of the plug-in API."""
        return legacy_weights.convert_directory(self.get_source_directory(), self.revision)

    def get_embedder_directory(self) -> Path:
        """Return a directory on this machine that sentence-transformers can load."""
        return legacy_weights.convert_directory(self._get_embedder_source_directory(), self.revision)

    def has_embedder_files(self) -> bool:
        """Return whether it can embed without a download. A cache filled by transformers lacks pooling and prompts."""
        return bool(self.local_directory) or hub.has_embedder_files(self.name, self.revision)

    def with_prefix(self, prefix: str | None) -> "ModelFiles":
        """Return this model as an embedder that prepends `prefix`, or the model's own prompt if `prefix` is None."""
        if prefix is None:
            prefix = prompts.select_prefix(self.name, self._get_embedder_source_directory())
        return replace(self, prefix=prefix)

    @cached_property
    def encoder_identity(self) -> Any:
        """The encoder's part of a trial ID: its revision, and any correction to its tokenization."""
        directory = self.get_source_directory()
        is_cased = tokenizer_files.has_undeclared_case(directory) and not tokenizer_files.is_bare_english(directory)
        corrections = {"word_spacing": tokenizer_files.needs_word_context(directory), "cased": is_cased}
        return self._build_identity({name: True for name, applies in corrections.items() if applies})

    @cached_property
    def embedder_identity(self) -> Any:
        """The embedder's part of trial IDs and cache keys: its revision, and any correction to its input."""
        directory = self._get_embedder_source_directory()
        corrections: dict[str, Any] = {"cased": True} if tokenizer_files.has_undeclared_case(directory) else {}
        if self.prefix not in (None, prompts.read_default_prompt(directory)):
            corrections["prefix"] = self.prefix
        return self._build_identity(corrections)

    def _build_identity(self, corrections: dict[str, Any]) -> Any:
        return [self.revision, corrections] if corrections else self.revision

    def _get_embedder_source_directory(self) -> Path:
        if self.has_embedder_files():
            return self.get_source_directory()
        return hub.download_snapshot(self.name, self.revision)


def find_model(name: str, base_directory: Path, download: bool) -> ModelFiles | None:
    """Resolve a model's name to its files.

    Args:
        name: A directory, or a hub repository with an optional `@revision`.
        base_directory: The directory that a relative path is resolved against.
        download: Whether a model that is not in the cache may be downloaded.

    Returns:
        The files, or None if they are not cached and `download` is false.

    Raises:
        InputError: If the model does not exist, is incomplete, or cannot be downloaded.
    """
    directory = base_directory / Path(name).expanduser()
    if directory.is_dir():
        return _describe_local_model(name, directory.absolute())
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*(@.+)?", name):
        raise InputError(f"model '{name}': no such directory ({directory}), and not a name on the Hugging Face hub")
    repository, _, revision = name.partition("@")
    snapshot = hub.find_snapshot(repository, revision or "main")
    if not snapshot and download:
        snapshot = hub.download_snapshot(repository, revision or "main")
    return _describe_model(repository, snapshot.name, snapshot, is_local=False) if snapshot else None


def compute_directory_digest(directory: Path) -> str:
    """Return a hash of the names and contents of the model files in `directory`."""
    return compute_digest({name: compute_file_sha256(directory / name) for name in list_model_files(directory)})


def _describe_local_model(name: str, directory: Path) -> ModelFiles:
    requirements = {
        "config.json": (directory / "config.json").is_file(),
        "*.safetensors or pytorch_model.bin": list_weight_files(directory),
        "tokenizer": has_tokenizer(directory),
    }
    for description, is_present in requirements.items():
        if not is_present:
            raise InputError(f"model '{name}': {directory} has no {description}; write it with save_pretrained()")
    return _describe_model(name, compute_directory_digest(directory), directory, is_local=True)


def _describe_model(name: str, revision: str, directory: Path, is_local: bool) -> ModelFiles:
    config = read_config(directory / "config.json")
    legacy_weights.validate_directory(directory)
    item_size = 2 if "16" in str(config.get("dtype") or config.get("torch_dtype")) else 4
    parameter_count = sum(file.stat().st_size for file in list_weight_files(directory)) // item_size
    prefix = prompts.select_prefix(name, directory)
    return ModelFiles(name, revision, parameter_count, directory if is_local else None, prefix)

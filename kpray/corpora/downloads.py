"""Catalog entries: where a named corpus comes from, and how its files are found, verified and downloaded."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kpray.corpora.labels import CoarseTypeRule
from kpray.corpora.spec import CorpusSpec
from kpray.corpora.splitting import RowSplits
from kpray.errors import InputError
from kpray.files import compute_file_sha256, get_cache_directory


@dataclass(frozen=True)
class WebOrigin:
    """Files under a base URL."""

    url: str

    def download(self, file_name: str, sha256: str | None, directory: Path) -> None:
        """Download `file_name` into `directory`, and verify its checksum."""
        import pooch

        pooch.get_logger().setLevel("WARNING")
        url, output_path = f"{self.url}/{file_name}", directory / file_name
        try:
            pooch.retrieve(url, sha256, fname=output_path.name, path=output_path.parent)
        except (OSError, ValueError) as error:
            raise InputError(f"{url} could not be downloaded: {error}") from None


@dataclass(frozen=True)
class HubOrigin:
    """A dataset repository on the Hugging Face Hub."""

    repository: str

    def download(self, file_name: str, sha256: str | None, directory: Path) -> None:
        """Download `file_name` into `directory`."""
        from huggingface_hub import hf_hub_download

        try:
            hf_hub_download(self.repository, file_name, repo_type="dataset", local_dir=directory)
        except Exception as error:  # Its errors and those of its HTTP client have no narrower base class.
            raise InputError(f"{file_name} of dataset {self.repository} could not be downloaded: {error}") from None


@dataclass(frozen=True)
class ManualOrigin:
    """A corpus that the user must download."""

    instructions: str

    def download(self, file_name: str, sha256: str | None, directory: Path) -> None:
        """Raise `InputError` with the instructions."""
        raise InputError(f"{file_name} is not downloaded automatically: {self.instructions}")


type Origin = WebOrigin | HubOrigin | ManualOrigin | Path  # A path is a directory inside this package.


@dataclass(frozen=True)
class CatalogEntry:
    """A corpus that a sweep can refer to by name.

    Attributes:
        name: Its name, which is also its directory's name under `KPRAY_DATA` and in the cache.
        description: The line that `kpray list` prints.
        spec: Its files and read options. Paths are relative to its directory.
        origin: Where missing files come from.
        checksums: The SHA-256 of each file that has a published one, by relative path.
        fixed_split: Assigns rows to splits, instead of the held-out fractions of `spec`.
        base: The entry whose train and dev files are used. The train file of `spec` is then the test split.
    """

    name: str
    description: str
    spec: CorpusSpec
    origin: Origin
    checksums: Mapping[str, str] = field(default_factory=dict, hash=False)
    fixed_split: Callable[[RowSplits], RowSplits] | None = None
    base: "CatalogEntry | None" = None

    @property
    def clusters(self) -> int | Literal["auto"]:
        return self.spec.clusters

    @property
    def coarse(self) -> CoarseTypeRule | None:
        return self.spec.coarse

    @property
    def download_instructions(self) -> str | None:
        """The instructions for a manual download, or None if the download is automatic."""
        if not isinstance(self.origin, ManualOrigin):
            return None
        return f"{self.origin.instructions}\n{self._describe_destination(self._file_names)}"

    def is_available_locally(self, file_names: Sequence[str] = ()) -> bool:
        """Return whether `file_names`, by default the train, dev and test files, need no download."""
        if self.base and not self.base.is_available_locally():
            return False
        file_names = file_names or self._file_names
        directory = self._find_directory(file_names)
        if directory == self._cache_directory:
            return all(self._is_valid_file(self._cache_directory, file_name) for file_name in file_names)
        return directory is not None

    def fetch_spec(self) -> CorpusSpec:
        """Return `spec` with absolute paths, downloading the train, dev and test files if necessary."""
        spec = self.spec.resolve_paths(self.fetch_files(self._file_names))
        return self.base.fetch_spec().model_copy(update={"test": spec.train}) if self.base else spec

    def fetch_files(self, file_names: Sequence[str]) -> Path:
        """Return a directory that holds `file_names` with valid checksums: under `KPRAY_DATA`, or else in the cache.

        Raises:
            InputError: If a file under `KPRAY_DATA` has the wrong checksum, or a download fails.
        """
        if isinstance(self.origin, Path):
            return self.origin
        directory = self._find_directory(file_names) or self._cache_directory
        for file_name in file_names:
            if self._is_valid_file(directory, file_name):
                continue
            path, sha256 = directory / file_name, self.checksums.get(file_name)
            if directory != self._cache_directory:
                raise InputError(f"{path}: not the published file (SHA-256 {sha256}); replace or remove it")
            try:
                self.origin.download(file_name, sha256, directory)
            except InputError as error:
                raise InputError(f"{self.name}: {error}\n{self._describe_destination(file_names)}") from None
        return directory

    @property
    def _file_names(self) -> list[str]:
        return [file.as_posix() for file in self.spec.files]

    @property
    def _cache_directory(self) -> Path:
        return get_cache_directory() / "corpora" / self.name

    def _describe_destination(self, file_names: Sequence[str]) -> str:
        return f"Put {', '.join(file_names)} in $KPRAY_DATA/{self.name}/"

    def _is_valid_file(self, directory: Path, file_name: str) -> bool:
        path, sha256 = directory / file_name, self.checksums.get(file_name)
        return path.is_file() and (not sha256 or compute_file_sha256(path) == sha256)

    def _find_directory(self, file_names: Sequence[str]) -> Path | None:
        """Return the first directory that has all `file_names`, without verifying their checksums."""
        if isinstance(self.origin, Path):
            return self.origin
        data_root = os.environ.get("KPRAY_DATA")
        directories = [*([Path(data_root).expanduser() / self.name] if data_root else []), self._cache_directory]
        return next((path for path in directories if all((path / name).is_file() for name in file_names)), None)

"""A store on S3, which is read and written through a local mirror in the cache.

A file's mode is its state: it is writable while its upload is pending, and read-only once the bucket has it.
"""

import logging
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pyarrow import fs

from kpray.errors import InputError
from kpray.files import compute_digest, get_cache_directory, write_atomically
from kpray.storage.manifest import MANIFEST_FILE
from kpray.storage.store import Store

THREAD_COUNT = 32
RETRY_DELAY_SECONDS = 60  # after a failed upload, no other is attempted for this long
_ACCESS_DENIED_CODES = ("ACCESS_DENIED", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH")
# The keys that are kpray's, relative to the store's directory.
_RESULT_FILES = r"\.gitignore|(records|searches)/\w+\.json|failures/\w+\.txt"
_PREDICTION_FILES = r"predictions/(excerpts/\w+\.json|\w+\.json\.gz)"

logger = logging.getLogger(__name__)


class S3Store(Store):
    """A store on `s3://{prefix}`, whose `output_directory` is the mirror. Creating one downloads the store's files.

    Args:
        prefix: The bucket's name, optionally followed by a key prefix.
        read_only: Skip the download of predictions.
    """

    def __init__(self, prefix: str, read_only: bool) -> None:
        self._prefix, self._retry_time = "/".join(filter(None, prefix.split("/"))), 0.0
        uri, bucket = f"s3://{self._prefix}", self._prefix.partition("/")[0]
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]+[a-z0-9]", bucket):
            raise InputError(f"{uri}: a bucket's name has 3 or more of a to z, digits, dots and hyphens")
        endpoints = [os.environ.get(key) for key in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")]
        super().__init__(get_cache_directory() / "buckets" / compute_digest([uri, endpoints]))
        self.uri = uri
        try:
            self._filesystem, _ = fs.FileSystem.from_uri(f"s3://{bucket}?allow_delayed_open=true")  # 1 request per file
            self._validate_bucket(bucket)
        except OSError as error:
            raise InputError(f"{uri}: cannot be reached: {_describe_error(error)}") from None
        pattern = re.compile(_RESULT_FILES if read_only else f"{_RESULT_FILES}|{_PREDICTION_FILES}")
        self.download(self.directory, partial(filter, pattern.fullmatch))

    def download(self, directory: Path, select_names: Callable[[Set[str]], Iterable[str]]) -> None:
        """Download the files of `directory` that `select_names` returns when given the remote names, relative to it.

        In the store's own directory, subdirectories are included, and pending files are uploaded, not overwritten.
        """
        is_store = directory == self.directory
        try:
            pending_files = self._upload_if_permitted(directory) if is_store else []
            # A concurrent run can upload a file after the remote listing, which then lacks it.
            uploaded_files = list(filter(_is_uploaded, _list_files(directory, recursive=is_store)))
            key = self._get_key(directory)
            listing = self._filesystem.get_file_info(fs.FileSelector(key, allow_not_found=True, recursive=is_store))
            infos = {info.path.removeprefix(f"{key}/"): info for info in listing if info.is_file}
            selected = {directory / name: infos[name] for name in select_names(infos.keys())}
            for file in uploaded_files:
                if file.relative_to(directory).as_posix() not in infos:
                    file.unlink(missing_ok=True)
            _map_in_threads(lambda file: self._download_file(file, selected[file]), selected.keys() - pending_files)
        except OSError as error:
            raise InputError(f"{self.uri}: cannot be read: {_describe_error(error)}") from None

    def upload(self, *paths: Path) -> None:
        """Upload `paths`. During an outage they stay pending, so that training continues; denied access raises."""
        for file in paths:
            file.chmod(stat.S_IRUSR | stat.S_IWUSR)  # a rewritten file has kept the mode that marks it as uploaded
        try:
            if time.monotonic() >= self._retry_time:
                _map_in_threads(self._upload_file, paths)
        except OSError as error:
            if _is_access_denied(error):
                raise self._build_upload_error(error) from None
            self._retry_time = time.monotonic() + RETRY_DELAY_SECONDS
            logger.warning(f"{self.uri}: results wait in {self.output_directory} until they can be sent: {error}")

    def flush(self) -> None:
        """Upload all pending files, or raise `InputError`."""
        try:
            _map_in_threads(self._upload_file, self._list_pending_files(self.output_directory))
        except OSError as error:
            raise self._build_upload_error(error) from None

    def remove(self, path: Path) -> None:
        """Delete `path` locally and remotely. Only obsolete outputs are deleted, so a remote failure is a warning."""
        try:
            if _is_uploaded(path):
                self._filesystem.delete_file(self._get_key(path))
        except OSError as error:
            logger.warning(f"s3://{self._get_key(path)} is obsolete, but cannot be deleted: {_describe_error(error)}")
        super().remove(path)

    def delete_files(self, paths: Iterable[Path]) -> None:
        def delete_file(path: Path) -> None:
            with suppress(FileNotFoundError):
                self._filesystem.delete_file(self._get_key(path))
            path.unlink(missing_ok=True)

        try:
            _map_in_threads(delete_file, paths)
        except OSError as error:
            raise InputError(f"{self.uri}: cannot delete: {_describe_error(error)}") from None

    def list_manifest_paths(self) -> list[Path]:
        def list_directories(parent: Path) -> list[Path]:
            selector = fs.FileSelector(self._get_key(parent).removesuffix("/."), allow_not_found=True)
            return [parent / info.base_name for info in self._filesystem.get_file_info(selector) if not info.is_file]

        sweeps = [path for path in list_directories(self.output_directory) if path != self.directory]
        directories = [*sweeps, *(path for sweep in sweeps for path in list_directories(sweep / "variants"))]
        _map_in_threads(lambda path: self.download(path, lambda names: names & {MANIFEST_FILE}), directories)
        return sorted(filter(Path.is_file, (path / MANIFEST_FILE for path in directories)))

    def _validate_bucket(self, name: str) -> None:
        try:
            if self._filesystem.get_file_info(name).type == fs.FileType.NotFound:
                raise InputError(f"{self.uri}: no such bucket; create it first")
        except OSError as error:
            if not _is_access_denied(error):  # permissions on one prefix do not cover this request
                raise

    def _upload_if_permitted(self, directory: Path) -> list[Path]:
        """Upload the pending files, and return those that stay pending: reading must work without write access."""
        try:
            _map_in_threads(self._upload_file, self._list_pending_files(directory))
        except OSError as error:
            if not _is_access_denied(error):
                raise
        return self._list_pending_files(directory)

    def _list_pending_files(self, directory: Path) -> list[Path]:
        locks_directory = self.directory / "runs"
        return [file for file in _list_files(directory) if file.parent != locks_directory and not _is_uploaded(file)]

    def _get_key(self, path: Path) -> str:
        return f"{self._prefix}/{path.relative_to(self.output_directory).as_posix()}"

    def _upload_file(self, file: Path) -> None:
        with self._filesystem.open_output_stream(self._get_key(file), None) as stream:
            stream.write(file.read_bytes())
        file.chmod(stat.S_IRUSR)

    def _download_file(self, file: Path, info: fs.FileInfo) -> None:
        if not (file.exists() and (file.stat().st_size, file.stat().st_mtime_ns) == (info.size, info.mtime_ns)):
            with self._filesystem.open_input_file(info.path) as stream:
                write_atomically(file, stream.read())
            os.utime(file, ns=(info.mtime_ns, info.mtime_ns))
            file.chmod(stat.S_IRUSR)

    def _build_upload_error(self, error: OSError) -> InputError:
        return InputError(
            f"{self.uri}: cannot be written: {_describe_error(error)}\n"
            f"Unsent results wait in {self.output_directory} for the next command"
        )


def _map_in_threads(transfer: Callable[[Path], Any], files: Iterable[Path]) -> None:
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        list(executor.map(transfer, files))


def _list_files(directory: Path, recursive: bool = True) -> list[Path]:
    paths = directory.glob("**/*" if recursive else "*")
    return [path for path in paths if path.is_file() and path.suffix != ".partial"]


def _is_uploaded(file: Path) -> bool:
    with suppress(FileNotFoundError):  # a concurrent command can delete it
        return not file.stat().st_mode & stat.S_IWUSR
    return False


def _is_access_denied(error: OSError) -> bool:
    return any(code in str(error) for code in _ACCESS_DENIED_CODES)


def _describe_error(error: OSError) -> str:
    hint = "access is denied; check your AWS credentials and policy"
    return f"{hint} ({error})" if _is_access_denied(error) else str(error)

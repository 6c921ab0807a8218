"""Content hashes, atomic writes and the cache directory."""

import hashlib
import json
import os
import re
import stat
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from kpray.errors import InputError

URI_PATTERN = re.compile(r"(\w\w+):/+(.*)")  # a Path keeps one of the two slashes
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)
LARGE_FILE_BYTES = 50_000_000  # bytes


def compute_digest(value: object) -> str:
    """Return a 24-digit hash of the canonical JSON of `value`."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:24]


def compute_file_sha256(path: Path) -> str:
    """Return the SHA-256 of the file at `path`. That of a large file is cached until the file is modified."""
    status = path.stat()
    if status.st_size < LARGE_FILE_BYTES:
        return _hash_file(path)
    cache_path = (
        get_cache_directory()
        / "hashes"
        / compute_digest([str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    )
    with suppress(OSError):
        return cache_path.read_text()
    sha256 = _hash_file(path)
    with suppress(OSError):
        write_atomically(cache_path, sha256)
    return sha256


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def validate_local_paths(*paths: Path) -> None:
    """Raise `InputError` if one of `paths` is a URI."""
    for path in paths:
        if URI_PATTERN.fullmatch(str(path)):
            raise InputError(f"{path}: must be on this machine; only a sweep's --out can be on S3")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace the file at `path` with `content`; see `open_atomic`."""
    with open_atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open `path` for writing, so that a reader sees the old file or the new one, never a part of either.

    An existing file keeps its mode and group, and a symlink's target is written in place of the link.
    """
    status = path.stat() if path.exists() else None
    if status and not stat.S_ISREG(status.st_mode):  # a rename would delete the device or FIFO
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600 if status else 0o666)) as file:
            if status:
                _copy_permissions(status, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(status: os.stat_result, path: Path) -> None:
    """Copy what is permitted: only root can set another owner, and some file systems have no modes."""
    current = path.stat()
    if current.st_gid != status.st_gid:
        with suppress(PermissionError):
            os.chown(path, -1, status.st_gid)
    if current.st_uid != status.st_uid:
        with suppress(PermissionError):
            os.chown(path, status.st_uid, -1)
    with suppress(PermissionError):
        path.chmod(stat.S_IMODE(status.st_mode))


def add_ignore_rules(path: Path, comment: str, patterns: Sequence[str]) -> None:
    """Append to the .gitignore at `path` those `patterns` that no existing line ignores or negates."""
    content = path.read_bytes() if path.exists() else b""
    existing = {line.strip().lstrip("!").strip("/") for line in content.decode(errors="replace").splitlines()}
    if missing := [pattern for pattern in patterns if pattern.strip("/") not in existing]:
        content += ("\n" * bool(content) + "".join(f"{line}\n" for line in [f"# {comment}", *missing])).encode()
    write_atomically(path, content)


def get_cache_directory() -> Path:
    """Return the directory of cached downloads and embeddings."""
    if directory := os.environ.get("KPRAY_CACHE"):
        return Path(directory).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kpray"

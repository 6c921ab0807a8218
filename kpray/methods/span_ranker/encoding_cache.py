"""A disk cache of token vectors, which all trials and processes on a machine share."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from kpray.files import get_cache_directory, write_atomically

MAX_CACHE_BYTES = 4 * 2**30


class EncodingCache:
    """Stores fp16 vectors under the hash of their token IDs. A failed read or write costs only time.

    Args:
        encoder_id: A digest of everything but the token IDs that determines the vectors.
        hidden_size: The size of each vector.
    """

    def __init__(self, encoder_id: str, hidden_size: int) -> None:
        self._directory = get_cache_directory() / "encodings"
        self._encoder_id, self._hidden_size = encoder_id, hidden_size

    def read_vectors(self, token_ids: np.ndarray) -> np.ndarray | None:
        """Return a vector per token, or None if the entry is missing or truncated."""
        path = self._get_path(token_ids)
        with suppress(OSError):
            os.utime(path)
        with suppress(OSError, ValueError):
            return np.frombuffer(path.read_bytes(), np.float16).reshape(len(token_ids), self._hidden_size)
        return None

    def write_vectors(self, token_ids: np.ndarray, vectors: np.ndarray) -> None:
        with suppress(OSError):
            write_atomically(self._get_path(token_ids), vectors.tobytes())

    def evict_entries(self) -> None:
        """Delete the least recently used entries of all encoders until the rest fit in `MAX_CACHE_BYTES`."""
        entries = []
        for path in self._directory.glob("*.fp16"):
            with suppress(OSError):  # Another process may have deleted it.
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        total_bytes = 0
        for _, size, path in sorted(entries, reverse=True):
            if (total_bytes := total_bytes + size) > MAX_CACHE_BYTES:
                with suppress(OSError):
                    path.unlink()

    def _get_path(self, token_ids: np.ndarray) -> Path:
        digest = hashlib.blake2b(token_ids.astype(np.int32).tobytes(), digest_size=16).hexdigest()
        return self._directory / f"{self._encoder_id}-{digest}.fp16"

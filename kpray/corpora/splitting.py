"""Row selection: held-out splits, deduplication and subsampling.

Held-out splits and subsamples depend on a hash of each row's text, not on the order of rows.
"""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import regex

from kpray.corpora.records import Record
from kpray.corpora.words import casefold_text

_ASCII_NON_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
_UNICODE_NON_ALPHANUMERIC = regex.compile(r"[^\x00-\x7f\p{L}\p{M}\p{N}]+")


class RowKey(NamedTuple):
    """The part of a row that selection needs, so that a large file's texts need not be held in memory."""

    role: str  # The role of its file: train, dev or test.
    number: int  # Its position in that file, from 1.
    id: str
    fingerprint: bytes
    labelled: bool


type RowSplits = dict[str, list[RowKey]]  # The keys are pool, dev and test.


def compute_fingerprint(text: str) -> bytes:
    """Return a hash of `text` that ignores case, spacing and punctuation. It is empty if `text` has nothing else."""
    folded = casefold_text(text)
    encoded = (folded if folded.isascii() else _UNICODE_NON_ALPHANUMERIC.sub("", folded)).encode()
    alphanumerics = encoded.translate(None, _ASCII_NON_ALPHANUMERIC)
    return hashlib.sha256(alphanumerics).digest()[:12] if alphanumerics else b""


def build_row_keys(role: str, records: Iterable[Record]) -> list[RowKey]:
    """Return the key of each of `records`, which are all the records of the file with that `role`."""
    rows = enumerate(records, 1)
    return [RowKey(role, number, row.id, compute_fingerprint(row.text), row.labelled) for number, row in rows]


def hold_out_rows(splits: RowSplits, fractions: dict[str, float], seed: int) -> RowSplits:
    """Move `fractions` of the pool's distinct labelled texts to the named splits. Copies of a text move together."""
    if not any(fractions.values()):
        return splits
    pool, splits = splits["pool"], dict(splits)
    fingerprints = {row.fingerprint for row in pool if row.labelled and row.fingerprint}
    shuffled = sorted(fingerprints, key=lambda fingerprint: _hash_with_salt(f"split {seed}", fingerprint))
    for split, fraction in fractions.items():
        if fraction:
            count = max(round(fraction * len(fingerprints)), 1)
            held_out, shuffled = set(shuffled[:count]), shuffled[count:]
            splits[split] = [row for row in pool if row.labelled and row.fingerprint in held_out]
            pool = [row for row in pool if not (row.labelled and row.fingerprint in held_out)]
    return splits | {"pool": pool}


def drop_unusable_rows(splits: RowSplits) -> tuple[RowSplits, dict[str, int]]:
    """Remove unlabelled rows, empty dev and pool rows, duplicates in the pool, and rows that leak between splits.

    Returns:
        The remaining rows, and the number of removed rows by reason. Manifests store the reasons.
    """
    drop_counts: Counter[str] = Counter()
    usable: RowSplits = {"pool": [], "dev": [], "test": [row for row in splits["test"] if row.labelled]}
    if unlabelled_count := len(splits["test"]) - len(usable["test"]):
        drop_counts["test without labels"] = unlabelled_count
    splits_by_fingerprint = {row.fingerprint: "test" for row in usable["test"]}
    for split in ("dev", "pool"):
        for row in splits[split]:
            if not row.fingerprint:
                drop_counts[f"{split} without text"] += 1
            elif not row.labelled:
                drop_counts[f"{split} without labels"] += 1
            elif (first_split := splits_by_fingerprint.get(row.fingerprint)) and not first_split == split == "dev":
                drop_counts["repeated in pool" if first_split == split else f"{split} duplicates {first_split}"] += 1
            else:
                splits_by_fingerprint[row.fingerprint] = split
                usable[split].append(row)
    return usable, dict(sorted(drop_counts.items()))


def subsample_rows(rows: list[RowKey], size: int | None, seed: int) -> list[RowKey]:
    """Return a uniform sample of at most `size` rows, in arbitrary order. A smaller sample is a subset of a larger."""
    if size is None or size >= len(rows):
        return rows
    return heapq.nsmallest(size, rows, key=lambda row: _hash_with_salt(f"subsample {seed}", row.fingerprint))


def _hash_with_salt(salt: str, fingerprint: bytes) -> bytes:
    """Return a pseudorandom sort key. Changing a `salt` changes the selected documents, and so trial IDs."""
    return hashlib.sha256(salt.encode() + fingerprint).digest()

"""Content digests of documents, and the cache of corpus summaries that lets planning skip reading a corpus."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from kpray.corpora.catalog import CorpusSource, get_corpus_spec
from kpray.corpora.document import Document, Episode
from kpray.corpora.downloads import CatalogEntry
from kpray.corpora.legacy_words import depends_on_word_rules
from kpray.errors import InputError
from kpray.files import compute_digest, compute_file_sha256, get_cache_directory, write_atomically


def get_summary_path(source: CorpusSource, files: Iterable[Path], request: Any) -> Path:
    """Return the cache path of a summary. It changes with every argument and with the code that reads corpora.

    Args:
        source: The corpus.
        files: The files that are read. Their content is hashed.
        request: A dataclass that says which documents or episodes are summarized.
    """
    name = source.name if isinstance(source, CatalogEntry) else None
    try:
        checksums = [[str(file), compute_file_sha256(file)] for file in files]
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None
    key = [name, get_corpus_spec(source).model_dump(mode="json"), checksums, asdict(request), _compute_code_digest()]
    return get_cache_directory() / "summaries" / f"{compute_digest(key)}.json"


def read_cached_summary[Summary](path: Path, summary_class: type[Summary]) -> Summary | None:
    """Return the dataclass cached at `path`, or None if the file is missing or invalid."""
    try:
        return summary_class(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def write_cached_summary(path: Path, summary: Any) -> None:
    """Cache the dataclass `summary`. A write error is ignored, since a cache miss costs only time."""
    with suppress(OSError):
        write_atomically(path, json.dumps(asdict(summary)))


def compute_document_digest(document: Document) -> str:
    """Return a hash of all fields of `document`."""
    return compute_digest([document.id, document.text, document.words, document.spans, document.phrases])


def compute_content_digest(documents: Iterable[Document]) -> str:
    """Return a hash of `documents` and their order."""
    return compute_digest(list(map(compute_document_digest, documents)))


def compute_split_digest(split: Iterable[Document]) -> str:
    """Return `compute_content_digest`, salted for each document whose scores depend on the word splitter's version."""
    digests = [compute_document_digest(document) + " words 2" * depends_on_word_rules(document) for document in split]
    return compute_digest(digests)


def compute_episodes_digest(split: Iterable[Episode]) -> str:
    """Return a hash of the episodes in `split` and their order. A document that occurs in several is hashed once."""
    hash_once = cache(compute_document_digest)
    rows = [[episode.types, [*map(hash_once, episode.support)], [*map(hash_once, episode.query)]] for episode in split]
    return compute_digest(rows)


@cache
def _compute_code_digest() -> str:
    """Return a hash of this package's source. Code that determines a document's content must stay in this package."""
    return compute_digest([compute_file_sha256(file) for file in sorted(Path(__file__).parent.rglob("*.py"))])

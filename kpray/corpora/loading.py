"""Loading a labelled corpus as pool, dev and test splits, and an unlabelled file as a pool.

Both take two passes over the files: the first selects rows by their keys, and the second parses only those rows.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from kpray.corpora import summary_cache
from kpray.corpora.catalog import CorpusSource
from kpray.corpora.document import Document
from kpray.corpora.downloads import CatalogEntry
from kpray.corpora.formats.parallel import is_parallel
from kpray.corpora.formats.streams import Stream
from kpray.corpora.labels import LabelGranularity, relabel_document
from kpray.corpora.memory import parse_corpus_input
from kpray.corpora.reading import CorpusFile, build_documents, parse_read_options
from kpray.corpora.records import Record, parse_record
from kpray.corpora.spec import CorpusSpec
from kpray.corpora.splitting import RowSplits, build_row_keys, drop_unusable_rows, hold_out_rows, subsample_rows
from kpray.corpora.words import find_absent_phrases
from kpray.errors import InputError
from kpray.process import disable_gc


@dataclass(frozen=True)
class SubsampleConfig:
    """The maximum number of documents in each split (None for no limit), and the granularity of their types."""

    pool_size: int | None = 22000
    dev_size: int | None = None
    test_size: int | None = None
    subsample_seed: int = 42
    labels: LabelGranularity = "fine"

    def to_dict(self) -> dict[str, Any]:
        """Return the entries that a manifest stores."""
        sizes = {"pool_size": self.pool_size, "dev_size": self.dev_size, "test_size": self.test_size}
        return sizes | {"subsample_seed": self.subsample_seed, "labels": self.labels}


@dataclass(frozen=True)
class CorpusSummary:
    """What planning needs to know about a corpus. All but `dropped` describe the documents after subsampling.

    Attributes:
        counts: The number of documents in pool, dev and test.
        digests: The content hash of each split, which trial IDs include.
        dropped: The number of unusable rows, by reason.
        absent_phrases: The number of gold phrases that do not occur in their texts.
        phrases: The number of gold phrases.
        types: The number of spans of each type.
    """

    counts: dict[str, int]
    digests: dict[str, str]
    dropped: dict[str, int]
    absent_phrases: int
    phrases: int
    types: dict[str, int] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the entries that a manifest stores. `unlabelled_test` is always 0, since `dropped` counts them."""
        splits = {"counts": self.counts, "digests": self.digests, "dropped": self.dropped}
        phrases = {"absent_phrases": self.absent_phrases, "phrases": self.phrases}
        return {**splits, **phrases, "unlabelled_test": 0, "types": self.types}


@dataclass(frozen=True)
class Corpus:
    """The labelled documents of each split, in file order. Samplers select training documents from `pool`."""

    pool: tuple[Document, ...]
    dev: tuple[Document, ...]
    test: tuple[Document, ...]
    summary: CorpusSummary

    @cached_property
    def pool_texts(self) -> tuple[str, ...]:
        """The pool without its labels, as samplers and embedders receive it."""
        return tuple(document.text for document in self.pool)


def load_corpus(source: CorpusSource, config: SubsampleConfig) -> Corpus:
    """Read, split and subsample a corpus, downloading it if necessary."""
    spec = locate_corpus(source)
    return _load_corpus(source, spec, config, summary_cache.get_summary_path(source, spec.files, config))


def summarize_corpus(source: CorpusSource, config: SubsampleConfig, download: bool) -> CorpusSummary | None:
    """Return the summary of `load_corpus`, from the cache if possible, or None if it needs a disallowed `download`."""
    if isinstance(source, CatalogEntry) and not download and not source.is_available_locally():
        return None
    spec = locate_corpus(source)
    summary_path = summary_cache.get_summary_path(source, spec.files, config)
    summary = summary_cache.read_cached_summary(summary_path, CorpusSummary)
    return summary or _load_corpus(source, spec, config, summary_path).summary


def locate_corpus(source: CorpusSource) -> CorpusSpec:
    """Return the corpus's spec with absolute train, dev and test paths, downloading the files if necessary."""
    spec = source.fetch_spec() if isinstance(source, CatalogEntry) else source.resolve_paths(Path())
    if not spec.train:
        raise InputError("the corpus has no `train` file, so it serves only methods that are scored on episodes")
    return spec


def open_unlabelled_file(path: Any, read_options: Mapping[str, Any]) -> CorpusFile:
    """Open a corpus file or data in memory, ignoring any labels. `read_options` are the fields of `ReadOptions`.

    Raises:
        InputError: If it is plain text and `format` is not set. Without labels, lines of text look like CoNLL columns.
    """
    path = parse_corpus_input(path)
    is_plain_text = isinstance(path, Path) and path.is_file() and Stream(path).suffix in ("", ".txt")
    if "format" not in read_options and is_plain_text and not is_parallel(path, None):
        raise InputError(f"{path}: add --set format=lines if each line is a document, or else --set format=conll")
    return CorpusFile(path, parse_read_options(read_options), ignore_labels=True)


def read_unlabelled_pool(path: Any, read_options: Mapping[str, Any]) -> tuple[list[Document], int]:
    """Read the distinct texts of a file without their labels, subsampled as a sweep's pool is by default.

    Returns:
        The documents in file order, and the number of rows that were skipped as empty or duplicate.
    """
    file, config = open_unlabelled_file(path, read_options), SubsampleConfig()
    rows = build_row_keys("train", file.read_records())
    distinct_rows = list({row.fingerprint: row for row in reversed(rows) if row.fingerprint}.values())
    if not distinct_rows:
        raise InputError(f"{file.path}: no row has any text")
    selected = {"pool": subsample_rows(distinct_rows, config.pool_size, config.subsample_seed)}
    return _read_selected_documents({"train": file}, selected)["pool"], len(rows) - len(distinct_rows)


@lru_cache(maxsize=4)  # A run summarizes a corpus and then loads it. `summary_path` changes with the files' content.
@disable_gc()
def _load_corpus(source: CorpusSource, spec: CorpusSpec, config: SubsampleConfig, summary_path: Path) -> Corpus:
    files = {role: CorpusFile(path, spec) for role, path in spec.inputs.items()}
    rows: RowSplits = {"pool": [], "dev": [], "test": []}
    for role, file in files.items():
        rows["pool" if role == "train" else role] = build_row_keys(role, file.read_gold_records())
    if isinstance(source, CatalogEntry) and source.fixed_split:
        rows = source.fixed_split(rows)
    else:
        rows = hold_out_rows(rows, spec.hold_out_fractions, spec.split_seed)
    rows, drop_counts = drop_unusable_rows(rows)
    max_sizes = {"pool": config.pool_size, "dev": config.dev_size, "test": config.test_size}
    selected = {split: subsample_rows(rows[split], size, config.subsample_seed) for split, size in max_sizes.items()}

    splits = {
        split: tuple(relabel_document(document, config.labels, spec.coarse) for document in documents)
        for split, documents in _read_selected_documents(files, selected).items()
    }
    all_documents = [document for documents in splits.values() for document in documents]
    summary = CorpusSummary(
        counts={split: len(documents) for split, documents in splits.items()},
        digests={split: summary_cache.compute_split_digest(documents) for split, documents in splits.items()},
        dropped=drop_counts,
        absent_phrases=sum(len(find_absent_phrases(document)) for document in all_documents),
        phrases=sum(len(document.phrases) for document in all_documents),
        types=dict(sorted(Counter(span.type for document in all_documents for span in document.spans).items())),
    )
    summary_cache.write_cached_summary(summary_path, summary)
    return Corpus(**splits, summary=summary)


def _read_selected_documents(files: Mapping[str, CorpusFile], selected: RowSplits) -> dict[str, list[Document]]:
    """Return the documents of each split's `selected` rows, in file order. `files` are keyed by role."""
    records: dict[str, list[Record]] = {split: [] for split in selected}
    for role, file in files.items():
        splits_by_number = {key.number: split for split, keys in selected.items() for key in keys if key.role == role}
        for number, row in enumerate(islice(file.read_rows(), max(splits_by_number, default=0)), 1):
            if number in splits_by_number:
                records[splits_by_number[number]].append(parse_record(row, number, file.columns))
    return {split: build_documents(split_records) for split, split_records in records.items()}

"""Loading the sentences and episodes of a type split, from released files or by building and sampling them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import Any, Literal

from kpray.corpora import summary_cache
from kpray.corpora.catalog import CorpusSource, get_corpus_spec
from kpray.corpora.document import Document, Episode
from kpray.corpora.downloads import CatalogEntry
from kpray.corpora.episodes.reading import read_episodes
from kpray.corpora.episodes.sampler import EpisodeSampler
from kpray.corpora.episodes.type_splits import TypeSplit, build_type_split
from kpray.corpora.labels import LabelGranularity, relabel_document, relabel_episodes
from kpray.corpora.loading import SubsampleConfig, load_corpus, locate_corpus
from kpray.corpora.reading import CorpusFile, read_gold_documents
from kpray.corpora.spec import fill_path_pattern
from kpray.errors import InputError

DEFAULT_EPISODE_COUNTS = {"train": 5000, "dev": 500, "test": 1000}


@dataclass(frozen=True)
class SplitSpec:
    """A request for the sentences of one part of a type split."""

    split: TypeSplit
    part: Literal["train", "dev", "test"]
    type_seed: int = 0  # Only a built split uses it.
    labels: LabelGranularity = "fine"  # It is applied last, so episodes are always sampled on fine types.


@dataclass(frozen=True)
class EpisodeSpec:
    """A request for episodes of one part of a type split."""

    split_spec: SplitSpec
    ways: int
    shots: int
    episodes: Literal["released", "sampled"]
    count: int | None = None  # None means all released episodes, or DEFAULT_EPISODE_COUNTS of sampled ones.
    seed: int = 42


type Request = SplitSpec | EpisodeSpec


@dataclass(frozen=True)
class EpisodeSummary:
    """What planning needs to know about the requested sentences or episodes. Trial IDs include the content `digest`."""

    count: int
    digest: str
    warnings: list[str]


def has_released_episodes(source: CorpusSource, split: str, ways: int, shots: int) -> bool:
    """Return whether the corpus includes such episodes, without downloading or reading anything."""
    if not (pattern := get_corpus_spec(source).episodes):
        return False
    for part in DEFAULT_EPISODE_COUNTS:
        path = fill_path_pattern(pattern, split=split, part=part, ways=ways, shots=shots)
        if path.as_posix() in source.checksums if isinstance(source, CatalogEntry) else path.is_file():
            return True
    return False


def has_type_splits(source: CorpusSource) -> bool:
    """Return whether the corpus includes released type splits."""
    return get_corpus_spec(source).type_splits is not None


def load_sentences(source: CorpusSource, request: SplitSpec) -> tuple[Document, ...]:
    """Return the sentences of one part. A released file is not deduplicated."""
    return _load_request(source, request, _get_summary_path(source, request))[0]


def load_episodes(source: CorpusSource, request: EpisodeSpec) -> tuple[Episode, ...]:
    """Return the requested released or sampled episodes."""
    return () if request.count == 0 else _load_request(source, request, _get_summary_path(source, request))[0]


def summarize_episodes(source: CorpusSource, request: Request, download: bool) -> EpisodeSummary | None:
    """Return the summary of `request`, from the cache if possible, or None if it needs a disallowed `download`."""
    if isinstance(request, EpisodeSpec) and request.count == 0:
        return EpisodeSummary(0, summary_cache.compute_episodes_digest(()), [])
    if isinstance(source, CatalogEntry) and not download:
        released_path = _get_released_path(source, request)
        if not source.is_available_locally([released_path.as_posix()] if released_path else ()):
            return None
    cache_path = _get_summary_path(source, request)
    summary = summary_cache.read_cached_summary(cache_path, EpisodeSummary)
    return summary or _load_request(source, request, cache_path)[1]


def _get_released_path(source: CorpusSource, request: Request) -> Path | None:
    """Return the released file that `request` reads, as the corpus's spec names it, or None for a built split."""
    spec, split_spec = get_corpus_spec(source), request.split_spec if isinstance(request, EpisodeSpec) else request
    split, part = split_spec.split, split_spec.part
    if isinstance(request, EpisodeSpec) and request.episodes == "released":
        if not spec.episodes or not has_released_episodes(source, split, request.ways, request.shots):
            raise InputError(
                f"the corpus has no released {request.ways}-way {request.shots}-shot episodes of the {split} split; "
                "set `episodes: sampled`"
            )
        return fill_path_pattern(spec.episodes, split=split, part=part, ways=request.ways, shots=request.shots)
    if spec.episodes and not spec.type_splits:  # A built split would train on the released episodes' test types.
        raise InputError("the corpus sets `episodes` but not `type_splits`, which must name the episodes' sentences")
    return fill_path_pattern(spec.type_splits, split=split, part=part) if spec.type_splits else None


def _fetch_released_file(source: CorpusSource, request: Request) -> Path | None:
    path = _get_released_path(source, request)
    return source.fetch_files([path.as_posix()]) / path if path and isinstance(source, CatalogEntry) else path


def _get_summary_path(source: CorpusSource, request: Request) -> Path:
    path = _fetch_released_file(source, request)
    files = get_corpus_spec(source).list_source_files(path) if path else locate_corpus(source).files
    return summary_cache.get_summary_path(source, files, request)


@lru_cache(maxsize=36)  # `cache_path` changes with the files' content.
def _load_request(source: CorpusSource, request: Request, cache_path: Path) -> tuple[tuple[Any, ...], EpisodeSummary]:
    """Return the requested sentences or episodes and their summary, which is also written to `cache_path`."""
    items: tuple[Any, ...]
    if isinstance(request, SplitSpec):
        sentences = _load_fine_sentences(source, request)
        items = tuple(relabel_document(sentence, request.labels, source.coarse) for sentence in sentences)
        summary = EpisodeSummary(len(items), summary_cache.compute_content_digest(items), [])
    else:
        episodes, warnings = _load_fine_episodes(source, request)
        items = relabel_episodes(episodes, request.split_spec.labels, source.coarse)
        summary = EpisodeSummary(len(items), summary_cache.compute_episodes_digest(items), warnings)
    summary_cache.write_cached_summary(cache_path, summary)
    return items, summary


def _load_fine_sentences(source: CorpusSource, request: SplitSpec) -> Sequence[Document]:
    if path := _fetch_released_file(source, request):
        return read_gold_documents(CorpusFile(path, get_corpus_spec(source)))
    corpus = load_corpus(source, SubsampleConfig(pool_size=None))
    documents = {"train": corpus.pool, "dev": corpus.dev, "test": corpus.test}
    return build_type_split(documents, request.split, source.coarse, request.type_seed)[request.part]


def _load_fine_episodes(source: CorpusSource, request: EpisodeSpec) -> tuple[tuple[Episode, ...], list[str]]:
    """Return episodes with fine types, and the sampler's warnings."""
    if request.episodes == "released" and (path := _fetch_released_file(source, request)):
        return _subsample_episodes(read_episodes(path), request.count, request.seed), []
    split, part = request.split_spec.split, request.split_spec.part
    sentences = load_sentences(source, SplitSpec(split, part, request.split_spec.type_seed))
    if part == "dev" and not sentences:
        return (), [f"{split} dev: there are no sentences, so there are no episodes"]
    try:
        sampler = EpisodeSampler(sentences, request.ways, request.shots)
        episodes = sampler.sample_episodes(request.count or DEFAULT_EPISODE_COUNTS[part], request.seed)
    except InputError as error:
        raise InputError(f"{split} {part}: {error}") from None
    return episodes, [f"{split} {part}: {warning}" for warning in sampler.warnings]


def _subsample_episodes(episodes: Sequence[Episode], count: int | None, seed: int) -> tuple[Episode, ...]:
    """Return at most `count` episodes in file order. A smaller sample is a subset of a larger one."""
    shuffled_indices = Random(f"subsample {seed}").sample(range(len(episodes)), len(episodes))
    return tuple(episodes[index] for index in sorted(shuffled_indices[:count]))

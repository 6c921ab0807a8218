"""The report of `kpray inspect`: what a corpus file contains, and how it is read."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kpray.corpora.document import Episode
from kpray.corpora.episodes.reading import read_episodes
from kpray.corpora.memory import parse_corpus_input
from kpray.corpora.reading import EpisodeFileError, open_corpus
from kpray.corpora.words import find_absent_phrases

_COUNT_KEYS = ("documents", "words", "spans", "types", "phrases", "absent_phrases", "nested_spans", "unlabelled")


def inspect_file(path: Any, **options: Any) -> dict[str, Any]:
    """Return the counts of the file at `path`, then its `format` and `columns`. `options` are `ReadOptions` fields."""
    path = parse_corpus_input(path)
    try:
        file = open_corpus(path, **options)
    except EpisodeFileError:
        if not isinstance(path, Path):
            raise
        return _inspect_episodes(read_episodes(path, options.get("members")))
    if advice := file.suggest_label_options():
        logging.getLogger(__name__).warning(f"{path}: to read columns that quote the text as labels, add {advice}")
    counts = dict.fromkeys(_COUNT_KEYS, 0)
    span_types: set[str] = set()
    for record in file.read_records():
        document = record.to_document()
        counts["documents"] += 1
        counts["words"] += len(document.words)
        counts["spans"] += len(document.spans)
        counts["phrases"] += len(document.phrases)
        counts["absent_phrases"] += len(find_absent_phrases(document))
        counts["nested_spans"] += max(len(record.spans) - len(document.spans), 0)
        counts["unlabelled"] += not record.labelled
        span_types.update(span.type for span in document.spans)
    return {**counts, "types": len(span_types), "format": file.format, "columns": file.columns.to_dict()}


def _inspect_episodes(episodes: Sequence[Episode]) -> dict[str, Any]:
    """Return the counts of `episodes`. A sentence counts as a document each time it occurs."""
    documents = [document for episode in episodes for document in episode.support + episode.query]
    queries = [(query, episode.support) for episode in episodes for query in episode.query]
    return {
        "episodes": len(episodes),
        "documents": len(documents),
        "words": sum(len(document.words) for document in documents),
        "spans": sum(len(document.spans) for document in documents),
        "types": len({span_type for episode in episodes for span_type in episode.types}),
        "distinct_documents": len({document.words for document in documents}),
        "queries": len(queries),
        "query_spans": sum(len(query.spans) for query, _ in queries),
        "queries_in_support": sum(any(query.words == other.words for other in support) for query, support in queries),
        "format": "episodes",
    }

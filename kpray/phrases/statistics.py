"""Document counts of the candidate phrases in an unlabelled pool."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from kpray.corpora.document import Document
from kpray.corpora.words import casefold_text
from kpray.phrases.candidates import Candidate, ParsedDocument, parse_document

MAX_POOL_WORDS = 1_500_000
MIN_DOCUMENT_COUNT = 2  # The ranker drops rarer phrases, so no saved model holds a phrase of one pool document.

type UsageFlags = tuple[bool, bool, bool, bool, bool]


def get_usage_flags(parsed: ParsedDocument, candidate: Candidate) -> UsageFlags:
    """Return the contribution of one document to a phrase's row of `PhraseStatistics.counts`.

    The flags tell whether the phrase occurs, occurs in the title, is repeated, starts a noun phrase and ends one.
    """
    start, end = candidate.starts[0], candidate.starts[0] + candidate.length
    is_repeated = len(candidate.starts) > 1
    return True, start < parsed.title_length, is_repeated, parsed.is_start_boundary(start), parsed.is_end_boundary(end)


def limit_word_count(documents: Iterable[Document], max_words: int) -> Iterator[Document]:
    """Yield complete documents until their total word count reaches `max_words`."""
    for document in documents:
        yield document
        if (max_words := max_words - len(document.words)) <= 0:
            return


def select_counted_documents(pool: Iterable[Document]) -> Iterator[Document]:
    """Yield the documents in the first `MAX_POOL_WORDS` words of `pool`, without case-insensitive duplicates."""
    seen = set()
    for document in limit_word_count(pool, MAX_POOL_WORDS):
        if (words := tuple(map(casefold_text, document.words))) not in seen:
            seen.add(words)
            yield document


@dataclass(frozen=True)
class PhraseStatistics:
    """The number of pool documents that use each candidate phrase in each way.

    Attributes:
        rows: The row of `counts` for each phrase, in row order.
        counts: Document counts, with a column per usage flag. The last row holds zeros, for unknown phrases.
        document_keys: The keys of the counted documents, so that a document's own contribution can be subtracted.
        document_count: The number of counted documents.
        min_document_count: A phrase that occurs in fewer documents is treated as unknown.
    """

    rows: dict[Any, int]
    counts: np.ndarray
    document_keys: frozenset[int]
    document_count: int
    min_document_count: int = 1

    @classmethod
    def from_documents(cls, pool: Iterable[Document]) -> Self:
        """Count the candidates of the documents that `select_counted_documents` yields for `pool`."""
        rows: dict[str, int] = {}
        row_indices, flags, document_keys = array("i"), array("b"), set()
        for parsed in map(parse_document, select_counted_documents(pool)):
            document_keys.add(parsed.key)
            for phrase, candidate in parsed.candidates.items():
                row_indices.append(rows.setdefault(phrase, len(rows)))
                flags.extend(get_usage_flags(parsed, candidate))
        counts = np.zeros((len(rows) + 1, 5), np.int32)
        np.add.at(counts, np.asarray(row_indices), np.reshape(flags, (-1, 5)))
        return cls(rows, counts, frozenset(document_keys), len(document_keys))

    def drop_rare_phrases(self, min_document_count: int) -> Self:
        """Return the statistics of the phrases that occur in at least `min_document_count` documents."""
        is_frequent = self.counts[:-1, 0] >= min_document_count
        rows = {phrase: row for row, phrase in enumerate(compress(self.rows, is_frequent))}
        counts = self.counts[np.r_[is_frequent, True]]
        return replace(self, rows=rows, counts=counts, min_document_count=min_document_count)

    def get_row(self, phrase: str) -> int:
        """Return the row of `counts` for `phrase`, or -1 if the phrase is unknown."""
        return self.rows.get(phrase, -1)

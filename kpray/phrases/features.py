"""The features of candidate phrases that need no embedding: lexical ones, and their salience in the pool."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import batched, chain
from typing import NamedTuple, Self

import numpy as np

from kpray.corpora.document import Document
from kpray.phrases.candidates import CONTENT_CLASSES, NOUN_CLASSES, ParsedDocument, get_gold_types, parse_document
from kpray.phrases.prior import get_prior_weights
from kpray.phrases.statistics import PhraseStatistics, UsageFlags, get_usage_flags, select_counted_documents

DEFAULT_RATES = np.array([0.1, 0.1, 0.7, 0.7])  # An unknown phrase has these rates for the last four usage flags.
MIN_STD = 0.3  # Without this bound, standardization would make a rarely set flag very large.
TABLE_BATCH_SIZE = 512  # Callers bound memory by building one table per this many documents.
VOTE_INVERSE_TEMPERATURE = 2  # The softmax over a document's candidates multiplies the prior's logits by this value.


@dataclass(frozen=True)
class CandidateTable:
    """A row for each distinct candidate of each document, in document order.

    Attributes:
        documents: The documents. Every other attribute has an entry per row.
        document_indices: The index of the row's document.
        phrases: The case-folded words, joined with spaces.
        lengths: The word count.
        starts: The index of the first word of each occurrence.
        statistics_rows: The phrase's row in the pool's `PhraseStatistics`, or -1.
        in_pool: Whether the row's document is counted in those statistics.
        features: The feature columns by name. Saved rankers depend on their order.
    """

    documents: Sequence[Document]
    document_indices: np.ndarray
    phrases: list[str]
    lengths: list[int]
    starts: list[list[int]]
    statistics_rows: np.ndarray
    in_pool: np.ndarray
    features: dict[str, np.ndarray]

    def compute_labels(self) -> np.ndarray:
        """Return whether each row is a gold phrase of its document."""
        gold = list(map(get_gold_types, self.documents))
        rows = zip(self.phrases, self.document_indices, strict=True)
        return np.array([phrase in gold[index] for phrase, index in rows], bool)

    def sum_by_document(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, which has an entry per row, within each document."""
        return np.bincount(self.document_indices, values, len(self.documents))

    def stack_features(self) -> np.ndarray:
        """Return the features as a matrix of shape (row, feature)."""
        return np.stack(list(self.features.values()), axis=1, dtype=np.float32)


class _RawFeatures(NamedTuple):
    """The measurements of one candidate that its features are computed from.

    Attributes:
        start_fraction: The fraction of the occurrences that start a noun phrase. The next two are analogous.
        ends_title: Whether the first occurrence ends the title, apart from one punctuation mark.
        min_word_count: The count in the document of the candidate's rarest content word.
        min_pool_count: The number of other pool documents with the content word that is rarest in the pool.
        inflected_pool_count: The number of other pool documents with the candidate's plural or singular.
    """

    occurrence_count: int
    first_start: int
    last_start: int
    document_length: int
    start_fraction: float
    end_fraction: float
    after_preposition_fraction: float
    ends_title: bool
    min_word_count: int
    mean_word_count: float
    min_pool_count: int
    inflected_pool_count: int
    character_count: int


class _Row(NamedTuple):
    phrase: str
    starts: list[int]
    pos_classes: str
    raw_features: _RawFeatures
    usage_flags: UsageFlags
    in_pool: bool


def build_candidate_table(documents: Sequence[Document], statistics: PhraseStatistics) -> CandidateTable:
    """Find the candidates of `documents` and compute their features.

    A document that is counted in `statistics` gets the counts that it would get if it were not in the pool.
    """
    rows_by_document = [list(_generate_rows(parse_document(document), statistics)) for document in documents]
    rows = [row for document_rows in rows_by_document for row in document_rows]
    document_indices = np.repeat(np.arange(len(documents)), list(map(len, rows_by_document)))
    phrases, starts = [row.phrase for row in rows], [row.starts for row in rows]
    lengths, in_pool = [len(row.pos_classes) for row in rows], np.array([row.in_pool for row in rows], bool)
    statistics_rows = np.array(list(map(statistics.get_row, phrases)), int)
    features = _compute_features(rows, statistics, statistics_rows, in_pool)
    return CandidateTable(documents, document_indices, phrases, lengths, starts, statistics_rows, in_pool, features)


def compute_mean_and_std(matrix: np.ndarray, min_std: np.ndarray | float = MIN_STD) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of each column of `matrix`, and its standard deviation with the lower bound `min_std`."""
    rows = matrix if len(matrix) else np.zeros((1, matrix.shape[1]), np.float32)
    return rows.mean(0), np.maximum(rows.std(0), min_std, dtype=np.float32)


def _generate_rows(parsed: ParsedDocument, statistics: PhraseStatistics) -> Iterator[_Row]:
    """Yield the candidates that are single words, repeated, noun phrases or present in other pool documents."""
    in_pool, word_counts = parsed.key in statistics.document_keys, Counter(parsed.words)

    @cache
    def count_other_documents(phrase: str) -> int:
        row = statistics.get_row(phrase)
        count = 0 if row < 0 else statistics.counts.item(row, 0) - (in_pool and phrase in parsed.candidates)
        return count if count >= statistics.min_document_count else 0

    for phrase, candidate in parsed.candidates.items():
        length, starts = candidate
        usage_flags, classes = get_usage_flags(parsed, candidate), parsed.pos_classes[starts[0] : starts[0] + length]
        *_, is_repeated, is_start, is_end = usage_flags
        is_nominal = classes[-1] in NOUN_CLASSES and "s" not in classes
        is_noun_phrase = is_nominal and (is_start or (is_end and classes[0] != "V"))
        if length == 1 or is_repeated or is_noun_phrase or count_other_documents(phrase):
            words = [parsed.words[index] for index, pos in enumerate(classes, starts[0]) if pos in CONTENT_CLASSES]
            counts = [word_counts[word] for word in words]
            raw_features = _RawFeatures(
                occurrence_count=len(starts),
                first_start=starts[0],
                last_start=starts[-1],
                document_length=len(parsed.words),
                start_fraction=sum(map(parsed.is_start_boundary, starts)) / len(starts),
                end_fraction=sum(parsed.is_end_boundary(start + length) for start in starts) / len(starts),
                after_preposition_fraction=sum(map(parsed.follows_preposition, starts)) / len(starts),
                ends_title=starts[0] < parsed.title_length <= starts[0] + length + 1,
                min_word_count=min(counts),
                mean_word_count=sum(counts) / len(counts),
                min_pool_count=min(map(count_other_documents, words)),
                inflected_pool_count=sum(map(count_other_documents, _list_inflections(phrase))),
                character_count=len(phrase) - length + 1,
            )
            yield _Row(phrase, starts, classes, raw_features, usage_flags, in_pool)


def _list_inflections(phrase: str) -> tuple[str, ...]:
    """Return the possible singulars of a `phrase` that ends in "s", and otherwise its possible plurals."""
    if phrase.endswith("s"):
        return phrase[:-1], *([phrase[:-2]] if phrase.endswith("es") else [])
    return f"{phrase}s", f"{phrase[:-1]}ies" if phrase.endswith("y") else f"{phrase}es"


def _compute_features(
    rows: Sequence[_Row], statistics: PhraseStatistics, statistics_rows: np.ndarray, in_pool: np.ndarray
) -> dict[str, np.ndarray]:
    columns = np.array([row.raw_features for row in rows], float).reshape(-1, len(_RawFeatures._fields)).T
    raw = dict(zip(_RawFeatures._fields, columns, strict=True))
    usage_flags = np.array([row.usage_flags for row in rows], float).reshape(-1, 5)
    pool_counts = (statistics.counts[statistics_rows] - usage_flags * in_pool[:, None]).clip(0)
    # A phrase can fall below min_document_count once its own document is subtracted.
    pool_counts[(pool_counts[:, 0] > 0) & (pool_counts[:, 0] < statistics.min_document_count)] = 0
    document_counts, inflected_counts = pool_counts[:, 0], raw["inflected_pool_count"]
    rates = (pool_counts[:, 1:] + 3 * DEFAULT_RATES) / (document_counts[:, None] + 3)
    log_odds, frequency = np.log(rates / (1 - rates).clip(1e-3)), np.log1p(document_counts)
    length, count = np.array([len(row.pos_classes) for row in rows]), raw["occurrence_count"]
    idf, combined_counts = np.log(statistics.document_count + 1) - frequency, document_counts + inflected_counts

    def has_last_class(pos_classes: str) -> np.ndarray:
        return np.array([row.pos_classes[-1] in pos_classes for row in rows], bool)

    return {
        "count": np.log(count),
        "repeated": count > 1,
        "first": np.log(raw["first_start"] + 2),
        "position_range": (raw["last_start"] - raw["first_start"]) / raw["document_length"],
        "in_title": usage_flags[:, 1],
        "ends_title": raw["ends_title"],
        "document_length": np.log(raw["document_length"]),
        "start_fraction": raw["start_fraction"],
        "end_fraction": raw["end_fraction"],
        "after_preposition": raw["after_preposition_fraction"],
        "rarest_word_ratio": count / raw["min_word_count"],
        "word_count": np.log(raw["mean_word_count"]),
        "two_words": length == 2,
        "three_or_more": length > 2,
        "four_or_more": length > 3,
        "word_length": np.log(raw["character_count"] / length),
        "noun": has_last_class(f"{NOUN_CLASSES}+"),
        "plural": has_last_class("P"),
        "gerund": has_last_class("G"),
        "starts_as_verb": np.array([row.pos_classes[0] in "VRC" for row in rows], bool),
        "stop_word": np.array(["s" in row.pos_classes for row in rows], bool),
        "joined": np.array(["-" in row.pos_classes for row in rows], bool),
        "frequency": frequency,
        "clipped_frequency": frequency.clip(max=2.5),
        "very_common": (3 - idf).clip(0),
        "frequency_if_long": frequency * (length > 1),
        "tf_idf": np.log1p(count) * idf,
        "cohesion": frequency - np.log(raw["min_pool_count"] + 2),
        "titles": np.log1p(pool_counts[:, 1]),
        "repeats": np.log1p(pool_counts[:, 2]),
        "title_rate": log_odds[:, 0],
        "repeat_rate": log_odds[:, 1],
        "start_rate": log_odds[:, 2],
        "end_rate": log_odds[:, 3],
        "inflection_ratio": frequency - np.log1p(combined_counts),
        "has_plural": (np.log1p(inflected_counts) - np.log(combined_counts + 2)) * has_last_class("N"),
    }


class Salience(NamedTuple):
    """The votes of a pool's documents. Each divides one vote among its candidates, according to the prior.

    Attributes:
        feature_weights: The weight of each unstandardized lexical feature in a candidate's vote logit.
        votes: The sum of the votes for each row of the pool's `PhraseStatistics`.
    """

    feature_weights: np.ndarray
    votes: np.ndarray

    @classmethod
    def from_documents(cls, pool: Sequence[Document], statistics: PhraseStatistics) -> Self:
        """Sum the votes of `pool`, from which `statistics` must have been computed."""
        batches = batched(select_counted_documents(pool), TABLE_BATCH_SIZE)
        tables = (build_candidate_table(batch, statistics) for batch in batches)
        first_table, votes = next(tables), np.zeros(len(statistics.counts), np.float32)
        _, std = compute_mean_and_std(first_table.stack_features())
        feature_weights = VOTE_INVERSE_TEMPERATURE * get_prior_weights(first_table.features, embedded=False) / std
        for table in chain([first_table], tables):
            np.add.at(votes, table.statistics_rows, _compute_votes(table, feature_weights))
        votes[-1] = 0  # The last row is for unknown phrases.
        return cls(feature_weights, votes)

    def add_vote_features(self, table: CandidateTable) -> CandidateTable:
        """Return a copy of `table` with two more features. A pool document's own votes are subtracted."""
        votes = self.votes[table.statistics_rows] - table.in_pool * _compute_votes(table, self.feature_weights)
        votes, voter_counts = votes.clip(0), np.expm1(table.features["frequency"])
        votes[voter_counts == 0] = 0
        vote_features = {"votes": np.log(votes + 0.1), "mean_vote": np.log((votes + 0.02) / (voter_counts + 2))}
        return replace(table, features=table.features | vote_features)


def _compute_votes(table: CandidateTable, feature_weights: np.ndarray) -> np.ndarray:
    """Return the softmax of the vote logits within each document."""
    odds = np.exp(table.stack_features() @ feature_weights, dtype=float)
    return odds / table.sum_by_document(odds)[table.document_indices]

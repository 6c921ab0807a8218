"""A linear map from word scores to phrase scores, and its transpose, which avoid building a vector per phrase."""

import numpy as np

from kpray.methods.span_ranker.inputs import sum_spans
from kpray.phrases.ngrams import PhraseTable

ROLE_COUNT = 5  # A span has a first word, a last word, a word before, a word after and a mean word.


def pool_word_scores(word_scores: np.ndarray, table: PhraseTable) -> np.ndarray:
    """Sum each span's scores for the five roles, and average them by phrase. `word_scores` is (word, role)."""
    first, last, before, after, inside = word_scores.T
    start_scores, end_scores = np.r_[first, 0] + np.r_[0, before], np.r_[0, last] + np.r_[after, 0]
    means = sum_spans(inside, table.starts, table.ends) / (table.ends - table.starts)
    return table.average_spans(start_scores[table.starts] + end_scores[table.ends] + means).astype(np.float32)


def spread_phrase_values(values: np.ndarray, table: PhraseTable, word_count: int) -> np.ndarray:
    """Apply the transpose of `pool_word_scores` to `values`, one per phrase. The result has shape (role, word)."""
    span_values = (values / table.span_counts)[table.phrase_indices]
    mean_values = span_values / (table.ends - table.starts)
    at_starts, at_ends = (np.bincount(indices, span_values, word_count + 1) for indices in (table.starts, table.ends))
    entering, leaving = (np.bincount(indices, mean_values, word_count + 1) for indices in (table.starts, table.ends))
    inside = np.cumsum(entering - leaving)
    return np.stack([at_starts[:-1], at_ends[1:], at_starts[1:], at_ends[:-1], inside[:-1]], dtype=np.float32)

"""Word frequencies by cluster, without stop words."""

import heapq
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from wordcloud import STOPWORDS

from kpray.corpora.words import casefold_text, split_words

type ClusterWordCounts = dict[int, dict[str, int]]  # Keyed by cluster number, and then by word.

_CONTENT_WORDS = {"bill", "fire", "interest", "system"}  # scikit-learn lists these as stop words.
STOP_WORDS = {part for word in ENGLISH_STOP_WORDS | STOPWORDS for part in split_words(word)} - _CONTENT_WORDS
MAX_WORD_LENGTH = 30
FREQUENT_WORDS_PER_CLUSTER = 50


def count_words(texts: Sequence[str], cluster_numbers: np.ndarray) -> ClusterWordCounts:
    """Return the counts of case-folded content words in each cluster. `cluster_numbers` is parallel to `texts`."""
    counters = {cluster: Counter[str]() for cluster in np.unique(cluster_numbers).tolist()}
    for text, cluster in zip(texts, cluster_numbers, strict=True):
        counters[cluster].update(split_words(casefold_text(text)))
    return {key: {word: counts[word] for word in filter(_is_content_word, counts)} for key, counts in counters.items()}


def list_top_words(counts: dict[str, int], limit: int) -> list[str]:
    """Return the `limit` most frequent words.

    Ties are broken alphabetically, because in order of appearance a small cluster's words would reproduce its text.
    """
    return heapq.nsmallest(limit, counts, key=lambda word: (-counts[word], word))


def find_corpus_stop_words(word_counts: ClusterWordCounts) -> set[str]:
    """Return the words that are frequent in most clusters, and in at least three. This works in any language."""
    top_words = (word for counts in word_counts.values() for word in list_top_words(counts, FREQUENT_WORDS_PER_CLUSTER))
    return {word for word, cluster_count in Counter(top_words).items() if cluster_count > max(len(word_counts) / 2, 2)}


def _is_content_word(word: str) -> bool:
    min_length = 2 if word.isascii() else 1
    return min_length <= len(word) <= MAX_WORD_LENGTH and word[0].isalpha() and word not in STOP_WORDS

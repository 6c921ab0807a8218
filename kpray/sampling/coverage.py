"""Coverage: documents whose likely keyphrases are common in the pool, and not in the earlier picks.

A candidate phrase's utility is its probability of being a keyphrase times its document frequency in the pool. From a
random shortlist, the sampler greedily selects the document with the highest expected utility, and then discounts that
document's phrases. It needs no embeddings.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np

from kpray.corpora.document import Document
from kpray.corpora.words import split_words
from kpray.phrases.features import CandidateTable, build_candidate_table, compute_mean_and_std
from kpray.phrases.prior import PRIOR_BIAS, get_prior_weights
from kpray.phrases.statistics import PhraseStatistics
from kpray.sampling.base import Pool
from kpray.sampling.random import Options as Options

VERSION = 2
SHORTLIST_SIZE = 500
SELECTIONS_PER_SHORTLIST = 125
LOGIT_OFFSET = 4  # The prior's logits are those of a corpus with few keyphrases among many candidates.
MAX_UNPENALIZED_LENGTH_RATIO = 3  # It is relative to the median length. Longer documents cost more to label.


def pick(pool: Pool, k: int, options: Options, rng: np.random.Generator) -> list[int]:
    """Return `k` pool indices in greedy order. `rng` determines the shortlists."""
    return list(islice(_order_pool(pool.texts, rng.permutation(len(pool.texts)).tolist()), k))


def compute_labelling_costs(word_counts: Sequence[int]) -> np.ndarray:
    """Return the divisor of each document's utility, which exceeds 1 only for unusually long documents."""
    lengths = np.array(word_counts) + 1
    return (lengths / (MAX_UNPENALIZED_LENGTH_RATIO * np.median(lengths))).clip(1)


def _order_pool(texts: Sequence[str], pending: list[int]) -> Iterator[int]:
    """Yield all indices in `pending`, one shortlist at a time. Unselected documents return in the next pass."""
    statistics = _compute_statistics(tuple(texts))
    phrase_discounts = np.ones(len(statistics.counts))
    unselected: list[int] = []
    while pending:
        shortlist, pending = pending[:SHORTLIST_SIZE], pending[SHORTLIST_SIZE:]
        table = build_candidate_table([_make_document(texts[index]) for index in shortlist], statistics)
        positions = list(islice(_select_greedily(table, statistics, phrase_discounts), SELECTIONS_PER_SHORTLIST))
        yield from (shortlist[position] for position in positions)
        unselected += [index for position, index in enumerate(shortlist) if position not in positions]
        if not pending:
            pending, unselected = unselected, []


def _select_greedily(table: CandidateTable, statistics: PhraseStatistics, discounts: np.ndarray) -> Iterator[int]:
    """Yield the positions of `table.documents` by expected utility, and update the phrases' `discounts` in place."""
    features, rows = table.stack_features(), table.statistics_rows
    mean, std = compute_mean_and_std(features)
    logits = (features - mean) / std @ get_prior_weights(table.features, False) + PRIOR_BIAS + LOGIT_OFFSET
    probabilities = np.exp(-np.logaddexp(0, -logits))
    phrase_probabilities = np.bincount(rows + 1, probabilities)[rows + 1] / np.bincount(rows + 1)[rows + 1]
    utilities = probabilities * phrase_probabilities * statistics.counts[rows, 0]
    costs = compute_labelling_costs([len(document.words) for document in table.documents])
    is_selected = np.zeros(len(costs), bool)
    for _ in table.documents:
        best = int(np.where(is_selected, -1, table.sum_by_document(utilities * discounts[rows]) / costs).argmax())
        is_selected[best], is_in_best = True, table.document_indices == best
        discounts[rows[is_in_best]] *= 1 - np.sqrt(probabilities[is_in_best])
        yield best


@lru_cache(maxsize=1)
def _compute_statistics(texts: tuple[str, ...]) -> PhraseStatistics:
    order = np.random.default_rng(0).permutation(len(texts))
    return PhraseStatistics.from_documents(_make_document(texts[index]) for index in order)


def _make_document(text: str) -> Document:
    return Document("", text, split_words(text))

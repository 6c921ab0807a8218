"""Active learning: after a first round of `coverage`, the documents whose common phrases the model is unsure about.

In each round, a model that was trained on the documents selected so far scores the phrases of a random shortlist. A
phrase's utility in a document is its uncertainty p(1 - p) times its document frequency in the shortlist. For
diversity, that utility is halved for each selected document that contains the phrase.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from kpray.corpora.document import Document, Span
from kpray.corpora.words import normalize_word, split_words
from kpray.errors import InputError
from kpray.sampling import coverage, random
from kpray.sampling.base import Phrase, PhraseScores, Pool
from kpray.settings import Count

VERSION = f"1, coverage {coverage.VERSION}"
REPEAT_DISCOUNT = 0.5


class Options(random.Options):
    """The number of documents that are labelled between two trainings, and the number that the model scores."""

    round_size: Count = 20
    shortlist_size: Count = 300


def pick(pool: Pool, k: int, options: Options, rng: np.random.Generator) -> list[int]:
    """Return `k` pool indices. A round is selected greedily, so an incomplete one is a prefix of the complete one."""
    assert pool.score_phrases
    indices = coverage.pick(pool, min(k, options.round_size), options, rng)
    while len(indices) < min(k, len(pool.texts)):
        indices += select_round(pool.texts, indices, partial(pool.score_phrases, tuple(indices)), options, rng)
    return indices[:k]


def select_round(
    texts: Sequence[str],
    selected: Collection[int],
    score_phrases: Callable[[Sequence[int]], Sequence[PhraseScores]],
    options: Options,
    rng: np.random.Generator,
) -> list[int]:
    """Return up to `options.round_size` indices into `texts` that are not in `selected`, best first.

    Args:
        texts: The pool.
        selected: The indices of the documents that are labelled already.
        score_phrases: Returns the current model's scores for the documents with the given indices.
        options: The sizes of the round and of the shortlist, which is at least twice as large.
        rng: Samples the shortlist.
    """
    order = rng.permutation(np.setdiff1d(np.arange(len(texts)), list(selected)))
    shortlist = order[: max(options.shortlist_size, 2 * options.round_size)].tolist()
    scores = score_phrases(shortlist)
    frequencies = Counter(phrase for document_scores in scores for phrase in document_scores)
    phrase_ids = {phrase: phrase_id for phrase_id, phrase in enumerate(frequencies)}
    rows = np.repeat(np.arange(len(shortlist)), list(map(len, scores)))
    columns = np.array([phrase_ids[phrase] for document_scores in scores for phrase in document_scores], int)
    probabilities = np.array([score for document_scores in scores for score in document_scores.values()], float)
    uncertainties, weights = probabilities * (1 - probabilities), np.array(list(frequencies.values()), float)
    for index in selected:
        weights[list(set(_find_phrase_ids(texts[index], phrase_ids)))] *= REPEAT_DISCOUNT

    costs = coverage.compute_labelling_costs([len(split_words(texts[index])) for index in shortlist])
    positions: list[int] = []
    while len(positions) < min(options.round_size, len(shortlist)):
        utilities = np.bincount(rows, uncertainties * weights[columns], len(shortlist)) / costs
        utilities[positions] = -1
        positions.append(int(utilities.argmax()))
        weights[columns[rows == positions[-1]]] *= REPEAT_DISCOUNT
    return [shortlist[position] for position in positions]


def collect_phrase_scores(
    documents: Sequence[Document], span_scores: Sequence[Mapping[Span, float]] | None
) -> list[PhraseScores]:
    """Return the best score of each distinct phrase of each document, given a prediction's `span_scores`.

    Raises:
        InputError: There are no scores, or they are not probabilities.
    """
    if span_scores is None or not all(0 <= score <= 1 for scores in span_scores for score in scores.values()):
        raise InputError("the sampler `active` needs a method whose predictions have `span_scores` in [0, 1]")
    return [
        {
            _normalize_words(document.words[span.start : span.end]): scores[span]
            for span in sorted(scores, key=scores.__getitem__)
        }
        for document, scores in zip(documents, span_scores, strict=True)
    ]


def _normalize_words(words: Sequence[str]) -> Phrase:
    return tuple(normalize_word(part) for word in words for part in split_words(word))


def _find_phrase_ids(text: str, phrase_ids: Mapping[Phrase, int]) -> Iterator[int]:
    words = _normalize_words([text])
    for length in set(map(len, phrase_ids)):
        for start in range(len(words) - length + 1):
            if (phrase_id := phrase_ids.get(words[start : start + length])) is not None:
                yield phrase_id

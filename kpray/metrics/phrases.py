"""Phrase scores, which compare each document's set of stemmed phrases regardless of position and frequency.

Only gold phrases that occur in the stemmed text count, since an extractor cannot find the others.
"""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

from kpray.corpora.document import Document, Span
from kpray.corpora.words import find_respelled_phrases, normalize_token
from kpray.metrics.base import ScoringInput, declare_metrics
from kpray.metrics.spans import compute_micro_scores

PHRASE_METRICS = declare_metrics("phrase_precision", "phrase_recall", "phrase_f1", higher_is_better=True)


def score_phrases(scoring_input: ScoringInput) -> dict[str, float]:
    """Return `PHRASE_METRICS`."""
    pairs = [_collect_phrases(*pair) for pair in zip(scoring_input.gold, scoring_input.predicted, strict=True)]
    return compute_micro_scores((gold for gold, _ in pairs), (predicted for _, predicted in pairs)).to_dict("phrase_")


def stem_tokens(tokens: Iterable[str]) -> str:
    """Return the case-folded Porter stems of the words in `tokens`, joined by spaces."""
    return " ".join(filter(None, map(_stem_token, tokens)))


def find_stem_aliases(document: Document) -> dict[str, str]:
    """Map the stem of each span that spells a gold phrase differently to the stem of that phrase."""
    respelled_phrases = find_respelled_phrases(document)
    return {stem_tokens(words): stem_tokens(phrase.split()) for words, phrase in respelled_phrases.items()}


def _collect_phrases(document: Document, predicted: Sequence[Span]) -> tuple[set[str], set[str]]:
    """Return the stems of the present gold phrases and of the `predicted` spans."""
    aliases = find_stem_aliases(document)
    predicted_phrases = {aliases.get(phrase, phrase) for phrase in _stem_spans(document, predicted)}
    return _stem_present_phrases(document).union(aliases.values()), predicted_phrases


def _stem_present_phrases(document: Document) -> set[str]:
    if not document.phrases:
        return _stem_spans(document, document.spans)
    text = f" {stem_tokens(document.words)} "
    return {stem for phrase in document.phrases if f" {(stem := stem_tokens(phrase.split()))} " in text}


def _stem_spans(document: Document, spans: Iterable[Span]) -> set[str]:
    return {stem_tokens(document.words[start:end]) for start, end, _ in spans}


@lru_cache(maxsize=2**18)
def _stem_token(token: str) -> str:
    return " ".join(word if len(word) < 3 else _get_stemmer().stemWord(word) for word in normalize_token(token).split())


@cache
def _get_stemmer() -> Any:
    import snowballstemmer

    return snowballstemmer.stemmer("porter")

"""F1@k, F1@M and F1@O, by the rule of SAMRank's scorer: the mean of each document's F1 on distinct stemmed phrases.

All gold phrases count, including those that are absent from the text. Precision divides by the number of phrases that
were predicted, even if it is less than k.
"""

from collections.abc import Iterable, Sequence, Set
from statistics import fmean
from typing import NamedTuple

from kpray.corpora.document import Document, Span, rank_spans
from kpray.metrics.base import Metric, ScoringInput
from kpray.metrics.phrases import find_stem_aliases, stem_tokens
from kpray.metrics.spans import compute_micro_scores

CUTOFFS = (5, 10, 15)
F1_AT_M, F1_AT_O = "f1@m", "f1@o"
_RULE = (
    "the mean of each document's F1 on distinct Porter-stemmed phrases, against all gold phrases, absent ones "
    "included; precision divides by the number of phrases predicted, as in SAMRank's scorer"
)
RANKED_METRICS = tuple(Metric(name, True, _RULE) for name in (*(f"f1@{k}" for k in CUTOFFS), F1_AT_M, F1_AT_O))


class PhraseRanking(NamedTuple):
    """The stemmed phrases of one document.

    Attributes:
        gold: All gold phrases.
        selected: The phrases that pass the method's own cut-off.
        ranking: The distinct candidates, best first, or None if the predictions have no order.
    """

    gold: Set[str]
    selected: Set[str]
    ranking: Sequence[str] | None


def score_rankings(scoring_input: ScoringInput) -> dict[str, float]:
    """Return `RANKED_METRICS`, or only F1@M if `scoring_input.span_scores` is None."""
    span_scores = scoring_input.span_scores
    rankings = [None] * len(scoring_input.gold) if span_scores is None else map(rank_spans, span_scores)
    documents = zip(scoring_input.gold, scoring_input.predicted, rankings, strict=True)
    return compute_ranked_scores([_stem_document(*document) for document in documents])


def compute_ranked_scores(documents: Sequence[PhraseRanking]) -> dict[str, float]:
    """Return `RANKED_METRICS`, or only F1@M unless all `documents` have a ranking.

    A document without gold phrases has no recall, and is excluded from the means.
    """
    at_m = {F1_AT_M: _compute_mean_f1((gold, selected) for gold, selected, _ in documents)}
    ranked = [(gold, ranking) for gold, _, ranking in documents if ranking is not None]
    if len(ranked) < len(documents):
        return at_m
    at_k = {f"f1@{k}": _compute_mean_f1((gold, ranking[:k]) for gold, ranking in ranked) for k in CUTOFFS}
    return at_k | at_m | {F1_AT_O: _compute_mean_f1((gold, ranking[: len(gold)]) for gold, ranking in ranked)}


def _compute_mean_f1(pairs: Iterable[tuple[Set[str], Iterable[str]]]) -> float:
    return fmean([compute_micro_scores([gold], [predicted]).f1 for gold, predicted in pairs if gold] or [0])


def _stem_document(document: Document, selected: Sequence[Span], ranked_spans: Sequence[Span] | None) -> PhraseRanking:
    aliases = find_stem_aliases(document)

    def stem_span(span: Span) -> str:
        stem = stem_tokens(document.words[span.start : span.end])
        return aliases.get(stem, stem)

    gold = {stem_tokens(phrase.split()) for phrase in document.phrases} or set(map(stem_span, document.spans))
    ranking = None if ranked_spans is None else list(dict.fromkeys(map(stem_span, ranked_spans)))
    return PhraseRanking(gold - {""}, set(map(stem_span, selected)), ranking)

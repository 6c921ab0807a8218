"""Few-NERD's error analysis: false positive and false negative words, and spans of the wrong type."""

from collections.abc import Iterable

from kpray.corpora.document import Span
from kpray.corpora.labels import get_coarse_type
from kpray.metrics.base import Metric, ScoringInput
from kpray.metrics.spans import count_matches

_DESCRIPTIONS = {
    "fp_rate": "words outside the gold spans that were put in a span, in percent of all words",
    "fn_rate": "words in gold spans that were missed, in percent of all words",
    "within_rate": "spans of the right coarse but wrong fine type, in percent of those with the right boundaries",
    "outer_rate": "spans of the wrong coarse type, in percent of those with the right boundaries",
}
ERROR_METRICS = [Metric(name, higher_is_better=False, description=text) for name, text in _DESCRIPTIONS.items()]


def score_errors(scoring_input: ScoringInput) -> dict[str, float]:
    """Return `fp_rate` and `fn_rate` and, if the corpus has coarse types, `within_rate` and `outer_rate`."""
    return _score_word_errors(scoring_input) | (_score_type_errors(scoring_input) if scoring_input.coarse else {})


def _score_word_errors(scoring_input: ScoringInput) -> dict[str, float]:
    gold_indices = (_collect_word_indices(document.spans) for document in scoring_input.gold)
    counts = count_matches(gold_indices, map(_collect_word_indices, scoring_input.predicted))
    word_count = sum(len(document.words) for document in scoring_input.gold)
    return _compute_rates(word_count, fp_rate=counts.predicted - counts.correct, fn_rate=counts.gold - counts.correct)


def _score_type_errors(scoring_input: ScoringInput) -> dict[str, float]:
    within_count = outer_count = boundary_match_count = 0
    for document, spans in zip(scoring_input.gold, scoring_input.predicted, strict=True):
        for start, end, predicted_type in set(spans):
            gold_types = {span.type for span in document.spans if (span.start, span.end) == (start, end)}
            boundary_match_count += bool(gold_types)
            if gold_types and predicted_type not in gold_types:
                coarse_types = {get_coarse_type(gold_type, scoring_input.coarse) for gold_type in gold_types}
                is_within = get_coarse_type(predicted_type, scoring_input.coarse) in coarse_types
                within_count += is_within
                outer_count += not is_within
    return _compute_rates(boundary_match_count, within_rate=within_count, outer_rate=outer_count)


def _collect_word_indices(spans: Iterable[Span]) -> set[int]:
    return {index for start, end, _ in spans for index in range(start, end)}


def _compute_rates(total: int, **counts: int) -> dict[str, float]:
    """Return each of `counts` as a percentage of `total`, or as 0 if `total` is 0."""
    return {name: 100 * count / total if total else 0.0 for name, count in counts.items()}

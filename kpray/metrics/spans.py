"""Exact-match span scores, overall and per type. They equal seqeval's in its default, lenient mode."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from kpray.corpora.document import Document, Span
from kpray.metrics.base import ScoringInput, declare_metrics

MATCHING_MODE = "seqeval default (lenient)"
SPAN_METRICS = declare_metrics("precision", "recall", "f1", higher_is_better=True)
TYPE_METRIC_NAMES = ("precision", "recall", "f1", "spans")


class Scores(NamedTuple):
    """Precision, recall and F1, as percentages."""

    precision: float
    recall: float
    f1: float

    def to_dict(self, prefix: str = "", suffix: str = "") -> dict[str, float]:
        """Return the scores by metric name, with `prefix` and `suffix` added to each name."""
        return {f"{prefix}{name}{suffix}": score for name, score in self._asdict().items()}


class MatchCounts(NamedTuple):
    """The numbers of correct, gold and predicted items."""

    correct: int = 0
    gold: int = 0
    predicted: int = 0

    def compute_scores(self) -> Scores:
        """Return the scores, which are all 0 if no item is correct."""
        correct, gold, predicted = self
        if not correct:
            return Scores(0.0, 0.0, 0.0)
        return Scores(100 * correct / predicted, 100 * correct / gold, 200 * correct / (predicted + gold))


def score_spans(scoring_input: ScoringInput) -> dict[str, float]:
    """Return `SPAN_METRICS`. A span is correct if its start, end and type equal those of a gold span."""
    return compute_micro_scores((document.spans for document in scoring_input.gold), scoring_input.predicted).to_dict()


def compute_micro_scores(gold: Iterable[Iterable[Hashable]], predicted: Iterable[Iterable[Hashable]]) -> Scores:
    """Return the scores of `count_matches(gold, predicted)`."""
    return count_matches(gold, predicted).compute_scores()


def count_matches(gold: Iterable[Iterable[Hashable]], predicted: Iterable[Iterable[Hashable]]) -> MatchCounts:
    """Compare each document's sets of `gold` and `predicted` spans or phrases, and sum the counts over documents."""
    correct_count = gold_count = predicted_count = 0
    for gold_items, predicted_items in zip(map(set, gold), map(set, predicted), strict=True):
        correct_count += len(gold_items & predicted_items)
        gold_count += len(gold_items)
        predicted_count += len(predicted_items)
    return MatchCounts(correct_count, gold_count, predicted_count)


def compute_type_scores(gold: Sequence[Document], predicted: Sequence[Sequence[Span]]) -> dict[str, dict[str, float]]:
    """Return `TYPE_METRIC_NAMES` for each gold or predicted type: scores to four decimals, and the gold span count."""
    correct_counts, gold_counts, predicted_counts = Counter[str](), Counter[str](), Counter[str]()
    for document, spans in zip(gold, predicted, strict=True):
        correct_counts.update(span_type for _, _, span_type in set(document.spans).intersection(spans))
        gold_counts.update(span_type for _, _, span_type in set(document.spans))
        predicted_counts.update(span_type for _, _, span_type in set(spans))
    type_scores = {}
    for span_type in sorted(gold_counts | predicted_counts):
        counts = MatchCounts(correct_counts[span_type], gold_counts[span_type], predicted_counts[span_type])
        scores = {name: round(score, 4) for name, score in counts.compute_scores().to_dict().items()}
        type_scores[span_type] = scores | {"spans": counts.gold}
    return type_scores

"""From phrase probabilities to spans that do not overlap, and the threshold that maximizes their expected F1."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from kpray.corpora.words import select_disjoint_ranges
from kpray.phrases.ngrams import PhraseTable

# For exact probabilities, the best threshold is half of the best F1. With estimated ones, a lower one does better.
THRESHOLD_FACTOR = 0.4
MIN_THRESHOLD = 0.05
# Platt scaling for the spans that `select_spans` returns, from held-out documents of the pretraining corpora.
CALIBRATION_SLOPE, CALIBRATION_INTERCEPT = 0.78, -0.2


def select_spans(table: PhraseTable, probabilities: np.ndarray) -> np.ndarray:
    """Return the indices of the spans that overlap no more probable selected span, by descending probability."""
    order = np.argsort(-probabilities[table.phrase_indices], kind="stable")
    return order[select_disjoint_ranges(table.starts[order].tolist(), table.ends[order].tolist())]


def calibrate_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return the scores that are reported for selected spans. Their order does not change."""
    return expit(CALIBRATION_SLOPE * logit(probabilities) + CALIBRATION_INTERCEPT)


def compute_threshold(tables: Sequence[PhraseTable], probabilities: Sequence[np.ndarray]) -> float:
    """Return the calibrated threshold for documents whose phrases have these `probabilities`. It needs no labels."""
    documents = list(zip(tables, probabilities, strict=True))
    gold_count = sum(values @ table.span_counts for table, values in documents)
    selected = [values[table.phrase_indices[select_spans(table, values)]] for table, values in documents]
    descending = np.sort(np.concatenate(selected))[::-1]
    expected_f1 = 2 * np.cumsum(descending) / (np.arange(1, len(descending) + 1) + gold_count)
    threshold = np.maximum(MIN_THRESHOLD, THRESHOLD_FACTOR * expected_f1.max(initial=0))
    return float(calibrate_probabilities(threshold))

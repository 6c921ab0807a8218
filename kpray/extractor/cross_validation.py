"""Cross-validation of a method on a user's labels, and the learning curve that shows whether more labels would help."""

import logging
from collections.abc import Callable, Sequence
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from kpray.corpora.document import Document, Span
from kpray.corpora.splitting import compute_fingerprint
from kpray.metrics.spans import MatchCounts, count_matches

CURVE_DIVISORS = (4, 2, 1)  # Each point of the curve trains on a fold's training documents divided by one of these.
MIN_CURVE_DOCUMENTS = 2
BOOTSTRAP_RESAMPLE_COUNT = 2000
MIN_VERDICT_DOCUMENTS = 20  # A bootstrap over fewer documents gives intervals that are too narrow.
MIN_USEFUL_GAIN = 1  # The F1 points that a doubling of the labels must be able to add.

logger = logging.getLogger(__name__)

# Trains on the first documents, and returns the spans that it predicts for the second.
type FitAndPredict = Callable[[Sequence[Document], Sequence[Document]], Sequence[Sequence[Span]]]


class Fold(NamedTuple):
    """The training documents, in their original order, and the held-out ones."""

    train: list[Document]
    held_out: list[Document]


def split_into_folds(documents: Sequence[Document], fold_count: int) -> list[Fold]:
    """Return at most `fold_count` folds, or none if two are impossible. Equal texts are held out together."""
    duplicates: dict[bytes, list[Document]] = {}
    for document in documents:
        duplicates.setdefault(compute_fingerprint(document.text), []).append(document)
    groups = list(duplicates.values())
    folds = []
    for index in range(min(fold_count, len(groups))):
        held_out = dict.fromkeys(chain(*groups[index::fold_count]))
        folds.append(Fold([document for document in documents if document not in held_out], list(held_out)))
    return folds if len(folds) > 1 else []


def cross_validate(folds: Sequence[Fold], fit_and_predict: FitAndPredict) -> dict[str, Any]:
    """Score each fold's held-out documents after training on a quarter, a half and all of the others.

    Returns:
        The `precision`, `recall` and `f1` with all training documents. With enough documents, also the
        `learning_curve`, which maps the mean number of training documents to F1, and the result of `estimate_gain`.
    """
    min_train_count = min(len(fold.train) for fold in folds)
    divisors = [divisor for divisor in CURVE_DIVISORS if min_train_count >= divisor * MIN_CURVE_DOCUMENTS] or [1]
    counts: dict[int, list[MatchCounts]] = {divisor: [] for divisor in divisors}  # For each held-out document.
    for fold_number, (train, held_out) in enumerate(folds, 1):
        order = np.random.default_rng(0).permutation(len(train))  # A file may be sorted by topic.
        for divisor in divisors:
            subset = [train[index] for index in np.sort(order[: len(train) // divisor])]
            logger.info(f"Cross-validating: fold {fold_number} of {len(folds)}, with {len(subset):,} labelled rows")
            pairs = zip(held_out, fit_and_predict(subset, held_out), strict=True)
            counts[divisor] += [count_matches([document.spans], [spans]) for document, spans in pairs]
    scores = {
        divisor: MatchCounts(*map(sum, zip(*counts[divisor], strict=True))).compute_scores() for divisor in counts
    }
    if 2 not in counts:
        return scores[1]._asdict()
    curve = {round(fmean(len(fold.train) // divisor for fold in folds)): scores[divisor].f1 for divisor in divisors}
    return scores[1]._asdict() | {"learning_curve": curve} | estimate_gain(counts[2], counts[1])


def estimate_gain(half_counts: Sequence[MatchCounts], full_counts: Sequence[MatchCounts]) -> dict[str, Any]:
    """Compare the F1 from half of the labels with the F1 from all of them, on the same held-out documents.

    Returns:
        `doubling_gain` in F1 points, the bounds of its 90% bootstrap interval over documents, and `more_labels`:
        "levelled off" if the interval is below `MIN_USEFUL_GAIN`, else "paying" if it is above 0, else "unclear".
        With fewer than `MIN_VERDICT_DOCUMENTS` documents, it is always "unclear".
    """
    counts, rng = np.stack([half_counts, full_counts], axis=1), np.random.default_rng(0)

    def compute_gain(sample: np.ndarray) -> float:
        half_f1, full_f1 = (MatchCounts(*totals).compute_scores().f1 for totals in sample.sum(0).tolist())
        return full_f1 - half_f1

    gains = [compute_gain(rng.choice(counts, len(counts))) for _ in range(BOOTSTRAP_RESAMPLE_COUNT)]
    low, high = np.percentile(gains, [5, 95]).tolist()
    has_learnt = counts[:, 1, 0].any()  # Without a correct span, the curve is flat because it has not begun to rise.
    verdict = "levelled off" if high < MIN_USEFUL_GAIN and has_learnt else "paying" if low > 0 else "unclear"
    verdict = verdict if len(counts) >= MIN_VERDICT_DOCUMENTS else "unclear"
    interval = {"doubling_gain_low": low, "doubling_gain_high": high}
    return {"doubling_gain": compute_gain(counts), **interval, "more_labels": verdict}

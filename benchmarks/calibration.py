"""The span ranker's dev F1 and the calibration of its scores, on the pretraining corpora.

python -m benchmarks.calibration

Each corpus is scored by the network that never saw it. The last line is the Platt scaling that fits these scores best.
"""

import random
import statistics

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from kpray.corpora.catalog import CATALOG
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.engine.hardware import Hardware
from kpray.methods import span_ranker
from kpray.methods.base import Training, sample_unlabelled_documents
from kpray.methods.span_ranker.decoding import CALIBRATION_INTERCEPT, CALIBRATION_SLOPE
from kpray.metrics.spans import compute_micro_scores
from kpray.trials.inputs import ModelResolver

SAMPLE_COUNTS = {5: 8, 50: 2}  # The number of random samples for each k.
MAX_DEV_WORDS = 25_000
BIN_EDGES = 0.07, 0.13, 0.22, 0.36, 0.55, 1


def measure_corpus(name: str) -> dict[int, np.ndarray]:
    """Print the mean dev F1 for each k. Return, for each k, a row per span with its score and whether it is gold."""
    corpus, options = load_corpus(CATALOG[name], SubsampleConfig(labels="span")), span_ranker.Options()
    word_counts = np.cumsum([len(document.words) for document in corpus.dev])
    dev, model = corpus.dev[: word_counts.searchsorted(MAX_DEV_WORDS)], ModelResolver().get_model(options.model)
    unlabelled, hardware = sample_unlabelled_documents(corpus.pool, reads_pool=True), Hardware.detect(gpu_fraction=1)
    pool, rows_by_k = [corpus.pool[index] for index in np.random.default_rng(0).permutation(len(corpus.pool))[:200]], {}
    for k, sample_count in SAMPLE_COUNTS.items():
        f1_scores, rows = [], []
        for seed in range(sample_count):
            training = Training(options, model, random.Random(seed).sample(pool, k), unlabelled=unlabelled)
            prediction = span_ranker.fit(training, hardware).predict_documents(dev)
            f1_scores.append(compute_micro_scores((document.spans for document in dev), prediction.spans).f1)
            for document, scores in zip(dev, prediction.span_scores or (), strict=True):
                rows += [(score, span in document.spans) for span, score in scores.items() if score >= BIN_EDGES[0]]
        print(f"{name}, k = {k}: F1 {statistics.fmean(f1_scores):.1f} on {len(dev)} dev documents", flush=True)
        rows_by_k[k] = np.array(rows)
    return rows_by_k


def main() -> None:
    results = list(map(measure_corpus, span_ranker.PRETRAINING_CORPORA))
    for k in SAMPLE_COUNTS:
        rows = np.concatenate([result[k] for result in results])
        bins = np.digitize(rows[:, 0], BIN_EDGES[1:], right=True)
        means = (rows[bins == index].mean(0) for index in np.unique(bins))
        print(f"k = {k}, mean score / gold fraction:", ", ".join(f"{score:.2f} / {gold:.2f}" for score, gold in means))
    scores, is_gold = np.concatenate([rows for result in results for rows in result.values()]).T
    raw_logits = (logit(scores) - CALIBRATION_INTERCEPT) / CALIBRATION_SLOPE
    scaling = LogisticRegression().fit(raw_logits[:, None], is_gold)
    print(f"Platt scaling: slope {scaling.coef_.item():.2f}, intercept {scaling.intercept_.item():.2f}")


if __name__ == "__main__":
    main()

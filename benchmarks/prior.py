"""Learns the ranker's prior from the pool of kp20k-small, and writes kpray/phrases/prior.json.

python -m benchmarks.prior
"""

from pathlib import Path

import numpy as np

from kpray.corpora.catalog import CATALOG
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.engine.hardware import Hardware
from kpray.methods.base import sample_unlabelled_documents
from kpray.methods.ranker.training import compute_pool_statistics
from kpray.models import find_model
from kpray.phrases.features import build_candidate_table, compute_mean_and_std
from kpray.phrases.logistic import fit_logistic_regression
from kpray.phrases.prior import save_prior_weights
from kpray.phrases.statistics import PhraseStatistics
from kpray.settings import DEFAULT_EMBEDDER


def fit_weights(table, standardized_features, prior_std, factor=1):
    """Fit weights under a narrow Gaussian prior, as looser ones suit only abstracts, and scale them by `factor`."""
    row_count = len(standardized_features)
    features = np.c_[prior_std * standardized_features, np.full(row_count, 5, np.float32)]
    no_anchors = np.zeros((1, 0), np.float32), np.zeros(row_count, int)
    weights = fit_logistic_regression(table.compute_labels(), features, *no_anchors)[0][:-1]
    return dict(zip(table.features, (factor * prior_std * weights.astype(float)).round(3), strict=True))


def main() -> None:
    documents = load_corpus(CATALOG["kp20k-small"], SubsampleConfig(dev_size=0, test_size=0)).pool
    table = build_candidate_table(documents, PhraseStatistics.from_documents(documents))
    mean, std = compute_mean_and_std(table.stack_features())
    lexical_weights = fit_weights(table, (table.stack_features() - mean) / std, prior_std=0.03)
    save_prior_weights(lexical_weights, embedded=False)  # the pool statistics depend on them
    embedder = find_model(DEFAULT_EMBEDDER, Path(), download=True)
    pool = compute_pool_statistics(sample_unlabelled_documents(documents, True), embedder, Hardware.detect())
    candidates = pool.training_extractor.extract_features(documents, pool.scaler)
    save_prior_weights(fit_weights(candidates.table, candidates.features, prior_std=0.025, factor=1.3), embedded=True)


if __name__ == "__main__":
    main()

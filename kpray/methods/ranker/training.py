"""Training of the ranker: statistics from the unlabelled pool, then weights and a threshold from the labels."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from kpray.corpora.document import Document
from kpray.engine.hardware import Hardware
from kpray.methods.base import CALIBRATION_DOCUMENT_COUNT
from kpray.methods.ranker.features import CandidateFeatures, FeatureExtractor, FeatureScaler, split_into_blocks
from kpray.methods.ranker.ranker import Ranker, RankerWeights, compute_similarities, compute_threshold
from kpray.models import ModelFiles
from kpray.phrases.candidates import get_gold_types
from kpray.phrases.features import Salience
from kpray.phrases.logistic import fit_logistic_regression
from kpray.phrases.prior import PRIOR_BIAS, get_prior_weights
from kpray.phrases.statistics import MIN_DOCUMENT_COUNT, PhraseStatistics

MAX_WEIGHTED_ANCHORS = 1000  # Each is a column of the regression, so their number must not grow with the labels.

# These are the standard deviations of the weights around the prior. Corpora differ most in their keyphrases' form.
FEATURE_STD, FORM_FEATURE_STD, VECTOR_STD, ANCHOR_STD, BIAS_STD = 0.15, 0.5, 0.7, 1.1, 3.0
FORM_FEATURES = {
    *("two_words", "three_or_more", "plural", "gerund", "inflection_ratio", "has_plural"),
    *("frequency", "clipped_frequency", "frequency_if_long", "titles", "votes", "mean_vote"),
}
WHITENING_EXPONENT = 0.2  # 0 disables whitening, and 0.5 is full whitening.
# The prior number of keyphrases per document has the weight of PRIOR_RATE_COUNT labelled keyphrases.
PRIOR_RATE, PRIOR_RATE_COUNT = 1.3, 20
OVERPREDICTION_FACTOR = 1.15  # F1 peaks with somewhat more predictions than keyphrases.


class PoolStatistics(NamedTuple):
    """The ranker's view of one pool.

    Attributes:
        training_extractor: Subtracts a pool document's own contribution from the statistics.
        inference_extractor: Treats every document as new.
        scaler: The normalization constants, computed on `calibration`.
        calibration: The candidates of the pool documents that the threshold is set on.
    """

    training_extractor: FeatureExtractor
    inference_extractor: FeatureExtractor
    scaler: FeatureScaler
    calibration: CandidateFeatures


@lru_cache(maxsize=1)
def compute_pool_statistics(pool: tuple[Document, ...], embedder: ModelFiles, hardware: Hardware) -> PoolStatistics:
    """Count the phrases of `pool`, and compute the normalization constants on its first documents.

    The result is cached, so that a worker's trials on one pool share it.
    """
    statistics = PhraseStatistics.from_documents(pool).drop_rare_phrases(MIN_DOCUMENT_COUNT)
    salience, directory = Salience.from_documents(pool, statistics), str(embedder.get_embedder_directory())
    extractor = FeatureExtractor(statistics, salience, directory, hardware, embedder.prefix)
    scaler = extractor.fit_scaler(documents := pool[:CALIBRATION_DOCUMENT_COUNT])
    calibration = extractor.extract_features(documents, scaler)
    return PoolStatistics(extractor, extractor.drop_document_keys(), scaler, calibration)


def fit_ranker(documents: Sequence[Document], pool: PoolStatistics) -> Ranker:
    """Fit the weights to the labelled `documents`, and set the threshold on `pool.calibration`."""
    labelled, calibration = pool.training_extractor.extract_features(documents, pool.scaler), pool.calibration
    labels, prior = labelled.table.compute_labels(), get_prior_weights(labelled.table.features, embedded=True)
    anchors, anchor_types = _select_anchors(labelled, labels)
    basis, offset = _compute_basis(calibration), labelled.features @ prior + PRIOR_BIAS
    row_inputs = np.c_[labelled.features @ basis, np.full(len(labels), BIAS_STD, np.float32)]
    phrase_inputs = _build_phrase_features(labelled.phrase_vectors, anchors[:MAX_WEIGHTED_ANCHORS])
    solution = fit_logistic_regression(labels, row_inputs, phrase_inputs, labelled.phrase_indices, offset)
    row_weights, (vector_weights, anchor_weights) = solution[0], np.split(solution[1], [anchors.shape[1]])
    feature_weights, bias = prior + basis @ row_weights[:-1], PRIOR_BIAS + BIAS_STD * row_weights[-1:]
    weights = RankerWeights(feature_weights, VECTOR_STD * vector_weights, anchors, ANCHOR_STD * anchor_weights, bias)
    rate = _estimate_phrases_per_document(int(labels.sum()), labelled, calibration, prior)
    threshold = compute_threshold(calibration.table, weights.compute_scores(calibration), rate)
    return Ranker(pool.inference_extractor, pool.scaler, weights, anchor_types, rate, threshold)


def _build_phrase_features(vectors: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return a row per phrase: its vector and its similarity to each anchor, scaled by their prior deviations."""
    features = np.empty((len(vectors), vectors.shape[1] + len(anchors)), np.float32)
    for rows in split_into_blocks(len(vectors)):
        features[rows] = np.c_[VECTOR_STD * vectors[rows], ANCHOR_STD * compute_similarities(vectors[rows], anchors)]
    return features


def _select_anchors(labelled: CandidateFeatures, labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return the labelled phrases' vectors and types, most frequent first.

    Anchors beyond `MAX_WEIGHTED_ANCHORS` only assign types, so they are dropped if there is a single type.
    """
    table, rows = labelled.table, np.flatnonzero(labels)
    gold = list(map(get_gold_types, table.documents))
    types = [gold[table.document_indices[row]][table.phrases[row]] for row in rows]
    counts = Counter(zip(labelled.phrase_indices[rows], types, strict=True))
    pairs = [pair for pair, _ in counts.most_common(None if len(set(types)) > 1 else MAX_WEIGHTED_ANCHORS)]
    return labelled.phrase_vectors[[index for index, _ in pairs]], [type_name for _, type_name in pairs]


def _compute_basis(calibration: CandidateFeatures) -> np.ndarray:
    """Return the basis of the feature weights' update. Partial whitening makes correlated features share variance."""
    stds = np.array([FORM_FEATURE_STD if name in FORM_FEATURES else FEATURE_STD for name in calibration.table.features])
    scaled_features = calibration.features * stds / FEATURE_STD
    variances, eigenvectors = np.linalg.eigh(scaled_features.T @ scaled_features / max(len(scaled_features), 1))
    return (stds[:, None] * eigenvectors * (variances + 0.1) ** -WHITENING_EXPONENT).astype(np.float32)


def _estimate_phrases_per_document(
    keyphrase_count: int, labelled: CandidateFeatures, calibration: CandidateFeatures, prior: np.ndarray
) -> float:
    """Return the number of phrases to predict in an average pool document.

    Labelled documents can have more keyphrases than the pool's average. Each is therefore weighted by the number
    that the prior expects in it, relative to the number that it expects in an average pool document.
    """
    labelled_counts, pool_counts = (
        candidates.table.sum_by_document(expit(candidates.features @ prior + PRIOR_BIAS + 2)) + 0.01
        for candidates in (labelled, calibration)
    )
    observed_rate = (keyphrase_count + 0.5) / (labelled_counts.sum() / pool_counts.mean())
    weight = keyphrase_count / (keyphrase_count + PRIOR_RATE_COUNT)
    return float((OVERPREDICTION_FACTOR * observed_rate) ** weight * PRIOR_RATE ** (1 - weight))

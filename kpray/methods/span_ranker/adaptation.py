"""Adaptation to the labelled documents: a logistic regression whose prior mean is the pretrained network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit

from kpray.methods.span_ranker import TAG_CORPORA
from kpray.methods.span_ranker.candidates import Candidates, concatenate_candidates
from kpray.methods.span_ranker.roles import ROLE_COUNT, pool_word_scores, spread_phrase_values
from kpray.phrases.segmentation import find_keys

INTERCEPT_SCALE, LABEL_COUNT_SCALE = 1.5, 0.4  # The scales of these inputs are part of the stored format.
# These are the prior standard deviations of the weights. `Candidates.feature_stds` has the others.
COUNT_AND_BIAS_STDS = 0.6, 0.6, 0.5
ROLE_STDS = np.array([0.04, 0.04, 0.04, 0.04, 0.028], np.float32)
WHITENING_EXPONENT = 0.1  # 0 disables whitening, and 0.5 is full whitening.
# These are the prior weights of how many other documents have a phrase as a label, and have it without the label.
LABEL_COUNT_WEIGHTS = np.array([0.7, -0.3], np.float32)
PRIOR_SCALE, PRIOR_BIAS = 0.7, -0.6  # The network is overconfident in a corpus that it has not seen.
MIN_LABELLED_LOGIT = -4.5  # However unusual a labelled phrase looks to the network, its prior is at least this.
MAX_ITERATIONS = 100


class LinearScorer(NamedTuple):
    """The learned correction to the pretrained logits. The field names are keys in a saved model.

    Attributes:
        head_weights: The weight of each pretrained head in the prior.
        feature_weights: The weights of `Candidates.features`, of the two label counts and of the intercept.
        vector_weights: The weights of the word vectors, with shape (dimension, role). They are a weighted sum of the
            labelled documents' vectors, so they score the similarity to the labelled phrases.
        phrase_keys: The sorted keys of the labelled phrases.
        label_counts: For each, the numbers of documents that have it with and without the label. The last row is 0.
    """

    head_weights: np.ndarray
    feature_weights: np.ndarray
    vector_weights: np.ndarray
    phrase_keys: np.ndarray
    label_counts: np.ndarray

    def compute_logits(self, candidates: Candidates) -> np.ndarray:
        """Return the log-odds that each phrase is a keyphrase."""
        counts = self.label_counts[find_keys(self.phrase_keys, candidates.table.keys)]
        features, offsets = _build_rows(candidates, counts, self.head_weights)
        word_scores = candidates.vectors.float().numpy() @ self.vector_weights
        return offsets + features @ self.feature_weights + pool_word_scores(word_scores, candidates.table)


class WeightPrior(NamedTuple):
    """The linear map from parameters with a standard normal prior to the weights of a `LinearScorer`.

    Each parameter also changes the intercept, so that a typical keyphrase of the pool keeps its logit. Without that,
    a few labels would use every input with a nonzero mean to adjust the intercept.

    Attributes:
        basis: Maps the leading parameters to `feature_weights`, whose last entry is the intercept's.
        vector_stds: The standard deviation of each of `vector_weights`.
        vector_mean: The decrease of the intercept's weight per unit of each of `vector_weights`.
    """

    basis: np.ndarray
    vector_stds: np.ndarray
    vector_mean: np.ndarray

    def compute_weights(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the `feature_weights` and the `vector_weights`."""
        feature_parameters, vector_parameters = np.split(parameters.astype(np.float32), [len(self.basis)])
        feature_weights = self.basis @ feature_parameters
        vector_weights = self.vector_stds * vector_parameters.reshape(self.vector_stds.shape)
        feature_weights[-1] -= (self.vector_mean * vector_weights).sum()
        return feature_weights, vector_weights

    def backpropagate(self, feature_gradient: np.ndarray, vector_gradient: np.ndarray) -> np.ndarray:
        """Return the gradient of the parameters, given those of the two results of `compute_weights`."""
        vector_gradient = self.vector_stds * (vector_gradient - feature_gradient[-1] * self.vector_mean)
        return np.r_[feature_gradient @ self.basis, vector_gradient.ravel()]


def create_prior_scorer(example: Candidates, corpora: Sequence[str]) -> LinearScorer:
    """Return the scorer for no labels, with the sizes of `example`.

    It averages the heads of those pretraining `corpora` whose labels are phrases, rather than one-word tags.
    """
    is_averaged = np.array([False, *(name not in TAG_CORPORA for name in corpora)], np.float32)
    head_weights, label_counts = is_averaged / is_averaged.sum(), np.zeros((1, 2), np.float32)
    feature_weights = np.zeros(example.features.shape[1] + label_counts.size + 1, np.float32)
    vector_weights = np.zeros((example.vectors.shape[1], ROLE_COUNT), np.float32)
    return LinearScorer(head_weights, feature_weights, vector_weights, np.zeros(0, np.uint64), label_counts)


def fit_scorer(
    documents: Sequence[Candidates], labels: Sequence[np.ndarray], pool_sample: Sequence[Candidates]
) -> LinearScorer:
    """Return the maximum a posteriori weights.

    Args:
        documents: The labelled documents.
        labels: A Boolean per phrase of each of `documents`.
        pool_sample: Unlabelled documents, which give the `WeightPrior`.
    """
    keys, targets = np.concatenate([candidates.table.keys for candidates in documents]), np.concatenate(labels)
    phrase_keys = np.unique(keys[targets])
    rows, own_counts = find_keys(phrase_keys, keys), np.c_[targets, ~targets].astype(np.float32)
    label_counts = np.zeros((len(phrase_keys) + 1, 2), np.float32)
    np.add.at(label_counts, rows[rows >= 0], own_counts[rows >= 0])
    # A document is described by the other documents' labels only, as a new document will be.
    other_counts = label_counts[rows] - own_counts
    other_counts[other_counts[:, 0] <= 0] = 0
    merged = concatenate_candidates(documents)
    head_weights = np.full(head_count := merged.head_logits.shape[1], 1 / head_count, np.float32)
    (features, offsets), vectors = _build_rows(merged, other_counts, head_weights), merged.vectors.float().numpy()
    prior = build_weight_prior(concatenate_candidates(pool_sample), head_weights)

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        feature_weights, vector_weights = prior.compute_weights(parameters)
        logits = offsets + features @ feature_weights + pool_word_scores(vectors @ vector_weights, merged.table)
        errors = (expit(logits) - targets).astype(np.float32)
        vector_gradient = (spread_phrase_values(errors, merged.table, len(vectors)) @ vectors).T
        loss = (np.logaddexp(0, logits) - targets * logits).sum(dtype=float) + parameters @ parameters / 2
        return loss, prior.backpropagate(errors @ features, vector_gradient) + parameters

    initial_parameters = np.zeros(features.shape[1] + prior.vector_stds.size)
    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-5}
    result = minimize(compute_loss_and_gradient, initial_parameters, jac=True, method="L-BFGS-B", options=options)
    return LinearScorer(head_weights, *prior.compute_weights(result.x), phrase_keys, label_counts)


def build_weight_prior(sample: Candidates, head_weights: np.ndarray) -> WeightPrior:
    """Center and partly whiten the inputs on the phrases of `sample`, each weighted by its prior probability."""
    features, logits = _build_rows(sample, np.zeros((len(sample.head_logits), 2), np.float32), head_weights)
    weights, vectors = expit(logits), sample.vectors.float().numpy()
    weights /= weights.sum() + 1e-9
    feature_count, mean = len(sample.feature_stds), weights @ features
    scaled = (features - mean)[:, :feature_count] * sample.feature_stds
    variances, eigenvectors = np.linalg.eigh(scaled.T @ (weights[:, None] * scaled))
    gains = (variances / (variances.mean() + 1e-6) + 0.1) ** -WHITENING_EXPONENT
    basis = block_diag(sample.feature_stds[:, None] * eigenvectors * gains, np.diag(COUNT_AND_BIAS_STDS))
    basis[-1, :-1] -= mean[:-1] @ basis[:-1, :-1] / INTERCEPT_SCALE
    vector_stds = np.tile(ROLE_STDS * (768 / max(vectors.shape[1], 384)) ** 0.5, (vectors.shape[1], 1))
    vector_mean = (spread_phrase_values(weights, sample.table, len(vectors)) @ vectors).T
    return WeightPrior(basis.astype(np.float32), vector_stds, vector_mean / INTERCEPT_SCALE)


def _build_rows(
    candidates: Candidates, label_counts: np.ndarray, head_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the regression's features, and its logits when all weights are zero."""
    counts, intercept = np.log1p(label_counts), np.full((len(label_counts), 1), INTERCEPT_SCALE, np.float32)
    features = np.concatenate([candidates.features.float().numpy(), LABEL_COUNT_SCALE * counts, intercept], axis=1)
    prior_logits = PRIOR_SCALE * (candidates.head_logits @ head_weights) + PRIOR_BIAS
    prior_logits = np.where(label_counts[:, 0] > 0, prior_logits.clip(MIN_LABELLED_LOGIT), prior_logits)
    return features, prior_logits + counts @ LABEL_COUNT_WEIGHTS

"""Logistic regression with a Gaussian prior on the weights."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


def fit_logistic_regression(
    labels: np.ndarray, row_features: np.ndarray, phrase_features: np.ndarray, indices: np.ndarray, offset: Any = 0
) -> list[np.ndarray]:
    """Return the maximum a posteriori row weights and phrase weights under a standard normal prior.

    The logits are `offset + row_features @ row_weights + (phrase_features @ phrase_weights)[indices]`.
    Multiplying a column by a factor multiplies the standard deviation of its prior by that factor.

    Args:
        labels: A Boolean label per row.
        row_features: The features of each row.
        phrase_features: The features of each distinct phrase, which are multiplied once for all of its rows.
        indices: The index into `phrase_features` for each row.
        offset: The logits when all weights are zero, as a scalar or with an entry per row.
    """
    row_weight_count = row_features.shape[1]

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        row_weights, phrase_weights = np.split(weights.astype(np.float32), [row_weight_count])
        logits = offset + row_features @ row_weights + (phrase_features @ phrase_weights)[indices]
        errors = (expit(logits) - labels).astype(np.float32)
        phrase_errors = np.bincount(indices, errors, len(phrase_features)).astype(np.float32)
        gradient = np.r_[errors @ row_features, phrase_errors @ phrase_features]
        return (np.logaddexp(0, logits) - labels * logits).sum(dtype=float) + weights @ weights / 2, gradient + weights

    initial_weights, options = np.zeros(row_weight_count + phrase_features.shape[1]), {"maxiter": 1000, "ftol": 1e-7}
    result = minimize(compute_loss_and_gradient, initial_weights, jac=True, method="L-BFGS-B", options=options)
    return np.split(result.x.astype(np.float32), [row_weight_count])

"""Assigning the labels' types to spans, by ridge regression on their word vectors."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from kpray.corpora.document import Document
from kpray.methods.span_ranker.candidates import Candidates

RIDGE_PENALTY = 2.0  # It is relative to the squared norm of a standardized word vector.


class TypeClassifier(NamedTuple):
    """A linear classifier.

    Attributes:
        names: The types.
        weights: A column per type. The rows are for the last word's vector, the mean word's vector and the intercept.
    """

    names: list[str]
    weights: np.ndarray

    @classmethod
    def from_documents(cls, documents: Sequence[Document], candidates: Sequence[Candidates]) -> Self:
        """Fit the classifier to the gold spans of `documents`."""
        types = [span.type for document in documents for span in document.spans]
        if len(names := sorted(set(types)) or ["KEY"]) == 1:
            return cls(names, np.zeros((0, 1), np.float32))
        from sklearn.linear_model import Ridge

        pairs = zip(documents, candidates, strict=True)
        inputs = np.concatenate([_embed_spans(item, [span[:2] for span in document.spans]) for document, item in pairs])
        targets = np.array(types)[:, None] == np.array(names)
        ridge = Ridge(RIDGE_PENALTY * inputs.shape[1] / 2).fit(inputs, targets)
        return cls(names, np.c_[ridge.coef_, ridge.intercept_].T.astype(np.float32))

    def predict_types(
        self, candidates: Candidates, spans: Sequence[tuple[int, int]], phrase_indices: np.ndarray
    ) -> list[str]:
        """Return the type of each of `spans`, which are pairs of a start and an end. A phrase has a single type."""
        if len(self.names) == 1:
            return self.names * len(spans)
        scores = _embed_spans(candidates, spans) @ self.weights[:-1] + self.weights[-1]
        phrase_scores = np.zeros((len(candidates.table.keys), len(self.names)))
        np.add.at(phrase_scores, phrase_indices, scores)
        return [self.names[index] for index in phrase_scores[phrase_indices].argmax(1)]


def _embed_spans(candidates: Candidates, spans: Sequence[tuple[int, int]]) -> np.ndarray:
    vectors = candidates.vectors.float().numpy()
    rows = [np.r_[vectors[end - 1], vectors[start:end].mean(0)] for start, end in spans]
    return np.array(rows, np.float32).reshape(len(spans), 2 * vectors.shape[1])

"""A trained ranker: its scores, their greedy decoding into spans that do not overlap, and its stored format."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import expit
from sklearn.preprocessing import normalize

from kpray.corpora.document import Document, Span
from kpray.engine.hardware import Hardware
from kpray.engine.sentence_embedder import save_embedder
from kpray.methods.base import Prediction
from kpray.methods.ranker.features import CandidateFeatures, FeatureExtractor, FeatureScaler, split_into_blocks
from kpray.phrases.features import TABLE_BATCH_SIZE, CandidateTable, Salience
from kpray.phrases.statistics import MIN_DOCUMENT_COUNT, PhraseStatistics

type DocumentSpans = list[tuple[Span, ...]]
type SpanLogits = dict[Span, float]

SCORE_BOUND = 1e9  # This exceeds the magnitude of any score, and JSON can store it, unlike infinity.

INVERSE_TEMPERATURE = 6  # A higher value makes the similarity to an anchor decay faster with the cosine.
NORMALIZATION_WEIGHT = 0.8  # This scales the penalty for the total probability of a document's candidates.


# These map each field of `FeatureScaler` and `RankerWeights` to its key in ranker.safetensors.
SCALER_KEYS = {"topic": "topic", "center": "centre", "mean": "mean", "std": "spread"}
WEIGHT_KEYS = {"feature_weights": "features", "vector_weights": "direction", "bias": "bias"}
WEIGHT_KEYS |= {"anchors": "anchors", "anchor_weights": "pulls"}


def select_spans(table: CandidateTable, scores: np.ndarray, threshold: float, types: np.ndarray) -> list[SpanLogits]:
    """Return each document's spans that score at least `threshold`. `scores` and `types` have an entry per row."""
    logits: list[SpanLogits] = [{} for _ in table.documents]
    for row, starts in _select_greedily(table, scores, threshold):
        spans = (Span(start, start + table.lengths[row], str(types[row])) for start in starts)
        logits[table.document_indices[row]] |= dict.fromkeys(spans, scores[row])
    return logits


def convert_logits(documents: Sequence[SpanLogits], threshold: float) -> Prediction:
    """Return the spans with a logit of at least `threshold`, and the sigmoid of every span's logit as its score."""
    spans = [tuple(sorted(span for span, logit in logits.items() if logit >= threshold)) for logits in documents]
    scores = [dict(zip(logits, expit(list(logits.values())).tolist(), strict=True)) for logits in documents]
    return Prediction(spans, span_scores=scores)


def compute_threshold(table: CandidateTable, scores: np.ndarray, phrases_per_document: float) -> float:
    """Return the threshold that selects `phrases_per_document` distinct phrases on average.

    The threshold lies between two scores, so that rounding errors do not change the selection.
    """
    phrase_count = round(phrases_per_document * len(table.documents))
    top_scores = [scores[row] for row, _ in islice(_select_greedily(table, scores, -SCORE_BOUND), phrase_count + 1)]
    if not (top_scores and phrase_count):
        return SCORE_BOUND
    return float(np.mean(top_scores[-2:]) if len(top_scores) > phrase_count else top_scores[-1] - 0.1)


def _select_greedily(table: CandidateTable, scores: np.ndarray, threshold: float) -> Iterator[tuple[int, list[int]]]:
    """Yield rows by descending score, each with the starts of its occurrences that overlap no earlier selection."""
    covered_by_document: list[set[int]] = [set() for _ in table.documents]
    rows = np.flatnonzero(scores >= threshold)
    for row in rows[np.argsort(-scores[rows], kind="stable")].tolist():
        covered_indices, starts = covered_by_document[table.document_indices[row]], []
        for start in table.starts[row]:
            if covered_indices.isdisjoint(word_indices := range(start, start + table.lengths[row])):
                covered_indices.update(word_indices)
                starts.append(start)
        if starts:
            yield row, starts


def compute_cosines(vectors: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return the cosine of each pair, with shape (vector, anchor). Either argument may be empty."""
    return normalize(vectors) @ normalize(anchors).T if len(vectors) and len(anchors) else vectors @ anchors.T


def compute_similarities(vectors: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return an exponential kernel of the cosines, with values in (0, 1]."""
    return np.exp(INVERSE_TEMPERATURE * (compute_cosines(vectors, anchors) - 1))


class RankerWeights(NamedTuple):
    """The parameters of the logistic regression.

    Attributes:
        feature_weights: A weight per standardized feature.
        vector_weights: A weight per dimension of the phrase vector.
        anchors: The vectors of labelled phrases, most frequent first.
        anchor_weights: A weight for the similarity to each of the leading anchors.
        bias: The intercept, with shape (1,).
    """

    feature_weights: np.ndarray
    vector_weights: np.ndarray
    anchors: np.ndarray
    anchor_weights: np.ndarray
    bias: np.ndarray

    def compute_scores(self, candidates: CandidateFeatures) -> np.ndarray:
        """Return each candidate's logit, reduced according to the total probability of its document's candidates."""
        table, features, phrase_vectors, phrase_indices = candidates
        similarities = compute_similarities(phrase_vectors, self.anchors[: len(self.anchor_weights)])
        phrase_logits = phrase_vectors @ self.vector_weights + similarities @ self.anchor_weights
        logits = features @ self.feature_weights + phrase_logits[phrase_indices] + self.bias
        total_probabilities = table.sum_by_document(expit(logits))
        return logits - NORMALIZATION_WEIGHT * np.log(total_probabilities + 0.3)[table.document_indices]


@dataclass(frozen=True)
class Ranker:
    """A trained ranker.

    Attributes:
        anchor_types: The type of each of `weights.anchors`.
        phrases_per_document: The number of distinct phrases that `threshold` selects in an average pool document.
        threshold: The minimum score of a predicted phrase.
    """

    feature_extractor: FeatureExtractor
    scaler: FeatureScaler
    weights: RankerWeights
    anchor_types: list[str]
    phrases_per_document: float
    threshold: float

    @property
    def report(self) -> dict[str, Any]:
        """The values that the trial's record keeps of the training."""
        return {"rate": round(self.phrases_per_document, 3), "threshold": round(self.threshold, 3)}

    def predict_documents(self, documents: Sequence[Document]) -> Prediction:
        """Return the predicted spans of each of `documents`, and the scores of all candidates."""
        logits = []
        for candidates in map(self.extract_features, batched(documents, TABLE_BATCH_SIZE)):
            logits += self.decode_logits(candidates, self.weights.compute_scores(candidates), -SCORE_BOUND)
        return convert_logits(logits, self.threshold)

    def extract_features(self, documents: Sequence[Document]) -> CandidateFeatures:
        """Return the candidates of `documents`, normalized as in training."""
        return self.feature_extractor.extract_features(documents, self.scaler)

    def decode_spans(self, candidates: CandidateFeatures, scores: np.ndarray, threshold: float) -> DocumentSpans:
        """Return each document's spans that score at least `threshold`, in text order."""
        return [tuple(sorted(logits)) for logits in self.decode_logits(candidates, scores, threshold)]

    def decode_logits(self, candidates: CandidateFeatures, scores: np.ndarray, threshold: float) -> list[SpanLogits]:
        """Return the result of `select_spans`. A candidate has the type of the nearest anchor."""
        type_names = np.array(self.anchor_types or ["KEY"], object)
        types, rows = np.full(len(scores), type_names[0], object), np.flatnonzero(scores >= threshold)
        if len(set(self.anchor_types)) > 1:
            for block in split_into_blocks(len(rows)):
                vectors = candidates.phrase_vectors[candidates.phrase_indices[rows[block]]]
                types[rows[block]] = type_names[compute_cosines(vectors, self.weights.anchors).argmax(1)]
        return select_spans(candidates.table, scores, threshold, types)

    def save(self, directory: Path) -> None:
        """Write ranker.safetensors, ranker.json and the embedder to `directory`."""
        extractor = self.feature_extractor
        arrays = serialize_statistics(extractor.statistics, extractor.salience)
        arrays |= {key: getattr(self.scaler, field) for field, key in SCALER_KEYS.items()}
        arrays |= {key: getattr(self.weights, field) for field, key in WEIGHT_KEYS.items()}
        save_file({key: np.ascontiguousarray(array) for key, array in arrays.items()}, directory / "ranker.safetensors")
        metadata = {"anchor_types": self.anchor_types, "rate": self.phrases_per_document, "threshold": self.threshold}
        (directory / "ranker.json").write_text(json.dumps(metadata))
        save_embedder(extractor.embedder_directory, directory / "embedder", extractor.prefix)

    @classmethod
    def load(cls, directory: Path, hardware: Hardware, model_format: int) -> Self:
        """Read the files that `save` wrote to `directory` in format `model_format`."""
        arrays = load_file(directory / "ranker.safetensors")
        metadata = json.loads((directory / "ranker.json").read_bytes())
        statistics, salience = deserialize_statistics(arrays, metadata, model_format)
        extractor = FeatureExtractor(statistics, salience, str(directory / "embedder"), hardware, prefix=None)
        scaler = FeatureScaler(**{field: arrays[key] for field, key in SCALER_KEYS.items()})
        weights = RankerWeights(**{field: arrays[key] for field, key in WEIGHT_KEYS.items()})
        return cls(extractor, scaler, weights, metadata["anchor_types"], metadata["rate"], metadata["threshold"])


class HashedPhraseStatistics(PhraseStatistics):
    """Statistics whose `rows` are keyed by phrase hash."""

    def get_row(self, phrase: str) -> int:
        return self.rows.get(hash_phrase(phrase), -1)


def hash_phrase(phrase: str) -> int:
    """Return the 64-bit hash under which `phrase` is stored."""
    return int.from_bytes(hashlib.blake2b(phrase.encode(errors="surrogatepass"), digest_size=8).digest())


def serialize_statistics(statistics: PhraseStatistics, salience: Salience) -> dict[str, np.ndarray]:
    """Return arrays ordered by phrase hash. They hold no phrase, no document key and no trace of the pool's order."""
    hashes = np.array(list(map(hash_phrase, statistics.rows)), np.uint64)
    order = np.argsort(hashes)
    rows = np.r_[order, -1]  # The row for unknown phrases stays last.
    return {
        "phrase_hashes": hashes[order],
        "counts": statistics.counts[rows],
        "document_count": np.array([statistics.document_count]),
        "votes": salience.votes[rows],
        "voting": salience.feature_weights,
    }


def deserialize_statistics(
    arrays: Mapping[str, np.ndarray], metadata: Mapping[str, Any], model_format: int
) -> tuple[PhraseStatistics, Salience]:
    """Rebuild the statistics from ranker.safetensors (`arrays`) and, in format 1, ranker.json (`metadata`)."""
    salience = Salience(feature_weights=arrays["voting"], votes=arrays["votes"])
    if model_format == 1:
        rows = {phrase: row for row, phrase in enumerate(metadata["phrases"])}
        document_keys = frozenset(arrays["documents"].tolist())
        return PhraseStatistics(rows, arrays["counts"], document_keys, len(document_keys)), salience
    rows = {phrase_hash: row for row, phrase_hash in enumerate(arrays["phrase_hashes"].tolist())}
    document_count = arrays["document_count"].item()
    return HashedPhraseStatistics(rows, arrays["counts"], frozenset(), document_count, MIN_DOCUMENT_COUNT), salience

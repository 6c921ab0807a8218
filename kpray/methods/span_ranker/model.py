"""A trained span ranker: its predictions and its stored format."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from scipy.special import expit

from kpray.corpora.document import Document, Span
from kpray.engine.hardware import Hardware
from kpray.engine.pretrained import load_pretrained
from kpray.methods.base import Prediction
from kpray.methods.span_ranker.adaptation import LinearScorer
from kpray.methods.span_ranker.candidates import CandidateExtractor, Candidates, IrregularKeys
from kpray.methods.span_ranker.decoding import calibrate_probabilities, select_spans
from kpray.methods.span_ranker.encoding import WordEncoder
from kpray.methods.span_ranker.inputs import PoolProfile
from kpray.methods.span_ranker.network import PhraseNetwork
from kpray.methods.span_ranker.span_types import TypeClassifier
from kpray.methods.span_ranker.weights import PretrainedNetwork
from kpray.phrases.ngrams import NgramStatistics

ARRAYS_FILE, METADATA_FILE, ENCODER_DIRECTORY = "span_ranker.safetensors", "span_ranker.json", "encoder"


@dataclass(frozen=True)
class SpanRanker:
    """A trained span ranker.

    Attributes:
        irregular_keys: The labelled phrases that are candidates only because they were labelled.
        threshold: The minimum probability of a predicted phrase.
        min_expected_phrases: A document whose probabilities sum to this gets its best phrase, even below `threshold`.
    """

    extractor: CandidateExtractor
    scorer: LinearScorer
    type_classifier: TypeClassifier
    irregular_keys: IrregularKeys
    threshold: float
    min_expected_phrases: float

    @property
    def report(self) -> dict[str, Any]:
        """The values that the trial's record keeps of the training."""
        pretrained = self.extractor.pretrained
        return {
            "threshold": round(self.threshold, 4),
            "pretraining_corpora": list(pretrained.corpora),
            "is_pretrained_on_encoder": pretrained.uses_vectors,
        }

    def predict_documents(self, documents: Sequence[Document]) -> Prediction:
        """Return the spans of `documents`, and the probabilities of those and of all further spans that fit between."""
        results = list(map(self._decode_spans, self.extractor.extract_candidates(documents, self.irregular_keys)))
        return Prediction([spans for spans, _ in results], span_scores=[scores for _, scores in results])

    def save(self, directory: Path) -> None:
        """Write the model to `directory`. Phrases are stored as hashes."""
        pretrained, (statistics, *_) = self.extractor.pretrained, self.extractor.pool
        groups: dict[str, Any] = {
            "network": {name: tensor.numpy() for name, tensor in pretrained.network.state_dict().items()},
            "pool": {name: value for name, value in self.extractor.pool._asdict().items() if name != "statistics"},
            "statistics": {"keys": statistics.keys, "counts": statistics.counts},
            "documents": {"keys": np.array(sorted(statistics.document_keys), np.uint64)},
            "scorer": self.scorer._asdict(),
            "types": {"weights": self.type_classifier.weights},
            "irregular_keys": self.irregular_keys,
        }
        arrays = {f"{group}/{name}": array for group, items in groups.items() for name, array in items.items()}
        save_file({key: np.ascontiguousarray(array) for key, array in arrays.items()}, directory / ARRAYS_FILE)
        metadata = {"types": self.type_classifier.names, "document_count": statistics.document_count}
        cutoffs = {"threshold": self.threshold, "min_expected_phrases": self.min_expected_phrases}
        (directory / METADATA_FILE).write_text(json.dumps(self.report | metadata | cutoffs))
        self.extractor.encoder.save(directory / ENCODER_DIRECTORY)

    @classmethod
    def load(cls, directory: Path, hardware: Hardware, model_format: int) -> Self:
        """Read the files that `save` wrote to `directory`. Its predictions write nothing to the encoding cache."""
        arrays, metadata = load_file(directory / ARRAYS_FILE), json.loads((directory / METADATA_FILE).read_bytes())

        def get_group(group: str) -> dict[str, Any]:
            return {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{group}/")}

        # This bypasses the cache of loaded models, since the files may have changed.
        encoder = WordEncoder(load_pretrained.__wrapped__(str(directory / ENCODER_DIRECTORY), hardware), None, hardware)
        keys, counts = arrays["statistics/keys"], arrays["statistics/counts"]
        document_keys = frozenset(arrays["documents/keys"].tolist())
        statistics = NgramStatistics(keys, counts, metadata["document_count"], document_keys)
        network = PhraseNetwork.from_state({name: torch.tensor(array) for name, array in get_group("network").items()})
        pretrained = PretrainedNetwork(network, metadata["pretraining_corpora"], metadata["is_pretrained_on_encoder"])
        return cls(
            CandidateExtractor(encoder, PoolProfile(statistics, **get_group("pool")), pretrained),
            LinearScorer(**get_group("scorer")),
            TypeClassifier(metadata["types"], **get_group("types")),
            {int(length): keys for length, keys in get_group("irregular_keys").items()},
            metadata["threshold"],
            metadata["min_expected_phrases"],
        )

    def _decode_spans(self, candidates: Candidates) -> tuple[tuple[Span, ...], dict[Span, float]]:
        table, probabilities = candidates.table, expit(self.scorer.compute_logits(candidates))
        indices = select_spans(table, probabilities)
        bounds = list(zip(table.starts[indices].tolist(), table.ends[indices].tolist(), strict=True))
        types = self.type_classifier.predict_types(candidates, bounds, table.phrase_indices[indices])
        scores = calibrate_probabilities(probabilities[table.phrase_indices[indices]]).tolist()
        span_scores = {Span(*pair, name): score for pair, name, score in zip(bounds, types, scores, strict=True)}
        threshold = self.threshold
        if scores and probabilities.sum() >= self.min_expected_phrases:
            threshold = min(threshold, scores[0])
        return tuple(sorted(span for span, score in span_scores.items() if score >= threshold)), span_scores

"""The path from words to windows to logits to spans, for every method that tags the words of documents."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kpray.corpora.document import Document, Span
from kpray.engine.tokenization import Window, WindowSplitter
from kpray.methods.base import CALIBRATION_DOCUMENT_COUNT, Evaluation, Prediction, Training
from kpray.methods.common.decoding import add_repeated_phrases, compute_rate_matched_threshold, get_folded_words
from kpray.methods.common.span_scores import SpanProbabilities


@dataclass(frozen=True)
class TaggingPipeline:
    """Predicts spans with fixed decoding settings. It retains nothing of the documents.

    Attributes:
        splitter: Splits each document into windows.
        compute_window_logits: Maps the windows of each document to a matrix with one row per word.
        decode_logits: Maps those matrices and `threshold` to the spans of each document.
        compute_probabilities: Maps one of those matrices and `threshold` to the probabilities of spans.
        threshold: The value that is added to the logit of O.
        mark_repeats: Whether to also mark the other occurrences of each predicted phrase.
    """

    splitter: WindowSplitter
    compute_window_logits: Callable[[Sequence[Sequence[Window]]], list[np.ndarray]]
    decode_logits: Callable[[Sequence[np.ndarray], float], list[tuple[Span, ...]]]
    compute_probabilities: Callable[[np.ndarray, float], SpanProbabilities]
    threshold: float = 0
    mark_repeats: bool = False

    def predict_spans(self, documents: Sequence[Document]) -> list[tuple[Span, ...]]:
        return self.decode(documents, self.compute_logits(documents))

    def predict_documents(self, documents: Sequence[Document]) -> Prediction:
        return self.build_prediction(documents, self.compute_logits(documents))

    def compute_logits(self, documents: Sequence[Document]) -> list[np.ndarray]:
        """Return a matrix for each document, with one row for each word that is not truncated."""
        return self.compute_window_logits(self.splitter.split([document.words for document in documents]))

    def decode(self, documents: Sequence[Document], logits: Sequence[np.ndarray]) -> list[tuple[Span, ...]]:
        """Return the spans of each document, given the result of `compute_logits`."""
        spans = self.decode_logits(logits, self.threshold)
        if not self.mark_repeats:
            return spans
        return list(map(add_repeated_phrases, documents, spans, map(len, logits)))

    def build_prediction(self, documents: Sequence[Document], logits: Sequence[np.ndarray]) -> Prediction:
        """Return the spans of `decode`, with their scores and those of further candidates."""
        spans = self.decode(documents, logits)
        span_scores = list(map(self._score_spans, documents, logits, spans))
        return Prediction(spans, list(map(len, logits)), span_scores=span_scores)

    def _score_spans(self, document: Document, logits: np.ndarray, spans: Sequence[Span]) -> dict[Span, float]:
        """With `mark_repeats`, each of `spans` has the score of its phrase's best occurrence."""
        scores = self.compute_probabilities(logits, self.threshold).score_spans(document, spans)
        if not self.mark_repeats:
            return scores
        phrases = {span: get_folded_words(document, span) for span in spans}
        best_scores = {phrases[span]: scores[span] for span in sorted(spans, key=scores.__getitem__)}
        return scores | {span: best_scores[phrase] for span, phrase in phrases.items()}


class FittedTagger[PipelineT: TaggingPipeline]:
    """The result of a training, which encodes each document once and decodes it under any `finetune.Decoding`.

    Args:
        pipeline: The trained model.
        training: The labelled and unlabelled documents on which `threshold: rate` is calibrated.
        tag_count: The number of leading logit columns that are tags, of which O is the first.
        report: The statistics for the trial's record.
    """

    def __init__(self, pipeline: PipelineT, training: Training, tag_count: int, report: dict[str, Any]) -> None:
        self.pipeline, self.report = pipeline, report
        self._training, self._tag_count = training, tag_count
        self._logit_cache: dict[Hashable, np.ndarray] = {}

    def predict(self, evaluation: Evaluation) -> Prediction:
        logits = self.get_logits(evaluation.documents)
        return self.configure_pipeline(evaluation.decoding).build_prediction(evaluation.documents, logits)

    def configure_pipeline(self, decoding: Any) -> PipelineT:
        """Return a copy of the pipeline with the `threshold` and `mark_repeats` settings of `decoding`."""
        threshold = self._rate_threshold if decoding.threshold == "rate" else 0
        return replace(self.pipeline, threshold=threshold, mark_repeats=decoding.mark_repeats)

    def get_logits(self, documents: Sequence[Document]) -> list[np.ndarray]:
        """Return the logits of each document, computing only those that are not cached."""
        keys = list(map(self._get_cache_key, documents))
        missing = {key: document for key, document in zip(keys, documents, strict=True) if key not in self._logit_cache}
        self._logit_cache.update(zip(missing, self.pipeline.compute_logits(list(missing.values())), strict=True))
        return [self._logit_cache[key] for key in keys]

    def _get_cache_key(self, document: Document) -> Hashable:
        return document.words

    @cached_property
    def _rate_threshold(self) -> float:
        """It is calibrated on the pool, not on the test set, so that a prediction depends only on its own document."""
        logits = np.concatenate(self.get_logits(self._training.unlabelled[:CALIBRATION_DOCUMENT_COUNT]))
        return compute_rate_matched_threshold(self._training.picks, logits[:, : self._tag_count])

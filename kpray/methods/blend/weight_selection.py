"""Selection of the tagger's weight by two-fold cross-validation on the labelled documents."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

from kpray.corpora.document import Span
from kpray.engine.hardware import Hardware
from kpray.methods import finetune
from kpray.methods.base import ExportedModel, Training
from kpray.methods.blend.mixture import Mixture, mix_scores
from kpray.methods.finetune.inference import TrainedTagger
from kpray.methods.ranker.ranker import compute_threshold
from kpray.methods.ranker.training import PoolStatistics, compute_pool_statistics, fit_ranker
from kpray.metrics.spans import compute_micro_scores
from kpray.phrases.candidates import get_gold_types

MIXTURE_WEIGHTS, TAGGER_ONLY_WEIGHT = (0, 0.1, 0.25, 0.5), 1
# With fewer labelled documents, a tagger is seldom worth its prediction time, so the default weight is 0.
DEFAULT_WEIGHT, DEFAULT_WEIGHT_MIN_DOCUMENTS = 0.1, 75
MARGIN_SCALE = 25  # Another weight must beat the default by MARGIN_SCALE / sqrt(gold span count) points of F1.


def fit_blend(training: Training, hardware: Hardware) -> tuple[ExportedModel, dict[str, Any]]:
    """Return the ranker, the tagger or a mixture of both, and the report for the trial's record."""
    embedder, documents = training.embedder or training.model, training.picks
    assert embedder  # With k < tagger_from, the embedder is the trial's only model.
    pool = compute_pool_statistics(tuple(training.unlabelled), embedder, hardware)
    ranker = fit_ranker(documents, pool)
    if len(documents) < max(training.options.tagger_from, 2):
        return ranker, ranker.report | {"tagger_weight": 0}
    f1_by_weight = _compute_held_out_scores(training, pool, hardware)
    margin = MARGIN_SCALE / math.sqrt(1 + sum(len(document.spans) for document in documents))
    default_weight = DEFAULT_WEIGHT if len(documents) >= DEFAULT_WEIGHT_MIN_DOCUMENTS else 0
    best_weight = max(f1_by_weight, key=lambda weight: f1_by_weight[weight] + margin * (weight == default_weight))
    held_out_f1 = [[weight, round(f1, 2)] for weight, f1 in f1_by_weight.items()]
    report = ranker.report | {"tagger_weight": best_weight, "held_out_f1": held_out_f1}
    if not best_weight:
        return ranker, report
    if best_weight == TAGGER_ONLY_WEIGHT:
        return _fit_tagger(training, hardware), report
    tagger, table = _fit_tagger(training, hardware, threshold="argmax"), pool.calibration.table
    scores = mix_scores(ranker, pool.calibration, tagger.compute_logits(table.documents), best_weight)
    return Mixture(ranker, tagger, best_weight, compute_threshold(table, scores, ranker.phrases_per_document)), report


def _compute_held_out_scores(training: Training, pool: PoolStatistics, hardware: Hardware) -> dict[float, float]:
    """Return the F1 for each tagger weight, training on each half of `training.picks` and predicting the other."""
    halves = training.picks[::2], training.picks[1::2]
    spans_by_weight: dict[float, list[tuple[Span, ...]]] = defaultdict(list)
    for held_out, train_documents in (halves, halves[::-1]):
        ranker = fit_ranker(train_documents, pool)
        tagger = _fit_tagger(replace(training, picks=train_documents, unlabelled=held_out), hardware)
        candidates = pool.training_extractor.extract_features(held_out, pool.scaler)
        logits = tagger.compute_logits(held_out)
        phrases_per_document = sum(map(len, map(get_gold_types, train_documents))) / len(train_documents)
        for weight in MIXTURE_WEIGHTS:
            scores = mix_scores(ranker, candidates, logits, weight)
            threshold = compute_threshold(candidates.table, scores, phrases_per_document)
            spans_by_weight[weight] += ranker.decode_spans(candidates, scores, threshold)
        spans_by_weight[TAGGER_ONLY_WEIGHT] += tagger.decode(held_out, logits)
    gold = [document.spans for half in halves for document in half]
    return {weight: compute_micro_scores(gold, spans).f1 for weight, spans in spans_by_weight.items()}


def _fit_tagger(training: Training, hardware: Hardware, **decoding: str) -> TrainedTagger:
    return finetune.export(finetune.fit(training, hardware), finetune.Decoding.from_config(decoding))

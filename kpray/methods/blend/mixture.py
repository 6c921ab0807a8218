"""A model that scores each candidate by a weighted mean of the ranker's and a tagger's log-odds."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Self

import numpy as np

from kpray.corpora.document import Document
from kpray.engine.hardware import Hardware
from kpray.methods.base import Prediction
from kpray.methods.common.decoding import log_softmax
from kpray.methods.finetune.inference import TrainedTagger
from kpray.methods.ranker.features import CandidateFeatures
from kpray.methods.ranker.ranker import SCORE_BOUND, Ranker, convert_logits
from kpray.phrases.features import TABLE_BATCH_SIZE, CandidateTable


def compute_tagger_log_odds(table: CandidateTable, logits: Sequence[np.ndarray]) -> np.ndarray:
    """Return the log-odds that each candidate is tagged B I … I and its next word is not tagged I.

    Args:
        table: The candidates. The log probabilities of a candidate's occurrences are averaged.
        logits: The tagger's BIO logits for each of `table.documents`, with shape (word, label).
    """
    # Each row has the log probabilities of B, I and not I. A sentinel row follows the last word of each document.
    rows, sentinel = [], np.log([[1e-9, 1e-9, 1]])
    for log_probabilities in map(log_softmax, logits):
        begin, inside = (np.logaddexp.reduce(log_probabilities[:, column::2], 1) for column in (1, 2))
        rows += [np.c_[begin, inside, np.logaddexp(log_probabilities[:, 0], begin)], sentinel]
    begin, inside, not_inside = np.concatenate(rows).T
    inside_sums, offsets = inside.cumsum(), np.cumsum([0, *(len(document_logits) + 1 for document_logits in logits)])
    occurrence_counts = np.array(list(map(len, table.starts)), int)
    table_rows = np.repeat(np.arange(len(occurrence_counts)), occurrence_counts)
    starts = np.array([start for row_starts in table.starts for start in row_starts], int)
    starts += offsets[table.document_indices[table_rows]]
    ends = starts + np.array(table.lengths, int)[table_rows]
    occurrence_scores = begin[starts] + inside_sums[ends - 1] - inside_sums[starts] + not_inside[ends]
    means = np.bincount(table_rows, occurrence_scores, len(occurrence_counts)) / occurrence_counts
    return means - np.log1p(-np.exp(means).clip(max=0.999))


def mix_scores(ranker: Ranker, candidates: CandidateFeatures, logits: list[np.ndarray], weight: float) -> np.ndarray:
    """Return each candidate's score, given the tagger's `logits` for each document and the tagger's `weight`."""
    tagger_scores = compute_tagger_log_odds(candidates.table, logits)
    return (1 - weight) * ranker.weights.compute_scores(candidates) + weight * tagger_scores


@dataclass(frozen=True)
class Mixture:
    """A ranker and a tagger. `threshold` is the minimum mixed score of a predicted phrase."""

    ranker: Ranker
    tagger: TrainedTagger
    tagger_weight: float
    threshold: float

    def predict_documents(self, documents: Sequence[Document]) -> Prediction:
        """Return the predicted spans of each of `documents`, and the scores of all candidates."""
        logits = []
        for batch in batched(documents, TABLE_BATCH_SIZE):
            candidates = self.ranker.extract_features(batch)
            scores = mix_scores(self.ranker, candidates, self.tagger.compute_logits(batch), self.tagger_weight)
            logits += self.ranker.decode_logits(candidates, scores, -SCORE_BOUND)
        return convert_logits(logits, self.threshold)

    def save(self, directory: Path) -> None:
        """Write both models and mixture.json to `directory`."""
        self.ranker.save(directory)
        self.tagger.save(directory)
        (directory / "mixture.json").write_text(json.dumps({"weight": self.tagger_weight, "threshold": self.threshold}))

    @classmethod
    def load(cls, directory: Path, hardware: Hardware, model_format: int) -> Self:
        """Read the files that `save` wrote to `directory` in format `model_format`."""
        metadata = json.loads((directory / "mixture.json").read_bytes())
        ranker = Ranker.load(directory, hardware, model_format)
        tagger = TrainedTagger.load(directory, hardware, model_format)
        return cls(ranker, tagger, tagger_weight=metadata["weight"], threshold=metadata["threshold"])

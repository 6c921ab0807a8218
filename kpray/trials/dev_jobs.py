"""The jobs of a search, which are scored on dev only and can train for a fraction of their steps.

Their trial, training and result IDs differ from those of the full trial, so none is ever reused as a finished trial.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kpray.corpora.document import Document
from kpray.engine.callbacks import StopAtFraction
from kpray.files import compute_digest
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.trials.config import TrialConfig
from kpray.trials.evaluation import get_method
from kpray.trials.execution import Job

FRACTION_KEY = "training_fraction"  # Records of partial trainings have this key among their settings.
PARTIAL_DEV_SIZE = 100  # A partial training is scored on at most this many documents or episodes.


def supports_fraction(trial: TrialConfig) -> bool:
    """Return whether the training can stop early. A built-in method has a `model_seed` if it has a `Trainer`."""
    if not trial.is_builtin:
        return trial.method.spec.supports_fraction
    return trial.learns_from != "nothing" and "model_seed" in trial.settings and trial.settings.get("steps") != 0


def compute_dev_id(full_id: str, fraction: float) -> str:
    """Return the counterpart of a trial or result ID that is scored on dev only, after `fraction` of its training."""
    return compute_digest({"dev_only": full_id, "fraction": round(fraction, 6)})


def build_dev_job(job: Job, record: TrialRecord, fraction: float) -> tuple[Job, TrialRecord]:
    """Return the dev-only counterparts of a full trial's `job` and pending `record`."""
    spec, training = job.evaluations[record.result.id], job.training
    dev, result = spec.splits["dev"], EvaluationResult(compute_dev_id(record.result.id, fraction))
    record = replace(record, id=compute_dev_id(record.id, fraction), result=result)
    if fraction < 1:
        settings = record.settings | {FRACTION_KEY: round(fraction, 3)}
        record = replace(record, settings=settings, training_id=compute_dev_id(record.training_id, fraction))
        dev = _sample_items(dev)
        training = replace(
            training,
            fraction=fraction,
            callbacks=[StopAtFraction(fraction)],
            dev=_sample_items(training.dev),
            dev_episodes=_sample_items(training.dev_episodes),
        )
        method_spec = get_method(job.method).spec
        if isinstance(job.method, str) and not (method_spec.reads_pool or method_spec.is_episodic):
            # A threshold that is calibrated on these texts reuses their logits, instead of encoding 300 others.
            unlabelled = tuple(Document(document.id, document.text, document.words) for document in dev)
            training = replace(training, unlabelled=unlabelled)
    evaluations = {result.id: replace(spec, splits={"dev": dev})}
    cost = job.estimated_cost * fraction
    return replace(job, training=training, evaluations=evaluations, estimated_cost=cost), record


def _sample_items[T](items: Sequence[T]) -> Sequence[T]:
    """Return the same random subset of `items` for every configuration."""
    if len(items) <= PARTIAL_DEV_SIZE:
        return items
    return tuple(items[index] for index in np.random.default_rng(0).permutation(len(items))[:PARTIAL_DEV_SIZE].tolist())

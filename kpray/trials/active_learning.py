"""The rounds of a sampler that needs a model. This is the only code that reveals labels during sampling.

The selection for a smaller k is a prefix of that for a larger one, so trials that differ only in k share their rounds.
Selections are cached on disk, which is also how those that Ray's workers computed reach the trials.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kpray.corpora.document import Document
from kpray.files import compute_digest, get_cache_directory, write_atomically
from kpray.methods.base import Evaluation, Training, sample_unlabelled_documents
from kpray.plugins.adapters import PluginMethod
from kpray.sampling import SAMPLERS
from kpray.sampling.active import collect_phrase_scores
from kpray.sampling.base import PhraseScores, Pool
from kpray.settings import Settings
from kpray.trials.config import TrialConfig
from kpray.trials.evaluation import MethodReference, get_method
from kpray.trials.identity import compute_trial_id
from kpray.trials.inputs import InputResolver

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware


@dataclass(frozen=True)
class SelectionJob:
    """Everything that a worker needs to select `k` documents of `pool` round by round.

    Attributes:
        training: The trial's training without any labelled document: no picks, no dev split and no source.
    """

    method: MethodReference
    training: Training
    decoding: Any
    pool: Sequence[Document]
    sampler_name: str
    sampler_options: Settings
    k: int

    def select_indices(self, hardware: "Hardware") -> list[int]:
        """Run the rounds, and return the indices into `pool` in selection order."""
        method = get_method(self.method)

        def score_phrases(selected: Sequence[int], candidates: Sequence[int]) -> list[PhraseScores]:
            fitted = method.fit(replace(self.training, picks=[self.pool[index] for index in selected]), hardware)
            documents = [replace(self.pool[index], spans=(), phrases=()) for index in candidates]
            prediction = method.predict(fitted, Evaluation(self.decoding, documents))
            return collect_phrase_scores(documents, prediction.span_scores)

        pool = Pool([document.text for document in self.pool], score_phrases=score_phrases)
        return SAMPLERS[self.sampler_name].select_indices(pool, self.k, self.sampler_options)


def get_active_indices(trial: TrialConfig, inputs: InputResolver) -> list[int]:
    """Return the pool indices of `trial`, whose sampler needs a model. Rounds that are not cached run here."""
    assert trial.few_shot
    for key, job in build_selection_jobs([trial], inputs).items():
        from kpray.engine.hardware import Hardware

        save_selection(key, indices := job.select_indices(Hardware.detect(gpu_fraction=1)))
        return indices
    return _read_selection(_compute_selection_key(trial, inputs))[: trial.few_shot.k]


def build_selection_jobs(trials: Iterable[TrialConfig], inputs: InputResolver) -> dict[str, SelectionJob]:
    """Return, by cache key, a job for the largest k of each selection that `trials` need and the cache lacks."""
    active_trials = [trial for trial in trials if trial.sampler and trial.sampler.needs_model]
    largest = {_compute_selection_key(trial, inputs): trial for trial in sorted(active_trials, key=_get_k)}
    return {
        key: _build_job(trial, inputs) for key, trial in largest.items() if len(_read_selection(key)) < _get_k(trial)
    }


def save_selection(key: str, indices: Sequence[int]) -> None:
    """Cache the result of the job with `key`. A write error is ignored, since a cache miss costs only time."""
    with suppress(OSError):
        write_atomically(_get_cache_path(key), json.dumps(indices))


def _build_job(trial: TrialConfig, inputs: InputResolver) -> SelectionJob:
    assert trial.few_shot and trial.sampler_options
    pool = inputs.load_corpus(trial.data.target, trial.data.subsample).pool
    model, embedder = inputs.get_models(trial.options, trial.settings)
    unlabelled = sample_unlabelled_documents(pool, trial.method.spec.reads_pool)
    is_plugin = isinstance(trial.method, PluginMethod)  # A worker can unpickle its settings only as dicts.
    options, decoding = (dict(group) if is_plugin else group for group in (trial.options, trial.decoding))
    method = trial.method if isinstance(trial.method, PluginMethod) else trial.data.method
    training = Training(options, model, embedder=embedder, unlabelled=unlabelled)
    return SelectionJob(method, training, decoding, pool, trial.few_shot.sampler, trial.sampler_options, _get_k(trial))


def _get_k(trial: TrialConfig) -> int:
    assert trial.few_shot
    return trial.few_shot.k


def _compute_selection_key(trial: TrialConfig, inputs: InputResolver) -> str:
    """Return a hash of all that the trial's ID hashes, except k."""
    assert trial.few_shot
    trial_id = compute_trial_id(replace(trial, few_shot=trial.few_shot.model_copy(update={"k": 1})), inputs)
    return compute_digest([trial_id, trial.options.get_identity()])


def _read_selection(key: str) -> list[int]:
    with suppress(OSError, ValueError):
        return json.loads(_get_cache_path(key).read_bytes())
    return []


def _get_cache_path(key: str) -> Path:
    return get_cache_directory() / "selections" / f"{key}.json"

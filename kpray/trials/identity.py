"""The IDs of trials, trainings and results, which hash everything that can affect them.

Corpora and models are hashed by content, never by name. The keys and literals here are part of the stored format:
changing one makes every stored trial run again.
"""

from dataclasses import replace
from typing import Any

from kpray.corpora.document import Document
from kpray.files import compute_digest
from kpray.methods import METHODS
from kpray.methods.base import Training
from kpray.methods.common.settings import TrainingSettings
from kpray.methods.common.validation import read_encoder_shape
from kpray.sampling.kmeans import CLUSTERING_VERSION
from kpray.settings import UsesEmbedder
from kpray.trials.config import TrialConfig
from kpray.trials.inputs import InputResolver

VERSION = 1  # of scoring, and of how source and unlabelled documents are sampled
EVALUATION_SPLITS = ("dev", "test")
_EMBEDDER_KEYS = ("embedder", "embedder_prefix")  # hashed through ModelFiles.embedder_identity


def compute_trial_id(trial: TrialConfig, inputs: InputResolver) -> str:
    """Return the trial's ID, which needs no embedding, clustering or sampling."""
    description = _describe_method(trial, inputs) | _describe_evaluation(trial, inputs)
    description |= _omit_keys(inputs.get_digests(trial), *EVALUATION_SPLITS)
    clustering_options = trial.clustering_options
    if trial.few_shot and trial.sampler and trial.sampler_options:
        options = _omit_keys(trial.sampler_options.get_identity(), *(_EMBEDDER_KEYS if clustering_options else ()))
        description["k"] = trial.few_shot.k
        description["sampler"] = [trial.few_shot.sampler, trial.sampler.version, options]
        if trial.source:
            description["source"] = [_get_source_digest(trial, inputs), trial.few_shot.data_seed]
    if clustering_options:
        description["embedder"] = [inputs.get_embedder(clustering_options).embedder_identity, CLUSTERING_VERSION]
    return compute_digest(description)


def compute_training_id(trial: TrialConfig, training: Training, inputs: InputResolver, normalize: bool = True) -> str:
    """Return an ID that is equal for trials whose samplers and seeds selected the same documents.

    With `normalize`, it is also equal for equivalent options, such as `learning_rate: auto` and the rate that it
    resolves to. Older records hold the ID without normalization.
    """
    if normalize and trial.is_builtin and isinstance(trial.options, TrainingSettings) and training.model:
        hidden_size = read_encoder_shape(training.model).hidden_size if trial.model_key == "model" else None
        context = trial.build_training_context(inputs.get_counts(trial), hidden_size)
        trial = replace(trial, options=trial.options.normalize_values(context), explicit_keys=frozenset())
    description, digests = _describe_method(trial, inputs), inputs.get_digests(trial)
    if trial.episodes:
        return compute_digest(description | _omit_keys(digests, *EVALUATION_SPLITS))
    description["picks"] = list(map(_describe_document, training.picks))
    description["source"] = list(map(_describe_document, training.source))
    return compute_digest(description | {"pool": digests["pool"], "dev": digests["dev"]})


def compute_result_id(trial: TrialConfig, training_id: str, inputs: InputResolver) -> str:
    """Return an ID that is equal for trials with the same training, decoding and evaluation data."""
    return compute_digest(_describe_evaluation(trial, inputs) | {"training": training_id})


def _describe_method(trial: TrialConfig, inputs: InputResolver) -> dict[str, Any]:
    model_key, name = trial.model_key, trial.trained_as
    embedder_keys = _EMBEDDER_KEYS if isinstance(trial.options, UsesEmbedder) else ()
    options = _omit_keys(trial.describe_options(inputs.get_counts(trial)), model_key, *embedder_keys)
    model, embedder = inputs.get_models(trial.options, trial.settings)
    if embedder:
        options["embedder"] = embedder.embedder_identity
    return {
        "version": VERSION,
        "method": [name, METHODS.get(name, trial.method).spec.version, options],
        "model": model and (model.encoder_identity if model_key == "model" else model.embedder_identity),
    }


def _describe_evaluation(trial: TrialConfig, inputs: InputResolver) -> dict[str, Any]:
    digests = inputs.get_digests(trial)
    description: dict[str, Any] = {"decoding": trial.decoding.get_identity()}
    description |= {split: digests[split] for split in EVALUATION_SPLITS}
    if trial.data.is_cross_corpus:  # test documents that are in the source's pool are not scored
        test_digest = inputs.get_summary(*trial.data.test_corpus).digests["test"]
        description["tested_on"] = [test_digest, _get_source_digest(trial, inputs)]
    if trial.data.method != trial.trained_as:
        description["decoded_as"] = [trial.data.method, trial.method.spec.version]
    if coarse_types := inputs.get_coarse_types(trial):
        description["coarse"] = coarse_types
    return description


def _describe_document(document: Document) -> list[Any]:
    return [document.text, document.words, document.spans, document.phrases]


def _get_source_digest(trial: TrialConfig, inputs: InputResolver) -> str | None:
    return inputs.get_summary(trial.source, trial.data.source_subsample).digests["pool"] if trial.source else None


def _omit_keys(values: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}

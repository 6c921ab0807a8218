"""The documents that a trial trains on and is scored on. Clustered pools are passed in, so nothing here needs Ray."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from kpray.corpora.document import Document
from kpray.corpora.loading import Corpus, SubsampleConfig
from kpray.corpora.splitting import compute_fingerprint
from kpray.errors import InputError
from kpray.methods.base import Training, sample_unlabelled_documents
from kpray.methods.finetune.settings import build_stages
from kpray.sampling.base import Pool
from kpray.sampling.kmeans import ClusteringSpec
from kpray.settings import Settings
from kpray.trials.active_learning import get_active_indices
from kpray.trials.config import TrialConfig
from kpray.trials.inputs import InputResolver, ModelResolver

type ClusteringTexts = dict[ClusteringSpec, Sequence[str]]
type SplitKey = tuple[str, SubsampleConfig, str]  # a corpus's name, its subsample, and "pool", "dev" or "test"


def build_training(options: Settings, used_keys: Collection[str], resolver: ModelResolver, **data: Any) -> Training:
    """Return the input of a method's `fit`, for sweeps, `train` and `export`.

    Args:
        options: The method's training settings.
        used_keys: The settings that affect this training. If `model` is not among them, no encoder is loaded.
        resolver: Finds the models that `options` name.
        **data: The documents and episodes, by the names of `Training`'s fields.
    """
    model, embedder = resolver.get_models(options, used_keys)
    return Training(options, model, embedder=embedder, **data)


def build_clustering_spec(trial: TrialConfig, inputs: InputResolver) -> ClusteringSpec | None:
    """Return the clustering that the trial's sampler needs, or None."""
    if not (options := trial.clustering_options):
        return None
    pool_digest = inputs.get_digests(trial)["pool"]
    return ClusteringSpec(pool_digest, inputs.get_embedder(options), options.clusters, options.kmeans_seed)


def collect_clustering_texts(trials: Iterable[TrialConfig], inputs: InputResolver) -> ClusteringTexts:
    """Return the pool texts of each clustering that `trials` need."""
    return {
        spec: inputs.load_corpus(trial.data.target, trial.data.subsample).pool_texts
        for trial in trials
        if (spec := build_clustering_spec(trial, inputs))
    }


class TrialDataBuilder:
    """Selects the documents of trials. Trials with the same documents share one object, which is computed once.

    Args:
        inputs: The resolver of the trials' corpora and models.
        pools: A clustered pool for each key of `collect_clustering_texts`.
    """

    def __init__(self, inputs: InputResolver, pools: Mapping[ClusteringSpec, Pool]) -> None:
        self._inputs, self._pools = inputs, pools
        self._sample_indices: dict[Hashable, list[int]] = {}
        self._get_unlabelled = cache(lambda key, in_full: sample_unlabelled_documents(self._load_split(key), in_full))
        self._get_split_fingerprints = cache(self._compute_fingerprints)
        self._get_split_without = cache(self._subtract_splits)

    def build_training(self, trial: TrialConfig, **data: Any) -> Training:
        """Return the trial's `Training`. If `data` has `picks` and `source`, they are not sampled."""
        if trial.episodes:
            roles = {"source": "sentences", "episodes": "train", "dev_episodes": "selection"}
            data = {name: self._inputs.load_episodic_data(trial, role) for name, role in roles.items()}
        else:
            data = data or {"picks": self.build_train_documents(trial), "source": self.sample_source_documents(trial)}
            data["dev"] = () if trial.learns_from == "nothing" else self.load_target(trial).dev
            data["unlabelled"] = self._get_unlabelled(*_list_target_splits(trial, "pool"), trial.method.spec.reads_pool)
        return build_training(trial.options, trial.settings, self._inputs, **data)

    def build_evaluation_splits(self, trial: TrialConfig) -> dict[str, Sequence[Any]]:
        """Return the `dev` and `test` documents or episodes."""
        if trial.episodes:
            return {split: self._inputs.load_episodic_data(trial, split) for split in ("dev", "test")}
        return {"dev": self.load_target(trial).dev, "test": self.get_test_documents(trial)}

    def load_target(self, trial: TrialConfig) -> Corpus:
        """Return the trial's target corpus."""
        return self._inputs.load_corpus(trial.data.target, trial.data.subsample)

    def get_pool(self, trial: TrialConfig) -> Pool:
        """Return the input of the trial's sampler, which has no labels."""
        spec = build_clustering_spec(trial, self._inputs)
        return self._pools[spec] if spec else Pool(self.load_target(trial).pool_texts)

    def get_sample_indices(self, trial: TrialConfig) -> list[int]:
        """Return the pool indices that `trial.sampler` selects, in selection order."""
        few_shot, options = trial.few_shot, trial.sampler_options
        assert few_shot and trial.sampler and options
        if trial.sampler.needs_model:
            return get_active_indices(trial, self._inputs)
        key = trial.data.target, trial.data.subsample, few_shot.sampler, options, few_shot.k
        if key not in self._sample_indices:
            self._sample_indices[key] = trial.sampler.select_indices(self.get_pool(trial), few_shot.k, options)
        return list(self._sample_indices[key])

    def build_train_documents(self, trial: TrialConfig) -> Sequence[Document]:
        """Return `Training.picks`: k documents in selection order with generated ones last, the whole pool, or none."""
        pool = self.load_target(trial).pool
        if not trial.few_shot:
            return pool if trial.learns_from == "pool" else ()
        samples = [pool[index] for index in self.get_sample_indices(trial)]
        return (*samples, *self.generate_documents(trial, samples))

    def generate_documents(self, trial: TrialConfig, samples: Sequence[Document]) -> list[Document]:
        """Return the model-labelled documents that extend `samples` to k, if the trial's sampler generates any."""
        if not (trial.generator and trial.few_shot):
            return []
        count = trial.few_shot.k - len(samples)
        fingerprints = self._collect_fingerprints(_list_target_splits(trial, "pool", "dev", "test"))
        return trial.generator.generate_documents(samples, count, trial.sampler_options, fingerprints)

    def sample_source_documents(self, trial: TrialConfig) -> Sequence[Document]:
        """Return a random sample of the source corpus.

        Documents that are also in the target are excluded: each would leak a test label, or add a label beyond k.
        """
        if not (trial.few_shot and trial.source):
            return ()
        source_pool = trial.source, trial.data.source_subsample, "pool"
        documents = self._get_split_without(source_pool, *_list_target_splits(trial, "pool", "dev", "test"))
        if (count := trial.source_document_count) > len(documents):
            raise InputError(
                f"k = {trial.few_shot.k} needs {count} source documents, "
                f"but '{trial.source}' has {len(documents)} that are not also in '{trial.data.target}'"
            )
        order = np.random.default_rng([trial.few_shot.data_seed, 1]).permutation(len(documents))
        return tuple(documents[index] for index in order[:count].tolist())

    def build_stages(self, trial: TrialConfig) -> list[list[Document]]:
        """Return the documents of each stage of gradual training. Other trials have one stage."""
        target_shares = getattr(trial.options, "target_shares", None) or ()
        source_documents = self.sample_source_documents(trial) if target_shares else ()
        return build_stages(self.build_train_documents(trial), source_documents, target_shares)

    def get_test_documents(self, trial: TrialConfig) -> Sequence[Document]:
        """Return the test split. That of another corpus excludes all that any seed or k could have trained on."""
        data = trial.data
        if not data.is_cross_corpus:
            return self.load_target(trial).test
        train_splits = _list_target_splits(trial, "pool", "dev")
        train_splits += [(trial.source, data.source_subsample, "pool")] if trial.source else []
        if not (documents := self._get_split_without((*data.test_corpus, "test"), *train_splits)):
            names = " or ".join(f"'{name}'" for name in (data.target, trial.source) if name)
            raise InputError(f"every test document of '{data.test}' is also a pool or dev document of {names}")
        return documents

    def _load_split(self, key: SplitKey) -> Sequence[Document]:
        name, subsample, split = key
        return getattr(self._inputs.load_corpus(name, subsample), split)

    def _compute_fingerprints(self, key: SplitKey) -> set[bytes]:
        return {compute_fingerprint(document.text) for document in self._load_split(key)}

    def _collect_fingerprints(self, keys: Iterable[SplitKey]) -> set[bytes]:
        return set[bytes]().union(*map(self._get_split_fingerprints, keys))

    def _subtract_splits(self, key: SplitKey, *excluded_keys: SplitKey) -> Sequence[Document]:
        excluded, documents = self._collect_fingerprints(excluded_keys), self._load_split(key)
        return tuple(document for document in documents if compute_fingerprint(document.text) not in excluded)


def _list_target_splits(trial: TrialConfig, *splits: str) -> list[SplitKey]:
    return [(trial.data.target, trial.data.subsample, split) for split in splits]

"""The data behind one target's figures, collected with the same code that gives the trials their documents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kpray.analysis.selection import AnalysisTarget, select_gradual_trials, select_sampling_trials
from kpray.analysis.vocabulary import ClusterWordCounts, count_words
from kpray.corpora.document import Document
from kpray.sampling.base import Pool
from kpray.sampling.kmeans import ClusteringSpec
from kpray.trials.data import TrialDataBuilder, build_clustering_spec
from kpray.trials.inputs import InputResolver


@dataclass(frozen=True, eq=False)
class NamedClustering:
    """A clustering of the pool: a name that lists its settings, and each document's embedding and KMeans label."""

    name: str
    embeddings: np.ndarray
    labels: np.ndarray

    @cached_property
    def cluster_numbers(self) -> np.ndarray:
        """The cluster of each document. Clusters are numbered from 1 in descending order of size."""
        return np.argsort(np.argsort(-np.bincount(self.labels), kind="stable"))[self.labels] + 1

    @cached_property
    def cluster_sizes(self) -> np.ndarray:
        """The number of documents in each cluster, in descending order."""
        return np.bincount(self.cluster_numbers)[1:]


@dataclass(frozen=True)
class Sample:
    """The pool `indices` that one sampler selects with one set of seeds, and the clustering that it uses, if any."""

    sampler: str
    seeds: str
    indices: Sequence[int]
    clustering_name: str | None

    def to_dict(self) -> dict[str, object]:
        """Return the columns that identify the sample in CSV files."""
        return {"sampler": self.sampler, "k": len(self.indices), "seeds": self.seeds}


@dataclass(frozen=True)
class TrainingStage:
    """The texts that one stage of gradual training reads. Stages are numbered from 1."""

    sampler: str
    seeds: str
    number: int
    target_document_count: int
    texts: tuple[str, ...]


@dataclass(frozen=True)
class AnalysisData:
    """The input of every analysis of one target.

    Attributes:
        target: The name of the corpus.
        documents: The pool.
        clusterings: The distinct clusterings. A figure that shows a single clustering shows the first.
        silhouettes: The mean silhouette by cluster count, with the embedder and seed of the first clustering.
        samples: The sample of each sampler and set of seeds.
        stages: The stages of gradual training. Without gradual training, each sample is a single stage.
    """

    target: str
    documents: Sequence[Document]
    clusterings: Sequence[NamedClustering]
    silhouettes: dict[int, float]
    samples: Sequence[Sample]
    stages: Sequence[TrainingStage]

    @cached_property
    def document_ids(self) -> list[str | None]:
        """The IDs to write. One with several words is None, since it may be corpus text, which must not be copied."""
        return [None if len(document.id.split()) > 1 else document.id for document in self.documents]

    @cached_property
    def word_counts(self) -> ClusterWordCounts:
        """The word counts of each cluster of the first clustering."""
        return count_words([document.text for document in self.documents], self.clusterings[0].cluster_numbers)

    def pair_samples_with_clusterings(self) -> Iterator[tuple[NamedClustering, Sample]]:
        """Yield each sample with the clustering that its sampler uses, or with every clustering if it uses none."""
        for clustering in self.clusterings:
            samples = [sample for sample in self.samples if sample.clustering_name in (None, clustering.name)]
            yield from ((clustering, sample) for sample in samples)


def collect_analysis_data(
    target: AnalysisTarget, inputs: InputResolver, pools: Mapping[ClusteringSpec, Pool], notes: list[str]
) -> AnalysisData:
    """Run the samplers of the target's trials.

    Args:
        target: The pool and trials to analyze.
        inputs: The resolver that `select_targets` used.
        pools: The clustered pool for each of the target's `clustering_specs` and `silhouette_specs`.
        notes: Receives a sentence if no trial trains gradually.
    """
    builder = TrialDataBuilder(inputs, pools)
    clusterings = {spec: _name_clustering(spec, pools[spec], target) for spec in target.clustering_specs}
    sampling_trials, gradual_trials = select_sampling_trials(target.trials), select_gradual_trials(target.trials)
    samples = []
    for sampler, seeds, trial in sampling_trials:
        clustering_name = clusterings[spec].name if (spec := build_clustering_spec(trial, inputs)) else None
        samples.append(Sample(sampler, seeds, builder.get_sample_indices(trial), clustering_name))
    if samples and not gradual_trials:
        notes.append(f"No trial on {target.name} is gradual, so `diversity` shows the picks as the only stage.")
    pool_texts, stages = set(target.texts), []
    for sampler, seeds, trial in gradual_trials or sampling_trials:
        for number, documents in enumerate(builder.build_stages(trial), 1):
            texts = tuple(document.text for document in documents)
            stages.append(TrainingStage(sampler, seeds, number, sum(text in pool_texts for text in texts), texts))
    results = (pools[spec].clustering for spec in [*target.silhouette_specs, target.clustering_specs[0]])
    silhouettes = {result.count: result.silhouette for result in results if result}
    # `clusters: auto` can resolve to a count that another trial sets explicitly.
    distinct_clusterings = list({clustering.name: clustering for clustering in clusterings.values()}.values())
    return AnalysisData(target.name, target.documents, distinct_clusterings, silhouettes, samples, stages)


def _name_clustering(spec: ClusteringSpec, pool: Pool, target: AnalysisTarget) -> NamedClustering:
    """The name includes the embedder and its prefix only if they differ among the target's clusterings."""
    assert pool.clustering and pool.embeddings is not None
    name = f"clusters = {pool.clustering.count}, kmeans_seed = {spec.seed}"
    embedders = [other.embedder for other in target.clustering_specs]
    if len({embedder.name for embedder in embedders}) > 1:
        name += f", embedder = {spec.embedder.name}"
    if len({embedder.prefix for embedder in embedders if embedder.name == spec.embedder.name}) > 1:
        name += f", embedder_prefix = {spec.embedder.prefix!r}"
    return NamedClustering(name, pool.embeddings, pool.clustering.labels)

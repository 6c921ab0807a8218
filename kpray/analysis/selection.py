"""Selecting what to analyze: one pool for each target, and one trial for each sampler and set of seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from kpray.corpora.document import Document
from kpray.errors import InputError
from kpray.reporting.axes import SEED_AXES, format_settings
from kpray.sampling.base import Clustered
from kpray.sampling.kmeans import ClusteringSpec, list_candidate_cluster_counts
from kpray.sweep.grid import GridPoint
from kpray.sweep.spec import SweepSpec
from kpray.trials.config import TrialConfig
from kpray.trials.data import build_clustering_spec
from kpray.trials.inputs import InputResolver


@dataclass(frozen=True)
class AnalysisTarget:
    """One pool of a target corpus, and the trials that use it.

    Attributes:
        name: The name of the corpus.
        documents: The pool.
        trials: The trials, in grid order.
        clustering_specs: Their distinct clusterings, starting with those of the first KMeans seed. It is never empty.
    """

    name: str
    documents: tuple[Document, ...]
    trials: list[TrialConfig]
    clustering_specs: list[ClusteringSpec]

    @cached_property
    def texts(self) -> list[str]:
        return [document.text for document in self.documents]

    @property
    def silhouette_specs(self) -> list[ClusteringSpec]:
        """The first clustering with each cluster count that `clusters: auto` tries."""
        counts = list_candidate_cluster_counts("auto", len(self.documents))
        return [replace(self.clustering_specs[0], clusters=count) for count in counts]


# The sampler's name with the settings that distinguish it from the others, the formatted seeds, and the trial.
type NamedTrial = tuple[str, str, TrialConfig]


def select_targets(sweep: SweepSpec, inputs: InputResolver, notes: list[str]) -> list[AnalysisTarget]:
    """Return the part of `sweep` that can be analyzed, by target corpus.

    Args:
        sweep: The sweep.
        inputs: Resolves the corpora and embedders.
        notes: Receives a sentence for each thing that is excluded or assumed.

    Raises:
        InputError: If all trials are excluded, or one of them is invalid.
    """
    points_by_target: dict[str, list[GridPoint]] = {}
    for point in sweep.expand_grid():
        if not (reason := _get_exclusion_reason(point.trial)):
            _resolve_sampling_inputs(point, sweep, inputs)
            points_by_target.setdefault(point.trial.data.target, []).append(point)
        elif reason not in notes:
            notes.append(reason)
    if not points_by_target:
        raise InputError(f"{sweep.file.path}: nothing to analyze. {' '.join(notes)}")
    return [_build_target(name, points, sweep, inputs, notes) for name, points in points_by_target.items()]


def select_sampling_trials(trials: Sequence[TrialConfig]) -> list[NamedTrial]:
    """Return one few-shot trial for each sampler and set of seeds."""
    return _deduplicate_trials([trial for trial in trials if trial.few_shot], _get_sampler_settings)


def select_gradual_trials(trials: Sequence[TrialConfig]) -> list[NamedTrial]:
    """Return one trial with gradual training for each sampler, source, schedule and set of seeds."""
    gradual_trials = [trial for trial in trials if trial.source and "target_shares" in trial.settings]
    return _deduplicate_trials(gradual_trials, _get_schedule_settings)


def _get_exclusion_reason(trial: TrialConfig) -> str | None:
    if trial.episodes:
        return "Trials on episodes are left out: they have no pool to pick from."
    if trial.few_shot and trial.generator:
        return f"The sampler {trial.few_shot.sampler} is left out: it generates documents, and `analyze` calls no LLM."
    return None


def _resolve_sampling_inputs(point: GridPoint, sweep: SweepSpec, inputs: InputResolver) -> None:
    """Resolve and validate the trial's inputs, without downloading its model or a separate test corpus."""
    with sweep.add_error_location(point.block_index):
        inputs.resolve_data(replace(point.trial, data=point.trial.data.model_copy(update={"test": None})))


def _build_target(
    name: str, points: list[GridPoint], sweep: SweepSpec, inputs: InputResolver, notes: list[str]
) -> AnalysisTarget:
    """Keep the `points` on the largest pool that a few-shot trial uses, or on the largest pool if none does."""
    summaries = [inputs.get_summary(name, point.trial.data.subsample) for point in points]
    few_shot_summaries = [summary for point, summary in zip(points, summaries, strict=True) if point.trial.few_shot]
    digest = max(few_shot_summaries or summaries, key=lambda summary: summary.counts["pool"]).digests["pool"]
    selected = [point for point, summary in zip(points, summaries, strict=True) if summary.digests["pool"] == digest]
    trials = [point.trial for point in selected]
    documents = inputs.load_corpus(name, trials[0].data.subsample).pool
    if len(selected) < len(points):
        notes.append(f"{name} has several pools. Only trials on the first of {len(documents):,} documents are shown.")
    if not (clustered_trials := [trial for trial in trials if trial.clustering_options]):
        cluster_count = sweep.corpora[name].clusters
        options = Clustered(clusters=cluster_count if cluster_count == "auto" else min(cluster_count, len(documents)))
        clustered_trials = [replace(trials[0], sampler_options=options)]
        _resolve_sampling_inputs(replace(selected[0], trial=clustered_trials[0]), sweep, inputs)
        notes.append(f"No sampler clusters {name}, so its clusters are those of the default settings.")
    specs = list(dict.fromkeys(filter(None, (build_clustering_spec(trial, inputs) for trial in clustered_trials))))
    seeds = [spec.seed for spec in specs]
    return AnalysisTarget(name, documents, trials, sorted(specs, key=lambda spec: seeds.index(spec.seed)))


def _get_sampler_settings(trial: TrialConfig) -> dict[str, Any]:
    return {key: value for key, value in trial.sampler_options or () if key in trial.settings}


def _get_schedule_settings(trial: TrialConfig) -> dict[str, Any]:
    return _get_sampler_settings(trial) | {key: trial.settings[key] for key in ("source", "target_shares", "data_seed")}


def _deduplicate_trials(
    trials: Sequence[TrialConfig], get_settings: Callable[[TrialConfig], dict[str, Any]]
) -> list[NamedTrial]:
    """Keep the first trial for each sampler and each distinct result of `get_settings`.

    All are taken at the largest k that the samplers share. If they share none, each is taken at its own largest k.
    """
    all_settings = list(map(get_settings, trials))
    reference = {key: value for settings in all_settings for key, value in settings.items()}
    varying_keys = {key for settings in all_settings for key, value in settings.items() if value != reference[key]}
    name_keys = varying_keys.difference(SEED_AXES) | {"source"}
    tree: dict[str, dict[int, dict[str, TrialConfig]]] = {}  # Keyed by name, k and seeds.
    for trial, settings in zip(trials, all_settings, strict=True):
        options = format_settings({key: value for key, value in settings.items() if key in name_keys})
        name = ", ".join(filter(None, [trial.settings["sampler"], options]))
        seeds = format_settings({key: settings[key] for key in SEED_AXES if key in settings})
        tree.setdefault(name, {}).setdefault(trial.settings["k"], {}).setdefault(seeds, trial)
    shared_k = [k for by_k in tree.values() for k in by_k if all(k in other for other in tree.values())]
    return [(name, *item) for name, by_k in tree.items() for item in by_k[max(shared_k or by_k)].items()]

"""Grouping of planned trials into jobs: the trials that share a training become one job."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from kpray.errors import InputError
from kpray.methods.base import Training
from kpray.plugins.adapters import PluginMethod, PluginSampler
from kpray.sampling.base import Pool
from kpray.sampling.generation import GENERATED_ID_PREFIX
from kpray.sampling.kmeans import ClusteringSpec
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.trials.config import TrialConfig
from kpray.trials.data import ClusteringTexts, TrialDataBuilder, collect_clustering_texts
from kpray.trials.evaluation import EvaluationSpec
from kpray.trials.execution import Job
from kpray.trials.identity import compute_result_id, compute_training_id
from kpray.trials.inputs import InputResolver

type Pools = Mapping[ClusteringSpec, Pool]


@dataclass(frozen=True)
class PlannedTrial:
    """A trial with what planning has computed about it.

    Attributes:
        axes: The trial's values of the settings that the grid names.
        block_index: The grid block that defines it, for error messages.
        id: None until its corpora and models are available locally.
        result: The scores, seconds and provenance of its record; None if the trial is missing.
        notes: Caption notes.
        estimated_cost: In arbitrary units, roughly proportional to time.
        is_placeholder: Whether it stands for a trial of an unfinished search. Its ID then never has a record.
    """

    config: TrialConfig
    axes: dict[str, Any]
    block_index: int
    id: str | None = None
    result: EvaluationResult | None = None
    notes: tuple[str, ...] = ()
    estimated_cost: float = 0
    is_placeholder: bool = False


@dataclass(frozen=True)
class JobPlan:
    """Jobs, and by result ID the records of the trials that each of their results completes."""

    jobs: list[Job]
    pending_records: dict[str, list[TrialRecord]]


def build_jobs(
    trials: Sequence[PlannedTrial],
    inputs: InputResolver,
    builder: TrialDataBuilder,
    add_error_location: Callable[[int], AbstractContextManager[Any]] = nullcontext,
) -> JobPlan:
    """Sample the documents of `trials`, and return one job for each distinct training.

    Args:
        trials: Trials that have an ID.
        inputs: The resolver that planned them.
        builder: Selects their documents.
        add_error_location: Given a block index, returns a context that adds its location to an `InputError`.
    """
    jobs: dict[str, Job] = {}
    pending_records: dict[str, list[TrialRecord]] = {}
    for planned in trials:
        trial = planned.config
        with add_error_location(planned.block_index):
            splits, training = builder.build_evaluation_splits(trial), builder.build_training(trial)
        record = _build_pending_record(planned, training, builder, inputs)
        pending_records.setdefault(record.result.id, []).append(record)
        plugin = trial.method if isinstance(trial.method, PluginMethod) else None
        pool_digest = inputs.get_digests(trial)["pool"] if trial.method.spec.reads_pool else ""
        new_job = Job(plugin or trial.trained_as, training, planned.estimated_cost, pool_digest)
        splits = {split: items for split, items in splits.items() if items}
        evaluation = EvaluationSpec(plugin or trial.data.method, trial.decoding, splits, inputs.get_coarse_types(trial))
        jobs.setdefault(record.training_id, new_job).evaluations[record.result.id] = evaluation
    return JobPlan(list(jobs.values()), pending_records)


def restore_training(
    planned: PlannedTrial, record: TrialRecord, inputs: InputResolver, cluster_pools: Callable[[ClusteringTexts], Pools]
) -> Training:
    """Return the `Training` of a finished trial, whose ID is `record.training_id`.

    Document IDs are not part of a trial's ID, so the recorded ones may have been renamed. Only then does the sampler
    run again, on the pools that `cluster_pools` returns for the texts of `collect_clustering_texts`.

    Raises:
        InputError: Neither the recorded nor the sampled documents give that training ID.
    """
    trial = planned.config

    def matches_record(training: Training) -> bool:
        training_ids = (compute_training_id(trial, training, inputs, normalize) for normalize in (True, False))
        return record.training_id in training_ids

    if matches_record(training := _load_recorded_training(trial, record, inputs)):
        return training
    pools = cluster_pools(texts) if (texts := collect_clustering_texts([trial], inputs)) else {}
    if matches_record(training := TrialDataBuilder(inputs, pools).build_training(trial)):
        return training
    raise InputError(
        f"the documents that trial {planned.id} was trained on cannot be recovered: the corpus lacks its `picks`, or "
        "KPRAY_CACHE lacks the replies that gave its model-labelled documents; export on the machine that ran it, "
        "or delete its record and run the sweep again"
    )


def _load_recorded_training(trial: TrialConfig, record: TrialRecord, inputs: InputResolver) -> Training:
    """Return the training on those of the record's documents that the corpora still have."""
    builder = TrialDataBuilder(inputs, {})
    if not trial.few_shot:
        return builder.build_training(trial)
    source_pool = inputs.load_corpus(trial.source, trial.data.source_subsample).pool if trial.source else ()
    target_by_id = {document.id: document for document in builder.load_target(trial).pool}
    source_by_id = {document.id: document for document in source_pool}
    samples = list(filter(None, map(target_by_id.get, record.sample_ids)))
    source_documents = tuple(filter(None, map(source_by_id.get, record.source_ids)))
    if samples and len(samples) == len(record.sample_ids):
        samples += builder.generate_documents(trial, samples)
    return builder.build_training(trial, picks=tuple(samples), source=source_documents)


def _build_pending_record(
    planned: PlannedTrial, training: Training, builder: TrialDataBuilder, inputs: InputResolver
) -> TrialRecord:
    trial, training_id = planned.config, compute_training_id(planned.config, training, inputs)
    components = {"method": trial.method, "sampler": trial.sampler}
    plugins = {role: plugin for role, plugin in components.items() if isinstance(plugin, PluginMethod | PluginSampler)}
    plugin_digests = {role: plugin.source.digest for role, plugin in plugins.items()}
    result = EvaluationResult(compute_result_id(trial, training_id, inputs))
    record = TrialRecord(str(planned.id), trial.settings, training_id, result, plugin_digests=plugin_digests)
    if trial.episodes:
        return record
    clustering, notes = builder.get_pool(trial).clustering, []
    if trial.generator and clustering:
        notes.append(trial.generator.build_note(clustering.count, trial.sampler_options))
    if (scored_count := len(builder.get_test_documents(trial))) < (test_count := inputs.get_counts(trial)["test"]):
        notes.append(
            f"Of another corpus's {test_count:,} test documents, {scored_count:,} are scored: "
            "the others are also pool or dev documents of the target or the source."
        )
    ids = [document.id for document in training.picks] if trial.few_shot else []
    sample_count = sum(not name.startswith(GENERATED_ID_PREFIX) for name in ids) if trial.generator else len(ids)
    return replace(
        record,
        sample_ids=ids[:sample_count],
        generated_ids=ids[sample_count:],
        source_ids=[document.id for document in training.source],
        cluster_count=clustering.count if clustering else None,
        notes=notes,
    )

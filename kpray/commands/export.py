"""`kpray export`: training a sweep's best trial again, and saving its model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kpray.commands.plan import Plan
from kpray.commands.train import ModelOutput, create_progress_logger
from kpray.distributed.resources import ResourceConfig
from kpray.errors import InputError
from kpray.extractor.serialization import describe_labels, save_model
from kpray.methods import EXPORTABLE_METHODS
from kpray.reporting.results import SweepResults
from kpray.reporting.trial_summary import TrialSummary
from kpray.sampling.kmeans import ClusteringSpec
from kpray.sweep.spec import SweepSource
from kpray.trials.jobs import PlannedTrial, Pools, restore_training

logger = logging.getLogger(__name__)


def export_best_trial(
    sweep: SweepSource, output_uri: str | Path, output: ModelOutput, where: Mapping[str, Any]
) -> dict[str, Any]:
    """Repeat the training of the trial with the best dev F1, on its recorded documents, and save the model.

    Args:
        sweep: A sweep file, the name of a built-in sweep, or the content of a sweep file.
        output_uri: The output directory or S3 prefix that the sweep was run with.
        output: Where and how to save the model.
        where: The values of settings that the trial must have.

    Returns:
        The trial's grid values, and its `dev_f1`. For the transformers format, also the scores of
        `Conversion.build_classifier`, with the dev split as the held-out documents.
    """
    output.validate()  # This fails before any download.
    plan = Plan.from_output(sweep, output_uri, download=True)
    local_models = [model.local_directory for model in plan.inputs.models.values() if model and model.local_directory]
    output.validate(local_models)
    best = _select_trial(plan.trials, where)
    config, record = best.config, plan.store.read_record(str(best.id))
    assert record
    training = restore_training(best, record, plan.inputs, _cluster_pools)
    training = replace(training, callbacks=[create_progress_logger()])

    from kpray.engine.hardware import Hardware

    provenance = record.result.provenance
    hardware = Hardware.detect(gpu_fraction=1, precision=provenance["precision"])
    if hardware.device != provenance["device"]:
        message = "The trial ran on %s and is trained again on %s, where rounding and dropout differ"
        logger.warning(message, provenance["device"], hardware.device)
    method = EXPORTABLE_METHODS[config.data.method]
    fitted = method.fit(training, hardware)
    model, metadata = method.spec.export(fitted, config.decoding), {"method": config.data.method, "trial": best.id}
    fields = {**best.axes, "dev_f1": record.result.scores.get("dev", {}).get("f1")}
    if not output.student:
        details = {"settings": config.settings, "fit": fitted.report} | describe_labels(training.picks)
        save_model(model, output.directory, metadata | details, output.replace)
        return fields

    from kpray.extractor.transformers_export import Conversion

    conversion = Conversion(model, training, output.student, hardware)
    classifier, scores = conversion.build_classifier(conversion.compare_scores(training.dev) if training.dev else {})
    save_model(classifier, output.directory, metadata | scores, output.replace)
    return fields | scores


def _select_trial(trials: Sequence[PlannedTrial], where: Mapping[str, Any]) -> PlannedTrial:
    """Return the best of the trials that match `where` and whose method can be exported."""
    matches = SweepResults(list(map(_summarize_trial, trials))).filter(where).trials
    exportable_ids = {trial.id for trial in trials if trial.config.data.method in EXPORTABLE_METHODS}
    if not (candidates := [trial for trial in matches if trial.id in exportable_ids]):
        raise InputError(f"only {', '.join(EXPORTABLE_METHODS)} can be exported, and no trial has one of these methods")
    best = SweepResults(candidates).get_best_trial()
    return next(trial for trial in trials if trial.config.settings == best.axes)


def _summarize_trial(trial: PlannedTrial) -> TrialSummary:
    """Use every setting as an axis, so that `where` can also name one that the grid leaves at its default."""
    scores = trial.result.scores if trial.result else {}
    return TrialSummary(trial.config.settings, "done" if trial.result else "missing", scores, id=trial.id)


def _cluster_pools(texts: Mapping[ClusteringSpec, Sequence[str]]) -> Pools:
    from kpray.distributed.embedding_cache import load_or_cluster_pools

    return load_or_cluster_pools(texts, ResourceConfig())

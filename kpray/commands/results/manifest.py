"""Building a manifest from planned trials, and joining it with the store's records for the tables."""

from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache
from typing import Any

from kpray.commands.results.freshness import describe_episodes
from kpray.commands.searches.planning import PlannedSearch, summarize_search
from kpray.methods import METHODS
from kpray.reporting.results import SweepResults
from kpray.reporting.trial_summary import TrialSummary
from kpray.storage.manifest import Manifest
from kpray.storage.records import FORMAT_VERSION, restore_tuples
from kpray.storage.store import Store
from kpray.sweep.spec import SweepSpec
from kpray.trials.config import TrialConfig
from kpray.trials.evaluation import list_method_metrics
from kpray.trials.inputs import InputResolver
from kpray.trials.jobs import PlannedTrial


def build_manifest(
    sweep: SweepSpec,
    inputs: InputResolver,
    trials: Sequence[PlannedTrial],
    searches: Sequence[PlannedSearch],
    location: str,
) -> Manifest:
    """Return the manifest of `trials`. `location` identifies the sweep file; see `ownership.encode_location`."""
    corpora = _describe_corpora(inputs, trials)
    corpus_indices = {key: index for index, key in enumerate(corpora)}
    return {
        "format": FORMAT_VERSION,
        "location": location,
        "grid": sweep.compute_grid_digest(),
        "corpora": list(corpora.values()),
        "models": {name: model.revision for name, model in inputs.models.items() if model},
        "trials": [_describe_trial(trial, inputs, corpus_indices) for trial in trials],
    } | ({"searches": [search.to_dict() for search in searches]} if searches else {})


def load_results(manifest: Manifest, store: Store) -> SweepResults:
    """Return the trials and the searches of `manifest`, with what `store` has of them."""
    searches = [summarize_search(entry, store.read_search(entry["id"])) for entry in manifest.get("searches", ())]
    return SweepResults(load_trial_summaries(manifest, store), searches)


def load_trial_summaries(manifest: Manifest, store: Store) -> list[TrialSummary]:
    """Return a summary of each trial of `manifest`, with its record or its failure from `store`."""
    prediction_ids = store.list_prediction_ids()
    return [_load_summary(entry, manifest["corpora"], store, prediction_ids) for entry in manifest["trials"]]


def _describe_corpora(inputs: InputResolver, trials: Sequence[PlannedTrial]) -> dict[Hashable, dict[str, Any]]:
    """Return the counts and digests of each corpus subsample and each set of episodes, by `_get_corpus_key`."""
    corpora: dict[Hashable, dict[str, Any]] = {
        (name, subsample): {"name": name, **subsample.to_dict(), **summary.to_dict()}
        for (name, subsample), summary in inputs.summaries.items()
        if summary
    }
    for trial in (planned.config for planned in trials if planned.id and planned.config.episodes):
        corpora[_get_corpus_key(trial, inputs)] = {
            "name": trial.data.target,
            "episodes": describe_episodes(trial),
            "counts": inputs.get_counts(trial),
            "digests": inputs.get_digests(trial),
        }
    return corpora


def _get_corpus_key(trial: TrialConfig, inputs: InputResolver) -> Hashable:
    """Return a key for the data that `trial` is scored on."""
    return tuple(inputs.get_digests(trial).items()) if trial.episodes else trial.data.test_corpus


def _describe_trial(
    planned: PlannedTrial, inputs: InputResolver, corpus_indices: Mapping[Hashable, int]
) -> dict[str, Any]:
    trial = planned.config
    return {
        "id": planned.id,
        "axes": planned.axes,
        "notes": planned.notes,
        "corpus": corpus_indices.get(_get_corpus_key(trial, inputs)),
        "episodic": trial.episodes is not None,
    } | ({"metric_directions": trial.metric_directions} if trial.metric_directions else {})


def _load_summary(
    entry: dict[str, Any], corpora: Sequence[dict[str, Any]], store: Store, prediction_ids: Set[str]
) -> TrialSummary:
    axes = restore_tuples(entry["axes"])
    corpus = {} if entry.get("corpus") is None else corpora[entry["corpus"]]
    summary = TrialSummary(
        axes,
        notes=tuple(entry["notes"]),
        id=entry["id"],
        episodic=entry.get("episodic", False),
        metric_directions=entry.get("metric_directions", {}),
        unsupported_metrics=_find_unsupported_metrics(axes.get("method")),
        corpus_spans=corpus.get("types", {}),
        test_digest=corpus.get("digests", {}).get("test"),
        dev_count=_count_dev_examples(axes, corpus, corpora),
    )
    if record := store.read_record(entry["id"]):
        return replace(
            summary,
            status="done",
            notes=(*summary.notes, *record.notes),
            settings=record.settings,
            training_id=record.training_id,
            result_id=record.result.id,
            scores=record.result.scores,
            types=record.result.type_scores,
            seconds=record.result.seconds,
            fit_report=record.result.fit_report,
            provenance=record.result.provenance,
            predictions_id=record.result.id if record.result.id in prediction_ids else None,
        )
    if (failure_path := store.get_failure_path(entry["id"])).exists():
        return replace(summary, status="failed", traceback=failure_path.read_text("utf-8", errors="replace"))
    return summary


def _count_dev_examples(axes: Mapping[str, Any], corpus: dict[str, Any], corpora: Sequence[dict[str, Any]]) -> int:
    """Return the size of the trial's dev split, or 0 if it is unknown. With `test`, `corpus` is not the target."""
    name = axes.get("target")
    targets = [corpus] if corpus.get("name") == name else [entry for entry in corpora if entry["name"] == name]
    counts = {target.get("counts", {}).get("dev", 0) for target in targets} - {0}
    return counts.pop() if len(counts) == 1 else 0


@cache
def _find_unsupported_metrics(method_name: str | None) -> frozenset[str]:
    """Return the metrics that only other built-in methods have."""
    if method_name not in METHODS:
        return frozenset()
    all_metrics = frozenset(metric for method in METHODS.values() for metric in list_method_metrics(method))
    return all_metrics.difference(list_method_metrics(METHODS[method_name]))

"""The current trials of a sweep, for the commands that only look at a store or delete from it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kpray.commands.plan import Plan
from kpray.commands.results.directory import SweepDirectory
from kpray.commands.results.manifest import load_results
from kpray.errors import InputError
from kpray.reporting.search_summary import SearchSummary
from kpray.reporting.trial_summary import TrialSummary
from kpray.storage.manifest import Manifest, read_manifest
from kpray.storage.store import Store
from kpray.sweep.registry import load_registry
from kpray.sweep.spec import SweepSpec
from kpray.trials.jobs import PlannedTrial

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepState:
    """A sweep's trials in grid order, its searches by ID, and the estimated seconds that its missing trials need."""

    trials: Sequence[TrialSummary]
    searches: Mapping[str, SearchSummary]
    seconds_left: int | None = None

    @classmethod
    def load(cls, sweep: SweepSpec, store: Store, is_running: bool = False) -> "SweepState":
        """Plan `sweep`. If its corpora or models are not available locally, use the trials of its last run.

        If it `is_running`, that run has just planned it, so its manifest is used unless the sweep has changed since.
        """
        if is_running and not sweep.variant.where:
            directory = SweepDirectory(sweep, store)
            if not directory.input_comparison.changed and (state := _load_manifest(sweep, directory.manifest, store)):
                return state
        try:
            plan = Plan(sweep, store, download=False)
        except InputError as error:
            if not (state := _load_last_run(sweep, store, str(error))):
                raise
            return state
        missing_names = ", ".join(plan.inputs.missing_names)
        if missing_names and (state := _load_last_run(sweep, store, f"Not on this machine: {missing_names}")):
            return state
        searches = {search.id or str(index): search.summarize(store) for index, search in enumerate(plan.searches)}
        return cls(
            [_summarize_trial(trial, store) for trial in plan.trials], searches, plan.summarize()["seconds_left"]
        )


def read_manifests(store: Store) -> Iterator[tuple[str, Manifest]]:
    """Yield the `SweepSpec.output_name` and the manifest of every sweep that has run with `store`."""
    for path in store.list_manifest_paths():
        if manifest := read_manifest(path):
            yield path.parent.relative_to(store.output_directory).as_posix(), manifest


def get_sweep_name(output_name: str) -> str:
    """Return the name of the sweep that `output_name`, which can be a variant's, belongs to."""
    return output_name.partition("/")[0]


def _summarize_trial(trial: PlannedTrial, store: Store) -> TrialSummary:
    summary = TrialSummary(
        trial.axes,
        "done" if trial.result else "missing",
        trial.result.scores if trial.result else {},
        trial.result.seconds if trial.result else None,
        id=trial.id,
        result_id=trial.result.id if trial.result else None,
        episodic=bool(trial.config.episodes),
    )
    if trial.id and not trial.result and (failure_path := store.get_failure_path(trial.id)).exists():
        return replace(summary, status="failed", traceback=failure_path.read_text("utf-8", errors="replace"))
    return summary


def _load_last_run(sweep: SweepSpec, store: Store, reason: str) -> SweepState | None:
    """Return the state from the manifest of `sweep`, or else from that of `sweep` without `--where`."""
    for candidate in (sweep, replace(sweep, variant=replace(sweep.variant, where={}))):
        if state := _load_manifest(sweep, SweepDirectory(candidate, store).manifest, store):
            logger.warning(f"{reason}\nThe trials of the last run are used instead.")
            return state
    return None


def _load_manifest(sweep: SweepSpec, manifest: Manifest | None, store: Store) -> SweepState | None:
    """Return what matches `--where` in `manifest`, or None if that is not of the current grid of `sweep`."""
    if not manifest or manifest["grid"] != sweep.compute_grid_digest():
        return None
    results = load_results(manifest, store)
    trials, search_ids = results.trials, [entry["id"] for entry in manifest.get("searches", ())]
    searches = dict(zip(search_ids, results.searches, strict=True))
    if sweep.variant.where:
        registry = load_registry(sweep.file, sweep.plugins)
        indices = sweep.variant.select_indices([{**trial.settings, **trial.axes} for trial in trials], registry)
        trials = [trials[index] for index in indices]
        searches = {
            search_id: search
            for search_id, search in searches.items()
            if sum(search.axes.items() <= trial.axes.items() for trial in trials) >= search.seed_count
        }
    return SweepState(trials, searches)

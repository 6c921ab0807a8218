"""`kpray remove`: delete the stored results of some of a sweep's trials."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kpray.commands.sweep_state import SweepState, get_sweep_name, read_manifests
from kpray.errors import InputError
from kpray.process import disable_gc
from kpray.reporting.axes import SEED_AXES
from kpray.reporting.trial_summary import TrialSummary
from kpray.storage.run_progress import list_live_runs
from kpray.storage.store import Store, open_store
from kpray.sweep.spec import SweepSource, SweepSpec
from kpray.trials.dev_jobs import FRACTION_KEY


@dataclass(frozen=True)
class Removal:
    """The stored results that match a request.

    Attributes:
        trials: The finished and failed trials that match.
        sharing_sweeps: By trial ID, the other sweeps that have the trial.
        deleted_ids: The IDs of the trials to delete. Shared ones are excluded unless they were requested.
        search_count: The number of searches to delete, whose trials are among `trials`.
        duplicated_count: How many deleted trials have the result of a trial that stays, which a run would copy.
        is_confirmed: Whether the files have been deleted.
    """

    trials: Sequence[TrialSummary]
    sharing_sweeps: dict[str, list[str]]
    deleted_ids: set[str]
    search_count: int
    duplicated_count: int
    is_confirmed: bool = False

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to delete."""
        return not (self.deleted_ids or self.search_count)


@disable_gc()
def remove_trials(
    sweep: SweepSource, output_uri: str | Path, include_shared: bool, confirm: Callable[[Removal], bool]
) -> Removal:
    """Delete the records, failures and predictions of the trials of `sweep`, and its searches. No table is changed.

    Args:
        sweep: The sweep, whose `variant` selects the trials.
        output_uri: The output directory, or s3://BUCKET/PREFIX.
        include_shared: Whether to delete trials that other sweeps, or unselected points of its grid, also have.
        confirm: Receives what would be deleted, and returns whether to delete it.

    Raises:
        InputError: A run that uses these trials is in progress.
    """
    spec = SweepSpec.read(sweep)
    with open_store(output_uri, read_only=True) as store:
        state, stored_ids = SweepState.load(spec, store), store.list_trial_ids()
        candidates = {trial.id: trial for trial in [*state.trials, *_list_search_trials(state, store)]}
        trials = [trial for trial_id, trial in candidates.items() if trial_id in stored_ids]
        sharing_sweeps = _find_sharing_sweeps(spec, state, store)
        kept_ids = () if include_shared else sharing_sweeps
        deleted_ids = {str(trial.id) for trial in trials if trial.id not in kept_ids}
        search_ids = [key for key, search in state.searches.items() if search.configurations and key not in kept_ids]
        sharing_sweeps = {key: sharing_sweeps[key] for key in sharing_sweeps.keys() & candidates.keys() & stored_ids}
        sweep_names = {spec.name, *(name for key in deleted_ids for name in sharing_sweeps.get(key, ()))}
        _validate_idle(store, sweep_names)
        result_ids = {trial.id: trial.result_id for trial in trials if trial.id in deleted_ids and trial.result_id}
        kept_records = filter(None, map(store.read_record, stored_ids - deleted_ids if result_ids else ()))
        kept_result_ids = {record.result.id for record in kept_records}
        duplicated_count = sum(result_id in kept_result_ids for result_id in result_ids.values())
        removal = Removal(trials, sharing_sweeps, deleted_ids, len(search_ids), duplicated_count)
        if not confirm(removal):
            return removal
        _validate_idle(store, sweep_names)
        store.delete_files(map(store.get_search_path, search_ids))
        store.delete_files([*map(store.get_failure_path, deleted_ids), *map(store.get_record_path, deleted_ids)])
        store.delete_files(map(store.get_predictions_path, set(result_ids.values()) - kept_result_ids))
    return replace(removal, is_confirmed=True)


def _list_search_trials(state: SweepState, store: Store) -> Iterator[TrialSummary]:
    """Yield the trials that the searches stored for themselves. One with test scores is a grid's, or a winner's.

    The axes of a finished trial include its seeds and the fraction of its training, which only its record has.
    """
    seed_axes = [axis for axis in SEED_AXES if any(axis in trial.axes for trial in state.trials)]
    for search_id, search in state.searches.items():
        for configuration in store.read_search(search_id).configurations:
            for trial_id in configuration.trial_ids:
                summary = TrialSummary({**search.axes, **configuration.settings}, "failed", id=trial_id)
                if not (record := store.read_record(trial_id)):
                    yield summary
                elif "test" not in record.result.scores:
                    seeds = {axis: record.settings[axis] for axis in seed_axes if axis in record.settings}
                    axes = {**summary.axes, **seeds, FRACTION_KEY: record.settings.get(FRACTION_KEY, 1)}
                    yield replace(summary, axes=axes, status="done", result_id=record.result.id)


def _count_references(trial_ids: Iterable[str | None], search_ids: Iterable[str], store: Store) -> Counter[str | None]:
    """Count the occurrences of each trial ID and search ID, including the trials of the searches."""
    counts = Counter(trial_ids)
    for search_id in search_ids:
        configurations = store.read_search(search_id).configurations
        counts.update([search_id, *(key for configuration in configurations for key in configuration.trial_ids)])
    return counts


def _find_sharing_sweeps(sweep: SweepSpec, state: SweepState, store: Store) -> dict[str, list[str]]:
    """Return, for each shared trial and search of `state`, the sweeps whose last run had it.

    `sweep` itself is listed if its full grid also has the ID outside the variant.
    """
    selected_counts = _count_references((trial.id for trial in state.trials), state.searches, store)
    sharing_sweeps: dict[str, dict[str, None]] = {}
    for output_name, manifest in read_manifests(store):
        name = get_sweep_name(output_name)
        if name == sweep.name and not (sweep.variant and output_name == name):
            continue
        trial_ids, search_ids = ([entry["id"] for entry in manifest.get(key, ())] for key in ("trials", "searches"))
        counts = _count_references(trial_ids, search_ids, store)
        if name == sweep.name and not sweep.variant.overrides:
            counts -= selected_counts
        for shared_id in filter(None, counts.keys() & selected_counts.keys()):
            sharing_sweeps.setdefault(shared_id, {})[name] = None
    return {shared_id: list(names) for shared_id, names in sharing_sweeps.items()}


def _validate_idle(store: Store, sweep_names: set[str]) -> None:
    for run in list_live_runs(store):
        if get_sweep_name(run["sweep"]) in sweep_names:
            raise InputError(f"'{run['sweep']}' is running on {run['host']}; wait for it or stop it, and then remove")

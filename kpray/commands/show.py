"""`kpray show`: everything that a store holds about one trial."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from kpray.commands.sweep_state import read_manifests
from kpray.errors import InputError
from kpray.process import disable_gc
from kpray.reporting.loss_curves import list_loss_curves
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.storage.run_progress import list_live_runs
from kpray.storage.store import open_store

MAX_LISTED_IDS = 5


@disable_gc()
def describe_trial(id_prefix: str, output_uri: str | Path) -> dict[str, Any]:
    """Return the output of `kpray show --json`. For a trial without a record, `settings` has only its grid values.

    Raises:
        InputError: `id_prefix` is the start of no trial's ID, or of several.
    """
    prefix = id_prefix.strip().lower()
    with open_store(output_uri, read_only=True) as store:
        entries = [
            (name, entry)
            for name, manifest in read_manifests(store)
            for entry in manifest["trials"]
            if entry["id"] and entry["id"].startswith(prefix)
        ]
        running = {trial["id"]: trial for run in list_live_runs(store) for trial in run["running"]}
        trial_ids = {*store.list_trial_ids(), *running, *(entry["id"] for _, entry in entries)}
        trial_id = _select_id(prefix, trial_ids, store.uri)
        stored_record, failure_path = store.read_record(trial_id), store.get_failure_path(trial_id)
        has_failed = not stored_record and failure_path.exists()
        traceback = failure_path.read_text("utf-8", errors="replace") if has_failed else None
    record = stored_record or TrialRecord(trial_id, entries[0][1]["axes"] if entries else {}, "", EvaluationResult(""))
    stored_status = "done" if stored_record else "failed" if has_failed else "missing"
    return {
        "id": trial_id,
        "status": "running" if trial_id in running else stored_status,
        "sweeps": list(dict.fromkeys(name for name, _ in entries)),
        "settings": record.settings,
        "scores": record.result.scores,
        "samples": record.sample_ids,
        "model_labelled_samples": record.generated_ids,
        "source_samples": record.source_ids,
        "loss_curves": list(map(asdict, list_loss_curves(record.result.fit_report))),
        "seconds": record.result.seconds if stored_record else None,
        "provenance": record.result.provenance,
        "notes": list(dict.fromkeys([*(note for _, entry in entries for note in entry["notes"]), *record.notes])),
        "progress": running.get(trial_id),
        "traceback": traceback,
    }


def _select_id(prefix: str, trial_ids: set[str], store_uri: str) -> str:
    matches = sorted(trial_id for trial_id in trial_ids if trial_id.startswith(prefix))
    if not (prefix and matches):
        hint = "IDs are in trials.csv and in `kpray plan SWEEP --trials`" if trial_ids else "check --out"
        raise InputError(f"{store_uri}: no trial's ID starts with '{prefix}'; {hint}")
    if len(matches) > 1:
        examples = ", ".join(matches[:MAX_LISTED_IDS]) + ", …" * (len(matches) > MAX_LISTED_IDS)
        raise InputError(f"'{prefix}' starts {len(matches):,} IDs; give more characters of one of {examples}")
    return matches[0]

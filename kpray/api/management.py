"""The API functions that manage a sweep's results and inputs."""

import warnings

import pandas as pd

from kpray.api.common import build_trial_frame, read_sweep
from kpray.arguments import Flag, KeyValues, PathArgument, SweepArgument, Text, validate_arguments
from kpray.commands.download import download_inputs
from kpray.commands.remove import remove_trials
from kpray.commands.show import describe_trial
from kpray.commands.status import get_sweep_status
from kpray.process import preserve_process_state
from kpray.reporting.axes import build_csv_row


@validate_arguments
@preserve_process_state()
def status(
    sweep: SweepArgument, out: PathArgument = "results", *, overrides: KeyValues = None, where: KeyValues = None
) -> pd.DataFrame:
    """Report the state of a sweep, which another process may be running.

    Args:
        sweep: A sweep file, the name of a built-in sweep, or a dict.
        out: The output directory, or `s3://BUCKET/PREFIX`.
        overrides: Settings that replace those of the grid, as for `run`.
        where: Include only the trials with these settings.

    Returns:
        One row per trial, with its axes, `status`, `id` and `dev_f1`, and the `step` and `loss` of a running one.
        `attrs` holds the output of `kpray status --json`.
    """
    sweep_status = get_sweep_status(read_sweep(sweep, overrides, where), out)
    running = {trial["id"]: trial for trial in sweep_status.summary["running_trials"]}
    frame = build_trial_frame(
        sweep_status.trials,
        ["status", "id", "dev_f1", "step", "loss"],
        lambda trial: [
            "running" if trial.id in sweep_status.running_ids else trial.status,
            trial.id,
            trial.get_score("dev", "f1"),
            *(running.get(trial.id, {}).get(key) for key in ("step", "loss")),
        ],
    )
    frame.attrs = sweep_status.summary
    return frame


@validate_arguments
@preserve_process_state()
def show(trial_id: Text, out: PathArgument = "results") -> pd.DataFrame:
    """Describe one trial.

    Args:
        trial_id: The trial's ID, or a prefix that no other ID has.
        out: The output directory, or `s3://BUCKET/PREFIX`.

    Returns:
        One row with the trial's settings, its scores as in `trials.csv`, `status`, `id`, `samples`, `loss_curves` and
        `traceback`. `attrs` holds the output of `kpray show --json`.
    """
    trial = describe_trial(trial_id, out)
    scores = trial["scores"].get("test", {}) | {
        f"dev_{metric}": score for metric, score in trial["scores"].get("dev", {}).items()
    }
    details = {key: trial[key] for key in ("seconds", "status", "id", "samples", "loss_curves", "traceback")}
    frame = pd.DataFrame([build_csv_row(trial["settings"], scores | details)])
    frame.attrs = trial
    return frame


@validate_arguments
@preserve_process_state()
def remove(
    sweep: SweepArgument,
    out: PathArgument = "results",
    *,
    overrides: KeyValues = None,
    where: KeyValues = None,
    include_shared: Flag = False,
    confirm: Flag = False,
) -> pd.DataFrame:
    """Delete the stored results of a sweep's trials. Without `confirm=True`, only list them.

    Args:
        sweep: A sweep file, the name of a built-in sweep, or a dict.
        out: The output directory, or `s3://BUCKET/PREFIX`.
        overrides: Settings that replace those of the grid, as for `run`.
        where: Delete only the trials with these settings.
        include_shared: Whether to delete the trials that other sweeps also have.
        confirm: Whether to delete.

    Returns:
        One row per matching stored trial, with its axes, `status`, `id`, `shared_with` and `deleted`.
    """
    removal = remove_trials(read_sweep(sweep, overrides, where), out, include_shared, lambda _: confirm)
    if not (removal.is_empty or confirm):
        warnings.warn("Nothing was deleted; pass confirm=True to delete these trials.", stacklevel=4)
    if removal.sharing_sweeps and not include_shared:
        warnings.warn("Trials that other sweeps share are kept; include_shared=True deletes them too.", stacklevel=4)
    return build_trial_frame(
        removal.trials,
        ["status", "id", "shared_with", "deleted"],
        lambda trial: [
            trial.status,
            trial.id,
            removal.sharing_sweeps.get(str(trial.id), []),
            confirm and trial.id in removal.deleted_ids,
        ],
    )


@validate_arguments
@preserve_process_state()
def download(
    sweep: SweepArgument | None = None, *, overrides: KeyValues = None, where: KeyValues = None
) -> pd.DataFrame:
    """Download a sweep's corpora and models, and the default models, for later use without a network.

    Args:
        sweep: A sweep file, the name of a built-in sweep, or a dict. Without one, only the default models.
        overrides: Settings that replace those of the grid, as for `run`.
        where: Download only for the trials with these settings.

    Returns:
        One row per catalog corpus and model, with its `kind`, `name` and `revision`.
    """
    return pd.DataFrame(download_inputs(None if sweep is None else read_sweep(sweep, overrides, where)))

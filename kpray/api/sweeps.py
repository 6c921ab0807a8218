"""The API functions for sweeps."""

import warnings
from collections.abc import Sequence

import pandas as pd

from kpray.api.common import read_sweep
from kpray.arguments import Flag, Integer, KeyValues, Number, PathArgument, SweepArgument, Text, validate_arguments
from kpray.commands.lookup import list_components
from kpray.commands.plan import Plan
from kpray.commands.run import run_sweep
from kpray.commands.table import rebuild_tables
from kpray.distributed.resources import ResourceConfig
from kpray.errors import InputError, suggest_choice
from kpray.process import preserve_process_state


@validate_arguments
@preserve_process_state()
def plan(
    sweep: SweepArgument, out: PathArgument = "results", *, overrides: KeyValues = None, where: KeyValues = None
) -> pd.DataFrame:
    """Validate a sweep and list its trials, without starting Ray or downloading anything.

    Args:
        sweep: A sweep file, the name of a built-in sweep, or a dict.
        out: The output directory, or `s3://BUCKET/PREFIX`.
        overrides: Settings that replace those of the grid, as for `run`.
        where: List only the trials with these settings.

    Returns:
        One row per trial, with its axes, `status` and `id`. `attrs` holds the counts and the remaining seconds.
    """
    sweep_plan = Plan.from_output(read_sweep(sweep, overrides, where), out, download=False)
    frame = pd.DataFrame([trial.axes for trial in sweep_plan.trials])
    frame["status"] = ["done" if trial.result else "missing" for trial in sweep_plan.trials]
    frame["id"] = [trial.id for trial in sweep_plan.trials]
    frame.attrs = sweep_plan.summarize()
    return frame


@validate_arguments
@preserve_process_state()
def run(
    sweep: SweepArgument,
    out: PathArgument = "results",
    *,
    overrides: KeyValues = None,
    where: KeyValues = None,
    trackers: Text | Sequence[Text] = (),
    address: Text | None = None,
    limit: Integer | None = None,
    cpus_per_trial: Integer | None = None,
    gpus_per_trial: Number | None = None,
    precision: Text | None = None,
    trial_timeout: Number | None = None,
    quiet: Flag = False,
) -> pd.DataFrame:
    """Run the trials that are missing from the store, and write the tables and the report.

    Args:
        sweep: A sweep file, the name of a built-in sweep, or a dict.
        out: The output directory, or `s3://BUCKET/PREFIX`.
        overrides: Settings that replace those of the grid, like `--set`. The full sweep's tables are kept.
        where: Run only the trials with these settings. A list matches any of its values.
        trackers: Where to log each trial: `tensorboard`, `mlflow` or `wandb`.
        address: The address of a running Ray cluster: `auto`, or `HOST:PORT`. The default is the Ray that the
            calling program has initialized, then `RAY_ADDRESS`, and then a new local one, which `local` also starts.
        limit: The maximum number of missing trials to run.
        cpus_per_trial: The default is 1, or more if cores would be idle.
        gpus_per_trial: A fraction in [0, 1]. The default depends on the model's memory.
        precision: `fp32`, `bf16` or `fp16`. The default is the fastest on the hardware.
        trial_timeout: The seconds after which a trial fails.
        quiet: Whether to hide the progress bar.

    Returns:
        The rows of `trials.csv`. `attrs` counts the `trained`, `reused` and `failed` trials. Failures also warn.
    """
    resources = ResourceConfig(address, cpus_per_trial, gpus_per_trial, precision, trial_timeout)
    result = run_sweep(read_sweep(sweep, overrides, where), out, resources, limit, quiet, trackers=trackers)
    if result.interrupted:
        raise KeyboardInterrupt
    if result.failures:
        warnings.warn("\n".join(result.describe_failures()), stacklevel=4)  # the caller of both decorators
    frame = pd.DataFrame(result.results.to_rows())
    frame.attrs = {"trained": result.trained, "reused": result.reused, "failed": result.failed_count}
    return frame


@validate_arguments
@preserve_process_state()
def table(
    sweep: SweepArgument,
    out: PathArgument = "results",
    name: Text | None = None,
    *,
    overrides: KeyValues = None,
    where: KeyValues = None,
    trackers: Text | Sequence[Text] = (),
) -> pd.DataFrame:
    """Rebuild all tables and the report from the stored results.

    Args:
        sweep: A sweep file, the name of a built-in sweep, or a dict.
        out: The output directory, or `s3://BUCKET/PREFIX`.
        name: The table to return. The default is the first.
        overrides: With `where`, selects the tables of a run that had these arguments.
        where: See `overrides`.
        trackers: Where to log each stored trial, as for `run`.

    Returns:
        One row per cell of the table.
    """
    tables = {table.name: table for table in rebuild_tables(read_sweep(sweep, overrides, where), out, trackers)}
    if name is not None and name not in tables:
        raise InputError(f"unknown table '{name}'; {suggest_choice(name, tables)}")
    return pd.DataFrame(tables[name or next(iter(tables))].to_rows())


@validate_arguments
@preserve_process_state()
def analyze(
    sweep: SweepArgument,
    out: PathArgument = "results",
    *,
    address: Text | None = None,
    gpus_per_trial: Number | None = None,
    precision: Text | None = None,
    quiet: Flag = False,
) -> dict[str, pd.DataFrame]:
    """Plot each target's clusters and each sampler's samples.

    Args:
        sweep: A sweep file, the name of a built-in sweep, or a dict.
        out: The output directory, or `s3://BUCKET/PREFIX`.
        address: The address of a running Ray cluster, as for `run`.
        gpus_per_trial: The fraction of a GPU for each embedding worker. The default is 1 if there is a GPU.
        precision: The precision of the embedder, as for `run`.
        quiet: Whether to hide the progress bar.

    Returns:
        The data of each figure, by its name. `attrs["notes"]` lists what was omitted.
    """
    from kpray.commands.analyze import analyze_sweep  # the other functions need no matplotlib or scikit-learn

    return analyze_sweep(sweep, out, ResourceConfig(address, None, gpus_per_trial, precision), quiet).to_dataframes()


@validate_arguments
@preserve_process_state()
def list() -> pd.DataFrame:
    """Return the `kind`, `name` and `description` of each built-in sampler, method, corpus and sweep."""
    return pd.DataFrame(list_components())

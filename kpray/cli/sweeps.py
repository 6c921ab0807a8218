"""The commands that take a sweep: `plan`, `run`, `table` and `analyze`."""

import json
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from typer import Option

from kpray.cli.common import (
    Address,
    AsJson,
    InferenceGpus,
    OutputUri,
    Overrides,
    Precision,
    SweepName,
    Where,
    format_count,
    read_sweep,
)
from kpray.process import disable_gc

if TYPE_CHECKING:
    from kpray.reporting.table import Table

app = typer.Typer()

TrackerNames = Annotated[
    list[str] | None,
    Option(
        "--tracker",
        metavar="NAME",
        help="Log each trial's settings, loss curve and scores to tensorboard, mlflow or wandb. Repeatable.",
    ),
]


@app.command()
@disable_gc()
def plan(
    sweep: SweepName,
    output_uri: OutputUri = "results",
    overrides: Overrides = None,
    where: Where = None,
    as_json: AsJson = False,
    list_trials: Annotated[bool, Option("--trials", help="List each trial.")] = False,
) -> None:
    """Validate a sweep, count its trials and estimate the remaining time. Starts no Ray and downloads nothing."""
    from kpray.commands.plan import Plan
    from kpray.reporting.axes import format_settings

    sweep_plan = Plan.from_output(read_sweep(sweep, overrides, where), output_uri, download=False)
    summary = sweep_plan.summarize()
    if as_json:
        print(json.dumps(summary))
        return
    for trial in sweep_plan.trials if list_trials else ():
        short_id = trial.id[:8] if trial.id and not trial.is_placeholder else "-"
        print("done   " if trial.result else "missing", short_id.ljust(8), format_settings(trial.axes))
    for description in sweep_plan.inputs.describe_corpora():
        print(description)
    if summary["to_download"]:
        print(f"Not on this machine, so not checked yet: {', '.join(summary['to_download'])}")
    estimate = f", about {timedelta(seconds=summary['seconds_left'])} left" if summary["seconds_left"] else ""
    if "searches" in summary:
        searches = format_count(summary["searches"], "search")
        print(f"{searches}: {format_count(summary['configurations_left'], 'configuration')} left")
    print(f"{format_count(summary['trials'], 'trial')}: {summary['done']} done, {summary['missing']} missing{estimate}")


@app.command()
def run(
    sweep: SweepName,
    output_uri: OutputUri = "results",
    overrides: Overrides = None,
    where: Where = None,
    trackers: TrackerNames = None,
    address: Address = None,
    limit: Annotated[int | None, Option(help="The maximum number of missing trials to run.")] = None,
    cpus_per_trial: Annotated[int | None, Option(help="The default is 1, or more if cores would be idle.")] = None,
    gpus_per_trial: Annotated[
        float | None, Option(help="A fraction in [0, 1]. The default depends on the model's memory.")
    ] = None,
    precision: Precision = None,
    trial_timeout: Annotated[float | None, Option(metavar="SECONDS", help="Fail a trial that runs longer.")] = None,
) -> None:
    """Run the trials that are missing from the store, and write the tables and the report."""
    from kpray.commands.run import run_sweep
    from kpray.distributed.resources import ResourceConfig

    resources = ResourceConfig(address, cpus_per_trial, gpus_per_trial, precision, trial_timeout)
    spec = read_sweep(sweep, overrides, where)
    result = run_sweep(spec, output_uri, resources, limit, trackers=trackers or ())
    _print_tables(result.tables, output_uri, spec.output_name)
    for description in result.describe_failures():
        print(description)
    if result.interrupted:
        print("Interrupted. Run the same command to resume.")
    print(f"{result.trained} trained, {result.reused} reused, {result.failed_count} failed")
    raise typer.Exit(130 if result.interrupted else 1 if result.failed_count else 0)


@app.command()
@disable_gc()
def table(
    sweep: SweepName,
    output_uri: OutputUri = "results",
    overrides: Overrides = None,
    where: Where = None,
    trackers: TrackerNames = None,
) -> None:
    """Rebuild the tables and the report from the stored results. Needs no corpus and no model."""
    from kpray.commands.table import rebuild_tables

    spec = read_sweep(sweep, overrides, where)
    _print_tables(rebuild_tables(spec, output_uri, trackers or ()), output_uri, spec.output_name)


@app.command()
def analyze(
    sweep: SweepName,
    output_uri: OutputUri = "results",
    address: Address = None,
    gpus_per_trial: InferenceGpus = None,
    precision: Precision = None,
) -> None:
    """Plot each target's clusters and each sampler's samples. Trains nothing and needs no results."""
    from kpray.commands.analyze import analyze_sweep
    from kpray.distributed.resources import ResourceConfig

    result = analyze_sweep(sweep, output_uri, ResourceConfig(address, None, gpus_per_trial, precision))
    for note in result.notes:
        print(note)
    print(f"Figures (PDF, PNG) and their data (CSV) are in {result.display_path}: {', '.join(result.rows)}")


def _print_tables(tables: Sequence["Table"], output_uri: str, output_name: str) -> None:
    from kpray.reporting.render.terminal import render_terminal

    console = Console()
    for table in tables:
        console.print()
        console.print(render_terminal(table))
    figures = ", figures (PDF, PNG)" if any(table.spec.figure for table in tables) else ""
    directory = f"{output_uri.rstrip('/')}/{output_name}"
    print(f"\nTables (CSV, LaTeX, Markdown){figures} and report.html are in {directory}")

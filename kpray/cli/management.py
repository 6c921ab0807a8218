"""The commands that manage a sweep's results and inputs: `status`, `show`, `remove` and `download`."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from kpray.cli.common import AsJson, OutputUri, Overrides, SweepName, Where, format_count, read_sweep

if TYPE_CHECKING:
    from kpray.commands.remove import Removal

MAX_LISTED_TRIALS, MAX_LISTED_SAMPLES, SPARKLINE_WIDTH = 10, 100, 40
_SPARKLINE_LEVELS = "▁▂▃▄▅▆▇█"

app = typer.Typer()


@app.command()
def status(
    sweep: SweepName,
    output_uri: OutputUri = "results",
    overrides: Overrides = None,
    where: Where = None,
    as_json: AsJson = False,
) -> None:
    """Print the done, running, failed and missing trials, the best dev score so far, and the remaining time."""
    from kpray.callbacks.display import format_duration, format_running_trial
    from kpray.commands.status import get_sweep_status

    summary = get_sweep_status(read_sweep(sweep, overrides, where), output_uri).summary
    if as_json:
        print(json.dumps(summary))
        return
    counts = ", ".join(f"{summary[key]} {key}" for key in ("done", "running", "failed", "missing"))
    estimate = f", about {format_duration(summary['seconds_left'])} left" if summary["seconds_left"] else ""
    print(f"{format_count(summary['trials'], 'trial')}: {counts}{estimate}")
    for run in summary["runs"]:
        print(f"{run['sweep']} is running on {run['host']}: {run['stage'] or 'Starting'}")
    if not summary["runs"] and summary["failed"] + summary["missing"]:
        print("No run of this sweep is in progress. `kpray run` trains the missing and failed trials.")
    _print_section("Running", map(format_running_trial, summary["running_trials"]))
    failures = [f"{trial['id'][:8]}  {trial['name']}: {trial['cause']}" for trial in summary["failed_trials"]]
    _print_section("Failed (`kpray show ID` prints the traceback)", _truncate(failures, MAX_LISTED_TRIALS))
    _print_section("Searches", map(_format_search, summary["searches"]))
    _print_section("Best so far, by dev score", map(_format_best, summary["best"]))
    if summary["done"] and not summary["best"]:
        print("No trial has a dev score, so none is ranked. `kpray table` shows the test scores.")


@app.command()
def show(
    trial_id: Annotated[str, Argument(metavar="ID", help="A trial's ID, or a unique prefix.", show_default=False)],
    output_uri: OutputUri = "results",
    as_json: AsJson = False,
) -> None:
    """Print a trial's settings, scores, samples and loss curve, or its traceback."""
    from kpray.callbacks.display import format_running_trial
    from kpray.commands.show import describe_trial

    trial = describe_trial(trial_id, output_uri)
    if as_json:
        print(json.dumps(trial))
        return
    duration = f" in {trial['seconds']:.1f} s" if trial["status"] == "done" else ""
    print(f"Trial {trial['id']}: {trial['status']}{duration}")
    _print_section("Progress", [format_running_trial(trial["progress"])] if trial["progress"] else [])
    _print_section("Sweeps", trial["sweeps"])
    _print_section("Settings", _format_fields(trial["settings"]))
    _print_section("Scores", _format_scores(trial["scores"]))
    for key in ("samples", "model_labelled_samples", "source_samples"):
        title = f"{key.replace('_', ' ').capitalize()} ({len(trial[key]):,} documents, by ID)"
        _print_section(title, [", ".join(_truncate(trial[key], MAX_LISTED_SAMPLES))] if trial[key] else [])
    _print_section("Loss", map(_format_loss_curve, trial["loss_curves"]))
    _print_section("Hardware and versions", _format_fields(trial["provenance"]))
    _print_section("Notes", trial["notes"])
    _print_section("Traceback", (trial["traceback"] or "").splitlines())


@app.command()
def remove(
    sweep: SweepName,
    output_uri: OutputUri = "results",
    overrides: Overrides = None,
    where: Where = None,
    include_shared: Annotated[
        bool, Option("--include-shared", help="Also delete the trials that other sweeps have.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
) -> None:
    """Delete the stored results of a sweep's trials, or of those that match --where, after a confirmation."""
    from kpray.commands.remove import remove_trials

    def confirm_removal(removal: "Removal") -> bool:
        _print_removal(removal, include_shared)
        question = f"Delete {_format_removal(removal)} from {output_uri}?"
        return not removal.is_empty and (yes or typer.confirm(question, abort=True))

    removal = remove_trials(read_sweep(sweep, overrides, where), output_uri, include_shared, confirm_removal)
    hint = "The tables change with the next `kpray table` or `kpray run`."
    print(f"Deleted {_format_removal(removal)}. {hint}" if removal.is_confirmed else "Nothing was deleted.")


@app.command()
def download(
    sweep: Annotated[
        str | None, Argument(help="A sweep file or a built-in sweep. Without one, only the default models.")
    ] = None,
    overrides: Overrides = None,
    where: Where = None,
) -> None:
    """Download a sweep's corpora and models, and the default models, for later use without a network."""
    from kpray.commands.download import download_inputs

    for row in download_inputs(read_sweep(sweep, overrides, where) if sweep else None):
        print(f"{row['kind']:7}", row["name"], *([row["revision"][:12]] if "revision" in row else []))
    print("All are on this machine. Other machines need the same HF_HOME, KPRAY_CACHE and KPRAY_DATA.")


def _format_removal(removal: "Removal") -> str:
    searches = f" and {format_count(removal.search_count, 'search')}" if removal.search_count else ""
    return format_count(len(removal.deleted_ids), "trial") + searches


def _print_removal(removal: "Removal", include_shared: bool) -> None:
    from kpray.callbacks.progress import find_common_axes, format_trial_name

    if not removal.trials:
        print("No matching trial has a stored result.")
    deleted = [trial for trial in removal.trials if trial.id in removal.deleted_ids]
    common_axes = find_common_axes(trial.axes for trial in deleted) if len(deleted) > 1 else {}
    lines = [f"{str(item.id)[:8]}  {item.status:6}  {format_trial_name(item.axes, common_axes)}" for item in deleted]
    title = f"To delete, all with {format_trial_name(common_axes, {})}" if common_axes else "To delete"
    _print_section(title, _truncate(lines, MAX_LISTED_TRIALS))
    outcome = "will lose them too" if include_shared else "keeps them; --include-shared deletes them too"
    for name, count in Counter(name for names in removal.sharing_sweeps.values() for name in names).items():
        print(f"The sweep '{name}' shares {format_count(count, 'matching trial')}, and {outcome}.")
    if removal.duplicated_count:
        duplicates = format_count(removal.duplicated_count, "trial")
        print(f"For {duplicates}, a trial that stays has the same result, which a run will copy without training.")


def _print_section(title: str, lines: Iterable[str]) -> None:
    if lines := list(lines):
        print(f"{title}:", *lines, sep="\n  ")


def _truncate(items: Sequence[str], max_count: int) -> list[str]:
    return [*items[:max_count], *([f"and {len(items) - max_count:,} more"] if len(items) > max_count else [])]


def _format_fields(fields: Mapping[str, Any]) -> list[str]:
    from kpray.reporting.axes import format_value

    width = max(map(len, fields), default=0)
    return [f"{name:{width}}  {format_value(value)}" for name, value in fields.items()]


def _format_scores(scores: Mapping[str, Mapping[str, float]]) -> list[str]:
    """Return a header, and a line for each metric with a column for each split."""
    rows = {"": "".join(f"{split:>9}" for split in scores)} if scores else {}
    for metric in dict.fromkeys(metric for values in scores.values() for metric in values):
        rows[metric] = "".join(f"{values[metric]:9.2f}" if metric in values else " " * 9 for values in scores.values())
    return _format_fields(rows)


def _format_loss_curve(curve: Mapping[str, Any]) -> str:
    """Return a sparkline of the means of equal segments, with the first and the last loss."""
    import numpy as np

    losses = curve["losses"]
    means = np.array([segment.mean() for segment in np.array_split(losses, min(len(losses), SPARKLINE_WIDTH))])
    levels = (means - means.min()) / (np.ptp(means) or 1) * (len(_SPARKLINE_LEVELS) - 1)
    sparkline = "".join(_SPARKLINE_LEVELS[round(level)] for level in levels)
    summary = f"{losses[0]:.4g} to {losses[-1]:.4g} in {format_count(curve['steps'][-1], 'step')}"
    return "  ".join(filter(None, [sparkline, summary, curve["name"]]))


def _format_best(best: Mapping[str, Any]) -> str:
    seeds = f"{best['finished_seeds']} of {format_count(best['seeds'], 'seed')}"
    return f"{best['metric']} {best['dev_score']:.1f} ({seeds})  {best['name']}"


def _format_search(search: Mapping[str, Any]) -> str:
    from kpray.reporting.axes import format_settings

    counts = ", ".join(f"{search[key]} {key}" for key in ("done", "pruned", "failed"))
    description = f"{search['name']}: {counts} of {format_count(search['configurations'], 'configuration')}"
    if search["best_settings"] is None:
        return description
    best = f"best dev {search['metric']} {search['dev_score']:.1f} with {format_settings(search['best_settings'])}"
    return f"{description}; {best}"

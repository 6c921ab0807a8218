"""`kpray status`: a sweep's finished, running, failed and missing trials, and its best configuration so far."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kpray.callbacks.progress import find_common_axes, format_trial_name
from kpray.commands.sweep_state import SweepState, get_sweep_name
from kpray.process import disable_gc
from kpray.reporting.axes import SEED_AXES, group_by_configuration, group_trials
from kpray.reporting.search_summary import SEARCH_AXIS, SearchSummary
from kpray.reporting.selection import find_incomparable_setting, select_best
from kpray.reporting.trial_summary import TrialSummary
from kpray.storage.run_progress import list_live_runs
from kpray.storage.store import open_store
from kpray.sweep.spec import SweepSource, SweepSpec


@dataclass(frozen=True)
class SweepStatus:
    """The `trials` of a sweep, the IDs of the running ones, and the `summary` that `kpray status --json` prints."""

    trials: Sequence[TrialSummary]
    running_ids: set[str | None]
    summary: dict[str, Any]


@disable_gc()
def get_sweep_status(sweep: SweepSource, output_uri: str | Path) -> SweepStatus:
    """Return the status of `sweep`, which other processes may be running. This needs no Ray and no download."""
    spec = SweepSpec.read(sweep)
    with open_store(output_uri, read_only=True) as store:
        live_runs = list_live_runs(store)
        state = SweepState.load(spec, store, is_running=any(run["sweep"] == spec.output_name for run in live_runs))
    trials, own_runs = state.trials, [run for run in live_runs if get_sweep_name(run["sweep"]) == spec.name]
    trials_by_id, common_axes = {trial.id: trial for trial in trials}, find_common_axes(item.axes for item in trials)
    running = {
        trial["id"]: trial
        for run in live_runs
        for trial in run["running"]
        if trial["id"] in trials_by_id or (state.searches and run in own_runs)
    }
    for trial_id in running.keys() & trials_by_id.keys():
        running[trial_id]["name"] = format_trial_name(trials_by_id[trial_id].axes, common_axes)
    is_searching = bool(running.keys() - trials_by_id.keys())
    running_ids = {
        trial.id
        for trial in trials
        if trial.id in running or (is_searching and SEARCH_AXIS in trial.axes and trial.status == "missing")
    }
    idle_trials = [trial for trial in trials if trial.id not in running_ids]
    counts = Counter(trial.status for trial in idle_trials)
    is_sole_run = [run["sweep"] for run in own_runs] == [spec.output_name]
    summary = {
        "trials": len(trials),
        "done": counts["done"],
        "running": len(trials) - len(idle_trials),
        "failed": counts["failed"],
        "missing": counts["missing"],
        "seconds_left": own_runs[0]["seconds_left"] if is_sole_run else None if own_runs else state.seconds_left,
        "runs": [{"sweep": run["sweep"], "host": run["host"], "stage": run["stage"]} for run in own_runs],
        "running_trials": list(running.values()),
        "failed_trials": [
            {"id": trial.id, "name": format_trial_name(trial.axes, common_axes), "cause": _find_cause(trial.traceback)}
            for trial in idle_trials
            if trial.status == "failed"
        ],
        "best": [best for group in _split_by_dev_set(trials) if (best := _describe_best(group, common_axes))],
        "searches": [_describe_search(search, common_axes) for search in state.searches.values()],
    }
    return SweepStatus(trials, running_ids, summary)


def _find_cause(traceback: str) -> str:
    """Return the first line of a traceback's last exception, or the first line of any other message."""
    causes = re.findall(r"^  .*\n(\S.*)", traceback, re.MULTILINE) if traceback.startswith("Traceback") else []
    return causes[-1] if causes else traceback.strip().partition("\n")[0]


def _split_by_dev_set(trials: Sequence[TrialSummary]) -> Iterator[Sequence[TrialSummary]]:
    """Yield groups of `trials` whose dev scores are comparable."""
    if not (axis := find_incomparable_setting(trials)):
        yield trials
    elif len(groups := group_trials(trials, [axis])) > 1:
        for group in groups.values():
            yield from _split_by_dev_set(group)


def _describe_best(trials: Sequence[TrialSummary], common_axes: dict[str, Any]) -> dict[str, Any] | None:
    """Describe the configuration with the best mean dev score, or return None if no trial has a dev score."""
    metric = "f1_unseen" if all(trial.episodic for trial in trials) else "f1"
    candidates = {
        index: group
        for index, group in enumerate(group_by_configuration(trials, SEED_AXES))
        if any(metric in trial.scores.get("dev", {}) for trial in group)
    }
    if not candidates:
        return None
    best = candidates[select_best(candidates, metric)]
    scores = [trial.get_score("dev", metric) for trial in best if metric in trial.scores.get("dev", {})]
    axes = {axis: value for axis, value in best[0].axes.items() if axis not in SEED_AXES}
    description = {"name": format_trial_name(axes, common_axes), "axes": axes, "metric": metric}
    return description | {"dev_score": statistics.fmean(scores), "finished_seeds": len(scores), "seeds": len(best)}


def _describe_search(search: SearchSummary, common_axes: dict[str, Any]) -> dict[str, Any]:
    counts = Counter(configuration.status for configuration in search.configurations)
    finished = [item for item in search.configurations if item.status == "done" and item.dev_score is not None]
    best = (max if search.higher_is_better else min)(finished, key=lambda item: item.dev_score or 0, default=None)
    return {
        "name": format_trial_name(search.axes, common_axes),
        "axes": dict(search.axes),
        "configurations": search.configuration_count,
        **{status: counts[status] for status in ("done", "pruned", "failed")},
        "metric": search.metric,
        "dev_score": best.dev_score if best else None,
        "best_settings": dict(best.settings) if best else None,
    }

"""The content of a tracker's run. It has settings and numbers only, so it cannot include the text of a document."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from kpray.files import compute_digest
from kpray.reporting.axes import format_value
from kpray.reporting.loss_curves import list_loss_curves
from kpray.reporting.search_summary import ConfigurationSummary, SearchSummary
from kpray.reporting.trial_summary import TrialSummary

type Curves = dict[str, list[tuple[int, float]]]  # (step, value) pairs by name.


@dataclass(frozen=True)
class TrackedRun:
    """A finished trial, or a configuration of a search.

    Attributes:
        id: A digest of the run's identity and scores. A tracker logs each ID once.
        name: The display name.
        kind: "trial" or "configuration".
        settings: The hyperparameters.
        curves: The values that depend on the training step.
        scores: The final values.
    """

    id: str
    name: str
    kind: str
    settings: dict[str, str | bool | int | float]
    curves: Curves
    scores: dict[str, float]


def build_trial_run(trial: TrialSummary, name_axes: Collection[str]) -> TrackedRun:
    """Return the run of a finished `trial`, named by its values of `name_axes`."""
    scores = {
        _format_key(split, metric): score
        for split, split_scores in trial.scores.items()
        for metric, score in split_scores.items()
    }
    return TrackedRun(
        id=compute_digest([trial.id, scores]),
        name=_format_name({axis: value for axis, value in trial.axes.items() if axis in name_axes}) or "trial",
        kind="trial",
        settings=_convert_settings({**trial.axes, **trial.settings, "trial_id": trial.id}),
        curves=_build_loss_curves(trial.fit_report),
        scores=scores | {"seconds": trial.seconds or 0},
    )


def compute_configuration_id(search: SearchSummary, configuration: ConfigurationSummary) -> str:
    """Return the run ID of an ended `configuration`. It omits `selected`, which changes if the search is extended."""
    return compute_digest([search.metric, configuration.trial_ids, configuration.status, configuration.dev_score])


def build_configuration_run(
    search: SearchSummary, number: int, fit_reports: Iterable[Mapping[str, Any]], name_axes: Collection[str]
) -> TrackedRun:
    """Return the run of a search's configuration, with the loss curve of the longest training in `fit_reports`.

    Args:
        search: The search.
        number: The configuration's position in the search, counted from 1.
        fit_reports: The training reports of its stored trials.
        name_axes: The axes of the search that its name includes.
    """
    configuration = search.configurations[number - 1]
    scores = {"seconds": configuration.seconds, "trained_seeds": configuration.trained_seeds}
    if configuration.dev_score is not None:
        scores[_format_key("dev", search.metric)] = configuration.dev_score
    axes = {axis: value for axis, value in search.axes.items() if axis in name_axes}
    metadata = {"configuration": number, "status": configuration.status}
    return TrackedRun(
        id=compute_configuration_id(search, configuration),
        name=_format_name({**axes, "configuration": number}),
        kind="configuration",
        settings=_convert_settings({**search.axes, **configuration.settings, **metadata}),
        curves=max(map(_build_loss_curves, fit_reports), key=_count_steps, default={}),
        scores=scores,
    )


def _count_steps(curves: Curves) -> int:
    return sum(points[-1][0] for points in curves.values())


def _build_loss_curves(fit_report: Mapping[str, Any]) -> Curves:
    return {
        _format_key("train", "loss", curve.name): list(zip(curve.steps, curve.losses, strict=True))
        for curve in list_loss_curves(fit_report)
    }


def _convert_settings(settings: Mapping[str, Any]) -> dict[str, str | bool | int | float]:
    return {
        key: value if isinstance(value, str | int | float) else format_value(value) for key, value in settings.items()
    }


def _format_name(settings: Mapping[str, Any]) -> str:
    return ",".join(f"{key}={format_value(value)}" for key, value in settings.items())


def _format_key(*parts: str) -> str:
    """Join `parts` into a metric name that all trackers accept: ("test", "f1@5") gives `test/f1_at_5`."""
    return "/".join(re.sub(r"[^\w-]", "_", part.replace("@", "_at_")) for part in parts if part)

"""Reading the loss curves of a training report, whose shape depends on the method."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LossCurve:
    """The training loss of one stage.

    Attributes:
        name: The stage's name, or an empty string if the training has one stage.
        steps: The step of each loss, counted from 1. In a downsampled curve, it is the last step of its segment.
        losses: The finite losses.
    """

    name: str
    steps: list[int]
    losses: list[float]


def list_loss_curves(fit_report: Mapping[str, Any]) -> list[LossCurve]:
    """Return the curves under `losses` in `fit_report` and in its named sub-reports.

    `losses` is a list of numbers, or a list of such lists, one per stage. A plug-in's report can hold anything, so
    other values are ignored, and so are sub-reports whose key is not an identifier.
    """
    curves = []
    for name, losses, step_count in _find_stages(fit_report):
        segment_size, longer_segment_count = divmod(step_count, len(losses))  # As in `numpy.array_split`.
        points = {
            position * segment_size + min(position, longer_segment_count): float(loss)
            for position, loss in enumerate(losses, 1)
            if _is_finite(loss)
        }
        curves.append(LossCurve(name, list(points), list(points.values())))
    return curves


def has_loss_curve(fit_report: Mapping[str, Any]) -> bool:
    """Return whether `list_loss_curves` would return any curve, without converting the losses."""
    return any(_find_stages(fit_report))


def _find_stages(fit_report: object) -> Iterator[tuple[str, list[Any], int]]:
    """Yield the name, the stored losses and the step count of each stage that has a finite loss."""
    if not isinstance(fit_report, Mapping):  # The store accepts any JSON value as a report.
        return
    sub_reports = {
        name: value for name, value in fit_report.items() if isinstance(value, dict) and str(name).isidentifier()
    }
    for name, report in {"": fit_report, **sub_reports}.items():
        if not isinstance(losses := report.get("losses"), list):
            continue
        stages = losses if all(isinstance(stage, list) for stage in losses) else [losses]
        step_count = report["steps"] if len(stages) == 1 and isinstance(report.get("steps"), int) else 0
        for index, stage in enumerate(stages, 1):
            if any(map(_is_finite, stage)):
                yield f"{name} stage {index}".strip() if len(stages) > 1 else name, stage, max(step_count, len(stage))


def _is_finite(loss: object) -> bool:
    return isinstance(loss, int | float) and math.isfinite(loss)

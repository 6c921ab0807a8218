"""The data of a plot of lines and markers, which the template `xy_plot.html` draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kpray.reporting.html.scales import Scale

type Point = tuple[Any, float]


@dataclass(frozen=True)
class Marker:
    """A point, and the text that appears when the pointer is over it."""

    x: Any
    y: float
    tooltip: str


@dataclass(frozen=True)
class Series:
    """The lines and markers of one legend entry. A series without a `name` has no entry."""

    name: str
    style_index: int
    lines: Sequence[Sequence[Point]] = ()
    markers: Sequence[Marker] = ()
    is_hollow: bool = False


@dataclass(frozen=True)
class XYPlot:
    """One plot with its axes."""

    title: str
    x_label: str
    x_scale: Scale
    y_label: str
    y_scale: Scale
    series: Sequence[Series]

"""Validation and plotting functions that the analyses share."""

import math
import textwrap

import pandas as pd
from matplotlib.figure import Figure

from kpray.analysis.data import AnalysisData
from kpray.reporting.axes import collapse_whitespace

MAX_PLOTTED_CLUSTERINGS = 4  # The CSV file has all clusterings.


class InsufficientDataError(Exception):
    """An analysis does not apply to a target. The message completes the note "TARGET has no `NAME` figure: "."""


def require_samples(data: AnalysisData) -> None:
    """Raise `InsufficientDataError` if `data` has no samples."""
    if not data.samples:
        raise InsufficientDataError("none of the analyzed trials uses a sampler")


def create_figure(title: str, width: float, height: float) -> Figure:
    """Return an empty figure of `width` × `height` inches, with `title` wrapped to its width."""
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(wrap_text(title, width), size=9)
    return figure


def wrap_text(text: str, width_inches: float) -> str:
    """Return `text` broken into lines that fit in about `width_inches`."""
    return textwrap.fill(collapse_whitespace(text), int(14 * width_inches))


def group_rows(rows: pd.DataFrame, column: str) -> list[tuple[str, pd.DataFrame]]:
    """Return each non-null value of `column` with its rows, in order of first appearance."""
    return [(str(name), group) for name, group in rows.groupby(column, sort=False)]


def format_k_values(rows: pd.DataFrame) -> str:
    """Return the distinct values of the `k` column, as in "k = 5 or 10"."""
    return "k = " + " or ".join(map(str, rows["k"].dropna().astype(int).unique()))


def compute_cluster_ticks(cluster_count: int, max_ticks: int) -> range:
    """Return every cluster number, or multiples of 5 if `cluster_count` exceeds `max_ticks`."""
    step = 1 if cluster_count <= max_ticks else 5 * math.ceil(cluster_count / max_ticks / 3)
    return range(step, cluster_count + 1, step)

"""Figures 7 and 8: the number of sampled documents from each cluster."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from kpray.analysis.data import AnalysisData
from kpray.analysis.figures import common
from kpray.reporting.render.plots import LINE_STYLE, TRIAL_STYLE

PANEL_WIDTH_INCHES = 4
_SEED_STYLE: dict[str, Any] = TRIAL_STYLE | {"markersize": 2}


def compute_rows(data: AnalysisData) -> pd.DataFrame:
    """Return a row for each sample and cluster. `proportional` is the count that the cluster's size predicts."""
    common.require_samples(data)
    return pd.DataFrame(
        sample.to_dict()
        | {"clustering": clustering.name, "cluster": cluster, "documents": size}
        | {"picks": np.count_nonzero(clustering.cluster_numbers[sample.indices] == cluster)}
        | {"proportional": round(len(sample.indices) * size / len(data.documents), 2)}
        for clustering, sample in data.pair_samples_with_clusterings()
        for cluster, size in enumerate(clustering.cluster_sizes, 1)
    )


def plot_rows(rows: pd.DataFrame, target: str) -> Figure:
    """Plot a column for each clustering, with a bar chart for each sampler."""
    clusterings = common.group_rows(rows, "clustering")[: common.MAX_PLOTTED_CLUSTERINGS]
    columns = [(name, common.group_rows(group, "sampler")) for name, group in clusterings]
    row_count = max(len(samplers) for _, samplers in columns)
    title = f"{target}: picks per cluster, {common.format_k_values(rows)}"
    figure = common.create_figure(title, PANEL_WIDTH_INCHES * len(columns) + 0.3, 1.6 * row_count + 1)
    grid = figure.subplots(row_count, len(columns), sharey="row", squeeze=False)
    for panels, (clustering, samplers) in zip(grid.T, columns, strict=True):
        for axes, (sampler, group) in zip(panels, samplers, strict=False):
            _plot_bars(axes, group)
            axes.set_title(common.wrap_text(f"{sampler} ({clustering})", PANEL_WIDTH_INCHES + 0.5), size=8)
        panels[len(samplers) - 1].set_xlabel("cluster, largest first")
        for axes in panels[len(samplers) :]:
            axes.set_axis_off()
    for axes in grid[:, 0]:
        axes.set_ylabel("picks")
    legend = {"in proportion to the cluster's size": Line2D([], [], **LINE_STYLE)}
    if rows.duplicated(["sampler", "clustering", "cluster"]).any():
        legend["one seed (bar: mean)"] = Line2D([], [], **_SEED_STYLE)
    figure.legend(list(legend.values()), list(legend), loc="outside lower center", ncols=2, frameon=False)
    return figure


def _plot_bars(axes: Axes, rows: pd.DataFrame) -> None:
    means = rows.groupby("cluster")[["picks", "proportional"]].mean()
    axes.bar(means.index, means["picks"], alpha=0.6)
    axes.stairs(means["proportional"], np.arange(len(means) + 1) + 0.5, baseline=None, **LINE_STYLE)
    if len(rows) > len(means):
        axes.plot(rows["cluster"], rows["picks"], clip_on=False, **_SEED_STYLE)
    axes.set(xticks=common.compute_cluster_ticks(len(means), max_ticks=20), xlim=(0.3, len(means) + 0.7))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color="0.9")

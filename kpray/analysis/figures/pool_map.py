"""Figure 1: the pool on the first two principal components of its embeddings, and each sampler's sample."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from sklearn.decomposition import PCA

from kpray.analysis.data import AnalysisData
from kpray.analysis.figures.common import InsufficientDataError, create_figure, format_k_values, group_rows, wrap_text
from kpray.reporting.render.plots import LINE_COLOR

MAX_BACKGROUND_DOCUMENTS = 5000
PANEL_WIDTH_INCHES = 3.2
# The markers of a sampler's first two sets of seeds. They are concentric, since both often select the same document.
_MARKER_STYLES: list[dict[str, Any]] = [
    {"marker": "o", "s": 7, "color": "black", "linewidths": 0},
    {"marker": "o", "s": 24, "facecolors": "none", "edgecolors": "crimson", "linewidths": 0.7},
]


def compute_rows(data: AnalysisData) -> pd.DataFrame:
    """Return a row for each sampled document, and rows without `sampler` for a fixed random subset of the pool."""
    clustering = data.clusterings[0]
    if len(data.documents) < 3 or not np.ptp(clustering.embeddings, axis=0).any():
        raise InsufficientDataError("the pool has too few distinct documents")
    x, y = PCA(2, svd_solver="covariance_eigh").fit_transform(clustering.embeddings.astype(float)).round(3).T
    pool = pd.DataFrame({"id": data.document_ids, "cluster": clustering.cluster_numbers, "x": x, "y": y})
    background = np.sort(np.random.default_rng(0).permutation(len(pool))[:MAX_BACKGROUND_DOCUMENTS])
    samples = [pool.iloc[list(sample.indices)].assign(**sample.to_dict()) for sample in data.samples]
    rows = pd.concat([*samples, pool.iloc[background].drop(columns="id")], ignore_index=True)
    return rows.reindex(columns=["sampler", "k", "seeds", *pool.columns]).astype({"k": "Int64"})


def plot_rows(rows: pd.DataFrame, target: str) -> Figure:
    """Plot a panel of the clusters, and one for each sampler."""
    pool, samplers = rows[rows["sampler"].isna()], group_rows(rows, "sampler")
    column_count = 2 if len(samplers) == 3 else min(len(samplers) + 1, 3)
    row_count, size = len(samplers) // column_count + 1, np.clip(12_000 / len(pool), 4, 30)
    title = f"{target}: {len(pool):,} documents on the embeddings' first two principal components"
    figure = create_figure(title, PANEL_WIDTH_INCHES * column_count + 0.5, (PANEL_WIDTH_INCHES + 0.2) * row_count + 0.4)
    cluster_axes = figure.add_subplot(row_count, column_count, 1, title="clusters")
    _plot_clusters(cluster_axes, pool, size)
    for index, (sampler, group) in enumerate(samplers, 2):
        axes = figure.add_subplot(row_count, column_count, index, sharex=cluster_axes, sharey=cluster_axes)
        axes.scatter(pool["x"], pool["y"], size, color="0.85", linewidths=0, rasterized=True)
        for (seeds, points), style in zip(group_rows(group, "seeds"), _MARKER_STYLES, strict=False):
            axes.scatter(points["x"], points["y"], label=seeds or "picks", **style)
        axes.set_title(wrap_text(f"{sampler} ({format_k_values(group)})", PANEL_WIDTH_INCHES - 0.3))
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False, handletextpad=0.1)
    for axes in figure.axes:
        axes.set(xticks=[], yticks=[])
    return figure


def _plot_clusters(axes: Axes, pool: pd.DataFrame, size: float) -> None:
    """Label each cluster at its centroid, unless the label would overlap that of a larger cluster."""
    colors = colormaps["tab20"]((pool["cluster"] - 1) * 2 % 20 + (pool["cluster"] - 1) // 10 % 2)
    axes.scatter(pool["x"], pool["y"], size, colors, linewidths=0, rasterized=True)
    points, halo = pool[["x", "y"]], [withStroke(linewidth=3, foreground="white")]
    min_gap, label_positions = np.ptp(points.to_numpy(), axis=0) * (0.06, 0.04), np.empty((0, 2))
    for cluster, x, y in points.groupby(pool["cluster"]).mean().itertuples():
        if not (abs(label_positions - (x, y)) < min_gap).all(axis=1).any():
            axes.text(x, y, str(cluster), ha="center", va="center", weight="bold", color=LINE_COLOR, path_effects=halo)
            label_positions = np.vstack([label_positions, (x, y)])

"""Figure 5: the Jaccard similarity of the clusters' vocabularies."""

from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kpray.analysis.data import AnalysisData
from kpray.analysis.figures.common import InsufficientDataError, compute_cluster_ticks, create_figure

MAX_ANNOTATED_CLUSTERS = 15  # With more clusters, the cells are too small for a number.


def compute_rows(data: AnalysisData) -> pd.DataFrame:
    """Return a row for each pair of clusters of the first clustering."""
    if len(data.clusterings[0].cluster_sizes) < 2:
        raise InsufficientDataError("the pool has one cluster")
    words = {cluster: set(counts) for cluster, counts in data.word_counts.items()}
    return pd.DataFrame(
        {"cluster": first, "other": second, "jaccard": round(_compute_jaccard(words[first], words[second]), 4)}
        for first, second in combinations(words, 2)
    )


def plot_rows(rows: pd.DataFrame, target: str) -> Figure:
    """Plot the similarities as a heat map."""
    cluster_count, max_value = rows["other"].max(), rows["jaccard"].max() or 1
    matrix = np.full((cluster_count, cluster_count), np.nan)
    matrix[rows["cluster"] - 1, rows["other"] - 1] = matrix[rows["other"] - 1, rows["cluster"] - 1] = rows["jaccard"]
    side = np.clip(2.4 + 0.2 * cluster_count, 4.5, 6.5)
    title = f"{target}: Jaccard similarity of the clusters' vocabularies (mean {rows['jaccard'].mean():.3f})"
    figure = create_figure(title, side + 0.7, side)
    axes, extent = figure.subplots(), (0.5, cluster_count + 0.5, cluster_count + 0.5, 0.5)
    image = axes.imshow(matrix, "Blues", vmin=0, vmax=max_value, extent=extent, aspect="auto", interpolation="none")
    figure.colorbar(image, shrink=0.8, label="shared words / words of either")
    for (row, column), value in np.ndenumerate(matrix) if cluster_count <= MAX_ANNOTATED_CLUSTERS else ():
        if row != column:
            color = "white" if value > 0.6 * max_value else "black"
            axes.text(column + 1, row + 1, f"{value:.2f}", ha="center", va="center", size=6, color=color)
    ticks = compute_cluster_ticks(cluster_count, max_ticks=25)
    axes.set(xticks=ticks, yticks=ticks, xlabel="cluster", ylabel="cluster")
    return figure


def _compute_jaccard(first: set[str], second: set[str]) -> float:
    shared_count = len(first & second)
    return shared_count / (len(first) + len(second) - shared_count) if shared_count else 0.0

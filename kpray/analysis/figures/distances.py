"""Figure 9: the cosine distance of each sampled document from the centroid of its cluster."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics.pairwise import paired_cosine_distances

from kpray.analysis.data import AnalysisData, NamedClustering
from kpray.analysis.figures import common
from kpray.reporting.render.plots import LINE_STYLE, plot_box


def compute_rows(data: AnalysisData) -> pd.DataFrame:
    """Return a row for each sampled document in each clustering that applies to its sampler."""
    common.require_samples(data)
    distances = {clustering: _compute_centroid_distances(clustering) for clustering in data.clusterings}
    means = {clustering: round(values.mean(), 4) for clustering, values in distances.items()}
    return pd.DataFrame(
        sample.to_dict()
        | {"clustering": clustering.name, "id": data.document_ids[index], "cluster": clustering.cluster_numbers[index]}
        | {"distance": round(distances[clustering][index], 4), "pool_mean": means[clustering]}
        for clustering, sample in data.pair_samples_with_clusterings()
        for index in sample.indices
    )


def plot_rows(rows: pd.DataFrame, target: str) -> Figure:
    """Plot a panel for each clustering, with a box plot for each sampler."""
    clusterings = common.group_rows(rows, "clustering")[: common.MAX_PLOTTED_CLUSTERINGS]
    heights = [group["sampler"].nunique() for _, group in clusterings]
    title = f"{target}: distance of the picks from their cluster's centre, {common.format_k_values(rows)}"
    figure = common.create_figure(title, 7, 0.45 * sum(heights) + 0.35 * len(heights) + 1)
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (clustering, group) in zip(panels, clusterings, strict=True):
        samplers = common.group_rows(group, "sampler")
        for y, (_, sampler_rows) in enumerate(samplers):
            _plot_distribution(axes, y, sampler_rows["distance"])
        mean_line = axes.axvline(group["pool_mean"].iloc[0], linestyle="--", **LINE_STYLE)
        axes.set_yticks(range(len(samplers)), [common.wrap_text(sampler, 2.2) for sampler, _ in samplers])
        axes.set_ylim(len(samplers) - 0.5, -0.5)
        axes.set_title(common.wrap_text(clustering, 5), size=8)
        axes.tick_params(axis="y", length=0)
    panels[-1].set_xlabel("cosine distance (box: quartiles and median; at right: mean ± standard deviation)")
    figure.legend([mean_line], ["mean of the whole pool"], loc="outside lower center", frameon=False)
    return figure


def _plot_distribution(axes: Axes, y: int, distances: pd.Series) -> None:
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(distances))
    size, is_dense = np.clip(600 / len(distances), 6, 24), len(distances) > 1000
    axes.scatter(distances, y + jitter, size, "C0", alpha=0.5, linewidths=0, rasterized=is_dense)
    plot_box(axes, distances.tolist(), y, widths=0.6, showcaps=False)
    spread = f" ± {distances.std():.2f}" if len(distances) > 1 else ""
    axes.text(1.01, y, f"{distances.mean():.2f}{spread}", va="center", transform=axes.get_yaxis_transform())


def _compute_centroid_distances(clustering: NamedClustering) -> np.ndarray:
    embeddings, clusters = clustering.embeddings.astype(float), clustering.cluster_numbers
    centroids = np.stack([embeddings[clusters == cluster].mean(0) for cluster in np.unique(clusters)])
    return paired_cosine_distances(embeddings, centroids[clusters - 1])

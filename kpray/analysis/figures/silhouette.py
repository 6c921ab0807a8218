"""Figure 6: the mean silhouette against the number of clusters."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kpray.analysis.data import AnalysisData
from kpray.analysis.figures.common import InsufficientDataError, create_figure


def compute_rows(data: AnalysisData) -> pd.DataFrame:
    """Return a row for each cluster count. `used` marks the count of the first clustering."""
    used_count = len(data.clusterings[0].cluster_sizes)
    rows = pd.DataFrame(
        {"clusters": count, "silhouette": round(score, 4), "used": count == used_count}
        for count, score in sorted(data.silhouettes.items())
        if score > -1  # -1 means that the silhouette is undefined.
    )
    if rows.empty:
        raise InsufficientDataError("the pool has too few distinct documents")
    return rows


def plot_rows(rows: pd.DataFrame, target: str) -> Figure:
    """Plot the silhouettes as a line, and mark the highest one and the count that is used."""
    figure = create_figure(f"{target}: silhouette by number of clusters", 5, 3.2)
    axes, best = figure.subplots(), rows.loc[rows["silhouette"].idxmax()]
    axes.plot(rows["clusters"], rows["silhouette"], "o-", markersize=3.5)
    axes.plot(best["clusters"], best["silhouette"], "*", markersize=11, label=f"highest: {best['clusters']}")
    for count in rows.loc[rows["used"], "clusters"]:
        axes.axvline(count, color="0.4", linestyle="--", linewidth=0.8, label=f"used: {count}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.set(xlabel="clusters", ylabel="mean silhouette")
    axes.grid(axis="y", color="0.9")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure

"""The analyses, one per module. Figure numbers in the modules' docstrings are those of the sampling paper."""

from typing import Protocol

import pandas as pd
from matplotlib.figure import Figure

from kpray.analysis.data import AnalysisData
from kpray.analysis.figures import distances, jaccard, pool_map, sample_counts, silhouette, stages, word_clouds


class Analysis(Protocol):
    """The functions that each analysis module defines."""

    def compute_rows(self, data: AnalysisData) -> pd.DataFrame:
        """Return the rows of the analysis's CSV file, or raise `InsufficientDataError` if `data` cannot give any."""
        ...

    def plot_rows(self, rows: pd.DataFrame, target: str) -> Figure:
        """Return the figure of the `rows` from `compute_rows`. `target` is the corpus name for its title."""
        ...


# The keys are the stems of the output files, and the keys of the result of `kpray.analyze`.
ANALYSES: dict[str, Analysis] = {
    "map": pool_map,
    "diversity": stages,
    "words": word_clouds,
    "jaccard": jaccard,
    "silhouette": silhouette,
    "picks": sample_counts,
    "distances": distances,
}

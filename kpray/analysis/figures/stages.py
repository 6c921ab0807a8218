"""Figure 2: the lexical diversity of the documents that each stage of gradual training reads."""

from functools import cache

import pandas as pd
from matplotlib.figure import Figure

from kpray.analysis.data import AnalysisData
from kpray.analysis.diversity import compute_mtld, compute_ttr, compute_vocd, tokenize_text
from kpray.analysis.figures.common import create_figure, format_k_values, group_rows, require_samples, wrap_text

_METRIC_LABELS = {"mtld": "MTLD", "vocd": "vocD", "ttr": "TTR (terms / words)", "terms": "terms (distinct words)"}


def compute_rows(data: AnalysisData) -> pd.DataFrame:
    """Return a row for each stage of each sampler and set of seeds."""
    require_samples(data)
    compute_diversity = cache(_compute_diversity)  # Different seeds often have the same last stage.
    return pd.DataFrame(
        {"sampler": stage.sampler, "k": len(stage.texts), "seeds": stage.seeds, "stage": stage.number}
        | {"target_documents": stage.target_document_count}
        | compute_diversity(stage.texts)
        for stage in data.stages
    )


def plot_rows(rows: pd.DataFrame, target: str) -> Figure:
    """Plot a panel for each diversity metric, with a line for each sampler."""
    samplers = group_rows(rows, "sampler")
    title = f"{target}: lexical diversity by stage, {format_k_values(rows)} (mean and range over seeds)"
    figure = create_figure(title, 7, 4.8 + 0.17 * len(samplers))
    target_counts = rows.groupby("stage")["target_documents"].unique()
    ticks = [f"{stage}\n({counts[0]})" if len(counts) == 1 else str(stage) for stage, counts in target_counts.items()]
    for axes, (metric, name) in zip(figure.subplots(2, 2, sharex=True).flat, _METRIC_LABELS.items(), strict=True):
        for index, (sampler, group) in enumerate(samplers):
            values = group.groupby("stage")[metric].agg(["mean", "min", "max"])
            x = values.index + min(0.05, 0.4 / len(samplers)) * (index - (len(samplers) - 1) / 2)
            axes.vlines(x, values["min"], values["max"], color=f"C{index}", linewidth=0.8)
            axes.plot(x, values["mean"], "o-", color=f"C{index}", markersize=3.5, label=wrap_text(sampler, 6))
        if rows[metric].isna().all():
            axes.text(0.5, 0.5, "too few words", ha="center", transform=axes.transAxes)
            axes.set_yticks([])
        axes.set_xticks(target_counts.index, ticks)
        axes.set(ylabel=name, xlim=(0.7, len(ticks) + 0.3))
        axes.grid(axis="y", color="0.9")
    for axes in figure.axes[2:]:
        axes.set_xlabel("stage (target documents in it)")
    figure.legend(handles=list(figure.axes[0].lines), loc="outside lower center", frameon=False)
    return figure


def _compute_diversity(texts: tuple[str, ...]) -> dict[str, float]:
    tokens = tokenize_text(" ".join(texts))
    ttr, mtld, vocd = round(compute_ttr(tokens), 4), round(compute_mtld(tokens), 2), round(compute_vocd(tokens), 2)
    return {"words": len(tokens), "terms": len(set(tokens)), "ttr": ttr, "mtld": mtld, "vocd": vocd}

"""The report's plots of a hyperparameter search."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from kpray.reporting.axes import format_label, format_settings
from kpray.reporting.html.scales import CategoricalScale, LinearScale, LogScale, Scale
from kpray.reporting.html.xy_plot import Marker, Point, Series, XYPlot
from kpray.reporting.importance import compute_importances
from kpray.reporting.metrics import format_metric_name
from kpray.reporting.names import SELF_EXPLANATORY_AXES
from kpray.reporting.search_summary import ConfigurationSummary, SearchSummary

_SCORED_STATUSES = ("done", "pruned")


@dataclass(frozen=True)
class SearchPlots:
    """The report's section on one search.

    Attributes:
        title: The values of the block's axes.
        search: The search.
        status_counts: The number of configurations with each status.
        best: The best configuration that was trained in full, if there is one yet.
        score_name: The name of the objective, as in "dev F1".
        plots: The score against time, and then against each setting. It is empty until there is a score.
        importances: See `importance.compute_importances`.
    """

    title: str
    search: SearchSummary
    status_counts: Counter[str]
    best: ConfigurationSummary | None
    score_name: str
    plots: list[XYPlot]
    importances: dict[str, float]


def build_search_plots(search: SearchSummary) -> SearchPlots:
    """Return the plots of a finished or unfinished `search`."""
    scores = {
        index: configuration.dev_score
        for index, configuration in enumerate(search.configurations)
        if configuration.status in _SCORED_STATUSES and configuration.dev_score is not None
    }
    improvements = _list_improvements(search, scores)
    best = next((item for item in search.configurations if item.selected), None)
    return SearchPlots(
        title=format_label(search.axes.items(), SELF_EXPLANATORY_AXES),
        search=search,
        status_counts=Counter(configuration.status for configuration in search.configurations),
        best=best or (search.configurations[improvements[-1]] if improvements else None),
        score_name=f"dev {format_metric_name(search.metric)}",
        plots=_build_plots(search, scores, improvements) if scores else [],
        importances=compute_importances(search),
    )


def _list_improvements(search: SearchSummary, scores: Mapping[int, float]) -> list[int]:
    """Return the indices of the fully trained configurations that beat all earlier ones."""
    sign, indices = 1 if search.higher_is_better else -1, list[int]()
    for index, score in scores.items():
        if search.configurations[index].status == "done" and (not indices or sign * (score - scores[indices[-1]]) > 0):
            indices.append(index)
    return indices


def _build_plots(search: SearchSummary, scores: Mapping[int, float], improvements: Sequence[int]) -> list[XYPlot]:
    y_label, y_scale = f"Dev {format_metric_name(search.metric)}", LinearScale.from_values(scores.values(), 0.01)

    def build_series(get_x: Callable[[ConfigurationSummary], Any]) -> list[Series]:
        markers: dict[str, list[Marker]] = {"pruned": [], "done": [], "selected": []}
        for index, score in scores.items():
            configuration = search.configurations[index]
            tooltip = f"{index + 1}: {score:.2f} with {format_settings(configuration.settings)}"
            kind = "selected" if configuration.selected else configuration.status
            markers[kind].append(Marker(get_x(configuration), score, tooltip))
        series = [
            Series("pruned", 5, markers=markers["pruned"], is_hollow=True),
            Series("trained in full", 0, markers=markers["done"]),
            Series("selected", 1, markers=markers["selected"]),
        ]
        return list(filter(attrgetter("markers"), series))

    total_seconds = max(configuration.elapsed_seconds for configuration in search.configurations)
    unit, unit_seconds = ("minutes", 60) if total_seconds > 600 else ("seconds", 1)
    times = [search.configurations[index].elapsed_seconds / unit_seconds for index in improvements]
    line: list[Point] = []
    for index, start, end in zip(improvements, times, [*times[1:], total_seconds / unit_seconds], strict=False):
        line += [(start, scores[index]), (end, scores[index])]
    series = [Series("best so far", 0, [line])] if line else []
    series += build_series(lambda configuration: configuration.elapsed_seconds / unit_seconds)
    time_scale = LinearScale.from_values([0, total_seconds / unit_seconds], 0.1)
    plots = [XYPlot("Best score against time", f"Worker time ({unit})", time_scale, y_label, y_scale, series)]
    for name, distribution in search.space.items():
        x_scale = _build_setting_scale(*next(iter(distribution.items())))
        x_label = f"{name} (log scale)" if isinstance(x_scale, LogScale) else name
        series = build_series(lambda configuration, name=name: configuration.settings[name])  # type: ignore[misc]
        plots.append(XYPlot(f"Score against {name}", x_label, x_scale, y_label, y_scale, series))
    return plots


def _build_setting_scale(kind: str, arguments: Sequence[Any]) -> Scale:
    if kind == "choice":
        return CategoricalScale(arguments)
    if kind == "log_uniform" and arguments[0] < arguments[1]:
        return LogScale.from_range(*arguments)
    return LinearScale.from_values(arguments, 1 if kind == "int" else 1e-12)

"""The importance of a search's settings, by Optuna's PED-ANOVA."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from kpray.process import disable_loggers
from kpray.reporting.search_summary import SearchSummary

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

MIN_CONFIGURATIONS = 8
TOP_FRACTION = 0.25  # Optuna's default of 0.1 would leave 3 of 30 configurations, and it recommends at least 5.


def compute_importances(search: SearchSummary) -> dict[str, float]:
    """Return each setting's fraction of the importance for reaching the best `TOP_FRACTION`, in descending order.

    PED-ANOVA uses only the order of the configurations. A pruned one's score is comparable only with those pruned at
    the same point, so they are ordered by their amount of training first. Failed ones are left out.

    The result is empty with one setting, with under `MIN_CONFIGURATIONS` scores, or if all of them are equal.
    """
    sign = 1 if search.higher_is_better else -1
    scored = [
        ((configuration.trained_seeds, sign * configuration.dev_score), configuration.settings)
        for configuration in search.configurations
        if configuration.status in ("done", "pruned") and configuration.dev_score is not None
    ]
    if len(search.space) < 2 or len(scored) < MIN_CONFIGURATIONS or len({score for (_, score), _ in scored}) < 2:
        return {}
    import optuna

    ranks = {key: rank for rank, key in enumerate(sorted({key for key, _ in scored}))}
    space = {name: next(iter(distribution.items())) for name, distribution in search.space.items()}
    distributions = {name: build_distribution(*entry) for name, entry in space.items()}
    with disable_loggers("optuna"):
        study = optuna.create_study(direction="maximize")
    for key, settings in scored:
        parameters = {name: encode_value(*entry, settings[name]) for name, entry in space.items()}
        study.add_trial(optuna.create_trial(params=parameters, distributions=distributions, value=ranks[key]))
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=TOP_FRACTION)
    importances = optuna.importance.get_param_importances(study, evaluator=evaluator, params=list(space))
    return {name: float(importance) for name, importance in importances.items()}


def build_distribution(kind: str, arguments: Sequence[Any]) -> "BaseDistribution":
    """Return the Optuna distribution of an entry of a search space. A choice is its index, since tuples are invalid."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if kind == "choice":
        return CategoricalDistribution(list(range(len(arguments))))
    low, high = arguments
    return IntDistribution(low, high) if kind == "int" else FloatDistribution(low, high, log=kind == "log_uniform")


def encode_value(kind: str, arguments: Sequence[Any], value: Any) -> Any:
    """Return the parameter that represents `value` in `build_distribution(kind, arguments)`."""
    return arguments.index(value) if kind == "choice" else value

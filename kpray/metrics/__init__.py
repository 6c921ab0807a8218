"""The registry of built-in metrics. Scores are percentages.

To add a built-in metric, write a function from a `ScoringInput` to scores by name, and add it to `SCORERS`:

    Scorer(score_hits, [Metric("hit_rate", higher_is_better=True)]),

Trials then store the score, and tables can show it and select on it. `SCORERS` is not part of trial IDs, so trials that
are already stored do not run again and lack the new score.
"""

from kpray.metrics.base import EvaluationKind, Metric, Scorer, ScoringInput, declare_metrics
from kpray.metrics.episodes import EPISODE_METRICS, score_episodes
from kpray.metrics.error_analysis import ERROR_METRICS, score_errors
from kpray.metrics.phrases import PHRASE_METRICS, score_phrases
from kpray.metrics.ranked import RANKED_METRICS, score_rankings
from kpray.metrics.spans import SPAN_METRICS, score_spans

SCORERS = (
    Scorer(score_spans, SPAN_METRICS),
    Scorer(score_phrases, PHRASE_METRICS, kinds=("few_shot", "supervised")),
    Scorer(score_rankings, RANKED_METRICS, kinds=("few_shot", "supervised")),
    Scorer(score_episodes, EPISODE_METRICS, kinds=("episodic",)),
    Scorer(score_errors, ERROR_METRICS, kinds=("supervised", "episodic")),
)
COMPUTED_METRICS = {metric.name: metric for scorer in SCORERS for metric in scorer.metrics}

# Methods compute these themselves, and return them in `Prediction.scores`.
LOSS = Metric("loss", higher_is_better=False)
TWO_STAGE_METRICS = declare_metrics(
    "detection_f1", "typing_f1", "detection_f1_unseen", "typing_f1_unseen", higher_is_better=True
)

BUILTIN_METRICS = COMPUTED_METRICS | {metric.name: metric for metric in (LOSS, *TWO_STAGE_METRICS)}


def compute_scores(kind: EvaluationKind, scoring_input: ScoringInput) -> dict[str, float]:
    """Return the scores, by metric name, of every scorer that applies to `kind`."""
    scorers = (scorer for scorer in SCORERS if kind in scorer.kinds)
    return {name: score for scorer in scorers for name, score in scorer.compute(scoring_input).items()}


def get_metric_names(kind: EvaluationKind) -> list[str]:
    """Return the names of the metrics that `compute_scores` can return for `kind`."""
    return [metric.name for scorer in SCORERS if kind in scorer.kinds for metric in scorer.metrics]

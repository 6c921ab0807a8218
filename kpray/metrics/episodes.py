"""Span scores over the queries of episodes, with bootstrap confidence intervals.

A query is unseen if its words differ from those of every support sentence of its episode.
"""

from collections.abc import Sequence
from itertools import islice

from kpray.corpora.document import Episode, Span
from kpray.metrics.base import ScoringInput, declare_metrics
from kpray.metrics.spans import MatchCounts, Scores, count_matches

_BOUNDS = ("f1_low", "f1_high", "f1_unseen_low", "f1_unseen_high")
EPISODE_METRICS = declare_metrics("precision_unseen", "recall_unseen", "f1_unseen", *_BOUNDS, higher_is_better=True)
BOOTSTRAP_RESAMPLE_COUNT = 1000

type EpisodePredictions = Sequence[Sequence[Sequence[Span]]]  # Indexed by episode, then by query.


def score_episodes(scoring_input: ScoringInput) -> dict[str, float]:
    """Return `compute_episode_scores` for the concatenated predictions in `scoring_input`."""
    episodes = scoring_input.episodes
    return compute_episode_scores(episodes, group_by_episode(episodes, scoring_input.predicted))


def group_by_episode[Item](episodes: Sequence[Episode], items: Sequence[Item]) -> list[list[Item]]:
    """Split `items`, which has one item per query of `episodes`, into one list per episode."""
    remaining = iter(items)
    return [list(islice(remaining, len(episode.query))) for episode in episodes]


def compute_episode_scores(episodes: Sequence[Episode], predicted: EpisodePredictions) -> dict[str, float]:
    """Return the span scores over all queries, and `EPISODE_METRICS`. `_low` and `_high` bound a 95% interval."""
    scores, bounds = dict[str, float](), dict[str, float]()
    for suffix in ("", "_unseen"):
        counts = _count_matches(episodes, predicted, unseen=bool(suffix))
        scores |= _score_totals(counts).to_dict(suffix=suffix)
        bounds[f"f1{suffix}_low"], bounds[f"f1{suffix}_high"] = _compute_f1_interval(counts)
    return scores | bounds


def compute_unseen_f1(episodes: Sequence[Episode], predicted: EpisodePredictions) -> float:
    """Return `f1_unseen` without the cost of the bootstrap."""
    return _score_totals(_count_matches(episodes, predicted, unseen=True)).f1


def _count_matches(episodes: Sequence[Episode], predicted: EpisodePredictions, unseen: bool) -> list[MatchCounts]:
    counts = []
    for episode, query_spans in zip(episodes, predicted, strict=True):
        excluded_words = {sentence.words for sentence in episode.support} if unseen else set()
        pairs = [pair for pair in zip(episode.query, query_spans, strict=True) if pair[0].words not in excluded_words]
        counts.append(count_matches((query.spans for query, _ in pairs), (spans for _, spans in pairs)))
    return counts


def _score_totals(counts: list[MatchCounts]) -> Scores:
    return MatchCounts(*map(sum, zip(*counts, strict=True))).compute_scores()


def _compute_f1_interval(counts: list[MatchCounts]) -> list[float]:
    """Return the percentile bootstrap interval. The seed is fixed, so trials on the same episodes share resamples."""
    import numpy as np  # `kpray score` imports this package, and needs no numpy.

    rng, size, matrix = np.random.default_rng(0), len(counts), np.array(counts, np.int64).reshape(-1, 3)
    resamples = (np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(BOOTSTRAP_RESAMPLE_COUNT))
    f1_scores = [MatchCounts(*(weights @ matrix).tolist()).compute_scores().f1 for weights in resamples]
    return np.percentile(f1_scores, [2.5, 97.5]).tolist()

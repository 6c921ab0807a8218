"""The report's examples: test documents with their gold and predicted spans, from a few selected trials."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import NamedTuple

from kpray.corpora.document import Span
from kpray.reporting.axes import SEED_AXES, format_settings
from kpray.reporting.html.configurations import Configuration, format_title, group_configurations, list_varying_axes
from kpray.reporting.metrics import format_metric_name
from kpray.reporting.trial_summary import TrialSummary

MAX_EXAMPLE_TRIALS = 12
_DEFAULT_SPAN_TYPE = Span._field_defaults["type"]


class GoldSegment(NamedTuple):
    """Consecutive words that are in one gold span or in none.

    Attributes:
        text: The words.
        trailing_space: The whitespace that follows them.
        is_gold: Whether they are in a gold span.
        missed_type: The type of the gold span, if it ends here, has a type and was not predicted.
    """

    text: str
    trailing_space: str
    is_gold: bool
    missed_type: str


class PredictedSegment(NamedTuple):
    """Consecutive words that are in one predicted span or in none, as a sequence of gold segments."""

    gold_segments: list[GoldSegment]
    trailing_space: str
    is_predicted: bool
    is_correct: bool
    span_type: str


@dataclass(frozen=True)
class PredictionExample:
    """The start of a test document, with one trial's predictions.

    Attributes:
        name: The document's label.
        words: The displayed words, each with the whitespace that follows it.
        word_count: The number of words in the complete document.
        gold: The gold spans of the complete document.
        predicted: The predicted spans of the complete document.
        types: The span types of the episode, if the document is a query.
    """

    name: str
    words: Sequence[str]
    word_count: int
    gold: Sequence[Span]
    predicted: Sequence[Span]
    types: Sequence[str] = ()

    def split_into_segments(self) -> Iterator[PredictedSegment]:
        """Yield the displayed words. Gold spans are split at the ends of predicted spans, so that the markup nests."""
        for span, indices in _group_by_span(range(len(self.words)), self.predicted):
            *segments, last = (self._build_gold_segment(*group) for group in _group_by_span(indices, self.gold))
            segments.append(last._replace(trailing_space=""))
            yield PredictedSegment(segments, last.trailing_space, bool(span), span in self.gold, _get_type_label(span))

    def _build_gold_segment(self, span: Span | None, indices: Sequence[int]) -> GoldSegment:
        spaced_text = "".join(self.words[index] for index in indices)
        ends_missed_span = span and span not in self.predicted and indices[-1] + 1 == min(span.end, len(self.words))
        text, missed_type = spaced_text.rstrip(), _get_type_label(span) if ends_missed_span else ""
        return GoldSegment(text, spaced_text[len(text) :], bool(span), missed_type)


# Returns a trial's examples, or an empty list if its predictions or documents are not available locally.
type ExampleLoader = Callable[[TrialSummary], list[PredictionExample]]


@dataclass(frozen=True)
class ExampleTrial:
    """A trial whose predictions are shown: its configuration's name, its seeds, and its test scores by display name."""

    name: str
    seeds: str
    scores: dict[str, float]
    examples: list[PredictionExample]


def select_example_trials(
    configurations: Sequence[Configuration], load_examples: ExampleLoader
) -> dict[str, list[ExampleTrial]]:
    """Return a trial of each of the best configurations at their largest k, keyed by the title of its corpus.

    The corpora are interleaved before `MAX_EXAMPLE_TRIALS` is applied, so that each of them gets examples.
    """
    available = [item for item in configurations if any(trial.predictions_id for trial in item.trials)]
    rankings = map(_rank_at_largest_k, group_configurations(available))
    selected = [item for same_rank in zip_longest(*rankings) for item in same_rank if item][:MAX_EXAMPLE_TRIALS]
    sweep_axes, trials_by_title = list_varying_axes(configurations), {}
    for group in group_configurations(selected):
        trials = [_load_median_trial(member, list_varying_axes(group), load_examples) for member in group]
        if trials := [trial for trial in trials if trial.examples]:
            trials_by_title[format_title(group, sweep_axes)] = trials
    return trials_by_title


def _rank_at_largest_k(configurations: Sequence[Configuration]) -> list[Configuration]:
    groups = group_configurations(configurations, [axis for axis in list_varying_axes(configurations) if axis != "k"])
    candidates = [max(group, key=lambda configuration: configuration.axes.get("k", 0)) for group in groups]
    return sorted(candidates, key=lambda configuration: -configuration.mean_f1)


def _load_median_trial(configuration: Configuration, axes: Sequence[str], load_examples: ExampleLoader) -> ExampleTrial:
    """Load the trial with the median test F1, which represents the configuration better than its best seed does."""
    trials = [trial for trial in configuration.trials if trial.predictions_id]
    trial = sorted(trials, key=lambda trial: trial.get_score("test", "f1"))[(len(trials) - 1) // 2]
    seeds = format_settings({seed: trial.axes[seed] for seed in SEED_AXES if seed in trial.axes})
    scores = {format_metric_name(metric): trial.get_score("test", metric) for metric in configuration.displayed_metrics}
    return ExampleTrial(configuration.format_name(axes), seeds, scores, load_examples(trial))


def _group_by_span(indices: Sequence[int], spans: Sequence[Span]) -> Iterator[tuple[Span | None, list[int]]]:
    """Group consecutive word `indices` by the one of `spans` that contains them, or by None."""
    spans_by_index = {index: span for span in spans for index in range(span.start, span.end)}
    return ((span, list(group)) for span, group in groupby(indices, spans_by_index.get))


def _get_type_label(span: Span | None) -> str:
    return span.type if span and span.type != _DEFAULT_SPAN_TYPE else ""

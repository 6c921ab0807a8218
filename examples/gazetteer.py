"""A gazetteer: tag every occurrence of each phrase that is labelled in the training documents."""

from collections import Counter

from kpray.corpora.words import mark_phrases
from kpray.methods.base import Evaluation, Prediction, Training
from kpray.settings import Count, Settings

PREDICTS_TYPES = False  # Planning then requires `labels: span` for a corpus whose spans have types.

PhraseCounts = Counter[tuple[str, ...]]


class Decoding(Settings):
    min_count: Count = 1  # A phrase is tagged if it has at least this many labelled occurrences.


def fit(training: Training, hardware: object) -> PhraseCounts:
    """Count the labelled occurrences of each lower-cased phrase."""
    phrases = (document.words[span.start : span.end] for document in training.picks for span in document.spans)
    return Counter(tuple(map(str.lower, words)) for words in phrases)


def predict(phrase_counts: PhraseCounts, evaluation: Evaluation) -> Prediction:
    """Return the spans of each document, given the result of `fit`."""
    phrases = [phrase for phrase, count in phrase_counts.items() if count >= evaluation.decoding.min_count]
    return Prediction([mark_phrases(document.words, phrases) for document in evaluation.documents])

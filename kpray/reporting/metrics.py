"""Display names and caption text of metrics. The metrics themselves are declared in `kpray.metrics`."""

from kpray.metrics import BUILTIN_METRICS
from kpray.metrics.spans import TYPE_METRIC_NAMES

CORPUS_SPANS = "corpus_spans"
# Counts describe the data rather than the predictions, so they have no spread and no best value.
COUNT_METRICS = {
    "spans": "the gold spans of the type that were scored",
    CORPUS_SPANS: "the spans of the type in the corpus, over all its splits",
}
PER_TYPE_METRICS = (*TYPE_METRIC_NAMES, CORPUS_SPANS)
METRICS_WITH_INTERVAL = ("f1", "f1_unseen")  # Episodic trials store a bootstrap interval for these.
METRIC_DESCRIPTIONS = {name: metric.description for name, metric in BUILTIN_METRICS.items()} | COUNT_METRICS


def format_metric_name(metric: str) -> str:
    """Return the name of `metric` for use inside a sentence: `phrase_f1` gives "phrase F1", and `f1@m` "F1@M"."""
    words = metric.split("_")
    return " ".join(word.upper() if word.partition("@")[0] in ("f1", "fp", "fn") else word for word in words)


def format_metric_title(metric: str) -> str:
    """Return the name of `metric` for use as a heading: `phrase_f1` gives "Phrase F1"."""
    name = format_metric_name(metric)
    return name[:1].upper() + name[1:]

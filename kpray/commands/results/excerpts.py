"""Excerpts: a few test documents stored beside the predictions, so that the report needs no corpus."""

from collections.abc import Iterator, Sequence
from itertools import chain
from random import Random
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from kpray.commands.plan import Plan
from kpray.corpora.document import Document, Episode, Span
from kpray.reporting.html.examples import PredictionExample
from kpray.reporting.trial_summary import TrialSummary
from kpray.storage.store import Store
from kpray.trials.config import TrialConfig
from kpray.trials.inputs import InputResolver

EXCERPT_COUNT = 4
MAX_EXCERPT_WORDS = 200
_SPANS_SCHEMA = TypeAdapter(list[Span])


class Excerpt(NamedTuple):
    """A test document, and where the predictions file has its spans."""

    document: Document
    name: str
    key: str  # the document's ID, or the index of its episode
    query_index: int | None = None
    types: Sequence[str] = ()  # those of its episode

    def to_dict(self) -> dict[str, Any]:
        """Serialize the excerpt, with the first `MAX_EXCERPT_WORDS` words of its document."""
        words = _append_spaces(self.document)
        content = {"name": self.name, "key": self.key, "query": self.query_index, "types": self.types}
        return content | {"words": words[:MAX_EXCERPT_WORDS], "length": len(words), "gold": self.document.spans}


def save_excerpts(plan: Plan) -> None:
    """Store excerpts of each test split of `plan` that has none yet. Other splits are not read."""
    trials = {_get_test_digest(planned.config, plan.inputs): planned.config for planned in plan.trials if planned.id}
    for digest, trial in trials.items():
        if not plan.store.read_excerpts(digest):
            plan.store.save_excerpts(digest, [excerpt.to_dict() for excerpt in _sample_excerpts(trial, plan.inputs)])


def load_prediction_examples(store: Store, trial: TrialSummary) -> list[PredictionExample]:
    """Return the stored excerpts that `trial` was scored on, with its predictions.

    A predictions file in the wrong shape counts as missing, like one that cannot be parsed.
    """
    excerpts = store.read_excerpts(trial.test_digest)
    predictions = (
        store.read_predictions(trial.predictions_id).get("test", {}) if excerpts and trial.predictions_id else {}
    )
    try:
        return [_build_example(entry, predictions[entry["key"]]) for entry in excerpts if entry["key"] in predictions]
    except (LookupError, TypeError, ValueError):
        return []


def _get_test_digest(trial: TrialConfig, inputs: InputResolver) -> str:
    digests = inputs.get_digests(trial) if trial.episodes else inputs.get_summary(*trial.data.test_corpus).digests
    return digests["test"]


def _sample_excerpts(trial: TrialConfig, inputs: InputResolver) -> list[Excerpt]:
    """Sample at random, preferring documents with a gold span within `MAX_EXCERPT_WORDS`."""
    if trial.episodes:
        excerpts = list(_generate_query_excerpts(inputs.load_episodic_data(trial, "test")))
    else:
        documents = inputs.load_corpus(*trial.data.test_corpus).test
        excerpts = [Excerpt(document, f"Document {document.id}", document.id) for document in documents]
    Random(0).shuffle(excerpts)
    excerpts.sort(key=lambda excerpt: all(span.end > MAX_EXCERPT_WORDS for span in excerpt.document.spans))
    return excerpts[:EXCERPT_COUNT]


def _generate_query_excerpts(episodes: Sequence[Episode]) -> Iterator[Excerpt]:
    """Skip the queries that repeat a support sentence, whose labels a model can copy."""
    for index, episode in enumerate(episodes):
        support_words = {sentence.words for sentence in episode.support}
        for query_index, query in enumerate(episode.query):
            if query.words not in support_words:
                name = f"Episode {index + 1}, query {query_index + 1}"
                yield Excerpt(query, name, str(index), query_index, episode.types)


def _append_spaces(document: Document) -> list[str]:
    """Return each word with a trailing space, unless the next word follows it directly in the text."""
    words, end = [], 0
    for word, next_word in zip(document.words, [*document.words[1:], " "], strict=False):
        start = document.text.find(word, end)
        end = start + len(word) if start >= 0 else end
        words.append(word if start >= 0 and document.text.startswith(next_word, end) else f"{word} ")
    return words


def _build_example(entry: dict[str, Any], predictions: list[Any]) -> PredictionExample:
    predicted = predictions if entry["query"] is None else predictions[entry["query"]]
    spans = _SPANS_SCHEMA.validate_python(entry["gold"]), _SPANS_SCHEMA.validate_python(predicted)
    if not all(0 <= span.start < span.end <= entry["length"] for span in chain(*spans)):
        raise ValueError(f"a span is outside the {entry['length']} words of its document")
    return PredictionExample(entry["name"], entry["words"], entry["length"], *spans, entry["types"])

"""A row of predictions: an ID, a text, its ranked keyphrases, their scores, and the spans of their occurrences."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kpray.corpora.document import Span, rank_spans
from kpray.corpora.reading import CorpusFile
from kpray.corpora.records import parse_record
from kpray.corpora.words import casefold_text
from kpray.errors import InputError

SCORE_DIGITS = 4  # Significant digits. Further ones depend on the hardware and on the batch.


@dataclass(frozen=True)
class Cutoff:
    """Selects among a model's candidates. If either field is set, the model's own cut-off does not apply.

    Attributes:
        top: The maximum number of distinct phrases in a text.
        threshold: The minimum score of a span.
    """

    top: int | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.top is not None and self.top < 1:
            raise InputError(f"top (--top) must be at least 1, got {self.top}")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"threshold (--threshold) must be in [0, 1], got {self.threshold}")

    def select_spans(self, text: str, predicted: Collection[Span], scores: Mapping[Span, float]) -> dict[Span, float]:
        """Return the selected spans with their rounded scores.

        Args:
            text: The text that the spans index.
            predicted: The spans that pass the model's own cut-off.
            scores: The scores of `predicted` and of the other candidates.
        """
        spans = predicted if self == Cutoff() else rank_spans(scores)
        rounded_scores = {span: float(f"{scores[span]:.{SCORE_DIGITS}g}") for span in spans}
        spans = [span for span in spans if rounded_scores[span] >= (self.threshold or 0)]
        keys = {span: casefold_text(_get_phrase(text, span)) for span in spans}
        top_keys = set(list(dict.fromkeys(keys.values()))[: self.top])
        return {span: rounded_scores[span] for span in spans if keys[span] in top_keys}


def read_input_rows(corpus: CorpusFile) -> Iterator[dict[str, str]]:
    """Yield the `id` and the `text` of each row of `corpus`."""
    columns = corpus.columns
    for row_number, row in enumerate(corpus.read_rows(), 1):
        record = parse_record(row, row_number, columns)
        # A single plain-text column is not normalized, so that the offsets are valid in the user's own string.
        cell = row.fields.get(columns.text[0]) if len(columns.text) == 1 and not columns.html else None
        yield {"id": record.id, "text": cell if isinstance(cell, str) else record.text}


def build_prediction(text: str, span_scores: Mapping[Span, float]) -> dict[str, Any]:
    """Return the `keyphrases`, best first, their `scores`, and the `spans` in text order.

    A phrase has the spelling of its first occurrence in `text`, and the score of its best one.
    """
    phrases = {span: _get_phrase(text, span) for span in sorted(span_scores)}
    spellings = {casefold_text(phrase): phrase for phrase in reversed(phrases.values())}
    scores: dict[str, float] = {}
    for span in rank_spans(span_scores):
        scores.setdefault(spellings[casefold_text(phrases[span])], span_scores[span])
    spans = [span._asdict() | {"score": span_scores[span]} for span in phrases]
    return {"keyphrases": list(scores), "scores": list(scores.values()), "spans": spans}


def rebuild_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the row that `predict` writes for the `id`, `text` and `spans` of `row`.

    If `row` has no `scores`, neither does the result, as in the files of kpray versions without scores.
    """
    prediction = build_prediction(row["text"], scores := _read_span_scores(row))
    if "scores" not in row:
        prediction = {"keyphrases": prediction["keyphrases"], "spans": [span._asdict() for span in sorted(scores)]}
    return {"id": str(row["id"]), "text": row["text"], **prediction}


def list_phrase_types(row: Mapping[str, Any]) -> list[str]:
    """Return the type of the best occurrence of each of the row's `keyphrases`."""
    types: dict[str, str] = {}
    for span in rank_spans(_read_span_scores(row)):
        types.setdefault(casefold_text(_get_phrase(row["text"], span)), span.type)
    return list(types.values())


def _read_span_scores(row: Mapping[str, Any]) -> dict[Span, float]:
    return {Span(span["start"], span["end"], span["type"]): span.get("score", 0) for span in row["spans"]}


def _get_phrase(text: str, span: Span) -> str:
    return " ".join(text[span.start : span.end].split())

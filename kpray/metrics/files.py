"""Scoring a file of predictions against a gold file."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kpray.corpora.document import Document, Span
from kpray.corpora.memory import MemoryCorpus
from kpray.corpora.reading import CorpusFile
from kpray.corpora.words import normalize_characters, normalize_word, split_words
from kpray.errors import InputError
from kpray.metrics.alignment import LabelledRow, align_tokens, open_files, read_row_pairs
from kpray.metrics.phrases import stem_tokens
from kpray.metrics.ranked import PhraseRanking, compute_ranked_scores
from kpray.metrics.spans import compute_micro_scores

UNTYPED = Span._field_defaults["type"]

logger = logging.getLogger(__name__)


class Comparison(NamedTuple):
    """The items that are matched in one document: character spans and stemmed phrases.

    The phrase sets exclude absent gold phrases. `ranking` includes them.
    """

    gold_spans: set[Span]
    predicted_spans: set[Span]
    gold_phrases: set[str]
    predicted_phrases: set[str]
    ranking: PhraseRanking


def score_files(gold: Path | MemoryCorpus, predicted: Path | MemoryCorpus, **options: Any) -> dict[str, float]:
    """Return the span scores, the phrase scores and the ranked scores of one corpus file against another.

    The order in which a row lists its phrases is their ranking. Without such an order, F1@M is the only ranked score.

    Args:
        gold: A labelled corpus.
        predicted: A corpus with the same texts, in any format and tokenization, whose labels are predictions.
        **options: Fields of `ReadOptions`.

    Raises:
        InputError: If the files do not have the same documents.
    """
    gold_file, predicted_file = open_files(gold, predicted, options)
    is_ranked = _has_ranked_phrases(predicted_file)
    comparisons = [_compare_rows(*pair, is_ranked) for pair in read_row_pairs(gold_file, predicted_file)]
    gold_spans, predicted_spans, gold_phrases, predicted_phrases, rankings = zip(*comparisons, strict=True)
    gold_types = {span.type for spans in gold_spans for span in spans}
    predicted_types = {span.type for spans in predicted_spans for span in spans}
    if gold_types and predicted_types and gold_types.isdisjoint(predicted_types):
        if {UNTYPED} in (gold_types, predicted_types):
            untyped = gold if gold_types == {UNTYPED} else predicted
            logger.warning("%s has no span types, so only the spans' boundaries are compared", untyped)
            gold_spans, predicted_spans = _remove_types(gold_spans), _remove_types(predicted_spans)
        else:
            logger.warning(
                "%s and %s share no span type, so no span is correct: the first has %s, the second %s",
                *(gold, predicted, min(gold_types), min(predicted_types)),
            )
    span_scores = compute_micro_scores(gold_spans, predicted_spans).to_dict()
    phrase_scores = compute_micro_scores(gold_phrases, predicted_phrases).to_dict("phrase_")
    return span_scores | phrase_scores | compute_ranked_scores(rankings)


def _has_ranked_phrases(file: CorpusFile) -> bool:
    """Return whether `file` has one list of phrases per row. Beside spans or tags, the list must also have `scores`."""
    columns = file.columns
    is_derived_from_spans = (columns.spans or columns.tags) and "scores" not in next(file.read_rows()).fields
    return len(columns.keyphrases) == 1 and not is_derived_from_spans


def _compare_rows(gold: LabelledRow, predicted: LabelledRow, is_ranked: bool) -> Comparison:
    try:
        gold_index, predicted_index = align_tokens(gold.document.words, predicted.document.words)
    except ValueError as error:
        location = predicted.record.location
        raise InputError(f"{location}: not the text of gold document '{gold.document.id}': {error}") from None
    gold_spans = gold_index.convert_spans(gold.document.spans)
    nested_gold_spans = gold_index.convert_spans(_list_all_spans(gold)) - gold_spans
    predicted_spans = predicted_index.convert_spans(_list_all_spans(predicted))
    ignored_spans = nested_gold_spans - predicted_index.convert_spans(predicted.document.spans)

    # A phrase with a span is spelled in the gold file's words, so that `do n't` equals `don't`.
    stems = {
        gold_index.characters[start:end]: stem_tokens(gold_index.slice_words(start, end))
        for start, end, _ in (*sorted(predicted_spans), *sorted(nested_gold_spans | gold_spans))
    }
    gold_phrases, ranked_phrases = set(_stem_phrases(gold.document, stems)), _stem_phrases(predicted.document, stems)
    text = f" {stem_tokens(gold_index.words)} "
    absent_phrases = {phrase for phrase in gold_phrases - set(stems.values()) if f" {phrase} " not in text}
    present_phrases = gold_phrases - absent_phrases, set(ranked_phrases) - absent_phrases
    ranking = PhraseRanking(gold_phrases, set(ranked_phrases), ranked_phrases if is_ranked else None)
    return Comparison(gold_spans, predicted_spans - ignored_spans, *present_phrases, ranking)


def _list_all_spans(row: LabelledRow) -> Sequence[Span]:
    """Return the row's spans, including the overlapping ones that its document drops."""
    return row.document.spans if row.record.tokens is None else row.record.spans


def _stem_phrases(document: Document, stems: dict[str, str]) -> list[str]:
    """Return the distinct stems of the document's phrases, in order."""
    phrases = (
        stems.get(normalize_characters(phrase)) or stem_tokens(map(normalize_word, split_words(phrase)))
        for phrase in document.phrases
    )
    return list(dict.fromkeys(filter(None, phrases)))


def _remove_types(documents: Sequence[set[Span]]) -> tuple[set[Span], ...]:
    return tuple({Span(start, end) for start, end, _ in spans} for spans in documents)

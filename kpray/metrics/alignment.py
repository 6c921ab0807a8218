"""Aligning a file of predictions with a gold file: rows by ID or order, and tokens by their characters."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from kpray.corpora.document import Document, Span
from kpray.corpora.formats.streams import Stream
from kpray.corpora.memory import MemoryCorpus
from kpray.corpora.reading import CorpusFile, build_documents, open_corpus
from kpray.corpora.records import Record
from kpray.corpora.spec import ReadOptions
from kpray.corpora.words import normalize_word, split_words
from kpray.errors import InputError

# The Penn Treebank's escapes, and the quotation marks that its tokenizers rewrite.
_TREEBANK_TOKENS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_TREEBANK_TOKENS |= {"``": '"', "''": '"', "“": '"', "”": '"', "`": "'", "‘": "'"}
NATIVE_COLUMNS = frozenset({"id", "text", "keyphrases", "scores", "spans"})

logger = logging.getLogger(__name__)


class LabelledRow(NamedTuple):
    """A row as read, and its document, whose ID is unique in the file."""

    record: Record
    document: Document


def read_row_pairs(gold_file: CorpusFile, predicted_file: CorpusFile) -> list[tuple[LabelledRow, LabelledRow]]:
    """Return each labelled gold row with its prediction: paired by ID if the files share IDs, else by order.

    Raises:
        InputError: If a document is missing from either file.
    """
    gold_path, predicted_path = gold_file.path, predicted_file.path
    predicted_file.require_label_column()
    gold, predicted = _build_rows(list(gold_file.read_gold_records())), _build_rows(list(predicted_file.read_records()))
    labelled = [row for row in gold if row.record.labelled]
    gold_ids, predicted_by_id = {row.document.id for row in gold}, {row.document.id: row for row in predicted}
    if gold_file.columns.id and predicted_file.columns.id and not gold_ids.isdisjoint(predicted_by_id):
        if missing := [row.document.id for row in labelled if row.document.id not in predicted_by_id]:
            raise InputError(f"{predicted_path} lacks {len(missing)} of the ids in {gold_path}, first '{missing[0]}'")
        if extra := next((row for row in predicted if row.document.id not in gold_ids), None):
            remedy = "predict on the gold file itself, so that both files have the same documents"
            raise InputError(f"{extra.record.location}: the id '{extra.document.id}' is not in {gold_path}; {remedy}")
        predicted = [predicted_by_id[row.document.id] for row in labelled]
    elif len(predicted) == len(gold):
        predicted = [row for row, gold_row in zip(predicted, gold, strict=True) if gold_row.record.labelled]
    elif len(predicted) != len(labelled):
        raise InputError(f"{gold_path} has {len(gold)} documents but {predicted_path} has {len(predicted)}")
    _warn_of_unlabelled(gold, "gold rows without labels are not scored")
    _warn_of_unlabelled(predicted, "rows without labels count as predicting no keyphrases")
    return list(zip(labelled, predicted, strict=True))


def open_files(
    gold: Path | MemoryCorpus, predicted: Path | MemoryCorpus, options: Mapping[str, Any]
) -> tuple[CorpusFile, CorpusFile]:
    """Open both files with `options`. If exactly one has the native columns, column options apply to the other."""
    gold_columns, predicted_columns = map(_read_native_columns, (gold, predicted))
    native_options = {name: value for name, value in options.items() if name in ("html", "separator")}
    gold_options = native_options if gold_columns and not predicted_columns else dict(options)
    predicted_options = native_options if predicted_columns and not gold_columns else dict(options)
    if "spans" in predicted_columns:  # `predict` has removed the HTML already, and the offsets exclude it.
        predicted_options["html"] = False
    return open_corpus(gold, **gold_options), open_corpus(predicted, **predicted_options)


def _read_native_columns(source: Path | MemoryCorpus) -> set[str]:
    """Return the columns if they are all those that `predict` writes, or for JSON Lines some of them; else none."""
    is_json_lines = isinstance(source, Path) and Stream(source).suffix == ".jsonl" and not source.is_dir()
    try:
        columns = set(next(CorpusFile(source, ReadOptions(), ignore_labels=True).read_rows()).fields)
    except InputError:  # The file needs the user's options.
        return set()
    required_columns = {"text", "keyphrases"} if is_json_lines else NATIVE_COLUMNS
    return columns if required_columns <= columns <= NATIVE_COLUMNS else set()


def _build_rows(records: list[Record]) -> list[LabelledRow]:
    return list(map(LabelledRow, records, build_documents(records)))


def _warn_of_unlabelled(rows: list[LabelledRow], consequence: str) -> None:
    if unlabelled := [row for row in rows if not row.record.labelled]:
        logger.warning("%s: %s (%d of %d rows)", unlabelled[0].record.location, consequence, len(unlabelled), len(rows))


class CharacterIndex:
    """A document's normalized characters without whitespace, which are equal under every tokenization."""

    def __init__(self, tokens: Sequence[str]) -> None:
        parts = list(map(_normalize_token, tokens))
        self.words = list(chain.from_iterable(parts))
        self._word_starts = [0, *accumulate(map(len, self.words))]
        self._token_starts = [self._word_starts[count] for count in accumulate(map(len, parts), initial=0)]
        self.characters = "".join(self.words)

    def convert_spans(self, spans: Iterable[Span]) -> set[Span]:
        """Return the spans of tokens as spans of `characters`."""
        return {Span(self._token_starts[span.start], self._token_starts[span.end], span.type) for span in spans}

    def slice_words(self, start: int, end: int) -> list[str]:
        """Return the words in `characters[start:end]`. The first and the last may be partial."""
        starts = self._word_starts
        indices = range(bisect_right(starts, start) - 1, bisect_left(starts, end))
        return [self.characters[max(start, starts[index]) : min(end, starts[index + 1])] for index in indices]

    def find_word(self, offset: int) -> tuple[int, str]:
        """Return the number, from 1, and the text of the word at `offset`. Past the end, the text is empty."""
        index = bisect_right(self._word_starts, offset) - 1
        return index + 1, "".join(self.words[index : index + 1])


def align_tokens(gold_tokens: Sequence[str], predicted_tokens: Sequence[str]) -> tuple[CharacterIndex, CharacterIndex]:
    """Return both indices, which have equal `characters`. Raise ValueError, naming the word, if the texts differ."""
    gold = CharacterIndex(gold_tokens)
    predicted = gold if predicted_tokens == gold_tokens else CharacterIndex(predicted_tokens)
    # `predict` copies a sheet's cell with the apostrophe that protects it from being read as a formula.
    if predicted.characters == f"'{gold.characters}" and predicted_tokens[0] == "'":
        predicted = CharacterIndex(["", *predicted_tokens[1:]])
    elif gold.characters == f"'{predicted.characters}" and gold_tokens[0] == "'":
        gold = CharacterIndex(["", *gold_tokens[1:]])
    if gold.characters != predicted.characters:
        gold = CharacterIndex([_TREEBANK_TOKENS.get(token, token) for token in gold_tokens])
        predicted = CharacterIndex([_TREEBANK_TOKENS.get(token, token) for token in predicted_tokens])
    if gold.characters != predicted.characters:
        pairs = enumerate(zip_longest(gold.characters, predicted.characters))
        offset = next(index for index, (expected, actual) in pairs if expected != actual)
        number, word = predicted.find_word(offset)
        raise ValueError(f"word {number} is '{word}', not '{gold.find_word(offset)[1]}'")
    return gold, predicted


@lru_cache(maxsize=2**17)
def _normalize_token(token: str) -> tuple[str, ...]:
    return tuple(map(normalize_word, split_words(token)))

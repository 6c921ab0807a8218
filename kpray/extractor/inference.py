"""A trained model as a function from texts to their keyphrases."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

from kpray.arguments import Integer, Number, validate_arguments
from kpray.corpora import legacy_words, words
from kpray.corpora.document import Document, Span
from kpray.corpora.formats.streams import replace_surrogates
from kpray.corpora.loading import open_unlabelled_file
from kpray.corpora.memory import MemoryCorpus
from kpray.engine.hardware import Hardware
from kpray.errors import InputError
from kpray.extractor.rows import Cutoff, build_prediction, read_input_rows
from kpray.extractor.serialization import load_model, validate_model_directory
from kpray.methods.base import ExportedModel
from kpray.process import preserve_process_state

BATCH_SIZE = 512  # Texts.
_USAGE = "expected a string for extractor(text), or a list of strings, a DataFrame or a Dataset for extractor.predict"


class Extractor:
    """Extracts keyphrases with a model that `kpray train` or `kpray export` saved.

    Args:
        model: The model's directory, or a model in memory.
        hardware: The device and precision to load the model with. The default is a GPU if there is a usable one.
    """

    @preserve_process_state()
    def __init__(self, model: str | Path | ExportedModel, hardware: Hardware | None = None) -> None:
        # Text must be split into words by the rules that the model was trained with.
        has_legacy_words = isinstance(model, str | Path) and validate_model_directory(Path(model)).format == 1
        self._splitter = legacy_words if has_legacy_words else words
        if isinstance(model, str | Path):
            model = load_model(Path(model), hardware or Hardware.detect(gpu_fraction=1))
        self._model = model

    def __call__(self, text: str, *, top: int | None = None, threshold: float | None = None) -> list[str]:
        """Return the distinct keyphrases of `text`, best first. `top` and `threshold` are as for `predict`."""
        if not isinstance(text, str):
            raise InputError(_USAGE)
        return self.predict([text], top=top, threshold=threshold)[0]["keyphrases"]

    def predict(self, texts: Any, *, top: int | None = None, threshold: float | None = None) -> list[dict[str, Any]]:
        """Predict the keyphrases of several texts.

        Args:
            texts: A list or Series of strings, or a DataFrame or Hugging Face Dataset with a column of text.
            top: Return this many phrases for each text, if it has so many candidates, instead of the model's choice.
            threshold: Return the phrases with at least this score, in [0, 1], instead of the model's choice. With
                `top`, both limits apply.

        Returns:
            One dict per text. `keyphrases` lists its distinct keyphrases, best first, and `scores` their scores.
            `spans` has the `start`, `end`, `type` and `score` of each occurrence, with offsets in characters.

        Raises:
            InputError: `texts` is a single string, or one of its items is not a string.
        """
        cutoff = _parse_cutoff(top, threshold)
        return [row for batch in batched(_read_texts(texts), BATCH_SIZE) for row in self._predict_batch(batch, cutoff)]

    def _predict_batch(self, texts: Sequence[str], cutoff: Cutoff) -> Iterator[dict[str, Any]]:
        valid_texts = list(map(replace_surrogates, texts))
        prediction = self._model.predict_documents(list(map(self._build_document, valid_texts)))
        assert prediction.span_scores is not None
        all_offsets = map(self._splitter.find_word_offsets, valid_texts)
        results = zip(texts, all_offsets, prediction.spans, prediction.span_scores, strict=True)
        for text, offsets, word_spans, word_scores in results:
            spans = [_convert_to_characters(span, offsets) for span in word_spans]
            scores = {_convert_to_characters(span, offsets): score for span, score in word_scores.items()}
            yield build_prediction(text, cutoff.select_spans(text, spans, scores))

    def _build_document(self, text: str) -> Document:
        """Normalize `text` as the corpus readers do."""
        normalized_words = tuple(unicodedata.normalize("NFC", word) for word in self._splitter.split_words(text))
        return Document("", unicodedata.normalize("NFC", text).strip(), normalized_words)


def _convert_to_characters(span: Span, word_offsets: Sequence[tuple[int, int]]) -> Span:
    return Span(word_offsets[span.start][0], word_offsets[span.end - 1][1], span.type)


@validate_arguments
def _parse_cutoff(top: Integer | None, threshold: Number | None) -> Cutoff:
    return Cutoff(top, threshold)


def _read_texts(texts: Any) -> list[str]:
    """Return the strings of a one-dimensional iterable, or the text column of a DataFrame or Dataset."""
    if hasattr(texts, "columns") or hasattr(texts, "features"):
        return [row["text"] for row in read_input_rows(open_unlabelled_file(MemoryCorpus(texts), {}))]
    is_sequence = isinstance(texts, Iterable) and not isinstance(texts, Mapping | str | bytes)
    items = list(texts) if is_sequence else []
    if not (is_sequence and all(isinstance(item, str) for item in items)):
        raise InputError(_USAGE)
    return items

"""The settings of `--format transformers`. This module imports no torch, so that they are validated quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kpray.corpora.document import Document
from kpray.errors import InputError, suggest_choice
from kpray.models import ModelFiles, find_model
from kpray.models.layout import read_config
from kpray.settings import DEFAULT_EMBEDDER

MODEL_FORMATS = ("kpray", "transformers")
ENGLISH_STUDENT, MULTILINGUAL_STUDENT = DEFAULT_EMBEDDER, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_NON_ASCII_FRACTION = 0.02  # Of the words. English text has fewer, and most other languages have many more.

# In transformers, the token classifier of these architectures is one linear layer, as in kpray.
CLASSIFIER_MODEL_TYPES = ("albert", "bert", "camembert", "distilbert", "electra", "mpnet", "roberta", "xlm-roberta")


@dataclass(frozen=True)
class Student:
    """The encoder that a model is distilled into.

    Attributes:
        model: The user's choice. None keeps a tagger's own encoder, and otherwise selects a MiniLM.
        token_count: The number of tokens to train on, over all epochs, or None for the default.
    """

    model: ModelFiles | None = None
    token_count: int | None = None

    def resolve_model(self, documents: Sequence[Document]) -> ModelFiles:
        """Return `model`, or else the default for the script of `documents`."""
        return self.model or _find_student(select_default_student(documents))


def select_default_student(documents: Sequence[Document]) -> str:
    """Return the name of the English encoder if nearly all words are ASCII, and else that of the multilingual one."""
    words = [word for document in documents for word in document.words if word[:1].isalpha()]
    is_english = sum(not word.isascii() for word in words) <= MAX_NON_ASCII_FRACTION * len(words)
    return ENGLISH_STUDENT if is_english else MULTILINGUAL_STUDENT


def parse_student(model_format: str, name: str | None, token_count: int | None) -> Student | None:
    """Validate the options `format`, `student` and `student_tokens`. Return None for kpray's own format."""
    if model_format not in MODEL_FORMATS:
        raise InputError(f"unknown format (--format) '{model_format}'; {suggest_choice(model_format, MODEL_FORMATS)}")
    if model_format == "kpray":
        if name is not None or token_count is not None:
            raise InputError("student (--student) and student_tokens (--student-tokens) need --format transformers")
        return None
    if token_count is not None and token_count < 1:
        raise InputError(f"student_tokens (--student-tokens) must be at least 1, got {token_count}")
    return Student(None if name is None else _find_student(name), token_count)


def _find_student(name: str) -> ModelFiles:
    model = find_model(name, Path(), download=True)
    assert model
    model_type = read_config(model.get_source_directory() / "config.json").get("model_type")
    if model_type not in CLASSIFIER_MODEL_TYPES:
        raise InputError(f"student '{name}' must be one of {', '.join(CLASSIFIER_MODEL_TYPES)}, got {model_type}")
    return model

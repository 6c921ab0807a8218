"""PatternRank's part-of-speech taggers, its candidate phrases, and their ranking by cosine similarity."""

import pkgutil
import re
from collections.abc import Callable, Sequence
from importlib.machinery import PathFinder
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from kpray.corpora.document import Document, Span, rank_spans
from kpray.corpora.words import casefold_text
from kpray.errors import InputError
from kpray.files import compute_file_sha256
from kpray.methods.base import Prediction
from kpray.methods.common.decoding import add_repeated_phrases, get_folded_words

# A part-of-speech tagger maps a document's words to their Penn Treebank tags.
type PosTagger = Callable[[list[str]], Sequence[str]]

SPACY_MODEL = "en_core_web_sm"

type Phrase = tuple[str, ...]

DOCUMENT_BATCH_SIZE = 512

# A tagger can mistake these English stop words and parts of contractions for adjectives or nouns.
_FUNCTION_WORDS = "i am can will few more most only other own same such very above further"
_CONTRACTION_PARTS = "d ll m re s t ve ain aren couldn didn doesn don hadn hasn haven isn shouldn wasn weren won wouldn"
STOP_WORDS = frozenset(f"{_FUNCTION_WORDS} {_CONTRACTION_PARTS}".split())


def _load_textblob_tagger() -> PosTagger:
    from textblob.en import parser

    return lambda words: [tag for _, tag in parser.find_tags(words)]


def _load_spacy_tagger() -> PosTagger:
    try:
        import spacy

        pipeline = spacy.load(SPACY_MODEL, exclude=["parser", "lemmatizer", "ner"])
    except (ImportError, OSError) as error:
        command = f"pip install spacy && python -m spacy download {SPACY_MODEL}"
        raise InputError(f"pos_tagger 'spacy' requires `{command}` on each machine that runs trials") from error
    return lambda words: [token.tag_ for token in pipeline(spacy.tokens.Doc(pipeline.vocab, words))]


_BUILTIN_LOADERS = {"textblob": _load_textblob_tagger, "spacy": _load_spacy_tagger}


def validate_tagger_name(name: str) -> str:
    """Return `name` if it is a built-in tagger or has the form `module:function`. Nothing is imported."""
    if name not in _BUILTIN_LOADERS and not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", name):
        raise ValueError(f"expected {', '.join(_BUILTIN_LOADERS)} or module:function")
    return name


def hash_tagger_module(name: str) -> str | None:
    """Return the hash of the module file of `module:function`, or None if it is not on sys.path. Imports nothing."""
    if name in _BUILTIN_LOADERS:
        return None
    spec, search_path = None, None
    for module_name in name.partition(":")[0].split("."):
        if not (spec := PathFinder.find_spec(module_name, search_path)):
            return None
        search_path = list(spec.submodule_search_locations or [])
    return compute_file_sha256(Path(spec.origin)) if spec and spec.origin and Path(spec.origin).is_file() else None


def load_pos_tagger(name: str) -> PosTagger:
    """Return the built-in tagger or the `module:function` that `name` refers to, or raise InputError."""
    if name in _BUILTIN_LOADERS:
        return _BUILTIN_LOADERS[name]()
    try:
        tagger = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"pos_tagger '{name}' cannot be imported where the trial runs: {error}") from error
    if not callable(tagger):
        raise InputError(f"pos_tagger '{name}' is not a function")
    return tagger


def find_candidates(words: Sequence[str], tagger: PosTagger) -> dict[Phrase, Span]:
    """Map each case-folded phrase of any number of adjectives and at least one noun to its first span.

    A stop word or a symbol ends a phrase, regardless of its tag.

    Raises:
        InputError: `tagger` does not return one string per word.
    """
    tags = list(tagger(list(words))) if words else []
    if len(tags) != len(words) or not all(isinstance(tag, str) for tag in tags):
        raise InputError(f"pos_tagger must return one string, such as 'NN', for each of {len(words)} words")
    words = tuple(map(casefold_text, words))
    initials = "".join(tag[0] if tag and _is_content_word(word) else "-" for word, tag in zip(words, tags, strict=True))
    candidates: dict[Phrase, Span] = {}
    for match in re.finditer("J*N+", initials):
        candidates.setdefault(words[match.start() : match.end()], Span(*match.span()))
    return candidates


def _is_content_word(word: str) -> bool:
    return word not in STOP_WORDS and any(map(str.isalnum, word))


class PatternRanker:
    """Ranks candidates. Each document is ranked once and each candidate is embedded once, for all evaluations."""

    def __init__(self, tagger: PosTagger, embed: Callable[[Sequence[str]], np.ndarray]) -> None:
        """`embed` maps texts to unit vectors."""
        self._tagger, self._embed = tagger, embed
        self._phrase_vectors: dict[Phrase, np.ndarray] = {}
        self._cosines: dict[Document, dict[Span, float]] = {}
        self.report: dict[str, Any] = {}

    def predict_documents(self, documents: Sequence[Document], top_n: int) -> Prediction:
        """Mark every occurrence of each document's `top_n` best phrases. A span's score is its phrase's cosine."""
        new_documents = [document for document in dict.fromkeys(documents) if document not in self._cosines]
        for batch in batched(new_documents, DOCUMENT_BATCH_SIZE):
            self._score_candidates(batch)
        spans, span_scores = [], []
        for document in documents:
            cosines = self._cosines[document]
            by_phrase = {get_folded_words(document, span): cosine for span, cosine in cosines.items()}
            spans.append(add_repeated_phrases(document, rank_spans(cosines)[:top_n]))
            span_scores.append(cosines | {span: by_phrase[get_folded_words(document, span)] for span in spans[-1]})
        return Prediction(spans, span_scores=span_scores)

    def _score_candidates(self, documents: Sequence[Document]) -> None:
        candidates = [find_candidates(document.words, self._tagger) for document in documents]
        if new_phrases := sorted(set[Phrase]().union(*candidates).difference(self._phrase_vectors)):
            self._phrase_vectors.update(zip(new_phrases, self._embed(list(map(" ".join, new_phrases))), strict=True))
        document_vectors = self._embed([document.text for document in documents])
        for document, phrases, vector in zip(documents, candidates, document_vectors, strict=True):
            self._cosines[document] = {span: float(self._phrase_vectors[key] @ vector) for key, span in phrases.items()}

"""Version 1 of the word splitter, which format 1 models and stored trial IDs depend on. It must never change."""

import re
from collections.abc import Sequence

import regex

from kpray.corpora import words as current_words
from kpray.corpora.document import Document

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(rf"[\w--[{_UNSPACED_SCRIPTS}]]+|[^\s\u200b\ufeff]\p{{M}}*", regex.V1)
_ASCII_WORD = re.compile(r"\w+|\S", re.ASCII)


def split_words(text: str) -> tuple[str, ...]:
    """Return the words of `text` under the rules of version 1."""
    return tuple((_ASCII_WORD if text.isascii() else _WORD).findall(text))


def find_word_offsets(text: str) -> list[tuple[int, int]]:
    """Return the start and end character offsets of each word of `split_words(text)`."""
    return [match.span() for match in (_ASCII_WORD if text.isascii() else _WORD).finditer(text)]


def count_leading_words(words: Sequence[str], first_line: str) -> int:
    """Return how many of a text's `words`, which come from either splitter, are in its `first_line`."""
    legacy_words = split_words(first_line)
    is_legacy = tuple(words[: len(legacy_words)]) == legacy_words
    return len(legacy_words if is_legacy else current_words.split_words(first_line))


def depends_on_word_rules(document: Document) -> bool:
    """Return whether the document's phrase scores or sampler features can differ from those under version 1."""
    texts = (text for text in (document.text, *document.phrases) if not text.isascii())
    has_changed_words = any(split_words(text) != current_words.split_words(text) for text in texts)
    return has_changed_words or bool(current_words.find_respelled_phrases(document))

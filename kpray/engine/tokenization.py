"""Tokenizing words, and splitting documents into overlapping windows that fit an encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

OVERLAP_FRACTION = 0.25  # The maximum fraction of a window that the next window repeats.
_CONTEXT_WORD = "a"


@dataclass(frozen=True, eq=False)
class Window:
    """One input sequence. Each word of a document is assigned to exactly one window, and is context in the others.

    Attributes:
        ids: The token IDs, including special tokens.
        first_token_indices: The index in `ids` at which each assigned word starts.
        word_slice: The indices of the assigned words in the document.
        end_token_index: The index in `ids` just after the last assigned word.
    """

    ids: np.ndarray
    first_token_indices: np.ndarray
    word_slice: slice
    end_token_index: int = 0

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def word_token_counts(self) -> np.ndarray:
        """The number of tokens of each assigned word."""
        return np.diff(self.first_token_indices, append=self.end_token_index)


class WindowTokenizer:
    """Tokenizes each distinct word once. A window's token IDs equal those of its words joined by spaces.

    Args:
        backend: A Hugging Face tokenizer.
        uses_word_context: Whether a word is tokenized after a space unless it starts a window. By default, this is
            true if `backend` distinguishes the two positions, as ModernBERT's tokenizer does.
    """

    def __init__(self, backend: Any, uses_word_context: bool | None = None) -> None:
        self.backend = backend
        self._token_ids: dict[str, list[int]] = {}
        self._initial_token_ids: dict[str, list[int]] = {}
        probe = backend(_CONTEXT_WORD, return_special_tokens_mask=True)
        start, last = np.flatnonzero(np.array(probe["special_tokens_mask"]) == 0)[[0, -1]]
        self._prefix_ids, self._suffix_ids = probe["input_ids"][:start], probe["input_ids"][last + 1 :]
        self._context_ids, pair_ids = self._encode_texts([_CONTEXT_WORD, f"{_CONTEXT_WORD} {_CONTEXT_WORD}"])
        self.uses_word_context = 2 * self._context_ids != pair_ids if uses_word_context is None else uses_word_context
        self._unknown_ids = [backend.unk_token_id or 0]  # A word without tokens still needs one to carry its label.

    def split_into_windows(
        self, documents: Sequence[Sequence[str]], max_length: int, truncate: bool = False
    ) -> list[list[Window]]:
        """Return the windows of each document.

        Args:
            documents: The words of each document.
            max_length: The maximum number of tokens in a window, including special tokens.
            truncate: Whether to return only each document's first window, which omits the remaining words.
        """
        if new_words := list(set(chain.from_iterable(documents)).difference(self._token_ids)):
            self._token_ids.update(zip(new_words, self._tokenize_words(new_words), strict=True))
        max_tokens = max_length - len(self._prefix_ids) - len(self._suffix_ids)
        return [self._split_document(words, max_tokens, truncate) for words in documents]

    def _encode_texts(self, texts: list[str]) -> list[list[int]]:
        return self.backend(texts, add_special_tokens=False, verbose=False)["input_ids"]

    def _tokenize_words(self, words: list[str]) -> list[list[int]]:
        context, offset = (f"{_CONTEXT_WORD} ", len(self._context_ids)) if self.uses_word_context else ("", 0)
        return [ids[offset:] or self._unknown_ids for ids in self._encode_texts([context + word for word in words])]

    def _get_initial_token_ids(self, word: str) -> list[int]:
        """Return the token IDs of `word` at the start of a text."""
        if not self.uses_word_context:
            return self._token_ids[word]
        if word not in self._initial_token_ids:
            self._initial_token_ids[word] = self._encode_texts([word])[0] or self._unknown_ids
        return self._initial_token_ids[word]

    def _split_document(self, words: Sequence[str], max_tokens: int, truncate: bool) -> list[Window]:
        token_ids = [self._token_ids[word] for word in words]
        if max(map(len, token_ids), default=0) > max_tokens:
            token_ids = [ids[:max_tokens] for ids in token_ids]
        offsets = np.cumsum([0, *map(len, token_ids)])

        def fill_window(start: int) -> tuple[list[int], int]:
            """Return the token IDs of the word at `start`, and the end of the window that starts with it."""
            initial_ids = self._get_initial_token_ids(words[start])[:max_tokens]
            max_offset = offsets[start + 1] - len(initial_ids) + max_tokens
            return initial_ids, int(np.searchsorted(offsets, max_offset, "right")) - 1

        # A window contains words[start:end], of which words[assigned_start:assigned_end] are assigned to it.
        windows, start, assigned_start = [], 0, 0
        while assigned_start < len(words):
            initial_ids, end = fill_window(start)
            next_start = end
            if end < len(words) and not truncate:
                # The next window starts inside this one, late enough to contain at least one new word.
                min_offset = max(offsets[end] - max_tokens * OVERLAP_FRACTION, offsets[end + 1] - max_tokens)
                next_start = max(start + 1, int(np.searchsorted(offsets, min_offset)))
                while fill_window(next_start)[1] <= end:  # Its first word can have more tokens without the space.
                    next_start += 1
            assigned_end = (next_start + end + 1) // 2
            head_ids = [*self._prefix_ids, *initial_ids]
            ids = np.array([*head_ids, *chain.from_iterable(token_ids[start + 1 : end]), *self._suffix_ids])
            boundaries = offsets[assigned_start : assigned_end + 1] - offsets[start + 1] + len(head_ids)
            if assigned_start == start:
                boundaries[0] = len(self._prefix_ids)
            windows.append(Window(ids, boundaries[:-1], slice(assigned_start, assigned_end), int(boundaries[-1])))
            if truncate:
                break
            start, assigned_start = next_start, assigned_end
        return windows


@dataclass(frozen=True)
class WindowSplitter:
    """A tokenizer with the window settings of one model. `Pretrained.create_splitter` creates it."""

    tokenizer: WindowTokenizer
    max_length: int
    truncate: bool = False

    def split(self, documents: Sequence[Sequence[str]]) -> list[list[Window]]:
        """Return the windows of each document, given its words."""
        return self.tokenizer.split_into_windows(documents, self.max_length, self.truncate)

"""Synthetic corpora, a tokenizer trained on them, and encoders with random weights. Nothing is downloaded."""

import copy
import json
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModel, RobertaTokenizer

from benchmarks.shapes import SHAPES, sample_lengths

SYLLABLES = ["".join(pair) for pair in product("bdfgklmnprstvz", "aeiou")]
VOCABULARY_SIZE = 20_000  # words; the tokenizer has fewer tokens, so rare words split into subwords
TOKENIZER_SIZE = 8_000
TOPIC_COUNT, PHRASES_PER_TOPIC = 20, 3
TOKENS_PER_WORD = 1.15


class Language:
    """Words with Zipf frequencies. Each topic has its own keyphrases, so labels can be learned and texts cluster."""

    def __init__(self) -> None:
        self._rng = rng = np.random.default_rng(0)
        self._words = np.array(["".join(rng.choice(SYLLABLES, rng.integers(1, 4))) for _ in range(VOCABULARY_SIZE)])
        frequencies = 1 / np.arange(1, VOCABULARY_SIZE + 1)
        self._cumulative = np.cumsum(frequencies) / frequencies.sum()
        self._phrases = [[self._make_phrase() for _ in range(PHRASES_PER_TOPIC)] for _ in range(TOPIC_COUNT)]

    def make_documents(self, count: int) -> list[dict]:
        """Return rows with `text` and `keyphrases`, as long as forum questions."""
        rows = []
        for length in sample_lengths(count, self._rng):
            phrases = self._phrases[self._rng.integers(TOPIC_COUNT)]
            words = self._sample_words(int(length / TOKENS_PER_WORD))
            for phrase in phrases:
                words.insert(self._rng.integers(len(words)), phrase)
            rows.append({"text": " ".join(words), "keyphrases": phrases})
        return rows

    def make_typed_sentences(self, count: int) -> list[dict]:
        """Return rows with `tokens` and `tags`: about 25 words with one span, whose type is its topic."""
        rows = []
        for topic in self._rng.integers(TOPIC_COUNT, size=count):
            before, after = (self._sample_words(size) for size in self._rng.integers(4, 20, 2))
            phrase = self._rng.choice(self._phrases[topic]).split()
            tags = [f"{'I' if index else 'B'}-topic{topic}" for index in range(len(phrase))]
            rows.append({"tokens": before + phrase + after, "tags": ["O"] * len(before) + tags + ["O"] * len(after)})
        return rows

    def _make_phrase(self) -> str:
        return " ".join("".join(self._rng.choice(SYLLABLES, 3)) + "x" for _ in range(self._rng.integers(1, 3)))

    def _sample_words(self, count: int) -> list[str]:
        return self._words[np.searchsorted(self._cumulative, self._rng.random(count))].tolist()


def write_rows(path: Path, rows: Iterable[dict]) -> None:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def train_tokenizer(texts: Iterable[str]) -> RobertaTokenizer:
    bpe = ByteLevelBPETokenizer(add_prefix_space=True)
    special_tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    bpe.train_from_iterator(texts, TOKENIZER_SIZE, show_progress=False, special_tokens=special_tokens)
    model = json.loads(bpe.to_str())["model"]
    return RobertaTokenizer(vocab=model["vocab"], merges=list(map(tuple, model["merges"])), model_max_length=512)


def write_encoder(directory: Path, shape: str, tokenizer: RobertaTokenizer) -> None:
    transformers.logging.disable_progress_bar()
    config = copy.deepcopy(SHAPES[shape])
    config.pad_token_id = tokenizer.pad_token_id
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def write_embedder(directory: Path, shape: str, tokenizer: RobertaTokenizer) -> None:
    write_encoder(directory, shape, tokenizer)
    embedder = SentenceTransformer(str(directory), device="cpu", local_files_only=True)
    embedder.max_seq_length = 256
    embedder.save(str(directory), create_model_card=False)

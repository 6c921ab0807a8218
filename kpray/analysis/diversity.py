"""Lexical diversity, as McCarthy and Jarvis (2010) define it and the `lexicalrichness` package computes it."""

import math
import string
from collections.abc import Sequence
from random import Random
from statistics import fmean

import numpy as np
import regex
from scipy.optimize import minimize_scalar

from kpray.corpora.words import split_words

MTLD_TTR_THRESHOLD = 0.72
VOCD_SAMPLE_SIZES = range(35, 51)
VOCD_SAMPLES_PER_SIZE, VOCD_FIT_COUNT, VOCD_SEED = 100, 3, 42

# Punctuation becomes a space; digits and dashes are deleted.
_TRANSLATION_TABLE = str.maketrans(string.punctuation, " " * len(string.punctuation), string.digits + "-–—")
_UNSPACED_SCRIPT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Line_Break=Complex_Context}]")


def tokenize_text(text: str) -> list[str]:
    """Return lower-cased tokens. Unlike in `lexicalrichness`, scripts without spaces are split into characters."""
    tokens = []
    for token in text.lower().translate(_TRANSLATION_TABLE).split():
        is_unspaced = _UNSPACED_SCRIPT.search(token)
        tokens += [part for part in split_words(token) if part[0].isalpha()] if is_unspaced else [token]
    return tokens


def compute_ttr(tokens: Sequence[str]) -> float:
    """Return the type-token ratio (TTR), the fraction of `tokens` that are distinct, or NaN if there are none."""
    return len(set(tokens)) / len(tokens) if tokens else math.nan


def compute_mtld(tokens: Sequence[str]) -> float:
    """Return the mean length of a segment whose TTR stays above 0.72, averaged over both reading directions."""
    return fmean(len(tokens) / (_count_factors(order) or 1) for order in (tokens, tokens[::-1])) if tokens else math.nan


def compute_vocd(tokens: Sequence[str]) -> float:
    """Return the D that best fits TTR(n) = (D / n)(√(1 + 2n / D) − 1) to random samples of 35 to 50 tokens.

    The result is NaN for 50 tokens or fewer, and if no token repeats, which makes D infinite.
    """
    if len(tokens) <= max(VOCD_SAMPLE_SIZES) or compute_ttr(tokens) == 1:
        return math.nan
    rng = Random(VOCD_SEED)

    def estimate_ttr(sample_size: int) -> float:
        return fmean(compute_ttr(rng.sample(tokens, sample_size)) for _ in range(VOCD_SAMPLES_PER_SIZE))

    return fmean(_fit_vocd([estimate_ttr(size) for size in VOCD_SAMPLE_SIZES]) for _ in range(VOCD_FIT_COUNT))


def _count_factors(tokens: Sequence[str]) -> float:
    """Return the number of segments that reach `MTLD_TTR_THRESHOLD`, plus a fraction for the remainder."""
    factor_count, length, terms = 0, 0, set()
    for token in tokens:
        length += 1
        terms.add(token)
        if len(terms) / length <= MTLD_TTR_THRESHOLD:
            factor_count, length, terms = factor_count + 1, 0, set()
    return factor_count + ((1 - len(terms) / length) / (1 - MTLD_TTR_THRESHOLD) if length else 0)


def _fit_vocd(mean_ttrs: Sequence[float]) -> float:
    def compute_squared_error(log_d: float) -> float:
        ratios = np.array(VOCD_SAMPLE_SIZES) / math.exp(log_d)
        return np.square((np.sqrt(1 + 2 * ratios) - 1) / ratios - mean_ttrs).sum()

    return math.exp(minimize_scalar(compute_squared_error, bounds=(-10, 20), options={"xatol": 1e-8}).x)

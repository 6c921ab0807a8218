"""Lexical diversity metrics, compared with the `lexicalrichness` package."""

import math

import pytest
from lexicalrichness import LexicalRichness

from kpray.analysis.diversity import compute_mtld, compute_ttr, compute_vocd, tokenize_text

EDGE_CASE_TEXT = "Re-use 3D x86-64 well—known–ish snake_case it’s $5, (İ) Straße; Ёлка ёлка naïve… a.b a.b 42\u00a0end"


@pytest.mark.parametrize("documents", [3, 120])
def test_the_metrics_agree_with_lexicalrichness(demo, documents):
    text = " ".join([EDGE_CASE_TEXT, *(document.text for document in demo.pool[:documents])])
    reference, tokens = LexicalRichness(text), tokenize_text(text)
    assert tokens == reference.wordlist
    assert compute_ttr(tokens) == reference.ttr
    assert compute_mtld(tokens) == pytest.approx(reference.mtld())
    assert compute_vocd(tokens) == pytest.approx(reference.vocd(), rel=1e-5)


@pytest.mark.parametrize("text", ["one", "all words differ", "a a", "a a b", "a b c a", "a b a b a b c d e"])
def test_mtld_agrees_where_no_factor_or_no_remainder_is_left(text):
    assert compute_mtld(tokenize_text(text)) == pytest.approx(LexicalRichness(text).mtld())


def test_undefined_metrics_are_nan():
    assert all(math.isnan(metric(tokenize_text("1 - 2."))) for metric in (compute_ttr, compute_mtld, compute_vocd))
    assert math.isnan(compute_vocd(["a", "b"] * 25))
    assert math.isnan(compute_vocd([str(number) for number in range(60)]))
    assert compute_vocd(["a"] * 51) < 0.1


def test_scripts_without_spaces_count_by_character():
    assert tokenize_text("打印机坏了。wifi 正常") == [*"打印机坏了", "wifi", *"正常"]

"""Estimating the width of text in LaTeX's default font. Times, which most venues use, is narrower."""

import unicodedata
from functools import lru_cache

# The widths of Computer Modern's characters in ems, rounded up.
_EM_WIDTHS = {
    character: width
    for characters, width in {
        "il.,:;!'[]|‘’": 0.28,
        "jf -": 0.335,
        "rstI()": 0.395,
        "cez": 0.445,
        "0123456789ago/*$–“”?{}\\\N{FIGURE SPACE}↑↓": 0.5,
        "bdhknpquvxyJS_": 0.56,
        "wBCEFLPTZ": 0.725,
        "m%#": 0.835,
        "MW—": 1.03,
    }.items()
    for character in characters
}
_DEFAULT_EM_WIDTH = 0.79  # Other capitals, and symbols.
_CODE_POINT_EM_WIDTH = 4.9  # A character that prints as [U+4E2D].
_OPTICAL_SCALES = {9: 1.028, 8: 1.063, 7: 1.139, 6: 1.223, 5: 1.362}  # Smaller sizes have wider letters.
BOLD_SCALE = 1.16


@lru_cache(maxsize=1 << 14)
def estimate_text_width(text: str, font_size: int) -> float:
    """Return the width of `text` in points, at a `font_size` from 5 to 9 points."""
    return sum(map(_get_em_width, text)) * font_size * _OPTICAL_SCALES[font_size]


def _get_em_width(character: str) -> float:
    letter = unicodedata.normalize("NFD", character)[0]
    return _EM_WIDTHS.get(letter, _DEFAULT_EM_WIDTH if letter <= "\xff" else _CODE_POINT_EM_WIDTH)

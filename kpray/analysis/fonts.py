"""Selecting a font that has glyphs for a corpus's text."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_BUNDLED_FONT_PATH = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")


@dataclass(frozen=True)
class Font:
    """A font file, and the characters that it has glyphs for."""

    path: Path
    family: str
    characters: frozenset[str]

    def supports_text(self, text: str) -> bool:
        """Return whether the font has a glyph for every character of `text`."""
        return self.characters.issuperset(text)


def select_font(words: Iterable[str]) -> Font:
    """Return matplotlib's bundled font, which every machine has, unless an installed font supports more `words`."""
    words, bundled_font = list(words), _load_font(_BUNDLED_FONT_PATH)
    if all(map(bundled_font.supports_text, words)):
        return bundled_font
    return max([bundled_font, *_load_installed_fonts()], key=lambda font: sum(map(font.supports_text, words)))


@cache
def _load_installed_fonts() -> list[Font]:
    """Matplotlib's other bundled fonts are excluded, because one of them maps every character to a placeholder box."""
    fonts = []
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: (entry.weight != 400, entry.fname)):
        if entry.style == "normal" and Path(entry.fname).parent != _BUNDLED_FONT_PATH.parent:
            with suppress(OSError, RuntimeError):  # The file was removed or corrupted after matplotlib cached it.
                fonts.append(_load_font(Path(entry.fname)))
    return fonts


@cache
def _load_font(path: Path) -> Font:
    face = FT2Font(str(path))
    return Font(path, face.family_name, frozenset(map(chr, face.get_charmap())))

"""Figures 3 and 4: word clouds of each cluster's most frequent words."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import ImageFont
from wordcloud import WordCloud

from kpray.analysis.data import AnalysisData
from kpray.analysis.figures.common import InsufficientDataError, group_rows, wrap_text
from kpray.analysis.fonts import Font, select_font
from kpray.analysis.vocabulary import find_corpus_stop_words, list_top_words

WORDS_PER_CLOUD = 20
MAX_CLOUDS = 50
WIDTH, HEIGHT, PIXELS_PER_INCH = 300, 170, 160  # WIDTH and HEIGHT are those of one cloud, in pixels.
GAP, HEADING_HEIGHT, TITLE_HEIGHT = 14, 40, 50  # In pixels.
WORD_COLORS = ("#08306b", "#1b6ca8", "#8c2d04", "#1a6b4a")


def compute_rows(data: AnalysisData) -> pd.DataFrame:
    """Return a row for each of the most frequent words of each cluster of the first clustering."""
    sizes, stop_words = data.clusterings[0].cluster_sizes, find_corpus_stop_words(data.word_counts)
    rows = pd.DataFrame(
        {"cluster": cluster, "documents": sizes[cluster - 1], "word": word, "count": counts[word]}
        for cluster, counts in data.word_counts.items()
        for word in list_top_words({word: counts[word] for word in counts.keys() - stop_words}, WORDS_PER_CLOUD)
    )
    if rows.empty:
        raise InsufficientDataError("the pool has only stop words")
    return rows


def plot_rows(rows: pd.DataFrame, target: str) -> Figure:
    """Plot a grid of word clouds. The layout is in pixels, so that each word is drawn at the size WordCloud fitted."""
    clusters, font = group_rows(rows, "cluster"), select_font(rows["word"])
    displayed = clusters[:MAX_CLOUDS]
    column_count = 3 if len(displayed) < 10 else 5
    width = column_count * (WIDTH + GAP) + GAP
    height = math.ceil(len(displayed) / column_count) * (HEIGHT + HEADING_HEIGHT) + TITLE_HEIGHT + GAP
    figure = Figure(figsize=(width / PIXELS_PER_INCH, height / PIXELS_PER_INCH))
    subject = "each cluster" if displayed == clusters else f"the {MAX_CLOUDS} largest clusters"
    title = wrap_text(f"{target}: the most frequent words of {subject}, without stop words", width / PIXELS_PER_INCH)
    figure.suptitle(title, y=1 - GAP / height, size=9)
    for index, (cluster, words) in enumerate(displayed):
        row, column = divmod(index, column_count)
        left = GAP + column * (WIDTH + GAP)
        bottom = height - TITLE_HEIGHT - (row + 1) * (HEIGHT + HEADING_HEIGHT)
        axes = figure.add_axes((left / width, bottom / height, WIDTH / width, HEIGHT / height))
        axes.set(xlim=(0, WIDTH), ylim=(HEIGHT, 0), xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="0.85")
        axes.set_title(f"cluster {cluster} (size {words['documents'].iloc[0]:,})", size=8, pad=3)
        _plot_cloud(axes, dict(zip(words["word"], words["count"], strict=True)), font)
    return figure


def _plot_cloud(axes: Axes, counts: dict[str, int], font: Font) -> None:
    supported_counts = {word: count for word, count in counts.items() if font.supports_text(word)}
    if unsupported_count := len(counts) - len(supported_counts):
        axes.set_title(f"{axes.get_title()}: no font for {unsupported_count} of {len(counts)}", size=6, pad=3)
    if not supported_counts:
        return
    cloud = WordCloud(
        str(font.path), WIDTH, HEIGHT, margin=6, prefer_horizontal=1, max_font_size=40, min_font_size=8, random_state=0
    )
    layout = cloud.generate_from_frequencies(supported_counts).layout_
    for index, ((word, _), size, (top, left), *_) in enumerate(layout):
        ascent = -ImageFont.truetype(font.path, size).getbbox(word, anchor="ls")[1]
        font_size = size * 72 / PIXELS_PER_INCH
        axes.text(left, top + ascent, word, font=font.path, size=font_size, color=WORD_COLORS[index % len(WORD_COLORS)])

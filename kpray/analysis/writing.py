"""Writing one analysis as CSV, PDF and PNG. Equal data gives identical bytes."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure
from PIL import Image

from kpray.analysis.fonts import select_font
from kpray.files import write_atomically
from kpray.reporting.render.csv_table import render_csv
from kpray.reporting.render.plots import RC_PARAMS

ANALYSIS_SUFFIXES = (".csv", ".pdf", ".png")
DPI = 150


def write_analysis(path: Path, rows: pd.DataFrame, target: str, plot: Callable[[pd.DataFrame, str], Figure]) -> None:
    """Write `rows` and their figure.

    Args:
        path: The path of the files, without a suffix.
        rows: The result of the analysis's `compute_rows`.
        target: The name of the corpus.
        plot: The analysis's `plot_rows`.
    """
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    write_atomically(path.with_suffix(".csv"), render_csv(records))
    labels = [target, *rows.get("sampler", pd.Series()).dropna().unique()]
    with style.context(["default", RC_PARAMS, {"font.family": ["DejaVu Sans", select_font(labels).family]}]):
        figure, pdf, png = plot(rows, target), io.BytesIO(), io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # A name that no font supports is drawn as boxes.
            figure.savefig(pdf, format="pdf", dpi=DPI, metadata={"CreationDate": None})
            figure.savefig(png, format="png", dpi=DPI)
    write_atomically(path.with_suffix(".pdf"), pdf.getvalue())
    write_atomically(path.with_suffix(".png"), _quantize_png(png))


def _quantize_png(png: io.BytesIO) -> bytes:
    """Convert `png` to a palette image, which has about a third of the size."""
    image = Image.open(png).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    image.save(buffer := io.BytesIO(), "png", dpi=(DPI, DPI))
    return buffer.getvalue()

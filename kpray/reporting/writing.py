"""Writing trials.csv and the files of each table to a sweep's output directory."""

import re
from collections.abc import Mapping
from pathlib import Path

from kpray.files import write_atomically
from kpray.reporting.render.chart import build_chart
from kpray.reporting.render.csv_table import render_csv
from kpray.reporting.render.latex import render_latex
from kpray.reporting.render.markdown import render_markdown
from kpray.reporting.results import SweepResults
from kpray.reporting.spec import TableSpec
from kpray.reporting.table import Table

TABLE_SUFFIXES = (".csv", ".tex", ".md")
FIGURE_SUFFIXES = (".pdf", ".png")
DEFAULT_TABLES = {"summary": TableSpec()}


def list_output_names(specs: Mapping[str, TableSpec]) -> list[str]:
    """Return the names of the files that `write_tables` writes for `specs`."""
    return ["trials.csv"] + [
        f"{name}{suffix}"
        for name, spec in (specs or DEFAULT_TABLES).items()
        for suffix in TABLE_SUFFIXES + (FIGURE_SUFFIXES if spec.figure else ())
    ]


def has_finished_trial_row(directory: Path) -> bool:
    """Return whether the trials.csv in `directory` has a row whose status is `done`."""
    path = directory / "trials.csv"
    return path.is_file() and re.search(rb",done,\w+\r?\n", path.read_bytes()) is not None


def write_tables(directory: Path, specs: Mapping[str, TableSpec], results: SweepResults) -> list[Table]:
    """Write trials.csv, and each table as CSV, LaTeX and Markdown, with its figure if it has one.

    Args:
        directory: The sweep's output directory.
        specs: The table definitions by name. If it is empty, `DEFAULT_TABLES` applies.
        results: The sweep's results.

    Returns:
        The tables, in the order of `specs`.
    """
    write_atomically(directory / "trials.csv", render_csv(results.to_rows()))
    tables = []
    for name, spec in (specs or DEFAULT_TABLES).items():
        table = results.build_table(name, spec)
        write_atomically(directory / f"{name}.csv", render_csv(table.to_rows()))
        write_atomically(directory / f"{name}.tex", render_latex(table))
        write_atomically(directory / f"{name}.md", render_markdown(table))
        if spec.figure:
            _write_figure(directory, table)
        tables.append(table)
    return tables


def _write_figure(directory: Path, table: Table) -> None:
    """Plotting takes seconds, so each file stores a hash of its chart data and is rewritten only if that changes."""
    chart = build_chart(table)
    fingerprint = chart.compute_fingerprint()
    paths = {suffix: directory / f"{table.name}{suffix}" for suffix in FIGURE_SUFFIXES}
    if not all(path.is_file() and fingerprint.encode() in path.read_bytes() for path in paths.values()):
        from kpray.reporting.render.plots import render_chart  # It imports matplotlib.

        for suffix, content in render_chart(chart, fingerprint).items():
            write_atomically(paths[suffix], content)

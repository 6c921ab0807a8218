"""Functions that the reporting tests share."""

import io
import shutil
import subprocess

import pytest
from rich.console import Console

from kpray.reporting.render.terminal import render_terminal
from kpray.reporting.results import SweepResults
from kpray.reporting.spec import TableSpec

requires_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def build_table(trials, table_name="main", **spec):
    return SweepResults(trials).build_table(table_name, TableSpec(**spec))


def get_csv_column(table, name):
    return [row[name] for row in table.to_rows()]


def capture_terminal_output(table, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(render_terminal(table))
    return console.file.getvalue()


def compile_latex(body, directory, options=""):
    """Assert that pdflatex compiles a document with `body`, and return its log."""
    document = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (directory / "page.tex").write_text(document, encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    return process.stdout

"""Recognizing the files that kpray writes by their content, so that a user's file of the same name is never lost.

A signature is a regular expression. A change to a renderer must keep matching it, and so must files of older releases.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from kpray.errors import InputError
from kpray.reporting.render.latex import build_latex_label
from kpray.reporting.search_summary import SEARCH_FILE

MAX_SIGNATURE_BYTES = 1 << 24

_SIGNATURES_BY_NAME = {
    "trials.csv": rb"\A[^\n]*,seconds,status,id\r?\n",
    "report.html": rb'\A\s*<!doctype html>(?s:.*?)<p class="kicker">kpray report</p>',
}
_TABLE_SIGNATURES = {
    ".csv": rb'\A.*?mean"?,(.{0,200}?)variance"?,\1std"?,\1n"?,\1expected"?,\1distinct\b',
    ".md": rb"\A\| .* \|\r?\n\|(?: (?::--|--:)? \|)+\r?\n(?:\| .* \|\r?\n)*\r?\n.*\n\Z",
    ".tex": rb"\A% Needs \\usepackage\{booktabs\}\r?\n",
    **dict.fromkeys((".pdf", ".png"), rb"kpray-[0-9a-f]{24}"),  # See `Chart.compute_fingerprint`.
}


def has_signature(path: Path, signature: bytes) -> bool:
    """Return whether `path` is a regular file that is empty or matches the regular expression `signature`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        content = file.read(MAX_SIGNATURE_BYTES)
    return not content or re.search(signature, content) is not None


def is_report_file(path: Path) -> bool:
    """Return whether kpray wrote `path`: trials.csv, search.csv, report.html, or a file of the table of its stem."""
    signature = _SIGNATURES_BY_NAME.get(path.name) or _TABLE_SIGNATURES[path.suffix]
    if path.name == SEARCH_FILE:  # In a sweep without a search, a table can have this name.
        signature += rb"|\A[^\n]*,metric,dev_score,status,selected,"
    if path.suffix == ".tex":  # The label distinguishes a table from a copy under another name.
        signature += rb"(?s:.*?)\\label\{(?i:" + re.escape(build_latex_label(path.stem).encode()) + rb")\}"
    return has_signature(path, signature)


def list_table_files(directory: Path) -> list[Path]:
    """Return the files in `directory` of every table that kpray has written there."""
    latex_paths = [path for path in directory.glob("*.tex") if is_report_file(path) and path.stat().st_size]
    # A .tex file without its .csv file is a copy that the user has relabelled.
    table_paths = [path for path in latex_paths if is_report_file(path.with_suffix(".csv"))]
    paths = (path.with_suffix(suffix) for path in table_paths for suffix in _TABLE_SIGNATURES)
    return list(filter(is_report_file, paths))


def refuse_foreign_files(paths: Iterable[Path]) -> None:
    """Raise `InputError` if any of `paths`, which are outputs that lack their signature, exists."""
    if path := next(filter(Path.exists, paths), None):
        remedy = "move it, or choose another --out"
        raise InputError(f"{path}: kpray did not write this file and would overwrite it; {remedy}")

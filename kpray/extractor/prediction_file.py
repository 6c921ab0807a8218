"""The file that `predict` writes, and the checks that keep it from overwriting any other file."""

import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

from kpray.corpora.formats.workbook import MAX_CELL_UNITS, MAX_ROW_COUNT
from kpray.corpora.reading import CorpusFile
from kpray.errors import InputError
from kpray.extractor.prediction_formats import PREDICTION_FORMATS, Row
from kpray.extractor.rows import rebuild_row
from kpray.files import open_atomic


class PredictionFile:
    """An output path, whose suffix selects the format."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in PREDICTION_FORMATS:
            raise InputError(
                f"{path}: the name of a prediction file must end in one of {', '.join(PREDICTION_FORMATS)}"
            )
        self._path, self._format = path, PREDICTION_FORMATS[path.suffix.lower()]
        self._initial_state = self._get_state()

    def validate_path(self, corpus: CorpusFile, model_directory: Path | None, replace: bool) -> None:
        """Raise `InputError` if the path is an input or a link to one, or if it exists and `replace` is false."""
        path, resolved = self._path, self._path.resolve()
        if model_directory and resolved.is_relative_to(model_directory.resolve()):
            raise InputError(f"{path}: is inside the model {model_directory}; name another file")
        if not path.exists():
            return
        if isinstance(corpus.path, Path):
            if path.samefile(corpus.path):
                raise InputError(f"{path}: is the corpus itself; name another file")
            if corpus.format not in ("texts", "brat") and resolved.is_relative_to(corpus.path.resolve()):
                raise InputError(f"{path}: is a file of the corpus {corpus.path}; name another file")
        if not path.is_file():
            raise InputError(f"{path}: exists and is not a regular file; name another file")
        if not replace:
            raise InputError(f"{path}: exists; name another file, or add --replace")

    def validate_input_rows(self, rows: Iterable[Row]) -> None:
        """Raise `InputError` if the file is a workbook, and a text or the number of `rows` exceeds its limits."""
        for row_number, row in enumerate(rows if self._path.suffix.lower() == ".xlsx" else (), 1):
            unit_count = len(row["text"].encode("utf-16-le", "replace")) // 2
            if unit_count > MAX_CELL_UNITS or row_number >= MAX_ROW_COUNT:
                raise InputError(
                    f"{self._path}: row {row_number:,}, with {unit_count:,} characters, does not fit in a workbook "
                    f"of at most {MAX_ROW_COUNT - 1:,} rows and {MAX_CELL_UNITS:,} per cell; use another format"
                )

    def validate_content(self) -> None:
        """Raise `InputError` if the file exists and differs from what `predict` writes for its texts and spans."""
        if self._path.exists() and self._path.stat().st_size and not self._is_unedited():
            raise InputError(
                f"{self._path}: was not written by `kpray predict`, or was edited since, "
                "so --replace does not apply; name another file, or delete it"
            )

    def write_rows(self, rows: Iterable[Row]) -> None:
        """Write `rows` atomically, unless another program has written the file since this object was created."""
        with open_atomic(self._path) as file:
            self._format.write_rows(file, rows)
            if self._get_state() != self._initial_state:
                raise InputError(f"{self._path}: was written by another program during prediction; name another file")

    def _is_unedited(self) -> bool:
        with tempfile.TemporaryFile() as expected, self._path.open("rb") as actual:
            try:
                self._format.write_rows(expected, map(rebuild_row, self._format.read_rows(self._path)))
                expected.seek(0)
                return self._format.hash_file(expected) == self._format.hash_file(actual)
            except (InputError, ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile):
                return False

    def _get_state(self) -> tuple[int, int] | None:
        """Return the size and the modification time, or None if there is no file."""
        return (self._path.stat().st_size, self._path.stat().st_mtime_ns) if self._path.exists() else None

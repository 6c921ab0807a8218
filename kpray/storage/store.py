"""The store of an output directory, which all of its sweeps share. `open_store` hides whether it is on S3.

Files under `OUT/store`:

    records/TRIAL_ID.json                   a finished trial
    searches/SEARCH_ID.json                 the configurations of a search
    failures/TRIAL_ID.txt                   the traceback of a failed trial
    predictions/RESULT_ID.json.gz           predicted spans, by split
    predictions/excerpts/TEST_DIGEST.json   a few test documents, for the report
    runs/                                   the trial locks of live runs
"""

import gzip
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pydantic import Field, TypeAdapter

from kpray.errors import InputError
from kpray.files import URI_PATTERN, add_ignore_rules, write_atomically
from kpray.storage.locks import lock_trials
from kpray.storage.manifest import MANIFEST_FILE
from kpray.storage.records import FORMAT_VERSION, RECORD_SCHEMA, TrialRecord, read_versioned_json
from kpray.storage.searches import SEARCH_SCHEMA, SearchRecord

IGNORED_PATTERNS = ("predictions/", "failures/", "runs/", "*.partial")


class _StoredExcerpt(TypedDict):
    name: str
    key: str
    query: int | None
    types: list[str]
    words: list[str]
    length: int
    gold: list[Annotated[list[Any], Field(min_length=3, max_length=3)]]


class _StoredExcerpts(TypedDict):
    excerpts: list[_StoredExcerpt]


_EXCERPTS_SCHEMA = TypeAdapter(_StoredExcerpts)


class Store:
    """Reads and writes the files of the local `output_directory`.

    `download`, `upload` and `flush` do nothing here; a remote backend overrides them.
    """

    def __init__(self, output_directory: Path) -> None:
        self.output_directory, self.directory = output_directory, output_directory / "store"
        self.uri, self._records_directory = str(output_directory), self.directory / "records"

    def create(self) -> None:
        """Create the store's directory, so that an unwritable one raises `InputError` before any training."""
        path = self.directory / ".gitignore"
        try:
            add_ignore_rules(path, "Files that are large, contain corpus text, or are temporary.", IGNORED_PATTERNS)
        except OSError as error:
            raise InputError(f"{self.directory}: cannot be written: {error.strerror}") from None
        self.upload(path)

    def read_record(self, trial_id: str | None, precision: str | None = None) -> TrialRecord | None:
        """Return the trial's record if it is complete and, given a `precision`, was computed in that precision."""
        content = read_versioned_json(self.get_record_path(trial_id), RECORD_SCHEMA)
        if content and content["id"] == trial_id and precision in (None, content["provenance"].get("precision")):
            return TrialRecord.from_dict(content)
        return None

    def read_records(self, precision: str | None = None) -> Iterator[TrialRecord]:
        """Yield every record that `read_record` accepts, ordered by trial ID."""
        paths = sorted(self._records_directory.glob("*.json"))
        return filter(None, (self.read_record(path.stem, precision) for path in paths))

    def save_record(self, record: TrialRecord) -> None:
        """Write `record`, and delete the trial's earlier failure."""
        content = json.dumps(record.to_dict(), separators=(",", ":"))
        self._write_file(self.get_record_path(record.id), content + "\n")
        self.get_failure_path(record.id).unlink(missing_ok=True)

    def read_predictions(self, result_id: str) -> dict[str, Any]:
        """Return the predictions by split, which are empty if the file is missing or damaged."""
        try:
            content = json.loads(gzip.decompress(self.get_predictions_path(result_id).read_bytes()))
        except (OSError, EOFError, ValueError, zlib.error):
            return {}
        return content if isinstance(content, dict) else {}

    def save_predictions(self, result_id: str, predictions: dict[str, Any]) -> None:
        """Write the `predictions` of each split."""
        content = json.dumps({"format": FORMAT_VERSION, **predictions})
        self._write_file(self.get_predictions_path(result_id), gzip.compress(content.encode(), compresslevel=1))

    def list_trial_ids(self) -> set[str]:
        """Return the IDs of the trials that have a record file or a failure."""
        return {path.stem for pattern in ("records/*.json", "failures/*.txt") for path in self.directory.glob(pattern)}

    def list_prediction_ids(self) -> set[str]:
        """Return the IDs of the results whose predictions are available locally."""
        return {path.name.removesuffix(".json.gz") for path in self.directory.glob("predictions/*.json.gz")}

    def read_excerpts(self, test_digest: str | None) -> list[dict[str, Any]]:
        """Return the excerpts of the test split whose digest is `test_digest`, or an empty list."""
        return (read_versioned_json(self._get_excerpts_path(test_digest), _EXCERPTS_SCHEMA) or {}).get("excerpts", [])

    def save_excerpts(self, test_digest: str, excerpts: list[dict[str, Any]]) -> None:
        """Write the excerpts of a test split. They are uploaded by the next `flush`."""
        content = json.dumps({"format": FORMAT_VERSION, "excerpts": excerpts})
        write_atomically(self._get_excerpts_path(test_digest), content)

    def save_failure(self, trial_id: str, traceback: str) -> None:
        """Write the traceback of a failed trial."""
        self._write_file(self.get_failure_path(trial_id), traceback)

    def read_search(self, search_id: str | None) -> SearchRecord:
        """Return the state of a search, which is empty if its file is missing or damaged."""
        return SearchRecord.from_dict(read_versioned_json(self.get_search_path(search_id), SEARCH_SCHEMA) or {})

    def save_search(self, search_id: str, record: SearchRecord) -> None:
        """Write the state of a search."""
        self._write_file(self.get_search_path(search_id), json.dumps(record.to_dict(), separators=(",", ":")) + "\n")

    def get_search_path(self, search_id: str | None) -> Path:
        """Return the path of the state of a search."""
        return self.directory / "searches" / f"{search_id}.json"

    def get_record_path(self, trial_id: str | None) -> Path:
        """Return the path of the trial's record."""
        return self._records_directory / f"{trial_id}.json"

    def get_predictions_path(self, result_id: str) -> Path:
        """Return the path of the result's predictions."""
        return self.directory / "predictions" / f"{result_id}.json.gz"

    def get_failure_path(self, trial_id: str) -> Path:
        """Return the path of the trial's traceback, which exists only if the trial failed."""
        return self.directory / "failures" / f"{trial_id}.txt"

    def lock_trials(self, trial_ids: Iterable[str]) -> AbstractContextManager[set[str]]:
        """Return a context that locks those of `trial_ids` that no other live run has locked, and yields them."""
        return lock_trials(self.directory / "runs", trial_ids)

    def get_display_path(self, path: Path) -> str:
        """Return `path`, which is inside `output_directory`, as a local path or an S3 URI for messages."""
        return f"{self.uri}/{path.relative_to(self.output_directory).as_posix()}"

    def download(self, directory: Path, select_names: Callable[[Set[str]], Iterable[str]]) -> None:
        """Download the files of `directory` that `select_names` returns when given the remote file names."""

    def upload(self, *paths: Path) -> None:
        """Upload files that were just written. During an outage they stay pending until `flush`."""

    def flush(self) -> None:
        """Upload all pending files, or raise `InputError`."""

    def remove(self, path: Path) -> None:
        """Delete an obsolete output file, locally and remotely."""
        path.unlink(missing_ok=True)

    def delete_files(self, paths: Iterable[Path]) -> None:
        """Delete those of `paths` that exist, locally and remotely, or raise."""
        for path in paths:
            path.unlink(missing_ok=True)

    def list_manifest_paths(self) -> list[Path]:
        """Return the local path of the manifest of every sweep, and of every variant, in the output directory."""
        parents = ("*", "*/variants/*")
        return sorted(path for parent in parents for path in self.output_directory.glob(f"{parent}/{MANIFEST_FILE}"))

    def _get_excerpts_path(self, test_digest: str | None) -> Path:
        return self.directory / "predictions" / "excerpts" / f"{test_digest}.json"

    def _write_file(self, path: Path, content: str | bytes) -> None:
        write_atomically(path, content)
        self.upload(path)


@contextmanager
def open_store(output_uri: str | Path, read_only: bool = False) -> Iterator[Store]:
    """Yield the store of `output_uri`. An S3 store is downloaded on entry, and pending files are uploaded on exit.

    Args:
        output_uri: A local directory, or `s3://BUCKET/PREFIX`.
        read_only: Skip the upload, and the download of predictions, which are most of a store's size.
    """
    if not (uri_match := URI_PATTERN.fullmatch(str(output_uri))):
        yield Store(Path(output_uri).expanduser())
        return
    scheme, prefix = uri_match.groups()
    if scheme.lower() != "s3" or not prefix:
        raise InputError(f"{output_uri}: --out must be a directory or s3://BUCKET/PREFIX")
    from kpray.storage.s3 import S3Store  # imports pyarrow, which is slow

    store = S3Store(prefix, read_only)
    try:
        yield store
    except InputError as error:
        raise InputError(str(error).replace(f"{store.output_directory}/", f"{store.uri}/")) from None
    finally:
        if not read_only:
            store.flush()

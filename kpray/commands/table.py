"""`kpray table`: rebuild a sweep's tables and report from its manifest and the stored records."""

from collections.abc import Sequence
from pathlib import Path

from kpray.callbacks.trackers import Trackers
from kpray.commands.results.directory import SweepDirectory
from kpray.errors import InputError
from kpray.reporting.table import Table
from kpray.storage.manifest import MANIFEST_FILE
from kpray.storage.store import open_store
from kpray.sweep.spec import SweepSource, SweepSpec


def rebuild_tables(sweep: SweepSource, out: str | Path, trackers: str | Sequence[str] = ()) -> list[Table]:
    """Write the tables and the report of the last run of `sweep` to `out`, and return the tables.

    The stored trials are also logged to `trackers`.

    Raises:
        InputError: The manifest or all of its records are missing, or an input has changed since that run.
    """
    spec = SweepSpec.read(sweep)
    with open_store(out) as store, Trackers(trackers, spec.name, store.output_directory) as tracker_feed:
        directory = SweepDirectory(spec, store)
        if not (directory.manifest and directory.manifest["trials"]):
            raise InputError(
                f"no results to show: {directory.path / MANIFEST_FILE} is absent or damaged, or lists no trial; "
                "`kpray run` the sweep, or check --out"
            )
        if changed_inputs := directory.input_comparison.changed:
            raise InputError(
                f"{spec.file.path}: the stored scores are outdated, because {' and '.join(sorted(changed_inputs))} "
                "changed after the last run; `kpray run` the sweep"
            )
        if directory.would_lose_results(directory.manifest):
            raise InputError(
                f"{store.directory}: holds no record of this sweep, so its finished tables are kept; "
                "restore the store, or `kpray run` the sweep"
            )
        directory.validate_inputs(directory.manifest.get("models", {}))
        directory.validate_table_files()
        tables, results = directory.write_results()
        tracker_feed.log_results(results)
        return tables

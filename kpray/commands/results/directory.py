"""A sweep's output directory, `OUT/NAME`: the checks before a command writes to it, and its tables and report."""

import logging
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import partial
from pathlib import Path

from kpray.commands.results.excerpts import load_prediction_examples
from kpray.commands.results.freshness import InputComparison, compare_inputs, find_model_directories
from kpray.commands.results.manifest import build_manifest, load_results
from kpray.commands.results.ownership import encode_location, validate_owner
from kpray.commands.searches.planning import PlannedSearch
from kpray.corpora.spec import CorpusSpec
from kpray.errors import InputError
from kpray.files import write_atomically
from kpray.process import disable_gc
from kpray.reporting import writing
from kpray.reporting.html.page import REPORT_FILE, write_report
from kpray.reporting.html.provenance import InputProvenance
from kpray.reporting.render.csv_table import render_csv
from kpray.reporting.results import SweepResults
from kpray.reporting.search_summary import SEARCH_FILE, build_search_rows
from kpray.reporting.signatures import is_report_file, list_table_files, refuse_foreign_files
from kpray.reporting.table import Table
from kpray.storage.manifest import MANIFEST_FILE, Manifest, is_manifest_file, read_manifest, write_manifest
from kpray.storage.store import Store
from kpray.sweep.grid import has_search
from kpray.sweep.spec import SweepSpec
from kpray.trials.inputs import InputResolver
from kpray.trials.jobs import PlannedTrial

logger = logging.getLogger(__name__)


class SweepDirectory:
    """The directory of `sweep` in the output directory of `store`.

    Attributes:
        manifest: The saved manifest, or None if it is missing or damaged.
        input_comparison: How the sweep's inputs differ from those of the manifest that was read.

    Raises:
        InputError: The directory holds another sweep's results, or a manifest of a newer format.
    """

    def __init__(self, sweep: SweepSpec, store: Store) -> None:
        self.sweep, self.path, self._store = sweep, store.output_directory / sweep.output_name, store
        self._output_paths = [self.path / name for name in [*writing.list_output_names(sweep.tables), REPORT_FILE]]
        self._search_path = self.path / SEARCH_FILE
        self._has_search = has_search(sweep.file.content.get("grid"))
        if self._has_search:
            self._output_paths.append(self._search_path)
        self._manifest_path = self.path / MANIFEST_FILE
        if not self.path.is_dir():
            refuse_foreign_files([self.path])
        store.download(self.path, self._select_output_names)
        self.manifest = read_manifest(self._manifest_path)
        self.input_comparison, self._location = InputComparison(), encode_location(sweep, store.output_directory)
        if self.manifest:
            records = filter(None, (store.read_record(trial["id"]) for trial in self.manifest["trials"]))
            self.input_comparison = compare_inputs(sweep, self.manifest, records)
            self._location = validate_owner(sweep, self.manifest, store.output_directory, self.input_comparison)
        elif not is_manifest_file(self._manifest_path):
            refuse_foreign_files([self._manifest_path])

    def validate_table_files(self) -> None:
        """Raise `InputError` if `write_results` would overwrite a file that kpray did not write."""
        refuse_foreign_files(path for path in self._output_paths if not is_report_file(path))

    def validate_inputs(self, model_names: Iterable[str]) -> None:
        """Raise `InputError` if an output is one of the sweep's inputs, or is inside an input directory."""
        outputs = {path.resolve(): path for path in [*self._output_paths, self._manifest_path, self._store.directory]}
        for input_path in self._list_input_paths(model_names):
            for resolved_path, path in outputs.items():
                if resolved_path.is_relative_to(input_path.resolve()):
                    raise InputError(f"{path}: writing it would change the input {input_path}; choose another --out")

    def build_manifest(
        self, inputs: InputResolver, trials: Sequence[PlannedTrial], searches: Sequence[PlannedSearch] = ()
    ) -> Manifest:
        """Return the manifest of `trials` and `searches`, which `inputs` resolved, without saving it."""
        return build_manifest(self.sweep, inputs, trials, searches, self._location)

    def save_manifest(self, manifest: Manifest) -> None:
        """Write `manifest`, unless it is the saved one."""
        if manifest is not self.manifest:
            write_manifest(manifest, self._manifest_path)
            self.manifest = manifest
            self._store.upload(self._manifest_path)

    def would_lose_results(self, manifest: Manifest) -> bool:
        """Return whether `manifest` would drop finished trials from the tables, and has no new result yet."""
        saved_ids = {trial["id"] for trial in self.manifest["trials"]} if self.manifest else set()
        trial_ids = {trial["id"] for trial in manifest["trials"]}
        drops_finished = any(map(self._store.read_record, saved_ids - trial_ids))
        if not any(map(self._store.read_record, trial_ids)):
            return drops_finished or writing.has_finished_trial_row(self.path)
        new_ids = trial_ids - saved_ids
        return drops_finished and bool(new_ids) and not any(map(self._store.read_record, new_ids))

    @disable_gc()
    def write_results(self) -> tuple[list[Table], SweepResults]:
        """Write the saved manifest's tables and report, and remove the tables that the sweep no longer defines."""
        sweep, manifest = self.sweep, self.manifest
        assert manifest
        if is_outdated := manifest["grid"] != sweep.compute_grid_digest():
            logger.warning("The grid has changed since the last run, whose trials these tables show.")
        results = load_results(manifest, self._store)
        with sweep.file.add_error_location("tables"):
            tables = writing.write_tables(self.path, sweep.tables, results)
        provenance = InputProvenance(manifest["corpora"], manifest.get("models", {}), is_outdated)
        write_report(self.path, tables, results, provenance, partial(load_prediction_examples, self._store))
        if self._has_search:
            rows = build_search_rows(results.searches)
            write_atomically(self._search_path, render_csv(rows) if rows else "")
        elif self._search_path not in self._output_paths and is_report_file(self._search_path):
            self._store.remove(self._search_path)
        self._store.upload(*self._output_paths, self.path / ".gitignore")
        for path in list_table_files(self.path):
            if not any(map(path.samefile, self._output_paths)):  # names can differ in case alone
                self._store.remove(path)
        return tables, results

    def _select_output_names(self, remote_names: Set[str]) -> Iterator[str]:
        """Yield those of `remote_names` that are outputs, either current ones or those of a removed table."""
        output_names = {MANIFEST_FILE, ".gitignore", *(path.name for path in self._output_paths)}
        for name in remote_names:
            path = Path(name)
            is_table = all(f"{path.stem}{suffix}" in remote_names for suffix in writing.TABLE_SUFFIXES)
            has_table_suffix = path.suffix in (*writing.TABLE_SUFFIXES, *writing.FIGURE_SUFFIXES)
            if name in output_names or (is_table and has_table_suffix):
                yield name

    def _list_input_paths(self, model_names: Iterable[str]) -> list[Path]:
        specs = [spec for spec in self.sweep.corpora.values() if isinstance(spec, CorpusSpec)]
        return [
            self.sweep.file.path,
            *self.sweep.plugins.values(),
            *(self.sweep.directory / path.expanduser() for spec in specs for path in spec.paths.values()),
            *find_model_directories(self.sweep, model_names).values(),
        ]

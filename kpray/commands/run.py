"""`kpray run`: running the trials of a sweep that its store lacks, and writing the sweep's tables."""

import logging
import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from kpray.callbacks.base import Callback
from kpray.callbacks.progress import ProgressBar
from kpray.callbacks.store_writer import RunCounts
from kpray.callbacks.trackers import Trackers
from kpray.commands.missing_work import MissingWork
from kpray.commands.plan import Plan
from kpray.commands.results.directory import SweepDirectory
from kpray.commands.results.excerpts import save_excerpts
from kpray.commands.results.manifest import load_results
from kpray.distributed.resources import ResourceConfig
from kpray.errors import InputError
from kpray.reporting.results import SweepResults
from kpray.reporting.table import Table
from kpray.storage.manifest import Manifest
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.storage.run_progress import publish_progress
from kpray.storage.store import Store, open_store
from kpray.sweep.spec import SweepSource, SweepSpec

logger = logging.getLogger(__name__)


@dataclass(kw_only=True)
class RunResult(RunCounts):
    """What a run did, and the sweep's results afterwards. `tables` is empty if those of an earlier run were kept."""

    store: Store
    tables: list[Table] = field(default_factory=list)
    results: SweepResults = field(default_factory=lambda: SweepResults([]))
    interrupted: bool = False

    @property
    def failed_count(self) -> int:
        return sum(trial.id in self.failures for trial in self.results.trials)

    def describe_failures(self) -> list[str]:
        """Return, for each failed trial, its grid values, its cause and the path of its traceback."""
        return [
            f"Failed: {', '.join(f'{axis}={value}' for axis, value in trial.axes.items())}\n"
            f"  {self.failures[trial.id]}\n"
            f"  traceback: {self.store.get_display_path(self.store.get_failure_path(trial.id))}"
            for trial in self.results.trials
            if trial.id and trial.id in self.failures
        ]


class _ManifestWriter(Callback):
    """Saves the run's `manifest` with its first result, in case it was withheld to keep an earlier run's tables."""

    def __init__(self, directory: SweepDirectory, plan: Plan) -> None:
        self._directory, self._plan = directory, plan
        self._update_manifest()

    @property
    def manifest(self) -> Manifest:
        """The manifest of the plan, whose trials change when a search ends."""
        if self._plan.searches and any(map(operator.is_not, self._trials, self._plan.trials)):
            self._update_manifest()
        return self._manifest

    def on_trial_result(self, trial: TrialRecord, result: EvaluationResult) -> None:
        if "test" in result.scores:  # The other results are those of a search in progress.
            self._directory.save_manifest(self.manifest)

    def _update_manifest(self) -> None:
        self._trials = list(self._plan.trials)
        self._manifest = self._directory.build_manifest(self._plan.inputs, self._trials, self._plan.searches)


def run_sweep(
    sweep: SweepSource,
    output_uri: str | Path,
    resource_config: ResourceConfig,
    limit: int | None = None,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
    trackers: Sequence[str] = (),
) -> RunResult:
    """Run the missing trials of a sweep, then write its tables and report, also after an interrupt or an error.

    Args:
        sweep: A sweep file, or the name of a built-in sweep.
        output_uri: The output directory, or s3://BUCKET/PREFIX.
        resource_config: Where and how to compute.
        limit: The maximum number of missing trials, and then configurations of searches, to run.
        quiet: Whether to hide the progress bar.
        callbacks: Further observers. They receive each result after it has been saved.
        trackers: The names of the experiment trackers to log to.
    """
    if limit is not None and limit < 0:
        raise InputError(f"limit (--limit) must be at least 0, got {limit}")
    spec = SweepSpec.read(sweep)
    with open_store(output_uri) as store, Trackers(trackers, spec.name, store.output_directory) as feed:
        directory = SweepDirectory(spec, store)
        directory.validate_table_files()
        plan = Plan(spec, store, download=True, precision=resource_config.precision)
        directory.validate_inputs(plan.inputs.models)
        store.create()
        manifest_writer = _ManifestWriter(directory, plan)
        if not directory.would_lose_results(manifest_writer.manifest):
            directory.save_manifest(manifest_writer.manifest)
        store.flush()  # An unwritable bucket fails here, before any training.
        if trackers:
            feed.log_results(load_results(manifest_writer.manifest, store))
        for message in plan.inputs.describe_corpora():
            logger.info(message)
        run = RunResult(store=store, reused=len(plan.trials) - len(plan.missing))
        try:
            save_excerpts(plan)
            if work := MissingWork(plan, resource_config, limit):
                trial_axes = {key: trial.axes for key, trial in work.trials.items()}
                progress_bar = ProgressBar(quiet, trial_axes, has_searches=bool(work.searches))
                with progress_bar, publish_progress(store, spec.output_name, progress_bar.get_snapshot):
                    work.run(run, [manifest_writer, progress_bar, feed, *callbacks])
        except KeyboardInterrupt:
            run.interrupted = True
        except BaseException:
            with suppress(OSError, InputError):  # The original error is the one to report.
                _write_results(directory, manifest_writer.manifest, store)
            raise
        run.tables, run.results = _write_results(directory, manifest_writer.manifest, store)
        for callback in (feed, *callbacks):
            callback.on_run_end(run.results)
    return run


def _write_results(directory: SweepDirectory, manifest: Manifest, store: Store) -> tuple[list[Table], SweepResults]:
    """Write the tables of `manifest`, unless they would replace finished tables and have no new result."""
    if directory.would_lose_results(manifest):
        logger.warning("No new trial has finished, so the tables and the report are still those of the previous run.")
        return [], load_results(manifest, store)
    directory.save_manifest(manifest)
    return directory.write_results()

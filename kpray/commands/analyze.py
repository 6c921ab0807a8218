"""`kpray analyze`: write figures and tables of the clusters and samples of each of a sweep's targets."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

import pandas as pd

from kpray.analysis.data import AnalysisData, collect_analysis_data
from kpray.analysis.figures import ANALYSES
from kpray.analysis.figures.common import InsufficientDataError
from kpray.analysis.fonts import select_font
from kpray.analysis.selection import AnalysisTarget, select_targets
from kpray.analysis.signatures import NOTES_FILE, is_analysis_file
from kpray.analysis.writing import ANALYSIS_SUFFIXES, write_analysis
from kpray.callbacks.progress import ProgressBar
from kpray.commands.results.directory import SweepDirectory
from kpray.distributed.embedding_cache import load_or_cluster_pools
from kpray.distributed.resources import ResourceConfig
from kpray.files import compute_digest, write_atomically
from kpray.reporting.axes import collapse_whitespace
from kpray.reporting.signatures import refuse_foreign_files
from kpray.storage.store import Store, open_store
from kpray.sweep.spec import SweepSource, SweepSpec
from kpray.trials.inputs import InputResolver


@dataclass
class AnalysisResult:
    """The output of `analyze_sweep`.

    Attributes:
        directory: The local directory that the files are written to.
        display_path: That directory's path or S3 URI, for messages.
        rows: The rows of each CSV file, keyed by analysis name and then by target.
        notes: A sentence for each thing that was excluded or assumed.
    """

    directory: Path
    display_path: str = ""
    rows: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def to_dataframes(self) -> dict[str, pd.DataFrame]:
        """Return the rows of each analysis over all targets, with a `target` column and the notes in `attrs`."""
        frames = {}
        for name, rows_by_target in self.rows.items():
            frames[name] = pd.concat(rows_by_target, names=["target"]).reset_index("target").reset_index(drop=True)
            frames[name].attrs = {"notes": self.notes}
        return frames


def analyze_sweep(
    sweep: SweepSource, out: str | Path, resource_config: ResourceConfig, quiet: bool = False
) -> AnalysisResult:
    """Write every analysis of every target to `OUT/NAME/analysis/`. This trains nothing and needs no results.

    Args:
        sweep: The path of a sweep file, or the name of a built-in sweep.
        out: The output directory or S3 URI.
        resource_config: The Ray resources for embedding and clustering. Ray starts only if these are not cached.
        quiet: Whether to hide the progress display.

    Raises:
        InputError: If the sweep is invalid or has nothing to analyze, or a user's file would be overwritten.
    """
    spec = SweepSpec.read(sweep)
    with open_store(out) as store:
        sweep_directory = SweepDirectory(spec, store)
        result = AnalysisResult(path := sweep_directory.path / "analysis", store.get_display_path(path))
        inputs = InputResolver(spec.corpora, spec.directory, download=True)
        targets = select_targets(spec, inputs, result.notes)
        sweep_directory.validate_inputs(inputs.models)
        output_paths = _validate_output_paths(store, result.directory, targets)
        if not (sweep_directory.manifest and sweep_directory.manifest["trials"]):
            # A manifest without trials records which sweep owns the directory.
            sweep_directory.save_manifest(sweep_directory.build_manifest(inputs, []))
        result.directory.mkdir(parents=True, exist_ok=True)
        texts = {key: target.texts for target in targets for key in target.clustering_specs + target.silhouette_specs}
        try:
            with ProgressBar(quiet) as progress:
                pools = load_or_cluster_pools(texts, resource_config, progress.show_status)
                progress.show_status("Computing and plotting the analyses")
                for target in targets:
                    write_analyses(collect_analysis_data(target, inputs, pools, result.notes), result, store.remove)
            if result.notes:
                write_atomically(path / NOTES_FILE, "".join(f"{collapse_whitespace(note)}\n" for note in result.notes))
            elif (path / NOTES_FILE).exists():
                store.remove(path / NOTES_FILE)
        finally:
            store.upload(*filter(Path.exists, output_paths))
    return result


def write_analyses(data: AnalysisData, result: AnalysisResult, remove: Callable[[Path], None] = Path.unlink) -> None:
    """Write every analysis of one target.

    Args:
        data: The target's clusterings and samples.
        result: Gives the output directory, and receives the rows and notes.
        remove: Deletes a file of an earlier run whose analysis no longer applies.
    """
    for name, analysis in ANALYSES.items():
        path = result.directory / _get_directory_name(data.target) / name
        try:
            rows = analysis.compute_rows(data)
        except InsufficientDataError as error:
            result.notes.append(f"{data.target} has no `{name}` figure: {error}.")
            for obsolete_path in filter(Path.exists, map(path.with_suffix, ANALYSIS_SUFFIXES)):
                remove(obsolete_path)
            continue
        result.rows.setdefault(name, {})[data.target] = rows
        write_analysis(path, rows, data.target, analysis.plot_rows)
        if "word" in rows and not all(map(select_font(rows["word"]).supports_text, rows["word"])):
            result.notes.append(f"No installed font can write all the words of {data.target}; {name}.csv has them.")


def _validate_output_paths(store: Store, directory: Path, targets: Sequence[AnalysisTarget]) -> list[Path]:
    """Return every path that the analysis may write or remove. Raise `InputError` if one is a user's file."""
    figure_names = {f"{name}{suffix}" for name in ANALYSES for suffix in ANALYSIS_SUFFIXES}
    target_directories = [directory / _get_directory_name(target.name) for target in targets]
    names_by_directory = {directory: {NOTES_FILE}} | dict.fromkeys(target_directories, figure_names)
    for parent, names in names_by_directory.items():
        store.download(parent, names.intersection)
    paths = [parent / name for parent, names in names_by_directory.items() for name in sorted(names)]
    refuse_foreign_files(filterfalse(is_analysis_file, paths))
    return paths


def _get_directory_name(target: str) -> str:
    """Return the corpus name `target` if it is a safe file name, and otherwise a sanitized form with a hash suffix."""
    safe_name = re.sub(r"[^\w-]", "_", target)[:50]
    return target if safe_name == target else f"{safe_name}-{compute_digest(target)[:6]}"

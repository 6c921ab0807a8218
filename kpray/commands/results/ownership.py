"""Ownership of `OUT/NAME`: whether its results are those of a given sweep file, since two files can share a stem."""

import glob
import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from kpray.commands.results.freshness import InputComparison, compare_inputs
from kpray.errors import InputError
from kpray.files import compute_digest
from kpray.sweep.spec import SweepSpec, list_builtin_sweeps

BUILTIN_LOCATION = "built-in"


def encode_location(sweep: SweepSpec, output_directory: Path) -> str:
    """Return the sweep file's path relative to `output_directory`, or `BUILT_IN`.

    The path survives moving or cloning a project. Its names are hashed, because manifests are published.
    """
    path = sweep.directory.resolve() / sweep.file.path.name
    if (builtin_path := list_builtin_sweeps().get(sweep.name)) and builtin_path.resolve() == path:
        return BUILTIN_LOCATION
    base = output_directory.resolve()
    common_count = sum(path.is_relative_to(parent) for parent in [base, *base.parents])
    return "/".join([".."] * (len(base.parts) - common_count) + list(map(_hash_name, path.parts[common_count:])))


def validate_owner(
    sweep: SweepSpec, manifest: Mapping[str, Any], output_directory: Path, inputs: InputComparison
) -> str:
    """Return the location to store in the next manifest, or raise `InputError` if `manifest` is another sweep's.

    `inputs` compares the inputs of `sweep` with `manifest`.
    """
    location = encode_location(sweep, output_directory)
    recorded_location = manifest.get("location") or _infer_location(sweep, manifest, output_directory)
    if recorded_location == location:
        return location
    if owner_path := recorded_location and _decode_location(recorded_location, sweep.name, output_directory):
        is_copy = sweep.file.path.is_file() and owner_path.read_bytes() == sweep.file.path.read_bytes()
        if is_copy and not (inputs.changed or inputs.unavailable):
            return str(recorded_location)  # an exact copy gives the same results; the original stays the owner
        owner = f"the built-in sweep '{sweep.name}'" if recorded_location == BUILTIN_LOCATION else str(owner_path)
    elif (
        manifest["grid"] == sweep.compute_grid_digest()
        if location == BUILTIN_LOCATION
        else _has_overlap(sweep, manifest, inputs)
    ):
        return location
    else:
        owner = "a sweep file of the same name with other data or trials"
    raise InputError(
        f"{output_directory / sweep.output_name}: holds the results of {owner}, not of {sweep.file.path}. "
        "Rename one of the sweep files, choose another --out, or delete that directory; finished trials stay in the "
        "store"
    )


def _infer_location(sweep: SweepSpec, manifest: Mapping[str, Any], output_directory: Path) -> str | None:
    """Return the location of the file that wrote `manifest`, which records none, or None if no file has its grid.

    The candidates are the built-in sweep, `sweep`, and the files of its name near `output_directory`. The first
    whose inputs are unchanged is the owner. Without one, the inputs of `sweep` were edited.
    """
    project_directory, file_name = output_directory.resolve().parent, glob.escape(sweep.file.path.name)
    nearby_paths = (path for depth in range(3) for path in project_directory.glob("*/" * depth + file_name))
    for path in filter(None, chain([list_builtin_sweeps().get(sweep.name), sweep.file.path], nearby_paths)):
        with suppress(InputError):
            candidate = SweepSpec.read(path)
            if candidate.compute_grid_digest() == manifest["grid"]:
                inputs = compare_inputs(candidate, manifest, [])
                if not (inputs.changed or inputs.unavailable):
                    return encode_location(candidate, output_directory)
    return encode_location(sweep, output_directory) if sweep.compute_grid_digest() == manifest["grid"] else None


def _decode_location(location: str, name: str, output_directory: Path) -> Path | None:
    """Return the file that `encode_location` gave `location` for, or None if it does not exist locally."""
    if location == BUILTIN_LOCATION:
        return list_builtin_sweeps().get(name)
    path = output_directory.resolve()
    with suppress(OSError, KeyError):
        for part in location.split("/"):
            path = path.parent if part == ".." else {_hash_name(child.name): child for child in path.iterdir()}[part]
        return path if path.is_file() else None
    return None


def _has_overlap(sweep: SweepSpec, manifest: Mapping[str, Any], inputs: InputComparison) -> bool:
    """Return whether `sweep` shares a split of the user's corpora with `manifest`, or without those, a trial."""
    if inputs.corpus_matches:
        return any(inputs.corpus_matches)
    if manifest["grid"] == sweep.compute_grid_digest():
        return True
    settings = [json.loads(json.dumps(point.trial.settings)) for point in sweep.expand_grid()]  # tuples become lists
    return any(trial["axes"].items() <= candidate.items() for trial in manifest["trials"] for candidate in settings)


def _hash_name(name: str) -> str:
    return compute_digest(name)[:8]

"""The manifest file, which lists a sweep's trials and inputs.

Tables need only the manifest and the records: no corpus and no model. `kpray.commands.results` builds manifests.
"""

import json
import re
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import AfterValidator, TypeAdapter

from kpray.files import write_atomically
from kpray.storage.records import Identifier, SettingValue, read_versioned_json

MANIFEST_FILE = "manifest.json"

type Manifest = dict[str, Any]  # has the keys of _StoredManifest


class _StoredCorpus(TypedDict):
    name: str
    counts: NotRequired[dict[str, int]]
    digests: NotRequired[dict[str, Identifier]]
    types: NotRequired[dict[str, int]]
    episodes: NotRequired[str]


class _StoredTrial(TypedDict):
    id: Identifier | None
    axes: dict[str, SettingValue]
    notes: list[str]
    corpus: NotRequired[int | None]
    episodic: NotRequired[bool]
    metric_directions: NotRequired[dict[str, bool]]


class _StoredSearch(TypedDict):
    id: Identifier | None
    axes: dict[str, SettingValue]
    space: dict[str, dict[str, list[SettingValue]]]
    metric: str
    higher_is_better: bool
    seed_count: int
    configuration_count: int


class _StoredManifest(TypedDict):
    grid: str
    corpora: list[_StoredCorpus]
    trials: list[_StoredTrial]
    location: NotRequired[str]
    models: NotRequired[dict[str, str]]
    searches: NotRequired[list[_StoredSearch]]


def _validate_references(manifest: _StoredManifest) -> _StoredManifest:
    if {trial.get("corpus") for trial in manifest["trials"]} - {None, *range(len(manifest["corpora"]))}:
        raise ValueError("a trial's `corpus` must be an index into `corpora`")
    if any(corpus.get("counts", {}).keys() - corpus.get("digests", {}).keys() for corpus in manifest["corpora"]):
        raise ValueError("each split in a corpus's `counts` must be in its `digests`")
    return manifest


_SCHEMA: TypeAdapter[_StoredManifest] = TypeAdapter(Annotated[_StoredManifest, AfterValidator(_validate_references)])


def read_manifest(path: Path) -> Manifest | None:
    """Return the manifest at `path`, or None if it is missing or damaged. A newer format raises `InputError`."""
    return read_versioned_json(path, _SCHEMA)


def write_manifest(manifest: Manifest, path: Path) -> None:
    """Replace the file at `path` atomically."""
    write_atomically(path, json.dumps(manifest, indent=1) + "\n")


def is_manifest_file(path: Path) -> bool:
    """Return whether `path` is a manifest that kpray wrote, even a truncated one or one that lacks keys."""
    try:
        data = path.read_bytes()
        content = json.loads(data)
    except OSError:
        return False
    except (RecursionError, ValueError):
        return not data or bool(re.match(rb'\{\s*"format": ?\d', data))
    valid_keys = {"format", *_StoredManifest.__annotations__}
    return isinstance(content, dict) and "format" in content and content.keys() <= valid_keys

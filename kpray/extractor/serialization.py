"""A saved model's directory: JSON and safetensors files, listed in an index that has a format version."""

import json
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, PositiveInt, ValidationError

from kpray.corpora.document import Document
from kpray.corpora.splitting import compute_fingerprint
from kpray.errors import InputError
from kpray.files import validate_local_paths
from kpray.methods.base import ExportedModel
from kpray.models import list_model_files

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware
    from kpray.extractor.token_classifier import TokenClassifier

FORMAT_VERSION = 3
INDEX_FILE_NAME = "kpray.json"

_RANKER_FILES = {"ranker.json", "ranker.safetensors", "embedder/modules.json"}
_TAGGER_FILES = {"tagger.json", "tagger/config.json", "tagger/head.safetensors"}
_REQUIRED_FILES = {
    "span-ranker": {"span_ranker.json", "span_ranker.safetensors", "encoder/config.json"},
    "ranker": _RANKER_FILES,
    "tagger": _TAGGER_FILES,
    "mixture": _RANKER_FILES | _TAGGER_FILES | {"mixture.json"},
}
# sentence-transformers writes a directory for each of its modules, even for one that has no files.
_EMBEDDER_MODULE_PATTERN = re.compile(r"embedder/\d+_\w+")
_RECOVERY_HINT = "copy the complete model again"


class ModelIndex(BaseModel, strict=True):
    """The keys of the index file that loading needs. The field names are the stored format."""

    format: PositiveInt
    kind: Literal["span-ranker", "ranker", "tagger", "mixture", "transformers"]
    files: dict[str, int]  # Sizes in bytes, by relative path.
    extra_files: list[str] = []  # Files that a library wrote and that workers do not need.


def validate_output_directory(directory: Path, replace: bool, input_paths: Iterable[Path] = ()) -> None:
    """Check, before any training, that `save_model` can write to `directory`. This creates its parent.

    Raises:
        InputError: Saving would delete one of `input_paths`, a file that kpray did not write, or an earlier model
            although `replace` is false.
    """
    validate_local_paths(directory)
    _validate_replaceable(directory, replace)
    resolved = directory.resolve()
    for path in input_paths:
        if path.resolve().is_relative_to(resolved):
            raise InputError(f"{directory}: contains the input {path}; name another output directory")
    if Path.cwd().is_relative_to(resolved) or resolved.is_mount():
        raise InputError(f"{directory}: is the working directory or a mount point; name a directory inside it")
    resolved.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=resolved.parent).close()


def describe_labels(documents: Sequence[Document]) -> dict[str, list[str]]:
    """Return the index entries from which `pick --model` knows the labelled `documents` and their types."""
    fingerprints = {compute_fingerprint(document.text).hex() for document in documents}
    types = {span.type for document in documents for span in document.spans}
    return {"labelled_fingerprints": sorted(fingerprints), "types": sorted(types)}


def save_model(
    model: "ExportedModel | TokenClassifier", directory: Path, metadata: Mapping[str, Any], replace: bool = True
) -> None:
    """Write `model` to a temporary directory and rename that, so an earlier model stays until this one is complete.

    Args:
        model: The model to save.
        directory: The destination, whose parent must exist.
        metadata: Further entries of the index file, such as the method and its settings.
        replace: Whether an earlier model in `directory` may be replaced.

    Raises:
        InputError: `directory` may not be replaced. The model is then saved beside it, and the message names that path.
    """
    directory = directory.resolve()
    with tempfile.TemporaryDirectory(".partial", ".", directory.parent) as temp_directory:
        (staged := Path(temp_directory, "new")).mkdir()
        model.save(staged)
        _rename_encoder_weights(staged)
        file_sizes = {name: (staged / name).stat().st_size for name in list_model_files(staged)}
        written_files = {path.relative_to(staged).as_posix() for path in staged.rglob("*") if path.is_file()}
        kind = _get_kind(model)
        index = {"format": FORMAT_VERSION, "kpray": version("kpray"), "kind": kind, **metadata, "files": file_sizes}
        index["extra_files"] = sorted(written_files - file_sizes.keys())
        (staged / INDEX_FILE_NAME).write_text(json.dumps(index, indent=1) + "\n")
        for name in file_sizes:  # safetensors makes its files readable by the owner only, whatever the umask is.
            shutil.copymode(staged / INDEX_FILE_NAME, staged / name)
        try:
            _validate_replaceable(directory, replace)  # Files may have been added during training.
        except InputError as error:
            fallback = staged.rename(directory.with_name(f"{directory.name}-{uuid.uuid4().hex[:8]}"))
            raise InputError(f"{error}. The new model is in {fallback}") from None
        if directory.exists():
            shutil.copymode(directory, staged)
            directory.rename(Path(temp_directory, "old"))
        staged.rename(directory)


def validate_model_directory(directory: Path) -> ModelIndex:
    """Return the index of the model in `directory`, or raise `InputError` if it is incomplete. This needs no torch."""
    index = _read_index(directory)
    if index.kind == "transformers":
        remedy = "load it as its README.md shows, or save the model without --format transformers"
        raise InputError(f"{directory}: is in the transformers format, which kpray does not predict with; {remedy}")
    for name in sorted(_REQUIRED_FILES[index.kind] - index.files.keys()):
        raise InputError(f"{directory / INDEX_FILE_NAME}: is damaged ('files' lacks {name}); {_RECOVERY_HINT}")
    for name, size in index.files.items():
        if not (directory / name).is_file() or (directory / name).stat().st_size != size:
            raise InputError(f"{directory / name}: is missing or has changed; {_RECOVERY_HINT}")
    for path in directory.rglob("*.bin"):
        raise InputError(f"{path}: may be a pickle, which a saved model never contains")
    return index


def load_model(directory: Path, hardware: "Hardware") -> ExportedModel:
    """Validate the model in `directory`, and load it onto `hardware`."""
    index = validate_model_directory(directory)
    return _import_model_classes()[index.kind].load(directory, hardware, index.format)


def _rename_encoder_weights(directory: Path) -> None:
    """Make transformers refuse each encoder in a subdirectory, which it would otherwise load with a random head."""
    from kpray.engine.pretrained import VARIANT_WEIGHTS_FILE

    for path in list(directory.glob("*/model.safetensors")):
        path.rename(path.with_name(VARIANT_WEIGHTS_FILE))


def _get_kind(model: object) -> str:
    from kpray.extractor.token_classifier import TokenClassifier

    model_classes = _import_model_classes() | {"transformers": TokenClassifier}
    return next(kind for kind, model_class in model_classes.items() if isinstance(model, model_class))


def _validate_replaceable(directory: Path, replace: bool) -> None:
    if (directory / INDEX_FILE_NAME).exists():
        if not replace:
            raise InputError(f"{directory}: already contains a model; name another directory, or add --replace")
        for name in _find_foreign_entries(directory):
            raise InputError(f"{directory}: {name} is not part of the model and would be lost; move it first")
    elif directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory}: exists and is not a model; name a new or empty directory")


def _find_foreign_entries(directory: Path) -> Iterator[str]:
    """Yield the relative path of each file, link and directory that kpray did not write, hidden ones included."""
    index = _read_index(directory)
    model_files = {INDEX_FILE_NAME, *index.files, *index.extra_files}
    model_directories = {parent.as_posix() for name in model_files for parent in Path(name).parents}
    for path in directory.rglob("*"):
        name = path.relative_to(directory).as_posix()
        if path.is_dir():
            is_listed = name in model_directories or bool(_EMBEDDER_MODULE_PATTERN.fullmatch(name))
        else:
            is_listed = name in model_files
        if path.is_symlink() or not is_listed:
            yield name


def _read_index(directory: Path) -> ModelIndex:
    path = directory / INDEX_FILE_NAME
    try:
        content = json.loads(path.read_bytes())
        is_newer = content["format"] > FORMAT_VERSION
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        raise InputError(f"{directory}: is not a saved model; `kpray train` and `kpray export` write one") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: is damaged; {_RECOVERY_HINT}") from None
    if is_newer:
        raise InputError(f"{directory}: was written by a newer kpray, in format {content['format']}; upgrade kpray")
    try:
        return ModelIndex.model_validate(content)
    except ValidationError as error:
        cause = "'{loc[0]}': {msg}".format(**error.errors()[0])
        raise InputError(f"{path}: is damaged ({cause}); {_RECOVERY_HINT}") from None


def _import_model_classes() -> dict[str, Any]:
    """Return the class of each `ModelIndex.kind`. The imports are deferred because they load torch."""
    from kpray.methods.blend.mixture import Mixture
    from kpray.methods.finetune.inference import TrainedTagger
    from kpray.methods.ranker.ranker import Ranker
    from kpray.methods.span_ranker.model import SpanRanker

    return {"span-ranker": SpanRanker, "ranker": Ranker, "tagger": TrainedTagger, "mixture": Mixture}

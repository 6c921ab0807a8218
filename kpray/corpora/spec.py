"""How a user describes a corpus: its files, and the options for reading them."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from kpray.corpora.formats import arrow, brat, parallel, texts
from kpray.corpora.labels import CoarseTypeRule
from kpray.corpora.memory import CorpusInput, MemoryCorpus, is_dataset_dict
from kpray.errors import InputError

Format = Literal["jsonl", "json", "csv", "tsv", "xlsx", "parquet", "arrow", "conll", "parallel", "brat", "lines"]
HoldOutFraction = Annotated[float, Field(ge=0, lt=1)]

_PLACEHOLDERS = {"type_splits": ("{split}", "{part}"), "episodes": ("{split}", "{part}", "{ways}", "{shots}")}


class ReadOptions(BaseModel):
    """How to read a corpus file. An option that is None is detected from the file's name and first rows.

    Attributes:
        format: The file format.
        members: A glob pattern for the files to read in a zip archive or a directory, the splits of a DatasetDict,
            or the worksheet of a workbook.
        header: The column names of a CSV file or a worksheet that has no header row.
        id: The column of document IDs.
        text: The column of texts, or several columns, which are joined with line breaks.
        keyphrases: The column or columns of phrases.
        tokens: The column of tokens. In CoNLL, its number from 1.
        tags: The column with a tag for each token. In CoNLL, its number from 1.
        tag_names: The names of the integer tags 0, 1, and so on.
        spans: The column of character spans.
        annotator: Whose labels to read where the annotators of a Label Studio or Prodigy task differ, or `majority`.
        empty_labels: Whether a row with an empty list of labels is `unlabelled`, or is a `negative` example. By
            default it is negative, except that a doccano export with many such rows is an error.
        partial_words: Whether a character span may start or end inside a word.
        column_types: Whether the name of each column of `keyphrases` is the type of its phrases.
        quoting: Whether quotation marks enclose the cells of a CSV or TSV file.
        separator: The string between the phrases of one cell.
        html: Whether to remove HTML tags from the texts and decode entities.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    format: Format | None = None
    members: str | None = None
    header: tuple[str, ...] | None = None
    id: str | None = None
    text: str | tuple[str, ...] | None = None
    keyphrases: str | tuple[str, ...] | None = None
    tokens: str | None = None
    tags: str | None = None
    tag_names: tuple[str, ...] | None = None
    spans: str | None = None
    annotator: str | None = None
    empty_labels: Literal["unlabelled", "negative"] | None = None
    partial_words: bool = False
    column_types: bool | None = None
    quoting: bool | None = None
    separator: Annotated[str, Field(min_length=1)] | None = None
    html: bool | None = None

    def list_source_files(self, path: Path) -> list[Path]:
        """Return every file that is read for `path`, such as both parallel files or the contents of a directory."""
        if arrow.is_saved_dataset(path):
            return arrow.list_saved_files(path, self.members)
        if parallel.is_parallel(path, self.format):
            return list(parallel.get_file_pair(path))
        if texts.is_text_directory(path, self.format):
            return texts.list_files(path)
        if path.suffix.lower() != ".zip" and brat.is_brat(path, self.format):
            return brat.list_files(path)
        names_path = get_tag_names_path(path) if path.is_absolute() else None  # A catalog entry's paths are relative.
        return [path, names_path] if names_path else [path]


class CorpusSpec(ReadOptions):
    """An entry under `corpora:` in a sweep file.

    Attributes:
        train: The file of the pool. It is required unless the corpus has only `type_splits` or `episodes`.
        dev: The file of the dev split.
        test: The file of the test split.
        clusters: The number of KMeans clusters, or "auto".
        test_share: The fraction of `train` to hold out as test. The default is 0.2 without a test file.
        dev_share: The fraction of `train` to hold out as dev. The default is 0.1 without a dev or a test file.
        split_seed: The seed that selects the held-out documents.
        coarse: Which part of a hyphenated type is its coarse type.
        type_splits: The path pattern of released type splits, with `{split}` and `{part}`.
        episodes: The path pattern of released episodes, with `{split}`, `{part}`, `{ways}` and `{shots}`.
    """

    train: CorpusInput | None = None
    dev: CorpusInput | None = None
    test: CorpusInput | None = None
    clusters: Annotated[int, Field(ge=1, strict=True)] | Literal["auto"] = "auto"
    test_share: HoldOutFraction | None = None
    dev_share: HoldOutFraction | None = None
    split_seed: int = 0
    coarse: CoarseTypeRule | None = None
    type_splits: Path | None = None
    episodes: Path | None = None

    @model_validator(mode="after")
    def _validate_paths(self) -> Self:
        if not self.train and (self.inputs or not self.patterns):
            raise ValueError("`train` is missing: name the file of labelled documents")
        for key, pattern in self.patterns.items():
            if not all(placeholder in str(pattern) for placeholder in _PLACEHOLDERS[key]):
                raise ValueError(f"`{key}` must contain each of {', '.join(_PLACEHOLDERS[key])}, got '{pattern}'")
        return self

    @model_validator(mode="after")
    def _validate_fractions(self) -> Self:
        for split, path, fraction in (("dev", self.dev, self.dev_share), ("test", self.test, self.test_share)):
            if path and fraction:
                raise ValueError(f"give either a {split} file or {split}_share, got '{path}' and {fraction}")
        if (total := sum(self.hold_out_fractions.values())) >= 1:
            raise ValueError(f"test_share and dev_share leave no documents for the pool: their sum is {total:g}")
        return self

    @property
    def hold_out_fractions(self) -> dict[str, float]:
        """The fractions of the train file that are held out as "test" and as "dev"."""
        default_test_share = 0 if self.test else 0.2
        default_dev_share = 0 if self.test or self.dev else 0.1
        return {
            "test": default_test_share if self.test_share is None else self.test_share,
            "dev": default_dev_share if self.dev_share is None else self.dev_share,
        }

    @property
    def inputs(self) -> dict[str, Path | MemoryCorpus]:
        """Those of `train`, `dev` and `test` that are set, by name."""
        return {role: source for role in ("train", "dev", "test") if (source := getattr(self, role))}

    @property
    def paths(self) -> dict[str, Path]:
        """Those of `inputs` that are not in memory."""
        return {role: path for role, path in self.inputs.items() if isinstance(path, Path)}

    @property
    def patterns(self) -> dict[str, Path]:
        """Those of `type_splits` and `episodes` that are set, by name."""
        return {key: pattern for key in _PLACEHOLDERS if (pattern := getattr(self, key))}

    @property
    def files(self) -> list[Path]:
        """Every file that is read for `paths`."""
        return [file for path in self.paths.values() for file in self.list_source_files(path)]

    def resolve_paths(self, base_directory: Path) -> Self:
        """Return a copy whose paths and patterns are absolute, with relative ones resolved against `base_directory`.

        If `train` is a saved DatasetDict, its splits become `train`, `dev` and `test`.

        Raises:
            InputError: One of `files` does not exist. Patterns are checked only when they are used.
        """
        paths = {
            key: (base_directory / path.expanduser()).absolute() for key, path in (self.paths | self.patterns).items()
        }
        if "train" in paths and not self.members:
            paths |= _assign_splits(arrow.list_saved_splits(paths["train"]), dict(self))
        resolved = self.model_copy(update=paths)
        for file in resolved.files:
            if not file.is_file():
                raise InputError(f"{file}: no such file")
        return resolved


def expand_corpus_entry(entry: Any) -> Any:
    """Return the fields of a `CorpusSpec` for an entry of `corpora` in a sweep that is given as a dict.

    The entry is data, or a dict whose `train`, `dev` and `test` may be data. A DatasetDict in place of the entry or of
    `train` supplies all three. A value that is not data is returned unchanged, for `CorpusSpec` to validate.
    """
    if not isinstance(entry, dict) or is_dataset_dict(entry):
        if isinstance(entry, str | int | float | None):
            return entry
        entry = {"train": entry}
    if is_dataset_dict(entry.get("train")) and not entry.get("members"):
        entry = entry | _assign_splits(entry["train"], entry)
    expanded = dict(entry)
    for role in {"train", "dev", "test"} & entry.keys():
        if not isinstance(entry[role], str | os.PathLike | MemoryCorpus):
            with suppress(ValueError):
                expanded[role] = MemoryCorpus(entry[role])
    return expanded


def _assign_splits[T](splits: Mapping[str, T], entry: Mapping[str, Any]) -> dict[str, T]:
    """Return `splits` by role, except a dev or test split that `entry` defines by a file or by a fraction."""
    return {
        role: split
        for role, split in arrow.map_splits_to_roles(splits).items()
        if role == "train" or (entry.get(role) is None and entry.get(f"{role}_share") is None)
    }


def get_tag_names_path(path: Path) -> Path | None:
    """Return the file beside `path` that maps tag names to integers, as in T-NER's datasets, if it exists."""
    names_path = path.parent / "label.json"
    return names_path if names_path != path and names_path.is_file() else None


def fill_path_pattern(pattern: Path, **values: object) -> Path:
    """Substitute `values` in `pattern`. Unlike `str.format`, this keeps other braces, which a directory may have."""
    return Path(re.sub(r"\{(\w+)\}", lambda match: str(values.get(match[1], match[0])), str(pattern)))

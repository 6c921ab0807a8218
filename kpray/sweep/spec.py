"""A parsed sweep file. Parsing reads only that file: no corpus, no model, and no plug-in until the grid is expanded."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from kpray.corpora.catalog import CATALOG, CorpusSource
from kpray.corpora.spec import CorpusSpec, expand_corpus_entry
from kpray.errors import InputError, suggest_choice
from kpray.files import compute_digest
from kpray.reporting.axes import UNUSED
from kpray.reporting.published_scores import UNUSED_KEY, AxisValueParser, PaperSpec
from kpray.reporting.search_summary import SEARCH_AXIS
from kpray.reporting.spec import TableSpec
from kpray.reporting.trial_summary import TYPE_AXIS
from kpray.settings import SettingError
from kpray.sweep.grid import BUILTIN_REGISTRY, GridPoint, expand_blocks, parse_axis_values, parse_untyped_values
from kpray.sweep.python_values import convert_value
from kpray.sweep.registry import load_registry, parse_plugin_paths
from kpray.sweep.variant import SEARCHED_VALUE, Variant
from kpray.sweep.yaml_document import YamlDocument, wrap_in_list
from kpray.trials.inputs import CorpusSourceError

_WHEEL_DIRECTORY = Path(__file__).parents[1] / "sweeps"  # a checkout has the directory beside the package instead
BUILTIN_SWEEP_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else Path(__file__).parents[2] / "sweeps"

DEFAULT_DICT_NAME = "unnamed"

type SweepSource = str | Path | Mapping[str, Any] | SweepSpec


def list_builtin_sweeps() -> dict[str, Path]:
    """Return the file of each built-in sweep, by name."""
    return {path.stem: path for path in sorted(BUILTIN_SWEEP_DIRECTORY.glob("*.yaml"))}


@dataclass(frozen=True)
class SweepSpec:
    """The sections of a sweep file. The grid is parsed by `expand_grid`.

    Attributes:
        name: The file's stem, or the `name` of a dict.
        corpora: The file's corpora and the catalog's, by name.
        plugins: The path of each plug-in, by name.
        variant: The changes that `--set` and `--where` make.
    """

    name: str
    file: YamlDocument
    corpora: dict[str, CorpusSource]
    tables: dict[str, TableSpec]
    plugins: dict[str, Path]
    variant: Variant = field(default_factory=Variant)

    @classmethod
    def read(cls, sweep: SweepSource, variant: Variant | None = None) -> "SweepSpec":
        """Parse `sweep`: a path, the name of a built-in sweep, or a dict. A parsed sweep is returned as it is.

        A `variant` has the default table, since the sweep's tables can name values that its grid lacks.
        """
        if isinstance(sweep, SweepSpec):
            return sweep
        if isinstance(sweep, Mapping):
            sweep_name, file = _parse_dict(sweep)
        else:
            file = YamlDocument(_find_sweep_file(sweep))
            sweep_name = file.path.stem
        content = file.parse_mapping([], file.content, ["corpora", "grid", "tables", "plugins"])
        raw_corpora, raw_tables = (file.parse_mapping([key], content.get(key) or {}) for key in ("corpora", "tables"))
        plugins = parse_plugin_paths(file, content.get("plugins"))
        blocks = wrap_in_list(content.get("grid")) if plugins else []  # any of their keys can be a plug-in's setting
        grid_keys = [str(key) for block in blocks if isinstance(block, dict) for key in block]
        axes = list(dict.fromkeys([*BUILTIN_REGISTRY.fields, SEARCH_AXIS, *grid_keys]))
        parse_values = parse_untyped_values if plugins else parse_axis_values
        corpora = {name: file.parse_model(["corpora", name], value, CorpusSpec) for name, value in raw_corpora.items()}
        tables = {name: _parse_table(file, name, value, axes, parse_values) for name, value in raw_tables.items()}
        variant = variant or Variant()
        variant.apply_overrides(file)
        return cls(sweep_name, file, CATALOG | corpora, {} if variant else tables, plugins, variant)

    @property
    def output_name(self) -> str:
        """The directory of its tables, relative to the output directory. Each variant has its own."""
        return f"{self.name}/variants/{self.variant.label}" if self.variant else self.name

    @property
    def directory(self) -> Path:
        """The directory that the file's relative paths start from."""
        return self.file.path.parent

    def expand_grid(self) -> list[GridPoint]:
        """Import the plug-ins, and return the grid's distinct trials that match `variant.where`, in order."""
        registry = load_registry(self.file, self.plugins)
        with ExitStack() as stack:
            for plugin in registry.plugins.values():  # locates errors in code that runs indirectly, such as validators
                stack.enter_context(plugin.source.add_error_location())
            points = expand_blocks(self.file, self.file.content.get("grid"), self.corpora, registry)
            indices = self.variant.select_indices(list(map(_get_fixed_settings, points)), registry)
        return [points[index] for index in indices]

    def compute_grid_digest(self) -> str:
        """Return a digest of the `corpora` and `grid` sections, which manifests store."""
        return compute_digest(repr([self.file.content.get(key) for key in ("corpora", "grid")]))

    @contextmanager
    def add_error_location(self, block_index: int) -> Iterator[None]:
        """Prefix a `SettingError` about a trial of the grid block `block_index` with the file and line of its key."""
        try:
            yield
        except SettingError as error:
            section: list[str | int] = ["corpora"] if isinstance(error, CorpusSourceError) else ["grid", block_index]
            raise self.file.build_error([*section, error.key], str(error)) from None


def _get_fixed_settings(point: GridPoint) -> Mapping[str, Any]:
    """Return the settings that `--where` can match. A searched setting has no value yet."""
    if not point.search:
        return point.trial.settings
    return point.trial.settings | dict.fromkeys(point.search.space, SEARCHED_VALUE) | point.axes


def _parse_dict(sweep: Mapping[str, Any]) -> tuple[str, YamlDocument]:
    """Return the name and the sections of `sweep`, whose paths are relative to the working directory."""
    sections = dict(sweep)
    name = sections.pop("name", DEFAULT_DICT_NAME)
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w .-]{0,99}", name)) or name.lower() == "store":
        constraint = "must be up to 100 letters, digits, spaces, dots and hyphens, and not 'store'"
        raise InputError(f"sweep['name'] {constraint}, got {name!r}")
    if isinstance(corpora := sections.get("corpora"), Mapping):
        sections["corpora"] = {key: expand_corpus_entry(entry) for key, entry in corpora.items()}
    return name, YamlDocument(Path(f"<dict {name}>"), convert_value(sections, ["sweep"]))


def _find_sweep_file(sweep: str | Path) -> Path:
    path, builtin_sweeps = Path(sweep).expanduser(), list_builtin_sweeps()
    if not path.is_file() and str(sweep) not in builtin_sweeps:
        choices = [*builtin_sweeps, *map(str, path.parent.glob("*.yaml"))]
        hint = "" if path.suffix else f", and no built-in sweep; {suggest_choice(sweep, choices)}"
        raise InputError(f"{sweep}: no such file{hint}")
    if path.stem.lower() == "store":
        raise InputError(f"{sweep}: `store` is reserved for the directory of records; rename the sweep file")
    return path if path.is_file() else builtin_sweeps[str(sweep)]


def _parse_table(
    file: YamlDocument, name: str, raw_table: Any, axes: Sequence[str], parse_values: AxisValueParser
) -> TableSpec:
    """Parse one entry of `tables`. Its axis values are converted as the grid's are, so that they compare equal."""

    def parse_table_values(axis: str, raw_value: Any) -> list[Any]:
        return list(map(str, wrap_in_list(raw_value))) if axis == TYPE_AXIS else parse_values(axis, raw_value)

    key_path = ["tables", name]
    raw_table = file.parse_mapping(key_path, raw_table or {})
    spec = file.parse_model(key_path, raw_table | {"paper": None}, TableSpec)
    where, paper, baseline = {}, None, {}
    for axis, raw_value in file.parse_mapping([*key_path, "where"], spec.where, [*axes, TYPE_AXIS]).items():
        with file.add_error_location(*key_path, "where", axis):
            where[axis] = parse_table_values(axis, raw_value)
    if "paper" in raw_table:
        paper_spec = file.parse_model([*key_path, "paper"], raw_table["paper"], PaperSpec)
        add_error_location = partial(file.add_error_location, *key_path, "paper")
        paper = paper_spec.parse_results(spec.metric, [*axes, TYPE_AXIS], add_error_location, parse_table_values)
    for axis, raw_value in file.parse_mapping([*key_path, "baseline"], spec.baseline, axes).items():
        with file.add_error_location(*key_path, "baseline", axis):
            values = [UNUSED] if raw_value == UNUSED_KEY else parse_values(axis, raw_value)
            if len(values) != 1:
                raise InputError(f"baseline: give one value of {axis}, not a list")
            baseline[axis] = values[0]
    return spec.model_copy(update={"where": where, "paper": paper, "baseline": baseline})

"""Macros that generate the manual's reference pages from the code when the site is built."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import typer.main

import kpray
from kpray.cli import app
from kpray.methods import DEFAULT_METHOD, METHODS
from kpray.sampling import SAMPLERS
from kpray.settings import Settings
from kpray.sweep.registry import CORE_SETTINGS

REPOSITORY = Path(__file__).parents[1]
BOUND_SYMBOLS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def define_env(env: Any) -> None:
    """Register the macros. The macros plug-in calls this function by name."""
    for macro in (include_root_page, render_commands, render_functions, render_settings):
        env.macro(macro)


def include_root_page(file_name: str) -> str:
    """Return a Markdown file of the repository root, with its links made relative to docs/."""
    text = (REPOSITORY / file_name).read_text("utf-8").replace("](docs/", "](")
    return re.sub(r"\]\((CONTRIBUTING|CHANGELOG)\.md", lambda match: match[0].lower(), text)


def render_functions() -> str:
    """Return an mkdocstrings directive for each function that the package exports."""
    return "\n\n".join(
        f"::: kpray.api.{name}\n    options: {{show_root_full_path: false}}"
        for name in kpray.__all__
        if getattr(getattr(kpray, name), "__module__", "").startswith("kpray.api.")
    )


def render_commands() -> str:
    """Return a section for each command, with its usage and a table of its parameters."""
    sections = []
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [parameter.name.upper() for parameter in command.params if parameter.param_type_name == "argument"]
        usage = " ".join(["kpray", name, *arguments])
        sections.append(f"## {name}\n\n`{usage}`\n\n{command.help}")
        if command.params:
            sections.append(format_table(["Parameter", "Default", "Meaning"], map(format_parameter, command.params)))
    return "\n\n".join(sections)


def format_parameter(parameter: Any) -> list[str]:
    """Return the name, default and help text of a command-line parameter as table cells."""
    is_argument = parameter.param_type_name == "argument"
    name = parameter.name.upper() if is_argument else " ".join([", ".join(parameter.opts), parameter.metavar or ""])
    default = "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"
    return [f"`{name.strip()}`", "Required" if parameter.required else default, parameter.help or ""]


def render_settings() -> str:
    """Return a section for the common settings, and one for each sampler and method."""
    groups = {"Common settings": CORE_SETTINGS}
    for name, sampler in SAMPLERS.items():
        groups[f"Sampler `{name}`"] = (sampler.options_class,)
    for name, method in METHODS.items():
        groups[f"Method `{name}`"] = (method.spec.options_class, method.spec.decoding_class)
    return "\n\n".join(f"### {title}\n\n{format_settings(classes)}" for title, classes in groups.items())


def format_settings(settings_classes: Iterable[type[Settings]]) -> str:
    """Return a table of the classes' fields. Its last column has the paper recipe's defaults, where they differ."""
    rows = {}
    for settings_class in settings_classes:
        schemas = settings_class.model_json_schema()
        calibrated, paper = (format_defaults(settings_class, recipe) for recipe in ("calibrated", "paper"))
        for key, schema in schemas["properties"].items():
            paper_default = "" if paper[key] == calibrated[key] else paper[key]
            rows[key] = [f"`{key}`", format_schema(schema, schemas.get("$defs", {})), calibrated[key], paper_default]
    column_count = 4 if "recipe" in rows else 3
    header = ["Setting", "Values", "Default", "With `recipe: paper`"]
    return format_table(header[:column_count], (row[:column_count] for row in rows.values()))


def format_defaults(settings_class: type[Settings], recipe: str) -> dict[str, str]:
    """Return the default of each field under `recipe`, as a table cell."""
    fields = settings_class.model_fields
    defaults = {key: field.default for key, field in fields.items() if not field.is_required()}
    defaults["method"] = DEFAULT_METHOD  # The grid supplies this default before it validates a block.
    if "recipe" in fields:
        defaults = settings_class.from_config({"recipe": recipe}).model_dump()
    return {key: format_value(defaults[key]) if key in defaults else "Required" for key in fields}


def format_schema(schema: dict[str, Any], definitions: dict[str, Any]) -> str:
    """Return the values that a JSON schema allows, such as "integer ≥ 1 or `auto`"."""
    if "$ref" in schema:
        return format_schema(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return " or ".join(format_schema(alternative, definitions) for alternative in schema["anyOf"])
    if "const" in schema or "enum" in schema:
        return " or ".join(map(format_value, schema.get("enum") or [schema["const"]]))
    if schema["type"] == "array":
        return f"list of {format_schema(schema['items'], definitions)}"
    bounds = " and ".join(f"{symbol} {schema[key]}" for key, symbol in BOUND_SYMBOLS.items() if key in schema)
    return "`null`" if schema["type"] == "null" else f"{schema['type']} {bounds}".strip()


def format_value(value: Any) -> str:
    """Return `value` as inline code, in the syntax of a sweep file."""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))

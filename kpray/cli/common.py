"""Parameter types, parsers and output formats that several commands share."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from kpray.sweep.spec import SweepSpec


def parse_path(value: str) -> Path:
    """Expand `~`, which a shell leaves unchanged in quotes and after `--output=`."""
    return Path(os.path.expanduser(value))  # noqa: PTH111, since Path.expanduser would expand `./~` too


def make_path_argument(description: str) -> Any:
    """Return a required positional path argument whose help is `description`."""
    return Argument(parser=parse_path, help=description, show_default=False)


SweepName = Annotated[str, Argument(help="A sweep file, or the name of a built-in sweep.", show_default=False)]
OutputUri = Annotated[
    str, Option("--out", help="The directory of the store, the tables and the figures, or s3://BUCKET/PREFIX.")
]
Address = Annotated[
    str | None,
    Option(help="A running Ray cluster: auto, or HOST:PORT. The default is RAY_ADDRESS; local starts a new one."),
]
Precision = Annotated[str | None, Option(help="fp32, bf16 or fp16. The default is the fastest on the hardware.")]
InferenceGpus = Annotated[
    float | None, Option(help="The fraction of a GPU for each worker, in [0, 1]. The default is 1 if there is a GPU.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
ReadOptions = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A read option, as in a corpus entry: --set keyphrases=labels."),
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Replace a setting of the grid: --set epochs=3, --set k=5 --set k=10."),
]
Where = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="Only the trials with this setting. A repeated KEY matches any of its values."),
]


def read_sweep(sweep: str, overrides: list[str] | None, where: list[str] | None) -> "SweepSpec":
    """Parse `sweep` with the arguments of `--set` and `--where`."""
    from kpray.sweep.spec import SweepSpec
    from kpray.sweep.variant import Variant, parse_assignments

    variant = Variant(parse_assignments("--set", overrides or []), parse_assignments("--where", where or []))
    return SweepSpec.read(sweep, variant)


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular or the plural of `noun`, as in "1 trial" and "2 searches"."""
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def parse_key_values(pairs: list[str] | None) -> dict[str, Any]:
    """Parse KEY=VALUE strings. A repeated key gets the list of its values, such as several column names."""
    values_by_key: dict[str, list[str]] = {}
    for key, _, value in (pair.partition("=") for pair in pairs or []):
        values_by_key.setdefault(key, []).append(value)
    return {key: values if len(values) > 1 else values[0] for key, values in values_by_key.items()}


def print_fields(fields: dict[str, Any], as_json: bool) -> None:
    """Print `fields` as one JSON object, or as one line per field with floats rounded to two decimals."""
    if as_json:
        print(json.dumps(fields))
        return
    for name, value in fields.items():
        print(f"{name:17}", f"{value:.2f}" if isinstance(value, float) else value)

"""The read-only commands: `inspect`, `score` and `list`."""

from pathlib import Path
from typing import Annotated

import typer

from kpray.cli.common import AsJson, ReadOptions, make_path_argument, parse_key_values, print_fields

app = typer.Typer()


@app.command()
def inspect(
    file: Annotated[Path, make_path_argument("A corpus file or directory, or an episode file.")],
    read_options: ReadOptions = None,
    as_json: AsJson = False,
) -> None:
    """Print a corpus file's counts, and the format and columns that it is read with."""
    from kpray.corpora.inspection import inspect_file

    print_fields(inspect_file(file, **parse_key_values(read_options)), as_json)


@app.command()
def score(
    gold: Annotated[Path, make_path_argument("The corpus file with the gold labels.")],
    predicted: Annotated[Path, make_path_argument("The predictions, such as the output of `kpray predict`.")],
    read_options: ReadOptions = None,
    as_json: AsJson = False,
) -> None:
    """Score a file of predictions against a gold file, from 0 to 100."""
    from kpray.metrics.files import score_files

    print_fields(score_files(gold, predicted, **parse_key_values(read_options)), as_json)


@app.command("list")
def list_names() -> None:
    """List the built-in samplers, methods, corpora and sweeps."""
    from kpray.commands.lookup import list_components

    for component in list_components():
        print("{kind:8} {name:22} {description}".format(**component))

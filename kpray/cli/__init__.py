"""The command line: argument parsing and printing. Each command imports its own dependencies, to start quickly."""

import logging
import sys
from contextlib import suppress
from importlib import metadata
from typing import Annotated

import typer
from typer import Option

from kpray.cli import extractors, lookups, management, sweeps
from kpray.cli.signals import interrupt_on_termination
from kpray.errors import InputError
from kpray.process import limit_spin_waits, tune_allocators

app = typer.Typer(
    help="Hyperparameter and seed sweeps for few-shot keyphrase extraction, on Ray.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command_group in (sweeps, management, extractors, lookups):
    app.add_typer(command_group.app)


class _StderrHandler(logging.Handler):
    """Writes to the current `sys.stderr`, which the progress bar replaces in order to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A closed terminal must not end a run.
            print(self.format(record), file=sys.stderr, flush=True)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"kpray {metadata.version('kpray')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    pass


@interrupt_on_termination()
def main() -> None:
    """Run the command in `sys.argv`. Invalid input prints one error message and exits with status 2."""
    tune_allocators()
    limit_spin_waits()
    logger = logging.getLogger("kpray")
    logger.addHandler(_StderrHandler())
    logger.setLevel(logging.INFO)
    try:
        app()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)

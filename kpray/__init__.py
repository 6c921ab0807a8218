"""Distributed hyperparameter and seed sweeps for few-shot keyphrase extraction."""

import builtins
from importlib import import_module
from typing import TYPE_CHECKING, Any

from kpray.errors import InputError

if TYPE_CHECKING:
    from kpray.api import (
        analyze,
        download,
        export,
        extract,
        inspect,
        list,
        load,
        pick,
        plan,
        predict,
        remove,
        run,
        score,
        show,
        status,
        table,
        train,
    )

__all__ = [
    "InputError",
    "analyze",
    "download",
    "export",
    "extract",
    "inspect",
    "list",
    "load",
    "pick",
    "plan",
    "predict",
    "remove",
    "run",
    "score",
    "show",
    "status",
    "table",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import `kpray.api` on first use, so that the command line and the workers start quickly."""
    if name == "__version__":
        return import_module("importlib.metadata").version("kpray")
    if name not in __all__:
        raise AttributeError(f"module 'kpray' has no attribute '{name}'")
    return getattr(import_module("kpray.api"), name)


def __dir__() -> builtins.list[str]:
    return [*__all__, "__version__"]

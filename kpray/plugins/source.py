"""The source text of a plug-in, which is executed on first use and whose errors name its file and line."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from kpray.errors import InputError
from kpray.files import compute_digest
from kpray.plugins.dependencies import LocalModule, find_local_modules, read_source
from kpray.plugins.importing import PluginImporter, execute_source


@dataclass(frozen=True)
class PluginSource:
    """All that a worker needs to run a plug-in.

    Attributes:
        path: The path on the driver. It is used only in messages, since a worker has no such file.
        text: The content of the file.
        local_modules: The modules that it imports, transitively, and that are not installed.
    """

    path: str
    text: str
    local_modules: tuple[LocalModule, ...] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the plug-in at `path` and its local modules without executing them."""
        text = read_source(path)
        return cls(str(path), text, find_local_modules(path, text))

    def __reduce__(self) -> tuple[Any, ...]:
        """Omit the cached `module`, which cannot be pickled."""
        return PluginSource, (self.path, self.text, self.local_modules)

    @cached_property
    def digest(self) -> str:
        """The hash of the text and of the local modules, which is the plug-in's version in trial IDs."""
        texts = {module.name: module.text for module in self.local_modules}
        return compute_digest([self.text, texts] if texts else self.text)

    @cached_property
    def module(self) -> ModuleType:
        """The executed module. Libraries need it in `sys.modules`, where its hashed name shadows no other module."""
        module = PluginImporter(f"kpray_plugin_{self.digest}", self.local_modules).create_package()
        with self.add_error_location():
            execute_source(module, self.path, self.text)
        return module

    def get_attribute(self, name: str, default: Any = None) -> Any:
        """Return the plug-in's top-level definition of `name`, or `default`."""
        return getattr(self.module, name, default)

    def call_function(self, name: str, *arguments: Any) -> Any:
        """Call the plug-in's function `name`, and convert any error to an InputError with a file and line."""
        function = self.get_attribute(name)
        with self.attribute_errors_to(name), self.add_error_location():
            return function(*arguments)

    def create_error(self, name: str, message: str) -> InputError:
        """Return an error with `message` at the first line that defines `name`."""
        match = re.search(rf"^(?:(?:def|class) +{name}\b|[ \t]*{name} *:|{name} *=)", self.text, re.MULTILINE)
        return _create_error(self.path, match and self.text.count("\n", 0, match.start()) + 1, message)

    @contextmanager
    def add_error_location(self) -> Iterator[None]:
        """Convert an error whose traceback includes the plug-in's files to an InputError at the innermost such line."""
        try:
            yield
        except (Exception, SystemExit) as error:
            paths = {self.path, *(module.path for module in self.local_modules)}
            if isinstance(error, SyntaxError) and (error.filename or self.path) in paths:
                raise _create_error(error.filename or self.path, error.lineno, error.msg) from None
            frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
            if not (locations := [(path, line) for path, line in frames if path in paths]):
                raise
            raise _create_error(*locations[-1], f"{type(error).__name__}: {error}") from error

    @contextmanager
    def attribute_errors_to(self, name: str) -> Iterator[None]:
        """Report an error in calling the function `name`, or in validating its result, at its definition."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise self.create_error(name, f"{name}: {error}") from error


def _create_error(path: str, line: int | None, message: str) -> InputError:
    return InputError(f"{path}{f', line {line}' if line else ''}: {message}")

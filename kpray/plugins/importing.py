"""Importing a plug-in's local modules from their text, as submodules of a package that only this plug-in uses."""

import builtins
import importlib
import linecache
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_loader
from types import ModuleType
from typing import Any

from kpray.plugins.dependencies import LocalModule


class _TextLoader(SourceFileLoader):
    """Executes the text that was hashed. The base class serves `importlib.resources` from the module's directory."""

    def __init__(self, name: str, source: LocalModule, module_builtins: dict[str, Any]) -> None:
        super().__init__(name, source.path)
        self._text, self._builtins = source.text, module_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        execute_source(module, self.path, self._text)


class PluginImporter(MetaPathFinder):
    """Maps a plug-in's `import helper` to `<package>.helper`, so that the names of two plug-ins do not collide."""

    def __init__(self, package: str, modules: Sequence[LocalModule]) -> None:
        self.package = package
        self._modules = {f"{package}.{module.name}": module for module in modules}
        self._builtins = vars(builtins) | {"__import__": self._import_name}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(import_module=self._import_module, __getattr__=importlib.__getattribute__)

    def create_package(self) -> ModuleType:
        """Register and return the plug-in's empty module, discarding what an earlier execution of it imported."""
        package = sys.modules[self.package] = ModuleType(self.package)
        if self._modules:
            vars(package).update(__path__=[], __package__=self.package, __builtins__=self._builtins)
            for name in self._modules:
                sys.modules.pop(name, None)
            other_finders = [finder for finder in sys.meta_path if getattr(finder, "package", None) != self.package]
            sys.meta_path[:] = [self, *other_finders]
        return package

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not (source := self._modules.get(fullname)):
            return None
        loader = _TextLoader(fullname, source, self._builtins)
        return spec_from_loader(fullname, loader, is_package=source.is_package)

    def _is_local(self, name: str) -> bool:
        return f"{self.package}.{name.partition('.')[0]}" in self._modules

    def _import_name(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        """Replace `__import__`, whose parameter names this keeps, in the plug-in's modules."""
        if level or not self._is_local(name):
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return self._importlib if module is importlib else module
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{name.partition('.')[0]}"]

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        """Replace `importlib.import_module` in the plug-in's modules."""
        if package and self._is_local(package):
            package = f"{self.package}.{package}"
        return importlib.import_module(f"{self.package}.{name}" if self._is_local(name) else name, package)


def execute_source(module: ModuleType, path: str, text: str) -> None:
    """Run `text` in `module`. Tracebacks quote `text`, since a worker has no file at `path`."""
    module.__file__ = path
    linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
    exec(compile(text, path, "exec", dont_inherit=True), vars(module))

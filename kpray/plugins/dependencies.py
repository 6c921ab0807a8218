"""Finding the local modules that a plug-in imports, without executing any of them."""

import ast
import os
import pathlib
import pkgutil
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from importlib.util import decode_source, resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from kpray.errors import InputError

_PATH_MODULES = {"os": os, "os.path": os.path, "pathlib": pathlib}
_PATH_NAMES = {**_PATH_MODULES, "Path": Path, "str": str}
_PATH_ATTRIBUTES = {
    *("Path", "parent", "parents", "resolve", "absolute", "joinpath", "with_name", "as_posix", "expanduser"),
    *("path", "dirname", "abspath", "realpath", "normpath", "join", "pardir", "fspath"),
}
_PATH_SYNTAX = (
    *(ast.Call, ast.BinOp, ast.Div, ast.Add, ast.Subscript, ast.JoinedStr, ast.FormattedValue),
    *(ast.Constant, ast.Name, ast.Load),
)
_SIMPLE_STATEMENTS = (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)


class LocalModule(NamedTuple):
    """The source of a module that a plug-in imports and that is not installed."""

    name: str  # The absolute dotted name, as the plug-in imports it.
    path: str
    text: str
    is_package: bool


def read_source(path: Path) -> str:
    """Return the text of the Python file at `path` with normalized line endings, or raise InputError."""
    try:
        return decode_source(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (SyntaxError, UnicodeDecodeError):
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def find_local_modules(plugin_path: Path, text: str) -> tuple[LocalModule, ...]:
    """Return the transitive imports of a plug-in that are neither installed nor in the standard library, sorted."""
    finder = _ModuleFinder(plugin_path.resolve())
    finder.scan_module(LocalModule("", str(plugin_path.absolute()), text, is_package=True))
    return tuple(sorted(finder.modules.values()))


class _ModuleFinder:
    """Collects local modules in `modules` by following import statements."""

    def __init__(self, plugin_path: Path) -> None:
        self.modules: dict[str, LocalModule] = {}
        self._plugin_path = plugin_path
        directories = [Path(entry).absolute() for entry in sys.path]
        self._installed_roots = [str(directory) for directory in directories if _is_installation(directory)]
        self._roots = [plugin_path.parent, *(root for root in directories if str(root) not in self._installed_roots)]

    def scan_module(self, module: LocalModule) -> None:
        """Add the local modules that `module` imports, recursively."""
        try:
            tree = ast.parse(module.text)
        except (SyntaxError, ValueError):
            return  # Executing the module will report the error with its line.
        self._roots[:0] = [root for root in _list_path_insertions(tree, module.path) if not _is_installation(root)]
        package = module.name if module.is_package else module.name.rpartition(".")[0]
        for name in _list_imports(tree):
            with suppress(ImportError):  # The import is relative, and goes above the plug-in's directory.
                qualified_name = resolve_name(name, f"<plugin>.{package}".rstrip("."))
                self._add_import(qualified_name.removeprefix("<plugin>."))

    def _add_import(self, name: str) -> None:
        """Add each prefix of dotted `name` that is a local module. `*` matches any module, recursively."""
        parts = name.split(".")
        root = self._plugin_path.parent if parts[0] == "*" else self._find_root(parts[0])
        if root is None:
            return
        if parts[-1] == "*":
            for child in pkgutil.iter_modules([str(root.joinpath(*parts[:-1]))]):
                self._add_import(".".join([*parts[:-1], child.name, *["*"] * child.ispkg]))
        files = {".".join(parts[:end]): _locate_module(root.joinpath(*parts[:end])) for end in range(1, len(parts) + 1)}
        for prefix, file in files.items():
            if file and prefix not in self.modules:
                path, text = (file / "__init__.py", "") if file.is_dir() else (file, read_source(file))
                self.modules[prefix] = LocalModule(prefix, str(path), text, path.name == "__init__.py")
                self.scan_module(self.modules[prefix])

    def _find_root(self, name: str) -> Path | None:
        """Return the directory that holds the local top-level module `name`."""
        if name == "kpray" or name in sys.stdlib_module_names:
            return None
        if module := self.modules.get(name):
            return Path(module.path).parents[int(module.is_package)]
        is_installed = PathFinder.find_spec(name, self._installed_roots) is not None
        files = {root: file for root in self._roots if (file := _locate_module(root / name))}
        for root, file in sorted(files.items(), key=lambda item: item[1].is_dir()):
            if is_installed and (file.is_dir() or file == self._plugin_path):
                continue  # This is a data directory, or a plug-in that is named after the library that it wraps.
            if file.is_dir() and not any(file.rglob("*.py")):
                continue
            has_extension = (root / name).is_dir() and any((root / name).rglob(f"*{EXTENSION_SUFFIXES[-1]}"))
            return None if has_extension else root
        return None


def _locate_module(stem: Path) -> Path | None:
    """Return a package's `__init__.py`, a module's file or a namespace package's directory, in Python's order."""
    for file in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
        if file.is_file():
            return file
    return stem if stem.is_dir() else None


def _is_installation(directory: Path) -> bool:
    """Return whether `directory` holds the standard library or installed distributions."""
    library_roots = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(map(directory.is_relative_to, library_roots)) or any(directory.glob("*.dist-info"))


def _list_imports(tree: ast.AST) -> Iterator[str]:
    """Yield dotted names, relative ones with leading dots. A name computed at run time ends in `*`."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                yield from ("." * level + ".".join(filter(None, [module, alias.name])) for alias in aliases)
            case ast.Call(func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module")):
                match [*node.args, *(keyword.value for keyword in node.keywords)]:
                    case [name, ast.Constant(value=str(package))] if _get_name_pattern(name).startswith("."):
                        yield package + _get_name_pattern(name)
                    case [name, *_]:
                        yield _get_name_pattern(name)


def _get_name_pattern(expression: ast.expr) -> str:
    """Return the module name that `expression` gives, with `*` for the part that is computed at run time."""
    match expression:
        case ast.Constant(value=str(name)) if name:
            return name
        case ast.JoinedStr(values=[ast.Constant(value=str(prefix)), *_]) | ast.BinOp(ast.Constant(value=str(prefix))):
            return prefix[: prefix.rfind(".") + 1] + "*"
    return "*"


def _list_path_insertions(tree: ast.AST, module_path: str) -> Iterator[Path]:
    """Yield the directories that a module adds to `sys.path`, if they are computed from paths and strings alone."""
    variables = {**_PATH_NAMES, "__file__": module_path, "__builtins__": {}}
    statements = [node for node in ast.walk(tree) if isinstance(node, _SIMPLE_STATEMENTS)]
    for statement in sorted(statements, key=lambda node: node.lineno):
        with suppress(Exception):  # The expression is not a path.
            match statement:
                case ast.Import(names=aliases):
                    variables |= {alias.asname: _PATH_MODULES.get(alias.name) for alias in aliases if alias.asname}
                case ast.ImportFrom(module=str(module), names=aliases):
                    for alias in (alias for alias in aliases if alias.name in _PATH_ATTRIBUTES):
                        variables[alias.asname or alias.name] = getattr(_PATH_MODULES[module], alias.name)
                case ast.Assign(targets=[ast.Name(id=name)], value=value) | ast.AnnAssign(ast.Name(name), _, value):
                    variables[name] = value and _evaluate_path(value, variables)
                case _ if re.match(r"sys\.path\b|site\.addsitedir", ast.unparse(statement)):
                    yield from _list_paths(statement, variables)


def _list_paths(node: ast.AST, variables: dict[str, object]) -> Iterator[Path]:
    """Yield the value of each outermost path expression below `node`."""
    for child in ast.iter_child_nodes(node):
        try:
            yield Path(_evaluate_path(child, variables)).resolve()
        except Exception:
            yield from _list_paths(child, variables)


def _evaluate_path(expression: Any, variables: dict[str, object]) -> str | Path:
    """Evaluate `expression` if it uses only the side-effect-free operations of `pathlib` and `os.path`."""
    for node in ast.walk(expression):
        if not (isinstance(node, _PATH_SYNTAX) or (isinstance(node, ast.Attribute) and node.attr in _PATH_ATTRIBUTES)):
            raise ValueError(f"not a path expression: {ast.unparse(expression)}")
    return eval(compile(ast.Expression(expression), "<path>", "eval"), variables)

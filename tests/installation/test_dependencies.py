"""The requirements in pyproject.toml. `make test-lowest` runs the whole suite at their lower bounds."""

import ast
import os
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
RUNTIME_REQUIREMENTS = [
    *PROJECT["dependencies"],
    *(line for extra, lines in EXTRAS.items() if extra != "dev" for line in lines),
]
EXEMPT_MODULES = {"kpray", "benchmarks", "tests", "IPython"}  # IPython is imported only inside its own kernel.


def find_imported_modules(directory):
    for path in (ROOT / directory).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def pin_lower_bound(line):
    requirement = Requirement(line)
    bounds = [specifier.version for specifier in requirement.specifier if specifier.operator == ">="]
    assert bounds, f"{line} has no lower bound"
    return f"{requirement.name}[{','.join(requirement.extras)}]=={bounds[0]}"


def run_uv_pip(*arguments, stdin=None):
    command = [find_uv_bin(), "pip", *arguments, "--python", sys.executable, "--only-binary", ":all:"]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_every_imported_package_is_declared():
    distributions = packages_distributions()
    development = RUNTIME_REQUIREMENTS + EXTRAS["dev"]
    for directory, lines in {"kpray": RUNTIME_REQUIREMENTS, "benchmarks": development, "tests": development}.items():
        declared = {canonicalize_name(Requirement(line).name) for line in lines}
        modules = set(find_imported_modules(directory)) - sys.stdlib_module_names - EXEMPT_MODULES
        undeclared = {
            module
            for module in modules
            if declared.isdisjoint(map(canonicalize_name, distributions.get(module, [module])))
        }
        assert not undeclared, directory


def test_the_lower_bounds_resolve_together_to_wheels_for_this_python():
    run_uv_pip("compile", "-", stdin="\n".join(map(pin_lower_bound, RUNTIME_REQUIREMENTS)))


def test_help_works_with_the_lowest_typer_and_rich(tmp_path):
    pins = [pin_lower_bound(line) for line in RUNTIME_REQUIREMENTS if Requirement(line).name in ("typer", "rich")]
    run_uv_pip("install", "--target", tmp_path, *pins)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    result = subprocess.run([sys.executable, "-m", "kpray", "run", "--help"], env=environment, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")

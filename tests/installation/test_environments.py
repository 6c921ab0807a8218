"""The Makefile and cluster-install.sh with the real uv, on a stand-in project whose packages are local wheels."""

import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "project"
version = "1"
dependencies = ["library"]
optional-dependencies = { cluster = [] }
"""
BUILD_BACKEND = """
import os, shutil

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    return os.path.basename(shutil.copy("project-1-py3-none-any.whl", wheel_directory))
"""
# Like pyenv's shim, it fails where .python-version names a version that is not installed.
PYTHON_SHIM = f"""#!/bin/sh
[ -e .python-version ] && exit 127
exec {sys.executable} "$@"
"""


def write_wheel(directory, name, version, metadata="", uv_script=None):
    directory.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        prefix = f"{name}-{version}"
        wheel.writestr(
            f"{prefix}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"
        )
        wheel.writestr(f"{prefix}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{prefix}.dist-info/RECORD", "")
        if uv_script:
            entry = zipfile.ZipInfo(f"{prefix}.data/scripts/uv")
            entry.external_attr = 0o100755 << 16
            wheel.writestr(entry, uv_script)


def create_project(directory, *filenames):
    write_wheel(directory, "project", 1, "Requires-Dist: library\nProvides-Extra: cluster\n")
    (directory / "pyproject.toml").write_text(PYPROJECT)
    (directory / "backend.py").write_text(BUILD_BACKEND)
    for filename in filenames:
        shutil.copy(ROOT / filename, directory)
    return directory


def create_stale_venv(directory):
    (directory / "bin").mkdir(parents=True)
    (directory / "pyvenv.cfg").write_text("version = 3.11.2\n")
    (directory / "bin" / "python").write_text("#!/bin/sh\necho Python 3.11.2\n")
    (directory / "bin" / "python").chmod(0o755)
    (directory / "installed").touch()


@pytest.fixture
def wheels(tmp_path):
    write_wheel(directory := tmp_path / "wheels", "library", 1)
    write_wheel(directory, "pip", 1)
    write_wheel(directory, "uv", 1, uv_script=f'#!/bin/sh\nexec {find_uv_bin()} "$@"\n')
    return directory


@pytest.fixture
def run_command(tmp_path, wheels):
    (shim := tmp_path / "shims" / "python3").parent.mkdir()
    shim.write_text(PYTHON_SHIM)
    shim.chmod(0o755)
    search_path = [shim.parent, Path(sys.executable).resolve().parent, os.defpath]
    environment = {"PATH": os.pathsep.join(map(str, search_path)), "HOME": tmp_path, "PIP_NO_INDEX": "1"}
    environment |= {"PIP_FIND_LINKS": wheels, "UV_FIND_LINKS": wheels, "UV_OFFLINE": "1"}

    def run(directory, *command):
        result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture
def get_versions(run_command):
    script = "import importlib.metadata as m, platform; print(platform.python_version(), m.version('library'))"
    return lambda venv: run_command(venv, venv / "bin" / "python", "-c", script).split()


def test_make_installs_uv_past_a_failing_shim_and_replaces_a_stale_venv(tmp_path, wheels, run_command, get_versions):
    checkout = create_project(tmp_path / "a checkout", "Makefile", ".python-version")
    create_stale_venv(checkout / ".venv")
    run_command(checkout, "make", "install")
    assert get_versions(checkout / ".venv") == [platform.python_version(), "1"]
    write_wheel(wheels, "library", 2)
    run_command(checkout, "make", "install")
    assert get_versions(checkout / ".venv")[1] == "1"
    run_command(checkout, "make", "install", "INSTALL_OPTIONS=--upgrade")
    assert get_versions(checkout / ".venv")[1] == "2"


def test_a_worker_that_starts_after_a_new_release_gets_the_heads_versions(tmp_path, wheels, run_command, get_versions):
    head, worker = (create_project(tmp_path / name, "deploy/cluster-install.sh") for name in ("head", "worker"))
    for node in (head, worker):
        (node / "uv" / "bin").mkdir(parents=True)
        (node / "uv" / "bin" / "uv").symlink_to(find_uv_bin())
        create_stale_venv(node / "venv")
    run_command(head, "bash", "cluster-install.sh", "head", (ROOT / ".python-version").read_text().strip())
    write_wheel(wheels, "library", 2)
    shutil.copytree(head / "versions", worker / "versions")
    run_command(worker, "bash", "cluster-install.sh", "worker")
    assert get_versions(worker / "venv") == get_versions(head / "venv") == [platform.python_version(), "1"]

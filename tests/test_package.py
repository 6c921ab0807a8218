import subprocess
import sys
from importlib.resources import files

import kpray


def test_dir_lists_the_api():
    assert {"run", "plan", "load", "InputError", "__version__"} <= set(dir(kpray))
    assert all(callable(getattr(kpray, name)) for name in kpray.__all__)


def test_the_command_line_prints_the_version():
    output = subprocess.run([sys.executable, "-m", "kpray", "--version"], capture_output=True, text=True, check=True)
    assert output.stdout == f"kpray {kpray.__version__}\n"


def test_the_package_declares_its_type_annotations():
    assert (files("kpray") / "py.typed").is_file()

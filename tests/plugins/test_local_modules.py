"""The local modules that a plug-in imports are part of its identity and of what a worker receives."""

import pickle
import shutil
import subprocess
import sys

import pytest

import kpray
from kpray.files import compute_digest
from kpray.plugins.source import PluginSource

METHOD = """\
from kpray.methods.base import Prediction
def fit(training, hardware): return None
def predict(fitted, evaluation):
    from word_index import INDEX
    return Prediction([[(INDEX, INDEX + 1)] for _ in evaluation.documents])
"""
LAYOUTS = {
    "module": {"plugin.py": "import leaf\ndef get_value(): return leaf.VALUE", "leaf.py": "VALUE = 1"},
    "in a function": {"plugin.py": "def get_value():\n from leaf import VALUE\n return VALUE", "leaf.py": "VALUE = 1"},
    "relative": {"plugin.py": "from . import leaf\ndef get_value(): return leaf.VALUE", "leaf.py": "VALUE = 1"},
    "transitive and circular": {
        "plugin.py": "from middle import *",
        "middle.py": "import leaf\ndef get_value(): return leaf.VALUE",
        "leaf.py": "import middle\nVALUE = 1",
    },
    "package": {
        "plugin.py": "import pkg.sub.middle as middle\nget_value = middle.get_value",
        "pkg/__init__.py": "",
        "pkg/sub/__init__.py": "",
        "pkg/sub/middle.py": "def get_value():\n from ..leaf import VALUE\n return VALUE",
        "pkg/leaf.py": "VALUE = 1",
    },
    "namespace package": {
        "plugin.py": "import pkg.leaf\ndef get_value(): return pkg.leaf.VALUE",
        "pkg/leaf.py": "VALUE = 1",
    },
    "import_module": {
        "plugin.py": "import importlib\ndef get_value(): return importlib.import_module('leaf').VALUE",
        "leaf.py": "VALUE = 1",
    },
    "computed name": {
        "plugin.py": "from importlib import import_module\n"
        "def get_value(n='leaf'): return import_module(f'pkg.{n}').VALUE",
        "pkg/leaf.py": "VALUE = 1",
    },
    "sys.path": {
        "plugin.py": "import sys, pathlib\nROOT = pathlib.Path(__file__).parent\nsys.path.append(str(ROOT / 'lib'))\n"
        "import leaf\ndef get_value(): return leaf.VALUE",
        "lib/leaf.py": "VALUE = 1",
    },
    "import_module with a package": {
        "plugin.py": "import importlib\ndef get_value(): return importlib.import_module('.leaf', package='pkg').VALUE",
        "pkg/leaf.py": "VALUE = 1",
    },
}
PATH_INSERTIONS = [
    "import os\nsys.path += [os.path.join(os.path.dirname(__file__), 'lib')]",
    "import os.path as osp\nsys.path.insert(0, f'{osp.dirname(__file__)}/lib')",
    "from os.path import dirname, join\nsys.path = [join(dirname(__file__), 'lib'), *sys.path]",
    "from pathlib import Path as P\nROOT: P = P(__file__).parent\nsys.path.extend([str(ROOT / 'lib')])",
]
LAYOUTS |= {
    f"sys.path {index}": {
        "plugin.py": f"import sys\n{insertion}\nimport leaf\ndef get_value(): return leaf.VALUE",
        "lib/leaf.py": "VALUE = 1",
    }
    for index, insertion in enumerate(PATH_INSERTIONS)
}


@pytest.fixture(autouse=True)
def restore_sys_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory / "plugin.py"


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_an_edit_changes_the_digest_and_the_code_that_runs_without_the_files(tmp_path, files):
    path = write_files(tmp_path / "project", files)
    original = PluginSource.read(path)
    assert original.call_function("get_value") == 1
    assert PluginSource.read(write_files(tmp_path / "copy", files | {"unused.py": ""})).digest == original.digest
    next(path.parent.rglob("leaf.py")).write_text(files[list(files)[-1]].replace("1", "2"))
    edited = PluginSource.read(path)
    shutil.rmtree(path.parent)
    assert edited.digest != original.digest
    assert pickle.loads(pickle.dumps(edited)).call_function("get_value") == 2
    assert original.call_function("get_value") == 1


def test_two_plugins_with_equal_module_names_do_not_collide(tmp_path):
    files = LAYOUTS["in a function"]
    sources = [PluginSource.read(write_files(tmp_path / str(n), files | {"leaf.py": f"VALUE = {n}"})) for n in range(2)]
    assert [source.call_function("get_value") for source in sources * 2] == [0, 1, 0, 1]
    assert "leaf" not in sys.modules


def test_installed_and_standard_modules_are_not_local(tmp_path):
    text = "import random, yaml, numpy, kpray\ntry: import missing\nexcept ImportError: pass"
    write_files(tmp_path, {"numpy.py": text, "random.py": "1 / 0", "yaml/data.py": "", "missing/run.log": ""})
    source = PluginSource.read(tmp_path / "numpy.py")
    assert source.digest == compute_digest(text) and source.module.numpy is sys.modules["numpy"]


def test_a_module_on_the_python_path_is_local_and_reads_its_resources(tmp_path):
    package = "from importlib.resources import files\nVALUE = files(__package__).joinpath('value.txt').read_text()"
    write_files(tmp_path / "library", {"leaf/__init__.py": package, "leaf/value.txt": "one"})
    sys.path.append(str(tmp_path / "library"))
    source = PluginSource.read(write_files(tmp_path, {"plugin.py": LAYOUTS["module"]["plugin.py"]}))
    assert source.digest != compute_digest(source.text) and source.call_function("get_value") == "one"


@pytest.mark.parametrize(("text", "message"), [("\n1 / 0", "ZeroDivisionError"), ("\ndef (", "invalid syntax")])
def test_an_error_names_the_line_of_the_module(tmp_path, text, message):
    source = PluginSource.read(write_files(tmp_path, LAYOUTS["in a function"] | {"leaf.py": text}))
    with pytest.raises(kpray.InputError, match=rf"leaf\.py, line 2: {message}"):
        source.call_function("get_value")


def test_reading_executes_nothing(tmp_path):
    marker = tmp_path / "marker"
    text = f"import sys, leaf\nfrom pathlib import Path\nsys.path.append(Path({str(marker)!r}).touch())"
    PluginSource.read(write_files(tmp_path, {"plugin.py": text, "leaf.py": f"x = open({str(marker)!r}, 'w')"}))
    assert not marker.exists()


def test_an_edit_gives_new_trial_ids_and_another_process_needs_no_files(sweep_file, build_job_plan, tmp_path):
    plugin_path = write_files(tmp_path / "project", {"plugin.py": METHOD, "word_index.py": "INDEX = 0"})
    path = sweep_file({"method": ["finetune", "mine"]}, plugins={"mine": str(plugin_path)})
    original_ids = kpray.plan(path, tmp_path / "out")["id"]
    write_files(plugin_path.parent, {"word_index.py": "INDEX = 3"})
    assert list(kpray.plan(path, tmp_path / "out")["id"] == original_ids) == [True, False]
    payload = pickle.dumps(build_job_plan(path).jobs[1])
    shutil.rmtree(plugin_path.parent)
    script = (
        "import pickle, sys; from kpray.trials.evaluation import score_split\n"
        "job = pickle.load(sys.stdin.buffer); [evaluation] = job.evaluations.values()\n"
        "result = score_split(evaluation, job.method.fit(job.training, None), evaluation.splits['test'])\n"
        "print({span.start for spans in result.predictions.values() for span in spans})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=payload).strip() == b"{3}"

"""A method that predicts no types is not scored against typed spans."""

import json

import pytest

import kpray
from kpray.engine.hardware import Hardware
from kpray.trials.execution import execute_job

PLUGIN = """\
from kpray.methods.base import Prediction
LEARNS_FROM = "nothing"
def fit(training, hardware): return None
def predict(fitted, evaluation): return Prediction([[(0, 1)] for _ in evaluation.documents])
"""


@pytest.fixture
def write_sweep(sweep_file, tiny_model, tmp_path):
    def write(block, plugin=PLUGIN):
        for split in ("train", "dev", "test"):
            rows = [{"tokens": [f"{split}{index}", "works"], "tags": ["B-Tool", "O"]} for index in range(5)]
            (tmp_path / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        (tmp_path / "mine.py").write_text(plugin)
        return sweep_file({"embedder": str(tiny_model), **block}, plugins={"mine": "mine.py"})

    return write


@pytest.mark.parametrize("method", ["patternrank", "zero-shot", "mine"])
@pytest.mark.parametrize("corpora", [{}, {"target": "demo", "test": "own"}], ids=["target", "test"])
def test_planning_rejects_a_typed_corpus(write_sweep, tmp_path, method, corpora):
    block, plugin = {"method": method, **corpora}, PLUGIN + "PREDICTS_TYPES = False"
    with pytest.raises(kpray.InputError, match=rf"line \d+: {method} predicts no types.*`labels: span`"):
        kpray.plan(write_sweep(block, plugin), tmp_path / "out")
    assert len(kpray.plan(write_sweep(block | {"labels": "span"}, plugin), tmp_path / "out")) == 1


def test_a_plugin_that_declares_nothing_fails_only_if_it_returns_no_types(write_sweep, plan_jobs):
    [failure] = execute_job(plan_jobs(write_sweep({"method": "mine"})).jobs[0], Hardware())
    assert "`labels: span`" in failure.cause
    typed_plugin = PLUGIN.replace("(0, 1)", "(0, 1, 'Tool')")
    [result] = execute_job(plan_jobs(write_sweep({"method": "mine"}, typed_plugin)).jobs[0], Hardware())
    assert result.scores["test"]["f1"] == 100

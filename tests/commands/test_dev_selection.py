"""Tables and `export` select by one rule, on comparable dev scores and in a metric's declared direction."""

import json
import shutil
from dataclasses import replace

import pytest

import kpray
from kpray.engine.hardware import Hardware
from kpray.methods import METHODS
from kpray.metrics import BUILTIN_METRICS
from kpray.sampling import SAMPLERS
from kpray.storage.store import Store
from kpray.trials.evaluation import list_method_metrics
from kpray.trials.execution import execute_job
from tests.sweep.records import build_job_plan

PLUGIN = """\
from kpray.methods import base
from kpray.settings import Settings
METRICS = DECLARATION
class Decoding(Settings):
    level_value: int = 1
def fit(training, hardware): return None
def predict(fitted, evaluation):
    score = evaluation.decoding.level_value
    return base.Prediction([[] for _ in evaluation.documents], scores={"hit_rate": score, "perplexity": score})
"""
DECLARED = '(base.Metric("hit_rate", higher_is_better=True), base.Metric("perplexity", higher_is_better=False))'
UNDECLARED = '("hit_rate", "perplexity")'


@pytest.fixture
def run_sweep(tmp_path):
    """Run a sweep's jobs in this process and return its records. `edit_record` may change one, or return False."""

    def run_in_process(path, edit_record=lambda record: None, precision="fp32"):
        job_plan, records = build_job_plan(path, tmp_path / "out"), []
        kpray.run(path, tmp_path / "out", limit=0, quiet=True)
        for result in (result for job in job_plan.jobs for result in execute_job(job, Hardware(precision=precision))):
            for pending in job_plan.pending_records[result.id]:
                if edit_record(record := pending.with_result(result)) is not False:
                    Store(tmp_path / "out").save_record(record)
                    records.append(record)
        return records

    return run_in_process


def change_random_sampler(monkeypatch):
    sampler = replace(SAMPLERS["random"], pick=lambda pool, k, options, rng: list(range(k)))
    monkeypatch.setitem(SAMPLERS, "random", sampler)


@pytest.fixture
def write_plugin_sweep(sweep_file, tmp_path):
    def write_sweep(declaration, **tables):
        (tmp_path / "custom.py").write_text(PLUGIN.replace("DECLARATION", declaration))
        return sweep_file(
            {"method": "custom", "level_value": [2, 3, 1]}, plugins={"custom": "custom.py"}, tables=tables
        )

    return write_sweep


def read_table(tmp_path, path, name):
    kpray.table(path, tmp_path / "out")
    return (tmp_path / "out" / "sweep" / f"{name}.md").read_text().replace("\\", "")


def read_model_index(tmp_path):
    return json.loads((tmp_path / "model" / "kpray.json").read_text())


def test_a_declared_direction_selects_and_bolds_without_the_plugin_file(write_plugin_sweep, run_sweep, tmp_path):
    tables = {metric: {"metric": metric, "select": "level_value"} for metric in ("hit_rate", "perplexity")}
    tables["all"] = {"rows": "level_value", "metric": ["hit_rate", "perplexity"]}
    run_sweep(path := write_plugin_sweep(DECLARED, **tables))
    (tmp_path / "custom.py").unlink()
    assert "[3]" in read_table(tmp_path, path, "hit_rate") and "[1]" in read_table(tmp_path, path, "perplexity")
    rows = [line for line in read_table(tmp_path, path, "all").splitlines() if ".00" in line]
    assert [["**" in cell for cell in row.split("|")[2:4]] for row in rows] == [[0, 0], [1, 0], [0, 1]]


def test_an_undeclared_metric_is_shown_but_neither_bold_nor_selected_on(write_plugin_sweep, run_sweep, tmp_path):
    run_sweep(path := write_plugin_sweep(UNDECLARED, all={"metric": "hit_rate"}))
    assert "3.00" in (table := read_table(tmp_path, path, "all")) and "**3.00" not in table and "**1.00" not in table
    path = write_plugin_sweep(UNDECLARED, best={"metric": "perplexity", "select": "level_value"})
    with pytest.raises(kpray.InputError, match=r'line \d+: .*Metric\("perplexity", higher_is_better'):
        kpray.plan(path, tmp_path / "out")


def test_every_builtin_metric_has_a_direction():
    expected = {name for name, metric in BUILTIN_METRICS.items() if metric.higher_is_better is not None}
    assert {metric for method in METHODS.values() for metric in list_method_metrics(method)} == expected


def test_a_caption_claims_no_choice_between_equal_trainings(sweep_file, run_sweep, tmp_path):
    path = sweep_file({"batch_size": [4, 8]}, tables={"best": {"select": "batch_size"}})
    run_sweep(path)
    assert "chose" not in (table := read_table(tmp_path, path, "best")) and "[4]" not in table


@pytest.mark.parametrize(
    ("block", "axis"),
    [
        ({"long_documents": ["cut", "windows"]}, "long_documents"),
        ({"long_documents": "cut", "max_length": [16, 32]}, "max_length"),
        ({"dev_size": [2, 4]}, "dev_size"),
        ({"dev_size": 2, "subsample_seed": [1, 2]}, "subsample_seed"),
    ],
    ids=str,
)
def test_scores_of_different_dev_spans_are_not_compared(sweep_file, run_sweep, tmp_path, block, axis):
    with pytest.raises(kpray.InputError, match=rf"line \d+: .*do not compare across {axis}"):
        kpray.plan(sweep_file(block, tables={"best": {"select": axis}}), tmp_path / "out")
    run_sweep(path := sweep_file(block))
    with pytest.raises(kpray.InputError, match=f"do not compare across {axis}; add --where"):
        kpray.export(path, tmp_path / "model", tmp_path / "out")


def test_export_and_select_prefer_a_complete_configuration(sweep_file, run_sweep, tmp_path):
    dev_scores = {(1, 1): 90, (2, 1): 20, (2, 2): 30, (3, 1): 40, (3, 2): 0}

    def set_dev_score(record):
        if (key := (record.settings["epochs"], record.settings["model_seed"])) not in dev_scores:
            return False
        record.result.scores["dev"]["f1"] = dev_scores[key]

    path = sweep_file({"epochs": [1, 2, 3], "model_seed": [1, 2]}, tables={"best": {"select": "epochs"}})
    run_sweep(path, set_dev_score)
    exported = kpray.export(path, tmp_path / "model", tmp_path / "out").iloc[0]
    assert (exported["epochs"], exported["model_seed"], exported["dev_f1"]) == (2, 2, 30)
    assert kpray.table(path, tmp_path / "out")["epochs"].item() == 2


def test_export_trains_on_the_recorded_documents_in_the_recorded_precision(
    sweep_file, run_sweep, tmp_path, monkeypatch
):
    precision = "fp32" if Hardware.detect().precision == "bf16" else "bf16"
    [record] = run_sweep(path := sweep_file({"source": "demo-abstracts"}), precision=precision)
    change_random_sampler(monkeypatch)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    kpray.export(path, tmp_path / "model", tmp_path / "out")
    assert read_model_index(tmp_path)["fit"] == record.result.fit_report


def test_export_never_trains_on_other_documents(sweep_file, run_sweep, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    [record] = run_sweep(path := sweep_file(), lambda record: record.sample_ids.reverse())
    kpray.export(path, tmp_path / "model", tmp_path / "out")  # as if the corpus's IDs had been reassigned
    assert read_model_index(tmp_path)["fit"] == record.result.fit_report
    shutil.rmtree(tmp_path / "model")
    change_random_sampler(monkeypatch)
    with pytest.raises(kpray.InputError, match="cannot be recovered"):
        kpray.export(path, tmp_path / "model", tmp_path / "out")

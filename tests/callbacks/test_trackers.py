"""Each tracker, read back through its real client. No test can reach a host: W&B is offline, and servers are local."""

import json
import logging
import shutil
import socket
import sys
from dataclasses import replace

import pytest

import kpray
from kpray.callbacks.trackers import TRACKER_NAMES, Trackers, process
from kpray.errors import InputError
from kpray.reporting.results import SweepResults
from kpray.reporting.search_summary import ConfigurationSummary, SearchSummary
from kpray.reporting.trial_summary import TrialSummary
from kpray.storage.store import Store
from tests.sweep.records import make_record, store_results

DOCUMENT_TEXT = "confidential sentence"
FIT_REPORT = {"losses": [[3.0, 2.0, 1.0]], "phrases": [DOCUMENT_TEXT], DOCUMENT_TEXT: {"losses": [1]}}
SCORES = {"test": {"f1": 40.0, "f1@5": 20.0}}
STORED = TrialSummary({"k": 5}, "done", SCORES, 1.5, id="a", settings={"k": 5, "source": None}, fit_report=FIT_REPORT)
PENDING = TrialSummary({"k": 10}, id="b")
FAILED = TrialSummary({"k": 20}, "failed", id="c", traceback=DOCUMENT_TEXT)
PRUNED = ConfigurationSummary({"rate": 0.25}, "pruned", dev_score=30.0, trial_ids=["d"])
SEARCH = SearchSummary(
    {"k": 5}, {"rate": {"uniform": [0, 1]}}, "f1", True, 1, 2, [PRUNED, replace(PRUNED, status="missing")]
)


@pytest.fixture(scope="module", autouse=True)
def offline_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("home")
        for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home))
        for name, value in {
            "WANDB_MODE": "offline",
            "WANDB_ERROR_REPORTING": "false",
            "MLFLOW_DISABLE_TELEMETRY": "true",
        }.items():
            patch.setenv(name, value)
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"):
            patch.delenv(name, raising=False)
        patch.chdir(home)
        yield


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory, offline_environment):
    """Log a stored trial, a trial that finishes and a search, and then log all of them again."""
    directory = tmp_path_factory.mktemp("trackers") / "my results"
    Store(directory).save_record(make_record(id="d", fit=FIT_REPORT))
    record = make_record(id="b", settings={"k": 10}, scores={"test": {"f1": 50.0}})
    with Trackers(TRACKER_NAMES, "mine", directory) as trackers:
        trackers.log_results(SweepResults([STORED, PENDING, FAILED]))
        trackers.on_trial_result(record, record.result)
        trackers.on_search_update(SEARCH)
        print(DOCUMENT_TEXT)
    finished = replace(PENDING, status="done", scores=record.result.scores)
    with Trackers(TRACKER_NAMES, "mine", directory) as trackers:
        trackers.log_results(SweepResults([STORED, finished, FAILED], [SEARCH]))
    return directory


def read_tensorboard_runs(directory):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

    for path in directory.glob("mine/tensorboard/*/*"):
        events = EventAccumulator(str(path)).Reload()
        info = parse_session_start_info_plugin_data(events.PluginTagToContent("hparams")[SESSION_START_INFO_TAG])
        settings = {key: value.string_value or f"{value.number_value:g}" for key, value in info.hparams.items()}
        values = {tag: [event.value for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
        yield path.stem, settings, values


def read_mlflow_runs(directory):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{directory}/mlflow/mlflow.db")
    for run in client.search_runs([client.get_experiment_by_name("mine").experiment_id]):
        histories = {key: client.get_metric_history(run.info.run_id, key) for key in run.data.metrics}
        values = {key: [metric.value for metric in history] for key, history in histories.items()}
        yield run.info.run_name, run.data.params, values


def read_wandb_runs(directory):
    """Parse the transaction log, which is all that `wandb sync` uploads. These logs have one block."""
    from wandb.proto.wandb_internal_pb2 import Record

    for path in directory.glob("mine/wandb/offline-run-*/*.wandb"):
        data, records = path.read_bytes()[7:], []
        while data:
            end = 7 + int.from_bytes(data[4:6], "little")
            records.append(Record.FromString(data[7:end]))
            data = data[end:]
        assert not any(record.HasField(name) for record in records for name in ("output_raw", "stats"))
        run, values = next(record.run for record in records if record.HasField("run")), {}
        for item in (item for record in records for item in record.history.item):
            values.setdefault(item.key or item.nested_key[0], []).append(json.loads(item.value_json))
        for item in (item for record in records for item in record.summary.update):
            values.setdefault(item.key or item.nested_key[0], [json.loads(item.value_json)])
        values = {key: value for key, value in values.items() if not key.startswith("_")}
        yield run.display_name, {item.key: item.value_json.strip('"') for item in run.config.update}, values


@pytest.mark.parametrize("read_runs", [read_tensorboard_runs, read_mlflow_runs, read_wandb_runs])
def test_each_trial_and_configuration_is_logged_once(output_directory, read_runs):
    runs = sorted(read_runs(output_directory), key=lambda run: run[0])
    assert [name for name, _, _ in runs] == ["k=10", "k=5", "k=5,configuration=1"]
    (_, _, live_values), (_, settings, values), (_, search_settings, search_values) = runs
    assert live_values["test/f1"] == [50]
    assert settings.items() >= {"k": "5", "source": "none", "trial_id": "a"}.items()
    assert values == {"train/loss": [3, 2, 1], "test/f1": [40], "test/f1_at_5": [20], "seconds": [1.5]}
    assert search_settings.items() >= {"rate": "0.25", "status": "pruned"}.items()
    assert search_values.items() >= {"train/loss": [3, 2, 1], "dev/f1": [30]}.items()


def test_no_document_text_reaches_a_tracker(output_directory):
    paths = [path for name in ("mine", "mlflow") for path in (output_directory / name).rglob("*") if path.is_file()]
    assert len(paths) > 6 and not [path for path in paths if b"confidential" in path.read_bytes()]


def test_an_unresponsive_server_neither_blocks_the_hooks_nor_raises(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(process, "TIMEOUT_SECONDS", 4)
    trials = [replace(STORED, id=str(index)) for index in range(1000)]  # More than a pipe's buffer holds.
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.getsockname()[1]}")
        with Trackers("mlflow", "mine", tmp_path) as trackers:
            trackers.log_results(SweepResults(trials))
            assert not caplog.text
    assert "no response in 4 s" in caplog.text and "1000 of 1000 runs were not logged" in caplog.text


def test_a_failing_tracker_is_reported_and_logs_its_runs_later(tmp_path, caplog):
    caplog.set_level(logging.INFO, "kpray")
    (obstacle := tmp_path / "mine").touch()
    for _ in range(2):
        with Trackers("tensorboard", "mine", tmp_path) as trackers:
            trackers.log_results(SweepResults([STORED]))
        if obstacle.is_file():
            obstacle.unlink()
    assert "1 of 1 runs were not logged" in caplog.text and "1 new and 0 existing runs" in caplog.text


def test_an_unknown_or_uninstalled_tracker_is_rejected(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="did you mean 'tensorboard'"):
        Trackers("tensorbord", "mine", tmp_path)
    (tmp_path / "wandb").mkdir()  # W&B's log directory is a namespace package.
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "wandb", raising=False)
    with pytest.raises(InputError, match=r"install kpray\[wandb\]"):
        Trackers("wandb", "mine", tmp_path)


def test_run_and_table_log_stored_trials_of_an_in_memory_corpus_once_and_without_its_text(tmp_path):
    rows = [{"text": f"A {DOCUMENT_TEXT} on tea number {index}.", "keyphrases": ["tea"]} for index in range(12)]
    block = {"target": "mine", "method": "ranker", "sampler": "random", "k": [2, 3], "data_seed": 1}
    sweep = {"corpora": {"mine": {"train": rows[:8], "test": rows[8:]}}, "grid": [block]}
    store_results(sweep, tmp_path)
    kpray.run(sweep, tmp_path, limit=0, quiet=True, trackers="tensorboard")
    paths = sorted(tmp_path.glob("*/tensorboard/trials/*/*"))
    assert [path.parent.stem for path in paths] == ["k=2", "k=3"]
    assert not any(b"confidential" in path.read_bytes() for path in paths)
    shutil.rmtree(paths[0].parent)
    kpray.table(sweep, tmp_path, trackers=["tensorboard"])
    assert sorted(path.parent for path in tmp_path.glob("*/tensorboard/trials/*/*")) == [path.parent for path in paths]

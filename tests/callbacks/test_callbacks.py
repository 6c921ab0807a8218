"""The dispatcher, the store writer and the progress bar, without Ray."""

import errno
from collections import Counter
from contextlib import closing

import pytest

from kpray.callbacks.base import CallbackDispatcher
from kpray.callbacks.progress import LONG_RUNNING_SECONDS, ProgressBar
from kpray.callbacks.store_writer import RunCounts, StoreWriter
from kpray.engine.callbacks import TrainingProgress
from kpray.errors import InputError
from kpray.methods.base import Training
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.storage.store import Store
from kpray.trials.execution import EvaluationFailure, Job
from kpray.trials.jobs import JobPlan

TRIAL_IDS = {"shared": ["first", "second"], "other": ["third"]}
JOB_PLAN = JobPlan(
    [Job("finetune", Training(None), 1, evaluations=dict.fromkeys(TRIAL_IDS))],
    {
        result_id: [TrialRecord(trial_id, {}, "training", EvaluationResult(result_id)) for trial_id in trial_ids]
        for result_id, trial_ids in TRIAL_IDS.items()
    },
)
RESULT = EvaluationResult("shared", {"test": {"f1": 50}}, predictions={"test": {}})
FAILURE = EvaluationFailure("other", "the cause", "the traceback")


@pytest.fixture
def store(tmp_path):
    (store := Store(tmp_path)).create()
    return store


def create_dispatcher(callback):
    (dispatcher := CallbackDispatcher([callback])).report_jobs(JOB_PLAN)
    return dispatcher


def test_the_store_writer_saves_each_trial_and_counts_a_shared_result_as_trained_once(store):
    with closing(StoreWriter(store, counts := RunCounts(), Counter(["first", "first", "second", "third"]))) as writer:
        dispatcher = create_dispatcher(writer)
        dispatcher.report_result(RESULT)
        dispatcher.report_result(FAILURE)
    assert counts == RunCounts(trained=1, reused=2, failures={"third": "the cause"})
    assert [store.read_record(trial_id).result.scores for trial_id in TRIAL_IDS["shared"]] == [RESULT.scores] * 2
    assert store.get_failure_path("third").read_text() == "the traceback"


def test_a_full_disk_releases_the_reserve_and_saves_the_current_result(store, monkeypatch):
    def fail_once(record):
        monkeypatch.undo()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(store, "save_record", fail_once)
    with pytest.raises(InputError, match="the disk is full"):
        create_dispatcher(StoreWriter(store, RunCounts(), Counter())).report_result(RESULT)
    assert store.read_record("first")


def test_the_progress_bar_counts_each_result_once_and_names_a_long_running_trial_once(capsys):
    with ProgressBar(quiet=False, trial_axes={"third": {"k": 5}}) as progress_bar:
        dispatcher = create_dispatcher(progress_bar)
        dispatcher.report_result(RESULT)
        for seconds in (1, LONG_RUNNING_SECONDS, LONG_RUNNING_SECONDS + 1):
            dispatcher.report_running({"other": seconds})
        dispatcher.report_result(FAILURE)
    lines = [line for line in capsys.readouterr().err.splitlines() if not line.startswith(" ")]
    assert lines == ["0/2 trials", "1/2 trials", "Still running after 0:00:30: k=5", "2/2 trials, 1 failed"]


def test_a_log_names_a_running_trial_with_its_step_and_loss_at_growing_intervals(capsys, monkeypatch):
    monkeypatch.setattr("kpray.callbacks.progress.REFRESH_INTERVAL_SECONDS", 0)
    trial_axes = {"first": {"model": "common", "k": 4}, "third": {"model": "common", "k": 5}}
    with ProgressBar(quiet=False, trial_axes=trial_axes) as progress_bar:
        dispatcher = create_dispatcher(progress_bar)
        for step in range(1, 25):
            dispatcher.report_step("shared", TrainingProgress(step, 99, 1 / step))
            dispatcher.report_running({"shared": step})
    lines = capsys.readouterr().err.splitlines()
    assert lines[1:3] == ["  first  0:00:01  step 1/99, loss 1  k=4", "  first  0:00:06  step 6/99, loss 0.1667  k=4"]
    assert len(lines) == 5

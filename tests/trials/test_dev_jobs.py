"""The dev-only and partial jobs of a search, for every built-in method."""

from dataclasses import replace
from pathlib import Path

import pytest

from kpray.engine.callbacks import TrainerCallback
from kpray.engine.hardware import Hardware
from kpray.methods import METHODS
from kpray.methods.base import Training
from kpray.models import find_model
from kpray.sampling import SAMPLERS
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.trials.config import TrialConfig
from kpray.trials.dev_jobs import build_dev_job, supports_fraction
from kpray.trials.evaluation import EvaluationSpec
from kpray.trials.execution import Job, execute_job
from tests.methods.test_contract import FAST_SETTINGS, TEST_DOCUMENTS, TEST_EPISODES, TRAINING_DATA


class StepRecorder(TrainerCallback):
    def __init__(self):
        self.counts = []

    def on_train_end(self, trainer):
        self.counts.append((trainer.completed_steps, trainer.step_count))


@pytest.mark.parametrize("name", METHODS)
def test_a_method_stops_at_the_fraction_exactly_if_it_is_said_to_support_that(name, tiny_model):
    method, model = METHODS[name], find_model(str(tiny_model), Path(), download=False)
    config = FAST_SETTINGS | {"target": "own", "method": name, "k": 6, "split": "inter", "ways": 2, "members": 1}
    trial = TrialConfig.from_config(config, method, SAMPLERS)
    training = Training(trial.options, model, embedder=model, **TRAINING_DATA[trial.learns_from])
    items = TEST_EPISODES[:1] if trial.episodes else TEST_DOCUMENTS
    job = Job(
        name, training, 1, evaluations={"full": EvaluationSpec(name, trial.decoding, {"dev": items, "test": items})}
    )
    job, record = build_dev_job(job, TrialRecord("full", trial.settings, "full", EvaluationResult("full")), 1 / 3)
    callbacks = [*job.training.callbacks, recorder := StepRecorder()]
    (result,) = execute_job(replace(job, training=replace(job.training, callbacks=callbacks)), Hardware())
    assert isinstance(result, EvaluationResult), result.traceback
    assert list(result.scores) == ["dev"] and "full" not in (record.id, record.training_id, result.id)
    assert all(completed == -(-total // 3) for completed, total in recorder.counts)
    assert any(total for _, total in recorder.counts) == supports_fraction(trial)

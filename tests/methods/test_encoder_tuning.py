"""The tuning settings reach the encoder of each method that trains one."""

import numpy as np
import pytest

from kpray.engine.callbacks import TrainerCallback
from kpray.methods import METHODS
from kpray.methods.base import Evaluation, Training
from kpray.models import find_model
from tests.methods.test_contract import FAST_SETTINGS, HARDWARE, TEST_DOCUMENTS, TEST_EPISODES, TRAINING_DATA

pytestmark = pytest.mark.gpu

TUNING = {"trainable_layers": 1, "lora_rank": 2, "schedule": "cosine", "dropout": 0.2}


class WeightCounter(TrainerCallback):
    def on_step_end(self, trainer):
        groups = [group for group in trainer.weights.groups if not group.is_head]
        self.shapes = [tuple(weight.shape) for group in groups for weight in group.weights]


def fit_method(name, model_directory, callbacks=()):
    method, model = METHODS[name], find_model(str(model_directory), model_directory, download=False)
    options = method.spec.options_class.from_config(FAST_SETTINGS | TUNING)
    data = TRAINING_DATA[method.spec.learns_from]
    return method.fit(Training(options, model, callbacks=callbacks, **data), HARDWARE)


@pytest.mark.parametrize("name", ["finetune", "tagger", "proto", "container", "maml-protonet", "manner"])
def test_only_the_adapters_of_one_layer_are_trained(name, tiny_model):
    spec, counter = METHODS[name].spec, WeightCounter()
    fitted = fit_method(name, tiny_model, [counter])
    inputs = {"episodes": TEST_EPISODES[:1]} if spec.is_episodic else {"documents": TEST_DOCUMENTS}
    prediction = METHODS[name].predict(fitted, Evaluation(spec.decoding_class.from_config(FAST_SETTINGS), **inputs))
    assert len(counter.shapes) == 2 * 6 and all(2 in shape for shape in counter.shapes)
    assert prediction.spans


def test_tagger_with_adapters_gives_the_same_logits_after_loading(tiny_model, tmp_path):
    from kpray.engine.serialization import load_tagger, save_tagger

    pipeline = fit_method("finetune", tiny_model).pipeline
    save_tagger(pipeline.tagger, pipeline.splitter.tokenizer, tmp_path)
    windows = pipeline.splitter.split([TEST_DOCUMENTS[0].words])
    loaded_tagger, _ = load_tagger(tmp_path, HARDWARE)
    np.testing.assert_array_equal(loaded_tagger.compute_logits(windows), pipeline.tagger.compute_logits(windows))

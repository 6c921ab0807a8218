"""Learning-rate schedules, dropout rates, frozen layers and LoRA."""

import copy

import numpy as np
import pytest
import torch
import transformers

from kpray.engine.hardware import Hardware
from kpray.engine.optimizer import OptimizerConfig
from kpray.engine.tagger import Tagger
from kpray.engine.tuning import EncoderTuning
from kpray.errors import InputError
from tests.engine.conftest import compute_logits, create_examples, create_pretrained, train_tagger

MODEL_TYPES = ["bert", "distilbert", "modernbert", "deberta-v2", "gpt2"]


def list_changed_weights(model, original_weights):
    weights = model.state_dict()
    assert weights.keys() == original_weights.keys()
    return [
        name for name, old in original_weights.items() if not weights[name].cpu().equal(old.to(weights[name].dtype))
    ]


@pytest.mark.parametrize(
    ("schedule", "name"), [("linear", "linear"), ("cosine", "cosine"), ("constant", "constant_with_warmup")]
)
def test_schedule_equals_that_of_transformers(schedule, name):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.5)
    scheduler = transformers.get_scheduler(name, optimizer, num_warmup_steps=4, num_training_steps=20)
    expected = [0.5 * scheduler.lr_lambdas[0](step) for step in range(20)]
    config = OptimizerConfig(0.5, warmup=0.2, schedule=schedule)
    assert [config.get_learning_rate(step, 20) for step in range(20)] == pytest.approx(expected)


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_dropout_setting_overrides_every_rate(model_type):
    def compute_two_losses(model_rate, rate):
        tagger = Tagger(create_pretrained(model_type, model_rate), 3, 0, Hardware(), tuning=EncoderTuning(rate))
        return [tagger.backward(create_examples()[1]).item() for _ in range(2)]

    assert len(set(compute_two_losses(0.3, 0))) == 1
    assert len(set(compute_two_losses(0.0, 0.3))) == 2


@pytest.mark.parametrize("model_type", MODEL_TYPES)
@pytest.mark.parametrize("lora_rank", [0, 4])
def test_only_the_final_layer_changes(model_type, lora_rank, create_hardware, device):
    pretrained, (_, examples) = create_pretrained(model_type), create_examples()
    original_weights = copy.deepcopy(pretrained.model.state_dict())
    hardware = create_hardware("bf16" if device == "cuda" else "fp32")
    tagger = Tagger(pretrained, 3, 0, hardware, tuning=EncoderTuning(trainable_layers=1, lora_rank=lora_rank))

    losses = train_tagger(tagger, [examples] * 6, OptimizerConfig(3e-3))
    tagger.release_training_state()

    changed = list_changed_weights(tagger.encoder.model, original_weights)
    assert losses[-1] < losses[0]
    assert changed and all(".1." in name for name in changed)
    assert not lora_rank or all(original_weights[name].ndim == 2 for name in changed)
    assert list_changed_weights(pretrained.model, original_weights) == []


@pytest.mark.parametrize("model_type", ["roberta", "albert"])
def test_merged_adapters_give_the_same_logits_and_depend_only_on_the_seed(model_type):
    pretrained, (windows, examples) = create_pretrained(model_type), create_examples()
    logits = []
    for global_seed in (1, 2):
        torch.manual_seed(global_seed)
        tagger = Tagger(pretrained, 3, 0, Hardware(), tuning=EncoderTuning(lora_rank=2))
        train_tagger(tagger, [examples] * 3, OptimizerConfig(1e-2))
        logits.append(compute_logits(tagger, windows))
    tagger.release_training_state()
    np.testing.assert_array_equal(*logits)
    np.testing.assert_allclose(compute_logits(tagger, windows), logits[0], atol=1e-4)


def test_zero_trainable_layers_trains_only_the_head():
    tagger = Tagger(create_pretrained(), 3, 0, Hardware(), tuning=EncoderTuning(trainable_layers=0))
    assert all(group.is_head for group in tagger.weights.groups)


def test_shared_layers_cannot_be_frozen_separately():
    with pytest.raises(InputError, match="those of albert share weights"):
        Tagger(create_pretrained("albert"), 3, 0, Hardware(), tuning=EncoderTuning(trainable_layers=1))

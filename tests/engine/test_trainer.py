"""The trainer's steps, random stream and callbacks. test_equivalence.py compares its updates with torch's."""

import pytest
import torch
from torch import nn

from kpray.engine.callbacks import BestCheckpoint, StopOnRisingLoss, TrainerCallback
from kpray.engine.master_weights import MasterWeights
from kpray.engine.optimizer import OptimizerConfig
from kpray.engine.random_state import RandomState
from kpray.engine.tagger import Tagger
from kpray.engine.trainer import Trainer, make_backward
from tests.engine.conftest import (
    compute_logits,
    compute_relative_error,
    create_examples,
    create_pretrained,
    create_trainer,
    train_tagger,
)

WINDOWS, EXAMPLES = create_examples()
CONFIG = OptimizerConfig(1e-3)


class EventRecorder(TrainerCallback):
    def __init__(self):
        self.events = []

    def on_step_end(self, trainer):
        self.events.append(trainer.completed_steps)

    def on_dev_score(self, trainer, score):
        self.events.append(f"dev {score}")

    def on_train_end(self, trainer):
        self.events.append("end")


def create_scalar_trainer(compute_loss, step_count, *callbacks, config=CONFIG, device="cpu"):
    """Return a weight that starts at 0, and a trainer whose loss is `compute_loss(weight, batch)`."""
    module = nn.ParameterDict({"weight": torch.zeros(1)})
    weights = MasterWeights({module: torch.float32}, device)
    backward = make_backward(lambda batch: compute_loss(module.weight.sum(), batch))
    return module.weight, Trainer(weights, backward, config, RandomState(0, device), step_count, callbacks)


def test_construction_does_not_train():
    weight, trainer = create_scalar_trainer(lambda weight, _: weight, 3, recorder := EventRecorder())
    assert (weight.item(), trainer.completed_steps, recorder.events) == (0, 0, [])
    assert trainer.train_step(None).item() == 0 > weight.item()


def test_no_batches_give_no_losses():
    assert create_scalar_trainer(lambda weight, _: weight, 0)[1].fit([]) == []


def test_interleaved_trainers_give_their_separate_results(create_hardware, device):
    pretrained, batches = create_pretrained(dropout=0.1), [EXAMPLES[:4], EXAMPLES[4:]] * 3
    tolerance = 0 if device == "cpu" else 5e-3  # FlashAttention's backward pass is not deterministic.

    def create_taggers():
        return [Tagger(pretrained, 3, seed, create_hardware("bf16")) for seed in (1, 2)]

    expected = [train_tagger(tagger, batches, CONFIG) for tagger in create_taggers()]
    trainers = [create_trainer(tagger, CONFIG, len(batches)) for tagger in create_taggers()]
    for batch in batches:
        for trainer in trainers:
            trainer.train_step(batch)
            torch.rand(3, device=device)
    assert expected[0] != expected[1]
    for trainer, losses in zip(trainers, expected, strict=True):
        assert trainer.finish() == pytest.approx(losses, rel=tolerance, abs=0)


def test_random_state_continues_its_seed_across_nested_and_failed_blocks(device):
    torch.manual_seed(5)
    expected = [torch.rand(1, device=device).item() for _ in range(4)]
    torch.manual_seed(5)
    rng, actual = RandomState(5, device), []
    with rng.activate():
        with rng.activate():
            actual.append(torch.rand(1, device=device).item())
        with RandomState(6, device).activate():
            torch.rand(1, device=device)
        actual.append(torch.rand(1, device=device).item())
    with pytest.raises(ZeroDivisionError), rng.activate():
        actual.append(torch.rand(1, device=device).item())
        raise ZeroDivisionError
    with rng.activate():
        actual.append(torch.rand(1, device=device).item())
    assert actual == expected
    assert torch.rand(1, device=device).item() == expected[0]


def test_callbacks_receive_each_step_each_dev_score_and_the_end():
    checkpoint = BestCheckpoint(iter([1, 2, 3]).__next__, interval=2)
    create_scalar_trainer(lambda weight, _: weight, 5, recorder := EventRecorder(), checkpoint)[1].fit(range(5))
    assert recorder.events == [1, 2, "dev 1", 3, 4, "dev 2", 5, "dev 3", "end"]


def test_callback_can_stop_on_a_reported_dev_score():
    class Pruner(TrainerCallback):
        def on_dev_score(self, trainer, score):
            if score < 5:
                trainer.stop()

    checkpoint = BestCheckpoint(iter([9, 1, 9]).__next__, interval=2)
    assert len(create_scalar_trainer(lambda weight, _: weight, 6, checkpoint, Pruner())[1].fit(range(6))) == 4


def test_rising_loss_stops_the_training():
    _, trainer = create_scalar_trainer(lambda weight, offset: 0 * weight + offset, 5, StopOnRisingLoss())
    assert trainer.fit([3, 2, 2, 4, 1]) == [3, 2, 2, 4]


def test_early_stopping_exhausts_its_patience_and_restores_the_best_weights(create_hardware):
    tagger = Tagger(create_pretrained(), 3, 0, create_hardware("bf16"))
    scores, checked_logits = iter([-3, -1, -2, -2, -2, 0]), []

    def compute_score():
        checked_logits.append(compute_logits(tagger, WINDOWS))
        return next(scores)

    assert len(train_tagger(tagger, [EXAMPLES] * 20, CONFIG, BestCheckpoint(compute_score, 2, patience=3))) == 10
    assert compute_relative_error(compute_logits(tagger, WINDOWS), checked_logits[1]) < 1e-6
    assert compute_relative_error(checked_logits[-1], checked_logits[1]) > 1e-6


def test_overflowing_fp16_step_is_repeated(create_hardware):
    tagger, loss_scales = Tagger(create_pretrained(), 3, 0, create_hardware("fp16")), []

    def backward(batch, loss_scale):
        loss_scales.append(loss_scale)
        return tagger.backward(batch, loss_scale * 1000)

    losses = Trainer(tagger.weights, backward, CONFIG, tagger.rng, 3).fit([EXAMPLES] * 3)
    assert len(losses) == 3 < len(loss_scales)
    assert losses[-1] < losses[0]


def test_non_finite_loss_raises(create_hardware):
    with pytest.raises(FloatingPointError, match="not finite at step"):
        train_tagger(Tagger(create_pretrained(), 3, 0, create_hardware()), [EXAMPLES] * 4, OptimizerConfig(1e30))


def test_single_step_has_no_warmup():
    assert OptimizerConfig(0.1, warmup=0.1).get_learning_rate(0, step_count=1) == 0.1


def test_adam_without_bias_correction_uses_the_raw_moments(device):
    config = OptimizerConfig(1, schedule="constant", bias_correction=False)
    weight, trainer = create_scalar_trainer(lambda weight, _: weight, 2, config=config, device=device)
    trainer.fit(range(2))
    assert weight.item() == pytest.approx(-0.1 / 0.001**0.5 - 0.19 / 0.001999**0.5, rel=1e-4)

"""Each optimization gives the reference result: that of one padded fp32 batch through the unmodified model."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import get_linear_schedule_with_warmup

from kpray.engine.encoder import PACKABLE_MODEL_TYPES
from kpray.engine.network import Network
from kpray.engine.optimizer import OptimizerConfig
from kpray.engine.tagger import Tagger
from tests.engine.conftest import (
    compute_logits,
    compute_relative_error,
    create_examples,
    create_pretrained,
    train_tagger,
)

MODEL_TYPES = [*sorted(PACKABLE_MODEL_TYPES), "modernbert", "deberta-v2", "mpnet"]


class ReferenceTagger(nn.Module):
    def __init__(self, pretrained, tagger):
        super().__init__()
        self.model = copy.deepcopy(pretrained.model)
        self.head = nn.Linear(tagger.head.in_features, 3)
        self.head.load_state_dict(tagger.head.state_dict())

    def forward(self, sequences):
        rows = [torch.from_numpy(sequence.ids) for sequence in sequences]
        ids = pad_sequence(rows, batch_first=True, padding_value=1)
        return self.head(self.model(input_ids=ids, attention_mask=(ids != 1).long())[0])

    def compute_loss(self, examples):
        labels = [torch.from_numpy(np.where(example.weights > 0, example.labels, -100)) for example in examples]
        labels = pad_sequence(labels, batch_first=True, padding_value=-100)
        return nn.functional.cross_entropy(self(examples).mT, labels, torch.tensor([1.0, 5, 5]))

    def compute_logits(self, windows):
        pairs = zip(self(windows), windows, strict=True)
        return torch.cat([rows[window.first_token_indices] for rows, window in pairs]).detach().numpy()


def read_gradient(tagger):
    """Return the gradient from the flat buffers, in the order of `tagger.parameters()`."""
    gradients = {}
    for group in tagger.weights.groups:
        for name, weight in tagger.named_parameters():
            if weight.untyped_storage().data_ptr() == group.working.untyped_storage().data_ptr():
                gradients[name] = group.gradient[weight.storage_offset() :][: weight.numel()].cpu()
    return torch.cat([gradients[name] for name, _ in tagger.named_parameters()]).numpy()


@pytest.mark.parametrize("model_type", MODEL_TYPES)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.04)])
def test_micro_batches_give_the_logits_and_gradient_of_one_batch(model_type, precision, tolerance, create_hardware):
    pretrained, (windows, examples) = create_pretrained(model_type), create_examples()
    tagger = Tagger(pretrained, 3, 0, create_hardware(precision))
    tagger.dropout.p, tagger.max_tokens_per_batch = 0, 80
    reference = ReferenceTagger(pretrained, tagger)
    loss = reference.compute_loss(examples)
    loss.backward()
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in reference.parameters()]
    expected = torch.cat([gradient.flatten() for gradient in gradients]).numpy()

    for _ in range(3):  # On a GPU, the passes are eager, captured and replayed.
        tagger.weights.zero_gradients()
        assert tagger.backward(examples).item() == pytest.approx(loss.item(), rel=tolerance)
        assert compute_relative_error(read_gradient(tagger), expected) < tolerance
    assert compute_relative_error(compute_logits(tagger, windows), reference.compute_logits(windows)) < tolerance


@pytest.mark.parametrize("model_type", ["roberta", "modernbert", "deberta-v2"])
@pytest.mark.parametrize(
    ("precision", "decay", "tolerance"), [("fp32", 0, 1e-3), ("fp32", 0.5, 1e-3), ("bf16", 0, 0.05), ("fp16", 0, 0.01)]
)
def test_training_equals_torch_adamw_with_clipping_and_a_linear_schedule(
    model_type, precision, decay, tolerance, create_hardware
):
    pretrained, (_, examples) = create_pretrained(model_type), create_examples(vocab_size=100)
    batches = [examples[:5], examples[5:], examples[2:7]] * 4
    trained_ids = None if decay else np.concatenate([example.ids for example in examples])
    tagger = Tagger(pretrained, 3, 0, create_hardware(precision), trained_ids=trained_ids)
    tagger.dropout.p = 0
    reference = ReferenceTagger(pretrained, tagger)
    groups = [
        {"params": [weight for weight in reference.parameters() if weight.ndim > 1], "weight_decay": decay},
        {"params": [weight for weight in reference.parameters() if weight.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, 2e-3, eps=1e-6)
    schedule = get_linear_schedule_with_warmup(optimizer, 3, len(batches))
    expected = []
    for batch in batches:
        optimizer.zero_grad()
        (loss := reference.compute_loss(batch)).backward()
        nn.utils.clip_grad_norm_(reference.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        expected.append(loss.item())

    losses = train_tagger(tagger, batches, OptimizerConfig(2e-3, 0.25, 1e-6, decay))
    tagger.release_training_state()

    assert expected[-1] < 0.8 * expected[0]
    assert losses == pytest.approx(expected, rel=tolerance)
    windows, _ = create_examples(seed=1)  # Half of their token IDs did not occur in training.
    assert compute_relative_error(compute_logits(tagger, windows), reference.compute_logits(windows)) < tolerance


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.01)])
def test_logits_do_not_depend_on_the_batch(precision, tolerance, create_hardware):
    windows, _ = create_examples()
    tagger = Tagger(create_pretrained(), 3, 0, create_hardware(precision))
    unbatched = np.concatenate([compute_logits(tagger, [window]) for window in windows])
    assert compute_relative_error(unbatched, compute_logits(tagger, windows)) < tolerance


def test_training_does_not_modify_the_pretrained_weights(create_hardware):
    pretrained, (_, examples) = create_pretrained(dropout=0.1), create_examples()
    expected = copy.deepcopy(pretrained.model.state_dict())
    train_tagger(
        Tagger(pretrained, 3, 0, create_hardware(), trained_ids=examples[0].ids), [examples] * 2, OptimizerConfig(1e-2)
    )
    torch.testing.assert_close(pretrained.model.state_dict(), expected, rtol=0, atol=0)


def test_dropout_masks_differ_between_passes(create_hardware):
    tagger, (_, examples) = Tagger(create_pretrained(dropout=0.1), 3, 0, create_hardware("bf16")), create_examples()
    assert len({tagger.backward(examples).item() for _ in range(5)}) == 5


def test_attention_dropout_gives_the_reference_loss_distribution(create_hardware):
    pretrained, (_, examples) = create_pretrained(), create_examples([6, 9, 12])
    for layer in pretrained.model.encoder.layer:
        layer.attention.self.dropout.p = 0.3
    tagger = Tagger(pretrained, 3, 0, create_hardware("bf16"))
    tagger.dropout.p = 0
    reference = ReferenceTagger(pretrained, tagger).train()
    actual = np.array([tagger.backward(examples).item() for _ in range(200)])
    expected = np.array([reference.compute_loss(examples).item() for _ in range(200)])
    assert actual.mean() == pytest.approx(expected.mean(), abs=expected.std())
    assert actual.std() == pytest.approx(expected.std(), rel=0.3)


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "modernbert", "deberta-v2"])
def test_word_vectors_are_first_tokens_or_token_sums_of_the_summed_layers(model_type, create_hardware):
    pretrained, (windows, _) = create_pretrained(model_type), create_examples([9, 41, 17])
    windows = [
        replace(window, first_token_indices=window.first_token_indices[::2], end_token_index=len(window) - 1)
        for window in windows
    ]
    reference = copy.deepcopy(pretrained.model)
    network = Network(pretrained, nn.Identity(), create_hardware(), frozen="encoder", layers=2)
    network.max_tokens_per_batch = 48
    outputs = [reference(torch.from_numpy(window.ids)[None], output_hidden_states=True) for window in windows]
    words = [word.detach() for output in outputs for word in sum(output.hidden_states[-2:])[0, 1:-1].split(2)]
    for sum_tokens, expected in ((False, [word[0] for word in words]), (True, [word.sum(0) for word in words])):
        actual = network.encode_words([windows[:2], windows[2:]], sum_tokens)
        assert compute_relative_error(actual.cpu().numpy(), np.stack(expected)) < 1e-4

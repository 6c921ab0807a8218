"""The statistics of the CPU's dropout."""

import numpy as np
import pytest
import torch

from kpray.engine.layers import NOISE_PERIOD, apply_dropout


@pytest.mark.parametrize("size", [100_000, NOISE_PERIOD + 5])
def test_sliced_dropout_has_the_expected_rate_mean_and_independence(size):
    torch.manual_seed(0)
    first, second = (apply_dropout(torch.ones(size), 0.1).numpy() for _ in range(2))
    assert (first == 0).mean() == pytest.approx(0.1, abs=0.004)
    assert first.mean() == pytest.approx(1, abs=0.004)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.015
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.015

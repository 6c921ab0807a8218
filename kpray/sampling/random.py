"""A uniform random sample (R)."""

import numpy as np

from kpray.sampling.base import Pool
from kpray.settings import Seed, Settings

VERSION = 1


class Options(Settings):
    """Settings of a sampler that uses `rng`, which is seeded with `data_seed`."""

    data_seed: Seed = 42


def pick(pool: Pool, k: int, options: Options, rng: np.random.Generator) -> list[int]:
    """Return the first `k` indices of a random permutation of the pool."""
    return rng.permutation(len(pool.texts))[:k].tolist()

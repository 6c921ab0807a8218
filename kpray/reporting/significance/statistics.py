"""The exact sign-flip test and Holm's correction for multiple comparisons."""

import math
from bisect import bisect_left
from collections.abc import Sequence

MAX_FLIP_BLOCKS = 20  # More differences are summed into this many blocks, which keeps the test exact and fast.


def compute_p_value(differences: Sequence[float]) -> float:
    """Return the fraction of sign assignments to `differences` whose sum is at least as far from zero as theirs."""
    block_count = min(len(differences), MAX_FLIP_BLOCKS)
    blocks = [math.fsum(differences[start::MAX_FLIP_BLOCKS]) for start in range(block_count)]
    threshold = abs(math.fsum(blocks)) - 1e-12 * sum(map(abs, blocks))  # Rounding errors must not break a tie.
    # Meet in the middle: enumerate the signed sums of each half, and count the combinations by bisection.
    left_sums, right_sums = _list_signed_sums(blocks[::2]), sorted(_list_signed_sums(blocks[1::2]))
    extreme_count = sum(len(right_sums) - bisect_left(right_sums, threshold - left_sum) for left_sum in left_sums)
    return min(1.0, 2 * extreme_count / 2**block_count)


def compute_min_p_value(pair_count: int) -> float:
    """Return the lowest p-value that `pair_count` differences can give, which they do if all have the same sign."""
    return min(1.0, 2 / 2 ** min(pair_count, MAX_FLIP_BLOCKS))


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Return the p-values after Holm's correction, in the order of `p_values`."""
    adjusted, running_max = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = running_max = max(running_max, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def _list_signed_sums(values: Sequence[float]) -> list[float]:
    sums = [0.0]
    for value in values:
        sums = [total + signed_value for total in sums for signed_value in (value, -value)]
    return sums

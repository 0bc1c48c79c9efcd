"""The moving-block bootstrap."""

import math

from xcausal.kernels.compiling import Floats, Ints, routine
from xcausal.kernels.random import random_below


@routine
def block_length(series: Floats) -> int:
    """Steps that a block needs to carry a series' memory; NaN are gaps.

    This is the length that best estimates the variance of a first-order autoregression's mean,
    (6 n)^(1/3) (r / (1 - r²))^(2/3) for a lag-one correlation r, up to a quarter of the record.
    """
    count = total = 0.0
    for value in series:
        if not math.isnan(value):
            count += 1.0
            total += value
    mean = total / max(count, 1.0)
    product = square = 0.0
    for t in range(1, len(series)):
        now, before = series[t] - mean, series[t - 1] - mean
        if not math.isnan(now + before):
            product += now * before
            square += 0.5 * (now * now + before * before)
    r = min(abs(product) / square, 0.999) if 0 < square < math.inf else 0.0
    best = (6.0 * count) ** (1 / 3) * (r / (1.0 - r * r)) ** (2 / 3)
    return max(1, int(min(best + 1.0, count / 4)))


@routine
def draw_block_starts(stream: Ints, steps: int, length: int, starts: Ints) -> int:
    """Fill ``starts`` with enough random blocks to cover so many steps, and count them."""
    count = (steps + length - 1) // length
    for k in range(count):
        starts[k] = random_below(stream, steps - length + 1)
    return count

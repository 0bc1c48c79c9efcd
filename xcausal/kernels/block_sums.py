"""Sums over block resamples, at the cost of a look-up per block rather than per step."""

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Floats, Ints, kernel
from xcausal.kernels.random import restart
from xcausal.kernels.resampling import block_length, draw_block_starts

# Columns summed together, which fill a vector register.
LANES = 4

Starts = NDArray[np.uint32]  # [block, resample]


@kernel
def longest_block(series: Floats) -> int:
    """The block length that the most persistent of ``series[k, step]`` needs."""
    longest = 1
    for values in series:
        longest = max(longest, block_length(values))
    return longest


@kernel
def draw_resamples(stream: Ints, seed: int, steps: int, length: int, starts: Starts) -> None:
    restart(stream, seed)
    for resample in range(starts.shape[1]):
        draw_block_starts(stream, steps, length, starts[:, resample])  # type: ignore[arg-type]


@kernel
def sum_resamples(whole: Floats, last: Floats, starts: Starts, out: Floats) -> None:
    """``out[column, resample]`` from the sums of whole blocks and of a last, shorter one.

    Both are on [start, column], with a multiple of `LANES` columns.
    """
    blocks = len(starts) - 1
    for column in range(0, len(out), LANES):
        i, j, k, m = (
            np.uint64(column),
            np.uint64(column + 1),
            np.uint64(column + 2),
            np.uint64(column + 3),
        )
        for resample in range(starts.shape[1]):
            start = starts[blocks, resample]
            a, b, c, d = last[start, i], last[start, j], last[start, k], last[start, m]
            for block in range(blocks):
                start = starts[block, resample]
                a += whole[start, i]
                b += whole[start, j]
                c += whole[start, k]
                d += whole[start, m]
            out[i, resample], out[j, resample], out[k, resample], out[m, resample] = a, b, c, d


@kernel
def weigh_resamples(
    weights: Floats, residuals: Floats, length: int, starts: Starts, table: Floats, out: Floats
) -> None:
    """Add to ``out[resample]`` the product of fixed weights with resampled residuals."""
    choices = len(residuals) - length + 1
    for block in range(len(starts)):
        part, drawn = weights[block * length : (block + 1) * length], starts[block]
        if choices > len(drawn):
            for resample in range(len(drawn)):
                moved, total = residuals[drawn[resample] :], 0.0
                for t in range(len(part)):
                    total += part[t] * moved[t]
                out[resample] += total
            continue
        # With more resamples than starts, it is cheaper to try each start once.
        for start in range(choices):
            table[start] = 0.0
        for t in range(len(part)):
            weight, moved = part[t], residuals[t:]
            for start in range(choices):
                table[start] += weight * moved[start]
        for resample in range(len(drawn)):
            out[resample] += table[drawn[resample]]

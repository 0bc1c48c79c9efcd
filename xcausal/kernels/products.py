"""Vectorised products of columns, where a column is a stretch of one flat buffer.

A lagged variable is the same stretch begun earlier, so no lagged copy is ever made.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, routine

_GATHERED_STEPS = 256


class Gathered(NamedTuple):
    """Room to copy scattered steps of some columns side by side."""

    values: Floats
    starts: Ints


def new_gathered(columns: int) -> Gathered:
    # The odd stride keeps the columns out of each other's cache sets.
    stride = _GATHERED_STEPS + 8
    return Gathered(np.zeros(columns * stride), np.arange(columns) * stride)


@routine
def add_products(
    out: Floats,
    corner: int,
    sign: float,
    left: Floats,
    left_starts: Ints,
    right: Floats,
    right_starts: Ints,
    length: int,
    lower: bool,
) -> None:
    """Add sign × (left column i · right column j) to ``out[i, corner + j]``.

    With ``lower``, entries above the diagonal may be skipped. Tiles of two by four columns keep
    eight sums in registers, so that arithmetic, not loading, sets the pace.
    """
    last_i = len(left_starts) - 1
    for i in range(0, last_i + 1, 2):
        a0 = left[left_starts[i] :]
        a1 = left[left_starts[min(i + 1, last_i)] :]
        last_j = min(i + 1, last_i) if lower else len(right_starts) - 1
        for j in range(0, last_j + 1, 4):
            b0 = right[right_starts[j] :]
            b1 = right[right_starts[min(j + 1, last_j)] :]
            b2 = right[right_starts[min(j + 2, last_j)] :]
            b3 = right[right_starts[min(j + 3, last_j)] :]
            s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
            for t in range(length):
                s00 += a0[t] * b0[t]
                s01 += a0[t] * b1[t]
                s02 += a0[t] * b2[t]
                s03 += a0[t] * b3[t]
                s10 += a1[t] * b0[t]
                s11 += a1[t] * b1[t]
                s12 += a1[t] * b2[t]
                s13 += a1[t] * b3[t]
            _add_four(out[i, corner + j :], last_j - j, sign, s00, s01, s02, s03)
            if i < last_i:
                _add_four(out[i + 1, corner + j :], last_j - j, sign, s10, s11, s12, s13)


@inlined
def _add_four(out: Floats, last: int, sign: float, a: float, b: float, c: float, d: float) -> None:
    out[0] += sign * a
    if last >= 1:
        out[1] += sign * b
    if last >= 2:
        out[2] += sign * c
    if last >= 3:
        out[3] += sign * d


@routine
def add_steps(
    out: Floats,
    corner: int,
    sign: float,
    values: Floats,
    starts: Ints,
    steps: Ints,
    gathered: Gathered,
) -> None:
    """Add sign × the columns' cross products over some steps, to the lower triangle."""
    places = gathered.starts[: len(starts)]
    for first in range(0, len(steps), _GATHERED_STEPS):
        some = steps[first : first + _GATHERED_STEPS]
        count = len(some)
        # Zeros up to a whole number of vectors spare each tile its scalar tail.
        padded = (count + 3) & ~3
        for column in range(len(starts)):
            start, copy = starts[column], gathered.values[places[column] :]
            for k in range(4):
                copy[count + k] = 0.0
            for k in range(count):
                copy[k] = values[np.uint64(start + some[k])]
        add_products(
            out, corner, sign, gathered.values, places, gathered.values, places, padded, lower=True
        )


@routine
def subtract_columns(out: Floats, values: Floats, starts: Ints, weights: Floats) -> None:
    """Subtract a weighted sum of columns from a series, four columns to a pass."""
    last = len(starts) - 1
    for j in range(0, last + 1, 4):
        b0, w0 = values[starts[j] :], weights[j]
        b1, w1 = values[starts[min(j + 1, last)] :], weights[j + 1] if j + 1 <= last else 0.0
        b2, w2 = values[starts[min(j + 2, last)] :], weights[j + 2] if j + 2 <= last else 0.0
        b3, w3 = values[starts[min(j + 3, last)] :], weights[j + 3] if j + 3 <= last else 0.0
        for t in range(len(out)):
            out[t] -= w0 * b0[t] + w1 * b1[t] + w2 * b2[t] + w3 * b3[t]


@inlined
def copy_into(out: Floats, values: Floats) -> None:
    """Slice assignment, which in numba would need to allocate."""
    for k in range(len(out)):
        out[k] = values[k]

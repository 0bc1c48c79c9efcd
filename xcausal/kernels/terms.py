"""A few lagged terms as rows of their own, for regressions whose residuals are resampled."""

import math

import numpy as np

from xcausal.kernels.compiling import Bools, Floats, Ints, inlined, kernel
from xcausal.kernels.crossproducts import NOISE_SHARE
from xcausal.kernels.elimination import (
    Elimination,
    condition_on,
    eliminate,
    forget_conditions,
    regression_weights,
)
from xcausal.kernels.series import standardise


@kernel
def complete_steps(
    series: Floats, where: Floats, length: int, depth: int, terms: Ints, steps: Ints
) -> int:
    """List the kept steps at which every (variable, lag) term is present, and count them.

    The first ``depth`` steps of each record of ``length`` steps serve only as the past.
    """
    count = 0
    for begin in range(0, len(where), length):
        for t in range(begin + depth, begin + length):
            complete = where[t] > 0
            for k in range(len(terms)):
                complete &= not np.isnan(series[terms[k, 0], t - terms[k, 1]])
            steps[count] = t
            count += complete
    return count


@kernel
def gather_terms(series: Floats, terms: Ints, steps: Ints, values: Floats, scales: Floats) -> None:
    """Each term at these steps, with mean 0 and variance 1. A constant has a scale of zero."""
    for k in range(len(terms)):
        source, lag, row = series[terms[k, 0]], terms[k, 1], values[k]
        for i in range(len(steps)):
            row[i] = source[steps[i] - lag]
        _, _, spread = standardise(row, row)
        deviation = math.sqrt(_product(row, row) / len(row)) if spread > 0 else 1.0
        for i in range(len(row)):
            row[i] /= deviation
        scales[k] = spread * deviation


@kernel
def residualise(
    table: Elimination,
    values: Floats,
    targets: Ints,
    given: Bools,
    conditions: Ints,
    weights: Floats,
    out: Floats,
) -> None:
    """``out[r]`` is the centred term ``targets[r]``, less its fit on the terms in ``given[r]``.

    What is left of a term that they determine is exactly zero.
    """
    for a in range(len(values)):
        for b in range(a + 1):
            table.products[a, b] = table.products[b, a] = _product(values[a], values[b])
        table.floor[a] = NOISE_SHARE * table.products[a, a]
    forget_conditions(table)
    for r in range(len(targets)):
        target, residual, depth = targets[r], out[r], 0
        for k in range(len(values)):
            conditions[depth] = k
            depth += given[r, k]
        condition_on(table, conditions[:depth])
        kept = 1.0 if eliminate(table, target, depth) > table.floor[target] else 0.0
        regression_weights(table, target, depth, weights)
        for i in range(len(residual)):
            residual[i] = kept * values[target, i]
        for k in range(depth):
            weight, condition = kept * weights[k], values[conditions[k]]
            for i in range(len(residual)):
                residual[i] -= weight * condition[i]


@inlined
def _product(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total

"""The bias that fitting cycle and trend leaves in a regression on the past.

The fit H mixes each step's noise e into the steps around it, and later terms w hold that noise too.
So their product after the fit is not zero on average, but short by Σ h(j) cov(w(t + j), e(t)),
where h(j) is the sum of the j-th diagonal of H (Nickell's bias). Memory then looks shorter than it
is, and a persistent series or one that the effect drives seems to make up for it.
"""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.crossproducts import CrossProducts
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.elimination import (
    Elimination,
    condition_on,
    eliminate,
    forget_conditions,
    new_elimination,
    regression_weights,
    residual_product,
)
from xcausal.kernels.lagged import Lagged, Shape

# Responses to noise are followed until they fall to this share of their peak, or for so many lags.
FADED, LONGEST_RESPONSE = 1e-2, 500
# The bias depends on the coefficients that it corrects. Rounds end once none moves by this share of
# 1 / √steps, which is about its standard error.
MOST_ROUNDS, SETTLED = 6, 0.05


class CycleBias(NamedTuple):
    """Workspace of `expect_shortfall`, and its answer."""

    shortfall: Floats  # [column] what its product with the effect's noise lacks
    overfit: Floats  # [1] what the residual sum of squares lacks, as the conditions fit that
    reach: Floats  # [lag] the mean of that diagonal of H, as a share of the main one's; or none
    diagonals: Floats  # [lag] h on the usable steps; NaN until needed
    table: Elimination  # the terms, the variables' present, and each round's shortfall
    columns: Ints  # 0, 1, 2, ...
    weights: Floats  # [equation, term] the effect's comes first
    noise: Floats  # [equation] the covariance of its noise with the effect's
    response: Floats  # flat [lag, variable] to the effect's noise, after zeros for the past
    spare: Floats  # [2, term]


def fit_diagonals(basis: Floats) -> Floats:
    """[lag] the sums along the diagonals of the least-squares fit of ``basis[function, step]``."""
    length = basis.shape[1]
    sizes, directions = np.linalg.eigh(basis @ basis.T)
    resolved = sizes > 1e-9 * sizes[-1]
    mixtures, power = (directions[:, resolved] / np.sqrt(sizes[resolved])).T, np.zeros(length + 1)
    for first in range(0, len(mixtures), 32):  # a long record's basis is large
        spectra = np.fft.rfft(mixtures[first : first + 32] @ basis, 2 * length)
        power += (spectra.real**2 + spectra.imag**2).sum(axis=0)
    return np.fft.irfft(power)[:length]


def new_cycle_bias(shape: Shape, calendar: Calendar, wanted: bool) -> CycleBias:
    reach, terms = np.zeros(0), shape.columns + 1
    if wanted and len(calendar.basis):
        means = fit_diagonals(calendar.basis) / np.arange(shape.length, 0, -1)
        reach = means[: shape.depth + LONGEST_RESPONSE] / means[0]
    return CycleBias(
        shortfall=np.zeros(terms),
        overfit=np.zeros(1),
        reach=reach,
        diagonals=np.zeros(len(reach)),
        table=new_elimination(terms + MOST_ROUNDS, terms),
        columns=np.arange(terms),
        weights=np.zeros((shape.variables, terms)),
        noise=np.zeros(shape.variables),
        response=np.zeros((shape.depth + len(reach)) * shape.variables),
        spare=np.zeros((2, terms)),
    )


@routine
def expect_shortfall(
    work: CycleBias,
    cross: CrossProducts,
    given: int,
    past: int,
    count: int,
    samples: int,
    spent: int,
) -> None:
    """Fill ``shortfall`` and ``overfit`` for an effect that needs only the first ``given`` terms.

    Of the ``count`` placed terms, those before ``past`` are the constant and the variables' lags.
    Then come the effect and the other variables at lag 0.
    """
    table, terms = work.table, cross.terms[:count]
    for k in range(count):
        work.shortfall[terms[k]] = 0.0
    work.overfit[0] = 0.0
    if not _fit_equations(work, cross, given, past, count, samples - spent):
        return
    for lag in range(len(work.diagonals)):
        work.diagonals[lag] = np.nan
    for column in range(count, count + MOST_ROUNDS):
        lags = _respond(work, cross.cell, terms, past)
        if lags == 0:
            return
        _sum_diagonals(work, cross.cell, lags, spent / samples)
        for k in range(1, past):
            lacking = _shortfall(work, cross.cell, terms[k], lags)
            work.shortfall[terms[k]] = table.products[column, k] = lacking
        table.products[column, 0] = table.products[column, column] = 0.0
        work.overfit[0] = -eliminate(table, column, given)
        if _correct_effect(work, given, past, column) * math.sqrt(samples) < SETTLED:
            return


@inlined
def _fit_equations(
    work: CycleBias, cross: CrossProducts, given: int, past: int, count: int, dof: int
) -> bool:
    """Regress the effect on the given terms and the other variables on all, if the steps allow."""
    table = work.table
    for i in range(count):
        table.floor[i] = cross.table.floor[cross.places[i]]
        for j in range(i + 1):
            table.products[i, j] = cross.table.products[cross.places[i], cross.places[j]]
    forget_conditions(table)
    dof -= condition_on(table, work.columns[:given])
    if dof < 1:
        return False
    condition_on(table, work.columns[:past])
    work.noise[0] = eliminate(table, past, given) / dof
    regression_weights(table, past, given, work.weights[0])
    for k in range(given, past):
        work.weights[0, k] = 0.0
    eliminate(table, past, past)
    for column in range(past + 1, count):
        eliminate(table, column, past)
        regression_weights(table, column, past, work.weights[column - past])
        work.noise[column - past] = residual_product(table, column, past, past) / dof
    return work.noise[0] > 0


@inlined
def _respond(work: CycleBias, cell: Lagged, terms: Ints, past: int) -> int:
    """Follow the effect's noise through the equations. Counts the lags; zero if it grows."""
    variables, depth, response = cell.shape.variables, cell.shape.depth, work.response
    for k in range(depth * variables):
        response[k] = 0.0
    most, peak, peak_lag, quiet = len(work.reach), 0.0, 0, 0
    for lag in range(most):
        now, size = (depth + lag) * variables, 0.0
        for equation in range(len(terms) - past):
            value = work.noise[equation] if lag == 0 else 0.0
            for k in range(1, past if lag else 0):
                at = now - cell.lag[terms[k]] * variables + cell.variable[terms[k]]
                value += work.weights[equation, k] * response[np.uint64(at)]
            response[now + terms[past + equation]] = value
            size = max(size, abs(value))
        if size > peak:
            peak, peak_lag = size, lag
        quiet = quiet + 1 if size < FADED * peak else 0
        if quiet >= depth:
            return lag + 1
        if size > 1e6 * work.noise[0]:
            return 0
    return most if 2 * peak_lag < most else 0


@inlined
def _sum_diagonals(work: CycleBias, cell: Lagged, lags: int, leverage: float) -> None:
    """Gaps and masks thin out the pairs of steps that the fit mixes."""
    length = cell.shape.length
    for lag in range(1, lags):
        if math.isnan(work.diagonals[lag]):
            pairs = 0.0
            for begin in range(0, len(cell.rows), length):
                early, late = cell.usable[begin:], cell.usable[begin + lag : begin + length]
                for t in range(len(late)):
                    pairs += early[t] * late[t]
            work.diagonals[lag] = leverage * work.reach[lag] * pairs


@inlined
def _shortfall(work: CycleBias, cell: Lagged, column: int, lags: int) -> float:
    """Every lag of a variable stops at the same diagonal, so that close terms err alike."""
    variables, delay, total = cell.shape.variables, cell.lag[column], 0.0
    response = work.response[cell.shape.depth * variables + cell.variable[column] :]
    for lag in range(delay, lags):
        total += work.diagonals[lag] * response[np.uint64((lag - delay) * variables)]
    return total


@inlined
def _correct_effect(work: CycleBias, given: int, past: int, column: int) -> float:
    """Add a shortfall's weights to the effect's own, and tell the most that any has moved."""
    fitted, change, moved = work.spare[0], work.spare[1], 0.0
    regression_weights(work.table, past, given, fitted)
    regression_weights(work.table, column, given, change)
    for k in range(given):
        moved = max(moved, abs(fitted[k] + change[k] - work.weights[0, k]))
        work.weights[0, k] = fitted[k] + change[k]
    return moved


@inlined
def residual_shortfall(work: CycleBias, cross: CrossProducts, depth: int) -> float:
    """That of the eliminated term at ``depth``, given all before it."""
    weights, lacking = work.spare[0], work.shortfall[cross.terms[depth]]
    if len(work.reach):
        regression_weights(cross.table, cross.places[depth], depth, weights)
        for k in range(1, depth):
            lacking -= weights[k] * work.shortfall[cross.terms[k]]
    return lacking

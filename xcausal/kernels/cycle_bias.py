"""The bias that fitting cycle and trend leaves in a regression on the past.

The fit H mixes each step's noise e into the steps around it, and later terms w hold that noise too.
So their product after the fit is not zero on average, but short by Σ h(j) cov(w(t + j), e(t)),
where h(j) is the sum of the j-th diagonal of H (Nickell's bias). Memory then looks shorter than it
is, and a persistent series or one that the effect drives seems to make up for it.
"""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats, Ints, inlined, routine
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
from xcausal.kernels.lagged import Lagged, Shape, drop_gaps, row_count, run_count
from xcausal.kernels.products import copy_into
from xcausal.kernels.workspaces import workspace

# Responses to noise are followed until they fall to this share of their peak, or for so many lags.
FADED, LONGEST_RESPONSE = 1e-2, 500
# The bias depends on the coefficients that it corrects. Rounds end once none moves by this share of
# 1 / √steps, which is about its standard error.
MOST_ROUNDS, SETTLED = 6, 0.05


@workspace
class CycleBias(NamedTuple):
    """Workspace of `expect_shortfall`, and its answer."""

    shortfall: Floats  # [column] what its product with the effect's noise lacks
    overfit: Floats  # [1] what the residual sum of squares lacks, as the conditions fit that
    reach: Floats  # [lag] the mean of that diagonal of H, as a share of the main one's; or none
    diagonals: Floats  # [lag] h on the usable steps; NaN until needed
    usable: Floats  # [step] 1 or 0
    behind: Ints  # [term] where its response lies, counted from the present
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
        usable=np.zeros(shape.steps),
        behind=np.zeros(terms, np.int64),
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
    cell: Lagged,
    source: Elimination,
    terms: Columns,
    given: int,
    past: int,
    samples: float,
    spent: float,
) -> None:
    """Fill ``shortfall`` and ``overfit`` for an effect that needs only the first ``given`` terms.

    ``source`` holds the terms' products. Those before ``past`` are the variables' lags.
    Then come the effect and the other variables at lag 0.
    """
    table, count = work.table, len(terms)
    for k in range(count):
        work.shortfall[terms[k]] = 0.0
    work.overfit[0] = 0.0
    if not _fit_equations(work, source, given, past, count, samples - spent):
        return
    for lag in range(len(work.diagonals)):
        work.diagonals[lag] = np.nan
    dropped = cell.dropped[: drop_gaps(cell, terms)]
    unbroken = run_count(cell) == 1 and len(dropped) == 0
    if not unbroken:
        copy_into(work.usable, cell.rows)
        for step in dropped:
            work.usable[step] = 0.0
    for k in range(past):
        delay, variable = divmod(np.int64(terms[k]), cell.shape.variables)
        work.behind[k] = variable - delay * cell.shape.variables
    for column in range(count, count + MOST_ROUNDS):
        lags = _respond(work, cell, terms, past)
        if lags == 0:
            return
        _sum_diagonals(work, cell, lags, spent / samples, unbroken)
        for k in range(past):
            lacking = _shortfall(work, cell, terms[k], lags)
            work.shortfall[terms[k]] = table.products[column, k] = lacking
        table.products[column, column] = 0.0
        work.overfit[0] = -eliminate(table, column, given)
        if _correct_effect(work, given, past, column) * math.sqrt(samples) < SETTLED:
            return


@inlined
def _fit_equations(
    work: CycleBias, source: Elimination, given: int, past: int, count: int, dof: float
) -> bool:
    """Regress the effect on the given terms and the other variables on all, if the steps allow."""
    table = work.table
    for i in range(count):
        table.floor[i] = source.floor[i]
        for j in range(i + 1):
            table.products[i, j] = source.products[i, j]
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
def _respond(work: CycleBias, cell: Lagged, terms: Columns, past: int) -> int:
    """Follow the effect's noise through the equations. Counts the lags; zero if it grows."""
    variables, depth, response = cell.shape.variables, cell.shape.depth, work.response
    for k in range(depth * variables):
        response[k] = 0.0
    most, peak, peak_lag, quiet = len(work.reach), 0.0, 0, 0
    for lag in range(most):
        now, size = (depth + lag) * variables, 0.0
        for equation in range(len(terms) - past):
            value = work.noise[equation] if lag == 0 else 0.0
            for k in range(past if lag else 0):
                value += work.weights[equation, k] * response[np.uint64(now + work.behind[k])]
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
def _sum_diagonals(
    work: CycleBias, cell: Lagged, lags: int, leverage: float, unbroken: bool
) -> None:
    """Gaps and masks thin out the pairs of steps that the fit mixes."""
    length = cell.shape.length
    for lag in range(1, lags):
        if math.isnan(work.diagonals[lag]):
            pairs = max(row_count(cell) - lag, 0.0) if unbroken else 0.0
            for begin in range(0, 0 if unbroken else len(work.usable), length):
                early, late = work.usable[begin:], work.usable[begin + lag : begin + length]
                for t in range(len(late)):
                    pairs += early[t] * late[t]
            work.diagonals[lag] = leverage * work.reach[lag] * pairs


@inlined
def _shortfall(work: CycleBias, cell: Lagged, column: int, lags: int) -> float:
    """Every lag of a variable stops at the same diagonal, so that close terms err alike."""
    variables, total = cell.shape.variables, 0.0
    delay, variable = divmod(np.int64(column), variables)
    response = work.response[cell.shape.depth * variables + variable :]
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
def residual_shortfall(
    work: CycleBias, table: Elimination, terms: Columns, place: int, depth: int
) -> float:
    """That of the term at ``depth``, eliminated at its ``place``, given all before it."""
    weights, lacking = work.spare[0], work.shortfall[terms[depth]]
    if len(work.reach):
        regression_weights(table, place, depth, weights)
        for k in range(depth):
            lacking -= weights[k] * work.shortfall[terms[k]]
    return lacking

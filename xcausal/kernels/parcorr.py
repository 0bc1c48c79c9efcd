"""Partial correlation, read from the cell's cross products."""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.crossproducts import (
    CrossProducts,
    form_products,
    has_basis,
    new_cross_products,
    place_terms,
    set_term,
)
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.dependence import Level, Outcome, measure, misfit, prepare, screen
from xcausal.kernels.elimination import condition_on, eliminate, residual_product
from xcausal.kernels.lagged import Shape, load_cell
from xcausal.kernels.residuals import Residuals, new_residuals, noise_inflation
from xcausal.kernels.student import MIN_DOF, correlation_pvalue, deciding_pvalue

# Where conditions leave less than this share of a variable, traces of the cycle start to matter.
_PERSISTENT_SHARE = 0.1


class ParCorr(NamedTuple):
    """The state of the partial-correlation test."""

    cross: CrossProducts
    residuals: Residuals
    leverage: float  # degrees of freedom that cycle and trend take from each step
    robust: bool


class _Correlation(NamedTuple):
    r_squared: float  # zero where the conditions determine y; NaN where x or y cannot be tested
    product: float  # of the residuals, for its sign
    samples: int
    dof: int
    rough: bool  # cycle and trend were not among the conditions


def new_parcorr(shape: Shape, calendar: Calendar, robust: bool) -> ParCorr:
    # The constant is counted by each test.
    leverage = max(len(calendar.basis) - 1, 0) / shape.length
    return ParCorr(
        new_cross_products(shape, calendar), new_residuals(shape, calendar), leverage, robust
    )


@prepare.register(ParCorr)
def _prepare(test: ParCorr, series: Floats, index: int, where: Floats) -> None:
    load_cell(test.cross.cell, series, index, where)
    form_products(test.cross)


@screen.register(ParCorr)
def _screen(test: ParCorr, x: int, y: int, conditions: Ints, level: Level) -> Outcome:
    deseason = False
    while True:
        found = _correlate(test.cross, x, y, conditions, deseason)
        if deseason or not (found.rough and _is_persistent(test.cross, len(conditions) + 1)):
            break
        deseason = True
    dof = found.dof - found.rough * test.leverage * found.samples
    if dof < MIN_DOF or np.isnan(found.r_squared):
        return Outcome(np.nan, np.nan, 0, np.nan)
    strength = math.copysign(math.sqrt(found.r_squared), found.product)
    pvalue = deciding_pvalue(found.r_squared, dof, level.chi_squared)
    return Outcome(strength, pvalue, found.samples, dof)


@measure.register(ParCorr)
def _measure(test: ParCorr, x: int, y: int, conditions: Ints) -> Outcome:
    r_squared, product, samples, dof, _ = _correlate(test.cross, x, y, conditions, True)
    if dof < MIN_DOF or np.isnan(r_squared):
        return Outcome(np.nan, np.nan, 0, np.nan)
    deflated, inflation = r_squared, 1.0
    if test.robust and r_squared > 0:
        inflation = noise_inflation(test.residuals, test.cross, len(conditions) + 1)
        # The correlation whose plain t statistic is r √(dof / inflation / (1 - r²)).
        deflated = r_squared / (r_squared + inflation * (1.0 - r_squared))
    strength = math.copysign(math.sqrt(r_squared), product)
    return Outcome(strength, correlation_pvalue(deflated, float(dof)), samples, dof / inflation)


@misfit.register(ParCorr)
def _misfit(test: ParCorr, y: int, columns: Ints, used: int) -> float:
    return _akaike(test.cross, y, columns, used)


@inlined
def _correlate(
    cross: CrossProducts, x: int, y: int, conditions: Ints, deseason: bool
) -> _Correlation:
    table, depth = cross.table, len(conditions) + 1
    for k in range(len(conditions)):
        set_term(cross, k + 1, conditions[k])
    set_term(cross, depth, x)
    set_term(cross, depth + 1, y)
    samples, spent = place_terms(cross, depth + 2, deseason)
    x, y = cross.places[depth], cross.places[depth + 1]
    dof = samples - spent - condition_on(table, cross.places[:depth]) - 1
    xx, yy = eliminate(table, x, depth), eliminate(table, y, depth)
    r_squared, xy = np.nan, 0.0
    if xx > table.floor[x] and yy > table.floor[y]:
        xy = residual_product(table, y, x, depth)
        r_squared = min(xy * xy / (xx * yy), 1.0)
    elif (
        table.unexplained[x, 1] > table.floor[x] and table.unexplained[y, 1] > table.floor[y] >= yy
    ):
        r_squared = 0.0
    return _Correlation(r_squared, xy, samples, dof, spent == 0 and has_basis(cross))


@inlined
def _is_persistent(cross: CrossProducts, depth: int) -> bool:
    """Whether the conditions of the test just made explain nearly all of x or y."""
    x, y = (
        cross.table.unexplained[cross.places[depth]],
        cross.table.unexplained[cross.places[depth + 1]],
    )
    return x[depth] < _PERSISTENT_SHARE * x[1] or y[depth] < _PERSISTENT_SHARE * y[1]


@routine
def _akaike(cross: CrossProducts, y: int, columns: Ints, used: int) -> float:
    for k in range(len(columns)):
        set_term(cross, k + 1, columns[k])
    set_term(cross, len(columns) + 1, y)
    samples, _ = place_terms(cross, len(columns) + 2, False)
    places = cross.places[: len(columns) + 2]
    condition_on(cross.table, places[: used + 1])
    left = eliminate(cross.table, places[-1], used + 1)
    return samples * math.log(max(left, cross.table.floor[places[-1]], 1e-300)) + 2.0 * used

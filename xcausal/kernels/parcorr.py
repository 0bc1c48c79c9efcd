"""Partial correlation, read from the cell's cross products."""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.crossproducts import (
    CrossProducts,
    form_products,
    new_cross_products,
    place_terms,
    set_term,
)
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.dependence import INDEPENDENT, Level, Outcome, measure, misfit, prepare, screen
from xcausal.kernels.elimination import condition_on, eliminate, residual_product
from xcausal.kernels.lagged import Shape, load_cell
from xcausal.kernels.residuals import Residuals, calibrate, new_residuals
from xcausal.kernels.student import MIN_DOF, correlation_pvalue, is_significant


class ParCorr(NamedTuple):
    """The state of the partial-correlation test."""

    cross: CrossProducts
    residuals: Residuals
    leverage: float  # degrees of freedom that cycle and trend take from each step
    calibrated: bool  # reported tests go on to examine their residuals


def new_parcorr(shape: Shape, calendar: Calendar, robust: bool) -> ParCorr:
    functions = len(calendar.basis)
    return ParCorr(
        cross=new_cross_products(shape),
        residuals=new_residuals(shape, calendar, robust),
        leverage=max(functions - 1, 0) / shape.length,  # the constant is counted by each test
        calibrated=robust or functions > 0,
    )


@prepare.register(ParCorr)
def _prepare(test: ParCorr, series: Floats, index: int, where: Floats) -> None:
    load_cell(test.cross.cell, series, index, where)
    form_products(test.cross)


@screen.register(ParCorr)
def _screen(test: ParCorr, x: int, y: int, conditions: Ints, level: Level) -> float:
    r_squared, _, samples, rank = _correlate(test.cross, x, y, conditions)
    dof = samples * (1.0 - test.leverage) - rank - 1
    if (
        dof >= MIN_DOF
        and r_squared > 0
        and is_significant(r_squared, dof, level.alpha, level.chi_squared)
    ):
        return math.sqrt(r_squared)
    return INDEPENDENT


@measure.register(ParCorr)
def _measure(test: ParCorr, x: int, y: int, conditions: Ints) -> Outcome:
    r_squared, product, samples, rank = _correlate(test.cross, x, y, conditions)
    dof, inflation = float(samples - rank - 1), 1.0
    if test.calibrated and r_squared > 0 and dof >= MIN_DOF:
        r_squared, product, spent, inflation = calibrate(
            test.residuals, test.cross, len(conditions) + 1
        )
        dof -= spent
    if dof < MIN_DOF or np.isnan(r_squared):
        return Outcome(np.nan, np.nan, 0, np.nan)
    # The correlation whose plain t statistic is r √(dof / inflation / (1 - r²)).
    deflated = r_squared / (r_squared + inflation * (1.0 - r_squared))
    strength = math.copysign(math.sqrt(r_squared), product)
    return Outcome(strength, correlation_pvalue(deflated, dof), samples, dof / inflation)


@misfit.register(ParCorr)
def _misfit(test: ParCorr, y: int, columns: Ints, used: int) -> float:
    return _akaike(test.cross, y, columns, used)


@inlined
def _correlate(
    cross: CrossProducts, x: int, y: int, conditions: Ints
) -> tuple[float, float, int, int]:
    """r², the residuals' product, the samples, and the conditions' rank.

    r² is zero where the conditions determine ``y``, and NaN where ``y`` is constant or nothing is
    left of ``x``.
    """
    table, depth = cross.table, len(conditions) + 1
    for k in range(len(conditions)):
        set_term(cross, k + 1, conditions[k])
    set_term(cross, depth, x)
    set_term(cross, depth + 1, y)
    samples, places = place_terms(cross, depth + 2), cross.places
    x, y = places[depth], places[depth + 1]
    rank = condition_on(table, places[:depth])
    xx, yy = eliminate(table, x, depth), eliminate(table, y, depth)
    if xx > table.floor[x] and yy > table.floor[y]:
        xy = residual_product(table, y, x, depth)
        return min(xy * xy / (xx * yy), 1.0), xy, samples, rank
    both_vary = (
        table.unexplained[x, 1] > table.floor[x] and table.unexplained[y, 1] > table.floor[y]
    )
    return 0.0 if both_vary and yy <= table.floor[y] else np.nan, 0.0, samples, rank


@routine
def _akaike(cross: CrossProducts, y: int, columns: Ints, used: int) -> float:
    for k in range(len(columns)):
        set_term(cross, k + 1, columns[k])
    set_term(cross, len(columns) + 1, y)
    samples, places = place_terms(cross, len(columns) + 2), cross.places[: len(columns) + 2]
    condition_on(cross.table, places[: used + 1])
    left = eliminate(cross.table, places[-1], used + 1)
    return samples * math.log(max(left, cross.table.floor[places[-1]], 1e-300)) + 2.0 * used

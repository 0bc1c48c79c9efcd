"""Linear Granger causality, read from the cell's cross products.

A regression's terms are the constant, the conditions, the cause's tested lags, and the effect.
"""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, kernel, routine
from xcausal.kernels.crossproducts import CrossProducts, form_products, place_terms, set_term
from xcausal.kernels.cycle_bias import CycleBias, expect_shortfall, residual_shortfall
from xcausal.kernels.dependence import Outcome
from xcausal.kernels.elimination import condition_on, eliminate, residual_product
from xcausal.kernels.lagged import load_cell
from xcausal.kernels.links import Links, is_wanted, record
from xcausal.kernels.parcorr import ParCorr
from xcausal.kernels.residuals import noise_inflation
from xcausal.kernels.student import MIN_DOF, correlation_pvalue


class Joint(NamedTuple):
    """The test of all of a cause's lags at once, on [cell, cause, effect]; NaN where untested."""

    left: Floats  # the share of the effect's unexplained variance that the lags leave
    tested_left: Floats  # the same after allowing for uneven noise and the cycle's fit
    lags: Floats  # how many are not collinear
    dof: Floats  # of the residuals


class _Partial(NamedTuple):
    r: float  # zero where the conditions determine y; NaN where the term cannot be tested
    explained: float  # y's sum of squares, after allowing for uneven noise and the cycle's fit
    left: float  # and what remains of it
    inflation: float
    rank: int  # of the conditions and, if it explains anything, the term


@kernel
def granger_cells(
    test: ParCorr,
    bias: CycleBias,
    conditional: bool,
    series: Floats,
    where: Floats,
    cells: Ints,
    links: Links,
    joint: Joint,
) -> None:
    """Test the wanted pairs in some cells of ``series[variable, cell, step]``."""
    cross, lags = test.cross, links.wanted.shape[2]
    for cell in cells:
        load_cell(cross.cell, series, cell, where[cell])
        form_products(cross)
        for effect in links.effects:
            for cause in range(len(series)):
                if is_wanted(links, cause, effect, links.tau_min):
                    first = _list_terms(cross, conditional, cause, effect, links.tau_min, lags)
                    if len(bias.reach):
                        _expect_bias(bias, cross, first, first + lags)
                    _test_pair(test, bias, first, first + lags, links, joint, cell, cause, effect)


@inlined
def _list_terms(
    cross: CrossProducts, conditional: bool, cause: int, effect: int, tau_min: int, lags: int
) -> int:
    """Name a regression's terms, and return the place of the first tested one."""
    variables, depth, count = cross.cell.shape.variables, cross.cell.shape.depth, 1
    # The effect's own past comes first, so that all its causes share that factorisation.
    for turn in range(variables):
        variable = (effect + turn) % variables
        if conditional or variable in (effect, cause):
            for lag in range(1, depth + 1):
                if variable != cause or not tau_min <= lag < tau_min + lags:
                    set_term(cross, count, lag * variables + variable)
                    count += 1
    for k in range(lags):
        set_term(cross, count + k, (tau_min + k) * variables + cause)
    set_term(cross, count + lags, effect)
    return count


@routine
def _expect_bias(bias: CycleBias, cross: CrossProducts, first: int, last: int) -> None:
    """What the cycle's fit would do to the listed regression if the tested lags did not act."""
    count = last + 1
    for k in range(1, last):
        variable = cross.cell.variable[cross.terms[k]]
        if cross.cell.lag[cross.terms[k]] == 1 and variable != cross.terms[last]:
            set_term(cross, count, variable)
            count += 1
    samples, spent = place_terms(cross, count, True)
    expect_shortfall(bias, cross, first, last, count, samples, spent)
    for k in range(1, last + 1):
        set_term(cross, k, cross.terms[k])


@inlined
def _test_pair(
    test: ParCorr,
    bias: CycleBias,
    first: int,
    last: int,
    links: Links,
    joint: Joint,
    cell: int,
    cause: int,
    effect: int,
) -> None:
    """Test the terms from ``first`` up to the effect at ``last``, together and one by one."""
    cross = test.cross
    samples, spent = place_terms(cross, last + 1, True)
    _mirror_own_block(cross, last + 1)

    # The F-test's ratio of residuals is a product over the lags, each given those before it.
    left, explained = 1.0, 0.0
    found, lags, rank = _Partial(np.nan, np.nan, np.nan, np.nan, 0), 0, 0
    for place in range(first, last):
        _swap_terms(cross, place + 1, last)
        found = _partial(test, bias, place)
        _swap_terms(cross, place + 1, last)
        rank = found.rank
        if not np.isnan(found.r):
            left *= 1.0 - found.r * found.r
            explained += found.explained
            lags += 1
    dof = float(samples - spent - rank)
    if lags == 0 or dof < MIN_DOF:
        return
    pair = (cell, cause, links.effect_of[effect])
    joint.left[pair], joint.tested_left[pair] = left, _share_left(explained, found.left)
    joint.lags[pair], joint.dof[pair] = lags, dof

    # Each lag given all other terms. The last has just been tested so.
    for place in range(last - 1, first - 1, -1):
        if place < last - 1:
            _swap_terms(cross, place, last - 1)
            found = _partial(test, bias, last - 1)
            _swap_terms(cross, place, last - 1)
        if not np.isnan(found.r):
            pvalue = correlation_pvalue(1.0 - _share_left(found.explained, found.left), dof)
            outcome = Outcome(found.r, pvalue, samples, dof / found.inflation)
            record(links, cell, cause, effect, links.tau_min + place - first, outcome)


@routine
def _partial(test: ParCorr, bias: CycleBias, depth: int) -> _Partial:
    """The correlation of terms ``depth`` and ``depth + 1``, given all before them."""
    cross, table = test.cross, test.cross.table
    x, y = cross.places[depth], cross.places[depth + 1]
    rank = condition_on(table, cross.places[:depth])
    xx, yy = eliminate(table, x, depth), eliminate(table, y, depth)
    if xx > table.floor[x] and yy > table.floor[y]:
        xy = residual_product(table, y, x, depth)
        r = min(max(xy / math.sqrt(xx * yy), -1.0), 1.0)
        inflation = noise_inflation(test.residuals, cross, depth) if test.robust else 1.0
        xy += residual_shortfall(bias, cross, depth)
        explained = xy * xy / max(xx * inflation, 1e-300)
        return _Partial(r, explained, yy * (1.0 - r * r) + bias.overfit[0], inflation, rank + 1)
    vary = table.unexplained[x, 1] > table.floor[x] and table.unexplained[y, 1] > table.floor[y]
    exact = yy <= table.floor[y]
    left = bias.overfit[0] + (0.0 if exact else yy)
    return _Partial(0.0 if vary and exact else np.nan, 0.0, left, 1.0, rank)


@inlined
def _share_left(explained: float, left: float) -> float:
    return left / (left + explained) if explained > 0 else 1.0


@inlined
def _swap_terms(cross: CrossProducts, a: int, b: int) -> None:
    cross.terms[a], cross.terms[b] = cross.terms[b], cross.terms[a]
    cross.places[a], cross.places[b] = cross.places[b], cross.places[a]


@inlined
def _mirror_own_block(cross: CrossProducts, count: int) -> None:
    """Terms with gaps get a lower triangle of their own; reordering them needs the upper too."""
    corner, products = cross.places[0], cross.table.products
    if corner != cross.terms[0]:
        for row in range(corner, corner + count):
            for column in range(corner, row):
                products[column, row] = products[row, column]

"""Linear Granger causality, read from the cell's cross products.

A regression's terms are the conditions, the cause's tested lags, and the effect.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats, Ints, as_written, inlined, kernel, routine
from xcausal.kernels.cycle_bias import (
    CycleBias,
    expect_shortfall,
    new_cycle_bias,
    residual_shortfall,
)
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.dependence import Outcome, prepare
from xcausal.kernels.elimination import (
    Elimination,
    condition_on,
    eliminate,
    forget_conditions,
    new_elimination,
    regression_weights,
    residual_product,
)
from xcausal.kernels.lagged import Shape, has_gaps
from xcausal.kernels.lanes import LANES, spread
from xcausal.kernels.links import Links, is_wanted, record
from xcausal.kernels.lockstep import entry
from xcausal.kernels.parcorr import ParCorr, Squares, correlate
from xcausal.kernels.residuals import noise_inflation
from xcausal.kernels.student import MIN_DOF, correlation_pvalue
from xcausal.kernels.term_products import read_products, removed_mean
from xcausal.kernels.workspaces import workspace


@workspace
class Regression(NamedTuple):
    """One pair's terms. Its tests begin with the same conditions, and share that factorisation."""

    lanes: Columns  # [lane, term] of which only the first is used
    terms: Columns  # that one
    places: Ints  # [term] where ``table`` holds it
    table: Elimination
    bias: CycleBias


def new_regression(shape: Shape, calendar: Calendar, robust: bool) -> Regression:
    terms = np.zeros((LANES, shape.columns), np.uint32)
    return Regression(
        lanes=terms,
        terms=terms[0],
        places=np.arange(shape.columns),
        table=new_elimination(shape.columns, shape.columns),
        bias=new_cycle_bias(shape, calendar, robust),
    )


@workspace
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
    work: Regression,
    conditional: bool,
    series: Floats,
    where: Floats,
    cells: Ints,
    links: Links,
    joint: Joint,
) -> None:
    """Test the wanted pairs in some cells of ``series[variable, cell, step]``."""
    shape, lags = test.cross.cell.shape, links.wanted.shape[2]
    for cell in cells:
        prepare(test, series, cell, where[cell % len(where)])
        for effect in links.effects:
            for cause in range(len(series)):
                if is_wanted(links, cause, effect, links.tau_min):
                    first = _list_terms(
                        work.terms, shape, conditional, cause, effect, links.tau_min, lags
                    )
                    _test_pair(test, work, first, first + lags, links, joint, cell, cause, effect)


@as_written
def _list_terms(
    terms: Columns,
    shape: Shape,
    conditional: bool,
    cause: int,
    effect: int,
    tau_min: int,
    lags: int,
) -> int:
    """Name a regression's terms, and return the place of the first tested one."""
    variables, depth, count = shape.variables, shape.depth, 0
    for turn in range(variables):
        variable = (effect + turn) % variables
        if conditional or variable in (effect, cause):
            for lag in range(1, depth + 1):
                if variable != cause or not tau_min <= lag < tau_min + lags:
                    terms[count] = lag * variables + variable
                    count += 1
    for k in range(lags):
        terms[count + k] = (tau_min + k) * variables + cause
    terms[count + lags] = effect
    return count


@inlined
def _test_pair(
    test: ParCorr,
    work: Regression,
    first: int,
    last: int,
    links: Links,
    joint: Joint,
    cell: int,
    cause: int,
    effect: int,
) -> None:
    """Test the terms from ``first`` up to the effect at ``last``, together and one by one."""
    biased = len(work.bias.reach) > 0
    if biased:
        _expect_bias(test, work, first, last)
    # Without gaps, that has left the same products in the table.
    if not biased or has_gaps(test.cross.cell):
        _read_table(test, work, last + 1)
    samples, spent = int(test.four.samples[0]), test.four.spent[0]

    # The F-test's ratio of residuals is a product over the lags, each given those before it.
    left, explained = 1.0, 0.0
    found, lags, rank = _Partial(np.nan, np.nan, np.nan, np.nan, 0), 0, 0
    for place in range(first, last):
        _swap_terms(work, place + 1, last)
        found = _partial(test, work, place, last + 1)
        _swap_terms(work, place + 1, last)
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
            _swap_terms(work, place, last - 1)
            found = _partial(test, work, last - 1, last + 1)
            _swap_terms(work, place, last - 1)
        if not np.isnan(found.r):
            pvalue = correlation_pvalue(1.0 - _share_left(found.explained, found.left), dof)
            outcome = Outcome(found.r, pvalue, samples, dof / found.inflation)
            record(links, cell, cause, effect, links.tau_min + place - first, outcome)


@inlined
def _expect_bias(test: ParCorr, work: Regression, first: int, last: int) -> None:
    """What the cycle's fit would do to the listed regression if the tested lags did not act."""
    terms, count, variables = work.terms, last + 1, test.cross.cell.shape.variables
    for column in terms[:last]:
        if variables <= column < 2 * variables and column - variables != terms[last]:
            terms[count] = column - variables
            count += 1
    _read_table(test, work, count)
    samples, spent = test.four.samples[0], test.four.spent[0]
    expect_shortfall(
        work.bias, test.cross.cell, work.table, terms[:count], first, last, samples, spent
    )


@inlined
def _share_left(explained: float, left: float) -> float:
    return left / (left + explained) if explained > 0 else 1.0


@as_written
def _read_table(test: ParCorr, work: Regression, size: int) -> None:
    four, table = test.four, work.table
    test.deseason[0] = True
    read_products(test.cross, four, work.lanes, size, 1, test.deseason)
    for row in range(size):
        table.floor[row] = four.floor[LANES * row]
        for column in range(row + 1):
            product = four.products[np.uint64(entry(size, row, column))]
            table.products[row, column] = table.products[column, row] = product
    forget_conditions(table)


@routine
def _partial(test: ParCorr, work: Regression, depth: int, size: int) -> _Partial:
    """The correlation of terms ``depth`` and ``depth + 1``, given all before them."""
    table, x, y = work.table, work.places[depth], work.places[depth + 1]
    rank = condition_on(table, work.places[:depth])
    xx, yy = _squares(table, x, depth), _squares(table, y, depth)
    xy = residual_product(table, y, x, depth)
    r, overfit = correlate(xx, yy, spread(xy))[0], work.bias.overfit[0]
    left = yy.left[0] if yy.left[0] > table.floor[y] else 0.0
    if not (xx.left[0] > table.floor[x] and left > 0):
        return _Partial(r, 0.0, left + overfit, 1.0, rank)
    inflation = _inflation(test, work, depth, size) if test.robust else 1.0
    xy += residual_shortfall(work.bias, table, work.terms, x, depth)
    explained = xy * xy / max(xx.left[0] * inflation, 1e-300)
    return _Partial(r, explained, left * (1.0 - r * r) + overfit, inflation, rank + 1)


@inlined
def _squares(table: Elimination, place: int, depth: int) -> Squares:
    left, whole = eliminate(table, place, depth), table.products[place, place]
    return Squares(spread(left), spread(whole), spread(table.floor[place]))


@inlined
def _inflation(test: ParCorr, work: Regression, depth: int, size: int) -> float:
    noise, cross, four, places, terms = (
        test.residuals,
        test.cross,
        test.four,
        work.places,
        work.terms,
    )
    for side in range(2):
        place, weights = places[depth + side], noise.weights[side]
        regression_weights(work.table, place, depth, weights)
        noise.left[side] = eliminate(work.table, place, depth)
        noise.means[side] = removed_mean(cross, four, 0, place, terms[depth + side])
        for k in range(depth):
            noise.means[side] -= weights[k] * removed_mean(cross, four, 0, places[k], terms[k])
    # The cause's own past may not be among the conditions, so it always counts as smooth.
    effect = places[depth + 1]
    noise.whole[0], noise.whole[1] = np.inf, work.table.products[effect, effect]
    return noise_inflation(noise, cross, terms[:size], depth, depth)


@inlined
def _swap_terms(work: Regression, a: int, b: int) -> None:
    work.terms[a], work.terms[b] = work.terms[b], work.terms[a]
    work.places[a], work.places[b] = work.places[b], work.places[a]

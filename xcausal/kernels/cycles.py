"""The least-squares fit of cycles and trend over any set of steps."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.elimination import (
    Elimination,
    condition_count,
    condition_on_span,
    eliminate_together,
    forget_conditions,
    new_elimination,
)
from xcausal.kernels.products import (
    Gathered,
    add_products,
    add_steps,
    copy_into,
    new_gathered,
    subtract_columns,
)


class Calendar(NamedTuple):
    """What the time axis says about each step of one record."""

    basis: Floats  # [function, step] cycles and trend, of size near one; no rows for raw data
    products: Floats  # [function, function] over the whole record
    season: Ints  # [step] groups of like steps, numbered from zero
    phase: Ints  # [step] position in the year, shared only by steps a whole year apart
    period: int  # steps after which the seasons repeat, and the first functions; or the length
    periodic: int  # how many functions do


class CycleFit(NamedTuple):
    """The basis, factorised over the steps last fitted, with extra columns for series."""

    basis: Floats  # flat
    whole_products: Floats  # [function, function]
    starts: Ints  # [function]
    shifted: Ints  # [function] starts, moved to a stretch of the record
    functions: Ints  # 0, 1, 2, ...
    waiting: Ints  # [function]
    left: Floats  # [function]
    table: Elimination
    fitted: Floats  # [step] 1 on the steps behind ``table``, else 0
    outer: Floats  # [step] likewise for a larger set of steps, which changes less often
    outer_products: Floats  # [function, function]
    steps: Ints
    gathered: Gathered
    floor_share: float
    period: int
    periodic: int
    folded: Floats  # flat [series, step of the period]
    folded_starts: Ints


def new_cycle_fit(calendar: Calendar, series: int, floor_share: float) -> CycleFit:
    """A function is left out where the others explain all but ``floor_share`` of it."""
    functions, steps = calendar.basis.shape
    period = calendar.period if calendar.periodic else 0
    return CycleFit(
        basis=calendar.basis.ravel(),
        whole_products=calendar.products,
        starts=np.arange(functions) * steps,
        shifted=np.zeros(functions, np.int64),
        functions=np.arange(functions),
        waiting=np.zeros(functions, np.int64),
        left=np.zeros(functions),
        table=new_elimination(functions + series, functions),
        fitted=np.full(steps, -1.0),
        outer=np.full(steps, -1.0),
        outer_products=np.zeros((functions, functions)),
        steps=np.zeros(steps + 1, np.int64),
        gathered=new_gathered(functions),
        floor_share=floor_share,
        period=calendar.period,
        periodic=calendar.periodic,
        folded=np.zeros(series * period),
        folded_starts=np.arange(series) * period,
    )


@routine
def fit_steps(fit: CycleFit, outer: Floats, chosen: Floats) -> int:
    """Factorise the basis over the chosen steps, a subset of the outer ones. Returns its rank."""
    functions, table = len(fit.functions), fit.table
    outer_changed = _differ(fit.outer, outer)
    if outer_changed:
        for i in range(functions):
            copy_into(fit.outer_products[i], fit.whole_products[i])
        for t in range(len(outer)):
            fit.outer[t] = 1.0
        _restrict(fit, fit.outer_products, fit.outer, outer)
        copy_into(fit.outer, outer)
    if outer_changed or _differ(fit.fitted, chosen):
        for i in range(functions):
            copy_into(table.products[i, : i + 1], fit.outer_products[i])
        kept = _restrict(fit, table.products, outer, chosen)
        for i in range(functions):
            table.floor[i] = fit.floor_share * table.products[i, i] + 1e-10 * (kept + 1)
            fit.waiting[i] = i
            for j in range(i):
                table.products[j, i] = table.products[i, j]
        copy_into(fit.fitted, chosen)
        forget_conditions(table)
        return condition_on_span(table, fit.waiting, fit.left)
    return condition_count(table)


@routine
def project(
    fit: CycleFit, place: int, values: Floats, starts: Ints, first: int, length: int
) -> None:
    """Regress series on the basis, as the table's extra columns from ``place`` on.

    They cover ``length`` steps from ``first``, and are zero off the fitted steps.
    """
    functions, table = len(fit.functions), fit.table
    for i in range(functions):
        fit.shifted[i] = fit.starts[i] + first
    rows = table.products[functions + place : functions + place + len(starts)]
    for row in rows:
        for i in range(functions):
            row[i] = 0.0
    if fit.periodic:
        # Against functions that repeat, a series can be summed over its periods first.
        period, folds = min(fit.period, length), fit.folded_starts[: len(starts)]
        for k in range(len(starts)):
            _fold(fit.folded[folds[k] : folds[k] + period], values[starts[k] : starts[k] + length])
        repeating = fit.shifted[: fit.periodic]
        add_products(rows, 0, 1.0, fit.folded, folds, fit.basis, repeating, period, lower=False)
    others = fit.shifted[fit.periodic :]
    add_products(rows, fit.periodic, 1.0, values, starts, fit.basis, others, length, lower=False)
    eliminate_together(table, functions + place, len(starts), condition_count(table))


@inlined
def _fold(sums: Floats, values: Floats) -> None:
    copy_into(sums, values)
    for first in range(len(sums), len(values), len(sums)):
        stretch = values[first : first + len(sums)]
        for t in range(len(stretch)):
            sums[t] += stretch[t]


@inlined
def subtract_fit(fit: CycleFit, weights: Floats, values: Floats) -> None:
    """Subtract a weighted sum of the basis from a whole record."""
    periodic = fit.periodic
    subtract_columns(values, fit.basis, fit.starts[periodic:], weights[periodic:])
    if periodic:
        cycle = fit.folded[: fit.period]
        for t in range(len(cycle)):
            cycle[t] = 0.0
        subtract_columns(cycle, fit.basis, fit.starts[:periodic], weights)
        for first in range(0, len(values), len(cycle)):
            stretch = values[first : first + len(cycle)]
            for t in range(len(stretch)):
                stretch[t] += cycle[t]


@routine
def _restrict(fit: CycleFit, products: Floats, outer: Floats, chosen: Floats) -> int:
    """Turn products over the outer steps into those over the chosen, by the shorter way."""
    before = after = 0.0
    for t in range(len(outer)):
        before += outer[t]
        after += chosen[t]
    if before == after:
        return int(after)
    afresh = after < before - after
    count = 0
    for t in range(len(outer)):
        fit.steps[count] = t
        count += chosen[t] > 0 if afresh else outer[t] > chosen[t]
    if afresh:
        for i in range(len(fit.functions)):
            for j in range(i + 1):
                products[i, j] = 0.0
    sign = 1.0 if afresh else -1.0
    add_steps(products, 0, sign, fit.basis, fit.starts, fit.steps[:count], fit.gathered)
    return int(after)


@routine
def _differ(a: Floats, b: Floats) -> bool:
    distance = 0.0
    for t in range(len(a)):
        distance += abs(a[t] - b[t])
    return distance > 0

"""Least-squares removal of cycles and trend, from a series or from a test's two residuals."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, kernel, routine
from xcausal.kernels.elimination import (
    Elimination,
    condition_on,
    eliminate,
    forget_conditions,
    new_elimination,
    regression_weights,
    residual_product,
)
from xcausal.kernels.products import (
    Gathered,
    add_products,
    add_steps,
    copy_into,
    new_gathered,
    subtract_columns,
)
from xcausal.kernels.series import standardise

# A function is left out where, on the fitted steps, earlier ones explain all but this share of it.
# A series' own fit keeps all that it can resolve; a test, those worth a degree of freedom.
_SERIES_FLOOR, _TEST_FLOOR = 1e-6, 1e-2


class Calendar(NamedTuple):
    """What the time axis says about each step of one record."""

    basis: Floats  # [function, step] cycles and trend, of size near one; no rows for raw data
    products: Floats  # [function, function] over the whole record
    season: Ints  # [step] groups of like steps, numbered from zero
    phase: Ints  # [step] position in the year, shared only by steps a whole year apart


class CycleFit(NamedTuple):
    """The basis, factorised over the steps last fitted, with two more columns for series."""

    basis: Floats  # flat
    whole_products: Floats  # [function, function]
    starts: Ints  # [function]
    shifted: Ints  # [function] starts, moved to a stretch of the record
    functions: Ints  # 0, 1, 2, ...
    table: Elimination
    fitted: Floats  # [step] 1 on the steps behind ``table``, else 0
    outer: Floats  # [step] likewise for a larger set of steps, which changes less often
    outer_products: Floats  # [function, function]
    steps: Ints
    gathered: Gathered
    floor_share: float


class AnomalyWork(NamedTuple):
    """Workspace of `remove_cycles`."""

    fit: CycleFit
    scaled: Floats  # [step]
    varying: Floats  # [step] 1 where valid and in a season that varies, else 0
    everywhere: Floats  # [step] ones
    weights: Floats  # [function]
    seen: Floats  # [group] its first value
    repeats: Ints  # [group] how often it has had that value; -1 once it has had another


def new_cycle_fit(calendar: Calendar, floor_share: float = _TEST_FLOOR) -> CycleFit:
    functions, steps = calendar.basis.shape
    return CycleFit(
        basis=calendar.basis.ravel(),
        whole_products=calendar.products,
        starts=np.arange(functions) * steps,
        shifted=np.zeros(functions, np.int64),
        functions=np.arange(functions),
        table=new_elimination(functions + 2, functions),
        fitted=np.full(steps, -1.0),
        outer=np.full(steps, -1.0),
        outer_products=np.zeros((functions, functions)),
        steps=np.zeros(steps + 1, np.int64),
        gathered=new_gathered(functions),
        floor_share=floor_share,
    )


def new_anomaly_work(calendar: Calendar) -> AnomalyWork:
    functions, steps = calendar.basis.shape
    groups = max(calendar.season.max(), calendar.phase.max()) + 1
    return AnomalyWork(
        fit=new_cycle_fit(calendar, _SERIES_FLOOR),
        scaled=np.zeros(steps),
        varying=np.zeros(steps),
        everywhere=np.ones(steps),
        weights=np.zeros(functions),
        seen=np.zeros(groups),
        repeats=np.zeros(groups, np.int64),
    )


@kernel
def remove_cycles(calendar: Calendar, work: AnomalyWork, precision: float, series: Floats) -> None:
    """Replace each series by its anomalies. ``precision`` is that of the values as stored.

    Seasons in which a series never varies become exact zeros, and so does a series that is nothing
    but its cycle and rounding noise. One with no more steps than the fit needs becomes NaN.
    """
    fit, scaled, varying = work.fit, work.scaled, work.varying
    functions, length = calendar.basis.shape
    seasons = _count_groups(calendar.season)
    phases = _count_groups(calendar.phase)
    for values in series:
        count, mean, spread = standardise(values, scaled)
        if spread == 0.0 or _repeats_yearly(work, calendar.phase, phases, values, count):
            for t in range(length):
                values[t] *= 0.0
            continue
        for t in range(length):
            varying[t] = 1.0 if values[t] == values[t] else 0.0
        if _find_frozen(work, calendar.season, seasons, values):
            for t in range(length):
                if work.repeats[calendar.season[t]] > 1:
                    varying[t] = scaled[t] = 0.0

        rank = fit_steps(fit, work.everywhere, varying)
        load_series(fit, scaled, fit.functions[:1], 0, length)
        eliminate(fit.table, functions, functions)
        regression_weights(fit.table, functions, functions, work.weights)
        subtract_columns(scaled, fit.basis, fit.starts, work.weights)

        size = 0.0
        for t in range(length):
            size += abs(scaled[t]) * varying[t]
        noise = max(1e-6, precision * (1.0 + abs(mean) / spread))
        unit = np.nan if rank >= count else spread if size > noise * count else 0.0
        for t in range(length):
            values[t] = scaled[t] * varying[t] * unit if values[t] == values[t] else np.nan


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
        copy_into(fit.fitted, chosen)
        forget_conditions(table)
        return condition_on(table, fit.functions)
    return table.rank[functions]


@inlined
def load_series(fit: CycleFit, values: Floats, starts: Ints, first: int, length: int) -> None:
    """Put one or two series, zero off the fitted steps, in the columns after the basis."""
    functions, table = len(fit.functions), fit.table
    for i in range(functions):
        fit.shifted[i] = fit.starts[i] + first
    for column in range(functions, functions + 2):
        table.reached[column] = 0
        for i in range(functions + 2):
            table.products[column, i] = 0.0
    rows = table.products[functions:]
    add_products(rows, 0, 1.0, values, starts, fit.basis, fit.shifted, length, lower=False)


@routine
def cyclic_parts(
    fit: CycleFit, pair: Floats, starts: Ints, first: int, length: int
) -> tuple[float, float, float]:
    """The shares of Σx², Σy² and Σxy that the basis explains, for a pair of series."""
    x = len(fit.functions)
    load_series(fit, pair, starts, first, length)
    xx = -eliminate(fit.table, x, x)
    yy = -eliminate(fit.table, x + 1, x)
    return xx, yy, -residual_product(fit.table, x + 1, x, x)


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


@routine
def _count_groups(group: Ints) -> int:
    most = 0
    for label in group:
        most = max(most, label)
    return most + 1


@inlined
def _repeats_yearly(
    work: AnomalyWork, phase: Ints, phases: int, values: Floats, count: int
) -> bool:
    """Whether every year is a copy of the first, however sharp its cycle."""
    return count >= 1.5 * phases and _tally(work.seen, work.repeats, phase, phases, values, 1) == 0


@inlined
def _find_frozen(work: AnomalyWork, season: Ints, seasons: int, values: Floats) -> bool:
    """Whether some season never varies; ``work.repeats`` then tells which."""
    return _tally(work.seen, work.repeats, season, seasons, values, seasons) < seasons


@routine
def _tally(
    seen: Floats, repeats: Ints, group: Ints, groups: int, values: Floats, enough: int
) -> int:
    """Count the groups in which the values vary, stopping at ``enough``."""
    for label in range(groups):
        repeats[label] = 0
    varying = 0
    for t in range(len(values)):
        label, value = group[t], values[t]
        if np.isnan(value) or repeats[label] < 0:
            continue
        if repeats[label] == 0 or value == seen[label]:
            seen[label] = value
            repeats[label] += 1
        else:
            repeats[label] = -1
            varying += 1
            if varying == enough:
                break
    return varying

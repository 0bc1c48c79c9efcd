"""The least-squares fit of cycles and trend over any set of steps."""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, as_written, inlined, routine
from xcausal.kernels.lanes import (
    LANES,
    WIDE,
    first_lanes,
    load,
    load_where,
    load_wide,
    spread_wide,
    store,
)
from xcausal.kernels.products import (
    TILE,
    add_matrix_product,
    add_products,
    clear_rows,
    copy_into,
    copy_rows,
    new_matrix,
)
from xcausal.kernels.scattered import Gathered, add_steps, new_gathered
from xcausal.kernels.workspaces import workspace

GROUP = 16  # series that are projected together
_LARGE_SHARE = 0.37
_CACHED_BYTES = 2**22  # a basis that fits the cache is worth an aligned copy


@workspace
class Calendar(NamedTuple):
    """What the time axis says about each step of one record."""

    basis: Floats  # [function, step] cycles and trend, of size near one; no rows for raw data
    products: Floats  # [function, function] over the whole record
    shift: Floats  # basis[:, t + 1] is basis[:, t] @ shift; no rows where no matrix does that
    season: Ints  # [step] groups of like steps, numbered from zero
    phase: Ints  # [step] position in the year, shared only by steps a whole year apart
    period: int  # steps after which the first functions repeat
    periodic: int  # how many functions do


@workspace
class Basis(NamedTuple):
    """The calendar's functions, with room to multiply series by them."""

    rows: Floats  # [function, step] perhaps padded
    values: Floats  # the same, flat
    length: int
    starts: Ints  # [function]
    shifted: Ints  # [function] starts, moved to a stretch of the record
    whole_products: Floats  # [function, function]
    steps: Ints
    gathered: Gathered
    period: int
    periodic: int
    folded: Floats  # [series, step of the period]
    folded_values: Floats  # the same, flat
    folded_starts: Ints


@workspace
class CycleFit(NamedTuple):
    """The Cholesky factor of the basis over some steps, a level for each function that is kept."""

    products: Floats  # [function, function] over those steps
    fitted: Floats  # [step] 1 on the steps that `fit_steps` last took, else 0
    floor_share: float
    left: Floats  # [function] the sum of squares that the levels so far leave
    inverse_floor: Floats  # [function]
    rank: Ints  # [1]
    order: Ints  # [level] its function
    factor: Floats  # [level, function]
    triangle: Floats  # [level, level] the factor, mirrored, with its diagonal inverted
    loadings: Floats  # [level, series] coordinates in the orthonormal basis


def new_basis(calendar: Calendar) -> Basis:
    functions, steps = calendar.basis.shape
    folded = new_matrix(GROUP, calendar.period if calendar.periodic else 0)
    rows = padded(calendar.basis) if calendar.basis.nbytes <= _CACHED_BYTES else calendar.basis
    return Basis(
        rows=rows,
        length=steps,
        values=rows.ravel(),
        starts=np.arange(functions) * rows.shape[1],
        shifted=np.zeros(functions, np.int64),
        whole_products=padded(calendar.products),
        steps=np.zeros(steps + 1, np.int64),
        gathered=new_gathered(functions),
        period=calendar.period,
        periodic=calendar.periodic,
        folded=folded,
        folded_values=folded.ravel(),
        folded_starts=np.arange(GROUP) * folded.shape[1],
    )


def padded(matrix: Floats) -> Floats:
    out = new_matrix(*matrix.shape)
    out[:, : matrix.shape[1]] = matrix
    return out


def new_cycle_fit(calendar: Calendar, series: int, floor_share: float) -> CycleFit:
    """A function is left out where the others explain all but ``floor_share`` of it."""
    functions, steps = calendar.basis.shape
    products, factor, triangle = new_matrix(3, functions, functions)
    left, inverse_floor = new_matrix(2, functions)
    return CycleFit(
        products=products,
        fitted=np.full(steps, -1.0),
        floor_share=floor_share,
        left=left,
        inverse_floor=inverse_floor,
        rank=np.zeros(1, np.int64),
        order=np.zeros(functions, np.int64),
        factor=factor,
        triangle=triangle,
        loadings=new_matrix(functions, series),
    )


@routine
def fit_steps(fit: CycleFit, basis: Basis, chosen: Floats) -> int:
    """Factorise the basis over the steps at which ``chosen`` is 1. Returns its rank."""
    kept = changed = 0.0
    for t in range(len(chosen)):
        kept += chosen[t]
        changed += abs(chosen[t] - fit.fitted[t])
    if changed > 0:
        copy_into(fit.fitted, chosen)
        afresh, count = 2 * kept < len(chosen), 0
        for t in range(len(chosen)):
            basis.steps[np.uint64(count)] = t
            count += (chosen[t] > 0) == afresh
        fit_listed(fit, basis, basis.whole_products, basis.starts, basis.steps[:count], afresh)
    return fit.rank[0]


@as_written
def fit_listed(
    fit: CycleFit, basis: Basis, products: Floats, starts: Ints, steps: Ints, afresh: bool
) -> int:
    """Factorise the basis over the listed steps, or else over those of ``products`` less them."""
    functions = len(starts)
    if afresh:
        clear_rows(fit.products, functions)
    else:
        copy_rows(fit.products, products, functions)
    sign = 1.0 if afresh else -1.0
    add_steps(fit.products, sign, basis.values, starts, steps, basis.gathered)
    for i in range(functions):
        for j in range(i):
            fit.products[j, i] = fit.products[i, j]
    fit.rank[0] = _factorise(fit)
    return fit.rank[0]


@inlined
def _factorise(fit: CycleFit) -> int:
    """Nearly dependent functions must be taken roughly largest remainder first, or rounding grows
    without bound. Among the large, the earliest goes first, so that near ties decide nothing.
    """
    functions, left, inverse_floor = len(fit.order), fit.left, fit.inverse_floor
    # The first function is the constant, so its square counts the steps.
    noise = 1e-10 * (fit.products[0, 0] + 1.0)
    for i in range(functions):
        left[i] = fit.products[i, i]
        inverse_floor[i] = 1.0 / (fit.floor_share * left[i] + noise)
    for level in range(functions):
        most, chosen = 0.0, 0
        for i in range(functions):
            most = max(most, left[i] * inverse_floor[i])
        if most <= 1.0:
            return level
        while left[chosen] * inverse_floor[chosen] <= max(_LARGE_SHARE * most, 1.0):
            chosen += 1
        fit.order[level] = chosen
        for earlier in range(level):
            weight = fit.factor[earlier, chosen]
            fit.triangle[level, earlier] = fit.triangle[earlier, level] = weight
        fit.triangle[level, level] = 1.0 / math.sqrt(left[chosen])
        copy_rows(fit.factor[level : level + 1], fit.products[chosen:], functions)
        _substitute(fit.factor, fit.triangle, level, 0, level, functions)
        for i in range(0, functions, LANES):
            explained = load(fit.factor, (level, i))
            store(left, i, load(left, i) - explained * explained)
        left[chosen] = 0.0
    return functions


@inlined
def _substitute(
    rows: Floats, triangle: Floats, level: int, first: int, stop: int, columns: int
) -> None:
    """Solve for one row of a triangular system, given those from ``first`` up to ``stop``."""
    weights = triangle[level]
    for j in range(0, columns, TILE):
        a, b = load(rows, (level, j)), load(rows, (level, j + 4))
        c, d = load(rows, (level, j + 8)), load(rows, (level, j + 12))
        for k in range(first, stop):
            weight = weights[np.uint64(k)]
            a, b = a - weight * load(rows, (k, j)), b - weight * load(rows, (k, j + 4))
            c, d = c - weight * load(rows, (k, j + 8)), d - weight * load(rows, (k, j + 12))
        scale = weights[level]
        store(rows, (level, j), scale * a)
        store(rows, (level, j + 4), scale * b)
        store(rows, (level, j + 8), scale * c)
        store(rows, (level, j + 12), scale * d)


@as_written
def find_loadings(fit: CycleFit, projections: Floats) -> None:
    """Fill the loadings from the series' products with each function, over the fitted steps."""
    for level in range(fit.rank[0]):
        function = np.uint64(fit.order[level])
        for k in range(len(projections)):
            fit.loadings[level, k] = projections[k, function]
        _substitute(fit.loadings, fit.triangle, level, 0, level, len(projections))


@as_written
def find_weights(fit: CycleFit, projections: Floats) -> None:
    """Replace the series' products with each function by their least-squares weights on it."""
    find_loadings(fit, projections)
    weights = fit.loadings[: fit.rank[0]]
    clear_rows(projections, len(fit.order))
    for level in range(len(weights) - 1, -1, -1):
        _substitute(weights, fit.triangle, level, level + 1, len(weights), len(projections))
        function = np.uint64(fit.order[level])
        for k in range(len(projections)):
            projections[k, function] = weights[level, k]


@as_written
def project(
    basis: Basis, out: Floats, values: Floats, starts: Ints, first: int, length: int
) -> None:
    """Fill ``out[series, function]`` with products over ``length`` steps from ``first``.

    The series are no more than a `GROUP`.
    """
    for i in range(len(basis.starts)):
        basis.shifted[i] = basis.starts[i] + first
    clear_rows(out[: len(starts)], len(basis.starts))
    if basis.periodic:
        # Against functions that repeat, a series can be summed over its periods first.
        period = min(basis.period, length)
        for k in range(len(starts)):
            _fold(basis.folded[k], values[starts[k] : starts[k] + length], period)
        folds, repeating = basis.folded_starts[: len(starts)], basis.shifted[: basis.periodic]
        add_products(out, 0, basis.folded_values, folds, basis.values, repeating, period)
    others = basis.shifted[basis.periodic :]
    add_products(out, basis.periodic, values, starts, basis.values, others, length)


@inlined
def _fold(sums: Floats, values: Floats, period: int) -> None:
    """``sums`` has room for a tile past the period."""
    whole = len(values) // period * period if period % TILE == 0 else 0
    for t in range(0, period, 2 * WIDE):
        a = b = spread_wide(0.0)
        for at in range(t, whole, period):
            a, b = a + load_wide(values, at), b + load_wide(values, at + WIDE)
        store(sums, t, a)
        store(sums, t + WIDE, b)
    for first in range(whole, len(values), period):
        _add_into(sums, values[first:], min(period, len(values) - first))


@as_written
def subtract_fit(basis: Basis, weights: Floats, series: Floats) -> None:
    """Subtract weighted sums of the basis from whole records, no more than a `GROUP`."""
    length, cycles = basis.length, basis.folded[: len(series)]
    _subtract_functions(series, weights, basis.rows, basis.periodic, len(basis.rows), length)
    if basis.periodic:
        clear_rows(cycles, basis.period)
        _subtract_functions(cycles, weights, basis.rows, 0, basis.periodic, basis.period)
        for k in range(len(series)):
            for first in range(0, length, basis.period):
                _add_into(series[k, first:], cycles[k], min(basis.period, length - first))


@as_written
def _subtract_functions(
    out: Floats, weights: Floats, rows: Floats, first: int, stop: int, length: int
) -> None:
    whole = length & -TILE
    add_matrix_product(out, -1.0, weights[:, first:stop], rows[first:stop], whole, False)
    for t in range(whole, length, WIDE):
        real = first_lanes(length - t)
        for k in range(len(out)):
            left = load_wide(out, (k, t))
            for function in range(first, stop):
                left -= weights[k, function] * load_where(rows, (function, t), real, 0.0)
            store(out, (k, t), left)


@inlined
def _add_into(out: Floats, values: Floats, count: int) -> None:
    """``out`` has room for wide lanes past the count."""
    whole = count & -WIDE
    for t in range(0, whole, WIDE):
        store(out, t, load_wide(out, t) + load_wide(values, t))
    if whole < count:
        last = load_where(values, whole, first_lanes(count - whole), 0.0)
        store(out, whole, load_wide(out, whole) + last)

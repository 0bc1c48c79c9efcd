"""κ: the factor by which a test's residuals show the variance of its correlation to be inflated."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats, Ints, Singles, as_written, inlined, routine
from xcausal.kernels.crossproducts import CrossProducts, has_basis
from xcausal.kernels.cycles import Calendar, find_weights, fit_steps, project, subtract_fit
from xcausal.kernels.lagged import (
    MARGIN,
    Lagged,
    Shape,
    drop_gaps,
    has_gaps,
    row_count,
    row_span,
    run_count,
)
from xcausal.kernels.lanes import (
    LANES,
    SINGLE_LANES,
    Lanes,
    Mask,
    aligned_zeros,
    lanes,
    load,
    spread,
    store,
    total,
    totals,
    where,
)
from xcausal.kernels.products import new_matrix
from xcausal.kernels.uneven_noise import MOST_LAGS, Pair, new_pair, uneven_noise
from xcausal.kernels.workspaces import workspace

# Residuals are formed without the cycle's weights, unless that makes their squares so much larger.
_LARGE_TRACE = 1.5
# Memory is looked for where the conditions leave less than this share of both x and y.
_SMOOTH_SHARE = 0.5
# A running mean that leaves a share s is about 2 / s steps wide, and its memory ends there.
_LAGS_TIMES_SHARE, _FEWEST_LAGS, _SAMPLES_PER_LAG = 2.5, 16, 10


@workspace
class Residuals(NamedTuple):
    """Workspace of `noise_inflation`, whose caller describes the test in the first four fields."""

    weights: Floats  # [x or y, condition]
    means: Floats  # [x or y] what is left to subtract after the conditions
    left: Floats  # [x or y] the residuals' sum of squares
    whole: Floats  # [x or y] that before the conditions
    values: Singles  # the cell's
    single_weights: Singles  # [condition, x or y]
    starts: Ints  # [condition]
    pair: Pair
    record: Floats  # [x, y or usable, step] one record of the pair
    record_values: Floats  # the same, flat
    record_starts: Ints
    cycle_weights: Floats  # [x or y, function]


def new_residuals(shape: Shape, calendar: Calendar) -> Residuals:
    means, left, whole = np.zeros((3, 2))
    record = new_matrix(3, shape.length)
    return Residuals(
        weights=np.zeros((2, shape.columns)),
        means=means,
        left=left,
        whole=whole,
        values=aligned_zeros(shape.stored_values, dtype=np.float32),
        single_weights=np.zeros((shape.columns, 2), np.float32),
        starts=np.zeros(shape.columns, np.int64),
        pair=new_pair(shape, calendar),
        record=record,
        record_values=record.ravel(),
        record_starts=np.arange(2) * record.shape[1],
        cycle_weights=new_matrix(2, len(calendar.basis)),
    )


@routine
def copy_as_singles(work: Residuals, cell: Lagged) -> None:
    for t in range(cell.starts[-1]):
        work.values[t] = cell.values[t]
    for t in range(len(cell.rows)):
        work.pair.usable[t] = cell.rows[t]
        work.pair.series[0, t] = work.pair.series[1, t] = 0.0


@inlined
def noise_inflation(
    work: Residuals, cross: CrossProducts, terms: Columns, given: int, x: int
) -> float:
    """κ of terms ``x`` and ``x + 1`` given the first few, on the rows that have all terms."""
    cell, pair = cross.cell, work.pair
    first, stop = row_span(cell)
    first &= -SINGLE_LANES
    dropped = cell.dropped[: drop_gaps(cell, terms) if has_gaps(cell) else 0]
    for step in dropped:
        pair.usable[np.uint64(step)] = 0.0
    _form_residuals(work, cell, terms, given, x, first, stop)
    inflation = uneven_noise(pair, first, stop)
    trace = max(pair.squares[0] / work.left[0], pair.squares[1] / work.left[1])
    if has_basis(cross) and trace > _LARGE_TRACE:
        _remove_trace(work, cross)
        inflation = uneven_noise(pair, first, stop)
    share = max(work.left[0] / work.whole[0], work.left[1] / work.whole[1])
    if share < _SMOOTH_SHARE:
        samples = row_count(cell) - len(dropped)
        lags = int(min(max(_LAGS_TIMES_SHARE / share, _FEWEST_LAGS), MOST_LAGS))
        unbroken = run_count(cell) == 1 and len(dropped) == 0
        inflation *= _shared_memory(
            pair, first, stop, samples, min(lags, samples // _SAMPLES_PER_LAG), unbroken
        )
    for step in dropped:
        pair.usable[np.uint64(step)] = 1.0
    return inflation


@as_written
def _remove_trace(work: Residuals, cross: CrossProducts) -> None:
    """Take the cycles out of the pair, record by record."""
    basis, fit, length = cross.deseason.basis, cross.deseason.fit, cross.cell.shape.length
    record, series, usable = work.record, work.pair.series, work.pair.usable
    for begin in range(0, length * cross.cell.shape.records, length):
        for t in range(length):
            kept = record[2, t] = usable[begin + t]
            record[0, t], record[1, t] = kept * series[0, begin + t], kept * series[1, begin + t]
        fit_steps(fit, basis, record[2, :length])
        project(basis, work.cycle_weights, work.record_values, work.record_starts, 0, length)
        find_weights(fit, work.cycle_weights)
        subtract_fit(basis, work.cycle_weights, record[:2])
        for t in range(length):
            for side in range(2):
                series[side, begin + t] = record[side, t] * record[2, t]


@as_written
def _shared_memory(
    pair: Pair, first: int, stop: int, samples: int, lags: int, unbroken: bool
) -> float:
    """Bartlett's factor from the residuals' near lags, and at least one."""
    x, y, usable = pair.series[0], pair.series[1], pair.usable
    shared = 0.0
    for lag in range(1, lags + 1, LANES):
        # Each pass gives eight lags on as well.
        if (lag - 1) & SINGLE_LANES:
            continue
        near_x, far_x = _lagged_products(x, lag, first, stop)
        near_y, far_y = _lagged_products(y, lag, first, stop)
        near = lag + lanes(0.0, 1.0, 2.0, 3.0)
        near_pairs, far_pairs = samples - near, samples - SINGLE_LANES - near
        if not unbroken:
            near_pairs, far_pairs = _lagged_products(usable, lag, first, stop)
        shared += _per_pair(near_x * near_y, near_pairs, near <= lags)
        shared += _per_pair(far_x * far_y, far_pairs, near + SINGLE_LANES <= lags)
    return 1.0 + 2.0 * max(shared, 0.0) * samples / (pair.squares[0] * pair.squares[1])


@inlined
def _per_pair(products: Lanes, pairs: Lanes, wanted: Mask) -> float:
    return total(where(wanted, products / where(pairs > 1.0, pairs, 1.0), 0.0))


@inlined
def _lagged_products(values: Singles, lag: int, first: int, stop: int) -> tuple[Lanes, Lanes]:
    """Of a series with itself: at four lags from this one, and at those eight steps longer."""
    a = b = c = d = e = f = g = h = before = spread(np.float32(0.0))
    for t in range(first, stop, SINGLE_LANES):
        now, at = load(values, t), t + lag
        p, q, r, s = (
            load(values, at),
            load(values, at + 1),
            load(values, at + 2),
            load(values, at + 3),
        )
        a, b, c, d = a + now * p, b + now * q, c + now * r, d + now * s
        e, f, g, h = e + before * p, f + before * q, g + before * r, h + before * s
        before = now
    return totals(a, b, c, d), totals(e, f, g, h)


@as_written
def _form_residuals(
    work: Residuals, cell: Lagged, terms: Columns, given: int, x: int, first: int, stop: int
) -> None:
    values, weights = work.values, work.single_weights
    x_start, y_start = cell.starts[terms[x]], cell.starts[terms[x + 1]]
    x_mean, y_mean = work.means[0], work.means[1]
    for k in range(given):
        work.starts[k] = cell.starts[terms[k]]
        weights[k, 0], weights[k, 1] = work.weights[0, k], work.weights[1, k]
    for t in range(first, stop, MARGIN):
        x0, x1, x2, x3 = _centred(values, x_start + t, x_mean)
        y0, y1, y2, y3 = _centred(values, y_start + t, y_mean)
        for k in range(given):
            a, b, c, d = _four_loads(values, work.starts[k] + t)
            u, v = weights[k, 0], weights[k, 1]
            x0, x1, x2, x3 = x0 - u * a, x1 - u * b, x2 - u * c, x3 - u * d
            y0, y1, y2, y3 = y0 - v * a, y1 - v * b, y2 - v * c, y3 - v * d
        a, b, c, d = _four_loads(work.pair.usable, t)
        _four_stores(work.pair.series[0], t, a * x0, b * x1, c * x2, d * x3)
        _four_stores(work.pair.series[1], t, a * y0, b * y1, c * y2, d * y3)


@inlined
def _four_loads(values: Singles, t: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return load(values, t), load(values, t + 8), load(values, t + 16), load(values, t + 24)


@inlined
def _centred(values: Singles, t: int, mean: float) -> tuple[Lanes, ...]:
    a, b, c, d = _four_loads(values, t)
    return a - mean, b - mean, c - mean, d - mean


@inlined
def _four_stores(out: Singles, t: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    store(out, t, a)
    store(out, t + 8, b)
    store(out, t + 16, c)
    store(out, t + 24, d)

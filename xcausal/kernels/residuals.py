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
    SINGLE_WIDE,
    aligned_zeros,
    lanes,
    load,
    spread_wide,
    store,
    total,
    totals,
    where,
)
from xcausal.kernels.products import (
    TILE_ROWS,
    Four,
    add_multiples,
    add_outer,
    load_four,
    new_matrix,
)
from xcausal.kernels.uneven_noise import MOST_LAGS, Pair, new_pair, uneven_noise
from xcausal.kernels.workspaces import workspace

# Residuals are formed without the cycle's weights, unless that makes their squares so much larger.
_LARGE_TRACE = 1.5
# Memory is looked for where the conditions leave less than this share of both x and y.
_SMOOTH_SHARE = 0.5
# A running mean that leaves a share s is about 2 / s steps wide, and its memory ends there.
_LAGS_TIMES_SHARE, _FEWEST_LAGS, _SAMPLES_PER_LAG = 2.5, 16, 10
_LAGS_AT_ONCE = TILE_ROWS * LANES
_VECTORS = tuple(range(0, MARGIN, SINGLE_WIDE))  # where the four of a stretch begin


@workspace
class Residuals(NamedTuple):
    """Workspace of `noise_inflation`, whose caller describes the test in the first four fields."""

    weights: Floats  # [x or y, condition]
    means: Floats  # [x or y] what is left to subtract after the conditions
    left: Floats  # [x or y] the residuals' sum of squares
    whole: Floats  # [x or y] that before the conditions
    values: Singles  # the cell's
    single_weights: Singles  # [condition, x or y] with the sign turned
    starts: Ints  # [condition]
    pair: Pair
    lagged: Floats  # [x, y or usable, lag] products with itself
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
        lagged=aligned_zeros(3, _LAGS_AT_ONCE),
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
    first &= -SINGLE_WIDE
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
            work, first, stop, samples, min(lags, samples // _SAMPLES_PER_LAG), unbroken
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
    work: Residuals, first: int, stop: int, samples: int, lags: int, unbroken: bool
) -> float:
    """Bartlett's factor from the residuals' near lags, and at least one."""
    pair, shared, stride = work.pair, 0.0, len(work.pair.usable)
    for lag in range(1, lags + 1, _LAGS_AT_ONCE):
        for row in range(2 if unbroken else 3):
            _lagged_products(work.lagged[row], pair.values[row * stride :], lag, first, stop)
        for k in range(0, _LAGS_AT_ONCE, LANES):
            these = lag + k + lanes(0.0, 1.0, 2.0, 3.0)
            pairs = samples - these if unbroken else load(work.lagged, (2, k))
            products = load(work.lagged, (0, k)) * load(work.lagged, (1, k))
            shared += total(where(these <= lags, products / where(pairs > 1.0, pairs, 1.0), 0.0))
    return 1.0 + 2.0 * max(shared, 0.0) * samples / (pair.squares[0] * pair.squares[1])


@inlined
def _lagged_products(out: Floats, values: Singles, lag: int, first: int, stop: int) -> None:
    """Of a series that starts at the `MARGIN` with itself, at some lags from this one."""
    zero = spread_wide(np.float32(0.0))
    p = q = r = s = (zero, zero, zero, zero)
    for t in range(MARGIN + first, MARGIN + stop, SINGLE_WIDE):
        u, v = load_four(values, (0, -4, -8, -12), t), load_four(values, (0, 1, 2, 3), t + lag)
        p, q, r, s = add_outer((p, q, r, s), u, v)
    store(out, 0, totals(*p))
    store(out, LANES, totals(*q))
    if _LAGS_AT_ONCE > 2 * LANES:
        store(out, 2 * LANES, totals(*r))
        store(out, 3 * LANES, totals(*s))


@as_written
def _form_residuals(
    work: Residuals, cell: Lagged, terms: Columns, given: int, x: int, first: int, stop: int
) -> None:
    for k in range(given):
        work.starts[k] = cell.starts[terms[k]]
        work.single_weights[k, 0] = -work.weights[0, k]
        work.single_weights[k, 1] = -work.weights[1, k]
    values, weights, series = work.values, work.single_weights, work.pair.series
    x_start, y_start = cell.starts[terms[x]], cell.starts[terms[x + 1]]
    x_mean, y_mean = work.means[0], work.means[1]
    for t in range(first, stop, MARGIN):
        u, v = _centred(values, x_start + t, x_mean), _centred(values, y_start + t, y_mean)
        for k in range(given):
            term = load_four(values, _VECTORS, work.starts[k] + t)
            u, v = add_multiples(u, weights[k, 0], term), add_multiples(v, weights[k, 1], term)
        usable = load_four(work.pair.usable, _VECTORS, t)
        _store_usable(series[0], t, u, usable)
        _store_usable(series[1], t, v, usable)


@inlined
def _centred(values: Singles, t: int, mean: float) -> Four:
    a, b, c, d = load_four(values, _VECTORS, t)
    return a - mean, b - mean, c - mean, d - mean


@inlined
def _store_usable(out: Singles, t: int, values: Four, usable: Four) -> None:
    store(out, t, usable[0] * values[0])
    store(out, t + _VECTORS[1], usable[1] * values[1])
    store(out, t + _VECTORS[2], usable[2] * values[2])
    store(out, t + _VECTORS[3], usable[3] * values[3])

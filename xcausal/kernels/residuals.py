"""κ: the factor by which uneven noise inflates the variance of a correlation.

It takes passes over the record for every test. Sampling leaves it uncertain by several percent,
so those passes are made in single precision, on residuals scaled to a sum of squares near one.
"""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats, Ints, Singles, as_written, inlined, routine
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.lagged import MARGIN, Lagged, Shape, drop_gaps, has_gaps, row_span
from xcausal.kernels.lanes import (
    SINGLE_LANES,
    Lanes,
    aligned_zeros,
    lanes,
    load,
    round_up,
    spread,
    store,
    total,
    where,
)
from xcausal.kernels.workspaces import workspace

_ZERO = np.float32(0.0)
# Rounding must not carry a leverage to one, nor leave the rest of a perfect fit at zero.
_ROUNDING = 1e-6


@workspace
class Residuals(NamedTuple):
    """Two residual series, and their sums by season.

    Eight steps in a row have one of few patterns of seasons, so sums by pattern vectorise.
    """

    values: Singles  # the cell's
    usable: Singles  # [step] 1 or 0
    pair: Singles  # [x or y, step] zero off the usable steps
    weights: Floats  # [x or y, condition]
    means: Floats  # [x or y] what is left to subtract after the conditions
    squares: Floats  # [x or y] roughly the residuals' sum of squares
    scaled_weights: Singles  # [condition, x or y]
    starts: Ints  # [condition]
    pattern: Ints  # [eight steps] where its sums begin
    seasons: Columns  # [pattern, lane]
    by_pattern: Singles  # flat [pattern, (steps, Σx², Σy²), lane]
    by_season: Floats  # [season, (steps, Σx², Σy², padding)]


def new_residuals(shape: Shape, calendar: Calendar) -> Residuals:
    steps = round_up(shape.steps, MARGIN) + MARGIN
    eights = np.resize(calendar.season.astype(np.uint32), (steps // SINGLE_LANES, SINGLE_LANES))
    _, examples, pattern = np.unique(
        eights.view("V32")[:, 0], return_index=True, return_inverse=True
    )
    return Residuals(
        values=aligned_zeros(shape.stored_values, dtype=np.float32),
        usable=aligned_zeros(steps, dtype=np.float32),
        pair=aligned_zeros(2, steps, dtype=np.float32),
        weights=np.zeros((2, shape.columns)),
        means=np.zeros(2),
        squares=np.zeros(2),
        scaled_weights=np.zeros((shape.columns, 2), np.float32),
        starts=np.zeros(shape.columns, np.int64),
        pattern=pattern * 3 * SINGLE_LANES,
        seasons=eights[examples],
        by_pattern=aligned_zeros(len(examples) * 3 * SINGLE_LANES, dtype=np.float32),
        by_season=aligned_zeros(calendar.season.max() + 1, 4),
    )


@inlined
def deflate(r_squared: float, inflation: float) -> float:
    """The r² whose plain t statistic is r √(dof / inflation / (1 - r²))."""
    return r_squared / (r_squared + inflation * (1.0 - r_squared))


@routine
def copy_as_singles(work: Residuals, cell: Lagged) -> None:
    for t in range(cell.starts[-1]):
        work.values[t] = cell.values[t]
    for t in range(len(cell.rows)):
        work.usable[t] = cell.rows[t]


@inlined
def noise_inflation(work: Residuals, cell: Lagged, terms: Columns, given: int, x: int) -> float:
    """κ of terms ``x`` and ``x + 1`` given the first few, on the rows that have all terms.

    The caller has filled in the weights, means and squares.
    """
    first, stop = row_span(cell)
    dropped = cell.dropped[: drop_gaps(cell, terms) if has_gaps(cell) else 0]
    for step in dropped:
        work.usable[np.uint64(step)] = 0.0
    _form_residuals(work, cell, terms, given, x, first & -SINGLE_LANES, stop)
    inflation = uneven_noise(work, first & -SINGLE_LANES, stop)
    for step in dropped:
        work.usable[np.uint64(step)] = 1.0
    return inflation


@as_written
def _form_residuals(
    work: Residuals, cell: Lagged, terms: Columns, given: int, x: int, first: int, stop: int
) -> None:
    values, weights = work.values, work.scaled_weights
    x_start, y_start = cell.starts[terms[x]], cell.starts[terms[x + 1]]
    x_scale, y_scale = 1.0 / math.sqrt(work.squares[0]), 1.0 / math.sqrt(work.squares[1])
    x_mean, y_mean = work.means[0] * x_scale, work.means[1] * y_scale
    for k in range(given):
        work.starts[k] = cell.starts[terms[k]]
        weights[k, 0], weights[k, 1] = work.weights[0, k] * x_scale, work.weights[1, k] * y_scale
    for t in range(first, stop, MARGIN):
        x0, x1, x2, x3 = _scaled(values, x_start + t, x_scale, x_mean)
        y0, y1, y2, y3 = _scaled(values, y_start + t, y_scale, y_mean)
        for k in range(given):
            a, b, c, d = _four_loads(values, work.starts[k] + t)
            u, v = weights[k, 0], weights[k, 1]
            x0, x1, x2, x3 = x0 - u * a, x1 - u * b, x2 - u * c, x3 - u * d
            y0, y1, y2, y3 = y0 - v * a, y1 - v * b, y2 - v * c, y3 - v * d
        a, b, c, d = _four_loads(work.usable, t)
        _four_stores(work.pair[0], t, a * x0, b * x1, c * x2, d * x3)
        _four_stores(work.pair[1], t, a * y0, b * y1, c * y2, d * y3)


@inlined
def _four_loads(values: Singles, t: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return load(values, t), load(values, t + 8), load(values, t + 16), load(values, t + 24)


@inlined
def _scaled(values: Singles, t: int, scale: float, mean: float) -> tuple[Lanes, ...]:
    a, b, c, d = _four_loads(values, t)
    return a * scale - mean, b * scale - mean, c * scale - mean, d * scale - mean


@inlined
def _four_stores(out: Singles, t: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    store(out, t, a)
    store(out, t + 8, b)
    store(out, t + 16, c)
    store(out, t + 24, d)


@as_written
def uneven_noise(work: Residuals, first: int, stop: int) -> float:
    """κ of ``work.pair``. ``first`` is a multiple of the lanes."""
    x, y, sums = work.pair[0], work.pair[1], work.by_pattern
    xy = x4 = y4 = spread(_ZERO)
    for t in range(first, stop, SINGLE_LANES):
        a, b, at = load(x, t), load(y, t), work.pattern[np.uint64(t >> 3)]
        aa, bb = a * a, b * b
        xy, x4, y4 = xy + a * b, x4 + aa * aa, y4 + bb * bb
        store(sums, at, load(sums, at) + load(work.usable, t))
        store(sums, at + 8, load(sums, at + 8) + aa)
        store(sums, at + 16, load(sums, at + 16) + bb)
    steps, xx, yy, together = _sum_by_season(work)
    # mean(u v) / (mean u · mean v), where u and v are the two variances by season.
    seasonal = together / (xx * yy)
    if total(x4) * yy * yy < total(y4) * xx * xx:
        x, y, xx, yy = y, x, yy, xx
    return steps * max(seasonal, _tail_share(x, y, first, stop, xx, yy, total(xy)))


@inlined
def _sum_by_season(work: Residuals) -> tuple[float, float, float, float]:
    """The steps, Σx², Σy², and the sum over seasons of Σx² Σy² / steps. Clears all sums."""
    by_season = work.by_season
    for pattern in range(len(work.seasons)):
        sums = work.by_pattern[3 * SINGLE_LANES * pattern :]
        for lane in range(SINGLE_LANES):
            at = (work.seasons[pattern, lane], 0)
            part = lanes(sums[lane], sums[8 + lane], sums[16 + lane], _ZERO)
            store(by_season, at, load(by_season, at) + part)
        for at_sum in range(0, 3 * SINGLE_LANES, SINGLE_LANES):
            store(sums, at_sum, spread(_ZERO))
    whole, together = spread(0.0), 0.0
    for season in range(len(by_season)):
        whole += load(by_season, (season, 0))
        together += by_season[season, 1] * by_season[season, 2] / max(by_season[season, 0], 1.0)
        store(by_season, (season, 0), spread(0.0))
    return whole[0], whole[1], whole[2], together


@inlined
def _tail_share(
    heavy: Singles, other: Singles, first: int, stop: int, hh: float, oo: float, ho: float
) -> float:
    """Σ x² e² / (1 - h)² / (Σx² Σe²), with x the heavier-tailed residual and e the other given x.

    Dividing by one minus the leverage h lets a lone shower be judged without its own pull on the
    slope; taking e rather than the other residual itself keeps the power against real links.
    """
    slope, least = ho / hh, hh * _ROUNDING
    sums = squares = spread(_ZERO)
    for t in range(first, stop, SINGLE_LANES):
        x = load(heavy, t)
        e = load(other, t) - slope * x
        rest = hh - x * x
        part = x * e / where(rest > least, rest, least)
        sums, squares = sums + part * part, squares + e * e
    return total(sums) * hh / max(total(squares), _ROUNDING**2 * oo)

"""What a partial correlation needs from its residual series to hold its error rate."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.crossproducts import CrossProducts
from xcausal.kernels.cycles import Calendar, CycleFit, cyclic_parts, fit_steps, new_cycle_fit
from xcausal.kernels.elimination import regression_weights
from xcausal.kernels.lagged import Shape, row_span
from xcausal.kernels.products import copy_into, subtract_columns

# With less than this share left after removing cycle and trend, a residual was nothing else.
_CYCLIC_NOISE = 1e-9


class Residuals(NamedTuple):
    """Workspace of `calibrate`."""

    pair: Floats  # flat [2, step]: the residuals of x and y, zero off the usable steps
    pair_starts: Ints
    starts: Ints  # [condition]
    weights: Floats  # [condition]
    fit: CycleFit
    season: Ints  # [step]
    by_season: Floats  # [season, 4] steps, Σx², Σy², and padding
    robust: bool


def new_residuals(shape: Shape, calendar: Calendar, robust: bool) -> Residuals:
    return Residuals(
        pair=np.zeros(2 * shape.steps),
        pair_starts=np.zeros(2, np.int64),
        starts=np.zeros(shape.columns + 1, np.int64),
        weights=np.zeros(shape.columns + 1),
        fit=new_cycle_fit(calendar),
        season=np.tile(calendar.season, shape.records),
        by_season=np.zeros((calendar.season.max() + 1, 4)),
        robust=robust,
    )


@routine
def calibrate(work: Residuals, cross: CrossProducts, depth: int) -> tuple[float, float, int, float]:
    """Redo the test just made on its residuals, with cycle and trend as further conditions.

    Returns r², the residuals' product, the degrees of freedom that this spent, and the factor by
    which uneven noise inflates the variance of r.
    """
    cell = cross.cell
    first, stop = row_span(cell)
    steps, length = len(cell.rows), cell.shape.length
    x, y, usable = (
        work.pair[first:stop],
        work.pair[steps + first : steps + stop],
        cell.usable[first:],
    )
    for k in range(depth):
        work.starts[k] = cell.starts[cross.terms[k]] + first
    for term, residual in ((depth, x), (depth + 1, y)):
        regression_weights(cross.table, cross.places[term], depth, work.weights)
        copy_into(residual, cell.values[cell.starts[cross.terms[term]] + first :])
        subtract_columns(residual, cell.values, work.starts[:depth], work.weights)
    xx, yy, xy, x4, y4 = _mask_and_sum(x, y, usable)

    inflation = 1.0
    if work.robust:
        seasonal = seasonal_inflation(x, y, usable, work.season[first:], work.by_season)
        if x4 * yy * yy >= y4 * xx * xx:
            inflation = max(seasonal, tail_inflation(x, y, usable, xx, xy))
        else:
            inflation = max(seasonal, tail_inflation(y, x, usable, yy, xy))

    x_noise, y_noise, spent = _CYCLIC_NOISE * xx, _CYCLIC_NOISE * yy, 0
    if len(work.fit.functions):
        for begin in range(first - first % length, stop, length):
            end = begin + length
            spent += fit_steps(work.fit, cell.rows[begin:end], cell.usable[begin:end])
            low, high = max(first, begin), min(stop, end)
            work.pair_starts[0], work.pair_starts[1] = low, steps + low
            parts = cyclic_parts(work.fit, work.pair, work.pair_starts, low - begin, high - low)
            xx, yy, xy = xx - parts[0], yy - parts[1], xy - parts[2]
        spent = max(spent - 1, 0)  # the constant was a condition already
    if yy <= y_noise:
        return 0.0, 0.0, spent, inflation
    return min(xy * xy / (xx * yy), 1.0) if xx > x_noise else np.nan, xy, spent, inflation


@inlined
def _mask_and_sum(x: Floats, y: Floats, usable: Floats) -> tuple[float, float, float, float, float]:
    xx = yy = xy = x4 = y4 = 0.0
    for t in range(len(x)):
        a, b = x[t] * usable[t], y[t] * usable[t]
        x[t], y[t] = a, b
        xx += a * a
        yy += b * b
        xy += a * b
        x4 += (a * a) * (a * a)
        y4 += (b * b) * (b * b)
    return xx, yy, xy, x4, y4


@routine
def seasonal_inflation(x: Floats, y: Floats, usable: Floats, season: Ints, sums: Floats) -> float:
    """mean(u v) / (mean u · mean v), where u and v are the two variances by season."""
    for label in range(len(sums)):
        sums[label, 0] = sums[label, 1] = sums[label, 2] = 0.0
    for t in range(len(x)):
        row = sums[np.uint64(season[t])]
        a, b, step = x[t], y[t], usable[t]
        row[0] += step
        row[1] += a * a
        row[2] += b * b
    steps = xx = yy = together = 0.0
    for label in range(len(sums)):
        steps += sums[label, 0]
        xx += sums[label, 1]
        yy += sums[label, 2]
        together += sums[label, 1] * sums[label, 2] / max(sums[label, 0], 1.0)
    return steps * together / (xx * yy)


@routine
def tail_inflation(heavy: Floats, other: Floats, usable: Floats, hh: float, ho: float) -> float:
    """mean(x² e² / (1 - h)²) / (mean x² · mean e²), with e the other residual given x.

    Dividing by one minus the leverage h lets a lone shower be judged without its own pull on the
    slope; taking e rather than the other residual itself keeps the power against real links.
    """
    slope, inverse = ho / hh, 1.0 / hh
    steps = ee = together = 0.0
    for t in range(len(heavy)):
        error = other[t] - slope * heavy[t]
        left_out = heavy[t] * error / (1.0 + 1e-12 - heavy[t] * heavy[t] * inverse)
        steps += usable[t]
        ee += error * error
        together += left_out * left_out
    return steps * together / (hh * ee) if ee > 0 else 1.0

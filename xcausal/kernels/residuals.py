"""κ: the factor by which uneven noise inflates the variance of a correlation."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.crossproducts import CrossProducts
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.elimination import regression_weights
from xcausal.kernels.lagged import Lagged, Shape, row_span


class Residuals(NamedTuple):
    """Workspace of `noise_inflation`."""

    pair: Floats  # [2, step] the residuals of x and y, zero off the usable steps
    weights: Floats  # [2, condition]
    season: Ints  # [step]
    by_step: Floats  # [3, step of the period] steps, Σx², Σy²
    by_season: Floats  # [season, 4] steps, Σx², Σy², and padding


def new_residuals(shape: Shape, calendar: Calendar) -> Residuals:
    # Pooled records need not be whole years long, so their seasons do not repeat.
    period = calendar.period if shape.records == 1 else shape.steps
    return Residuals(
        pair=np.zeros((2, shape.steps)),
        weights=np.zeros((2, shape.columns + 4)),
        season=np.tile(calendar.season, shape.records),
        by_step=np.zeros((3, period)),
        by_season=np.zeros((calendar.season.max() + 1, 4)),
    )


@routine
def noise_inflation(work: Residuals, cross: CrossProducts, depth: int) -> float:
    """κ of the test just made, which had ``depth`` conditions, the constant included."""
    cell = cross.cell
    first, stop = row_span(cell)
    x, y, usable = work.pair[0, first:stop], work.pair[1, first:stop], cell.usable[first:stop]
    for side in range(2):
        regression_weights(cross.table, cross.places[depth + side], depth, work.weights[side])
    _form_residuals(work, cell, cross.terms, depth)
    return uneven_noise(x, y, usable, work.season[first:], work.by_step, work.by_season)


@inlined
def _form_residuals(work: Residuals, cell: Lagged, terms: Ints, depth: int) -> None:
    """Both at once, four conditions to a pass."""
    first, stop = row_span(cell)
    x, y = work.pair[0, first:stop], work.pair[1, first:stop]
    u, v = work.weights[0], work.weights[1]
    x0 = cell.values[cell.starts[terms[depth]] + first :]
    y0 = cell.values[cell.starts[terms[depth + 1]] + first :]
    x_mean, y_mean = u[0], v[0]
    for t in range(len(x)):
        x[t], y[t] = x0[t] - x_mean, y0[t] - y_mean
    for k in range(depth, depth + 3):
        u[k] = v[k] = 0.0
    for k in range(1, depth, 4):
        a = cell.values[cell.starts[terms[k]] + first :]
        b = cell.values[cell.starts[terms[min(k + 1, depth)]] + first :]
        c = cell.values[cell.starts[terms[min(k + 2, depth)]] + first :]
        d = cell.values[cell.starts[terms[min(k + 3, depth)]] + first :]
        ua, ub, uc, ud, va, vb, vc, vd = (
            u[k],
            u[k + 1],
            u[k + 2],
            u[k + 3],
            v[k],
            v[k + 1],
            v[k + 2],
            v[k + 3],
        )
        for t in range(len(x)):
            at, bt, ct, dt = a[t], b[t], c[t], d[t]
            x[t] -= ua * at + ub * bt + uc * ct + ud * dt
            y[t] -= va * at + vb * bt + vc * ct + vd * dt


@routine
def uneven_noise(
    x: Floats, y: Floats, usable: Floats, season: Ints, by_step: Floats, by_season: Floats
) -> float:
    """κ of two residual series, which are set to zero off the usable steps."""
    xy = x4 = y4 = 0.0
    for t in range(len(x)):
        a, b = x[t] * usable[t], y[t] * usable[t]
        x[t], y[t] = a, b
        xy += a * b
        x4 += (a * a) * (a * a)
        y4 += (b * b) * (b * b)
    _sum_by_season(x, y, usable, season, by_step, by_season)
    steps = xx = yy = together = 0.0
    for sums in by_season:
        count, u, v = sums[0], sums[1], sums[2]
        steps += count
        xx += u
        yy += v
        together += u * v / max(count, 1.0)
    # mean(u v) / (mean u · mean v), where u and v are the two variances by season.
    seasonal = together / (xx * yy)
    if x4 * yy * yy < y4 * xx * xx:
        x, y, xx, yy = y, x, yy, xx
    return steps * max(seasonal, _tail_share(x, y, xx, yy, xy))


@inlined
def _sum_by_season(
    x: Floats, y: Floats, usable: Floats, season: Ints, by_step: Floats, by_season: Floats
) -> None:
    """First over the periods, which vectorises, and then within one."""
    period = min(by_step.shape[1], len(x))
    count, xx, yy = by_step[0], by_step[1], by_step[2]
    _fold_squares(count[:period], usable[: len(x)])
    _fold_squares(xx[:period], x)
    _fold_squares(yy[:period], y)
    for sums in by_season:
        sums[0] = sums[1] = sums[2] = 0.0
    for t in range(period):
        sums = by_season[np.uint64(season[t])]
        sums[0] += count[t]
        sums[1] += xx[t]
        sums[2] += yy[t]


@inlined
def _fold_squares(sums: Floats, values: Floats) -> None:
    """Sum squares over the periods, four to a pass while they last."""
    period, first = len(sums), 0
    for t in range(period):
        sums[t] = 0.0
    while first + 4 * period <= len(values):
        a, b = values[first:], values[first + period :]
        c, d = values[first + 2 * period :], values[first + 3 * period :]
        for t in range(period):
            sums[t] += a[t] * a[t] + b[t] * b[t] + c[t] * c[t] + d[t] * d[t]
        first += 4 * period
    while first < len(values):
        stretch = values[first : first + period]
        for t in range(len(stretch)):
            sums[t] += stretch[t] * stretch[t]
        first += period


@inlined
def _tail_share(heavy: Floats, other: Floats, hh: float, oo: float, ho: float) -> float:
    """Σ x² e² / (1 - h)² / (Σx² Σe²), with x the heavier-tailed residual and e the other given x.

    Dividing by one minus the leverage h lets a lone shower be judged without its own pull on the
    slope; taking e rather than the other residual itself keeps the power against real links.
    """
    slope, whole = ho / hh, hh * (1.0 + 1e-12)
    half = len(heavy) // 2
    late, other_late = heavy[len(heavy) - half :], other[len(heavy) - half :]
    x = heavy[half] if len(heavy) % 2 else 0.0
    together = (x * (other[half] - slope * x) / (whole - x * x)) ** 2
    # Two steps share each division, which is the slow part.
    for t in range(half):
        a, b = heavy[t], late[t]
        rest_a, rest_b = whole - a * a, whole - b * b
        first = a * (other[t] - slope * a) * rest_b
        second = b * (other_late[t] - slope * b) * rest_a
        together += (first * first + second * second) / (rest_a * rest_b) ** 2
    return together * hh / max(oo - slope * ho, 1e-15 * oo)

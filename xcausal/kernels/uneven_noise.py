"""The factor by which uneven noise inflates the variance of a correlation.

It takes passes over the record for every test. Sampling leaves it uncertain by several percent,
so those passes are made in single precision, on series of no extreme size.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats, Singles, as_written, inlined
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.lagged import MARGIN, Shape
from xcausal.kernels.lanes import (
    SINGLE_LANES,
    SINGLE_WIDE,
    Lanes,
    aligned_zeros,
    load,
    load_wide,
    round_up,
    spread,
    spread_wide,
    store,
    total,
    totals,
    where,
)
from xcausal.kernels.workspaces import workspace

MOST_LAGS = 96  # at which a pair may be read past its end
_ZERO, _ONE = np.float32(0.0), np.float32(1.0)
# Rounding must not carry a leverage to one, nor leave the rest of a perfect fit at zero.
_ROUNDING = 1e-6
# Series that never vary at the same time would have next to none, and any correlation would pass.
_LEAST_INFLATION = 0.25
# Two lags of a series can have the very same tails, and rounding must not choose between them.
_TIE = 1.0001


@workspace
class Pair(NamedTuple):
    """Two series, and their sums by season.

    Eight steps in a row have one of few patterns of seasons, so sums by pattern vectorise.
    """

    series: Singles  # [x or y, step] zero off the usable steps
    usable: Singles  # [step] 1 or 0
    values: Singles  # those three rows, flat, after a `MARGIN` of zeros
    squares: Floats  # [x or y] their sums, as last found
    eights: Columns  # [k, 2] where two eights of one pattern begin, pattern by pattern
    pattern_stop: Columns  # [pattern] its last k, plus one
    by_pattern: Singles  # [(steps, Σx², Σy²), pattern and lane]
    members: Columns  # the places in ``by_pattern``, season by season
    season_stop: Columns  # [season] its last member, plus one


def new_pair(shape: Shape, calendar: Calendar) -> Pair:
    used = round_up(shape.steps, SINGLE_LANES)
    steps = round_up(shape.steps, MARGIN) + MARGIN + MOST_LAGS
    seasons = np.resize(calendar.season.astype(np.uint32), (used // SINGLE_LANES, SINGLE_LANES))
    _, examples, pattern, counts = np.unique(seasons.view("V32")[:, 0], True, True, True)
    # A pattern with an odd number of eights gets the empty one past the end as well.
    starts = np.append(np.arange(0, used, SINGLE_LANES), np.full(np.sum(counts % 2), used))
    order = np.append(pattern, np.flatnonzero(counts % 2)).argsort(kind="stable")
    season = seasons[examples].ravel()
    values = aligned_zeros(MARGIN + 3 * steps, dtype=np.float32)
    rows = values[MARGIN:].reshape(3, steps)
    return Pair(
        series=rows[:2],
        usable=rows[2],
        values=values,
        squares=np.zeros(2),
        eights=starts[order].reshape(-1, 2).astype(np.uint32),
        pattern_stop=np.cumsum((counts + 1) // 2, dtype=np.uint32),
        by_pattern=aligned_zeros(3, len(season), dtype=np.float32),
        members=season.argsort(kind="stable").astype(np.uint32),
        season_stop=np.cumsum(np.bincount(season), dtype=np.uint32),
    )


@inlined
def deflate(r_squared: Lanes, inflation: Lanes) -> Lanes:
    """The r² whose plain t statistic is r √(dof / inflation / (1 - r²)), in lanes or not."""
    return r_squared / (r_squared + inflation * (1.0 - r_squared))


@as_written
def uneven_noise(work: Pair, first: int, stop: int) -> float:
    """The usable steps lie between these. ``first`` is a multiple of the lanes."""
    xx, yy, xy, x_is_heavier = _sum_by_pattern(work)
    work.squares[0], work.squares[1] = xx, yy
    heavy, other = np.uint64(not x_is_heavier), np.uint64(x_is_heavier)
    hh, oo = work.squares[heavy], work.squares[other]
    steps, together = _sum_by_season(work)
    tails = _tail_share(work.series[heavy], work.series[other], first, stop, hh, oo, xy)
    # mean(u v) / (mean u · mean v), where u and v are the two variances by season.
    seasonal = together / (xx * yy)
    return max(steps * seasonal, steps * tails, _LEAST_INFLATION)


@inlined
def _sum_by_pattern(work: Pair) -> tuple[float, float, float, bool]:
    """Fill ``by_pattern``. Returns Σx², Σy², Σxy, and whether x has the heavier tails."""
    x, y, usable, begin = work.series[0], work.series[1], work.usable, np.uint32(0)
    x2 = y2 = xy = x4 = y4 = spread(_ZERO)
    for pattern in range(len(work.pattern_stop)):
        steps = xx = yy = spread(_ZERO)
        for k in range(begin, work.pattern_stop[pattern]):
            s, t = work.eights[k, 0], work.eights[k, 1]
            a, b, c, d = load(x, s), load(y, s), load(x, t), load(y, t)
            aa, bb, cc, dd = a * a, b * b, c * c, d * d
            xy, x4, y4 = xy + (a * b + c * d), x4 + (aa * aa + cc * cc), y4 + (bb * bb + dd * dd)
            steps, xx, yy = (
                steps + (load(usable, s) + load(usable, t)),
                xx + (aa + cc),
                yy + (bb + dd),
            )
        at, begin = SINGLE_LANES * pattern, work.pattern_stop[pattern]
        store(work.by_pattern, (0, at), steps)
        store(work.by_pattern, (1, at), xx)
        store(work.by_pattern, (2, at), yy)
        x2, y2 = x2 + xx, y2 + yy
    sums = totals(x2, y2, x4, y4)
    x_is_heavier = _TIE * sums[2] * sums[1] ** 2 >= sums[3] * sums[0] ** 2
    return sums[0], sums[1], total(xy), x_is_heavier


@inlined
def _sum_by_season(work: Pair) -> tuple[float, float]:
    """The steps, and the sum over seasons of Σx² Σy² / steps."""
    sums, begin = work.by_pattern, np.uint32(0)
    steps = together = _ZERO
    for stop in work.season_stop:
        own_steps = own_xx = own_yy = _ZERO
        for k in range(begin, stop):
            at = work.members[k]
            own_steps, own_xx, own_yy = (
                own_steps + sums[0, at],
                own_xx + sums[1, at],
                own_yy + sums[2, at],
            )
        together += own_xx * own_yy / max(own_steps, _ONE)
        steps, begin = steps + own_steps, stop
    return float(steps), float(together)


@inlined
def _tail_share(
    heavy: Singles, other: Singles, first: int, stop: int, hh: float, oo: float, ho: float
) -> float:
    """Σ x² e² / (1 - h)² / (Σx² Σe²), with x the heavier-tailed residual and e the other given x.

    Dividing by one minus the leverage h lets a lone shower be judged without its own pull on the
    slope; taking e rather than the other residual itself keeps the power against real links.
    """
    slope, sums = ho / hh, spread_wide(_ZERO)
    for t in range(first, stop, 2 * SINGLE_WIDE):
        later = t + SINGLE_WIDE
        a = _tail_term(load_wide(heavy, t), load_wide(other, t), slope, hh)
        b = _tail_term(load_wide(heavy, later), load_wide(other, later), slope, hh)
        sums += a * a + b * b
    return total(sums) * hh / max(oo - slope * ho, _ROUNDING * oo)


@inlined
def _tail_term(x: Lanes, other: Lanes, slope: float, hh: float) -> Lanes:
    rest, least = hh - x * x, hh * _ROUNDING
    return x * (other - slope * x) / where(rest > least, rest, least)

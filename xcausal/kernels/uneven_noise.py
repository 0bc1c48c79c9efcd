"""The factor by which uneven noise inflates the variance of a correlation.

It takes passes over the record for every test. Sampling leaves it uncertain by several percent,
so those passes are made in single precision, on series scaled to a sum of squares near one.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats, Ints, Singles, as_written, inlined
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.lagged import MARGIN, Shape
from xcausal.kernels.lanes import (
    SINGLE_LANES,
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

MOST_LAGS = 96  # at which a pair may be read past its end
_ZERO = np.float32(0.0)
# Rounding must not carry a leverage to one, nor leave the rest of a perfect fit at zero.
_ROUNDING = 1e-6
# Series that never vary at the same time would have next to none, and any correlation would pass.
_LEAST_INFLATION = 0.25


@workspace
class Pair(NamedTuple):
    """Two series, and their sums by season.

    Eight steps in a row have one of few patterns of seasons, so sums by pattern vectorise.
    """

    series: Singles  # [x or y, step] zero off the usable steps
    usable: Singles  # [step] 1 or 0
    squares: Floats  # [x or y] their sums, as last found
    pattern: Ints  # [eight steps] where its sums begin
    seasons: Columns  # [pattern, lane]
    by_pattern: Singles  # flat [pattern, (steps, Σx², Σy²), lane]
    by_season: Floats  # [season, (steps, Σx², Σy², padding)]


def new_pair(shape: Shape, calendar: Calendar) -> Pair:
    steps = round_up(shape.steps, MARGIN) + MARGIN + MOST_LAGS
    eights = np.resize(calendar.season.astype(np.uint32), (steps // SINGLE_LANES, SINGLE_LANES))
    _, examples, pattern = np.unique(
        eights.view("V32")[:, 0], return_index=True, return_inverse=True
    )
    return Pair(
        series=aligned_zeros(2, steps, dtype=np.float32),
        usable=aligned_zeros(steps, dtype=np.float32),
        squares=np.zeros(2),
        pattern=pattern * 3 * SINGLE_LANES,
        seasons=eights[examples],
        by_pattern=aligned_zeros(len(examples) * 3 * SINGLE_LANES, dtype=np.float32),
        by_season=aligned_zeros(calendar.season.max() + 1, 4),
    )


@inlined
def deflate(r_squared: float, inflation: float) -> float:
    """The r² whose plain t statistic is r √(dof / inflation / (1 - r²))."""
    return r_squared / (r_squared + inflation * (1.0 - r_squared))


@as_written
def uneven_noise(work: Pair, first: int, stop: int) -> float:
    """Over these steps. ``first`` is a multiple of the lanes."""
    x, y, sums = work.series[0], work.series[1], work.by_pattern
    xy = x4 = y4 = spread(_ZERO)
    for t in range(first, stop, SINGLE_LANES):
        a, b, at = load(x, t), load(y, t), work.pattern[np.uint64(t >> 3)]
        aa, bb = a * a, b * b
        xy, x4, y4 = xy + a * b, x4 + aa * aa, y4 + bb * bb
        store(sums, at, load(sums, at) + load(work.usable, t))
        store(sums, at + 8, load(sums, at + 8) + aa)
        store(sums, at + 16, load(sums, at + 16) + bb)
    steps, xx, yy, together = _sum_by_season(work)
    work.squares[0], work.squares[1] = xx, yy
    # mean(u v) / (mean u · mean v), where u and v are the two variances by season.
    seasonal = together / (xx * yy)
    if total(x4) * yy * yy < total(y4) * xx * xx:
        x, y, xx, yy = y, x, yy, xx
    tails = _tail_share(x, y, first, stop, xx, yy, total(xy))
    return max(steps * seasonal, steps * tails, _LEAST_INFLATION)


@inlined
def _sum_by_season(work: Pair) -> tuple[float, float, float, float]:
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

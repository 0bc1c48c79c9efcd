"""Lagged correlation. Unlike a regression's terms, each lag uses all the steps that it overlaps."""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Bools, Floats, Ints, inlined, kernel, routine
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.dependence import Outcome
from xcausal.kernels.lagged import Shape
from xcausal.kernels.lanes import aligned_zeros
from xcausal.kernels.links import Links, is_wanted, record
from xcausal.kernels.memory import extend_memory, shared_memory, slow_share
from xcausal.kernels.series import standardise
from xcausal.kernels.student import MIN_DOF, correlation_pvalue
from xcausal.kernels.uneven_noise import Pair, deflate, new_pair, uneven_noise
from xcausal.kernels.workspaces import workspace

_MEASURED_LAGS, _SAMPLES_PER_LAG, _LONGEST_MEMORY = 8, 12, 2000
# A sum of squares about the mean below this share of the raw one is rounding noise.
_NOISE_SHARE = 1e-11


@workspace
class Ccf(NamedTuple):
    """Settings and workspace of `ccf_cells`."""

    shape: Shape
    robust: bool
    rerank: bool  # the series are ranks, to be taken again on each pair's own steps
    functions: int  # of cycle and trend, besides the constant
    slow_share: float
    values: Floats  # [variable, step] standardised, zero in the gaps
    valid: Floats  # [variable, step] 1 or 0
    whole: Bools  # [variable] it is 1 everywhere
    sums: Floats  # [variable, 2] of the values and of their squares
    leverage: Floats  # [variable] degrees of freedom that cycle and trend take from each step
    memory: Floats  # [variable, lag] autocorrelations
    memory_lags: Ints  # [variable]
    weights: Floats
    rows: Floats  # [step] 1 where the effect is kept and present, and the lag within its record
    usable: Floats  # [step] those at which the cause is present too
    ranked: Floats  # [x or y, step]
    new_rank: Floats  # [twice a rank]
    pair: Pair


class _Pearson(NamedTuple):
    r: float  # NaN where a series is constant
    samples: float
    x_mean: float
    y_mean: float
    x_squares: float  # about the mean
    y_squares: float


def new_ccf(shape: Shape, calendar: Calendar, robust: bool, rerank: bool) -> Ccf:
    lags = max(min(shape.length // 2, _LONGEST_MEMORY), _MEASURED_LAGS + 1)
    return Ccf(
        shape=shape,
        robust=robust,
        rerank=rerank,
        functions=max(len(calendar.basis) - 1, 0),
        slow_share=slow_share(calendar.basis),
        values=aligned_zeros(shape.variables, shape.steps),
        valid=np.zeros((shape.variables, shape.steps)),
        whole=np.zeros(shape.variables, np.bool_),
        sums=np.zeros((shape.variables, 2)),
        leverage=np.zeros(shape.variables),
        memory=np.ones((shape.variables, lags)),
        memory_lags=np.zeros(shape.variables, np.int64),
        weights=np.zeros(_MEASURED_LAGS),
        rows=np.zeros(shape.steps),
        usable=np.zeros(shape.steps),
        ranked=np.zeros((2, shape.steps)),
        new_rank=np.zeros(2 * shape.steps + 1),
        pair=new_pair(shape, calendar),
    )


@kernel
def ccf_cells(work: Ccf, series: Floats, where: Floats, cells: Ints, links: Links) -> None:
    """Correlate the wanted links in some cells of ``series[variable, cell, step]``."""
    for cell in cells:
        kept = where[cell % len(where)]
        unbroken = _load_cell(work, series, cell, kept)
        for variable in range(len(series) if work.robust else 0):
            _measure_memory(work, variable, kept, unbroken)
        for effect in links.effects:
            for lag in range(links.tau_min, work.shape.depth + 1):
                if work.robust or work.rerank or not unbroken:
                    _choose_rows(work, effect, lag, kept)
                for cause in range(len(series)):
                    # Both directions at lag 0 are one test, made for the earlier effect.
                    mirrored = lag == 0 and is_wanted(links, effect, cause, lag)
                    if not is_wanted(links, cause, effect, lag) or (mirrored and cause < effect):
                        continue
                    outcome = _test(work, series[:, cell], cause, effect, lag, unbroken)
                    record(links, cell, cause, effect, lag, outcome)
                    if mirrored:
                        record(links, cell, effect, cause, lag, outcome)


@inlined
def _load_cell(work: Ccf, series: Floats, cell: int, where: Floats) -> bool:
    """Take in a cell, and tell whether it is one record with no gap or mask."""
    length, kept = work.shape.length, 0.0
    for t in range(len(where)):
        kept += 1.0 if where[t] > 0 else 0.0
    unbroken = kept == length == len(where)
    for variable in range(len(series)):
        values, scaled, valid = series[variable, cell], work.values[variable], work.valid[variable]
        total, spent = standardise(values, scaled)[0], 0.0
        unbroken &= total == length
        work.sums[variable, 0], work.sums[variable, 1] = _sum_and_squares(scaled)
        # A series that is whole, like the one before it in this place, has nothing new to note.
        whole = total == len(values)
        if whole and work.whole[variable]:
            continue
        work.whole[variable] = whole
        for begin in range(0, len(values), length):
            part, present, count = values[begin : begin + length], valid[begin:], 0.0
            for t in range(len(part)):
                present[t] = 1.0 if part[t] == part[t] else 0.0
                count += present[t]
            spent += min(work.functions, count)
        work.leverage[variable] = spent / max(total, 1)
    return unbroken


@routine
def _choose_rows(work: Ccf, effect: int, lag: int, where: Floats) -> None:
    rows, valid = work.rows, work.valid[effect]
    for t in range(len(rows)):
        rows[t] = valid[t] if where[t] > 0 else 0.0
    for begin in range(0, len(rows), work.shape.length):
        for t in range(begin, begin + min(lag, work.shape.length)):
            rows[t] = 0.0


@inlined
def _measure_memory(work: Ccf, variable: int, where: Floats, unbroken: bool) -> None:
    values, memory, measured = work.values[variable], work.memory[variable], 0
    for lag in range(1, _MEASURED_LAGS + 1):
        if unbroken:
            found = _unbroken_pearson(work.values, work.sums, variable, variable, lag)
        else:
            _choose_rows(work, variable, lag, where)
            found = _pearson(values, values[lag:], work.valid[variable], work.rows[lag:])
        if np.isnan(found.r) or found.samples < _SAMPLES_PER_LAG * max(lag - 1, 0.5):
            break
        memory[lag], measured = found.r, lag
    work.memory_lags[variable] = extend_memory(memory, measured, work.weights)


@routine
def _pearson(x: Floats, y: Floats, x_valid: Floats, rows: Floats) -> _Pearson:
    count = sx = sy = sxx = syy = sxy = 0.0
    for t in range(len(rows)):
        kept = rows[t] * x_valid[t]
        a, b = x[t] * kept, y[t] * kept
        count += kept
        sx += a
        sy += b
        sxx += a * a
        syy += b * b
        sxy += a * b
    return _from_sums(count, sx, sy, sxx, syy, sxy)


@routine
def _unbroken_pearson(values: Floats, sums: Floats, cause: int, effect: int, lag: int) -> _Pearson:
    """Only the product takes a pass; the other sums are the whole series' less one end."""
    x, y, sxy = values[cause], values[effect, lag:], 0.0
    for t in range(len(y)):
        sxy += x[t] * y[t]
    end, end_squares = _sum_and_squares(x[len(y) :])
    start, start_squares = _sum_and_squares(values[effect, :lag])
    sx, sxx = sums[cause, 0] - end, sums[cause, 1] - end_squares
    sy, syy = sums[effect, 0] - start, sums[effect, 1] - start_squares
    return _from_sums(float(len(y)), sx, sy, sxx, syy, sxy)


@inlined
def _sum_and_squares(values: Floats) -> tuple[float, float]:
    total = squares = 0.0
    for t in range(len(values)):
        total += values[t]
        squares += values[t] * values[t]
    return total, squares


@inlined
def _from_sums(count: float, sx: float, sy: float, sxx: float, syy: float, sxy: float) -> _Pearson:
    x_mean, y_mean = sx / count, sy / count
    xx, yy = sxx - sx * x_mean, syy - sy * y_mean
    if not (xx > _NOISE_SHARE * (sxx + count) and yy > _NOISE_SHARE * (syy + count)):
        return _Pearson(np.nan, count, x_mean, y_mean, xx, yy)
    r = (sxy - sx * y_mean) / math.sqrt(xx * yy)
    return _Pearson(min(max(r, -1.0), 1.0), count, x_mean, y_mean, xx, yy)


@inlined
def _test(work: Ccf, series: Floats, cause: int, effect: int, lag: int, unbroken: bool) -> Outcome:
    """Arrays here are shifted so that ``x[t]`` and ``y[t]`` make a pair."""
    rows, x_valid = work.rows[lag:], work.valid[cause]
    x, y = work.values[cause], work.values[effect, lag:]
    u, v, usable = work.ranked[0, lag:], work.ranked[1, lag:], work.usable[lag:]
    if work.rerank or work.robust:
        for t in range(len(rows)):
            usable[t] = rows[t] * x_valid[t]
    if work.rerank:
        _rank_again(series[cause], usable, work.new_rank, u)
        _rank_again(series[effect, lag:], usable, work.new_rank, v)
        x, y = u, v
    if unbroken and not work.rerank:
        found = _unbroken_pearson(work.values, work.sums, cause, effect, lag)
    else:
        found = _pearson(x, y, x_valid, rows)
    r, samples = found.r, found.samples
    dof = samples * (1.0 - max(work.leverage[cause], work.leverage[effect])) - 2.0
    if np.isnan(r) or dof < MIN_DOF:
        return Outcome(np.nan, np.nan, 0, np.nan)
    if not work.robust:
        return Outcome(r, correlation_pvalue(r * r, dof), int(samples), dof)

    uneven = _uneven_noise(work.pair, x, y, usable, lag, found)
    dof = max((dof + 2.0) / _memory_factor(work, cause, effect, lag, usable, samples) - 2.0, 1.0)
    return Outcome(r, correlation_pvalue(deflate(r * r, uneven), dof), int(samples), dof / uneven)


@inlined
def _uneven_noise(
    work: Pair, x: Floats, y: Floats, usable: Floats, lag: int, found: _Pearson
) -> float:
    u, v, kept = work.series[0, lag:], work.series[1, lag:], work.usable[lag:]
    x_scale, y_scale = found.x_squares**-0.5, found.y_squares**-0.5
    for t in range(lag):
        work.usable[t] = work.series[0, t] = work.series[1, t] = 0.0
    for t in range(len(usable)):
        kept[t] = usable[t]
        u[t] = (x[t] - found.x_mean) * x_scale * usable[t]
        v[t] = (y[t] - found.y_mean) * y_scale * usable[t]
    return uneven_noise(work, 0, lag + len(usable))


@inlined
def _memory_factor(
    work: Ccf, cause: int, effect: int, lag: int, usable: Floats, samples: float
) -> float:
    """How many steps are worth one independent sample.

    A series' own lag is tested against a memory that ends just before it.
    """
    lags = min(work.memory_lags[cause], work.memory_lags[effect])
    lags = min(lags, lag) if cause == effect else lags
    shared = shared_memory(work.memory[cause], work.memory[effect], lags, work.slow_share)
    # Gaps thin out the neighbours through which memory acts.
    later, neighbours = usable[1:], 0.0
    for t in range(len(later)):
        neighbours += usable[t] * later[t]
    return 1.0 + max(shared, 0.0) * neighbours / samples


@routine
def _rank_again(ranks: Floats, usable: Floats, new_rank: Floats, out: Floats) -> None:
    """Rank the usable steps among themselves, by counting: twice a rank is a whole number."""
    for k in range(len(new_rank)):
        new_rank[k] = 0.0
    for t in range(len(usable)):
        new_rank[np.uint64(2.0 * ranks[t] if usable[t] > 0 else 0.0)] += usable[t]
    below = 0.0
    for k in range(len(new_rank)):
        ties = new_rank[k]
        new_rank[k] = below + 0.5 * ties
        below += ties
    for t in range(len(usable)):
        out[t] = new_rank[np.uint64(2.0 * ranks[t] if usable[t] > 0 else 0.0)]

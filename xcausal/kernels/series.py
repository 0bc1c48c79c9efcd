"""Reading cells out of a block as clean series, and judging whether they can be analysed."""

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Codes, Floats, Ints, as_written, inlined, kernel
from xcausal.kernels.flags import Status
from xcausal.kernels.lanes import (
    LANES,
    WIDE,
    Lanes,
    any_of,
    first_lanes,
    lanes,
    load_where,
    load_wide,
    prefetch,
    spread_wide,
    store,
    total,
    where,
)
from xcausal.kernels.student import MIN_DOF

# Stamps read together. In a time-first block each is a cache miss, and so many can overlap.
_STAMPS = 32
_CELLS_AHEAD, _LINE = 8, 8  # how far ahead to fetch the output, and doubles in a cache line


@kernel
def gather_series(block: NDArray, cells: Ints, slots: Ints, fills: Floats, out: Floats) -> None:
    """Copy ``block[cell, stamp]`` to ``out[:, slot]``, with NaN for fills and infinities."""
    plain = np.inf  # any value of smaller magnitude is real
    for fill in fills:
        plain = min(plain, abs(fill))
    for first in range(0, len(slots), _STAMPS):
        places = slots[first : first + _STAMPS]
        in_order = len(places) % LANES == 0
        for stamp in range(len(places)):
            in_order &= places[stamp] == places[0] + stamp
        for k in range(len(cells)):
            # Neighbouring cells share cache lines, and so share out fetching the next stamps.
            ahead = first + _STAMPS + 2 * k % _STAMPS
            prefetch(block, (cells[k], ahead))
            prefetch(block, (cells[k], ahead + 1))
            for line in range(0, _STAMPS, _LINE):
                prefetch(out, (k + _CELLS_AHEAD, places[0] + line))
            stored, row = block[cells[k], first:], out[k]
            if not (in_order and _copy_plain(stored, plain, row[places[0] :], len(places))):
                for stamp in range(len(places)):
                    row[np.uint64(places[stamp])] = _unless_fill(np.float64(stored[stamp]), fills)


@inlined
def _copy_plain(stored: NDArray, plain: float, out: Floats, count: int) -> bool:
    """Copy some stamps as they are, and tell whether that was right."""
    for t in range(0, count, LANES):
        a, b, c, d = np.uint64(t), np.uint64(t + 1), np.uint64(t + 2), np.uint64(t + 3)
        values = lanes(stored[a], stored[b], stored[c], stored[d])
        if any_of(abs(values) >= plain):
            return False
        store(out, t, values)
    return True


@inlined
def _unless_fill(value: float, fills: Floats) -> float:
    missing = np.isinf(value)
    for fill in fills:
        missing |= value == fill
    return np.nan if missing else value


@kernel
def judge_series(series: Floats, effects: Ints, kept: Floats, status: Codes) -> None:
    """Mark each cell's effects as ok, without data, too short or constant, on the chosen steps."""
    for cell in range(len(status)):
        for place in range(len(effects)):
            status[cell, place] = _judge(series[effects[place], cell], kept[cell % len(kept)])


@inlined
def _judge(values: Floats, kept: Floats) -> int:
    count, first, varies = 0, np.nan, False
    for t in range(len(values)):
        if kept[t] > 0 and not np.isnan(values[t]):
            first = values[t] if count == 0 else first
            varies |= values[t] != first
            count += 1
            if varies and count >= MIN_DOF + 2:
                return Status.OK.value
    if count == 0:
        return Status.NO_DATA.value
    return Status.TOO_FEW_SAMPLES.value if count < MIN_DOF + 2 else Status.CONSTANT.value


@as_written
def standardise(values: Floats, out: Floats) -> tuple[int, float, float]:
    """Centre and scale a series, with zero in its gaps. Returns valid steps, mean and spread.

    Distances are taken from the first value and never squared, so that neither a large offset nor
    an extreme unit costs precision. A constant series becomes zeros, with a spread of zero.
    """
    first = 0
    while first < len(values) - 1 and np.isnan(values[first]):
        first += 1
    origin, whole = values[first], len(values) & -WIDE
    last = load_where(values, whole, first_lanes(len(values) - whole), np.nan)
    counts, sums, distances = _distances(last, origin)
    for t in range(0, whole - WIDE, 2 * WIDE):
        a = _distances(load_wide(values, t), origin)
        b = _distances(load_wide(values, t + WIDE), origin)
        counts, sums, distances = (
            counts + (a[0] + b[0]),
            sums + (a[1] + b[1]),
            distances + (a[2] + b[2]),
        )
    if whole & WIDE:
        a = _distances(load_wide(values, whole - WIDE), origin)
        counts, sums, distances = counts + a[0], sums + a[1], distances + a[2]
    count = total(counts)
    mean, unit = origin + total(sums) / max(count, 1.0), total(distances) / max(count, 1.0)
    if not max(1e-15 * abs(origin), 1e-300) < unit < np.inf:
        for t in range(len(values)):
            out[t] = 0.0
        return int(count), origin, 0.0
    scale = 1.0 / spread_wide(unit)
    for t in range(0, whole, WIDE):
        prefetch(values, 2 * len(values) + t)  # the next series but one usually lies there
        scaled = (load_wide(values, t) - mean) * scale
        store(out, t, where(scaled == scaled, scaled, 0.0))
    for t in range(whole, len(values)):
        out[t] = (values[t] - mean) * scale[0] if values[t] == values[t] else 0.0
    return int(count), mean, unit


@inlined
def _distances(values: Lanes, origin: float) -> tuple[Lanes, Lanes, Lanes]:
    valid = values == values
    steps = where(valid, values - origin, 0.0)
    return where(valid, 1.0, 0.0), steps, abs(steps)

"""Reading cells out of a block as clean series, and judging whether they can be analysed."""

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Codes, Floats, Ints, inlined, kernel, routine
from xcausal.kernels.flags import Status
from xcausal.kernels.student import MIN_DOF

# Stamps read together. In a time-first block each is a cache miss, and so many can overlap.
_STAMPS = 32


@kernel
def gather_series(block: NDArray, cells: Ints, slots: Ints, fills: Floats, out: Floats) -> None:
    """Copy ``block[cell, stamp]`` to ``out[:, slot]``, with NaN for fills and infinities."""
    plain = np.inf  # any value of smaller magnitude is real
    for fill in fills:
        plain = min(plain, abs(fill))
    for first in range(0, len(slots), _STAMPS):
        places = slots[first : first + _STAMPS]
        for k in range(len(cells)):
            stored = block[cells[k], first:]
            for stamp in range(len(places)):
                value = np.float64(stored[stamp])
                out[k, np.uint64(places[stamp])] = (
                    _unless_fill(value, fills) if abs(value) >= plain else value
                )


@inlined
def _unless_fill(value: float, fills: Floats) -> float:
    missing = np.isinf(value)
    for fill in fills:
        missing |= value == fill
    return np.nan if missing else value


@kernel
def judge_series(series: Floats, effects: Ints, where: Floats, status: Codes) -> None:
    """Mark each cell's effects as ok, without data, too short or constant, on the chosen steps."""
    for cell in range(len(where)):
        for place in range(len(effects)):
            status[cell, place] = _judge(series[effects[place], cell], where[cell])


@inlined
def _judge(values: Floats, where: Floats) -> int:
    count, first, varies = 0, np.nan, False
    for t in range(len(values)):
        if where[t] > 0 and not np.isnan(values[t]):
            first = values[t] if count == 0 else first
            varies |= values[t] != first
            count += 1
            if varies and count >= MIN_DOF + 2:
                return Status.OK.value
    if count == 0:
        return Status.NO_DATA.value
    return Status.TOO_FEW_SAMPLES.value if count < MIN_DOF + 2 else Status.CONSTANT.value


@routine
def standardise(values: Floats, out: Floats) -> tuple[int, float, float]:
    """Centre and scale a series, with zero in its gaps. Returns valid steps, mean and spread.

    Distances are taken from the first value and never squared, so that neither a large offset nor
    an extreme unit costs precision. A constant series becomes zeros, with a spread of zero.
    """
    first = 0
    while first < len(values) - 1 and np.isnan(values[first]):
        first += 1
    origin = values[first]
    count, total, distance = 0.0, 0.0, 0.0
    for t in range(len(values)):
        valid = values[t] == values[t]
        step = values[t] - origin if valid else 0.0
        count += 1.0 if valid else 0.0
        total += step
        distance += abs(step)
    mean, spread = origin + total / max(count, 1.0), distance / max(count, 1.0)
    if not max(1e-15 * abs(origin), 1e-300) < spread < np.inf:
        for t in range(len(values)):
            out[t] = 0.0
        return int(count), origin, 0.0
    scale = 1.0 / spread
    for t in range(len(values)):
        out[t] = (values[t] - mean) * scale if values[t] == values[t] else 0.0
    return int(count), mean, spread

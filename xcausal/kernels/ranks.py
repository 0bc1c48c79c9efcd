"""Sorting within a kernel, and ranks. Ties share their mean rank, and NaN stays NaN."""

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, kernel, routine


@routine
def sort_steps(values: Floats, order: Ints, spare: Ints) -> int:
    """List the valid steps by rising value, ties in time order, and count them.

    A merge sort whose inner loop has no branch on the data, which random values would mispredict.
    """
    count = 0
    for t in range(len(values)):
        if not np.isnan(values[t]):
            order[count] = t
            count += 1
    source, target, width, swapped = order, spare, 1, False
    while width < count:
        for first in range(0, count, 2 * width):
            middle, stop = min(first + width, count), min(first + 2 * width, count)
            _merge(values, source, target, first, middle, stop)
        source, target, width, swapped = target, source, 2 * width, not swapped
    if swapped:
        for k in range(count):
            order[k] = spare[k]
    return count


@inlined
def _merge(values: Floats, source: Ints, target: Ints, first: int, middle: int, stop: int) -> None:
    left, right = first, middle
    while left < middle and right < stop:
        a, b = source[np.uint64(left)], source[np.uint64(right)]
        from_right = values[np.uint64(b)] < values[np.uint64(a)]
        target[np.uint64(left + right - middle)] = a + from_right * (b - a)
        left += 1 - from_right
        right += from_right
    for k in range(left, middle):
        target[k + stop - middle] = source[k]
    for k in range(right, stop):
        target[k] = source[k]


def rank_rows(series: Floats) -> Ints:
    """Replace each row by its ranks from 1, and return how many values each has."""
    counts = np.empty(len(series), np.int64)
    # NumPy sorts with vector instructions, but not where it meets NaN.
    _write_ranks(series, np.fmin(series, np.inf).argsort(axis=1), counts)
    return counts


@kernel
def _write_ranks(series: Floats, orders: Ints, counts: Ints) -> None:
    for row in range(len(series)):
        values, order, first, count = series[row], orders[row], 0, 0
        for value in values:
            count += not np.isnan(value)
        while first < count:
            stop = first + 1
            while stop < count and values[order[stop]] == values[order[first]]:
                stop += 1
            for k in range(first, stop):
                values[order[k]] = 0.5 * (first + stop + 1)
            first = stop
        counts[row] = count

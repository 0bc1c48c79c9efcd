"""Products of columns, where a column is a stretch of one flat buffer, and of small matrices.

A lagged variable is the same stretch begun earlier, so no lagged copy is ever made. Every loop
keeps eight sums of lanes in registers, so that arithmetic, not loading, sets the pace.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, as_written, inlined
from xcausal.kernels.lanes import (
    LANES,
    Lanes,
    aligned_zeros,
    lanes,
    load,
    round_up,
    spread,
    store,
    total,
    totals,
    where,
)
from xcausal.kernels.workspaces import workspace

TILE = 2 * LANES  # columns of a matrix that are worked on together
# So many steps of a few columns stay in the fastest cache.
_CACHED_STEPS, GATHERED_STEPS = 512, 128
_STRIDE = GATHERED_STEPS + TILE


@workspace
class Gathered(NamedTuple):
    """Room to copy scattered steps of some columns side by side."""

    by_step: Floats  # [step, column]
    by_column: Floats  # flat [column, step]
    lane_sums: Floats  # flat [column, lane]
    sums: Floats  # [column] over the steps last taken


def new_matrix(*shape: int) -> Floats:
    """Zeros, with rows padded past two whole tiles to an odd number, which spares cache sets."""
    return aligned_zeros(*shape[:-1], round_up(shape[-1], 2 * TILE) + TILE)


def new_gathered(columns: int) -> Gathered:
    return Gathered(
        by_step=new_matrix(GATHERED_STEPS, columns),
        by_column=aligned_zeros((columns + LANES) * _STRIDE),
        lane_sums=aligned_zeros((columns + LANES) * LANES),
        sums=new_matrix(columns),
    )


@as_written
def add_products(
    out: Floats,
    corner: int,
    left: Floats,
    left_starts: Ints,
    right: Floats,
    right_starts: Ints,
    length: int,
) -> None:
    """Add left column i · right column j to ``out[i, corner + j]``, whose rows must be padded."""
    last_i, last_j = len(left_starts) - 1, len(right_starts) - 1
    for first in range(0, length, _CACHED_STEPS):
        stop = min(first + _CACHED_STEPS, length)
        for i in range(0, last_i + 1, 2):
            a0, a1 = left_starts[i], left_starts[min(i + 1, last_i)]
            for j in range(0, last_j + 1, LANES):
                b = _four_starts(right_starts, j)
                upper, lower = _tile(left, a0, a1, right, b, first, stop & -LANES)
                for t in range(stop & -LANES, stop):
                    across = _pick(right, b[0] + t, b[1] + t, b[2] + t, b[3] + t)
                    upper, lower = upper + left[a0 + t] * across, lower + left[a1 + t] * across
                _add_to(out, i, corner + j, _first_lanes(last_j + 1 - j) * upper)
                if i < last_i:
                    _add_to(out, i + 1, corner + j, _first_lanes(last_j + 1 - j) * lower)


@inlined
def _tile(
    left: Floats, a0: int, a1: int, right: Floats, b: tuple[int, ...], first: int, stop: int
) -> tuple[Lanes, Lanes]:
    """The products of two columns with four."""
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = spread(0.0)
    for t in range(first, stop, LANES):
        u, v = load(left, a0 + t), load(left, a1 + t)
        w0, w1 = load(right, b[0] + t), load(right, b[1] + t)
        w2, w3 = load(right, b[2] + t), load(right, b[3] + t)
        s00, s01, s02, s03 = s00 + u * w0, s01 + u * w1, s02 + u * w2, s03 + u * w3
        s10, s11, s12, s13 = s10 + v * w0, s11 + v * w1, s12 + v * w2, s13 + v * w3
    return totals(s00, s01, s02, s03), totals(s10, s11, s12, s13)


@inlined
def _four_starts(starts: Ints, j: int) -> tuple[int, int, int, int]:
    """Past the end, the last is repeated."""
    last = len(starts) - 1
    b, c, d = np.uint64(min(j + 1, last)), np.uint64(min(j + 2, last)), np.uint64(min(j + 3, last))
    return starts[np.uint64(j)], starts[b], starts[c], starts[d]


@inlined
def _first_lanes(count: int) -> Lanes:
    """1 in so many lanes, and 0 in the others."""
    return where(lanes(0.0, 1.0, 2.0, 3.0) < count, 1.0, 0.0)


@as_written
def add_matrix_product(
    out: Floats, sign: float, left: Floats, right: Floats, columns: int, lower: bool
) -> None:
    """Add ``sign * left @ right`` to the first columns of ``out``, and noise up to a whole tile.

    With ``lower``, entries above the diagonal may be skipped.
    """
    last = len(out) - 1
    for i in range(0, last + 1, 4):
        a, b = left[i], left[min(i + 1, last)]
        c, d = left[min(i + 2, last)], left[min(i + 3, last)]
        for j in range(0, min(i + 4, columns) if lower else columns, TILE):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = spread(0.0)
            for k in range(len(right)):
                u, v = load(right, (k, j)), load(right, (k, j + LANES))
                a0, a1, b0, b1 = a0 + a[k] * u, a1 + a[k] * v, b0 + b[k] * u, b1 + b[k] * v
                c0, c1, d0, d1 = c0 + c[k] * u, c1 + c[k] * v, d0 + d[k] * u, d1 + d[k] * v
            _add_tile(out, i, j, sign, a0, a1)
            if i + 1 <= last:
                _add_tile(out, i + 1, j, sign, b0, b1)
            if i + 2 <= last:
                _add_tile(out, i + 2, j, sign, c0, c1)
            if i + 3 <= last:
                _add_tile(out, i + 3, j, sign, d0, d1)


@inlined
def _add_tile(out: Floats, i: int, j: int, sign: float, first: Lanes, second: Lanes) -> None:
    _add_to(out, i, j, sign * first)
    _add_to(out, i, j + LANES, sign * second)


@inlined
def _add_to(out: Floats, i: int, j: int, values: Lanes) -> None:
    store(out, (i, j), load(out, (i, j)) + values)


@as_written
def add_steps(
    out: Floats, sign: float, values: Floats, starts: Ints, steps: Ints, gathered: Gathered
) -> None:
    """Add sign × the columns' products over some steps to the lower triangle; find their sums."""
    room, sums = gathered.by_column, gathered.lane_sums
    for column in range(len(starts)):
        store(sums, LANES * column, spread(0.0))
    for first in range(0, len(steps), GATHERED_STEPS):
        some = steps[first : first + GATHERED_STEPS]
        for k in range(0, len(some), LANES):
            # The last lanes are filled up with zeros, which spares each tile a tail.
            real, (a, b, c, d) = _first_lanes(len(some) - k), _four_starts(some, k)
            for column in range(len(starts)):
                start = starts[column]
                four = real * _pick(values, start + a, start + b, start + c, start + d)
                store(room, _STRIDE * column + k, four)
                store(sums, LANES * column, load(sums, LANES * column) + four)
        for i in range(0, len(starts), 2):
            for j in range(0, i + 2, LANES):
                a, b = _STRIDE * i, _STRIDE * j
                across = (b, b + _STRIDE, b + 2 * _STRIDE, b + 3 * _STRIDE)
                upper, lower = _tile(room, a, a + _STRIDE, room, across, 0, len(some))
                _add_to(out, i, j, sign * upper)
                if i + 1 < len(starts):
                    _add_to(out, i + 1, j, sign * lower)
    for j in range(0, LANES * len(starts), LANES * LANES):
        four = totals(load(sums, j), load(sums, j + 4), load(sums, j + 8), load(sums, j + 12))
        store(gathered.sums, j // LANES, four)


@inlined
def _pick(values: Floats, a: int, b: int, c: int, d: int) -> Lanes:
    i, j, k, m = np.uint64(a), np.uint64(b), np.uint64(c), np.uint64(d)
    return lanes(values[i], values[j], values[k], values[m])


@inlined
def gather_steps(gathered: Gathered, values: Floats, starts: Ints, steps: Ints) -> None:
    """Copy the columns at up to `GATHERED_STEPS` steps, and find their sums."""
    for j in range(0, len(starts), LANES):
        a, b, c, d = _four_starts(starts, j)
        sums = spread(0.0)
        for k in range(len(steps)):
            t = steps[k]
            row = _pick(values, a + t, b + t, c + t, d + t)
            store(gathered.by_step, (k, j), row)
            sums += row
        store(gathered.sums, j, sums)


@inlined
def mask_series(out: Floats, values: Floats, mask: Floats, length: int) -> float:
    """Multiply two series, up to a whole tile, and return the sum."""
    sums = spread(0.0)
    for t in range(0, length, TILE):
        a, b = load(values, t) * load(mask, t), load(values, t + 4) * load(mask, t + 4)
        store(out, t, a)
        store(out, t + 4, b)
        sums += a + b
    return total(sums)


@inlined
def clear_rows(matrix: Floats, columns: int) -> None:
    for i in range(len(matrix)):
        for j in range(0, columns, TILE):
            store(matrix, (i, j), spread(0.0))
            store(matrix, (i, j + LANES), spread(0.0))


@inlined
def copy_rows(out: Floats, matrix: Floats, columns: int) -> None:
    for i in range(len(out)):
        for j in range(0, columns, LANES):
            store(out, (i, j), load(matrix, (i, j)))


@inlined
def copy_into(out: Floats, values: Floats) -> None:
    """Slice assignment, which in numba would need to allocate."""
    for k in range(len(out)):
        out[k] = values[k]

"""Products of columns, where a column is a stretch of one flat buffer, and of small matrices.

A lagged variable is the same stretch begun earlier, so no lagged copy is ever made. Every loop
keeps eight or more sums of lanes in registers, so that arithmetic, not loading, sets the pace.
"""

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Floats, Ints, as_written, inlined
from xcausal.kernels.lanes import (
    LANES,
    WIDE,
    Lanes,
    aligned_zeros,
    first_lanes,
    lanes,
    load,
    load_where,
    load_wide,
    round_up,
    spread_wide,
    store,
    total,
    totals,
    where,
)

Four = tuple[Lanes, Lanes, Lanes, Lanes]

TILE = 16  # columns of a matrix that are worked on together, at most
# Processors with wider lanes also have the registers for more rows of four sums.
TILE_ROWS = 4 if WIDE > LANES else 2
# So many steps of a few columns stay in the fastest cache.
_CACHED_STEPS = 512


def new_matrix(*shape: int) -> Floats:
    """Zeros, with rows padded past whole tiles by one more cache line, which spares cache sets."""
    return aligned_zeros(*shape[:-1], round_up(shape[-1], TILE) + 8)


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
    for first in range(0, length, _CACHED_STEPS):
        stop = min(first + _CACHED_STEPS, length)
        for i in range(0, len(left_starts), TILE_ROWS):
            rows = min(TILE_ROWS, len(left_starts) - i)
            a = four_from(left_starts, i)
            for j in range(0, len(right_starts), LANES):
                b, real = four_from(right_starts, j), _ones(len(right_starts) - j)
                if rows > 2:
                    add_rows(out, i, corner + j, rows, real, _tile(left, a, right, b, first, stop))
                else:
                    products = _tile(left, a, right, b, first, stop)
                    add_rows(out, i, corner + j, min(rows, 2), real, products)


@inlined
def _tile(
    left: Floats, a: tuple[int, ...], right: Floats, b: tuple[int, ...], first: int, stop: int
) -> Four:
    """The products of four columns with four. The compiler drops rows that go unused."""
    zero, whole = spread_wide(0.0), stop & -WIDE
    p = q = r = s = (zero, zero, zero, zero)
    for t in range(first, whole, WIDE):
        u, v = load_four(left, a, t), load_four(right, b, t)
        p, q, r, s = add_outer((p, q, r, s), u, v)
    if whole < stop:
        u, v = _load_last(left, a, whole, stop), _load_last(right, b, whole, stop)
        p, q, r, s = add_outer((p, q, r, s), u, v)
    return totals(*p), totals(*q), totals(*r), totals(*s)


@inlined
def add_multiples(sums: Four, u: Lanes, v: Four) -> Four:
    return sums[0] + u * v[0], sums[1] + u * v[1], sums[2] + u * v[2], sums[3] + u * v[3]


@inlined
def add_outer(sums: tuple[Four, ...], u: Four, v: Four) -> tuple[Four, Four, Four, Four]:
    """Add each of ``u`` times each of ``v`` to four rows of sums."""
    p, q = add_multiples(sums[0], u[0], v), add_multiples(sums[1], u[1], v)
    return p, q, add_multiples(sums[2], u[2], v), add_multiples(sums[3], u[3], v)


@inlined
def load_four(values: NDArray, starts: tuple[int, ...], t: int) -> Four:
    a, b = load_wide(values, starts[0] + t), load_wide(values, starts[1] + t)
    return a, b, load_wide(values, starts[2] + t), load_wide(values, starts[3] + t)


@inlined
def _load_last(values: Floats, starts: tuple[int, ...], t: int, stop: int) -> Four:
    real = first_lanes(stop - t)
    return (
        load_where(values, starts[0] + t, real, 0.0),
        load_where(values, starts[1] + t, real, 0.0),
        load_where(values, starts[2] + t, real, 0.0),
        load_where(values, starts[3] + t, real, 0.0),
    )


@inlined
def four_from(starts: NDArray, j: int) -> tuple[int, int, int, int]:
    """Past the end, the last is repeated."""
    last = len(starts) - 1
    b, c, d = np.uint64(min(j + 1, last)), np.uint64(min(j + 2, last)), np.uint64(min(j + 3, last))
    return starts[np.uint64(j)], starts[b], starts[c], starts[d]


@inlined
def _ones(count: int) -> Lanes:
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
        for j in range(0, min(i + 4, columns) if lower else columns, 2 * WIDE):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = spread_wide(0.0)
            for k in range(len(right)):
                u, v = load_wide(right, (k, j)), load_wide(right, (k, j + WIDE))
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
    store(out, (i, j), load_wide(out, (i, j)) + sign * first)
    store(out, (i, j + WIDE), load_wide(out, (i, j + WIDE)) + sign * second)


@inlined
def add_rows(out: Floats, i: int, j: int, rows: int, factor: Lanes, products: Four) -> None:
    """Of a tile. Callers branch on ``rows`` first, so that unused ones are never summed."""
    _add_to(out, i, j, factor * products[0])
    if rows > 1:
        _add_to(out, i + 1, j, factor * products[1])
    if rows > 2:
        _add_to(out, i + 2, j, factor * products[2])
    if rows > 3:
        _add_to(out, i + 3, j, factor * products[3])


@inlined
def _add_to(out: Floats, i: int, j: int, values: Lanes) -> None:
    store(out, (i, j), load(out, (i, j)) + values)


@inlined
def pick(values: Floats, at: tuple[int, ...], shift: int) -> Lanes:
    i, j = np.uint64(at[0] + shift), np.uint64(at[1] + shift)
    k, m = np.uint64(at[2] + shift), np.uint64(at[3] + shift)
    return lanes(values[i], values[j], values[k], values[m])


@inlined
def mask_series(out: Floats, values: Floats, mask: Floats, length: int) -> float:
    """Multiply two series, up to a whole tile, and return the sum."""
    sums = spread_wide(0.0)
    for t in range(0, length, 2 * WIDE):
        a = load_wide(values, t) * load_wide(mask, t)
        b = load_wide(values, t + WIDE) * load_wide(mask, t + WIDE)
        store(out, t, a)
        store(out, t + WIDE, b)
        sums += a + b
    return total(sums)


@inlined
def clear_rows(matrix: Floats, columns: int) -> None:
    for i in range(len(matrix)):
        for j in range(0, columns, 2 * WIDE):
            store(matrix, (i, j), spread_wide(0.0))
            store(matrix, (i, j + WIDE), spread_wide(0.0))


@inlined
def copy_rows(out: Floats, matrix: Floats, columns: int) -> None:
    for i in range(len(out)):
        for j in range(0, columns, WIDE):
            store(out, (i, j), load_wide(matrix, (i, j)))


@inlined
def copy_into(out: Floats, values: Floats) -> None:
    """Slice assignment, which in numba would need to allocate."""
    for k in range(len(out)):
        out[k] = values[k]

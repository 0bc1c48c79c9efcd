"""Products of columns over scattered steps, which are first copied side by side.

A pick stands for some neighbours in such a copy: where its wide lanes begin, times 256, plus a bit
for each lane that counts. So one copy can serve many subsets of its steps.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, as_written, inlined
from xcausal.kernels.lanes import (
    LANES,
    WIDE,
    Lanes,
    aligned_zeros,
    lanes,
    load,
    mask_of,
    spread,
    spread_wide,
    store,
    totals,
    where,
)
from xcausal.kernels.products import (
    TILE_ROWS,
    Four,
    add_outer,
    add_rows,
    four_from,
    load_four,
    new_matrix,
    pick,
)
from xcausal.kernels.workspaces import workspace

GATHERED_STEPS = 128  # so many steps of a few columns stay in the fastest cache
_PLACE, _ALL_LANES = 8, (1 << WIDE) - 1


@workspace
class Gathered(NamedTuple):
    """Room to copy scattered steps of some columns side by side."""

    by_step: Floats  # [step, column]
    by_column: Floats  # [column, step]
    values: Floats  # the same, flat
    starts: Ints  # [column] in ``values``
    picks: Ints
    sums: Floats  # [column] over the steps last taken


def new_gathered(columns: int) -> Gathered:
    by_column = new_matrix(columns, GATHERED_STEPS)
    return Gathered(
        by_step=new_matrix(GATHERED_STEPS, columns),
        by_column=by_column,
        values=by_column.ravel(),
        starts=np.arange(columns) * by_column.shape[1],
        picks=np.zeros(GATHERED_STEPS // WIDE, np.int64),
        sums=aligned_zeros(columns + LANES),
    )


@inlined
def gather_steps(gathered: Gathered, values: Floats, starts: Ints, steps: Ints) -> None:
    """Fill ``by_step`` with up to `GATHERED_STEPS` steps, and find the columns' sums."""
    for j in range(0, len(starts), LANES):
        four, sums = four_from(starts, j), spread(0.0)
        for k in range(len(steps)):
            row = pick(values, four, steps[k])
            store(gathered.by_step, (k, j), row)
            sums += row
        store(gathered.sums, j, sums)


@as_written
def gather_columns(out: Floats, values: Floats, starts: Ints, steps: Ints) -> None:
    """Fill ``out[column, k]``, up to whole lanes."""
    for k in range(0, len(steps), LANES):
        four = four_from(steps, k)
        for column in range(len(starts)):
            store(out, (column, k), pick(values, four, starts[column]))


@inlined
def add_steps(
    out: Floats, sign: float, values: Floats, starts: Ints, steps: Ints, room: Gathered
) -> None:
    """Add sign × the columns' products over some steps to the lower triangle; find their sums."""
    for j in range(0, len(starts), LANES):
        store(room.sums, j, spread(0.0))
    for first in range(0, len(steps), GATHERED_STEPS):
        some = steps[first : first + GATHERED_STEPS]
        gather_columns(room.by_column, values, starts, some)
        count = (len(some) + WIDE - 1) // WIDE
        for k in range(count):
            room.picks[k] = WIDE * k << _PLACE | (1 << min(len(some) - WIDE * k, WIDE)) - 1
        add_picks(out, room.sums, sign, room.values, room.starts[: len(starts)], room.picks[:count])


@inlined
def list_picks(bits: int, first: int, out: Ints, count: int) -> int:
    """Append those for 64 places from the first, of which the bits tell which count."""
    for place in range(0, 64, WIDE):
        chosen = bits >> place & _ALL_LANES
        out[np.uint64(count)] = first + place << _PLACE | chosen
        count += chosen != 0
    return count


@as_written
def add_picks(
    out: Floats, sums: Floats, sign: float, values: Floats, starts: Ints, picks: Ints
) -> None:
    """Add sign × the columns' products to the lower triangle, and their sums to ``sums``."""
    for i in range(0, len(starts), LANES):
        rows, own = len(starts) - i, four_from(starts, i)
        if rows > 2:
            products, total = _triangle(values, own, picks, True)
        else:
            products, total = _triangle(values, own, picks, False)
        add_rows(out, i, i, rows, sign, products)
        store(sums, i, load(sums, i) + total)
    for i in range(LANES, len(starts), TILE_ROWS):
        rows, own = min(len(starts) - i, TILE_ROWS), four_from(starts, i)
        for j in range(0, i & -LANES, LANES):
            if rows > 2:
                add_rows(out, i, j, rows, sign, _tile(values, own, four_from(starts, j), picks))
            else:
                products = _tile(values, own, four_from(starts, j), picks)
                add_rows(out, i, j, min(rows, 2), sign, products)


@inlined
def _picked(values: Floats, starts: tuple[int, ...], picked: int) -> Four:
    (a, b, c, d), mask = load_four(values, starts, picked >> _PLACE), mask_of(picked)
    return where(mask, a, 0.0), where(mask, b, 0.0), where(mask, c, 0.0), where(mask, d, 0.0)


@inlined
def _tile(values: Floats, a: tuple[int, ...], b: tuple[int, ...], picks: Ints) -> Four:
    zero = spread_wide(0.0)
    p = q = r = s = (zero, zero, zero, zero)
    for picked in picks:
        u, v = _picked(values, a, picked), load_four(values, b, picked >> _PLACE)
        p, q, r, s = add_outer((p, q, r, s), u, v)
    return totals(*p), totals(*q), totals(*r), totals(*s)


@inlined
def _triangle(
    values: Floats, starts: tuple[int, ...], picks: Ints, four: bool
) -> tuple[Four, Lanes]:
    """The products and sums of four columns, or else of two."""
    zero = spread_wide(0.0)
    p = q = r = s = sums = (zero, zero, zero, zero)
    for picked in picks:
        u = _picked(values, starts, picked)
        p, q, r, s = add_outer((p, q, r, s), u, u)
        sums = sums[0] + u[0], sums[1] + u[1], sums[2] + u[2], sums[3] + u[3]
    first, total = totals(p[0], q[0], q[1], zero), totals(sums[0], sums[1], zero, zero)
    second = lanes(first[1], first[2], 0.0, 0.0)
    if four:
        return (first, second, totals(r[0], r[1], r[2], zero), totals(*s)), totals(*sums)
    return (first, second, first, first), total

"""Each test's part of a cell's cross products, over the rows that its own terms leave it."""

import numpy as np

from xcausal.kernels.compiling import Bools, Columns, as_written, inlined
from xcausal.kernels.crossproducts import CrossProducts, has_basis
from xcausal.kernels.deseason import remove_own_basis
from xcausal.kernels.incomplete import pick_dropped, picks_pay, subtract_dropped
from xcausal.kernels.lagged import drop_gaps, has_gaps, list_steps, row_count
from xcausal.kernels.lanes import LANES, lanes, load, spread, store, where
from xcausal.kernels.lockstep import Lockstep, entry
from xcausal.kernels.products import clear_rows
from xcausal.kernels.scattered import add_steps


@inlined
def read_products(
    cross: CrossProducts, four: Lockstep, terms: Columns, size: int, tests: int, deseason: Bools
) -> None:
    """Fill in the products of ``terms[lane, :size]``, each over the rows that they share.

    With gaps, a lane has cycles removed only on request, since that costs several times its test.
    """
    for column in range(size):
        k0, k1, k2, k3 = terms[0, column], terms[1, column], terms[2, column], terms[3, column]
        floor, products = cross.floor, cross.products
        store(four.floor, LANES * column, lanes(floor[k0], floor[k1], floor[k2], floor[k3]))
        a, b, c, d = products[k0], products[k1], products[k2], products[k3]
        for row in range(column, size):
            at = np.uint64(row)
            values = lanes(a[terms[0, at]], b[terms[1, at]], c[terms[2, at]], d[terms[3, at]])
            store(four.products, entry(size, row, column), values)
    store(four.samples, 0, spread(row_count(cross.cell)))
    store(four.spent, 0, spread(cross.spent[0]))
    if has_gaps(cross.cell):
        _allow_for_gaps(cross, four, terms, size, tests, deseason)


@inlined
def removed_mean(cross: CrossProducts, four: Lockstep, lane: int, k: int, column: int) -> float:
    """Of a lane's k-th term, which is this column."""
    return four.means[np.uint64(LANES * k + lane)] if has_gaps(cross.cell) else cross.means[column]


@as_written
def _allow_for_gaps(
    cross: CrossProducts, four: Lockstep, terms: Columns, size: int, tests: int, deseason: Bools
) -> None:
    # With all picks listed first, the processor knows in time where each loop over them ends.
    for lane in range(tests):
        pick_dropped(cross.incomplete, lane, terms[lane, :size])
    for lane in range(tests):
        cycles = deseason[lane] and has_basis(cross)
        _find_changes(cross, four, lane, terms[lane, :size], cycles)
    _apply_changes(cross, four, size)


@inlined
def _find_changes(
    cross: CrossProducts, four: Lockstep, lane: int, terms: Columns, deseason: bool
) -> None:
    """Take out the rows that a test must drop or, if they are the most, sum up the others."""
    cell, size, copy = cross.cell, len(terms), cross.incomplete
    changes, starts, sums = cross.changes[lane, :size], cross.starts[:size], cross.gathered.sums
    dropped = copy.dropped[lane]
    picked = picks_pay(copy, lane, size) and 2 * dropped <= row_count(cell)
    clear_rows(changes, size)
    if picked:
        subtract_dropped(copy, lane, terms, changes, sums)
    sign, shared, spent, centred = -1.0, 1.0, 1, 1.0
    if deseason or not picked:
        dropped = drop_gaps(cell, terms)
        steps, afresh = cell.dropped[:dropped], 2 * dropped > row_count(cell)
        if afresh:
            steps, sign, shared = cross.steps[: list_steps(cell.usable_bits, cross.steps)], 1.0, 0.0
        for k in range(size):
            starts[k] = cell.starts[terms[k]]
        if not picked:
            add_steps(changes, sign, cell.values, starts, steps, cross.gathered)
        if deseason:
            spent = remove_own_basis(cross.deseason, cell, terms, starts, steps, afresh, changes)
            centred = 0.0
    samples = row_count(cell) - dropped
    for k in range(size):
        total = shared * cross.sums[terms[k]] + sign * sums[k]
        cross.own_sums[lane, k] = centred * total
    four.samples[lane], four.spent[lane], cross.shared[lane] = samples, spent, shared


@inlined
def _apply_changes(cross: CrossProducts, four: Lockstep, size: int) -> None:
    changes, sums = cross.changes, cross.own_sums
    shared, samples = load(cross.shared, 0), load(four.samples, 0)
    inverse = where(samples > 0.0, 1.0 / samples, 0.0)
    for row in range(size):
        total = lanes(sums[0, row], sums[1, row], sums[2, row], sums[3, row])
        store(four.means, LANES * row, total * inverse)
        a, b, c, d = changes[0, row], changes[1, row], changes[2, row], changes[3, row]
        for column in range(row + 1):
            at = entry(size, row, column)
            change = lanes(a[column], b[column], c[column], d[column])
            centring = total * load(four.means, LANES * column)
            store(four.products, at, shared * load(four.products, at) + change - centring)

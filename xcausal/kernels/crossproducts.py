"""The cross-product matrix of a cell's lagged variables, from which every linear test is read."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Bools, Columns, Floats, Ints, as_written, inlined
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.deseason import Deseason, new_deseason, remove_basis, remove_own_basis
from xcausal.kernels.incomplete import (
    Incomplete,
    copy_incomplete,
    is_copied,
    new_incomplete,
    pick_dropped,
)
from xcausal.kernels.lagged import (
    Lagged,
    Shape,
    drop_gaps,
    has_gaps,
    list_steps,
    new_lagged,
    new_step_list,
    row_count,
    row_span,
    run_count,
)
from xcausal.kernels.lanes import LANES, WIDE, lanes, load, round_up, spread, store, where
from xcausal.kernels.lockstep import Lockstep, entry
from xcausal.kernels.products import (
    add_matrix_product,
    add_products,
    clear_rows,
    mask_series,
    new_matrix,
)
from xcausal.kernels.scattered import (
    GATHERED_STEPS,
    Gathered,
    add_picks,
    add_steps,
    gather_steps,
    new_gathered,
)
from xcausal.kernels.workspaces import workspace

# Residual sums of squares below this share of the raw ones are rounding noise. It lies above the
# rounding of single-precision data, so that a stored water balance counts as exact.
NOISE_SHARE = 1e-10
_NOISE_PER_ROW = 1e-13


@workspace
class CrossProducts(NamedTuple):
    """Products over all of a cell's rows, and what its gaps change in each of four tests.

    Without gaps all tests share their steps, so means or cycles are removed once for all.
    """

    cell: Lagged
    deseason: Deseason
    incomplete: Incomplete
    products: Floats  # [column, column]
    sums: Floats  # [column]
    means: Floats  # [column] those removed
    floor: Floats  # [column] a residual sum of squares up to this is rounding noise
    spent: Ints  # [1] degrees of freedom, on means or cycles
    changes: Floats  # [lane, term, term]
    own_sums: Floats  # [lane, term] zero where cycles are removed instead of means
    shared: Floats  # [lane] 1, or 0 where the changes stand in place of the cell's products
    masked: Floats  # flat [variable, step]: the series, zero off the rows
    masked_starts: Ints
    starts: Ints
    steps: Ints
    gathered: Gathered


def new_cross_products(shape: Shape, calendar: Calendar) -> CrossProducts:
    columns = shape.columns + 1
    sums, means, floor = new_matrix(3, columns)
    masked = new_matrix(shape.variables, shape.steps)
    return CrossProducts(
        cell=new_lagged(shape),
        deseason=new_deseason(shape, calendar),
        incomplete=new_incomplete(shape),
        products=new_matrix(columns, columns),
        sums=sums,
        means=means,
        floor=floor,
        spent=np.zeros(1, np.int64),
        changes=new_matrix(LANES, columns, columns),
        own_sums=new_matrix(LANES, columns),
        shared=np.zeros(LANES),
        masked=masked.ravel(),
        masked_starts=np.arange(shape.variables) * masked.shape[1],
        starts=np.zeros(columns, np.int64),
        steps=new_step_list(shape),
        gathered=new_gathered(columns),
    )


@as_written
def form_products(cross: CrossProducts) -> None:
    """Fill the matrix for a loaded cell, counting a missing value as zero."""
    cell, products, sums, means = cross.cell, cross.products, cross.sums, cross.means
    columns, count = len(cell.starts) - 1, row_count(cell)
    _sum_over_rows(cross)
    for column in range(columns):
        cross.floor[column] = NOISE_SHARE * products[column, column] + _NOISE_PER_ROW * count
    if has_gaps(cell):
        copy_incomplete(cross.incomplete, cell)
    if has_basis(cross):
        cross.spent[0] = remove_basis(cross.deseason, cell, products)
    elif not has_gaps(cell):
        cross.spent[0] = 1
        for row in range(columns):
            means[row] = sums[row] / max(count, 1)
            for j in range(0, columns, LANES):
                store(products, (row, j), load(products, (row, j)) - means[row] * load(sums, j))


@inlined
def _sum_over_rows(cross: CrossProducts) -> None:
    """Only products with lag 0 take a pass over the record. Shifting both columns by a step
    changes their product just by the steps at which a run of rows begins or ends.
    """
    cell, products, sums = cross.cell, cross.products, cross.sums
    variables, columns = cell.shape.variables, len(cell.starts) - 1
    clear_rows(products, columns + 1)
    for column in range(columns):
        sums[column] = 0.0
    for side in range(2 if columns > variables else 0):
        edges, sign = cell.edges[side, : run_count(cell)], 1.0 - 2.0 * side
        for first in range(0, len(edges), GATHERED_STEPS):
            some = edges[first : first + GATHERED_STEPS]
            gather_steps(cross.gathered, cell.values, cell.starts[:columns], some)
            rows = cross.gathered.by_step[: len(some)]
            add_matrix_product(products[:columns], sign, rows.T, rows, columns, False)
            for j in range(0, columns, LANES):
                store(sums, j, load(sums, j) + sign * load(cross.gathered.sums, j))

    first, stop = row_span(cell)
    first, stop = first & -WIDE, round_up(stop, WIDE)  # whole, aligned lanes; the mask trims them
    starts = cross.starts[:columns]
    for column in range(columns):
        starts[column] = cell.starts[column] + first
    for variable in range(variables):
        masked, values = (
            cross.masked[cross.masked_starts[variable] :],
            cell.values[starts[variable] :],
        )
        sums[variable] = mask_series(masked, values, cell.rows[first:], stop - first)
    clear_rows(products[:variables], columns)
    add_products(products, 0, cross.masked, cross.masked_starts, cell.values, starts, stop - first)

    for row in range(variables, columns):
        sums[row] += sums[row - variables]
        for column in range(variables):
            products[row, column] = products[column, row]
        for j in range(variables, columns, LANES):
            earlier = load(products, (row - variables, j - variables))
            store(products, (row, j), load(products, (row, j)) + earlier)


@inlined
def has_basis(cross: CrossProducts) -> bool:
    return len(cross.deseason.basis.rows) > 0


@inlined
def empty_column(cross: CrossProducts) -> int:
    return len(cross.cell.starts) - 1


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
    for lane in range(tests):
        _find_changes(cross, four, lane, terms[lane, :size], deseason[lane])
    _apply_changes(cross, four, size)


@inlined
def _find_changes(
    cross: CrossProducts, four: Lockstep, lane: int, terms: Columns, deseason: bool
) -> None:
    """Take out the rows that a test must drop or, if they are the most, sum up the others."""
    cell, size, copy = cross.cell, len(terms), cross.incomplete
    changes, starts, sums = cross.changes[lane, :size], cross.starts[:size], cross.gathered.sums
    deseason &= has_basis(cross)
    picks, dropped = pick_dropped(copy, terms)
    picked = is_copied(copy) and 2 * dropped <= row_count(cell)
    clear_rows(changes, size)
    if picked:
        for k in range(size):
            starts[k] = terms[k] * copy.table.shape[1]
        for j in range(0, size, LANES):
            store(sums, j, spread(0.0))
        add_picks(changes, sums, -1.0, copy.values, starts, picks)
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

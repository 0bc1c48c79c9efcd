"""The cross-product matrix of a cell's lagged variables, from which every linear test is read."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, as_written, inlined
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.deseason import Deseason, new_deseason, remove_basis
from xcausal.kernels.incomplete import (
    Incomplete,
    copy_incomplete,
    new_incomplete,
)
from xcausal.kernels.lagged import (
    Lagged,
    Shape,
    has_gaps,
    new_lagged,
    new_step_list,
    row_count,
    row_span,
    run_count,
)
from xcausal.kernels.lanes import LANES, WIDE, load, round_up, store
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
            lagged = rows.T[variables:]
            add_matrix_product(products[variables:columns], sign, lagged, rows, columns, False)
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

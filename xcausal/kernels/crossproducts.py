"""The cross-product matrix of a cell's lagged variables, from which every linear test is read."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.elimination import Elimination, forget_conditions, new_elimination
from xcausal.kernels.lagged import (
    Lagged,
    Shape,
    drop_gaps,
    has_gaps,
    list_usable,
    new_lagged,
    row_count,
    row_span,
)
from xcausal.kernels.products import Gathered, add_products, add_steps, new_gathered

# Residual sums of squares below this share of the raw ones are rounding noise. It lies above the
# rounding of single-precision data, so that a stored water balance counts as exact.
_NOISE_SHARE = 1e-10
_NOISE_PER_ROW = 1e-13


class CrossProducts(NamedTuple):
    """Products over all of a cell's rows, and after them a block for one test's own rows."""

    cell: Lagged
    table: Elimination
    terms: Ints  # a test's columns: the constant, the conditions, then the tested ones
    places: Ints  # where ``table`` holds each term
    starts: Ints
    masked: Floats  # flat [variable, step]: the series, zero off the rows
    masked_starts: Ints
    steps: Ints
    gathered: Gathered


def new_cross_products(shape: Shape) -> CrossProducts:
    columns = shape.columns + 1
    return CrossProducts(
        cell=new_lagged(shape),
        table=new_elimination(2 * columns, columns),
        terms=np.full(columns, shape.columns),
        places=np.zeros(columns, np.int64),
        starts=np.zeros(columns, np.int64),
        masked=np.zeros(shape.variables * shape.steps),
        masked_starts=np.arange(shape.variables) * shape.steps,
        steps=np.zeros(shape.steps + 1, np.int64),
        gathered=new_gathered(columns),
    )


@routine
def form_products(cross: CrossProducts) -> None:
    """Fill the matrix for a loaded cell, counting a missing value as zero.

    Only products with lag 0 take a pass over the record. Shifting both columns by a step changes
    their product just by the steps at which a run of rows begins or ends.
    """
    cell, products = cross.cell, cross.table.products
    variables, constant = cell.shape.variables, len(cell.starts) - 1
    first, stop = row_span(cell)
    rows = cell.rows[first:stop]
    for column in range(constant + 1):
        cross.starts[column] = cell.starts[column] + first
        for other in range(constant + 1):
            products[column, other] = 0.0
    for variable in range(variables):
        values = cell.values[cross.starts[variable] :]
        masked = cross.masked[cross.masked_starts[variable] :]
        for t in range(len(rows)):
            masked[t] = values[t] * rows[t]
    add_products(
        products, 0, 1.0, cross.masked, cross.masked_starts, cell.values, cross.starts, len(rows),
        lower=False,
    )  # fmt: skip

    # The changes go to the lower triangle: columns from lag 1 on, and the constant.
    changes, starts = products[variables:], cell.starts[variables:]
    for sign in (1.0, -1.0):
        steps = cross.steps[: _list_edges(cell, sign, cross.steps)]
        add_steps(changes, variables, sign, cell.values, starts, steps, cross.gathered)

    for row in range(constant + 1):
        for column in range(min(row, variables)):
            products[row, column] = products[column, row]
        # The constant is the same at every lag.
        earlier = products[row if row == constant else max(row - variables, 0)]
        for column in range(variables, min(row + 1, constant)):
            products[row, column] += earlier[column - variables]
            products[column, row] = products[row, column]
    products[constant, constant] = row_count(cell)
    for column in range(constant + 1):
        noise = _NOISE_SHARE * products[column, column] + _NOISE_PER_ROW * row_count(cell)
        cross.table.floor[column] = noise
    forget_conditions(cross.table)


@routine
def _list_edges(cell: Lagged, change: float, out: Ints) -> int:
    """The steps at which runs of rows begin (a change of 1) or have just ended (-1)."""
    first, stop = row_span(cell)
    if first == stop:
        return 0
    out[0] = first if change > 0 else stop
    count = 1
    if row_count(cell) < stop - first:
        rows = cell.rows[first:stop]
        for t in range(len(rows) - 1):
            out[np.uint64(count)] = first + t + 1
            count += rows[t + 1] - rows[t] == change
    return count


@inlined
def set_term(cross: CrossProducts, k: int, column: int) -> None:
    """Name the next test's k-th term; term 0 is always the constant."""
    cross.terms[np.uint64(k)] = cross.places[np.uint64(k)] = column


@inlined
def place_terms(cross: CrossProducts, count: int) -> int:
    """Point ``places`` to the terms' products over the rows they share, and count those rows."""
    cross.places[0] = cross.terms[0]
    dropped = _place_gappy_terms(cross, cross.terms[:count]) if has_gaps(cross.cell) else 0
    return row_count(cross.cell) - dropped


@routine
def _place_gappy_terms(cross: CrossProducts, terms: Ints) -> int:
    """Take out the rows that a test must drop or, if they are the most, sum up the others."""
    cell, table, corner = cross.cell, cross.table, len(cross.terms)
    dropped = drop_gaps(cell, terms)
    if dropped == 0:
        return 0
    afresh = 2 * dropped > row_count(cell)
    block: Floats = table.products[corner:]
    for i in range(len(terms)):
        cross.places[i] = corner + i
        cross.starts[i] = cell.starts[terms[i]]
        table.floor[corner + i] = table.floor[terms[i]]
        source, target = table.products[terms[i]], block[i, corner:]
        for j in range(i + 1):
            target[j] = 0.0 if afresh else source[np.uint64(terms[j])]
    steps = cross.steps[: list_usable(cell, cross.steps)] if afresh else cell.dropped[:dropped]
    sign = 1.0 if afresh else -1.0
    add_steps(block, corner, sign, cell.values, cross.starts[: len(terms)], steps, cross.gathered)
    forget_conditions(table)
    return dropped

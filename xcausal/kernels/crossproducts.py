"""The cross-product matrix of a cell's lagged variables, from which every linear test is read."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.deseason import Deseason, new_deseason, remove_basis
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
    deseason: Deseason
    spent: Ints  # [1] degrees of freedom taken by a basis removed from the whole matrix
    columns: Ints  # 0, 1, 2, ...
    terms: Ints  # a test's columns: the constant, the conditions, then the tested ones
    places: Ints  # where ``table`` holds each term
    starts: Ints
    masked: Floats  # flat [variable, step]: the series, zero off the rows
    masked_starts: Ints
    steps: Ints
    gathered: Gathered


def new_cross_products(shape: Shape, calendar: Calendar) -> CrossProducts:
    columns = shape.columns + 1
    return CrossProducts(
        cell=new_lagged(shape),
        table=new_elimination(2 * columns, columns),
        deseason=new_deseason(shape, calendar),
        spent=np.zeros(1, np.int64),
        columns=np.arange(columns),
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
    products[constant, constant] = row_count(cell)
    for column in range(constant + 1):
        noise = _NOISE_SHARE * products[column, column] + _NOISE_PER_ROW * row_count(cell)
        cross.table.floor[column] = noise
    # Without gaps all tests share their steps, so the basis is removed once for all.
    cross.spent[0] = 0
    if has_basis(cross) and not has_gaps(cell):
        cross.spent[0] = remove_basis(cross.deseason, cell, cross.columns, products, 0)
    for row in range(constant + 1):
        for column in range(row):
            products[column, row] = products[row, column]
    forget_conditions(cross.table)


@inlined
def has_basis(cross: CrossProducts) -> bool:
    return len(cross.deseason.fit.functions) > 0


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
def place_terms(cross: CrossProducts, count: int, deseason: bool) -> tuple[int, int]:
    """Point ``places`` to the terms' products over the rows they share.

    Returns the number of those rows, and the degrees of freedom spent on the basis. A cell with
    gaps has it removed only on request, since that costs several times the test.
    """
    cross.places[0] = cross.terms[0]
    if has_gaps(cross.cell):
        return _place_gappy_terms(cross, cross.terms[:count], deseason and has_basis(cross))
    return row_count(cross.cell), cross.spent[0]


@routine
def _place_gappy_terms(cross: CrossProducts, terms: Ints, deseason: bool) -> tuple[int, int]:
    """Take out the rows that a test must drop or, if they are the most, sum up the others."""
    cell, table, corner = cross.cell, cross.table, len(cross.terms)
    dropped = drop_gaps(cell, terms)
    if dropped == 0 and not deseason:
        return row_count(cell), 0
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
    spent = remove_basis(cross.deseason, cell, terms, block, corner) if deseason else 0
    return row_count(cell) - dropped, spent

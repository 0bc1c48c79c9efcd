"""Cycles and trend as further conditions of a test.

Removing them once is not enough. Each lag of a series sees other steps, so a trace of the fit's
error remains, and in persistent series that trace outweighs the month's news.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats, Ints, as_written, inlined
from xcausal.kernels.cycles import (
    GROUP,
    Basis,
    Calendar,
    CycleFit,
    find_loadings,
    fit_listed,
    fit_steps,
    new_basis,
    new_cycle_fit,
    padded,
    project,
)
from xcausal.kernels.ends import Ends, ends_tell, new_ends, remove_by_ends
from xcausal.kernels.lagged import Lagged, Shape, has_gaps, row_count, row_span, run_count
from xcausal.kernels.lanes import LANES, load, store
from xcausal.kernels.products import (
    TILE,
    add_matrix_product,
    clear_rows,
    copy_rows,
    mask_series,
    new_matrix,
)
from xcausal.kernels.scattered import GATHERED_STEPS, Gathered, gather_steps, new_gathered
from xcausal.kernels.workspaces import workspace

# A test keeps only the functions that are worth a degree of freedom on its steps.
_FLOOR_SHARE = 1e-2


@workspace
class Deseason(NamedTuple):
    """The basis over a cell's rows, and over those of one test. Each record has its own fit."""

    basis: Basis
    shift: Floats
    ends: Ends
    fit: CycleFit
    own_fit: CycleFit
    basis_products: Floats  # [record, function, function] over the rows
    projections: Floats  # [record, column, function] over the rows
    own_projections: Floats  # [term, function]
    masked: Floats  # flat [column of a group, step], zero off the rows
    starts: Ints  # [column of a group]
    gathered: Gathered


def new_deseason(shape: Shape, calendar: Calendar) -> Deseason:
    functions = len(calendar.basis)
    columns = shape.columns + 1 if functions else 0
    return Deseason(
        basis=new_basis(calendar),
        shift=padded(calendar.shift),
        ends=new_ends(shape, calendar, _FLOOR_SHARE),
        fit=new_cycle_fit(calendar, columns, _FLOOR_SHARE),
        own_fit=new_cycle_fit(calendar, columns, _FLOOR_SHARE),
        basis_products=new_matrix(shape.records, functions, functions),
        projections=new_matrix(shape.records, columns, functions),
        own_projections=new_matrix(columns, functions),
        masked=np.zeros(GROUP * (shape.length + TILE)),
        starts=np.zeros(GROUP, np.int64),
        gathered=new_gathered(columns),
    )


@as_written
def remove_basis(work: Deseason, cell: Lagged, products: Floats) -> int:
    """Take what the basis explains out of all columns' products, and return the degrees of
    freedom spent. With gaps, only prepare `remove_own_basis`: each test then has its own steps.
    """
    if ends_tell(work.ends, cell):
        remove_by_ends(work.ends, cell, products)
        return len(work.basis.rows) * cell.shape.records
    length, columns = cell.shape.length, len(cell.starts) - 1
    spent = run = 0
    for record in range(cell.shape.records):
        begin, first_run = record * length, run
        while run < run_count(cell) and cell.edges[1, run] <= begin + length:
            run += 1
        spent += fit_steps(work.fit, work.basis, cell.rows[begin : begin + length])
        projections = work.projections[record, :columns]
        _project_columns(work, cell, begin, projections)
        if len(work.shift) and cell.shape.depth:
            _shift_projections(work, cell, begin, first_run, run, projections)
        if has_gaps(cell):
            copy_rows(work.basis_products[record], work.fit.products, len(work.basis.rows))
        else:
            _subtract_explained(work.fit, projections, products, False)
    return spent


@inlined
def _subtract_explained(fit: CycleFit, projections: Floats, products: Floats, lower: bool) -> None:
    find_loadings(fit, projections)
    loadings, columns = fit.loadings[: fit.rank[0]], len(projections)
    add_matrix_product(products[:columns], -1.0, loadings.T, loadings, columns, lower)


@inlined
def _project_columns(work: Deseason, cell: Lagged, begin: int, out: Floats) -> None:
    """Those at lag 0, or all where the others cannot be had by shifting."""
    first, stop = row_span(cell)
    length, unbroken = cell.shape.length, row_count(cell) == stop - first
    stride = length + TILE
    low = min(max(first, begin), begin + length)
    rows = cell.rows[low : max(min(stop, begin + length), low)]
    count = cell.shape.variables if len(work.shift) else len(out)
    clear_rows(out, len(work.basis.rows))
    for place in range(0, count if len(rows) else 0, GROUP):
        starts = work.starts[: min(GROUP, count - place)]
        for k in range(len(starts)):
            starts[k] = cell.starts[place + k] + low
            if not unbroken:
                values, masked = cell.values[starts[k] :], work.masked[k * stride :]
                mask_series(masked, values, cell.rows[low:], len(rows))
                starts[k] = k * stride
        source = cell.values if unbroken else work.masked
        project(work.basis, out[place:], source, starts, low - begin, len(rows))


@inlined
def _shift_projections(
    work: Deseason, cell: Lagged, begin: int, first_run: int, stop_run: int, out: Floats
) -> None:
    """A step later, the basis is a fixed mix of itself. So one more lag takes no pass over the
    record: just the steps at which runs of rows begin or end, and that mix.
    """
    variables, functions = cell.shape.variables, len(work.shift)
    for side in range(2):
        edges, starts = cell.edges[side, first_run:stop_run], cell.starts[variables : len(out)]
        _add_projections(work, out[variables:], 1.0 - 2.0 * side, cell, starts, edges, begin + 1)
    unshifted = work.own_projections[:variables]
    for first in range(variables, len(out), variables):
        rows = out[first : first + variables]
        for k in range(variables):
            for j in range(0, functions, LANES):
                earlier = load(out, (first + k - variables, j))
                store(unshifted, (k, j), earlier + load(rows, (k, j)))
        clear_rows(rows, functions)
        add_matrix_product(rows, 1.0, unshifted[:, :functions], work.shift, functions, False)


@inlined
def _add_projections(
    work: Deseason, out: Floats, sign: float, cell: Lagged, starts: Ints, steps: Ints, origin: int
) -> None:
    """Add the columns' products with the basis over some steps, its step 0 being at ``origin``."""
    basis = work.basis
    for i in range(len(basis.starts)):
        basis.shifted[i] = basis.starts[i] - origin
    for first in range(0, len(steps), GATHERED_STEPS):
        some = steps[first : first + GATHERED_STEPS]
        gather_steps(work.gathered, cell.values, starts, some)
        gather_steps(basis.gathered, basis.values, basis.shifted, some)
        columns, functions = work.gathered.by_step[: len(some)], basis.gathered.by_step[: len(some)]
        add_matrix_product(out, sign, columns.T, functions, len(basis.starts), False)


@as_written
def remove_own_basis(
    work: Deseason,
    cell: Lagged,
    terms: Columns,
    starts: Ints,
    steps: Ints,
    afresh: bool,
    products: Floats,
) -> int:
    """Take what the basis explains out of a test's lower triangle; return the degrees of freedom.

    The test uses the listed steps if ``afresh``, and otherwise all rows but those.
    """
    functions, projections = len(work.basis.rows), work.own_projections[: len(terms)]
    spent = stop = 0
    for record in range(cell.shape.records):
        begin, first = record * cell.shape.length, stop
        while stop < len(steps) and steps[stop] < begin + cell.shape.length:
            stop += 1
        clear_rows(projections, functions)
        for k in range(0 if afresh else len(terms)):
            copy_rows(projections[k : k + 1], work.projections[record, terms[k] :], functions)
        some, sign = steps[first:stop], 1.0 if afresh else -1.0
        _add_projections(work, projections, sign, cell, starts, some, begin)
        whole = work.basis_products[record]
        spent += fit_listed(work.own_fit, work.basis, whole, work.basis.shifted, some, afresh)
        _subtract_explained(work.own_fit, projections, products, True)
    return spent

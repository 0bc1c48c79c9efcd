"""Cycles and trend as further conditions of a test.

Removing them once is not enough. Each lag of a series sees other steps, so a trace of the fit's
error remains, and in persistent series that trace outweighs the month's news.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, routine
from xcausal.kernels.cycles import Calendar, CycleFit, fit_steps, new_cycle_fit, project
from xcausal.kernels.lagged import Lagged, Shape, row_span, usable_count
from xcausal.kernels.products import add_products

# A test keeps only the functions that are worth a degree of freedom on its steps.
_FLOOR_SHARE = 1e-2
_GROUP = 8  # columns projected together


class Deseason(NamedTuple):
    """Workspace of `remove_basis`."""

    fit: CycleFit
    masked: Floats  # flat [column of a group, step], zero off the usable steps
    starts: Ints  # [column of a group]
    loadings: Floats  # the fit's, flat
    slopes: Floats
    loading_starts: Ints  # [column]


def new_deseason(shape: Shape, calendar: Calendar) -> Deseason:
    functions = len(calendar.basis)
    columns = shape.columns + 1 if functions else 0
    fit = new_cycle_fit(calendar, columns, _FLOOR_SHARE)
    return Deseason(
        fit=fit,
        masked=np.zeros(_GROUP * shape.length),
        starts=np.zeros(_GROUP, np.int64),
        loadings=fit.table.loading.ravel(),
        slopes=fit.table.slope.ravel(),
        loading_starts=(functions + np.arange(columns)) * functions,
    )


@routine
def remove_basis(work: Deseason, cell: Lagged, columns: Ints, products: Floats, corner: int) -> int:
    """Take what the basis explains, record by record, out of some columns' lower triangle.

    Their products must be over the cell's usable steps. Returns the degrees of freedom spent.
    """
    first, stop = row_span(cell)
    length, spent = cell.shape.length, 0
    starts = work.loading_starts[: len(columns)]
    unbroken = usable_count(cell) == stop - first
    for begin in range(first - first % length, stop, length):
        end = begin + length
        rank = fit_steps(work.fit, cell.rows[begin:end], cell.usable[begin:end])
        spent += rank
        low = max(first, begin)
        usable = cell.usable[low : min(stop, end)]
        for place in range(0, len(columns), _GROUP):
            group = columns[place : place + _GROUP]
            for k in range(len(group)):
                work.starts[k] = cell.starts[group[k]] + low
                if not unbroken:
                    values, masked = cell.values[work.starts[k] :], work.masked[k * length :]
                    for t in range(len(usable)):
                        masked[t] = values[t] * usable[t]
                    work.starts[k] = k * length
            source = cell.values if unbroken else work.masked
            project(work.fit, place, source, work.starts[: len(group)], low - begin, len(usable))
        add_products(
            products,
            corner,
            -1.0,
            work.loadings,
            starts,
            work.slopes,
            starts,
            rank,
            lower=True,
        )
    return spent

"""One cell's variables at every lag, and the steps that each test of them can use.

Column ``lag * variables + variable`` is that variable ``lag`` steps before the effect, so adding
``tau * variables`` to a column shifts it by ``tau``. One more column, the last, is constant.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.series import standardise

_FIRST, _STOP, _ROWS, _GAPS, _DROPPED = range(5)


class Shape(NamedTuple):
    """The sizes of one cell's problem."""

    variables: int
    depth: int  # the longest lag of any term; so many steps serve only as the past
    length: int  # of one record
    records: int  # pooled end to end
    late_start: bool  # a record starts at its first value, not at the start of the axis

    @property
    def columns(self) -> int:
        return self.variables * (self.depth + 1)

    @property
    def steps(self) -> int:
        return self.length * self.records


class Lagged(NamedTuple):
    """A cell's standardised series, with zero in their gaps."""

    shape: Shape
    values: Floats  # flat [variable, step], then ones up to a step past the end
    starts: Ints  # [column] where its step 0 would lie in ``values``
    variable: Ints  # [column]
    lag: Ints  # [column]
    gaps: Ints  # [variable, k] its missing steps
    gap_count: Ints  # [variable]
    rows: Floats  # [step] 1 where the step may serve as the effect's, else 0
    usable: Floats  # [step] rows, less those that the last test dropped
    dropped: Ints  # those steps
    counters: Ints  # first row, end of the rows, number of rows, of gaps, of dropped steps


def new_lagged(shape: Shape) -> Lagged:
    lag, variable = np.divmod(np.arange(shape.columns), shape.variables)
    lag, variable = np.append(lag, 0), np.append(variable, shape.variables)
    return Lagged(
        shape=shape,
        values=np.ones((shape.variables + 1) * shape.steps + 1),
        starts=variable * shape.steps - lag,
        variable=variable,
        lag=lag,
        gaps=np.zeros((shape.variables + 1, shape.steps + 1), np.int64),
        gap_count=np.zeros(shape.variables + 1, np.int64),
        rows=np.zeros(shape.steps),
        # A gap near the end has lagged copies beyond it.
        usable=np.zeros(shape.steps + shape.depth),
        dropped=np.zeros(shape.steps + 1, np.int64),
        counters=np.zeros(5, np.int64),
    )


@routine
def load_cell(cell: Lagged, series: Floats, index: int, where: Floats) -> None:
    """Take in ``series[:, index]``, with the effect's steps limited to ``where``."""
    shape, steps = cell.shape, len(where)
    for t in range(steps):
        cell.rows[t] = 1.0 if where[t] > 0 else 0.0
    for begin in range(0, steps, shape.length):
        start, end = begin, begin + shape.length
        while shape.late_start and start < end and _is_empty(series, index, start):
            start += 1
        for t in range(begin, min(start + shape.depth, end)):
            cell.rows[t] = 0.0
    count = 0.0
    for t in range(steps):
        cell.usable[t] = cell.rows[t]
        count += cell.rows[t]
    first, stop = min(shape.depth, steps), steps
    while first < stop and cell.rows[first] == 0:
        first += 1
    while first < stop and cell.rows[stop - 1] == 0:
        stop -= 1

    all_gaps = 0
    for variable in range(shape.variables):
        values, gaps = series[variable, index], cell.gaps[variable]
        valid, _, _ = standardise(values, cell.values[variable * steps :])
        found = 0
        if valid < steps:
            for t in range(max(first - shape.depth, 0), stop):
                gaps[found] = t
                found += np.isnan(values[t])
        cell.gap_count[variable] = found
        all_gaps += found
    cell.counters[_FIRST] = first
    cell.counters[_STOP] = stop
    cell.counters[_ROWS] = int(count)
    cell.counters[_GAPS] = all_gaps
    cell.counters[_DROPPED] = 0


@inlined
def _is_empty(series: Floats, index: int, t: int) -> bool:
    empty = True
    for variable in range(len(series)):
        empty &= np.isnan(series[variable, index, t])
    return empty


@inlined
def row_span(cell: Lagged) -> tuple[int, int]:
    """The first of the cell's rows, and the step after the last."""
    return cell.counters[_FIRST], cell.counters[_STOP]


@inlined
def row_count(cell: Lagged) -> int:
    return cell.counters[_ROWS]


@inlined
def usable_count(cell: Lagged) -> int:
    return cell.counters[_ROWS] - cell.counters[_DROPPED]


@inlined
def has_gaps(cell: Lagged) -> bool:
    return cell.counters[_GAPS] > 0


@inlined
def drop_gaps(cell: Lagged, columns: Ints) -> int:
    """Make ``usable`` the rows at which none of these columns is missing; count the others."""
    for k in range(cell.counters[_DROPPED]):
        cell.usable[np.uint64(cell.dropped[k])] = 1.0
    count = 0
    for column in columns:
        variable, lag = cell.variable[column], cell.lag[column]
        for k in range(cell.gap_count[variable]):
            t = np.uint64(cell.gaps[variable, k] + lag)
            cell.dropped[np.uint64(count)] = t
            count += cell.usable[t] > 0
            cell.usable[t] = 0.0
    cell.counters[_DROPPED] = count
    return count


@inlined
def list_usable(cell: Lagged, out: Ints) -> int:
    """Write the usable steps to ``out``, which needs one spare place, and count them."""
    first, stop = row_span(cell)
    count = 0
    for t in range(first, stop):
        out[count] = t
        count += cell.usable[t] > 0
    return count

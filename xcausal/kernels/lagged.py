"""One cell's variables at every lag, and the steps that each test of them can use.

Column ``lag * variables + variable`` is that variable ``lag`` steps before the effect, so adding
``tau * variables`` to a column shifts it by ``tau``. One more column, the last, is all zero.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Columns, Floats, Ints, as_written, inlined, routine
from xcausal.kernels.lanes import (
    SINGLE_WIDE,
    aligned_zeros,
    bit_count,
    lowest_bit,
    round_up,
    without_lowest_bit,
)
from xcausal.kernels.series import standardise
from xcausal.kernels.workspaces import workspace

Words = NDArray[np.uint64]  # a bit for each step

# Steps that may be read before and after a series, as part of a wider stride.
MARGIN = 4 * SINGLE_WIDE
_FIRST, _STOP, _ROWS, _RUNS, _GAPS = range(5)
_WORD, _LISTED, _ONE = 64, 8, np.uint64(1)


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

    @property
    def stored_values(self) -> int:
        """The variables and the empty column, with their margins."""
        return (self.variables + 1) * round_up(self.steps, MARGIN) + 2 * MARGIN


@workspace
class Lagged(NamedTuple):
    """A cell's standardised series, with zero in their gaps."""

    shape: Shape
    values: Floats  # flat [variable, step], with margins
    starts: Ints  # [column] where its step 0 would lie in ``values``
    rows: Floats  # [step] 1 where the step may serve as the effect's, else 0
    edges: Ints  # [2, run] the steps at which each run of rows begins, and has just ended
    row_bits: Words
    gap_bits: Words  # [column, word]
    usable_bits: Words  # the rows, less those that the last test dropped
    dropped: Ints  # those steps
    counters: Ints


def new_lagged(shape: Shape) -> Lagged:
    lag, variable = np.divmod(np.arange(shape.columns), shape.variables)
    stride, words = round_up(shape.steps, MARGIN), -(-shape.steps // _WORD)
    return Lagged(
        shape=shape,
        values=aligned_zeros(shape.stored_values),
        starts=MARGIN + np.append(variable * stride - lag, shape.variables * stride),
        rows=aligned_zeros(shape.steps + MARGIN),
        edges=np.zeros((2, shape.steps // 2 + 2), np.int64),
        row_bits=np.zeros(words, np.uint64),
        gap_bits=np.zeros((shape.columns + 1, words), np.uint64),
        usable_bits=np.zeros(words, np.uint64),
        dropped=new_step_list(shape),
        counters=np.zeros(5, np.int64),
    )


def new_step_list(shape: Shape) -> Ints:
    return np.zeros(shape.steps + _LISTED, np.int64)


@routine
def load_cell(cell: Lagged, series: Floats, index: int, where: Floats) -> None:
    """Take in ``series[:, index]``, with the effect's steps limited to ``where``."""
    complete = True
    for variable in range(len(series)):
        valid = standardise(series[variable, index], cell.values[cell.starts[variable] :])[0]
        complete &= valid == len(where)
    find_steps(cell, series, index, where, complete)


@inlined
def find_steps(cell: Lagged, series: Floats, index: int, where: Floats, complete: bool) -> None:
    """Note the cell's rows and, unless it is known to be complete, its gaps."""
    _choose_rows(cell, series, index, where)
    first, stop = row_span(cell)
    variables, gaps = cell.shape.variables, False
    for variable in range(0 if complete else variables):
        for value in series[variable, index, max(first - cell.shape.depth, 0) : stop]:
            if np.isnan(value):
                gaps = True
                break
    cell.counters[_GAPS] = gaps
    for column in range(len(cell.gap_bits) - 1 if gaps else 0):
        bits = cell.gap_bits[column]
        if column < variables:
            _pack(bits, series[column, index], np.inf)
            continue
        carry = np.uint64(0)
        for word, earlier in enumerate(cell.gap_bits[column - variables]):
            bits[word], carry = earlier << _ONE | carry, earlier >> np.uint64(_WORD - 1)


@inlined
def _choose_rows(cell: Lagged, series: Floats, index: int, where: Floats) -> None:
    shape, rows = cell.shape, cell.rows[: len(where)]
    for t in range(len(where)):
        rows[t] = 1.0 if where[t] > 0 else 0.0
    for begin in range(0, len(where), shape.length):
        start, end = begin, begin + shape.length
        while shape.late_start and start < end and _is_empty(series, index, start):
            start += 1
        for t in range(begin, min(start + shape.depth, end)):
            rows[t] = 0.0
    _pack(cell.row_bits, rows, 0.0)
    edges, count, carry = 0, 0, np.uint64(0)
    for word, bits in enumerate(cell.row_bits):
        changes, carry = bits ^ (bits << _ONE | carry), bits >> np.uint64(_WORD - 1)
        while changes:
            cell.edges[edges & 1, edges >> 1] = word * _WORD + lowest_bit(changes)
            changes = without_lowest_bit(changes)
            edges += 1
    cell.edges[1, edges >> 1] = len(where)
    runs = (edges + 1) >> 1
    for run in range(runs):
        count += cell.edges[1, run] - cell.edges[0, run]
    cell.counters[_FIRST] = cell.edges[0, 0] if runs else len(where)
    cell.counters[_STOP] = cell.edges[1, max(runs - 1, 0)]
    cell.counters[_ROWS], cell.counters[_RUNS] = count, runs


@routine
def _pack(bits: Words, values: Floats, limit: float) -> None:
    """Set the bits of the values that are above the limit, or NaN."""
    for word in range(len(bits)):
        stretch, packed = values[word * _WORD : (word + 1) * _WORD], np.uint64(0)
        for t in range(len(stretch)):
            packed |= np.uint64(not stretch[t] <= limit) << np.uint64(t)
        bits[word] = packed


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
def run_count(cell: Lagged) -> int:
    return cell.counters[_RUNS]


@inlined
def has_gaps(cell: Lagged) -> bool:
    return cell.counters[_GAPS] > 0


@as_written
def drop_gaps(cell: Lagged, columns: Columns) -> int:
    """List and count the rows at which one of these columns is missing; the others are usable."""
    count, gappy = 0, columns[: len(columns) * has_gaps(cell)]
    for word in range(len(cell.row_bits)):
        missing = np.uint64(0)
        for column in gappy:
            missing |= cell.gap_bits[column, word]
        cell.usable_bits[word] = cell.row_bits[word] & ~missing
        count = _list_bits(cell.row_bits[word] & missing, word, cell.dropped, count)
    return count


@routine
def list_steps(bits: Words, out: Ints) -> int:
    """Write those that are set to a `new_step_list`, and count them."""
    count = 0
    for word in range(len(bits)):
        count = _list_bits(bits[word], word, out, count)
    return count


@inlined
def _list_bits(bits: np.uint64, word: int, out: Ints, count: int) -> int:
    """Several at a time, past the last, since a loop over just those set would be mispredicted."""
    stop = count + bit_count(bits)
    while True:
        bits = _list_four(_list_four(bits, word, out, count), word, out, count + 4)
        count += _LISTED
        if count >= stop:
            return stop


@inlined
def _list_four(bits: np.uint64, word: int, out: Ints, count: int) -> np.uint64:
    for k in range(4):
        out[np.uint64(count + k)] = word * _WORD + lowest_bit(bits)
        bits = without_lowest_bit(bits)
    return bits

"""A cell's rows that lack some column, copied side by side once for all its tests.

They are listed column by column, so that the rows which one test drops lie close together.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats, Ints, as_written, inlined, routine
from xcausal.kernels.lagged import Lagged, Shape, Words, list_steps, new_step_list
from xcausal.kernels.lanes import LANES, WIDE, bit_count, spread, store
from xcausal.kernels.products import new_matrix
from xcausal.kernels.scattered import add_picks, gather_columns, list_picks
from xcausal.kernels.workspaces import workspace

# A larger copy would leave the processor's cache, and be slower to read than the series are.
_MOST_VALUES = 2**17
_GATHER_COST = 6 * WIDE  # of one value, in lanes of products
_TOO_MANY = _UNLISTED = -1


@workspace
class Incomplete(NamedTuple):
    """The copy, and which of its rows each column lacks."""

    table: Floats  # [column, row]
    values: Floats  # the same, flat
    gap_bits: Words  # [word, column]
    row_of: Ints  # [step] past the room if it is no row
    steps: Ints  # [row]
    gaps: Ints  # the steps at which one variable is missing
    picks: Ints  # [lane, k] of the rows that each of four tests drops
    pick_count: Ints  # [lane]
    dropped: Ints  # [lane] how many rows those are
    starts: Ints  # [term]
    room: int  # for so many rows
    words: Ints  # [1] in use


def new_incomplete(shape: Shape) -> Incomplete:
    columns = shape.columns + 1
    room = min(shape.steps, _MOST_VALUES // columns)
    table = new_matrix(columns, room)
    return Incomplete(
        table=table,
        values=table.ravel(),
        gap_bits=np.zeros((room // 64 + 2, columns), np.uint64),
        row_of=np.full(shape.steps + shape.depth, 64 * (room // 64 + 1)),
        steps=new_step_list(shape),
        gaps=new_step_list(shape),
        picks=np.zeros((LANES, (room + 128) // WIDE), np.int64),
        pick_count=np.zeros(LANES, np.int64),
        dropped=np.zeros(LANES, np.int64),
        starts=np.zeros(columns, np.int64),
        room=room,
        words=np.zeros(1, np.int64),
    )


@as_written
def copy_incomplete(work: Incomplete, cell: Lagged) -> None:
    columns, variables, count = len(cell.starts) - 1, cell.shape.variables, 0
    for word, rows in enumerate(cell.row_bits):
        missing = np.uint64(0)
        for column in range(columns):
            missing |= cell.gap_bits[column, word]
        count += bit_count(rows & missing)
    work.words[0] = (count + 63) // 64 if count <= work.room else _TOO_MANY
    if not _is_copied(work):
        return
    for word in range(work.words[0]):
        for column in range(columns):
            work.gap_bits[word, column] = 0
    _unlist(work, cell)
    count = 0
    for variable in range(variables):
        gaps = work.gaps[: list_steps(cell.gap_bits[variable], work.gaps)]
        for lag in range(cell.shape.depth + 1):
            count = _list_rows(work, np.uint64(lag * variables + variable), gaps, lag, count)
    gather_columns(work.table, cell.values, cell.starts[:columns], work.steps[:count])


@routine
def _unlist(work: Incomplete, cell: Lagged) -> None:
    no_row, steps = 64 * (len(work.gap_bits) - 1), cell.shape.length * cell.shape.records
    for t in range(steps):
        work.row_of[t] = _UNLISTED if cell.rows[t] > 0 else no_row


@inlined
def _list_rows(work: Incomplete, column: np.uint64, gaps: Ints, lag: int, count: int) -> int:
    """Mark the rows that lack this column, adding those that are new to the first so many."""
    for gap in gaps:
        step = np.uint64(gap + lag)
        new = work.row_of[step] == _UNLISTED
        row = work.row_of[step] = work.row_of[step] + new * (count - _UNLISTED)
        work.steps[np.uint64(count)] = step
        work.gap_bits[np.uint64(row >> 6), column] |= np.uint64(1) << np.uint64(row & 63)
        count += new
    return count


@inlined
def _is_copied(work: Incomplete) -> bool:
    return work.words[0] != _TOO_MANY


@inlined
def pick_dropped(work: Incomplete, lane: int, terms: Columns) -> None:
    """Note the rows that lack one of these columns."""
    count, rows, picks = 0, 0, work.picks[lane]
    for word in range(work.words[0]):
        missing = np.uint64(0)
        for column in terms:
            missing |= work.gap_bits[word, column]
        rows += bit_count(missing)
        count = list_picks(np.int64(missing).item(), 64 * word, picks, count)
    work.pick_count[lane], work.dropped[lane] = count, rows


@inlined
def picks_pay(work: Incomplete, lane: int, size: int) -> bool:
    """Lanes that do not count cost a large test more than gathering its own rows would."""
    idle = WIDE * work.pick_count[lane] - work.dropped[lane]
    return _is_copied(work) and idle * size <= _GATHER_COST * work.dropped[lane]


@inlined
def subtract_dropped(
    work: Incomplete, lane: int, terms: Columns, out: Floats, sums: Floats
) -> None:
    """Take the products over those rows from the lower triangle, and find the terms' sums."""
    for k, column in enumerate(terms):
        work.starts[np.uint64(k)] = column * work.table.shape[1]
    for j in range(0, len(terms), LANES):
        store(sums, j, spread(0.0))
    picks = work.picks[lane, : work.pick_count[lane]]
    add_picks(out, sums, -1.0, work.values, work.starts[: len(terms)], picks)

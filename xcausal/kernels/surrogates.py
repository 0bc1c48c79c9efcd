"""Surrogates of a cause: its blocks change places, while its cycle, trend and gaps stay put.

They are drawn a round at a time, side by side in lanes, so that loops over them vectorise.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.workspaces import workspace

LANES = 32
# With fewer ways to arrange the blocks, surrogates would often repeat the series itself.
ENOUGH_ARRANGEMENTS = 2000
NO_CUT = -1


@workspace
class Exchanges(NamedTuple):
    """Several cuts of a record into blocks, longest first, and the moves of every surrogate.

    Blocks are numbered through all cuts, group by group, and move within their group. Block 0
    holds the steps that never move. Steps run past the record, to the end of its last block.
    """

    block: NDArray[np.uint32]  # [cut, step]
    first_block: Ints  # [cut], then the number of blocks
    group: Ints  # [block]
    shift: NDArray[np.int32]  # [round, block, lane] how far ahead its replacement lies


@workspace
class Surrogates(NamedTuple):
    """One cause, ready to be rearranged. Pooled records all make the same moves."""

    exchanges: Exchanges
    moving: Floats  # [record, step] NaN in gaps and past the end
    staying: Floats  # [record, step] cycle and trend
    filled: Ints  # [block] its values
    drawn: Floats  # [pooled step, lane]


def new_surrogates(exchanges: Exchanges, length: int, records: int) -> Surrogates:
    return Surrogates(
        exchanges=exchanges,
        moving=np.full((records, max(length, exchanges.block.shape[1])), np.nan),
        staying=np.zeros((records, length)),
        filled=np.zeros(len(exchanges.group), np.int64),
        drawn=np.zeros((records * length, LANES)),
    )


@routine
def load_cause(surrogates: Surrogates, values: Floats, anomalies: Floats, scale: float) -> int:
    """Take in a series, and return the cut to draw from, or `NO_CUT` if it cannot be tested.

    Only ``anomalies * scale`` moves; if there are no anomalies, the whole of the values.
    """
    records, length = surrogates.staying.shape
    varies = False
    for record in range(records):
        for t in range(length):
            step = record * length + t
            moving = anomalies[step] * scale if len(anomalies) else values[step]
            surrogates.moving[record, t] = moving
            surrogates.staying[record, t] = values[step] - moving
            varies |= abs(moving) > 0
    if not varies:
        return NO_CUT
    return choose_cut(surrogates.exchanges, surrogates.moving, surrogates.filled)


@routine
def choose_cut(exchanges: Exchanges, series: Floats, filled: Ints) -> int:
    """The longest blocks of which those with data can be arranged in enough ways."""
    for cut in range(len(exchanges.block)):
        first, stop = exchanges.first_block[cut], exchanges.first_block[cut + 1]
        for block in range(first, stop):
            filled[block] = 0
        for values in series:
            for t in range(len(values)):
                filled[exchanges.block[cut, t]] += not math.isnan(values[t])
        if _arrangements(exchanges.group[first:stop], filled[first:stop]) >= ENOUGH_ARRANGEMENTS:
            return cut
    return NO_CUT


@routine
def _arrangements(group: Ints, filled: Ints) -> float:
    """A block counts if it holds at least half as much as the fullest of its group."""
    ways, first = 1.0, 0
    while first < len(group) and ways < ENOUGH_ARRANGEMENTS:
        stop, fullest, members = first, 1, 0
        while stop < len(group) and group[stop] == group[first]:
            fullest = max(fullest, filled[stop])
            stop += 1
        for block in range(first, stop):
            if 2 * filled[block] >= fullest and ways < ENOUGH_ARRANGEMENTS:
                members += 1
                ways *= members
        first = stop
    return ways


@routine
def draw_round(surrogates: Surrogates, cut: int, number: int) -> None:
    """Fill ``drawn`` with a round of surrogates, which have NaN where the series has."""
    block, shift = surrogates.exchanges.block[cut], surrogates.exchanges.shift[number]
    records, length = surrogates.staying.shape
    for record in range(records):
        moving = surrogates.moving[record]
        for t in range(length):
            out, staying = surrogates.drawn[record * length + t], surrogates.staying[record, t]
            if math.isnan(moving[t]):
                for lane in range(LANES):
                    out[lane] = np.nan
                continue
            moves = shift[block[t]]
            total = 0.0
            for lane in range(LANES):
                value = staying + moving[np.uint64(t + moves[lane])]
                out[lane] = value
                total += value
            if math.isnan(total):
                for lane in range(LANES):
                    out[lane] = staying + _next_value(moving, block, shift, t, lane)


@inlined
def _next_value(moving: Floats, block: NDArray, shift: NDArray, step: int, lane: int) -> float:
    """Follow the moves through gaps. Each value is then used once, in its own season."""
    while True:
        step += int(shift[block[step], lane])
        if not math.isnan(moving[step]):
            return moving[step]

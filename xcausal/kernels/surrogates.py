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
_MOST_PERSISTENT = 0.9999
_MEMORY_LANES = 8  # the arrangements from which a cause's memory is measured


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
    expected: Floats  # like ``moving``: in a gap, what the values around it imply
    unexplained: Floats  # like ``moving``: the share of a standard deviation that they leave open
    filled: Ints  # [block] its values
    drawn: Floats  # [pooled step, lane]
    carried: Floats  # [lane] what is left of the jumps between blocks
    squares: Floats  # [lane] summed over a drawn record's moving part
    gain: Floats  # [lane] what brings that sum back to the cause's


def new_surrogates(exchanges: Exchanges, length: int, records: int) -> Surrogates:
    padded = (records, max(length, exchanges.block.shape[1]))
    return Surrogates(
        exchanges=exchanges,
        moving=np.full(padded, np.nan),
        staying=np.zeros((records, length)),
        expected=np.zeros(padded),
        unexplained=np.ones(padded),
        filled=np.zeros(len(exchanges.group), np.int64),
        drawn=np.zeros((records * length, LANES)),
        carried=np.zeros(LANES),
        squares=np.zeros(LANES),
        gain=np.zeros(LANES),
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
def bridge_gaps(surrogates: Surrogates, memory: float) -> None:
    """Let the loaded cause keep its memory where a surrogate draws on a gap.

    A value from another year fills that place, and alone would break the block's memory. It now
    supplies only what a first-order autoregression leaves open, given both ends of the gap.
    """
    for record in range(len(surrogates.moving)):
        moving, last = surrogates.moving[record], -1
        for stop in range(len(moving) + 1):
            if stop < len(moving) and math.isnan(moving[stop]):
                continue
            for t in range(last + 1, stop):
                # The correlations with the two ends; the record's own ends tell nothing.
                a = memory ** (t - last) if last >= 0 else 0.0
                b = memory ** (stop - t) if stop < len(moving) else 0.0
                before, after = a * moving[last] if a else 0.0, b * moving[stop] if b else 0.0
                open_a, open_b, open_ends = 1.0 - a * a, 1.0 - b * b, 1.0 - a * a * b * b
                surrogates.expected[record, t] = (open_b * before + open_a * after) / open_ends
                surrogates.unexplained[record, t] = math.sqrt(open_a * open_b / open_ends)
            last = stop


@routine
def cause_memory(surrogates: Surrogates, cut: int) -> float:
    """The lag-one correlation of the loaded cause's moving part.

    It is that of the differences between blocks that change places. Those are free of the error in
    the fitted cycle, which gaps make rough.
    """
    block, shift = surrogates.exchanges.block[cut], surrogates.exchanges.shift[0]
    product = square = 0.0
    for values in surrogates.moving:
        for t in range(1, len(block)):
            for lane in range(_MEMORY_LANES):
                other = t + shift[block[t], lane]
                now, before = values[t] - values[other], values[t - 1] - values[max(other - 1, 0)]
                if other > 0 and not math.isnan(now + before):
                    product += now * before
                    square += 0.5 * (now * now + before * before)
    return _MOST_PERSISTENT * product / square if square > 0 else 0.0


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
        expected, unexplained = surrogates.expected[record], surrogates.unexplained[record]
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
                    source = np.uint64(t + moves[lane])
                    if math.isnan(moving[source]):
                        other = _next_value(moving, block, shift, t, lane)
                        out[lane] = staying + expected[source] + unexplained[source] * other


@routine
def mend_joins(surrogates: Surrogates, cut: int, number: int, memory: float) -> None:
    """Let each drawn block go on from the one now before it, as its memory would have it."""
    block, shift = surrogates.exchanges.block[cut], surrogates.exchanges.shift[number]
    records, length = surrogates.staying.shape
    carried = surrogates.carried
    for record in range(records):
        for lane in range(LANES):
            carried[lane] = 0.0
        for t in range(1, length):
            if block[t] != block[t - 1]:
                for lane in range(LANES):
                    now, once = t - 1 + shift[block[t - 1], lane], t - 1 + shift[block[t], lane]
                    carried[lane] += _best_guess(surrogates, record, now, memory)
                    carried[lane] -= _best_guess(surrogates, record, once, memory)
            out = surrogates.drawn[record * length + t]
            for lane in range(LANES):
                # Left to fade, it would reach the slow arithmetic of denormal numbers.
                carried[lane] = memory * carried[lane] if abs(carried[lane]) > 1e-12 else 0.0
                out[lane] += carried[lane]


@routine
def restore_variance(surrogates: Surrogates) -> None:
    """Scale the moving part of each drawn record to the cause's own sum of squares.

    Mending adds to it where memory fades faster than an autoregression's, as after smoothing. The
    cycle would then be a smaller share of a surrogate than of the cause, and give it less skill.
    """
    records, length = surrogates.staying.shape
    squares, gain = surrogates.squares, surrogates.gain
    for record in range(records):
        moving, own = surrogates.moving[record], 0.0
        for lane in range(LANES):
            squares[lane] = 0.0
        for t in range(length):
            if not math.isnan(moving[t]):
                out, staying = surrogates.drawn[record * length + t], surrogates.staying[record, t]
                own += moving[t] * moving[t]
                for lane in range(LANES):
                    squares[lane] += (out[lane] - staying) ** 2
        for lane in range(LANES):
            gain[lane] = math.sqrt(own / squares[lane]) if squares[lane] > 0 else 1.0
        for t in range(length):
            out, staying = surrogates.drawn[record * length + t], surrogates.staying[record, t]
            for lane in range(LANES):
                out[lane] = staying + gain[lane] * (out[lane] - staying)


@inlined
def _best_guess(surrogates: Surrogates, record: int, step: int, memory: float) -> float:
    """The moving part at a step, which may be a gap or the one before the record."""
    at = max(step, 0)
    value = surrogates.moving[record, at]
    value = surrogates.expected[record, at] if math.isnan(value) else value
    return memory * value if step < 0 else value


@inlined
def _next_value(moving: Floats, block: NDArray, shift: NDArray, step: int, lane: int) -> float:
    """Follow the moves through gaps. Each value is then used once, in its own season."""
    while True:
        step += int(shift[block[step], lane])
        if not math.isnan(moving[step]):
            return moving[step]

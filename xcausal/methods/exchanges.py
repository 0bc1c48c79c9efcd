"""Which blocks of a record may change places in a surrogate, and the random moves themselves."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Ints
from xcausal.kernels.surrogates import LANES, Exchanges

# So many blocks can be arranged in enough ways. More would only break more of a series' memory.
_BLOCKS = 8
# The fewest parts of a year that give enough arrangements for 5, 4, 3 and 2 years.
_PARTS_OF_A_YEAR = (2, 3, 5, 12)
_SEASON_DAYS = 45
_BLOCK_DAYS = (15, 9, 5, 3, 1)
# In steps. Shorter blocks would keep little of a series' memory.
_SHORTEST_PART, _SHORTEST_PLAIN, _SHORTEST_IN_SEASON = 2, 3, 9


class Rhythm(NamedTuple):
    """The cycles that the surrogates of a record must keep."""

    length: int
    per_year: float | None  # None where there are no seasons
    day: int  # steps that move together, so that the time of day is kept


class _Group(NamedTuple):
    """Blocks that may change places."""

    starts: Ints
    length: int


@functools.lru_cache(maxsize=2)
def draw_exchanges(rhythm: Rhythm, shuffle: bool, surrogates: int, seed: int) -> Exchanges:
    """The moves that all cells share. With ``shuffle``, every step is a block of one group."""
    cuts = [[_Group(np.arange(rhythm.length), 1)]] if shuffle else list(_cuts(rhythm))
    groups = [group for cut in cuts for group in cut]
    steps = max([rhythm.length, *(group.starts[-1] + group.length for group in groups)])
    sizes = [1, *(len(group.starts) for group in groups)]
    rounds = math.ceil(surrogates / LANES)
    block = np.zeros((len(cuts), steps), np.uint32)
    shift = np.zeros((rounds, sum(sizes), LANES), np.int32)
    rng, first_block, first = np.random.default_rng(seed), [1], 1
    for cut, own in zip(block, cuts, strict=True):
        for starts, length in own:
            numbers = first + np.arange(len(starts))
            cut[starts[:, None] + np.arange(length)] = numbers[:, None]
            for moves in shift:
                places = rng.permuted(np.tile(starts, (LANES, 1)), axis=1)
                moves[numbers] = (places - starts).T
            first += len(starts)
        first_block.append(first)
    return Exchanges(block, np.array(first_block), np.repeat(np.arange(len(sizes)), sizes), shift)


def _cuts(rhythm: Rhythm) -> Iterator[list[_Group]]:
    """From long blocks to short ones, which serve short records and cells with few data."""
    if rhythm.per_year is None:
        length = math.ceil(rhythm.length / _BLOCKS)
        while length > _SHORTEST_PLAIN:
            yield [_Group(np.arange(0, rhythm.length, length), length)]
            length //= 2
        yield [_Group(np.arange(0, rhythm.length, _SHORTEST_PLAIN), _SHORTEST_PLAIN)]
        return
    yield from _across_years(rhythm, rhythm.per_year / rhythm.day)
    yield from _within_seasons(rhythm, rhythm.per_year / 365.25)


def _across_years(rhythm: Rhythm, year: float) -> Iterator[list[_Group]]:
    """Runs of whole years, and then the same part of each year. Lengths here are in ``day``s."""
    day, total = rhythm.day, rhythm.length / rhythm.day

    def starts(every: float, offset: int = 0) -> Ints:
        found = day * (np.rint(np.arange(0, total, every) + 1e-6).astype(np.int64) + offset)
        return found[found < rhythm.length]

    if total < 1.5 * year:
        return
    years = max(int(total / year + 0.02) // _BLOCKS, 1)
    while years:
        yield [_Group(starts(years * year), day * int(years * year))]
        years //= 2
    for parts in _PARTS_OF_A_YEAR:
        edges = np.arange(parts + 1) * int(year) // parts
        if day * np.diff(edges).min() >= _SHORTEST_PART:
            yield [
                _Group(starts(year, offset), day * length)
                for offset, length in zip(edges.tolist(), np.diff(edges).tolist(), strict=False)
            ]


def _within_seasons(rhythm: Rhythm, per_day: float) -> Iterator[list[_Group]]:
    """Neighbouring blocks of whole days, for records without a second year."""
    for days in _BLOCK_DAYS:
        length = rhythm.day * round(days * per_day / rhythm.day)
        if length >= _SHORTEST_IN_SEASON:
            starts, together = np.arange(0, rhythm.length, length), _SEASON_DAYS // days
            yield [
                _Group(starts[k : k + together], length) for k in range(0, len(starts), together)
            ]

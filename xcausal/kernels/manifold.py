"""Nearest neighbours on a series' delay embedding.

Each library point is offered to all queries at once, whose neighbours are kept sorted by minima
and maxima alone, so the search vectorises. For that a neighbour is a single float, its key: the
squared distance, with the last bits replaced by a code for the neighbour's step.

The code scrambles the steps, from another start for each query, and so breaks ties (dry days) as
if by lot. Taking those nearest in time, or at any fixed distance, would leak the cause's memory.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.workspaces import workspace

MAX_STEPS = 2**20
SCRAMBLE = 648_055  # odd, and near MAX_STEPS over the golden ratio
_UNSCRAMBLE = pow(SCRAMBLE, -1, MAX_STEPS)
_CODE = MAX_STEPS - 1
# Added to squared distances. Identical states then share the weight, and leave none to others.
_TINY = 1e-200
_FAR = 1e300
# Queries searched together, whose coordinates and keys stay in the first-level cache.
_TILE = 512
# Until the library has so many points for each neighbour, a new one is near to many queries.
_CROWDED = 8


@workspace
class Search(NamedTuple):
    """A search for the neighbours of some steps, the queries."""

    delay: int
    radius: int  # steps this close in time are not neighbours
    coordinates: Floats  # [dimension, query] with zeros up to a multiple of three dimensions
    codes: Ints  # [query] where its codes start
    keys: Floats  # [rank, query] nearest first
    offered: Floats  # [query] keys of one library point
    closer: NDArray[np.uint8]  # [query] 1 where that point would be a neighbour
    closer_words: Ints  # the same memory, eight queries at a time
    found: Ints  # words that are not zero


@workspace
class Neighbours(NamedTuple):
    """For each of some steps, its neighbours and their weights, which sum to one."""

    steps: Ints  # [point] rising
    nearest: NDArray[np.int32]  # [rank, point]
    weights: Floats  # [rank, point]


def new_search(steps: int, dimensions: int, delay: int, radius: int) -> Search:
    words = np.zeros(_TILE // 8, np.int64)
    return Search(
        delay=delay,
        radius=radius,
        coordinates=np.zeros((dimensions + 2, steps)),
        codes=np.zeros(steps, np.int64),
        keys=np.zeros((dimensions + 1, steps)),
        offered=np.zeros(steps),
        closer=words.view(np.uint8),
        closer_words=words,
        found=np.zeros(len(words) + 1, np.int64),
    )


@routine
def begin_search(search: Search, values: Floats, dimensions: int, queries: Ints) -> None:
    """Start with an empty library."""
    for q in range(len(queries)):
        search.codes[q] = first_code(queries[q])
    for k in range(dimensions + 2):
        for q in range(len(queries)):
            search.coordinates[k, q] = _coordinate(search, values, dimensions, queries[q], k)
    for rank in range(dimensions + 1):
        for q in range(len(queries)):
            search.keys[rank, q] = _FAR


@inlined
def first_code(step: int) -> int:
    """The middle of a square, which bears no linear relation to the step."""
    return (((step * SCRAMBLE) & _CODE) ** 2 >> 10) & _CODE


@inlined
def _coordinate(search: Search, values: Floats, dimensions: int, step: int, k: int) -> float:
    return values[np.uint64(step - k * search.delay)] if k < dimensions else 0.0


@routine
def add_to_library(
    search: Search, values: Floats, dimensions: int, queries: Ints, library: Ints, known: int
) -> None:
    """Offer the library's steps to every query, but for the first so many, which they know."""
    tiles = (len(queries) + _TILE - 1) // _TILE
    for tile in range(tiles):
        first, stop = len(queries) * tile // tiles, len(queries) * (tile + 1) // tiles
        for q in range(_TILE):
            search.closer[q] = 0
        for count in range(known, len(library)):
            step = library[count]
            _measure(search, values, dimensions, step, first, stop)
            if count < _CROWDED * (dimensions + 1):
                _insert_everywhere(search, dimensions, queries[first:stop], step, first)
            else:
                _insert_where_closer(search, dimensions, queries[first:stop], step, first)


@inlined
def _measure(
    search: Search, values: Floats, dimensions: int, step: int, first: int, stop: int
) -> None:
    """Write a point's keys for a tile of queries, three dimensions to a pass."""
    offered, codes, code = search.offered[: stop - first], search.codes[first:stop], step * SCRAMBLE
    for k in range(0, dimensions, 3):
        xs = search.coordinates[k, first:stop]
        ys = search.coordinates[k + 1, first:stop]
        zs = search.coordinates[k + 2, first:stop]
        x = _coordinate(search, values, dimensions, step, k)
        y = _coordinate(search, values, dimensions, step, k + 1)
        z = _coordinate(search, values, dimensions, step, k + 2)
        is_last = k + 3 >= dimensions
        for q in range(len(offered)):
            squared = offered[q] if k else _TINY
            squared += (xs[q] - x) ** 2 + (ys[q] - y) ** 2 + (zs[q] - z) ** 2
            offered[q] = _key(squared, code - codes[q]) if is_last else squared


@inlined
def _key(squared: float, code: int) -> float:
    rounded = (np.float64(squared).view(np.int64) + MAX_STEPS // 2) & ~_CODE
    return np.int64(rounded | (code & _CODE)).view(np.float64)


@inlined
def _insert_everywhere(search: Search, dimensions: int, tile: Ints, step: int, first: int) -> None:
    offered = search.offered[: len(tile)]
    for q in range(len(tile)):
        offered[q] = offered[q] if abs(tile[q] - step) > search.radius else _FAR
    for rank in range(dimensions + 1):
        kept = search.keys[rank, first:]
        for q in range(len(tile)):
            kept[q], offered[q] = _in_order(kept[q], offered[q])


@inlined
def _insert_where_closer(
    search: Search, dimensions: int, tile: Ints, step: int, first: int
) -> None:
    offered, farthest, count = search.offered, search.keys[dimensions, first:], 0
    for q in range(len(tile)):
        search.closer[q] = offered[q] < farthest[q]
    for word in range((len(tile) + 7) // 8):
        search.found[np.uint64(count)] = word
        count += search.closer_words[word] != 0
    for word in search.found[:count]:
        flags = search.closer_words[np.uint64(word)]
        while flags:
            lowest = flags & -flags
            flags -= lowest
            # The product shifts 0, 1, ... 7 by the flag's byte, which leaves its place on top.
            near = np.uint64(8 * word + ((lowest * 0x0001020304050607) >> 56))
            key = offered[near] if abs(tile[near] - step) > search.radius else _FAR
            for rank in range(dimensions + 1):
                kept = search.keys[rank, first:]
                kept[near], key = _in_order(kept[near], key)


@inlined
def _in_order(a: float, b: float) -> tuple[float, float]:
    return a if a < b else b, a if a > b else b


@routine
def read_neighbours(search: Search, dimensions: int, queries: Ints, out: Neighbours) -> None:
    """Write each query's neighbours so far, with weights exp(-distance / nearest distance)."""
    total, closest = search.offered[: len(queries)], search.keys[0]
    for rank in range(dimensions + 1):
        keys, nearest, weights = search.keys[rank], out.nearest[rank], out.weights[rank]
        for q in range(len(total)):
            code = np.float64(keys[q]).view(np.int64) & _CODE
            nearest[q] = ((code + search.codes[q]) * _UNSCRAMBLE) & _CODE
        if rank == 0:
            for q in range(len(total)):
                total[q] = weights[q] = 1.0
        else:
            for q in range(len(total)):
                weights[q] = _decay(math.sqrt(_squared(keys[q]) / _squared(closest[q])) - 1.0)
                total[q] += weights[q]
    for rank in range(dimensions + 1):
        weights = out.weights[rank]
        for q in range(len(total)):
            weights[q] /= total[q]


@inlined
def _squared(key: float) -> float:
    return np.int64(np.float64(key).view(np.int64) & ~_CODE).view(np.float64)


@inlined
def _decay(x: float) -> float:
    """exp(-x) to within 1e-13, as (a series for exp(-x / 64)) ** 64, since that vectorises."""
    y = (x if x < 40.0 else 40.0) * (-1 / 64)
    tail = 1 / 24 + y * (1 / 120 + y * (1 / 720 + y * (1 / 5040 + y * (1 / 40320))))
    value = 1.0 + y * (1.0 + y * (1 / 2 + y * (1 / 6 + y * tail)))
    for _ in range(6):
        value *= value
    return value

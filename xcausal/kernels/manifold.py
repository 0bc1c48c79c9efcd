"""Nearest neighbours on a series' delay embedding, and the estimates that they give.

Each library point is offered to all queries at once, whose neighbours are kept sorted by minima
and maxima alone, so the search vectorises. For that a neighbour is a single float, its key: the
squared distance, with the last bits replaced by a code for the time between the two points.

The code scrambles that time, and so breaks ties (dry days) neither for the steps nearest in time,
which would leak the cause's memory, nor for the same few steps everywhere.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Floats, Ints, inlined, routine

MAX_STEPS = 2**20
SCRAMBLE = 648_055  # odd, and near MAX_STEPS over the golden ratio
_UNSCRAMBLE = pow(SCRAMBLE, -1, MAX_STEPS)
_CODE = MAX_STEPS - 1
# Added to squared distances. Identical states then share the weight, and leave none to others.
_TINY = 1e-200
_FAR = 1e300
# Queries searched together, whose coordinates and keys stay in the first-level cache.
_TILE = 256


class Search(NamedTuple):
    """A search for the neighbours of some steps, the queries."""

    delay: int
    radius: int  # steps this close in time are not neighbours
    coordinates: Floats  # [dimension, query]
    codes: Ints  # [query] its scrambled step
    keys: Floats  # [rank, query] nearest first
    offered: Floats  # [query of a tile]


class Neighbours(NamedTuple):
    """For each of some steps, its neighbours and their weights, which sum to one."""

    steps: Ints  # [point] rising
    nearest: NDArray[np.uint32]  # [point, rank]
    weights: Floats  # [point, rank]


def new_search(steps: int, dimensions: int, delay: int, radius: int) -> Search:
    return Search(
        delay=delay,
        radius=radius,
        coordinates=np.zeros((dimensions, steps)),
        codes=np.zeros(steps, np.int64),
        keys=np.zeros((dimensions + 1, steps)),
        offered=np.zeros(_TILE),
    )


@routine
def begin_search(search: Search, values: Floats, dimensions: int, queries: Ints) -> None:
    """Start with an empty library. The queries are rising steps."""
    for q in range(len(queries)):
        search.codes[q] = queries[q] * SCRAMBLE
    for k in range(dimensions):
        for q in range(len(queries)):
            search.coordinates[k, q] = values[np.uint64(queries[q] - k * search.delay)]
    for rank in range(dimensions + 1):
        for q in range(len(queries)):
            search.keys[rank, q] = _FAR


@routine
def add_to_library(
    search: Search, values: Floats, dimensions: int, queries: Ints, library: Ints
) -> None:
    """Offer these steps as neighbours to every query."""
    tiles = (len(queries) + _TILE - 1) // _TILE
    for tile in range(tiles):
        first, stop = len(queries) * tile // tiles, len(queries) * (tile + 1) // tiles
        offered, steps = search.offered[: stop - first], queries[first:stop]
        codes = search.codes[first:stop]
        for step in library:
            for k in range(dimensions):
                own, theirs = values[step - k * search.delay], search.coordinates[k, first:stop]
                if k == 0:
                    for q in range(len(offered)):
                        offered[q] = _TINY + (theirs[q] - own) ** 2
                else:
                    for q in range(len(offered)):
                        offered[q] += (theirs[q] - own) ** 2
            code, earliest, latest = step * SCRAMBLE, step - search.radius, step + search.radius
            for q in range(len(offered)):
                key = _key(offered[q], code - codes[q])
                offered[q] = _FAR if (steps[q] >= earliest) & (steps[q] <= latest) else key
            for rank in range(dimensions + 1):
                kept = search.keys[rank, first:stop]
                for q in range(len(offered)):
                    old, new = kept[q], offered[q]
                    kept[q] = old if old < new else new
                    offered[q] = old if old > new else new


@inlined
def _key(squared: float, code: int) -> float:
    rounded = (np.float64(squared).view(np.int64) + MAX_STEPS // 2) & ~_CODE
    return np.int64(rounded | (code & _CODE)).view(np.float64)


@routine
def read_neighbours(
    search: Search, dimensions: int, queries: Ints, points: Ints, out: Neighbours
) -> None:
    """Write each query's neighbours so far to its point, with weights exp(-d / nearest d)."""
    for q in range(len(queries)):
        nearest, weights = out.nearest[points[q]], out.weights[points[q]]
        total, unit = 0.0, 0.0
        for rank in range(dimensions + 1):
            bits = np.float64(search.keys[rank, q]).view(np.int64)
            nearest[rank] = (queries[q] + (bits & _CODE) * _UNSCRAMBLE) & _CODE
            squared = np.int64(bits & ~_CODE).view(np.float64)
            unit = unit if rank else 1.0 / squared
            weights[rank] = math.exp(1.0 - math.sqrt(squared * unit)) if rank else 1.0
            total += weights[rank]
        for rank in range(dimensions + 1):
            weights[rank] /= total


@routine
def skill(table: Neighbours, points: int, dimensions: int, cause: Floats, lag: int) -> float:
    """The correlation of the cause, ``lag`` steps before each point, with its estimate."""
    x = e = xx = ee = xe = 0.0
    origin = cause[table.steps[0] - lag]
    for point in range(points):
        estimate = -origin
        for rank in range(dimensions + 1):
            estimate += (
                table.weights[point, rank] * cause[np.uint64(table.nearest[point, rank] - lag)]
            )
        actual = cause[np.uint64(table.steps[point] - lag)] - origin
        x, e = x + actual, e + estimate
        xx, ee, xe = xx + actual * actual, ee + estimate * estimate, xe + actual * estimate
    return _correlation(points, x, e, xx, ee, xe)


@routine
def skills(
    table: Neighbours,
    points: int,
    dimensions: int,
    causes: Floats,
    lag: int,
    sums: Floats,
    out: Floats,
) -> None:
    """`skill` for every lane of ``causes``. ``sums`` is a workspace on [6, lane]."""
    lanes = len(out)
    estimate, x, e, xx, ee, xe = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for lane in range(lanes):
        estimate[lane] = x[lane] = e[lane] = xx[lane] = ee[lane] = xe[lane] = 0.0
    for point in range(points):
        for rank in range(dimensions + 1):
            weight = table.weights[point, rank]
            known = causes[np.uint64(table.nearest[point, rank] - lag)]
            for lane in range(lanes):
                estimate[lane] += weight * known[lane]
        actual = causes[np.uint64(table.steps[point] - lag)]
        for lane in range(lanes):
            x[lane] += actual[lane]
            xx[lane] += actual[lane] * actual[lane]
        for lane in range(lanes):
            guess, product = estimate[lane], estimate[lane] * actual[lane]
            e[lane] += guess
            ee[lane] += guess * guess
            xe[lane] += product
            estimate[lane] = 0.0
    for lane in range(lanes):
        out[lane] = _correlation(points, x[lane], e[lane], xx[lane], ee[lane], xe[lane])


@inlined
def _correlation(count: int, x: float, e: float, xx: float, ee: float, xe: float) -> float:
    """From sums of the values x and estimates e. Where either is constant there is no skill."""
    spread_x, spread_e = xx - x * x / count, ee - e * e / count
    if not (spread_x > 1e-12 * xx and spread_e > 1e-12 * max(ee, spread_x)):
        return 0.0
    return min(max((xe - x * e / count) / math.sqrt(spread_x * spread_e), -1.0), 1.0)

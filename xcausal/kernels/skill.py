"""How well a manifold's neighbours estimate a cause."""

import math

import numpy as np

from xcausal.kernels.compiling import Floats, inlined, routine
from xcausal.kernels.manifold import Neighbours
from xcausal.kernels.surrogates import LANES

# After a partial estimate for each lane come the sums of values x, estimates e and their products.
_X, _E, _XX, _EE, _XE, SUMS = range(LANES, 7 * LANES, LANES)


@routine
def skill(table: Neighbours, points: int, dimensions: int, cause: Floats, lag: int) -> float:
    """The correlation of the cause, ``lag`` steps before each point, with its estimate."""
    x = e = xx = ee = xe = 0.0
    origin = cause[table.steps[0] - lag]
    for point in range(points):
        estimate = -origin
        for rank in range(dimensions + 1):
            estimate += (
                table.weights[rank, point] * cause[np.uint64(table.nearest[rank, point] - lag)]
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
    """`skill` for every lane of ``causes``. ``sums`` is a workspace of `SUMS` numbers."""
    for k in range(SUMS):
        sums[k] = 0.0
    for point in range(points):
        actual = causes[np.uint64(table.steps[point] - lag)]
        for rank in range(0, dimensions + 1, 4):  # four neighbours to a pass over the lanes
            wa, a = _neighbour(table, point, rank, dimensions, causes, lag)
            wb, b = _neighbour(table, point, rank + 1, dimensions, causes, lag)
            wc, c = _neighbour(table, point, rank + 2, dimensions, causes, lag)
            wd, d = _neighbour(table, point, rank + 3, dimensions, causes, lag)
            if rank + 3 < dimensions:
                for lane in range(len(out)):
                    sums[lane] += wa * a[lane] + wb * b[lane] + wc * c[lane] + wd * d[lane]
                continue
            for lane in range(len(out)):
                x = actual[lane]
                e = sums[lane] + wa * a[lane] + wb * b[lane] + wc * c[lane] + wd * d[lane]
                sums[lane] = 0.0
                sums[_X + lane] += x
                sums[_E + lane] += e
                sums[_XX + lane] += x * x
                sums[_EE + lane] += e * e
                sums[_XE + lane] += x * e
    for lane in range(len(out)):
        own = sums[lane:]
        out[lane] = _correlation(points, own[_X], own[_E], own[_XX], own[_EE], own[_XE])


@inlined
def _neighbour(
    table: Neighbours, point: int, rank: int, dimensions: int, causes: Floats, lag: int
) -> tuple[float, Floats]:
    """Its weight and its lanes. Ranks past the last have no weight."""
    index = np.uint64(min(rank, dimensions)), np.uint64(point)
    weight = table.weights[index] if rank <= dimensions else 0.0
    return weight, causes[np.uint64(table.nearest[index] - lag)]


@inlined
def _correlation(count: int, x: float, e: float, xx: float, ee: float, xe: float) -> float:
    """From sums of the values x and estimates e. Where either is constant there is no skill."""
    spread_x, spread_e = xx - x * x / count, ee - e * e / count
    if not (spread_x > 1e-12 * xx and spread_e > 1e-12 * max(ee, spread_x)):
        return 0.0
    return min(max((xe - x * e / count) / math.sqrt(spread_x * spread_e), -1.0), 1.0)

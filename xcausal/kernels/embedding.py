"""One effect's manifold in one cell: its points, its dimension, and the library of each link."""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, routine
from xcausal.kernels.lagged import Shape
from xcausal.kernels.manifold import (
    Neighbours,
    Search,
    add_to_library,
    begin_search,
    new_search,
    read_neighbours,
)
from xcausal.kernels.series import standardise
from xcausal.kernels.skill import skill
from xcausal.kernels.student import MIN_DOF
from xcausal.kernels.workspaces import workspace


@workspace
class Embedding(NamedTuple):
    """A cell's series, and tables of neighbours: the manifold's, one for each lag, and a spare."""

    shape: Shape
    candidates: Ints  # dimensions to choose from, rising
    search: Search
    values: Floats  # [variable, step] standardised; NaN where missing, and throughout if constant
    scale: Floats  # [variable] of the standardising
    tables: Neighbours  # each array with a leading [table]
    bereft: Ints  # points that lost a neighbour to the cause's gaps


def new_embedding(shape: Shape, candidates: Ints, delay: int, radius: int, lags: int) -> Embedding:
    most, steps = int(candidates[-1]), shape.steps
    by_rank = (2 + lags, most + 1, steps)
    return Embedding(
        shape=shape,
        candidates=candidates,
        search=new_search(steps, most, delay, radius),
        values=np.zeros((shape.variables, steps)),
        scale=np.zeros(shape.variables),
        tables=Neighbours(
            np.zeros((2 + lags, steps), np.int64), np.zeros(by_rank, np.int32), np.zeros(by_rank)
        ),
        bereft=np.zeros(steps, np.int64),
    )


@inlined
def smallest_library(dimensions: int, radius: int) -> int:
    """One that leaves every point its neighbours, besides itself and those too close in time."""
    return dimensions + 2 + 2 * radius


@inlined
def fewest_points(dimensions: int, radius: int) -> int:
    return smallest_library(dimensions, radius) + MIN_DOF


@inlined
def table_of(work: Embedding, number: int) -> Neighbours:
    tables = work.tables
    return Neighbours(tables.steps[number], tables.nearest[number], tables.weights[number])


@routine
def load_cell(work: Embedding, series: Floats, cell: int) -> None:
    for variable in range(len(series)):
        stored, values = series[variable, cell], work.values[variable]
        spread = standardise(stored, values)[2]
        work.scale[variable] = 1.0 / spread if spread > 0 else np.nan
        for t in range(len(values)):
            values[t] = values[t] if spread > 0 and not math.isnan(stored[t]) else np.nan


@routine
def embed(work: Embedding, effect: int, where: Floats) -> tuple[int, int]:
    """Fill table 0 with the effect's manifold. Returns its dimension and points; 0 for none."""
    values, dimensions = work.values[effect], work.candidates[0]
    if len(work.candidates) > 1:
        dimensions = _best_dimension(work, values, where)
    points = list_points(work, values, where, dimensions, 0)
    if not is_testable(work, dimensions, table_of(work, 0).steps[:points], values, 0):
        return 0, 0
    _search_all(work, values, dimensions, points)
    return dimensions, points


@routine
def is_testable(work: Embedding, dimensions: int, steps: Ints, values: Floats, lag: int) -> bool:
    """Whether these steps are enough, and the values that lie ``lag`` before them vary."""
    if len(steps) >= fewest_points(dimensions, work.search.radius):
        for step in steps:
            if values[step - lag] != values[steps[0] - lag]:
                return True
    return False


@routine
def _best_dimension(work: Embedding, values: Floats, where: Floats) -> int:
    """The candidate that best forecasts the next step (simplex projection); the lowest of equals.

    One that loses over half of the first one's points to gaps is not considered.
    """
    best, best_skill, needed = work.candidates[0], -np.inf, 0
    for dimensions in work.candidates:
        points = list_points(work, values, where, dimensions, 1)
        if points < max(needed, fewest_points(dimensions, work.search.radius)):
            break
        needed = needed or (points + 1) // 2
        _search_all(work, values, dimensions, points)
        forecast = skill(table_of(work, 0), points, dimensions, values, -1)
        if forecast > best_skill + 1e-9:
            best, best_skill = dimensions, forecast
    return best


@routine
def list_points(work: Embedding, values: Floats, where: Floats, dimensions: int, ahead: int) -> int:
    """List in table 0 the chosen steps with a whole state, and a value so many steps ahead."""
    shape, delay, points = work.shape, work.search.delay, 0
    past = max(shape.depth, (dimensions - 1) * delay)
    for record in range(shape.records):
        for t in range(record * shape.length + past, (record + 1) * shape.length - ahead):
            total = values[t + ahead]
            for k in range(dimensions):
                total += values[t - k * delay]
            if where[t] > 0 and not math.isnan(total):
                work.tables.steps[0, points] = t
                points += 1
    return points


@routine
def _search_all(work: Embedding, values: Floats, dimensions: int, points: int) -> None:
    table = table_of(work, 0)
    steps = table.steps[:points]
    _find(work.search, values, dimensions, steps, steps, table)


@routine
def _find(
    search: Search,
    values: Floats,
    dimensions: int,
    queries: Ints,
    library: Ints,
    out: Neighbours,
) -> None:
    begin_search(search, values, dimensions, queries)
    add_to_library(search, values, dimensions, queries, library, 0)
    read_neighbours(search, dimensions, queries, out)


@routine
def known_steps(steps: Ints, cause: Floats, lag: int, out: Ints) -> int:
    """List the steps at which the cause is known ``lag`` before, and count them."""
    count = 0
    for step in steps:
        out[count] = step
        count += not math.isnan(cause[np.uint64(step - lag)])
    return count


@routine
def narrow(
    work: Embedding, effect: int, dimensions: int, library: Ints, cause: Floats, lag: int, to: int
) -> None:
    """Fill a table for part of the manifold's steps, searching again only where that matters."""
    whole, part, source, lost = table_of(work, 0), table_of(work, to), 0, 0
    spare = table_of(work, len(work.tables.steps) - 1)
    for point in range(len(library)):
        while whole.steps[source] != library[point]:
            source += 1
        total = 0.0
        for rank in range(dimensions + 1):
            part.nearest[rank, point] = whole.nearest[rank, source]
            part.weights[rank, point] = whole.weights[rank, source]
            total += cause[np.uint64(whole.nearest[rank, source] - lag)]
        work.bereft[lost], spare.steps[lost] = point, library[point]
        lost += math.isnan(total)
    _find(work.search, work.values[effect], dimensions, spare.steps[:lost], library, spare)
    for rank in range(dimensions + 1):
        for k in range(lost):
            part.nearest[rank, work.bereft[k]] = spare.nearest[rank, k]
            part.weights[rank, work.bereft[k]] = spare.weights[rank, k]

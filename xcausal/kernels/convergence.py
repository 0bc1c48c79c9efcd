"""Cross-map skill as the library grows.

Each sample is one random order of the points, and a library is its first so many, so a single
search passes through every size.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Bools, Floats, Ints, Singles, kernel, routine
from xcausal.kernels.embedding import (
    Embedding,
    known_steps,
    list_points,
    load_cell,
    smallest_library,
    table_of,
)
from xcausal.kernels.links import Links
from xcausal.kernels.manifold import add_to_library, begin_search, read_neighbours
from xcausal.kernels.random import new_stream, restart, shuffle
from xcausal.kernels.skill import skill
from xcausal.kernels.workspaces import workspace


@workspace
class Curves(NamedTuple):
    """How to draw libraries, with a workspace."""

    asked: Ints  # [size] rising; zeros to spread them over each link's points
    samples: int
    seed: int
    stream: Ints
    order: Ints  # [point]
    sizes: Ints  # [size]
    sharing: Bools  # [cause, lag] the links that have the points at hand
    sums: Floats  # [cause, lag, size, 2] of skills and of their squares


@workspace
class CurveOutputs(NamedTuple):
    """Each on [cell, cause, effect, lag, size]."""

    mean: Singles
    spread: Singles
    size: NDArray[np.int32]


def new_curves(embedding: Embedding, lags: int, asked: Ints, samples: int, seed: int) -> Curves:
    links = (embedding.shape.variables, lags)
    return Curves(
        asked=asked,
        samples=samples,
        seed=seed,
        stream=new_stream(),
        order=np.zeros(embedding.shape.steps, np.int64),
        sizes=np.zeros(len(asked), np.int64),
        sharing=np.zeros(links, np.bool_),
        sums=np.zeros((*links, len(asked), 2)),
    )


@kernel
def convergence_cells(
    work: Embedding,
    curves: Curves,
    series: Floats,
    where: Floats,
    cells: Ints,
    links: Links,
    embedding_dim: Ints,
    out: CurveOutputs,
) -> None:
    """The curve of every tested link. Those whose cause has no gaps share their searches."""
    for cell in cells:
        load_cell(work, series, cell)
        for place in range(len(links.effects)):
            effect, dimensions = work.values[links.effects[place]], embedding_dim[cell, place]
            kept = where[cell % len(where)]
            points = list_points(work, effect, kept, dimensions, 0) if dimensions else 0
            for cause in range(len(series)):
                for k in range(curves.sharing.shape[1]):
                    done = out.size[cell, cause, place, k, 0] > 0
                    if done or math.isnan(links.strength[cell, cause, place, k]):
                        continue
                    known = _gather_links(work, curves, links, cell, cause, place, k, points)
                    _sample(work, curves, effect, dimensions, known, links.tau_min)
                    _store(curves, out, cell, place)


@routine
def _gather_links(
    work: Embedding,
    curves: Curves,
    links: Links,
    cell: int,
    cause: int,
    place: int,
    k: int,
    points: int,
) -> int:
    """List a link's points in table 1 and count them; mark the links that can share them."""
    manifold, own = work.tables.steps[0, :points], work.tables.steps[1]
    known = known_steps(manifold, work.values[cause], links.tau_min + k, own)
    for other in range(len(curves.sharing)):
        for j in range(curves.sharing.shape[1]):
            curves.sharing[other, j] = (
                known == points
                and not math.isnan(links.strength[cell, other, place, j])
                and known_steps(manifold, work.values[other], links.tau_min + j, curves.order)
                == points
            )
    curves.sharing[cause, k] = True
    return known


@routine
def _choose_sizes(curves: Curves, smallest: int, points: int) -> None:
    count = len(curves.sizes)
    for k in range(count):
        spread = round(smallest * (points / smallest) ** (k / max(count - 1, 1)))
        curves.sizes[k] = min(curves.asked[k] or spread, points)


@routine
def _sample(
    work: Embedding, curves: Curves, effect: Floats, dimensions: int, points: int, tau_min: int
) -> None:
    """Sum the skills of the sharing links over all samples."""
    search, table, order = work.search, table_of(work, 1), curves.order[:points]
    steps, (causes, lags) = table.steps[:points], curves.sharing.shape
    _choose_sizes(curves, smallest_library(dimensions, search.radius), points)
    restart(curves.stream, curves.seed)
    for point in range(points):
        order[point] = steps[point]
    for sample in range(curves.samples):
        shuffle(curves.stream, order)
        begin_search(search, effect, dimensions, steps)
        used = 0
        for k in range(len(curves.sizes)):
            size = curves.sizes[k]
            if sample and size == points:
                break  # every sample of all points is the same
            add_to_library(search, effect, dimensions, steps, order[:size], used)
            read_neighbours(search, dimensions, steps, table)
            used, repeats = size, curves.samples if size == points else 1
            for cause in range(causes):
                for j in range(lags):
                    if curves.sharing[cause, j]:
                        found = skill(table, points, dimensions, work.values[cause], tau_min + j)
                        sums = curves.sums[cause, j, k]
                        sums[0] += repeats * found
                        sums[1] += repeats * found * found


@routine
def _store(curves: Curves, out: CurveOutputs, cell: int, place: int) -> None:
    """Write the curves of the sharing links, and clear their sums."""
    causes, lags = curves.sharing.shape
    for cause in range(causes):
        for j in range(lags):
            for k in range(len(curves.sizes) if curves.sharing[cause, j] else 0):
                sums, index = curves.sums[cause, j, k], (cell, cause, place, j, k)
                mean = sums[0] / curves.samples
                out.mean[index], out.size[index] = mean, curves.sizes[k]
                out.spread[index] = math.sqrt(max(sums[1] / curves.samples - mean * mean, 0.0))
                sums[0] = sums[1] = 0.0

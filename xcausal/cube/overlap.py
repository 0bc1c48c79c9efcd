"""True areas shared by grid cells and other cells or polygons, in the units of ``Grid.areas``."""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csr_array

from xcausal.cube.grids import ROUNDING, Grid, sides

Shapes = NDArray[np.object_]
_TURNS = (-720.0, -360.0, 0.0, 360.0, 720.0)


def grid_overlap(target: Grid, source: Grid) -> csr_array:
    """The area that each target cell shares with each source cell."""
    if not (target.rectilinear and source.rectilinear):
        return _shared_areas(_cells(target), _cells(source))
    # Between rectilinear grids, the overlap is that of the bands times that of the strips.
    bands = [np.sin(np.radians(sides(grid.rows))) for grid in (target, source)]
    strips = [sides(grid.columns) for grid in (target, source)]
    across = _shared_areas(*(shapely.box(0, south, 1, north) for south, north in bands))
    along = _shared_areas(*(shapely.box(west, 0, east, 1) for west, east in strips))
    # Slivers left by rounded coordinates must not carry values into an empty neighbour.
    along.data[along.data < ROUNDING] = 0
    middle = np.cos(np.radians(sides(target.rows).mean(axis=0)))
    across.data[across.data < np.radians(ROUNDING) * middle.repeat(np.diff(across.indptr))] = 0
    along.eliminate_zeros()
    across.eliminate_zeros()
    return sparse.kron(across, along, format="csr")


def polygon_overlap(polygons: Shapes, grid: Grid) -> csr_array:
    """The area that each polygon, in longitude and latitude, shares with each cell."""
    if not grid.rectilinear:
        return _shared_areas(equal_area(polygons), _cells(grid))
    x_edges, y_edges = grid.columns.edges, grid.rows.edges
    owners, cells, areas = [np.empty(0, int)], [np.empty(0, int)], [np.empty(0)]
    parts, part_owners = shapely.get_parts(shapely.orient_polygons(polygons), return_index=True)
    for part, owner, (west, south, east, north) in zip(
        parts, part_owners, shapely.bounds(parts), strict=True
    ):
        points, ring = shapely.get_coordinates(shapely.get_rings(part), return_index=True)
        joined = np.flatnonzero(ring[:-1] == ring[1:])
        start, end = points.take(joined, axis=0), points.take(joined + 1, axis=0)
        rows = _spanned(y_edges, south, north)
        for turn in _TURNS:
            if west + turn >= x_edges[-1] or east + turn <= x_edges[0] or rows.size < 2:
                continue
            columns = _spanned(x_edges, west + turn, east + turn)
            inside = _enclosed_areas(start, end, x_edges[columns] - turn, y_edges[rows])
            # What is left where the outline's sums cancel is rounding.
            row, column = np.nonzero(inside > 1e-11 * min(east - west, 1))
            cells.append(
                grid.rows.order[rows[row]] * grid.shape[1] + grid.columns.order[columns[column]]
            )
            areas.append(inside[row, column])
            owners.append(np.full(row.size, owner))
    places = np.concatenate(owners), np.concatenate(cells)
    return csr_array((np.concatenate(areas), places), (polygons.size, np.prod(grid.shape)))


def equal_area(polygons: Shapes) -> Shapes:
    """Polygons in longitude and sine of latitude, where plane areas are true areas."""
    return shapely.transform(
        shapely.segmentize(polygons, 0.25),
        lambda points: np.column_stack([points[:, 0], np.sin(np.radians(points[:, 1]))]),
    )


def _cells(grid: Grid) -> Shapes:
    # The hull is the cell itself, but stays a valid shape next to a pole.
    return shapely.convex_hull(shapely.linestrings(grid.corners))


def _shared_areas(targets: Shapes, sources: Shapes) -> csr_array:
    tree = shapely.STRtree(sources)
    targets = shapely.make_valid(targets)
    found = []
    for turn in _TURNS:
        turned = shapely.transform(targets, lambda points, turn=turn: points + np.array([turn, 0]))
        shapely.prepare(turned)
        row, column = tree.query(turned, predicate="intersects")
        pieces = sources[column]
        cut = ~shapely.contains_properly(turned[row], pieces)
        pieces[cut] = shapely.intersection(turned[row[cut]], pieces[cut])
        found.append((shapely.area(pieces), row, column))
    area, row, column = map(np.concatenate, zip(*found, strict=True))
    real = area > 1e-9 * np.minimum(shapely.area(targets)[row], shapely.area(sources)[column])
    return csr_array((area[real], (row[real], column[real])), (targets.size, sources.size))


def _spanned(edges: NDArray[np.float64], low: float, high: float) -> NDArray[np.intp]:
    """The edges of the cells that a range touches."""
    first = max(int(np.searchsorted(edges, low, side="right")) - 1, 0)
    return np.arange(first, min(int(np.searchsorted(edges, high)) + 1, edges.size))


def _enclosed_areas(
    start: NDArray[np.float64],
    end: NDArray[np.float64],
    x_edges: NDArray[np.float64],
    y_edges: NDArray[np.float64],
) -> NDArray[np.float64]:
    """The area of each cell inside an anticlockwise outline, given as segments.

    By Green's theorem, each piece of the outline adds the area south of it when it runs west, and
    takes it away when it runs east. This is exact, and far quicker than clipping cell by cell.
    """
    for axis, edges in enumerate((x_edges, y_edges)):
        start, end = _cut(start, end, axis, edges)
    x, y = ((start + end) / 2).T
    column, row = np.searchsorted(x_edges, x) - 1, np.searchsorted(y_edges, y) - 1
    counts = (column >= 0) & (column < x_edges.size - 1) & (row >= 0)
    westward, rise = (start - end).T
    mean_sine = np.sin(np.radians(y)) * np.sinc(rise / 360)
    sines = np.sin(np.radians(y_edges))

    # One more row gathers the pieces north of the grid.
    shape = (y_edges.size, x_edges.size - 1)
    cell = (row * shape[1] + column)[counts]
    own, passing = (
        np.bincount(cell, amount[counts], shape[0] * shape[1]).reshape(shape)
        for amount in (westward * (mean_sine - sines[row]), westward)
    )
    passing_north = np.cumsum(passing[:0:-1], axis=0)[::-1]
    return np.add(own[:-1], passing_north * np.diff(sines)[:, None])


def _cut(
    start: NDArray[np.float64], end: NDArray[np.float64], axis: int, edges: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Split segments wherever they cross the edges along one axis."""
    first, last = np.searchsorted(edges, start[:, axis]), np.searchsorted(edges, end[:, axis])
    pieces = abs(last - first) + 1
    segment = np.repeat(np.arange(pieces.size), pieces)
    rank = np.arange(segment.size) - (pieces.cumsum() - pieces).repeat(pieces)
    starts, ends = start.repeat(pieces, axis=0), end.repeat(pieces, axis=0)

    later = np.flatnonzero(rank)  # the pieces that begin on an edge
    cut = segment[later]
    edge = edges[
        np.where(last[cut] > first[cut], first[cut] + rank[later] - 1, first[cut] - rank[later])
    ]
    run = end[cut] - start[cut]
    crossing = start[cut] + run * ((edge - start[cut, axis]) / run[:, axis])[:, None]
    starts[later] = ends[later - 1] = crossing
    return starts, ends

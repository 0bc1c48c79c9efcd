"""Which cell of a grid lies at a given longitude and latitude."""

from typing import NamedTuple

import numpy as np
import pyproj
from numpy.typing import NDArray
from scipy.spatial import KDTree

from xcausal.coordinates import unit_vectors

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
OUTSIDE = -1
# A gap this many times wider than its neighbour is a break in the axis, not a wide cell.
_BREAK = 1.9


def unwrapped(lon: Floats) -> Floats:
    """Longitudes shifted by whole turns so that the widest gap between them is at the ends."""
    turned = np.unique(lon % 360)
    west = turned[np.argmax(np.diff(turned, prepend=turned[-1] - 360))]
    return np.where(lon % 360 < west, lon % 360 + 360, lon % 360)


class Axis:
    """Cells along one coordinate, in any order and with any breaks."""

    def __init__(self, centres: Floats, is_longitude: bool = False) -> None:
        self.size, self._is_longitude = centres.size, is_longitude
        centres, self._order = np.unique(
            unwrapped(centres) if is_longitude else centres, return_index=True
        )
        gaps = np.diff(centres) if centres.size > 1 else np.ones(1)
        below, above = np.r_[gaps[0], gaps][: centres.size], np.r_[gaps, gaps[-1]][: centres.size]
        self._starts = centres - np.where(below > _BREAK * above, above, below) / 2
        self._ends = centres + np.where(above > _BREAK * below, below, above) / 2
        # Neighbours overlap a little, or rounding would open hairlines between them.
        self._ends += 1e-3 * gaps.min()

    def span(self) -> Floats:
        """Points from one end to the other."""
        return np.linspace(self._starts[0], self._ends[-1], 90)

    def locate(self, values: Floats) -> Indices:
        """The position of the cell that holds each value, or OUTSIDE."""
        if self._is_longitude:
            values = (values - self._starts[0]) % 360 + self._starts[0]
        cell = np.searchsorted(self._starts, values, side="right") - 1
        return np.where((cell >= 0) & (values <= self._ends[cell]), self._order[cell], OUTSIDE)


class RectilinearGrid(NamedTuple):
    """A grid on two axes: latitude and longitude, or y and x of the system ``crs``."""

    y: Axis
    x: Axis
    crs: pyproj.CRS | None = None

    def footprint(self) -> tuple[Floats, Floats]:
        """Longitudes and latitudes that cover the grid to its edges."""
        x, y = (mesh.ravel() for mesh in np.meshgrid(self.x.span(), self.y.span()))
        if self.crs is None:
            return x, np.clip(y, -90, 90)
        return _from_lon_lat(self.crs).transform(x, y, direction="INVERSE")

    def locate(self, lon: Floats, lat: Floats) -> Indices:
        """The flat index of the cell at each place, or OUTSIDE."""
        x, y = (lon, lat) if self.crs is None else _from_lon_lat(self.crs).transform(lon, lat)
        row, column = self.y.locate(y), self.x.locate(x)
        return np.where((row == OUTSIDE) | (column == OUTSIDE), OUTSIDE, row * self.x.size + column)


class CurvilinearGrid:
    """A grid known by the longitude and latitude of each centre; the nearest centre wins."""

    def __init__(self, lon: Floats, lat: Floats) -> None:
        centres = unit_vectors(lat, lon)
        # A ring of imagined cells around the grid claims whatever lies beyond its edge.
        padded = np.pad(centres, ((1, 1), (1, 1), (0, 0)), mode="reflect", reflect_type="odd")
        edge = np.pad(centres, ((1, 1), (1, 1), (0, 0)), mode="edge")
        in_ring = np.pad(np.zeros(lon.shape, bool), 1, constant_values=True)
        in_ring &= np.isfinite(padded).all(axis=-1)
        ring, edge = padded[in_ring], edge[in_ring]
        cells = np.flatnonzero(np.isfinite(lon + lat))
        points = centres.reshape(-1, 3)[cells]
        # Where a global grid meets itself, the ring falls on real cells.
        clearance = KDTree(points, balanced_tree=False).query(ring)[0]
        beyond = ring[clearance > 0.6 * np.linalg.norm(ring - edge, axis=-1)]

        self._tree = KDTree(np.concatenate([points, beyond]), balanced_tree=False)
        self._cells = np.append(cells, np.full(len(beyond) + 1, OUTSIDE))
        steps = [np.linalg.norm(np.diff(centres, axis=axis), axis=-1) for axis in (0, 1)]
        self._reach = max(np.nanmax(step) for step in steps)
        self._cover = np.concatenate([(ring + edge) / 2, points[:: 1 + len(points) // 5000]])

    def footprint(self) -> tuple[Floats, Floats]:
        """Longitudes and latitudes that cover the grid to its edges."""
        x, y, z = self._cover.T
        return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))

    def locate(self, lon: Floats, lat: Floats) -> Indices:
        """The flat index of the cell at each place, or OUTSIDE."""
        places = unit_vectors(lat, lon)
        return self._cells[self._tree.query(places, distance_upper_bound=self._reach)[1]]


def _from_lon_lat(crs: pyproj.CRS) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)

"""The cells of a horizontal grid: their centres, edges and corners."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.coordinates import find_lat_lon, projected_values, unit_vectors

# Degrees by which single precision may move a coordinate.
ROUNDING = 5e-5


class Axis(NamedTuple):
    """The cells along one coordinate, in rising order."""

    edges: NDArray[np.float64]
    order: NDArray[np.intp]  # each cell's position in the data


@dataclass(frozen=True, eq=False)
class Grid:
    """A rectilinear grid, with 1-D latitude and longitude, or a curvilinear one, with 2-D."""

    dims: tuple[Hashable, Hashable]
    lat: NDArray[np.float64]
    lon: NDArray[np.float64]
    lat_bounds: NDArray[np.float64] | None = None
    lon_bounds: NDArray[np.float64] | None = None

    @property
    def rectilinear(self) -> bool:
        return self.lat.ndim == 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.lat.shape[0], self.lon.shape[-1]

    @cached_property
    def rows(self) -> Axis:
        order = np.argsort(self.lat)
        edges = _edges(self.lat[order], self.lat_bounds, order, self.lon)
        return Axis(edges.clip(-90, 90), order)

    @cached_property
    def columns(self) -> Axis:
        # A region starts after the widest gap, wherever its longitudes wrap.
        order = np.argsort(self.lon)
        gaps = np.diff(self.lon[order], prepend=self.lon.max() - 360)
        if gaps.max() > 1.5 * np.median(gaps) and gaps.max() > gaps[0]:
            order = np.roll(order, -gaps.argmax())
        centres = self.lon[order] + 360 * (self.lon[order] < self.lon[order[0]])
        edges = _edges(centres, self.lon_bounds, order, self.lat)
        return Axis(edges.clip(max=edges[0] + 360), order)

    @cached_property
    def corners(self) -> NDArray[np.float64]:
        """Longitude and sine of latitude, in which areas are true, as (cell, corner, 2)."""
        if self.rectilinear:
            west, east = (side[None, :] for side in sides(self.columns))
            south, north = (np.sin(np.radians(side))[:, None] for side in sides(self.rows))
            ring = np.broadcast_arrays(west, south, east, south, east, north, west, north)
            return np.stack(ring, axis=-1).reshape(-1, 4, 2)
        # Centres are averaged as vectors, which know no date line.
        padded = np.pad(
            unit_vectors(self.lat, self.lon),
            [(1, 1), (1, 1), (0, 0)],
            "reflect",
            reflect_type="odd",
        )
        nodes = padded[:-1, :-1] + padded[:-1, 1:] + padded[1:, 1:] + padded[1:, :-1]
        nodes /= np.linalg.norm(nodes, axis=-1, keepdims=True)
        x, y, z = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]]).T
        lon = self.lon.T[..., None] + wrapped(np.degrees(np.arctan2(y, x)) - self.lon.T[..., None])
        return np.stack([lon, z], axis=-1).swapaxes(0, 1).reshape(-1, 4, 2)

    @cached_property
    def areas(self) -> NDArray[np.float64]:
        """Each cell's area, in degrees of longitude times sine of latitude."""
        if self.rectilinear:
            (south, north), (west, east) = np.sin(np.radians(sides(self.rows))), sides(self.columns)
            return np.outer(north - south, east - west)
        one, other = (self.corners[:, 2:] - self.corners[:, :2]).transpose(1, 2, 0)
        return abs(one[0] * other[1] - one[1] * other[0]).reshape(self.shape) / 2

    @property
    def centres(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The latitude and longitude of every cell."""
        lat = self.lat[:, None] if self.rectilinear else self.lat
        return np.broadcast_to(lat, self.shape), np.broadcast_to(self.lon, self.shape)

    @property
    def cell_size(self) -> float:
        """The usual cell's extent in square degrees, which does not shrink toward the poles."""
        if self.rectilinear:
            return float(
                np.median(np.diff(self.rows.edges)) * np.median(np.diff(self.columns.edges))
            )
        return float(np.degrees(np.nanmedian(self.areas / np.cos(np.radians(self.lat)))))

    def __str__(self) -> str:
        lon = self.lon[self.columns.order[[0, -1]]] if self.rectilinear else np.sort(self.lon, None)
        return (
            f"latitudes {self.lat.min():g} to {self.lat.max():g}, "
            f"longitudes {lon[0]:g} to {lon[-1]:g}"
        )


def read_grid(ds: xr.Dataset) -> Grid | None:
    """The grid of a dataset, or None for an index, sites or basins."""
    names = find_lat_lon(ds)
    if names is None:
        return _projected_grid(ds)
    lat, lon = (ds.variables[name] for name in names)
    if lat.ndim == lon.ndim == 1 and lat.dims != lon.dims:
        dims = (lat.dims[0], lon.dims[0])
        bounds = [ds.variables.get(bounds_name(coordinate)) for coordinate in (lat, lon)]
        limits = [None if b is None or b.ndim != 2 else b.values.astype(float) for b in bounds]
        return Grid(dims, lat.values.astype(float), lon.values.astype(float), *limits)
    if lat.ndim == lon.ndim == 2:
        lon = lon.transpose(*lat.dims)
        return Grid((lat.dims[0], lat.dims[1]), lat.values.astype(float), lon.values.astype(float))
    return None


def bounds_name(coordinate: xr.Variable) -> Hashable | None:
    """The variable that a coordinate names as its bounds."""
    return coordinate.attrs.get("bounds", coordinate.encoding.get("bounds"))


def grid_mappings(ds: xr.Dataset) -> dict[Hashable, xr.Variable]:
    """The variables that describe a projection."""
    marks = {"grid_mapping_name", "crs_wkt"}
    return {name: v for name, v in ds.variables.items() if not marks.isdisjoint(v.attrs)}


def sides(axis: Axis) -> NDArray[np.float64]:
    """The low and the high edge of each cell, in the data's order."""
    return np.stack([axis.edges[:-1], axis.edges[1:]])[:, np.argsort(axis.order)]


def wrapped(lon: NDArray[np.float64]) -> NDArray[np.float64]:
    """Longitudes between -180 and 180."""
    return (lon + 180) % 360 - 180


def _edges(
    centres: NDArray[np.float64],
    bounds: NDArray[np.float64] | None,
    order: NDArray[np.intp],
    across: NDArray[np.float64],
) -> NDArray[np.float64]:
    """The stated bounds where they tile the axis, and else the midpoints between centres."""
    if bounds is not None and bounds.shape == (centres.size, 2):
        low, high = np.sort(centres[:, None] + wrapped(bounds[order] - centres[:, None])).T
        if np.allclose(low[1:], high[:-1], rtol=0, atol=ROUNDING):
            return np.append(low, high[-1])
    if centres.size == 1:
        # A lone row or column is taken to have square cells, and a lone cell to be a point.
        width = np.median(abs(np.diff(across))) if across.size > 1 else 20 * ROUNDING
        return centres + np.array([-0.5, 0.5]) * width
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (padded[:-1] + padded[1:]) / 2


def _projected_grid(ds: xr.Dataset) -> Grid | None:
    """A grid given only by x, y and a grid mapping."""
    mappings = list(grid_mappings(ds).values())
    found = [
        [
            dim
            for dim in ds.indexes
            if dim in (axis, rotated) or dim in ds.cf.axes.get(axis.upper(), [])
        ]
        for axis, rotated in (("x", "rlon"), ("y", "rlat"))
    ]
    if not mappings or not all(found):
        return None
    import pyproj

    x, y = (ds.variables[dims[0]] for dims in found)
    crs = pyproj.CRS.from_cf(mappings[0].attrs)
    if crs.is_geographic and not crs.is_derived:
        return Grid((y.dims[0], x.dims[0]), y.values.astype(float), x.values.astype(float))
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    lon, lat = to_degrees.transform(
        *np.meshgrid(projected_values(x, crs), projected_values(y, crs))
    )
    return Grid((y.dims[0], x.dims[0]), lat, lon)

"""Basin polygons as labelled, valid shapes in longitude and latitude."""

import os
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from xcausal.arguments import listing, suggestion
from xcausal.cube.overlap import Shapes


def read_outlines(basins: Any, names: object) -> tuple[pd.Index, Shapes]:
    """The labels and shapes of a GeoDataFrame, a GeoSeries or a file."""
    if isinstance(basins, str | os.PathLike):
        basins = geopandas.read_file(basins)
    if not isinstance(basins, geopandas.GeoDataFrame | geopandas.GeoSeries):
        raise TypeError(
            "basins must be a GeoDataFrame, the path of a file of polygons or a DataArray of "
            f"labels, not {type(basins).__name__}."
        )
    labels, shapes = _labels(basins, names), basins.geometry
    if labels.empty:
        raise ValueError("basins is empty: it holds no polygon.")
    flat = (shapely.get_dimensions(shapes.to_numpy()) < 2) | shapes.is_empty.to_numpy()
    if flat.any():
        raise ValueError(
            f"basins {listing(labels[flat])} are not polygons. Drop them, or for points use "
            "ds.sel(..., method='nearest')."
        )
    if shapes.crs is None and (abs(shapes.total_bounds) > [360, 90, 360, 90]).any():
        raise ValueError(
            f"basins has no CRS, and its bounds {shapes.total_bounds.tolist()} are not longitudes "
            "and latitudes. Declare it with basins.set_crs(...)."
        )
    if shapes.crs is not None and not shapes.crs.equals("EPSG:4326", ignore_axis_order=True):
        # A straight edge bends on the way, so it needs points along it.
        shapes = shapes.segmentize(shapely.length(shapes.to_numpy()) / 2000).to_crs("EPSG:4326")
    return labels, _mended(shapes.to_numpy())


def outline_coordinates(shapes: Shapes) -> dict[str, NDArray[Any]]:
    """A point inside each shape, and its outline as text with just enough detail to draw."""
    west, south, east, north = shapely.bounds(shapes).T
    tolerance = np.maximum(east - west, north - south) / 300
    simple = shapely.simplify(shapes, tolerance, preserve_topology=False)
    lost = shapely.is_empty(simple)
    simple[lost] = shapes[lost]
    lon, lat = shapely.get_coordinates(shapely.point_on_surface(shapes)).T
    return {"lat": lat, "lon": lon, "outline": shapely.to_wkt(simple, rounding_precision=5)}


def _labels(basins: Any, names: object) -> pd.Index:
    columns = [name for name in getattr(basins, "columns", []) if name != basins.geometry.name]
    if names is None and isinstance(basins.index, pd.RangeIndex) and len(columns) == 1:
        only = basins[columns[0]]
        names = columns[0] if only.is_unique and only.dtype.kind != "f" else None
    if names is None:
        labels = basins.index
    elif isinstance(names, str) and names in columns:
        labels = pd.Index(basins[names])
    else:
        raise ValueError(
            f"names={names!r} is not a column of basins, which has {listing(columns) or 'none'}."
            + suggestion(names, columns)
        )
    if labels.has_duplicates or labels.hasnans:
        unfit = labels[labels.duplicated() | labels.isna()].unique()
        raise ValueError(
            f"basins has repeated or missing labels: {listing(unfit)}. Choose another column with "
            "names=, or join the parts of each basin with basins.dissolve(column)."
        )
    return labels


def _mended(shapes: Shapes) -> Shapes:
    shapes = shapes.copy()
    west, _, east, _ = shapely.bounds(shapes).T
    for wide in np.flatnonzero(east - west > 180):
        shapes[wide] = shapely.union_all([_unwrapped(part) for part in _polygons(shapes[wide])])
    mixed = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    for broken in np.flatnonzero(mixed | ~shapely.is_valid(shapes)):
        shapes[broken] = shapely.union_all(_polygons(_valid(shapes[broken])))
    return shapes


def _polygons(shape: shapely.Geometry) -> Shapes:
    parts = shapely.get_parts(shapely.get_parts(shape))
    return parts[shapely.get_dimensions(parts) == 2]


def _valid(shape: shapely.Geometry) -> shapely.Geometry:
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def _unwrapped(polygon: shapely.Polygon) -> shapely.Geometry:
    """A polygon whose edges take the short way across the date line."""
    rings: list[NDArray[np.float64]] = []
    for ring in shapely.get_rings(polygon):
        points = shapely.get_coordinates(ring)
        jumps = np.diff(points[:, 0], prepend=points[0, 0])
        # An edge right round the globe is meant as drawn.
        turns = np.where((abs(jumps) > 180) & (abs(jumps) < 360), np.sign(jumps), 0)
        if turns.sum():
            turns = np.rint(jumps / 360)
        points[:, 0] -= 360 * np.cumsum(turns)
        if turns.sum():  # the ring goes round a pole
            pole = np.copysign(90, points[:, 1].mean())
            points = np.vstack([points, [points[-1, 0], pole], [points[0, 0], pole]])
        if rings:
            points[:, 0] -= 360 * np.floor((points[0, 0] - rings[0][:, 0].min()) / 360)
        rings.append(points)
    return _valid(shapely.Polygon(rings[0], rings[1:]))

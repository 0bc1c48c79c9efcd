"""The shapes of a result's cells (a grid, points or outlines), and painting colours on them."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import cartopy.crs as ccrs
import numpy as np
import pyproj
import shapely
import xarray as xr
from cartopy.mpl.geoaxes import GeoAxes
from matplotlib.collections import PathCollection
from matplotlib.path import Path
from numpy.typing import NDArray

from xcausal.coordinates import find_lat_lon, projected_values
from xcausal.plot.captions import write_names
from xcausal.plot.grids import OUTSIDE, Axis, CurvilinearGrid, Floats, RectilinearGrid
from xcausal.plot.names import place_names
from xcausal.plot.style import INK
from xcausal.plot.view import View

# Draws one RGBA row of bytes per cell, in the flat order of the geometry's dimensions.
Painter = Callable[[GeoAxes, NDArray[np.uint8]], None]
_PIXELS_PER_INCH = 300
_MAX_PIXELS = 2400
# An outline narrower than this share of the map would be lost, and is drawn as a point.
_SMALLEST_OUTLINE = 0.012


class Grid(NamedTuple):
    """Cells that tile an area."""

    dims: tuple[Hashable, ...]
    cells: RectilinearGrid | CurvilinearGrid

    def view(self, projection: ccrs.Projection | None) -> View:
        """A view of all cells."""
        crs = self.cells.crs if isinstance(self.cells, RectilinearGrid) else None
        curved = crs is not None or isinstance(self.cells, CurvilinearGrid)
        return View(*self.cells.footprint(), curved=curved, crs=crs, projection=projection)

    def painter(self, view: View, inches: float) -> Painter:
        """Find each pixel's cell once, so that a panel costs the same for any size of grid."""
        columns = min(inches * _PIXELS_PER_INCH, _MAX_PIXELS / max(view.aspect, 1))
        lon, lat = view.pixels(round(columns))
        on_earth = np.isfinite(lon) & np.isfinite(lat)
        cell = np.full(lon.shape, OUTSIDE)
        cell[on_earth] = self.cells.locate(lon[on_earth], lat[on_earth])

        def paint(ax: GeoAxes, colours: NDArray[np.uint8]) -> None:
            # OUTSIDE indexes the last row, which is transparent.
            palette = np.concatenate([colours, np.zeros((1, 4), np.uint8)])
            image = palette.take(cell, axis=0)
            ax.imshow(image, extent=view.extent, origin="lower", interpolation="none")

        return paint


class Places(NamedTuple):
    """Sites or basins: a point each, and an outline (or None) each."""

    dims: tuple[Hashable, ...]
    lon: Floats
    lat: Floats
    outlines: NDArray[np.object_]
    names: list[str]  # empty where they have none

    def view(self, projection: ccrs.Projection | None) -> View:
        """A view of all places and their surroundings."""
        lon, lat = shapely.get_coordinates(self.outlines).T
        return View(np.r_[self.lon, lon], np.r_[self.lat, lat], margin=0.15, projection=projection)

    def painter(self, view: View, inches: float) -> Painter:
        """Project the places once for all panels."""
        paths = [_outline_path(outline, view) for outline in self.outlines]
        is_point = np.array([path is None for path in paths])
        # Small basins go on top of those that contain them.
        filled = [i for i in np.argsort(-shapely.area(self.outlines)) if not is_point[i]]
        centres = view.project(self.lon, self.lat)
        points = centres[is_point]
        left, right, bottom, top = view.extent
        shares = (centres - [left, bottom]) / [right - left, top - bottom]
        size = np.clip(500 * inches / max(len(points), 1), 3, 45)

        def paint(ax: GeoAxes, colours: NDArray[np.uint8]) -> None:
            shapes = PathCollection([paths[i] for i in filled], facecolors=colours[filled] / 255)
            shapes.set(edgecolor=INK, linewidth=0.4, rasterized=len(filled) > 1000)
            ax.add_collection(shapes, autolim=False)
            dots = ax.scatter(*points.T, s=size, c=colours[is_point] / 255, zorder=3)
            dots.set(edgecolor=INK, linewidth=size / 90, rasterized=len(points) > 5000)
            write_names(ax, self.names, shares, (inches, inches * view.aspect))

        return paint


def find_geometry(result: xr.Dataset) -> Grid | Places:
    """Read the shapes of the cells from a result's coordinates."""
    names = find_lat_lon(result)
    mapped = _mapped_grid(result)
    if mapped is not None:
        return mapped
    if names is None:
        raise ValueError(
            "A map needs latitude and longitude coordinates, or x and y with a CF grid mapping. "
            "Add them with .assign_coords(...), or draw the links with .causal.plot.graph()."
        )
    lat, lon = (result.variables[name].to_base_variable().astype(float) for name in names)
    sizes = {**lat.sizes, **lon.sizes}
    dims = tuple(sizes)
    is_grid = len(dims) == 2 and min(sizes.values()) > 1
    if is_grid and lat.ndim == lon.ndim == 1:
        return Grid(dims, RectilinearGrid(Axis(lat.values), Axis(lon.values, is_longitude=True)))
    lons, lats = lon.set_dims(sizes).values, lat.set_dims(sizes).values
    if is_grid:
        return Grid(dims, CurvilinearGrid(lons, lats))
    outlines = np.full(lons.size, None)
    if "outline" in result.variables:
        texts = result.variables["outline"].set_dims(sizes).values.ravel()
        outlines = shapely.from_wkt([t if isinstance(t, str) and t else None for t in texts])
    return Places(dims, lons.ravel(), lats.ravel(), outlines, place_names(result, dims))


def _mapped_grid(result: xr.Dataset) -> Grid | None:
    """The grid on projected or rotated axes, if the result has a grid mapping for them."""
    status = result["status"]
    named = status.attrs.get("grid_mapping") or status.encoding.get("grid_mapping") or ""
    mappings: list[Hashable] = [str(named).split(":")[0]]
    mappings += [name for name, v in result.variables.items() if "grid_mapping_name" in v.attrs]
    mapping = next((result.variables[name] for name in mappings if name in result.variables), None)
    x, y = _axis_name(result, "x", "longitude"), _axis_name(result, "y", "latitude")
    if mapping is None or x is None or y is None:
        return None
    try:
        crs = pyproj.CRS.from_cf(mapping.attrs)
    except (pyproj.exceptions.CRSError, KeyError) as error:
        if find_lat_lon(result):
            return None
        raise ValueError(f"The grid mapping cannot be read: {error}") from error
    if not (crs.is_projected or crs.is_derived) and find_lat_lon(result):
        return None

    def axis(name: Hashable, is_longitude: bool) -> Axis:
        return Axis(projected_values(result.variables[name], crs), is_longitude)

    return Grid((y, x), RectilinearGrid(axis(y, False), axis(x, not crs.is_projected), crs))


def _axis_name(result: xr.Dataset, letter: str, angle: str) -> Hashable | None:
    standard_names = (f"projection_{letter}_coordinate", f"grid_{angle}")
    for dim in result["status"].dims:
        if dim in result.indexes and result.sizes[dim] > 1:
            attrs = result[dim].attrs
            if str(attrs.get("units")).lower() in ("degrees_north", "degrees_east"):
                continue
            by_name = str(dim).lower() in (letter, f"r{angle[:3]}")
            if by_name or attrs.get("axis") == letter.upper():
                return dim
            if attrs.get("standard_name") in standard_names:
                return dim
    return None


def _outline_path(outline: shapely.Geometry | None, view: View) -> Path | None:
    """An outline on the map, or None if it is absent or too small to see."""
    if outline is None or outline.is_empty:
        return None
    width = view.extent[1] - view.extent[0]
    span = np.ptp(view.project(*shapely.get_coordinates(outline).T), axis=0)
    if not span.max() > _SMALLEST_OUTLINE * width:
        return None
    if span[0] > np.ptp(view.projection.x_limits) / 2:
        # It lies across the projection's seam, where cartopy knows how to cut it.
        shape = view.projection.project_geometry(outline, ccrs.PlateCarree())
    else:
        shape = shapely.transform(outline, lambda points: view.project(*points.T))
    parts = shapely.get_parts(shape.simplify(width / _MAX_PIXELS))
    # Holes stay open only if they wind against the outer ring.
    polygons = [shapely.geometry.polygon.orient(p) for p in parts if p.geom_type == "Polygon"]
    rings = [Path(ring.coords, closed=True) for ring in shapely.get_rings(polygons)]
    return Path.make_compound_path(*rings) if rings else None

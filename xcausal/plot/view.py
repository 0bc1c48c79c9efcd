"""The projection and extent of a map, its coastlines and its graticule."""

import warnings
from functools import cache, cached_property

import cartopy.crs as ccrs
import numpy as np
import pyproj
import shapely
from cartopy.io import shapereader
from cartopy.mpl.geoaxes import GeoAxes
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from xcausal.plot.grids import Floats, unwrapped
from xcausal.plot.style import INK, SMALL_FONT_SIZE

_UNIT_TO_AXES = Affine2D().scale(0.5).translate(0.5, 0.5)
_INCHES_PER_LABEL = 0.6  # of longitude


class View:
    """The part of the Earth that a map shows, shared by all its panels.

    It holds the places ``lon`` and ``lat``, with ``margin`` (a share of their span) around them.
    Unless a projection is given, it takes the grid's own ``crs`` or one that suits the places.
    """

    def __init__(
        self,
        lon: Floats,
        lat: Floats,
        margin: float = 0.0,
        curved: bool = False,
        crs: pyproj.CRS | None = None,
        projection: ccrs.Projection | None = None,
    ) -> None:
        known = np.isfinite(lon + lat)
        if not known.any():
            raise ValueError("No cell has a finite latitude and longitude, so there is no map.")
        lon, lat = unwrapped(lon[known]), lat[known]
        if margin:
            lon, lat = _with_margin(lon, lat, margin)
        width, height = float(np.ptp(lon)), float(np.ptp(lat))
        middle = (lon.min() + width / 2 + 180) % 360 - 180, lat.min() + height / 2
        self._degrees = max(width * np.cos(np.radians(middle[1])), height)
        polar = width > 200 and (lat.min() > 20 or lat.max() < -20)
        self._whole = width > 200 and height > 90
        self._round = False
        self.stretch = 1.0  # of the vertical, so that shapes are true in the middle

        if projection is not None:
            self.projection = projection
        elif crs is not None and crs.is_projected and not self._whole:
            self.projection = _native_projection(crs, lon, lat)
        elif self._whole:
            self.projection = ccrs.EqualEarth()
        elif polar:
            self.projection = ccrs.LambertAzimuthalEqualArea(0, np.copysign(90, middle[1]))
            self._round = not curved
        elif width < 200 and (curved or (width > 40 and abs(middle[1]) > 45)):
            self.projection = ccrs.LambertAzimuthalEqualArea(*middle)
        else:
            self.projection = ccrs.PlateCarree(0 if width > 350 else middle[0])
            self.stretch = 1 / np.cos(np.radians(min(abs(middle[1]), 80)))
        self.extent = self._extent(lon, lat, closed=width > 350 and not polar)

    def _extent(self, lon: Floats, lat: Floats, closed: bool) -> tuple[float, float, float, float]:
        (left, right), (bottom, top) = self.projection.x_limits, self.projection.y_limits
        x, y = self.project(lon, lat).T
        if self._whole or np.isnan(x).all():
            return left, right, bottom, top
        if self._round:
            radius = np.nanmax(np.hypot(x, y))
            return -radius, radius, -radius, radius
        if not closed:
            left, right = np.nanmin(x), np.nanmax(x)
        return left, right, np.nanmin(y), np.nanmax(y)

    @property
    def aspect(self) -> float:
        """Height over width."""
        left, right, bottom, top = self.extent
        return self.stretch * (top - bottom) / (right - left)

    def project(self, lon: Floats, lat: Floats) -> Floats:
        """Rows of x and y on the map; NaN for places that it cannot show."""
        points = self.projection.transform_points(self.projection.as_geodetic(), lon, lat)[:, :2]
        return np.where(np.isfinite(points), points, np.nan)

    def pixels(self, columns: int) -> tuple[Floats, Floats]:
        """Longitude and latitude of each pixel of an image over the map, from the bottom left."""
        left, right, bottom, top = self.extent
        rows = max(1, round(columns * self.aspect))
        x = np.linspace(left, right, 2 * columns + 1)[1::2]
        y = np.linspace(bottom, top, 2 * rows + 1)[1::2]
        places = self.projection.as_geodetic().transform_points(self.projection, *np.meshgrid(x, y))
        return places[..., 0], places[..., 1]

    def frame(self, ax: GeoAxes, inches: float, label_left: bool, label_bottom: bool) -> None:
        """Set the axes to this view and draw coasts and graticule, for a map ``inches`` wide."""
        ax.plot(*self._coasts.T, color=INK, linewidth=0.4, zorder=2, gid="coastlines")
        ax.set_xlim(self.extent[:2])
        ax.set_ylim(self.extent[2:])
        ax.set_aspect(self.stretch)
        ax.spines["geo"].set_linewidth(0.6)
        if self._round:
            ax.set_boundary(Path.unit_regular_polygon(180), _UNIT_TO_AXES + ax.transAxes)
        if self._whole:
            return
        sides = [side for side, on in (("left", label_left), ("bottom", label_bottom)) if on]
        labels = {side: "y" if side == "left" else "x" for side in sides if not self._round}
        lines = ax.gridlines(
            draw_labels=labels or False,
            x_inline=False,
            y_inline=False,
            rotate_labels=False,
            linewidth=0.3,
            color=INK,
            alpha=0.25,
        )
        lines.xlabel_style = lines.ylabel_style = {"size": SMALL_FONT_SIZE}
        most = 8 if self.aspect < 0.6 else 5
        fitting = int(np.clip(inches / _INCHES_PER_LABEL, 2, most))
        lines.xlocator.set_params(nbins=8 if self._round else fitting)
        lines.ylocator.set_params(nbins=4)

    @cached_property
    def _coasts(self) -> Floats:
        """The coasts in view as one broken line, projected once for all panels."""
        points = self.project(*_coastlines(detailed=self._degrees < 45).T)
        left, right, bottom, top = self.extent
        size = np.array([right - left, top - bottom])
        near = (abs(points - [(left + right) / 2, (bottom + top) / 2]) < size).all(axis=1)
        points[~(near | np.roll(near, 1) | np.roll(near, -1))] = np.nan
        # A segment that leaps across the world has crossed the projection's seam.
        world = np.ptp(self.projection.x_limits)
        leaps = np.flatnonzero(np.hypot(*np.diff(points, axis=0).T) > world / 8)
        points = np.insert(points, leaps + 1, np.nan, axis=0)
        drawn = ~np.isnan(points[:, 0])
        return points[drawn | np.roll(drawn, 1)]


def _with_margin(lon: Floats, lat: Floats, margin: float) -> tuple[Floats, Floats]:
    """A box around the places, never so thin that it shows nothing of their surroundings."""
    span = max(np.ptp(lon), np.ptp(lat))
    pad = min(margin * span, 10) if span else 3.0
    east = min(pad, (359 - np.ptp(lon)) / 2)
    box = np.meshgrid(
        np.linspace(lon.min() - east, lon.max() + east, 90),
        np.clip(np.linspace(lat.min() - pad, lat.max() + pad, 30), -90, 90),
    )
    return box[0].ravel(), box[1].ravel()


def _native_projection(crs: pyproj.CRS, lon: Floats, lat: Floats) -> ccrs.Projection:
    """A grid's own projection. cartopy needs bounds, which a CF grid mapping does not state."""
    projection = ccrs.Projection(crs)
    x, y, _ = projection.transform_points(projection.as_geodetic(), lon, lat).T
    pad = 4 * max(np.ptp(x), np.ptp(y))
    projection.bounds = (x.min() - pad, x.max() + pad, y.min() - pad, y.max() + pad)
    projection.threshold = pad / 2000
    return projection


def _coastlines(detailed: bool) -> Floats:
    """Read the coasts now: left to cartopy, a failed download would break ``savefig``."""
    for resolution in ("50m", "110m") if detailed else ("110m",):
        try:
            return _read_lines(shapereader.natural_earth(resolution, "physical", "coastline"))
        except OSError as error:
            reason = error
    warnings.warn(
        f"Drawing without coastlines, which could not be loaded ({reason}). To work offline, "
        "set CARTOPY_DATA_DIR to a folder with Natural Earth's shapefiles.",
        stacklevel=2,
    )
    return np.full((1, 2), np.nan)


@cache
def _read_lines(path: str) -> Floats:
    lines = shapely.get_parts(list(shapereader.Reader(path).geometries()))
    gap = np.full((1, 2), np.nan)
    return np.concatenate([part for line in lines for part in (shapely.get_coordinates(line), gap)])

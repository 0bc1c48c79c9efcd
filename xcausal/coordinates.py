"""Latitudes and longitudes: finding them in a dataset, and placing them on the sphere."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import cf_xarray  # noqa: F401 (registers the cf accessor)
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import listing

if TYPE_CHECKING:
    import pyproj

NAMES = {
    "latitude": ("lat", "latitude", "nav_lat", "xlat"),
    "longitude": ("lon", "longitude", "long", "nav_lon", "xlong"),
}


def find_lat_lon(data: xr.Dataset | xr.DataArray) -> tuple[Hashable, Hashable] | None:
    """Names of the latitude and longitude coordinates, by CF attributes or else by name."""
    lat, lon = _find(data, "latitude"), _find(data, "longitude")
    return None if lat is None or lon is None else (lat, lon)


def unit_vectors(lat: NDArray[np.float64], lon: NDArray[np.float64]) -> NDArray[np.float64]:
    """Points on the unit sphere, with x, y and z last."""
    lat, lon = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def projected_values(axis: xr.Variable, crs: "pyproj.CRS") -> NDArray[np.float64]:
    """A projection's x or y in the unit of its CRS, though the file may count kilometres."""
    in_km = str(axis.attrs.get("units")).lower().startswith(("km", "kilomet"))
    scale = 1000 / crs.axis_info[0].unit_conversion_factor if in_km else 1
    return axis.values.astype(float) * scale


def _find(data: xr.Dataset | xr.DataArray, kind: str) -> Hashable | None:
    bounds = {coord.attrs.get("bounds") for coord in data.coords.values()}
    found = [name for name in data.cf.coordinates.get(kind, []) if name not in bounds] or [
        name for name in data.coords if str(name).lower() in NAMES[kind]
    ]
    if len(found) > 1:
        raise ValueError(
            f"Several coordinates could be the {kind}: {listing(found)}. "
            "Keep one, with .drop_vars(...)."
        )
    return found[0] if found else None

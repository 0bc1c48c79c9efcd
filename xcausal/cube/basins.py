"""Area-weighted means over basins."""

import os
import warnings
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csr_array

from xcausal.arguments import listing
from xcausal.coordinates import unit_vectors
from xcausal.cube.averaging import weighted_mean
from xcausal.cube.blocks import lazy_values
from xcausal.cube.grids import Grid, grid_mappings, read_grid, wrapped
from xcausal.cube.tables import as_dataset
from xcausal.cube.variables import MissingValues, mask_fills, series_names

if TYPE_CHECKING:
    import geopandas

Gridded = TypeVar("Gridded", xr.Dataset, xr.DataArray)


class _Basins(NamedTuple):
    labels: pd.Index
    weights: csr_array  # the area that each basin shares with each cell
    areas: NDArray[np.float64]  # of the whole basins, on the grid or off it
    coords: dict[str, NDArray[Any]]


def basin_mean(
    ds: Gridded,
    basins: "geopandas.GeoDataFrame | xr.DataArray | str | os.PathLike[str]",
    names: str | Mapping[Any, Hashable] | None = None,
    *,
    missing_values: MissingValues = None,
) -> Gridded:
    """Average gridded data over basins, weighting each cell by the area it shares with them.

    Missing cells are left out at each time step. The result is lazy unless the data are in memory.

    Parameters
    ----------
    ds : Dataset or DataArray
        Data on a regular, curvilinear or projected grid.
    basins : GeoDataFrame, path or DataArray
        Polygons in any CRS, a file of them, or a map of labels on any grid. In a map, NaN, fills,
        empty text and negative numbers mark no basin, and so does 0 if it holds integers.
    names : str or dict, optional
        For polygons, the column of labels; by default their only column, or else their index.
        For a map, the labels of the codes to use; by default its ``flag_meanings``, or the codes.
    missing_values : float or list of float, optional
        Values that stand for missing data, in place of the customary fills such as -9999.

    Returns
    -------
    Dataset or DataArray
        The means, with ``basin`` in place of the grid. The coordinates ``lat`` and ``lon`` give a
        point inside each basin and, for polygons, ``outline`` its simplified shape as WKT.
        Variables without a grid are kept as they are; flags on the grid are dropped.

    Warns
    -----
    UserWarning
        Naming the basins that lie outside the grid, whose means are NaN, or partly outside it.

    Notes
    -----
    Areas are those on a sphere. An edge that spans more than 180° of longitude is taken to cross
    the date line.

    Examples
    --------
    >>> means = ds.causal.basin_mean("basins.gpkg", names="gauge_id")  # doctest: +SKIP
    """
    if isinstance(ds, xr.DataArray):
        means = basin_mean(ds.to_dataset(name="mean"), basins, names, missing_values=missing_values)
        return means["mean"].rename(ds.name)
    data: xr.Dataset = as_dataset(ds)
    grid = _required_grid(data, "ds")
    if isinstance(basins, xr.DataArray):
        found = _from_mask(basins, names, grid)
    else:
        found = _from_polygons(basins, names, grid)
    _report_outside(found, grid)

    of_grid: list[Hashable] = [
        name for name, v in data.variables.items() if set(v.dims) & set(grid.dims)
    ]
    means = data.drop_vars([*of_grid, *grid_mappings(data)], errors="ignore")
    for name in series_names(data, grid.dims[0]):
        if grid.dims[1] in data[name].dims:
            values = lazy_values(data[name], missing_values)
            values.attrs.pop("grid_mapping", None)
            means[name] = weighted_mean(
                values, grid.dims, found.weights, {"basin": found.labels.size}
            )
    units = {"lat": {"units": "degrees_north"}, "lon": {"units": "degrees_east"}}
    coords = {"basin": found.labels.to_numpy(), **found.coords, "lon": wrapped(found.coords["lon"])}
    return means.assign_coords(
        {name: ("basin", values, units.get(name)) for name, values in coords.items()}
    )


def _required_grid(ds: xr.Dataset, argument: str) -> Grid:
    grid = read_grid(ds)
    if grid is None:
        raise ValueError(
            f"{argument} has no grid: its coordinates are {listing(ds.coords) or 'none'}. It needs "
            "latitude and longitude along two dimensions, or x and y with a grid mapping."
        )
    return grid


def _from_polygons(basins: object, names: object, grid: Grid) -> _Basins:
    import shapely

    from xcausal.cube.overlap import equal_area, polygon_overlap

    try:
        from xcausal.cube.outlines import outline_coordinates, read_outlines
    except ModuleNotFoundError as error:
        raise ImportError("Basin polygons need geopandas: pip install geopandas.") from error

    labels, shapes = read_outlines(basins, names)
    areas = shapely.area(equal_area(shapes))
    return _Basins(labels, polygon_overlap(shapes, grid), areas, outline_coordinates(shapes))


def _from_mask(mask: xr.DataArray, names: object, grid: Grid) -> _Basins:
    from xcausal.cube.overlap import grid_overlap

    own = _required_grid(mask.to_dataset(name="labels"), "basins")
    if mask.ndim != 2:
        raise ValueError(
            f"basins has the dimensions {listing(mask.dims)}, but a mask is one map of labels. "
            "Select one with .isel(...)."
        )
    mask = mask.transpose(*own.dims).compute()
    named = _mask_labels(mask, names)
    basin = pd.Index(list(named)).get_indexer(pd.Index(mask.values.ravel()))
    cells = np.flatnonzero(basin >= 0)
    members = csr_array((np.ones(cells.size), (basin[cells], cells)), (len(named), basin.size))

    # The cell nearest to a basin's centre lies inside it, which the centre may not.
    lat, lon = (values.ravel()[cells] for values in own.centres)
    vectors = unit_vectors(lat, lon)
    nearness = (vectors * (members[:, cells] @ vectors)[basin[cells]]).sum(axis=1)
    inside = pd.Series(nearness).groupby(basin[cells]).idxmax().to_numpy()
    return _Basins(
        pd.Index(list(named.values())),
        members @ grid_overlap(own, grid),
        members @ own.areas.ravel(),
        {"lat": lat[inside], "lon": lon[inside]},
    )


def _mask_labels(mask: xr.DataArray, names: object) -> dict[Any, Hashable]:
    """The label of each code that marks a basin."""
    codes = pd.Index(pd.unique(mask.values.ravel())).dropna().sort_values()
    if names is None and {"flag_values", "flag_meanings"} <= mask.attrs.keys():
        meanings = zip(mask.flag_values, mask.flag_meanings.split(), strict=True)
        names = {code: meaning for code, meaning in meanings if code in codes}
    if names is not None:
        if not isinstance(names, Mapping) or not names or not all(c in codes for c in names):
            raise ValueError(
                f"names={names!r} must map codes of the mask to labels, as in {{1: 'Rhine'}}; "
                f"the mask holds {listing(codes)}."
            )
        return dict(names)
    if mask.dtype.kind in "fiu":
        real = mask_fills(xr.Variable("code", codes.to_numpy(), mask.attrs)).notnull().values
        codes = codes[real & (codes >= (0 if mask.dtype.kind == "f" else 1))]
        if (codes % 1 != 0).any():
            raise ValueError(
                f"basins holds fractions such as {codes[codes % 1 != 0][0]:g}, not labels. "
                "For one basin, pass a condition such as mask > 0.5."
            )
        labels = codes.astype(np.int64)
    else:
        labels = codes = codes[codes.astype(bool)]
    if codes.empty:
        raise ValueError("basins marks no cell: every value is missing, zero or negative.")
    return dict(zip(codes, [1] if mask.dtype == bool else labels, strict=True))


def _report_outside(basins: _Basins, grid: Grid) -> None:
    share = basins.weights.sum(axis=1) / basins.areas
    if not share.any():
        raise ValueError(
            f"Every basin lies outside the grid ({grid}): {listing(basins.labels)}. "
            "Check their CRS, and that longitude comes before latitude."
        )
    for chosen, fate in (
        (share == 0, "outside the grid ({}), and their means are NaN"),
        ((share > 0) & (share < 0.99), "partly outside the grid ({}), and only the rest counts"),
    ):
        if chosen.any():
            message = f"Basins {listing(basins.labels[chosen])} lie {fate.format(grid)}."
            warnings.warn(message, stacklevel=3)

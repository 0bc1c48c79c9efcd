"""Bringing products onto one grid, and onto the same basins or sites."""

import warnings
from collections.abc import Hashable, Sequence
from numbers import Real

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import listing
from xcausal.cube.averaging import weighted_mean
from xcausal.cube.blocks import as_slice
from xcausal.cube.grids import ROUNDING, Grid, grid_mappings, read_grid, wrapped
from xcausal.cube.products import Product

GridLike = xr.Dataset | xr.DataArray | float | None
Coords = dict[Hashable, xr.Variable]
Window = tuple[NDArray[np.intp], NDArray[np.intp]]


def match_grids(products: Sequence[Product], grid: GridLike) -> Coords:
    """Put every gridded product on one grid, and return that grid's coordinates."""
    gridded = [(product, product.grid) for product in products if product.grid is not None]
    if not gridded:
        if grid is not None:
            raise ValueError("grid is given, but no input has latitudes and longitudes to regrid.")
        return {}
    if grid is None:
        coarsest = max(own.cell_size for _, own in gridded)
        template, target = next((p.source, g) for p, g in gridded if g.cell_size > 0.99 * coarsest)
    else:
        template, target = _read_target(grid)

    covered = [_regrid(product, own, target) for product, own in gridded]
    common = np.logical_and.reduce(covered)
    extents = "; ".join(f"{product} has {own}" for product, own in gridded)
    if not common.any():
        raise ValueError(
            f"The inputs share no cell{'' if grid is None else f' of grid ({target})'}: {extents}. "
            "Each must cover half of a cell: if one is smaller than that, pass it as grid=. To let "
            "one region drive another, average it into an index first, with .mean(...)."
        )
    if (
        target.areas[common].sum() < 0.4 * min(own.areas.sum() for _, own in gridded)
        and grid is None
    ):
        warnings.warn(f"The inputs share only {common.sum()} cells: {extents}.", stacklevel=3)

    window: dict[Hashable, object] = {}
    if not isinstance(grid, xr.Dataset | xr.DataArray) and not common.all():
        window = dict(zip(target.dims, _window(target, common), strict=True))
    mappings = grid_mappings(template)
    for product, _ in gridded:
        product.select(window)
        for values in product.series.values():
            values.attrs.pop("grid_mapping", None)
            if mappings and set(target.dims) <= set(values.dims):
                values.attrs["grid_mapping"] = next(iter(mappings))
    return mappings | {
        name: _without_bounds(coord.isel(window, missing_dims="ignore"))
        for name, coord in template.coords.variables.items()
        if coord.dims and set(coord.dims) <= set(target.dims)
    }


def match_labels(products: Sequence[Product]) -> Coords:
    """Keep the basins, sites or members that the products share, and return their coordinates."""
    coords: Coords = {}
    for dim in dict.fromkeys(dim for product in products for dim in product.label_dims):
        holders = [product for product in products if dim in product.label_dims]
        places = _shared_labels(holders, dim)
        for product, place in reversed(list(zip(holders, places, strict=True))):
            product.select({dim: place})
            along = {n: c for n, c in product.source.coords.variables.items() if c.dims == (dim,)}
            coords |= {name: _without_bounds(coord[place]) for name, coord in along.items()}

    # Variables broadcast, so unrelated dimensions would pair every site with every cell.
    spaces = [{*p.label_dims, *(["a grid"] if p.grid else [])} for p in products]
    widest = max(spaces, key=len)
    for product, space in zip(products, spaces, strict=True):
        if space and not space & widest:
            raise ValueError(
                f"{product} lies on {listing(space)}, and {products[spaces.index(widest)]} on "
                f"{listing(widest)}. Give the dimensions one name with .rename(...), or bring the "
                "grid to the basins or sites first, with basin_mean or .sel(..., method='nearest')."
            )
    return coords


def _shared_labels(holders: Sequence[Product], dim: Hashable) -> list[slice | NDArray[np.intp]]:
    indexes = [product.source.get_index(dim) for product in holders]
    if all(index.equals(indexes[0]) for index in indexes):
        return [slice(None)] * len(holders)
    held = "; ".join(f"{p} has {listing(i, 3)}" for p, i in zip(holders, indexes, strict=True))
    if not all(dim in p.source.indexes and p.source.indexes[dim].is_unique for p in holders):
        raise ValueError(f"The inputs differ along {dim!r}, which needs distinct labels: {held}.")
    kinds = {index.dtype.kind for index in indexes}
    if kinds == {"f"}:
        indexes = [index.astype(np.float32) for index in indexes]
    elif not kinds <= set("iuf"):
        # A table's header is text even where the labels are numbers.
        indexes = [index.astype(str) for index in indexes]
    shared, every = indexes[0], indexes[0]
    for index in indexes[1:]:
        shared, every = shared[shared.isin(index)], every.union(index)
    if shared.empty:
        raise ValueError(
            f"The inputs share no label of {dim!r}: {held}. Relabel one with .assign_coords(...); "
            "pandas.read_csv keeps leading zeros with dtype=str."
        )
    if shared.size < every.size:
        warnings.warn(
            f"Left out of {dim!r}, because not every input has them: "
            f"{listing(every.difference(shared))}.",
            stacklevel=4,
        )
    return [index.get_indexer(shared) for index in indexes]


def _read_target(grid: GridLike) -> tuple[xr.Dataset, Grid]:
    if isinstance(grid, Real) and not isinstance(grid, bool) and 0.01 <= float(grid) <= 90:
        size = float(grid)
        lat, lon = (np.arange(size / 2 - limit, limit, size).round(9) for limit in (90, 180))
        grid = xr.Dataset(coords={"lat": lat, "lon": lon})
    template = grid.coords.to_dataset() if isinstance(grid, xr.DataArray) else grid
    if not isinstance(template, xr.Dataset) or (target := read_grid(template)) is None:
        given = listing(template.coords) if isinstance(template, xr.Dataset) else repr(grid)
        raise ValueError(
            "grid must be a Dataset or DataArray with latitude and longitude, or a cell size of "
            f"0.01 to 90 degrees; it has {given or 'no coordinates'}."
        )
    return template, target


def _regrid(product: Product, own: Grid, target: Grid) -> NDArray[np.bool_]:
    """Move a product's series to the target grid, and tell which of its cells they cover."""
    for name, values in product.series.items():
        if len(set(own.dims) & set(values.dims)) == 1:
            raise ValueError(
                f"{name!r} lies along only one of {listing(own.dims)}. Drop it, or broadcast it."
            )
    on_grid = {name: v for name, v in product.series.items() if own.dims[0] in v.dims}
    window = _same_cells(own, target)
    if window is not None:
        renamed = dict(zip(own.dims, target.dims, strict=True))
        for name, values in on_grid.items():
            values = values.isel(dict(zip(own.dims, map(as_slice, window), strict=True)))
            dims = [renamed.get(dim, dim) for dim in values.dims]
            product.series[name] = xr.Variable(dims, values.data, values.attrs)
        return np.ones(target.shape, bool)

    from xcausal.cube.overlap import grid_overlap

    weights = grid_overlap(target, own)
    covered = weights.sum(axis=1) >= 0.499 * target.areas.ravel()
    weights.data *= covered.repeat(np.diff(weights.indptr))
    weights.eliminate_zeros()
    sizes = dict(zip(target.dims, target.shape, strict=True))
    for name, values in on_grid.items():
        product.series[name] = weighted_mean(values, own.dims, weights, sizes)
    return covered.reshape(target.shape)


def _same_cells(own: Grid, target: Grid) -> Window | None:
    """Where the target's rows and columns lie in a grid that has all of its cells."""
    if not (own.rectilinear and target.rectilinear):
        same = own.lat.shape == target.lat.shape and _close(own.lat, target.lat)
        whole = np.arange(own.shape[0]), np.arange(own.shape[1])
        return whole if same and _close(own.lon, target.lon) else None
    if not np.isclose(own.cell_size, target.cell_size, rtol=0.01):
        return None
    places = []
    for have, want in ((own.lat, target.lat), (own.lon, target.lon)):
        if have.size == want.size and _close(have, want):
            places.append(np.arange(have.size))
            continue
        keys = (have + ROUNDING) % 360
        order = np.argsort(keys)
        found = np.searchsorted(keys[order], (want + ROUNDING) % 360 - ROUNDING)
        places.append(order[found % have.size])
        if not _close(have[places[-1]], want):
            return None
    return places[0], places[1]


def _close(one: NDArray[np.float64], other: NDArray[np.float64]) -> bool:
    return bool((abs(wrapped(one - other)) <= ROUNDING).all())


def _window(grid: Grid, cells: NDArray[np.bool_]) -> list[slice | NDArray[np.intp]]:
    """The rows and columns that hold the cells."""
    rows, columns = np.flatnonzero(cells.any(axis=1)), np.flatnonzero(cells.any(axis=0))
    if grid.rectilinear:
        return [as_slice(rows), as_slice(columns)]
    return [slice(places[0], places[-1] + 1) for places in (rows, columns)]


def _without_bounds(coord: xr.Variable) -> xr.Variable:
    attrs = {key: value for key, value in coord.attrs.items() if key != "bounds"}
    return xr.Variable(coord.dims, coord.data, attrs)

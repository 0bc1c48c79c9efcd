"""Laying a mask on the data's coordinates, also where ``combine`` renamed or restamped them."""

import warnings
from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import listing
from xcausal.coordinates import NAMES
from xcausal.cube.grids import bounds_name
from xcausal.cube.periods import Periods, read_periods
from xcausal.cube.steps import read_dates
from xcausal.cube.timeaxis import TIME_NAMES, is_dated, time_coordinate

_DATE_PARTS = ("month", "season", "dayofyear", "hour")


def aligned(ds: xr.Dataset, dim: Hashable, argument: str, array: xr.DataArray) -> xr.DataArray:
    """The array in the dataset's order. It may cover more than the dataset, but not less."""
    array = array.reset_coords(drop=True)
    renamed = _other_names(ds, dim, array)
    array = array.rename(renamed)
    for name in array.dims:
        if name not in ds.dims:
            _check_new_dim(ds, dim, argument, array, name)
        elif name in ds.indexes and name in array.indexes:
            if name == dim and is_dated(ds[dim].variable) and is_dated(array[dim].variable):
                _check_lost_bounds(ds, dim, argument, array)
                array = _restamped(ds, dim, argument, array, strict=dim in renamed.values())
            ours, theirs = ds.indexes[name], array.indexes[name]
            if not ours.equals(theirs):
                array = array.isel({name: _positions(argument, name, ours, theirs)})
                array = array.assign_coords(ds[name].reset_coords(drop=True).coords)
        elif array.sizes[name] != ds.sizes[name]:
            raise ValueError(
                f"{argument} has {array.sizes[name]} entries along {name!r}, and the data have "
                f"{ds.sizes[name]}. Build it from the same dataset."
            )
    return array


def _other_names(ds: xr.Dataset, dim: Hashable, array: xr.DataArray) -> dict[Hashable, Hashable]:
    """The data's names for the array's time, latitude and longitude, if both have labels."""
    theirs = [name for name in array.dims if name in array.indexes and name not in ds.dims]
    ours = [name for name in ds.dims if name in ds.indexes and name not in array.dims]
    kinds = [([name for name in theirs if _is_time(array, name)], [dim] if dim in ours else [])]
    for words in NAMES.values():
        old, new = ([n for n in names if str(n).lower() in words] for names in (theirs, ours))
        kinds.append((old, new))
    return {old[0]: new[0] for old, new in kinds if len(old) == len(new) == 1}


def _is_time(array: xr.DataArray, name: Hashable) -> bool:
    return str(name).lower() in TIME_NAMES or is_dated(array[name].variable)


def _restamped(
    ds: xr.Dataset, dim: Hashable, argument: str, array: xr.DataArray, strict: bool
) -> xr.DataArray:
    """The array under the data's stamps for the same periods. ``strict`` refuses other steps."""
    if ds.indexes[dim].equals(array.indexes[dim]):
        return array
    try:
        theirs = _bare_periods(array, dim)
    except ValueError:  # without a step, only equal stamps can match
        return array
    shares_stamps = ds.indexes[dim].isin(array.indexes[dim]).all()
    ours = _bare_periods(ds, dim) if shares_stamps else read_periods(ds, dim)
    if str(ours.step) != str(theirs.step):
        steps = f"{argument} has steps of {theirs.step}, and the data of {ours.step}"
        remedy = "Build it from the same dataset, after any combine or resampling."
        if strict or not shares_stamps:
            raise ValueError(f"{steps}. {remedy}")
        # Data thinned with .sel and data averaged to longer steps look alike.
        warnings.warn(
            f"{steps}, so only its values at their stamps are used. {remedy}", stacklevel=2
        )
    if shares_stamps:
        return array
    starts = pd.Index(ours.calendar.same_dates(theirs.start, theirs.calendar))
    # Days that our calendar lacks fall on the next month's first, which must win.
    order = np.argsort(theirs.start)
    kept = order[~starts[order].duplicated(keep="last")]
    places = starts[kept].get_indexer(ours.start)
    found = places >= 0
    if not found.any():
        return array
    return array.isel({dim: kept[places[found]]}).assign_coords({dim: ds[dim].variable[found]})


def _bare_periods(data: xr.Dataset | xr.DataArray, dim: Hashable) -> Periods:
    stamps = time_coordinate(data.coords.to_dataset(), dim).values
    return read_periods(xr.Dataset(coords={dim: stamps}), dim)


def _check_lost_bounds(ds: xr.Dataset, dim: Hashable, argument: str, array: xr.DataArray) -> None:
    """An array cannot carry its file's bounds, by which ``combine`` may have moved the stamps."""
    lost = bounds_name(array[dim].variable) and not bounds_name(ds[dim].variable)
    if lost and not read_dates(array[dim].values).day_of_month.any():
        warnings.warn(
            f"{argument} has lost its time bounds, so each stamp is taken to start its month. "
            "If it marks the end, as in CESM, the mask is a month late: build it from the "
            "combined dataset.",
            stacklevel=2,
        )


def _positions(argument: str, name: Hashable, ours: pd.Index, theirs: pd.Index) -> NDArray:
    if ours.dtype.kind == theirs.dtype.kind == "f" and ours.dtype != theirs.dtype:
        ours, theirs = ours.astype(np.float32), theirs.astype(np.float32)
    comparable = theirs.is_unique and isinstance(ours, xr.CFTimeIndex) == isinstance(
        theirs, xr.CFTimeIndex
    )
    positions = theirs.get_indexer(ours) if comparable else np.full(len(ours), -1)
    if (positions < 0).any():
        nearest = (
            f", or use {argument}.reindex_like(ds, method='nearest', tolerance=half_a_cell, "
            "fill_value=False)"
        )
        raise ValueError(
            f"{argument} is on other coordinates than the data: along {name!r} it lacks "
            f"{listing(ours[positions < 0], 3)}, and has {listing(theirs, 3)}. Build it from the "
            f"same dataset{nearest if ours.dtype.kind in 'iuf' else ''}."
        )
    return positions


def _check_new_dim(
    ds: xr.Dataset, dim: Hashable, argument: str, array: xr.DataArray, name: Hashable
) -> None:
    """A new dimension asks for one analysis per label, unless it is an old one by another name."""
    if name in _DATE_PARTS and dim not in array.dims:
        raise ValueError(
            f"{argument} runs along {name!r}, not {dim!r}. Spread it over the time steps with "
            f"{argument}.sel({name}=ds[{dim!r}].dt.{name})."
        )
    is_time = dim not in array.dims and _is_time(array, name)
    is_space = str(name).lower() in ("x", "y", *NAMES["latitude"], *NAMES["longitude"])
    if is_time or (is_space and len(ds.dims) > 1):
        raise ValueError(
            f"{argument} is on other coordinates than the data: it has the dimension {name!r}, "
            f"and the data have {listing(ds.dims)}. Rename it, or build it from the same dataset."
        )

"""``where`` and ``by``: which of the effect's time steps each analysis uses."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import listing, suggestion
from xcausal.coordinates import NAMES
from xcausal.cube.timeaxis import TIME_NAMES, is_dated

Mask: TypeAlias = xr.DataArray | pd.Series | NDArray[np.bool_] | None
Labels: TypeAlias = str | xr.DataArray | pd.Series | None

MAX_LABELS = 1000
SEASONS = ["DJF", "MAM", "JJA", "SON"]
_DATE_PARTS = ("month", "season", "dayofyear", "hour")


def build_mask(ds: xr.Dataset, dim: Hashable, where: Mask, by: Labels) -> xr.DataArray | None:
    """One boolean array for both arguments, on the dataset's coordinates."""
    mask = None
    if where is not None:
        mask = _aligned(ds, dim, "where", _as_array(ds, dim, "where", where))
        if mask.dtype != bool:
            raise TypeError(
                f"where must be boolean, with True for the steps to keep, not {mask.dtype}. "
                "Compare it, as in where=mask > 0."
            )
    if by is None:
        return mask
    by_label = _masks_by_label(ds, _aligned(ds, dim, "by", _as_labels(ds, dim, by)))
    return by_label if mask is None else by_label & mask


def period_middles(ds: xr.Dataset, dim: Hashable) -> xr.DataArray:
    """The stamps, or the middles of their bounds: a month may be stamped with the next's start."""
    stamps = ds[dim]
    bounds = stamps.attrs.get("bounds", stamps.encoding.get("bounds"))
    if bounds not in ds.variables or not is_dated(stamps.variable):
        return stamps
    edges = ds[bounds].transpose(dim, ...).values.reshape(stamps.size, -1)
    middles = edges[:, 0] + (edges[:, -1] - edges[:, 0]) / 2
    return xr.DataArray(middles, {dim: stamps.variable}, (dim,))


def _as_array(ds: xr.Dataset, dim: Hashable, argument: str, value: object) -> xr.DataArray:
    if isinstance(value, xr.DataArray):
        return value
    if isinstance(value, pd.Series) and isinstance(value.index, pd.DatetimeIndex):
        if value.index.tz is None:
            return xr.DataArray(value.to_numpy(), {dim: value.index.values}, name=value.name)
    elif not isinstance(value, pd.Series | pd.Index | np.ndarray | list):
        raise TypeError(
            f"{argument} takes a DataArray, such as ds.temp > 0, not a {type(value).__name__}."
        )
    values = np.asarray(value)
    if values.shape != (ds.sizes[dim],):
        raise ValueError(
            f"{argument} has shape {values.shape} and no labels, so it must run along {dim!r}, "
            f"which has {ds.sizes[dim]} steps. Otherwise pass a DataArray."
        )
    return xr.DataArray(values, dims=(dim,), name=getattr(value, "name", None))


def _aligned(ds: xr.Dataset, dim: Hashable, argument: str, array: xr.DataArray) -> xr.DataArray:
    """The array in the dataset's order. It may cover more than the dataset, but not less."""
    for name in array.dims:
        if name not in ds.dims:
            _check_new_dim(ds, dim, argument, array, name)
        elif name in ds.indexes and name in array.indexes:
            ours, theirs = ds.indexes[name], array.indexes[name]
            if not ours.equals(theirs):
                array = array.isel({name: _positions(argument, name, ours, theirs)})
        elif array.sizes[name] != ds.sizes[name]:
            raise ValueError(
                f"{argument} has {array.sizes[name]} entries along {name!r}, and the data have "
                f"{ds.sizes[name]}. Build it from the same dataset."
            )
    return array.reset_coords(drop=True)


def _positions(argument: str, name: Hashable, ours: pd.Index, theirs: pd.Index) -> NDArray:
    if ours.dtype.kind == theirs.dtype.kind == "f" and ours.dtype != theirs.dtype:
        ours, theirs = ours.astype(np.float32), theirs.astype(np.float32)
    comparable = theirs.is_unique and isinstance(ours, xr.CFTimeIndex) == isinstance(
        theirs, xr.CFTimeIndex
    )
    positions = theirs.get_indexer(ours) if comparable else np.full(len(ours), -1)
    if (positions < 0).any():
        raise ValueError(
            f"{argument} is on other coordinates than the data: along {name!r} it lacks "
            f"{listing(ours[positions < 0], 3)}, and has {listing(theirs, 3)}. Build it from the "
            f"same dataset, or use {argument}.reindex_like(ds, method='nearest', "
            "tolerance=half_a_cell, fill_value=False)."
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
    word = str(name).lower()
    is_time = dim not in array.dims and (word in TIME_NAMES or is_dated(array[name].variable))
    is_space = word in ("x", "y", *NAMES["latitude"], *NAMES["longitude"])
    if is_time or (is_space and len(ds.dims) > 1):
        raise ValueError(
            f"{argument} is on other coordinates than the data: it has the dimension {name!r}, "
            f"and the data have {listing(ds.dims)}. Rename it, or build it from the same dataset."
        )


def _as_labels(ds: xr.Dataset, dim: Hashable, by: str | xr.DataArray | pd.Series) -> xr.DataArray:
    if not isinstance(by, str):
        return _as_array(ds, dim, "by", by)
    if by in ds.variables:
        return ds[by]
    prefix, _, part = by.rpartition(".")
    if prefix in ("time", dim) and is_dated(ds[dim].variable):
        labels = getattr(period_middles(ds, dim).dt, part, None)
        if isinstance(labels, xr.DataArray):
            return labels
    known = [f"{dim}.{part}" for part in ("season", "month", "year", "hour")]
    raise ValueError(
        f"by={by!r} is neither a variable nor a part of the date, such as {listing(known)}."
        + suggestion(by, [*known, *ds.variables])
    )


def _masks_by_label(ds: xr.Dataset, labels: xr.DataArray) -> xr.DataArray:
    if labels.dtype == bool:
        values: list[Any] = [False, True]
    elif labels.chunks is not None and labels.ndim > 1:
        raise ValueError(
            "by is lazy, so its labels are unknown. Load it with .compute(), make it boolean, or "
            "pass where= with one mask per label along a new dimension."
        )
    else:
        labels = labels.compute()
        values = sorted(pd.Series(labels.values.ravel()).dropna().unique())
    if set(values) <= set(SEASONS):
        values = [season for season in SEASONS if season in values]
    if not 0 < len(values) <= MAX_LABELS:
        raise ValueError(
            f"by has {len(values):,} distinct labels; it needs 1 to {MAX_LABELS:,}. "
            "Make classes of it, as in by=ds.snow > 0."
        )
    name = "label" if labels.name is None or labels.name in ds.dims else str(labels.name)
    return xr.DataArray(pd.Index(values, name=name)) == labels

"""``where`` and ``by``: which of the effect's time steps each analysis uses."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import listing, suggestion
from xcausal.cube.alignment import aligned
from xcausal.cube.periods import time_bounds
from xcausal.cube.tables import as_stamps, holds_dates
from xcausal.cube.timeaxis import is_dated, time_coordinate

Mask: TypeAlias = xr.DataArray | pd.Series | NDArray[np.bool_] | None
Labels: TypeAlias = str | xr.DataArray | pd.Series | None

MAX_LABELS = 1000
SEASONS = ["DJF", "MAM", "JJA", "SON"]


def build_mask(ds: xr.Dataset, dim: Hashable, where: Mask, by: Labels) -> xr.DataArray | None:
    """One boolean array for both arguments, on the dataset's coordinates."""
    mask = None
    if where is not None:
        mask = aligned(ds, dim, "where", _as_array(ds, dim, "where", where))
        if mask.dtype != bool:
            raise TypeError(
                f"where must be boolean, with True for the steps to keep, not {mask.dtype}. "
                "Compare it, as in where=mask > 0."
            )
    if by is None:
        return mask
    by_label = _masks_by_label(ds, aligned(ds, dim, "by", _as_labels(ds, dim, by)))
    return by_label if mask is None else by_label & mask


def period_middles(ds: xr.Dataset, dim: Hashable) -> xr.DataArray:
    """The stamps, or the middles of their bounds: a month may be stamped with the next's start."""
    stamps = ds[dim]
    if not is_dated(stamps.variable):
        return stamps
    if (edges := time_bounds(ds, dim)) is None:
        middles = time_coordinate(ds, dim).values
    else:
        middles = edges[:, 0] + (edges[:, -1] - edges[:, 0]) / 2
    return xr.DataArray(middles, {dim: stamps.variable}, (dim,))


def _as_array(ds: xr.Dataset, dim: Hashable, argument: str, value: object) -> xr.DataArray:
    if isinstance(value, xr.DataArray):
        return value
    if isinstance(value, pd.Series) and holds_dates(value.index):
        if not value.index.equals(ds.get_index(dim)):
            stamps = as_stamps(value.index).values
            return xr.DataArray(value.to_numpy(), {dim: stamps}, name=value.name)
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

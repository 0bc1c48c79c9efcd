"""Masks for calendar periods and sliding windows: one analysis for each."""

from collections.abc import Hashable
from typing import Literal, get_args

import numpy as np
import pandas as pd
import xarray as xr

from xcausal.arguments import check_choice, check_count
from xcausal.cube.masks import SEASONS, period_middles
from xcausal.cube.tables import Data, as_dataset
from xcausal.cube.timeaxis import find_time_dim, is_dated, read_time_axis, time_coordinate

Period = Literal["month", "season", "year"]
MAX_MASK_BYTES = 2**30


def windows(
    time: Data | pd.Index,
    period: Period | None = None,
    *,
    length: int | None = None,
    step: int | None = None,
) -> xr.DataArray:
    """A ``where`` mask with one analysis for each calendar period, or each sliding window.

    Parameters
    ----------
    time : xarray.DataArray, pandas.Index, Dataset or table
        The time coordinate, or data that have one. A Dataset's time bounds are heeded.
    period : {"month", "season", "year"}, optional
        Each month, season or year of the record. December counts toward the next year's winter.
    length : int, optional
        In place of ``period``: the time steps in each sliding window. Only whole ones are made.
    step : int, optional
        The time steps from one sliding window to the next. The default is ``length``.

    Returns
    -------
    xarray.DataArray
        Boolean, on ``window`` and time. Combine it with other masks by ``&``. Labels are text,
        such as ``"1998-07"``; sliding windows bear their first and last stamp.
    """
    if (period is None) == (length is None) or (period and step):
        raise ValueError("Give either a period, such as 'month', or a length and perhaps a step.")
    if isinstance(time, pd.Index):
        time = pd.DataFrame(index=time.rename(time.name or "time"))
    ds = time.coords.to_dataset() if isinstance(time, xr.DataArray) else as_dataset(time)
    dim = find_time_dim(ds)
    if length is None:
        check_choice("period", period, get_args(Period))
        place, firsts, labels = _calendar_periods(period_middles(ds, dim), period)
    else:
        check_count("length", length, least=2)
        place = read_time_axis(ds, dim).slots
        stride = length if step is None else check_count("step", step, least=1)
        firsts = np.arange(place.min(), place.max() - length + 2, stride)
        if not firsts.size:
            raise ValueError(f"length={length} exceeds the record's {np.ptp(place) + 1} steps.")
        firsts, labels = _sliding_labels(ds, dim, place, firsts, length)
    if len(firsts) * len(place) > MAX_MASK_BYTES:
        raise ValueError(
            f"{len(firsts):,} windows of a record of {len(place):,} steps would take "
            f"{len(firsts) * len(place) / 1e9:.1f} GB; the limit is 1 GiB. Use fewer windows."
        )
    mask = (place >= firsts[:, None]) & (place < firsts[:, None] + (length or 1))
    coords = {"window": np.array(labels, object)} | ({dim: ds[dim]} if dim in ds.coords else {})
    return xr.DataArray(mask, coords, ("window", dim), name="window")


def _calendar_periods(
    stamps: xr.DataArray, period: str | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each stamp's period as a number, the distinct numbers, and their labels."""
    if not is_dated(stamps.variable):
        raise ValueError(f"period={period!r} needs dates. For plain numbers give a length.")
    month = stamps.dt.year.values * 12 + stamps.dt.month.values - 1
    place = month if period == "month" else (month + 1) // 3 if period == "season" else month // 12
    numbers = np.unique(place)
    if period == "month":
        return place, numbers, [f"{n // 12}-{n % 12 + 1:02}" for n in numbers]
    if period == "season":
        return place, numbers, [f"{n // 4} {SEASONS[n % 4]}" for n in numbers]
    return place, numbers, [str(n) for n in numbers]


def _sliding_labels(
    ds: xr.Dataset, dim: Hashable, slots: np.ndarray, firsts: np.ndarray, length: int
) -> tuple[np.ndarray, list[str]]:
    """The windows that hold a stamp of their own, and their labels."""
    order = np.argsort(slots)
    bounds = np.searchsorted(slots[order], [firsts, firsts + length])
    # Across a break, windows can be empty or hold the same stamps.
    _, kept = np.unique(bounds, axis=1, return_index=True)
    kept = kept[bounds[0, kept] < bounds[1, kept]]
    if is_dated(ds[dim].variable):
        stamps = xr.DataArray(time_coordinate(ds, dim))
        texts = stamps.dt.strftime("%Y-%m-%d").values
        if len(set(texts)) < len(texts):
            texts = stamps.dt.strftime("%Y-%m-%d %H:%M").values
    else:
        texts = ds[dim].values.astype(str)
    texts = texts[order]
    return firsts[kept], [f"{texts[a]} to {texts[b - 1]}" for a, b in bounds[:, kept].T]

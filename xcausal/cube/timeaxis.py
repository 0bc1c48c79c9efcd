"""One regular time axis for every method: absent steps become gaps, so no lag spans a break."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass

import cftime
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import listing, suggestion
from xcausal.cube.steps import (
    DAY,
    Dates,
    Placement,
    Step,
    first_period,
    frequency_code,
    place_dates,
    place_numbers,
    read_dates,
    without_typos,
)

TIME_NAMES = ("time", "valid_time", "date", "datetime", "timestamp", "t", "year")
MAX_STEPS = 5_000_000


@dataclass(frozen=True)
class TimeAxis:
    """Where each stamp of a dataset lies on a regular axis without breaks."""

    dim: Hashable
    step: Step
    slots: NDArray[np.int64]  # of each stamp, in the dataset's order
    length: int  # of the regular axis
    year_offset: float  # steps from the start of the year to slot 0
    day_offset: float  # steps from midnight to slot 0


def find_time_dim(ds: xr.Dataset, dim: Hashable | None = None) -> Hashable:
    """The time dimension: the one given, or the one marked by dates, CF attributes or name."""
    if dim is not None:
        if dim not in ds.dims:
            raise ValueError(
                f"dim={dim!r} is not a dimension; there are {listing(ds.dims) or 'none'}."
                + suggestion(dim, ds.dims)
            )
        return dim
    for marks_time in (_has_dates, _has_cf_time, _has_time_name):
        found = [name for name in ds.dims if marks_time(ds, name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(
                f"Several dimensions could be time: {listing(found)}. Choose one with dim=, or "
                "if they belong to separate products, join those with xcausal.combine(...)."
            )
    raise ValueError(
        f"Found no time dimension among {listing(ds.dims) or 'no dimensions'}. "
        "Name it with dim=, or give it dates as its coordinate."
    )


def read_time_axis(ds: xr.Dataset, dim: Hashable | None = None) -> TimeAxis:
    """Find the time dimension and its step, or say why its stamps have none."""
    dim = find_time_dim(ds, dim)
    coordinate = time_coordinate(ds, dim)
    stamps = coordinate.values
    _check_stamps(dim, coordinate)
    if not is_dated(coordinate):
        stamps = _mended(dim, stamps)
    order = np.argsort(stamps, kind="stable")
    stamps = stamps[order]
    dates = read_dates(stamps) if is_dated(coordinate) else None
    if dates is None:
        placement = _place_undated(stamps.astype(np.float64), coordinate.attrs)
    else:
        placement = place_dates(dates)
    _check_placement(dim, stamps, placement, dates)

    step, slots = placement.step, placement.slots
    year_offset, day_offset = _offsets(step, dates, slots)
    lead = _absent_lead(slots, step.per_day, day_offset)
    lead += _absent_lead(slots + lead, step.per_year, year_offset - lead)
    unsorted = np.empty_like(slots)
    unsorted[order] = slots + lead
    length = int(slots[-1]) + lead + 1
    return TimeAxis(dim, step, unsorted, length, year_offset - lead, day_offset - lead)


def time_coordinate(ds: xr.Dataset, dim: Hashable) -> xr.Variable:
    """The stamps along a dimension, as dates where they can be, and else as numbers."""
    stamps = ds[dim].variable
    index = ds.indexes.get(dim)
    if isinstance(index, pd.PeriodIndex):
        return xr.Variable([dim], index.to_timestamp().values)
    if stamps.dtype == object and index is not None and index.inferred_type == "date":
        return xr.Variable([dim], pd.DatetimeIndex(index).values)
    if not is_dated(stamps):
        dated = [
            c.variable for c in ds.coords.values() if c.dims == (dim,) and is_dated(c.variable)
        ]
        stamps = dated[0] if len(dated) == 1 else stamps
    unit, _, origin = str(stamps.attrs.get("units", "")).partition(" since ")
    if origin and stamps.dtype.kind in "iuf" and not unit.lower().startswith(("month", "year")):
        return xr.coders.CFDatetimeCoder(use_cftime=True).decode(stamps.to_base_variable())
    if stamps.dtype.kind == "M":
        return xr.Variable([dim], without_time_zone(stamps.to_index()).values, stamps.attrs)
    if (spelled := digits_as_dates(stamps.values)) is not None:
        return xr.Variable([dim], spelled)
    if stamps.dtype.kind == "m":
        return xr.Variable([dim], np.datetime64("2001-01-01") + stamps.values)
    return stamps


def digits_as_dates(stamps: NDArray[np.generic]) -> NDArray[np.datetime64] | None:
    """Whole numbers such as FLUXNET's 199807 or 19980701, if every one of them is a date."""
    layouts = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M"}
    first = str(stamps[0]) if stamps.dtype.kind in "iu" and stamps.size > 12 else ""
    if len(first) not in layouts or not "1700" <= first[:4] <= "2200":
        return None
    dates = pd.to_datetime(stamps.astype(str), format=layouts[len(first)], errors="coerce")
    return None if dates.hasnans else dates.values


def without_time_zone(stamps: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Stamps in UTC, which has no daylight saving; but days and months keep their local dates."""
    if stamps.tz is None:
        return stamps
    local = stamps.tz_localize(None)
    clock = local - local.normalize()
    return local if clock.max() - clock.min() < pd.Timedelta("5min") else stamps.tz_convert(None)


def is_dated(stamps: xr.Variable) -> bool:
    """Whether a variable holds dates, of any calendar."""
    if stamps.dtype == object and stamps.size and stamps.chunks is None:
        return isinstance(stamps.values.flat[0], cftime.datetime)
    return stamps.dtype.kind == "M"


def _has_dates(ds: xr.Dataset, dim: Hashable) -> bool:
    return dim in ds.coords and is_dated(ds.variables[dim])


def _has_cf_time(ds: xr.Dataset, dim: Hashable) -> bool:
    attrs = ds.variables[dim].attrs if dim in ds.coords else {}
    return (
        attrs.get("axis") == "T"
        or attrs.get("standard_name") == "time"
        or " since " in str(attrs.get("units", ""))
    )


def _has_time_name(ds: xr.Dataset, dim: Hashable) -> bool:
    return str(dim).lower() in TIME_NAMES


def _check_stamps(dim: Hashable, coordinate: xr.Variable) -> None:
    if coordinate.size < 2:
        raise ValueError(
            f"{dim!r} has {coordinate.size} time steps: there is no series to analyse. If "
            "products were merged by hand, join them with xcausal.combine(...) instead."
        )
    if not is_dated(coordinate) and coordinate.dtype.kind not in "iuf":
        raise TypeError(
            f"{dim!r} holds {coordinate.values[0]!r}, which is neither a date nor a number. "
            "Convert it with pandas.to_datetime, giving its format."
        )
    index = coordinate.to_index()
    missing = ~np.isfinite(index.to_numpy()) if index.dtype.kind == "f" else index.isna()
    if missing.any():
        raise ValueError(f"{dim!r} has {missing.sum()} missing stamps. Drop those steps.")
    if index.has_duplicates:
        repeated = index[index.duplicated()]
        distinct = np.unique(coordinate.values)
        dates = read_dates(distinct) if is_dated(coordinate) and distinct.size > 1 else None
        raise ValueError(
            f"{dim!r} has {repeated.size} repeated stamps: {listing(repeated.unique(), 3)}. "
            "If they belong to different sites, make those a dimension, as with "
            f"table.set_index(['site', {dim!r}]). Otherwise: {_remedy(dim, dates)}"
        )


def _check_placement(
    dim: Hashable, stamps: NDArray[np.generic], placement: Placement, dates: Dates | None
) -> None:
    shown = pd.Index(stamps)
    strays, slots = placement.strays, placement.slots
    if strays.size:
        first = max(int(strays[0]), 1)
        raise ValueError(
            f"{dim!r} has no common step: {strays.size} of {stamps.size} stamps are off the usual "
            f"step of {placement.step}, as in {listing(shown[first - 1 : first + 2])}. "
            + _remedy(dim, dates)
        )
    if slots.size > 6 and slots[-1] > 10 * slots.size and (slots[2:] - slots[:-2] > 2).all():
        raise ValueError(
            f"{dim!r} has no common step: its stamps come in pairs, as in {listing(shown[:4])}. "
            "If products with different stamps were merged, join them with xcausal.combine "
            "instead. Else keep one of each pair."
        )
    if slots[-1] >= MAX_STEPS:
        raise ValueError(
            f"{dim!r} runs from {shown[0]} to {shown[-1]}, which is {slots[-1] + 1:,} "
            f"steps of {placement.step}; the limit is {MAX_STEPS:,}. "
            "Check for a mistyped stamp, select a period, or resample to a longer step."
        )


def _remedy(dim: Hashable, dates: Dates | None) -> str:
    if dates is None:
        return f"Average or interpolate onto even steps, as with ds.groupby_bins({dim!r}, ...)."
    gaps = np.diff(dates.seconds)
    # Breaks aside, the step that leaves most of the record without holes.
    spans = np.where(gaps <= 6.5 * np.median(gaps), gaps, 0)
    code = frequency_code(float(np.quantile(gaps, 0.8, weights=spans, method="inverted_cdf")))
    return (
        f"Average onto one step with ds.sortby({dim!r}).resample({{{dim!r}: {code!r}}}).mean(), "
        f"or for a table indexed by time, table.resample({code!r}).mean()."
    )


def _mended(dim: Hashable, numbers: NDArray[np.generic]) -> NDArray[np.float64]:
    given = numbers.astype(np.float64)
    mended = without_typos(given)
    if (moved := mended != given).any():
        warnings.warn(
            f"{dim!r} has stamps out of step, {listing(given[moved], 3)}, which are taken to lie "
            "midway between their neighbours.",
            stacklevel=2,
        )
    return mended


def _place_undated(values: NDArray[np.float64], attrs: dict[str, object]) -> Placement:
    """Numbers still have a year where they count months, or are decimal years."""
    placement = place_numbers(values)
    size = (values[-1] - values[0]) / max(placement.slots[-1], 1)
    units = str(attrs.get("units", "")).lower()
    decimal_years = values[0] >= 1500 and values[-1] <= 2500 and size < 0.3
    if units.startswith("month"):
        return placement._replace(step=Step("month", round(size, 3), 12 / round(size, 3)))
    if (units.startswith("year") or decimal_years) and size < 1.5:
        per_year = round(1 / size) if size > 0.01 else 1 / size
        return placement._replace(step=Step("number", size, per_year))
    return placement


def _offsets(step: Step, dates: Dates | None, slots: NDArray[np.int64]) -> tuple[float, float]:
    """Steps from the start of the year, and of the day, to the first stamp's step."""
    if dates is None:
        return 0.0, 0.0
    if step.unit != "second":
        return float(first_period(step, dates, slots) % (step.per_year or 1) // 1), 0.0
    days, jitter = step.size / DAY, min(30, step.size / 4) / DAY
    day = dates.day_of_year[0] + jitter
    return float(day // days), float(day % 1 // days)


def _absent_lead(slots: NDArray[np.int64], period: float | None, offset: float) -> int:
    """Steps of the first year (or day) that were cut away along with their like in all others.

    Putting them back as gaps makes selected summers, or days, equal to masked ones.
    """
    if period is None or slots[-1] < period or slots[-1] + 1 == slots.size:
        return 0
    lead = int(offset % period)
    # Where steps do not divide the year, their phase shifts by up to a step and a leap day.
    margin = 1 + period / 300 if period % 1 else 0
    return lead if np.all((slots + lead) % period >= lead - margin) else 0

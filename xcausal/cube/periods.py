"""The periods that time stamps stand for, and how those of two steps overlap, in any calendar."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import cftime
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csr_array

from xcausal.cube.grids import bounds_name
from xcausal.cube.steps import DAY, PART_DAYS, Step, first_period, read_dates
from xcausal.cube.timeaxis import is_dated, read_time_axis, time_coordinate

Seconds = NDArray[np.float64]
_EPOCH = "seconds since 1970-01-01"
_EPOCH_MONTH = 1970 * 12
_YEAR = 365.2425 * DAY
_AQUA = (16, 8)  # the size and phase of its composites


@dataclass(frozen=True)
class Calendar:
    """Converts among dates, seconds since 1970 and months since year 0. No name is numpy's."""

    name: str | None

    def seconds(self, stamps: NDArray) -> Seconds:
        if self.name is None:
            return (stamps - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return np.asarray(cftime.date2num(stamps, _EPOCH, self.name), np.float64)

    def dates(self, seconds: Seconds) -> NDArray:
        if self.name is None:
            return np.rint(seconds * 1000).astype("M8[ms]").astype("M8[us]")
        return cftime.num2date(seconds, _EPOCH, self.name)

    def month_start(self, months: NDArray[np.int64]) -> Seconds:
        if self.name is None:
            return self.seconds((months - _EPOCH_MONTH).astype("M8[M]"))
        distinct, place = np.unique(months, return_inverse=True)
        firsts = [cftime.datetime(m // 12, m % 12 + 1, 1, calendar=self.name) for m in distinct]
        return self.seconds(np.array(firsts))[place]

    def month(self, seconds: Seconds) -> NDArray[np.int64]:
        if self.name is None:
            return self.dates(seconds).astype("M8[M]").astype(np.int64) + _EPOCH_MONTH
        return np.array([date.year * 12 + date.month - 1 for date in self.dates(seconds)])

    def same_dates(self, seconds: Seconds, other: "Calendar") -> Seconds:
        """Another calendar's moments in this one. A day that it lacks shrinks to nothing."""
        if other == self:
            return seconds
        months = other.month(seconds)
        moved = self.month_start(months) + seconds - other.month_start(months)
        return np.minimum(moved, self.month_start(months + 1))


class Periods(NamedTuple):
    """The time that each step of a series covers."""

    step: Step
    calendar: Calendar
    start: Seconds
    end: Seconds

    def __str__(self) -> str:
        first, last = self.calendar.dates(np.array([self.start.min(), self.end.max()]))
        return f"{str(first)[:10]} to {str(last)[:10]}"


def duration(step: Step) -> float:
    """A step's nominal length in seconds."""
    return step.size * {"month": _YEAR / 12, "composite": DAY}.get(step.unit, 1)


def read_periods(ds: xr.Dataset, dim: Hashable) -> Periods:
    """The periods of a dated axis: its bounds, or else the steps in which its stamps fall."""
    stamps = time_coordinate(ds, dim).values
    calendar = Calendar(None if stamps.dtype.kind == "M" else stamps[0].calendar)
    declared = bounds_name(ds[dim].variable)
    bounds = time_bounds(ds, dim)
    if bounds is not None:
        start, end = np.sort(calendar.seconds(bounds)).T
        if (end > start).all():
            middles = xr.Dataset(coords={dim: calendar.dates((start + end) / 2)})
            step = read_time_axis(middles, dim).step
            return Periods(
                step._replace(phase=_phase(step, calendar.dates(start))), calendar, start, end
            )

    axis = read_time_axis(ds, dim)
    step = axis.step._replace(phase=_phase_of_stamps(axis.step, stamps, dim))
    order = np.argsort(axis.slots)
    slots = axis.slots - axis.slots.min()
    origin = _origin(step, calendar, stamps[order], slots[order])
    edges = _edges(step, calendar, origin, np.arange(slots.max() + 2))
    start, end = edges[slots], edges[slots + 1]
    lost_bounds = declared and bounds is None and step.unit == "month"
    if lost_bounds and np.array_equal(start, calendar.seconds(stamps)):
        warnings.warn(
            f"The bounds {declared!r} of {dim!r} are absent, so each stamp is taken to start "
            "its period. If it marks the end, as in CESM, pass the Dataset that holds the bounds.",
            stacklevel=2,
        )
    return Periods(step, calendar, start, end)


def time_bounds(ds: xr.Dataset, dim: Hashable) -> NDArray | None:
    """[step, edge] the dates that bound each step, if the dataset holds them."""
    name = bounds_name(ds[dim].variable) or f"{dim}_bnds"
    bounds = ds.variables.get(name, ds.variables.get(f"{dim}_bounds"))
    if bounds is None or bounds.ndim != 2 or dim not in bounds.dims:
        return None
    with warnings.catch_warnings():
        # On opening the file xarray said that it needs cftime, and says so again for each chunk.
        warnings.filterwarnings("ignore", "Unable to decode time axis", xr.SerializationWarning)
        bounds = bounds.compute()
    return bounds.transpose(dim, ...).values if is_dated(bounds) else None


def read_frequency(freq: str) -> tuple[Step, float]:
    """The step that a pandas frequency names, and the month or second at which one begins."""
    parts = {"half-month": 2, "SMS": 2, "SME": 2, "dekad": 3}
    if isinstance(freq, str) and freq in parts:
        return Step("month", 1 / parts[freq], 12 * parts[freq]), 0
    try:
        offset = pd.tseries.frequencies.to_offset({"M": "MS", "Y": "YS"}.get(freq, freq))
        kind = offset.rule_code.partition("-")[0]
        if offset.n < 1:
            raise ValueError(freq)
        if kind in ("MS", "ME", "QS", "QE", "YS", "YE"):
            size = {"M": 1, "Q": 3, "Y": 12}[kind[0]] * offset.n
            anchor = getattr(offset, "startingMonth", getattr(offset, "month", None))
            return Step("month", size, 12 / size), anchor - kind.endswith("S") if anchor else 0
        if kind == "W":
            # A pandas week is named for its last day, and 1970 began on a Thursday.
            length, first = 7 * DAY * offset.n, (getattr(offset, "weekday", 6) - 2) * DAY
        else:
            length, first = offset.nanos / 1e9, 0.0
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"freq={freq!r} is not a regular step. Use a pandas frequency such as '6h', 'D', 'W', "
            "'MS', 'QS-DEC' or 'YS', or 'half-month' or 'dekad'."
        ) from error
    return Step("second", length, _YEAR / length), first


def anchor_of(periods: Periods, calendar: Calendar) -> float:
    """The month, or the second, at which one of the periods begins."""
    start = periods.start.min(keepdims=True)
    if periods.step.unit == "month":
        return float(periods.calendar.month(start + 14 * DAY)[0])
    return float(calendar.same_dates(start, periods.calendar)[0])


def regular_periods(
    step: Step, anchor: float, calendar: Calendar, first: float, last: float
) -> Periods:
    """Unbroken periods of a step that cover the time between two moments."""
    month = calendar.month(np.array([first]))[0]
    if step.unit == "second":
        origin = first - (first - anchor) % step.size
    elif step.unit == "composite":
        origin = month // 12 * (step.per_year or 1) - 1
    else:
        origin = month - (month - anchor) % step.size if step.size >= 1 else month / step.size
    spare = (step.per_year or 0) if step.unit == "composite" else 0
    count = 1.05 * (last - first) / duration(step) + spare + 6
    edges = _edges(step, calendar, origin, np.arange(int(count)))
    inside = (edges[1:] > first) & (edges[:-1] < last)
    return Periods(step, calendar, edges[:-1][inside], edges[1:][inside])


def period_overlap(target: Periods, source: Periods) -> tuple[csr_array, Seconds]:
    """The share of each target period that each source period covers, and the former's length."""
    edges = source.calendar.same_dates(np.append(target.start, target.end[-1]), target.calendar)
    lengths = np.diff(edges)
    first = (np.searchsorted(edges, source.start, side="right") - 1).clip(min=0)
    count = (np.searchsorted(edges, source.end).clip(max=lengths.size) - first).clip(min=0)
    column = np.repeat(np.arange(count.size), count)
    row = np.arange(column.size) + (first - np.cumsum(count) + count)[column]
    shared = np.minimum(edges[row + 1], source.end[column])
    shared -= np.maximum(edges[row], source.start[column])
    # Bounds that jitter must not let a neighbour in.
    real = shared > 1e-3 * np.minimum(lengths[row], (source.end - source.start)[column])
    row, column = row[real], column[real]
    shares = csr_array((shared[real] / lengths[row], (row, column)), (lengths.size, count.size))
    return shares, lengths


def _phase(step: Step, starts: NDArray) -> float:
    """The days into January at which composites with these starts begin, if they all agree."""
    if step.unit != "composite":
        return 0.0
    days = np.unique(read_dates(starts).day_of_year % step.size // 1)
    return float(days[0]) if days.size == 1 else 0.0


def _phase_of_stamps(step: Step, stamps: NDArray, dim: Hashable) -> float:
    """Stamps start their composites, unless they suit the middles or ends of 1 January's."""
    phase = _phase(step, stamps)
    if (step.size, phase) == _AQUA:
        warnings.warn(
            f"{dim!r} has no bounds and is stamped on days 9, 25, ... of the year, which are taken "
            "to start 16-day composites, as in MODIS Aqua. If they mark the middles of composites "
            "from 1 January, subtract 8 days from them.",
            stacklevel=2,
        )
        return phase
    return 0.0 if phase in (step.size // 2, (step.size - 1) // 2, step.size - 1) else phase


def _origin(step: Step, calendar: Calendar, stamps: NDArray, slots: NDArray[np.int64]) -> float:
    """Where the first period begins, in the terms that ``_edges`` takes."""
    if step.unit == "second":
        seconds = calendar.seconds(stamps)
        unit = min(step.size, DAY)
        if DAY % unit:
            return float(seconds[0])
        return float(np.max(seconds // unit * unit - slots * step.size))
    dates = read_dates(stamps)
    if step.unit == "composite" or step.size <= 1:
        return first_period(step, dates, slots)
    # Seasons and years are stamped at their start, their end or their middle.
    month = first_period(Step("month", 1, 12), dates, slots * int(step.size))
    share = np.median(dates.month_share)
    if step.size % 12 == 0 and month % 12 in (5, 6):
        return month - month % 12
    if share < 0.1:
        return month
    return month + 1 - step.size if share > 0.9 else month - step.size // 2


def _edges(step: Step, calendar: Calendar, origin: float, count: NDArray[np.int64]) -> Seconds:
    """The starts of periods counted from an origin: a second, a month or a period's number."""
    if step.unit == "second":
        return origin + count * step.size
    if step.unit == "composite":
        year, part = np.divmod(round(origin) + count, round(step.per_year or 1))
        return calendar.month_start(year * 12) + (part * step.size + step.phase) * DAY
    if step.size >= 1:
        return calendar.month_start(round(origin) + count * round(step.size))
    parts = round(1 / step.size)
    month, part = np.divmod(round(origin) + count, parts)
    return calendar.month_start(month) + part * PART_DAYS[parts] * DAY

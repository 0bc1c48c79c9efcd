"""The common step of a set of time stamps, and each stamp's place on a regular axis."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import cftime
import numpy as np
import pandas as pd
from numpy.typing import NDArray

DAY = 86400.0
# The days in each of a month's halves or dekads, but the last.
PART_DAYS = {1: 31, 2: 15, 3: 10}
_YEAR_DAYS = {"360_day": 360.0, "noleap": 365.0, "all_leap": 366.0, "julian": 365.25}
# How far a stamp may sit from its place, in steps.
_TOLERANCE = 0.25
# Months and their parts are uneven, so even faultless stamps miss their places by this much.
_UNEVENNESS = 0.1


class Dates(NamedTuple):
    """Stamps of any calendar as plain numbers. Days count from zero and carry the time of day."""

    seconds: NDArray[np.float64]  # since the first stamp
    year: NDArray[np.int64]
    month: NDArray[np.int64]  # 0 to 11
    month_share: NDArray[np.float64]  # how much of the month has passed
    day_of_year: NDArray[np.float64]
    year_days: float  # the calendar's mean year
    day_of_month: NDArray[np.float64]


class Step(NamedTuple):
    """A regular step.

    ``"month"`` steps are multiples or parts of calendar months. ``"composite"`` steps are
    ``size`` days long and restart ``phase`` days into each January. ``"second"`` steps are of
    fixed length. ``"number"`` steps have no calendar.
    """

    unit: Literal["month", "composite", "second", "number"]
    size: float
    per_year: float | None
    phase: float = 0.0

    @property
    def per_day(self) -> float | None:
        """Steps in a day, where a day has several."""
        return DAY / self.size if self.unit == "second" and self.size < 0.75 * DAY else None

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.size:.3g}"
        if self.unit == "composite":
            return f"{self.size:g} days, restarting each year"
        if self.unit == "month" and self.size < 1:
            return "1 half-month" if self.size == 0.5 else "1 dekad"
        units = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}
        lengths = {"year": 12, "month": 1} if self.unit == "month" else units
        name = next((name for name in lengths if self.size % lengths[name] == 0), "second")
        count = self.size / lengths[name]
        return f"{count:g} {name}{'' if count == 1 else 's'}"


class Placement(NamedTuple):
    """Sorted stamps placed on the regular axis of a step."""

    step: Step
    slots: NDArray[np.int64]  # from zero
    misfit: NDArray[np.float64]  # each stamp's distance from its place, in steps

    @property
    def strays(self) -> NDArray[np.intp]:
        """The stamps that are off the axis, or share a place with the one before."""
        crowded = np.diff(self.slots, prepend=-1) == 0
        return np.flatnonzero((self.misfit > _TOLERANCE) | crowded)


def read_dates(stamps: NDArray[np.generic]) -> Dates:
    """Take datetime64 or cftime stamps apart."""
    if stamps.dtype.kind == "M":
        years, months = stamps.astype("M8[Y]"), stamps.astype("M8[M]")
        day = np.timedelta64(1, "D")
        month_days = ((months + np.timedelta64(1, "M")).astype("M8[D]") - months) / day
        return Dates(
            seconds=(stamps - stamps[0]) / day * DAY,
            year=years.astype(np.int64) + 1970,
            month=months.astype(np.int64) % 12,
            month_share=(stamps - months) / day / month_days,
            day_of_year=(stamps - years) / day,
            year_days=365.2425,
            day_of_month=(stamps - months) / day,
        )
    fields = np.array(
        [(t.year, t.month - 1, t.day - 1, t.dayofyr - 1, t.daysinmonth) for t in stamps]
    )
    year, month, day_of_month, day_of_year, month_days = fields.T
    clock = np.array([t.hour * 3600 + t.minute * 60 + t.second for t in stamps]) / DAY
    first: cftime.datetime = stamps[0]
    return Dates(
        seconds=np.array([(t - first).total_seconds() for t in stamps]),
        year=year,
        month=month,
        month_share=(day_of_month + clock) / month_days,
        day_of_year=day_of_year + clock,
        year_days=_YEAR_DAYS.get(first.calendar, 365.2425),
        day_of_month=day_of_month + clock,
    )


def part_of_month(dates: Dates, parts: int) -> NDArray[np.int64]:
    """The half or the dekad of its month in which each stamp falls, from zero."""
    return np.minimum(dates.day_of_month // PART_DAYS[parts], parts - 1).astype(np.int64)


def first_period(step: Step, dates: Dates, slots: NDArray[np.int64]) -> int:
    """The number, since year 0, of the month, part of a month or composite at slot zero."""
    if step.unit == "composite":
        per_year = round(step.per_year or 1)
        within = np.minimum(dates.day_of_year // step.size, per_year - 1).astype(np.int64)
        periods = dates.year * per_year + within
    else:
        parts = max(round(1 / step.size), 1)
        periods = (
            (dates.year * 12 + dates.month) * parts + part_of_month(dates, parts)
        ) // math.ceil(step.size)
    # Jitter, or a half-month stamped on the 15th, puts some stamps just before their period.
    return int(np.quantile(periods - slots, 0.9, method="higher"))


def place_numbers(values: NDArray[np.float64]) -> Placement:
    """Place sorted numbers. Each is judged against its neighbour, so sampling may drift."""
    size = usual_gap(values)
    gaps = np.diff(values, prepend=values[0]) / size
    whole = np.rint(gaps)
    return Placement(
        Step("number", size, None), np.cumsum(whole, dtype=np.int64), abs(gaps - whole)
    )


def without_typos(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Numbers in their given order, each rare stray moved to the one place left free for it."""
    ordered = np.sort(values)
    if values.size < 30 or not place_numbers(ordered).strays.size:
        return values
    size = usual_gap(ordered)
    middle = (values[:-2] + values[2:]) / 2
    one_free = abs(abs(values[2:] - values[:-2]) / size - 2) <= _TOLERANCE
    typos = np.flatnonzero(one_free & (abs(values[1:-1] - middle) / size > _TOLERANCE))
    mended = values.copy()
    mended[typos + 1] = middle[typos]
    in_order = abs(np.sign(np.diff(mended)).sum()) == values.size - 1
    return mended if in_order and typos.size <= values.size / 30 else values


def place_dates(dates: Dates) -> Placement:
    """Place sorted dates on whichever kind of step fits them best."""

    def badness(placement: Placement) -> tuple[int, float]:
        allowance = _UNEVENNESS if placement.step.unit == "month" else 0.0
        # Rounded, so that an exact tie goes to the calendar's step.
        return placement.strays.size, round(placement.misfit.max() - allowance, 6)

    return min([*_calendar_placements(dates), _fixed_placement(dates)], key=badness)


def usual_gap(values: NDArray[np.float64]) -> float:
    """The shortest gap that is common: breaks may outnumber it, strays must not set it."""
    gaps = np.diff(values)
    short = np.quantile(gaps, 0.25, method="lower")
    return float(np.median(gaps[abs(gaps - short) <= _TOLERANCE * short]))


def _calendar_placements(dates: Dates) -> Iterator[Placement]:
    days = usual_gap(dates.seconds) / DAY
    months = (dates.year - dates.year[0]) * 12 + dates.month + dates.month_share
    if days > 27:
        size = max(1, round(days * 12 / dates.year_days))
        yield _snap(Step("month", size, 12 / size), months / size)
    elif days > 1.5:
        for parts in (2, 3):
            if round(30 / days) == parts:
                yield _snap(Step("month", 1 / parts, 12 * parts), months * parts)
        size = round(days)
        steps = min(int(dates.year_days), 365) / size
        # The days left over at the end of a year make a short step, or join the last one.
        # Where no winter shows which, the nearer count comes first and wins.
        for per_year in dict.fromkeys([round(steps), math.ceil(steps), math.floor(steps)]):
            within_year = dates.day_of_year / size
            position = (dates.year - dates.year[0]) * per_year + within_year
            if dates.year[-1] > dates.year[0]:
                yield _snap(Step("composite", size, per_year), position, slack=2.0)


def _fixed_placement(dates: Dates) -> Placement:
    gap = usual_gap(dates.seconds)
    # Clock jitter must not add up along the record: steps are whole days, hours or minutes.
    size = next(
        (
            round(gap / unit) * unit
            for unit in (DAY, 3600.0, 60.0, 1.0)
            if abs(gap - round(gap / unit) * unit) < 0.02 * min(gap, unit)
        ),
        gap,
    )
    return _snap(Step("second", size, dates.year_days * DAY / size), dates.seconds / size)


def _snap(step: Step, position: NDArray[np.float64], slack: float = 1.0) -> Placement:
    """Round positions, in steps, after removing the offset that they share."""
    offset = np.angle(np.exp(2j * np.pi * position).mean()) / (2 * np.pi)
    slots = np.rint(position - offset)
    misfit = abs(position - offset - slots)
    # Only a composite year's short last step has reason to sit far from its place.
    last_of_year = np.isin(slots % (step.per_year or 1), (0, (step.per_year or 1) - 1))
    misfit = np.where(last_of_year, misfit / slack, misfit)
    return Placement(step, (slots - slots[0]).astype(np.int64), misfit)


def frequency_code(seconds: float) -> str:
    """The pandas and xarray frequency nearest to a gap, for use in a remedy."""
    if seconds > 27 * DAY:
        return "YS" if seconds > 300 * DAY else "MS"
    if seconds > 0.75 * DAY:
        return f"{round(seconds / DAY)}D"
    return pd.tseries.frequencies.to_offset(pd.Timedelta(seconds=max(round(seconds), 1))).freqstr

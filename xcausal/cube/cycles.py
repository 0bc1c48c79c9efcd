"""The cycles and trend that a time axis calls for."""

import math
import warnings
from dataclasses import asdict, dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from xcausal.arguments import check_count, check_flag
from xcausal.cube.steps import Dates
from xcausal.cube.timeaxis import TimeAxis
from xcausal.kernels.cycles import Calendar

ANNUAL_HARMONICS = 18  # twelve miss sharp onsets
DAILY_HARMONICS = 16
MAX_TREND_DEGREE = 12
MAX_BASIS_BYTES = 2**31


@dataclass(frozen=True)
class Anomalies:
    """What to remove from each series before testing it.

    Parameters
    ----------
    seasonal : bool
        Remove the annual cycle: a mean for each month, or harmonics for shorter steps.
    daily : bool
        Remove the daily cycle, as it changes with the season, where a day has several steps.
    trend : bool or int
        Remove a polynomial trend. True is a line, plus a degree for each decade, or for each
        30 steps if that is longer. From ten years on, the slope may also differ by season.
    harmonics : int, optional
        How many annual harmonics to fit, in place of the automatic choice.
    period : float, optional
        The steps in a year, for a time axis of plain numbers: 12 for monthly data.
    """

    seasonal: bool = True
    daily: bool = True
    trend: bool | int = True
    harmonics: int | None = None
    period: float | None = None

    def __post_init__(self) -> None:
        check_flag("seasonal", self.seasonal)
        check_flag("daily", self.daily)
        if not isinstance(self.trend, bool | np.bool_):
            check_count("trend", self.trend)
        if self.harmonics is not None:
            check_count("harmonics", self.harmonics, least=1)
        if self.period is not None and not self.period >= 2:
            raise ValueError(f"period={self.period} must be at least 2 steps, such as 12.")
        # A result stores these as JSON, which takes none of numpy's scalars.
        for name, value in asdict(self).items():
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())


def check_anomalies(anomalies: bool | Anomalies, axis: TimeAxis) -> Anomalies | None:
    """The ``anomalies`` argument as options, or None to take the data as they are."""
    if isinstance(anomalies, Anomalies):
        return anomalies
    if not isinstance(anomalies, bool | np.bool_):
        raise TypeError(f"anomalies={anomalies!r} must be True, False or xcausal.Anomalies(...).")
    if anomalies and axis.step.per_year is None and str(axis.dim).lower() != "year":
        warnings.warn(
            f"{axis.dim!r} holds no dates, so only a trend is removed. For seasonal data give it "
            "dates or pass anomalies=xcausal.Anomalies(period=steps_per_year); otherwise "
            "anomalies=xcausal.Anomalies(seasonal=False) says so.",
            stacklevel=5,
        )
    return Anomalies() if anomalies else None


def build_calendar(axis: TimeAxis, dates: Dates | None, options: Anomalies | None) -> Calendar:
    """The functions to remove and the groups of like steps. ``dates`` are those of the stamps."""
    per_year = (options and options.period) or axis.step.per_year
    season, phase = _groups(axis, dates, per_year)
    functions = np.empty((axis.length, 0)) if options is None else _basis(axis, per_year, options)
    if options is not None and not options.seasonal:
        phase = np.arange(axis.length)
    basis = np.ascontiguousarray(functions.T)
    # einsum keeps clear of BLAS, whose idle threads would spin beside the kernels.
    products = np.einsum("it,jt->ij", basis, basis) if basis.size < 1e6 else basis @ basis.T
    return Calendar(basis, products, _shift(basis), season, phase, *_repetition(basis, per_year))


def _shift(basis: NDArray) -> NDArray:
    """The matrix that takes the functions a step on, as sums of waves and polynomials allow."""
    functions, length = basis.shape
    if length <= 2 * functions or not functions:
        return np.empty((0, functions))
    # A run of steps and a scatter of them settle it; all steps then check it.
    scatter = np.arange(3 * functions) * (math.sqrt(5) - 1) / 2 % 1 * (length - 1)
    steps = np.append(np.arange(functions), scatter.astype(int))
    shift = np.linalg.lstsq(basis[:, steps].T, basis[:, steps + 1].T)[0]
    pieces = (basis[:, first : first + 257] for first in range(0, length - 1, 256))
    error = max(abs(shift.T @ piece[:, :-1] - piece[:, 1:]).max() for piece in pieces)
    return shift if error < 1e-10 and abs(shift).max() < 100 else shift[:0]


def _repetition(basis: NDArray, per_year: float | None) -> tuple[int, int]:
    """Some whole years, and how many leading functions repeat after them."""
    length = basis.shape[1]
    # Long enough for a loop over it to vectorise.
    period = round(per_year * math.ceil(48 / per_year)) if per_year else length
    if 2 * period > length:
        return length, 0
    repeats = (abs(basis[:, period:] - basis[:, :-period]) < 1e-13).all(axis=1)
    return period, int(np.cumprod(repeats).sum())


def _groups(axis: TimeAxis, dates: Dates | None, per_year: float | None) -> tuple[NDArray, NDArray]:
    """Each step's season (month and, within a day, time of day) and place in the year."""
    step = np.arange(axis.length)
    if per_year is None or per_year <= 1:
        return np.zeros_like(step), step
    in_year = (step + axis.year_offset) % per_year
    month, phase = (in_year * 12 // per_year).astype(np.int64), in_year.astype(np.int64)
    if dates is not None and axis.step.unit == "second":
        # Fixed steps drift against the calendar, so the stamps decide. Absent steps hold no data.
        slots = np.sort(axis.slots)
        month[slots] = dates.month
        phase[slots] = dates.day_of_year * per_year / dates.year_days + 1e-6
    if per_day := axis.step.per_day:
        parts = min(round(per_day), 48)
        month = month * parts + ((step + axis.day_offset) % per_day * parts // per_day).astype(int)
    return np.unique(month, return_inverse=True)[1], phase


def _basis(axis: TimeAxis, per_year: float | None, options: Anomalies) -> NDArray:
    """[step, function], the constant first and the dispensable last."""
    step = np.arange(axis.length)
    years = axis.length / per_year if per_year else 0.0
    # Counting whole years keeps the fit the same when the last months are selected away.
    whole_years = math.ceil(years - 0.02)
    span = whole_years * per_year if per_year and years > 1 else axis.length
    time = 2 * step / span - 1
    turn = (step + axis.year_offset) / (per_year or 1)

    degree = int(options.trend)
    if options.trend is True:
        # Annual records have too few steps for a degree each decade.
        degree = min(1 + whole_years // 10, 1 + round(span) // 30, MAX_TREND_DEGREE)
    cycle: NDArray = np.ones((axis.length, 1))
    modulation = legvander(time, 1)
    if options.seasonal and per_year and per_year > 1.5:
        _check_years(axis, per_year, whole_years)
        steps = axis.length if axis.slots.size == axis.length else span
        harmonics = options.harmonics or _harmonic_count(per_year, whole_years, steps)
        if years < 0.98:
            # Part of a year cannot tell harmonics apart; polynomials give the same resolution.
            cycle = legvander(time, math.ceil(2 * harmonics * years))
            modulation = legvander(time, 1 + math.ceil(5 * years))
            degree = 0
        elif per_year == round(per_year) and harmonics >= per_year // 2:
            # As many harmonics as the year has steps are a mean for each step.
            cycle = np.eye(round(per_year))[(step + round(axis.year_offset)) % round(per_year)]
            cycle[:, 0] = 1.0
        else:
            cycle = _harmonics(turn, min(harmonics, int(per_year // 2)))
            modulation = _harmonics(turn, 6)

    parts = [cycle, legvander(time, degree)[:, 1:]]
    if options.trend is True and cycle.shape[1] > 4 and whole_years >= 10:
        parts.append(time[:, None] * _harmonics(turn, 2)[:, 1:])
    if options.daily and (per_day := axis.step.per_day) and axis.length >= 2 * per_day:
        count = min(DAILY_HARMONICS, int(per_day // 2))
        _check_size(axis, sum(part.shape[1] for part in parts) + 2 * count * modulation.shape[1])
        daily = _harmonics((step + axis.day_offset) / per_day, count)[:, 1:]
        for k, wave in enumerate(daily.T):
            # The sharper a wave, the faster it changes as sunrise moves through the year.
            factors = modulation if years < 0.98 else modulation[:, : 5 + 2 * ((k + 2) // 4)]
            parts.append(wave[:, None] * factors)
    return np.hstack(parts)


def _harmonic_count(per_year: float, whole_years: int, steps: float) -> int:
    """A short record gets all harmonics or few: removing a wide band leaves the rest correlated."""
    if whole_years >= 2 and (per_year <= 75 or steps < 20 * ANNUAL_HARMONICS):
        return int(per_year // 2)
    return max(5, min(ANNUAL_HARMONICS, round(steps) // 60))


def _harmonics(turn: NDArray, count: int) -> NDArray:
    """The constant, then a cosine and a sine for each of so many cycles per turn."""
    angles = 2 * np.pi * (turn % 1)[:, None] * np.arange(1, count + 1)
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(turn), -1)
    return np.column_stack([np.ones(len(turn)), waves])


def _check_years(axis: TimeAxis, per_year: float, whole_years: int) -> None:
    unbroken = axis.slots.size == axis.length
    if per_year < 13 and (whole_years < 3 or (unbroken and axis.length < 3 * int(per_year))):
        raise ValueError(
            f"{axis.length} steps of {axis.step} are under three years, too few to tell the "
            "seasonal cycle from anomalies. Use a longer record, or anomalies=False for data "
            "whose cycle is removed already."
        )


def _check_size(axis: TimeAxis, functions: int) -> None:
    size = 8 * functions * axis.length
    if size > MAX_BASIS_BYTES:
        raise ValueError(
            f"The cycles of {axis.length:,} steps of {axis.step} take {size / 2**30:.1f} GiB; "
            f"the limit is {MAX_BASIS_BYTES / 2**30:.0f} GiB. Select a period, or resample."
        )

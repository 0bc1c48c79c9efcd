import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from xcausal.cube.timeaxis import find_time_dim, read_time_axis

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]


def axis_of(stamps, **attrs):
    return read_time_axis(xr.Dataset(coords={"time": ("time", stamps, attrs) if attrs else stamps}))


def days_of_month(days, years=6):
    """Stamps on these days of every month; 31 is the last."""
    months = pd.date_range("2001", periods=12 * years, freq="MS")
    return pd.DatetimeIndex([m.replace(day=min(d, m.days_in_month)) for m in months for d in days])


def composites(size, per_year, first_day=0, years=6):
    days = pd.to_timedelta(first_day + size * np.arange(per_year), "D")
    return pd.DatetimeIndex([pd.Timestamp(2001 + y, 1, 1) + d for y in range(years) for d in days])


def regular(freq, periods):
    return pd.date_range("2001", periods=periods, freq=freq)


# Name: stamps that start with the year, the step's description, steps per year.
AXES = {
    "10 minutes": (regular("10min", 2000), "10 minutes", 52594.92),
    "half-hours": (regular("30min", 2000), "30 minutes", 17531.64),
    "6 hours": (regular("6h", 2000), "6 hours", 1460.97),
    "days": (regular("D", 2200), "1 day", 365.2425),
    "noons": (regular("D", 2200) + pd.Timedelta("12h"), "1 day", 365.2425),
    "weeks": (regular("W-MON", 320), "7 days", 52.1775),
    "plain 10 days": (regular("10D", 220), "10 days", 36.52425),
    "plain 30 days": (regular("30D", 150), "30 days", 12.17475),
    "pentads": (composites(5, 73), "5 days, restarting each year", 73),
    "mid-pentads": (composites(5, 73, 2), "5 days, restarting each year", 73),
    "52 weeks": (composites(7, 52), "7 days, restarting each year", 52),
    "8 days": (composites(8, 46), "8 days, restarting each year", 46),
    "mid-8 days": (composites(8, 46, 4), "8 days, restarting each year", 46),
    "16 days": (composites(16, 23), "16 days, restarting each year", 23),
    "mid-16 days": (composites(16, 23, 8), "16 days, restarting each year", 23),
    "dekads": (days_of_month([1, 11, 21]), "1 dekad", 36),
    "mid-dekads": (days_of_month([5, 15, 25]), "1 dekad", 36),
    "dekad ends": (days_of_month([10, 20, 31]), "1 dekad", 36),
    "1st and 15th": (days_of_month([1, 15]), "1 half-month", 24),
    "1st and 16th": (days_of_month([1, 16]), "1 half-month", 24),
    "mid-halves": (days_of_month([8, 23]), "1 half-month", 24),
    "half ends": (days_of_month([15, 31]), "1 half-month", 24),
    "month starts": (days_of_month([1]), "1 month", 12),
    "mid-months": (days_of_month([16]), "1 month", 12),
    "month ends": (days_of_month([31]), "1 month", 12),
    "last seconds": (days_of_month([31]) + pd.Timedelta("23:59:59"), "1 month", 12),
    "quarters": (regular("QS", 40), "3 months", 4),
    "years": (regular("YS", 40), "1 year", 1),
    "year ends": (regular("YE", 40), "1 year", 1),
}
SEASONAL = [name for name, (_, _, per_year) in AXES.items() if 12 <= per_year < 400]


@pytest.mark.parametrize("name", AXES)
def test_steps(name):
    stamps, step, per_year = AXES[name]
    axis = axis_of(stamps)
    assert str(axis.step) == step
    assert axis.step.per_year == pytest.approx(per_year)
    assert axis.slots.tolist() == list(range(stamps.size))
    assert (axis.length, axis.year_offset) == (stamps.size, 0)


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize(
    ("freq", "step"),
    [("3h", "3 hours"), ("D", "1 day"), ("MS", "1 month"), ("ME", "1 month"), ("YS", "1 year")],
)
def test_calendars(calendar, freq, step):
    stamps = xr.date_range("1896", periods=500, freq=freq, calendar=calendar, use_cftime=True)
    axis = axis_of(stamps)
    assert str(axis.step) == step
    assert axis.slots.tolist() == list(range(500))


@given(st.sampled_from(list(AXES)), st.integers(0, 2**32), st.floats(0, 0.5), st.booleans())
def test_dropped_shuffled_and_jittered_stamps_keep_their_slots(name, seed, share, jitter):
    stamps, step, _ = AXES[name]
    rng = np.random.default_rng(seed)
    kept = rng.permutation(np.flatnonzero(rng.random(stamps.size) >= share))
    axis = axis_of(stamps[kept] + pd.to_timedelta(jitter * rng.integers(-5, 6, kept.size), "s"))
    assert str(axis.step) == step
    np.testing.assert_array_equal(axis.slots - axis.slots.min(), kept - kept.min())


@given(st.sampled_from(list(AXES)), st.integers(0, 2**32))
def test_short_records_have_no_false_gaps(name, seed):
    stamps, rng = AXES[name][0], np.random.default_rng(seed)
    first, count = rng.integers(stamps.size - 30), rng.integers(2, 30)
    assert axis_of(stamps[first : first + count]).slots.tolist() == list(range(count))


@pytest.mark.parametrize("name", SEASONAL)
@pytest.mark.parametrize("months", [(6, 7, 8), (7, 8), (12, 1, 2), (4, 5, 6, 7, 8, 9)])
def test_selected_seasons_keep_their_slots(name, months):
    stamps, step, _ = AXES[name]
    kept = np.flatnonzero(stamps.month.isin(months))
    axis = axis_of(stamps[kept])
    assert str(axis.step) == step
    np.testing.assert_array_equal(axis.slots, kept)
    assert axis.year_offset == 0


def test_absent_nights_keep_their_slots():
    stamps = regular("30min", 48 * 40)
    kept = np.flatnonzero((stamps.hour >= 6) & (stamps.hour < 18))
    axis = axis_of(stamps[kept])
    np.testing.assert_array_equal(axis.slots, kept)
    assert (axis.step.per_day, axis.day_offset) == (48, 0)


def test_absent_leap_days_are_gaps():
    stamps = regular("D", 2200)
    kept = np.flatnonzero((stamps.month != 2) | (stamps.day != 29))
    np.testing.assert_array_equal(axis_of(stamps[kept]).slots, kept)


def test_offsets_count_from_the_start_of_the_year_and_day():
    assert axis_of(AXES["1st and 15th"][0][5:]).year_offset == 5
    assert axis_of(AXES["8 days"][0][45:]).year_offset == 45
    assert axis_of(AXES["last seconds"][0][11:]).year_offset == 11
    axis = axis_of(regular("30min", 500)[61:])
    assert (axis.year_offset, axis.day_offset) == (61, 13)


@pytest.mark.parametrize(("freq", "step"), [("h", "1 hour"), ("D", "1 day"), ("MS", "1 month")])
def test_daylight_saving_leaves_no_gap(freq, step):
    axis = axis_of(pd.date_range("2020", "2022", freq=freq, tz="Europe/Berlin"))
    assert str(axis.step) == step
    assert (np.diff(axis.slots) == 1).all()
    assert axis.year_offset == 0 or freq == "h"


def test_periods_and_dates():
    assert str(axis_of(pd.period_range("2000", periods=30, freq="M")).step) == "1 month"
    assert str(axis_of(regular("D", 30).date).step) == "1 day"


def test_plain_numbers():
    assert axis_of([5, 4, 3, 0]).slots.tolist() == [5, 4, 3, 0]
    assert axis_of(np.arange(1982, 2000, 1 / 12, dtype="float32")).step.per_year == 12
    assert axis_of(np.arange(50) + 0.5, units="months since 1960-01-01").step.per_year == 12
    assert str(axis_of(np.arange(50), units="days since 2000-01-01").step) == "1 day"
    assert str(axis_of(pd.to_timedelta(np.arange(50), "h")).step) == "1 hour"


def test_paramecium_sampling_drifts_but_has_no_gap(data_dir):
    time = pd.read_csv(data_dir / "tables/paramecium_didinium.csv")["time"]
    with pytest.warns(UserWarning, match=r"15\.99"):
        assert axis_of(time.to_numpy()).slots.tolist() == list(range(71))


@pytest.mark.parametrize("name", ["time", "valid_time", "date", "anything"])
def test_time_is_found_under_any_name(name):
    assert find_time_dim(xr.Dataset(coords={"x": [1, 2], name: regular("D", 3)})) == name


def test_brisbane_is_refused_with_a_remedy_that_works(data_dir):
    table = pd.read_csv(data_dir / "tables/brisbane_river.csv", index_col=0, parse_dates=True)
    ds = table.to_xarray()
    with pytest.raises(ValueError, match="280 repeated stamps: '2023-08-04 23:00") as error:
        read_time_axis(ds)
    code = re.search(r"table.resample\('(\w+)'\)", str(error.value))[1]
    means = table.resample(code).mean()
    assert read_time_axis(means.to_xarray()).length == len(means)
    assert code == "30min"


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (regular("D", 50).insert(9, pd.Timestamp("2001-01-09 11:00")), "no common step.*11:00"),
        (regular("MS", 9).insert(1, pd.Timestamp("2001-01-01 06:00")), "no common step.*'MS'"),
        (regular("MS", 40).union(regular("MS", 40) + pd.Timedelta("6h")), "xcausal.combine"),
        (np.random.default_rng(0).exponential(size=99).cumsum(), "no common step"),
        (regular("D", 9).insert(3, pd.NaT), "1 missing stamps"),
        (regular("D", 1), "no series"),
        (regular("min", 50).insert(50, pd.Timestamp("2101")), "the limit is"),
        (np.array([0, 1, 2, np.inf]), "missing stamps"),
    ],
)
def test_unusable_stamps_are_refused(stamps, message):
    with pytest.raises(ValueError, match=message):
        axis_of(stamps)

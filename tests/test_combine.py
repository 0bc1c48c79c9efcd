import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from xcausal.cube import blocks
from xcausal.cube.combine import combine

MONTHS = pd.date_range("2003", periods=24, freq="MS")
DAYS = pd.date_range("2003", "2004-12-31")


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("computed while it should be lazy")


def series(name, time, values=None):
    values = np.arange(len(time), dtype=float) if values is None else values
    return xr.DataArray(values, {"time": time}, "time", name)


def field(name, lat, lon, time=MONTHS):
    values = np.random.default_rng(0).normal(size=(len(time), len(lat), len(lon)))
    return xr.DataArray(values, {"time": time, "lat": lat, "lon": lon}, name=name)


def globe(name, size, west=-180, time=MONTHS):
    lon = west + np.arange(size / 2, 360, size)
    return field(name, np.arange(size / 2 - 90, 90, size), lon, time)


def area_mean(array):
    return array.weighted(np.cos(np.radians(array.lat))).mean(["lat", "lon"])


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "julian"])
@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_months_match_under_any_stamp_and_calendar(calendar, freq):
    other = xr.date_range("2003-03", periods=30, freq=freq, calendar=calendar, use_cftime=True)
    cube = combine(series("a", MONTHS + pd.Timedelta("14D")), series("b", other)[::-1])
    assert_array_equal(cube.time, MONTHS[2:])
    assert_array_equal(cube.a, np.arange(2, 24))
    assert_array_equal(cube.b, np.arange(22))


def test_days_match_by_date_across_calendars():
    noleap = xr.date_range("2003", "2004-12-31", calendar="noleap", use_cftime=True)
    cube = combine(series("b", noleap, noleap.day * 1.0), series("a", DAYS + pd.Timedelta("12h")))
    assert_array_equal(cube.time, DAYS)
    assert_array_equal(cube.b, np.where((DAYS.month == 2) & (DAYS.day == 29), np.nan, DAYS.day))


@pytest.mark.parametrize("how", ["mean", "sum", "min", "max"])
@pytest.mark.parametrize("freq", ["MS", "QS", "YS", "2MS"])
def test_aggregates_equal_resample(how, freq):
    daily = field("a", [0, 1], [0, 1], DAYS)
    cube = combine(daily, freq=freq, how={"a": how})
    assert_allclose(cube.a, getattr(daily.resample(time=freq), how)())


@pytest.mark.parametrize("day", ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"])
def test_weeks_end_on_the_day_that_names_them(day):
    starts = combine(series("a", DAYS), freq=f"W-{day}").indexes["time"]
    assert_array_equal(starts, starts.to_period(f"W-{day}").start_time)


def test_weeks_seasons_and_dekads():
    daily = series("a", DAYS)
    assert set(combine(daily, freq="W").time.dt.weekday.values) == {0}
    assert combine(daily, freq="QS-DEC").time.dt.month.values.tolist() == [3, 6, 9, 12, 3, 6, 9]
    assert_allclose(combine(daily, freq="dekad").a[:3], [4.5, 14.5, 25])
    seasons = daily.resample(time="QS-DEC").mean().rename("b")
    cube = combine(daily, seasons)
    assert_allclose(cube.a, cube.b)


@pytest.mark.parametrize("size", [8, 16])
def test_composites_count_by_overlap(size):
    stamps = DAYS[(DAYS.day_of_year - 1) % size == 0]
    ndvi = series("ndvi", stamps)
    daily = ndvi.reindex(time=DAYS, method="ffill")
    assert_allclose(combine(ndvi, freq="MS").ndvi, daily.resample(time="MS").mean())
    assert_allclose(combine(ndvi, freq="MS", how="sum").ndvi.sum(), ndvi.sum())
    cube = combine(daily.rename("daily"), ndvi)
    assert_array_equal(cube.time, stamps)
    assert_allclose(cube.daily, ndvi)


@pytest.mark.parametrize("bounded", [False, True])
def test_aqua_composites_start_on_their_stamps(bounded):
    stamps = DAYS[DAYS.day_of_year % 16 == 9]
    ndvi = series("ndvi", stamps)
    daily = ndvi.reindex(time=DAYS, method="ffill").rename("daily")
    if bounded:
        ends = stamps[1:].append(pd.DatetimeIndex(["2005-01-09"]))
        cube = combine(
            daily, ndvi.to_dataset().assign(time_bnds=(("time", "nv"), np.c_[stamps, ends]))
        )
    else:
        with pytest.warns(UserWarning, match="MODIS Aqua.*subtract 8 days"):
            cube = combine(daily, ndvi)
    assert_array_equal(cube.time, stamps[:-1])
    assert_allclose([cube.daily, cube.ndvi], [ndvi[:-1]] * 2)


@pytest.mark.parametrize(
    ("size", "stamped", "starts"),
    [(8, 4, 0), (8, 3, 0), (16, 7, 0), (5, 2, 0), (5, 4, 0), (16, 4, 4)],
)
def test_composite_stamps_are_middles_or_ends_where_they_can_be(size, stamped, starts):
    days = pd.date_range("2001", "2003-12-31")
    ndvi = series("ndvi", days[(days.day_of_year - 1) % size == stamped])
    cube = combine(ndvi)
    assert_array_equal(cube.time, ndvi.time - np.timedelta64(stamped - starts, "D"))
    assert_array_equal(cube.ndvi, ndvi)


def test_thin_periods_and_fills_are_missing():
    rain = series("rain", DAYS, np.ones(DAYS.size))
    rain[35:50], rain[60:63] = -9999, -999
    rain = rain.drop_isel(time=range(95, 115))[20:]
    cube = combine(rain, freq="MS", how="sum")
    assert_allclose(cube.rain[:4], [np.nan, 31, np.nan, 31])
    assert combine(rain, freq="MS", min_coverage=0).rain.values.tolist() == pytest.approx([1] * 24)
    assert combine(rain, freq="MS", missing_values=[]).rain[0] < -1000


def test_local_days_keep_their_dates():
    flow = pd.Series(np.arange(DAYS.size), DAYS.tz_localize("Australia/Sydney"))
    cube = combine(series("a", DAYS), flow=flow)
    assert_array_equal(cube.flow, cube.a)


def test_one_grid_in_other_conventions_is_not_blurred():
    a = globe("a", 7.2)
    b = a.rename("b").assign_coords(lon=a.lon % 360).sortby("lon").sortby("lat", ascending=False)
    b = b.assign_coords(lat=b.lat.astype("float32"), lon=b.lon.astype("float32"))
    cube = combine(a, b.rename(lat="latitude", lon="longitude", time="valid_time").T)
    # Before pandas 3, equal dates in different units make unequal indexes.
    a["time"] = a.time.astype(cube.time.dtype)
    xr.testing.assert_equal(cube.b.transpose(*a.dims), a)


def test_regridding_weighs_by_area_and_leaves_gaps_out():
    fine = globe("fine", 5, west=0)
    fine = fine.where(fine < 1)
    weights = np.cos(np.radians(fine.lat)) * fine.notnull()
    expected = (fine * weights).coarsen(lat=3, lon=3).sum() / weights.coarsen(lat=3, lon=3).sum()
    cube = combine(fine, globe("coarse", 15))
    assert_allclose(cube.fine, expected.roll(lon=12), atol=1e-12)


@pytest.mark.parametrize("grid", [4, 18, globe("any", 12, west=-6)])
def test_regridding_conserves_the_global_mean(grid):
    a = globe("a", 10, west=3)
    assert_allclose(area_mean(combine(a, grid=grid).a), area_mean(a), atol=1e-12)


def test_a_region_across_the_date_line():
    pacific = field("sst", np.arange(-9.5, 10), np.arange(160.5, 200))
    wrapped = pacific.assign_coords(lon=(pacific.lon + 180) % 360 - 180).sortby("lon")
    for region in (pacific, wrapped):
        cube = combine(region, globe("b", 10))
        assert cube.lon.values.tolist() == [-175, -165, 165, 175]
        assert_allclose(area_mean(cube.sst), area_mean(pacific))


@pytest.mark.parametrize("chunks", [{"time": 50}, {"lat": 5, "lon": 7}, None])
def test_lazy_and_unchanged_by_chunks(chunks, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "READ_SIZE", 50_000)
    daily, coarse = globe("a", 10, time=DAYS), globe("b", 36, west=0)
    daily = daily.where(daily < 1)
    daily.to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc", chunks=chunks) as opened:
        with dask.config.set(scheduler=refuse_to_compute):
            cube = combine(opened, coarse)
        assert cube.a.chunks
        xr.testing.assert_allclose(cube.compute(), combine(daily, coarse))


@pytest.mark.parametrize("layout", ["wide", "long", "indexed"])
def test_a_discharge_table_beside_basin_means(layout):
    means = series("rain", MONTHS).expand_dims(basin=["b", "a"], axis=1)
    means = means.assign_coords(lat=("basin", [1.0, 2.0]), lon=("basin", [3.0, 4.0]))
    wide = pd.DataFrame({"a": 1.0, "b": 2.0}, DAYS.rename("date"))
    long = wide.reset_index().melt("date", var_name="gauge", value_name="q")
    table = {"wide": wide, "long": long, "indexed": long.set_index(["gauge", "date"])}[layout]
    cube = combine(means, flow=table)
    assert cube.flow.dims == ("time", "basin")
    assert_allclose(cube.flow, np.tile([2, 1], (24, 1)))
    assert cube.lat.values.tolist() == [1, 2]


def test_basins_that_one_input_lacks_are_named():
    a = series("a", MONTHS).expand_dims(basin=[1, 2, 3])
    with pytest.warns(UserWarning, match="'1', '4'"):
        cube = combine(a, b=a.assign_coords(basin=["4", "3", "2"]))
    assert cube.basin.values.tolist() == [2, 3]


def test_plain_numbers_match_exactly():
    cube = combine(series("a", [0, 1, 2, 3, 4]), series("b", [1, 3, 4, 5]))
    assert_array_equal(cube.a, [1, 2, 3, 4])
    assert_array_equal(cube.b, [0, np.nan, 1, 2])


A = series("a", MONTHS)
HERE = field("here", [0, 1], [0, 1])


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ((A, A), {}, "Several inputs hold 'a'"),
        ((A[:5], A[9:].rename("b")), {}, "share no time: 'a' runs from 2003-01-01 to 2003-06-01"),
        ((A[:5], series("b", DAYS[140:])), {}, "min_coverage"),
        ((HERE, field("there", [50, 51], [0, 1])), {}, "share no cell.*latitudes 50 to 51"),
        ((HERE, A.expand_dims(site=[1, 2])), {}, "basin_mean"),
        ((A.expand_dims(basin=[1]),), {"b": A.expand_dims(basin=["01"])}, "share no label"),
        ((A.expand_dims(basin=["x"]), pd.DataFrame({"x": 1.0}, DAYS)), {}, "by keyword"),
        ((A, series("b", [1, 2, 3])), {}, "plain numbers"),
        ((A,), {"freq": "D"}, "finer than the data"),
        ((A,), {"freq": "monthly"}, "not a regular step"),
        ((A,), {"how": {"A": "sum"}}, "Did you mean 'a'"),
        ((A,), {"how": "total"}, "how='total'"),
        ((A,), {"frq": "MS"}, "Did you mean 'freq'"),
        ((HERE,), {"grid": "coarse"}, "grid must be"),
    ],
)
def test_refusals(inputs, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        combine(*inputs, **options)


@pytest.mark.parametrize(
    ("folder", "first", "months"),
    [
        ("era5_new", "2005-01-01", 240),
        ("era5_old", "1979-01-01", 480),
        ("cesm", "1600-01-01", 4872),
        ("cmip6", "2000-01-01", 180),
    ],
)
def test_archives_keep_every_value(data_dir, folder, first, months):
    files = [xr.open_dataset(path) for path in sorted((data_dir / folder).glob("*.nc"))]
    cube = combine(*files)
    assert (str(cube.time.values[0])[:10], cube.sizes["time"]) == (first, months)
    for name, ds in zip(cube.data_vars, files, strict=True):
        assert_array_equal(cube[name], ds[name])


def test_lost_bounds_are_reported(data_dir):
    with pytest.warns(UserWarning, match="time_bnds"):
        combine(xr.open_dataset(next((data_dir / "cesm").glob("*TREFHT*"))).TREFHT[:24])


def test_an_index_beside_a_field(data_dir):
    sst = xr.open_dataset(data_dir / "pacific_sst.nc").sst
    rain = xr.open_dataset(data_dir / "australia_rain.nc")
    nino = sst.sel(lat=slice(5, -5), lon=slice(190, 240)).mean(["lat", "lon"])
    cube = combine(rain, nino=nino)
    assert_array_equal(cube.nino, nino)
    assert_array_equal(cube.precip, rain.precip)
    with pytest.warns(UserWarning, match="share only 8 cells"):
        assert combine(rain, sst).sst.shape == (348, 2, 4)


def test_a_rotated_grid_regrids_both_ways(data_dir):
    rotated = xr.open_dataset(data_dir / "rotated_grid_gpp.nc")
    lat = rotated.variables["lat"]
    rotated["north"] = xr.ones_like(rotated.gpp.variable) * lat.to_base_variable()
    cube = combine(rotated, grid=2).compute()
    assert cube.gpp.notnull().any()
    assert abs(cube.north - cube.lat).max() < 0.6
    back = combine(cube[["north"]], grid=rotated)
    assert np.nanmedian(abs(back.north.values - lat.values)) < 0.6


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_saved_result_is_not_reused_once_an_input_store_is_rewritten(tmp_path):
    store = tmp_path / "input.zarr"
    globe("a", 90).to_zarr(store)

    def run():
        cube = combine(xr.open_zarr(store), globe("b", 90))
        return cube.causal.ccf("a", anomalies=False).causal.save(tmp_path / "result.zarr")

    xr.testing.assert_identical(run(), run())
    zarr.open_array(store / "a", mode="r+")[0] = 5.0
    with pytest.raises(FileExistsError, match="other input"):
        run()

"""``where``, ``by``, ``windows`` and ``pool``, and how cells broadcast."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xcausal
from tests import reference
from tests.models import dataset, green_season, painted, random_system, system
from tests.peer import TEXTBOOK


@pytest.fixture(scope="module")
def ds():
    data = dataset(random_system(np.random.default_rng(0), 3, 360, 4))
    return data.assign_coords(cell=list("wxyz"))


def test_by_is_one_analysis_for_each_label_within_where(ds):
    res = ds.causal.pcmci("a", by="time.season", where=ds.b > -1)
    assert res.strength.dims == ("cause", "lag", "season", "cell")
    assert res.season.values.tolist() == ["DJF", "MAM", "JJA", "SON"]
    alone = ds.causal.pcmci("a", where=(ds.time.dt.season == "JJA") & (ds.b > -1))
    xr.testing.assert_equal(res.sel(season="JJA", drop=True), alone)


def test_labels_may_differ_by_cell_and_be_lazy(ds, tmp_path):
    lazy = ds.chunk(cell=2)
    res = lazy.causal.pcmci("a", by=(lazy.c > 0).rename("snow")).causal.save(tmp_path / "r.nc")
    xr.testing.assert_equal(res.sel(snow=True, drop=True), ds.causal.pcmci("a", where=ds.c > 0))


def test_by_heeds_time_bounds(ds):
    ends = ds.time.to_index().shift(1, "MS")
    stamped = ds.assign(bnds=(("time", "nv"), np.c_[ds.time, ends]))
    stamped = stamped.assign_coords(time=("time", ends, {"bounds": "bnds"}))
    xr.testing.assert_allclose(*(d.causal.pcmci("a", by="time.season") for d in (stamped, ds)))


def test_a_mask_without_time_or_in_another_order(ds):
    land = xr.DataArray([True, False, True, True, True], {"cell": list("zyxwv")})
    res = ds.causal.pcmci("a", where=land)
    assert res.status.values.tolist() == [0, 0, 2, 0]
    xr.testing.assert_equal(res.sel(cell="x"), ds.causal.pcmci("a").sel(cell="x"))


@pytest.mark.parametrize(
    "restamp",
    [lambda t: t, lambda t: t.tz_localize("Asia/Tokyo"), lambda t: t.to_period(), lambda t: t.date],
    ids=["plain", "time zone", "periods", "dates"],
)
def test_a_series_masks_by_its_dates_and_not_by_position(ds, restamp):
    cell = ds.isel(cell=0, drop=True)
    table = cell.to_dataframe().set_axis(restamp(cell.indexes["time"]))
    kept = table.b > 0
    res = xcausal.pcmci(table[12:], "a", where=kept[::-1])
    xr.testing.assert_equal(
        res, cell.isel(time=slice(12, None)).causal.pcmci("a", where=cell.b > 0)
    )


def test_a_dataset_with_a_time_zone_keeps_its_local_months(ds):
    local = ds.assign_coords(time=ds.indexes["time"].tz_localize("Asia/Tokyo"))
    xr.testing.assert_equal(*(d.causal.pcmci("a", by="time.season") for d in (local, ds)))
    for options in ({"period": "year"}, {"length": 120}):
        ours, plain = (xcausal.windows(d, **options).drop_vars("time") for d in (local, ds))
        xr.testing.assert_equal(ours, plain)


def test_a_long_table_keeps_its_numbers_held_as_objects(ds):
    table = ds.to_dataframe()
    xr.testing.assert_equal(xcausal.pcmci(table.astype({"b": object})), xcausal.pcmci(table))


def test_lags_reach_back_before_the_season(ds):
    res = ds.causal.pcmci("a", where=ds.time.dt.month == 7, **TEXTBOOK)
    assert (res.n_samples == 30).all()


def test_an_index_drives_a_field(ds):
    indexed = ds.assign(b=ds.b.isel(cell=0, drop=True))
    spread = xr.broadcast(indexed)[0]
    xr.testing.assert_identical(indexed.causal.pcmci(), spread.causal.pcmci())
    xr.testing.assert_identical(
        indexed.chunk(cell=1).causal.pcmci().compute(), spread.causal.pcmci()
    )


def test_calendar_windows():
    time = pd.date_range("2001-11-20", "2002-04-10", name="date")
    months = xcausal.windows(time, "month")
    assert months.sum("date").to_series().head(3).to_dict() == {
        "2001-11": 11,
        "2001-12": 31,
        "2002-01": 31,
    }
    seasons = xcausal.windows(time, "season").sum("date").to_series().to_dict()
    assert seasons == {"2001 SON": 11, "2002 DJF": 90, "2002 MAM": 41}
    assert xcausal.windows(time, "year").window.values.tolist() == ["2001", "2002"]
    with pytest.raises(ValueError, match="either a period"):
        xcausal.windows(time)


def test_sliding_windows_count_absent_steps_and_combine_with_masks(ds):
    thinned = ds.drop_isel(time=[130, 131])
    sliding = xcausal.windows(thinned.time, length=120, step=60)
    assert sliding.sum("time").values.tolist() == [120, 118, 118, 120, 120]
    assert sliding.window[0] == "1982-01-01 to 1991-12-01"
    res = thinned.causal.pcmci("a", where=sliding & (thinned.b > -1))
    alone = thinned.causal.pcmci("a", where=(thinned.time.dt.year >= 2002) & (thinned.b > -1))
    xr.testing.assert_equal(res.isel(window=-1, drop=True), alone)


def test_pooling_equals_joined_records_with_no_lag_across_the_joins(ds):
    res = ds.causal.pcmci(pool="cell", tau_max=2, **TEXTBOOK)
    joined = ds.to_dataarray().transpose("variable", "cell", "time").values.reshape(3, -1)
    expected = reference.pcmci(joined, 2, where=np.arange(joined.shape[1]) % 360 >= 4)
    np.testing.assert_allclose(res.strength, expected[0], atol=1e-6)
    assert (res.n_samples == 4 * 356).all()
    xr.testing.assert_identical(
        ds.chunk(cell=1).causal.pcmci(pool="cell", tau_max=2, **TEXTBOOK).compute(), res
    )


def test_pooled_records_have_their_own_cycles_and_hold_the_level():
    rng = np.random.default_rng(0)
    links = [(0, 1, 1, 0.4), (1, 3, 1, 0.4)]
    ds = dataset(system(rng, 96, 4 * 2000, [0.9] * 4, links)).coarsen(cell=4)
    ds = ds.construct(cell=("cell", "member"))
    cycles = np.hstack([20 * green_season(ds.time, shift) for shift in (0, 0.2, 0.5, 0.7)])
    res = (ds + xr.DataArray(cycles, dims=("time", "member"))).causal.pcmci("d", pool="member")
    assert max(painted(res, ["a", "c"]).values()) <= 0.07


def test_stacked_cells_keep_their_index():
    ds = xcausal.synthetic.vegetation(30, years=4)
    stacked = ds.stack(cell=("lat", "lon")).causal.pcmci("ndvi")
    xr.testing.assert_equal(stacked.unstack(), ds.causal.pcmci("ndvi"))


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_a_mask_from_a_file_that_combine_renamed_and_restamped(ds, calendar):
    grid = ds.rename(cell="lat").assign_coords(lat=np.arange(4.0))
    first = f"{ds.time.dt.year.values[0]}-01-01 06:00"
    stamps = xr.date_range(first, periods=360, freq="ME", calendar=calendar)
    file = grid.assign_coords(time=stamps).rename(time="valid_time", lat="latitude")
    file = file.isel(latitude=slice(None, None, -1))
    cube = grid.isel(time=slice(12, None))
    expected = cube.causal.pcmci("a", where=cube.b > 0, by=cube.c > 0)
    xr.testing.assert_equal(cube.causal.pcmci("a", where=file.b > 0, by=file.c > 0), expected)


def test_a_mask_from_the_real_era5_files(data_dir):
    files = [xr.load_dataset(path) for path in sorted((data_dir / "era5_new").glob("*.nc"))]
    rain, heat = (file.isel(latitude=slice(2), longitude=slice(2)) for file in files)
    cube = xcausal.combine(rain, heat)
    expected = cube.causal.pcmci("t2m", where=cube.tp > 0.001)
    xr.testing.assert_equal(cube.causal.pcmci("t2m", where=rain.tp > 0.001), expected)


def test_a_daily_mask_does_not_pass_for_a_monthly_one(ds):
    daily = (ds.b > 0).resample(time="D").ffill()
    with pytest.raises(ValueError, match="steps of 1 day, and the data of 1 month"):
        ds.causal.pcmci("a", where=daily.rename(time="valid_time"))
    with pytest.warns(UserWarning, match="only its values at their stamps"):
        ds.causal.pcmci("a", where=daily)


def test_bounds_beyond_numpy_dates_are_read_quietly_and_missed_in_a_mask(tmp_path):
    edges = xr.date_range("1600", periods=61, freq="MS", use_cftime=True)
    values = np.random.default_rng(0).normal(size=(2, 60))
    made = xr.Dataset({"a": ("time", values[0]), "b": ("time", values[1])})
    made["bnds"] = ("time", "nv"), np.c_[edges[:-1], edges[1:]]
    made["time"] = "time", edges[1:], {"bounds": "bnds"}
    made.time.encoding["units"] = "days since 1600-01-01"
    made.to_netcdf(tmp_path / "old.nc")
    with pytest.warns(xr.SerializationWarning):
        file = xr.open_dataset(tmp_path / "old.nc", cache=False)
    with file, warnings.catch_warnings(action="error"):
        cube = xcausal.combine(file).isel(time=slice(1, None)).compute()
        assert cube.time[0] == edges[1]
        assert file.causal.pcmci("a", by="time.month").month.size == 12
        with pytest.warns(UserWarning, match="a month late"):
            cube.causal.pcmci("a", where=file.b > -1)

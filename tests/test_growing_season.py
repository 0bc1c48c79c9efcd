import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.test_combine import refuse_to_compute
from tests.test_timeaxis import AXES, CALENDARS
from xcausal.cube import blocks
from xcausal.cube.growing import growing_season

SITES = ["north", "south", "rainforest", "savanna", "desert", "sea"]
SEASONS = [[5, 6, 7, 8, 9], [1, 2, 3, 11, 12], list(range(1, 13)), [7, 8, 9], [], []]


def climate(time):
    ds = xr.Dataset(coords={"time": time, "site": SITES})
    month = ds.time.dt.month
    north, south, _, wet, *_ = (month.isin(months) for months in SEASONS)
    ones = xr.ones_like(month)
    temp = [20 * north - 3, 20 * south - 3, 26 * ones, 28 * ones, 30 * ones, 9 * ones]
    ndvi = [0.6 * ones, 0.2 + 0.5 * south, 0.8 + 0.05 * wet, 0.2 + 0.4 * wet, 0.07 + 0.03 * wet]
    return ds.assign(temp=xr.concat(temp, "site"), ndvi=xr.concat([*ndvi, -9999 * ones], "site"))


def expected(ds):
    return np.array([ds.time.dt.month.isin(months) for months in SEASONS])


TIMES = {name: AXES[name][0][7:] for name in ("month ends", "1st and 15th", "dekads", "days")} | {
    f"{calendar} {freq}": xr.date_range("1999-04", "2003", freq=freq, calendar=calendar)
    for calendar in CALENDARS[2:]
    for freq in ("MS", "D")
}


@pytest.mark.parametrize("name", TIMES)
def test_every_climate_step_and_calendar(name):
    ds = climate(TIMES[name])
    for offset in (0, 273.15):
        mask = growing_season(ds.temp + offset, ds.ndvi)
        assert (mask.dtype, mask.dims) == (bool, ds.temp.dims)
        np.testing.assert_array_equal(mask, expected(ds))


def test_either_input_alone():
    ds = climate(AXES["month starts"][0])
    assert growing_season(ds.temp).sum("time").values.tolist() == [30, 30, 72, 72, 72, 72]
    assert growing_season(greenness=ds.ndvi).sum("time").values.tolist() == [72, 30, 72, 18, 0, 0]
    fahrenheit = (ds.temp * 1.8 + 32).assign_attrs(units="degF")
    xr.testing.assert_equal(growing_season(fahrenheit), growing_season(ds.temp))
    gpp = (ds.ndvi.sel(site="savanna") * 1e-8).rename("gpp")
    assert growing_season(greenness=gpp.to_series()).sum() == 18


def test_the_season_ignores_single_years_gaps_and_order():
    ds = climate(AXES["month starts"][0])
    ds.temp[0, 6] = -5
    ds = ds.drop_isel(time=[17, 40]).isel(time=slice(None, None, -1))
    np.testing.assert_array_equal(growing_season(ds.temp, ds.ndvi), expected(ds))


def test_lazy(monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_SIZE", 300)
    ds = climate(AXES["8 days"][0]).transpose("time", "site")
    lazy = ds.chunk(time=50, site=2)
    with dask.config.set(scheduler=refuse_to_compute):
        mask = growing_season(lazy.temp, lazy.ndvi)
    xr.testing.assert_identical(mask.compute(), growing_season(ds.temp, ds.ndvi))


def test_dutch_summers(data_dir):
    ds = xr.open_dataset(data_dir / "netherlands_ndvi_climate.nc")
    land = ds.ndvi.notnull().any("time")
    share = growing_season(ds.tas, ds.ndvi).where(land).mean(land.dims).values
    assert share[0] == 0
    assert share[6] > 0.95


def test_refusals():
    ds = climate(AXES["month starts"][0])
    with pytest.raises(ValueError, match="temperature, greenness or both"):
        growing_season()
    with pytest.raises(TypeError, match="not Dataset"):
        growing_season(ds)
    with pytest.raises(ValueError, match=r"xcausal\.combine"):
        growing_season(ds.temp, ds.ndvi[:, 1:])
    with pytest.raises(ValueError, match="must be in °C"):
        growing_season(ds.temp, min_temperature=278)
    with pytest.raises(ValueError, match="no seasons"):
        growing_season(pd.Series(1.0, AXES["years"][0]))

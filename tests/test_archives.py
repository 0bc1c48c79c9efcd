"""The same series gives the same result however it is stored; every real file gives one."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xcausal
from tests import reference
from tests.models import dataset, green_season, random_system
from tests.peer import TEXTBOOK
from xcausal.cube.build import build_cube

SETTINGS = pytest.mark.parametrize("settings", [{}, TEXTBOOK], ids=["default", "textbook"])


def seasonal(freq, steps):
    ds = dataset(random_system(np.random.default_rng(0), 3, steps, 2), freq)
    return ds + xr.DataArray(4 * green_season(ds.time)[:, 0], dims="time")


MONTHLY = seasonal("MS", 240)


def assert_same(first, second, atol=1e-6, **settings):
    xr.testing.assert_allclose(*(xcausal.pcmci(d, **settings) for d in (first, second)), atol=atol)


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "all_leap", "julian"])
@pytest.mark.parametrize("position", ["start", "middle", "end", "next", "jitter"])
def test_calendar_and_stamp_position(calendar, position):
    edges = xr.date_range("1982", periods=241, freq="MS", calendar=calendar).values
    second = pd.Timedelta("1s") if calendar != "standard" else np.timedelta64(1, "s")
    time = {
        "start": edges[:-1],
        "middle": edges[:-1] + (edges[1:] - edges[:-1]) / 2,
        "end": edges[1:] - 86400 * second,
        "next": edges[1:],
        "jitter": edges[:-1] + np.array([(k % 7 - 3) * second for k in range(240)]),
    }[position]
    assert_same(MONTHLY.assign_coords(time=time), MONTHLY)


def test_time_names_orders_and_numbers():
    assert_same(MONTHLY.rename(time="valid_time"), MONTHLY)
    assert_same(MONTHLY.rename(time="when").transpose(), MONTHLY)
    assert_same(MONTHLY.isel(time=np.random.default_rng(0).permutation(240)), MONTHLY)
    assert_same(MONTHLY.assign_coords(time=1982 + np.arange(240) / 12), MONTHLY)
    assert_same(MONTHLY.assign_coords(time=MONTHLY.time.dt.strftime("%Y%m").astype(int)), MONTHLY)
    counted = MONTHLY.drop_vars("time")
    assert_same(counted, MONTHLY, anomalies=xcausal.Anomalies(period=12))
    with pytest.warns(UserWarning, match="only a trend is removed"):
        counted.causal.pcmci()


@SETTINGS
@pytest.mark.parametrize(
    ("ds", "kept"),
    [
        (MONTHLY, lambda time: time.dt.month.isin(range(4, 11))),
        (MONTHLY, lambda time: time != time[100]),
        (seasonal("D", 1461), lambda time: time.dt.month.isin([6, 7, 8])),
        (seasonal("h", 24 * 40), lambda time: time.dt.hour.isin(range(6, 19))),
    ],
    ids=["summers", "a missing month", "daily summers", "absent nights"],
)
def test_absent_steps_are_gaps(ds, kept, settings):
    kept = kept(ds.time)
    assert_same(ds.sel(time=kept), ds.where(kept), tau_max=2, **settings)


@pytest.mark.parametrize("fill", [-9999, -999, -999.9, 1e20, 9.969209968386869e36, np.inf])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_customary_fills_are_gaps(fill, dtype):
    gappy = MONTHLY.where(MONTHLY.a < 5).astype(dtype)
    assert_same(gappy.fillna(np.dtype(dtype).type(fill)), gappy)


def test_missing_values_says_otherwise():
    whole = (MONTHLY * 100).round().astype("i2")
    gappy = whole.where(whole.a < 500)
    for fill, missing_values in ((-9999, None), (-32767, None), (7777, 7777)):
        stored = gappy.fillna(fill).astype("i2").causal.pcmci(missing_values=missing_values)
        xr.testing.assert_allclose(stored, gappy.astype("f8").causal.pcmci())
    real = gappy.fillna(-999).causal.pcmci(missing_values=[])
    assert (real.n_samples == 234).all()


@pytest.mark.parametrize("decoded", [True, False])
def test_packed_data(tmp_path, decoded):
    packing = {"dtype": "i2", "scale_factor": 1e-3, "add_offset": 2.0, "_FillValue": -32000}
    gappy = (MONTHLY.where(MONTHLY.a < 5) * 1000).round() / 1000
    gappy.to_netcdf(tmp_path / "packed.nc", encoding=dict.fromkeys(gappy, packing))
    assert_same(xr.load_dataset(tmp_path / "packed.nc", decode_cf=decoded), gappy, atol=1e-5)


def test_only_series_are_variables_and_the_grid_mapping_stays(tmp_path):
    ds = MONTHLY.assign(
        a_qc=MONTHLY.a,
        cloud=MONTHLY.a.assign_attrs(flag_meanings="clear cloudy"),
        doy=MONTHLY.time.dt.dayofyear,
        elevation=MONTHLY.a.mean("time"),
        crs=xr.DataArray(0, attrs={"grid_mapping_name": "latitude_longitude"}),
        site=MONTHLY.time.astype(str).copy(data=["tower"] * 240),
    )
    ds["a"] = ds.a.assign_attrs(grid_mapping="crs")
    res = ds.causal.pcmci()
    assert res.cause.values.tolist() == ["a", "b", "c"]
    assert res[res.strength.grid_mapping].grid_mapping_name == "latitude_longitude"
    xr.testing.assert_identical(res.causal.save(tmp_path / "r.nc"), res)


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t,
        lambda t: t.reset_index(),
        lambda t: t.reset_index().rename(columns={"time": "When"}),
        lambda t: t.reset_index().astype({"time": str}),
        lambda t: t.set_axis(t.index.strftime("%Y%m%d").astype(int).rename("TIMESTAMP")),
        lambda t: t.to_period(),
        lambda t: t.tz_localize("Asia/Tokyo"),
        lambda t: t.convert_dtypes(),
        lambda t: t.iloc[::-1],
    ],
)
def test_tables(form):
    cell = MONTHLY.isel(cell=0)
    assert_same(form(cell.to_dataframe()), cell)


def test_tables_that_were_misread_name_the_cause():
    table = MONTHLY.isel(cell=0).to_dataframe()
    with pytest.raises(TypeError, match=r"'b' holds text.*decimal="):
        xcausal.pcmci(table.assign(b=table.b.map(lambda v: f"{v:.3f}".replace(".", ","))))
    with pytest.raises(ValueError, match=r"'01/01/1982'.*format="):
        xcausal.pcmci(table.set_axis(table.index.strftime("%d/%m/%Y").rename("date")))
    with pytest.raises(ValueError, match="no time index or column"):
        xcausal.pcmci(table.reset_index(drop=True))


@pytest.mark.parametrize("join", ["outer", "inner"])
@pytest.mark.parametrize("offset", ["6h", "15D"])
def test_a_cube_merged_by_hand_points_to_combine(join, offset):
    later = MONTHLY.b.assign_coords(time=MONTHLY.time + pd.Timedelta(offset))
    with pytest.raises(ValueError, match=r"xcausal.combine"):
        xr.merge([MONTHLY.a, later], join=join).causal.pcmci()


def test_anomalies_are_a_least_squares_fit_on_the_valid_steps():
    ds = MONTHLY.where(MONTHLY.a < 5).assign(b=MONTHLY.b.assign_attrs(units="K"))
    basis = build_cube(ds, None, None, dim=None, anomalies=True, missing_values=None).calendar.basis
    assert len(basis) == 12 + 3 + 4  # months, a cubic for two decades, and slopes by season
    anomalies = ds.causal.anomalies()
    for name in "ab":
        expected = reference.anomalies(ds[name].values[:, 0], basis)
        np.testing.assert_allclose(anomalies[name][:, 0], expected, atol=1e-9)
    assert anomalies.b.units == "K"
    xr.testing.assert_identical(ds.chunk(time=50).causal.anomalies().compute(), anomalies)
    plain = ds.causal.anomalies("b", anomalies=xcausal.Anomalies(trend=False)).b
    by_month = ds.b.groupby("time.month")
    np.testing.assert_allclose(plain, by_month - by_month.mean(), atol=1e-9)


@pytest.mark.parametrize(("freq", "steps"), [("h", 8760), ("D", 1461), ("W", 300)])
def test_a_fit_on_part_of_the_cycle_stays_least_squares(freq, steps):
    """Nights, winters and long gaps leave the functions nearly dependent."""
    ds = seasonal(freq, steps)
    light = (abs(ds.time.dt.hour - 12) < 4 + ds.time.dt.month % 7 / 2) | (freq != "h")
    for kept in (light, ds.time.dt.month < 6, ds.time.dt.dayofyear % 120 < 30):
        part = ds[["a"]].isel(cell=0).where(kept)
        cube = build_cube(part, None, None, dim=None, anomalies=True, missing_values=None)
        design, values = cube.calendar.basis.T[kept], part.a.values[kept]
        # Between fits that resolve more, and fewer, of the nearly dependent directions.
        least, most = (
            np.var(values - design @ np.linalg.lstsq(design, values, rcond)[0])
            for rcond in (1e-10, 1e-2)
        )
        assert 0.999 * least <= part.causal.anomalies().a.var() <= 1.001 * most


def opened(folder, pattern):
    return [xr.open_dataset(path) for path in sorted(folder.glob(pattern))]


def tharandt(folder):
    table = pd.read_csv(folder / "tables/tharandt_1998.txt", sep="\t", skiprows=[1])
    elapsed = pd.to_timedelta((table.DoY - 1) * 24 + table.Hour, unit="h")
    return table.set_index(pd.Timestamp("1998") + elapsed)[["NEE", "Rg", "Tair"]]


def el_nino(folder):
    sst = xr.open_dataset(folder / "pacific_sst.nc").sst
    index = sst.sel(lat=slice(5, -5), lon=slice(190, 240)).mean(["lat", "lon"])
    return xcausal.combine(xr.open_dataset(folder / "australia_rain.nc"), index)


def basins(folder):
    ds = xr.open_dataset(folder / "global_gpp_climate.nc")
    return ds.causal.basin_mean(folder / "camels_basins.geojson", names="gauge_id")


FILES = {
    "alaska_ndvi.nc": "ndvi",
    "caravan_basins.nc": "streamflow",
    "cmip5_360day_tas.nc": "tas",
    "fluxnet_sites.nc": "GPP_NT_VUT_REF",
    "global_gpp_climate.nc": "gpp",
    "netherlands_ndvi_climate.nc": "ndvi",
    "pacific_sst.nc": "sst",
    "rotated_grid_gpp.nc": "gpp",
}
REAL = {name: (lambda d, n=name: xr.open_dataset(d / n), t) for name, t in FILES.items()} | {
    "cesm": (lambda d: xcausal.combine(*opened(d, "cesm/*")), "PRECL"),
    "cmip6": (lambda d: xcausal.combine(*opened(d, "cmip6/*")), "gpp"),
    "era5_new": (lambda d: xcausal.combine(*opened(d, "era5_new/*")), "tp"),
    "era5_old": (lambda d: xcausal.combine(*opened(d, "era5_old/*")), "tp"),
    "australia_rain.nc": (el_nino, "precip"),
    "camels_basins.geojson": (basins, "gpp"),
    "majadas": (lambda d: pd.read_csv(d / "tables/majadas_daily.csv"), "GPP"),
    "paramecium": (lambda d: pd.read_csv(d / "tables/paramecium_didinium.csv"), "didinium"),
    "tharandt": (tharandt, "NEE"),
}


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::xarray.SerializationWarning")
@pytest.mark.parametrize("name", REAL)
def test_every_real_file_gives_a_result(data_dir, name, tmp_path):
    load, target = REAL[name]
    res = xcausal.pcmci(load(data_dir), target)
    tested = res.status <= 1
    assert tested.mean() > 0.15
    assert (res.link >= 0).any(["cause", "lag"]).equals(tested)
    assert (res.link > 0).any()
    assert not {"year", "doy", "GPP_qc", "NEE_VUT_REF_QC", "time_bnds"} & set(res.cause.values)
    xr.testing.assert_identical(res.causal.save(tmp_path / "result.zarr").compute(), res)


def test_the_river_table_works_after_the_remedy_that_its_error_suggests(data_dir):
    path = data_dir / "tables/brisbane_river.csv"
    table = pd.read_csv(path, index_col="Timestamp", parse_dates=True)
    with pytest.raises(ValueError, match=r"repeated stamps.*table.resample\('30min'\).mean\(\)"):
        xcausal.pcmci(table, "Chlorophyll")
    res = xcausal.pcmci(table.resample("30min").mean(), "Chlorophyll", ["Temperature", "pH"])
    assert res.status == 0
    assert res.link.sel(cause="Chlorophyll", lag=1) == 1


def test_era5_merged_by_hand_points_to_combine(data_dir):
    merged = xr.merge(opened(data_dir, "era5_new/*"), join="outer", compat="override")
    with pytest.raises(ValueError, match=r"xcausal.combine"):
        merged.causal.pcmci("tp")

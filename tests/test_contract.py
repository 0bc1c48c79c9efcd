"""What every method that tests links promises, whatever its statistic."""

import inspect
import json

import dask
import numpy as np
import pytest
import xarray as xr

import xcausal
from tests.models import dataset, green_season, system, with_gaps
from xcausal.results.schema import OUTPUTS

METHODS = ["pcmci", "pcmciplus", "ccf", "granger", "ccm", "transfer_entropy"]
OPTIONAL = ("strength_low", "strength_high", "link_frequency")
STANDARD = [name for name in OUTPUTS if name not in OPTIONAL]


@pytest.fixture(scope="module")
def ds():
    """a → b at lag 2 on a small grid, with gaps and an empty cell."""
    rng = np.random.default_rng(0)
    flat = dataset(system(rng, 240, 12, [0.3, 0.3, 0.3], [(0, 1, 2, 1.2)]))
    flat += xr.DataArray(green_season(flat.time)[:, 0], dims="time")
    grid = flat.coarsen(cell=4).construct(cell=("lat", "lon"))
    grid = grid.assign_coords(lat=[10.0, 20, 30], lon=[0.0, 10, 20, 30])
    grid = with_gaps(rng, grid, 0.005).where((grid.lat != 10) | (grid.lon != 0))
    grid["b"].attrs = {"units": "mm"}
    return grid.assign_attrs(title="input")


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    return getattr(xcausal, request.param)


@pytest.fixture(scope="module")
def result(method, ds):
    return method(ds, "b")


def test_finds_a_planted_link_with_its_direction_and_lag(result):
    live = result.stack(cell=("lat", "lon")).isel(cell=slice(1, None))
    assert (live.dominant_driver == 0).all()
    # A manifold spans several lags of a noisy series; ccm's lag has its test on logistic maps.
    lags = [0, 1, 2, 3] if result.method == "ccm" else [2]
    assert live.dominant_lag.sel(cause="a").isin(lags).all()
    assert (live.max_strength.sel(cause="a") > 0).all()


def test_an_empty_cell_poses_as_nothing(result):
    cell = result.isel(lat=0, lon=0)
    assert (cell.status, cell.n_samples, cell.dominant_driver) == (2, 0, -1)
    assert (cell.link == -1).all()
    assert (
        cell[["strength", "pvalue", "pair_pvalue", "max_strength"]]
        .isnull()
        .all()
        .to_dataarray()
        .all()
    )


def test_returns_what_it_declared(result, method):
    assert set(STANDARD) <= set(result)
    for name, variable in result[STANDARD].items():
        dims = tuple(dim for dim in OUTPUTS[name].dims if dim != "effect")
        assert (variable.dims, variable.dtype) == ((*dims, "lat", "lon"), OUTPUTS[name].dtype)
        assert "units" not in variable.attrs
    assert result.effect.dims == ()
    assert result.dominant_driver.flag_meanings == "none a b c"
    assert (result.method, result.time_step, result.xcausal_format) == (
        method.__name__,
        "1 month",
        1,
    )
    assert json.loads(result.parameters)["tau_max"] == 3
    assert "title" not in result.attrs


@pytest.mark.parametrize("chunks", [{"lat": 1}, {"time": 50, "lon": 3}])
def test_is_lazy_and_unchanged_by_chunks(method, ds, result, chunks):
    def refuse(*args, **kwargs):
        raise AssertionError("computed while lazy")

    chunked = ds.chunk(chunks)
    with dask.config.set(scheduler=refuse):
        lazy = method(chunked, "b", where=chunked.a.notnull() | True)
        lazy.causal.threshold(correction="field")
    assert lazy.dtypes == result.dtypes
    xr.testing.assert_equal(lazy.compute(), result)


def test_is_unchanged_by_dimension_order_units_and_offset(method, ds, result):
    changed = ds.transpose("lon", "lat", "time").assign(a=ds.a * 1e-8, b=ds.b * 0.01 + 1e5)
    xr.testing.assert_allclose(
        method(changed, "b").transpose(*result.strength.dims), result, atol=1e-5, rtol=1e-4
    )


def test_one_series_is_one_cell_of_the_grid(method, ds, result):
    xr.testing.assert_identical(method(ds.isel(lat=2, lon=1), "b"), result.isel(lat=2, lon=1))


def test_leaves_the_data_as_they_were(method, ds):
    before = ds.copy(deep=True)
    method(ds, "b", by="time.season")
    xr.testing.assert_identical(ds, before)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("form", ["netcdf", 2, 3, "save.zarr", "save.nc"])
def test_survives_saving(result, form, tmp_path):
    path = tmp_path / str(form)
    if form == "netcdf":
        result.to_netcdf(path)
    elif form in (2, 3):
        result.to_zarr(path, zarr_format=form)
    else:
        result.causal.save(path).close()
    reopened = xr.load_dataset(path, engine="zarr" if path.is_dir() else "netcdf4")
    xr.testing.assert_identical(reopened, result)
    assert all(reopened[name].dtype == result[name].dtype for name in result)
    xr.testing.assert_identical(reopened.causal.threshold(), result)
    assert len(reopened.sel(cause="a").causal.to_dataframe()) >= 11


def test_the_accessor_shows_the_signature_and_docstring(method, ds):
    bound = getattr(ds.causal, method.__name__)
    assert (
        list(inspect.signature(bound).parameters) == list(inspect.signature(method).parameters)[1:]
    )
    assert bound.__doc__ == method.__doc__
    assert all(name in method.__doc__ for name in inspect.signature(bound).parameters)

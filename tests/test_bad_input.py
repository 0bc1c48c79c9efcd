"""Bad input raises before any computing, names the cause and says what would work."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xcausal

DS = xcausal.synthetic.vegetation(30, years=5).chunk(lat=2)
SHIFTED = DS.assign_coords(lat=DS.lat + 0.1)


def refuse(*args, **kwargs):
    raise AssertionError("computed before refusing")


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        (DS, {"target": "ndiv"}, "no variable 'ndiv'.*Did you mean 'ndvi'"),
        (DS, {"drivers": ["true_lag"]}, "does not vary along 'time'.*where="),
        (DS, {"target": DS.ndvi}, "name or a list of names"),
        (DS, {"target": []}, "target is empty"),
        (DS.isel(time=0), {}, "no time dimension.*dim="),
        (DS, {"dim": "tiem"}, "Did you mean 'time'"),
        (DS.assign(note=DS.time.astype(str)), {"drivers": ["note"]}, "'note' holds text"),
        (DS, {"tau_max": 30}, "tau_max=30 is too long for a record of 60 steps"),
        (DS, {"tau_max": 2.5}, "whole number"),
        (DS, {"tau_min": 4}, "exceeds tau_max"),
        (DS, {"tau_min": -1}, "at least 0"),
        (DS.isel(time=slice(30)), {}, "under three years.*anomalies=False"),
        (DS.sel(lat=slice(40, -40)), {}, "no cells along 'lat'.*descend"),
        (DS, {"where": SHIFTED.temp > 0}, "other coordinates.*along 'lat'"),
        (DS, {"where": DS.temp.isel(time=slice(5, None)) > 0}, "along 'time' it lacks"),
        (DS, {"where": DS.temp.rename(lat="y") > 0}, "dimension 'y'.*Rename"),
        (DS, {"where": SHIFTED.temp.rename(lat="latitude") > 0}, "along 'lat' it lacks"),
        (DS, {"where": DS.temp.drop_vars("time").rename(time="date") > 0}, "dimension 'date'"),
        (DS, {"where": DS.temp.groupby("time.month").mean() > 0}, r"where.sel\(month="),
        (DS, {"where": DS.temp}, "must be boolean"),
        (DS, {"where": np.ones(3, bool)}, "has 60 steps"),
        (DS, {"where": "summer"}, "takes a DataArray"),
        (DS, {"by": "time.saeson"}, "Did you mean 'time.season'"),
        (DS, {"by": DS.temp}, "by is lazy"),
        (DS, {"pool": "member"}, "not a dimension of the cells; there are 'lat', 'lon'"),
        (DS, {"correction": "FDR"}, "Did you mean 'fdr'"),
        (DS, {"significance": "robus"}, "Did you mean 'robust'"),
        (DS, {"test": "cmiknn"}, "Did you mean 'cmi_knn'"),
        (DS, {"test": "cmi_knn", "surrogates": 50}, "cannot reach.*at least 240"),
        (DS, {"test": "cmi_knn", "ci": 0.9}, "need test='parcorr' or 'rank'"),
        (DS, {"taumax": 3}, "taumax"),
        (DS, {"alpha": 5}, "between 0 and 1"),
        (DS, {"ci": 90}, "such as 0.9"),
        (DS, {"pc_alpha": "0.2"}, "must be a number"),
        (DS, {"anomalies": "monthly"}, "True, False or xcausal.Anomalies"),
        (DS, {"missing_values": "NA"}, "must be a number or a list"),
        (DS, {"exogenous": "sun"}, "not among the run's variables"),
        (DS, {"forbid": [("rad", "ndvi", 9)]}, "must lie from 0 to 3"),
        (DS, {"forbid": ["rad"]}, r"takes \(cause, effect\)"),
        (DS, {"forbid": ("rad", "ndvi"), "require": ("rad", "ndvi", 1)}, "contradicts"),
        (DS, {"exogenous": "rad", "require": ("temp", "rad", 0)}, "contradicts"),
        (DS, {"require": [("rad", "temp", 0), ("temp", "rad", 0)]}, "contradicts"),
        (
            DS,
            {"require": [("rad", "temp", 0), ("temp", "ndvi", 0), ("ndvi", "rad", 0)]},
            "form a loop",
        ),
        (DS.rename(lon="lag"), {}, "needs the name 'lag'"),
        (DS.assign(sm=DS.temp.rename(lat="latitude")), {}, "different grids.*combine"),
    ],
)
@pytest.mark.parametrize("method", [xcausal.pcmci, xcausal.pcmciplus])
def test_is_refused_before_computing(method, data, arguments, message):
    with dask.config.set(scheduler=refuse), pytest.raises((TypeError, ValueError), match=message):
        method(data, **arguments)


def test_too_many_lagged_series_are_refused_with_the_estimate():
    time = pd.date_range("2000", periods=5000)
    ds = xr.Dataset({f"v{k}": ("time", np.zeros(5000)) for k in range(20)}, {"time": time})
    with pytest.raises(ValueError, match=r"8,020 lagged series.*GB.*2,500"):
        ds.causal.pcmci(tau_max=200)


def test_a_result_too_large_for_memory_is_refused_with_the_estimate():
    nothing = np.broadcast_to(np.float32(0), (60, 10**5, 10**5))
    ds = xr.Dataset(dict.fromkeys("ab", (("time", "y", "x"), nothing)), {"time": DS.time})
    with pytest.raises(ValueError, match=r"would take [\d,.]+ GB.*chunks=\{\}"):
        ds.causal.pcmci()


def test_result_methods_refuse_other_datasets():
    with pytest.raises(ValueError, match="not an xcausal result"):
        DS.causal.threshold(alpha=0.01)


def test_arguments_may_come_from_numpy_and_pandas():
    plain = {"seasonal": True, "trend": 2, "harmonics": 3, "period": 12}
    scalars = {name: np.array(value)[()] for name, value in plain.items()}
    given, expected = (
        xcausal.pcmci(DS, anomalies=xcausal.Anomalies(**options), exogenous=names)
        for options, names in ((scalars, pd.Index(["rad", "temp"])), (plain, ["rad", "temp"]))
    )
    assert given.attrs == expected.attrs


def test_decimal_commas_in_a_table_of_sites_are_named():
    days = pd.date_range("2000", periods=60, freq="MS")
    index = pd.MultiIndex.from_product([["x", "y"], days], names=["site", "time"])
    table = pd.DataFrame(np.random.default_rng(0).random((120, 3)), index, ["a", "b", "c"])
    table["c"] = table["c"].map(lambda value: f"{value:.3f}".replace(".", ","))
    with pytest.raises(TypeError, match="'c' holds text"):
        xcausal.pcmci(table, "a")

"""The promise: under default settings every map holds its error rate."""

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import uniform_filter1d

from tests.models import dataset, memory, painted, red_noise, system
from tests.null_cases import CASES, seasonal_rain, stamps

MOST = 0.07

pytestmark = pytest.mark.simulation


@pytest.mark.parametrize("name", CASES)
def test_unlinked_series_paint_at_most_seven_percent(name):
    # A half-hourly year is 48 times a monthly record's data. With few cells only the rate of
    # links, which pools twelve for each cell, is known well enough; the manual has the maps'.
    few = name.startswith("half-hourly year")
    ds, arguments, absent = CASES[name](np.random.default_rng(0), 150 if few else 5000)
    rates = painted(ds.causal.pcmci("d", **arguments), absent)
    rates = {"links": rates["links"]} if few else rates
    assert max(rates.values()) <= MOST, rates
    if name == "gaussian":
        assert min(rates.values()) >= 0.03, rates


def test_the_usual_recipe_fails_where_the_defaults_hold():
    ds, _, _ = CASES["seasonal"](np.random.default_rng(0), 500)
    usual = ds.causal.pcmci("d", anomalies=False, significance="analytic", correction="none")
    assert painted(usual)["drivers"] > 0.9


@pytest.mark.parametrize(
    ("file", "target", "shifts"),
    [
        ("netherlands_ndvi_climate.nc", "ndvi", range(2, 28)),
        ("global_gpp_climate.nc", "gpp", range(1, 15)),
    ],
)
@pytest.mark.parametrize("masked", [False, True])
def test_a_real_target_shifted_by_whole_years_has_no_drivers(
    data_dir, file, target, shifts, masked
):
    ds = xr.load_dataset(data_dir / file)
    shifted = [ds[target].roll(time=12 * years) for years in shifts]
    if target == "gpp":
        # Neighbouring land cells' targets too, for the sake of more cells.
        shifted += [field.roll(lon=k) for field in shifted for k in (1, 2, -1)]
    ds[target] = xr.concat(shifted, "shift")
    warm = ds.tas.groupby("time.month").mean().sel(month=ds.time.dt.month)
    res = ds.causal.pcmci(target, where=warm > (5 if target == "ndvi" else 273) if masked else None)
    cells = res.stack(cell=("shift", "lat", "lon"))
    cells = cells.isel(cell=(cells.status <= 1).values)
    assert cells.sizes["cell"] >= 5000
    rates = painted(cells)
    assert max(rates.values()) <= MOST, rates


def powers(cause, weight):
    """Of the default test and of the analytic one, for a link at lag 1."""
    rng = np.random.default_rng(1)
    anomaly = cause - cause.mean(axis=1, keepdims=True)
    push = weight * np.roll(anomaly, 1, axis=0) / anomaly.std()
    ds = dataset({"x": cause, "y": memory(push + rng.standard_normal(cause.shape), 0.4)})
    links = (ds.causal.pcmci("y", significance=s).link for s in ("robust", "analytic"))
    return [float((link.sel(cause="x", lag=1) == 1).mean()) for link in links]


def test_power_on_gaussian_years_is_within_three_points_of_the_analytic_test():
    robust, analytic = powers(red_noise(np.random.default_rng(0), 360, 5000, 0.3), 0.13)
    assert 0.4 < analytic < 0.8
    assert robust >= analytic - 0.03


def test_a_link_between_smoothed_series_is_still_found():
    series = system(np.random.default_rng(2), 360, 500, [0.5, 0.5], [(0, 1, 1, 0.4)])
    ds = dataset({name: uniform_filter1d(values, 5, axis=0) for name, values in series.items()})
    assert ds.causal.pcmci("b").max_strength.sel(cause="a").notnull().mean() > 0.9


def test_power_on_ten_years_of_skewed_rain_keeps_two_thirds():
    robust, analytic = powers(seasonal_rain(np.random.default_rng(0), stamps("MS", 10), 5000), 0.25)
    assert 0.4 < analytic < 0.8
    assert robust >= analytic * 2 / 3

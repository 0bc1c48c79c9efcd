"""The models with known links, and scores against them."""

import numpy as np
import pytest
import xarray as xr

from xcausal.methods.ccf import ccf
from xcausal.methods.granger import granger
from xcausal.results.compare import compare
from xcausal.synthetic import (
    flux_tower,
    logistic_maps,
    rainfall_runoff,
    score,
    snowmelt,
    true_links,
)


@pytest.mark.parametrize("model", [rainfall_runoff, snowmelt, flux_tower, logistic_maps])
def test_models_are_seeded_and_name_their_links(model):
    ds = model(50, realisations=3)
    assert ds.sizes == {"time": 50, "realisation": 3}
    assert list(model(50).dims) == ["time"]
    assert ds.identical(model(50, realisations=3))
    assert not ds.equals(model(50, realisations=3, seed=1))
    assert {name for link in true_links(ds) for name in link[:2]} == set(ds)


def test_rainfall_runoff_follows_its_equations():
    ds = rainfall_runoff(20_000, snr_db=np.inf)
    now, last = ds.isel(time=slice(1, None)), ds.shift(time=1).isel(time=slice(1, None))
    np.testing.assert_allclose(now.S, (last.S + last.P - last.I).clip(0, 20))
    np.testing.assert_allclose(now.I, 0.01 * last.S**1.5)
    np.testing.assert_allclose(now.Q, (last.S + last.P - 20).where(now.S == 20, 0))
    assert float(((now.P > 0) == (last.P > 0)).mean()) == pytest.approx(0.8, abs=0.01)
    assert float(ds.P.where(ds.P > 0).mean()) == pytest.approx(0.6 * 6, rel=0.05)


def test_snowmelt_follows_its_equations():
    ds = snowmelt(snr_db=2)
    now, last = ds.isel(time=slice(1, None)), ds.shift(time=1).isel(time=slice(1, None))
    np.testing.assert_allclose(now.M, 2 * last["T"].clip(0))
    np.testing.assert_allclose(now.S, (last.S + last.M - last.I).clip(0))
    np.testing.assert_allclose(now.I, 0.5 * last.S**0.6)


def test_noise_has_the_stated_power():
    clean, noisy = (rainfall_runoff(10_000, snr_db=level).P for level in (np.inf, 10))
    assert float((noisy - clean).var() / (clean**2).mean()) == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize("gaps", ["synchronous", "asynchronous"])
def test_gaps_are_cut_from_the_same_series(gaps):
    whole = snowmelt(200, realisations=2)
    gappy = snowmelt(200, realisations=2, missing=0.3, gaps=gaps)
    assert (gappy.to_dataarray().count("time") == 140).all()
    assert gappy.M.isnull().equals(gappy.S.isnull()) == (gaps == "synchronous")
    xr.testing.assert_equal(gappy.fillna(whole), whole)
    filled = snowmelt(200, realisations=2, missing=0.3, gaps=gaps, fill="mean")
    xr.testing.assert_allclose(filled, gappy.fillna(gappy.mean("time")))


def test_logistic_maps_follow_their_equations():
    ds = logistic_maps(100, lag=3, y_to_x=0.02)
    x, y = ds.x.values, ds.y.values
    np.testing.assert_allclose(y[3:], y[2:-1] * (3.7 - 3.7 * y[2:-1] - 0.32 * x[:-3]))
    np.testing.assert_allclose(x[3:], x[2:-1] * (3.8 - 3.8 * x[2:-1] - 0.02 * y[:-3]))
    assert {("x", "y", 3), ("y", "x", 3)} <= set(true_links(ds))


def test_flux_variants_change_mean_and_spread_separately():
    def summer_over_winter(**variant):
        rad = flux_tower(realisations=5, **variant).rad
        summer, winter = (rad[rad.time.dt.month == month] for month in (6, 12))
        return float(summer.mean() / winter.mean()), float(summer.std() / winter.std())

    assert summer_over_winter() == pytest.approx((1, 1), rel=0.15)
    assert summer_over_winter(seasonal=True) == pytest.approx((3.5, 1), rel=0.15)
    assert summer_over_winter(heteroscedastic=True) == pytest.approx((1, 4), rel=0.15)


def test_flux_links_are_there_to_be_found():
    ds = flux_tower(realisations=5)
    result = granger(ds, conditional=True)
    assert all((result.link.loc[link] > 0).all() for link in true_links(ds) if link[2])


def finding(ds, pairs):
    result = ccf(ds)
    result["max_strength"][:] = np.nan
    for pair in pairs.split():
        result["max_strength"].loc[tuple(pair)] = 0.5
    return result


@pytest.mark.parametrize(
    ("model", "pairs", "strict", "lenient"),
    [
        (rainfall_runoff, "PQ PS SI QI QS PI SS", (0.6, 0.43, 0.58), (0.6, 0.4, 0.6)),
        (snowmelt, "TM MS SI TS TI MI", (0.75, 0.38, 0.67), (0.75, 0, 0.89)),
    ],
)
def test_the_papers_correlation_graphs_get_the_papers_scores(model, pairs, strict, lenient):
    ds = model(400)
    for ignore, expected in ((False, strict), (True, lenient)):
        scores = score(finding(ds, pairs), ds, ignore_indirect=ignore)
        np.testing.assert_allclose(scores.to_dataarray(), expected, atol=0.0051)


def test_scores_a_comparison_with_one_target_and_an_empty_cell():
    ds = snowmelt(400, realisations=2)
    ds["M"][:, 1] = np.nan
    scores = score(compare(ccf=ccf(ds, "M"), granger=granger(ds, "M")), [("T", "M")])
    assert scores.tpr.dims == ("method", "realisation")
    np.testing.assert_array_equal(scores.tpr, [[1, np.nan]] * 2)


def test_bad_input_is_named():
    ds = snowmelt(400)
    calls = {
        "missing=30": lambda: snowmelt(missing=30),
        "gaps='async'": lambda: snowmelt(gaps="async"),
        "snr_db=nan": lambda: rainfall_runoff(snr_db=np.nan),
        "realisations=0": lambda: flux_tower(realisations=0),
        "x_to_y=5": lambda: logistic_maps(x_to_y=5),
        "no 'true_links'": lambda: score(ccf(ds), ds.drop_attrs()),
        "truth links 'x'": lambda: score(ccf(ds), logistic_maps(5)),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()

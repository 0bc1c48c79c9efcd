"""The measures of dependence other than partial correlation, and uncertainty."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import digamma
from tigramite.independence_tests.cmiknn import CMIknn
from tigramite.independence_tests.robust_parcorr import RobustParCorr

from tests import reference
from tests.models import dataset, green_season, painted, random_system, red_noise, system, with_gaps
from tests.null_cases import CASES
from tests.peer import TEXTBOOK, tigramite


def partial_correlation(x, y, z):
    rx, ry = (reference.residual(v, [np.ones(len(x)), *z.T]) for v in (x, y))
    r, dof = np.corrcoef(rx, ry)[0, 1], len(x) - z.shape[1] - 2
    return r, 2 * stats.t.sf(abs(r) * np.sqrt(dof / (1 - r * r)), dof)


def slow_information(x, y, z):
    ranks = stats.rankdata(np.column_stack([x, y, z]), axis=0)
    apart = abs(ranks[:, None] - ranks)
    k = int(0.2 * len(x))
    radius = np.sort(apart.max(axis=2), axis=1)[:, [k]]
    given = apart[..., 2:].max(axis=2, initial=0)
    n_z, n_xz, n_yz = (
        (np.maximum(given, other) < radius).sum(axis=1)
        for other in (0, apart[..., 0], apart[..., 1])
    )
    return digamma(k) + np.mean(digamma(n_z) - digamma(n_xz) - digamma(n_yz))


@pytest.mark.parametrize("method", ["pcmci", "pcmciplus"])
def test_a_users_test_runs_through_the_same_search(method):
    rng = np.random.default_rng(0)
    ds = with_gaps(rng, dataset(random_system(rng, 3, 150, 2, contemporaneous=True)), 0.03)
    run = getattr(ds.causal, method)
    own = run(test=partial_correlation, where=ds.time.dt.month > 2, **TEXTBOOK)
    xr.testing.assert_allclose(own, run(where=ds.time.dt.month > 2, **TEXTBOOK), atol=1e-6)
    assert own.strength.long_name == "MCI (partial_correlation)"


def test_rank_agrees_with_robust_parcorr():
    """tigramite ranks within each test and clips the top rank; we rank each series once."""
    for seed in range(4):
        cell = np.exp(dataset(random_system(np.random.default_rng(seed), 3, 408)).isel(cell=0))
        # Every candidate stays a condition, so that both sides make the same tests.
        settings = {"tau_max": 2, "pc_alpha": 1 - 1e-9}
        ours = cell.causal.pcmci(test="rank", **settings, **TEXTBOOK)
        theirs = tigramite(cell, test=RobustParCorr, **settings)["val_matrix"]
        np.testing.assert_allclose(ours.strength.fillna(0), theirs, atol=0.025)


def test_rank_is_partial_correlation_of_normal_scores():
    rng = np.random.default_rng(0)
    ds = with_gaps(rng, np.round(np.exp(dataset(random_system(rng, 3, 200, 3))), 1), 0.05)
    ranks = ds.map(lambda v: v.copy(data=stats.rankdata(v, axis=0, nan_policy="omit")))
    scores = xr.apply_ufunc(stats.norm.ppf, ranks / (ranks.count("time") + 1))
    xr.testing.assert_allclose(
        ds.causal.pcmci(test="rank", **TEXTBOOK), scores.causal.pcmci(**TEXTBOOK), atol=1e-6
    )


@pytest.mark.simulation
@pytest.mark.parametrize("name", ["skewed rain everywhere", "seasonal", "seasonal variance"])
def test_rank_holds_its_level(name):
    ds, _, _ = CASES[name](np.random.default_rng(0), 2500)
    assert max(painted(ds.causal.pcmci("d", test="rank")).values()) <= 0.07


def test_the_information_equals_its_reference_and_cmiknn():
    cell = dataset(system(np.random.default_rng(0), 150, 1, [0.6, 0.6], [(0, 1, 1, 0.5)]))
    cell = cell.isel(cell=0)
    required = [("a", "a", 1), ("b", "b", 1), ("a", "b", 1)]
    settings = {"tau_max": 1, "require": required, "forbid": ("b", "a"), **TEXTBOOK}
    ours = cell.causal.pcmci(test="cmi_knn", **settings)

    def peer(x, y, z):
        table, kinds = np.vstack([x, y, z.T]), np.array([0, 1] + [2] * z.shape[1])
        return CMIknn(workers=1).get_dependence_measure(table, kinds), 0.5

    for test in (peer, lambda x, y, z: (slow_information(x, y, z), 0.5)):
        expected = cell.causal.pcmci(test=test, **settings).strength
        xr.testing.assert_allclose(ours.strength, expected, atol=1e-6)


def test_cmi_knn_finds_a_quadratic_link_that_parcorr_misses():
    rng = np.random.default_rng(0)
    x, noise = red_noise(rng, 241, 12, 0.2), red_noise(rng, 240, 12, 0.2)
    ds = dataset({"x": x[1:], "y": x[:-1] ** 2 + noise})
    link = {"cause": "x", "lag": 1}
    assert (ds.causal.pcmci("y", tau_max=1, test="cmi_knn").link.sel(link) == 1).all()
    assert (ds.causal.pcmci("y", tau_max=1).link.sel(link) == 1).mean() <= 0.25


@pytest.mark.simulation
def test_cmi_knn_holds_its_level_with_ties_and_ignores_chunks():
    rng = np.random.default_rng(0)
    ds = dataset({k: np.maximum(red_noise(rng, 120, 200, 0.3), 0) for k in "ab"})
    settings = {"tau_max": 1, "test": "cmi_knn", "surrogates": 99, **TEXTBOOK}
    res = ds.causal.pcmci("b", **settings)
    assert painted(res)["links"] <= 0.08
    part = ds.isel(cell=slice(5, 11)).chunk(cell=2).causal.pcmci("b", **settings)
    xr.testing.assert_identical(part.compute(), res.isel(cell=slice(5, 11)))
    with pytest.raises(ValueError, match="surrogates resolve"):
        res.causal.threshold(alpha=0.001)


@pytest.mark.simulation
@pytest.mark.parametrize("method", ["pcmci", "pcmciplus"])
def test_ninety_percent_intervals_cover(method):
    ds = dataset(system(np.random.default_rng(0), 408, 4000, [0.5, 0.5, 0.5], [(0, 1, 1, 0.4)]))
    ds += xr.DataArray(3 * green_season(ds.time)[:, 0], dims="time")
    link = getattr(ds.causal, method)("b", ci=0.9).sel(cause="a", lag=1)
    true = 0.4 / np.sqrt(1 + 0.4**2)
    assert 0.87 <= ((link.strength_low < true) & (true < link.strength_high)).mean() <= 0.93


@pytest.mark.parametrize("method", ["pcmci", "pcmciplus"])
def test_the_bootstrap_tells_firm_links_from_chance(method):
    rng = np.random.default_rng(0)
    ds = with_gaps(rng, dataset(system(rng, 300, 30, [0.5] * 3, [(0, 1, 2, 0.6)])), 0.01)
    ds["warm"] = ds.time.dt.month > xr.DataArray(np.arange(30) % 3, dims="cell")

    def run(data):
        return getattr(data.causal, method)("b", ["a", "c"], where=data.warm, bootstrap=40)

    frequency = run(ds).link_frequency
    assert frequency.sel(cause="a", lag=2).min() > 0.95
    assert frequency.sel(cause="c").mean() < 0.25
    assert frequency.sel(cause="b", lag=0).isnull().all()
    xr.testing.assert_identical(run(ds.isel(cell=[4, 9])).link_frequency, frequency[..., [4, 9]])

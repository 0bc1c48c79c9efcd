"""Lagged correlation against scipy, a slow reference, and series with known links."""

import itertools

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import solve_toeplitz

from tests.linear_cases import RECORDS, TEXTBOOK, awkward_cells, check_contract, seasonal_link
from tests.models import dataset, painted, red_noise, system
from tests.null_cases import CASES
from xcausal.kernels.flags import Link, Status
from xcausal.kernels.memory import extend_memory
from xcausal.methods.anomalies import anomalies
from xcausal.methods.ccf import ccf

PEERS = {"pearson": stats.pearsonr, "rank": stats.spearmanr}


def overlap(ds, cause, effect, lag, where=True):
    x, y = ds[cause].shift(time=lag), ds[effect].where(where)
    both = (x + y).notnull().values
    return x.values[both], y.values[both]


@settings(max_examples=30)
@given(awkward_cells(), st.sampled_from(list(PEERS)))
def test_textbook_settings_give_scipys_values(cell, test):
    ds, rescaled, where = cell
    result = ccf(rescaled, tau_max=2, where=where, test=test, **TEXTBOOK)
    strength, pvalue = result.strength.values, result.pvalue.values
    for (i, cause), (j, effect), lag in itertools.product(enumerate(ds), enumerate(ds), range(3)):
        x, y = overlap(ds, cause, effect, lag, where)
        if len(x) < 12 or not np.ptp(x) * np.ptp(y) or (cause, lag) == (effect, 0):
            assert np.isnan(strength[i, j, lag])
        else:
            found = strength[i, j, lag], pvalue[i, j, lag]
            np.testing.assert_allclose(found, tuple(PEERS[test](x, y)), atol=1e-6)


@settings(max_examples=30)
@given(awkward_cells(), st.sampled_from(list(PEERS)))
def test_robust_test_covers_the_same_links_in_any_unit(cell, test):
    ds, rescaled, where = cell
    plain = ccf(ds, where=where, test=test, **TEXTBOOK)
    robust, other = (ccf(d, where=where, test=test, anomalies=False) for d in (ds, rescaled))
    np.testing.assert_allclose(robust.strength, plain.strength, atol=1e-6)
    np.testing.assert_allclose(robust.pvalue, other.pvalue, atol=1e-4)
    assert not ((robust.pvalue < 0) | (robust.pvalue > 1)).any()


def slow_memory(series, lags):
    memory = [1.0] + [stats.pearsonr(series[:-k], series[k:])[0] for k in range(1, 9)]
    weights = solve_toeplitz(memory[:-1], memory[1:])
    while len(memory) < lags:
        memory.append(weights @ memory[:-9:-1])
    return np.array(memory)


def test_memory_follows_the_yule_walker_equations():
    expected = slow_memory(red_noise(np.random.default_rng(0), 500, 1, 0.9)[:, 0], 200)
    memory = np.r_[expected[:9], np.zeros(191)]
    lags = extend_memory(memory, 8, np.zeros(8))
    np.testing.assert_allclose(memory[:lags], expected[:lags], atol=1e-12)
    assert abs(expected[lags:]).max() < 0.01


def test_robust_pvalue_follows_its_formula():
    steps, rng = 600, np.random.default_rng(1)
    a, b = red_noise(rng, steps, 2, 0.7).T
    ds = xr.Dataset({"a": ("time", a), "b": ("time", b)})
    x, y = (v - v.mean() for v in overlap(ds, "a", "b", 2))
    n, r = len(x), stats.pearsonr(x, y)[0]
    u, v = slow_memory(a, 300), slow_memory(b, 300)
    shared = 2 * u[1:] @ v[1:] + ((2 * u.sum() - 1) * (2 * v.sum() - 1) - 1) / steps
    dof = n / (1 + shared * (n - 1) / n) - 2
    x, y = sorted((x, y), key=stats.kurtosis, reverse=True)
    e = y - x * (x @ y) / (x @ x)
    tails = np.mean((x * e / (1 - x**2 / (x @ x))) ** 2) / (np.mean(x**2) * np.mean(e**2))
    expected = 2 * stats.t.sf(abs(r) * np.sqrt(dof / max(tails, 1) / (1 - r**2)), dof)
    found = ccf(ds, "b", anomalies=False).pvalue.sel(cause="a", lag=2)
    assert float(found) == pytest.approx(expected, rel=2e-3)


def test_default_strength_is_the_correlation_of_the_anomalies():
    ds = seasonal_link(np.random.default_rng(2), "30 monthly years", 3)
    left = anomalies(ds)
    expected = xr.corr(left.a.shift(time=2), left.d, "time")
    np.testing.assert_allclose(ccf(ds, "d").strength.sel(cause="a", lag=2), expected, atol=1e-6)


@pytest.mark.parametrize("test", PEERS)
def test_pooling_never_lags_across_records(test):
    ds = dataset(system(np.random.default_rng(3), 20, 5, [0.5, 0.5], [(0, 1, 2, 0.5)]))
    result = ccf(ds, "b", pool="cell", test=test, **TEXTBOOK)
    expected = PEERS[test](*overlap(ds, "a", "b", 2))[0]
    assert float(result.strength.sel(cause="a", lag=2)) == pytest.approx(expected, abs=1e-6)
    assert result.n_samples == 5 * 17


@pytest.mark.simulation
@pytest.mark.parametrize("name", [n for n in CASES if not n.startswith(("persistent", "half-ho"))])
def test_default_test_holds_its_level(name):
    ds, options, _ = CASES[name](np.random.default_rng(4), 600 if "daily" in name else 1500)
    assert max(painted(ccf(ds, "d", **options)).values()) <= 0.07


@pytest.mark.simulation
@pytest.mark.parametrize("own_lag", [0.8, 0.95])
def test_only_the_robust_test_survives_long_memory(own_lag):
    rng = np.random.default_rng(5)
    ds = dataset({k: red_noise(rng, 360, 1500, own_lag) for k in "ad"})
    assert painted(ccf(ds, "d"))["maps"] <= 0.07
    assert painted(ccf(ds, "d", significance="analytic"))["maps"] > 0.25


@pytest.mark.parametrize("test", PEERS)
@pytest.mark.parametrize("rain", [False, True])
@pytest.mark.parametrize("record", RECORDS)
def test_finds_a_link_and_its_lag_and_nothing_else(record, rain, test):
    result = ccf(seasonal_link(np.random.default_rng(6), record, 600, rain), "d", test=test)
    assert (result.dominant_lag.sel(cause="a") == 2).mean() >= 0.9
    assert painted(result, ["b"])["maps"] <= 0.07


@pytest.mark.simulation
def test_intervals_cover_the_true_correlation():
    ds = seasonal_link(np.random.default_rng(7), "30 monthly years", 1000, weight=0.3)
    link = ccf(ds, "d", ci=0.9).sel(cause="a", lag=2)
    true = 0.3 / np.sqrt(1.09)
    assert 0.86 < ((link.strength_low < true) & (true < link.strength_high)).mean() < 0.95


def test_one_way_drops_the_echo_of_a_link():
    ds = dataset(system(np.random.default_rng(8), 1000, 5, [0.8, 0.5], [(0, 1, 1, 0.6)]))
    both, one = (ccf(ds, tau_min=1, one_way=way).max_strength for way in (False, True))
    assert both.notnull().all()
    assert one.loc["a", "b"].notnull().all()
    assert one.loc["b", "a"].isnull().all()


@pytest.mark.parametrize("test", PEERS)
def test_bad_cells_are_flagged(test):
    ds = seasonal_link(np.random.default_rng(9), "30 monthly years", 4)
    ds["d"][:, 0], ds["d"][:, 1], ds["a"][:, 2] = np.nan, 1.0, 0.0
    result = ccf(ds, "d", test=test)
    assert list(result.status) == [Status.NO_DATA, Status.CONSTANT, Status.PARTIAL, Status.OK]
    assert (result.link.sel(cause="a")[:, :3] == Link.UNTESTED).all()


def test_keeps_the_shared_contract(tmp_path):
    ds = seasonal_link(np.random.default_rng(10), "30 monthly years", 3)
    check_contract(ccf, ds, tmp_path, test="rank", by="time.season", ci=0.9)


@pytest.mark.parametrize(
    "options", [{"test": "spearman"}, {"significance": "t"}, {"ci": 95}, {"tau_max": 400}]
)
def test_bad_arguments_are_named(options):
    ds = seasonal_link(np.random.default_rng(11), "30 monthly years", 1)
    ((name, value),) = options.items()
    with pytest.raises(ValueError, match=f"{name}={value!r}"):
        ccf(ds, **options)

"""Granger causality against least squares, statsmodels, and series with known links."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.api import OLS
from statsmodels.tsa.stattools import grangercausalitytests

from tests.linear_cases import RECORDS, TEXTBOOK, awkward_cells, check_contract, seasonal_link
from tests.models import dataset, painted, random_system, red_noise, system, with_gaps
from tests.null_cases import CASES, stamps
from xcausal.cube.cycles import Anomalies
from xcausal.kernels.flags import Link, Status
from xcausal.methods.anomalies import anomalies
from xcausal.methods.granger import granger

SMALL_FOREST = {"test": "forest", "trees": 8, "folds": 3}


def regression(ds, cause, effect, tau_min, tau_max, conditional, where=True, extra=()):
    """The complete rows of the conditions, of the tested lags, and of the effect."""
    names = list(ds) if conditional else dict.fromkeys([effect, cause])
    terms = {(k, lag): ds[k].shift(time=lag) for k in names for lag in range(1, tau_max + 1)}
    tested = [terms.pop((cause, lag)) for lag in range(tau_min, tau_max + 1)]
    y = ds[effect].where(where)
    columns = [np.ones(y.shape), *extra, *terms.values(), *tested, y]
    table = np.column_stack([np.ravel(column) for column in columns])
    table = table[np.isfinite(table).all(axis=1)]
    return table[:, : -len(tested) - 1], table[:, -len(tested) - 1 : -1], table[:, -1]


def residual(values, *blocks):
    design = np.hstack(blocks)
    return values - design @ np.linalg.lstsq(design, values, rcond=1e-9)[0]


def slow_granger(conditions, tested, y):
    """The gain, the F-test's p-value and each lag's partial correlation; None if untestable."""
    if len(y) < 12 or not np.ptp(y):
        return None
    rank = np.linalg.matrix_rank(np.hstack([conditions, tested]))
    lags, dof = rank - np.linalg.matrix_rank(conditions), len(y) - rank
    if lags == 0 or dof < 10:
        return None
    before, after = (np.sum(residual(y, conditions, *more) ** 2) for more in ((), (tested,)))
    partial = []
    for k in range(tested.shape[1]):
        rest = conditions, np.delete(tested, k, axis=1)
        x, e = residual(tested[:, k], *rest), residual(y, *rest)
        partial.append(x @ e / np.sqrt((x @ x) * (e @ e)) if x @ x > 1e-12 else np.nan)
    return 1 - after / before, stats.f.sf((before / after - 1) * dof / lags, lags, dof), partial


def assert_agrees(pair, expected):
    if expected is None:
        assert pair.pair_pvalue.isnull()
        assert (pair.link == Link.UNTESTED).all()
    else:
        found = np.r_[pair.gain, pair.pair_pvalue, pair.strength]
        np.testing.assert_allclose(found, np.hstack(expected), atol=2e-6)


@settings(max_examples=40)
@given(awkward_cells(), st.booleans(), st.sampled_from([(1, 1), (1, 3), (2, 3)]))
def test_textbook_settings_give_least_squares(cell, conditional, lags):
    ds, rescaled, where = cell
    options = {"tau_min": lags[0], "tau_max": lags[1], "conditional": conditional}
    result = granger(rescaled, where=where, **options, **TEXTBOOK)
    for cause, effect in itertools.product(ds, ds):
        expected = slow_granger(*regression(ds, cause, effect, where=where, **options))
        assert_agrees(result.sel(cause=cause, effect=effect), expected)


@settings(max_examples=20)
@given(awkward_cells(), st.booleans())
def test_robust_test_keeps_the_strengths_in_any_unit(cell, conditional):
    ds, rescaled, where = cell
    options = {"where": where, "conditional": conditional, "anomalies": False}
    plain = granger(ds, significance="analytic", **options)
    robust, other = granger(ds, **options), granger(rescaled, **options)
    np.testing.assert_allclose(robust.strength, plain.strength, atol=1e-6)
    np.testing.assert_allclose(robust.pair_pvalue, other.pair_pvalue, atol=1e-4)
    assert (robust.pair_pvalue.isnull() == plain.pair_pvalue.isnull()).all()


def test_agrees_with_statsmodels():
    ds = dataset(random_system(np.random.default_rng(0), 3, 200)).isel(cell=0)
    bivariate, conditional = (granger(ds, conditional=c, **TEXTBOOK) for c in (False, True))
    for pair in itertools.permutations(ds, 2):
        tests, (_, fit, _) = grangercausalitytests(np.c_[ds[pair[1]], ds[pair[0]]], [3])[3]
        np.testing.assert_allclose(bivariate.pair_pvalue.loc[pair], tests["ssr_ftest"][1], 1e-5)
        np.testing.assert_allclose(bivariate.pvalue.loc[pair], fit.pvalues[3:6], 1e-5)
        *blocks, y = regression(ds, *pair, 1, 3, conditional=True)
        _, expected, _ = OLS(y, np.hstack(blocks)).fit().compare_f_test(OLS(y, blocks[0]).fit())
        np.testing.assert_allclose(conditional.pair_pvalue.loc[pair], expected, 1e-5)


@pytest.mark.parametrize("gaps", [0, 0.04])
def test_cycle_and_trend_are_terms_of_the_regression(gaps):
    rng = np.random.default_rng(1)
    ds = with_gaps(rng, seasonal_link(rng, "30 monthly years", 1), gaps).isel(cell=0)
    options = Anomalies(trend=1)
    basis = [ds.time.dt.month == month for month in range(2, 13)] + [np.arange(360) / 360]
    terms = regression(anomalies(ds, anomalies=options), "b", "d", 1, 3, True, extra=basis)
    result = granger(ds, "d", conditional=True, anomalies=options, significance="analytic")
    assert_agrees(result.sel(cause="b"), slow_granger(*terms))


def test_pooling_never_lags_across_records():
    ds = dataset(system(np.random.default_rng(2), 20, 5, [0.5, 0.5], [(0, 1, 2, 0.2)]))
    result = granger(ds, "b", pool="cell", **TEXTBOOK)
    assert_agrees(result.sel(cause="a"), slow_granger(*regression(ds, "a", "b", 1, 3, False)))


@pytest.mark.simulation
@pytest.mark.parametrize(
    "name", [n for n in CASES if not n.startswith("half-ho") and "=0" not in n]
)
def test_default_test_holds_its_level(name):
    ds, options, absent = CASES[name](np.random.default_rng(3), 600 if "daily" in name else 1500)
    result = granger(ds, "d", conditional=absent is not None, **options)
    assert max(painted(result, absent).values()) <= 0.07


@pytest.mark.parametrize(
    ("freq", "gaps", "options"),
    [
        ("8-day", 0, {}),
        ("8-day", 0, {"conditional": True}),
        ("D", 0, {}),
        ("D", 0, {"tau_max": 10}),
        ("D", 0.07, {"conditional": True}),
    ],
)
def test_a_year_of_persistent_series_shows_no_link_against_the_true_one(freq, gaps, options):
    rng, time = np.random.default_rng(13), stamps(freq, 1)
    series = system(rng, len(time), 1000, [0.8] * 3, [(0, 1, 2, 0.4)])
    ds = with_gaps(rng, dataset(series, time=time), gaps)
    robust, plain = (
        (granger(ds, "a", significance=s, **options).pair_pvalue.loc["b"] <= 0.05).mean()
        for s in ("robust", "analytic")
    )
    assert 0.015 <= robust <= 0.07
    assert plain > 0.12


def test_allowing_for_the_cycles_fit_keeps_the_power():
    ds = dataset(system(np.random.default_rng(14), 360, 1000, [0.6] * 2, [(0, 1, 2, 0.14)]))
    robust, plain = (
        granger(ds, "b", significance=s).max_strength.loc["a"].notnull().mean()
        for s in ("robust", "analytic")
    )
    assert 0.4 < plain < 0.8
    assert robust >= plain - 0.05


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize("rain", [False, True])
@pytest.mark.parametrize("record", RECORDS)
def test_finds_a_link_and_its_lag(record, rain, conditional):
    ds = seasonal_link(np.random.default_rng(4), record, 200, rain)
    result = granger(ds, "d", conditional=conditional)
    assert (result.dominant_lag.sel(cause="a") == 2).mean() >= 0.9


def test_conditioning_removes_an_indirect_link():
    links = [(0, 1, 1, 0.7), (1, 2, 1, 0.7)]
    ds = dataset(system(np.random.default_rng(5), 360, 200, [0.4] * 3, links))
    found = [granger(ds, "c", conditional=c).max_strength.loc["a"].count() for c in (False, True)]
    assert found[0] == 200
    assert found[1] < 20


def test_exact_relations_and_copies():
    a, b = red_noise(np.random.default_rng(6), 200, 2).T
    ds = dataset({"a": a, "b": b, "copy": 2 * b, "d": np.roll(a, 1)})
    exact = granger(ds, "d", conditional=True, anomalies=False)
    assert exact.pair_pvalue.loc["a"] == 0
    assert exact.dominant_lag.loc["a"] == 1
    assert exact.pair_pvalue.loc["b"] == 1
    copied = granger(ds[["a", "b", "copy"]], "a", conditional=True, anomalies=False)
    assert copied.pair_pvalue.loc[["b", "copy"]].isnull().all()
    assert copied.status == Status.PARTIAL


def test_one_way_keeps_the_stronger_direction_of_a_loop():
    links = [(0, 1, 1, 0.6), (1, 0, 1, 0.2)]
    ds = dataset(system(np.random.default_rng(7), 1000, 5, [0.3, 0.3], links))
    assert granger(ds, "a").max_strength.loc["b"].notnull().all()
    assert granger(ds, "a", one_way=True).max_strength.loc["b"].isnull().all()
    assert granger(ds, "b", one_way=True).max_strength.loc["a"].notnull().all()


def test_forests_find_a_square_that_least_squares_miss():
    rng = np.random.default_rng(8)
    a, noise = red_noise(rng, 360, 10), red_noise(rng, 360, 10)
    ds = dataset({"a": a, "d": np.roll(a, 2, axis=0) ** 2 / np.sqrt(2) + noise})
    ds = with_gaps(rng, 1e-9 * ds, 0.01)
    forest = granger(ds, "d", **SMALL_FOREST).sel(cause="a")
    assert (forest.dominant_lag == 2).sum() >= 9
    assert forest.gain.mean() > 0.2
    assert granger(ds, "d").max_strength.loc["a"].count() <= 2


@pytest.mark.simulation
def test_forests_gain_nothing_from_an_unlinked_series():
    ds = seasonal_link(np.random.default_rng(9), "30 monthly years", 16, weight=0)
    result = granger(ds, "d", ["a"], **SMALL_FOREST).sel(cause="a")
    assert result.max_strength.count() <= 1
    assert abs(result.gain.mean()) < 0.02


def test_forests_leave_bad_cells_untested():
    ds = seasonal_link(np.random.default_rng(10), "30 monthly years", 2)[["a", "d"]]
    ds["a"][:, 0], ds["d"][30:, 1] = 3.0, np.nan
    result = granger(ds, "d", anomalies=False, conditional=True, **SMALL_FOREST)
    assert list(result.status) == [Status.PARTIAL, Status.TOO_FEW_SAMPLES]
    assert result.gain.loc["a"].isnull().all()


@pytest.mark.parametrize("options", [{"conditional": True, "ci": 0.9}, SMALL_FOREST | {"trees": 2}])
def test_keeps_the_shared_contract(options, tmp_path):
    ds = seasonal_link(np.random.default_rng(11), "30 monthly years", 2)
    check_contract(granger, ds, tmp_path, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"tau_min": 0},
        {"test": "rf"},
        {"conditional": "yes"},
        {"ci": 0.9, "test": "forest"},
        {"folds": 1, "test": "forest"},
        {"trees": 0, "test": "forest"},
    ],
)
def test_bad_arguments_are_named(options):
    name, value = next(iter(options.items()))
    with pytest.raises(ValueError, match=f"{name}={value!r}"):
        granger(seasonal_link(np.random.default_rng(12), "30 monthly years", 1), **options)

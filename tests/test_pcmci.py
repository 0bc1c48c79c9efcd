"""PCMCI against its slow reference and against tigramite."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import xcausal
from tests import reference
from tests.models import dataset, green_season, random_system, system, with_gaps
from tests.peer import TEXTBOOK, assumptions, tigramite
from xcausal.cube.build import build_cube
from xcausal.kernels.lanes import lanes, spread
from xcausal.kernels.student import (
    UNDECIDED,
    correlation_pvalue,
    correlation_pvalues,
    deciding_pvalue,
)
from xcausal.methods.pcmci import AIC_ALPHAS


def random_cell(seed, variables, steps=240, gaps=0.0, masked=False):
    rng = np.random.default_rng(seed)
    ds = with_gaps(rng, dataset(random_system(rng, variables, steps)).isel(cell=0), gaps)
    return ds, ds.time.dt.month.isin(range(3, 11)) if masked else None


def assert_equals_tigramite(cell, where=None, **settings):
    ours = cell.causal.pcmci(where=where, **settings, **TEXTBOOK)
    theirs = tigramite(cell, where, **{"tau_max": 3, "pc_alpha": 0.2} | settings)
    lags = slice(settings.get("tau_min", 0), None)
    tested = ours.link.values >= 0
    assert tested.sum() == tested.size - len(cell) * (lags.start == 0)
    for name, key in (("strength", "val_matrix"), ("pvalue", "p_matrix")):
        expected = theirs[key][..., lags][tested]
        np.testing.assert_allclose(ours[name].values[tested], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("variables", [2, 3, 4, 6, 10])
@pytest.mark.parametrize("gaps", [0.0, 0.02])
@pytest.mark.parametrize("masked", [False, True])
def test_random_cells_equal_tigramite(variables, gaps, masked):
    cell, where = random_cell(variables, variables, gaps=gaps, masked=masked)
    assert_equals_tigramite(cell, where, tau_max=2 if variables > 4 else 3)


@pytest.mark.parametrize(
    "settings",
    [
        {"pc_alpha": None},
        {"pc_alpha": [0.01, 0.3]},
        {"tau_min": 1},
        {"tau_max": 8},
        {"max_conds_dim": 1},
        {"max_conds_py": 1, "max_conds_px": 2},
        {"max_conds_py": 0, "max_conds_px": 0},
    ],
    ids=str,
)
def test_options_equal_tigramite(settings):
    for seed in range(3):
        assert_equals_tigramite(random_cell(seed, 3)[0], **settings)


@pytest.mark.parametrize("masked", [False, True])
def test_real_cells_equal_tigramite(data_dir, masked):
    ndvi = xr.load_dataset(data_dir / "netherlands_ndvi_climate.nc").stack(cell=("lat", "lon"))
    ndvi = ndvi.isel(cell=(ndvi.ndvi.count("time") > 300).values)
    gpp = xr.load_dataset(data_dir / "global_gpp_climate.nc")[["gpp", "tas", "pr", "rsut"]]
    cells = [ndvi.isel(cell=k) for k in ndvi.ndvi.count("time").argsort().values[[0, 1, 400]]]
    assert cells[0].ndvi.isnull().any()
    cells += [gpp.sel(lat=lat, lon=lon) for lat, lon in ((50, 20), (0, 300), (-20, 130))]
    for cell in cells:
        assert_equals_tigramite(cell, cell.time.dt.month.isin(range(4, 11)) if masked else None)


def test_prior_knowledge_equals_tigramite_but_for_the_assumed_link():
    cell, _ = random_cell(1, 4)
    known = {"exogenous": ["a"], "forbid": [("b", "c", 1)], "require": [("c", "d", 2)]}
    ours = cell.causal.pcmci(**known, **TEXTBOOK, correction="none")
    assumed = assumptions(list(cell), 3, **known)
    theirs = tigramite(cell, tau_max=3, pc_alpha=0.2, link_assumptions=assumed)
    np.testing.assert_array_equal(ours.causal.to_tigramite()["graph"], theirs["graph"])
    free = (ours.link.values >= 0) & (theirs["val_matrix"] != 1)
    np.testing.assert_allclose(ours.strength.values[free], theirs["val_matrix"][free], atol=1e-5)
    assert abs(ours.strength.sel(cause="c", effect="d", lag=2)) < 0.6
    assert (ours.link.sel(effect="a", cause=["b", "c", "d"], lag=[1, 2, 3]) == -1).all()


@pytest.mark.parametrize("anomalies", [False, True])
@pytest.mark.parametrize("significance", ["analytic", "robust"])
@pytest.mark.parametrize(
    ("gaps", "masked", "pc_alpha"),
    [(0, False, 0.2), (0, True, None), (0.03, False, None), (0.1, True, 0.2)],
)
def test_kernel_equals_the_slow_reference(anomalies, significance, gaps, masked, pc_alpha):
    rng = np.random.default_rng(7)
    series = system(rng, 400, 1, [0.3, 0.6, 0.95], [(0, 1, 1, 0.4), (1, 2, 2, 0.4)])
    cell = dataset(series).isel(cell=0)
    cell = with_gaps(rng, cell + 3 * green_season(cell.time)[:, 0], gaps)
    cell["a"] = np.exp(cell.a / 2)
    where = cell.time.dt.month.isin(range(3, 11)) if masked else None
    ours = cell.causal.pcmci(
        tau_max=2, where=where, anomalies=anomalies, significance=significance, pc_alpha=pc_alpha
    )
    cube = build_cube(cell, None, None, dim=None, anomalies=True, missing_values=None)
    strength, pvalue, samples = reference.pcmci(
        cell.to_dataarray().values,
        tau_max=2,
        alphas=AIC_ALPHAS if pc_alpha is None else [pc_alpha],
        where=None if where is None else where.values,
        basis=cube.calendar.basis if anomalies else None,
        season=cell.time.dt.month.values if significance == "robust" else None,
    )
    np.testing.assert_allclose(ours.strength, strength, atol=1e-6)
    np.testing.assert_allclose(ours.pvalue, pvalue, atol=1e-6)
    fewest = np.nanmin(np.where(samples > 0, samples, np.nan), axis=(0, 2))
    np.testing.assert_array_equal(ours.n_samples, fewest)


@pytest.mark.parametrize("dof", [2.5, 10, 11.5, 30, 400, 1e5])
def test_pvalues_equal_scipys(dof):
    for r in np.r_[0, np.geomspace(1e-6, 0.999, 60)]:
        exact = 2 * stats.t.sf(r * np.sqrt(dof / (1 - r * r)), dof)
        assert correlation_pvalue(r * r, dof) == pytest.approx(exact, rel=2e-5, abs=1e-200)
        for alpha in (0.001, 0.05, 0.5):
            decided = deciding_pvalue(spread(r * r), spread(dof), stats.chi2.isf(alpha, 1))[0]
            assert decided == UNDECIDED or (decided <= alpha) == (exact <= alpha)


@pytest.mark.parametrize("dof", [10, 400, 1e5])
def test_four_pvalues_at_once_equal_each_alone(dof):
    squares = np.r_[0, 0.75, 1, np.nan, np.geomspace(1e-12, 0.999, 60)]
    for four in np.random.default_rng(0).permutation(squares).reshape(-1, 4):
        alone = [correlation_pvalue(square, dof) for square in four]
        np.testing.assert_allclose(correlation_pvalues(lanes(*four), spread(dof)), alone, 1e-12)


def test_one_target_is_that_part_of_the_network():
    ds = dataset(random_system(np.random.default_rng(0), 4, 200, 20))
    whole = ds.causal.pcmci().drop_attrs(deep=False)
    for target in ("c", ["d", "a"]):
        xr.testing.assert_allclose(ds.causal.pcmci(target), whole.sel(effect=target))


def test_the_synthetic_globe_gives_its_true_drivers_and_lags():
    ds = xcausal.synthetic.vegetation(resolution=3)
    res = ds.causal.pcmci("ndvi", tau_max=3, where=ds.temp > 0)
    lag = res.dominant_lag.isel(cause=ds.true_driver)
    right = (res.dominant_driver == ds.true_driver) & (lag == ds.true_lag)
    assert right.where(ds.true_driver >= 0).mean() >= 0.9
    assert (res.status.where(ds.ndvi.notnull().any("time"), 2) == res.status).all()


def test_the_lazy_globe_is_the_eager_one():
    lazy = xcausal.synthetic.vegetation(20, years=3, lazy=True)
    xr.testing.assert_identical(lazy.compute(), xcausal.synthetic.vegetation(20, years=3))
    assert xcausal.synthetic.vegetation(0.25).ndvi.chunks

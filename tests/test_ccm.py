import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from tests import nonlinear_reference as reference
from tests.models import dataset, painted, red_noise, with_gaps
from tests.null_cases import CASES
from tests.surrogate_cases import awkward_pairs, climate
from xcausal.kernels.random import new_stream, restart, shuffle
from xcausal.methods.anomalies import anomalies
from xcausal.methods.ccm import ccm
from xcausal.methods.exchanges import Rhythm, draw_exchanges
from xcausal.methods.surrogates import PATIENCE
from xcausal.synthetic import logistic_maps

TEXTBOOK = {"significance": "threshold"}


def one_cell(steps, gaps=0.0, linked=None):
    rng = np.random.default_rng(1)
    ds = climate(rng, "monthly", 1, linked).isel(cell=0, time=slice(steps))
    return with_gaps(rng, ds, gaps)


@pytest.mark.parametrize("dimensions", [2, 3, 5])
def test_equals_kedm(dimensions):
    pytest.importorskip("kedm")
    ds = logistic_maps(700, noise=0.01)
    ours = ccm(ds, "y", embedding_dim=dimensions, **TEXTBOOK).strength.sel(cause="x")
    theirs = reference.kedm_skills(ds["x"].values, ds["y"].values, dimensions, 3)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@given(awkward_pairs(), st.integers(1, 5), st.integers(1, 2), st.integers(0, 1))
def test_equals_the_reference(pair, dimensions, delay, radius):
    cause, effect, where, unit = pair
    delay = 1 if dimensions == 5 else delay
    result = ccm(
        dataset({"x": cause * unit, "y": effect * unit}),
        "y",
        where=xr.DataArray(where, dims="time"),
        tau_max=2,
        embedding_dim=dimensions,
        embedding_delay=delay,
        exclusion_radius=radius,
        **TEXTBOOK,
    ).sel(cause="x")
    expected = np.full(3, np.nan)
    for lag in range(3):
        steps = reference.manifold_steps(cause, effect, lag, 2, dimensions, delay, where)
        enough = len(steps) >= dimensions + 12 + 2 * radius
        if enough and np.ptp(cause[steps - lag]) and np.ptp(effect[steps]):
            expected[lag] = reference.cross_map(
                cause, effect, lag, steps, dimensions, delay, radius
            )
    np.testing.assert_allclose(result.strength, expected, atol=1e-6)
    assert (result.link == np.where(np.isnan(expected), -1, expected > 0.3)).all()


@pytest.mark.parametrize("dimensions", [2, 7])
def test_a_long_record_of_dry_days_equals_the_reference(dimensions):
    rng = np.random.default_rng(2)
    ds = with_gaps(rng, climate(rng, "daily", 1, "b").isel(cell=0), 0.02)
    result = ccm(ds, "b", tau_min=1, tau_max=1, embedding_dim=dimensions, **TEXTBOOK)
    cause, effect = ds["d"].values, ds["b"].values
    steps = reference.manifold_steps(cause, effect, 1, 1, dimensions)
    expected = reference.cross_map(cause, effect, 1, steps, dimensions)
    np.testing.assert_allclose(result.strength.sel(cause="d"), expected, atol=1e-6)


def test_ties_do_not_leak_the_memory_of_the_cause():
    rng = np.random.default_rng(3)
    showers = rng.gamma(1, 1, (1000, 10)) * (rng.random((1000, 10)) < 0.01)
    ds = dataset({"x": rng.standard_normal((1000, 10)).cumsum(axis=0), "y": showers}, "D")
    assert abs(ccm(ds, "y", embedding_dim=2, **TEXTBOOK).strength.mean()) < 0.05


@pytest.mark.parametrize(("gaps", "dimensions"), [(0, 3), (0.05, 4)])
def test_pvalues_equal_the_reference(gaps, dimensions):
    ds = one_cell(100, gaps)
    result = ccm(ds, "d", ["a"], tau_max=1, embedding_dim=dimensions, surrogates=45).sel(cause="a")
    cause, effect, rest = ds["a"].values, ds["d"].values, anomalies(ds)["a"].values
    exchanges = draw_exchanges(Rhythm(100, 12, 1), False, 45, 0)
    drawn = [reference.with_memory(exchanges, 0, k, rest) for k in range(45)]
    causes = [cause, *(cause - rest + moved for moved in drawn)]
    tests = []
    for lag in (0, 1):
        steps = reference.manifold_steps(cause, effect, lag, 1, dimensions)
        tests.append([reference.cross_map(x, effect, lag, steps, dimensions) for x in causes])
    tests.append(np.max(tests, axis=0))
    expected = [reference.sequential_pvalue(test[0], test[1:], PATIENCE) for test in tests]
    np.testing.assert_allclose([*result.pvalue, result.pair_pvalue], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("years", "gaps", "most"), [(30, 0.3, 0.065), (3, 0, 0.065), (6, 0.2, 0.08)]
)
def test_persistent_series_hold_the_level_across_gaps_and_short_blocks(years, gaps, most):
    # Few years with many gaps stay near 7%, as the manual says; plain rearranging gives 16%.
    rng = np.random.default_rng(9)
    ds = with_gaps(rng, dataset({k: red_noise(rng, 12 * years, 1500, 0.9) for k in "ad"}), gaps)
    pvalue = ccm(ds, "d", embedding_dim=3, surrogates=99).pair_pvalue.loc["a"]
    assert 0.015 <= (pvalue <= 0.05).sum() / pvalue.count() <= most


@pytest.mark.simulation
@pytest.mark.parametrize("name", ["smoothed, Gaussian filter", "smoothed, running mean"])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_smoothed_series_with_a_season_hold_the_level(name, gaps):
    rng = np.random.default_rng(10)
    ds = with_gaps(rng, CASES[name](rng, 1000)[0], gaps)
    assert 0.015 <= painted(ccm(ds, "d", ["a"], surrogates=99))["maps"] <= 0.065


def test_the_dimension_is_the_one_that_forecasts_best():
    ds = one_cell(150, 0.02)
    result = ccm(ds, **TEXTBOOK)
    for name, values in ds.data_vars.items():
        y, skills = values.values, []
        for dimensions in range(2, 7):
            steps = reference.manifold_steps(y, y, -1, 3, dimensions)
            skills.append(reference.cross_map(y, y, -1, steps, dimensions))
        best = 2 + int(np.argmax(skills))
        assert result.embedding_dim.sel(effect=name) == best
        fixed = ccm(ds, embedding_dim=best, **TEXTBOOK)
        xr.testing.assert_equal(result.strength.sel(effect=name), fixed.strength.sel(effect=name))


@pytest.mark.parametrize("lag", [1, 2, 3])
def test_direction_and_lag_of_logistic_maps(lag):
    result = ccm(logistic_maps(500, realisations=5, lag=lag), tau_max=5, one_way=True)
    forward = result.sel(cause="x", effect="y")
    assert (forward.dominant_lag == lag).all()
    assert (forward.max_strength > 0.9).all()
    assert (result.link.sel(cause="y", effect="x") == 0).all()


@pytest.mark.filterwarnings("ignore:'time' has stamps out of step")
def test_predator_and_prey_drive_each_other(data_dir):
    result = ccm(pd.read_csv(data_dir / "tables" / "paramecium_didinium.csv"))
    for cause, effect in (("paramecium", "didinium"), ("didinium", "paramecium")):
        assert result.max_strength.sel(cause=cause, effect=effect) > 0.7


def test_curves_equal_the_reference():
    ds = one_cell(90, linked="a")
    ds["b"][[20, 50]] = np.nan
    options = {"tau_max": 1, "embedding_dim": 2, "exclusion_radius": 1, "samples": 3, "seed": 4}
    result = ccm(ds, "d", library_sizes=[6, 40, 500], **options, **TEXTBOOK)
    for name, lag in (("a", 0), ("a", 1), ("b", 0), ("b", 1)):
        cause, effect, stream = ds[name].values, ds["d"].values, new_stream()
        steps = reference.manifold_steps(cause, effect, lag, 1, 2)
        order, sizes, skills = steps.copy(), [6, 40, len(steps)], []
        restart(stream, 4)
        for _ in range(3):
            shuffle(stream, order)
            skills.append(
                [reference.cross_map(cause, effect, lag, steps, 2, 1, 1, order[:n]) for n in sizes]
            )
        ours = result.sel(cause=name, lag=lag)
        assert ours.library_size.values.tolist() == sizes
        np.testing.assert_allclose(ours.convergence, np.mean(skills, axis=0), atol=1e-6)
        np.testing.assert_allclose(ours.convergence_std, np.std(skills, axis=0), atol=1e-6)


def test_curves_rise_to_the_skill_of_each_cells_usable_steps():
    ds = logistic_maps(400, realisations=3)
    ds["y"].loc[{"time": ds.time[200:], "realisation": 1}] = np.nan
    ds["y"].loc[{"realisation": 2}] = np.nan
    result = ccm(ds, "y", library_sizes=5, **TEXTBOOK).sel(cause="x", lag=1)
    assert result.library_size[-1].values.tolist() == [397, 197, 0]
    np.testing.assert_allclose(result.convergence[-1], result.strength, atol=1e-6)
    assert (result.convergence[:, :2].diff("library") > 0).all()


def test_the_plot_draws_each_pair_at_its_lag():
    plt = pytest.importorskip("matplotlib.pyplot")
    from xcausal.plot.convergence import convergence

    ds = logistic_maps(300, realisations=2, lag=2)
    result = ccm(ds, library_sizes=4, samples=3, one_way=True)
    cell = result.isel(realisation=0)
    link = cell.sel(cause="x", effect="y", lag=2)
    figure = convergence(cell)
    forward, backward = figure.axes[0].lines[:2]
    np.testing.assert_array_equal(forward.get_xydata().T, [link.library_size, link.convergence])
    assert (forward.get_linestyle(), backward.get_linestyle()) == ("-", "--")
    assert convergence(link).legends[0].get_texts()[0].get_text() == "x → y, lag 2"
    assert convergence(cell.sel(cause="x", effect="x")).axes[0].texts
    plt.close("all")
    with pytest.raises(ValueError, match="one analysis at a time"):
        convergence(result)
    with pytest.raises(ValueError, match="library_sizes=8"):
        convergence(ccm(ds, **TEXTBOOK))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"embedding_dim": 0}, ValueError, "embedding_dim=0 must be at least 1"),
        ({"embedding_dim": "auto"}, TypeError, "embedding_dim='auto' must be a whole number"),
        ({"embedding_dim": []}, ValueError, "embedding_dim is empty"),
        ({"embedding_delay": 90}, ValueError, "embedding_delay=90 leaves 10 states"),
        ({"exclusion_radius": 50}, ValueError, "exclusion_radius=50"),
        ({"library_sizes": [3, 50]}, ValueError, "library_sizes holds 3.* Start at 8"),
        ({"library_sizes": 1}, ValueError, "library_sizes=1 must be at least 2"),
        ({"samples": 0}, ValueError, "samples=0"),
        ({"min_skill": 3}, ValueError, "min_skill=3"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        ccm(one_cell(100), **options)

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from tests.models import dataset, red_noise, with_gaps
from tests.path_models import assert_lazy_and_savable, links_of, plots, simulate
from tests.path_reference import residual
from xcausal.kernels.flags import Status
from xcausal.methods.paths.trees import TREE_SETTINGS, pruned_tree, time_folds
from xcausal.methods.rank_drivers import rank_drivers

RAW = {"anomalies": False}


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture
def steps_system(rng):
    """A target that jumps where two drivers cross thresholds, in units far from one."""
    a, b, d, noise = rng.standard_normal((4, 600))
    c = 3.0 * (np.roll(a, 4) > 0) + 2.0 * (np.roll(a, 4) > 0) * (np.roll(b, 2) > 0.5) + 0.3 * noise
    return dataset({"a": 1e5 + 1e-3 * a, "b": 1e-9 * b, "c": c, "d": d}, "D")


@pytest.mark.parametrize(("recipe", "memory"), [("robust", 3), ("paper", 0)])
def test_correlations_equal_those_of_residuals(rng, recipe, memory):
    cell = simulate(rng, links_of("chain", 1, 2, 0), 1, 300, variables=3).isel(cell=0)
    res = rank_drivers(cell, "c", tau_min=1, tau_max=4, recipe=recipe, **RAW)

    def term(name, lag):
        return cell[name].shift(time=lag).values[4 + memory :]

    for name in "ab":
        for lag in range(1, 5):
            past = [
                term(k, at + 1 + back)
                for k, at in ((name, lag), ("c", 0))
                for back in range(memory)
            ]
            expected = np.corrcoef(residual(term(name, lag), past), residual(term("c", 0), past))
            assert res.cross_correlation.sel(cause=name, lag=lag) == pytest.approx(
                expected[0, 1], abs=1e-6
            )


def test_default_keeps_the_source_of_a_chain_and_its_lag(rng):
    res = rank_drivers(simulate(rng, links_of("chain", 3, 4, 0), 100), "c", tau_max=20)
    right = (res.first_driver == 1) & (res.second_driver == 0)
    assert (right & (res.dominant_lag[0] == 7) & (res.dominant_lag[1] == 4)).mean() >= 0.9


@pytest.mark.simulation
def test_default_holds_its_level(rng):
    cells = 3000
    res = rank_drivers(
        dataset({k: red_noise(rng, 400, cells, 0.8) for k in "abcd"}), "c", tau_max=5
    )
    assert 0.03 < (res.first_driver >= 0).mean() <= 0.05 + 2 * (0.05 * 0.95 / cells) ** 0.5


@pytest.mark.parametrize("recipe", ["paper", "robust"])
@pytest.mark.parametrize("model", ["tree", "forest"])
def test_models_find_a_nonlinear_driver(rng, steps_system, recipe, model):
    options = {"recipe": recipe, "model": model, "trees": 30, "tau_max": 5} | RAW
    res = rank_drivers(steps_system, "c", **options)
    assert (res.first_driver, res.dominant_lag[0]) == (0, 4)
    if recipe == "paper":
        assert (res.second_driver, res.dominant_lag[1]) == (1, 2)
    else:
        even = steps_system.assign(c=steps_system.d.roll(time=3) ** 2 + rng.normal(0, 0.3, 600))
        res = rank_drivers(even, "c", **options)
        assert res.first_driver == 3
        assert res.importance.sel(cause="d").idxmax() == 3


def test_the_tree_is_kept_in_the_datas_units_and_drawn(steps_system):
    res = rank_drivers(steps_system, "c", tau_max=5, recipe="paper", **RAW)
    assert res.leaves == 3
    assert res.node_driver[:5].values.tolist() == [0, -1, 1, -1, -1]
    assert res.node_threshold[0] == pytest.approx(1e5, abs=1e-4)
    assert res.node_threshold[2] == pytest.approx(0.5e-9, abs=1e-10)
    np.testing.assert_allclose(res.node_mean[[1, 3, 4]], [0, 3, 5], atol=0.1)
    texts = [text.get_text() for text in plots(res).tree().axes[0].texts]
    assert sorted(text[:8] for text in texts if "≤" in text) == ["a, lag 4", "b, lag 2"]
    assert plots(res).pruning_curve().axes[0].lines[-1].get_xdata() == [3]
    assert len(plots(res).importance().axes[0].lines) == 3


def test_pruning_equals_refitting_at_every_level(rng):
    columns = rng.standard_normal((200, 1)).astype(np.float32)
    target = np.sin(2 * columns[:, 0]) + rng.normal(0, 0.5, 200)

    def fit(cost, steps=slice(None)):
        tree = DecisionTreeRegressor(ccp_alpha=cost, **TREE_SETTINGS)
        return tree.fit(columns[steps], target[steps])

    levels = fit(0.0).cost_complexity_pruning_path(columns, target).ccp_alphas[::-1]
    costs = [1e9, *np.sqrt(levels[1:] * levels[:-1])]
    misses = np.empty((len(costs), 200))
    for train, test in time_folds(200, 4, 3):
        misses[:, test] = [
            (fit(c, train).predict(columns[test]) - target[test]) ** 2 for c in costs
        ]
    pruned = pruned_tree(columns, target, 4, 3, 0)
    assert pruned.sizes.tolist() == [fit(cost).get_n_leaves() for cost in costs]
    error, spread = misses.mean(1) / target.var(), misses.std(1) / 200**0.5 / target.var()
    np.testing.assert_allclose([pruned.error, pruned.standard_error], [error, spread])
    chosen = fit(costs[np.argmax(error <= (error + spread)[error.argmin()])])
    np.testing.assert_allclose(pruned.mean, chosen.tree_.value.ravel())
    assert pruned.importance.sum() == pytest.approx(chosen.score(columns, target))


def test_folds_are_unbroken_and_clear_of_their_training_steps():
    folds = time_folds(103, 5, 4)
    assert np.concatenate([np.arange(103)[test] for _, test in folds]).tolist() == list(range(103))
    for train, test in folds:
        assert abs(np.flatnonzero(train)[:, None] - np.arange(103)[test]).min() == 5


@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    steps=st.integers(20, 120),
    gaps=st.sampled_from([0, 0.05, 0.6]),
    scale=st.sampled_from([2.0**-400, 2.0**40]),
    flaw=st.sampled_from(["none", "constant", "ties", "empty"]),
    options=st.sampled_from([{}, {"recipe": "paper"}, {"model": "tree"}]),
)
def test_awkward_cells_get_a_status_whatever_their_units(seed, steps, gaps, scale, flaw, options):
    rng = np.random.default_rng(seed)
    ds = simulate(rng, links_of("triangle", 1, 1, 2), 2, steps, variables=3)
    flawed = {"constant": 0 * ds.b, "ties": ds.b.round(), "empty": np.nan * ds.b}
    ds = with_gaps(rng, ds.assign(b=flawed.get(flaw, ds.b)), gaps)
    res, scaled = (rank_drivers(d, "c", folds=3, **RAW, **options) for d in (ds, ds * scale))
    xr.testing.assert_allclose(scaled.importance, res.importance, atol=1e-6)
    assert not ((res.first_driver >= 0) & (res.status > Status.PARTIAL)).any()
    assert not ((res.first_driver == res.second_driver) & (res.first_driver >= 0)).any()
    if flaw in ("constant", "empty"):
        assert res.importance.sel(cause="b").isnull().all()
        assert (res.status != Status.OK).all()


@pytest.mark.parametrize("options", [{}, {"recipe": "paper", "folds": 3}])
def test_is_lazy_and_savable(rng, tmp_path, options):
    ds = with_gaps(rng, simulate(rng, links_of("chain", 1, 1, 0), 4, 300, variables=3), 0.01)
    ds["c"][:, 0] = np.nan
    ds["a"] = np.exp(ds.a)
    res = assert_lazy_and_savable(lambda d: rank_drivers(d, "c", log="a", **options), ds, tmp_path)
    assert res.status.values.tolist() == [Status.NO_DATA, 0, 0, 0]
    assert "b" in set(res.causal.summary().drivers["driver"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "boost"}, "model='boost'"),
        ({"folds": 1}, "folds=1"),
        ({"memory": 0}, "memory=0"),
        ({"drivers": []}, "no driver besides"),
        ({"tau_max": 590}, "too long"),
    ],
)
def test_refuses_bad_arguments(steps_system, options, message):
    with pytest.raises(ValueError, match=message):
        rank_drivers(steps_system, "c", **options)


def test_scikit_learn_is_imported_only_when_used():
    code = "import sys, xcausal.methods.path_analysis; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models import dataset, system, with_gaps
from tests.path_models import (
    assert_lazy_and_savable,
    covers,
    links_of,
    plots,
    simulate,
    true_effects,
)
from tests.path_reference import mediation, residual, walk_paths
from xcausal import Anomalies, pcmciplus, synthetic
from xcausal.kernels.flags import Link, Status
from xcausal.kernels.paths import propagate
from xcausal.methods.effects import effects
from xcausal.methods.paths import equations
from xcausal.methods.paths.graphs import causal_order, worst_paths
from xcausal.results.path_outputs import Identification

RAW = {"anomalies": False}
QUICK = {"bootstrap": 100}
TRIANGLE = links_of("triangle", 1, 1, 2)


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def with_graph(ds, links, **options):
    """A result of PCMCI+ whose links are replaced by own lags and (cause, effect, lag, kind)."""
    res = pcmciplus(ds, **RAW | options)
    res["link"][:] = Link.NONE
    for cause, effect, lag, kind in [*((k, k, 1, Link.DIRECTED) for k in range(len(ds))), *links]:
        res["link"][cause, effect, lag] = kind
        if lag == 0:
            res["link"][effect, cause, 0] = Link.REVERSED if kind == Link.DIRECTED else kind
    return res


def directed(links):
    return [(*link[:3], Link.DIRECTED) for link in links]


def test_recovers_known_coefficients_and_covers_them(rng):
    ds = simulate(rng, TRIANGLE, 300, 500, variables=3)
    graph = with_graph(ds, directed(TRIANGLE))
    res = effects(ds, graph, mediator="b", standardise=False, tau_max=4, bootstrap=400)
    truths = {
        ("direct_effect", 2): 0.4,
        ("total_effect", 2): 0.56,
        ("total_effect", 4): 0.4 * 0.49 * 3 + 0.16 * 0.49 * 6,
        ("mediated_effect", 2): 0.16,
        ("mediated_share", 2): 0.16 / 0.56,
    }
    for (name, lag), truth in truths.items():
        pair = res.sel(cause="a", effect="c", lag=lag)
        assert pair[name].mean() == pytest.approx(truth, rel=0.04)
        assert 0.9 <= covers(pair, name, truth).mean() < 0.995
    assert (res.total_effect.sel(cause="c", effect="a") == 0).all()
    standardised = effects(ds, graph, bootstrap=400).sel(cause="a", effect="c", lag=2)
    for name in ("direct_effect", "total_effect"):
        assert covers(standardised, name, true_effects(TRIANGLE)[name, "a"]).mean() >= 0.9


@pytest.mark.parametrize(("steps", "gaps"), [(1000, 0), (365, 0.05)])
@pytest.mark.parametrize("standardise", [False, True])
def test_fitting_the_cycle_leaves_no_bias(rng, steps, gaps, standardise):
    ds = with_gaps(rng, simulate(rng, TRIANGLE, 150, steps, variables=3), gaps)
    graph = with_graph(ds, directed(TRIANGLE), anomalies=True)
    res = effects(ds, graph, standardise=standardise, tau_max=4, bootstrap=200).sel(effect="c")
    unit = true_effects(TRIANGLE)["direct_effect", "a"] if standardise else 0.4
    for name, cause, lag, truth, tolerance in [
        ("direct_effect", "c", 1, 0.7, 0.015),
        ("total_effect", "a", 4, unit * 0.49 * (3 + 0.4 * 6), 0.04),
    ]:
        pair = res.sel(cause=cause, lag=lag)
        assert pair[name].mean() == pytest.approx(truth, rel=tolerance)
        assert covers(pair, name, truth).mean() >= 0.88


def test_the_bias_is_also_removed_where_the_drivers_were_not_searched(rng):
    ds = simulate(rng, [(0, 1, 1, 0.4)], 150, 365, variables=2)
    graph = with_graph(ds, [(0, 1, 1, Link.DIRECTED)], anomalies=True).sel(effect=["b"])
    with pytest.warns(UserWarning, match="lacks the links into 'a'"):
        res = effects(ds, graph, standardise=False, **QUICK).direct_effect.sel(lag=1)
    np.testing.assert_allclose(res.mean("cell").squeeze(), [0.4, 0.7], atol=0.01)


def test_agrees_with_tigramite_on_the_graph_of_pcmciplus(rng):
    links = [(0, 2, 0, 0.5), (1, 2, 1, 0.4), (2, 3, 0, -0.5), (0, 3, 2, 0.3)]
    cell = (simulate(rng, links, 1, variables=4) * 50 + 7).isel(cell=0)[["d", "c", "a", "b"]]
    cell["a"] = cell.a / 20
    graph = pcmciplus(cell, pc_alpha=0.01, **RAW)
    assert (graph.link.sel(lag=0) == Link.DIRECTED).sum() == 2
    res, peer = effects(cell, graph, mediator="c", standardise=False), mediation(cell, graph)
    for cause, effect, lag in np.ndindex(4, 4, 4):
        if (cause, lag) == (effect, 0):
            continue
        found, path = res.isel(cause=cause, effect=effect, lag=lag), (cause, -lag, effect)
        assert found.direct_effect == pytest.approx(peer.get_coeff(*path), rel=1e-6)
        assert found.total_effect == pytest.approx(peer.get_ce(*path), rel=1e-6, abs=1e-12)
        if 1 not in (cause, effect):
            assert found.mediated_effect == pytest.approx(
                peer.get_mce(*path, 1), rel=1e-6, abs=1e-12
            )


@given(seed=st.integers(0, 9999))
def test_kernels_equal_a_walk_over_every_path(seed):
    rng = np.random.default_rng(seed)
    grade = (rng.integers(1, 5, (4, 4, 3)) * (rng.random((4, 4, 3)) < 0.25)).astype(np.int8)
    np.fill_diagonal(grade[..., 0], 0)
    known, order = grade > 0, rng.permutation(4)
    known[..., 0] &= order[:, None] < order
    links = causal_order(known)
    weights, total = rng.standard_normal((len(links), 2)), np.zeros((4, 4, 3, 2))
    propagate(links, weights, total)
    expected, worst, graded = np.zeros_like(total), np.zeros_like(grade), np.argwhere(grade)
    for source in range(4):
        for end, lag, taken in walk_paths(links.tolist(), source, 2):
            expected[source, end, lag] += weights[taken].prod(axis=0)
        for end, lag, taken in walk_paths(graded.tolist(), source, 2):
            worst[source, end, lag] = grade[*graded[taken].T].max(
                initial=max(worst[source, end, lag], 1)
            )
    np.testing.assert_allclose(total, expected, atol=1e-12)
    # The kernel also counts a detour around a loop at lag 0, so it may be the more cautious.
    assert (worst_paths(grade, 2) >= worst).all()
    np.testing.assert_array_equal(worst_paths(grade, 2) > 0, worst > 0)


@pytest.mark.parametrize("kind", [Link.UNDIRECTED, Link.CONFLICT])
def test_what_depends_on_an_undirected_link_is_unidentified(rng, kind):
    ds = simulate(rng, [(0, 1, 0, 0.5), (1, 2, 1, 0.4), (3, 2, 2, 0.4)], 1, variables=4)
    graph = with_graph(ds, [(0, 1, 0, kind), (1, 2, 1, 1), (3, 2, 2, 1)])
    res = effects(ds, graph, standardise=False, **QUICK).isel(cell=0)
    for cause, effect, lag in [("a", "b", 0), ("b", "a", 0), ("a", "c", 1), ("b", "c", 2)]:
        pair = res.sel(cause=cause, effect=effect, lag=lag)
        assert pair.total_identified == Identification.UNIDENTIFIED
        assert np.isnan([pair.total_effect, pair.total_effect_low]).all()
    for cause, lag in [("b", 1), ("d", 2)]:
        pair = res.sel(cause=cause, effect="c", lag=lag)
        assert pair.total_effect == pair.direct_effect == pytest.approx(0.4, abs=0.08)


def test_a_loop_within_a_step_is_unidentified(rng):
    ds = simulate(rng, [], 1, 200, variables=3)
    res = effects(ds, with_graph(ds, [(0, 1, 0, 1), (1, 2, 0, 1), (2, 0, 0, 1)]), **QUICK)
    assert res.direct_identified[0, 1, 0] == Identification.UNIDENTIFIED


def test_one_target_gives_direct_effects_and_no_guess_at_the_rest(rng):
    ds = simulate(rng, TRIANGLE, 2, variables=3)
    whole = effects(ds, pcmciplus(ds, tau_min=1, **RAW), **QUICK).sel(effect="c")
    graph = pcmciplus(ds, "c", tau_min=1, **RAW)
    with pytest.warns(UserWarning, match="lacks the links into 'a', 'b'"):
        res = effects(ds, graph, **QUICK)
    xr.testing.assert_allclose(res.direct_effect, whole.direct_effect)
    xr.testing.assert_allclose(res.total_effect.sel(lag=1), whole.total_effect.sel(lag=1))
    assert (res.total_identified.sel(cause="a", lag=2) == Identification.UNSEARCHED).all()
    with pytest.raises(ValueError, match="mediator='b'"):
        effects(ds, graph, mediator="b")


def test_fits_on_the_runs_steps_anomalies_and_records(rng, monkeypatch):
    # Least squares is the fit before its bias is removed.
    monkeypatch.setattr(equations, "unbiased", lambda *args: None)
    ds = with_gaps(rng, simulate(rng, TRIANGLE, 2, 400, variables=3), 0.03)
    kept, line = ds.time.dt.day > 9, Anomalies(seasonal=False, trend=1)
    graph = with_graph(ds, directed(TRIANGLE), where=kept, pool="cell", anomalies=line)
    with pytest.raises(ValueError, match="same where= or by="):
        effects(ds, graph)
    res = effects(ds, graph, where=kept, standardise=False, **QUICK).sel(effect="c")
    step = np.arange(400)
    lagged = [ds[name].shift(time=lag) for name, lag in zip("cabc", (0, 2, 1, 1), strict=True)]
    records = []
    for terms in np.moveaxis(lagged, 2, 0):
        used = np.isfinite(terms).all(axis=0) & kept.values & (step >= 3)
        records.append([residual(term[used], [step[used]]) for term in terms])
    terms = np.concatenate(records, axis=1)
    assert res.n_samples == terms.shape[1]
    expected = np.linalg.lstsq(terms[1:].T, terms[0])[0]
    np.testing.assert_allclose(res.direct_effect.values[[0, 1, 2], [2, 1, 1]], expected, rtol=1e-5)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 999),
    steps=st.integers(20, 150),
    gaps=st.sampled_from([0, 0.05, 0.5]),
    scale=st.sampled_from([1e-150, 1e12]),
    flaw=st.sampled_from(["none", "constant", "copy", "ties", "empty"]),
    cycles=st.booleans(),
)
def test_awkward_cells_get_a_status_whatever_their_units(seed, steps, gaps, scale, flaw, cycles):
    rng = np.random.default_rng(seed)
    ds = simulate(rng, TRIANGLE, 3, steps, variables=3)
    flawed = {"constant": 0 * ds.b, "copy": ds.a, "ties": ds.b.round(), "empty": np.nan * ds.b}
    ds = with_gaps(rng, ds.assign(b=flawed.get(flaw, ds.b)), gaps)
    graph = pcmciplus(ds, tau_min=1, anomalies=cycles)
    res = effects(ds, graph, mediator="b", **QUICK)
    assert (res.total_effect.notnull() == (res.total_identified == Identification.IDENTIFIED)).all()
    assert res.total_effect.where(res.status > Status.PARTIAL).isnull().all()
    scaled = effects(ds.assign(a=(ds.a + 5) * scale), graph, mediator="b", **QUICK)
    xr.testing.assert_allclose(scaled, res, rtol=1e-4, atol=1e-4)


def test_is_lazy_savable_and_follows_a_selection(rng, tmp_path):
    ds = simulate(rng, TRIANGLE, 4, 400, variables=3).assign_coords(cell=[3, 5, 8, 9])
    ds["c"][:, 0] = np.nan
    half = ds.time.dt.day > 15

    def run(data):
        return effects(data, pcmciplus(data, tau_min=1, by=half), by=half, mediator="b", **QUICK)

    res = assert_lazy_and_savable(run, ds, tmp_path)
    assert res.status.sel(cell=3).values[:, 0].tolist() == [1, 1, Status.NO_DATA]
    with pcmciplus(ds, tau_min=1, by=half).causal.save(tmp_path / "graph.zarr") as graph:
        for cells in (8, [9, 5]):
            part = graph.sel(cell=cells, cause=["c", "a", "b"])
            found = effects(ds, part, by=half, mediator="b", **QUICK)
            xr.testing.assert_identical(found.compute(), res.sel(cell=cells))
    assert len(plots(res.sel(cell=8, day=True)).effect_functions().axes) == 9
    assert "effect estimation" in res.causal.summary().settings


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ds, res: effects(ds, ds), "not an xcausal result"),
        (lambda ds, res: effects(ds, res.drop_vars("link")), "must hold the links"),
        (lambda ds, res: effects(ds, res.sel(lag=1)), "lost part of 'lag'"),
        (lambda ds, res: effects(ds, res.sel(cause=["a", "b"])), "lost part of 'cause'"),
        (lambda ds, res: effects(ds.isel(cell=[0]), res), "has the cells"),
        (lambda ds, res: effects(ds, res, by="time.month"), "has the cells"),
        (lambda ds, res: effects(ds.isel(time=slice(0, None, 2)), res), "counts lags in steps"),
        (lambda ds, res: effects(ds, res, mediator="z"), "mediator='z'"),
        (lambda ds, res: effects(ds, res, tau_max=10**5), "for each cell"),
    ],
)
def test_refuses_what_does_not_match(rng, call, message):
    ds = simulate(rng, TRIANGLE, 2, 100, variables=3)
    with pytest.raises(ValueError, match=message):
        call(ds, pcmciplus(ds, **RAW))


def test_a_masked_cell_is_untested_and_not_without_links():
    ds = synthetic.snowmelt(300, realisations=2)
    graph = pcmciplus(ds, **RAW)
    res = effects(ds, graph.where(graph.realisation == 0), **QUICK)
    assert (res.direct_identified.sel(realisation=1) == Identification.UNTESTED).all()
    assert res.total_effect.sel(realisation=1).isnull().all()
    xr.testing.assert_equal(res.sel(realisation=0), effects(ds, graph, **QUICK).sel(realisation=0))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_standardised_effects_take_no_ratio_of_units():
    ds = dataset(system(np.random.default_rng(0), 200, 2, [0.5, 0.5], [(0, 1, 1, 0.6)]))
    graph, extreme = ds.causal.pcmciplus(), ds.assign(a=ds.a * 1e-200, b=ds.b * 1e200)
    xr.testing.assert_allclose(extreme.causal.effects(graph), ds.causal.effects(graph), atol=1e-6)

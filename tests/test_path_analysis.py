import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models import dataset, red_noise, with_gaps
from tests.path_models import (
    ODRA,
    assert_lazy_and_savable,
    covers,
    is_found,
    links_of,
    odra,
    plots,
    simulate,
    true_effects,
)
from tests.path_reference import gathering_bootstrap, odra_terms, residual
from xcausal import Anomalies, synthetic
from xcausal.cube.build import build_cube
from xcausal.kernels.flags import Status
from xcausal.methods.path_analysis import path_analysis
from xcausal.methods.paths import blocks
from xcausal.methods.paths.terms import Cycles
from xcausal.methods.paths.triple import ROWS
from xcausal.results.path_outputs import Structure

PAPER = {"lags": ODRA, "recipe": "paper", "anomalies": False}
QUICK = {"anomalies": False, "bootstrap": 200}
SHAPES = ["chain", "collider", "triangle"]


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def test_gives_the_papers_estimates(rng):
    res = path_analysis(odra(rng).isel(cell=0), "al", **PAPER, block_length=18)
    q, ec = res.sel(cause="q"), res.sel(cause="ec")
    found = [res.driver_partial_correlation, q.partial_correlation, ec.partial_correlation]
    found += [q.direct_effect, ec.direct_effect, q.indirect_effect, q.total_effect]
    found += [ec.semipartial_correlation, ec.unique_variance, res.shared_variance]
    published = [0.463, 0.206, 0.576, 0.19, 0.636, 0.462, 0.652, 0.437, 0.191, 0.408]
    np.testing.assert_allclose(found, published, atol=0.002)
    assert (res.n_samples, res.driver_lag, res.block_length) == (500, 36, 18)


@pytest.mark.parametrize(("resamples", "length"), [(199, 18), (999, 7), (999, 20)])
def test_intervals_equal_those_of_gathered_resamples(rng, resamples, length):
    cell = odra(rng).isel(cell=0)
    res = path_analysis(cell, "al", **PAPER, bootstrap=resamples, block_length=length)
    starts = blocks._draw(0, 500, length, resamples + 1).T[1:].astype(int)
    draws = np.sort(gathering_bootstrap(odra_terms(cell), starts, length))
    rank = round(0.025 * (resamples + 1))
    for name, rows in ROWS.items():
        for end, expected in (("low", draws[rows, rank - 1]), ("high", draws[rows, -rank])):
            found = res.sel(cause=list(ODRA))[f"{name}_{end}"]
            np.testing.assert_allclose(np.atleast_1d(found), expected, atol=1e-6)


def test_resamples_drawn_in_parts_are_all_distinct(rng, monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_STARTS", 1000)
    resampler = blocks.Resampler(blocks.Bootstrap(0.95, 500, 10, 0))
    values = rng.standard_normal((1, 200))
    resampler.fit(values)
    assert len(np.unique(resampler.sums(values))) == 501


def test_default_estimates_are_regressions_given_own_pasts(rng):
    cell = with_gaps(rng, simulate(rng, links_of("triangle", 2, 1, 3), 1), 0.02).isel(cell=0)
    kept = cell.time.dt.month < 10
    res = path_analysis(cell, "c", lags={"a": 3, "b": 1}, where=kept, memory=2, **QUICK)
    lagged = [
        cell[k].shift(time=lag + back)
        for back in range(3)
        for k, lag in zip("abc", (3, 1, 0), strict=True)
    ]
    terms = np.array(lagged)[:, kept]
    terms = terms[:, np.isfinite(terms).all(axis=0)]
    a, b, c = (residual(term / term.std(), terms[3:]) for term in terms[:3])
    assert res.n_samples == len(a)
    drivers = res.sel(cause=["a", "b"])
    np.testing.assert_allclose(drivers.direct_effect, np.linalg.lstsq(np.c_[a, b], c)[0], atol=1e-6)
    np.testing.assert_allclose(drivers.correlation, np.corrcoef([a, b, c])[2, :2], atol=1e-6)
    np.testing.assert_allclose(res.driver_effect, a @ b / (a @ a), atol=1e-6)
    np.testing.assert_allclose(
        res.explained_variance, 1 - residual(c, [a, b]).var() / c.var(), 1e-5
    )


@pytest.mark.simulation
@pytest.mark.parametrize("shape", SHAPES)
def test_finds_structures_and_covers_their_effects(rng, shape):
    found, covered = [], []
    for lags in rng.integers(1, 11, (6, 3)):
        links = links_of(shape, *lags)
        ds = simulate(rng, links, 30)[rng.permutation(list("abcde")).tolist()]
        res = path_analysis(ds, "c", tau_max=20, bootstrap=500)
        found.append(is_found(res, shape, *lags))
        truths = true_effects(links).items()
        covered.append([covers(res.sel(cause=c), name, value) for (name, c), value in truths])
    assert np.mean(found) >= 0.85
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("own_lag", [0.0, 0.7, 0.9])
def test_standard_deviations_allow_for_what_the_cycle_takes(rng, own_lag):
    ds = dataset({"a": red_noise(rng, 1000, 300, own_lag)}, "D")
    cube = build_cube(ds, "a", [], dim=None, anomalies=True, missing_values=None)
    left = ds.causal.anomalies().a.values.T
    shrinkage = Cycles(cube.calendar).shrinkage(left / left.std(axis=1, keepdims=True))
    assert np.mean(left.std(axis=1) / shrinkage) == pytest.approx(1, abs=0.025)


@pytest.mark.parametrize(
    ("shape", "forward", "backward"), [("chain", 1, 2), ("collider", 3, 3), ("triangle", 4, 5)]
)
def test_the_order_of_lags_names_first_and_second(rng, shape, forward, backward):
    ds = simulate(rng, links_of(shape, 2, 1, 3), 20)
    for lags, code in (({"a": 3, "b": 1}, forward), ({"b": 1, "a": 3}, backward)):
        res = path_analysis(ds, "c", lags=lags, **QUICK)
        assert (res.structure == code).mean() >= 0.8
        assert res.first_driver.median() == list(res.cause).index(next(iter(lags)))


@pytest.mark.simulation
@pytest.mark.parametrize("options", [{"tau_max": 20}, {"lags": {"a": 3, "b": 1}}])
def test_unlinked_series_rarely_get_a_structure(rng, options):
    cells = 1000
    res = path_analysis(simulate(rng, [], cells), "c", bootstrap=300, **options)
    assert (res.structure > 0).mean() <= 0.05 + 2 * (0.05 * 0.95 / cells) ** 0.5


def test_a_drivers_other_effect_is_no_driver(rng):
    ds = simulate(rng, [(0, 1, 1, 0.6), (0, 2, 4, 0.4)], 30)
    res = path_analysis(ds, "c", tau_max=6, **QUICK)
    lone = (res.structure == Structure.ONE_DRIVER) & (res.first_driver == 0)
    assert (lone & (res.second_driver == -1)).mean() >= 0.8


def test_only_knowledge_directs_a_link_within_a_step(rng):
    ds = simulate(rng, links_of("chain", 0, 2, 0), 20)
    res = path_analysis(ds, "c", **QUICK)
    assert (res.structure == Structure.UNDECIDED).all()
    assert res.total_effect.isnull().all()
    for knowledge in ({"exogenous": "a"}, {"forbid": ("b", "a")}):
        assert is_found(path_analysis(ds, "c", **QUICK, **knowledge), "chain", 0, 2, 0).mean() > 0.8
    reversed_ = path_analysis(ds, "c", exogenous="b", **QUICK)
    assert (reversed_.structure == Structure.ONE_DRIVER).mean() > 0.8


def test_logarithms_and_detrending_by_variable(rng):
    cell = odra(rng).isel(cell=0)
    step = xr.DataArray(np.arange(cell.sizes["time"]), dims="time")
    given_ = cell.assign(al=np.exp(cell.al + 0.01 * step), q=cell.q + 0.01 * step)
    given_["al"][100] = 0.0
    res = path_analysis(given_, "al", log="al", detrend=["al"], **PAPER)
    valid = step.values != 100
    logged = np.full(step.size, np.nan)
    logged[valid] = residual(np.log(given_.al.values[valid]), [step.values[valid]])
    expected = path_analysis(given_.assign(al=("time", logged)), "al", **PAPER)
    xr.testing.assert_allclose(res, expected, atol=1e-5)
    everything = path_analysis(cell, "al", lags=ODRA, detrend=["al", "q", "ec"])
    xr.testing.assert_allclose(everything, path_analysis(cell, "al", lags=ODRA), atol=1e-5)


def test_components_stand_in_for_many_drivers(rng):
    source = simulate(rng, links_of("collider", 0, 1, 2), 1).isel(cell=0)
    noisy = {f"{k}{n}": source[k] + rng.normal(0, 0.3, 1000) for n, k in enumerate("aaabb")}
    res = path_analysis(source[["c"]].assign(noisy), "c", components=True, **QUICK)
    assert res.structure == Structure.BOTH_DIRECT
    assert res.dominant_lag.sel(cause=["pc1", "pc2"]).values.tolist() == [2, 1]
    vectors = np.linalg.eigh(np.corrcoef(list(noisy.values())))[1][:, ::-1]
    np.testing.assert_allclose(abs(res.loading[1:]), abs(vectors.T[:2]), atol=1e-6)
    assert res.first_driver.flag_meanings == "none c pc1 pc2"


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    steps=st.integers(20, 200),
    gaps=st.sampled_from([0, 0.05, 0.5]),
    scale=st.sampled_from([1e-150, 1e-8, 1e12]),
    flaw=st.sampled_from(["none", "constant", "copy", "ties", "empty"]),
    options=st.sampled_from(
        [
            {},
            {"lags": {"a": 1, "b": 1}},
            {"lags": {"a": 2, "b": 0}, "recipe": "paper"},
            {"components": True},
        ]
    ),
)
def test_awkward_cells_get_a_status_whatever_their_units(seed, steps, gaps, scale, flaw, options):
    rng = np.random.default_rng(seed)
    ds = simulate(rng, links_of("triangle", 1, 1, 2), 3, steps, variables=3)
    flawed = {"constant": 0 * ds.b, "copy": ds.a, "ties": ds.b.round(), "empty": np.nan * ds.b}
    ds = with_gaps(rng, ds.assign(b=flawed.get(flaw, ds.b)), gaps)
    res = path_analysis(ds, "c", **QUICK, **options)
    assert ((res.structure == Structure.UNTESTED) == (res.status > Status.PARTIAL)).all()
    assert not (abs(res.partial_correlation) > 1 + 1e-5).any()
    assert not (res.total_effect_low > res.total_effect_high).any()
    if flaw != "copy":  # where rounding picks the driver
        scaled = path_analysis((ds + 5) * scale, "c", **QUICK, **options)
        xr.testing.assert_allclose(scaled, res, atol=1e-4)


def test_is_lazy_savable_and_the_same_in_any_cell(rng, tmp_path):
    ds = with_gaps(rng, simulate(rng, links_of("chain", 1, 1, 0), 4, 400, variables=3), 0.01)
    ds["c"][:, 0], ds["c"][:, 1] = np.nan, 1.0

    def run(data):
        return path_analysis(data, "c", by=ds.time.dt.day > 9, **QUICK)

    res = assert_lazy_and_savable(run, ds, tmp_path)
    assert res.status[1].values.tolist() == [Status.NO_DATA, Status.CONSTANT, 0, 0]
    xr.testing.assert_identical(run(ds.isel(cell=3)), res.isel(cell=3))


def test_several_targets_equal_single_ones(rng):
    ds = simulate(rng, links_of("chain", 1, 1, 0), 3, 400, variables=3)
    both = path_analysis(ds, ["b", "c"], **QUICK)
    xr.testing.assert_equal(both.sel(effect="c"), path_analysis(ds, "c", **QUICK))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": {"a": 1}}, "two drivers"),
        ({"lags": {"a": 1, "c": 2}}, "other variable"),
        ({"lags": {"a": 1, "b": -2}}, r"lags\['b'\]=-2"),
        ({"lags": {"a": 1, "b": 95}}, "too long"),
        ({"lags": {"a": 1, "b": 2}, "components": True}, "pc1"),
        ({"log": "A"}, "Did you mean 'a'"),
        ({"detrend": True}, "detrend=True"),
        ({"components": 3}, "components=3"),
        ({"components": True, "drivers": ["a"]}, "two drivers"),
        ({"exogenous": "c"}, "names the target"),
        ({"recipe": "selle"}, "recipe='selle'"),
        ({"ci": 95}, "ci=95"),
        ({"bootstrap": 10}, "bootstrap=10"),
        ({"block_length": 50}, "at most 25"),
    ],
)
def test_refuses_bad_arguments(rng, options, message):
    ds = dataset({name: red_noise(rng, 100, 2) for name in "abc"}).chunk()
    with (
        dask.config.set(scheduler=pytest.fail),
        pytest.raises((ValueError, TypeError), match=message),
    ):
        path_analysis(ds, "c", **options)


def test_path_diagram_shows_effects_and_lags(rng):
    res = path_analysis(odra(rng, cells=2), "al", **PAPER)
    (ax,) = plots(res.isel(cell=0)).path_diagram().axes
    labels = {text.get_text().split(" ")[0]: text.get_text() for text in ax.texts}
    assert [labels[key][-2:] for key in ("0.19", "0.64", "0.73")] == ["81", "45", "36"]
    assert {"q > ec", "ec > al", "q > al"} <= {patch.get_gid() for patch in ax.patches}
    with pytest.raises(ValueError, match="one analysis at a time"):
        plots(res).path_diagram()
    with pytest.raises(ValueError, match="needs 'cv_error'"):
        plots(res).pruning_curve()


@pytest.mark.filterwarnings("ignore:Drawing without coastlines")
def test_maps_and_summary():
    res = path_analysis(synthetic.vegetation(resolution=20), "ndvi", bootstrap=100)
    for named, label in ((False, "first → ndvi"), (True, "precip → ndvi")):
        (legend,) = plots(res).structure_map(named=named).legends
        assert label in [text.get_text() for text in legend.get_texts()]
    assert res.causal.plot.driver_map().legends
    assert "+" in set(res.causal.summary().drivers["sign"])


def test_runs_on_the_brisbane_river(data_dir):
    table = pd.read_csv(data_dir / "tables/brisbane_river.csv", parse_dates=["Timestamp"])
    hourly = table.set_index("Timestamp").resample("h").mean()
    drivers = ["Temperature", "Salinity", "Turbidity", "Average Water Speed"]
    options = {"log": "Chlorophyll", "tau_max": 24, "anomalies": Anomalies(seasonal=False)}
    res = path_analysis(hourly, "Chlorophyll", drivers, bootstrap=500, **options)
    assert res.status == Status.OK
    assert res.structure > Structure.NONE


def test_runs_on_the_netherlands_grid(data_dir):
    with xr.open_dataset(data_dir / "netherlands_ndvi_climate.nc") as ds:
        res = path_analysis(ds, "ndvi", bootstrap=200)
    assert (res.structure >= Structure.NONE).sum() == 832

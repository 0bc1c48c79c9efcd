"""The surrogate scheme, and what transfer entropy and cross mapping both promise."""

import json

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from tests import nonlinear_reference as reference
from tests.models import dataset, painted, red_noise, system, with_gaps
from tests.null_cases import CASES
from tests.surrogate_cases import RECORDS, climate
from xcausal.kernels.flags import Status
from xcausal.kernels.surrogates import (
    NO_CUT,
    draw_round,
    load_cause,
    new_surrogates,
    restore_variance,
)
from xcausal.methods.ccm import ccm
from xcausal.methods.exchanges import Rhythm, draw_exchanges
from xcausal.methods.transfer_entropy import transfer_entropy
from xcausal.results.threshold import threshold

both = pytest.mark.parametrize("method", [transfer_entropy, ccm])
RHYTHMS = [
    Rhythm(408, 12, 1),
    Rhythm(41, 12, 1),
    Rhythm(1096, 365.25, 1),
    Rhythm(200, 365.25, 1),
    Rhythm(24 * 9, 24 * 365.25, 24),
    Rhythm(71, None, 1),
]


@pytest.fixture(scope="module")
def linked():
    series = system(np.random.default_rng(0), 240, 6, [0.5] * 3, [(0, 1, 2, 1.2)])
    return dataset(series)


def drawn(rhythm, values, anomalies=()):
    """A round of surrogates on [step, lane], or None, with the moves and their cut."""
    exchanges = draw_exchanges(rhythm, False, 32, 0)
    work = new_surrogates(exchanges, rhythm.length, 1)
    cut = load_cause(work, values, np.array(anomalies), 1.0)
    if cut == NO_CUT:
        return None, exchanges, cut
    draw_round(work, cut, 0)
    return work.drawn, exchanges, cut


@pytest.mark.parametrize("rhythm", RHYTHMS)
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_surrogates_use_each_value_once_and_in_its_own_season(rhythm, gaps):
    steps = np.arange(rhythm.length)
    valid = np.random.default_rng(1).random(rhythm.length) >= gaps
    surrogates, exchanges, cut = drawn(rhythm, np.where(valid, steps, np.nan))
    assert np.isnan(surrogates[~valid]).all()
    for lane, taken in enumerate(surrogates[valid].T):
        assert (taken == reference.sources(exchanges, cut, lane, valid)[valid]).all()
        assert (np.sort(taken) == steps[valid]).all()
    moved = surrogates[valid] - steps[valid, None]
    assert (moved != 0).mean() > 0.5
    assert (moved % rhythm.day == 0).all()
    if year := rhythm.per_year:
        off_season = abs((moved + year / 2) % year - year / 2).max()
        assert off_season <= (1 if rhythm.length > 2 * year else year / 8)


def test_surrogates_keep_trend_and_memory():
    noise, trend = red_noise(np.random.default_rng(2), 408, 1, 0.8)[:, 0], np.arange(408) / 10
    rest = drawn(RHYTHMS[0], noise + trend, noise)[0] - trend[:, None]
    np.testing.assert_allclose(np.sort(rest[:, 0]), np.sort(noise), atol=1e-12)
    memory = [np.corrcoef(x[1:], x[:-1])[0, 1] for x in (noise, *rest.T)]
    assert abs(np.mean(memory[1:]) - memory[0]) < 0.03


def test_each_pooled_record_gets_its_own_variance_back():
    rng = np.random.default_rng(2)
    moving = rng.standard_normal((3, 71)) * [[1], [5], [0]]
    moving[rng.random(moving.shape) < 0.1] = np.nan
    values = moving + np.arange(71)
    work = new_surrogates(draw_exchanges(Rhythm(71, None, 1), False, 32, 0), 71, 3)
    draw_round(work, load_cause(work, values.ravel(), moving.ravel(), 1.0), 0)
    expected, staying = work.drawn.copy(), work.staying.reshape(-1, 1)
    work.drawn[:] = staying + (expected - staying) * rng.uniform(0.5, 2, 32)
    restore_variance(work)
    np.testing.assert_allclose(work.drawn, expected, atol=1e-12)


@given(st.integers(1, 1500), st.sampled_from([None, 4, 12, 52.18, 365.25]), st.integers(0, 99))
def test_every_cut_rearranges_its_steps(length, per_year, seed):
    exchanges = draw_exchanges(Rhythm(length, per_year, 1), False, 1, seed)
    for block in exchanges.block:
        steps = np.arange(len(block))
        assert (np.sort(steps + exchanges.shift[0, block, 0]) == steps).all()


@pytest.mark.parametrize(
    ("per_year", "day", "lengths"),
    [
        (None, 1, range(20, 80)),
        (12, 1, range(36, 220)),
        (365.25 / 7, 1, range(105, 400, 3)),
        (365.25, 1, range(90, 1500, 17)),
        (24 * 365.25, 24, range(168, 2400, 61)),
    ],
)
def test_every_record_above_the_stated_least_has_a_cut(per_year, day, lengths):
    for length in lengths:
        exchanges = draw_exchanges(Rhythm(length, per_year, day), False, 0, 0)
        work = new_surrogates(exchanges, length, 1)
        assert load_cause(work, np.ones(length), np.empty(0), 1.0) != NO_CUT, length


@pytest.mark.simulation
@both
@pytest.mark.parametrize(("record", "cells"), [("monthly", 2000), ("daily", 1500)])
def test_level_on_season_trend_memory_and_rain(method, record, cells):
    ds = climate(np.random.default_rng(3), record, cells)
    # The dimension is chosen from the effect alone, so fixing it saves time and changes no level.
    result = method(ds, "d", **({"embedding_dim": 3} if method is ccm else {}))
    assert max(painted(result).values()) <= 0.07


@pytest.mark.simulation
@both
@pytest.mark.parametrize("name", ["seasonal, masked and gappy", "skewed rain, ten years"])
def test_level_on_harder_cases(method, name):
    ds, options, _ = CASES[name](np.random.default_rng(4), 900)
    assert max(painted(method(ds, "d", ["a"], **options)).values()) <= 0.07


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("method", "textbook", "name"),
    [(transfer_entropy, "shuffle", "skewed rain everywhere"), (ccm, "threshold", "seasonal")],
)
def test_the_textbook_tests_paint_unlinked_seasons(method, textbook, name):
    ds = CASES[name](np.random.default_rng(3), 30)[0]
    assert painted(method(ds, "d", anomalies=False, significance=textbook))["maps"] > 0.5


@pytest.mark.simulation
@both
@pytest.mark.parametrize("record", RECORDS)
@pytest.mark.parametrize("cause", ["a", "b"])
def test_power(method, record, cause):
    ds = climate(np.random.default_rng(5), record, 60 if record == "monthly" else 12, cause)
    assert method(ds, "d", [cause]).max_strength.sel(cause=cause).notnull().mean() >= 0.9


@pytest.mark.simulation
@both
def test_a_link_passes_the_correction_for_44_lags_and_drivers(method):
    series = system(np.random.default_rng(6), 600, 2, [0.3] * 5, [(0, 4, 7, 1.5)])
    result = method(dataset(series), "e", tau_min=1, tau_max=11)
    assert (result.dominant_driver == list(result.cause).index("a")).all()
    np.testing.assert_allclose(result.pair_pvalue.sel(cause="a"), 1 / 501)


@both
def test_stopping_early_leaves_small_pvalues_as_they_are(method, linked):
    early, full = method(linked).pvalue, method(linked, early_stop=False).pvalue
    xr.testing.assert_equal(early.where(full <= 20 / 501), full.where(full <= 20 / 501))
    assert 0 < abs(early - full).mean() < 0.1


@both
def test_chunks_order_and_target_change_nothing(method, linked):
    ds = with_gaps(np.random.default_rng(7), linked, 0.03)
    options = {"one_way": True} | ({"library_sizes": 3, "samples": 2} if method is ccm else {})
    whole = method(ds, **options)

    def refuse(*args, **kwargs):
        raise AssertionError("computed while lazy")

    with dask.config.set(scheduler=refuse):
        lazy = method(ds.isel(cell=slice(None, None, -1)).transpose().chunk(cell=2), **options)
    xr.testing.assert_identical(lazy.compute().isel(cell=slice(None, None, -1)), whole)
    single = method(ds, "a", ["b", "c"], **options)
    xr.testing.assert_equal(single, whole.sel(effect="a"))
    assert not whole.pvalue.equals(method(ds, seed=1, **options).pvalue)


@both
def test_units_change_nothing(method, linked):
    xr.testing.assert_allclose(method(linked * 1e-9 + 1e-5), method(linked), atol=1e-6)


@both
def test_results_save_redraw_and_plot(method, linked, tmp_path):
    plt = pytest.importorskip("matplotlib.pyplot")
    options = {"one_way": True} | ({"library_sizes": 3, "samples": 2} if method is ccm else {})
    result = method(linked, **options)
    for name, reopen in (("r.nc", xr.load_dataset), ("r.zarr", xr.open_zarr)):
        result.causal.save(tmp_path / name)
        saved = reopen(tmp_path / name)
        xr.testing.assert_identical(saved.compute(), result)
    redrawn = threshold(saved, alpha=0.01).compute()
    xr.testing.assert_identical(redrawn, method(linked, alpha=0.01, **options))
    acts = (result.link > 0).any("lag")
    assert (acts.sel(cause="a", effect="b") != acts.sel(cause="b", effect="a")).all()
    assert "surrogate significance" in str(result.sel(effect="b").causal.summary())
    assert len(result.causal.to_dataframe())
    for figure in (result.causal.plot.graph(), result.isel(cell=0).causal.plot.lag_functions()):
        figure.canvas.draw()
        plt.close(figure)


@both
def test_bad_cells_are_untested(method, linked):
    ds = linked.copy(deep=True)
    ds["b"][:, 0] = np.nan
    ds["b"][:, 1] = 2.0
    ds["a"][:, 2] = 2.0
    ds["a"][:, 3] = np.tile(np.arange(12.0), 20)  # nothing but its cycle
    ds["a"][24:, 4] = np.nan  # too few years to exchange
    ds["a"][60:, 5] = np.nan  # enough, in shorter blocks
    result = method(ds, "b")
    expected = [Status.NO_DATA, Status.CONSTANT, *[Status.PARTIAL] * 3, Status.OK]
    assert result.status.values.tolist() == expected
    of_a = result.sel(cause="a")
    assert of_a.pair_pvalue.isnull().values.tolist() == [True] * 5 + [False]
    assert (of_a.link[:, :5] == -1).all()
    assert (result.link.sel(cause="b") == -1).all()


@both
def test_pooled_records_share_no_lag(method, linked):
    options = {"embedding_dim": 2} if method is ccm else {}
    result = method(linked, "b", pool="cell", **options)
    assert result.n_samples == 6 * (240 - 3)
    assert result.pair_pvalue.sel(cause="a") < 0.01


@both
def test_levels_beyond_the_surrogates_are_refused(method, linked):
    with pytest.raises(ValueError, match=r"surrogates=30 .* among 2 drivers.* surrogates=39 or"):
        method(linked, surrogates=30)
    result = method(linked, surrogates=39)
    assert json.loads(result.parameters)["surrogates"] == 39
    with pytest.raises(ValueError, match=r"alpha=0\.01"):
        threshold(result, alpha=0.01)
    with pytest.raises(ValueError, match="correction='fdr' over"):
        threshold(result, correction="fdr")


@both
@pytest.mark.parametrize(
    ("freq", "refused", "taken"), [("MS", 35, 36), ("W", 60, 105), ("D", 45, 90), ("h", 120, 168)]
)
def test_short_records_are_refused(method, freq, refused, taken):
    time = pd.date_range("2001-01-01", periods=taken, freq=freq)
    ds = dataset(system(np.random.default_rng(8), taken, 1, [0.5] * 2), time=time)
    with pytest.raises(ValueError, match=r"too few for surrogates.* significance="):
        method(ds.isel(time=slice(refused)).chunk(), anomalies=False)
    assert (method(ds).status == Status.OK).all()


@both
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"surrogates": 0}, ValueError, "surrogates=0 must be at least 1"),
        ({"early_stop": "no"}, TypeError, "early_stop='no' must be True or False"),
        ({"seed": -1}, ValueError, "seed=-1"),
        ({"significance": "surrogates"}, ValueError, "Did you mean 'surrogate'"),
        ({"tau_max": 239}, ValueError, "tau_max=239 is too long"),
    ],
)
def test_bad_arguments(method, linked, options, error, message):
    with pytest.raises(error, match=message):
        method(linked, **options)

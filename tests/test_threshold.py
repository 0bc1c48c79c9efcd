"""Corrections and maps, against plain xarray and scipy."""

import numpy as np
import pytest
import xarray as xr
from scipy.stats import false_discovery_control

from tests.models import dataset, system

CORRECTIONS = ["selection", "none", "fdr", "field"]


@pytest.fixture(scope="module")
def ds():
    links = [(0, 3, 1, 0.17), (1, 3, 0, -0.17)]
    ds = dataset(system(np.random.default_rng(0), 200, 300, [0.4] * 4, links))
    ds["c"][:, :50] = 0  # a driver less to choose from
    return ds


@pytest.fixture(scope="module")
def result(ds):
    return ds.causal.pcmci("d")


def strongest(result, passes):
    size = abs(result.strength).where((result.link > 0) & passes)
    best = size.fillna(-1).argmax("lag")
    found = size.notnull().any("lag")
    return result.strength.isel(lag=best).where(found).values, best.where(found).values


def test_the_default_allows_for_the_choice_of_lag_and_driver(result):
    pair = 1 - (1 - result.pvalue.min("lag").astype(float)) ** result.pvalue.count("lag")
    pair = pair.where(result.pvalue.count("lag") > 0)
    xr.testing.assert_allclose(result.pair_pvalue, pair, atol=1e-7)
    assert ((result.link > 0) == (result.pvalue <= 0.05)).all()
    np.testing.assert_array_equal(
        strongest(result, pair <= 0.05), (result.max_strength, result.dominant_lag)
    )
    drivers = pair.sel(cause=["a", "b", "c"])
    passes = 1 - (1 - drivers) ** drivers.count("cause") <= 0.05
    expected = abs(result.max_strength).where(passes).fillna(-1).argmax("cause")
    np.testing.assert_array_equal(result.dominant_driver, expected.where(passes.any("cause"), -1))


def test_no_correction_paints_every_link(result):
    plain = result.causal.threshold(correction="none")
    np.testing.assert_array_equal(strongest(result, True), (plain.max_strength, plain.dominant_lag))


def test_fdr_counts_each_of_a_cells_links_once(ds):
    res = ds.isel(cell=slice(40, 60)).causal.pcmci(correction="fdr")
    once = (res.lag > 0) | (res.cause < res.effect)
    for _, cell in res.where(once).groupby("cell"):
        tested = cell.pvalue.notnull().values
        expected = false_discovery_control(cell.pvalue.values[tested]) <= 0.05
        np.testing.assert_array_equal(cell.link.values[tested] > 0, expected)


def test_field_controls_each_map_of_each_label(ds):
    res = ds.causal.pcmci("d", correction="field", by=ds.time.dt.month > 4).sel(cause="a")
    for label in (False, True):
        one = res.sel(month=label)
        links = false_discovery_control(one.pvalue, axis=1) <= 0.05
        np.testing.assert_array_equal(one.link > 0, links)
        pairs = (false_discovery_control(one.pair_pvalue) <= 0.05) & links.any(axis=0)
        np.testing.assert_array_equal(one.max_strength.notnull(), pairs)
    assert res.max_strength.count() > 0


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_redrawing_equals_running_again(ds, result, correction):
    again = ds.causal.pcmci("d", alpha=0.1, correction=correction)
    xr.testing.assert_identical(result.causal.threshold(alpha=0.1, correction=correction), again)
    lazy = result.chunk(cell=70, lag=1).causal.threshold(alpha=0.1, correction=correction)
    xr.testing.assert_identical(lazy.compute(), again)


def test_a_selection_keeps_the_runs_number_of_lags_and_drivers(result):
    whole = result.isel(cell=slice(50, None))
    part = whole.sel(cause="b", lag=0).causal.threshold()
    passes = 1 - (1 - whole.pvalue.sel(cause="b", lag=0)) ** (4 * 3) <= 0.05
    np.testing.assert_array_equal(part.dominant_driver, np.where(passes & (part.link > 0), 1, -1))
    assert part.dominant_driver.flag_meanings == "none a b c d"
    fdr = whole.causal.threshold(correction="fdr").link.sel(cause="b")
    assert (whole.sel(cause="b").causal.threshold(correction="fdr").link <= fdr).all()


def test_names_with_blanks_stay_decodable(ds):
    res = ds.rename(a="soil water", b="soil_water", c="none").causal.pcmci("d")
    assert res.dominant_driver.flag_meanings.split() == [
        "none",
        "soil_water",
        "soil_water_",
        "none_",
        "d",
    ]
    assert res.cause.values.tolist() == ["soil water", "soil_water", "none", "d"]

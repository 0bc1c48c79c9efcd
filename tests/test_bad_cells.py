"""A bad cell never stops a run or poses as a result."""

import numpy as np
import pytest
import xarray as xr

from tests.models import dataset, green_season, red_noise, system
from tests.peer import TEXTBOOK
from xcausal.kernels.flags import Link, Status


@pytest.fixture
def cell():
    return dataset(system(np.random.default_rng(0), 240, 1, [0.5] * 3, [(0, 1, 1, 0.5)])).squeeze()


def test_each_kind_of_bad_effect_has_its_status(cell):
    step, cycle = np.arange(240), green_season(cell.time)[:, 0]
    effects = {
        Status.OK: [cell.b, cell.b * 1e-200, cell.b * 1e200, cell.b * 1e-3 + 1e5],
        Status.NO_DATA: [step * np.nan, step + np.inf, step * 0 - 9999],
        Status.TOO_FEW_SAMPLES: [cell.b.where(step < n) for n in (1, 11, 13, 25)],
        Status.CONSTANT: [step * 0, step * 0 + 0.1, 280 + np.tile(cycle[:12], 20), 0.01 * step],
    }
    cell["b"] = (("cell", "time"), np.array([b for some in effects.values() for b in some]))
    res = cell.causal.pcmci("b")
    assert res.status.values.tolist() == [s for s, some in effects.items() for _ in some]
    bad = res.where(res.status > 1, drop=True)
    assert (bad.link == Link.UNTESTED).all()
    assert bad.strength.isnull().all()
    np.testing.assert_allclose(res.strength[..., :4], res.strength[..., [0] * 4], atol=1e-6)


@pytest.mark.parametrize("settings", [{}, TEXTBOOK], ids=["default", "textbook"])
@pytest.mark.parametrize("bad", [0.0, 3.3, np.nan])
def test_a_bad_driver_leaves_the_other_links_standing(cell, bad, settings):
    res = cell.assign(c=xr.full_like(cell.c, bad)).causal.pcmci("b", **settings)
    assert res.status == Status.PARTIAL
    assert (res.link.sel(cause="c") == Link.UNTESTED).all()
    without = cell.causal.pcmci("b", ["a"], **settings)
    xr.testing.assert_allclose(res.strength.sel(cause=["b", "a"]), without.strength, atol=0.02)
    assert res.dominant_driver == 0


def test_a_daily_cycle_in_single_precision_is_untested():
    rng = np.random.default_rng(0)
    ds = dataset({"y": red_noise(rng, 1461, 1)[:, 0]}, "D")
    ds["smooth"] = "time", (280 + np.sin(2 * np.pi * np.arange(1461) / 365.2425)).astype("f4")
    ds["sharp"] = np.maximum(0, np.sin(ds.time.dt.dayofyear / 58))
    assert (ds.causal.pcmci("y").link.sel(cause=["smooth", "sharp"]) == Link.UNTESTED).all()


@pytest.mark.parametrize("settings", [{}, TEXTBOOK], ids=["default", "textbook"])
def test_a_copy_among_the_conditions_is_dropped(cell, settings):
    twice = cell.assign(d=2 * cell.a + 1).causal.pcmci(
        "b", require=[("a", "b", 1), ("d", "b", 1)], **settings
    )
    once = cell.causal.pcmci("b", require=("a", "b", 1), **settings)
    link = {"cause": "c", "lag": 1}
    assert twice.strength.sel(link) == pytest.approx(float(once.strength.sel(link)), abs=0.02)


@pytest.mark.parametrize("settings", [{}, TEXTBOOK], ids=["default", "textbook"])
def test_an_exact_balance_is_independent_of_everything_else(cell, settings):
    store = np.zeros(240)
    for t in range(1, 240):
        store[t] = 0.7 * store[t - 1] + cell.a.values[t - 1]
    res = cell.assign(b=("time", store)).astype("f4").causal.pcmci("b", **settings)
    assert res.strength.sel(cause="a", lag=1) == pytest.approx(1, abs=1e-6)
    assert (res.strength.sel(cause="c") == 0).all()
    assert (res.pvalue.sel(cause="c") == 1).all()


def test_months_that_never_vary_stay_exactly_zero(cell):
    dark = cell.time.dt.month.isin([11, 12, 1])
    anomalies = (cell + np.arange(240) / 50).where(~dark, 0).causal.anomalies()
    assert (anomalies.a[dark] == 0).all()
    assert (anomalies.a[~dark] != 0).all()

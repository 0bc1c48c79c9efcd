"""PCMCI+ against tigramite, and on systems whose graph is known."""

import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.models import dataset, green_season, system, with_gaps
from tests.peer import TEXTBOOK, assumptions, tigramite
from xcausal.kernels.flags import Link

# The manual's figure is for 500.
SYSTEMS = int(os.environ.get("XCAUSAL_SYSTEMS", "48"))
KNOWLEDGE = [
    {},
    {"exogenous": ["a"], "forbid": [("b", "c", 1)]},
    {},
    {"require": [("b", "c", 0), ("a", "c", 1)], "forbid": [("a", "b", 0)]},
]


def dense_system(rng, variables):
    links = [
        (a, b, 0, rng.uniform(0.2, 0.6) * rng.choice([-1, 1]))
        for b in range(variables)
        for a in range(b)
        if rng.random() < 0.5
    ]
    links.append((*rng.integers(variables, size=2), 1, 0.2))
    series = system(rng, rng.integers(120, 250), 1, rng.uniform(0, 0.5, variables), links)
    shuffled = rng.permutation(list(series.values()))
    return dataset(dict(zip(series, shuffled, strict=True))).isel(cell=0)


def assert_equals_tigramite(cell, where, tau_max, pc_alpha=0.05, **known):
    cell = cell[sorted(cell)]
    settings = {"tau_max": tau_max, "pc_alpha": pc_alpha}
    assumed = assumptions(list(cell), tau_max, **known) if known else None
    theirs = tigramite(cell, where, "pcmciplus", link_assumptions=assumed, **settings)
    ours = cell.causal.pcmciplus(where=where, **settings, **known, **TEXTBOOK)
    np.testing.assert_array_equal(ours.causal.to_tigramite()["graph"], theirs["graph"])
    # tigramite gives an assumed link the strength 1, and a removed lag-0 link at times the
    # strength of another test than the one whose p-value it reports.
    free = (ours.link.values >= 0) & (theirs["val_matrix"] != 1)
    np.testing.assert_allclose(ours.pvalue.values[free], theirs["p_matrix"][free], atol=1e-5)
    free &= ((ours.link != Link.NONE) | (ours.lag > 0)).values
    # An older scipy gives subnormal p-values where ours tie at zero, so another test is reported.
    free &= (theirs["p_matrix"] == 0) | (theirs["p_matrix"] >= np.finfo(float).tiny)
    np.testing.assert_allclose(ours.strength.values[free], theirs["val_matrix"][free], atol=1e-5)


@pytest.mark.parametrize("seed", range(SYSTEMS))
def test_random_systems_equal_tigramite(seed):
    rng = np.random.default_rng(seed)
    cell = with_gaps(rng, dense_system(rng, rng.integers(3, 7)), 0.02 * (seed % 3 == 1))
    where = cell.time.dt.month > 3 if seed % 5 < 2 else None
    tau_max, pc_alpha = int(rng.integers(1, 3)), float(rng.choice([0.01, 0.05, 0.2]))
    assert_equals_tigramite(cell, where, tau_max, pc_alpha, **KNOWLEDGE[seed % 4])


def test_basins_equal_tigramite(data_dir):
    names = ["streamflow", "temperature_2m_mean", "total_precipitation_sum"]
    ds = xr.load_dataset(data_dir / "caravan_basins.nc").sel(date=slice("2005", "2009"))
    for _, basin in ds[[*names, "volumetric_soil_water_layer_1_mean"]].groupby("basin"):
        cell = basin.squeeze()
        assert_equals_tigramite(cell, None, 2)
        assert_equals_tigramite(cell, cell.date.dt.month > 6, 2, exogenous=names[2:])


def test_towers_equal_tigramite(data_dir):
    table = pd.read_csv(data_dir / "tables/majadas_daily.csv", index_col="date", parse_dates=True)
    majadas = table[["PPFD", "Tair", "VPD", "LE", "NEE"]].asfreq("D").to_xarray()
    assert_equals_tigramite(majadas, majadas.date.dt.month < 6, 3, 0.01, exogenous=["PPFD"])
    sites = xr.load_dataset(data_dir / "fluxnet_sites.nc")
    tower = sites[["TA_F", "SW_IN_F", "VPD_F", "GPP_NT_VUT_REF"]].sel(site="CH-Lae")
    assert_equals_tigramite(tower, None, 2)


@pytest.mark.parametrize("settings", [{}, TEXTBOOK], ids=["default", "textbook"])
def test_reordering_the_variables_changes_nothing(settings):
    for seed in range(10):
        cell = dense_system(np.random.default_rng(seed), 6)
        first, second = (cell[list(o)].causal.pcmciplus(**settings) for o in ("abcdef", "dfbaec"))
        names = ["strength", "pvalue", "link", "max_strength"]
        xr.testing.assert_allclose(first[names], second[names].reindex_like(first), atol=1e-6)


def seasonal_system(links, cells=1500):
    """Links of 0.4 between series of about unit variance."""
    rng = np.random.default_rng(0)
    noise = 0.8 * rng.standard_normal((4, 558, cells))
    ds = dataset(system(rng, 408, cells, [0.4] * 4, [(*link, 0.4) for link in links], noise))
    return ds + xr.DataArray(4 * green_season(ds.time)[:, 0], dims="time")


@pytest.mark.simulation
@pytest.mark.parametrize(
    "links",
    [
        [(0, 1, 0), (1, 2, 0)],  # rain → radiation → NDVI
        [(0, 2, 0), (1, 2, 0), (2, 3, 1)],
        [(0, 1, 0), (0, 2, 0), (1, 3, 2), (2, 3, 0)],
    ],
    ids=["chain", "collider", "diamond"],
)
def test_defaults_find_true_links_and_few_others(links):
    res = seasonal_system(links).causal.pcmciplus()
    found = (res.link > 0).mean("cell").values
    true = np.zeros(found.shape, bool)
    for cause, effect, lag in links:
        true[cause, effect, lag] = True
        true[effect, cause, 0] |= lag == 0
        assert (res.link[cause, effect, lag] == Link.DIRECTED).mean() >= 0.8
    true[range(4), range(4), 1] = True
    assert found[true].min() >= 0.9
    assert found[~true].max() <= 0.07


def test_the_chain_fools_pcmci_but_not_pcmciplus():
    ds = seasonal_system([(0, 1, 0), (1, 2, 0)], cells=500)
    rain = {"cause": "a"}
    assert ds.causal.pcmci("c").max_strength.sel(rain).notnull().mean() > 0.5
    assert ds.causal.pcmciplus("c").max_strength.sel(rain).notnull().mean() <= 0.07


def test_a_reversed_link_never_counts_toward_a_map():
    res = seasonal_system([(0, 1, 0)], cells=300).causal.pcmciplus("a")
    assert (res.link.sel(cause="b", lag=0) == Link.REVERSED).mean() > 0.8
    reversed_ = res.link.sel(cause="b", lag=0) == Link.REVERSED
    assert not (res.dominant_lag.sel(cause="b")[reversed_] == 0).any()
    assert (res.dominant_driver[reversed_] == 1).mean() < 0.07


def test_threshold_redraws_maps_but_not_links():
    res = seasonal_system([(0, 1, 1)], cells=300).causal.pcmciplus()
    strict = res.causal.threshold(alpha=1e-4)
    xr.testing.assert_identical(strict.link, res.link)
    assert strict.max_strength.count() < res.max_strength.count()
    with pytest.raises(ValueError, match=r"new run, with pc_alpha=0.2"):
        res.causal.threshold(alpha=0.2)

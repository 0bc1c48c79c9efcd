"""Exports hold each significant link once, in the other library's layout."""

import dask.array
import numpy as np
import pandas as pd
import pytest

from tests.made_results import grid, made_result, only, sites, with_intervals
from xcausal.kernels.flags import Link
from xcausal.results import export
from xcausal.results.export import to_dataframe, to_networkx, to_tigramite

LINKS = [
    ("precip", "ndvi", 2, 0.25),
    ("ndvi", "rad", 0, 0.5),
    ("temp", "ndvi", 0, -0.5, Link.UNDIRECTED),
    ("rad", "precip", 0, 0.75, Link.CONFLICT),
]


def rows(table):
    return set(table[["cause", "effect", "lag", "kind", "strength"]].itertuples(False, None))


def test_a_lag_zero_link_is_listed_once():
    assert rows(to_dataframe(made_result(LINKS))) == {
        ("precip", "ndvi", 2, "directed", 0.25),
        ("ndvi", "rad", 0, "directed", 0.5),
        ("ndvi", "temp", 0, "undirected", -0.5),
        ("rad", "precip", 0, "conflict", 0.75),
    }


def test_one_target_loses_no_link():
    assert rows(to_dataframe(made_result(LINKS, target="ndvi"))) == {
        ("precip", "ndvi", 2, "directed", 0.25),
        ("rad", "ndvi", 0, "reversed", 0.5),
        ("temp", "ndvi", 0, "undirected", -0.5),
    }


def test_rows_carry_coordinates_and_intervals():
    cells = sites([5, 6], [50, 51], outline=["POINT (5 50)", "POINT (6 51)"])
    result = with_intervals(made_result([("rad", "ndvi", 1, only([0, 1], 0.5))], cells), 0.25)
    (row,) = to_dataframe(result).to_dict("records")
    assert row == {
        **{"site": "B", "lon": 6, "lat": 51, "cause": "rad", "effect": "ndvi", "lag": 1},
        **{"kind": "directed", "strength": 0.5, "strength_low": 0.25, "strength_high": 0.75},
        "pvalue": pytest.approx(0.001),
    }
    assert to_dataframe(result.sel(site="B")).to_dict("records") == [row]
    assert set(to_dataframe(result.sel(site=["A"]))) == set(row)


def test_slabs_and_chunks_change_nothing_and_compute_once(monkeypatch):
    wet = np.random.default_rng(0).random((6, 5)) < 0.5
    result = made_result([("rad", "ndvi", 0, only(wet, 0.5))], grid(range(6), range(5)))
    whole, blocks = to_dataframe(result), []
    assert set(zip(whole.lat, whole.lon, strict=True)) == set(map(tuple, np.argwhere(wet)))

    def noted(block):
        blocks.append(block)
        return block

    lazy = result.chunk(lon=2)
    lazy["link"].data = dask.array.map_blocks(noted, lazy["link"].data, meta=np.empty(0, np.int8))
    monkeypatch.setattr(export, "_SLAB_LINKS", 1)
    pd.testing.assert_frame_equal(to_dataframe(lazy), whole)
    pd.testing.assert_frame_equal(to_dataframe(result.transpose("lat", "lon", ...)), whole)
    assert len(blocks) == 3


def test_networkx_edges_are_keyed_by_lag():
    graph = to_networkx(made_result(LINKS, target="ndvi"))
    assert set(graph) == {"ndvi", "rad", "temp", "precip"}
    assert set(graph.edges(keys=True, data="kind")) == {
        ("precip", "ndvi", 2, "directed"),
        ("ndvi", "rad", 0, "directed"),
        ("temp", "ndvi", 0, "undirected"),
        ("ndvi", "temp", 0, "undirected"),
    }
    assert graph.edges["precip", "ndvi", 2]["strength"] == 0.25


def test_tigramite_reads_the_arrays():
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    result = made_result(LINKS).sel(effect=["temp", "precip", "ndvi", "rad"])
    arrays = to_tigramite(result)
    assert arrays["var_names"] == ["ndvi", "rad", "temp", "precip"]
    assert arrays["graph"][0, :, 0].tolist() == ["", "-->", "o-o", ""]
    assert arrays["graph"][1, :, 0].tolist() == ["<--", "", "", "x-x"]
    pcmci = PCMCI(DataFrame(np.zeros((20, 4))), ParCorr())
    parents = pcmci.return_parents_dict(arrays["graph"], arrays["val_matrix"], True)
    assert parents == {0: [(3, -2)], 1: [(0, 0)], 2: [], 3: []}


def test_tigramite_lags_start_at_zero():
    arrays = to_tigramite(made_result(LINKS).sel(lag=[2, 3]))
    assert np.argwhere(arrays["graph"] != "").tolist() == [[3, 0, 2]]
    assert (arrays["p_matrix"][..., :2] == 1).all()


def test_refusals():
    with pytest.raises(ValueError, match="without a target"):
        to_tigramite(made_result(LINKS, target="ndvi"))
    with pytest.raises(ValueError, match=r"\.sel\(lat=\.\.\., lon=\.\.\.\)"):
        to_networkx(made_result(LINKS, grid([0, 1], [0, 1])))


def test_a_pvalue_too_small_to_store_is_a_bound_and_not_zero():
    result = made_result([("rad", "ndvi", lag, 0.9) for lag in (1, 2, 3)])
    result["pvalue"].loc[{"cause": "rad", "effect": "ndvi", "lag": [1, 2, 3]}] = [0, 1e-45, 1e-30]
    np.testing.assert_allclose(to_dataframe(result)["pvalue"], [1e-37, 1e-37, 1e-30], rtol=1e-6)

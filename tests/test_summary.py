"""The summary's shares and sentence."""

import numpy as np
import pytest
import xarray as xr

from tests.made_results import grid, made_result, only, sites
from xcausal.kernels.flags import Status
from xcausal.results.summary import summary
from xcausal.results.wording import lag_unit

# The row at 60° has half the area of the one on the equator.
LINKS = [
    ("precip", "ndvi", 1, only([[1, 1, 0], [0, 0, 0]], 0.5)),
    ("temp", "ndvi", 0, only([[1, 0, 0], [1, 0, 0]], -0.3)),
]
STATUS = [Status.OK, Status.OK, Status.CONSTANT]


def shares(table, *keys):
    return table.astype({"lag": object}).fillna(-1).set_index(list(keys))["share"].to_dict()


def test_shares_are_weighted_by_area():
    found = summary(made_result(LINKS, grid([0, 60], [350, 0, 10]), target="ndvi", status=STATUS))
    assert shares(found.drivers, "driver", "sign", "lag") == pytest.approx(
        {("precip", "+", 1): 4 / 6, ("temp", "-", 0): 1 / 6, ("(not significant)", "", -1): 1 / 6}
    )
    assert found.untested.to_dict("records") == [
        {"effect": "ndvi", "reason": "constant", "cells": 2, "share": pytest.approx(1 / 3)}
    ]
    assert "66.7%" in repr(found)


def test_curvilinear_cells_are_weighted_too():
    lon, lat = np.meshgrid([0.0, 1, 2], np.arange(0.5, 60))
    cells = xr.Dataset(coords={"lat": (("y", "x"), lat), "lon": (("y", "x"), lon)})
    found = summary(made_result([("rad", "ndvi", 1, only(lat < 30, 0.5))], cells, target="ndvi"))
    expected = np.sin(np.radians(30)) / np.sin(np.radians(60))
    assert shares(found.drivers, "driver")["rad"] == pytest.approx(expected, rel=1e-3)


def test_each_label_and_effect_is_summed_up_apart():
    cells = sites([0, 1], [0, 80]).assign_coords(season=["wet", "dry"])
    links = [("rad", "ndvi", 1, only([[1, 1], [1, 0]], 0.5))]
    found = summary(made_result(links, cells, label_dims=["season"]).chunk())
    table = shares(found.drivers, "effect", "season", "driver")
    assert (table["ndvi", "wet", "rad"], table["ndvi", "dry", "rad"]) == (1, 0.5)
    assert table["temp", "wet", "(not significant)"] == 1
    assert not found.weighted


def test_a_selection_keeps_the_drivers_names():
    result = made_result(LINKS, grid([0, 60], [0, 1, 2]), target="ndvi")
    found = shares(summary(result.sel(cause="temp", lon=0)).drivers, "driver", "lag")
    assert set(found) == {("precip", -1), ("temp", 0)}


def test_a_cell_whose_drivers_are_all_untested_is_no_finding():
    result = made_result(target="ndvi", status=Status.PARTIAL)
    result["pair_pvalue"][1:] = np.nan
    found = summary(result)
    assert found.drivers.empty
    assert "no driver could be tested" in repr(found)


def test_html_escapes_names():
    html = summary(made_result([("<b>x", "y", 1, 0.5)], names=["<b>x", "y"]))._repr_html_()
    assert "&lt;b&gt;x" in html
    assert "<b>x" not in html


def test_the_sentence_states_the_settings():
    text = summary(made_result(pc_alpha=None, anomalies=False, correction="fdr")).settings
    for part in ("PCMCI", "AIC", "as given", "0 to 3 months", "0.05", "false discovery rate"):
        assert part in text
    detrended = summary(made_result(anomalies={"seasonal": False, "daily": True, "trend": 1}))
    assert "(after removing the trend)" in detrended.settings


@pytest.mark.parametrize(
    ("step", "unit"),
    [("1 day", "days"), ("8 days, restarting each year", "steps of 8 days"), ("1", "steps")],
)
def test_lag_units(step, unit):
    assert lag_unit(xr.Dataset(attrs={"time_step": step})) == unit

"""Comparing methods: the stacked result, its counts of agreement, and its figures."""

import dask
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

from xcausal.engine.save import save
from xcausal.kernels.flags import NO_DRIVER, Link, Status
from xcausal.methods.ccf import ccf
from xcausal.methods.granger import granger
from xcausal.methods.rank_drivers import rank_drivers
from xcausal.plot import Plots
from xcausal.results.agreement import NO_MAJORITY, agreement
from xcausal.results.compare import compare, split_methods
from xcausal.results.export import to_dataframe
from xcausal.results.summary import summary
from xcausal.results.threshold import threshold
from xcausal.synthetic import vegetation


def run(ds):
    return {
        "ccf": ccf(ds, "ndvi", tau_max=2),
        "rank": ccf(ds, "ndvi", test="rank", one_way=True),
        "granger": granger(ds, "ndvi"),
    }


@pytest.fixture(scope="module")
def globe():
    return vegetation(20, years=20)


@pytest.fixture(scope="module")
def results(globe):
    return run(globe)


@pytest.fixture(scope="module")
def comparison(results):
    return compare(**results)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_results_are_stacked_on_all_their_lags(results, comparison):
    assert comparison.link.dims == ("cause", "lag", "method", "lat", "lon")
    assert comparison.link.dtype == np.int8
    assert (comparison.link.sel({"method": "granger", "lag": 0}) == Link.UNTESTED).all()
    for name, part in split_methods(comparison).items():
        shared = [variable for variable in results[name] if variable != "gain"]
        xr.testing.assert_identical(part[shared], results[name][shared])


def test_drivers_in_another_order_get_the_same_codes(globe, results):
    turned = ccf(globe[["precip", "temp", "rad", "ndvi"]], "ndvi", tau_max=2)
    assert list(turned.cause) != list(results["ccf"].cause)
    both = compare(first=results["ccf"], second=turned)
    for stacked in (both, threshold(both, alpha=0.01)):
        np.testing.assert_array_equal(*stacked.dominant_driver)
        np.testing.assert_array_equal(*stacked.link.transpose("method", ...))


def test_every_driver_of_a_ranking_gets_the_same_codes(globe):
    orders = {"one": ["rad", "temp", "precip"], "other": ["precip", "rad", "temp"]}
    both = compare(**{name: rank_drivers(globe, "ndvi", order) for name, order in orders.items()})
    for name in ("dominant_driver", "first_driver", "second_driver"):
        np.testing.assert_array_equal(*both[name])


def test_one_results_season_does_not_label_the_others(globe, results):
    seasons = ccf(globe, "ndvi", by="time.season")
    summer, winter = (seasons.sel(season=season) for season in ("JJA", "DJF"))
    for other in (winter, results["ccf"]):
        assert "season" not in to_dataframe(compare(summer=summer, other=other))
    assert compare(summer=summer, again=summer).season == "JJA"


def test_threshold_redraws_each_method_by_its_own_rule(results, comparison):
    expected = compare(**{name: threshold(r, alpha=0.001) for name, r in results.items()})
    xr.testing.assert_identical(threshold(comparison, alpha=0.001), expected)
    one = threshold(comparison.sel({"method": "rank"}), alpha=0.001)
    xr.testing.assert_equal(one.link, expected.link.sel({"method": "rank"}))


@pytest.mark.parametrize("suffix", ["zarr", "nc"])
def test_stays_lazy_and_survives_saving(globe, comparison, tmp_path, suffix):
    def refuse(*args, **kwargs):
        raise AssertionError("computed too early")

    chunked = globe.chunk(lat=5)
    with dask.config.set(scheduler=refuse):
        lazy = compare(**run(chunked))
        agreement(lazy)
    reopened = save(lazy, tmp_path / f"all.{suffix}")
    xr.testing.assert_identical(reopened.compute(), comparison)


def test_agreement_counts_votes(comparison):
    cells = comparison.isel(lat=0, lon=slice(6)).copy(deep=True)
    cells["status"][:] = Status.OK
    cells["status"][1:, 4] = cells["status"][:, 5] = Status.NO_DATA
    votes = [[1, 1, 1], [2, 3, 2], [1, 2, -1], [-1, -1, 3], [1, -1, -1], [-1, -1, -1]]
    cells["dominant_driver"][:] = np.transpose(votes)
    counts = agreement(cells)
    assert list(counts.consensus_driver) == [1, 2, NO_MAJORITY, NO_DRIVER, NO_MAJORITY, NO_DRIVER]
    assert list(counts.methods_agreeing) == [3, 2, 1, 2, 1, 0]


def test_methods_agree_on_the_planted_lagged_driver(globe, comparison):
    rain_driven = (globe.true_lag == 1).values
    counts = agreement(comparison)
    assert (counts.methods_finding.sel(cause="precip").values[rain_driven] == 3).mean() > 0.9
    assert (counts.consensus_driver == globe.true_driver).values[rain_driven].mean() > 0.9


def test_summary_and_table_keep_the_methods_apart(comparison):
    report = summary(comparison)
    np.testing.assert_allclose(report.drivers.groupby("method").share.sum(), [1, 1, 1])
    assert report.settings.count("We applied") == 3
    assert set(to_dataframe(comparison).method) == {"ccf", "rank", "granger"}


def test_selected_lags_are_redrawn_for_each_method(results, comparison):
    drivers = summary(comparison.sel(lag=[0, 2])).drivers.set_index("method")
    for name, result in results.items():
        alone = summary(result.sel(lag=result.lag.isin([0, 2]))).drivers
        assert drivers.loc[[name]].reset_index(drop=True).equals(alone)
    for lag in (0, [0]):
        with pytest.raises(ValueError, match="granger tested lags 1 to 3"):
            Plots(comparison.sel(lag=lag)).agreement_map()


def legend_labels(figure):
    return {text.get_text() for text in figure.legends[0].get_texts()}


def test_agreement_maps_explain_their_colours(comparison):
    plots = Plots(comparison)
    assert {"temp, all", "temp, most", "no majority"} <= legend_labels(plots.agreement_map())
    assert {"1 of 3", "3 of 3", "no data"} <= legend_labels(plots.agreement_map(cause="precip"))
    with pytest.raises(ValueError, match="Did you mean 'precip'"):
        plots.agreement_map(cause="precipp")


def test_each_method_has_its_panel_and_scale(comparison):
    axes = Plots(comparison).graph(min_share=0.2).axes
    assert [ax.get_title() for ax in axes[:3]] == ["ccf", "rank", "granger"]
    statistics = ["correlation", "rank correlation", "partial correlation"]
    assert [ax.get_xlabel() for ax in axes[3:]] == statistics
    assert len(Plots(comparison).driver_map().axes) == 3
    alone = Plots(comparison.sel({"method": "granger"})).graph()
    assert alone.axes[-1].get_ylabel().startswith("partial correlation")


def test_unlike_results_are_refused(globe, results, comparison):
    first = results["ccf"]
    unlike = {
        "differ along 'lat'": first.assign_coords(lat=first.lat + 1),
        "has the effects 'rad'": ccf(globe, "rad"),
        "has the variables": ccf(globe, "ndvi", ["temp"]),
        "has the time step": first.assign_attrs(time_step="1 day"),
        "has the cell dimensions": first.isel(lat=0),
        "already has a 'method'": comparison,
        "lacks 'status'": first.drop_vars("status"),
    }
    for message, other in unlike.items():
        with pytest.raises(ValueError, match=message):
            compare(first=first, other=other)
    with pytest.raises(TypeError, match="other= is not a result"):
        compare(first=first, other=globe)
    with pytest.raises(ValueError, match="two or more"):
        compare(first=first)
    with pytest.raises(ValueError, match="beside others first"):
        Plots(first).agreement_map()


def test_a_method_is_selected_by_a_dictionary_and_errors_say_so(comparison, results):
    one = comparison.status.sel({"method": "ccf"}, drop=True)
    xr.testing.assert_equal(one, results["ccf"].status)
    with pytest.raises(ValueError, match=r"\.sel\({'method': \.\.\.}\)"):
        Plots(comparison).maps()

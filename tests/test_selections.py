"""Results as users cut, mask and mistreat them."""

import numpy as np
import pytest
import xarray as xr

import xcausal
from xcausal.plot.names import heading

GLOBE = xcausal.synthetic.vegetation(6, years=20)


@pytest.fixture(scope="module")
def result():
    return GLOBE.causal.pcmci("ndvi", ["rad", "temp"])


def test_a_lag_out_of_view_is_no_evidence_for_its_pair(result):
    lagged = result.sel(lag=slice(1, 3))
    redrawn = lagged.causal.threshold()
    passes = 1 - (1 - lagged.pvalue.min("lag")) ** 4 <= 0.05
    assert (redrawn.max_strength.notnull() == passes).sel(cause=["rad", "temp"]).all()
    xr.testing.assert_identical(redrawn.causal.threshold(), redrawn)
    xr.testing.assert_identical(lagged.chunk(lat=7).causal.threshold().compute(), redrawn)
    assert lagged.causal.summary().drivers.lag.min() == 1


def test_the_summary_says_which_links_have_no_direction(result):
    assert "no known direction" in result.causal.summary().caveat
    directed = GLOBE.causal.pcmci("ndvi", ["rad"], exogenous="rad", by="time.season")
    summary = directed.causal.summary()
    assert summary.caveat == ""
    assert "for each season, taking rad as exogenous" in summary.settings


def test_the_summary_says_when_there_was_nothing_to_find():
    in_kelvin = GLOBE.causal.pcmci("ndvi", where=GLOBE.temp > 273)
    assert "check its units" in in_kelvin.causal.summary().caveat
    assert "no drivers" in GLOBE.causal.pcmci("ndvi", []).causal.summary().caveat


def test_masked_cells_have_no_data(result):
    untested = result.where(result.lat > 0).causal.summary().untested
    assert untested.reason.tolist() == ["no data"]
    assert untested.cells.item() == np.sum((result.status == 2) | (result.lat < 0))


def test_meaningless_views_are_refused(result):
    with pytest.raises(ValueError, match="averaged"):
        result.mean("lon", keep_attrs=True).causal.summary()
    with pytest.raises(ValueError, match="left 'lat' empty"):
        result.sel(lat=slice(50, 10)).causal.summary()
    with pytest.raises(ValueError, match="keep its variables"):
        result[["max_strength", "dominant_lag"]].causal.plot.maps()


def test_greenness_is_not_taken_for_temperature():
    with pytest.raises(ValueError, match="Pass it as greenness"):
        xcausal.growing_season(GLOBE.ndvi)


def test_saving_again_while_the_file_is_open(result, tmp_path):
    named = result.assign_coords(region="Côte d'Ivoire")
    opened = []
    for _ in range(4):
        opened.append(named.causal.save(tmp_path / "maps.nc").load())
    xr.testing.assert_identical(opened[0], named)


def test_the_cost_of_one_series_can_be_estimated():
    estimate = GLOBE.sel(lat=57, lon=45).chunk().causal.pcmci("ndvi").causal.estimate()
    assert (estimate.cells, estimate.share_with_data) == (1, 1)


@pytest.mark.parametrize(
    ("lags", "words"), [(1, "lag 1"), ([1, 2, 3], "lags 1 to 3"), ([0, 1, 3], "lags 0, 1 and 3")]
)
def test_selected_lags_are_counted_and_named(result, lags, words):
    both = xcausal.compare(pcmci=result, ccf=GLOBE.causal.ccf("ndvi", ["rad", "temp"]))
    part = both.sel(lag=lags)
    xr.testing.assert_identical(part.causal.agreement(), part.causal.threshold().causal.agreement())
    assert not part.causal.agreement().equals(both.causal.agreement())
    assert heading(part) == heading(result.sel(lag=lags)) == words
    assert result.sel(lag=lags).causal.summary().settings.endswith(f"we report {words} only.")


def test_an_untested_driver_is_not_taken_for_an_unlinked_one():
    site = GLOBE.sel(lat=57, lon=45)
    result = site.assign(snow=0 * site.temp).causal.pcmci("ndvi")
    assert result.causal.summary().caveat.endswith("tested cells: snow in 1.")
    labels = [text.get_text() for text in result.causal.plot.graph().axes[0].texts]
    assert [label for label in labels if "untested" in label] == ["snow\n(untested)"]


def test_the_summary_allows_that_a_mask_left_no_data():
    untested = GLOBE.causal.pcmci("ndvi", where=GLOBE.temp > 25).causal.summary().untested
    assert "no data, or masked out" in untested.reason.tolist()


def test_a_refusal_to_save_names_the_changed_setting(result, tmp_path):
    result.causal.save(tmp_path / "maps.zarr")
    with pytest.raises(FileExistsError, match="differs in 'alpha'\\."):
        result.causal.threshold(alpha=0.01).causal.save(tmp_path / "maps.zarr")

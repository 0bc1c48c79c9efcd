"""``one_way``, with a tester that reports given strengths."""

from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr

from tests.models import dataset
from xcausal.cube.build import build_cube
from xcausal.knowledge import check_knowledge
from xcausal.methods.links import link_result
from xcausal.results.significance import check_one_way, check_significance
from xcausal.results.threshold import threshold

# (cause, effect, lag): strength, p-value
TESTS = {
    (0, 1, 1): (-0.6, 0.004),
    (1, 0, 2): (0.3, 0.0001),
    (0, 1, 0): (0.9, 0.001),
    (1, 0, 0): (0.9, 0.001),
    (2, 0, 1): (0.2, 0.001),
    (0, 2, 1): (0.4, 0.3),
}


@dataclass(frozen=True)
class Given:
    seconds = 1e-6

    @property
    def extra_outputs(self):
        return {}

    def start(self):
        def fill(batch, links):
            strength, pvalue = np.full((3, 3, 3), 0.01), np.full((3, 3, 3), 0.9)
            for at, test in TESTS.items():
                strength[at], pvalue[at] = test
            links.strength[:] = np.where(links.wanted, strength[:, links.effects], np.nan)
            links.pvalue[:] = np.where(links.wanted, pvalue[:, links.effects], np.nan)

        return fill


def run(target=None, alpha=0.05, correction="selection", lazy=False, one_way=True, **settings):
    ds = dataset({k: np.random.default_rng(0).random((40, 2)) for k in "abc"})
    ds = ds.chunk(cell=1) if lazy else ds
    cube = build_cube(ds, target, None, dim=None, anomalies=False, missing_values=None)
    settings |= check_knowledge(cube.network.causes, 0, 2).settings
    settings |= check_significance(alpha, correction) | check_one_way(one_way)
    return link_result(cube, Given(), "given", "strength", settings)


def links_of(result, cause, effect):
    return result.link.sel(cause=cause, effect=effect).isel(cell=0).values.tolist()


def test_the_weaker_direction_loses_its_directed_links():
    assert links_of(run(one_way=False), "b", "a") == [3, 0, 1]
    result = run()
    assert links_of(result, "a", "b") == [3, 1, 0]
    assert links_of(result, "b", "a") == [3, 0, 0]


def test_a_stronger_direction_that_is_not_significant_removes_nothing():
    assert links_of(run(), "c", "a") == [0, 1, 0]
    assert links_of(run(alpha=0.003), "b", "a") == [3, 0, 1]


def test_an_asymmetric_statistic_has_directed_links_at_lag_zero():
    assert links_of(run(one_way=False, asymmetric=True), "b", "a") == [1, 0, 1]


@pytest.mark.parametrize("lazy", [False, True])
def test_a_single_target_gets_the_same_links(lazy):
    xr.testing.assert_equal(run("a", lazy=lazy).compute(), run().sel(effect="a"))


@pytest.mark.parametrize("correction", ["selection", "none", "fdr", "field"])
@pytest.mark.parametrize("alpha", [0.003, 0.4])
@pytest.mark.parametrize("view", [{}, {"effect": "a"}, {"cause": "b", "effect": "a"}])
def test_threshold_equals_a_new_run(alpha, correction, view):
    if correction == "fdr" and view:
        view = {}  # hidden links count as failed, so a selection is stricter than the run
    redrawn = threshold(run(lazy=True).sel(view), alpha=alpha, correction=correction).compute()
    fresh = run(alpha=alpha, correction=correction).sel(view)
    xr.testing.assert_equal(redrawn[["link", "max_strength"]], fresh[["link", "max_strength"]])


def test_one_way_must_be_a_boolean():
    with pytest.raises(TypeError, match="one_way='yes' must be True or False"):
        check_one_way("yes")

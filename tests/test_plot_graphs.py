"""Graphs and point plots show the links that a result holds, and no others."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shapely
from matplotlib.patches import Circle, FancyArrowPatch

from tests.made_results import grid, made_result, only, sites, with_intervals
from xcausal.kernels.flags import Link, Status
from xcausal.plot import Plots, style
from xcausal.plot.names import heading

LINKS = [
    ("precip", "ndvi", 1, 0.2),
    ("precip", "ndvi", 3, -0.4),
    ("ndvi", "rad", 0, 0.3),
    ("temp", "ndvi", 0, 0.5, Link.UNDIRECTED),
    ("rad", "precip", 0, -0.3, Link.CONFLICT),
    ("ndvi", "ndvi", 1, 0.8),
]
THREE_SITES = sites([0, 1, 2], [0, 1, 2])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def drawn(ax, kind=FancyArrowPatch):
    return {patch.get_gid(): patch for patch in ax.patches if isinstance(patch, kind)}


def marked(ax, gid):
    return [tuple(xy) for line in ax.lines if line.get_gid() == gid for xy in line.get_xydata()]


def test_the_graph_of_one_cell():
    result = made_result(LINKS)
    ax, _ = Plots(result).graph().axes
    arrows, nodes = drawn(ax), drawn(ax, Circle)
    scale = style.strength_scale(result, [0.8], None)
    assert set(arrows) == {"precip > ndvi", "ndvi > rad", "ndvi o temp", "rad x precip"}
    assert arrows["precip > ndvi"].get_facecolor() == pytest.approx(scale(-0.4)[0], abs=0.01)
    assert nodes["ndvi"].get_facecolor() == pytest.approx(scale(0.8)[0])
    assert nodes["rad"].get_facecolor() == (1, 1, 1, 1)
    assert {text.get_text() for text in ax.texts} - set(nodes) == {"3,1", "0"}


def test_an_arrow_is_widest_near_its_effect():
    ax, _ = Plots(made_result([("temp", "rad", 1, 0.5)])).graph().axes
    ax.figure.canvas.draw()
    outline, nodes = drawn(ax)["temp > rad"].get_path().vertices, drawn(ax, Circle)
    # The two nodes stand one above the other, so the arrow's width lies along x.
    widths = {
        name: np.ptp(outline[np.hypot(*(outline - nodes[name].center).T) < 0.3, 0])
        for name in ("temp", "rad")
    }
    assert widths["rad"] > 2 * widths["temp"]


def test_one_target_keeps_the_direction_of_a_reversed_link():
    ax, _ = Plots(made_result(LINKS, target="ndvi")).graph().axes
    assert set(drawn(ax)) == {"precip > ndvi", "ndvi > rad", "temp o ndvi"}


def test_over_sites_width_counts_and_colour_averages():
    links = [("rad", "ndvi", 1, np.array([0.2, 0.6, np.nan])), ("temp", "ndvi", 1, 0.8)]
    result = made_result([*links, ("precip", "ndvi", 1, only([1, 0, 0], 0.1))], THREE_SITES)
    arrows = drawn(Plots(result).graph().axes[0])
    widths = [arrows[f"{n} > ndvi"].get_arrowstyle().tail_width for n in ("precip", "rad", "temp")]
    assert widths[2] - widths[1] == pytest.approx(widths[1] - widths[0])
    assert widths[2] > widths[0]
    mean = style.strength_scale(result, [0.8], None)(0.4)[0]
    assert arrows["rad > ndvi"].get_facecolor() == pytest.approx(mean, abs=0.01)
    assert set(drawn(Plots(result).graph(min_share=0.9).axes[0])) == {"temp > ndvi"}
    assert set(drawn(Plots(result).graph(min_strength=0.5).axes[0])) == {"temp > ndvi"}


def test_panels_share_one_colour_bar():
    result = made_result([("rad", "ndvi", 1, only([0, 1, 0], 0.5))], THREE_SITES)
    *panels, bar = Plots(result).graph(col="site", col_wrap=2).axes
    found = {ax.get_title(): list(drawn(ax)) for ax in panels}
    assert found == {"A": [], "B": ["rad > ndvi"], "C": []}
    assert panels[2].get_subplotspec().rowspan.start == 1
    assert bar.get_ylim() == (-0.5, 0.5)


def test_the_time_series_graph_repeats_links_at_every_step():
    ax, _ = Plots(made_result([("rad", "ndvi", 2, 0.5)])).time_series_graph().axes
    solid = {gid: arrow.get_alpha() == 1 for gid, arrow in drawn(ax).items()}
    assert solid == {"('rad', -2) > ('ndvi', 0)": True, "('rad', -3) > ('ndvi', -1)": False}


def test_lag_functions_fill_significant_lags():
    axes = Plots(made_result(LINKS, target="ndvi")).lag_functions().axes
    ax = next(ax for ax in axes if ax.get_title() == "precip → ndvi")
    np.testing.assert_allclose(marked(ax, "significant"), [(1, 0.2), (3, -0.4)])
    assert [lag for lag, _ in marked(ax, "other")] == [0, 2]


def test_strengths_compare_sites_by_lag():
    links = [("rad", "ndvi", 2, only([1, 0, 0], 0.5)), ("temp", "ndvi", 0, -0.3), LINKS[-1]]
    (ax,) = Plots(with_intervals(made_result(links, THREE_SITES))).strengths(hue="site").axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["temp → ndvi", "rad → ndvi"]
    assert [round(y) for _, y in marked(ax, "significant")] == [0, 1, 0, 0]
    assert [round(y) for _, y in marked(ax, "other")] == [1, 1]
    np.testing.assert_allclose(ax.collections[0].get_segments()[1][:, 0], [0.4, 0.6], rtol=1e-6)


def test_a_link_oriented_both_ways_is_one_row():
    links = [("rad", "temp", 0, only([1, 0, 0], 0.5)), ("temp", "rad", 0, only([0, 1, 0], 0.4))]
    (ax,) = Plots(made_result(links, THREE_SITES)).strengths(hue="site").axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["temp – rad"]


@pytest.mark.parametrize("plot", ["graph", "time_series_graph", "lag_functions", "strengths"])
def test_odd_names_selections_and_empty_cells_draw(plot):
    names = ["_a", r"$\b$"]
    result = made_result([(*names, 1, 0.5)], names=names)
    for part in (
        result.sel(cause=names[0], effect=names[1], lag=1),
        made_result(names=names, status=2),
    ):
        getattr(Plots(part), plot)().canvas.draw()


def test_several_cells_need_a_choice():
    with pytest.raises(ValueError, match=r"\.sel\(site=\.\.\.\).*hue="):
        Plots(made_result(LINKS, THREE_SITES)).strengths()


@pytest.mark.parametrize("target", ["x0", None])
def test_heads_that_enter_one_node_do_not_overlap(target):
    names = [f"x{k}" for k in range(12)]
    links = [(name, "x0", 1, 0.5) for name in names[1:]]
    ax, _ = Plots(made_result(links, THREE_SITES, names, target)).graph().axes
    ax.figure.canvas.draw()
    shapes = [shapely.Polygon(a.get_path().to_polygons()[0]).buffer(0) for a in drawn(ax).values()]
    assert len(shapes) == 11
    assert shapely.union_all(shapes).area == pytest.approx(sum(shapely.area(shapes)), rel=1e-3)
    discs = [shapely.Point(d.center).buffer(d.radius) for d in drawn(ax, Circle).values()]
    assert max(shapely.distance(shapes, discs[0])) < 0.45
    assert not shapely.union_all(shapes).intersects(shapely.union_all(discs))


@pytest.mark.parametrize("plot", ["graph", "time_series_graph", "lag_functions", "strengths"])
def test_the_figure_of_one_site_bears_its_name(plot):
    result = made_result(LINKS, THREE_SITES, target="ndvi")
    for one in (result.sel(site="B"), result.sel(site=["B"])):
        assert getattr(Plots(one), plot)().get_suptitle() == "B"


def test_titles_name_the_place_and_the_analysis():
    cells = grid([-35.5, 0], [10, 305], month=[4, 8])
    result = made_result(LINKS, cells, label_dims=["month"])
    assert heading(result.sel(lat=-35.5, lon=305, month=8)) == "35.5°S, 55°W, month = 8"
    assert heading(result) == ""
    numbered = sites([0, 1], [0, 1], name=["Inn", "Aare"]).assign_coords(site=[7, 9])
    figure = Plots(made_result(LINKS, numbered)).graph(col="site")
    assert [ax.get_title() for ax in figure.axes[:2]] == ["Inn", "Aare"]


@pytest.mark.parametrize(("backend", "left_open"), [("inline", False), ("agg", True)])
def test_a_figure_shown_as_a_cells_value_does_not_follow_again(monkeypatch, backend, left_open):
    figure = Plots(made_result(LINKS)).graph()
    monkeypatch.setattr(plt, "get_backend", lambda: backend)
    assert plt.get_fignums()
    assert figure._repr_mimebundle_(include=None, exclude=None) is None
    assert bool(plt.get_fignums()) == left_open


@pytest.mark.parametrize(
    ("status", "reason"), [(Status.NO_DATA, "no data"), (Status.CONSTANT, "untested")]
)
def test_an_empty_graph_says_why(status, reason):
    ax, _ = Plots(made_result(status=status)).graph().axes
    assert reason in [text.get_text() for text in ax.texts]


def test_calling_plot_itself_lists_the_figures():
    with pytest.raises(TypeError, match=r"offers agreement_map\(\), .* graph\(\)"):
        made_result().causal.plot()

"""Maps put each colour at its place on Earth."""

import io
import subprocess
import sys
from urllib.error import URLError

import cartopy.crs as ccrs
import dask
import matplotlib.pyplot as plt
import numpy as np
import pyproj
import pytest
import shapely
import xarray as xr
from cartopy.mpl.gridliner import Gridliner
from matplotlib.colors import to_hex

from tests.made_results import NAMES, grid, made_result, only, sites
from xcausal.kernels.flags import Status
from xcausal.plot import Plots, style, view
from xcausal.plot.atlas import Blank

COLOUR = dict(zip(NAMES, style.category_colours(4), strict=True))
GREY, WHITE = Blank.NOT_SIGNIFICANT.value, "#ffffff"
REAL_COASTLINES = view._coastlines


@pytest.fixture(autouse=True)
def _bare_maps(monkeypatch):
    monkeypatch.setattr(view, "_coastlines", lambda detailed: np.full((1, 2), np.nan))
    yield
    plt.close("all")


def colours_at(ax, *places):
    """The rendered colour at each (lon, lat), with the graticule out of the way."""
    for graticule in ax.figure.findobj(Gridliner):
        graticule.remove()
    ax.figure.canvas.draw()
    image = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    points = [ax.projection.transform_point(*place, ccrs.PlateCarree()) for place in places]
    return [to_hex(image[int(y), int(x)] / 255) for x, y in ax.transData.transform(points)]


def legend(owner):
    box = owner.legends[0] if hasattr(owner, "legends") else owner.get_legend()
    pairs = zip(box.get_texts(), box.legend_handles, strict=True)
    return {text.get_text(): to_hex(handle.get_facecolor()) for text, handle in pairs}


def rain_in(where, cells, **options):
    return made_result([("precip", "ndvi", 1, only(where, 0.5))], cells, target="ndvi", **options)


def one_wet_cell(cells, **cell):
    index = xr.DataArray(np.zeros(tuple(cells.sizes.values()), bool), dims=tuple(cells.sizes))
    index[cell] = True
    return rain_in(index.values, cells)


@pytest.mark.parametrize(
    ("lat", "lon", "wet", "projection"),
    [
        (np.arange(-90, 91, 10), np.arange(0, 360, 10), (300, -20), ccrs.EqualEarth),
        (np.arange(85, -90, -10), np.arange(-175, 180, 10), (135, 25), ccrs.EqualEarth),
        (np.arange(20, -21, -10), np.arange(150, 290, 10), (190, 10), ccrs.PlateCarree),
        ([-10, 0, 10], [-170, -160, 160, 170, 180], (-170, 0), ccrs.PlateCarree),
        ([10, 20, 30], [0, 10, 340, 350], (350, 20), ccrs.PlateCarree),
        ([-85, -75, -65], np.arange(0, 360, 10), (90, -75), ccrs.LambertAzimuthalEqualArea),
    ],
    ids=["0-360", "descending", "pacific", "split at 180", "split at 0", "polar"],
)
def test_a_cell_covers_its_own_box(lat, lon, wet, projection):
    x, y = wet
    result = one_wet_cell(grid(lat, lon), lat=list(lat).index(y), lon=list(lon).index(x))
    (ax,) = Plots(result.transpose(..., "lon", "lat")).driver_map().axes
    assert isinstance(ax.projection, projection)
    inside = [(x - 3, y - 3), (x + 3, y + 3)]
    outside = [(x - 7, y), (x + 7, y), (x, y - 7), (x, y + 7)]
    assert colours_at(ax, *inside, *outside) == [COLOUR["precip"]] * 2 + [GREY] * 4


def test_a_break_in_the_grid_stays_empty():
    (ax,) = Plots(rain_in(True, grid([0, 2, 4], [0, 2, 20, 22]))).driver_map().axes
    assert colours_at(ax, (2, 2), (5, 2), (17, 2)) == [COLOUR["precip"], WHITE, WHITE]


def test_a_curvilinear_grid_ends_at_its_edge():
    i, j = np.meshgrid(np.arange(8.0), np.arange(8.0), indexing="ij")
    lon, lat = (176 + i + j + 180) % 360 - 180, 40 + i - j
    cells = xr.Dataset(coords={"lat": (("i", "j"), lat), "lon": (("i", "j"), lon)})
    (ax,) = Plots(one_wet_cell(cells, i=5, j=2)).driver_map().axes
    assert colours_at(ax, (183, 43), (183, 41), (179, 45)) == [COLOUR["precip"], GREY, WHITE]


def test_the_real_rotated_grid(data_dir):
    with xr.open_dataset(data_dir / "rotated_grid_gpp.nc") as ds:
        cells = ds.drop_vars(["gpp", "time"]).load()
    lat, lon = cells.variables["lat"].values, cells.variables["lon"].values
    (ax,) = Plots(rain_in((lat > 55) & (lon < -105), cells)).driver_map().axes
    assert colours_at(ax, (-110, 57), (-100, 57), (-110, 52)) == [COLOUR["precip"], GREY, GREY]


@pytest.mark.parametrize(("units", "metres"), [("m", 1), ("km", 1000)])
def test_a_projected_grid_after_reopening(tmp_path, units, metres):
    crs, steps = pyproj.CRS(3035), np.arange(-4, 5) * 2e5
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(5, 48)
    axes = {"y": (y - steps) / metres, "x": (x + steps) / metres}
    coords = {dim: (dim, values, {"units": units}) for dim, values in axes.items()}
    result = one_wet_cell(xr.Dataset(coords=coords | {"crs": ((), 0, crs.to_cf())}), x=4, y=4)
    result.reset_coords("crs").to_netcdf(tmp_path / "result.nc")
    with xr.open_dataset(tmp_path / "result.nc") as reopened:
        (ax,) = Plots(reopened).driver_map().axes
    assert colours_at(ax, (5, 48), (8, 48), (5, 50)) == [COLOUR["precip"], GREY, GREY]


def test_a_rotated_pole_without_latitudes():
    pole = {"grid_north_pole_latitude": 40.0, "grid_north_pole_longitude": -170.0}
    mapping = ((), 0, {"grid_mapping_name": "rotated_latitude_longitude", **pole})
    steps = np.arange(-8.0, 9, 2)
    cells = xr.Dataset(coords={"rlat": steps, "rlon": steps, "rotated_pole": mapping})
    (ax,) = Plots(one_wet_cell(cells, rlat=5, rlon=4)).driver_map().axes
    assert colours_at(ax, (10, 52), (10, 50)) == [COLOUR["precip"], GREY]


def test_basins_are_filled_and_the_rest_are_points():
    ring = shapely.box(0, 40, 6, 46).difference(shapely.box(2, 42, 4, 44))
    speck = shapely.box(12, 50, 12.01, 50.01)
    cells = sites([1, 12, 12], [41, 42, 50], outline=[ring.wkt, "", speck.wkt])
    links = [("precip", "ndvi", 1, only([1, 0, 1], 0.5)), ("temp", "ndvi", 0, 0.2)]
    (ax,) = Plots(made_result(links, cells)).driver_map("ndvi").axes
    found = colours_at(ax, (5, 45), (3, 43), (12, 42), (12, 50), (9, 45))
    assert found == [COLOUR["precip"], WHITE, COLOUR["temp"], COLOUR["precip"], WHITE]


def test_each_kind_of_blank_has_its_colour_and_legend_entry():
    status = [Status.OK, Status.NO_DATA, Status.CONSTANT, Status.TOO_FEW_SAMPLES, Status.PENDING]
    figure = Plots(rain_in(False, grid([0, 1], range(5)), status=status)).driver_map()
    key = legend(figure)
    expected = ["not significant", "no data", "untested", "untested", "pending"]
    assert colours_at(figure.axes[0], *((x, 0) for x in range(5))) == [key[k] for k in expected]
    assert len(set(key.values())) == len(key) == 7


def test_a_driver_keeps_its_colour_across_panels_and_selections():
    cells = grid([0, 1], [0, 1], season=["wet", "dry"])
    wet = np.array([True, False])[:, None, None]
    links = [("precip", "ndvi", 1, only(wet, 0.5)), ("temp", "ndvi", 0, 0.2)]
    result = made_result(links, cells, target="ndvi")
    figure = Plots(result).driver_map(col="season")
    found = {ax.get_title(): colours_at(ax, (0, 0))[0] for ax in figure.axes}
    assert found == {"wet": COLOUR["precip"], "dry": COLOUR["temp"]}
    assert list(legend(figure)) == ["rad", "temp", "precip"]

    _, ax = plt.subplots(subplot_kw={"projection": ccrs.Mercator()})
    Plots(result.sel(season="wet", cause="precip")).driver_map(ax=ax)
    assert colours_at(ax, (0, 0)) == [COLOUR["precip"]] == [legend(ax)["precip"]]


def test_maps_show_sign_lag_and_untested_drivers():
    links = [("precip", "ndvi", 2, only([1, 0], 0.5)), ("temp", "ndvi", 1, only([0, 1], -0.25))]
    result = made_result(links, grid([0, 1], [0, 1]), target="ndvi").drop_sel(cause="rad")
    result["pair_pvalue"].loc[{"cause": "temp", "lon": 0}] = np.nan
    temp, temp_lag, rain, rain_lag, strength_bar, lag_bar = Plots(result).maps().axes
    strength, lag = style.strength_scale(result, [0.5], None), style.lag_scale(0, 3)
    assert colours_at(temp, (0, 0), (1, 0)) == [Blank.UNTESTED.value, to_hex(strength(-0.25)[0])]
    assert colours_at(rain, (0, 0), (1, 0)) == [to_hex(strength(0.5)[0]), GREY]
    assert colours_at(temp_lag, (1, 0)) + colours_at(rain_lag, (0, 0)) == [
        *map(to_hex, lag([1, 2]))
    ]
    assert rain.get_title("left") == "precip → ndvi"
    assert (strength_bar.get_xlabel(), lag_bar.get_xlabel()) == ("maximum MCI", "lag (months)")


def test_sites_are_named_clear_of_each_other():
    cells = sites([0, 0.1, 0.2, 9], [0, 0, 0.1, 5], name=["one", "two", "three", "four"])
    (ax,) = Plots(rain_in(True, cells.assign_coords(site=range(4)))).driver_map().axes
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == ["one", "two", "three", "four"]
    boxes = [text.get_window_extent() for text in ax.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 4
    assert boxes[3].padded(12).contains(*ax.transData.transform((9 - 4.5, 5)))


def test_many_drivers_form_a_grid_whose_longitudes_stay_apart():
    names = [f"x{k}" for k in range(6)]
    result = made_result([], grid(np.arange(8, 24, 0.5), np.arange(102, 111, 0.5)), names, "x0")
    figure = Plots(result).maps()
    figure.canvas.draw()
    assert figure.axes[0].get_gridspec().get_geometry() == (2, 6)
    labels = [text for lines in figure.findobj(Gridliner) for text in lines.bottom_label_artists]
    boxes = [text.get_window_extent().padded(3) for text in labels if text.get_visible()]
    assert len(boxes) >= 6
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_unsigned_strengths_get_a_scale_from_zero():
    links = [("rad", "ndvi", 1, 2.5)]
    result = made_result(links, grid([0, 1], [0, 1]), method="transfer_entropy")
    assert Plots(result.sel(cause="rad")).maps("ndvi").axes[2].get_xlim() == (0, 2.5)


def test_a_lazy_result_is_computed_once():
    result, calls = rain_in(True, grid([0, 1], [0, 1])).chunk(), []

    def counting(graph, keys, **options):
        calls.append(keys)
        return dask.get(graph, keys)

    with dask.config.set(scheduler=counting):
        Plots(result).maps()
        Plots(result).driver_map()
        Plots(result).graph()
    assert len(calls) == 3


def test_a_fine_globe_makes_a_small_pdf():
    cells = grid(np.arange(-89.5, 90), np.arange(0.0, 360))
    file = io.BytesIO()
    Plots(rain_in(np.arange(360) % 7 < 3, cells)).driver_map().savefig(file, format="pdf")
    assert file.tell() < 300_000


def test_names_are_not_formulas():
    names = ["ndvi", "_hidden", r"a$\b$"]
    figure = Plots(made_result([], grid([0, 1], [0, 1]), names, "ndvi")).driver_map()
    figure.canvas.draw()
    assert list(legend(figure))[:2] == ["_hidden", r"a\$\b\$"]


def test_coasts_are_drawn(data_dir, monkeypatch):
    monkeypatch.setattr(view, "_coastlines", REAL_COASTLINES)
    (ax,) = Plots(rain_in(True, grid([30, 45], [-15, 0]))).driver_map().axes
    gibraltar = ax.projection.transform_point(-5.6, 36, ccrs.PlateCarree())
    assert np.nanmin(np.hypot(*(ax.lines[0].get_xydata() - gibraltar).T)) < 0.2


def test_offline_maps_warn_and_save(monkeypatch):
    def offline(*arguments):
        raise URLError("no network")

    monkeypatch.setattr(view, "_coastlines", REAL_COASTLINES)
    monkeypatch.setattr(view.shapereader, "natural_earth", offline)
    with pytest.warns(UserWarning, match="without coastlines"):
        figure = Plots(rain_in(True, grid([0, 1], [0, 1]))).driver_map()
    assert colours_at(figure.axes[0], (0, 0)) == [COLOUR["precip"]]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda res: Plots(res).maps(), "several effects.*effect='ndvi'"),
        (lambda res: Plots(res).maps("nvdi"), "Did you mean 'ndvi'"),
        (lambda res: Plots(res).maps("ndvi"), r"\.sel\(season=\.\.\.\)"),
        (lambda res: Plots(res).driver_map("ndvi"), "col= or row="),
        (lambda res: Plots(res).driver_map("ndvi", col="lat"), "not one of 'season'"),
        (lambda res: Plots(res.drop_vars("lat")).driver_map("ndvi"), "latitude and longitude"),
        (lambda res: Plots(res.sel(lat=slice(1, 0))), "left 'lat' empty"),
        (lambda res: Plots(res.drop_attrs()), "not an xcausal result"),
    ],
)
def test_refusals_say_what_would_work(draw, message):
    with pytest.raises(ValueError, match=message):
        draw(made_result([], grid([0, 1], [0, 1], season=["wet", "dry"])))


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cartopy", None)
    with pytest.raises(ImportError, match=r"cartopy.*'plot' extra"):
        Plots(made_result()).maps()


def test_importing_loads_no_plotting_library():
    code = "import sys, xcausal.plot; sys.exit(bool({'matplotlib', 'cartopy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)

import dask
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from numpy.testing import assert_allclose

from tests.test_combine import field, globe, refuse_to_compute
from xcausal.cube import blocks
from xcausal.cube.basins import basin_mean

geopandas = pytest.importorskip("geopandas")
pyproj = pytest.importorskip("pyproj")

pytestmark = pytest.mark.interpreted


def frame(**shapes):
    return geopandas.GeoDataFrame({"name": list(shapes)}, geometry=[*shapes.values()], crs=4326)


def blob(lon, lat, radius, seed=0):
    angle = np.linspace(0, 2 * np.pi, 17)[:-1]
    ring = radius * np.random.default_rng(seed).uniform(0.5, 1, 16) * np.exp(1j * angle)
    return shapely.Polygon(np.column_stack([lon + ring.real, lat + ring.imag]))


def clipped_mean(array, shape, size):
    """Clip cell by cell, and let PROJ measure each piece on a sphere."""
    sphere = pyproj.Geod(a=1, b=1)
    lon, lat = np.meshgrid(array.lon, array.lat)
    cells = shapely.box(lon - size / 2, lat - size / 2, lon + size / 2, lat + size / 2)
    pieces = shapely.orient_polygons(shapely.intersection(cells, shape))
    areas = np.zeros(cells.shape)
    for at in zip(*np.nonzero(shapely.area(pieces)), strict=True):
        areas[at] = sphere.geometry_area_perimeter(pieces[at].segmentize(shape.length / 9000))[0]
    return array.weighted(xr.DataArray(areas, dims=("lat", "lon"))).mean(["lat", "lon"])


@pytest.mark.parametrize(
    "shape",
    [
        blob(10, 65, 14),
        blob(-60, -10, 12).difference(blob(-60, -10, 5, 1)),
        blob(30, 0, 4).union(blob(60, 50, 4)).reverse(),
        blob(5, 5, 0.01),
        shapely.box(0, 80, 10, 90),
    ],
    ids=["northern", "holed", "two parts", "tiny", "on cell edges"],
)
def test_means_equal_an_independent_calculation(shape):
    a = globe("a", 5).sortby("lat", ascending=False)
    a = a.where(a < 1.2)
    means = basin_mean(a.fillna(-9999), frame(x=shape))
    assert_allclose(means.sel(basin="x"), clipped_mean(a, shape, 5), atol=1e-6, rtol=0)
    assert shape.contains(shapely.Point(means.lon.item(), means.lat.item()))
    assert means.outline.dtype == object
    assert shapely.from_wkt(means.outline.item()).area == pytest.approx(shape.area, rel=0.02)


@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize(
    "shape",
    [
        shapely.box(172, 0, 193, 12),
        shapely.Polygon([(172, 0), (-167, 0), (-167, 12), (172, 12)]),
        shapely.box(172, 0, 180, 12).union(shapely.box(-180, 0, -167, 12)),
    ],
)
def test_across_the_date_line(west, shape):
    a = globe("a", 5, west=0)
    moved = a.assign_coords(lon=(a.lon - west) % 360 + west).sortby("lon")
    expected = clipped_mean(a, shapely.box(172, 0, 193, 12), 5)
    assert_allclose(basin_mean(moved, frame(x=shape))[:, 0], expected, atol=1e-6)


def test_other_crs_and_files(tmp_path):
    a, basins = globe("a", 5), frame(x=blob(10, 50, 6).segmentize(0.02))
    basins.to_crs(3035).to_file(tmp_path / "basins.gpkg")
    assert_allclose(basin_mean(a, tmp_path / "basins.gpkg"), basin_mean(a, basins), atol=1e-6)


def test_a_basin_round_the_pole():
    a = globe("a", 5)
    cap = frame(x=shapely.box(-180, 77, 180, 90))
    ring = pyproj.Transformer.from_crs(4326, 3413).transform(np.full(720, 77), np.arange(720) / 2)
    polar = geopandas.GeoSeries([shapely.Polygon(np.transpose(ring))], crs=3413)
    assert_allclose(basin_mean(a, polar), basin_mean(a, cap), atol=1e-4)


def test_basins_outside_are_named():
    a = field("a", np.arange(10.0), np.arange(10.0))
    basins = frame(within=blob(5, 5, 2), astride=blob(9, 9, 3), far=blob(50, 50, 2))
    with pytest.warns(UserWarning, match="'far' lie outside|'astride' lie partly") as caught:
        means = basin_mean(a, basins)
    assert len(caught) == 2
    assert means.sel(basin="far").isnull().all()
    assert_allclose(means[:, 1], clipped_mean(a, basins.geometry[1], 1), atol=1e-6)
    with pytest.raises(ValueError, match=r"Every basin lies outside.*'far'"):
        basin_mean(a, basins[2:], "name")


@pytest.mark.parametrize("chunks", [{"time": 5}, {"lat": 5, "lon": 20}, None])
def test_lazy_and_unchanged_by_chunks(chunks, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "READ_SIZE", 5000)
    ds = globe("a", 5).to_dataset().assign(index=("time", np.arange(24.0)))
    basins = frame(x=blob(0, 60, 20), y=blob(90, -40, 20), z=blob(-90, 10, 9))
    ds.to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc", chunks=chunks) as opened:
        with dask.config.set(scheduler=refuse_to_compute):
            means = basin_mean(opened, basins)
        assert means.a.chunks
        assert means["index"].dims == ("time",)
        xr.testing.assert_allclose(means.compute(), basin_mean(ds, basins))


@pytest.mark.parametrize("size", [5, 2.5])
def test_a_mask_equals_its_polygons(size):
    a, mask = globe("a", 5), xr.zeros_like(globe("m", size, west=0)[0], dtype=int)
    mask.loc[0:30, 10:40], mask.loc[-50:-20, 300:330] = 7, 3
    polygons = frame(x=shapely.box(-60, -50, -30, -20), y=shapely.box(10, 0, 40, 30))
    means = basin_mean(a, mask)
    assert means.basin.values.tolist() == [3, 7]
    assert_allclose(means, basin_mean(a, polygons))
    assert shapely.contains_xy(polygons.geometry, means.lon.data, means.lat.data).all()
    assert_allclose(basin_mean(a, mask.where(mask > 0)), means)
    assert_allclose(basin_mean(a, mask == 7), means[:, 1:])
    assert basin_mean(a, mask, {7: "Chad"}).basin.values.tolist() == ["Chad"]


@pytest.mark.parametrize(("units", "metres"), [("m", 1), ("km", 1000), ("kilometers", 1000)])
def test_a_projected_grid(units, metres):
    x, y = 4e6 + 1e4 * np.arange(20), 3e6 + 1e4 * np.arange(15)
    values = np.random.default_rng(0).normal(size=(15, 20))
    crs = ((), 0, pyproj.CRS(3035).to_cf())
    coords = {dim: (dim, at / metres, {"units": units}) for dim, at in (("x", x), ("y", y))}
    ds = xr.Dataset({"a": (("y", "x"), values), "crs": crs}, coords)
    box = geopandas.GeoSeries([shapely.box(4.015e6, 3.025e6, 4.095e6, 3.075e6)], crs=3035)
    assert basin_mean(ds, box).a.item() == pytest.approx(values[3:8, 2:10].mean(), abs=1e-3)


def test_camels_basins_smaller_than_a_cell(data_dir):
    ds, path = (
        xr.open_dataset(data_dir / "global_gpp_climate.nc"),
        data_dir / "camels_basins.geojson",
    )
    means = basin_mean(ds, path, names="gauge_id")
    first = means.tas.sel(basin="camels_01022500")
    assert_allclose(
        first,
        clipped_mean(
            ds.tas.assign_coords(lon=ds.lon - 360), geopandas.read_file(path).geometry[0], 10
        ),
        rtol=1e-6,
    )


@pytest.mark.parametrize(
    ("basins", "names", "message"),
    [
        (frame(x=blob(0, 0, 1)), "Name", "Did you mean 'name'"),
        (pd.concat([frame(x=blob(0, 0, 1))] * 2), "name", "repeated or missing labels: 'x'"),
        (frame(x=shapely.Point(0, 0)), None, "'x' are not polygons"),
        (geopandas.GeoSeries([blob(4e6, 3e6, 1e4)]), None, "set_crs"),
        (globe("m", 30)[0], None, "fractions"),
        (globe("m", 30), None, "one map"),
        ([1, 2], None, "not list"),
    ],
)
def test_refusals(basins, names, message):
    with pytest.raises((ValueError, TypeError), match=message):
        basin_mean(globe("a", 30), basins, names)

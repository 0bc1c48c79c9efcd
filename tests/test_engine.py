"""Block planning, and the same result for every layout and scheduler."""

import gc
import math
import pickle
import weakref

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import xcausal
from xcausal.engine import blocks, graph, job, progress, run, staging

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
# In the order that Zarr gives back.
GLOBE = xcausal.synthetic.vegetation(10, years=6)[["ndvi", "precip", "rad", "temp"]]


def analyse(ds):
    return ds.causal.pcmci("ndvi", where=ds.temp > 0)


@pytest.fixture(scope="module")
def expected():
    return analyse(GLOBE)


@pytest.fixture
def small_memory(monkeypatch):
    """Limits under which the little globe is treated like a large one."""
    for module in (blocks, graph):
        monkeypatch.setattr(module, "MAX_BLOCK_BYTES", 150_000)
    monkeypatch.setattr(run, "_LOAD_BYTES", 0)


@given(
    st.lists(st.tuples(st.integers(1, 400), st.integers(1, 400)), max_size=3), st.integers(1, 10**5)
)
def test_blocks_cover_the_cells_evenly_and_within_the_limit(sizes, most):
    shape, stored = [size for size, _ in sizes], [chunk for _, chunk in sizes]
    chunks = blocks.plan_chunks(shape, stored, most)
    assert [sum(parts) for parts in chunks] == shape
    assert all(len(set(parts[:-1])) <= 1 and parts[-1] <= parts[0] for parts in chunks)
    assert math.prod(parts[0] for parts in chunks) <= most
    for parts, size, chunk in zip(chunks, shape, stored, strict=True):
        assert parts[0] < chunk or parts[0] % chunk == 0 or parts[0] == size


def test_costlier_methods_get_smaller_blocks():
    ds = xcausal.synthetic.vegetation(1, lazy=True).chunk(-1)
    cheap, costly = (ds.causal.pcmci(bootstrap=n).status.data.npartitions for n in (None, 200))
    assert 4 <= cheap < 128 <= costly


def test_each_output_adds_one_task_to_a_block():
    result = GLOBE.chunk(lat=6).causal.pcmci("ndvi")
    (plan,) = graph.find_plans(result.__dask_graph__())
    blocks = plan.blocks([plan.joined(variable) for variable in plan.inputs])
    assert len(result.strength.data.dask) == len(blocks.dask) + blocks.npartitions


def test_a_list_of_one_target_is_not_taken_for_its_name():
    named, listed = dask.compute(*(GLOBE.chunk().causal.pcmci(t) for t in ("ndvi", ["ndvi"])))
    xr.testing.assert_equal(named, listed.isel(effect=0))


def test_blocks_share_workspaces_that_end_with_the_run(
    expected, small_memory, monkeypatch, tmp_path
):
    readers, reader = [], job.BatchReader

    def counted(*args):
        readers.append(weakref.ref(made := reader(*args)))
        return made

    monkeypatch.setattr(job, "BatchReader", counted)
    result = analyse(GLOBE.chunk(lat=6))
    with dask.config.set(scheduler="synchronous"):
        saved = result.causal.save(tmp_path / "maps.zarr")
    xr.testing.assert_identical(saved.compute(), expected)
    gc.collect()
    assert 0 < len(readers) < result.status.data.npartitions / 2
    assert not any(alive() for alive in readers)


def zarr_store(folder, zarr_format, **chunks):
    GLOBE.chunk(chunks).to_zarr(folder / "in.zarr", zarr_format=zarr_format)
    return xr.open_zarr(folder / "in.zarr")


def yearly_files(folder):
    for year, part in GLOBE.groupby("time.year"):
        part.to_netcdf(folder / f"{year}.nc")
    return xr.open_mfdataset(str(folder / "*.nc"))


def one_file(folder, chunks=None, **encoding):
    GLOBE.to_netcdf(folder / "in.nc", encoding={name: dict(encoding) for name in GLOBE})
    return xr.open_dataset(folder / "in.nc", chunks=chunks)


LAYOUTS = {
    "zarr 2 by month": lambda folder: zarr_store(folder, 2, time=1),
    "zarr 3 in tiles": lambda folder: zarr_store(folder, 3, lat=5, lon=7),
    "zarr 3 in boxes": lambda folder: zarr_store(folder, 3, time=12, lat=11),
    "a file for each year": yearly_files,
    "one file": one_file,
    "one file as one chunk": lambda folder: one_file(folder, chunks={}),
    "one file compressed by step": lambda f: one_file(f, zlib=True, chunksizes=(1, 18, 36)),
    "each variable its own way": lambda _: GLOBE.assign(
        ndvi=GLOBE.ndvi.chunk(lat=4),
        rad=GLOBE.rad.chunk(time=5),
        temp=GLOBE.temp.transpose("lon", "time", "lat").chunk(lon=9, time=30),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.usefixtures("small_memory")
def test_every_layout_gives_the_same_result(layout, expected, tmp_path):
    res = analyse(LAYOUTS[layout](tmp_path))
    assert bool(res.status.chunks) == (layout not in ("one file", "one file compressed by step"))
    xr.testing.assert_identical(res.compute(), expected)
    saved = res.causal.save(tmp_path / "out" / "maps.zarr", scratch=tmp_path / "scratch")
    xr.testing.assert_identical(saved.compute(), expected)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["maps.zarr"]
    assert not list(tmp_path.glob("scratch/*"))


@pytest.mark.usefixtures("small_memory")
def test_input_chunked_in_time_is_read_once_through_the_scratch_folder(expected, tmp_path):
    reads = []

    def read(block):
        reads.append(len(list(tmp_path.glob("scratch/*/*"))))
        return block

    ds = GLOBE.chunk(time=6)
    ds["temp"] = ds.temp.copy(data=ds.temp.data.map_blocks(read, meta=ds.temp.data._meta))
    saved = analyse(ds).causal.save(tmp_path / "maps.nc", scratch=tmp_path / "scratch")
    assert reads == [5] * 12  # four variables and the mask
    xr.testing.assert_identical(saved, expected)


@pytest.mark.usefixtures("small_memory")
def test_a_full_scratch_disk_is_named(monkeypatch, tmp_path):
    usage = staging.shutil.disk_usage(tmp_path)
    monkeypatch.setattr(staging.shutil, "disk_usage", lambda _: usage._replace(free=10))
    with pytest.raises(OSError, match="another scratch folder"):
        analyse(GLOBE.chunk(time=1)).causal.save(tmp_path / "maps.zarr")


@pytest.mark.parametrize("scheduler", ["synchronous", "threads", "processes"])
@pytest.mark.usefixtures("small_memory")
def test_local_schedulers_agree(scheduler, expected, tmp_path):
    with dask.config.set(scheduler=scheduler, num_workers=2):
        saved = analyse(GLOBE.chunk(lat=6)).causal.save(tmp_path / "maps.zarr")
    xr.testing.assert_identical(saved.compute(), expected)


def test_a_zarr_store_gives_one_order_of_causes(tmp_path):
    GLOBE.to_zarr(tmp_path / "in.zarr", consolidated=False)
    for _ in range(5):
        res = xr.open_zarr(tmp_path / "in.zarr", consolidated=False).causal.pcmci("ndvi")
        assert res.cause.values.tolist() == ["ndvi", "precip", "rad", "temp"]


def test_threads_share_a_cube_in_memory(monkeypatch, expected, capsys):
    monkeypatch.setattr(run, "_PART_SECONDS", 1e-4)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    xr.testing.assert_identical(analyse(GLOBE), expected)
    assert "pcmci: 100%" in capsys.readouterr().err


def test_the_graph_of_a_fine_globe_holds_no_data():
    empty = da.empty((500, 3600, 7200), chunks=(-1, 100, 100), dtype="f4")
    time = xr.date_range("1980", periods=500, freq="MS")
    ds = xr.Dataset(
        {k: (("time", "lat", "lon"), empty + n) for n, k in enumerate("abcd")}, {"time": time}
    )
    res = ds.causal.pcmci("a")
    assert res.status.data.chunksize == (100, 100)
    assert len(pickle.dumps(res.status.data.dask)) < 500_000


def test_the_estimate_of_a_selection_counts_the_blocks_that_run(monkeypatch):
    monkeypatch.setattr(graph, "cells_per_block", lambda *_: 3 * 36)
    lazy = analyse(GLOBE.chunk(lat=3))
    part = lazy.isel(lat=slice(2, 4), lon=slice(5)).causal.estimate()
    assert (part.cells, part.cells_run, part.blocks) == (10, 2 * 3 * 36, 2)
    assert "10 selected, from blocks of 216" in repr(part)
    one = xcausal.compare(a=lazy, b=lazy).isel(lat=0, lon=0).causal.estimate()
    assert (one.cells, one.cells_run, one.blocks) == (1, 3 * 36, 1)


def test_the_estimate_reports_the_size_of_the_run(expected):
    estimate = analyse(GLOBE.chunk(lat=3)).causal.estimate()
    assert estimate.cells == 18 * 36
    assert estimate.output_size == sum(variable.nbytes for variable in expected.values())
    assert estimate.share_with_data == pytest.approx(np.mean(expected.status.values == 0), abs=0.08)
    assert estimate.core_hours > 0
    assert "GB for each worker" in repr(estimate)
    with pytest.raises(ValueError, match="computed already"):
        expected.causal.estimate()

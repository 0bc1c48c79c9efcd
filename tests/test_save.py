"""Saving resumes, and never harms what is there."""

import signal
import subprocess
import sys
from pathlib import Path

import dask
import netCDF4
import pytest
import xarray as xr

import xcausal
from tests.test_engine import GLOBE
from xcausal.engine import blocks, graph, store
from xcausal.kernels.flags import Status

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
BLOCKS, ROOT = 6, Path(__file__).parents[1]

# Saves a run, and dies without warning at the n-th write to a store or scratch file.
KILLED_JOB = """
import itertools, os, signal, sys
import dask, xarray as xr, xcausal, zarr
from xcausal.engine import blocks, graph, staging

source, target, victim, last = sys.argv[1:]
blocks.MAX_BLOCK_BYTES = graph.MAX_BLOCK_BYTES = 150_000
owner = {"store": zarr.Array, "scratch": staging._ScratchArray}[victim]
write, count = owner.__setitem__, itertools.count(1)

def write_or_die(*args):
    if next(count) == int(last):
        os.kill(os.getpid(), signal.SIGKILL)
    write(*args)

owner.__setitem__ = write_or_die
with dask.config.set(scheduler="synchronous"):
    xr.open_zarr(source).causal.pcmci("ndvi").causal.save(target)
"""


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """Small blocks, and a list that grows with each one computed."""
    for module in (blocks, graph):
        monkeypatch.setattr(module, "MAX_BLOCK_BYTES", 150_000)
    computed, run_block = [], graph.run_block
    monkeypatch.setattr(graph, "run_block", lambda *a: computed.append(1) or run_block(*a))
    return computed


@pytest.fixture(scope="module")
def expected():
    return GLOBE.causal.pcmci("ndvi")


def lazy(**settings):
    return GLOBE.chunk(lat=3).causal.pcmci("ndvi", **settings)


def fail_at_block(monkeypatch, number):
    calls, write = [], store._write_block

    def failing(*args, **kwargs):
        calls.append(1)
        if len(calls) == number:
            raise OSError("No space left on device")
        return write(*args, **kwargs)

    monkeypatch.setattr(store, "_write_block", failing)


@pytest.mark.parametrize("name", ["maps.zarr", "maps.nc"])
@pytest.mark.parametrize("correction", ["selection", "field"])
def test_a_failed_write_resumes_with_only_what_is_missing(
    name, correction, runs, monkeypatch, tmp_path
):
    path = tmp_path / name
    fail_at_block(monkeypatch, 3)
    with dask.config.set(scheduler="synchronous"), pytest.raises(OSError, match="No space"):
        lazy(correction=correction).causal.save(path)
    assert path.exists() == (name == "maps.zarr" and correction == "selection")
    for missing in (BLOCKS - 2, 0):
        runs.clear()
        with lazy(correction=correction).causal.save(path) as saved:
            assert len(runs) == missing
            whole = GLOBE.causal.pcmci("ndvi", correction=correction)
            xr.testing.assert_identical(saved.compute(), whole)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("chunks", "victim", "last"),
    [
        ({"lat": 3}, "store", 2),  # while the store is being made
        ({"lat": 3}, "store", 27),  # in the middle of a block
        ({"lat": 3}, "store", 52),
        ({"time": 6}, "scratch", 10),
    ],
)
def test_a_killed_job_resumes_in_another_process(chunks, victim, last, expected, runs, tmp_path):
    source, target = tmp_path / "in.zarr", tmp_path / "maps.zarr"
    GLOBE.chunk(chunks).to_zarr(source)
    job = [sys.executable, "-c", KILLED_JOB, source, target, victim, str(last)]
    assert subprocess.run(job, cwd=ROOT).returncode == -signal.SIGKILL

    missing = BLOCKS
    if target.exists():
        partial = xr.open_zarr(target).compute()
        pending = partial.status == Status.PENDING
        missing = int(pending.sum()) // (3 * 36)
        assert 0 < missing <= BLOCKS - (last > 20)
        xr.testing.assert_equal(partial.where(~pending), expected.where(~pending))
        assert not ((partial.link == 0) & (expected.link != 0)).any()
    saved = xr.open_zarr(str(source)).causal.pcmci("ndvi").causal.save(target)
    assert len(runs) == missing
    xr.testing.assert_identical(saved.compute(), expected)
    assert sorted(tmp_path.iterdir()) == [source, target]


@pytest.mark.parametrize("name", ["maps.zarr", "maps.nc"])
def test_another_run_is_refused_unless_overwritten(name, expected, monkeypatch, tmp_path):
    path = tmp_path / name
    lazy().causal.save(path).close()
    others = [lazy(tau_max=2), (GLOBE + 1).chunk(lat=3).causal.pcmci("ndvi"), lazy().isel(lat=[3])]
    for other in others:
        with pytest.raises(FileExistsError, match=r"other input or parameters.*overwrite=True"):
            other.causal.save(path)

    fail_at_block(monkeypatch, 2)
    with dask.config.set(scheduler="synchronous"), pytest.raises(OSError, match="No space"):
        others[0].causal.save(path, overwrite=True)
    xr.testing.assert_identical(xr.load_dataset(path), expected)
    assert others[0].causal.save(path, overwrite=True).sizes["lag"] == 3


@pytest.mark.parametrize(
    "run",
    [
        lambda ds: ds.causal.pcmci("ndvi"),
        lambda ds: (2 * ds.isel(lon=slice(9))).drop_encoding().causal.pcmci("ndvi"),
        lambda ds: GLOBE.chunk(lat=3).causal.pcmci("ndvi", where=ds.rad > 1),
    ],
    ids=["as opened", "converted", "as a mask"],
)
def test_input_rewritten_in_place_is_other_input(run, tmp_path):
    source, path = tmp_path / "in.zarr", tmp_path / "maps.zarr"
    GLOBE.chunk(lat=3).to_zarr(source)
    for _ in range(2):
        run(xr.open_zarr(source)).causal.save(path)
    (GLOBE[["rad"]].isel(lat=slice(9, 12)) ** 2).to_zarr(source, region="auto")
    with pytest.raises(FileExistsError, match="other input"):
        run(xr.open_zarr(source)).causal.save(path)


def test_a_file_opened_without_chunks_is_known_in_another_process(runs, tmp_path):
    source, path = tmp_path / "in.nc", tmp_path / "maps.zarr"
    GLOBE.to_netcdf(source)
    job = "import sys, tests.test_save as tests; tests.save_combined(*sys.argv[1:])"
    subprocess.run([sys.executable, "-c", job, source, path], cwd=ROOT, check=True)
    save_combined(source, path)
    assert not runs
    with pytest.raises(FileExistsError, match="other input"):
        save_combined(source, path, row=1)
    (GLOBE + 1).to_netcdf(source)
    with pytest.raises(FileExistsError, match="other input"):
        save_combined(source, path)


def test_a_file_that_is_only_an_open_handle_is_still_read(tmp_path):
    GLOBE.to_netcdf(tmp_path / "in.nc")
    with netCDF4.Dataset(tmp_path / "in.nc") as file:
        ds = xr.open_dataset(xr.backends.NetCDF4DataStore(file))
        xr.testing.assert_equal(xcausal.combine(ds).ndvi, xcausal.combine(GLOBE).ndvi)


def save_combined(source, path, row=0):
    with xr.open_dataset(source) as ds:
        part = ds.isel(lat=[9 + row, 12]).assign_coords(lat=[10.0, 20.0])
        xcausal.combine(part[["ndvi"]], part[["rad"]]).causal.ccf("ndvi").causal.save(path)


def test_a_saved_result_can_replace_itself(expected, tmp_path):
    saved = lazy().causal.save(tmp_path / "maps.zarr")
    again = saved.causal.threshold(alpha=0.01).causal.save(tmp_path / "maps.zarr", overwrite=True)
    xr.testing.assert_identical(again.compute(), expected.causal.threshold(alpha=0.01))


def test_what_is_no_result_is_never_replaced(expected, tmp_path):
    GLOBE.to_zarr(tmp_path / "data.zarr")
    GLOBE.to_netcdf(tmp_path / "data.nc")
    (tmp_path / "folder.zarr").mkdir()
    (tmp_path / "notes.nc").write_text("mine")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    for path in list(tmp_path.iterdir()):
        with pytest.raises(FileExistsError, match="not an xcausal result"):
            expected.causal.save(path, overwrite=True)
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


def test_a_part_of_a_lazy_result_computes_only_its_blocks(expected, runs, tmp_path):
    part = {"cause": "temp", "lat": slice(10, 50)}
    saved = lazy().sel(part).causal.save(tmp_path / "north.zarr")
    assert len(runs) == 2
    xr.testing.assert_identical(saved.compute(), expected.sel(part))


def test_an_unknown_format_is_refused(expected):
    with pytest.raises(ValueError, match=r"end in \.zarr or \.nc"):
        expected.causal.save("maps.csv")

"""Global runs from Zarr to saved maps with defaults: time against reading, and peak memory.

Needs Linux and 20 GB of temporary disk. Each run has a process, and so memory, of its own.
"""

import multiprocessing
import shutil
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
from distributed import Client

import xcausal
from ci.benchmarks.measuring import cpu_seconds, duration, print_table, wall_seconds
from tests.models import random_system

STEPS = 408
warnings.filterwarnings("ignore", message="Consolidated metadata")


def write_globe(path: Path, rows: int, by_month: bool) -> None:
    """Four float32 variables, all NaN over the two thirds that are ocean."""
    lat, lon = np.linspace(-90, 90, rows), np.linspace(0, 360, 2 * rows, endpoint=False)
    relief = np.sin(np.radians(3 * lon)) * np.cos(np.radians(4 * lat))[:, None]
    land = relief > np.quantile(relief, 2 / 3)
    # A pool of distinct cells, larger than any chunk's land, so that nothing compresses unduly.
    pool = random_system(np.random.default_rng(0), 4, STEPS, 8191)
    cell = da.from_array(
        np.where(land, np.arange(land.size).reshape(land.shape), -1), -1 if by_month else 90
    )
    month = da.arange(STEPS, chunks=1 if by_month else -1)
    series = {
        name: (
            ("time", "lat", "lon"),
            da.blockwise(
                _cells, "tyx", month, "t", cell, "yx", pool=values.astype("f4"), dtype="f4"
            ),
        )
        for name, values in pool.items()
    }
    coords = {"time": xr.date_range("1982", periods=STEPS, freq="MS"), "lat": lat, "lon": lon}
    xr.Dataset(series, coords).to_zarr(path)


def _cells(month: np.ndarray, cell: np.ndarray, pool: np.ndarray) -> np.ndarray:
    values = pool[month][:, cell % pool.shape[1]] * (1 + cell / 1e6).astype("f4")
    values += 5 * np.cos(month * np.pi / 6).astype("f4")[:, None, None]
    return np.where(cell < 0, np.float32("nan"), values)


def read(path: Path) -> None:
    """Decode every chunk, and keep none."""
    arrays = [
        v.data.map_blocks(lambda x: x[:1, :1, :1].copy()) for v in xr.open_zarr(path).values()
    ]
    da.compute(*arrays)


def measure(source: Path, target: Path, cluster: bool) -> list[str]:
    xcausal.synthetic.vegetation(30, years=4).chunk().causal.pcmci("ndvi").compute()  # compiles
    repeats = 3 if xr.open_zarr(source).nbytes < 2e9 else 1
    reading = cpu_seconds(lambda: read(source), repeats)

    def job() -> None:
        shutil.rmtree(target, ignore_errors=True)
        xr.open_zarr(source).causal.pcmci("a").causal.save(target)

    if not cluster:
        start = time.perf_counter()
        cpu, wall = cpu_seconds(job, repeats), (time.perf_counter() - start) / repeats
        return [duration(reading), duration(cpu), f"{cpu / reading:.1f}", duration(wall), peak()]
    limits = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1.5GB"}
    with Client(host="127.0.0.1", dashboard_address="127.0.0.1:0", **limits) as client:
        before = client.run(time.process_time)
        start = time.process_time()
        wall = wall_seconds(job, 1)
        after = client.run(time.process_time)
        assert after.keys() == before.keys(), "a worker was restarted"
        cpu = time.process_time() - start + sum(after.values()) - sum(before.values())
        memory = max(client.run(peak).values()) + " each"
    return [duration(reading), duration(cpu), f"{cpu / reading:.1f}", duration(wall), memory]


def loading(source: Path) -> str:
    """Reading as a user does it, into one Dataset. Left out where memory may not hold that."""
    small = xr.open_zarr(source).nbytes < 2e9
    return duration(cpu_seconds(lambda: xr.open_zarr(source).load())) if small else ""


def peak() -> str:
    """Linux's own count: getrusage would include the peak of the parent process."""
    kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return f"{int(kilobytes) * 1024 / 1e9:.2f} GB"


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *args).result()


def rows(cases):
    for size, by_month, schedulers in cases:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "in.zarr")
            in_new_process(write_globe, source, round(180 / size), by_month)
            loaded = in_new_process(loading, source)
            for name in schedulers:
                figures = in_new_process(
                    measure, source, Path(folder, f"{name}.zarr"), name == "cluster"
                )
                yield [f"{size}°", "by month" if by_month else "in tiles", name, *figures, loaded]


def run() -> None:
    header = ["Grid", "Chunks", "Scheduler", "Reading", "Run", "Ratio", "Wall time", "Peak memory"]
    header.append("Loading")
    one, both = ["default"], ["default", "cluster"]
    cases = [(0.5, False, one), (0.5, True, one), (0.8, True, both), (0.25, True, both)]
    print_table(header, rows(cases))

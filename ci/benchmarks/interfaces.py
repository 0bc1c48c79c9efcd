"""Each method on one series, in memory, from a file to a saved result, and on a cluster."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import xarray as xr
from distributed import Client

from ci.benchmarks.calls import CALLS, Call, seasonal_data
from ci.benchmarks.measuring import cpu_seconds, duration, print_table, wall_seconds

warnings.filterwarnings("ignore", message="Consolidated metadata")


def cluster_seconds(client: Client, job: Callable[[], object]) -> float:
    """CPU time of this process, which holds the scheduler, and of the workers."""
    before = sum(client.run(time.process_time).values())
    return cpu_seconds(job, 1) + sum(client.run(time.process_time).values()) - before


def measure(call: Call, folder: Path) -> list[str]:
    cells = 10 * call.cells
    ds = seasonal_data(cells)
    ds.to_netcdf(folder / "in.nc")
    ds.chunk(cell=cells // 8).to_zarr(folder / "in.zarr")
    series = ds.isel(cell=0)
    call.run(ds.isel(cell=slice(20)))  # loads the kernels

    def from_netcdf() -> None:
        with xr.open_dataset(folder / "in.nc") as stored:
            call.run(stored).causal.save(folder / "out.nc").close()

    def from_zarr(name: str, some: slice = slice(None)) -> None:
        call.run(xr.open_zarr(folder / "in.zarr").isel(cell=some)).causal.save(folder / name)

    one = wall_seconds(lambda: call.run(series), 10)
    from_zarr("first.zarr", slice(2))
    jobs = lambda: call.run(ds), from_netcdf, lambda: from_zarr("out.zarr")
    seconds = [cpu_seconds(job, 1) for job in jobs]
    workers = {"n_workers": 2, "threads_per_worker": 1}
    with Client(host="127.0.0.1", dashboard_address="127.0.0.1:0", **workers) as client:
        client.run(call.run, ds.isel(cell=slice(20)))
        seconds.append(cluster_seconds(client, lambda: from_zarr("cluster.zarr")))
    return [duration(one), f"{cells:,}", *(duration(each / cells) for each in seconds)]


def rows() -> Iterator[list[str]]:
    for name, call in CALLS.items():
        with tempfile.TemporaryDirectory() as folder:
            yield [name, *measure(call, Path(folder))]


def run() -> None:
    print_table(["Method", "One series", "Cells", "In memory", "NetCDF", "Zarr", "Cluster"], rows())

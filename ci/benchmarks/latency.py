"""What a user waits for: the first call, a new process, one series, a graph, the maps."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

import xcausal
from ci.benchmarks.measuring import duration, print_table, wall_seconds

FIRST_CALL = """
import time, xcausal
ds = xcausal.synthetic.vegetation(10)
start = time.perf_counter()
ds.causal.pcmci("ndvi", where=ds.temp > 0)
print(time.perf_counter() - start)
"""


def first_call(cache: str) -> float:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment))


def draw(result: xr.Dataset, folder: str) -> None:
    result.causal.plot.maps().savefig(Path(folder, "maps.png"), dpi=150)
    result.causal.plot.driver_map().savefig(Path(folder, "drivers.png"), dpi=150)


def waits(folder: str):
    yield "First call ever, compiling", first_call(folder)
    yield "First call of a new process", first_call(folder)
    ds = xcausal.synthetic.vegetation(2)
    series = ds.sel(lat=55, lon=40, method="nearest")
    yield "One series, warm", wall_seconds(lambda: series.causal.pcmci("ndvi"), 30)

    tiles = da.empty((500, 3600, 7200), chunks=(-1, 100, 100), dtype="f4")
    time = {"time": xr.date_range("1980", periods=500, freq="MS")}
    fine = xr.Dataset({k: (("time", "y", "x"), tiles + n) for n, k in enumerate("abcd")}, time)
    yield "Graph of a lazy 0.05° globe", wall_seconds(lambda: fine.causal.pcmci("a"))

    quarter = {"lat": np.arange(-89.875, 90, 0.25), "lon": np.arange(-179.875, 180, 0.25)}
    result = ds.causal.pcmci("ndvi").reindex(quarter, method="nearest")
    yield "Both maps of a 0.25° globe, saved", wall_seconds(lambda: draw(result, folder), 2)


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Wait", "Wall time"], ([name, duration(s)] for name, s in waits(folder)))

"""The CPU time of basin means, combining and the growing season, against reading the same data."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dask
import geopandas
import numpy as np
import pandas as pd
import shapely
import xarray as xr

from xcausal.cube.basins import basin_mean
from xcausal.cube.combine import combine
from xcausal.cube.growing import growing_season

STEPS = 240


def globe(size: float, freq: str) -> xr.Dataset:
    """Noisy temperatures, with a fifth of the cells empty."""
    lat, lon = np.linspace(90, -90, round(180 / size) + 1), np.arange(0, 360, size)
    values = 280 + np.random.default_rng(0).random((STEPS, lat.size, lon.size), np.float32)
    values[:, :, : lon.size // 5] = np.nan
    coords = {"time": pd.date_range("2001", periods=STEPS, freq=freq), "lat": lat, "lon": lon}
    return xr.Dataset({"temp": (tuple(coords), values)}, coords)


def basins(count: int = 500, points: int = 500) -> geopandas.GeoSeries:
    """Ragged outlines, 1° to 10° across."""
    rng = np.random.default_rng(0)
    angle = np.linspace(0, 2 * np.pi, points, endpoint=False)
    centre = rng.uniform(-175, 175, (count, 1)) + 1j * rng.uniform(-55, 70, (count, 1))
    ragged = 1 + 0.2 * np.sin(5 * angle) + 0.02 * rng.random((count, points))
    rings = centre + rng.uniform(0.5, 5, (count, 1)) * ragged * np.exp(1j * angle)
    return geopandas.GeoSeries(shapely.polygons(np.dstack([rings.real, rings.imag])), crs=4326)


def cpu_seconds(job: Callable[[xr.Dataset], xr.Dataset | xr.DataArray], path: Path) -> float:
    """The better of two runs, from opening the store to holding the result."""
    times = []
    for _ in range(2):
        start = time.process_time()
        with xr.open_dataset(path) as ds, dask.config.set(scheduler="synchronous"):
            job(ds).compute()
        times.append(time.process_time() - start)
    return min(times)


def run() -> None:
    """Print a Markdown table."""
    outlines = basins()
    jobs = {
        "read": lambda ds: ds,
        "`basin_mean`, 500 basins": lambda ds: basin_mean(ds, outlines),
        "`combine` to months": lambda ds: combine(ds, freq="MS"),
        "`combine` to 1°": lambda ds: combine(ds, grid=1),
        "`combine` to months and 1°": lambda ds: combine(ds, freq="MS", grid=1),
        "`growing_season`": lambda ds: growing_season(ds.temp),
    }
    with tempfile.TemporaryDirectory() as folder:
        ds = globe(0.25, "8D")
        stores = {"Zarr": Path(folder, "cube.zarr"), "uncompressed NetCDF": Path(folder, "cube.nc")}
        ds.to_zarr(stores["Zarr"], zarr_format=2, encoding={"temp": {"chunks": (6, 721, 1440)}})
        ds.to_netcdf(stores["uncompressed NetCDF"])
        del ds
        seconds = {
            name: np.array([cpu_seconds(job, path) for path in stores.values()])
            for name, job in jobs.items()
        }
    print(f"| {STEPS} steps of a 0.25° globe | {' | '.join(stores)} |\n|---|---|---|")
    for name, times in seconds.items():
        cells = (
            f"{t:.2f} s ({t / read:.1f}×)" for t, read in zip(times, seconds["read"], strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    run()

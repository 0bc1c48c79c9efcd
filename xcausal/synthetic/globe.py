"""A seasonal globe of vegetation and climate."""

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import check_count
from xcausal.kernels.flags import NO_DRIVER
from xcausal.results.schema import variable_attrs
from xcausal.synthetic.continents import is_land

_VARIABLES = {
    "ndvi": {"long_name": "normalised difference vegetation index", "units": "1"},
    "rad": {"long_name": "incoming shortwave radiation", "units": "W m-2"},
    "temp": {"long_name": "air temperature", "units": "degC"},
    "precip": {"long_name": "precipitation", "units": "mm month-1"},
}
_RAD, _TEMP, _PRECIP = 1, 2, 3
_LAZY_BYTES, _CHUNK_BYTES = 2**28, 2**26


def vegetation(
    resolution: float = 2.0,
    *,
    years: int = 34,
    effect: float = 0.4,
    seed: int = 0,
    lazy: bool | None = None,
) -> xr.Dataset:
    """Monthly ``ndvi``, ``rad``, ``temp`` and ``precip`` on a globe, with known drivers of NDVI.

    Temperature drives NDVI at lag 0 in the north, rain at lag 1 in the dry belts, and radiation at
    lag 0 near the equator. Between these zones nothing does. Every series has a seasonal cycle,
    temperature and NDVI have trends, rain is skewed, and NDVI is missing over the oceans.

    Parameters
    ----------
    resolution : float
        The size of a cell, in degrees.
    years : int
        The length of the record, which starts in 1982.
    effect : float
        The correlation of a driver's anomaly with the part of NDVI that is new each month.
    seed : int
        The same seed gives the same values, lazy or not.
    lazy : bool, optional
        Whether to return dask arrays. The default is to do so from 256 MiB on.

    Returns
    -------
    xarray.Dataset
        The four series, and the maps ``true_driver`` and ``true_lag``, coded like the
        ``dominant_driver`` and ``dominant_lag`` of ``ds.causal.pcmci("ndvi")``.
    """
    if not 0 < resolution <= 90:
        raise ValueError(f"resolution={resolution} must be a cell size in degrees, such as 0.5.")
    if not abs(effect) < 1:
        raise ValueError(f"effect={effect} must lie between -1 and 1, such as 0.4.")
    months = 12 * check_count("years", years, least=1)
    rows = round(180 / resolution)
    lat, lon = (
        (np.arange(rows) + 0.5) * 180 / rows - 90,
        (np.arange(2 * rows) + 0.5) * 180 / rows - 180,
    )
    row_bytes = 4 * len(_VARIABLES) * months * lon.size
    model = {"lat": lat, "lon": lon, "months": months, "effect": effect, "seed": seed}
    if rows * row_bytes > _LAZY_BYTES if lazy is None else lazy:
        numbers = da.arange(rows, chunks=max(1, _CHUNK_BYTES // row_bytes))
        chunks = ((len(_VARIABLES),), (months,), numbers.chunks[0], (lon.size,))
        meta = np.empty((0,) * 4, np.float32)
        series = numbers.map_blocks(
            _simulate, new_axis=[0, 1, 3], chunks=chunks, meta=meta, **model
        )
    else:
        series = _simulate(np.arange(rows), lat, lon, months, effect, seed)

    driver = _true_driver(lat, lon)
    lag = np.where(driver == NO_DRIVER, np.float32(np.nan), driver == _PRECIP)
    flags = variable_attrs("dominant_driver", "", list(_VARIABLES))
    dims = ("time", "lat", "lon")
    return xr.Dataset(
        {name: (dims, series[k], attrs) for k, (name, attrs) in enumerate(_VARIABLES.items())}
        | {
            "true_driver": (dims[1:], driver, flags | {"long_name": "the driver of NDVI"}),
            "true_lag": (dims[1:], lag, {"long_name": "its lag, in steps"}),
        },
        {
            "time": xr.date_range("1982-01-01", periods=months, freq="MS"),
            "lat": ("lat", lat, {"units": "degrees_north", "standard_name": "latitude"}),
            "lon": ("lon", lon, {"units": "degrees_east", "standard_name": "longitude"}),
        },
    )


def _true_driver(lat: NDArray, lon: NDArray) -> NDArray[np.int16]:
    wavy = lat[:, None] + 3 * np.sin(np.radians(3 * lon))
    zones = [wavy > 48, (abs(wavy) > 14) & (abs(wavy) < 37), abs(wavy) < 7]
    driver = np.select(zones, np.array([_TEMP, _PRECIP, _RAD], np.int16), NO_DRIVER)
    return np.where(is_land(lat, lon), driver, NO_DRIVER).astype(np.int16)


def _simulate(
    rows: NDArray, lat: NDArray, lon: NDArray, months: int, effect: float, seed: int
) -> NDArray[np.float32]:
    """[variable, time, row, lon]. Each row has its own random stream, so chunks do not matter."""
    out = np.empty((len(_VARIABLES), months, len(rows), len(lon)), np.float32)
    drivers, land = _true_driver(lat[rows], lon), is_land(lat[rows], lon)
    for k, row in enumerate(rows):
        random = np.random.default_rng([seed, row])
        out[:, :, k] = _simulate_row(random, lat[row], drivers[k], months, effect)
        out[0, :, k, ~land[k]] = np.nan
    return out


def _simulate_row(
    random: np.random.Generator, lat: float, driver: NDArray, months: int, effect: float
) -> list[NDArray]:
    shape = (months, len(driver))
    month = np.arange(months)[:, None]
    sine = np.sin(np.radians(lat))
    summer = -np.cos(2 * np.pi * (month - 0.3) / 12) * sine  # positive in the local summer
    decades = month / 120

    def with_memory(innovations: NDArray, memory: float) -> NDArray:
        series = innovations * np.sqrt(1 - memory**2)
        for t in range(1, months):
            series[t] += memory * series[t - 1]
        return series

    rad, temp = (with_memory(random.standard_normal(shape), memory) for memory in (0.2, 0.4))
    dryness = np.exp(-(((abs(lat) - 25) / 12) ** 2))
    usual_rain = (30 + 120 * (1 - abs(sine)) * (1 - 0.85 * dryness)) * (1 + 0.9 * summer)
    precip = usual_rain * random.gamma(2.0, 0.5, shape)
    rain = (precip - usual_rain) / np.sqrt(np.mean(usual_rain**2) / 2)

    earlier_rain = np.vstack([np.zeros(shape[1]), rain[:-1]])
    push = np.select(
        [driver == _RAD, driver == _TEMP, driver == _PRECIP], [rad, temp, earlier_rain]
    )
    noise = np.sqrt(np.where(driver == NO_DRIVER, 1, 1 - effect**2)) * random.standard_normal(shape)
    greenness = with_memory(effect * push + noise, 0.4)
    return [
        0.7 - 0.35 * dryness - 0.3 * sine**2 + 0.25 * summer + 0.005 * decades + 0.03 * greenness,
        (240 - 130 * sine**2 + 100 * summer) * (1 + 0.05 * rad),
        27
        - 34 * sine**2
        + 19 * summer * abs(sine)
        + 0.25 * decades
        + (0.6 + 1.5 * abs(sine)) * temp,
        precip,
    ]

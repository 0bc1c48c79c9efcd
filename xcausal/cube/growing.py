"""The growing season of each cell, from its usual year."""

import functools
import operator
import re
from collections.abc import Callable, Hashable
from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csr_array

from xcausal.cube.averaging import weighted_mean
from xcausal.cube.blocks import lazy_values, map_along
from xcausal.cube.steps import part_of_month, read_dates
from xcausal.cube.tables import as_dataset
from xcausal.cube.timeaxis import is_dated, read_time_axis, time_coordinate
from xcausal.cube.variables import MissingValues

_PART = "part_of_year"
# The peak below which an index shows bare ground.
_BARE = {"ndvi": 0.15, "evi": 0.1}
# Vegetation whose low is at least this share of its peak is evergreen.
_EVERGREEN = 0.7
_GREENNESS_NAME = re.compile(r"ndvi|gpp|fa?par|nirv|(^|_)(evi2?|lai|sif|npp)($|_)", re.IGNORECASE)


def growing_season(
    temperature: xr.DataArray | pd.Series | None = None,
    greenness: xr.DataArray | pd.Series | None = None,
    *,
    min_temperature: float = 5.0,
    amplitude_share: float = 0.2,
    min_greenness: float | None = None,
    dim: Hashable | None = None,
    missing_values: MissingValues = None,
) -> xr.DataArray:
    """Mark the time steps of each cell's growing season, for use as ``where``.

    Parameters
    ----------
    temperature : DataArray or Series, optional
        Air temperature in kelvin or °C, told apart by its values, or in °F if ``units`` says so.
    greenness : DataArray or Series, optional
        NDVI, leaf area, GPP or the like, on the same coordinates. One of the two is needed.
    min_temperature : float, default 5
        The usual temperature, in °C, from which plants grow.
    amplitude_share : float, default 0.2
        How far the usual greenness must have risen from its yearly low toward its peak.
    min_greenness : float, optional
        The peak at or below which a cell is bare. By default 0.15 for a variable whose name holds
        "ndvi", 0.1 for "evi", and otherwise 0.
    dim : str, optional
        The time dimension; by default it is found.
    missing_values : float or list of float, optional
        Values that stand for missing data, in place of the customary fills such as -9999.

    Returns
    -------
    DataArray
        True in the season, on the input's coordinates. Lazy unless the data are in memory.

    Notes
    -----
    A cell's usual year is its mean over all years for each month, half-month or composite, or for
    each dekad where steps are shorter. A part of the year is in the season if it is warm and green:

    - warm: at least ``min_temperature``;
    - green: at least ``low + amplitude_share * (peak - low)``. Evergreen cells, whose low is at
      least 70% of their peak, are always green, and bare cells never are.

    A part without any valid value is out of season. The season is the same each year, so it does
    not select on the anomalies that the methods test. It may span New Year, or come twice.

    Examples
    --------
    >>> season = xcausal.growing_season(ds.temp, ds.ndvi)  # doctest: +SKIP
    >>> res = ds.causal.pcmci("ndvi", where=season)  # doctest: +SKIP
    """
    ds = _gather({"temperature": temperature, "greenness": greenness}, dim)
    if not isinstance(min_temperature, Real) or not -50 <= min_temperature <= 50:
        raise ValueError(f"min_temperature={min_temperature!r} must be in °C, such as 5.")
    if not isinstance(amplitude_share, Real) or not 0 <= amplitude_share <= 1:
        raise ValueError(f"amplitude_share={amplitude_share!r} must lie from 0 to 1, such as 0.2.")
    if temperature is not None and _GREENNESS_NAME.search(str(temperature.name)):
        raise ValueError(
            f"{temperature.name!r} was given as the temperature, which comes first. "
            "Pass it as greenness=..., or rename it if it is a temperature."
        )
    time, parts = _parts_of_year(ds, dim)
    members = csr_array((np.ones(parts.size), (parts, np.arange(parts.size))))

    def seasonal(name: str, rule: Callable[..., NDArray[np.bool_]], **limits: float) -> xr.Variable:
        values = lazy_values(ds[name], missing_values, along=time)
        usual = weighted_mean(values, [time], members, {_PART: members.shape[0]})
        judge = functools.partial(rule, **limits)
        return map_along(judge, usual, [_PART], {_PART: members.shape[0]}, bool)

    seasons = []
    if temperature is not None:
        units = ds["temperature"].attrs.get("units", "")
        fahrenheit = re.fullmatch(r"(°|deg(rees?)?)?[ _]?f(ahrenheit)?", str(units), re.IGNORECASE)
        least = min_temperature * 1.8 + 32 if fahrenheit else min_temperature
        seasons.append(seasonal("temperature", _is_warm, least=least))
    if greenness is not None:
        if min_greenness is None:
            name = str(greenness.name).lower()
            min_greenness = next((peak for index, peak in _BARE.items() if index in name), 0.0)
        seasons.append(seasonal("greenness", _is_green, share=amplitude_share, bare=min_greenness))
    season = functools.reduce(operator.and_, seasons)

    each_year = functools.partial(np.take, indices=parts, axis=1)
    mask = map_along(each_year, season, [_PART], {time: parts.size}, bool)
    attrs = {"long_name": "growing season"}
    return xr.DataArray(mask.data, ds.coords, mask.dims, "growing_season", attrs)


def _gather(given: dict[str, xr.DataArray | pd.Series | None], dim: Hashable | None) -> xr.Dataset:
    arrays = []
    for name, data in given.items():
        if isinstance(data, xr.DataArray | pd.Series):
            arrays.append(as_dataset(data.rename(name), dim))
        elif data is not None:
            raise TypeError(
                f"{name} must be a DataArray or a Series, not {type(data).__name__}, "
                "as in growing_season(ds.temp, ds.ndvi)."
            )
    if not arrays:
        raise ValueError("growing_season needs temperature, greenness or both.")
    try:
        ds = xr.merge(arrays, join="exact", compat="override", combine_attrs="override")
    except ValueError as error:
        raise ValueError(
            "temperature and greenness differ in their times or cells. Match them first, with "
            "xcausal.combine."
        ) from error
    return ds


def _parts_of_year(ds: xr.Dataset, dim: Hashable | None) -> tuple[Hashable, NDArray[np.int64]]:
    """The time dimension, and the part of the year in which each of its steps falls."""
    axis = read_time_axis(ds, dim)
    per_year = axis.step.per_year
    if per_year is None or per_year < 2:
        raise ValueError(
            f"{axis.dim!r} has steps of {axis.step}, which show no seasons. growing_season needs "
            "dates, and several steps in a year."
        )
    stamps = time_coordinate(ds, axis.dim)
    if axis.step.unit == "second" and is_dated(stamps):
        dates = read_dates(stamps.values)
        parts = 3 if per_year > 36 else 1
        return axis.dim, dates.month * parts + part_of_month(dates, parts)
    phase = (axis.slots + axis.year_offset) % per_year
    return axis.dim, (phase * (36 / per_year if per_year > 73 else 1)).astype(np.int64)


def _is_warm(usual: NDArray, least: float) -> NDArray[np.bool_]:
    # Kelvin is told by value, because a units attribute outlives a conversion.
    return (usual >= least + 273.15) | ((usual >= least) & (usual < 150))


def _is_green(usual: NDArray, share: float, bare: float) -> NDArray[np.bool_]:
    low, peak = (extreme.reduce(usual, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax))
    least = np.where(low >= _EVERGREEN * peak, low, low + share * (peak - low))
    return (usual >= least) & (peak > bare)

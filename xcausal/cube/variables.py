"""Which variables of a dataset are series to analyse, and which of their values are missing."""

import re
from collections.abc import Hashable, Iterable, Sequence
from numbers import Real
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import listing, suggestion

Names = str | Sequence[str] | None
MissingValues = float | Sequence[float] | None
Array = TypeVar("Array", xr.DataArray, xr.Variable)

# Fills that archives use without declaring them. The last is NetCDF's default for floats.
CUSTOMARY_FILLS = (-9999.0, -999.0, -999.9, 1e20, 9.969209968386869e36)
_INTEGER_FILLS = {np.dtype("int16"): -32767.0, np.dtype("int32"): -2147483647.0}
_WORDS_READ = 100_000  # of a variable of text, to see whether it spells numbers
_FLAG_NAME = re.compile(r"(^|_)qc$", re.IGNORECASE)
_BOUNDS_NAME = re.compile(r"_(bnds|bounds)$")
_DATE_PART = re.compile(
    r"(year|yr|month|mon|week|day|doy|jday|julian_?day|day_?of_?year|hour|hr|minute|second|season"
    r"|date|datesec|time|timestamp(_start|_end)?|unnamed: 0)",
    re.IGNORECASE,
)


class Network(NamedTuple):
    """The variables of a run."""

    causes: list[str]  # every variable, the effects included
    effects: list[str]
    single_effect: bool  # a name was given, not a list


def series_names(ds: xr.Dataset, dim: Hashable) -> list[str]:
    """The numeric variables on the time dimension, less bounds, quality flags and date parts."""
    return [name for name in _candidates(ds, dim) if ds.variables[name].dtype.kind in "fiub"]


def choose_network(ds: xr.Dataset, dim: Hashable, target: Names, drivers: Names) -> Network:
    """Resolve ``target`` and ``drivers`` to checked variable names."""
    targets = _checked_names(ds, dim, "target", target)
    if drivers is None:
        _refuse_numbers_as_text(ds, dim)
        found = {*series_names(ds, dim), *targets}
        causes = [str(name) for name in ds.variables if name in found]
        # Zarr keeps no order: a store may list its variables differently each time it is opened.
        if any("compressors" in ds.variables[name].encoding for name in causes):
            causes.sort()
    else:
        others = _checked_names(ds, dim, "drivers", drivers)
        causes = [name for name in targets if name not in others] + others
    if not causes:
        raise ValueError(
            f"No numbers run along {dim!r}; there are {listing(ds.data_vars) or 'none'}."
        )
    return Network(causes, targets or causes, isinstance(target, str))


def fill_values(array: xr.DataArray | xr.Variable, missing_values: MissingValues) -> NDArray:
    """The values that stand for missing data in this array, as float64."""
    declared = [array.attrs.get(key, ()) for key in ("_FillValue", "missing_value")]
    if missing_values is None:
        given = [*CUSTOMARY_FILLS, _INTEGER_FILLS.get(array.dtype, CUSTOMARY_FILLS[0])]
    else:
        given = list(np.atleast_1d(np.asarray(missing_values, dtype=object)))
        if not all(isinstance(value, Real) for value in given):
            raise TypeError(
                f"missing_values={missing_values!r} must be a number or a list of numbers; "
                "an empty list takes every value as real."
            )
    fills = np.hstack([given, *declared]).astype(np.float64)
    # A fill that was once stored in single precision keeps that rounding.
    with np.errstate(over="ignore"):
        return np.union1d(fills, fills.astype(np.float32))


def mask_fills(array: Array, missing_values: MissingValues = None) -> Array:
    """The array with NaN in place of fills and infinities; lazy where the array is."""
    dtype = np.promote_types(array.dtype, np.float32)
    return xr.apply_ufunc(
        _without_fills,
        array,
        kwargs={"fills": fill_values(array, missing_values), "dtype": dtype},
        dask="parallelized",
        output_dtypes=[dtype],
        keep_attrs=True,
    )


def _without_fills(values: NDArray, fills: NDArray, dtype: np.dtype) -> NDArray:
    values = values.astype(dtype, copy=False)
    if values.size == 0:
        return values
    # Most blocks hold no fill, which their range shows at less cost than a search.
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    suspects = [fill for fill in (-np.inf, *fills, np.inf) if low <= fill <= high]
    return np.where(np.isin(values, suspects), np.nan, values) if suspects else values


def _candidates(ds: xr.Dataset, dim: Hashable) -> list[str]:
    bounds = {
        source.get(key)
        for variable in ds.variables.values()
        for source in (variable.attrs, variable.encoding)
        for key in ("bounds", "climatology")
    }
    return [
        str(name)
        for name, variable in ds.data_vars.variables.items()
        if dim in variable.dims
        and name not in bounds
        and not _BOUNDS_NAME.search(str(name))
        and not _DATE_PART.fullmatch(str(name).strip())
        and not _is_flag(str(name), variable)
        and "grid_mapping_name" not in variable.attrs
    ]


def _is_flag(name: str, variable: xr.Variable) -> bool:
    return (
        bool(_FLAG_NAME.search(name))
        or not variable.attrs.keys().isdisjoint({"flag_values", "flag_masks", "flag_meanings"})
        or str(variable.attrs.get("standard_name", "")).endswith(("status_flag", "quality_flag"))
    )


def _checked_names(ds: xr.Dataset, dim: Hashable, argument: str, names: Names) -> list[str]:
    if names is None:
        return []
    if isinstance(names, xr.DataArray | set) or not isinstance(names, Iterable):
        raise TypeError(
            f"{argument} takes a variable's name or a list of names, not a {type(names).__name__}."
        )
    listed = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if not listed and argument == "target":
        raise ValueError("target is empty. Name a variable, or pass None for all of them.")
    for name in listed:
        if name not in ds.variables or name == dim:
            known = series_names(ds, dim)
            raise ValueError(
                f"{argument}: there is no variable {name!r}; the series are {listing(known)}."
                + suggestion(name, known)
            )
        if dim not in ds.variables[name].dims:
            raise ValueError(
                f"{argument}: {name!r} does not vary along {dim!r}. "
                "A static field can serve as a mask, through where=."
            )
        if ds.variables[name].dtype.kind not in "fiub":
            raise _text_error(name, ds.variables[name])
    return [str(name) for name in listed]


def _refuse_numbers_as_text(ds: xr.Dataset, dim: Hashable) -> None:
    """A units row or a decimal comma must not make a driver drop out unnoticed."""
    for name in _candidates(ds, dim):
        variable = ds.variables[name]
        if variable.dtype.kind in "OUT" and variable.chunks is None:
            words = pd.Series(variable.values.ravel()).dropna()[:_WORDS_READ].astype(str)
            numbers = words.str.fullmatch(r"\s*[-+−]?\d[\d ]*([.,]\d+)*(e[-+]?\d+)?\s*", case=False)
            if numbers.mean() > 0.5 and words.nunique() > 2:
                raise _text_error(name, variable)


def _text_error(name: str, variable: xr.Variable) -> TypeError:
    example = ""
    if variable.chunks is None:
        words = pd.Series(variable.values.ravel()).dropna()[:_WORDS_READ]
        unread = words[pd.to_numeric(words, errors="coerce").isna()]
        example = f" such as {str(unread.iloc[0])!r}" if unread.size else ""
    return TypeError(
        f"{name!r} holds text or dates{example}, not numbers. Convert it (pandas.read_csv takes "
        "skiprows=, na_values= and decimal=), or leave it out by naming the drivers."
    )

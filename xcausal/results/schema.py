"""The variables and attributes of a result, declared once."""

import json
import re
from collections.abc import Mapping, Sequence
from enum import IntEnum
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xcausal.kernels.flags import NO_DRIVER, Link, Status

FORMAT = 1
VERSION = version("xarray-causal")
LINK_DIMS = ("cause", "effect", "lag")
PAIR_DIMS = ("cause", "effect")
EFFECT_DIMS = ("effect",)


class Output(NamedTuple):
    """One variable of a result."""

    dims: tuple[str, ...]  # before the cells
    dtype: type
    blank: float  # its value in a cell without data
    long_name: str
    flags: type[IntEnum] | None = None  # what its codes mean


OUTPUTS = {
    "strength": Output(LINK_DIMS, np.float32, np.nan, "link strength"),
    "strength_low": Output(LINK_DIMS, np.float32, np.nan, "lower bound of the link strength"),
    "strength_high": Output(LINK_DIMS, np.float32, np.nan, "upper bound of the link strength"),
    "pvalue": Output(LINK_DIMS, np.float32, np.nan, "p-value of the link, uncorrected"),
    "link": Output(LINK_DIMS, np.int8, Link.UNTESTED, "kind of link"),
    "link_frequency": Output(LINK_DIMS, np.float32, np.nan, "share of resamples with the link"),
    "pair_pvalue": Output(PAIR_DIMS, np.float32, np.nan, "p-value of a link at any lag"),
    "max_strength": Output(PAIR_DIMS, np.float32, np.nan, "strongest significant link"),
    "dominant_lag": Output(PAIR_DIMS, np.float32, np.nan, "lag of the strongest link, in steps"),
    "dominant_driver": Output(EFFECT_DIMS, np.int16, NO_DRIVER, "strongest significant driver"),
    "n_samples": Output(EFFECT_DIMS, np.int32, 0, "fewest samples behind a tested link"),
    "status": Output(EFFECT_DIMS, np.int8, Status.NO_DATA, "outcome of the cell's analysis"),
}


def variable_attrs(
    name: str, statistic: str, causes: Sequence[str], output: Output | None = None
) -> dict[str, Any]:
    """CF attributes of a result variable. ``statistic`` names the strength, such as "MCI"."""
    output = output or OUTPUTS[name]
    named = {"strength": statistic, "max_strength": f"maximum {statistic}"}
    attrs = {"long_name": named.get(name, output.long_name)}
    if name.endswith("_driver"):
        flags = _driver_flags(causes)
    elif meanings := output.flags or {"link": Link, "status": Status}.get(name):
        flags = {flag.name.lower(): flag.value for flag in meanings}
    else:
        return attrs
    values: np.ndarray = np.array(list(flags.values()), output.dtype)
    return attrs | {"flag_values": values, "flag_meanings": " ".join(flags)}


def _driver_flags(causes: Sequence[str]) -> dict[str, int]:
    """CF separates meanings by blanks, so each name becomes one distinct word."""
    flags = {"none": NO_DRIVER}
    for code, cause in enumerate(causes):
        word = re.sub(r"\s+", "_", cause)
        while not word or word in flags:
            word += "_"
        flags[word] = code
    return flags


def result_attrs(method: str, settings: Mapping[str, Any], time_step: str) -> dict[str, Any]:
    """The global attributes of a result."""
    return {
        "method": method,
        "parameters": json.dumps(settings),
        "time_step": time_step,
        "xcausal_version": VERSION,
        "xcausal_format": FORMAT,
    }


def parameters(result: xr.Dataset) -> dict[str, Any]:
    """The settings of the run behind a result; refuses any other Dataset.

    Besides the method's arguments they hold ``causes`` and ``effects``, the run's variable names
    in order (a ``dominant_driver`` code indexes ``causes``), and ``label_dims``, the dimensions
    that hold separate analyses of the same cells.
    """
    if "xcausal_format" not in result.attrs:
        raise ValueError(
            "This Dataset is not an xcausal result. Run a method first, as in "
            "ds.causal.pcmci(...), and call this on what it returns."
        )
    if result.attrs["xcausal_format"] > FORMAT:
        raise ValueError(
            f"This result has format {result.attrs['xcausal_format']}, and this xcausal reads "
            f"up to {FORMAT}. Upgrade xarray-causal."
        )
    return json.loads(result.attrs["parameters"])


def cell_dims(result: xr.Dataset) -> list[str]:
    """The dimensions of a result that index cells or separate analyses."""
    return [str(dim) for dim in result["status"].dims if dim not in LINK_DIMS]


def with_link_dims(result: xr.Dataset) -> xr.Dataset:
    """A result whose cause, effect and lag are dimensions, also where one label was selected."""
    scalars = [dim for dim in LINK_DIMS if dim not in result.dims]
    variables = {}
    for name, variable in result.data_vars.variables.items():
        own = OUTPUTS[str(name)].dims if name in OUTPUTS else ()
        rest = [dim for dim in variable.dims if dim not in own]
        variables[name] = variable.set_dims([*own, *rest])
    labels = {dim: result[dim].variable.set_dims([dim]) for dim in scalars}
    coords = result.drop_vars(scalars).coords
    return xr.Dataset(variables, coords, result.attrs).assign_coords(labels)

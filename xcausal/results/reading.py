"""The parts of a result that exports, summaries and plots all read."""

from collections.abc import Collection, Hashable

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.kernels.flags import Link, Status
from xcausal.results import schema
from xcausal.results.schema import LINK_DIMS

MEASURES = ("strength", "strength_low", "strength_high", "pvalue", "link_frequency")


def link_arrays(result: xr.Dataset) -> xr.Dataset:
    """The status and link variables of a result, on cause, effect and lag. Computes nothing."""
    schema.parameters(result)
    if "link" not in result:
        raise ValueError(
            f"This result of {result.attrs['method']} has no 'link' variable. "
            "Links come from methods such as ds.causal.pcmci(...)."
        )
    names = ["status", "link", *(name for name in MEASURES if name in result)]
    return schema.with_link_dims(result[names]).transpose(*LINK_DIMS, ...)


def one_cell(result: xr.Dataset, purpose: str, keep: Collection[Hashable] = ()) -> xr.Dataset:
    """Drop the cell dimensions other than ``keep``; say what to select if one has many labels."""
    extra = [dim for dim in schema.cell_dims(result) if dim not in keep]
    many = [dim for dim in extra if result.sizes[dim] != 1]
    if many:
        counts = " and ".join(f"{result.sizes[dim]} along {dim!r}" for dim in many)
        labelled = all(dim in result.indexes for dim in many)
        choice = ", ".join(f"{dim}=..." for dim in many)
        if "method" in many:  # a keyword of .sel itself
            choice = "{" + ", ".join(f"{dim!r}: ..." for dim in many) + "}"
        raise ValueError(
            f"{purpose} takes one analysis at a time, but the result has {counts}. "
            f"Choose one with .{'sel' if labelled else 'isel'}({choice})."
        )
    return result.isel(dict.fromkeys(extra, 0))


def variable_names(links: xr.Dataset) -> list[str]:
    """Every cause and effect, once."""
    return list(dict.fromkeys([*links["cause"].values.tolist(), *links["effect"].values.tolist()]))


def distinct_links(links: xr.Dataset) -> NDArray[np.bool_]:
    """Mark the significant links of ``link_arrays``, leaving out the mirror images at lag 0."""
    kinds = links["link"].values
    distinct = kinds > Link.NONE
    causes, effects = links["cause"].values.tolist(), links["effect"].values.tolist()
    both = [name for name in causes if name in effects]
    for lag in np.flatnonzero(links["lag"].values == 0):
        for cause in both:
            for effect in both:
                here = causes.index(cause), effects.index(effect), lag
                kind, mirror = kinds[here], kinds[causes.index(effect), effects.index(cause), lag]
                repeated = (kind == Link.REVERSED) & (mirror == Link.DIRECTED)
                if causes.index(cause) > causes.index(effect):
                    repeated |= (kind >= Link.UNDIRECTED) & (mirror == kind)
                distinct[here] &= ~repeated
    return distinct


def drivers_tested(maps: xr.Dataset) -> xr.Variable:
    """Where at least one driver was tested, so that "no dominant driver" is a finding."""
    status = maps["status"].variable
    tested = status <= Status.PARTIAL
    causes = schema.parameters(maps)["causes"]
    if "pair_pvalue" in maps and maps.sizes.get("cause") == len(causes):
        is_driver = maps["cause"].variable.to_base_variable() != maps["effect"].variable
        some = (maps["pair_pvalue"].variable.notnull() & is_driver).any("cause")
        tested = tested & (some | (status == Status.OK))
    return tested

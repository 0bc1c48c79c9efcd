"""Results of several methods on one ``method`` dimension."""

import json
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from xcausal.arguments import listing
from xcausal.kernels.flags import NO_DRIVER
from xcausal.results import schema
from xcausal.results.schema import LINK_DIMS, OUTPUTS, parameters
from xcausal.results.significance import REVERSE_PVALUE

_SHARED = ("dominant_driver", "status")


def compare(**results: xr.Dataset) -> xr.Dataset:
    """Put the results of several methods, or settings, on a ``method`` dimension.

    Parameters
    ----------
    **results : xarray.Dataset
        Two or more results for the same cells and variables, each under a name of your choice.

    Returns
    -------
    xarray.Dataset
        A result with the variables that all have. Lags that a method lacks are untested for it,
        and drivers have the first result's codes. Lazy if any result is.

    Notes
    -----
    Select with ``.sel({"method": "ccf"})``. In ``.sel(method="ccf")`` xarray takes ``method`` for
    its own argument: that is an error here, and selects nothing in a reopened file.

    Examples
    --------
    >>> ds = xcausal.synthetic.vegetation(resolution=10)
    >>> both = xcausal.compare(pcmci=ds.causal.pcmci("ndvi"), ccf=ds.causal.ccf("ndvi"))
    >>> both.dominant_driver.dims
    ('method', 'lat', 'lon')
    """
    if len(results) < 2:
        raise ValueError(
            f"compare got {len(results)} result(s) and needs two or more, by name: "
            "xcausal.compare(pcmci=first, ccf=second)."
        )
    return stack_methods(results)


def stack_methods(results: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """The comparison of any number of results."""
    _check_alike(results)
    first = next(iter(results.values()))
    settings = [parameters(result) for result in results.values()]
    causes = settings[0]["causes"]
    shared = [name for name in first if all(name in result for result in results.values())]
    # What only some methods need for a redraw is kept, and blank for the others.
    if "reverse_pvalue" not in shared and any("reverse_pvalue" in r for r in results.values()):
        shared.append("reverse_pvalue")
    lags = [result["lag"].values for result in results.values() if "lag" in result.dims]
    labels = {dim: first[dim].values for dim in ("cause", "effect") if dim in first.dims}
    labels |= {"lag": np.unique(np.concatenate(lags))} if lags else {}
    parts = [_conform(result, shared, labels, causes) for result in results.values()]

    variables = {}
    for name in shared:
        dims = parts[0][name].dims
        stacked = xr.Variable.concat([p[name].variable.transpose(*dims) for p in parts], "method")
        stacked.attrs, stacked.encoding = dict(parts[0][name].attrs), {}
        if name in ("strength", "max_strength"):
            stacked.attrs["long_name"] = OUTPUTS[str(name)].long_name
        variables[name] = stacked.transpose(*(d for d in LINK_DIMS if d in dims), "method", ...)
    used = {dim for variable in variables.values() for dim in variable.dims}
    labelled = parts[0].drop_dims([dim for dim in parts[0].dims if dim not in used])
    coords = labelled.drop_vars(_disputed_scalars(parts)).coords
    record = {
        "causes": causes,
        "effects": settings[0]["effects"],
        "label_dims": ["method", *settings[0].get("label_dims", [])],
        "tau_min": min(own.get("tau_min", 0) for own in settings),
        "tau_max": max(own.get("tau_max", 0) for own in settings),
        "compared": {name: _describe(result) for name, result in results.items()},
    }
    attrs = schema.result_attrs("comparison", record, first.attrs["time_step"])
    coords = coords.assign(method=np.array(list(results), object))
    return xr.Dataset(variables, coords, attrs)


def is_comparison(result: xr.Dataset) -> bool:
    """Whether a result came from `compare`; refuses what is no result."""
    return "compared" in parameters(result)


def split_methods(comparison: xr.Dataset) -> dict[str, xr.Dataset]:
    """The results in view of a comparison, each with its own settings, lags and labels again."""
    settings = parameters(comparison)
    if not is_comparison(comparison):
        raise ValueError(
            f"This is one result of {comparison.attrs['method']}. Put it beside others first, "
            "with xcausal.compare(name=result, ...)."
        )
    results = {}
    for name in np.atleast_1d(comparison["method"].values).tolist():
        own = settings["compared"][name]
        result = comparison.sel({"method": name} if "method" in comparison.dims else {})
        result = result.drop_vars("method").copy()
        run = own["parameters"] | {"causes": settings["causes"]}
        if "lag" in result.dims:
            lags = result["lag"].values
            result = result.isel(lag=(lags >= run["tau_min"]) & (lags <= run["tau_max"]))
        for variable, long_name in own["long_names"].items():
            if variable in result:
                result[variable].attrs["long_name"] = long_name
        results[name] = result.assign_attrs(method=own["method"], parameters=json.dumps(run))
    return results


def _describe(result: xr.Dataset) -> dict[str, Any]:
    named = [name for name in ("strength", "max_strength") if name in result]
    return {
        "method": result.attrs["method"],
        "parameters": parameters(result),
        "long_names": {name: result[name].attrs.get("long_name", name) for name in named},
    }


def _conform(
    result: xr.Dataset, names: Sequence[Any], labels: Mapping[str, Any], causes: Sequence[str]
) -> xr.Dataset:
    """Some of a result's variables, on the comparison's labels and with its driver codes."""
    if "reverse_pvalue" in names and "reverse_pvalue" not in result:
        blank = xr.full_like(result["pair_pvalue"], np.nan)
        result = result.assign(
            reverse_pvalue=blank.assign_attrs(long_name=REVERSE_PVALUE.long_name)
        )
    blanks: dict[str, Any] = {name: np.float32(np.nan) for name in names}
    blanks |= {name: output.dtype(output.blank) for name, output in OUTPUTS.items()}
    part = result[list(names)]
    part = part.reindex({d: labels[d] for d in labels if d in part.dims}, fill_value=blanks)
    own = parameters(result)["causes"]
    coded = [name for name in names if name.endswith("_driver") and own != causes]
    return part.assign({name: _recoded(part[name], own, causes) for name in coded})


def _recoded(driver: xr.DataArray, own: Sequence[str], causes: Sequence[str]) -> xr.DataArray:
    recoded = xr.full_like(driver, NO_DRIVER)
    for code, cause in enumerate(own):
        recoded = recoded.where(driver != code, causes.index(cause))
    return recoded.astype(driver.dtype)


def _disputed_scalars(parts: Sequence[xr.Dataset]) -> list[Hashable]:
    """The first result's selected labels, such as its season, that do not hold for all."""
    first, *others = (part.coords.variables for part in parts)
    return [
        name
        for name, coord in first.items()
        if not coord.dims and not all(name in own and coord.equals(own[name]) for own in others)
    ]


def _check_alike(results: Mapping[str, xr.Dataset]) -> None:
    for name, result in results.items():
        if not isinstance(result, xr.Dataset) or "xcausal_format" not in result.attrs:
            raise TypeError(f"{name}= is not a result. Pass one such as ds.causal.pcmci(...).")
        if "method" in result.coords or "method" in result.dims:
            raise ValueError(
                f"{name}= already has a 'method' coordinate. Pass the single results that it was "
                "made from, or rename that coordinate."
            )
        if absent := [variable for variable in _SHARED if variable not in result]:
            raise ValueError(f"{name}= lacks {listing(absent)}. Pass the whole result.")
    (first_name, first), *others = results.items()
    for name, result in others:
        for (what, ours), theirs in zip(
            _scope(result).items(), _scope(first).values(), strict=True
        ):
            if ours != theirs:
                raise ValueError(
                    f"{name}= has the {what} {ours}, but {first_name}= has {theirs}. Run both on "
                    "the same data, with the same target and drivers."
                )
        for dim in schema.cell_dims(first):
            if not result.get_index(dim).equals(first.get_index(dim)):
                raise ValueError(
                    f"{name}= and {first_name}= differ along {dim!r}. Run both on the same cells, "
                    "or select those they share with xarray.align(..., join='inner')."
                )


def _scope(result: xr.Dataset) -> dict[str, str]:
    """What results must share, as text for a message."""

    def in_view(dim: str) -> str:
        labels = listing(sorted(np.atleast_1d(result[dim].values)), 10**6) if dim in result else ""
        return f"[{labels}]" if dim in result.dims else labels

    return {
        "variables": listing(sorted(parameters(result)["causes"]), 10**6),
        "effects": in_view("effect"),
        "causes": in_view("cause"),
        "selected lag": "none" if "lag" in result.dims else in_view("lag") or "none",
        "time step": repr(result.attrs["time_step"]),
        "cell dimensions": listing(sorted(schema.cell_dims(result))) or "none",
    }

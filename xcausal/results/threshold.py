"""Redrawing a result's links and maps at another level or correction."""

import json
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.kernels.flags import Link
from xcausal.results.compare import is_comparison, split_methods, stack_methods
from xcausal.results.schema import (
    LINK_DIMS,
    OUTPUTS,
    PAIR_DIMS,
    cell_dims,
    parameters,
    with_link_dims,
)
from xcausal.results.significance import (
    MAP_OUTPUTS,
    Correction,
    Levels,
    Rule,
    check_resolution,
    check_significance,
    draw_maps,
    driver_pvalue,
    false_discovery_level,
    make_rule,
    sidak,
)

_TESTS = ("strength", "pvalue", "pair_pvalue", "link")
_LEVEL_DIMS = (LINK_DIMS, PAIR_DIMS, ("effect",))


def threshold(
    result: xr.Dataset, *, alpha: float | None = None, correction: Correction | None = None
) -> xr.Dataset:
    """Redraw links and maps from the stored tests, without running the method again.

    After a ``.sel``, corrections still count all of the run's lags and drivers; ``"field"`` counts
    the cells in view. Links that a search decided, as in PCMCI+, stay as they are. A run
    with ``one_way=True`` still keeps only the stronger direction of each pair.

    Parameters
    ----------
    alpha : float, optional
        The significance level. The default is the result's own.
    correction : {"selection", "none", "fdr", "field"}, optional
        The allowance for multiple tests. The default is the result's own.

    Returns
    -------
    xarray.Dataset
        A copy with new ``link``, ``max_strength``, ``dominant_lag`` and ``dominant_driver``.
    """
    if is_comparison(result):
        parts = split_methods(result).items()
        redrawn_methods = stack_methods(
            {name: threshold(part, alpha=alpha, correction=correction) for name, part in parts}
        )
        return redrawn_methods if "method" in result.dims else redrawn_methods.isel(method=0)
    before = parameters(result)
    reverse = ["reverse_pvalue"] if before.get("one_way") else []
    needed = (*_TESTS, *MAP_OUTPUTS, "status", *reverse)
    if absent := [name for name in needed if name not in result]:
        raise ValueError(
            f"threshold needs a whole result of tested links; this lacks {absent[0]!r}."
        )
    settings = before | check_significance(
        before["alpha"] if alpha is None else alpha, correction or before["correction"]
    )
    _check_reachable(before, settings)
    _check_lags_in_view(result)
    if lacks_lags(result):
        result = result.assign(pair_pvalue=_pair_pvalue_in_view(result))
    whole = with_link_dims(result)
    whole = whole.chunk(dict.fromkeys(LINK_DIMS, -1)) if whole["pvalue"].chunks else whole
    rule = make_rule(settings, *(whole[dim].values.tolist() for dim in LINK_DIMS))
    # A search's links are an input. Other links are not, so redraws never pile up in a graph.
    tests = [whole[name].variable for name in _TESTS[: 4 if rule.searched else 3]]
    dims = [OUTPUTS[name].dims for name in _TESTS[: len(tests)]]
    if reverse:
        opposite = result["reverse_pvalue"].variable
        opposite = opposite.set_dims(
            [*PAIR_DIMS, *(d for d in opposite.dims if d not in PAIR_DIMS)]
        )
        tests.append(opposite.chunk(dict.fromkeys(PAIR_DIMS, -1)) if opposite.chunks else opposite)
        dims.append(PAIR_DIMS)
    if rule.correction == "field":
        across = [dim for dim in cell_dims(result) if dim not in settings["label_dims"]]
        tests, dims = (
            [*tests, *_field_levels(rule, tests[1], tests[2], across)],
            [*dims, *_LEVEL_DIMS],
        )
    maps = xr.apply_ufunc(
        _redraw,
        *tests,
        kwargs={"rule": rule, "one_way": bool(reverse)},
        input_core_dims=dims,
        output_core_dims=[OUTPUTS[name].dims for name in MAP_OUTPUTS],
        output_dtypes=[OUTPUTS[name].dtype for name in MAP_OUTPUTS],
        dask="parallelized",
        keep_attrs=False,
    )
    selected = [dim for dim in LINK_DIMS if dim not in result.dims]
    redrawn = {}
    for name, new in zip(MAP_OUTPUTS, maps, strict=True):
        old = result[name].variable
        new = new.isel(dict.fromkeys(selected, 0), missing_dims="ignore").transpose(*old.dims)
        redrawn[name] = old.copy(deep=False, data=new.data)
    return result.assign(redrawn).assign_attrs(parameters=json.dumps(settings))


def lacks_lags(result: xr.Dataset) -> bool:
    """Whether a selection has left out some of the lags of the run, or of any compared."""
    if is_comparison(result):
        return any(map(lacks_lags, split_methods(result).values()))
    return "pvalue" in result and result["lag"].size < _lag_count(result)


def _lag_count(result: xr.Dataset) -> int:
    settings = parameters(result)
    return settings["tau_max"] - settings["tau_min"] + 1


def _check_lags_in_view(result: xr.Dataset) -> None:
    """A comparison's lags may all lie outside those of one of its methods."""
    first, last = (parameters(result)[name] for name in ("tau_min", "tau_max"))
    if not result["lag"].isin(range(first, last + 1)).any():
        raise ValueError(
            f"{result.attrs['method']} tested lags {first} to {last}, and none of them is "
            "selected. Select one of those too, or leave that method out."
        )


def _pair_pvalue_in_view(result: xr.Dataset) -> xr.DataArray:
    """A lag out of view is no evidence for its pair, but was still one of the choices."""
    pvalue = result["pvalue"].where(result["link"] != Link.REVERSED).astype(np.float64)
    least = pvalue.min("lag") if "lag" in pvalue.dims else pvalue
    stored = result["pair_pvalue"]
    in_view = xr.apply_ufunc(sidak, least, _lag_count(result), dask="parallelized")
    in_view = in_view.astype(np.float32).transpose(*stored.dims)
    return stored.copy(data=np.maximum(stored.data, in_view.data))


def _check_reachable(before: dict[str, Any], settings: dict[str, Any]) -> None:
    alpha = settings["alpha"]
    if settings.get("searched") and alpha > max(before["alpha"], settings["pc_alpha"]):
        raise ValueError(
            f"alpha={alpha} asks for links that the search removed at pc_alpha="
            f"{settings['pc_alpha']}. That needs a new run, with pc_alpha={alpha}."
        )
    if "finest_pvalue" in settings:
        check_resolution(settings)
    low, high = settings.get("alpha_range", (0, 1))
    if not low <= alpha <= high:
        raise ValueError(
            f"alpha={alpha} is beyond what this run's surrogates resolve, {low:.3g} to {high:.3g}. "
            "That needs a new run, with this alpha and enough surrogates."
        )


def _redraw(*arrays: NDArray, rule: Rule, one_way: bool) -> tuple[NDArray, ...]:
    cells = arrays[0].shape[:-3]

    def flat(array: NDArray, own_dims: int) -> NDArray:
        own = array.shape[array.ndim - own_dims :]
        return np.broadcast_to(array, cells + own).reshape(-1, *own)

    found = flat(arrays[3], 3) if rule.searched else rule.kinds
    field = None
    if rule.correction == "field":
        field = Levels(flat(arrays[-3], 3), flat(arrays[-2], 2), flat(arrays[-1], 1)[:, None])
    reverse = flat(arrays[4 if rule.searched else 3], 2) if one_way else None
    tests = flat(arrays[0], 3), flat(arrays[1], 3), flat(arrays[2], 2)
    maps = draw_maps(rule, *tests, found, field, reverse)
    return tuple(values.reshape(cells + values.shape[1:]) for values in maps.values())


def _field_levels(
    rule: Rule, pvalue: xr.Variable, pair_pvalue: xr.Variable, across: list[str]
) -> list[xr.Variable]:
    """The false-discovery cut of each map of links, of pairs and of drivers."""
    best_driver = xr.apply_ufunc(
        _best_driver_pvalue,
        pair_pvalue,
        kwargs={"rule": rule},
        input_core_dims=[PAIR_DIMS],
        output_core_dims=[["effect"]],
        output_dtypes=[np.float64],
        dask="parallelized",
    )
    levels = []
    for maps in (pvalue, pair_pvalue, best_driver):
        # One whole map at a time.
        by_map = {dim: -1 if dim in across else 1 for dim in maps.dims}
        level = xr.apply_ufunc(
            _map_level,
            maps.chunk(by_map) if maps.chunks else maps,
            kwargs={"alpha": rule.alpha, "cell_axes": len(across)},
            input_core_dims=[across],
            output_dtypes=[maps.dtype],
            dask="parallelized",
        )
        joined = {dim: -1 for dim in level.dims if dim in LINK_DIMS}
        levels.append(level.chunk(joined) if level.chunks else level)
    return levels


def _best_driver_pvalue(pair_pvalue: NDArray, rule: Rule) -> NDArray:
    of_drivers = np.where(rule.is_driver, driver_pvalue(rule, pair_pvalue), np.nan)
    return np.fmin.reduce(of_drivers, axis=-2)


def _map_level(pvalues: NDArray, alpha: float, cell_axes: int) -> NDArray:
    maps = pvalues.shape[: pvalues.ndim - cell_axes]
    return false_discovery_level(pvalues.reshape(*maps, -1), alpha)

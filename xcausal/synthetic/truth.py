"""The true links that a model's Dataset carries, and scores of a result against them."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import check_count, listing
from xcausal.kernels.flags import Status
from xcausal.knowledge import LinkName
from xcausal.results.schema import PAIR_DIMS, parameters, with_link_dims

_SCORES = {"tpr": "true positive rate", "fpr": "false positive rate", "accuracy": "accuracy"}


def check_size(steps: int, realisations: int | None) -> tuple[int, int]:
    """A model's number of steps and of independent runs."""
    runs = 1 if realisations is None else check_count("realisations", realisations, least=1)
    return check_count("steps", steps, least=1), runs


def model_dataset(
    series: Mapping[str, NDArray],
    long_names: Mapping[str, str],
    links: Sequence[LinkName],
    realisations: int | None,
) -> xr.Dataset:
    """Series on [step, run] as daily data from 2001, with their links as an attribute."""
    steps, runs = next(iter(series.values())).shape
    ds = xr.Dataset(
        {k: (("time", "realisation"), v, {"long_name": long_names[k]}) for k, v in series.items()},
        {"time": pd.date_range("2001-01-01", periods=steps, unit="s"), "realisation": range(runs)},
        {"true_links": json.dumps(links)},
    )
    return ds.isel(realisation=0, drop=True) if realisations is None else ds


def true_links(ds: xr.Dataset) -> list[LinkName]:
    """List the links of a synthetic model, as (cause, effect, lag)."""
    if "true_links" not in ds.attrs:
        raise ValueError(
            "This Dataset has no 'true_links' attribute. Give one from a model such as "
            "xcausal.synthetic.snowmelt(), or a list of (cause, effect) pairs."
        )
    return [tuple(link) for link in json.loads(ds.attrs["true_links"])]


def score(
    result: xr.Dataset, truth: xr.Dataset | Sequence[LinkName], *, ignore_indirect: bool = False
) -> xr.Dataset:
    """Score the pairs that a result finds against the true ones, in every cell.

    Each ordered pair of two different variables is one case. It is found if it has a
    ``max_strength``, at whatever lag; an untested pair is not found.

    Parameters
    ----------
    result : xarray.Dataset
        From a method that tests links, or from `xcausal.compare`.
    truth : xarray.Dataset or list of (cause, effect)
        A synthetic model's data, or its links.
    ignore_indirect : bool
        Leave out the pairs that only a chain of links joins. By default finding one is an error.

    Returns
    -------
    xarray.Dataset
        ``tpr``, ``fpr`` and ``accuracy`` (Liang et al., equations 19-21). NaN where nothing was
        analysed, or where a rate has no cases.
    """
    names = parameters(result)["causes"]
    if "max_strength" not in result:
        raise ValueError("score needs a result with 'max_strength', as from ds.causal.pcmci(...).")
    links = true_links(truth) if isinstance(truth, xr.Dataset) else list(truth)
    for link in links:
        if isinstance(link, str) or len(link) not in (2, 3):
            raise TypeError(f"truth takes (cause, effect) or (cause, effect, lag), not {link!r}.")
    named = [name for link in links for name in link[:2]]
    if named and set(named).isdisjoint(names):
        raise ValueError(
            f"truth links {listing(dict.fromkeys(named))}, but the result's variables are "
            f"{listing(names)}. Score a result against the data that it came from."
        )
    maps = with_link_dims(result[["max_strength", "status", "link"]])
    direct, chained = (
        pairs.sel(cause=maps["cause"], effect=maps["effect"])
        for pairs in _joined_pairs(list(dict.fromkeys([*names, *named])), links)
    )
    distinct = maps["cause"] != maps["effect"]
    present, absent = direct & distinct, ~(chained if ignore_indirect else direct) & distinct
    found = maps["max_strength"].notnull()

    def share(hits: xr.DataArray, cases: xr.DataArray) -> xr.DataArray:
        return (hits & cases).sum(PAIR_DIMS) / (int(cases.sum()) or np.nan)

    rates = [share(found, present), share(found, absent), share(found == direct, present | absent)]
    analysed = (maps["status"] <= Status.PARTIAL).any("effect")
    return xr.Dataset(
        {
            name: rate.where(analysed).drop_attrs(deep=False).assign_attrs(long_name=long_name)
            for (name, long_name), rate in zip(_SCORES.items(), rates, strict=True)
        }
    )


def _joined_pairs(names: list[str], links: Sequence[LinkName]) -> list[xr.DataArray]:
    """The pairs joined by one link, and those joined by any chain."""
    direct = np.zeros((len(names), len(names)), bool)
    for link in links:
        direct[names.index(link[0]), names.index(link[1])] = True
    chained = direct.copy()
    for middle in range(len(names)):
        chained |= np.outer(chained[:, middle], chained[middle])
    labels = dict.fromkeys(PAIR_DIMS, np.array(names, object))
    return [xr.DataArray(pairs, labels, PAIR_DIMS) for pairs in (direct, chained)]

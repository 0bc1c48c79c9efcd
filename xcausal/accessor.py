"""``ds.causal``: the package's functions, bound to a Dataset."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

import xarray as xr

from xcausal.cube.basins import basin_mean
from xcausal.engine.estimate import estimate
from xcausal.engine.save import save
from xcausal.methods.anomalies import anomalies
from xcausal.methods.ccf import ccf
from xcausal.methods.ccm import ccm
from xcausal.methods.effects import effects
from xcausal.methods.granger import granger
from xcausal.methods.path_analysis import path_analysis
from xcausal.methods.pcmci import pcmci
from xcausal.methods.pcmciplus import pcmciplus
from xcausal.methods.rank_drivers import rank_drivers
from xcausal.methods.transfer_entropy import transfer_entropy
from xcausal.plot import Plots
from xcausal.results.agreement import agreement
from xcausal.results.export import to_dataframe, to_networkx, to_tigramite
from xcausal.results.summary import summary
from xcausal.results.threshold import threshold

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def _bind(
    function: Callable[Concatenate[xr.Dataset, Arguments], Returned],
) -> Callable[Concatenate["CausalAccessor", Arguments], Returned]:
    """A method with the function's signature and docstring."""

    @functools.wraps(function)
    def method(
        self: "CausalAccessor", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Returned:
        return function(self._dataset, *args, **kwargs)

    return method


@xr.register_dataset_accessor("causal")
class CausalAccessor:
    """Causal discovery on a Dataset of series, and all that can be done with a result."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset = dataset

    # On data
    pcmci = _bind(pcmci)
    pcmciplus = _bind(pcmciplus)
    ccf = _bind(ccf)
    granger = _bind(granger)
    ccm = _bind(ccm)
    transfer_entropy = _bind(transfer_entropy)
    rank_drivers = _bind(rank_drivers)
    path_analysis = _bind(path_analysis)
    effects = _bind(effects)
    anomalies = _bind(anomalies)
    basin_mean = _bind(basin_mean)

    # On a result
    threshold = _bind(threshold)
    estimate = _bind(estimate)
    save = _bind(save)
    agreement = _bind(agreement)
    summary = _bind(summary)
    to_dataframe = _bind(to_dataframe)
    to_networkx = _bind(to_networkx)
    to_tigramite = _bind(to_tigramite)

    @property
    def plot(self) -> Plots:
        """Maps and graphs of a result."""
        return Plots(self._dataset)

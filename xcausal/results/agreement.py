"""Where the methods of a comparison agree."""

import numpy as np
import xarray as xr

from xcausal.kernels.flags import NO_DRIVER, Status
from xcausal.results import schema
from xcausal.results.compare import split_methods
from xcausal.results.schema import Output, parameters
from xcausal.results.selection import maps_in_view

NO_MAJORITY = -2
_CONSENSUS = Output(("effect",), np.int16, NO_DRIVER, "dominant driver of most methods")


def agreement(comparison: xr.Dataset) -> xr.Dataset:
    """Count the methods of a comparison that agree, in every cell and over the lags in view.

    Returns
    -------
    xarray.Dataset
        ``methods_finding``: how many find each pair significant. ``consensus_driver``: the
        dominant driver that more than half of the methods name, coded like ``dominant_driver``;
        "none" if most find none, and "no_majority" otherwise. ``methods_agreeing``: how many give
        the commonest answer. A method that could not analyse a cell has no vote there, but still
        counts toward the half.
    """
    count = len(split_methods(comparison))
    if count < 2:
        raise ValueError("One method is in view. Select several, as in .sel({'method': [...]}).")
    comparison = maps_in_view(comparison)
    causes = parameters(comparison)["causes"]
    analysed = comparison["status"] <= Status.PARTIAL
    codes = xr.DataArray(np.arange(NO_DRIVER, len(causes)), dims="_code")
    votes = ((comparison["dominant_driver"] == codes) & analysed).sum("method")
    most = votes.max("_code")
    consensus = ((2 * votes > count) * (codes - NO_MAJORITY)).sum("_code") + NO_MAJORITY
    flags = schema.variable_attrs("dominant_driver", "", causes, _CONSENSUS)
    flags["flag_values"] = np.append(flags["flag_values"], NO_MAJORITY).astype(np.int16)
    flags["flag_meanings"] += " no_majority"
    found = {
        "consensus_driver": (consensus.where(most > 0, NO_DRIVER), flags),
        "methods_agreeing": (most, {"long_name": "methods with the commonest dominant driver"}),
    }
    if "max_strength" in comparison:
        finding = comparison["max_strength"].notnull().sum("method")
        found["methods_finding"] = (finding, {"long_name": "methods that find the pair"})
    return xr.Dataset(
        {
            name: values.astype(np.int16).drop_attrs(deep=False).assign_attrs(attrs)
            for name, (values, attrs) in found.items()
        }
    )

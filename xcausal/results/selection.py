"""A result as users have cut or masked it, made ready for maps and summaries."""

import xarray as xr

from xcausal.kernels.flags import NO_DRIVER, Status
from xcausal.results.schema import OUTPUTS, parameters
from xcausal.results.threshold import lacks_lags, threshold


def refuse_empty(result: xr.Dataset) -> None:
    parameters(result)
    if empty := [dim for dim, size in result.sizes.items() if size == 0]:
        raise ValueError(
            f"Nothing to show: the selection left {empty[0]!r} empty. "
            "A slice must run in the order of its coordinate."
        )


def maps_in_view(result: xr.Dataset) -> xr.Dataset:
    """The maps of the lags selected. Cells masked by ``.where`` have no data."""
    refuse_empty(result)
    if "status" not in result:
        raise ValueError("Maps need the result's status. Select cells, but keep its variables.")
    if result["status"].dtype.kind == "f":
        blanks = {"status": Status.NO_DATA, "dominant_driver": NO_DRIVER, "link": -1}
        codes = {n: result[n].fillna(blank) for n, blank in blanks.items() if n in result}
        if any((values % 1 != 0).any() for values in codes.values()):
            raise ValueError(
                "This result's codes have been averaged, so they mean nothing. "
                "Average the data before the method, or only max_strength after it."
            )
        result = result.assign({n: values.astype(OUTPUTS[n].dtype) for n, values in codes.items()})
    return threshold(result) if lacks_lags(result) else result

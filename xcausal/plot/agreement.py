"""The map of where the methods of a comparison agree."""

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from xcausal.arguments import check_choice
from xcausal.kernels.flags import Status
from xcausal.plot import style
from xcausal.plot.atlas import category_map
from xcausal.plot.maps import one_effect
from xcausal.plot.panels import Facets
from xcausal.results.agreement import NO_MAJORITY, agreement
from xcausal.results.schema import parameters

_SPLIT_COLOUR = "#4b2e83"


def agreement_map(
    comparison: xr.Dataset, cause: str | None, effect: str | None, facets: Facets, ax: Axes | None
) -> Figure:
    """The driver that the methods agree on or, for one cause, how many of them find it."""
    comparison = one_effect(comparison, effect)
    counts, effect = agreement(comparison), comparison["effect"].item()
    methods = comparison.sizes["method"]
    # The best outcome among the methods, since the codes rise from "ok" to "pending".
    status = comparison["status"].min("method")
    cells = status.to_dataset().assign_attrs(comparison.attrs)
    cells = cells.assign_coords({"lag": comparison["lag"]} if "lag" in comparison.coords else {})
    if cause is None:
        codes, categories = _consensus(counts, parameters(comparison)["causes"], effect, methods)
        return category_map(cells, codes, categories, f"dominant driver of {effect}", facets, ax)

    if "methods_finding" not in counts:
        raise ValueError(f"cause={cause!r} needs 'max_strength' from every method. Leave it out.")
    check_choice("cause", cause, np.atleast_1d(comparison["cause"].values).tolist())
    pair = {"cause": cause} if "cause" in comparison.dims else {}
    tested = status <= Status.PARTIAL
    if "pair_pvalue" in comparison:
        tested &= comparison["pair_pvalue"].sel(pair).notnull().any("method")
    shades = colormaps["YlGnBu"](np.linspace(0.2, 0.9, methods))
    categories = {k: (f"{k} of {methods}", to_hex(shades[k - 1])) for k in range(1, methods + 1)}
    codes = counts["methods_finding"].sel(pair).variable
    title = f"methods that find {cause} → {effect}"
    return category_map(cells, codes, categories, title, facets, ax, tested.variable)


def _consensus(
    counts: xr.Dataset, causes: list[str], effect: str, methods: int
) -> tuple[xr.Variable, dict[int, tuple[str, str]]]:
    """A driver's usual colour where all methods name it, and a paler one where most do."""
    driver, agreeing = counts["consensus_driver"].variable, counts["methods_agreeing"].variable
    categories = {}
    for code, colour in enumerate(style.category_colours(len(causes))):
        if causes[code] != effect:
            categories[code] = (f"{causes[code]}, all", colour)
            if methods > 2:
                pale = to_hex(0.55 + 0.45 * np.array(to_rgb(colour)))
                categories[len(causes) + code] = (f"{causes[code]}, most", pale)
    categories[NO_MAJORITY] = ("no majority", _SPLIT_COLOUR)
    return driver + len(causes) * ((driver >= 0) & (agreeing < methods)), categories

"""Maps of strength, lag and dominant driver."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xcausal.arguments import check_choice, listing
from xcausal.kernels.flags import Status
from xcausal.plot import style
from xcausal.plot.atlas import Atlas, category_map
from xcausal.plot.geometry import find_geometry
from xcausal.plot.names import heading
from xcausal.plot.panels import Facets, untitled
from xcausal.results import schema
from xcausal.results.reading import drivers_tested, one_cell

_MOST_ROWS = 3
_TITLE_LETTERS = 11  # to the inch


def strength_and_lag_maps(result: xr.Dataset, effect: str | None, vmax: float | None) -> Figure:
    """A pair of maps per driver: its maximum strength beside that link's lag."""
    geometry = find_geometry(result)
    maps = _keep(one_effect(result, effect), "max_strength", "dominant_lag")
    maps = one_cell(maps, "maps()", keep=geometry.dims)
    effect, causes = maps["effect"].item(), np.atleast_1d(maps["cause"].values).tolist()
    drivers = [cause for cause in causes if cause != effect] or causes
    maps = (maps if "cause" in maps.dims else maps.expand_dims("cause")).sel(cause=drivers)
    maps = maps.compute()

    settings, lags = schema.parameters(result), maps["dominant_lag"].values
    first = int(np.nanmin(lags, initial=settings.get("tau_min", 0)))
    last = int(np.nanmax(lags, initial=settings.get("tau_max", first)))
    scales = {
        "max_strength": style.strength_scale(result, maps["max_strength"].values, vmax, 0.99),
        "dominant_lag": style.lag_scale(first, last),
    }
    across = _pairs_across(len(drivers), geometry.view(None).aspect)
    rows = -(-len(drivers) // across)
    layout = untitled(2 * len(drivers), 2 * across)
    atlas = Atlas(geometry, layout, (0.7, 1.3 + 0.25 * rows), heading(result, geometry.dims))
    letters = int(2 * atlas.inches * _TITLE_LETTERS)
    for place, driver in enumerate(drivers):
        pair = maps.isel(cause=place)
        status = pair["status"].variable
        tested = status <= Status.PARTIAL
        if "pair_pvalue" in pair:
            tested = tested & pair["pair_pvalue"].variable.notnull()
        for panel, (name, scale) in enumerate(scales.items(), start=2 * place):
            values = atlas.flat(pair[name].variable)
            has_value = np.isfinite(values)
            colours = np.zeros((values.size, 4))
            colours[has_value] = scale(values[has_value])
            atlas.draw(panel, colours, has_value, tested, status)
        title = style.literal(style.wrapped(f"{driver} → {effect}", letters))
        atlas.axes[2 * place].set_title(title, loc="left", y=1, fontsize=style.FONT_SIZE + 1)

    below = {"location": "bottom", "shrink": 0.8, "aspect": 25, "pad": 0.04 / rows}
    label = style.quantity_label(maps["max_strength"])
    style.add_colour_bar(scales["max_strength"], atlas.axes[:: layout.columns], label, **below)
    ticks = MaxNLocator(12, integer=True, min_n_ticks=1)
    label = style.lag_label(result)
    style.add_colour_bar(
        scales["dominant_lag"], atlas.axes[1 :: layout.columns], label, ticks=ticks, **below
    )
    for ax in atlas.axes:
        ax.set_anchor("S")  # as a colour bar does to those above it, or rows would be uneven
    atlas.add_legend({})
    return atlas.figure


def _pairs_across(drivers: int, aspect: float) -> int:
    """How many drivers stand side by side, so that a long list makes a page and not a strip."""
    if drivers <= _MOST_ROWS:
        return 1
    return int(np.clip(round(np.sqrt(drivers * aspect)), 1, 4))


def driver_map(result: xr.Dataset, effect: str | None, facets: Facets, ax: Axes | None) -> Figure:
    """The dominant driver of each cell."""
    if effect is not None or "effect" not in facets.dims:
        result = one_effect(result, effect)
    maps = _keep(result, "dominant_driver")
    effects = np.atleast_1d(maps["effect"].values).tolist()
    # Colours follow the run's causes, which no selection changes.
    causes = schema.parameters(result)["causes"]
    colours = style.category_colours(len(causes))
    categories = {
        code: (cause, colours[code]) for code, cause in enumerate(causes) if [cause] != effects
    }
    title = "dominant driver" + (f" of {effects[0]}" if len(effects) == 1 else "")
    codes = maps["dominant_driver"].variable
    return category_map(result, codes, categories, title, facets, ax, drivers_tested(maps))


def one_effect(result: xr.Dataset, effect: str | None) -> xr.Dataset:
    """The result for the named effect, or for its only one."""
    effects = np.atleast_1d(result["effect"].values).tolist()
    if effect is not None:
        check_choice("effect", effect, effects)
    elif len(effects) > 1:
        raise ValueError(
            f"The result has several effects: {listing(effects)}. "
            f"Choose one, as with effect={effects[0]!r}."
        )
    if "effect" not in result.dims:
        return result
    return result.isel(effect=0 if effect is None else effects.index(effect))


def _keep(result: xr.Dataset, *names: str) -> xr.Dataset:
    """The variables to map, and those that tell why a cell is blank."""
    if missing := [name for name in names if name not in result]:
        raise ValueError(
            f"This map needs {listing(missing)}, but the result of {result.attrs['method']} "
            f"holds {listing(result.data_vars)}."
        )
    return result[[*names, *(name for name in ("status", "pair_pvalue") if name in result)]]

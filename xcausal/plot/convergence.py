"""Cross-map skill against the size of the library."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from xcausal.plot import style
from xcausal.plot.names import heading
from xcausal.plot.panels import open_panels, untitled
from xcausal.results import schema
from xcausal.results.reading import one_cell

_MOST_PAIRS = 12
_CURVES = ("convergence", "convergence_std", "library_size")


def convergence(result: xr.Dataset, ax: Axes | None = None) -> Figure:
    """A curve per tested pair of one cell, at its dominant lag, or else at its best."""
    pairs = _chosen_links(result)
    figure, (panel,) = open_panels(untitled(), (4.8, 2.8), (0.8, 1.2), ax, heading(result))
    entries: dict[str, Artist] = {}
    for (label, link), colour in zip(pairs.items(), style.line_colours(len(pairs)), strict=True):
        mean, spread, size = (link[name].values for name in _CURVES)
        dashes = "-" if link["significant"] else "--"
        panel.fill_between(size, mean - spread, mean + spread, color=colour, alpha=0.15, lw=0)
        (entries[label],) = panel.plot(size, mean, dashes, color=colour, marker=".", linewidth=1.4)
    if not all(link["significant"] for link in pairs.values()):
        entries["not significant"] = Line2D([], [], color=style.INK, linestyle="--")
    if not pairs:
        panel.text(0.5, 0.5, "no tested links", ha="center", transform=panel.transAxes)
    panel.axhline(0, color="grey", linewidth=0.6)
    panel.set_xscale("log")
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:.0f}"))
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.set_xlabel("library size (states)", fontsize=style.FONT_SIZE)
    panel.set_ylabel("cross-map skill", fontsize=style.FONT_SIZE)
    panel.tick_params(labelsize=style.SMALL_FONT_SIZE)
    panel.spines[["top", "right"]].set_visible(False)
    style.add_legend(figure if ax is None else ax, entries)
    return figure


def _chosen_links(result: xr.Dataset) -> dict[str, xr.Dataset]:
    """Each tested pair's curve at one lag, by its label."""
    if "convergence" not in result:
        raise ValueError(
            "This result has no convergence curves. They come from a run such as "
            "ds.causal.ccm(library_sizes=8)."
        )
    cell = one_cell(result, "convergence()")[[*_CURVES, "strength", "link", "max_strength"]]
    cell = cell.expand_dims([dim for dim in schema.LINK_DIMS if dim not in cell.dims]).compute()
    chosen = {}
    for cause, effect in np.ndindex(cell.sizes["cause"], cell.sizes["effect"]):
        pair: Any = cell.isel(cause=cause, effect=effect)
        if pair["strength"].isnull().all():
            continue
        passes = (pair["link"] > 0) & pair["max_strength"].notnull()
        skills = pair["strength"].where(passes) if passes.any() else pair["strength"]
        link = pair.assign(significant=passes).isel(skills.argmax(["lag"]))
        label = f"{link['cause'].item()} → {link['effect'].item()}, lag {link['lag'].item()}"
        chosen[label] = link
    if len(chosen) > _MOST_PAIRS:
        raise ValueError(
            f"{len(chosen)} pairs were tested, and {_MOST_PAIRS} curves can be told apart. "
            "Select some, as with .sel(effect=...)."
        )
    return chosen

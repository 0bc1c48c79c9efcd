"""One cell's path diagram, and its effects by lag."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from xcausal.kernels.flags import NO_DRIVER
from xcausal.plot import style
from xcausal.plot.diagram import Arrow, Node, bounds, draw_diagram
from xcausal.plot.names import heading
from xcausal.plot.panels import MAX_PANELS, open_panels, untitled
from xcausal.results.path_outputs import Identification, Structure
from xcausal.results.schema import LINK_DIMS, parameters

_SECOND_LEADS = (Structure.SECOND_VIA_FIRST, Structure.SECOND_DIRECT_AND_VIA_FIRST)
_CHAINS = (Structure.FIRST_VIA_SECOND, Structure.SECOND_VIA_FIRST)
_TRIANGLES = (Structure.FIRST_DIRECT_AND_VIA_SECOND, Structure.SECOND_DIRECT_AND_VIA_FIRST)
_FAINT = 0.25


def describe(
    structure: Structure, target: str, first: str = "first", second: str = "second"
) -> str:
    """A structure in arrows."""
    lead, other = (second, first) if structure in _SECOND_LEADS else (first, second)
    if structure in _CHAINS:
        return f"{lead} → {other} → {target}"
    if structure in _TRIANGLES:
        return f"{lead} → {other} → {target} and {lead} → {target}"
    if structure == Structure.BOTH_DIRECT:
        return f" → {target} ← ".join(sorted([first, second]))
    if structure == Structure.ONE_DRIVER:
        return f"{first} → {target}"
    return "undecided" if structure == Structure.UNDECIDED else "no driver"


def path_diagram(cell: xr.Dataset, ax: Axes | None) -> Figure:
    causes, target = parameters(cell)["causes"], cell["effect"].item()
    structure = Structure(cell["structure"].item())
    codes = (cell[name].item() for name in ("first_driver", "second_driver"))
    drivers = [causes[code] for code in codes if code != NO_DRIVER]
    if not set(drivers) <= set(cell.indexes.get("cause", ())):
        raise ValueError("path_diagram() needs the drivers of the structure: do not select causes.")
    title = describe(structure, target, *drivers)
    drivers = drivers[::-1] if structure in _SECOND_LEADS else drivers

    nodes: dict[Hashable, Node] = {target: Node(1.3, -0.5, style.wrapped(target))}
    arrows = []
    for place, name in enumerate(drivers):
        nodes[name] = Node(*((-1.3, -0.5), (0.0, 0.9))[place], style.wrapped(name))
        own = cell.sel(cause=name)
        faint = structure == Structure.UNDECIDED or (structure in _CHAINS and place == 0)
        arrows.append(_arrow(name, target, own, "direct_effect", "dominant_lag", faint))
    if structure in _CHAINS + _TRIANGLES:
        arrows.append(_arrow(drivers[0], drivers[1], cell, "driver_effect", "driver_lag", False))
        lead = cell.sel(cause=drivers[0])
        title += f"\n{drivers[0]}: indirect {_estimate(lead, 'indirect_effect')}"
        title += f", total {_estimate(lead, 'total_effect')}"
    elif structure == Structure.UNDECIDED and len(drivers) == 2:
        link = _arrow(drivers[0], drivers[1], cell, "driver_correlation", "driver_lag", True)
        arrows.append(link._replace(ends="o", label=f"r = {link.label}"))

    width, height = np.ptp(bounds(nodes), axis=0)
    figure, (ax,) = open_panels(untitled(), (width, height), (0.9, 0.8), ax, heading(cell))
    draw_diagram(ax, nodes, arrows)
    ax.set_title(style.literal(title), fontsize=style.FONT_SIZE)
    return figure


def _estimate(cell: xr.Dataset, name: str) -> str:
    value, low, high = (cell[name + end].item() for end in ("", "_low", "_high"))
    return f"{value:.2f} [{low:.2f}, {high:.2f}]".replace("-", "−")


def _arrow(start: str, end: str, cell: xr.Dataset, name: str, lag: str, faint: bool) -> Arrow:
    value = np.nan_to_num(cell[name].item())
    label = f"{_estimate(cell, name)}\nlag {cell[lag].item():.0f}"
    colour, width = style.line_colours(2)[int(value > 0)], 1.0 + 4.0 * min(abs(value), 1.0)
    return Arrow(start, end, colour, label, width, bend=0.0, alpha=_FAINT if faint else 1.0)


def effect_functions(cell: xr.Dataset) -> Figure:
    """A row per cause and a column per effect. Unidentified lags are shaded."""
    cell = cell.expand_dims([dim for dim in LINK_DIMS if dim not in cell.dims])
    causes, effects, lags = (cell[dim].values for dim in LINK_DIMS)
    if len(causes) * len(effects) > MAX_PANELS:
        raise ValueError(f"That makes more than {MAX_PANELS} panels. Select fewer pairs first.")
    titles = [f"{cause} → {effect}" for cause in causes for effect in effects]
    layout = untitled(len(titles), len(effects))._replace(titles=titles)
    figure, axes = open_panels(layout, (1.9, 1.2), (0.6, 0.9), heading=heading(cell))
    kinds = [kind for kind in ("total", "mediated", "direct") if f"{kind}_effect" in cell]
    colours = dict(zip(("total", "direct", "mediated"), style.line_colours(3), strict=True))
    for ax, (cause, effect) in zip(axes, np.ndindex(len(causes), len(effects)), strict=True):
        pair = cell.isel(cause=cause, effect=effect)
        for shift, kind in enumerate(kinds):
            value, low, high = (pair[f"{kind}_effect{end}"] for end in ("", "_low", "_high"))
            at = lags + 0.15 * (shift - (len(kinds) - 1) / 2)
            value = value if kind == "total" else value.where(value != 0)
            ax.vlines(at, low, high, color=colours[kind], linewidth=1)
            ax.plot(at, value, ".-" if kind == "total" else ".", color=colours[kind], lw=0.7)
        unknown = (Identification.UNIDENTIFIED, Identification.UNSEARCHED)
        for lag in lags[pair["total_identified"].isin(unknown).values]:
            ax.axvspan(lag - 0.5, lag + 0.5, color=style.INK, alpha=0.1, linewidth=0)
        ax.axhline(0, color=style.INK, linewidth=0.5)
        ax.set_xlim(lags.min() - 0.5, lags.max() + 0.5)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        ax.tick_params(labelsize=style.SMALL_FONT_SIZE)
        if cause == len(causes) - 1:
            ax.set_xlabel(style.lag_label(cell), fontsize=style.FONT_SIZE)
        if parameters(cell)["standardise"] and ax is not axes[0]:
            ax.sharey(axes[0])
    keys = {kind: Line2D([], [], color=colours[kind], marker=".", ls="") for kind in kinds}
    if cell["total_identified"].isin(unknown).any():
        keys["total not identified"] = Line2D([], [], color=style.INK, alpha=0.1, linewidth=8)
    style.add_legend(figure, keys)
    if parameters(cell)["standardise"]:
        axes[0].autoscale(axis="y")
    return figure

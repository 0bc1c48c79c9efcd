"""One cell's ranking: importance by lag, the pruning curve and the tree."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xcausal.kernels.flags import NO_DRIVER
from xcausal.plot import style
from xcausal.plot.names import heading
from xcausal.plot.panels import open_panels, untitled
from xcausal.results.schema import parameters

_SIZE, _MARGIN = (4.2, 2.6), (0.7, 0.7)


def importance(cell: xr.Dataset, ax: Axes | None) -> Figure:
    figure, (ax,) = open_panels(untitled(), _SIZE, (0.7, 1.0), ax, heading(cell))
    causes = parameters(cell)["causes"]
    colours, lines = style.category_colours(len(causes)), {}
    for cause in np.atleast_1d(cell["cause"].values).tolist():
        if cause != cell["effect"].item():
            values = (cell.sel(cause=cause) if "cause" in cell.dims else cell)["importance"]
            colour = colours[causes.index(cause)]
            (lines[cause],) = ax.plot(cell["lag"], values, ".-", color=colour, linewidth=1)
    _label(ax, style.lag_label(cell), style.quantity_label(cell["importance"]))
    style.add_legend(figure if len(figure.axes) == 1 else ax, lines)
    return figure


def pruning_curve(cell: xr.Dataset, ax: Axes | None) -> Figure:
    figure, (ax,) = open_panels(untitled(), _SIZE, _MARGIN, ax, heading(cell))
    curve = cell[["cv_error", "cv_standard_error"]].dropna("tree_size")
    error, spread = curve["cv_error"].values, curve["cv_standard_error"].values
    ax.errorbar(curve["tree_size"], error, spread, fmt=".-", color=style.INK, linewidth=0.9)
    limit = (error + spread)[error.argmin()]
    ax.axhline(limit, color=style.INK, ls=":", lw=0.8, label="least error + 1 standard error")
    leaves, colour = cell["leaves"].item(), style.line_colours(2)[1]
    ax.plot(leaves, curve["cv_error"].sel(tree_size=leaves), "o", color=colour, label="chosen")
    _label(ax, "leaves", style.quantity_label(cell["cv_error"]))
    ax.legend(fontsize=style.SMALL_FONT_SIZE, frameon=False)
    return figure


def tree(cell: xr.Dataset, ax: Axes | None) -> Figure:
    drivers, causes = cell["node_driver"].values, parameters(cell)["causes"]
    places: dict[int, tuple[float, int]] = {}
    branches: list[tuple[int, int]] = []
    leaves = cell["leaves"].item()
    _place(drivers, iter(range(len(drivers))), iter(range(leaves)), 0, places, branches)
    depth = max(level for _, level in places.values())
    figure, (ax,) = open_panels(
        untitled(), (0.95 * leaves, 0.6 * (depth + 1)), (0.4, 0.5), ax, heading(cell)
    )
    for parent, child in branches:
        (x, y), (to_x, to_y) = places[parent], places[child]
        ax.plot([x, to_x, to_x], [y, y, to_y], color=style.INK, linewidth=0.8)
    colours = style.category_colours(len(causes))
    for node, (x, y) in places.items():
        at = cell.isel(node=node)
        if drivers[node] == NO_DRIVER:
            text = f"{at['node_mean'].item():.3g}\nn = {at['node_samples'].item()}"
            box = {"boxstyle": "square", "ec": style.INK, "lw": 0.6}
        else:
            text = f"{causes[drivers[node]]}, lag {at['node_lag'].item():.0f}"
            text += f"\n≤ {at['node_threshold'].item():.4g}"
            box = {"boxstyle": "round", "ec": colours[drivers[node]], "lw": 1.6}
        label = ax.text(x, y, style.literal(text), ha="center", va="center", gid=f"node {node}")
        label.set(fontsize=style.SMALL_FONT_SIZE, bbox=box | {"fc": "white"})
    ax.set(xlim=(-0.6, leaves - 0.4), ylim=(depth + 0.5, -0.5))
    title = f"mean of {cell['effect'].item()}; left where the condition holds"
    ax.set_title(style.literal(title), fontsize=style.FONT_SIZE)
    ax.set_axis_off()
    return figure


def _place(
    drivers: np.ndarray,
    nodes: Iterator[int],
    columns: Iterator[int],
    level: int,
    places: dict[int, tuple[float, int]],
    branches: list[tuple[int, int]],
) -> int:
    """Lay out the next node and all below it; nodes are stored depth first."""
    node = next(nodes)
    if drivers[node] == NO_DRIVER:
        places[node] = next(columns), level
        return node
    children = [_place(drivers, nodes, columns, level + 1, places, branches) for _ in range(2)]
    places[node] = sum(places[child][0] for child in children) / 2, level
    branches += [(node, child) for child in children]
    return node


def _label(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, fontsize=style.FONT_SIZE)
    ax.set_ylabel(y, fontsize=style.FONT_SIZE)
    ax.tick_params(labelsize=style.SMALL_FONT_SIZE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)

"""The process graph and the time-series graph of a result."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from xcausal.kernels.flags import Link, Status
from xcausal.plot import style
from xcausal.plot.diagram import Arrow, Node, bounds, draw_diagram, fan, ring
from xcausal.plot.names import heading
from xcausal.plot.panels import Facets, lay_out, open_panels, untitled
from xcausal.results import schema
from xcausal.results.compare import is_comparison, split_methods
from xcausal.results.reading import distinct_links, link_arrays, one_cell, variable_names
from xcausal.results.wording import lag_unit

_END_MARKS = {Link.UNDIRECTED: "o", Link.CONFLICT: "x"}
_MOST_LAGS = 4
_ROOMY = 7  # variables
_MOST_ON_RING = 4  # variables, before a single effect moves to the middle


class Edge(NamedTuple):
    """The links of one kind from one variable to another, over the cells of a panel."""

    cause: str
    effect: str
    kind: Link
    strength: float  # of each cell's strongest link, averaged over the cells that have one
    lags: list[int]  # strongest first
    cells: int


def process_graph(
    result: xr.Dataset,
    facets: Facets,
    min_share: float,
    min_strength: float,
    vmax: float | None,
    ax: Axes | None,
) -> Figure:
    """A graph per panel, each over the cells that the facets leave."""
    if not 0 <= min_share <= 1:
        raise ValueError(f"min_share={min_share} must lie between 0 and 1, such as 0.25.")
    links = link_arrays(result)
    layout = lay_out(links, facets, schema.cell_dims(links))
    links = links[["link", "strength", "status"]].compute()
    parts = [links.isel(selection) for selection in layout.selections]
    analysed = [int((part["link"].values > Link.UNTESTED).any((0, 1, 2)).sum()) for part in parts]
    panels = [
        [
            edge
            for edge in _edges(part)
            if edge.cells >= min_share * count and abs(edge.strength) >= min_strength
        ]
        for part, count in zip(parts, analysed, strict=True)
    ]
    shown = [edge for edges in panels for edge in edges]
    most = max(analysed)
    # Each method's statistic has a scale of its own.
    methods = list(split_methods(result).values()) if is_comparison(result) else [result]
    owners = [s["method"] if is_comparison(result) else 0 for s in layout.selections]
    groups = [[k for k, owner in enumerate(owners) if owner == m] for m in range(len(methods))]
    scales = [
        style.strength_scale(method, [edge.strength for k in group for edge in panels[k]], vmax)
        for method, group in zip(methods, groups, strict=True)
    ]

    names, crowd = variable_names(links), max(map(len, panels))
    heads = [Counter(edge.effect for edge in edges) for edges in panels]
    busiest = max((count for panel in heads for count in panel.values()), default=0)
    if links.sizes["effect"] == 1 and len(names) > _MOST_ON_RING:
        nodes, flatten = fan(links["effect"].item(), names), 1.0
    else:
        nodes = ring(names, crowd, busiest)
        # Among many nodes, a full bend would carry an arrow through the one that it passes.
        flatten = min(1.0, (_ROOMY / len(names)) ** 2)
    natural = np.ptp(bounds(nodes), axis=0)
    width, height = natural * (max(1.2, 3.6 / natural.max()) if len(panels) == 1 else 1.0)
    bars_below = len(methods) > 1 and facets.col == "method"
    margin = (0.3, 0.7 + 0.6 * -(-len(methods) // layout.columns)) if bars_below else (1.0, 0.7)
    figure, axes = open_panels(layout, (width, height), margin, ax, heading(result, facets.dims))
    for panel, part, edges, count, owner in zip(axes, parts, panels, analysed, owners, strict=True):
        coloured, arrows, scale = dict(nodes), [], scales[owner]
        for name in _untested(part) if count else ():
            coloured[name] = nodes[name]._replace(label=f"{nodes[name].label}\n(untested)")
        for edge in edges:
            if edge.cause == edge.effect:
                coloured[edge.cause] = nodes[edge.cause]._replace(colour=_colour(edge, scale))
            else:
                arrow, width = _arrow(edge, scale), _width(edge.cells, most)
                arrows.append(arrow._replace(width=width, bend=arrow.bend * flatten))
        draw_diagram(panel, coloured, arrows, spread=True)
        if not count:
            reason = "no data" if (part["status"] == Status.NO_DATA).all() else "untested"
            panel.text(0, 0, reason, ha="center", va="center", fontsize=style.FONT_SIZE)

    entries = _kind_entries(shown)
    if most > 1:
        for count in sorted({max(1, round(most * share)) for share in (0.1, 0.5, 1)}):
            line = Line2D([], [], color="grey", lw=_width(count, most), solid_capstyle="butt")
            entries[f"{count:,} of {most:,}"] = line
    note = f"numbers: {style.lag_label(result)}, strongest first"
    on_nodes = " (nodes: own past)"
    note, on_nodes = (f"{note}; nodes: own past", "") if len(methods) > 1 else (note, on_nodes)
    shrink = 0.8 if bars_below else min(0.8, 3.2 / figure.get_figheight() * len(methods))
    side = "bottom" if bars_below else "right"
    for method, group, scale in zip(methods, groups, scales, strict=True):
        label = style.quantity_label(method["strength"]) + on_nodes
        owned = [axes[k] for k in group]
        style.add_colour_bar(scale, owned, label, shrink=shrink, pad=0.03, location=side)
    style.add_legend(figure if ax is None else ax, entries or {"": Line2D([], [], ls="")}, note)
    return figure


def _untested(links: xr.Dataset) -> list[str]:
    """The variables without any tested link, which must not look like those without a link."""
    causes, effects, *_ = (links["link"].values > Link.UNTESTED).nonzero()
    tested = {*links["cause"].values[causes], *links["effect"].values[effects]}
    return [name for name in variable_names(links) if name not in tested]


def time_series_graph(result: xr.Dataset, vmax: float | None, ax: Axes | None) -> Figure:
    """One cell's links between the variables at successive steps."""
    links = one_cell(link_arrays(result), "time_series_graph()")[["link", "strength"]].compute()
    names, lags = variable_names(links), links["lag"].values
    edges = [edge for lag in range(lags.size) for edge in _edges(links.isel(lag=[lag]))]
    scale = style.strength_scale(result, [edge.strength for edge in edges], vmax)
    steps = range(-max(lags.max(), 1), 1)
    across, down = np.clip(9 / len(steps), 0.5, 1.1), 0.65
    nodes: dict[Hashable, Node] = {
        (name, step): Node(step * across, -row * down)
        for row, name in enumerate(names)
        for step in steps
    }
    arrows = []
    for edge in edges:
        lag, rows = edge.lags[0], abs(names.index(edge.cause) - names.index(edge.effect))
        # Only a link that would run through other nodes bends, just enough to clear them.
        bend = 0.5 / np.hypot(lag * across, rows * down) if np.gcd(lag, rows) > 1 else 0.0
        for step in steps:
            if step - lag in steps:
                start, end = (edge.cause, step - lag), (edge.effect, step)
                arrow = _arrow(edge, scale)._replace(start=start, end=end, label="", bend=bend)
                arrows.append(arrow._replace(width=1.2, alpha=0.3) if step else arrow)

    width, height = np.ptp(bounds(nodes), axis=0)
    figure, (panel,) = open_panels(untitled(), (width, height), (2.0, 1.0), ax, heading(result))
    draw_diagram(panel, nodes, sorted(arrows, key=lambda arrow: arrow.alpha))
    times = [f"t{step:+d}".replace("-", "−") if step else "t" for step in steps]
    panel.set_xticks(np.array(steps) * across, times)
    labels = [style.literal(style.wrapped(name)) for name in names]
    panel.set_yticks(-np.arange(len(names)) * down, labels)
    panel.tick_params(length=0, labelsize=style.FONT_SIZE)
    panel.set_xlabel(f"time ({lag_unit(result)})", fontsize=style.FONT_SIZE)
    style.add_colour_bar(scale, [panel], style.quantity_label(links["strength"]), shrink=0.8)
    style.add_legend(figure if ax is None else ax, _kind_entries(edges))
    return figure


def _edges(links: xr.Dataset) -> list[Edge]:
    """A panel's edges, with the commonest and strongest last so that they are drawn on top."""
    return sorted(_find_edges(links), key=lambda edge: (edge.cells, abs(edge.strength)))


def _find_edges(links: xr.Dataset) -> Iterator[Edge]:
    shape = (*links["link"].shape[:3], -1)
    kinds = np.where(distinct_links(links), links["link"].values, Link.NONE).reshape(shape)
    strengths, lags = links["strength"].values.reshape(shape), links["lag"].values
    causes, effects = links["cause"].values.tolist(), links["effect"].values.tolist()
    for i, j in np.argwhere(kinds.any(axis=(2, 3))):
        for kind in (Link.DIRECTED, Link.REVERSED, *_END_MARKS):
            found = kinds[i, j] == kind
            has_link = found.any(axis=0)
            if not has_link.any():
                continue
            values = np.nan_to_num(np.where(found, strengths[i, j], 0)[:, has_link])
            strongest = values[abs(values).argmax(axis=0), np.arange(values.shape[1])]
            # Over many cells every lag turns up by chance; the label keeps the common ones.
            counts = found.sum(axis=1)
            order = np.argsort(-abs(values).sum(axis=1), kind="stable")
            common = lags[order[3 * counts[order] >= counts.max()]].tolist()
            ends = (effects[j], causes[i]) if kind == Link.REVERSED else (causes[i], effects[j])
            yield Edge(*ends, kind, float(strongest.mean()), common, int(has_link.sum()))


def _arrow(edge: Edge, scale: style.Scale) -> Arrow:
    arrow = Arrow(edge.cause, edge.effect, _colour(edge, scale))
    if edge.kind in _END_MARKS:
        # Some cells may have the one kind and some the other, so they take different ways.
        bend = 0.05 if edge.kind == Link.CONFLICT else 0.0
        arrow = arrow._replace(ends=_END_MARKS[edge.kind], bend=bend)
        if edge.lags == [0]:
            return arrow
    more = ",…" if len(edge.lags) > _MOST_LAGS else ""
    return arrow._replace(label=",".join(map(str, edge.lags[:_MOST_LAGS])) + more)


def _colour(edge: Edge, scale: style.Scale) -> tuple[float, float, float, float]:
    return tuple(scale(edge.strength)[0])


def _width(cells: int, most: int) -> float:
    return 2.4 if most == 1 else 0.4 + 4.6 * cells / most


def _kind_entries(edges: Iterable[Edge]) -> dict[str, Artist]:
    kinds = {edge.kind for edge in edges}
    return {
        f"{kind.name.lower()}, lag 0": Line2D(
            [], [], color="grey", marker=mark, mfc="white", mec=style.INK
        )
        for kind, mark in _END_MARKS.items()
        if kind in kinds
    }

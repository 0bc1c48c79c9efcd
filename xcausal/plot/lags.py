"""Link strengths as points: against lag, and side by side."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from xcausal.kernels.flags import Link
from xcausal.plot import style
from xcausal.plot.names import heading, labels_along
from xcausal.plot.panels import check_dimension, open_panels, untitled
from xcausal.results import schema
from xcausal.results.reading import distinct_links, link_arrays, one_cell

_MOST_HUES = 12
_MOST_LINKS = 150
_MARKERS = "osD^vP"


def lag_functions(result: xr.Dataset, hue: str | None) -> Figure:
    """A panel per pair: causes in rows and effects in columns, or wrapped for one effect."""
    links, series = _compared(result, hue, "lag_functions()")
    causes, effects, lags = (links[dim].values for dim in schema.LINK_DIMS)
    columns = effects.size if effects.size > 1 else min(causes.size, 3 if causes.size != 4 else 2)
    pairs = list(np.ndindex(causes.size, effects.size))
    size = (2.6, 1.9) if columns < 4 else (1.6, 1.2)
    figure, axes = open_panels(
        untitled(len(pairs), columns), size, (0.8, 1.0), heading=heading(result, [hue])
    )
    fields = {name: links[name].values for name in links.data_vars}
    extremes = np.r_[0, *(fields[name].ravel() for name in fields if name != "link")]
    low, high = np.nanmin(extremes), np.nanmax(extremes)
    pad = 0.08 * (high - low or 1)
    for panel, (ax, pair) in enumerate(zip(axes, pairs, strict=True)):
        ax.axhline(0, color="grey", linewidth=0.6)
        for k, (colour, marker) in enumerate(series.values()):
            own = {name: values[pair][:, k] for name, values in fields.items()}
            ax.plot(lags, own["strength"], color=colour, linewidth=1)
            if "strength_low" in own:
                band = own["strength_low"], own["strength_high"]
                ax.fill_between(lags, *band, color=colour, alpha=0.2, linewidth=0)
            _mark(ax, lags, own["strength"], own["link"], colour, marker)
        cause, effect = (style.wrapped(name, 18) for name in (causes[pair[0]], effects[pair[1]]))
        if effects.size == 1:
            title = style.wrapped(f"{causes[pair[0]]} → {effects[0]}", 32)
            ax.set_title(style.literal(title), fontsize=style.FONT_SIZE)
        elif panel < columns:
            ax.set_title(style.literal(f"→ {effect}"), fontsize=style.FONT_SIZE)
        if panel % columns == 0:
            row_name = f"{style.literal(cause)} →\n" if effects.size > 1 else ""
            label = row_name + style.quantity_label(links["strength"])
            ax.set_ylabel(label, fontsize=style.FONT_SIZE)
        at_bottom = panel + columns >= len(axes)
        if at_bottom:
            ax.set_xlabel(style.lag_label(result), fontsize=style.FONT_SIZE)
        ax.set(xlim=(lags.min() - 0.4, lags.max() + 0.4), ylim=(low - pad, high + pad))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        ax.tick_params(labelsize=style.SMALL_FONT_SIZE, labelbottom=at_bottom)
        ax.tick_params(labelleft=panel % columns == 0)
        ax.spines[["top", "right"]].set_visible(False)
    style.add_legend(figure, _entries(series))
    return figure


def strengths(result: xr.Dataset, hue: str | None, self_links: bool, ax: Axes | None) -> Figure:
    """A row per link that is significant for any label of ``hue``, in groups by lag."""
    links, series = _compared(result, hue, "strengths()")
    causes, effects, lags = (links[dim].values for dim in schema.LINK_DIMS)
    lag, cause, effect = np.nonzero(_links_to_compare(links, self_links).transpose(2, 0, 1))
    if lag.size > _MOST_LINKS:
        raise ValueError(
            f"{lag.size} links are significant, and {_MOST_LINKS} fit in a figure. "
            "Select some, as with .sel(effect=...) or .sel(lag=[0, 1])."
        )
    fields = {name: links[name].values[cause, effect, lag] for name in links.data_vars}
    names = [
        style.literal(f"{causes[i]} {_arrow_sign(kinds)} {effects[j]}")
        for i, j, kinds in zip(cause, effect, fields["link"], strict=True)
    ]
    size = (4.2, max(1.2, lag.size * (0.14 + 0.07 * len(series))))
    margin = (0.8 + 0.07 * max(map(len, names), default=0), 1.1)
    figure, (panel,) = open_panels(untitled(), size, margin, ax, heading(result, [hue]))

    rows = np.arange(lag.size)
    for k, (colour, marker) in enumerate(series.values()):
        y = rows + 0.75 * ((k + 0.5) / len(series) - 0.5)
        if "strength_low" in fields:
            panel.hlines(y, fields["strength_low"][:, k], fields["strength_high"][:, k], colour)
        _mark(panel, fields["strength"][:, k], y, fields["link"][:, k], colour, marker)
    for row in rows[::2]:
        panel.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
    groups, firsts, counts = np.unique(lag, return_index=True, return_counts=True)
    for first in firsts[1:]:
        panel.axhline(first - 0.5, color=style.INK, linewidth=0.6)
    if not lag.size:
        panel.text(0.5, 0.5, "no significant links", ha="center", transform=panel.transAxes)
    panel.axvline(0, color="grey", linewidth=0.6)
    panel.set_yticks(rows, names)
    panel.set_ylim(max(lag.size, 1) - 0.5, -0.5)
    panel.set_xlabel(style.quantity_label(links["strength"]), fontsize=style.FONT_SIZE)
    side = panel.secondary_yaxis("right")
    side.set_yticks(firsts + (counts - 1) / 2, [str(value) for value in lags[groups]])
    side.set_ylabel(style.lag_label(result), fontsize=style.FONT_SIZE)
    for axes in (panel, side):
        axes.tick_params(labelsize=style.FONT_SIZE)
        axes.tick_params(axis="y", length=0)
    style.add_legend(figure if ax is None else ax, _entries(series))
    return figure


def _compared(
    result: xr.Dataset, hue: str | None, purpose: str
) -> tuple[xr.Dataset, dict[str, tuple[str, str]]]:
    """The links in memory with one last dimension to compare, and its colours and markers."""
    links = link_arrays(result)
    check_dimension("hue", hue, schema.cell_dims(links))
    try:
        links = one_cell(links, purpose, keep=[hue])
    except ValueError as error:
        raise ValueError(f"{error} hue= compares the labels of one dimension.") from None
    links = links.drop_vars(["status", "pvalue", "link_frequency"], errors="ignore")
    if hue is None:
        return links.expand_dims("_hue", axis=-1).compute(), {"": (style.INK, "o")}
    labels = labels_along(links, hue)
    if len(labels) > _MOST_HUES:
        raise ValueError(
            f"hue={hue!r} has {len(labels)} labels, and {_MOST_HUES} can be told apart. "
            "Select some, or sum them all up with .causal.plot.graph()."
        )
    colours = style.line_colours(len(labels))
    looks = [(colour, _MARKERS[k % len(_MARKERS)]) for k, colour in enumerate(colours)]
    return links.compute(), dict(zip(labels, looks, strict=True))


def _links_to_compare(links: xr.Dataset, self_links: bool) -> NDArray[np.bool_]:
    """Mark, by cause, effect and lag, the links that are significant for any label."""
    causes, effects, lags = (links[dim].values for dim in schema.LINK_DIMS)
    shown = np.asarray(distinct_links(links).any(axis=-1))
    if not self_links:
        shown &= (causes[:, None] != effects)[..., None]
    # Labels may orient a lag-0 link differently; it is still one link with one strength.
    strength = links["strength"].values
    for i, j, lag in np.argwhere(shown & (lags == 0) & (causes[:, None] != effects)[..., None]):
        if effects[j] in causes and causes[i] in effects:
            mirror = np.argmax(causes == effects[j]), np.argmax(effects == causes[i]), lag
            same = np.allclose(strength[mirror], strength[i, j, lag], equal_nan=True)
            shown[i, j, lag] = not (shown[mirror] and same)
    return shown


def _mark(
    ax: Axes,
    x: NDArray[np.generic],
    y: NDArray[np.generic],
    kinds: NDArray[np.int8],
    colour: str,
    marker: str,
) -> None:
    """Filled markers for significant links and hollow ones for the others."""
    looks = {"significant": (kinds > Link.NONE, colour), "other": (kinds == Link.NONE, "white")}
    for gid, (chosen, face) in looks.items():
        ax.plot(x[chosen], y[chosen], marker, color=colour, mfc=face, markersize=4.5, gid=gid)


def _arrow_sign(kinds: NDArray[np.int8]) -> str:
    """The link's direction, where all that have it agree on one."""
    found = set(kinds[kinds > Link.NONE].tolist())
    return "→" if found == {Link.DIRECTED} else "←" if found == {Link.REVERSED} else "–"


def _entries(series: dict[str, tuple[str, str]]) -> dict[str, Artist]:
    def sample(colour: str, marker: str, face: str) -> Artist:
        return Line2D([], [], color=colour, marker=marker, mfc=face, markersize=5, linestyle="")

    entries = {label: sample(*look, look[0]) for label, look in series.items() if label}
    return entries | {
        "significant": sample(style.INK, "o", style.INK),
        "not significant": sample(style.INK, "o", "white"),
    }

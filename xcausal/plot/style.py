"""Colours, scales and text that all figures share."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from numpy.typing import ArrayLike, NDArray

from xcausal.results.schema import parameters
from xcausal.results.wording import lag_unit

FONT_SIZE = 9
SMALL_FONT_SIZE = 7.5
INK = "#333333"
# From the colour-blind safe sets of Okabe and Ito, and of Tol. Greys are kept for blank cells.
_CATEGORIES = (
    *("#009e73", "#eecc44", "#d55e00", "#0072b2", "#cc79a7", "#88ccee"),
    *("#332288", "#882255", "#999933", "#ffaabb", "#44bb99", "#663300"),
)
# Without the pale middle: a weak link still shows its sign, and never looks like a blank cell.
_DIVERGING = ListedColormap(
    colormaps["RdBu_r"](np.r_[np.linspace(0.03, 0.36, 128), np.linspace(0.64, 0.97, 128)])
)
_SEQUENTIAL = ListedColormap(_DIVERGING(np.arange(128, 256)))
_SIGNED_METHODS = ("pcmci", "pcmciplus", "ccf", "granger")


class Scale(NamedTuple):
    """Colours for numbers. ``extend`` names the ends beyond which there are values."""

    norm: Normalize
    colours: ListedColormap
    extend: str = "neither"

    def __call__(self, values: ArrayLike) -> NDArray[np.float64]:
        """RGBA along a last axis."""
        return np.asarray(self.colours(self.norm(np.atleast_1d(values))))


def category_colours(count: int) -> list[str]:
    """Distinct colours; the first ones do not depend on the count."""
    extra = colormaps["turbo"](np.linspace(0.05, 0.95, max(count - len(_CATEGORIES), 0)))
    return [*_CATEGORIES[:count], *map(to_hex, extra)]


def line_colours(count: int) -> list[str]:
    """Distinct colours for thin marks on white, the pale ones last."""
    order = (3, 2, 0, 4, 6, 8, 7, 11, 5, 1, 10, 9)
    return [_CATEGORIES[index] for index in order[:count]]


def strength_scale(
    result: xr.Dataset, values: ArrayLike, vmax: float | None, cover: float = 1.0
) -> Scale:
    """A scale over the share ``cover`` of the values: about zero, or from it if none has a sign."""
    shown = np.asarray(values, float)
    shown = shown[np.isfinite(shown)]
    if vmax is None:
        vmax = float(np.quantile(abs(shown), cover, method="higher")) if shown.size else 0.0
        vmax = vmax or 1.0
    elif not vmax > 0:
        raise ValueError(f"vmax={vmax} must be above 0.")
    has_sign = not str(parameters(result).get("test")).startswith(("cmi", "forest"))
    signed = (shown < 0).any() or (result.attrs["method"] in _SIGNED_METHODS and has_sign)
    low, high = (shown < -vmax).any(), (shown > vmax).any()
    extend = "both" if low and high else "min" if low else "max" if high else "neither"
    if signed:
        return Scale(Normalize(-vmax, vmax), _DIVERGING, extend)
    return Scale(Normalize(0, vmax), _SEQUENTIAL, extend)


def lag_scale(first: int, last: int) -> Scale:
    """One colour for each lag."""
    count = last - first + 1
    colours = ListedColormap(colormaps["viridis"](np.linspace(0.97, 0.12, count)))
    return Scale(BoundaryNorm(np.arange(first, last + 2) - 0.5, count), colours)


def literal(text: object) -> str:
    """Text that matplotlib prints as it is, rather than as a formula."""
    return str(text).replace("$", r"\$")


def wrapped(name: str, width: int = 14) -> str:
    """A long name on several lines, broken after underscores, hyphens and blanks."""
    lines = [""]
    for word in re.split(r"(?<=[_\s-])", name):
        if lines[-1].strip("_") and len(lines[-1] + word.rstrip("_ ")) > width:
            lines.append("")
        lines[-1] += word
    return "\n".join(line.rstrip() for line in lines)


def quantity_label(variable: xr.DataArray) -> str:
    """A variable's long name, with its units if it has any."""
    name, units = variable.attrs.get("long_name", variable.name), variable.attrs.get("units", "1")
    return literal(name if units in ("1", "") or units in name else f"{name} ({units})")


def lag_label(result: xr.Dataset) -> str:
    """The title of an axis of lags."""
    return f"lag ({lag_unit(result)})"


def add_colour_bar(scale: Scale, axes: list[Axes], label: str, **placement: Any) -> None:
    """One colour bar for several axes."""
    mappable = ScalarMappable(scale.norm, scale.colours)
    bar = axes[0].figure.colorbar(mappable, ax=axes, extend=scale.extend, **placement)
    bar.set_label(label, fontsize=FONT_SIZE)
    bar.ax.tick_params(labelsize=SMALL_FONT_SIZE)
    bar.minorticks_off()


def add_legend(
    owner: Figure | Axes, entries: Mapping[str, Artist], title: str | None = None
) -> Legend | None:
    """A legend under a figure or axes, in as many columns as fit."""
    if not entries:
        return None
    inches = owner.bbox.width / owner.figure.dpi - 0.3  # less a margin
    widths = [0.48 + 0.068 * len(label) for label in entries]
    columns = len(widths)
    while columns > 1 and sum(map(max, np.array_split(widths, columns))) > inches:
        columns -= 1
    rows = -(-len(widths) // columns)
    placement: dict[str, Any] = {"loc": "outside lower center"}
    if isinstance(owner, Axes):
        below = owner.get_tightbbox()
        drop = owner.transAxes.inverted().transform(below.p0)[1] if below else 0
        placement = {"loc": "upper center", "bbox_to_anchor": (0.5, drop)}
    legend = owner.legend(
        list(entries.values()),
        # The labels follow, since a legend may skip those that start with an underscore.
        ["label"] * len(entries),
        ncols=-(-len(entries) // rows),
        title=title and literal(title),
        fontsize=FONT_SIZE,
        title_fontsize=FONT_SIZE,
        frameon=False,
        columnspacing=1.4,
        handlelength=1.6,
        **placement,
    )
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set_text(literal(label))
    return legend

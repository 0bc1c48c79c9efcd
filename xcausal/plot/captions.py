"""Writing the names of sites and basins on a map, clear of each other."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox

from xcausal.plot.grids import Floats
from xcausal.plot.style import INK, SMALL_FONT_SIZE, literal

_MOST_NAMES = 30
# In points: a name's distance from its place, and the size of its letters.
_GAP, _LETTER, _LINE = 5.5, 0.62 * SMALL_FONT_SIZE, 1.15 * SMALL_FONT_SIZE
_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1))


def write_names(
    ax: Axes, names: Sequence[str], shares: Floats, inches: tuple[float, float]
) -> None:
    """Name places, given as shares of a map ``inches`` in size. One without room stays unnamed."""
    if not 0 < len(names) <= _MOST_NAMES:
        return
    frame = Bbox.from_bounds(0, 0, *np.multiply(inches, 72))
    places = shares * frame.size
    seen = [k for k, place in enumerate(places) if frame.contains(*place)]
    taken = [Bbox([places[k] - 0.7 * _GAP, places[k] + 0.7 * _GAP]) for k in seen]
    for k in seen:
        half = np.array([_LETTER * len(names[k]), _LINE]) / 2
        for x, y in _SIDES:
            centre = places[k] + (x, y) * (half + _GAP)
            box = Bbox([centre - half, centre + half])
            if all(frame.contains(*p) for p in box.get_points()) and not box.count_overlaps(taken):
                taken.append(box)
                text = ax.annotate(
                    literal(names[k]),
                    tuple(shares[k]),
                    (x * _GAP, y * _GAP),
                    xycoords="axes fraction",
                    textcoords="offset points",
                    ha=("center", "left", "right")[x],
                    va=("center", "bottom", "top")[y],
                )
                text.set(fontsize=SMALL_FONT_SIZE, color=INK, in_layout=False, zorder=4)
                text.set_path_effects([withStroke(linewidth=2, foreground="white")])
                break

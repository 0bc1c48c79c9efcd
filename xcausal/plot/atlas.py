"""Map panels that share one geometry, view and legend; and the map of any categories."""

from collections.abc import Mapping
from enum import Enum

import numpy as np
import xarray as xr
from cartopy.mpl.geoaxes import GeoAxes
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from xcausal.kernels.flags import Status
from xcausal.plot.geometry import Grid, Places, find_geometry
from xcausal.plot.names import heading
from xcausal.plot.panels import Facets, Layout, lay_out, open_panels
from xcausal.plot.style import INK, add_legend
from xcausal.results.reading import one_cell

_NARROWEST = 1.5  # inches, for which a tall map may grow taller


class Blank(Enum):
    """Why a cell has no value, with its colour."""

    NOT_SIGNIFICANT = "#dadada"
    UNTESTED = "#6e6e6e"
    PENDING = "#000000"
    NO_DATA = "#ffffff"


class Atlas:
    """A figure of maps on one geometry. ``margin`` is the room, in inches, for its keys."""

    def __init__(
        self,
        geometry: Grid | Places,
        layout: Layout,
        margin: tuple[float, float],
        heading: str,
        ax: Axes | None = None,
    ) -> None:
        if ax is not None and not isinstance(ax, GeoAxes):
            raise TypeError(
                "ax= needs axes with a map projection, as from "
                "plt.subplots(subplot_kw={'projection': cartopy.crs.EqualEarth()})."
            )
        self._dims, self._layout = geometry.dims, layout
        self._view = view = geometry.view(None if ax is None else ax.projection)
        most = 6.5 if len(layout.titles) == 1 else 4.0 if layout.columns < 3 else 3.0
        width = min(most, max(0.7 * most / view.aspect, min(_NARROWEST, most / view.aspect)))
        size = (width, width * view.aspect)
        self.figure, self.axes = open_panels(
            layout, size, margin, ax, heading, projection=view.projection
        )
        self._legend_owner = self.figure if ax is None else ax
        if ax is not None:
            width = min(ax.bbox.width, ax.bbox.height / view.aspect) / ax.figure.dpi
        self._paint, self.inches = geometry.painter(view, width), width
        self._blanks: set[Blank] = set()

    def flat(self, values: xr.Variable) -> NDArray[np.generic]:
        """A field's values in the order in which cells are painted."""
        return values.transpose(*self._dims).values.ravel()

    def draw(
        self,
        panel: int,
        colours: NDArray[np.float64],
        has_value: NDArray[np.bool_],
        tested: xr.Variable,
        status: xr.Variable,
    ) -> None:
        """Paint flat RGBA ``colours`` where a cell has a value, and elsewhere why it has none."""
        outcome = self.flat(status)
        reasons = {
            Blank.NO_DATA: outcome == Status.NO_DATA,
            Blank.PENDING: outcome == Status.PENDING,
            Blank.UNTESTED: ~self.flat(tested).astype(bool),
            Blank.NOT_SIGNIFICANT: np.True_,
        }
        painted, left = np.rint(colours * 255).astype(np.uint8), ~has_value
        for blank, applies in reasons.items():
            if (here := left & applies).any():
                painted[here] = np.rint(to_rgba_array(blank.value) * 255)
                self._blanks.add(blank)
                left = left & ~here
        self._paint(self.axes[panel], painted)
        columns = self._layout.columns
        edges = panel % columns == 0, panel + columns >= len(self.axes)
        self._view.frame(self.axes[panel], self.inches, *edges)

    def add_legend(self, colours: Mapping[str, str], title: str | None = None) -> None:
        """Explain the given colours, and the kinds of blank cell that were drawn."""
        blanks = {b.name.lower().replace("_", " "): b.value for b in Blank if b in self._blanks}
        entries = {
            label: Patch(facecolor=colour, edgecolor=INK, linewidth=0.5)
            for label, colour in {**colours, **blanks}.items()
        }
        add_legend(self._legend_owner, entries, title)


def category_map(
    result: xr.Dataset,
    codes: xr.Variable,
    categories: Mapping[int, tuple[str, str]],
    title: str,
    facets: Facets,
    ax: Axes | None = None,
    tested: xr.Variable | None = None,
) -> Figure:
    """Map integer ``codes``, on the dimensions of the result's ``status``.

    ``categories`` gives each code its label and colour. Any other code is "not significant" where
    ``tested`` (by default, where the status says so), and elsewhere shows the status.
    """
    geometry = find_geometry(result)
    status = result["status"].variable
    tested = status <= Status.PARTIAL if tested is None else tested
    fields = result[["status"]].assign(codes=codes, tested=tested)
    layout = lay_out(fields, facets, [str(dim) for dim in status.dims if dim not in geometry.dims])
    try:
        fields = one_cell(fields, "A map", keep=[*geometry.dims, *facets.dims]).compute()
    except ValueError as error:
        raise ValueError(f"{error} Or make panels with col= or row=.") from None

    atlas = Atlas(geometry, layout, (0.6, 1.0), heading(result, [*geometry.dims, *facets.dims]), ax)
    for panel, selection in enumerate(layout.selections):
        part = {name: fields.variables[name].isel(selection) for name in fields.data_vars}
        flat = atlas.flat(part["codes"])
        colours = np.zeros((flat.size, 4))
        for code, (_, colour) in categories.items():
            colours[flat == code] = to_rgba_array(colour)
        atlas.draw(panel, colours, colours[:, 3] > 0, part["tested"], part["status"])
    atlas.add_legend(dict(categories.values()), title)
    return atlas.figure

"""The plots that a result offers."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

import xarray as xr

from xcausal.plot.extra import require
from xcausal.plot.paths import PathPlots
from xcausal.results.compare import is_comparison, split_methods
from xcausal.results.selection import maps_in_view, refuse_empty

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Plots(PathPlots):
    """Figures of a result, as ``res.causal.plot``. Each method returns the matplotlib Figure."""

    def __init__(self, result: xr.Dataset) -> None:
        if is_comparison(result) and result["method"].ndim == 0:
            (result,) = split_methods(result).values()
        refuse_empty(result)
        self._result = result

    def __repr__(self) -> str:
        offered = ", ".join(f"{name}()" for name in dir(self) if not name.startswith("_"))
        return f"res.causal.plot offers {offered}"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        """Unlike xarray's ``plot``, this has no default figure."""
        raise TypeError(f"Choose a figure, as in res.causal.plot.driver_map(). {self!r}.")

    def maps(self, effect: str | None = None, *, vmax: float | None = None) -> Figure:
        """Map each driver's maximum strength beside its lag. Many drivers form a grid.

        Parameters
        ----------
        effect
            Which effect, if the result has several. Its own memory is mapped only when it is
            the sole cause, as after ``.sel(cause=effect)``.
        vmax
            The end of the strength scale. By default it covers 99% of the values.
        """
        require("matplotlib", "cartopy")
        from xcausal.plot.maps import strength_and_lag_maps

        return strength_and_lag_maps(maps_in_view(self._result), effect, vmax)

    def driver_map(
        self,
        effect: str | None = None,
        *,
        col: str | None = None,
        row: str | None = None,
        col_wrap: int | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Map the dominant driver. Each driver has one colour in every selection and panel.

        Parameters
        ----------
        effect
            Which effect, if the result has several.
        col, row
            Dimensions to spread over panels, such as "season" or "effect".
        col_wrap
            Panels in a row, with ``col`` alone.
        ax
            Axes to draw a single map on, made with a cartopy projection.
        """
        require("matplotlib", "cartopy")
        from xcausal.plot.maps import driver_map
        from xcausal.plot.panels import Facets

        facets = Facets(col, row, col_wrap).with_methods(self._result)
        return driver_map(maps_in_view(self._result), effect, facets, ax)

    def agreement_map(
        self,
        effect: str | None = None,
        *,
        cause: str | None = None,
        col: str | None = None,
        row: str | None = None,
        col_wrap: int | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Map the dominant driver that all, or most, methods of a comparison name.

        Parameters
        ----------
        effect
            Which effect, if the result has several.
        cause
            Map instead how many methods find a link from this cause.
        col, row
            Dimensions to spread over panels, such as "season".
        col_wrap
            Panels in a row, with ``col`` alone.
        ax
            Axes to draw a single map on, made with a cartopy projection.
        """
        require("matplotlib", "cartopy")
        from xcausal.plot.agreement import agreement_map
        from xcausal.plot.panels import Facets

        facets = Facets(col, row, col_wrap)
        return agreement_map(maps_in_view(self._result), cause, effect, facets, ax)

    def graph(
        self,
        *,
        col: str | None = None,
        row: str | None = None,
        col_wrap: int | None = None,
        min_share: float = 0.0,
        min_strength: float = 0.0,
        vmax: float | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the process graph: a node per variable and an arrow per linked pair.

        An arrow has the colour of the pair's strongest link and lists its lags, strongest first.
        A node has the colour of its self-dependence. Over several cells, width shows how many
        have the link, and colour is the mean over those. A comparison's methods stand side by side,
        each with a colour scale of its own.

        Parameters
        ----------
        col, row
            Dimensions to spread over panels, such as "season" or "site".
        col_wrap
            Panels in a row, with ``col`` alone.
        min_share
            Leave out links that a smaller share of the analysed cells have.
        min_strength
            Leave out links weaker than this. In long records nearly every link is significant.
        vmax
            The end of the strength scale. By default it covers the values.
        ax
            Axes to draw a single graph on.
        """
        require("matplotlib")
        from xcausal.plot.graphs import process_graph
        from xcausal.plot.panels import Facets

        facets = Facets(col, row, col_wrap).with_methods(self._result)
        return process_graph(self._result, facets, min_share, min_strength, vmax, ax)

    def time_series_graph(self, *, vmax: float | None = None, ax: Axes | None = None) -> Figure:
        """Draw one cell's links unrolled in time, a row per variable and a column per step.

        Links that end at the present are solid; their repeats at other steps are faint.

        Parameters
        ----------
        vmax
            The end of the strength scale. By default it covers the values.
        ax
            Axes to draw on.
        """
        require("matplotlib")
        from xcausal.plot.graphs import time_series_graph

        return time_series_graph(self._result, vmax, ax)

    def lag_functions(self, *, hue: str | None = None) -> Figure:
        """Plot strength against lag, a panel per pair. Significant links are filled.

        Parameters
        ----------
        hue
            A dimension whose labels are compared, such as "site". Without it, one cell.
        """
        require("matplotlib")
        from xcausal.plot.lags import lag_functions

        return lag_functions(self._result, hue)

    def strengths(
        self, *, hue: str | None = None, self_links: bool = False, ax: Axes | None = None
    ) -> Figure:
        """Compare link strengths side by side, grouped by lag, with intervals where present.

        A link is shown if it is significant for any label of ``hue``, and hollow where it is not.

        Parameters
        ----------
        hue
            A dimension whose labels are compared, such as "site". Without it, one cell.
        self_links
            Also show each variable's dependence on its own past.
        ax
            Axes to draw on.
        """
        require("matplotlib")
        from xcausal.plot.lags import strengths

        return strengths(self._result, hue, self_links, ax)

    def convergence(self, *, ax: Axes | None = None) -> Figure:
        """Draw one cell's cross-map skill against library size, from ``ccm(library_sizes=...)``."""
        require("matplotlib")
        from xcausal.plot.convergence import convergence

        return convergence(self._result, ax)

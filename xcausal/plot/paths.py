"""The plots that driver rankings, path analyses and effect sizes offer."""

from __future__ import annotations

from typing import TYPE_CHECKING

import xarray as xr

from xcausal.arguments import listing
from xcausal.kernels.flags import Status
from xcausal.plot.extra import require
from xcausal.results.reading import one_cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TREES = 'rank_drivers(..., model="tree")'


class PathPlots:
    """The part of ``res.causal.plot`` for `rank_drivers`, `path_analysis` and `effects`."""

    _result: xr.Dataset

    def importance(self, *, ax: Axes | None = None) -> Figure:
        """Plot one cell's importance against lag, a line per driver."""
        cell = self._one_cell("importance()", "importance", "rank_drivers")
        from xcausal.plot.trees import importance

        return importance(cell, ax)

    def pruning_curve(self, *, ax: Axes | None = None) -> Figure:
        """Plot one cell's cross-validated error against the size of its tree."""
        cell = self._one_cell("pruning_curve()", "cv_error", _TREES)
        from xcausal.plot.trees import pruning_curve

        return pruning_curve(cell, ax)

    def tree(self, *, ax: Axes | None = None) -> Figure:
        """Draw one cell's pruned tree. Steps that meet a condition go left."""
        cell = self._one_cell("tree()", "node_driver", _TREES)
        from xcausal.plot.trees import tree

        return tree(cell, ax)

    def path_diagram(self, *, ax: Axes | None = None) -> Figure:
        """Draw one cell's structure, with each link's effect, interval and lag.

        A link that is not part of the structure is faint, and one without a direction has no head.
        """
        cell = self._one_cell("path_diagram()", "structure", "path_analysis")
        from xcausal.plot.path_figures import path_diagram

        return path_diagram(cell, ax)

    def structure_map(
        self,
        *,
        named: bool = False,
        col: str | None = None,
        row: str | None = None,
        col_wrap: int | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Map the structure of each cell.

        Parameters
        ----------
        named
            Tell structures apart by their drivers' names, rather than as first and second.
        col, row, col_wrap, ax
            As for `driver_map`.
        """
        result = self._one_effect("structure_map()", "structure", "path_analysis", "cartopy")
        from xcausal.plot.panels import Facets
        from xcausal.plot.structures import structure_map

        return structure_map(result, named, Facets(col, row, col_wrap), ax)

    def effect_functions(self) -> Figure:
        """Plot one cell's total and direct effects against lag, a panel per pair."""
        self._check("effect_functions()", "total_identified", "effects")
        from xcausal.plot.path_figures import effect_functions

        return effect_functions(one_cell(self._result, "effect_functions()").compute())

    def _check(self, plot: str, variable: str, method: str, *libraries: str) -> None:
        require("matplotlib", *libraries)
        if variable not in self._result:
            raise ValueError(
                f"{plot} needs {variable!r}, from {method}, but this result of "
                f"{self._result.attrs['method']} holds {listing(self._result.data_vars)}."
            )

    def _one_effect(self, plot: str, variable: str, method: str, *libraries: str) -> xr.Dataset:
        self._check(plot, variable, method, *libraries)
        result = self._result
        if result.sizes.get("effect", 1) > 1:
            raise ValueError(
                f"{plot} takes one effect, but the result has {listing(result['effect'].values)}. "
                "Choose one with .sel(effect=...)."
            )
        return result.isel(effect=0, missing_dims="ignore")

    def _one_cell(self, plot: str, variable: str, method: str) -> xr.Dataset:
        cell = one_cell(self._one_effect(plot, variable, method), plot).compute()
        if (status := Status(cell["status"].item())) > Status.PARTIAL:
            raise ValueError(
                f"{plot} has nothing to draw: this cell's status is {status.name.lower()}. "
                "Choose another."
            )
        return cell

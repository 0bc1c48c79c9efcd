"""Spreading dimensions of a result over the panels of a figure."""

import functools
from collections.abc import Collection, Hashable
from itertools import product
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xcausal.arguments import check_choice, check_count
from xcausal.plot.names import labels_along
from xcausal.plot.style import FONT_SIZE, literal
from xcausal.results.compare import is_comparison

MAX_PANELS = 120
_LEAST_WIDTH = 3.5  # inches, so that a legend fits under a narrow panel


class Facets(NamedTuple):
    """Which dimensions run along the columns and rows of panels."""

    col: str | None = None
    row: str | None = None
    col_wrap: int | None = None

    @property
    def dims(self) -> list[str]:
        """The dimensions in use, the slower first."""
        return [dim for dim in (self.row, self.col) if dim is not None]

    def with_methods(self, result: xr.Dataset) -> "Facets":
        """These facets, with a comparison's methods along the free direction. They never mix."""
        if not is_comparison(result) or "method" in self.dims:
            return self
        if self.col is not None and self.row is not None:
            raise ValueError("The methods need col= or row=. Leave one of them out.")
        return self._replace(col="method") if self.col is None else self._replace(row="method")


class Layout(NamedTuple):
    """Panels in reading order: what each shows, for ``isel``, and its title."""

    selections: list[dict[Hashable, int]]
    titles: list[str]
    columns: int


def lay_out(data: xr.Dataset, facets: Facets, available: Collection[str]) -> Layout:
    """Check the facets against the dimensions available for panels, and list the panels."""
    for argument, dim in (("col", facets.col), ("row", facets.row)):
        check_dimension(argument, dim, available)
    if facets.col is not None and facets.col == facets.row:
        raise ValueError(f"col and row are both {facets.col!r}. Give it to one of them.")
    labels = [labels_along(data, dim) for dim in facets.dims]
    places = list(product(*(range(len(along)) for along in labels)))
    if len(places) > MAX_PANELS:
        raise ValueError(
            f"That makes {len(places)} panels, and the limit is {MAX_PANELS}. Select fewer first."
        )
    columns = 1 if facets.col is None else data.sizes[facets.col]
    if facets.col_wrap is not None:
        if facets.col is None or facets.row is not None:
            raise ValueError("col_wrap works with col= alone, without row=.")
        columns = min(columns, check_count("col_wrap", facets.col_wrap, least=1))
    elif facets.row is None and columns > 4:
        columns = 3 if columns in (5, 6, 9) else 4
    selections = [dict[Hashable, int](zip(facets.dims, place, strict=True)) for place in places]
    return Layout(selections, [", ".join(parts) for parts in product(*labels)], columns)


def check_dimension(argument: str, dim: str | None, available: Collection[str]) -> None:
    """Refuse a dimension that is not there to be spread out."""
    if dim is None:
        return
    if not available:
        raise ValueError(f"{argument}={dim!r}: the result has no dimension left for that.")
    check_choice(argument, dim, available)


def open_panels(
    layout: Layout,
    size: tuple[float, float],
    margin: tuple[float, float],
    ax: Axes | None = None,
    heading: str = "",
    **subplot: Any,
) -> tuple[Figure, list[Axes]]:
    """Titled axes of ``size`` inches each, in a figure with ``margin`` to spare; or just ``ax``.

    The ``heading`` stands over the figure, or over ``ax``.
    """
    count, columns = len(layout.titles), layout.columns
    titles = layout.titles
    if ax is None:
        rows = -(-count // columns)
        height = size[1] + (0.3 if any(layout.titles) else 0)
        inches = (
            max(columns * size[0] + margin[0], _LEAST_WIDTH),
            rows * height + margin[1] + 0.25 * bool(heading),
        )
        figure = plt.figure(figsize=inches, layout="compressed")
        if heading:
            figure.suptitle(literal(heading), fontsize=FONT_SIZE + 1, fontweight="bold", wrap=True)
        grid = figure.add_gridspec(rows, columns)
        axes = [figure.add_subplot(grid[place], **subplot) for place in range(count)]
    elif count > 1:
        raise ValueError("ax= holds one panel. Leave it out, or leave out col= and row=.")
    else:
        figure, axes = ax.figure.figure, [ax]
        titles = [titles[0] or ("" if ax.get_title() else heading)]
    vars(figure)["_repr_mimebundle_"] = functools.partial(_shown_once, figure)
    for panel, title in zip(axes, titles, strict=True):
        if title:
            # A fixed height spares matplotlib a search that fails beside hidden map labels.
            panel.set_title(literal(title), fontsize=FONT_SIZE + 1, y=1)
    return figure, axes


def _shown_once(figure: Figure, **_: object) -> None:
    """IPython calls this to show a cell's value; left open, the figure would follow again."""
    if plt.get_backend().endswith("inline"):
        plt.close(figure)


def untitled(count: int = 1, columns: int = 1) -> Layout:
    """Panels that the caller fills and labels itself."""
    return Layout([{}] * count, [""] * count, columns)

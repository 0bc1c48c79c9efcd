"""A result's links in the forms that pandas, networkx and tigramite use."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from xcausal.arguments import listing
from xcausal.kernels.flags import Link
from xcausal.results import schema
from xcausal.results.reading import MEASURES, distinct_links, link_arrays, one_cell, variable_names
from xcausal.results.schema import LINK_DIMS

if TYPE_CHECKING:
    import networkx

# Just above where float32 loses its digits, and then reads as an impossible 0.
_LEAST_PVALUE = np.float32(1e-37)
# Links held in memory at once while a table is gathered.
_SLAB_LINKS = 4_000_000
_TIGRAMITE_MARKS = {
    Link.DIRECTED: "-->",
    Link.REVERSED: "<--",
    Link.UNDIRECTED: "o-o",
    Link.CONFLICT: "x-x",
}


def to_dataframe(result: xr.Dataset) -> pd.DataFrame:
    """List the significant links, one to a row.

    Returns
    -------
    pandas.DataFrame
        The cell's coordinates, ``cause``, ``effect``, ``lag``, ``kind``, ``strength`` and
        ``pvalue``, with intervals and ``link_frequency`` where the result has them. A lag-0 link
        appears once. Its ``kind`` is "directed", "undirected" or "conflict"; or "reversed" if it
        points from ``effect`` to a ``cause`` that is not among the result's effects. A
        ``pvalue`` of 1e-37 means that or less, since results hold single precision.
    """
    links = link_arrays(result)
    dims = links["link"].dims
    found = pd.concat(_found_links(links), ignore_index=True)
    places = {dim: found.pop(axis).to_numpy() for axis, dim in enumerate(dims)}
    # By cell first, so that the order does not depend on chunks.
    by_cell = [*dims[len(LINK_DIMS) :], *LINK_DIMS]
    order = np.lexsort([places[dim] for dim in reversed(by_cell)])
    rows = {dim: xr.Variable("row", place[order]) for dim, place in places.items()}
    found = found.iloc[order].reset_index(drop=True)

    columns = {
        name: np.broadcast_to(label.isel(rows, missing_dims="ignore").values, len(found))
        for name, label in _labels(links).items()
    }
    if "pvalue" in found:
        found["pvalue"] = found["pvalue"].clip(lower=_LEAST_PVALUE)
    kinds = {kind.value: kind.name.lower() for kind in Link}
    return pd.DataFrame({**columns, "kind": found.pop("link").map(kinds), **found})


def to_networkx(result: xr.Dataset) -> networkx.MultiDiGraph:
    """Give the network of one cell as a graph.

    Returns
    -------
    networkx.MultiDiGraph
        A node per variable and an edge per significant link, keyed by its lag, with ``lag``,
        ``kind``, ``strength`` and ``pvalue`` as attributes. An undirected or conflicting link is
        an edge each way.
    """
    try:
        import networkx
    except ImportError as error:
        raise ImportError("to_networkx needs networkx: pip install networkx") from error

    cell = one_cell(link_arrays(result), "to_networkx")
    graph = networkx.MultiDiGraph(method=result.attrs["method"])
    graph.add_nodes_from(variable_names(cell))
    table = to_dataframe(cell)
    for edge in table.filter(["cause", "effect", "lag", "kind", *MEASURES]).to_dict("records"):
        cause, effect = edge.pop("cause"), edge.pop("effect")
        if edge["kind"] == "reversed":
            cause, effect, edge["kind"] = effect, cause, "directed"
        graph.add_edge(cause, effect, key=edge["lag"], **edge)
        if edge["kind"] != "directed":
            graph.add_edge(effect, cause, key=edge["lag"], **edge)
    return graph


def to_tigramite(result: xr.Dataset) -> dict[str, Any]:
    """Give the whole network of one cell as tigramite's arrays.

    Returns
    -------
    dict
        ``graph``, ``val_matrix`` and ``p_matrix``, indexed by cause, effect and lag from 0, and
        ``var_names``. An untested link has no mark, a value of 0 and a p-value of 1.
    """
    cell = one_cell(link_arrays(result), "to_tigramite")
    causes, effects = cell["cause"].values.tolist(), cell["effect"].values.tolist()
    if set(causes) != set(effects):
        raise ValueError(
            f"to_tigramite needs the whole network, but the causes are {listing(causes)} and the "
            f"effects {listing(effects)}. Run the method without a target."
        )
    lags = np.arange(int(cell["lag"].max()) + 1)
    cell = cell.compute().reindex(effect=causes, lag=lags)
    graph = np.full(cell["link"].shape, "", "<U3")
    for kind, mark in _TIGRAMITE_MARKS.items():
        graph[cell["link"].values == kind] = mark
    # tigramite has no mark for a lag-0 link that a pairwise method finds both ways.
    forward = graph[:, :, 0] == "-->"
    graph[forward.T, 0] = np.where(forward[forward.T], "o-o", "<--")
    return {
        "graph": graph,
        "val_matrix": cell["strength"].fillna(0).values.astype(float),
        "p_matrix": cell["pvalue"].fillna(1).values.astype(float),
        "var_names": causes,
    }


def _found_links(links: xr.Dataset) -> Iterator[pd.DataFrame]:
    """Tables of the links' values, and of their positions in columns numbered by axis."""
    names = ["link", *(name for name in MEASURES if name in links)]
    for part in _slabs(links):
        slab = links[names].isel(part).compute()
        places = np.nonzero(distinct_links(slab))
        starts = [part[dim].start if dim in part else 0 for dim in links["link"].dims]
        positions = pd.DataFrame(np.transpose(places) + starts)
        yield positions.assign(**{name: slab[name].values[places] for name in names})


def _slabs(links: xr.Dataset) -> Iterator[dict[Hashable, slice]]:
    """Cut the cells along one dimension, between chunks so that none is computed twice."""
    link = links["link"]
    steps = {dim: link.chunksizes.get(dim, (1,) * link.sizes[dim]) for dim in link.dims[3:]}
    if not steps or not link.size:
        yield {}
        return
    dim = max(steps, key=lambda dim: len(steps[dim]))
    size, start = link.sizes[dim], 0
    for stop in np.cumsum(steps[dim]).tolist():
        if (stop - start) * (link.size // size) >= _SLAB_LINKS or stop == size:
            yield {dim: slice(start, stop)}
            start = stop


def _labels(links: xr.Dataset) -> dict[Hashable, xr.Variable]:
    """What identifies a link: its cell's coordinates or position, then cause, effect and lag."""
    labels: dict[Hashable, xr.Variable] = {
        dim: xr.Variable(dim, np.arange(links.sizes[dim])) for dim in schema.cell_dims(links)
    }
    for name, coord in links.coords.variables.items():
        is_geometry = name == "outline" or {"grid_mapping_name", "crs_wkt"} & set(coord.attrs)
        if name not in LINK_DIMS and not is_geometry:
            labels[name] = coord.to_base_variable()
    return labels | {dim: links[dim].variable.to_base_variable() for dim in LINK_DIMS}

"""When the Zarr stores behind a dask graph last changed.

dask names a store by its folder's date, which a rewritten chunk leaves as it was.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zarr
from dask.highlevelgraph import HighLevelGraph
from zarr.storage import LocalStore


def last_change(graph: Any) -> int:
    """In nanoseconds; zero where the graph reads no store on a file system."""
    files = (path for folder in set(_array_folders(graph)) for path in folder.rglob("*"))
    return max((path.stat().st_mtime_ns for path in files), default=0)


def _array_folders(graph: Any) -> Iterator[Path]:
    for name, layer in graph.layers.items() if isinstance(graph, HighLevelGraph) else ():
        # dask keeps each array that it reads from in a layer of its own.
        array = _innermost(layer[name]) if name.startswith("original-") else None
        if isinstance(array, zarr.Array) and isinstance(array.store, LocalStore):
            yield array.store.root / array.path


def _innermost(array: Any) -> Any:
    """Without xarray's wrappers for indexing and decoding."""
    while hasattr(array, "array"):
        array = array.array
    return getattr(array, "_array", array)

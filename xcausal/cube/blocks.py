"""Reading arrays block by block, and applying a function to the blocks."""

import functools
import hashlib
import io
import math
import pickle
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.namedarray.parallelcompat import get_chunked_array_type

from xcausal.cube.variables import MissingValues, mask_fills

READ_SIZE = 8_000_000  # values read from a file at once
_BLOCK_SIZE = 64_000_000  # values that one task may hold


def in_memory(variable: xr.Variable) -> bool:
    """Whether the values are neither in a file nor in dask. xarray has no public way to ask."""
    return variable._in_memory


def file_chunks(variable: xr.Variable) -> dict[Hashable, int]:
    """The chunks in which a file stores a variable; none once it is in memory."""
    stored = {} if in_memory(variable) else variable.encoding.get("preferred_chunks", {})
    return {dim: int(np.max(size)) for dim, size in stored.items() if dim in variable.dims}


def in_chunks(variable: xr.Variable, chunks: Mapping[Any, Any]) -> xr.Variable:
    """The variable in dask. xarray would name a file anew each time, so no job could resume."""
    if in_memory(variable):
        return variable.chunk(chunks)
    recipe = io.BytesIO()
    try:
        source = variable.encoding["source"]
        _WithoutIds(recipe).dump((source, Path(source).stat().st_mtime_ns, variable._data, chunks))
    except (KeyError, OSError, TypeError, NotImplementedError):  # no file, or only an open handle
        return variable.chunk(chunks)
    return variable.chunk(chunks, name=f"read-{hashlib.sha256(recipe.getvalue()).hexdigest()}")


class _WithoutIds(pickle.Pickler):
    """Leaves out the random names of open files and locks."""

    def persistent_id(self, part: Any) -> Any:
        if isinstance(part, xr.backends.CachingFileManager):
            return repr((part._args, part._kwargs))
        return "lock" if hasattr(part, "locked") else None


def lazy_values(
    array: xr.DataArray, missing_values: MissingValues, along: Hashable = None
) -> xr.Variable:
    """An array's values with NaN for fills. What is still in a file stays there until needed.

    Blocks of a file extend first ``along`` that dimension, and then as the values are stored.
    """
    variable = array.variable
    if variable.chunks is None and not in_memory(variable):
        stored = file_chunks(variable)
        chunks = {dim: min(stored.get(dim, 1), size) for dim, size in variable.sizes.items()}
        # Whole stored chunks, so that none is decompressed twice.
        for dim in sorted(variable.dims, key=lambda dim: dim == along)[::-1]:
            room = max(READ_SIZE // max(math.prod(chunks.values()), 1), 1)
            chunks[dim] = min(chunks[dim] * room, variable.sizes[dim])
        variable = in_chunks(variable, chunks)
    masked = mask_fills(variable, missing_values)
    spent = ("_FillValue", "missing_value")
    attrs = {key: value for key, value in array.attrs.items() if key not in spent}
    return xr.Variable(masked.dims, masked.data, attrs)


def map_along(
    function: Callable[[NDArray], NDArray],
    variable: xr.Variable,
    dims: Sequence[Hashable],
    sizes: Mapping[Any, int],
    dtype: Any,
) -> xr.Variable:
    """Replace ``dims`` by no more dimensions, those in ``sizes``; lazy where the variable is.

    The function gets and returns three axes: what lies before ``dims``, they, and what lies after.
    ``apply_ufunc`` would move them last, a copy that costs several times the reading.
    """
    axis = min(variable.get_axis_num(dims))
    kept = [dim for dim in variable.dims if dim not in dims]
    variable = variable.transpose(*kept[:axis], *dims, *kept[axis:])
    spare = len(dims) - len(sizes)
    shape = (*sizes.values(), *[1] * spare)
    apply = functools.partial(_on_three_axes, function=function, axis=axis, shape=shape)
    if variable.chunks is None:
        data = apply(variable.values)
    else:
        length = max(math.prod(shape), math.prod(variable.sizes[dim] for dim in dims))
        data = variable.chunk({**_split(variable, kept, length), **dict.fromkeys(dims, -1)}).data
        chunks = (*data.chunks[:axis], *shape, *data.chunks[axis + len(dims) :])
        data = get_chunked_array_type(data).map_blocks(apply, data, dtype=dtype, chunks=chunks)
    data = data[(slice(None),) * (axis + len(sizes)) + (0,) * spare]
    return xr.Variable([*kept[:axis], *sizes, *kept[axis:]], data)


def _split(variable: xr.Variable, dims: Sequence[Hashable], length: int) -> dict[Hashable, int]:
    """Smaller chunks along the leading ``dims``, if a block ``length`` deep would be too large."""
    chunks = {dim: max(variable.chunksizes[dim]) for dim in dims}
    split = {}
    for dim in dims:
        pieces = math.ceil(length * math.prod(chunks.values()) / _BLOCK_SIZE)
        if pieces > 1:
            split[dim] = chunks[dim] = max(chunks[dim] // pieces, 1)
    return split


def _on_three_axes(
    values: NDArray, function: Callable[[NDArray], NDArray], axis: int, shape: tuple[int, ...]
) -> NDArray:
    if not values.size:  # a trial call, which must not reach a kernel
        return values
    before, after = values.shape[:axis], values.shape[axis + len(shape) :]
    result = function(values.reshape(math.prod(before), -1, math.prod(after)))
    return result.reshape(*before, *shape, *after)


def as_slice(places: NDArray[np.intp]) -> slice | NDArray[np.intp]:
    """Consecutive positions as a slice, which copies nothing."""
    steps = np.diff(places)
    if (steps == 1).all():
        return slice(places[0], places[-1] + 1)
    if (steps == -1).all():
        return slice(places[0], places[-1] - 1 if places[-1] else None, -1)
    return places

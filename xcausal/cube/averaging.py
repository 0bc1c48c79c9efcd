"""Weighted means that leave missing values out, for periods, grids and basins alike."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csr_array

from xcausal.cube.variables import MissingValues, mask_fills
from xcausal.kernels.compiling import Floats, Ints, kernel

_READ_SIZE = 8_000_000  # values read from a file at once
_BLOCK_SIZE = 64_000_000  # values that one task may hold
_SLAB_SIZE = 2048  # values that stay in the processor's cache
_SIGNS = {"mean": 0.0, "min": -1.0, "max": 1.0}


def lazy_values(array: xr.DataArray, missing_values: MissingValues) -> xr.Variable:
    """An array's values with NaN for fills. What is still in a file stays there until needed."""
    variable = array.variable
    if variable.chunks is None and not variable._in_memory:
        stored = variable.encoding.get("preferred_chunks", {})
        chunks = {dim: min(stored.get(dim, 1), size) for dim, size in variable.sizes.items()}
        # Whole stored chunks, so that none is decompressed twice.
        for dim in reversed(variable.dims):
            room = max(_READ_SIZE // max(math.prod(chunks.values()), 1), 1)
            chunks[dim] = min(chunks[dim] * room, variable.sizes[dim])
        variable = variable.chunk(chunks)
    masked = mask_fills(variable, missing_values)
    spent = ("_FillValue", "missing_value")
    attrs = {key: value for key, value in array.attrs.items() if key not in spent}
    return xr.Variable(masked.dims, masked.data, attrs)


def weighted_mean(
    variable: xr.Variable,
    dims: Sequence[Hashable],
    weights: csr_array,
    sizes: Mapping[Any, int],
    *,
    least: float = 0.0,
    how: str = "mean",
) -> xr.Variable:
    """Replace ``dims`` by the dimensions in ``sizes``; lazy where the variable is.

    ``weights`` has a row for each output and a column for each input, both in C order. An output
    whose valid inputs weigh less than ``least`` is missing. ``how`` may also be "min" or "max".
    """
    first, *others = sizes
    row_size = math.prod(sizes[dim] for dim in others)
    groups = _group_by_chunk(variable, dims, weights, row_size)
    parts = [
        _reduce_box(
            variable,
            dims,
            weights[(group[:, None] * row_size + np.arange(row_size)).ravel()],
            {**sizes, first: group.size},
            least,
            how,
        )
        for group in groups
    ]
    result = parts[0]
    if len(parts) > 1:
        result = xr.Variable.concat(parts, first).isel({first: np.argsort(np.concatenate(groups))})
    at = min(variable.get_axis_num(dims))
    kept = [dim for dim in variable.dims if dim not in dims]
    result = result.transpose(*kept[:at], *sizes, *kept[at:])
    return xr.Variable(result.dims, result.data, variable.attrs)


def _group_by_chunk(
    variable: xr.Variable, dims: Sequence[Hashable], weights: csr_array, row_size: int
) -> list[NDArray[np.intp]]:
    """Outputs that start in the same chunks, so that no task needs the whole of a long axis."""
    starts = weights.indptr[::row_size]
    filled = np.flatnonzero(np.diff(starts))
    if variable.chunks is None or not filled.size:
        return [np.arange(starts.size - 1)]
    stride = math.prod(variable.sizes[dim] for dim in dims[1:])
    first_input = np.minimum.reduceat(weights.indices, starts[filled]) // stride
    ends = np.cumsum(variable.chunksizes[dims[0]])
    band = np.searchsorted(ends, first_input, side="right")
    # Small chunks share a task: each group costs as much to plan as to compute.
    band //= max(_READ_SIZE * ends.size // variable.size, 1)
    nearest_filled = np.searchsorted(filled, np.arange(starts.size - 1)).clip(max=filled.size - 1)
    return [np.flatnonzero(band[nearest_filled] == label) for label in np.unique(band)]


def _reduce_box(
    variable: xr.Variable,
    dims: Sequence[Hashable],
    weights: csr_array,
    sizes: Mapping[Any, int],
    least: float,
    how: str,
) -> xr.Variable:
    """Reduce the part of the input that holds every weight."""
    shape = [variable.sizes[dim] for dim in dims]
    places = np.unravel_index(weights.indices if weights.nnz else [0], shape)
    box = {
        dim: _extent(variable, dim, at, len(dims) > 1) for dim, at in zip(dims, places, strict=True)
    }
    part = variable.isel(box)
    if weights.nnz and part.shape != variable.shape:
        within = [at - extent.start for at, extent in zip(places, box.values(), strict=True)]
        columns = np.ravel_multi_index(within, [part.sizes[dim] for dim in dims])
        weights = csr_array((weights.data, columns, weights.indptr), weights.shape)
    if part.chunks is not None:
        block = [part.sizes[d] if d in dims else max(part.chunksizes[d]) for d in part.dims]
        split = dict.fromkeys(part.dims, "auto") if math.prod(block) > _BLOCK_SIZE else {}
        part = part.chunk({**split, **dict.fromkeys(dims, -1)})
    return xr.apply_ufunc(
        _reduce,
        part,
        kwargs={
            "axis": min(part.get_axis_num(dims)),
            "n_dims": len(dims),
            "weights": weights,
            "shape": tuple(sizes.values()),
            "least": least,
            "how": how,
        },
        input_core_dims=[list(dims)],
        output_core_dims=[list(sizes)],
        exclude_dims=set(dims),
        dask="parallelized",
        dask_gufunc_kwargs={"output_sizes": dict(sizes), "meta": np.empty(0, part.dtype)},
    )


def _extent(variable: xr.Variable, dim: Hashable, places: NDArray[np.intp], widen: bool) -> slice:
    """The range that holds the places; widened to whole chunks, it is read without a copy."""
    first, stop = int(places.min()), int(places.max()) + 1
    if not widen:
        return slice(first, stop)
    ends = np.cumsum([0, *variable.chunksizes.get(dim, [variable.sizes[dim]])])
    return slice(int(ends[ends <= first][-1]), int(ends[ends >= stop][0]))


def _reduce(
    values: NDArray,
    axis: int,
    n_dims: int,
    weights: csr_array,
    shape: tuple[int, ...],
    least: float,
    how: str,
) -> NDArray:
    # The reduced dimensions go back to where they lie in memory.
    before, after = values.shape[:axis], values.shape[axis:-n_dims]
    values = np.moveaxis(values, range(-n_dims, 0), range(axis, axis + n_dims))
    values = np.ascontiguousarray(values).reshape(math.prod(before), -1, math.prod(after))
    result = np.empty((len(values), weights.shape[0], values.shape[2]), values.dtype)
    rows = weights.indptr.astype(np.int64), weights.indices.astype(np.uint32), weights.data
    least *= 1 - 1e-9
    if how == "mean" and values.shape[2] == 1:
        _mean_of_maps(values[:, :, 0], *rows, least, result[:, :, 0])
    else:
        _reduce_side_by_side(values, *rows, least, _SIGNS[how], np.empty((2, _SLAB_SIZE)), result)
    result = result.reshape(*before, *shape, *after)
    return np.moveaxis(result, range(axis, axis + len(shape)), range(-len(shape), 0))


@kernel
def _mean_of_maps(
    values: NDArray, starts: Ints, columns: NDArray, weights: Floats, least: float, out: NDArray
) -> None:
    for step in range(len(values)):
        for row in range(starts.size - 1):
            total = valid = 0.0
            for entry in range(starts[row], starts[row + 1]):
                value = values[step, columns[entry]]
                if not np.isnan(value):
                    total += weights[entry] * value
                    valid += weights[entry]
            out[step, row] = total / valid if valid > least else np.nan


@kernel
def _reduce_side_by_side(
    values: NDArray,
    starts: Ints,
    columns: NDArray,
    weights: Floats,
    least: float,
    sign: float,
    workspace: Floats,
    out: NDArray,
) -> None:
    """Reduce the middle axis: to its mean, or with a ``sign``, to its extreme of that sign."""
    total, valid = workspace[0], workspace[1]
    for outer in range(len(values)):
        for first in range(0, values.shape[2], total.size):
            width = min(total.size, values.shape[2] - first)
            for row in range(starts.size - 1):
                for cell in range(width):
                    total[cell], valid[cell] = -np.inf if sign else 0.0, 0.0
                for entry in range(starts[row], starts[row + 1]):
                    slab, weight = values[outer, columns[entry], first:], weights[entry]
                    for cell in range(width):
                        known = not np.isnan(slab[cell])
                        valid[cell] += weight if known else 0.0
                        if not sign:
                            total[cell] += weight * slab[cell] if known else 0.0
                        elif sign * slab[cell] > total[cell]:
                            total[cell] = sign * slab[cell]
                target = out[outer, row, first:]
                for cell in range(width):
                    reduced = sign * total[cell] if sign else total[cell] / valid[cell]
                    target[cell] = reduced if valid[cell] > least else np.nan

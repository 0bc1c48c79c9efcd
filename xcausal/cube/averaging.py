"""Weighted means that leave missing values out: the one reduction behind periods, grids and basins."""

import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csr_array

from xcausal.cube.variables import MissingValues, mask_fills

_READ_SIZE = 8_000_000  # values read from a file at once
_BLOCK_SIZE = 64_000_000  # values that one task may hold
_SLAB_SIZE = 250_000  # values that stay in the processor's cache
_EXTREMES = {"min": np.fmin, "max": np.fmax}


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
    sizes: Mapping[Hashable, int],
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
    sizes: Mapping[Hashable, int],
    least: float,
    how: str,
) -> xr.Variable:
    """Reduce the smallest box of the input that holds every weight."""
    shape = [variable.sizes[dim] for dim in dims]
    needed = np.zeros(weights.shape[1], bool)
    needed[weights.indices if weights.nnz else 0] = True
    columns = (np.cumsum(needed, dtype=weights.indices.dtype) - 1)[weights.indices]
    places = np.nonzero(needed.reshape(shape))
    box = [slice(int(place.min()), int(place.max()) + 1) for place in places]
    used = np.flatnonzero(needed.reshape(shape)[tuple(box)])
    weights = csr_array((weights.data, columns, weights.indptr), (weights.shape[0], used.size))

    part = variable.isel(dict(zip(dims, box, strict=True)))
    if part.chunks is not None:
        block = [part.sizes[d] if d in dims else max(part.chunksizes[d]) for d in part.dims]
        split = dict.fromkeys(part.dims, "auto") if math.prod(block) > _BLOCK_SIZE else {}
        part = part.chunk({**split, **dict.fromkeys(dims, -1)})
    return xr.apply_ufunc(
        _reduce,
        part,
        kwargs={
            "n_dims": len(dims),
            "used": used,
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


def _reduce(
    values: NDArray,
    n_dims: int,
    used: NDArray[np.intp],
    weights: csr_array,
    shape: tuple[int, ...],
    least: float,
    how: str,
) -> NDArray:
    outer = values.shape[:-n_dims]
    inputs = values.reshape(math.prod(outer), -1).T
    result = np.full((weights.shape[0], inputs.shape[1]), np.nan, values.dtype)
    full_weight = weights.sum(axis=1)[:, None]
    filled = np.flatnonzero(np.diff(weights.indptr))
    # Maps are reduced one at a time, and series many side by side, as each lies in memory.
    width = max(_SLAB_SIZE // used.size, 1 if inputs.flags.f_contiguous else 256)
    for start in range(0, inputs.shape[1], width):
        slab, out = inputs[:, start : start + width], result[:, start : start + width]
        slab = slab.take(used, axis=0) if used.size < len(slab) else slab
        missing = np.isnan(slab)
        gaps = missing.any()
        weight = weights @ (~missing).astype(np.float64) if gaps else full_weight
        enough = weight > least * (1 - 1e-9)
        if how == "mean":
            total = weights @ (np.where(missing, 0, slab) if gaps else slab).astype(np.float64)
            np.divide(total, weight, out=out, where=enough, casting="same_kind")
        elif filled.size:
            out[filled] = _EXTREMES[how].reduceat(slab[weights.indices], weights.indptr[filled])
            np.copyto(out, np.nan, where=~enough)
    return result.T.reshape(*outer, *shape)

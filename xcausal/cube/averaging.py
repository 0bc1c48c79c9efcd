"""Weighted means that leave missing values out, for periods, grids and basins alike."""

import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csr_array

from xcausal.cube import blocks
from xcausal.kernels.compiling import Floats, Ints, kernel
from xcausal.kernels.lanes import LANES, lanes, spread, where

_SLAB_SIZE = 2048  # values that stay in the processor's cache
_SIGNS = {"mean": 0.0, "min": -1.0, "max": 1.0}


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
    last_input = np.maximum.reduceat(weights.indices, starts[filled]) // stride
    if ends.size > 1 and len(dims) == 1 and np.median(last_input - first_input) > ends[-1] / 2:
        # Each output draws on the whole axis, as in a climatology, so each gathers its own inputs.
        return list(np.arange(starts.size - 1)[:, None])
    band = np.searchsorted(ends, first_input, side="right")
    # Small chunks share a task: each group costs as much to plan as to compute.
    band //= max(blocks.READ_SIZE * ends.size // variable.size, 1)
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
    box = {dim: _extent(variable, dim, at) for dim, at in zip(dims, places, strict=True)}
    if len(dims) == 1 and variable.chunks is not None:
        box = {dims[0]: np.unique(places[0])}
    part = variable.isel({dim: blocks.as_slice(chosen) for dim, chosen in box.items()})
    if weights.nnz and part.shape != variable.shape:
        within = list(map(np.searchsorted, box.values(), places))
        columns = np.ravel_multi_index(within, [part.sizes[dim] for dim in dims])
        weights = csr_array((weights.data, columns, weights.indptr), weights.shape)
    reduce = functools.partial(_reduce, weights=weights, least=least, how=how)
    return blocks.map_along(reduce, part, dims, sizes, part.dtype)


def _extent(variable: xr.Variable, dim: Hashable, places: NDArray[np.intp]) -> NDArray[np.intp]:
    """The positions of the whole chunks that span the places, which are read without a copy."""
    ends = np.cumsum([0, *variable.chunksizes.get(dim, [variable.sizes[dim]])])
    return np.arange(ends[ends <= places.min()][-1], ends[ends > places.max()][0])


def _reduce(values: NDArray, weights: csr_array, least: float, how: str) -> NDArray:
    values = np.ascontiguousarray(values)
    result = np.empty((len(values), weights.shape[0], values.shape[2]), values.dtype)
    rows = weights.indptr.astype(np.int64), weights.indices.astype(np.uint32), weights.data
    least *= 1 - 1e-9
    if how == "mean" and values.shape[2] == 1:
        _mean_of_maps(values.reshape(len(values), -1), *rows, least, result[:, :, 0])
    else:
        _reduce_side_by_side(values, *rows, least, _SIGNS[how], np.empty((2, _SLAB_SIZE)), result)
    return result


@kernel
def _mean_of_maps(
    values: NDArray, starts: Ints, columns: NDArray, weights: Floats, least: float, out: NDArray
) -> None:
    """Four maps at a time, which share their weights. Past the end, the last is repeated."""
    last = len(values) - 1
    for step in range(0, last + 1, LANES):
        a, b = values[step], values[min(step + 1, last)]
        c, d = values[min(step + 2, last)], values[min(step + 3, last)]
        for row in range(starts.size - 1):
            total = valid = spread(0.0)
            for entry in range(starts[row], starts[row + 1]):
                at, weight = columns[np.uint64(entry)], weights[np.uint64(entry)]
                four = lanes(a[at], b[at], c[at], d[at])
                total += where(four == four, weight * four, 0.0)
                valid += where(four == four, weight, 0.0)
            means = where(valid > least, total / valid, np.nan)
            for lane in range(min(LANES, last + 1 - step)):
                out[step + lane, row] = means[lane]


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

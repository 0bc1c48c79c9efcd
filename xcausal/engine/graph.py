"""The dask graph of a lazy run."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import normalize_token, tokenize
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from xcausal.cube.blocks import file_chunks, in_chunks
from xcausal.engine.blocks import MAX_BLOCK_BYTES, Chunks, cells_per_block, plan_chunks
from xcausal.engine.job import Job, run_block
from xcausal.kernels.cycles import Calendar


@normalize_token.register(Calendar)
def _calendar_token(calendar: Calendar) -> Any:
    """Without what BLAS derives from the rest, so that a job can resume on other processors."""
    return normalize_token((calendar.basis, calendar.season, calendar.phase))


@dataclass(frozen=True)
class Plan:
    """A lazy run. It travels with its graph, so that ``save`` can choose how to join time."""

    job: Job
    dims: tuple[Hashable, ...]  # the cells', the pooled one, time
    chunks: Chunks  # of the blocks, along the cells' dimensions
    inputs: Sequence[xr.Variable]  # dask-backed, as stored
    name: str

    def block_chunks(self, variable: xr.Variable) -> Chunks:
        """A variable's chunks once each holds whole series."""
        of_cells = dict(zip(self.dims, self.chunks, strict=False))
        return tuple(of_cells.get(dim, (size,)) for dim, size in variable.sizes.items())

    def series_chunks(self, variable: xr.Variable) -> Chunks:
        """Its stored chunks, joined along time only."""
        stored = variable.chunksizes
        return tuple(stored[d] if d in self.dims[:-2] else (n,) for d, n in variable.sizes.items())

    def is_scattered(self, variable: xr.Variable) -> bool:
        """Whether joining time within one stored tile would take more memory than a block may."""
        joined = self.series_chunks(variable)
        tile_bytes = math.prod(map(max, joined)) * variable.dtype.itemsize
        return joined != variable.chunks and tile_bytes > MAX_BLOCK_BYTES

    def joined(self, variable: xr.Variable, method: str | None = None) -> da.Array:
        """The variable in blocks of whole series, by dask's own rechunking."""
        if self.is_scattered(variable):
            return variable.data.rechunk(self.block_chunks(variable), method=method)
        # Joining before cutting takes a task for each chunk, not one for each pair of them.
        whole = variable.data.rechunk(self.series_chunks(variable), method="tasks", threshold=1e9)
        return whole.rechunk(self.block_chunks(variable), method="tasks")

    def blocks(self, arrays: Sequence[da.Array]) -> da.Array:
        """An array whose chunks are the blocks' outputs, given the inputs in blocks."""
        axes = [tuple(self.dims.index(dim) for dim in variable.dims) for variable in self.inputs]
        blocks = da.blockwise(
            _run,
            tuple(range(len(self.chunks))),
            *itertools.chain(*zip(arrays, axes, strict=True)),
            job=_Opaque(self.job),
            axes=_Opaque(axes),
            dimensions=len(self.dims),
            name=self.name,
            align_arrays=False,
            meta=np.empty((0,) * len(self.chunks), object),
        )
        vars(blocks.dask.layers[self.name])["plan"] = self
        return blocks

    def outputs(self, orders: Mapping[str, tuple[int, ...]]) -> dict[str, da.Array]:
        """Each output as `reordered` gives it; dask's own transposing would treble the tasks."""
        blocks = self.blocks([self.joined(variable) for variable in self.inputs])
        outputs = {}
        for name, output in self.job.analysis.outputs.items():
            own, order = enumerate(self.job.shape_of(output), start=blocks.ndim), orders[name]
            outputs[name] = da.blockwise(
                _pick,
                order,
                blocks,
                tuple(range(blocks.ndim)),
                which=_Opaque((name, order)),
                new_axes={axis: size for axis, size in own if axis in order},
                name=f"{name}-{tokenize(self.name, order)}",
                meta=np.empty((0,) * len(order), output.dtype),
            )
        return outputs


@dataclass(frozen=True, eq=False)
class _Opaque:
    """Keeps dask from taking an argument apart in search of tasks."""

    __slots__ = ("value",)
    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _Opaque, (self.value,)


def make_plan(job: Job, dims: Sequence[Hashable], inputs: Sequence[xr.Variable]) -> Plan:
    """Plan the blocks of some variables, which may be dask-backed, on disk or in memory."""
    sizes = {dim: size for variable in inputs for dim, size in variable.sizes.items()}
    cells = {dim: sizes[dim] for dim in dims[:-2]}
    largest = max(inputs, key=lambda variable: (bool(_stored_chunks(variable)), variable.size))
    stored = _stored_chunks(largest)
    cell_bytes = job.output_bytes + sum(v.nbytes for v in inputs) // math.prod(cells.values())
    most = cells_per_block(math.prod(cells.values()), cell_bytes, job.analysis.seconds)
    chunks = plan_chunks(list(cells.values()), [stored.get(d, n) for d, n in cells.items()], most)
    of_cells = dict(zip(cells, chunks, strict=True))
    lazy = [_chunked(variable, of_cells, dims[-1]) for variable in inputs]
    token = tokenize(job, chunks, [(variable.dims, variable.data.name) for variable in lazy])
    return Plan(job, tuple(dims), chunks, lazy, f"xcausal-{token}")


def find_plans(graph: Any) -> list[Plan]:
    """The runs behind a dask graph."""
    layers = graph.layers.values() if isinstance(graph, HighLevelGraph) else ()
    return [plan for layer in layers if isinstance(plan := vars(layer).get("plan"), Plan)]


def with_inputs(graph: HighLevelGraph, plan: Plan, arrays: Sequence[da.Array]) -> HighLevelGraph:
    """The graph, with one of its runs reading these arrays instead."""
    new = plan.blocks(arrays).dask
    return HighLevelGraph(
        {**graph.layers, **new.layers}, {**graph.dependencies, **new.dependencies}
    )


def arranged(array: NDArray, axes: Sequence[int], dimensions: int) -> NDArray:
    """A view with each of the array's axes at its given place, and length one elsewhere."""
    padded = array.reshape(array.shape + (1,) * (dimensions - array.ndim))
    return np.moveaxis(padded, range(len(axes)), axes)


def reordered(array: NDArray, order: Sequence[int]) -> NDArray:
    """A view with these of the array's axes; any others have a length of one."""
    dropped = [axis for axis in range(array.ndim) if axis not in order]
    return array.transpose(*order, *dropped).reshape([array.shape[axis] for axis in order])


def unwrapped(chunk: Any) -> NDArray:
    """A chunk that dask has put in a list for each dimension that the output lacks."""
    while isinstance(chunk, list):
        (chunk,) = chunk
    return np.asarray(chunk)


def _stored_chunks(variable: xr.Variable) -> dict[Hashable, int]:
    """The chunks in which a variable is best read; none if any slice is as good as another."""
    if variable.chunks and _file_array(variable) is None:
        return {dim: max(sizes) for dim, sizes in variable.chunksizes.items()}
    return file_chunks(variable)


def _file_array(variable: xr.Variable) -> Any:
    """The array on disk behind a variable that dask would read as one oversized chunk."""
    array = variable.data
    if array.npartitions > 1 or array.nbytes <= MAX_BLOCK_BYTES:
        return None
    key = f"original-{array.name}"
    return array.dask.layers[key][key] if key in array.dask.layers else None


def _chunked(
    variable: xr.Variable, of_cells: dict[Hashable, tuple[int, ...]], time: Hashable
) -> xr.Variable:
    """The variable as a dask array that reads no stored chunk twice."""
    on_disk = variable.chunks and _file_array(variable)
    if variable.chunks and on_disk is None:
        return variable
    stored = _stored_chunks(variable)
    # A block can be read directly unless it would cut through stored chunks.
    direct = all(of_cells[dim][0] >= stored.get(dim, 0) for dim in variable.dims if dim in of_cells)
    chunks: Any = tuple(of_cells.get(dim, -1) for dim in variable.dims)
    if not direct:
        chunks = da.core.normalize_chunks(
            tuple("auto" if dim == time else stored.get(dim, -1) for dim in variable.dims),
            variable.shape,
            limit=MAX_BLOCK_BYTES // 2,
            dtype=variable.dtype,
            previous_chunks=tuple(stored.get(dim, size) for dim, size in variable.sizes.items()),
        )
    if not variable.chunks:
        return in_chunks(variable.to_base_variable(), dict(zip(variable.dims, chunks, strict=True)))
    name = f"read-{tokenize(variable.data.name, chunks)}"
    return variable.copy(data=da.from_array(on_disk, chunks, name=name, meta=variable.data._meta))


def _run(*chunks: Any, job: _Opaque, axes: _Opaque, dimensions: int) -> dict[str, NDArray]:
    placed = zip(chunks, axes.value, strict=True)
    return run_block(
        job.value, *(arranged(unwrapped(c), places, dimensions) for c, places in placed)
    )


def _pick(outputs: dict[str, NDArray], which: _Opaque) -> NDArray:
    name, order = which.value
    return reordered(outputs[name], order)

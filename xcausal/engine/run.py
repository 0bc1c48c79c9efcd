"""Running an analysis over a cube's cells: lazily for dask input, otherwise now."""

import functools
import math
import tempfile
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import dask.config
import numpy as np
import psutil
import xarray as xr
from dask.array.core import slices_from_chunks
from dask.core import flatten
from numpy.typing import NDArray

from xcausal.cube.blocks import in_memory
from xcausal.cube.build import Cube
from xcausal.engine.batches import Layout
from xcausal.engine.graph import Plan, arranged, make_plan, reordered
from xcausal.engine.job import Analysis, Block, Job, reusing_workspaces
from xcausal.engine.progress import run_in_threads
from xcausal.engine.staging import compute_keys

# A file this small is simply read whole.
_LOAD_BYTES = 256 * 2**20
# Work in memory is shared out in parts that outweigh their workspaces and still balance well.
_PART_SECONDS, _MOST_PARTS = 0.1, 2000


def run(cube: Cube, analysis: Analysis, label: str) -> dict[str, xr.Variable]:
    """Each output on its own dimensions, then those of the masks' labels, then the cells'.

    A single effect is no dimension.
    """
    names = cube.network.causes
    effects = np.array([names.index(name) for name in cube.network.effects])
    layout = Layout(names, effects, cube.fills, cube.axis.slots, cube.calendar, cube.records)
    job = Job(analysis, layout._replace(cell_inputs=len(cube.cell_inputs)))
    inputs = [*cube.variables, *([] if cube.mask is None else [cube.mask]), *cube.cell_inputs]
    cells = list(cube.cell_sizes)
    dims = [*cells, cube.pool, cube.axis.dim]

    orders, shown = {}, {}
    for name, output in analysis.outputs.items():
        own = [dim for dim in output.dims if dim != "effect" or not cube.network.single_effect]
        shown[name] = list(dict.fromkeys([*own, *cube.label_dims, *cells]))
        orders[name] = tuple(map([*cells, *output.dims].index, shown[name]))

    arrays: Mapping[str, Any]
    if any(variable.chunks for variable in inputs):
        arrays = make_plan(job, dims, inputs).outputs(orders)
    else:
        computed = _run_now(job, dims, inputs, math.prod(cube.cell_sizes.values()), label)
        arrays = {name: reordered(array, orders[name]) for name, array in computed.items()}
    return {name: xr.Variable(shown[name], arrays[name]) for name in analysis.outputs}


def _run_now(
    job: Job, dims: Sequence[Hashable], inputs: Sequence[xr.Variable], cells: int, label: str
) -> dict[str, NDArray]:
    _check_fits_in_memory(job, cells)
    if sum(variable.nbytes for variable in inputs if not in_memory(variable)) > _LOAD_BYTES:
        return _run_from_disk(make_plan(job, dims, inputs), label)
    return _run_in_memory(job, dims, inputs, label)


def _check_fits_in_memory(job: Job, cells: int) -> None:
    size, limit = cells * job.output_bytes, psutil.virtual_memory().total / 2
    if size > limit:
        raise ValueError(
            f"The result would take {size / 1e9:,.1f} GB for {cells:,} cells; the limit is half of "
            f"this machine's memory, {limit / 1e9:.1f} GB. Name a target, lower tau_max, or open "
            "the data with chunks={} and write the result with res.causal.save(path)."
        )


def _run_in_memory(
    job: Job, dims: Sequence[Hashable], inputs: Sequence[xr.Variable], label: str
) -> dict[str, NDArray]:
    block = Block(
        job, [arranged(v.values, [dims.index(d) for d in v.dims], len(dims)) for v in inputs]
    )
    parts = min(int(block.live.size * job.analysis.seconds / _PART_SECONDS), block.live.size)
    if parts < 2:
        block.fill(block.live)
    else:
        shares = np.array_split(block.live, min(parts, _MOST_PARTS))
        with reusing_workspaces(job):
            run_in_threads([functools.partial(block.fill, cells) for cells in shares], label)
    return block.outputs()


def _run_from_disk(plan: Plan, label: str) -> dict[str, NDArray]:
    blocks = plan.blocks([plan.joined(variable) for variable in plan.inputs])
    with tempfile.TemporaryDirectory(dir=dask.config.get("temporary-directory", None)) as folder:
        keys = list(flatten(blocks.__dask_keys__()))
        results = compute_keys(blocks.dask, keys, Path(folder, "input"), label)
    outputs = {
        name: np.empty(blocks.shape + plan.job.shape_of(output), output.dtype)
        for name, output in plan.job.analysis.outputs.items()
    }
    for region in reversed(slices_from_chunks(plan.chunks)):
        for name, values in results.pop().items():
            outputs[name][region] = values
    return outputs

"""What a lazy run will cost, from timing a few of its cells."""

import math
import operator
import time
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import xarray as xr
from dask.core import flatten
from dask.optimization import cull
from dask.utils import format_bytes
from numpy.typing import NDArray

from xcausal.engine.graph import Plan, arranged, find_plans
from xcausal.engine.job import Block
from xcausal.engine.staging import staged_bytes
from xcausal.results.schema import cell_dims
from xcausal.results.selection import refuse_empty

_SAMPLED_TILES, _SAMPLED_CELLS, _SAMPLE_BYTES = 12, 6000, 2**26
_TIMING_SECONDS = 1.0
# A thread holds its block, the chunks that it is joined from, and the next being read.
_BLOCKS_HELD = 3
_IDLE_WORKER_BYTES = 400e6


@dataclass(frozen=True)
class Estimate:
    """The expected cost of a run. Sizes are in bytes."""

    cells: int  # those selected
    cells_run: int  # all in the blocks that the selection needs
    share_with_data: float  # of those run
    blocks: int
    core_hours: float
    memory_per_worker: float  # with one thread
    output_size: float  # before compression
    scratch_size: float  # for input that is chunked in time

    def __repr__(self) -> str:
        cells = f"{self.cells_run:,}, {self.share_with_data:.0%} with data"
        if self.cells < self.cells_run:
            cells = f"{self.cells:,} selected, from blocks of {cells}"
        rows = {
            "cells": cells,
            "blocks": f"{self.blocks:,}",
            "work": f"{self.core_hours:,.2f} core-hours ({self.core_hours * 3600:,.0f} s)",
            "memory": f"{self.memory_per_worker / 1e9:.1f} GB for each worker of one thread",
            "output": f"{format_bytes(int(self.output_size))} before compression",
            "scratch": f"{format_bytes(int(self.scratch_size))} of disk, to reorder the input",
        }
        return "\n".join(f"{name:8}{text}" for name, text in rows.items())


def estimate(result: xr.Dataset) -> Estimate:
    """Time a sample of a lazy result's cells, and report what the whole run will cost.

    The sample is read and run in this process. For input that is chunked in time, that takes one
    pass over the data. A selection of the result costs the whole blocks that it touches; to run
    fewer cells, select them before the method.

    Returns
    -------
    Estimate
        ``core_hours``, ``memory_per_worker``, ``output_size`` and more; it prints as a table.
    """
    refuse_empty(result)
    plans = find_plans(result.__dask_graph__())
    if not plans:
        raise ValueError(
            "This result is computed already. To know the cost first, run the method on "
            "dask-backed input, such as xarray.open_dataset(path, chunks={})."
        )
    runs = _needed_blocks(result, plans)
    samples = [_time_sample(*run) for run in runs]
    dims = cell_dims(result) if "status" in result else plans[0].dims[:-2]
    return Estimate(
        cells=math.prod(result.sizes.get(dim, 1) for dim in dims if dim != "method"),
        cells_run=max((_cell_count(*run) for run in runs), default=0),
        share_with_data=max((share for share, _ in samples), default=0),
        blocks=sum(len(blocks) for _, blocks in runs),
        core_hours=sum(seconds for _, seconds in samples) / 3600,
        memory_per_worker=_IDLE_WORKER_BYTES + _BLOCKS_HELD * max(map(_block_bytes, plans)),
        output_size=sum(variable.nbytes for variable in result.data_vars.values()),
        scratch_size=sum(map(staged_bytes, plans)),
    )


def _needed_blocks(result: xr.Dataset, plans: list[Plan]) -> list[tuple[Plan, NDArray]]:
    """Each run that the result draws on, with the [block, dimension] positions of what it needs."""
    graph: Any = result.__dask_graph__()
    # Task by task: culling by layers may keep more than is needed.
    keys, _ = cull(dict(graph), list(flatten(result.__dask_keys__())))
    needed = [sorted(key[1:] for key in keys if key[0] == plan.name) for plan in plans]
    return [(plan, np.array(own, int)) for plan, own in zip(plans, needed, strict=True) if own]


def _cell_count(plan: Plan, blocks: NDArray) -> int:
    return sum(math.prod(map(operator.getitem, plan.chunks, block)) for block in blocks)


def _block_bytes(plan: Plan) -> int:
    def largest(variable: xr.Variable) -> int:
        held = variable.chunks if plan.is_scattered(variable) else plan.series_chunks(variable)
        sizes = (
            math.prod(map(max, chunks or ())) for chunks in (held, plan.block_chunks(variable))
        )
        return max(sizes) * variable.dtype.itemsize

    return sum(map(largest, plan.inputs)) + math.prod(map(max, plan.chunks)) * plan.job.output_bytes


def _time_sample(plan: Plan, blocks: NDArray) -> tuple[float, float]:
    """The share of the blocks' cells with data, and the CPU seconds to read and analyse them."""
    cells, whole = _cell_count(plan, blocks), math.prod(map(sum, plan.chunks))
    random = np.random.default_rng(0)
    numbers = np.unique(np.linspace(0, len(blocks), 2 * _SAMPLED_TILES + 1)[1::2].astype(int))
    cell_bytes = sum(variable.nbytes for variable in plan.inputs) / whole
    count = max(1, int(min(_SAMPLED_CELLS, _SAMPLE_BYTES / cell_bytes, cells) / len(numbers)))
    picks: dict[object, list[NDArray]] = {dim: [] for dim in plan.dims[:-2]}
    for index in blocks[numbers]:
        for places, sizes, k in zip(picks.values(), plan.chunks, index, strict=True):
            places.append(sum(sizes[:k]) + random.integers(sizes[k], size=count))
    points = {dim: np.concatenate(places) for dim, places in picks.items()}

    started = time.process_time()
    sample = [
        v.isel({d: xr.Variable("_sample", p) for d, p in points.items() if d in v.dims})
        for v in plan.inputs
    ]
    sample = list(dask.compute(*sample, scheduler="threads"))
    # Input that is staged is read whole, whatever the selection.
    needed = 1 if staged_bytes(plan) else cells / whole
    reading = (time.process_time() - started) * max(needed / _share_read(plan, points), 1)

    dims = ["_sample", *plan.dims[-2:]]
    block = Block(
        plan.job, [arranged(v.values, [dims.index(d) for d in v.dims], 3) for v in sample]
    )
    share = block.live.size / math.prod(block.shape)
    return share, reading + cells * share * _seconds_per_cell(block, random.permutation(block.live))


def _share_read(plan: Plan, points: dict[object, NDArray]) -> float:
    """How much of the input lies in the stored chunks that the points touch."""
    largest = max(plan.inputs, key=lambda variable: variable.size)
    stored = {dim: sizes for dim, sizes in largest.chunksizes.items() if dim in points}
    places = (
        np.searchsorted(np.cumsum(sizes), points[dim], "right") for dim, sizes in stored.items()
    )
    return max(len(set(zip(*places, strict=True))), 1) / math.prod(map(len, stored.values()))


def _seconds_per_cell(block: Block, cells: NDArray) -> float:
    block.fill(cells[:1])  # compiles
    count = 1
    while True:
        started = time.thread_time()
        block.fill(cells[:count])
        seconds = time.thread_time() - started
        if seconds > _TIMING_SECONDS / 4 or count >= cells.size:
            return seconds / max(min(count, cells.size), 1)
        count *= 4

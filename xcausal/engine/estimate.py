"""What a lazy run will cost, from timing a few of its cells."""

import math
import time
from dataclasses import dataclass

import dask
import numpy as np
import xarray as xr
from dask.utils import format_bytes
from numpy.typing import NDArray

from xcausal.engine.graph import Plan, arranged, find_plans
from xcausal.engine.job import Block
from xcausal.engine.staging import staged_bytes
from xcausal.results.schema import parameters

_SAMPLED_TILES, _SAMPLED_CELLS, _SAMPLE_BYTES = 12, 6000, 2**26
_TIMING_SECONDS = 1.0
# A thread holds its block, the chunks that it is joined from, and the next being read.
_BLOCKS_HELD = 3
_IDLE_WORKER_BYTES = 400e6


@dataclass(frozen=True)
class Estimate:
    """The expected cost of a run. Sizes are in bytes."""

    cells: int
    share_with_data: float
    blocks: int
    core_hours: float
    memory_per_worker: float  # with one thread
    output_size: float  # before compression
    scratch_size: float  # for input that is chunked in time

    def __repr__(self) -> str:
        rows = {
            "cells": f"{self.cells:,}, {self.share_with_data:.0%} with data",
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
    pass over the data.

    Returns
    -------
    Estimate
        ``core_hours``, ``memory_per_worker``, ``output_size`` and more; it prints as a table.
    """
    parameters(result)
    plans = find_plans(result.__dask_graph__())
    if not plans:
        raise ValueError(
            "This result is computed already. To know the cost first, run the method on "
            "dask-backed input, such as ds.chunk() or xarray.open_zarr(...)."
        )
    samples = [_time_sample(plan) for plan in plans]
    cells = [math.prod(map(sum, plan.chunks)) for plan in plans]
    return Estimate(
        cells=max(cells),
        share_with_data=max(share for share, _ in samples),
        blocks=sum(math.prod(map(len, plan.chunks)) for plan in plans),
        core_hours=sum(seconds for _, seconds in samples) / 3600,
        memory_per_worker=_IDLE_WORKER_BYTES + _BLOCKS_HELD * max(map(_block_bytes, plans)),
        output_size=sum(variable.nbytes for variable in result.data_vars.values()),
        scratch_size=sum(map(staged_bytes, plans)),
    )


def _block_bytes(plan: Plan) -> int:
    def largest(variable: xr.Variable) -> int:
        held = variable.chunks if plan.is_scattered(variable) else plan.series_chunks(variable)
        sizes = (
            math.prod(map(max, chunks or ())) for chunks in (held, plan.block_chunks(variable))
        )
        return max(sizes) * variable.dtype.itemsize

    return sum(map(largest, plan.inputs)) + math.prod(map(max, plan.chunks)) * plan.job.output_bytes


def _time_sample(plan: Plan) -> tuple[float, float]:
    """The share of cells with data, and the CPU seconds of reading and analysing all."""
    cells = math.prod(map(sum, plan.chunks))
    random = np.random.default_rng(0)
    numbers = np.unique(
        np.linspace(0, math.prod(map(len, plan.chunks)), 2 * _SAMPLED_TILES + 1)[1::2].astype(int)
    )
    cell_bytes = sum(variable.nbytes for variable in plan.inputs) / cells
    count = max(1, int(min(_SAMPLED_CELLS, _SAMPLE_BYTES / cell_bytes, cells) / len(numbers)))
    picks: dict[object, list[NDArray]] = {dim: [] for dim in plan.dims[:-2]}
    for number in numbers:
        index = np.unravel_index(number, [len(sizes) for sizes in plan.chunks])
        for places, sizes, k in zip(picks.values(), plan.chunks, index, strict=True):
            places.append(sum(sizes[:k]) + random.integers(sizes[k], size=count))
    points = {dim: np.concatenate(places) for dim, places in picks.items()}

    started = time.process_time()
    sample = [
        v.isel({d: xr.Variable("_sample", p) for d, p in points.items() if d in v.dims})
        for v in plan.inputs
    ]
    sample = list(dask.compute(*sample, scheduler="threads"))
    reading = (time.process_time() - started) / _share_read(plan, points)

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

"""Joining time for archives that are chunked along it, without holding the archive in memory.

A cluster does that with dask's peer-to-peer rechunking. A single machine copies the input to
uncompressed scratch files, from which any block can be read directly.
"""

import contextlib
import shutil
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from xcausal.engine.graph import Plan, find_plans, with_inputs
from xcausal.engine.job import reusing_workspaces
from xcausal.engine.progress import active_client, run_tasks


@dataclass(frozen=True)
class _ScratchArray:
    """An array file that is mapped for one access at a time, so that its pages never add up."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def create(self) -> None:
        np.memmap(self.path, self.dtype, "w+", shape=self.shape)

    def __setitem__(self, region: Any, values: NDArray) -> None:
        np.memmap(self.path, self.dtype, "r+", shape=self.shape)[region] = values

    def __getitem__(self, region: Any) -> NDArray:
        return np.array(np.memmap(self.path, self.dtype, "r", shape=self.shape)[region])


def compute_keys(
    graph: HighLevelGraph, keys: Sequence[Hashable], scratch: Path, label: str, show: bool = True
) -> list[Any]:
    """Compute keys of a graph in bounded memory. ``scratch`` is made if needed, then removed."""
    with _removed_afterwards(scratch), contextlib.ExitStack() as contexts:
        for plan in find_plans(graph):
            contexts.enter_context(reusing_workspaces(plan.job))
            if not any(map(plan.is_scattered, plan.inputs)):
                continue
            if active_client() is None:
                arrays = _stage(plan, scratch, show)
            else:
                arrays = [plan.joined(variable, method="p2p") for variable in plan.inputs]
            graph = with_inputs(graph, plan, arrays)
        return run_tasks(da.optimize(graph, list(keys)), keys, label, show)


def staged_bytes(plan: Plan) -> int:
    """The disk space that joining time takes."""
    return sum(variable.nbytes for variable in _staged_inputs(plan).values())


def _staged_inputs(plan: Plan) -> dict[int, Any]:
    if not any(map(plan.is_scattered, plan.inputs)):
        return {}
    # A mask made from a scattered variable goes along, or that variable would be read again.
    split = enumerate(plan.inputs)
    return {k: v for k, v in split if v.chunks != plan.series_chunks(v)}


def _stage(plan: Plan, scratch: Path, show: bool) -> list[da.Array]:
    scratch.mkdir(parents=True, exist_ok=True)
    needed, free = staged_bytes(plan), shutil.disk_usage(scratch).free
    if needed > free:
        raise OSError(
            f"The input is chunked in time, and reordering it needs {needed / 1e9:.1f} GB in "
            f"{scratch.parent}, which has {free / 1e9:.1f} GB free. Choose another scratch folder."
        )
    staged = _staged_inputs(plan)
    files: dict[int, Any] = {
        k: _ScratchArray(scratch / f"{plan.name}-{k}", v.shape, v.dtype) for k, v in staged.items()
    }
    for file in files.values():
        file.create()
    copies = da.store(
        [variable.data for variable in staged.values()],
        list(files.values()),
        lock=False,
        compute=False,
    )
    copies = copies if isinstance(copies, tuple) else (copies,)
    keys = list(flatten([copy.__dask_keys__() for copy in copies]))
    graph = HighLevelGraph.merge(*(copy.dask for copy in copies))
    run_tasks(da.optimize(graph, keys), keys, "Reordering the input", show)
    return [
        da.from_array(
            files[k], plan.block_chunks(v), name=f"staged-{k}-{plan.name}", meta=v.data._meta
        )
        if k in files
        else plan.joined(v)
        for k, v in enumerate(plan.inputs)
    ]


@contextlib.contextmanager
def _removed_afterwards(folder: Path) -> Iterator[None]:
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)

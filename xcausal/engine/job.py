"""One method applied to one block of cells, on plain arrays. This is what a worker runs."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from xcausal.engine.batches import Batch, BatchReader, Layout
from xcausal.kernels.compiling import Ints
from xcausal.results.schema import Output

# A batch's series stay in the processor's cache, and its work dwarfs the Python around it.
_BATCH_BYTES = 8 * 2**20
_BATCH_SECONDS = 0.25


class Analysis(Protocol):
    """What a method gives the engine. It must pickle, and hold no workspace."""

    @property
    def outputs(self) -> Mapping[str, Output]: ...

    @property
    def sizes(self) -> Mapping[str, int]:
        """The length of each output dimension."""

    @property
    def seconds(self) -> float:
        """A rough cost per cell, for sizing blocks."""

    def start(self) -> Callable[[Batch], Mapping[str, NDArray]]:
        """Make workspaces, and return what turns a batch into outputs on [cell, ...]."""


@dataclass(frozen=True)
class Job:
    """An analysis, and how to turn stored values into its series."""

    analysis: Analysis
    layout: Layout

    @property
    def batch_cells(self) -> int:
        layout = self.layout
        cell_bytes = 8 * len(layout.names) * layout.length * layout.records + self.output_bytes
        return max(1, min(_BATCH_BYTES // cell_bytes, int(_BATCH_SECONDS / self.analysis.seconds)))

    @property
    def output_bytes(self) -> int:
        """Of one cell."""
        outputs = self.analysis.outputs.values()
        return sum(math.prod(self.shape_of(o)) * np.dtype(o.dtype).itemsize for o in outputs)

    def shape_of(self, output: Output) -> tuple[int, ...]:
        return tuple(self.analysis.sizes[dim] for dim in output.dims)


class _Tools(NamedTuple):
    """What one thread needs for batches of up to so many cells."""

    cells: int
    reader: BatchReader
    analyse: Callable[[Batch], Mapping[str, NDArray]]


_SPARE_TOOLS: dict[int, list[_Tools]] = {}  # by the identity of the job


@contextlib.contextmanager
def reusing_workspaces(job: Job) -> Iterator[None]:
    """Let the job's blocks in this process hand their workspaces on, as new ones are slow to touch.

    They end with the context, so that a lazy result never holds any.
    """
    _SPARE_TOOLS[id(job)] = []
    try:
        yield
    finally:
        _SPARE_TOOLS.pop(id(job), None)


@contextlib.contextmanager
def _borrowed_tools(job: Job, cells: int) -> Iterator[_Tools]:
    spare, tools = _SPARE_TOOLS.get(id(job), []), None
    with contextlib.suppress(IndexError):  # asking first could race with another thread
        tools = spare.pop()
    if tools is None or tools.cells < cells:
        tools = _Tools(cells, BatchReader(job.layout, cells), job.analysis.start())
    yield tools
    spare.append(tools)


class Block:
    """A block's inputs and outputs. Parts of it may be filled in parallel.

    The arrays are the variables, the mask, if any, and then any further inputs of the cells. Each
    is on [cells..., record, time], with a length of one along the dimensions that it lacks.
    """

    def __init__(self, job: Job, arrays: Sequence[NDArray]) -> None:
        self.job = job
        self.shape = np.broadcast_shapes(*(array.shape[:-2] for array in arrays))
        count = len(arrays) - job.layout.cell_inputs
        self._inputs = [(a.reshape(-1, a.shape[-1]), self._row_numbers(a)) for a in arrays[count:]]
        arrays = arrays[:count]
        self._rows = [array.reshape(-1, array.shape[-1]) for array in arrays]
        self._row_of = [self._row_numbers(array) for array in arrays]
        self._masked = len(arrays) > len(job.layout.names)
        self.live = self._live_cells()
        self._flat: dict[str, NDArray] = {
            name: np.full(
                (math.prod(self.shape), *job.shape_of(output)), output.blank, output.dtype
            )
            for name, output in job.analysis.outputs.items()
        }

    def fill(self, cells: Ints) -> None:
        """Analyse some of the live cells."""
        if not cells.size:
            return
        job = self.job
        size = math.ceil(cells.size / math.ceil(cells.size / job.batch_cells))
        with _borrowed_tools(job, min(job.batch_cells, math.prod(self.shape))) as tools:
            for first in range(0, cells.size, size):
                some = cells[first : first + size]
                batch = tools.reader.read(self._rows, [of[some].ravel() for of in self._row_of])
                batch = batch._replace(inputs=[rows[of[some, 0]] for rows, of in self._inputs])
                for name, values in tools.analyse(batch).items():
                    self._flat[name][some] = values

    def outputs(self) -> dict[str, NDArray]:
        """Each output on [cells..., its own dimensions...]."""
        return {name: a.reshape(self.shape + a.shape[1:]) for name, a in self._flat.items()}

    def _row_numbers(self, array: NDArray) -> Ints:
        """[cell, record] the array's row for each, which broadcasts it without a copy."""
        own = np.arange(math.prod(array.shape[:-1])).reshape(array.shape[:-1])
        records = self.job.layout.records
        return np.broadcast_to(own, (*self.shape, records)).reshape(-1, records)

    def _live_cells(self) -> Ints:
        """The cells in which an effect has data and the mask keeps something."""
        live = np.zeros(math.prod(self.shape), bool)
        for effect in self.job.layout.effects:
            live |= _has_values(self._rows[effect])[self._row_of[effect]].any(axis=1)
            if live.all():
                break
        if self._masked:
            live &= np.logical_or.reduce(self._rows[-1], axis=1)[self._row_of[-1]].any(axis=1)
        return np.flatnonzero(live)


def run_block(job: Job, *arrays: NDArray) -> dict[str, NDArray]:
    block = Block(job, arrays)
    block.fill(block.live)
    return block.outputs()


def _has_values(rows: NDArray) -> NDArray[np.bool_]:
    present = ~np.isnan(rows[:, 0])
    return present if present.all() else ~np.isnan(np.fmax.reduce(rows, axis=1))

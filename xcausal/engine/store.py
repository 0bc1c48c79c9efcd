"""A Zarr store that fills block by block, and can be taken up again after a kill."""

import functools
import math
import shutil
import warnings
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.array.core import slices_from_chunks
from dask.base import tokenize
from numpy.typing import NDArray
from zarr.codecs import ZstdCodec

from xcausal.engine.blocks import cells_per_write, plan_chunks
from xcausal.engine.graph import find_plans, unwrapped
from xcausal.engine.staging import compute_keys
from xcausal.kernels.flags import Status
from xcausal.results.schema import OUTPUTS, cell_dims

# The group that names the run, out of sight of the result's own attributes.
RUN_GROUP = "xcausal_run"
# Higher levels take longer, and make results no smaller.
_COMPRESSOR = ZstdCodec(level=1)


def write_store(
    result: xr.Dataset, path: Path, fingerprint: str, scratch: Path, progress: bool
) -> None:
    """Write the blocks that the store at ``path`` lacks, creating it if need be."""
    cells, result = cell_dims(result), result.drop_encoding()
    if not cells or not result["status"].chunks:
        _create(result.compute(), [], path, fingerprint)
        return
    even = _even_chunks(result, cells)
    by_block = [name for name, v in result.data_vars.items() if set(cells) <= set(v.dims)]
    variables = {name: result.variables[name] for name in by_block}
    result = result.assign(
        {n: v.chunk({dim: even.get(str(dim), -1) for dim in v.dims}) for n, v in variables.items()}
    )
    _create(result, by_block, path, fingerprint)

    chunks = tuple(result["status"].chunksizes[dim] for dim in cells)
    if missing := _missing_blocks(path, result["status"].variable, cells, chunks):
        written = _writes(result, by_block, cells, path)
        keys = [(written.name, *index) for index in missing]
        compute_keys(written.dask, keys, scratch, "Saving", progress)


def _even_chunks(result: xr.Dataset, cells: list[str]) -> dict[str, int]:
    """Zarr needs even chunks, and each must hold all that is known of its cells."""
    shape = [result.sizes[dim] for dim in cells]
    blocks = [max(result["status"].chunksizes[dim]) for dim in cells]
    seconds = sum(plan.job.analysis.seconds for plan in find_plans(result.__dask_graph__()))
    most = cells_per_write(math.ceil(result.nbytes / math.prod(shape)), seconds)
    chunks = plan_chunks(shape, blocks, max(most, math.prod(blocks)))
    return {dim: sizes[0] for dim, sizes in zip(cells, chunks, strict=True)}


def pending_cells(path: Path) -> NDArray[np.bool_]:
    """Where the store's ``status`` is yet to be written."""
    return np.asarray(zarr.open_array(path / "status", mode="r")[...]) == Status.PENDING


def _create(result: xr.Dataset, by_block: list[Hashable], path: Path, fingerprint: str) -> None:
    """A new store appears whole or not at all. Its unwritten cells read as pending."""
    if path.exists():
        return
    blanks = {name: output.blank for name, output in OUTPUTS.items()} | {"status": Status.PENDING}
    template, encoding = result.copy(), {}
    for name, variable in template.variables.items():
        if name in by_block:
            blank = blanks.get(str(name), np.nan if variable.dtype.kind == "f" else -1)
            encoding[name] = {
                "chunks": variable.data.chunksize,
                "compressors": _COMPRESSOR,
                "fill_value": variable.dtype.type(blank),
            }
            variable.data = da.empty(
                variable.shape, chunks=-1, dtype=variable.dtype, name=str(name)
            )
        else:
            variable.load()
    draft = path.with_name(f".{path.name}.new")
    shutil.rmtree(draft, ignore_errors=True)
    # Zarr 3 specifies no fixed-width text, which is what selecting one label leaves.
    texts = {
        n: c.variable.astype(object) for n, c in template.coords.items() if c.dtype.kind == "U"
    }
    template = template.assign_coords(texts)
    template.to_zarr(draft, zarr_format=3, consolidated=False, compute=False, encoding=encoding)
    zarr.open_group(draft).create_group(RUN_GROUP, attributes={"fingerprint": fingerprint})
    _consolidate(draft)
    draft.rename(path)


def _consolidate(path: Path) -> None:
    """xarray warns on opening a store without this, and zarr on writing one with it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Consolidated metadata")
        zarr.consolidate_metadata(path)


def _missing_blocks(
    path: Path, status: xr.Variable, cells: list[str], chunks: tuple[tuple[int, ...], ...]
) -> list[tuple[int, ...]]:
    pending = xr.Variable(status.dims, pending_cells(path))
    by_cell = pending.any([dim for dim in status.dims if dim not in cells]).values
    indices = np.ndindex(*map(len, chunks))
    return [
        i
        for i, region in zip(indices, slices_from_chunks(chunks), strict=True)
        if by_cell[region].any()
    ]


def _writes(result: xr.Dataset, names: list[Hashable], cells: list[str], path: Path) -> da.Array:
    """An array with one chunk for each block, whose task writes it."""
    # The status goes last: it marks the block as saved.
    variables = {str(n): result[n].variable for n in sorted(names, key=lambda n: n == "status")}
    arguments: list[Any] = []
    for variable in variables.values():
        arguments += [variable.data, variable.dims]
    for dim in cells:
        arguments += [da.arange(result.sizes[dim], chunks=result["status"].chunksizes[dim]), (dim,)]
    return da.blockwise(
        _write_block,
        tuple(cells),
        *arguments,
        store=_Arrays(str(path), {name: variable.dims for name, variable in variables.items()}),
        cells=cells,
        # The store's identity keeps a cluster from taking an earlier write for this one.
        name=f"save-{tokenize(path, path.stat().st_ctime_ns, result['status'].data.name)}",
        align_arrays=False,
        meta=np.empty((0,) * len(cells), bool),
    )


class _Arrays:
    """A store's arrays with their dimensions, opened once where they are written."""

    def __init__(self, path: str, dims: dict[str, tuple[Hashable, ...]]) -> None:
        self._path, self._dims = path, dims

    @functools.cached_property
    def opened(self) -> list[tuple[zarr.Array, tuple[Hashable, ...]]]:
        return [
            (zarr.open_array(Path(self._path, name), mode="r+", zarr_format=3), dims)
            for name, dims in self._dims.items()
        ]


def _write_block(*chunks: Any, store: _Arrays, cells: list[str]) -> bool:
    places = zip(cells, chunks[len(store.opened) :], strict=True)
    region: dict[Hashable, slice] = {
        dim: slice(int(place[0]), int(place[-1]) + 1) for dim, place in places
    }
    for (array, dims), chunk in zip(store.opened, chunks, strict=False):
        array[tuple(region.get(dim, slice(None)) for dim in dims)] = unwrapped(chunk)
    return True

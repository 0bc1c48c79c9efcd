"""Saving a result: in bounded memory, resumably, and never over what is not a result."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import netCDF4
import xarray as xr
import zarr
from dask.base import tokenize

from xcausal.arguments import listing
from xcausal.engine.sources import last_change
from xcausal.engine.store import RUN_GROUP, pending_cells, write_store
from xcausal.results.schema import parameters
from xcausal.results.threshold import threshold

_NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf")


def save(
    result: xr.Dataset,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    scratch: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Compute a result block by block, and write it to Zarr or NetCDF.

    After a kill, the same call computes only what is missing. Until then, a Zarr store's
    unfinished cells have the ``status`` pending; a NetCDF file appears only when whole.

    Parameters
    ----------
    path : str or path
        Ends in ``.zarr`` or ``.nc``. On a cluster, every worker must be able to write there.
    overwrite : bool
        Replace an xcausal result of other input or parameters, once the new one is complete.
        Nothing else is ever replaced.
    scratch : str or path, optional
        A folder for an uncompressed copy of input that is chunked in time, which is removed
        afterwards. The default is the folder of ``path``. A cluster needs none.
    progress : bool
        Show a progress bar once the work takes more than a moment.

    Returns
    -------
    xarray.Dataset
        The saved result, opened lazily.
    """
    _check_savable(result, path)
    target = Path(path).expanduser().resolve()
    fingerprint = _fingerprint(result)
    saved, settings = _saved_run(target) if target.exists() else (None, {})
    if target.exists() and saved != fingerprint and not overwrite:
        raise FileExistsError(
            f"{target} holds a result of other input or parameters. "
            f"{_difference(settings, parameters(result))} "
            "Choose another path, or pass overwrite=True to replace it."
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    folder = target.parent if scratch is None else Path(scratch).expanduser()
    # The same name on every try, so that the next one clears what a killed job left.
    staging = folder / f".{target.name}.{tokenize(str(target))[:8]}.scratch"
    is_zarr = target.suffix.lower() == ".zarr"
    if saved != fingerprint or is_zarr:
        in_place = is_zarr and (saved == fingerprint or not target.exists())
        store = target if in_place else _draft(target, "partial", fingerprint)
        _write(result, store, target, fingerprint, staging, progress)
        if not is_zarr:
            _convert_to_netcdf(store, target, fingerprint)
        elif not in_place:
            _swap(store, target)
    for leftover in (staging, *(_sibling(target, use) for use in ("partial", "tests", "old"))):
        shutil.rmtree(leftover, ignore_errors=True)
    return xr.open_zarr(target) if is_zarr else xr.open_dataset(target, engine="netcdf4")


def _check_savable(result: xr.Dataset, path: str | os.PathLike[str]) -> None:
    parameters(result)
    if "://" in str(path) or Path(path).suffix.lower() not in (".zarr", *_NETCDF_SUFFIXES):
        raise ValueError(
            f"path={str(path)!r} must be on a file system and end in .zarr or .nc. "
            "For other stores use res.to_zarr(...)."
        )
    if "status" not in result:
        raise ValueError("save needs the result's status, which tells saved cells from pending.")
    if stacked := [
        dim for dim in result.dims if dim in result.indexes and result.indexes[dim].nlevels > 1
    ]:
        raise ValueError(f"Files cannot hold the stacked {listing(stacked)}. Use .unstack() first.")


def _write(
    result: xr.Dataset, store: Path, target: Path, fingerprint: str, staging: Path, progress: bool
) -> None:
    if store.exists() and not pending_cells(store).any():
        return
    if _spans_all_cells(result):
        # The tests are saved first, since a map that needs every cell could not be resumed.
        tests = _draft(target, "tests", fingerprint)
        write_store(
            threshold(result, correction="selection"), tests, fingerprint, staging, progress
        )
        result = threshold(xr.open_zarr(tests), correction="field")
    write_store(result, store, fingerprint, staging, progress)


def _spans_all_cells(result: xr.Dataset) -> bool:
    """Whether the maps are yet to be drawn by a field correction over just these cells."""
    lazy = "max_strength" in result and result["max_strength"].chunks
    if not lazy or parameters(result).get("correction") != "field":
        return False
    try:
        return threshold(result)["max_strength"].data.name == result["max_strength"].data.name
    except ValueError:  # a part of a result, which cannot be redrawn
        return False


def _fingerprint(result: xr.Dataset) -> str:
    """Changes with the input, the parameters and the blocks, but not with the process."""
    contents = {
        str(name): (
            v.dims,
            v.data.name if v.chunks else v.values.tolist() if v.dtype == object else v.values,
        )
        for name, v in result.variables.items()
    }
    return tokenize(contents, result.attrs, last_change(result.__dask_graph__()))


def _difference(saved: dict[str, Any], new: dict[str, Any]) -> str:
    if changed := [name for name in saved | new if saved.get(name) != new.get(name)]:
        return f"It differs in {listing(changed)}."
    return (
        "Its settings are the same, so the data or the cells differ, or a NetCDF file was chunked "
        "after opening: open it with chunks={} to resume."
    )


def _saved_run(path: Path) -> tuple[str | None, dict[str, Any]]:
    """A result's fingerprint, unless something else wrote it, and settings. Refuses the rest."""
    fingerprint, attrs = None, {}
    try:
        if path.is_dir():
            group = zarr.open_group(path, mode="r")
            attrs = dict(group.attrs)
            fingerprint = group[RUN_GROUP].attrs["fingerprint"] if RUN_GROUP in group else None
        else:
            with netCDF4.Dataset(path) as file:
                attrs = file.__dict__
                fingerprint = file[RUN_GROUP].fingerprint if RUN_GROUP in file.groups else None
    except (OSError, ValueError):
        pass
    if "xcausal_format" not in attrs:
        raise FileExistsError(
            f"{path} exists and is not an xcausal result, so it is never replaced. "
            "Choose another path."
        )
    settings = json.loads(str(attrs.get("parameters", "{}")))
    return None if fingerprint is None else str(fingerprint), settings


def _sibling(target: Path, use: str) -> Path:
    return target.with_name(f".{target.name}.{use}")


def _draft(target: Path, use: str, fingerprint: str) -> Path:
    """A hidden store beside the target, kept from an earlier try only if of the same run."""
    draft = _sibling(target, use)
    run = draft / RUN_GROUP
    if not run.exists() or zarr.open_group(run, mode="r").attrs["fingerprint"] != fingerprint:
        shutil.rmtree(draft, ignore_errors=True)
    return draft


def _swap(store: Path, target: Path) -> None:
    old = _sibling(target, "old")
    shutil.rmtree(old, ignore_errors=True)
    target.rename(old)
    store.rename(target)


def _convert_to_netcdf(store: Path, target: Path, fingerprint: str) -> None:
    draft = _sibling(target, "new")
    result = xr.open_zarr(store).drop_encoding()
    encoding: dict[Any, Any] = {
        name: {"zlib": True, "complevel": 1, "chunksizes": tuple(map(max, variable.chunks))}
        for name, variable in result.data_vars.items()
        if variable.chunks
    }
    # netCDF4 can crash on reopening an open file of variable-length strings; characters are safe.
    texts = [name for name, c in result.coords.items() if isinstance(c.values.item(0), str)]
    result = result.assign_coords({name: result[name].variable.astype(object) for name in texts})
    encoding |= {name: {"dtype": "S1"} for name in texts}
    try:
        # One writer: HDF5 files do not take several.
        write = result.to_netcdf(draft, engine="netcdf4", encoding=encoding, compute=False)
        write.compute(scheduler="synchronous")
        with netCDF4.Dataset(draft, "a") as file:
            file.createGroup(RUN_GROUP).fingerprint = fingerprint
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

"""The cube: a run's variables and mask, checked and on one time axis. Nothing is computed."""

from collections.abc import Hashable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr

from xcausal.arguments import listing, suggestion
from xcausal.coordinates import NAMES
from xcausal.cube.cycles import Anomalies, build_calendar, check_anomalies
from xcausal.cube.masks import Labels, Mask, build_mask
from xcausal.cube.steps import read_dates
from xcausal.cube.tables import Data, as_dataset
from xcausal.cube.timeaxis import TimeAxis, is_dated, read_time_axis, time_coordinate
from xcausal.cube.variables import MissingValues, Names, Network, choose_network, fill_values
from xcausal.kernels.compiling import Floats
from xcausal.kernels.cycles import Calendar


@dataclass(frozen=True)
class Cube:
    """What the engine needs of the user's data."""

    network: Network
    variables: list[xr.Variable]  # one for each cause, as stored
    mask: xr.Variable | None
    fills: list[Floats]
    axis: TimeAxis
    anomalies: Anomalies | None
    calendar: Calendar
    cell_sizes: dict[Hashable, int]  # the data's own dimensions, then those that the mask brings
    label_dims: list[Hashable]
    pool: Hashable | None
    records: int
    coords: xr.Dataset  # of the cells
    grid_mapping: str | None
    # Further values of each cell, such as its graph. They lie along a dimension that has the name
    # of time, since like time it is never split, but any length.
    cell_inputs: tuple[xr.Variable, ...] = ()

    @property
    def settings(self) -> dict[str, Any]:
        """The cube's part of a result's parameters."""
        return {
            "causes": self.network.causes,
            "effects": self.network.effects,
            "dim": str(self.axis.dim),
            "masked": self.mask is not None,
            "label_dims": [str(dim) for dim in self.label_dims],
            "pool": None if self.pool is None else str(self.pool),
            "anomalies": self.anomalies is not None and asdict(self.anomalies),
        }


def build_cube(
    data: Data,
    target: Names,
    drivers: Names,
    *,
    dim: Hashable | None,
    anomalies: bool | Anomalies,
    missing_values: MissingValues,
    where: Mask = None,
    by: Labels = None,
    pool: Hashable | None = None,
) -> Cube:
    """Check the arguments that all methods share, and gather what they select."""
    ds = as_dataset(data, dim)
    axis = read_time_axis(ds, dim)
    network = choose_network(ds, axis.dim, target, drivers)
    variables = [ds.variables[name] for name in network.causes]
    mask = build_mask(ds, axis.dim, where, by)
    options = check_anomalies(anomalies, axis)

    # The effects come first, so that the result's cells lie in the order of theirs.
    sizes = _sizes([*(ds.variables[name] for name in network.effects), *variables])
    _check_one_grid(sizes)
    label_dims = [] if mask is None else [name for name in mask.dims if name not in ds.dims]
    sizes |= {} if mask is None else mask.sizes
    sizes.pop(axis.dim)
    if pool is not None and pool not in sizes:
        raise ValueError(
            f"pool={pool!r} is not a dimension of the cells; there are "
            f"{listing(sizes) or 'none'}.{suggestion(pool, sizes)}"
        )
    if empty := [name for name, size in sizes.items() if size == 0]:
        raise ValueError(
            f"There are no cells along {listing(empty)}. If that follows a .sel with a slice, "
            "check its direction: latitudes often descend."
        )
    records = sizes.pop(pool, 1)

    grid_mapping = _grid_mapping(ds, variables)
    labels = {} if mask is None else {d: mask[d].variable for d in label_dims if d in mask.coords}
    return Cube(
        network=network,
        variables=variables,
        mask=None if mask is None else mask.variable,
        fills=[fill_values(variable, missing_values) for variable in variables],
        axis=axis,
        anomalies=options,
        calendar=build_calendar(axis, _fixed_step_dates(ds, axis), options),
        cell_sizes=sizes,
        label_dims=label_dims,
        pool=pool,
        records=records,
        coords=_cell_coords(ds, sizes, grid_mapping, labels),
        grid_mapping=grid_mapping,
    )


def _sizes(variables: Iterable[xr.Variable]) -> dict[Hashable, int]:
    return {dim: size for variable in variables for dim, size in variable.sizes.items()}


def _check_one_grid(dims: Iterable[Hashable]) -> None:
    latitudes = [dim for dim in dims if str(dim).lower() in ("y", *NAMES["latitude"])]
    if len(latitudes) > 1:
        raise ValueError(
            f"The variables lie on different grids, along {listing(latitudes)}. "
            "Bring them onto one with xcausal.combine(...)."
        )


def _fixed_step_dates(ds: xr.Dataset, axis: TimeAxis) -> Any:
    stamps = time_coordinate(ds, axis.dim) if axis.step.unit == "second" else None
    return read_dates(np.sort(stamps.values)) if stamps is not None and is_dated(stamps) else None


def _grid_mapping(ds: xr.Dataset, variables: Iterable[xr.Variable]) -> str | None:
    names = (v.attrs.get("grid_mapping", v.encoding.get("grid_mapping")) for v in variables)
    return next((name for name in names if name in ds.variables), None)


def _cell_coords(
    ds: xr.Dataset,
    dims: Iterable[Hashable],
    grid_mapping: str | None,
    labels: dict[Hashable, xr.Variable],
) -> xr.Dataset:
    """The cells' coordinates, in a form that every file format gives back unchanged."""
    # Site tables and ocean grids often hold their positions as data variables.
    places = {*NAMES["latitude"], *NAMES["longitude"]}
    kept = {
        name: variable
        for name, variable in ds.variables.items()
        if set(variable.dims) <= set(dims)
        and (name in ds.coords or name == grid_mapping or str(name).lower() in places)
    }
    stacked = [dim for dim in dims if dim in ds.indexes and ds.indexes[dim].nlevels > 1]
    coords = xr.Dataset(
        coords={name: _portable(v) for name, v in (kept | labels).items() if name not in stacked}
    )
    for dim in stacked:
        levels: dict[Any, Any] = {dim: list(ds.indexes[dim].names)}
        coords = coords.set_index(levels)
    return coords


def _portable(variable: xr.Variable) -> xr.Variable:
    attrs = {
        key: value
        for key, value in variable.attrs.items()
        if key not in ("bounds", "_FillValue", "missing_value")
        and not isinstance(value, bool | dict | None)
    }
    values = np.asarray(variable.values)
    return xr.Variable(
        variable.dims, values.astype(object) if values.dtype.kind in "UT" else values, attrs
    )

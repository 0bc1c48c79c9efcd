"""The inputs of ``combine``, each reduced to its series, their time axis and their grid."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
import xarray as xr

from xcausal.arguments import listing
from xcausal.cube.blocks import lazy_values
from xcausal.cube.grids import Grid, read_grid
from xcausal.cube.tables import Data, as_dataset
from xcausal.cube.timeaxis import find_time_dim
from xcausal.cube.variables import MissingValues, choose_network


@dataclass
class Product:
    """One input. Its ``series`` are replaced as they are brought into line with the others."""

    source: xr.Dataset
    dim: Hashable
    grid: Grid | None
    series: dict[str, xr.Variable]

    @property
    def label_dims(self) -> list[Hashable]:
        """The dimensions besides time and the grid, such as basins, sites or members."""
        known = {self.dim, *(self.grid.dims if self.grid else ())}
        used = {dim for name in self.series for dim in self.source.variables[name].dims}
        return [dim for dim in self.source.dims if dim in used - known]

    def select(self, indexers: Mapping[Hashable, object]) -> None:
        self.series = {
            name: values.isel(indexers, missing_dims="ignore")
            for name, values in self.series.items()
        }

    def __str__(self) -> str:
        return listing(self.series, 3)


def read_products(
    inputs: Sequence[tuple[str | None, Data]], dim: Hashable | None, missing_values: MissingValues
) -> list[Product]:
    """Read each input, under its new name if it has one."""
    labels = {
        name: index
        for _, data in inputs
        if isinstance(data, xr.Dataset | xr.DataArray)
        for name, index in data.indexes.items()
        if name in data.dims and not _holds_dates(index) and index.dtype.kind != "f"
    }
    products, seen = [], set[str]()
    for name, data in inputs:
        if name is not None and isinstance(data, xr.DataArray | pd.Series):
            data = data.rename(name)
        if isinstance(data, pd.Series) and data.name is not None:
            data = data.to_frame()
        if isinstance(data, pd.DataFrame):
            ds = _from_table(data, name, labels, dim)
        else:
            ds = as_dataset(data)
        time = find_time_dim(ds, dim if dim in ds.dims else None)
        names = choose_network(ds, time, None, None).causes if name not in ds else [str(name)]
        if name is not None and names != [name]:
            renamed = [name] if len(names) == 1 else [f"{name}_{old}" for old in names]
            ds, names = ds.rename_vars(dict(zip(names, renamed, strict=True))), renamed
        if clashes := sorted(seen.intersection(names)):
            raise ValueError(
                f"Several inputs hold {listing(clashes)}. Name them apart with keywords, as in "
                "combine(model=a, observed=b), or join the pieces of one record with xarray.concat."
            )
        seen.update(names)
        series = {name: lazy_values(ds[name], missing_values) for name in names}
        products.append(Product(ds, time, read_grid(ds), series))
    return products


def _holds_dates(index: pd.Index) -> bool:
    return isinstance(index, pd.DatetimeIndex | xr.CFTimeIndex)


def _from_table(
    table: pd.DataFrame, name: str | None, labels: Mapping[Hashable, pd.Index], dim: Hashable | None
) -> xr.Dataset:
    """A table, spread along another input's basins or sites if its rows or columns name them."""
    if isinstance(table.index, pd.MultiIndex):
        if not labels:
            return as_dataset(table)
        table = table.reset_index()
    dim = dim if dim in (*table.columns, table.index.name) else None
    for along, index in labels.items():
        known = index.astype(str)
        for column, values in table.items():
            is_text = pd.api.types.infer_dtype(values) in ("string", "categorical")
            if column == along or (is_text and values.isin(known).any()):
                rows = as_dataset(table.rename(columns={column: along}), dim)
                return _spread_rows(rows, along, dim)
        if table.columns.astype(str).isin(known).any():
            if name is None:
                raise ValueError(
                    f"The table's columns {listing(table.columns, 3)} are labels of {along!r}, so "
                    "its values need a name. Pass it by keyword: combine(means, discharge=table)."
                )
            return as_dataset(table, dim).to_dataarray(along).T.to_dataset(name=name)
    return as_dataset(table, dim)


def _spread_rows(rows: xr.Dataset, along: Hashable, dim: Hashable | None) -> xr.Dataset:
    table = rows.to_dataframe().set_index(along, append=True)
    if table.index.has_duplicates:
        repeated = table.index[table.index.duplicated()]
        raise ValueError(
            f"The table has several rows for {listing(repeated, 3)}. Average them with "
            f"table.groupby([{find_time_dim(rows, dim)!r}, {along!r}]).mean()."
        )
    return as_dataset(table)

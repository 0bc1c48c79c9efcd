"""Tables and single arrays as Datasets."""

from collections.abc import Hashable
from typing import TypeAlias

import pandas as pd
import xarray as xr

from xcausal.arguments import listing, suggestion
from xcausal.cube.timeaxis import TIME_NAMES, digits_as_dates, without_time_zone

Data: TypeAlias = xr.Dataset | xr.DataArray | pd.DataFrame | pd.Series


def as_dataset(data: Data, dim: Hashable | None = None) -> xr.Dataset:
    """A Dataset from a Dataset, a named array or series, or a table with a time index or column."""
    if isinstance(data, xr.Dataset):
        return data
    if isinstance(data, pd.DataFrame):
        return _from_table(data, dim)
    if not isinstance(data, xr.DataArray | pd.Series):
        raise TypeError(
            f"Expected an xarray Dataset or a pandas DataFrame, not {type(data).__name__}. "
            "Open a file first, as with xarray.open_dataset or pandas.read_csv."
        )
    if data.name is None:
        raise ValueError("An array or series needs a name: give it one with .rename('name').")
    return (
        data.to_dataset() if isinstance(data, xr.DataArray) else _from_table(data.to_frame(), dim)
    )


def _from_table(table: pd.DataFrame, dim: Hashable | None) -> xr.Dataset:
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()]
        raise ValueError(f"The table repeats the columns {listing(repeated)}. Rename them.")
    if isinstance(table.index, pd.MultiIndex):
        columns = {str(label): _plain_values(values) for label, values in table.items()}
        return xr.Dataset.from_dataframe(pd.DataFrame(columns, table.index))
    column = _time_column(table, dim)
    if column is not None:
        table = table.set_index(column)
    index = as_stamps(table.index)
    name = dim or table.index.name or "time"
    series = {
        str(label): (name, _plain_values(values))
        for label, values in table.items()
        if label != name
    }
    return xr.Dataset(series, {name: index.values})


def _time_column(table: pd.DataFrame, dim: Hashable | None) -> Hashable | None:
    """The column that holds time, or None where the index does."""
    if dim is not None:
        if dim not in table.columns and dim != table.index.name:
            raise ValueError(
                f"dim={dim!r} is neither the table's index nor one of its columns, "
                f"{listing(table.columns)}.{suggestion(dim, table.columns)}"
            )
        return None if dim == table.index.name else dim
    if holds_dates(table.index) or str(table.index.name).lower() in TIME_NAMES:
        return None
    names = {name: str(name).strip().lower() for name in table.columns}
    # "T" is a temperature in a table, and a year column is time only if no year repeats.
    for found in (
        [name for name in names if holds_dates(table[name])],
        [name for name, word in names.items() if word in set(TIME_NAMES) - {"t", "year"}],
        [name for name, word in names.items() if word == "year" and table[name].is_unique],
    ):
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(f"Several columns could be time: {listing(found)}. Choose with dim=.")
    raise ValueError(
        f"Found no time index or column among {listing(table.columns)}. Name the column with "
        "dim=, build one with pandas.to_datetime, or for evenly spaced rows without dates use "
        "table.rename_axis('time')."
    )


def holds_dates(values: pd.Index | pd.Series) -> bool:
    """Whether an index or column holds dates or periods."""
    kind = pd.api.types.infer_dtype(values)
    return kind in ("datetime64", "datetime", "date", "period")


def as_stamps(index: pd.Index) -> pd.Index:
    """An index as plain dates where it holds or spells them, and else as it is."""
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if holds_dates(index):
        dated = isinstance(index, pd.DatetimeIndex)
        return without_time_zone(index if dated else pd.to_datetime(index, utc=True))
    if not pd.api.types.is_string_dtype(index):
        spelled = digits_as_dates(index.to_numpy())
        return index if spelled is None else pd.Index(spelled)
    # Only dates that start with the year are unambiguous.
    stamps = pd.to_datetime(index, format="ISO8601", utc=True, errors="coerce")
    unread = index[stamps.isna() & index.notna()]
    if unread.size:
        raise ValueError(
            f"{index.name or 'The index'!r} holds text such as {unread[0]!r}, which is not a "
            "year-month-day date. Convert it with pandas.to_datetime(..., format=...)."
        )
    return stamps.tz_localize(None)


def _plain_values(column: pd.Series) -> object:
    """Nullable and object columns of numbers as floats, and anything else as it is."""
    column = column.infer_objects()
    numeric = pd.api.types.is_numeric_dtype(column)
    if numeric and pd.api.types.is_extension_array_dtype(column):
        return column.to_numpy(float, na_value=float("nan"))
    return column.to_numpy()

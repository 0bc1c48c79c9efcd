"""The names of cells, for titles and maps."""

from collections.abc import Collection, Hashable

import pandas as pd
import xarray as xr

from xcausal.coordinates import NAMES
from xcausal.results import schema
from xcausal.results.wording import selected_lags

_NO_NAMES = {*schema.LINK_DIMS, "outline"}
# Dimensions whose numbers identify a place.
_PLACES = ("site", "basin", "station", "gauge")


def labels_along(data: xr.Dataset, dim: str) -> list[str]:
    """A dimension's labels as text. Numbers come with the dimension's name."""
    return _texts(dim, data.get_index(dim) if (own := _names(data, dim)) is None else own)


def place_names(data: xr.Dataset, dims: tuple[Hashable, ...]) -> list[str]:
    """The names or numbers of the sites or basins along ``dims``; none if they have only places."""
    if len(dims) != 1 or _angle(dims[0]):
        return []
    names = _names(data, dims[0])
    if names is None and dims[0] in data.indexes and data[dims[0]].dtype.kind in "iu":
        names = data.indexes[dims[0]]
    return [] if names is None else [str(name) for name in names]


def heading(result: xr.Dataset, shown: Collection[Hashable] = ()) -> str:
    """What was selected, such as "FI-Hyy, JJA". The dimensions ``shown`` have labels elsewhere."""
    single = [dim for dim, size in result.sizes.items() if size == 1 and dim not in shown]
    cell = result.coords.to_dataset().isel(dict.fromkeys(single, 0), missing_dims="ignore")
    labels = schema.parameters(result).get("label_dims", ())
    site, place, analysis = [], [], []
    for name, value in _scalars(cell).items():
        if name in labels:
            analysis += _texts(name, value)
        elif isinstance(value[0], str) or str(name).lower() in _PLACES:
            site += _texts(name, value)
        elif (sides := _angle(name)) and value.dtype.kind in "iuf":
            degrees = (value[0] + 180) % 360 - 180
            place.append(f"{abs(degrees):.5g}°{sides[int(degrees < 0)]}")
    analysis.append(selected_lags(result))
    place.sort(key=lambda text: text[-1] in "EW")
    return ", ".join(filter(None, dict.fromkeys([*(site or place), *analysis])))


def _names(data: xr.Dataset, dim: Hashable) -> pd.Index | None:
    """The dimension's own labels if they are text, or else distinct text that lies along it."""
    for name in (dim, *data.coords):
        if name in data.coords and name not in _NO_NAMES and data[name].dims == (dim,):
            index = pd.Index(data[name].values)
            if index.inferred_type == "string" and index.is_unique:
                return index
    return None


def _scalars(data: xr.Dataset) -> dict[Hashable, pd.Index]:
    return {
        name: pd.Index(coord.values.reshape(1))
        for name, coord in data.coords.items()
        if not coord.dims and name not in _NO_NAMES
    }


def _angle(name: Hashable) -> str:
    """The letters of a latitude's or a longitude's two sides; none for other coordinates."""
    word = str(name).lower()
    return "NS" if word in NAMES["latitude"] else "EW" if word in NAMES["longitude"] else ""


def _texts(dim: Hashable, index: pd.Index) -> list[str]:
    if pd.api.types.is_float_dtype(index.dtype):
        return [f"{dim} = {label:g}" for label in index]
    if pd.api.types.is_numeric_dtype(index.dtype):
        return [f"{dim} = {label}" for label in index]
    return [str(label).removesuffix(" 00:00:00") for label in index]

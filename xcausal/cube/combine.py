"""One cube from separate products."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real

import xarray as xr

from xcausal.arguments import check_choice, listing, suggestion
from xcausal.cube.products import Product, read_products
from xcausal.cube.regrid import GridLike, match_grids, match_labels
from xcausal.cube.resample import match_times
from xcausal.cube.tables import Data
from xcausal.cube.variables import MissingValues

_AGGREGATES = ("mean", "sum", "min", "max")


def combine(
    *datasets_or_arrays: Data,
    grid: GridLike = None,
    freq: str | None = None,
    how: str | Mapping[str, str] | None = None,
    min_coverage: float = 0.7,
    dim: Hashable | None = None,
    missing_values: MissingValues = None,
    **named: Data,
) -> xr.Dataset:
    """Put separate products on one time axis and one grid.

    Periods are matched rather than stamps, in any mix of calendars. The result covers the time,
    the area and the basins that the inputs share. It is lazy unless the data are in memory.

    Parameters
    ----------
    *datasets_or_arrays : Dataset, DataArray, DataFrame or Series
        The products. Their series are kept; bounds, flags and static fields are not. A table may
        have a column of basin or site labels.
    grid : Dataset, DataArray or float, optional
        Data on the grid to use, or a cell size in degrees. By default, the coarsest input's grid.
    freq : str, optional
        The step, as a pandas frequency such as ``"D"``, ``"MS"`` or ``"QS-DEC"``, or
        ``"half-month"`` or ``"dekad"``. By default, the coarsest input's step.
    how : {"mean", "sum", "min", "max"} or dict, optional
        How to aggregate in time, for all variables or by name. The default is the mean. A sum
        over a period with gaps is scaled up to the whole period.
    min_coverage : float, default 0.7
        The share of a period that valid values must cover; with less, the period is missing.
    dim : str, optional
        The time dimension or column of any input in which it cannot be found.
    missing_values : float or list of float, optional
        Values that stand for missing data, in place of the customary fills such as -9999.
    **named : Dataset, DataArray, DataFrame or Series
        More products, named by their keywords: an array, a Dataset with one series, or a table
        with a column for each basin. A Dataset with several series takes it as their prefix.

    Returns
    -------
    Dataset
        Every series along ``time``, which is stamped at the start of each period.

    Notes
    -----
    A step stands for its time bounds, or else for the month, composite, day or hour that holds
    its stamp. It counts toward a longer period by the time that they share.

    Regridding is conservative: a cell is the mean of the valid cells under it, weighted by the
    area shared. It is missing where less than half of it lies on the input's grid.

    Examples
    --------
    >>> cube = xcausal.combine(ndvi, era5, freq="MS", how={"tp": "sum"})  # doctest: +SKIP
    """
    inputs = [*((None, data) for data in datasets_or_arrays), *named.items()]
    if not inputs:
        raise ValueError("combine needs data: pass Datasets, DataArrays or tables.")
    for name, data in named.items():
        if not isinstance(data, Data):
            options = ("grid", "freq", "how", "min_coverage", "dim", "missing_values")
            raise TypeError(
                f"{name}={data!r} is neither data nor one of {listing(options)}."
                + suggestion(name, options)
            )
    if not isinstance(min_coverage, Real) or not 0 <= min_coverage <= 1:
        raise ValueError(f"min_coverage={min_coverage!r} must be a share from 0 to 1, such as 0.7.")

    products = read_products(inputs, dim, missing_values)
    aggregates = _aggregates(how, [name for product in products for name in product.series])
    coords = match_labels(products)
    # Time first: its coverage is judged cell by cell, and it leaves less to regrid.
    time = match_times(products, freq, aggregates, min_coverage)
    coords |= match_grids(products, grid)
    series = {name: values for product in products for name, values in product.series.items()}
    scalars = {n: c for n, c in _agreed_scalars(products).items() if n not in series}
    return xr.Dataset(series, {**scalars, "time": time, **coords})


def _aggregates(how: str | Mapping[str, str] | None, names: Sequence[str]) -> dict[str, str]:
    chosen = how if isinstance(how, Mapping) else dict.fromkeys(names, how or "mean")
    for name, aggregate in chosen.items():
        if name not in names:
            raise ValueError(
                f"how: there is no variable {name!r}; the series are {listing(names)}."
                + suggestion(name, names)
            )
        check_choice("how", aggregate, _AGGREGATES)
    return {name: chosen.get(name, "mean") for name in names}


def _agreed_scalars(products: Sequence[Product]) -> dict[Hashable, xr.Variable]:
    """The scalar coordinates that hold for every product, such as a site's position."""
    first, *others = (product.source.coords.variables for product in products)
    return {
        name: coord
        for name, coord in first.items()
        if not coord.dims
        and coord.chunks is None
        and all(name in other and coord.equals(other[name]) for other in others)
    }

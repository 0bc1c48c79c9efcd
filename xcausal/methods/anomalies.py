"""The series that the methods test: the data, less cycles and trend."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.cube.build import build_cube
from xcausal.cube.cycles import Anomalies
from xcausal.cube.tables import Data, as_dataset
from xcausal.cube.timeaxis import find_time_dim
from xcausal.cube.variables import MissingValues, Names, choose_network
from xcausal.engine.batches import Batch
from xcausal.engine.run import run
from xcausal.kernels.compiling import Ints
from xcausal.results.schema import Output


def anomalies(
    ds: Data,
    variables: Names = None,
    *,
    dim: Hashable | None = None,
    anomalies: Anomalies | None = None,
    missing_values: MissingValues = None,
) -> xr.Dataset:
    """Remove cycles and trend from each series, as the methods do by default.

    Parameters
    ----------
    variables : str or list of str, optional
        The default is every series, as for ``drivers``.
    dim : str, optional
        The time dimension. The default is to find it.
    anomalies : xcausal.Anomalies, optional
        What to remove, if not the default.
    missing_values : float or list of float, optional
        Values that stand for missing data, in place of the customary ones such as -9999.

    Returns
    -------
    xarray.Dataset
        The anomalies in the data's units, on their coordinates; lazy if the data are.
    """
    data = as_dataset(ds, dim)
    dim = find_time_dim(data, dim)
    removed = {}
    for name in choose_network(data, dim, variables, None if variables is None else []).effects:
        cube = build_cube(
            data, name, [], dim=dim, anomalies=anomalies or True, missing_values=missing_values
        )
        source = data[name]
        dtype = np.promote_types(source.dtype, np.float32).type
        output = Output((str(dim),), dtype, np.nan, "")
        analysis = _Series({name: output}, {str(dim): data.sizes[dim]}, cube.axis.slots)
        values = run(cube, analysis, "anomalies")[name].transpose(*source.dims)
        values.attrs = {"long_name": f"{source.attrs.get('long_name', name)} anomaly"}
        values.attrs |= {key: source.attrs[key] for key in ("units",) if key in source.attrs}
        removed[name] = xr.DataArray(values, source.coords)
    return xr.Dataset(removed)


@dataclass(frozen=True)
class _Series:
    """An analysis that hands back the one series it is given."""

    outputs: Mapping[str, Output]
    sizes: Mapping[str, int]
    slots: Ints

    @property
    def seconds(self) -> float:
        return 1e-8 * len(self.slots)

    def start(self) -> Callable[[Batch], Mapping[str, NDArray]]:
        return lambda batch: dict.fromkeys(self.outputs, batch.series[0].take(self.slots, axis=1))

"""From a cube and an analysis to a labelled result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xcausal.arguments import listing
from xcausal.cube.build import Cube
from xcausal.engine.job import Analysis
from xcausal.engine.run import run
from xcausal.results.schema import result_attrs, variable_attrs


def build_result(
    cube: Cube,
    analysis: Analysis,
    method: str,
    statistic: str,
    settings: Mapping[str, Any],
    labels: Mapping[str, Any],
) -> xr.Dataset:
    """Run the analysis. ``labels`` are its further coordinates, and may replace the causes."""
    network = cube.network
    coords = {
        "cause": np.array(network.causes, object),
        "effect": np.array(network.effects, object),
        **labels,
    }
    taken = {*coords, *analysis.sizes, *analysis.outputs}
    if clashes := taken.intersection(cube.cell_sizes):
        raise ValueError(
            f"The result needs the name {listing(clashes)} for itself. Rename that dimension."
        )
    causes = coords["cause"].tolist()
    variables = run(cube, analysis, method)
    for name, variable in variables.items():
        variable.attrs = variable_attrs(name, statistic, causes, analysis.outputs[name])
        if cube.grid_mapping:
            variable.attrs["grid_mapping"] = cube.grid_mapping
    if network.single_effect:
        coords["effect"] = coords["effect"].reshape(())
    cells = cube.coords.drop_vars(taken, errors="ignore").coords
    attrs = result_attrs(method, settings, str(cube.axis.step))
    return xr.Dataset(variables, cells.assign(coords), attrs)

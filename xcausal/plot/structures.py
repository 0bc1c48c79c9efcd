"""The map of structures."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xcausal.plot import style
from xcausal.plot.atlas import category_map
from xcausal.plot.panels import Facets
from xcausal.plot.path_figures import describe
from xcausal.results.path_outputs import Structure
from xcausal.results.schema import parameters


def structure_map(result: xr.Dataset, named: bool, facets: Facets, ax: Axes | None) -> Figure:
    target = result["effect"].item()
    if named:
        result = result[["structure", "first_driver", "second_driver", "status"]].compute()
        codes, labels = _named(result, target)
    else:
        codes = result["structure"].variable
        found = [structure for structure in Structure if structure > Structure.NONE]
        labels = {int(code): describe(code, target) for code in found}
    colours = style.category_colours(len(labels))
    categories = dict(zip(labels, zip(labels.values(), colours, strict=True), strict=True))
    return category_map(result, codes, categories, "structure", facets, ax)


def _named(result: xr.Dataset, target: str) -> tuple[xr.Variable, dict[int, str]]:
    """A code for each distinct description, the commonest first."""
    causes, structure = parameters(result)["causes"], result["structure"].variable
    fields = [
        result[name].values.ravel() for name in ("structure", "first_driver", "second_driver")
    ]
    kinds, kind_of, counts = np.unique(fields, axis=1, return_inverse=True, return_counts=True)
    names = [describe(Structure(s), target, causes[a], causes[b]) for s, a, b in kinds.T]
    common = [k for k in np.argsort(-counts, kind="stable") if kinds[0, k] > Structure.NONE]
    code_of = {name: code for code, name in enumerate(dict.fromkeys(names[k] for k in common))}
    codes = np.array([code_of.get(name, -1) for name in names])[kind_of].reshape(structure.shape)
    return xr.Variable(structure.dims, codes), {code: name for name, code in code_of.items()}

"""Results built by hand, so that plots and exports are tested against known content."""

import numpy as np
import xarray as xr

from xcausal.kernels.flags import NO_DRIVER, Link, Status
from xcausal.results import schema

NAMES = ("ndvi", "rad", "temp", "precip")
_MIRRORS = {Link.DIRECTED: Link.REVERSED, Link.UNDIRECTED: Link.UNDIRECTED}


def made_result(
    links=(), cells=None, names=NAMES, target=None, status=None, tau_max=3, method="pcmci", **extra
):
    """A result with the given links.

    Each link is ``(cause, effect, lag, strength)`` and optionally its kind. A strength may be an
    array over the cells, NaN where the link is absent. ``cells`` is a Dataset of coordinates.
    """
    cells = xr.Dataset() if cells is None else cells
    names, dims, shape = list(names), tuple(cells.sizes), tuple(cells.sizes.values())
    count = len(names)
    strength = np.full((count, count, tau_max + 1, *shape), 0.01, np.float32)
    link = np.zeros(strength.shape, np.int8)
    for cause, effect, lag, value, *given in links:
        i, j, kind = names.index(cause), names.index(effect), (*given, Link.DIRECTED)[0]
        entries = {(i, j, lag): kind} | ({(j, i, 0): _MIRRORS.get(kind, kind)} if lag == 0 else {})
        for at, flag in entries.items():
            link[at] = np.where(np.isnan(value), link[at], flag)
            strength[at] = np.where(np.isnan(value), strength[at], value)
    status = np.broadcast_to(Status.OK if status is None else status, (count, *shape))
    link[range(count), range(count), 0] = Link.UNTESTED
    link = np.where(status[None, :, None] > Status.PARTIAL, Link.UNTESTED, link)
    strength[link == Link.UNTESTED] = np.nan
    pvalue = np.where(link == Link.UNTESTED, np.nan, np.where(link > 0, 0.001, 0.5))

    size = np.where((link > 0) & (link != Link.REVERSED), abs(strength), 0)
    lag, linked = size.argmax(axis=2), size.max(axis=2)
    strongest = np.take_along_axis(strength, lag[:, :, None], axis=2)[:, :, 0]
    drivers = linked.copy()
    drivers[range(count), range(count)] = 0
    values = {
        "strength": strength,
        "pvalue": pvalue,
        "link": link,
        "pair_pvalue": np.fmin.reduce(pvalue, axis=2),
        "max_strength": np.where(linked > 0, strongest, np.nan),
        "dominant_lag": np.where(linked > 0, lag, np.nan),
        "dominant_driver": np.where(drivers.any(axis=0), drivers.argmax(axis=0), NO_DRIVER),
        "n_samples": np.full(status.shape, 100),
        "status": status,
    }
    variables = {
        name: (
            (*schema.OUTPUTS[name].dims, *dims),
            data.astype(schema.OUTPUTS[name].dtype),
            schema.variable_attrs(name, "MCI", names),
        )
        for name, data in values.items()
    }
    effects = [target] if target else names
    settings = {"causes": names, "effects": effects, "label_dims": [], "tau_min": 0}
    settings |= {"tau_max": tau_max, "alpha": 0.05, "correction": "selection", **extra}
    labels = np.array(names, object)
    coords = {"cause": labels, "effect": labels, "lag": np.arange(tau_max + 1)}
    attrs = schema.result_attrs(method, settings, "1 month")
    result = xr.Dataset(variables, coords | dict(cells.coords.variables), attrs)
    return result.sel(effect=target) if target else result


def grid(lat, lon, **labels):
    """The cells of a latitude-longitude grid, after any other dimensions."""
    return xr.Dataset(coords={**labels, "lat": np.array(lat, float), "lon": np.array(lon, float)})


def sites(lon, lat, **coords):
    """Cells on one dimension, named A, B and so on."""
    along = {name: ("site", values) for name, values in {"lon": lon, "lat": lat, **coords}.items()}
    return xr.Dataset(coords={"site": [chr(65 + k) for k in range(len(lon))], **along})


def only(where, strength):
    """A strength in some cells."""
    return np.where(where, strength, np.nan)


def with_intervals(result, half_width=0.1):
    """Add intervals around the strengths."""
    strength = result["strength"]
    return result.assign(strength_low=strength - half_width, strength_high=strength + half_width)

"""Systems of two drivers ``a`` and ``b``, a target ``c``, and the decoys ``d`` and ``e``."""

import dask
import numpy as np
import pandas as pd
import xarray as xr

from tests.models import dataset, red_noise, system
from xcausal.plot.paths import PathPlots
from xcausal.results.path_outputs import Structure

ODRA = {"q": 81, "ec": 45}


def links_of(shape, between, mediator, direct):
    """The links of a "chain", "collider" or "triangle" in which ``a`` is the source."""
    links = [(1, 2, mediator, 0.4)]
    links += [(0, 1, between, 0.4)] if shape != "collider" else []
    return links + ([(0, 2, direct, 0.4)] if shape != "chain" else [])


def simulate(rng, links, cells, steps=1000, own_lag=0.7, variables=5):
    return dataset(system(rng, steps, cells, [own_lag] * variables, links), "D")


def is_found(result, shape, between, mediator, direct):
    """Where the drivers, their lags and the structure are all right."""
    a, b = (list(result.cause.values).index(name) for name in "ab")
    codes = {
        "chain": (Structure.FIRST_VIA_SECOND, Structure.SECOND_VIA_FIRST),
        "collider": (Structure.BOTH_DIRECT, Structure.BOTH_DIRECT),
        "triangle": (Structure.FIRST_DIRECT_AND_VIA_SECOND, Structure.SECOND_DIRECT_AND_VIA_FIRST),
    }[shape]
    first, second, structure = result.first_driver, result.second_driver, result.structure
    right = (first == a) & (second == b) & (structure == codes[0])
    right |= (first == b) & (second == a) & (structure == codes[1])
    lags = {"a": between + mediator if shape == "chain" else direct, "b": mediator}
    for name, lag in lags.items():
        right &= result.dominant_lag.sel(cause=name, drop=True) == lag
    return (right & ((result.driver_lag == between) | (shape == "collider"))).values


def true_effects(links, own_lag=0.7):
    """Each standardised effect on ``c``, with the variances from the system's spectrum."""
    delay = np.exp(-2j * np.pi * np.arange(512) / 512)
    transfer = np.eye(3) * (1 - own_lag * delay)[:, None, None]
    weight = np.zeros((3, 3))
    for cause, effect, lag, value in links:
        transfer[:, effect, cause] -= value * delay**lag
        weight[cause, effect] = value
    spread = np.sqrt((abs(np.linalg.inv(transfer)) ** 2).sum(axis=2).mean(axis=0))
    weight *= spread[:, None] / spread
    indirect = weight[0, 1] * weight[1, 2]
    return {
        ("direct_effect", "a"): weight[0, 2],
        ("direct_effect", "b"): weight[1, 2],
        ("indirect_effect", "a"): indirect,
        ("total_effect", "a"): weight[0, 2] + indirect,
    }


def covers(result, name, truth):
    return (result[f"{name}_low"] <= truth) & (truth <= result[f"{name}_high"])


def odra(rng, steps=581, cells=1):
    """Series whose correlations at the paper's lags are exactly the paper's."""
    wanted = np.linalg.cholesky([[1, 0.727, 0.652], [0.727, 1, 0.774], [0.652, 0.774, 1]])
    count, series = steps - ODRA["q"], rng.standard_normal((3, steps, cells))
    for cell in range(cells):
        noise = red_noise(rng, count, 3, 0.9)
        exact = np.linalg.qr(noise - noise.mean(axis=0))[0] @ wanted.T * count**0.5
        for k, lag in enumerate([*ODRA.values(), 0]):
            series[k, steps - count - lag : steps - lag, cell] = exact[:, k]
    time = pd.date_range("2022-07-26", periods=steps, freq="h")
    named = zip([*ODRA, "al"], series, strict=True)
    return xr.Dataset({name: (("time", "cell"), v) for name, v in named}, {"time": time})


def plots(result):
    """The path plots of a result."""
    own = PathPlots()
    own._result = result
    return own


def assert_lazy_and_savable(run, ds, folder):
    """Chunks compute nothing and change nothing, nor does saving. Returns the result."""
    expected = run(ds)
    with dask.config.set(scheduler=_refuse):
        lazy = run(ds.chunk(cell=3, time=150))
    assert lazy.status.chunks
    xr.testing.assert_identical(lazy.compute(), expected)
    for name in ("result.zarr", "result.nc"):
        with lazy.causal.save(folder / name, progress=False) as saved:
            xr.testing.assert_identical(saved.compute(), expected)
            assert dict(saved.dtypes) == dict(expected.dtypes)
    return expected


def _refuse(*args, **kwargs):
    raise AssertionError("a lazy run computed something")

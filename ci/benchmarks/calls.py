"""Each method with its defaults and one target, on data that no kernel was tuned to."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

import xcausal
from tests.models import dataset, green_season, random_system


class Call(NamedTuple):
    run: Callable[..., xr.Dataset]  # takes the data and tau_max
    cells: int  # so many take a few tenths of a second


def _of(method: str, **options) -> Callable[..., xr.Dataset]:
    return lambda ds, tau_max=3: getattr(xcausal, method)(ds, "a0", tau_max=tau_max, **options)


def _effects(ds: xr.Dataset, tau_max: int = 3) -> xr.Dataset:
    return xcausal.effects(ds, xcausal.pcmci(ds, tau_min=1, tau_max=tau_max), bootstrap=200)


CALLS = {
    "pcmci": Call(_of("pcmci"), 6000),
    "pcmciplus": Call(_of("pcmciplus"), 4000),
    "ccf": Call(_of("ccf"), 6000),
    "granger": Call(_of("granger"), 6000),
    # The default 500 surrogates are too few for a choice among 39 drivers.
    "transfer_entropy": Call(_of("transfer_entropy", surrogates=800), 400),
    "ccm": Call(_of("ccm", surrogates=800), 40),
    "rank_drivers": Call(_of("rank_drivers"), 2000),
    "path_analysis": Call(_of("path_analysis"), 60),
    "pcmci, then effects": Call(_effects, 120),
}


def seasonal_data(cells: int, steps: int = 408, variables: int = 4) -> xr.Dataset:
    """Monthly float32 series in linked groups of four, with a seasonal cycle and a skewed one."""
    rng, series = np.random.default_rng(1844), {}
    for group in range(variables // 4):
        parts = [random_system(rng, 4, steps, -(-cells // 10)) for _ in range(10)]
        for name in parts[0]:
            values = np.stack([part[name] for part in parts], -1).reshape(steps, -1)[:, :cells]
            series[f"{name}{group}"] = np.exp(values / 2) if name == "d" else values
    ds = dataset(series, start="1700-01-01")
    return (ds + xr.DataArray(3 * green_season(ds.time)[:, 0], dims="time")).astype(np.float32)

"""Random series for the tests, on [time, cell]."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

BURN_IN = 150


def dataset(series, freq="MS", start="1982-01-01", time=None):
    """A Dataset of the given arrays, on dates."""
    steps = len(next(iter(series.values())))
    time = pd.date_range(start, periods=steps, freq=freq) if time is None else time
    dims = ("time", "cell")
    return xr.Dataset({k: (dims[: v.ndim], v) for k, v in series.items()}, {"time": time})


def memory(innovations, own_lag):
    return lfilter([1], [1, -own_lag], innovations, axis=0)


def red_noise(rng, steps, cells, own_lag=0.5):
    """Stationary, with unit variance."""
    noise = rng.standard_normal((steps + BURN_IN, cells))
    return memory(noise, own_lag)[BURN_IN:] * np.sqrt(1 - own_lag**2)


def system(rng, steps, cells, own_lags, links=(), noise=None):
    """A linear system. ``links`` are (cause, effect, lag, weight); lag 0 needs cause < effect."""
    x = rng.standard_normal((len(own_lags), steps + BURN_IN, cells)) if noise is None else noise
    for t in range(max([1] + [link[2] for link in links]), x.shape[1]):
        for effect, own in enumerate(own_lags):
            x[effect, t] += own * x[effect, t - 1]
            for cause, to, lag, weight in links:
                if to == effect:
                    x[effect, t] += weight * x[cause, t - lag]
    return {name: values[-steps:] for name, values in zip("abcdefghij", x, strict=False)}


def random_system(rng, variables, steps, cells=1, contemporaneous=False):
    """A stable system with a few random links, which all point to later variables."""
    links = []
    for _ in range(variables):
        cause, effect = sorted(rng.choice(variables, 2, replace=False))
        lag = int(rng.integers(0 if contemporaneous else 1, 3))
        links.append((cause, effect, lag, rng.choice([-1, 1]) * rng.uniform(0.2, 0.5)))
    series = system(rng, steps, cells, rng.uniform(0.2, 0.7, variables), links)
    return dict(zip(series, rng.permutation(list(series.values())), strict=True))


def with_gaps(rng, ds, share):
    return ds.map(lambda v: v.where(rng.random(v.shape) > share), keep_attrs=True)


def year_share(time):
    """[time, 1] how much of its year has passed."""
    time = pd.DatetimeIndex(time)
    return np.asarray((time.day_of_year - 1 + time.hour / 24) / (365 + time.is_leap_year))[:, None]


def green_season(time, shift=0.0):
    """A cycle with a sharp onset and end, between 0 and 1."""
    return 1 / (1 + np.exp(6 * np.cos(2 * np.pi * (year_share(time) - shift))))


def painted(result, absent=None):
    """The largest share of tested cells painted by absent links, a pair's map, or the driver map.

    ``absent`` lists the causes that do not act on the result's one effect; by default all others.
    """
    effect = str(result.effect.values)
    others = [cause for cause in result.cause.values if cause != effect]
    pairs = result.sel(cause=absent or others)
    tested = pairs.pair_pvalue.notnull()
    assert tested.mean() > 0.8, "too little was tested for the rates to mean anything"
    codes = [list(result.cause.values).index(cause) for cause in absent or others]
    return {
        "links": float((pairs.link > 0).sum() / (pairs.link >= 0).sum()),
        "maps": float((pairs.max_strength.notnull().sum("cell") / tested.sum("cell")).max()),
        "drivers": float(result.dominant_driver.isin(codes).sum() / tested.any("cause").sum()),
    }

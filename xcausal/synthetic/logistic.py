"""Two coupled chaotic maps, the usual test of cross mapping."""

import numpy as np
import xarray as xr

from xcausal.arguments import check_count
from xcausal.knowledge import LinkName
from xcausal.synthetic.truth import check_size, model_dataset

_SPIN_UP = 200
_LONG_NAMES = {"x": "first population", "y": "second population"}


def logistic_maps(
    steps: int = 1000,
    *,
    realisations: int | None = None,
    x_to_y: float = 0.32,
    y_to_x: float = 0.0,
    lag: int = 1,
    growth: tuple[float, float] = (3.8, 3.7),
    noise: float = 0.0,
    seed: int = 0,
) -> xr.Dataset:
    """Coupled logistic maps ``x`` and ``y``.

    Parameters
    ----------
    steps : int
        The number of days.
    realisations : int, optional
        Runs from different starts, on a ``realisation`` dimension. The default is one, without it.
    x_to_y, y_to_x : float
        The strength of each coupling. Zero is no link.
    lag : int
        The delay of both couplings, in steps.
    growth : (float, float)
        The growth rates of x and y.
    noise : float
        The standard deviation of the error of observation, which does not enter the dynamics.
    seed : int
        For the starting values and the noise.

    Returns
    -------
    xarray.Dataset
        Daily series.

    Notes
    -----
    y(t) = y(t-1) [r - r y(t-1) - x_to_y x(t-lag)], and likewise for x.
    """
    steps, runs = check_size(steps, realisations)
    lag = check_count("lag", lag, least=1)
    if np.shape(growth) != (2,):
        raise ValueError(f"growth={growth!r} must be two rates, such as (3.8, 3.7).")
    if not noise >= 0:
        raise ValueError(f"noise={noise} must be at least 0, such as 0.01.")
    rng = np.random.default_rng(check_count("seed", seed))
    rate, coupling = np.array(growth)[:, None], np.array([y_to_x, x_to_y])[:, None]
    state = np.empty((lag + _SPIN_UP + steps, 2, runs))
    state[:lag] = rng.uniform(0.2, 0.8, (lag, 2, runs))
    with np.errstate(over="ignore", invalid="ignore"):
        for t in range(lag, len(state)):
            state[t] = state[t - 1] * (rate - rate * state[t - 1] - coupling * state[t - lag, ::-1])
    if not ((state >= 0) & (state <= 1)).all():
        raise ValueError(
            f"The maps leave the range 0 to 1 with growth={growth}, x_to_y={x_to_y} and "
            f"y_to_x={y_to_x}. Keep the rates below 4, and weaken the couplings."
        )
    observed = state[-steps:] + noise * rng.standard_normal((steps, 2, runs))
    links: list[LinkName] = [("x", "x", 1), ("y", "y", 1)]
    links += [(a, b, lag) for a, b, weight in (("x", "y", x_to_y), ("y", "x", y_to_x)) if weight]
    series = {"x": observed[:, 0], "y": observed[:, 1]}
    return model_dataset(series, _LONG_NAMES, links, realisations)

"""A flux tower with the links of Krich et al.'s test model. The equations are ours."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.signal import lfilter

from xcausal.arguments import check_choice, check_count
from xcausal.knowledge import LinkName
from xcausal.synthetic.truth import check_size, model_dataset

_SPIN_UP = 100
_LONG_NAMES = {
    "rad": "global radiation, W m-2",
    "temp": "air temperature, degC",
    "gpp": "gross primary productivity, g C m-2 d-1",
    "reco": "ecosystem respiration, g C m-2 d-1",
}
_LINKS: list[LinkName] = [
    ("rad", "rad", 1),
    ("temp", "temp", 1),
    ("rad", "temp", 1),
    ("rad", "gpp", 0),
    ("temp", "gpp", 1),
    ("temp", "reco", 0),
    ("gpp", "reco", 1),
]


def flux_tower(
    steps: int = 1826,
    *,
    realisations: int | None = None,
    seasonal: bool = False,
    heteroscedastic: bool = False,
    seed: int = 0,
) -> xr.Dataset:
    """Daily radiation ``rad``, temperature ``temp``, productivity ``gpp``, respiration ``reco``.

    The pairs that are linked are those of the test model of Krich et al. (2020). The equations,
    lags and coefficients are ours, so rates of detection cannot be set against the paper's.

    Parameters
    ----------
    steps : int
        The number of days, from 1 January.
    realisations : int, optional
        Independent runs, on a ``realisation`` dimension. The default is one, without it.
    seasonal : bool
        Give radiation an annual cycle, which the others inherit.
    heteroscedastic : bool
        Make all noise four times as large at midsummer as at midwinter.
    seed : int
        The same seed gives the same noise in every variant.

    Returns
    -------
    xarray.Dataset
        The links are rad → temp, temp → gpp and gpp → reco at lag 1, and rad → gpp and
        temp → reco at lag 0.

    Notes
    -----
    With independent normal noises e, and c(t) = -cos(2π (t + 10) / 365.25)::

        rad(t)  = 160 + 90 c(t) [if seasonal] + w(t), at least 0;  w(t) = 0.4 w(t-1) + 25 e
        temp(t) = 0.8 temp(t-1) + 0.015 rad(t-1) + e
        gpp(t)  = 0.04 rad(t) / (1 + exp(-(temp(t-1) - 8) / 5)) + 0.5 e
        reco(t) = (1 + 0.3 gpp(t-1)) 1.6^((temp(t) - 15) / 10) + 0.3 e
    """
    steps, runs = check_size(steps, realisations)
    check_choice("seasonal", seasonal, (False, True))
    check_choice("heteroscedastic", heteroscedastic, (False, True))
    rng = np.random.default_rng(check_count("seed", seed))
    sun = -np.cos(2 * np.pi * (np.arange(-_SPIN_UP, steps)[:, None] + 10) / 365.25)
    noise = rng.standard_normal((4, _SPIN_UP + steps, runs)) * (1 + 0.6 * heteroscedastic * sun)

    rad = np.maximum(160 + 90 * seasonal * sun + _persist(25 * noise[0], 0.4), 0)
    temp = _persist(0.015 * _yesterday(rad) + noise[1], 0.8)
    gpp = 0.04 * rad / (1 + np.exp(-(_yesterday(temp) - 8) / 5)) + 0.5 * noise[2]
    reco = (1 + 0.3 * _yesterday(gpp)) * 1.6 ** ((temp - 15) / 10) + 0.3 * noise[3]
    series = {k: v[_SPIN_UP:] for k, v in zip(_LONG_NAMES, (rad, temp, gpp, reco), strict=True)}
    return model_dataset(series, _LONG_NAMES, _LINKS, realisations)


def _persist(news: NDArray, own_lag: float) -> NDArray:
    return lfilter([1], [1, -own_lag], news, axis=0)


def _yesterday(values: NDArray) -> NDArray:
    """The step that wraps around is lost in the spin-up."""
    return np.roll(values, 1, axis=0)

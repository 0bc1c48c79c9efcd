"""The two conceptual catchments of Liang et al. (section 3.1), simplified from EXP-HYDRO."""

from collections.abc import Mapping
from numbers import Real
from typing import Literal, get_args

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import check_choice, check_count
from xcausal.knowledge import LinkName
from xcausal.synthetic.truth import check_size, model_dataset

Gaps = Literal["synchronous", "asynchronous"]
Fill = Literal["mean"] | None

_SPIN_UP = 200
_CAPACITY = 20.0
_LONG_NAMES = {
    "P": "effective precipitation",
    "T": "temperature",
    "M": "snowmelt",
    "S": "soil water storage",
    "I": "interflow",
    "Q": "runoff",
}


def rainfall_runoff(
    steps: int = 2000,
    *,
    realisations: int | None = None,
    snr_db: float = 40.0,
    missing: float = 0.0,
    gaps: Gaps = "synchronous",
    fill: Fill = None,
    seed: int = 0,
) -> xr.Dataset:
    """Model S1: precipitation ``P``, soil storage ``S``, interflow ``I`` and runoff ``Q``.

    Parameters
    ----------
    steps : int
        The number of days.
    realisations : int, optional
        Independent runs, on a ``realisation`` dimension. The default is one, without it.
    snr_db : float
        The mean square of the forcing over the variance of the noise added to it, in decibels.
        The noisy forcing drives the model.
    missing : float
        The share of each variable's steps to remove at random.
    gaps : {"synchronous", "asynchronous"}
        Whether all variables lose the same steps, or each its own.
    fill : {None, "mean"}
        Leave gaps as NaN, or fill them with the series' mean as the paper does.
    seed : int
        The same seed gives the same values, whatever is then removed.

    Returns
    -------
    xarray.Dataset
        Daily series. The links are P → S, P → Q, S → Q, S → I and I → S, all at lag 1.

    Notes
    -----
    A day is as wet or dry as the last with probability 0.8, and wet days draw from Gamma(0.6, 6).
    S(t) = S(t-1) + P(t-1) - I(t-1), kept from 0 to 20; I(t) = 0.01 S(t-1)^1.5; and
    Q(t) = S(t-1) + P(t-1) - 20 where the store is full. The floor of zero is ours.
    """
    steps, runs = check_size(steps, realisations)
    _check_flaws(snr_db, missing, gaps, fill)
    rng = np.random.default_rng(check_count("seed", seed))
    shape = (_SPIN_UP + steps, runs)
    wet = np.cumsum(rng.random(shape) < 0.2, axis=0) % 2
    rain = _with_noise(rng, wet * rng.gamma(0.6, 6.0, shape), snr_db)
    storage, interflow = _drain(rain, 0.01, 1.5, _CAPACITY)
    runoff = np.zeros(shape)
    runoff[1:] = np.where(storage[1:] >= _CAPACITY, storage[:-1] + rain[:-1] - _CAPACITY, 0.0)
    series = {"P": rain, "S": storage, "I": interflow, "Q": runoff}
    links: list[LinkName] = [(a, b, 1) for a, b in ("PS", "PQ", "SQ", "SI", "IS", "SS")]
    observed = _observe(rng, series, missing, gaps, fill)
    return model_dataset(observed, _LONG_NAMES, links, realisations)


def snowmelt(
    steps: int = 2000,
    *,
    realisations: int | None = None,
    snr_db: float = 40.0,
    missing: float = 0.0,
    gaps: Gaps = "synchronous",
    fill: Fill = None,
    seed: int = 0,
) -> xr.Dataset:
    """Model S2: temperature ``T``, snowmelt ``M``, soil storage ``S`` and interflow ``I``.

    Parameters
    ----------
    steps, realisations, snr_db, missing, gaps, fill, seed
        As in `rainfall_runoff`.

    Returns
    -------
    xarray.Dataset
        Daily series. The links are T → M, M → S, S → I and I → S, all at lag 1.

    Notes
    -----
    T is white and normal; M(t) = 2 max(T(t-1), 0); S(t) = S(t-1) + M(t-1) - I(t-1), at least 0;
    and I(t) = 0.5 S(t-1)^0.6. The unit variance of T and the floor of zero are ours.
    """
    steps, runs = check_size(steps, realisations)
    _check_flaws(snr_db, missing, gaps, fill)
    rng = np.random.default_rng(check_count("seed", seed))
    temperature = _with_noise(rng, rng.standard_normal((_SPIN_UP + steps, runs)), snr_db)
    melt = np.zeros_like(temperature)
    melt[1:] = 2.0 * np.maximum(temperature[:-1], 0.0)
    storage, interflow = _drain(melt, 0.5, 0.6, np.inf)
    series = {"T": temperature, "M": melt, "S": storage, "I": interflow}
    links: list[LinkName] = [(a, b, 1) for a, b in ("TM", "MS", "SI", "IS", "SS")]
    observed = _observe(rng, series, missing, gaps, fill)
    return model_dataset(observed, _LONG_NAMES, links, realisations)


def _check_flaws(snr_db: float, missing: float, gaps: Gaps, fill: Fill) -> None:
    if not isinstance(snr_db, Real) or not snr_db > -np.inf:
        raise ValueError(f"snr_db={snr_db!r} must be a level in decibels, such as 40.")
    if not isinstance(missing, Real) or not 0 <= float(missing) < 1:
        raise ValueError(f"missing={missing!r} must be a share from 0 to below 1, such as 0.3.")
    check_choice("gaps", gaps, get_args(Gaps))
    check_choice("fill", fill, (None, "mean"))


def _with_noise(rng: np.random.Generator, forcing: NDArray, snr_db: float) -> NDArray:
    spread = np.sqrt(np.mean(forcing**2, axis=0) / 10 ** (snr_db / 10))
    return forcing + spread * rng.standard_normal(forcing.shape)


def _drain(
    inflow: NDArray, rate: float, exponent: float, capacity: float
) -> tuple[NDArray, NDArray]:
    """The storage and interflow of a nonlinear reservoir."""
    storage, interflow = np.zeros((2, *inflow.shape))
    for t in range(1, len(inflow)):
        balance = storage[t - 1] + inflow[t - 1] - interflow[t - 1]
        storage[t] = np.minimum(np.maximum(balance, 0.0), capacity)
        interflow[t] = rate * storage[t - 1] ** exponent
    return storage, interflow


def _observe(
    rng: np.random.Generator, series: Mapping[str, NDArray], missing: float, gaps: Gaps, fill: Fill
) -> dict[str, NDArray]:
    """The series after their spin-up, with gaps."""
    values = np.stack(list(series.values()))[:, _SPIN_UP:]
    variables, steps, runs = values.shape
    if count := min(round(missing * steps), steps - 1):
        lost = np.zeros((1 if gaps == "synchronous" else variables, steps, runs), bool)
        lost[:, :count] = True
        lost = rng.permuted(lost, axis=1)
        patch = values.mean(axis=1, where=~lost, keepdims=True) if fill else np.nan
        values = np.where(lost, patch, values)
    return dict(zip(series, values, strict=True))

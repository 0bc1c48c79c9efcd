"""Coefficients and variances without the bias that fitting cycle and trend leaves.

`xcausal.kernels.cycle_bias` explains it. Here the graph says how each variable's noise travels.
"""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints
from xcausal.kernels.cycle_bias import FADED, LONGEST_RESPONSE, MOST_ROUNDS, SETTLED
from xcausal.kernels.paths import propagate

_NUDGE = 1e-6
_MOST_LOST = 0.99
_MOST_VALUES = 2**22  # of responses, held at once


class Fit(NamedTuple):
    """What the least-squares fit of a graph leaves to know about its bias."""

    links: Ints  # [link, 3] cause, effect, lag
    inverse: Floats  # [link, link] of the products of each equation's terms
    diagonals: Floats  # [link, lag] of the cycle's fit on its equation's steps, from its own lag on
    noise: Floats  # [variable, variable] covariances of the residuals
    taken: Floats  # [lag] the diagonals of the fit on a whole record, per step


class Unbiased(NamedTuple):
    """The corrected model, and how it changes with the fitted coefficients."""

    coefficients: Floats  # [link]
    slopes: Floats  # [link, fitted link]
    lost: Floats  # [variable] the logarithm of its variance over that of its anomalies
    lost_slopes: Floats  # [variable, fitted link]


def unbiased(fit: Fit, fitted: Floats, steps: int) -> Unbiased | None:
    """The model whose expected fit is the one found, short of exploding; None if that one does."""
    weights, lags = fitted, _count_lags(fit, fitted)
    if not lags:
        return None
    for _ in range(MOST_ROUNDS):
        better = fitted + _corrections(fit, _responses(fit, weights[:, None], lags))[:, 0]
        if not (longer := _count_lags(fit, better)):
            break
        moved, weights, lags = abs(better - weights).max(), better, longer
        if moved * math.sqrt(steps) < SETTLED:
            break
    same = slopes = np.eye(len(fitted))
    nudged, parts = weights[:, None] + _NUDGE * np.c_[0 * fitted, same], []
    sets = max(1, _MOST_VALUES // (len(fit.noise) * max(len(fit.noise), len(fitted)) * lags))
    for first in range(0, nudged.shape[1], sets):
        responses = _responses(fit, nudged[:, first : first + sets], lags)
        parts.append(np.r_[_corrections(fit, responses), _lost_variance(fit, responses)])
    values = np.hstack(parts)
    gain, lost_gain = np.split((values[:, 1:] - values[:, :1]) / _NUDGE, [len(fitted)])
    # An error in a fitted coefficient also changes the correction, and that the next one.
    for _ in range(MOST_ROUNDS):
        slopes = same + gain @ slopes
    return Unbiased(weights, slopes, values[len(fitted) :, 0], lost_gain @ slopes)


def _responses(fit: Fit, weights: Floats, lags: int) -> Floats:
    """[source, variable, lag, set] to each variable's noise, for ``weights[link, set]``."""
    total = np.zeros((*fit.noise.shape, lags, weights.shape[1]))
    propagate(fit.links, np.ascontiguousarray(weights), total)
    return total


def _count_lags(fit: Fit, weights: Floats) -> int:
    """Those before the responses fade; zero if they grow."""
    size = abs(_responses(fit, weights[:, None], LONGEST_RESPONSE)).max(axis=(0, 1, 3))
    if not np.isfinite(size).all() or 2 * size.argmax() >= LONGEST_RESPONSE:
        return 0
    return int(np.flatnonzero(size >= FADED * size.max())[-1]) + 1


def _corrections(fit: Fit, responses: Floats) -> Floats:
    """[link, set] by how much the fit falls short, were these the true responses."""
    causes, effects, _ = fit.links.T
    summed = np.einsum("vkjs,kj->vks", responses[:, causes], fit.diagonals[:, : responses.shape[2]])
    return fit.inverse @ np.einsum("vks,vk->ks", summed, fit.noise[:, effects])


def _lost_variance(fit: Fit, responses: Floats) -> Floats:
    """[variable, set] as `Unbiased.lost`. The cycle's fit takes trace(H R) / steps of it.

    R holds the variable's autocorrelations, which follow from its spectrum.
    """
    sizes, directions = np.linalg.eigh(fit.noise)
    sources = np.einsum("vu,vwjs->uwjs", directions * np.sqrt(np.maximum(sizes, 0)), responses)
    lags = responses.shape[2]
    spectra = np.fft.rfft(sources, 2 * lags, axis=2)
    memory = np.fft.irfft((spectra.real**2 + spectra.imag**2).sum(axis=0), axis=1)
    taken = fit.taken[:lags]
    lost = 2 * np.einsum("wjs,j->ws", memory[:, : len(taken)], taken) - taken[0] * memory[:, 0]
    return -np.log1p(-np.minimum(lost / np.maximum(memory[:, 0], 1e-300), _MOST_LOST))

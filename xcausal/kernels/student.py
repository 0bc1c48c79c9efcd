"""The two-sided p-value of a correlation, at a fraction of the cost of a library call."""

import math
import sys
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from xcausal.kernels.compiling import inlined, routine
from xcausal.kernels.lanes import LANES, Lanes, any_of, lanes, root, where

# Fewer degrees of freedom than this leave a test untested.
MIN_DOF = 10
UNDECIDED = -1.0
_FAR = 0.75  # the r² beyond which the gamma series is too short
_SMALLEST = sys.float_info.min  # below it a float loses its digits
# Taylor coefficients of (sinh(s / 2) / (s / 2))^(-1/2) at s², s⁴, s⁶ and s⁸.
_C1, _C2, _C3, _C4 = -1 / 48, 1 / 2560, -61 / 7741440, 1261 / 7431782400
# erfc(x) exp(x²) is u times this polynomial in u = 3 / (3 + x), to 1e-11 of itself. The library's
# erfc branches by range and takes exponentials of its own, which doubles the cost of a p-value.
_ERFCX: tuple[Any, ...] = tuple(
    Chebyshev.interpolate(lambda u: erfcx(3 / u - 3) / u, 14, [0.09, 1])
    .convert(kind=Polynomial)
    .coef.tolist()
)


@routine
def correlation_pvalue(r_squared: float, dof: float) -> float:
    """P(R² > r²) for an unrelated pair, which is I(1 - r²; dof / 2, 1 / 2)."""
    if r_squared >= 1.0:
        return 0.0
    if r_squared > _FAR or dof < MIN_DOF:
        pvalue = _power_series(r_squared, dof)
    else:
        rate = 0.5 * dof - 0.25
        z = -rate * math.log(1.0 - r_squared)
        pvalue = _gamma_series(z, math.sqrt(z), rate) * math.exp(-z)
    return 0.0 if pvalue < _SMALLEST else min(pvalue, 1.0)


@inlined
def correlation_pvalues(r_squared: Lanes, dof: Lanes) -> Lanes:
    """Of four tests, each with `MIN_DOF` or NaN. A test's neighbours do not affect its value."""
    far, rate = r_squared > _FAR, 0.5 * dof - 0.25
    left = where(far, 1.0, 1.0 - r_squared)
    z = abs(rate * lanes(np.log(left[0]), np.log(left[1]), np.log(left[2]), np.log(left[3])))
    decay = lanes(np.exp(-z[0]), np.exp(-z[1]), np.exp(-z[2]), np.exp(-z[3]))
    pvalue = _gamma_series(z, root(z), rate) * decay
    pvalue = where(pvalue < _SMALLEST, 0.0, where(pvalue > 1.0, 1.0, pvalue))
    for lane in range(LANES if any_of(far) else 0):
        if far[lane]:
            own = correlation_pvalue(r_squared[lane], dof[lane])
            pvalue = where(lanes(0.0, 1.0, 2.0, 3.0) == lane, own, pvalue)
    return pvalue


@inlined
def _gamma_series(z: Lanes, root: Lanes, rate: Lanes) -> Lanes:
    """exp(z) times the tail, as a sum of incomplete gamma functions of half-integer order.

    With s = -ln(1 - r²) = z / rate, the density is s^(-1/2) exp(-z) times a slowly varying factor,
    which is expanded in a Taylor series. It takes plain numbers too.
    """
    # Γ(k + 1/2, z) = Γ(k + 1/2) erfc(√z) + √z exp(-z) partial_k(z).
    partial2 = z + 1.5
    partial4 = z * z * (z + 3.5) + 8.75 * partial2
    z4 = z * z * z * z
    partial6 = z4 * (z + 5.5) + 24.75 * partial4
    partial8 = z4 * z * z * (z + 7.5) + 48.75 * partial6
    q = 1.0 / (rate * rate)
    partial = q * (
        _C1 * partial2 + q * (_C2 * partial4 + q * (_C3 * partial6 + q * _C4 * partial8))
    )
    whole = 1.0 + q * (
        _C1 * 0.75 + q * (_C2 * 6.5625 + q * (_C3 * 162.421875 + q * _C4 * 7918.06640625))
    )
    return _scaled_erfc(root) + root * partial / (whole * math.sqrt(math.pi))


@inlined
def _scaled_erfc(x: Lanes) -> Lanes:
    u = 3.0 / (3.0 + x)
    even, odd = _ERFCX[14] * (u * u) + _ERFCX[12], _ERFCX[13] + 0.0 * u
    for k in range(5, -1, -1):
        even, odd = even * (u * u) + _ERFCX[2 * k], odd * (u * u) + _ERFCX[2 * k + 1]
    return u * (even + u * odd)


@routine
def _power_series(r_squared: float, dof: float) -> float:
    """The hypergeometric series of the incomplete beta function, from its nearer end."""
    mirrored = r_squared < 0.5
    x, a, b = (r_squared, 0.5, 0.5 * dof) if mirrored else (1.0 - r_squared, 0.5 * dof, 0.5)
    total, term, k = 1.0, 1.0, 0.0
    while term > 1e-14 * total:
        term *= x * (a + b + k) / (a + 1.0 + k)
        total += term
        k += 1.0
    beta = math.exp(math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b))
    tail = x**a * (1.0 - x) ** b * total / (a * beta)
    return 1.0 - tail if mirrored else tail


@inlined
def deciding_pvalue(r_squared: Lanes, dof: Lanes, chi_squared: float) -> Lanes:
    """1 or 0 where the p-value is plainly above or below the level with this χ² quantile, and
    otherwise `UNDECIDED`. The squared normal deviate lies between (dof - 1/2) r² and t².
    """
    below = where((dof - 0.5) * r_squared > chi_squared, 0.0, UNDECIDED)
    return where(dof * r_squared < chi_squared * (1.0 - r_squared), 1.0, below)

"""Bartlett's factor, by which the memory of two series inflates their correlation's variance."""

import numpy as np

from xcausal.kernels.compiling import Floats, inlined, routine

# Autocorrelations below this add nothing to a sum of their products.
_FADED = 3e-3
_MOST_PERSISTENT = 0.9999
_SLOW_CHANGE = 0.1


@routine
def extend_memory(memory: Floats, measured: int, weights: Floats) -> int:
    """Continue autocorrelations beyond lag ``measured``; count the lags before they fade.

    Distant lags are too noisy to measure, so they follow the autoregression that the near ones
    imply. ``weights`` is room for its coefficients.
    """
    order = _fit_autoregression(memory, measured, weights)
    faded = 0
    for lag in range(order + 1, len(memory)):
        value = 0.0
        for k in range(order):
            value += weights[k] * memory[np.uint64(lag - 1 - k)]
        memory[lag] = value
        faded = faded + 1 if abs(value) < _FADED else 0
        if faded > order:
            return lag
    return len(memory)


@inlined
def _fit_autoregression(memory: Floats, measured: int, weights: Floats) -> int:
    """Durbin and Levinson's recursion. Returns the order, which ends where stability would."""
    unexplained = 1.0
    for order in range(measured):
        news = memory[order + 1]
        for k in range(order):
            news -= weights[k] * memory[order - k]
        partial = news / unexplained
        if order and not abs(partial) < _MOST_PERSISTENT:
            return order
        partial = min(max(partial, -_MOST_PERSISTENT), _MOST_PERSISTENT)
        for k in range((order + 1) // 2):
            near, far = weights[k], weights[order - 1 - k]
            weights[k], weights[order - 1 - k] = near - partial * far, far - partial * near
        weights[order] = partial
        unexplained *= 1.0 - partial * partial
    return measured


@inlined
def shared_memory(x: Floats, y: Floats, lags: int, slow_share: float) -> float:
    """The sum of two autocorrelations' products over lags either way, lag 0 aside.

    Removing slow functions, ``slow_share`` of them to a step, gives each autocorrelation a long
    negative tail that cancels its sum. The autoregressions miss those tails, so they are added.
    """
    total = x_sum = y_sum = 0.0
    for lag in range(1, lags):
        a, b = x[np.uint64(lag)], y[np.uint64(lag)]
        total += a * b
        x_sum += a
        y_sum += b
    # The one that white noise would give is counted among the degrees of freedom spent.
    return 2.0 * total + slow_share * ((1.0 + 2.0 * x_sum) * (1.0 + 2.0 * y_sum) - 1.0)


def slow_share(basis: Floats) -> float:
    """How many of the removed functions barely change in a step, per step. The mean is one."""
    change = np.square(np.diff(basis)).sum(axis=1)
    slow = np.count_nonzero(change < _SLOW_CHANGE * np.square(basis).sum(axis=1))
    return max(int(slow), 1) / basis.shape[1]

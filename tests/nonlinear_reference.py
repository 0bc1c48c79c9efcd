"""Slow and obvious transfer entropy, cross mapping and surrogate tests, for one cell."""

from collections import Counter

import numpy as np

from xcausal.kernels.manifold import MAX_STEPS, SCRAMBLE, first_code
from xcausal.kernels.surrogates import LANES


def symbols(values, bins, zeros=None, like=None):
    """0 for a zero, bins from 1 over the other values (of ``like``), and NaN for a gap."""
    zeros = values == 0 if zeros is None else zeros
    others = values[~zeros] if like is None else like
    if not np.isfinite(others).any() or np.nanmin(others) == np.nanmax(others):
        others = values
    low, high = np.nanmin(others), np.nanmax(others)
    found = np.clip(np.floor((values - low) / (high - low) * bins + 1e-9), 0, bins - 1) + 1
    return np.where(zeros, 0, found)


def entropy(*columns):
    shares = np.array(list(Counter(zip(*columns, strict=True)).values())) / len(columns[0])
    return -(shares * np.log2(shares)).sum()


def transfer_entropy(cause, effect, lag, tau_max, where=None):
    """Of two series of symbols, with the number of samples. NaN where it is not tested."""
    steps = [
        t
        for t in range(max(tau_max, 1), len(effect))
        if np.isfinite(cause[t - lag] + effect[t] + effect[t - 1]) and (where is None or where[t])
    ]
    steps = np.array(steps, int)
    x, y, z = cause[steps - lag], effect[steps], effect[steps - 1]
    if len(steps) < 12 or len(set(x)) < 2:
        return np.nan, len(steps)
    return entropy(x, z) + entropy(y, z) - entropy(x, y, z) - entropy(z), len(steps)


def manifold_steps(cause, effect, lag, tau_max, dimensions, delay=1, where=None):
    back = np.arange(dimensions) * delay
    steps = [
        t
        for t in range(max(tau_max, back[-1]), len(effect) + min(lag, 0))
        if np.isfinite(effect[t - back].sum() + cause[t - lag]) and (where is None or where[t])
    ]
    return np.array(steps, int)


def cross_map(cause, effect, lag, steps, dimensions, delay=1, radius=0, library=None):
    """Equations 2 to 4 of Liang et al."""
    back, estimates = np.arange(dimensions) * delay, []
    library = steps if library is None else library
    for t in steps:
        others = library[abs(library - t) > radius]
        distance = np.sqrt(((effect[others[:, None] - back] - effect[t - back]) ** 2).sum(axis=1))
        tie_break = (others * SCRAMBLE - first_code(t)) % MAX_STEPS
        nearest = np.lexsort((tie_break, distance))[: dimensions + 1]
        d = distance[nearest]
        weights = np.exp(-d / d[0]) if d[0] > 0 else 1.0 * (d == 0)
        estimates.append(weights @ cause[others[nearest] - lag] / weights.sum())
    if np.ptp(estimates) < 1e-9:
        return 0.0
    return np.corrcoef(cause[steps - lag], estimates)[0, 1]


def kedm_skills(cause, effect, dimensions, tau_max):
    """kedm's skill at each lag from 0, on the steps that all lags share."""
    import kedm

    first = max(tau_max, dimensions - 1)
    start = first - (dimensions - 1)
    states = np.ascontiguousarray(effect[start:], np.float32)
    skills = []
    for lag in range(tau_max + 1):
        target = np.roll(cause, lag)[start:].astype(np.float32)
        estimate = kedm.simplex(states, states, target=target, E=dimensions, Tp=0)
        skills.append(np.corrcoef(target[dimensions - 1 :], estimate)[0, 1])
    return np.array(skills)


def sources(exchanges, cut, number, valid):
    """For each step of one surrogate, the step whose value it takes."""
    shift = exchanges.shift[number // LANES, :, number % LANES][exchanges.block[cut]]
    taken = np.arange(len(valid))
    for t in np.flatnonzero(valid):
        step = t + shift[t]
        while step >= len(valid) or not valid[step]:
            step += shift[step]
        taken[t] = step
    return taken


def with_memory(exchanges, cut, number, values):
    """One surrogate of anomalies, with its gaps bridged, joins mended and variance restored."""
    steps, block = np.arange(len(values)), exchanges.block[cut]
    taken = sources(exchanges, cut, number, ~np.isnan(values))
    origin = steps + exchanges.shift[number // LANES, block[steps], number % LANES]
    values = np.r_[values, np.full(len(block) - len(values), np.nan)]
    pairs = np.c_[values, np.r_[np.nan, values[:-1]]]
    others = np.arange(len(block))[:, None] + exchanges.shift[0, block, :8]
    pairs = (pairs[:, None] - pairs[others]).reshape(-1, 2)
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    memory = 0.9999 * pairs.prod(axis=1).mean() / np.mean(pairs**2)
    # The distribution of an autoregression at every step, given those that are known.
    covariance = memory ** abs(np.subtract.outer(*[np.arange(len(values))] * 2))
    known = ~np.isnan(values)
    weights = np.linalg.solve(covariance[known][:, known], covariance[known]).T
    expected = weights @ values[known]
    spread = np.sqrt(np.maximum(1 - (weights * covariance[:, known]).sum(axis=1), 0)) * ~known
    before, carried = np.r_[memory * expected[0], expected], np.zeros(len(steps))
    for t in steps[1:]:
        carried[t] = memory * (carried[t - 1] + expected[origin[t - 1]] - before[origin[t]])
    mended = expected[origin] + spread[origin] * values[taken] + carried
    return mended * np.linalg.norm(values[known]) / np.linalg.norm(mended[known[steps]])


def sequential_pvalue(observed, surrogates, patience):
    if observed <= 0:
        return 1.0
    matches = np.cumsum(np.asarray(surrogates) >= observed - 1e-9)
    if matches[-1] >= patience:
        return patience / (1 + np.argmax(matches == patience))
    return (1 + matches[-1]) / (1 + len(matches))

"""P-values from surrogates, for each lag and for the maximum over a pair's lags.

A test stops once so many surrogates have matched it that it is clearly no link. Its p-value is
then their share of those drawn, which is still exact (Besag and Clifford's sequential test).
"""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, Singles, inlined, routine
from xcausal.kernels.dependence import Outcome
from xcausal.kernels.links import Links, record
from xcausal.kernels.surrogates import LANES
from xcausal.kernels.workspaces import workspace

# Equal statistics may differ by the order of their sums.
_ROUNDING = 1e-9


@workspace
class Tally(NamedTuple):
    """The tests of several pairs. Along ``test`` lie a pair's lags, and last their maximum."""

    surrogates: int
    patience: int  # matches that end a test
    strength: Floats  # [pair, lag] NaN where untested
    samples: Ints  # [pair, lag]
    bar: Floats  # [pair, test] what a surrogate must reach to match
    matches: Ints  # [pair, test]
    drawn: Ints  # [pair, test]
    latest: Floats  # [test, lane] the statistics of a round


def new_tally(pairs: int, lags: int, surrogates: int, patience: int) -> Tally:
    return Tally(
        surrogates=surrogates,
        patience=patience,
        strength=np.zeros((pairs, lags)),
        samples=np.zeros((pairs, lags), np.int64),
        bar=np.zeros((pairs, lags + 1)),
        matches=np.zeros((pairs, lags + 1), np.int64),
        drawn=np.zeros((pairs, lags + 1), np.int64),
        latest=np.zeros((lags + 1, LANES)),
    )


@routine
def open_tests(tally: Tally, pair: int) -> None:
    """Start the tests of a pair whose strengths are filled in. They are one-sided."""
    bar, lags = tally.bar[pair], tally.strength.shape[1]
    bar[lags] = np.nan
    for lag in range(lags):
        strength = tally.strength[pair, lag]
        # A strength of zero or less is no link, however the surrogates fare.
        bar[lag] = -np.inf if strength <= 0 else strength - _ROUNDING
        if math.isnan(bar[lags]) or bar[lag] > bar[lags]:
            bar[lags] = bar[lag]
    for test in range(lags + 1):
        tally.matches[pair, test] = tally.drawn[pair, test] = 0


@inlined
def _is_open(tally: Tally, pair: int, test: int) -> bool:
    return (
        not math.isnan(tally.bar[pair, test])
        and tally.matches[pair, test] < tally.patience
        and tally.drawn[pair, test] < tally.surrogates
    )


@routine
def needs_lag(tally: Tally, pair: int, lag: int) -> bool:
    """Whether the next round must give this lag's statistics, for itself or for the maximum."""
    if math.isnan(tally.bar[pair, lag]):
        return False
    return _is_open(tally, pair, lag) or _is_open(tally, pair, tally.strength.shape[1])


@routine
def count_round(tally: Tally, pair: int) -> bool:
    """Count the matches in ``latest``, and tell whether any of the pair's tests goes on."""
    latest, lags = tally.latest, tally.strength.shape[1]
    for lane in range(LANES):
        latest[lags, lane] = -np.inf
    for lag in range(lags):
        if not math.isnan(tally.bar[pair, lag]):
            for lane in range(LANES):
                latest[lags, lane] = max(latest[lags, lane], latest[lag, lane])
    goes_on = False
    for test in range(lags + 1):
        for lane in range(LANES):
            if not _is_open(tally, pair, test):
                break
            tally.matches[pair, test] += latest[test, lane] >= tally.bar[pair, test]
            tally.drawn[pair, test] += 1
        goes_on |= _is_open(tally, pair, test)
    return goes_on


@inlined
def _pvalue(tally: Tally, pair: int, test: int) -> float:
    matches, drawn = tally.matches[pair, test], tally.drawn[pair, test]
    if math.isnan(tally.bar[pair, test]):
        return np.nan
    return matches / drawn if matches == tally.patience else (matches + 1) / (drawn + 1)


@routine
def record_tests(
    tally: Tally, pair: int, links: Links, cell: int, cause: int, place: int, pair_pvalue: Singles
) -> None:
    """Store a pair's finished tests, as those of the effect at ``place``."""
    lags = tally.strength.shape[1]
    for lag in range(lags):
        strength, samples = tally.strength[pair, lag], tally.samples[pair, lag]
        outcome = Outcome(strength, _pvalue(tally, pair, lag), samples, np.nan)
        record(links, cell, cause, links.effects[place], links.tau_min + lag, outcome)
    pair_pvalue[cell, cause, place] = _pvalue(tally, pair, lags)

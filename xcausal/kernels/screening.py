"""Finding a target's two leading drivers, and the lags of the links among the three."""

from typing import Any, NamedTuple

import numpy as np

from xcausal.kernels.compiling import Bools, Floats, Ints, inlined, kernel, routine
from xcausal.kernels.dependence import Questions, answer, ask, measure, prepare
from xcausal.kernels.flags import NO_DRIVER
from xcausal.kernels.maps import sidak
from xcausal.kernels.workspaces import workspace

# The places of a triple's links: from each driver to the target, and between the drivers.
FIRST, SECOND, BETWEEN = range(3)


@workspace
class Screening(NamedTuple):
    """Settings and workspace."""

    effects: Ints
    in_range: Bools  # [lag] from tau_min on
    allowed: Bools  # [cause, effect, lag] by prior knowledge
    memory: int  # steps of each series' own past among the conditions
    alpha: float
    choose: bool  # or else the pair is given
    follow: bool  # search for the links among the three
    questions: Questions
    strength: Floats  # [lag] of the last scan
    pvalue: Floats


@workspace
class Screened(NamedTuple):
    """What was found in a batch of cells."""

    strength: Floats  # [cell, cause, effect, lag] given the own past of both, and nothing else
    pvalue: Floats
    pair_pvalue: Floats  # [cell, cause, effect]
    peak: Ints  # [cell, cause, effect] the strongest lag
    samples: Ints  # [cell, effect]
    pair: Ints  # [cell, effect, place] the two drivers
    lags: Ints  # [cell, effect, place] between the drivers, positive if the first leads
    passed: Bools  # [cell, effect, place] the link is significant, allowing for the choice of lag


class _Scan(NamedTuple):
    lag: int  # the strongest
    size: float  # its absolute strength
    least: float  # p-value
    tested: int
    samples: int


@kernel
def screen_cells(
    test: Any, work: Screening, series: Floats, where: Floats, cells: Ints, out: Screened
) -> None:
    """Test each driver alone at each lag, choose two, and follow their paths to the target."""
    for cell in cells:
        prepare(test, series, cell, where[cell % len(where)])
        for place in range(len(work.effects)):
            effect, pair = work.effects[place], out.pair[cell, place]
            _test_alone(test, work, out, cell, place)
            if work.choose:
                _choose_pair(test, work, out, cell, place)
            lags = out.lags[cell, place]
            for k in range(2):
                lags[k] = out.peak[cell, pair[k], place] if pair[k] != NO_DRIVER else 0
            lags[BETWEEN] = lags[FIRST] - lags[SECOND]
            if work.follow and pair[FIRST] != NO_DRIVER:
                _follow_links(test, work, effect, pair, lags, out.passed[cell, place])


@routine
def _scan(
    test: Any, work: Screening, cause: int, effect: int, other: int, other_lag: int, lags: Bools
) -> _Scan:
    """Test a pair at the marked lags, given the past of each and, if named, another driver."""
    variables, memory, asked = len(work.allowed), work.memory, 0
    shared = memory if other == NO_DRIVER else 2 * memory + 1
    for lag in range(len(lags)):
        if lags[lag]:
            terms = work.questions.terms[asked]
            for back in range(memory):
                terms[back] = (back + 1) * variables + effect
                terms[shared + back] = (lag + back + 1) * variables + cause
            for back in range(shared - memory):
                terms[memory + back] = (other_lag + back) * variables + other
            ask(work.questions, asked, shared + memory, lag * variables + cause, effect)
            asked += 1
    measure(test, work.questions, asked)
    best, size, least, tested, fewest, asked = 0, -1.0, 1.0, 0, 0, 0
    for lag in range(len(lags)):
        work.strength[lag] = work.pvalue[lag] = np.nan
        if not lags[lag]:
            continue
        outcome = answer(work.questions, asked)
        asked += 1
        if not np.isnan(outcome.pvalue):
            work.strength[lag], work.pvalue[lag] = outcome.strength, outcome.pvalue
            fewest = min(fewest, outcome.samples) if tested else outcome.samples
            least, tested = min(least, outcome.pvalue), tested + 1
            if abs(outcome.strength) > size:
                best, size = lag, abs(outcome.strength)
    return _Scan(best, size, least, tested, fewest)


@inlined
def _passes(least: float, tested: int, alpha: float) -> bool:
    return tested > 0 and sidak(least, tested) <= alpha


@inlined
def _test_alone(test: Any, work: Screening, out: Screened, cell: int, place: int) -> None:
    effect = work.effects[place]
    for cause in range(len(work.allowed)):
        if cause == effect:
            continue
        found = _scan(test, work, cause, effect, NO_DRIVER, 0, work.in_range)
        for lag in range(len(work.in_range)):
            out.strength[cell, cause, place, lag] = work.strength[lag]
            out.pvalue[cell, cause, place, lag] = work.pvalue[lag]
        if found.tested:
            out.pair_pvalue[cell, cause, place] = sidak(found.least, found.tested)
            out.peak[cell, cause, place] = found.lag
            fewest = out.samples[cell, place]
            out.samples[cell, place] = min(fewest, found.samples) if fewest else found.samples


@inlined
def _choose_pair(test: Any, work: Screening, out: Screened, cell: int, place: int) -> None:
    """The two strongest drivers that pass, allowing for the choice among drivers and lags.

    A long or faint chain can hide its source from the target. So half of the second driver's
    level goes to a search for what drives the first.
    """
    pair, variables, drivers = out.pair[cell, place], len(work.allowed), 0
    for cause in range(variables):
        drivers += not np.isnan(out.pair_pvalue[cell, cause, place])
    for k in range(2):
        size = -1.0
        for cause in range(variables):
            strength = abs(out.strength[cell, cause, place, out.peak[cell, cause, place]])
            passes = _passes(out.pair_pvalue[cell, cause, place], drivers - k, work.alpha / (k + 1))
            if passes and strength > size and (k == FIRST or cause != pair[FIRST]):
                pair[k], size = cause, strength
        if pair[FIRST] == NO_DRIVER:
            return
    if pair[SECOND] != NO_DRIVER:
        return
    size = -1.0
    for cause in range(variables):
        if cause != pair[FIRST] and not np.isnan(out.pair_pvalue[cell, cause, place]):
            lags = work.allowed[cause, pair[FIRST]]
            found = _scan(test, work, cause, pair[FIRST], NO_DRIVER, 0, lags)
            passes = _passes(found.least, found.tested * (drivers - 1), work.alpha / 2)
            if passes and found.lag > 0 and found.size > size:
                pair[SECOND], size = cause, found.size


@inlined
def _follow_links(
    test: Any, work: Screening, effect: int, pair: Ints, lags: Ints, passed: Bools
) -> None:
    """Replace the lags at which the drivers peak alone by those of their paths."""
    if pair[SECOND] == NO_DRIVER:
        passed[FIRST] = True
        return
    # Up to two of the three links are absent, and they share the level.
    alpha, peaks = work.alpha / 2, (lags[FIRST], lags[SECOND])
    for k in (SECOND, FIRST, SECOND):
        allowed = work.allowed[pair[k], effect]
        found = _scan(test, work, pair[k], effect, pair[1 - k], lags[1 - k], allowed)
        passed[k] = _passes(found.least, found.tested, alpha)
        lags[k] = found.lag if passed[k] else peaks[k]
        if k == FIRST and lags[k] == peaks[k]:
            break

    first, second = pair[FIRST], pair[SECOND]
    forward = _scan(test, work, first, second, NO_DRIVER, 0, work.allowed[first, second])
    backward = _scan(test, work, second, first, NO_DRIVER, 0, work.allowed[second, first])
    least, tested = min(forward.least, backward.least), forward.tested + backward.tested
    passed[BETWEEN] = _passes(least, tested, alpha)
    if not passed[BETWEEN]:
        lags[BETWEEN] = lags[FIRST] - lags[SECOND]
        return
    lags[BETWEEN] = between = forward.lag if forward.size >= backward.size else -backward.lag
    # The source of a chain acts after the two lags together.
    if passed[SECOND] and not passed[FIRST] and between >= 0:
        lags[FIRST] = lags[SECOND] + between
    elif passed[FIRST] and not passed[SECOND] and between <= 0:
        lags[SECOND] = lags[FIRST] - between

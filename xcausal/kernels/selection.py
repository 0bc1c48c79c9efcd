"""Condition selection: the lagged parents of each variable, for any test (Runge et al. 2019)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from xcausal.kernels.compiling import Bools, Codes, Floats, Ints, inlined, routine
from xcausal.kernels.dependence import Level, keep_outcome, misfit, screen
from xcausal.kernels.flags import Prior

# The level at which a dropped candidate is taken back.
_RECALL_ALPHA = 0.01
_DROPPED = -1.0


class Selection(NamedTuple):
    """Settings, results and workspace of condition selection."""

    prior: Codes  # [effect, column]
    levels: Floats  # [level, 2] the fields of a Level
    recall_level: Level  # an alpha of zero takes nothing back
    max_conditions: int
    parents: Ints  # [effect, k] columns, strongest first
    parent_count: Ints  # [effect]
    outcomes: Floats  # [effect, column, 4] the test that dropped each candidate
    trials: Ints  # [level, k] the parents found at each level
    trial_count: Ints  # [level]
    strength: Floats  # [k] each candidate's smallest so far
    conditions: Ints
    order: Ints  # columns, in the order of testing
    lag: Ints  # [column]
    variable: Ints  # [column]
    marked: Bools  # [column] all False between uses


def new_selection(
    prior: Codes,
    columns: int,
    alphas: Sequence[float],
    max_conditions: int,
    recall: bool,
    reported: bool = False,
) -> Selection:
    """``prior[effect, column]`` covers the lags from which parents may come.

    Where the tests of dropped candidates are ``reported``, they get true p-values.
    """
    variables, candidates = prior.shape
    levels = np.array([(alpha, np.nan if reported else chdtri(1, alpha)) for alpha in alphas])
    return Selection(
        prior=prior,
        levels=levels,
        recall_level=Level(_RECALL_ALPHA if recall else 0.0, float(chdtri(1, _RECALL_ALPHA))),
        max_conditions=max_conditions,
        parents=np.zeros((variables, candidates), np.int64),
        parent_count=np.zeros(variables, np.int64),
        outcomes=np.zeros((variables, candidates, 4)),
        trials=np.zeros((len(alphas), candidates), np.int64),
        trial_count=np.zeros(len(alphas), np.int64),
        strength=np.zeros(candidates),
        conditions=np.zeros(columns + 1, np.int64),
        order=np.zeros(columns + 1, np.int64),
        lag=np.arange(columns) // variables,
        variable=np.arange(columns) % variables,
        marked=np.zeros(columns, np.bool_),
    )


@routine
def select_parents(test: Any, work: Selection) -> None:
    """Fill ``work.parents`` for every variable of the prepared cell."""
    for effect in range(len(work.parents)):
        for trial in range(len(work.levels)):
            level = Level(work.levels[trial, 0], work.levels[trial, 1])
            work.trial_count[trial] = _winnow(test, work, effect, level, work.trials[trial])
        best = _best_trial(test, work, effect) if len(work.levels) > 1 else 0
        count = work.trial_count[best]
        for k in range(count):
            work.parents[effect, k] = work.trials[best, k]
        if work.recall_level.alpha > 0:
            count = _recall(test, work, effect, count)
        work.parent_count[effect] = count


@inlined
def _winnow(test: Any, work: Selection, effect: int, level: Level, candidates: Ints) -> int:
    """Round q tests each candidate given the q strongest others; the independent ones leave."""
    prior, strength, count = work.prior[effect], work.strength, 0
    for column in range(len(work.parents), len(prior)):
        if prior[column] != Prior.FORBIDDEN.value:
            candidates[count], strength[count] = column, np.inf
            count += 1
    q = 0
    while q < count and q <= work.max_conditions:
        conditions = work.conditions[:q]
        for k in range(q):
            conditions[k] = candidates[k]
        # From the weakest up, each of the q strongest gives way to the next in just one place.
        for k in range(count - 1, -1, -1):
            if k < q:
                conditions[k] = candidates[q]
                if k + 1 < q:
                    conditions[k + 1] = candidates[k + 1]
            if prior[candidates[k]] != Prior.REQUIRED.value:
                outcome = screen(test, candidates[k], effect, conditions, level)
                if outcome.pvalue <= level.alpha:
                    strength[k] = min(strength[k], abs(outcome.strength))
                else:
                    strength[k] = _DROPPED
                    keep_outcome(work.outcomes[effect, candidates[k]], outcome)
        count = _rank_survivors(candidates, strength, count)
        q += 1
    return count


@inlined
def _rank_survivors(candidates: Ints, strength: Floats, count: int) -> int:
    """Drop the independent, and sort the rest strongest first; they are nearly in order."""
    kept = 0
    for k in range(count):
        column, value = candidates[k], strength[k]
        if value == _DROPPED:
            continue
        place = kept
        while place > 0 and strength[place - 1] < value:
            candidates[place], strength[place] = candidates[place - 1], strength[place - 1]
            place -= 1
        candidates[place], strength[place] = column, value
        kept += 1
    return kept


@routine
def _best_trial(test: Any, work: Selection, effect: int) -> int:
    """The first trial with the least AIC, on the steps that all trials share."""
    best, least = 0, np.inf
    for trial in range(len(work.levels)):
        used = add_conditions(work, 0, work.trials[trial, : work.trial_count[trial]], 0)
        count = used
        for other in range(len(work.levels)):
            count = add_conditions(work, count, work.trials[other, : work.trial_count[other]], 0)
        unmark_conditions(work, count)
        score = misfit(test, effect, work.conditions[:count], used)
        # The same parents in another order must tie, whatever the rounding.
        if score < least - 1e-7:
            best, least = trial, score
    return best


@routine
def _recall(test: Any, work: Selection, effect: int, count: int) -> int:
    """Take back dropped candidates, strongest first, while one matters given the parents."""
    parents, prior = work.parents[effect], work.prior[effect]
    while count <= work.max_conditions:
        add_conditions(work, 0, parents[:count], 0)
        best, strongest = -1, _DROPPED
        for column in range(len(work.parents), len(prior)):
            if prior[column] != Prior.FORBIDDEN.value and not work.marked[column]:
                outcome = screen(test, column, effect, parents[:count], work.recall_level)
                if outcome.pvalue <= work.recall_level.alpha and abs(outcome.strength) > strongest:
                    best, strongest = column, abs(outcome.strength)
        unmark_conditions(work, count)
        if best < 0:
            break
        parents[count] = best
        count += 1
    return count


@inlined
def add_conditions(work: Selection, count: int, columns: Ints, shift: int) -> int:
    """Append shifted columns to the first ``count`` conditions, unless they are marked."""
    for column in columns:
        shifted = np.uint64(column + shift)
        work.conditions[np.uint64(count)] = shifted
        count += not work.marked[shifted]
        work.marked[shifted] = True
    return count


@inlined
def unmark_conditions(work: Selection, count: int) -> None:
    """Call when the conditions are gathered."""
    for k in range(count):
        work.marked[np.uint64(work.conditions[k])] = False

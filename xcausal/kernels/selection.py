"""Condition selection: the lagged parents of each variable, for any test (Runge et al. 2019)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from xcausal.kernels.compiling import Bools, Codes, Columns, Floats, Ints, as_written, inlined
from xcausal.kernels.dependence import (
    Level,
    Questions,
    Round,
    answer,
    ask,
    keep_outcome,
    misfit,
    new_questions,
    screen,
)
from xcausal.kernels.flags import Prior
from xcausal.kernels.workspaces import workspace

# The level at which a dropped candidate is taken back.
_RECALL_ALPHA = 0.01


@workspace
class Selection(NamedTuple):
    """Settings, results and workspace of condition selection."""

    prior: Codes  # [effect, column]
    starts: Columns  # [effect, k] the columns that may be parents, those that must be first
    start_count: Ints  # [effect]
    required: Ints  # [effect] how many must be
    levels: Floats  # [level, 2] the fields of a Level
    recall_level: Level  # an alpha of zero takes nothing back
    max_conditions: int
    parents: Columns  # [effect, k] columns, strongest first
    parent_count: Ints  # [effect]
    place: Ints  # [effect, column] among the parents; past the last for other columns
    outcomes: Floats  # [effect, column, 4] each candidate's last test, where that is reported
    trials: Columns  # [level, k] the parents found at each level
    trial_count: Ints  # [level]
    strength: Floats  # [k] each candidate's smallest so far
    misfits: Floats  # [level]
    questions: Questions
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
    lagged = prior[:, variables:]
    required, allowed = lagged == Prior.REQUIRED, lagged != Prior.FORBIDDEN
    return Selection(
        prior=prior,
        starts=variables + np.lexsort((~required, ~allowed)).astype(np.uint32),
        start_count=allowed.sum(axis=1),
        required=required.sum(axis=1),
        levels=levels,
        recall_level=Level(_RECALL_ALPHA if recall else 0.0, float(chdtri(1, _RECALL_ALPHA))),
        max_conditions=max_conditions,
        parents=np.zeros((variables, candidates), np.uint32),
        parent_count=np.zeros(variables, np.int64),
        place=np.zeros((variables, columns), np.int64),
        outcomes=np.zeros((variables, candidates, 4)),
        trials=np.zeros((len(alphas), candidates), np.uint32),
        trial_count=np.zeros(len(alphas), np.int64),
        strength=np.zeros(candidates),
        misfits=np.zeros(len(alphas)),
        # A link at lag 0 may take two tests.
        questions=new_questions(max(candidates + variables, len(alphas)), columns + 1),
        lag=np.arange(columns) // variables,
        variable=np.arange(columns) % variables,
        marked=np.zeros(columns, np.bool_),
    )


@as_written
def select_parents(test: Any, work: Selection) -> None:
    """Fill ``work.parents`` for every variable of the prepared cell."""
    for effect in range(len(work.parents)):
        for trial in range(len(work.levels)):
            level = Level(work.levels[trial, 0], work.levels[trial, 1])
            work.trial_count[trial] = _winnow(test, work, effect, level, work.trials[trial])
        best = _best_trial(test, work, effect) if len(work.levels) > 1 else 0
        count = work.trial_count[best]
        for column in range(len(work.lag)):
            work.place[effect, column] = len(work.lag)
        for k in range(count):
            _set_parent(work, effect, k, work.trials[best, k])
        if work.recall_level.alpha > 0:
            count = _recall(test, work, effect, count)
        work.parent_count[effect] = count


@inlined
def _set_parent(work: Selection, effect: int, k: int, column: int) -> None:
    work.parents[effect, k], work.place[effect, column] = column, k


@inlined
def _winnow(test: Any, work: Selection, effect: int, level: Level, candidates: Columns) -> int:
    """Round q tests each candidate given the q strongest others; the independent ones leave."""
    strength, columns = work.strength, work.prior.shape[1]
    required, count = work.required[effect], work.start_count[effect]
    for k in range(count):
        candidates[k], strength[k] = work.starts[effect, k], np.inf
    q, questions, reported = 0, work.questions, np.isnan(level.chi_squared)
    while max(q, required) < count and q <= work.max_conditions:
        screen(test, questions, Round(candidates[:count], required, q, effect, columns), level)
        kept = required
        for k in range(required, count):
            outcome, column = answer(questions, k - required), candidates[np.uint64(k)]
            if reported:
                keep_outcome(work.outcomes[effect, column], outcome)
            weakest = min(strength[np.uint64(k)], abs(outcome.strength))
            candidates[np.uint64(kept)], strength[np.uint64(kept)] = column, weakest
            kept += outcome.pvalue <= level.alpha
        _sort_by_strength(candidates, strength, kept)
        count, q = kept, q + 1
    return count


@inlined
def _sort_by_strength(candidates: Columns, strength: Floats, count: int) -> None:
    """Strongest first; they are nearly in order."""
    one = np.uint64(1)
    for k in range(1, count):
        place = np.uint64(k)
        column, value = candidates[place], strength[place]
        while place > 0 and strength[place - one] < value:
            candidates[place], strength[place] = candidates[place - one], strength[place - one]
            place -= one
        candidates[place], strength[place] = column, value


@inlined
def _best_trial(test: Any, work: Selection, effect: int) -> int:
    """The first trial with the least AIC, on the steps that all trials share."""
    trials = len(work.levels)
    for trial in range(trials):
        terms, count = work.questions.terms[trial], 0
        for turn in range(trials):
            other = (trial + turn) % trials
            for column in work.trials[other, : work.trial_count[other]]:
                terms[np.uint64(count)] = column
                count += not work.marked[column]
                work.marked[column] = True
        for column in terms[:count]:
            work.marked[column] = False
        ask(work.questions, trial, count, effect, effect)
        work.questions.given[trial] = work.trial_count[trial]
    misfit(test, work.questions, trials, work.misfits)
    best = 0
    for trial in range(trials):
        # The same parents in another order must tie, whatever the rounding.
        if work.misfits[trial] < work.misfits[best] - 1e-7:
            best = trial
    return best


@inlined
def _recall(test: Any, work: Selection, effect: int, count: int) -> int:
    """Take back dropped candidates, strongest first, while one matters given the parents."""
    parents, columns = work.parents[effect], work.prior.shape[1]
    while count <= work.max_conditions:
        stop = count  # the dropped are listed behind the parents
        for column in work.starts[effect, : work.start_count[effect]]:
            parents[np.uint64(stop)] = column
            stop += work.place[effect, column] >= count
        dropped = Round(parents[:stop], count, count, effect, columns)
        screen(test, work.questions, dropped, work.recall_level)
        best, strongest = -1, -1.0
        for k in range(count, stop):
            outcome = answer(work.questions, k - count)
            if outcome.pvalue <= work.recall_level.alpha and abs(outcome.strength) > strongest:
                best, strongest = k, abs(outcome.strength)
        if best < 0:
            break
        _set_parent(work, effect, count, parents[best])
        count += 1
    return count

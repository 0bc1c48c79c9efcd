"""A user's own test of conditional dependence. Searches run it in plain Python."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats
from xcausal.kernels.dependence import (
    Level,
    Outcome,
    Questions,
    Round,
    ask_round,
    keep_outcome,
    measure,
    prepare,
    screen,
)
from xcausal.kernels.lagged import Lagged, Shape, drop_gaps, find_steps, new_lagged
from xcausal.kernels.student import MIN_DOF

TestFunction = Callable[[Floats, Floats, Floats], tuple[float, float]]


class OwnTest(NamedTuple):
    """A function of x, y and z[sample, condition] that returns a strength and a p-value."""

    function: TestFunction
    cell: Lagged
    series: Floats  # [variable, step] in their own units


def new_own_test(shape: Shape, function: TestFunction) -> OwnTest:
    return OwnTest(function, new_lagged(shape), np.zeros((shape.variables, shape.steps)))


@prepare.register(OwnTest)
def _prepare(test: OwnTest, series: Floats, index: int, where: Floats) -> None:
    find_steps(test.cell, series, index, where, False)
    test.series[:] = series[:, index]


@screen.register(OwnTest)
def _screen(test: OwnTest, questions: Questions, of: Round, level: Level) -> None:
    measure(test, questions, ask_round(questions, of))


@measure.register(OwnTest)
def _measure(test: OwnTest, questions: Questions, count: int) -> None:
    for k in range(count):
        keep_outcome(
            questions.outcomes[:, k],
            _call(test, np.roll(questions.terms[k, : questions.size[k]], 2)),
        )


def _call(test: OwnTest, terms: Columns) -> Outcome:
    """The terms are x, y and then the conditions."""
    cell = test.cell
    dropped = cell.dropped[: drop_gaps(cell, terms)]
    steps = np.setdiff1d(np.flatnonzero(cell.rows), dropped, assume_unique=True)
    lag, variable = np.divmod(terms.astype(int)[:, None], cell.shape.variables)
    table = test.series[variable, steps - lag]
    if len(steps) - len(terms) < MIN_DOF or not np.ptp(table[:2], axis=1).all():
        return Outcome(np.nan, np.nan, 0, np.nan)
    strength, pvalue = test.function(table[0], table[1], table[2:].T)
    if pvalue < 0 or pvalue > 1:
        raise ValueError(f"test must return (strength, pvalue), but its p-value was {pvalue}.")
    return Outcome(float(strength), float(pvalue), len(steps), np.nan)

"""What a search asks of a test of conditional dependence.

A test is a NamedTuple of its state, with a version of each function below registered for its
class. A search asks its questions several at a time, so that a test can answer them side by side.
"""

from typing import Any, NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats, Ints, by_class, inlined
from xcausal.kernels.lanes import LANES, aligned_zeros, round_up
from xcausal.kernels.workspaces import workspace


class Level(NamedTuple):
    """A significance level, with its χ² quantile for one degree of freedom.

    A quantile of NaN asks for true p-values; otherwise any on the right side of alpha will do.
    """

    alpha: float
    chi_squared: float


class Outcome(NamedTuple):
    """One test. Its strength and p-value are NaN where it could not be made."""

    strength: float
    pvalue: float
    samples: int
    dof: float  # effective degrees of freedom of a correlation; NaN for other statistics


class Round(NamedTuple):
    """Each candidate from ``first`` on against the effect, given the earliest so many others."""

    candidates: Columns
    first: int
    given: int
    effect: int
    columns: int  # the candidates of every round lie among so many


@workspace
class Questions(NamedTuple):
    """Tests to be made, and then their outcomes."""

    terms: Columns  # [question, k] the conditions, x and y: distinct, as `lagged` numbers them
    size: Ints  # [question] its number of terms
    given: Floats  # [question] how many are conditions; any others only limit the steps
    outcomes: Floats  # [field of an Outcome, question]


def new_questions(count: int, columns: int) -> Questions:
    count = round_up(count, LANES) + LANES  # a round's outcomes are stored from any place
    return Questions(
        # Gathering conditions writes a place ahead. An odd width spares cache sets.
        terms=np.zeros((count, columns + 1 | 1), np.uint32),
        size=np.zeros(count, np.int64),
        given=aligned_zeros(count),
        outcomes=aligned_zeros(len(Outcome._fields), count),
    )


@inlined
def ask(questions: Questions, k: int, given: int, x: int, y: int) -> None:
    """Complete a question whose first ``given`` terms hold its conditions."""
    terms = questions.terms[np.uint64(k)]
    terms[np.uint64(given)], terms[np.uint64(given + 1)] = x, y
    questions.size[np.uint64(k)], questions.given[np.uint64(k)] = given + 2, given


@inlined
def ask_round(questions: Questions, of: Round) -> int:
    """List a round's questions, and count them."""
    for k in range(of.first, len(of.candidates)):
        terms = questions.terms[np.uint64(k - of.first)]
        for other in range(of.given):
            terms[other] = of.candidates[np.uint64(other + (other >= k))]
        ask(questions, k - of.first, of.given, of.candidates[np.uint64(k)], of.effect)
    return len(of.candidates) - of.first


@inlined
def answer(questions: Questions, k: int) -> Outcome:
    return kept_outcome(questions.outcomes[:, np.uint64(k)])


@inlined
def keep_outcome(row: Floats, outcome: Outcome) -> None:
    row[0], row[1], row[2], row[3] = outcome.strength, outcome.pvalue, outcome.samples, outcome.dof


@inlined
def kept_outcome(row: Floats) -> Outcome:
    return Outcome(row[0], row[1], int(row[2]), row[3])


@by_class
def prepare(test: Any, series: Floats, index: int, where: Floats) -> None:
    """Take in the cell ``series[:, index]``."""
    raise NotImplementedError


@by_class
def screen(test: Any, questions: Questions, of: Round, level: Level) -> None:
    """Put quick tests of a round, for selecting conditions, in place of the first outcomes."""
    raise NotImplementedError


@by_class
def measure(test: Any, questions: Questions, count: int) -> None:
    """Answer them with the test that is reported."""
    raise NotImplementedError


@by_class
def misfit(test: Any, questions: Questions, count: int, out: Floats) -> None:
    """The AIC of y given the conditions, for each of the first questions.

    Tests without a model have none, and are given one ``pc_alpha``.
    """
    for k in range(count):
        out[k] = 0.0

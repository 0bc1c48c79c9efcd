"""What a search asks of a test of conditional dependence.

A test is a NamedTuple of its state, with a version of each function below registered for its
class. ``x``, ``y`` and ``conditions`` are distinct columns, as `lagged` numbers them.
"""

from typing import Any, NamedTuple

from xcausal.kernels.compiling import Floats, Ints, by_class, inlined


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
def screen(test: Any, x: int, y: int, conditions: Ints, level: Level) -> Outcome:
    """A quick test, for selecting conditions."""
    raise NotImplementedError


@by_class
def measure(test: Any, x: int, y: int, conditions: Ints) -> Outcome:
    """The test that is reported."""
    raise NotImplementedError


@by_class
def misfit(test: Any, y: int, columns: Ints, used: int) -> float:
    """AIC of ``y`` given the first ``used`` columns, on the steps where all are present.

    Tests without a model have none, and are given one ``pc_alpha``.
    """
    return 0.0

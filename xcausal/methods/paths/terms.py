"""Regressions on a few lagged terms of one cell."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcausal.engine.batches import Batch
from xcausal.kernels.anomalies import new_anomaly_work, remove_cycles
from xcausal.kernels.compiling import Bools, Floats, Ints
from xcausal.kernels.cycle_bias import fit_diagonals
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.elimination import new_elimination
from xcausal.kernels.terms import complete_steps, gather_terms, residualise
from xcausal.results.schema import Output

Term = tuple[int, int]  # variable, lag

# Lag-one correlations, densest near one, where the loss of variance changes fastest.
_MEMORIES = np.tanh(np.linspace(-1.0, 3.5, 19))
_MOST_LOST = 0.75
_KEPT_FITS = 8  # most cells and records share their steps


class Cycles:
    """Cycle and trend as further conditions of a regression; see `xcausal.kernels.deseason`."""

    def __init__(self, calendar: Calendar) -> None:
        self._calendar, self._work = calendar, new_anomaly_work(calendar)
        self.length = len(calendar.season)
        # The degrees of freedom that they take from each step.
        self.leverage = max(len(calendar.basis) - 1, 0) / self.length
        self._diagonals = functools.lru_cache(_KEPT_FITS)(self._record_diagonals)

    def removed(self, values: Floats, steps: Ints) -> Floats:
        """``values[term, step]`` less their fit over just these steps."""
        if not self.leverage:
            return values
        spread = np.full((len(values), (steps[-1] // self.length + 1) * self.length), np.nan)
        spread[:, steps] = values
        remove_cycles(self._calendar, self._work, 0.0, spread.reshape(-1, self.length))
        left = spread.take(steps, axis=1)
        left[np.isnan(left)] = 0.0
        return left

    def diagonals(self, steps: Ints) -> Floats:
        """[lag] the sums along the diagonals of the fit over just these steps."""
        chosen = np.zeros((steps[-1] // self.length + 1, self.length), bool)
        chosen.flat[steps] = True
        return np.sum([self._diagonals(row.tobytes()) for row in chosen if row.any()], axis=0)

    def _record_diagonals(self, chosen: bytes) -> Floats:
        return fit_diagonals(self._calendar.basis * np.frombuffer(chosen, bool))

    def shrinkage(self, values: Floats) -> Floats:
        """[term] the factor by which fitting the cycle has lowered a standard deviation.

        The fit also takes the series' own variation at its frequencies, which for a persistent
        series and a short record is a third of the variance. This is the expected loss of a
        first-order autoregression that is left with the lag-one correlation of the standardised
        ``values``.
        """
        if not self.leverage:
            return np.ones(len(values))
        memory = np.einsum("kt,kt->k", values[:, 1:], values[:, :-1]) / values.shape[1]
        lost = np.interp(memory, *self._losses)
        return np.sqrt(1 - np.minimum(lost, _MOST_LOST))

    @functools.cached_property
    def _losses(self) -> tuple[Floats, Floats]:
        """For each of `_MEMORIES`, the lag-one correlation left and the share of variance lost.

        That share is trace(H R) / steps, where H is the fit and R holds the correlations.
        """
        lags = np.arange(1 - self.length, self.length)
        diagonals = self.diagonals(np.arange(self.length))[abs(lags)] / self.length
        lost, lost_at_one = (
            np.array([(diagonals * r ** abs(lags + shift)).sum() for r in _MEMORIES])
            for shift in (0, 1)
        )
        left = (_MEMORIES - lost_at_one) / np.maximum(1 - lost, 1e-9)
        return np.maximum.accumulate(left), lost


class Cell(NamedTuple):
    """One cell's series."""

    series: Floats  # [variable, step]
    where: Floats  # [step]
    length: int  # of one pooled record

    @classmethod
    def of(cls, batch: Batch, index: int, length: int) -> "Cell":
        return cls(np.ascontiguousarray(batch.series[:, index]), batch.where_in(index), length)

    def steps(self, terms: Sequence[Term], depth: int = 0) -> Ints:
        """The kept steps, from ``depth`` on, at which all terms are present."""
        steps = np.empty(len(self.where) + 1, np.int64)
        depth = max(depth, *(lag for _, lag in terms))
        listed = np.array(terms, np.int64)
        return steps[: complete_steps(self.series, self.where, self.length, depth, listed, steps)]

    def gather(self, terms: Sequence[Term], steps: Ints) -> tuple[Floats, Floats]:
        """The standardised terms on [term, step], and their standard deviations."""
        values, scales = np.zeros((len(terms), len(steps))), np.zeros(len(terms))
        if len(steps):
            gather_terms(self.series, np.array(terms, np.int64), steps, values, scales)
        return values, scales


def own_past(terms: Sequence[Term], memory: int) -> list[Term]:
    return [(variable, lag + back) for variable, lag in terms for back in range(1, memory + 1)]


def residuals(values: Floats, given: Bools) -> Floats:
    """The first terms, each less its fit on the terms that its row of ``given`` marks."""
    count, out = len(values), np.empty((len(given), values.shape[1]))
    conditions, weights = np.empty(count + 1, np.int64), np.empty(count)
    residualise(
        new_elimination(count, count),
        values,
        np.arange(len(given)),
        given,
        conditions,
        weights,
        out,
    )
    return out


def without_past(values: Floats, count: int) -> Floats:
    """The first so many terms, given all the others."""
    if count == len(values):
        return values
    return residuals(values, np.tile(np.arange(len(values)) >= count, (count, 1)))


def regress(values: Floats) -> tuple[Floats, Floats]:
    """Fit the first term on the others. Returns the residuals, and a row of weights for each.

    A coefficient is the product of its weights with the first term. They are NaN for a term that
    the others determine.
    """
    given = ~np.eye(len(values), dtype=bool)
    given[:, 0] = False
    left = residuals(values, given)
    squares = np.einsum("kt,kt->k", left[1:], left[1:])
    return left[0], left[1:] / np.where(squares > 0, squares, np.nan)[:, None]


def blank_outputs(
    outputs: Mapping[str, Output], sizes: Mapping[str, int], cells: int
) -> dict[str, NDArray]:
    """Arrays on [cell, ...] to be filled."""
    return {
        name: np.full((cells, *(sizes[dim] for dim in output.dims)), output.blank, output.dtype)
        for name, output in outputs.items()
    }

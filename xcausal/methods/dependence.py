"""The ``test`` argument of the graph searches: which measure of dependence, and its settings."""

import math
from dataclasses import dataclass
from typing import Any, Literal, get_args

from scipy.special import ndtri

from xcausal.arguments import check_choice, check_count
from xcausal.kernels import cmi_knn
from xcausal.kernels.compiling import Floats
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.lagged import Shape
from xcausal.kernels.own_test import TestFunction, new_own_test
from xcausal.kernels.parcorr import new_parcorr
from xcausal.kernels.ranks import rank_rows

TestName = Literal["parcorr", "rank", "cmi_knn"]
Significance = Literal["robust", "analytic"]

_PERMUTATIONS = 500
_STATISTICS = {"parcorr": "MCI", "rank": "rank MCI", "cmi_knn": "MCI (nats)"}


@dataclass(frozen=True)
class Dependence:
    """A checked choice of test."""

    test: TestName | TestFunction
    robust: bool
    permutations: int
    seed: int

    @property
    def is_linear(self) -> bool:
        return self.test in ("parcorr", "rank")

    @property
    def is_compiled(self) -> bool:
        return isinstance(self.test, str)

    @property
    def name(self) -> str:
        if isinstance(self.test, str):
            return self.test
        return getattr(self.test, "__name__", type(self.test).__name__)

    @property
    def statistic(self) -> str:
        return _STATISTICS[self.name] if self.is_compiled else f"MCI ({self.name})"

    def seconds(self, shape: Shape) -> float:
        """A rough cost of one link, with its share of selection."""
        if self.is_linear:
            return 4e-10 * shape.steps + 8e-9 * shape.columns
        return 1e-9 * self.permutations * shape.steps**2 if self.is_compiled else 5e-3

    def transform(self, series: Floats, length: int) -> None:
        """Turn a batch's series, record by record, into what the test compares."""
        if self.test == "rank":
            rows = series.reshape(-1, length)
            rows /= rank_rows(rows)[:, None] + 1
            ndtri(rows, out=rows)

    def new_state(self, shape: Shape, calendar: Calendar) -> Any:
        if callable(self.test):
            return new_own_test(shape, self.test)
        if self.is_linear:
            return new_parcorr(shape, calendar, self.robust)
        return cmi_knn.new_cmi_knn(shape, self.permutations, self.seed)


def check_dependence(
    test: TestName | TestFunction,
    significance: str,
    surrogates: int | None,
    seed: int,
    steps: int,
    finest_level: float,
) -> Dependence:
    """``finest_level`` is the smallest p-value that a map may ask for."""
    check_choice("significance", significance, get_args(Significance))
    if not callable(test):
        check_choice("test", test, get_args(TestName))
    if test != "cmi_knn" and surrogates is not None:
        raise ValueError("surrogates counts the permutations of test='cmi_knn'; no other has any.")
    needed = math.ceil(1 / finest_level)
    count = max(_PERMUTATIONS, 2 * needed) if surrogates is None else surrogates
    if check_count("surrogates", count, least=1) < needed:
        raise ValueError(
            f"surrogates={count} cannot reach the p-value of {finest_level:.2g} that the maps "
            f"need. Use at least {needed}, fewer lags or drivers, or correction='none'."
        )
    if test == "cmi_knn" and steps > cmi_knn.MAX_STEPS:
        raise ValueError(
            f"test='cmi_knn' would hold {4 * steps**2 / 1e9:.1f} GB of distances for {steps:,} "
            f"steps; the limit is {cmi_knn.MAX_STEPS:,} steps. Select a period, or use 'rank'."
        )
    return Dependence(test, significance == "robust", count, check_count("seed", seed))
